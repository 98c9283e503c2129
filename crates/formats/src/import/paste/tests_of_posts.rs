//! Posts that mix tools, hosts and prose.

use judge::diagnose::diagnose;
use model::report::{Remark, Report};

use crate::import::parse;

fn read(text: &str) -> Report {
    parse(text).unwrap().remove(0)
}

fn labels(text: &str) -> Vec<String> {
    read(text).targets.into_iter().map(|target| target.label).collect()
}

fn dd(prompt: &str, place: &str, seconds: f64) -> String {
    format!(
        "{prompt} dd if=/dev/zero of={place}/t bs=8k count=1000 oflag=dsync\n8192000 bytes (8.2 \
         MB) copied, {seconds:.1} s, {:.2} MB/s\n",
        8.192 / seconds
    )
}

fn pgbench(prompt: &str, script: &str, clients: u32, tps: f64) -> String {
    format!(
        "{prompt} pgbench db\ntransaction type: {script}\nscaling factor: 10\nnumber of clients: \
         {clients}\ntps = {tps:.6} (without initial connection time)\n"
    )
}

#[test]
fn writes_that_differ_are_a_commit_gap_only_beside_equal_reads() {
    let post = |slow_reads| {
        let host = |prompt, writes, reads| {
            pgbench(prompt, "TPC-B", 8, writes) + &pgbench(prompt, "SELECT only", 8, reads)
        };
        let top = "sdb1# top\nPID USER S WCHAN COMMAND\n7 db D sync_page postgres\n8 db D \
                   sync_page postgres\n9 db R - top\n";
        let text = format!(
            "fsync=offなら速いです。\n{}{}{top}",
            host("sda1#", 400.0, 9000.0),
            host("sdb1#", 40.0, slow_reads)
        );
        diagnose(&read(&text))
    };
    let equal = post(9100.0);
    assert!(equal.headline.starts_with("sdb1 commits 10.0x slower than sda1"), "{}", equal.verdict);
    assert!(
        equal.verdict.contains("2 processes wait in state D")
            && equal.verdict.contains("sda1=DIR1 sdb1=DIR2")
    );
    assert!(post(900.0).findings.is_empty());
}

#[test]
fn runs_with_other_options_are_not_compared() {
    let of = |[first, second]: [&str; 2]| {
        diagnose(&read(&(pgbench(first, "TPC-B", 1, 100.0) + &pgbench(second, "TPC-B", 8, 400.0))))
            .verdict
    };
    let (one_option, and_the_host) = (of(["$", "$"]), of(["a@x$", "a@y$"]));
    assert!(one_option.contains("4.0x slower: 100/s with clients=1 in run 1"), "{one_option}");
    assert!(
        and_the_host.contains("not comparable") && !and_the_host.contains("slower"),
        "{and_the_host}"
    );
    let tools = dd("a@x$", "/w", 1.0) + "a@y$ pveperf\nFSYNCS/SECOND: 50.00\n";
    assert!(!diagnose(&read(&tools)).verdict.contains("slower"));
    let bare =
        "write: IOPS=300, BW=1200KiB/s (1229kB/s)\nwrite: IOPS=9000, BW=35.2MiB/s (36.9MB/s)\n";
    assert!(!diagnose(&read(bare)).verdict.contains("slower"));
}

#[test]
fn subjects_are_named_by_what_tells_them_apart() {
    assert_eq!(labels(&(dd("$", "/ssd", 1.0) + &dd("$", "/hdd", 9.0))), ["/ssd", "/hdd"]);
    assert_eq!(labels(&(dd("[a@x ~]#", "/w", 1.0) + &dd("[a@y ~]#", "/w", 9.0))), ["x", "y"]);
    assert_eq!(
        labels(&format!("Before:\n{}After:\n{}", dd("$", "/w", 1.0), dd("$", "/w", 1.1))),
        ["run 1", "run 2"]
    );
}

#[test]
fn a_mount_option_holds_only_under_its_mount_point() {
    let mounts =
        "$ mount\n/dev/sda1 on / type ext4 (rw)\n/dev/sdb1 on /fast type ext4 (rw,nobarrier)\n";
    let report = read(&[mounts, &dd("$", "/fast/db", 1.0), &dd("$", "/var", 9.0)].concat());
    let stated = report.targets.iter().map(|target| target.imported().unwrap().stated.is_some());
    assert_eq!(stated.collect::<Vec<_>>(), [true, false]);
}

