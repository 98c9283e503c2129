//! How often the verdict is right.

use anyhow::{Result, ensure};
use testdisk::{Behaviour, Disk, Mount, Volume, output_of};

use crate::support::campaign;
use crate::support::cases::CASES;
use crate::support::{Draw, fsyncprobe, ms, report};
use crate::{count, heading, setting};

pub fn gap() -> Result<()> {
    heading(&["second disk", "commits", "bulk", "raw writes", "verdict begins"]);
    for bandwidth in [100e6, 60e6] {
        let disks = [
            Behaviour::with_flush_ms(0.4),
            Behaviour { bandwidth: Some(bandwidth), ..Behaviour::with_flush_ms(8.0) },
        ];
        let mut command = fsyncprobe("");
        let mut keep = Vec::new();
        for (label, behaviour) in ["internal", "array"].into_iter().zip(&disks) {
            let volume = Volume::new("ext4", "", behaviour)?;
            let raw = Disk::new(1 << 30)?;
            raw.behave(behaviour)?;
            command.arg(volume.labelled(label)).arg(format!("{label}={}", raw.device().display()));
            command.arg("--destroy").arg(raw.device());
            keep.push((volume, raw));
        }
        let report = report(&mut command)?;
        let [commits, bulk, raw] = ["commit.fdatasync", "bulk.buffered", "bulk.raw"].map(|probe| {
            let ratio = report.ratio(probe);
            format!(
                "{:.2}x, {}",
                ratio["ratio"].as_f64().unwrap_or(f64::NAN),
                ratio["reads"].as_str().unwrap_or("missing")
            )
        });
        let verdict = report.verdict().split(". ").next().unwrap_or_default();
        println!("| {:.0} MB/s, 8 ms | {commits} | {bulk} | {raw} | {verdict} |", bandwidth / 1e6);
    }
    Ok(())
}

/// btrfs on two disks that mirror each other. It is dropped before them.
fn mirror() -> Result<(Mount, [Disk; 2])> {
    let disks = [Disk::new(Volume::SIZE)?, Disk::new(Volume::SIZE)?];
    let mut mkfs = std::process::Command::new("mkfs.btrfs");
    output_of(mkfs.args(["-qK", "-draid1", "-mraid1"]).args(disks.iter().map(Disk::device)))?;
    let second = format!("device={}", disks[1].device().display());
    Ok((Mount::new("btrfs", disks[0].device(), &second)?, disks))
}

/// Gaps between quick disks, each with one cause.
pub fn causes() -> Result<()> {
    let runs = setting("RUNS", 20);
    let volume = || Volume::new("ext4", "", &Behaviour::default());
    let only = std::env::var("ONLY").unwrap_or_default();
    heading(&["cause", "right", "the slowest commit, ms"]);
    for cause in
        ["flush", "write", "member"].into_iter().filter(|it| only.is_empty() || only.contains(it))
    {
        let mut right = 0;
        let mut slowest = 0.0_f64;
        for seed in 0..runs {
            // A test disk keeps in memory all that was ever written to it.
            let plain = [volume()?, volume()?];
            let mirrors = [mirror()?, mirror()?];
            let delay = Draw::new(Some(seed as u64)).between(0.5, 1.3);
            let (disk, paths) = match cause {
                "member" => (&mirrors[1].1[seed % 2], mirrors.each_ref().map(|it| it.0.path())),
                _ => (&plain[1].disk, plain.each_ref().map(Volume::path)),
            };
            disk.behave(&match cause {
                "write" => Behaviour { small_write: ms(delay), ..Behaviour::default() },
                _ => Behaviour { flush: ms(delay), ..Behaviour::default() },
            })?;
            let report = report(fsyncprobe("--quick").args(paths))?;
            disk.behave(&Behaviour::default())?;
            slowest = slowest.max(report.figure(1, "commit.fdatasync", "latency_us/mean")?);
            if report.finding("commit-gap")["evidence"]["cause"] == cause {
                right += 1;
            } else {
                eprintln!("{cause} {seed}: {}", report.verdict());
            }
        }
        println!("| {cause} | {right} of {runs} | {:.2} |", slowest / 1e3);
    }
    Ok(())
}

pub fn identical() -> Result<()> {
    heading(&["run", "a gap is claimed", "`no-difference`"]);
    let disk = || Volume::new("ext4", "", &Behaviour::with_flush_ms(0.4));
    let first = disk()?;
    let second = disk()?;
    let runs = setting("RUNS", 10);
    for (name, flags) in [("default", ""), ("`--quick`", "--quick")] {
        let reports =
            (0..runs).map(|_| report(fsyncprobe(flags).arg(first.path()).arg(second.path())));
        let reports = reports.collect::<Result<Vec<_>>>()?;
        let with = |suffix| {
            reports.iter().filter(|it| it.ids().iter().any(|id| id.ends_with(suffix))).count()
        };
        println!("| {name} | {} of {runs} | {} of {runs} |", with("-gap"), with("no-difference"));
    }
    Ok(())
}

/// `ONLY` chooses cases by name, and `SEED` is the first seed.
#[allow(clippy::unnecessary_wraps, reason = "all benchmarks have one type")]
pub fn table() -> Result<()> {
    let runs = setting("RUNS", 20);
    let seed = setting("SEED", 0);
    let only = std::env::var("ONLY").ok();
    let cases = CASES
        .iter()
        .filter(|case| only.as_ref().is_none_or(|only| only.split(',').any(|it| it == case.name)));
    let cases: Vec<_> = cases.collect();
    // Round by round, so that runs which overlap are of different kinds.
    let trials: Vec<_> =
        (seed..seed + runs).flat_map(|seed| cases.iter().map(move |case| (case, seed))).collect();
    let passed = count(&trials, |(case, seed)| {
        case.run(["ext4", "xfs"][seed % 2], &mut Draw::new(Some(*seed as u64)))
    });
    heading(&["case", "must find", "right"]);
    for (index, case) in cases.iter().enumerate() {
        let right = passed.iter().skip(index).step_by(cases.len()).filter(|&&it| it).count();
        println!("| {} | {} | {right} of {runs} |", case.name, case.expected.join(", "));
    }
    Ok(())
}

pub fn faults() -> Result<()> {
    let first = setting("SEED", 0);
    let seeds: Vec<_> = (first..first + setting("RUNS", 500)).collect();
    let pairs = campaign::pairs();
    let passed = count(&seeds, |&seed| {
        campaign::one_case(pairs[seed % pairs.len()], &mut Draw::new(Some(seed as u64)))
    });
    let right = passed.iter().filter(|&&it| it).count();
    println!("{right} of {} cases ended as they should.", seeds.len());
    ensure!(right == seeds.len(), "some did not");
    Ok(())
}
