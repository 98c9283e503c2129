//! `check`.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use testdisk::{Behaviour, Cache, Disk, Pause, Volume, output_of};

use crate::reports::{altered, frozen};
use crate::support::{Ended, PROGRAM, entries, fsyncprobe, ms, report, run};

crate::tests![
    bad_rules_are_refused_before_any_io: "",
    a_saved_report_is_judged_and_junit_written: "",
    a_baseline_catches_a_regression: "",
    etcd_fails_a_slow_or_a_lying_disk: "disk",
    postgres_fails_a_disk_that_pauses: "disk",
    throughput_is_judged_past_the_cache: "disk",
    a_raw_device_is_judged_by_direct_and_fio_reproduces_it: "disk fio",
    the_playbook_starts_hosts_together: "ansible-playbook",
];

fn check(flags: &str, target: &Path) -> Result<Ended> {
    run(fsyncprobe(&format!("check --format json {flags}")).arg(target))
}

fn outcomes(ended: &Ended) -> Result<String> {
    let checks = ended.report()?.0["checks"].take();
    let outcomes =
        checks.as_array().into_iter().flatten().filter_map(|check| check["outcome"].as_str());
    Ok(format!("{} {}", ended.code, outcomes.collect::<Vec<_>>().join(" ")))
}

fn bad_rules_are_refused_before_any_io() -> Result<()> {
    let target = tempfile::tempdir()?;
    let calls = [
        ("", "nothing to check"),
        ("--policy postgress", "did you mean 'postgres'"),
        ("--require commit.fdatasync.p99<10", "has no unit"),
        ("--require bulk.direct.throughput>1MB/s", "needs --size or --cache-size"),
        ("--forbid Stalls --allow stalls", "both forbidden and allowed"),
        ("--soak 8h --forbid throttled", "cannot show 'throttled'"),
        ("--forbid stall", "did you mean 'stalls'"),
    ];
    for (flags, message) in calls {
        let ended = check(flags, target.path())?;
        ensure!(
            ended.code == 2 && ended.stderr.contains(message) && entries(target.path()).is_empty(),
            "{flags}: {}",
            ended.stderr
        );
    }
    Ok(())
}

