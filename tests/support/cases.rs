//! Disks with a known fault, and what a default run has to say of each.

use std::any::Any;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use testdisk::{Behaviour, Cache, Disk, Mount, Pause, Quota, Volume, output_of};

use super::{Draw, PROGRAM, Report, Running, ms, report};

pub struct Case {
    pub name: &'static str,
    pub expected: &'static [&'static str],
    /// Findings that are true of such a disk as well.
    pub also_true: &'static [&'static str],
    stage: fn(&mut Scene, &mut Draw) -> Result<()>,
}

/// A loop device runs flushes and reads on one thread, so slow commits do hold reads up.
const ONE_QUEUE: &[&str] = &["reads-starved"];

const fn case(
    name: &'static str,
    expected: &'static [&'static str],
    also_true: &'static [&'static str],
    stage: fn(&mut Scene, &mut Draw) -> Result<()>,
) -> Case {
    Case { name, expected, also_true, stage }
}

pub const CASES: &[Case] = &[
    case("healthy", &[], &[], |scene, draw| {
        let bandwidth = Some(draw.between(100e6, 400e6));
        scene
            .volume(
                "",
                &Behaviour { flush: ms(draw.between(0.0, 0.6)), bandwidth, ..Behaviour::default() },
            )
            .map(drop)
    }),
    case("write_through", &[], &[], |scene, _| {
        scene.volume("", &healthy())?.disk.set_queue("write_cache", "write through")
    }),
    case("slow_flush", &["slow-flush"], ONE_QUEUE, |scene, draw| {
        scene.volume("", &Behaviour::with_flush_ms(draw.between(3.0, 30.0))).map(drop)
    }),
    case("slow_write", &["slow-write"], ONE_QUEUE, |scene, draw| {
        scene
            .volume(
                "",
                &Behaviour {
                    small_write: ms(draw.between(3.0, 60.0)),
                    ..Behaviour::with_flush_ms(0.0)
                },
            )
            .map(drop)
    }),
    // ext3 makes a small write for every 4 MiB, which halves this array's bulk rate.
    case(
        "the_2007_array",
        &["commit-gap", "slow-write", "not-durable"],
        &["reads-starved", "bulk-gap"],
        the_2007_array,
    ),
    case("one_queue", &["reads-starved", "slow-flush"], &[], |scene, draw| {
        let disk = Behaviour {
            one_queue: true,
            read: ms(0.2),
            ..Behaviour::with_flush_ms(draw.between(5.0, 30.0))
        };
        scene.volume("", &disk).map(drop)
    }),
    case("pauses", &["stalls"], &[], pauses),
    case("nobarrier", &["not-durable"], &[], |scene, draw| {
        scene.kind = "ext4";
        scene.volume("nobarrier", &Behaviour::with_flush_ms(draw.between(0.4, 30.0))).map(drop)
    }),
    case("tmpfs", &["not-durable"], &[], |scene, _| {
        scene.mount(Mount::new("tmpfs", "tmpfs", "size=4G")?)
    }),
    case("volatile_overlay", &["not-durable"], &[], volatile_overlay),
    case("eatmydata", &["not-durable"], &[], |scene, _| {
        scene.wrapper = vec!["eatmydata".into()];
        scene.volume("", &healthy()).map(drop)
    }),
    // A disk this slow does not keep up with a checkpoint either.
    case("free_zeros", &["zeros-inflated"], &["load-sensitive"], |scene, draw| {
        let disk = Behaviour {
            zeros_are_free: true,
            bandwidth: Some(draw.between(10e6, 40e6)),
            ..healthy()
        };
        scene.volume("", &disk).map(drop)
    }),
    case("small_cache", &["write-cliff"], &[], |scene, draw| {
        let (bytes, fills) =
            (draw.between(64.0, 256.0) * f64::from(1 << 20), draw.between(150e6, 300e6));
        let cache = Some(Cache { bytes, drain_bytes_per_s: fills / 5.0 });
        scene.volume("", &Behaviour { cache, bandwidth: Some(fills), ..healthy() }).map(drop)
    }),
    case("cgroup_limit", &["throttled"], &[], cgroup_limit),
    case("hidden_quota", &["throttled"], &[], |scene, draw| {
        let quota = Some(Quota {
            burst: draw.between(1000.0, 4000.0),
            ops_per_s: draw.between(100.0, 300.0),
        });
        scene.volume("", &Behaviour { quota, ..healthy() }).map(drop)
    }),
    case(
        "costly_options",
        &["fs-overhead"],
        &["commit-gap", "bulk-gap", "load-sensitive", "no-difference"],
        costly_options,
    ),
    case("large_sectors", &["small-write-penalty"], &[], large_sectors),
    case("another_writer", &["foreign-io"], &[], another_writer),
    case("one_disk", &["same-device"], &["no-difference"], one_disk),
    case("slow_beside_load", &["load-sensitive"], &[], |scene, draw| {
        scene
            .volume(
                "",
                &Behaviour {
                    bandwidth: Some(draw.between(12e6, 20e6)),
                    one_queue: true,
                    ..healthy()
                },
            )
            .map(drop)
    }),
];

