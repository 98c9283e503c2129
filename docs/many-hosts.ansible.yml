# Starts fsyncprobe on every host at the same moment, and fetches the reports:
#
#   ansible-playbook -i hosts -f 50 -e target=/mnt/lun many-hosts.ansible.yml
#   fsyncprobe show reports/*.json
#
# -f must be at least the number of hosts, or some will miss the start.
- hosts: all
  gather_facts: false
  vars:
    binary: /usr/bin/fsyncprobe
    options: --soak 10m
    lead: 30 # seconds from choosing the time to the start
    reports: "{{ playbook_dir }}/reports"
  tasks:
    - name: Make a place for the program
      ansible.builtin.tempfile: { state: directory }
      register: place
    - block:
        - name: Copy it
          ansible.builtin.copy:
            { src: "{{ binary }}", dest: "{{ place.path }}/fsyncprobe", mode: "0755" }
        - name: Choose the time, once for all
          ansible.builtin.set_fact:
            start: "{{ now().timestamp() | int + lead | int }}"
          run_once: true
        - name: Measure
          ansible.builtin.command: >-
            {{ place.path }}/fsyncprobe {{ (inventory_hostname ~ '=' ~ target) | quote }}
            {{ options }} --start-at @{{ start }} --output {{ place.path }}/report.json
        - name: Fetch the report
          ansible.builtin.fetch:
            src: "{{ place.path }}/report.json"
            dest: "{{ reports }}/{{ inventory_hostname }}.json"
            flat: true
      always:
        - name: Clean up
          ansible.builtin.file: { path: "{{ place.path }}", state: absent }