#[test]
fn the_time_around_dd_and_sync_gives_the_rate() {
    let text = "# time ( dd if=/dev/zero of=/db/big bs=1M count=100 ; sync )\n104857600 bytes \
                (105 MB) copied, 0.5 s, 210 MB/s\n\nreal 0m10.000s\n";
    let rate = |text: &str| Some(read(text).targets[0].bulk()?.bytes_per_s?.0.round());
    assert_eq!(rate(text), Some(10_485_800.0));
    assert_eq!(rate(&text.replace("( ", "").replace(" )", "")), None, "that times only dd");
}

#[test]
fn each_line_with_a_figure_is_used_or_listed() {
    let text = format!(
        "It was 800 MB/s before, with fsync=on.\n\n{}$ vmstat 1\n1 0 0 81234 12 99\nThanks!\n",
        dd("$", "/w", 1.0)
    );
    let report = read(&text);
    let run = &report.targets[0].imported().unwrap().runs[0];
    assert_eq!((run.first_line, run.last_line, run.figure.as_deref()), (3, 4, Some("1.00 ms")));
    assert!(
        matches!(&report.notes[..], [Remark::Unused(1, _), Remark::Unused(6, _)]),
        "{:?}",
        report.notes
    );
    let redacted = serde_json::to_string(&crate::redact::redact(report)).unwrap();
    assert!(!redacted.contains("800") && !redacted.contains("/dev/zero"), "{redacted}");
}

fn mail(kind: &str, body: &[u8]) -> Vec<u8> {
    [format!("From: a@example.org\nContent-Type: {kind}\n\n").as_bytes(), body].concat()
}

#[test]
fn every_part_of_a_mail_is_read_in_its_encoding() {
    let [x, y] = [("a@x$", 1.0), ("a@y$", 9.0)].map(|(prompt, time)| dd(prompt, "/w", time));
    let plain = |text: &str| mail("text/plain", text.as_bytes());
    let translated = |word: &[u8]| {
        let (start, end) = y.split_once("bytes").unwrap();
        [x.as_bytes(), start.as_bytes(), word, end.as_bytes()].concat()
    };
    let from = b"From a Mon Jun  1 10:00:00 2026\n".to_vec();
    for file in [
        mail("text/plain; charset=windows-1251", &translated(b"\xe1\xe0\xe9\xf2")),
        mail("text/plain; charset=shift_jis", &translated(b"\x83o\x83C\x83g")),
        mail("text/plain; charset=iso-2022-jp", &translated(b"\x1b$B%P%$%H\x1b(B")),
        mail("text/html", format!("<pre>{x}\n{y}</pre>").as_bytes()),
        mail("message/rfc822", &plain(&format!("{x}{y}"))),
        [from.clone(), plain(&x), b"\n".to_vec(), from, plain(&y)].concat(),
    ] {
        let text = String::from_utf8_lossy(&file);
        let targets = crate::import::parse_file(&file, &text).unwrap().remove(0).targets;
        let means: Vec<_> =
            targets.iter().map(|it| (&*it.label, it.commit_mean().unwrap().0)).collect();
        assert_eq!(means, [("x", 1000.0), ("y", 9000.0)], "{text}");
    }
    let deep = "Content-Type: message/rfc822\n\n".repeat(100_000);
    assert!(parse(&deep).unwrap_err().to_string().contains("limit of 200"));
}

#[test]
fn a_saved_mail_is_decoded() {
    let mail = "From: a@example.org\nContent-Type: text/plain\nContent-Transfer-Encoding: \
                quoted-printable\n\ntps =3D 47.7=\n45617 (without initial connection time)\n";
    assert_eq!(read(mail).targets[0].results[0].ops_per_s, Some(47.745_617));
}