type Check = Box<dyn Fn(&Report) -> Result<()>>;

struct Scene {
    kind: &'static str,
    wrapper: Vec<String>,
    arguments: Vec<String>,
    check: Option<Check>,
    /// Dropped in this order, and before the volumes.
    props: Vec<Box<dyn Any>>,
    volumes: Vec<Volume>,
}

impl Scene {
    fn volume(&mut self, options: &str, behaviour: &Behaviour) -> Result<&Volume> {
        let volume = Volume::new(self.kind, options, behaviour)?;
        self.arguments.push(volume.labelled(["first", "second"][self.volumes.len()]));
        self.volumes.push(volume);
        self.volumes.last().context("just added")
    }

    #[allow(clippy::unnecessary_wraps)]
    fn mount(&mut self, mount: Mount) -> Result<()> {
        self.arguments.push(mount.path().display().to_string());
        self.props.insert(0, Box::new(mount));
        Ok(())
    }

    fn check(&mut self, check: impl Fn(&Report) -> Result<()> + 'static) {
        self.check = Some(Box::new(check));
    }
}

impl Case {
    /// An error says what the run got wrong.
    pub fn run(&self, kind: &'static str, draw: &mut Draw) -> Result<()> {
        let mut scene = Scene {
            kind,
            wrapper: Vec::new(),
            arguments: Vec::new(),
            check: None,
            props: Vec::new(),
            volumes: Vec::new(),
        };
        (self.stage)(&mut scene, draw)?;
        let mut words = scene.wrapper.iter().map(String::as_str).chain([PROGRAM]);
        let report = report(
            Command::new(words.next().unwrap_or(PROGRAM)).args(words).args(&scene.arguments),
        )?;
        let found = report.ids();
        let is_right = |id: &&str| {
            self.expected.contains(id)
                || self.also_true.contains(id)
                || *id == "durability-unproven"
        };
        let summaries: Vec<_> =
            report.findings().map(|it| format!("{}: {}", it["id"], it["summary"])).collect();
        let judged = (|| {
            ensure!(self.expected.iter().all(|id| found.contains(id)), "missed: {summaries:?}");
            ensure!(found.iter().all(is_right), "wrong: {summaries:?}");
            scene.check.as_ref().map_or(Ok(()), |check| check(&report))
        })();
        judged.with_context(|| keep(self.name, &report))
    }
}

/// Saves the report of a run that went wrong, and says where.
fn keep(name: &str, report: &Report) -> String {
    let prefix = format!("{name}-");
    let file = tempfile::Builder::new()
        .prefix(&prefix)
        .suffix(".json")
        .tempfile_in(env!("CARGO_TARGET_TMPDIR"));
    let path =
        file.ok().and_then(|file| file.keep().ok()).map(|(_, path)| path).unwrap_or_default();
    std::fs::write(&path, report.0.to_string()).ok();
    path.display().to_string()
}

fn healthy() -> Behaviour {
    Behaviour::with_flush_ms(0.4)
}

fn the_2007_array(scene: &mut Scene, _: &mut Draw) -> Result<()> {
    scene.kind = "ext3";
    for (bandwidth, write) in [(50e6, 4.0), (29e6, 60.0)] {
        scene.volume(
            "nobarrier",
            &Behaviour {
                bandwidth: Some(bandwidth),
                small_write: ms(write),
                ..Behaviour::default()
            },
        )?;
    }
    scene.check(|report| {
        let about = |id: &'static str, label: &'static str| {
            report.findings().find(move |it| it["id"] == id && it["targets"][0] == label)
        };
        ensure!(
            about("not-durable", "first")
                .and(about("not-durable", "second"))
                .and(about("commit-gap", "second"))
                .is_some()
        );
        ensure!(
            about("slow-write", "second")
                .is_some_and(|it| it["advice"].to_string().contains("cache"))
        );
        ensure!(report.0["recommendation"]["wal"].is_null());
        Ok(())
    });
    Ok(())
}

fn pauses(scene: &mut Scene, draw: &mut Draw) -> Result<()> {
    let (length, period) = (draw.between(0.15, 1.0), draw.between(2.0, 5.0));
    scene.volume(
        "",
        &Behaviour {
            pause: Some(Pause { length: ms(length * 1e3), period: ms(period * 1e3) }),
            ..healthy()
        },
    )?;
    scene.check(move |report| {
        let evidence = &report.finding("stalls")["evidence"];
        let is_near = |field: &str, truth: f64| {
            evidence[field].as_f64().is_some_and(|it| (it / truth - 1.0).abs() <= 0.25)
        };
        ensure!(
            is_near("longest_s", length) && is_near("period_s", period),
            "{length} s every {period} s, not {evidence}"
        );
        Ok(())
    });
    Ok(())
}

