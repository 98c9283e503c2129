//! The trace of `watch` against strace and against stalls of known length, and what it costs.

use std::collections::HashMap;
use std::process::Command;

use anyhow::{Context, Result, bail};
use testdisk::{Mount, Postgres};

use crate::postgres::tps;
use crate::support::live::{Engine, Live};
use crate::support::troubles;
use crate::support::{Draw, Running, children, fsyncprobe, ms};
use crate::{error, heading, paired, setting};

/// `ENGINE` chooses it; `PG_BIN` and PATH choose its version.
pub fn engine() -> Result<Engine> {
    Ok(match std::env::var("ENGINE").unwrap_or_default().as_str() {
        "" | "postgres" => Engine::Postgres,
        "mariadb" => Engine::Mariadb,
        "mysql" => Engine::Mysql,
        "etcd" => Engine::Etcd,
        other => bail!("ENGINE is postgres, mariadb, mysql or etcd, and not {other}"),
    })
}

/// The syncs of logs in strace's files, in microseconds. A direct write counts with its sync.
fn by_strace(directory: &std::path::Path, is_direct: bool) -> Result<Vec<f64>> {
    let line = regex::Regex::new(r"(?m)^([\d.]+) (\w+)\(\d+<([^>]*)>.*<([\d.]+)>$")?;
    let log = regex::Regex::new(r"/[0-9A-F]{24}$|ib_logfile|#ib_redo|binlog\.\d+$|\.wal$")?;
    let mut calls = Vec::new();
    for file in crate::support::entries(directory) {
        for call in
            line.captures_iter(&std::fs::read_to_string(file)?).filter(|it| log.is_match(&it[3]))
        {
            calls.push((
                call[1].parse::<f64>()?,
                call[2] == *"pwrite64",
                call[3].to_owned(),
                call[4].parse::<f64>()? * 1e6,
            ));
        }
    }
    calls.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut written = HashMap::new();
    let mut syncs = Vec::new();
    for (_, is_write, file, time) in calls {
        match is_write {
            true => drop(written.insert(file, if is_direct { time } else { 0.0 })),
            false => syncs.push(time + written.remove(&file).unwrap_or_default()),
        }
    }
    syncs.sort_by(f64::total_cmp);
    Ok(syncs)
}

pub fn against_strace() -> Result<()> {
    heading(&["disk", "strace: syncs", "mean", "p99", "watch: syncs", "mean", "p99"]);
    for (disk, is_write_through) in [("write-back", false), ("write-through", true)] {
        let live = Live::start(engine()?, is_write_through)?;
        let logs = tempfile::tempdir_in("/dev/shm")?;
        live.volume.disk.behave(&live.with_sync_ms(4.0))?;
        let mut strace = Command::new("strace");
        strace.args([
            "-ff",
            "-ttt",
            "-T",
            "-y",
            "-s0",
            "-e",
            "trace=fsync,fdatasync,pwrite64",
            "-o",
        ]);
        let others = children(live.pid()?).into_iter().map(|pid| pid.to_string());
        let pids: Vec<_> = others.chain([live.pid()?.to_string()]).collect();
        let strace =
            Running::start(strace.arg(logs.path().join("of")).args(["-p", &pids.join(",")]))?;
        // Both see the whole load.
        let (report, ()) = live.watch(&mut live.watcher(16.0, false)?, || {
            std::thread::sleep(ms(1500.0));
            live.under_load((100.0, 4), || {
                std::thread::sleep(ms(12_000.0));
                Ok(())
            })
        })?;
        strace.signal(nix::sys::signal::Signal::SIGINT)?;
        strace.wait(ms(10_000.0))?;
        let syncs = by_strace(logs.path(), engine()? == Engine::Mariadb)?;
        let count = syncs.len() as f64;
        let ours = |path| report.figure(0, "server.log_sync", path);
        let mean = syncs.iter().sum::<f64>() / count;
        let p99 = syncs[(count * 0.99).ceil() as usize - 1];
        println!(
            "| {disk} | {count} | {:.2} ms | {:.2} ms | {} | {} | {} |",
            mean / 1e3,
            p99 / 1e3,
            ours("ops")?,
            error(ours("latency_us/mean")? / mean),
            error(ours("latency_us/p99")? / p99)
        );
    }
    Ok(())
}

pub fn stalls() -> Result<()> {
    heading(&["disk", "hang", "clients", "found, of 30", "within 10%", "worst error"]);
    for (disk, is_write_through) in [("write-back", false), ("write-through", true)] {
        let live = Live::start(engine()?, is_write_through)?;
        for (load, timing) in [((2000.0, 4), [30.0, 300.0]), ((1000.0, 500), [2000.0, 400.0])] {
            if setting("HANG_MS", timing[0] as usize) != timing[0] as usize {
                continue;
            }
            let (truth, report) = troubles::hang(&live, load, 30, timing)?;
            let found = troubles::stalls_from(&report, timing[0] / 2e3);
            let errors: Vec<_> =
                found.iter().zip(&truth).map(|(found, truth)| found / truth - 1.0).collect();
            let worst = errors
                .iter()
                .copied()
                .max_by(|a, b| a.abs().total_cmp(&b.abs()))
                .unwrap_or_default();
            let near = errors.iter().filter(|error| error.abs() <= 0.1).count();
            println!(
                "| {disk} | {} ms | {} | {} | {near} | {} |",
                timing[0],
                load.1,
                found.len(),
                error(1.0 + worst)
            );
        }
    }
    Ok(())
}