#[test]
fn a_conclusion_follows_from_the_commands_and_their_output() {
    let copied = "209715200 bytes (210 MB) copied, 0.5 s, 419 MB/s";
    let checkpoint = "checkpoint starting: wal\ncheckpoint complete: write=9.1 s, sync=0.2 s, \
                      total=9.4 s; sync files=8, longest=0.1 s, average=0.02 s\n";
    let fio = "$ fio --name=j --rw=write --bs=8k --fdatasync=1\nj: (groupid=0, jobs=1): err= \
               0\nwrite: IOPS=9000, BW=70.3MiB/s (73.7MB/s)\n";
    for (text, said, unsaid) in [
        (
            format!(
                "$ dd if=/dev/zero of=f bs=1M count=200\n{copied}\n$ dd if=f of=/dev/zero bs=1M \
                 count=200\n{}",
                copied.replace("0.5 s, 419", "0.25 s, 839")
            ),
            "only reads",
            "slower",
        ),
        (format!("{fio}{}", fio.replace("fdatasync", "direct")), "not comparable", "one option"),
        (
            format!(
                "$ dd if=/dev/urandom of=f bs=1M count=200\n{copied}\n$ dd if=/dev/zero of=f \
                 bs=1M count=2\n2097152 bytes (2.1 MB) copied, 0.001 s, 2.1 GB/s"
            ),
            "not comparable",
            "slower",
        ),
        (
            fio.replace("--fdatasync=1", "--direct=1 --numjobs=9")
                + "lat (msec): min=9, max=99, avg=50.00, stdev=1\n",
            "do not say",
            "at least",
        ),
        (pgbench("$", "TPC-B", 40, 300.0), "scale of at least 40", "usual"),
        (checkpoint.repeat(2), "Raise max_wal_size", "backup"),
        (format!("On macOS:\n{fio}"), "does not flush", "A commit on"),
        (
            "$ ioping -W .\nrequest=71 time=2.0 ms\nrequest=72 time=9.0 s\n".into(),
            "no mean",
            "on average",
        ),
        (
            "Device r/s w/s wkB/s w_await %util\nsda 900.00 4.00 90.00 9.00 95.00\ndm-0 900.00 \
             4.00 90.00 1.00 95.00\n"
                .into(),
            "mostly reads",
            "slower",
        ),
        ("[  812.100] ata3.00: failed command: FLUSH CACHE EXT\n".into(), "FLUSH CACHE", "fine"),
        ("WRITE: bw=10.0MiB/s (10.5MB/s), io=300MiB\n".into(), "10.5 MB/s", "A commit on"),
    ] {
        let verdict = diagnose(&read(&text)).verdict;
        assert!(verdict.contains(said) && !verdict.contains(unsaid), "{text}: {verdict}");
    }
}

#[test]
fn another_tools_run_hides_no_gap_and_wins_no_choice() {
    let ioping = "c$ ioping -W .\n--- . (ext4 /dev/sdc) ioping statistics ---\n9 requests \
                  completed in 45 ms, 36 KiB written, 200 iops, 800 KiB/s\nmin/avg/max/mdev = 4 \
                  ms / 5 ms / 6 ms / 1 ms\n";
    let it = diagnose(&read(&format!("{ioping}{}{}", dd("a$", "/d", 1.0), dd("b$", "/d", 9.0))));
    assert!(it.findings.iter().any(|it| it.id.as_str() == "commit-gap"), "{}", it.verdict);
    assert_eq!(it.recommendation.and_then(|it| it.wal), None);
}

#[test]
fn a_result_of_another_size_does_not_take_an_earlier_command() {
    let later = "ad0: 16777216 bytes transferred in 2.788209 secs (6017201 bytes/sec)\n";
    let report = read(&(dd("$", "/d", 1.0) + later));
    let caveats = &report.targets[0].imported().unwrap().caveats;
    assert!(caveats.contains(&model::report::Caveat::DdWithoutCommand), "{caveats:?}");
}

#[test]
fn a_csv_log_gives_the_time_of_the_line() {
    let line = "2020-03-26 11:56:05.430 UTC,,,7,,5.4,4,,2020-03-18 09:15:24 \
                UTC,,0,LOG,00000,\"checkpoint complete: wrote 9 buffers (1.6%); write=7.542 s, \
                sync=17.164 s, total=89.733 s; sync files=885, longest=3.812 s, average=0.019 \
                s\",,,\n";
    let verdict = diagnose(&read(line)).verdict;
    assert!(verdict.contains("11:56:05"), "{verdict}");
}

#[test]
fn a_table_that_was_not_read_is_not_called_idle() {
    let text = "Device: rrqm/s wrqm/s r/s w/s rMB/s\nsda 0.00 0.20 1.00 163.40 0.00\nwMB/s \
                await\n81.09 866.47\n";
    assert!(parse(text).unwrap_err().to_string().contains("fits its heading"));
}

#[test]
fn the_output_of_a_command_that_was_not_read_is_listed() {
    let unread = "$ sysbench fileio run\nThroughput:\n  written, MiB/s:   4.61\n\n";
    let notes = read(&(unread.to_owned() + &dd("$", "/d", 1.0))).notes;
    assert!(matches!(notes[..], [Remark::Unused(3, _)]), "{notes:?}");
}

