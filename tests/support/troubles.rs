//! What holds a live server's commits back, and the cause that `watch` has to name.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use testdisk::{Behaviour, Cgroup, Pause, output_of};

use super::incidents::FaultSize;
use super::live::{Live, SETTINGS, Server};
use super::{Draw, Report, Running, ms};

pub type Case = (&'static str, fn(&Live, &mut Draw, FaultSize) -> Result<()>);

/// From `fsync_off` on, they need PostgreSQL.
pub const CASES: [Case; 17] = [
    ("short_stalls", short_stalls),
    ("hangs", hangs),
    ("cpu_quota", cpu_quota),
    ("no_counters", no_counters),
    ("backup", backup),
    ("frozen", frozen),
    ("stopped", stopped),
    ("io_limit", io_limit),
    ("fsync_off", fsync_off),
    ("memory_limit", memory_limit),
    ("frequent_checkpoints", frequent_checkpoints),
    ("one_checkpoint", one_checkpoint),
    ("table_lock", table_lock),
    ("copy", copy),
    ("big_sort", big_sort),
    ("slow_archive", slow_archive),
    ("load_ends", load_ends),
];

pub fn load(draw: &mut Draw) -> (f64, u32) {
    (draw.between(150.0, 450.0), draw.one_of(&[8, 16, 24]))
}

/// One of the wanted findings leads. On a crowded host, others that are true may stand beside it.
fn names(report: &Report, wanted: &[&str], FaultSize(size): FaultSize) -> Result<()> {
    let ids = report.ids();
    let is_right = match size > 1.0 {
        true => ids.iter().any(|id| wanted.contains(id)),
        false => !ids.is_empty() && ids.iter().all(|id| wanted.contains(id)),
    };
    ensure!(
        is_right && !report.verdict().starts_with("Storage is fine"),
        "{ids:?} {}",
        report.verdict()
    );
    Ok(())
}

pub fn plainly(live: &Live, load: (f64, u32), seconds: f64, asks: bool) -> Result<Report> {
    Ok(live.under_load(load, || live.watch(&mut live.watcher(seconds, asks)?, || Ok(())))?.0)
}

fn short_stalls(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    let pause = Some(Pause { length: ms(120.0 * size.0), period: ms(3000.0) });
    live.volume.disk.behave(&Behaviour { pause, ..live.healthy() })?;
    names(&plainly(live, load(draw), 6.5, draw.one_of(&[false, true]))?, &["stalls"], size)
}

/// Hangs the disk so often, and returns the true length of each hang, and the stalls from half of
/// that.
pub fn hang(
    live: &Live,
    load: (f64, u32),
    count: u32,
    [length, gap]: [f64; 2],
) -> Result<(Vec<f64>, Report)> {
    let mut watcher = live.watcher(f64::from(count) * (length + gap) / 1e3 + 3.0, false)?;
    let hangs = || {
        std::thread::sleep(ms(2000.0));
        let one = |_| {
            live.volume.disk.behave(&Behaviour { hangs: true, ..live.healthy() })?;
            let began = std::time::Instant::now();
            std::thread::sleep(ms(length));
            live.volume.disk.behave(&live.healthy())?;
            let took = began.elapsed().as_secs_f64();
            std::thread::sleep(ms(gap));
            Ok(took)
        };
        (0..count).map(one).collect::<Result<Vec<_>>>()
    };
    live.under_load(load, || live.watch(&mut watcher, hangs))
        .map(|(report, lengths)| (lengths, report))
}

pub fn stalls_from(report: &Report, least: f64) -> Vec<f64> {
    let all = report.0["incidents"].as_array().into_iter().flatten();
    let lengths = all.filter(|it| it["kind"] == "stall").filter_map(|it| it["seconds"].as_f64());
    lengths.filter(|&seconds| seconds >= least).collect()
}

fn hangs(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    let (truth, report) = hang(live, load(draw), 2, [2000.0, draw.between(400.0, 900.0)])?;
    let found = stalls_from(&report, 1.0);
    let is_near = |(found, truth): (&f64, &f64)| (found / truth - 1.0).abs() <= 0.1;
    ensure!(found.len() == 2 && found.iter().zip(&truth).all(is_near), "{found:?} for {truth:?}");
    names(&report, &["stalls"], size)
}

fn cpu_quota(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    let group = Cgroup::new("cpu")?;
    let quota = draw.between(3000.0, 8000.0).round();
    group.set(&[("cpu.cfs_quota_us", quota.to_string()), ("cpu.max", quota.to_string())])?;
    let (report, ()) = live.under_load((0.0, draw.one_of(&[4, 8])), || {
        live.confine(&group)?;
        live.watch(&mut live.watcher(4.0, false)?, || Ok(()))
    })?;
    ensure!(report.verdict().contains(&*group.path().to_string_lossy()), "{}", report.verdict());
    names(&report, &["cpu-limit"], size)
}

fn no_counters(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    live.volume.disk.set_queue("iostats", "0")?;
    live.volume.disk.behave(&live.with_sync_ms(30.0))?;
    let report = plainly(live, load(draw), 3.0, false);
    live.volume.disk.set_queue("iostats", "1")?;
    names(&report?, &["slow-commit"], size)
}

fn backup(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    let mut dd = Command::new("dd");
    dd.args(["if=/dev/zero", "of=backup", "oflag=direct", "count=1500", "bs=1M"]);
    let start = draw.between(2500.0, 3500.0);
    let (report, backup) = live.under_load(load(draw), || {
        live.watch(&mut live.watcher(9.0, false)?, || {
            std::thread::sleep(ms(start));
            Running::start(dd.current_dir(live.volume.path()))
        })
    })?;
    let named = format!("dd (pid {})", backup.child.id());
    ensure!(
        report.verdict().contains(&named) && report.verdict().contains("Throttle dd"),
        "{}",
        report.verdict()
    );
    names(&report, &["slowdown", "stalls", "slow-commit"], size)
}

/// Runs with these settings, and puts the usual ones back.
pub fn with_settings<T>(
    live: &Live,
    settings: &[&str],
    run: impl FnOnce() -> Result<T>,
) -> Result<T> {
    live.postgres()?.restart(&[&SETTINGS, settings].concat())?;
    let outcome = run();
    live.postgres()?.restart(&SETTINGS)?;
    outcome
}

fn fsync_off(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    let load = load(draw);
    let asks = draw.one_of(&[false, true]);
    let report = with_settings(live, &["fsync=off"], || plainly(live, load, 4.5, asks))?;
    nix::unistd::syncfs(std::fs::File::open(live.volume.path())?)?;
    names(&report, &["not-durable"], size)
}

/// 150 MB of pgbench's tables.
fn tables(live: &Live) -> Result<()> {
    let server = live.postgres()?;
    if server.sql("select to_regclass('pgbench_accounts')")?.trim().is_empty() {
        live.volume.disk.behave(&Behaviour::default())?;
        output_of(server.command("pgbench").args(["-iq", "-s10"]))?;
        server.sql("checkpoint")?;
        live.volume.disk.behave(&live.healthy())?;
    }
    Ok(())
}

fn updates(live: &Live, rate: f64) -> Result<Running> {
    let mut pgbench = live.postgres()?.command("pgbench");
    Running::start(pgbench.args([
        "-nN",
        "-c8",
        "-T600",
        "-Mprepared",
        &format!("--rate={rate:.0}"),
    ]))
}

fn memory_limit(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    tables(live)?;
    let group = Cgroup::new("memory")?;
    let limit = format!("{:.0}M", draw.between(45.0, 60.0));
    group.set(&[("memory.limit_in_bytes", limit.clone()), ("memory.max", limit)])?;
    let Server::Postgres(server) = &live.server else { unreachable!("it has tables") };
    let report = with_settings(live, &["shared_buffers=8MB"], || {
        live.confine(&group)?;
        // Pages count for whoever read them first.
        let table = server.sql("select pg_relation_filepath('pgbench_accounts')")?;
        let table = std::fs::File::open(server.data.join(table.trim()))?;
        table.sync_all()?;
        nix::fcntl::posix_fadvise(
            &table,
            0,
            0,
            nix::fcntl::PosixFadviseAdvice::POSIX_FADV_DONTNEED,
        )?;
        server.sql("select count(filler) from pgbench_accounts")?;
        let slow_reads = Behaviour { read: ms(1.0), one_queue: true, ..live.healthy() };
        live.volume.disk.behave(&slow_reads)?;
        let _load = updates(live, draw.between(600.0, 900.0))?;
        std::thread::sleep(ms(1000.0));
        Ok(live.watch(&mut live.watcher(5.0, draw.one_of(&[false, true]))?, || Ok(()))?.0)
    })?;
    names(&report, &["memory-limit"], size)
}

fn frequent_checkpoints(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    tables(live)?;
    let report = with_settings(live, &["min_wal_size=32MB", "max_wal_size=32MB"], || {
        let _load = updates(live, draw.between(900.0, 1200.0))?;
        Ok(live.watch(&mut live.watcher(9.0, true)?, || Ok(()))?.0)
    })?;
    ensure!(
        report.verdict().contains("Raise max_wal_size from 32 MiB to about"),
        "{}",
        report.verdict()
    );
    names(&report, &["checkpoint-load"], size)
}

fn one_checkpoint(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    tables(live)?;
    let server = live.postgres()?;
    let dirty = "update pgbench_accounts set abalance = 1 where aid % 61 = 0 and aid < 600000";
    let report = with_settings(live, &["shared_buffers=512MB"], || {
        server.sql(dirty)?;
        let bandwidth = Some(draw.between(20e6, 40e6));
        live.volume.disk.behave(&Behaviour { bandwidth, ..live.healthy() })?;
        let mut watcher = live.watcher(8.0, draw.one_of(&[false, true]))?;
        live.under_load(load(draw), || {
            live.watch(&mut watcher, || {
                std::thread::sleep(ms(3000.0));
                server.sql("checkpoint")
            })
        })
    })?
    .0;
    ensure!(size.0 > 1.0 || !report.verdict().contains("no other writer"), "{}", report.verdict());
    names(&report, &["checkpoint-load"], size)
}

/// Holds commits for so long after a calm start, and wants one such incident of that length.
fn held(
    live: &Live,
    draw: &mut Draw,
    asks: bool,
    hold: impl FnOnce(Duration) -> Result<()>,
) -> Result<Report> {
    let length = ms(draw.between(2500.0, 4000.0));
    let mut watcher = live.watcher(length.as_secs_f64() + 4.0, asks)?;
    let (report, ()) = live.under_load(load(draw), || {
        live.watch(&mut watcher, || {
            std::thread::sleep(ms(2000.0));
            hold(length)
        })
    })?;
    let found = report.finding("commits-held")["evidence"]["longest_s"].as_f64();
    let is_near = found.is_some_and(|it| (it / length.as_secs_f64() - 1.0).abs() <= 0.1);
    ensure!(is_near, "for {length:?}: {} {}", report.0["incidents"], report.verdict());
    Ok(report)
}

fn frozen(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    let fsfreeze = |flag| output_of(Command::new("fsfreeze").arg(flag).arg(live.volume.path()));
    nix::unistd::syncfs(std::fs::File::open(live.volume.path())?)?;
    let asks = draw.one_of(&[false, true]);
    let report = held(live, draw, asks, |length| {
        let began = std::time::Instant::now();
        fsfreeze("--freeze")?;
        std::thread::sleep(length.saturating_sub(began.elapsed()));
        fsfreeze("--unfreeze").map(drop)
    })?;
    ensure!(report.verdict().contains("was frozen"), "{}", report.verdict());
    names(&report, &["commits-held"], size)
}

fn stopped(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    let asks = draw.one_of(&[false, true]);
    let report = held(live, draw, asks, |length| {
        let mut all = super::children(live.pid()?);
        all.push(nix::unistd::Pid::from_raw(live.pid()? as i32));
        let send = |signal| all.iter().for_each(|&pid| _ = nix::sys::signal::kill(pid, signal));
        send(Signal::SIGSTOP);
        std::thread::sleep(length);
        send(Signal::SIGCONT);
        Ok(())
    })?;
    ensure!(report.verdict().contains("was stopped"), "{}", report.verdict());
    names(&report, &["commits-held"], size)
}

fn table_lock(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    let asks = draw.one_of(&[false, true]);
    let mut holder = String::new();
    let report = held(live, draw, asks, |length| {
        let sql = format!(
            "begin; lock table rows; select pg_backend_pid() from pg_sleep({}); commit",
            length.as_secs_f64()
        );
        holder = live.postgres()?.sql(&sql)?;
        Ok(())
    })?;
    let named = if asks {
        format!("pid {} (client backend", holder.trim())
    } else {
        "waited for a lock".into()
    };
    ensure!(report.verdict().contains(&named), "{}", report.verdict());
    names(&report, &["commits-held"], size)
}

fn io_limit(live: &Live, draw: &mut Draw, size: FaultSize) -> Result<()> {
    let group = Cgroup::new("blkio")?;
    let number =
        std::fs::read_to_string(format!("/sys/class/block/{}/dev", live.volume.disk.name()))?;
    let limit = format!("{} {:.0}", number.trim(), draw.between(20.0, 60.0));
    group.set(&[
        ("blkio.throttle.write_iops_device", limit.clone()),
        ("io.max", limit.replace(' ', " wiops=")),
    ])?;
    let (report, ()) = live.under_load(load(draw), || {
        live.confine(&group)?;
        live.watch(&mut live.watcher(5.0, false)?, || Ok(()))
    })?;
    ensure!(!report.verdict().contains("storage's own log"), "{}", report.verdict());
    names(&report, &["throttled"], size)
}

/// A statement writes in bulk to a narrow disk, and no checkpoint runs.
pub fn beside_a_statement(live: &Live, draw: &mut Draw, sql: &str) -> Result<Report> {
    let server = live.postgres()?;
    server.sql("drop table if exists bulk; create table bulk (filler text); checkpoint")?;
    live.volume
        .disk
        .behave(&Behaviour { bandwidth: Some(draw.between(20e6, 40e6)), ..live.healthy() })?;
    let mut watcher = live.watcher(8.0, draw.one_of(&[false, true]))?;
    let (report, ()) = live.under_load(load(draw), || {
        live.watch(&mut watcher, || {
            std::thread::sleep(ms(2500.0));
            server.sql(sql)?;
            Ok(nix::unistd::syncfs(std::fs::File::open(live.volume.path())?)?)
        })
    })?;
    Ok(report)
}

pub fn bulk_statement(live: &Live, draw: &mut Draw, sql: &str, named: &str) -> Result<()> {
    let report = beside_a_statement(live, draw, sql)?;
    let verdict = report.verdict();
    ensure!(
        verdict.contains(named)
            && !verdict.contains("heckpoint")
            && !verdict.contains("max_wal_size"),
        "{verdict}"
    );
    Ok(())
}

fn copy(live: &Live, draw: &mut Draw, _: FaultSize) -> Result<()> {
    bulk_statement(live, draw, "copy bulk from program 'seq -f %0900g 50000'", "a backend in COPY")
}

fn big_sort(live: &Live, draw: &mut Draw, _: FaultSize) -> Result<()> {
    let sql =
        "select md5(n::text) || repeat('x', 200) from generate_series(1, 400000) n order by 1";
    // A cursor that is held keeps its temporary files until the kernel has written them.
    let sql = format!(
        "begin; declare sorted cursor for {sql}; move sorted; copy (select) to program 'sync -f \
         .'; commit"
    );
    bulk_statement(live, draw, &sql, "temporary files")
}

fn slow_archive(live: &Live, draw: &mut Draw, FaultSize(size): FaultSize) -> Result<()> {
    let archive = testdisk::Volume::new("ext4", "", &Behaviour::with_flush_ms(1000.0))?;
    std::fs::set_permissions(archive.path(), std::os::unix::fs::PermissionsExt::from_mode(0o777))?;
    let server = live.postgres()?;
    let place = archive.path().display();
    server.sql(&format!(
        "alter system set archive_command = 'cp %p {place}/%f && sync {place}/%f'"
    ))?;
    let load = load(draw);
    let report = with_settings(live, &["archive_mode=on"], || {
        live.under_load(load, || {
            // A switch fills its segment with zeros, which would itself stall the log.
            for _ in 0..3 {
                std::thread::sleep(ms(100.0));
                server.sql("select pg_switch_wal()")?;
            }
            Ok(live.watch(&mut live.watcher(5.0, false)?, || Ok(()))?.0)
        })
        .inspect(|_| _ = archive.disk.behave(&Behaviour::default()))
    })?;
    let has_archived = report.0["waits"].to_string().contains(&place.to_string());
    ensure!(has_archived, "the archive was not written meanwhile");
    let is_calm = size > 1.0 || report.ids().is_empty();
    ensure!(is_calm && stalls_from(&report, 0.9).is_empty(), "{}", report.verdict());
    Ok(())
}

/// An application that has nothing more to commit is no trouble.
fn load_ends(live: &Live, draw: &mut Draw, _: FaultSize) -> Result<()> {
    let watching = Running::start(&mut live.watcher(5.0, draw.one_of(&[false, true]))?)?;
    live.under_load(load(draw), || {
        std::thread::sleep(ms(1000.0));
        Ok(())
    })?;
    let report = watching.wait(Duration::from_mins(1))?.report()?;
    ensure!(!report.ids().contains(&"commits-held"), "{}", report.verdict());
    Ok(())
}