fn a_saved_report_is_judged_and_junit_written() -> Result<()> {
    let home = tempfile::tempdir()?;
    let junit = home.path().join("junit.xml");
    let rules = "--require commit.fdatasync.mean<2ms --require engine.etcd.p99<10s";
    let ended = check(&format!("{rules} --junit {} --report", junit.display()), &frozen())?;
    ensure!(
        outcomes(&ended)? == "1 pass inconclusive pass fail inconclusive pass",
        "{}",
        outcomes(&ended)?
    );
    ensure!(std::fs::read_to_string(junit)?.contains(r#"tests="6" failures="1" errors="2""#));
    ensure!(check("--require commit.fdatasync.mean<20ms --report", &frozen())?.code == 0);
    Ok(())
}

fn a_baseline_catches_a_regression() -> Result<()> {
    let home = tempfile::tempdir()?;
    let swapped = altered(home.path(), "r.json", |it| {
        (it["targets"][0]["label"], it["targets"][1]["label"]) =
            (json!("array"), json!("internal"));
    })?;
    let against =
        |report: &Path| check(&format!("--baseline {} --report", frozen().display()), report);
    // Its noisy figures cannot show that they are within 25%, even of themselves.
    let unchanged = outcomes(&against(&frozen())?)?;
    ensure!(!unchanged.contains("fail") && unchanged.matches("pass").count() >= 6, "{unchanged}");
    let relabelled = altered(home.path(), "labels.json", |it| {
        (it["targets"][0]["label"], it["targets"][1]["label"]) = (json!("/a"), json!("/b"));
    })?;
    let flags = format!("--redact --baseline {} --report", frozen().display());
    ensure!(outcomes(&check(&flags, &relabelled)?)? == unchanged, "they are paired by path");
    let ended = against(&swapped)?;
    let failed = ended.report()?.0["checks"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|it| it["outcome"] == "fail")
        .map(|it| it["target"].clone())
        .collect::<Vec<_>>();
    ensure!(ended.code == 1 && failed == ["internal"; 4], "{failed:?}");
    Ok(())
}

/// A crowded host can hold any test disk up for 10 ms, so only memory is sure to meet the limit.
fn etcd_fails_a_slow_or_a_lying_disk() -> Result<()> {
    let etcd = |flags: &str, path: &Path| {
        let ended = check(&format!("--duration 4s --policy etcd {flags}"), path)?;
        anyhow::Ok((outcomes(&ended)?, ended.report()?.0["checks"].take()))
    };
    for (options, expected) in [("", "fail pass"), ("nobarrier", "fail")] {
        let volume = Volume::new("ext4", options, &Behaviour::with_flush_ms(15.0))?;
        let (outcomes, checks) = etcd("", volume.path())?;
        ensure!(outcomes.starts_with('1') && outcomes.ends_with(expected), "{options}: {checks}");
    }
    let memory = testdisk::Mount::new("tmpfs", "tmpfs", "size=2G")?;
    for (flags, expected) in [("", "1 pass fail"), ("--allow not-durable", "0 pass")] {
        let (outcomes, checks) = etcd(flags, memory.path())?;
        ensure!(outcomes == expected, "tmpfs {flags}: {checks}");
    }
    Ok(())
}

fn postgres_fails_a_disk_that_pauses() -> Result<()> {
    let pause = Some(Pause { length: ms(300.0), period: ms(4000.0) });
    let volume = Volume::new("ext4", "", &Behaviour { pause, ..Behaviour::with_flush_ms(0.2) })?;
    let ended = check("--policy postgres --duration 2s", volume.path())?;
    let stalls = &ended.report()?.0["checks"][2];
    ensure!(
        ended.code == 1 && stalls["rule"] == "forbid stalls" && stalls["outcome"] == "fail",
        "{stalls}"
    );
    Ok(())
}

fn throughput_is_judged_past_the_cache() -> Result<()> {
    let cache = Some(Cache { bytes: f64::from(128 << 20), drain_bytes_per_s: 30e6 });
    let volume = Volume::new("ext4", "", &Behaviour { cache, ..Behaviour::default() })?;
    let ended = check("--cache-size 128M --require bulk.direct.throughput>100MB/s", volume.path())?;
    let report = ended.report()?;
    let rate = report.figure(0, "bulk.direct", "bytes_per_s")?;
    ensure!(outcomes(&ended)? == "1 fail pass" && (20e6..40e6).contains(&rate), "{rate}");
    ensure!(
        report.result(0, "cache.commit")["status"] == "ok"
            && report.0["targets"][0]["footprint_bytes"].as_u64() >= Some(256 << 20)
    );
    Ok(())
}

fn a_raw_device_is_judged_by_direct_and_fio_reproduces_it() -> Result<()> {
    let disk = Disk::new(256 << 20)?;
    let home = tempfile::tempdir()?;
    disk.behave(&Behaviour::with_flush_ms(8.0))?;
    let raw = home.path().join("raw.json");
    let flags = format!(
        "--require commit.fdatasync.mean<2ms --duration 1s --output {} --destroy {}",
        raw.display(),
        disk.device().display()
    );
    let ended = check(&flags, disk.device())?;
    ensure!(outcomes(&ended)? == "1 fail pass");
    let fio = ended.report()?.0["checks"][0]["reproduce"]
        .as_str()
        .unwrap_or_default()
        .replace("--runtime=10", "--runtime=1");
    std::fs::write(home.path().join("fio"), output_of(Command::new("sh").args(["-c", &fio]))?)?;
    let both = report(fsyncprobe("show").arg(frozen()).arg(raw).arg(home.path().join("fio")))?;
    ensure!(both.figure(3, "fio.commit", "latency_us/mean")? > 8000.0);
    ensure!(
        both.ratio("direct.fdatasync")["reads"] == "slower",
        "the raw row is not paired with commit.fdatasync"
    );
    Ok(())
}

fn the_playbook_starts_hosts_together() -> Result<()> {
    let home = tempfile::tempdir()?;
    let host = |name| {
        std::fs::create_dir(home.path().join(name)).ok();
        format!(
            "{name} ansible_connection=local ansible_python_interpreter=/usr/bin/python3 \
             target={}/{name}\n",
            home.path().display()
        )
    };
    std::fs::write(home.path().join("hosts"), ["one", "two"].map(host).concat())?;
    let reports = home.path().join("reports");
    // The first look at a busy disk takes up to 11 s, and has to end before the start.
    let variables = json!({ "binary": PROGRAM, "reports": reports, "lead": 14, "options": "--soak 1s --rate 100 --allow-busy --space 40M" });
    let mut ansible = Command::new("ansible-playbook");
    ansible
        .args(["-i", "hosts", "-e", &variables.to_string()])
        .current_dir(&home)
        .env("LC_ALL", "C.UTF-8");
    output_of(
        ansible.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/many-hosts.ansible.yml")),
    )?;
    let report = report(fsyncprobe("show").args(entries(&reports)))?;
    let began = |target| {
        report.result(target, "commit.fdatasync")["timeline"]["start"]
            .as_str()
            .unwrap_or_default()
            .parse::<jiff::Timestamp>()
    };
    ensure!(
        report.verdict().contains("Together the 2 targets")
            && began(0)?.duration_since(began(1)?).as_secs().abs() < 3,
        "{} {} {} {}",
        began(0)?,
        began(1)?,
        report.verdict(),
        report.0["notes"]
    );
    Ok(())
}
