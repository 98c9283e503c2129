# One pod on each of three nodes, each with a new volume of the class under test.
# Set the image (the static binary at /fsyncprobe is all that it needs), the
# class and the time. Then:
#
#   kubectl apply -f many-hosts.k8s.yml
#   for pod in $(kubectl get pods -l job-name=fsyncprobe -o name); do
#     kubectl logs "$pod" > "${pod#pod/}.json"
#   done
#   fsyncprobe show fsyncprobe-*.json
apiVersion: batch/v1
kind: Job
metadata:
  name: fsyncprobe
spec:
  completions: 3
  parallelism: 3
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { job-name: fsyncprobe }
      containers:
        - name: fsyncprobe
          image: YOUR_IMAGE
          command: [/fsyncprobe, /volume, --soak, 10m, --format, json, --start-at, START_TIME]
          volumeMounts: [{ name: volume, mountPath: /volume }]
      volumes:
        - name: volume
          ephemeral:
            volumeClaimTemplate:
              spec:
                storageClassName: YOUR_CLASS
                accessModes: [ReadWriteOnce]
                resources: { requests: { storage: 10Gi } }