#[test]
fn a_sentence_between_two_excerpts_is_listed() {
    let row = "fsync 328.739 ops/sec 3042 usecs/op\n\n";
    let notes = read(&format!("{row}The disk was only about 20% busy in that run.\n\n{row}")).notes;
    assert!(notes.iter().any(|it| matches!(it, Remark::Unused(3, _))), "{notes:?}");
}

#[test]
fn a_checkpoints_mean_is_not_its_rounded_average() {
    let line = "checkpoint complete: write=9.190 s, sync=0.010 s, total=9.228 s; sync files=50, \
                longest=0.003 s, average=0.001 s\n";
    assert_eq!(read(line).targets[0].results[0].mean(), Some(model::report::Micros(200.0)));
}

#[test]
fn a_gap_is_found_in_each_group_of_like_runs() {
    let pveperf = |host, rate| format!("a@{host}$ pveperf\nFSYNCS/SECOND: {rate}.00\n");
    let text =
        dd("a@w$", "/w", 1.0) + &dd("a@x$", "/w", 1.0) + &pveperf("y", 900) + &pveperf("z", 50);
    let verdict = diagnose(&read(&text)).verdict;
    assert!(verdict.starts_with("z commits 18.0x slower than y"), "{verdict}");
}

#[test]
fn results_under_one_command_are_repeats_unless_it_is_a_loop() {
    let more = |seconds| dd("$", "/w", seconds).split_once('\n').unwrap().1.to_owned();
    let results = more(1.0) + &more(0.8);
    let verdict = diagnose(&read(&(dd("$", "/w", 10.0) + &results))).verdict;
    assert!(!verdict.contains("slower") && verdict.contains("10.0 ms"), "{verdict}");
    for many in ["$ for h in a b c; do ssh $h", "$ while read h; do ssh $h", "$ pdsh -N -w a,b,c"] {
        assert_eq!(labels(&(dd(many, "/w", 10.0) + &results)).len(), 3, "{many}");
    }
}

#[test]
fn a_dd_that_stopped_early_has_the_options_of_its_command_and_no_sync() {
    let command = "dd if=/dev/zero of=/w/t bs=8k count=2000000 conv=fdatasync";
    let text = format!(
        "before:\n{command}\n819200000 bytes (819 MB) copied, 4.0 s, 205 MB/s\n\
         after:\n{command}\n81920000 bytes (82 MB) copied, 4.0 s, 20.5 MB/s\n"
    );
    let verdict = diagnose(&read(&text)).verdict;
    assert!(verdict.contains("10.0x") && verdict.contains("may have stopped"), "{verdict}");
    assert!(!verdict.contains("option"), "{verdict}");
}

#[test]
fn ioping_compares_only_like_options_on_like_places() {
    let ioping = |options, place, mean: f64| {
        format!(
            "$ ioping {options} {place}\n--- {place} (ext4) ioping statistics ---\n\
             min/avg/max/mdev = 0.1 ms / {mean:.1} ms / 90 ms / 1 ms\n"
        )
    };
    let verdict = |options, place| {
        diagnose(&read(&(ioping("-c 4", "/a", 0.5) + &ioping(options, place, 15.0)))).verdict
    };
    assert!(verdict("-q -c 10", "/b").contains("30.0x slower"));
    for unlike in [verdict("-R", "/b"), verdict("-c 4 -s 1M", "/b"), verdict("-c 4", "/dev/sda")] {
        assert!(unlike.contains("not comparable") && !unlike.contains("slower"), "{unlike}");
    }
}

#[test]
fn a_title_is_no_command() {
    let command = |first_line| {
        let report = read(&format!("{first_line}\nFSYNCS/SECOND: 50.00\n"));
        report.targets[0].imported().unwrap().runs[0].command.is_some()
    };
    assert!(!command("# guest has high CPU/IOPS after the upgrade (8.1)"));
    assert!(command("# pveperf") && command("# sudo nice time pveperf /tank"));
}

#[test]
fn results_without_their_commands_get_no_ratio() {
    let bare = |seconds| dd("$", "/w", seconds).split_once('\n').unwrap().1.to_owned();
    let report = read(&format!("direct:\n{}buffered:\n{}", bare(9.0), bare(1.0)));
    assert_eq!((report.targets.len(), diagnose(&report).ratios.len()), (2, 0));
}