fn volatile_overlay(scene: &mut Scene, _: &mut Draw) -> Result<()> {
    let base = scene.volume("", &healthy())?.path().to_owned();
    scene.arguments.clear();
    let mut options = vec!["volatile".to_owned()];
    for layer in ["lower", "upper", "work"] {
        std::fs::create_dir(base.join(layer))?;
        options.push(format!("{layer}dir={}", base.join(layer).display()));
    }
    scene.mount(Mount::new("overlay", "overlay", &options.join(","))?)
}

/// An empty cgroup, which goes when dropped.
struct Cgroup(PathBuf);

impl Drop for Cgroup {
    fn drop(&mut self) {
        super::eventually(ms(3000.0), || std::fs::remove_dir(&self.0).is_ok()).ok();
    }
}

fn cgroup_limit(scene: &mut Scene, draw: &mut Draw) -> Result<()> {
    let name = scene.volume("", &healthy())?.disk.name();
    let number = std::fs::read_to_string(format!("/sys/block/{name}/dev"))?;
    let limits = [
        ("write_iops", "wiops", draw.between(100.0, 500.0)),
        ("write_bps", "wbps", draw.between(2e6, 30e6)),
    ];
    let (version_1, version_2, limit) = draw.one_of(&limits);
    let (top, file, key) = if std::path::Path::new("/sys/fs/cgroup/blkio").exists() {
        ("/sys/fs/cgroup/blkio", format!("blkio.throttle.{version_1}_device"), String::new())
    } else {
        ("/sys/fs/cgroup", "io.max".into(), format!("{version_2}="))
    };
    let group =
        Cgroup(PathBuf::from(top).join(format!("fsyncprobe-test-{}-{name}", std::process::id())));
    std::fs::create_dir(&group.0)?;
    std::fs::write(group.0.join(file), format!("{} {key}{limit:.0}", number.trim()))?;
    let enter = format!("echo $$ >{}/cgroup.procs && exec \"$@\"", group.0.display());
    scene.wrapper = ["sh", "-c", &enter, "sh"].map(Into::into).into();
    scene.props.push(Box::new(group));
    Ok(())
}

fn costly_options(scene: &mut Scene, draw: &mut Draw) -> Result<()> {
    scene.kind = "ext4";
    scene.volume("", &healthy())?;
    scene.volume(draw.one_of(&["sync", "data=journal"]), &healthy())?;
    scene.check(|report| {
        ensure!(
            report
                .findings()
                .filter(|it| it["id"] == "fs-overhead")
                .all(|it| it["targets"][0] == "second")
        );
        Ok(())
    });
    Ok(())
}

fn large_sectors(scene: &mut Scene, draw: &mut Draw) -> Result<()> {
    let (disk, write) = (Disk::new(1 << 30)?, draw.between(0.5, 3.0));
    disk.behave(&Behaviour {
        small_write: ms(write),
        partial_write: ms(4.0 * write),
        ..Behaviour::with_flush_ms(0.0)
    })?;
    let device = disk.device().display().to_string();
    scene.arguments = [&device, "--destroy", &device, "--only", "size"].map(Into::into).into();
    scene.props.push(Box::new(disk));
    Ok(())
}

fn another_writer(scene: &mut Scene, draw: &mut Draw) -> Result<()> {
    let file = scene.volume("", &healthy())?.path().join("theirs");
    let mut dd = Command::new("dd");
    dd.args([
        "if=/dev/urandom",
        "oflag=dsync",
        "count=100000",
        draw.one_of(&["bs=4k", "bs=16k", "bs=32k"]),
    ]);
    scene.props.push(Box::new(Running::start(dd.arg(format!("of={}", file.display())))?));
    scene.check(|report| {
        ensure!(
            report.finding("foreign-io")["evidence"]["writers"][0]["name"] == "dd",
            "the writer is not named"
        );
        ensure!(
            report.0["parameters"]["gentle"] == true
                && report.result(0, "bulk.direct")["status"] == "skipped"
        );
        Ok(())
    });
    Ok(())
}

fn one_disk(scene: &mut Scene, draw: &mut Draw) -> Result<()> {
    if draw.one_of(&[false, true]) {
        return two_partitions(scene);
    }
    let other = scene.volume("", &healthy())?.path().join("other");
    std::fs::create_dir(&other)?;
    scene.arguments.push(other.display().to_string());
    Ok(())
}

fn two_partitions(scene: &mut Scene) -> Result<()> {
    let disk = Disk::new(2 * Volume::SIZE)?;
    let partitions = [1, 2].map(|number| format!("{}p{number}", disk.device().display()));
    let sectors = Volume::SIZE / 512 - 4096;
    for (number, start) in [("1", 2048), ("2", sectors + 4096)] {
        output_of(Command::new("addpart").arg(disk.device()).args([
            number,
            &start.to_string(),
            &sectors.to_string(),
        ]))?;
    }
    let mounts = partitions.iter().map(|partition| {
        testdisk::mkfs(scene.kind, partition.as_ref())?;
        Mount::new(scene.kind, partition, "")
    });
    let mounts = mounts.collect::<Result<Vec<_>>>()?;
    disk.behave(&healthy())?;
    scene.props.push(Box::new(disk));
    mounts.into_iter().try_for_each(|mount| scene.mount(mount))
}