/// The share of a core, the resident MB and the syncs a second, of a watch that is under way.
fn usage(server: &Postgres, seconds: f64) -> Result<[f64; 3]> {
    let watching =
        Running::start(&mut fsyncprobe(&format!("watch --format json --pid {}", server.pid()?)))?;
    let own = format!("/proc/{}", watching.child.id());
    let ran = || {
        let threads = crate::support::entries(format!("{own}/task").as_ref()).into_iter();
        let nanos = threads.filter_map(|it| {
            std::fs::read_to_string(it.join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        });
        nanos.sum::<f64>() / 1e9
    };
    std::thread::sleep(ms(2000.0));
    let before = ran();
    std::thread::sleep(ms(seconds * 1e3));
    let used = ran() - before;
    let status = std::fs::read_to_string(format!("{own}/status"))?;
    let peak = status.lines().find_map(|it| {
        it.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<f64>().ok()
    });
    watching.signal(nix::sys::signal::Signal::SIGINT)?;
    let rate = watching.wait(ms(30_000.0))?.report()?.figure(0, "server.log_sync", "ops_per_s")?;
    Ok([used / seconds, peak.context("no peak")? * 1024.0 / 1e6, rate])
}

fn pin(pid: u32, cpu: u32) -> Result<()> {
    testdisk::output_of(Command::new("taskset").args(["-apc", &cpu.to_string(), &pid.to_string()]))
        .map(drop)
}

/// In memory, since no test disk makes 10,000 syncs a second.
pub fn cost() -> Result<()> {
    let place = Mount::new("tmpfs", "tmpfs", "mode=777")?;
    let server = Postgres::start(place.path(), None, &["max_connections=1520"])?;
    let seconds = setting("SECONDS", 30) as u32;
    heading(&["backends", "syncs a second", "share of a core", "peak MB"]);
    for (clients, rate) in [(8, 1000), (1500, 1000), (8, 10_000)] {
        let _load =
            Running::start(server.inserts(clients, seconds + 60)?.arg(format!("--rate={rate}")))?;
        std::thread::sleep(ms(1000.0 + 5.0 * f64::from(clients)));
        let [share, memory, syncs] = usage(&server, seconds.into())?;
        println!("| {clients} | {syncs:.0} | {:.1}% | {memory:.1} |", share * 100.0);
    }
    // The server and its client share one CPU, since their placement would outweigh the trace.
    let script = place.path().join("script");
    std::fs::write(&script, "insert into rows select n, 'x' from generate_series(1, 50) n;")?;
    pin(std::process::id(), 1)?;
    pin(server.pid()?, 1)?;
    println!();
    heading(&["backends", "commits a second", "watched", "alone again"]);
    for idle in [0, 1499] {
        let _idle = (idle > 0)
            .then(|| Running::start(server.inserts(idle, 3600)?.arg("--rate=20")))
            .transpose()?;
        std::thread::sleep(ms(5.0 * f64::from(idle)));
        let rate = || {
            server.sql("truncate rows")?;
            let mut pgbench = server.command("pgbench");
            tps(pgbench.args(["-nT1", "-f"]).arg(&script))
        };
        let [alone, watched, again] = paired(setting("RUNS", 15), || {
            let alone = rate()?;
            let watching =
                Running::start(&mut fsyncprobe(&format!("watch --pid {}", server.pid()?)))?;
            pin(watching.child.id(), 0)?;
            std::thread::sleep(ms(700.0));
            let watched = rate()?;
            drop(watching);
            std::thread::sleep(ms(300.0));
            Ok([alone, watched, rate()?])
        })?;
        println!("| {} | {alone:.0} | {} | {} |", idle + 1, error(watched), error(again));
    }
    Ok(())
}

/// What the trace adds to the system calls of a program that is not watched.
pub fn cost_to_others() -> Result<()> {
    const BLOCKS: f64 = 2e6;
    let place = Mount::new("tmpfs", "tmpfs", "mode=777")?;
    let server = Postgres::start(place.path(), None, &[])?;
    let micros = || {
        let began = std::time::Instant::now();
        let mut dd = Command::new("dd");
        dd.args(["if=/dev/zero", "of=/dev/null", "bs=1", &format!("count={BLOCKS}")]);
        testdisk::output_of(&mut dd).map(|_| began.elapsed().as_secs_f64() * 1e6 / BLOCKS)
    };
    let [alone, watched] = paired(setting("RUNS", 9), || {
        let alone = micros()?;
        let watching = Running::start(&mut fsyncprobe(&format!("watch --pid {}", server.pid()?)))?;
        std::thread::sleep(ms(700.0));
        let watched = micros()?;
        drop(watching);
        std::thread::sleep(ms(300.0));
        Ok([alone, watched])
    })?;
    println!(
        "A read and a write take {alone:.2} us alone, and {:.2} us beside a watch.",
        alone * watched
    );
    Ok(())
}

/// Emulation inflates the CPU time, so the small host is the measure for the large one.
pub fn big_host() -> Result<()> {
    heading(&["guest", "syncs a second", "lost events", "share of a core", "peak MB"]);
    for stack in &crate::support::stacks::WATCHED_HOSTS {
        let outcome = stack.run(&mut Draw::new(Some(0)))?;
        let cost = std::fs::read_to_string(outcome.folder.join("cost"))?;
        let (nanos, kib) = cost.trim().split_once(' ').context("the guest left no cost")?;
        let figure = |path| outcome.report.figure(0, "server.log_sync", path);
        println!(
            "| {} | {:.0} | {} | {:.1}% | {:.1} |",
            stack.name,
            figure("ops_per_s")?,
            figure("lost_events").unwrap_or(0.0),
            nanos.parse::<f64>()? / 20e9 * 100.0,
            kib.parse::<f64>()? * 1024.0 / 1e6
        );
    }
    Ok(())
}
