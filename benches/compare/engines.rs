//! The engine probes against etcd and SQLite themselves.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use testdisk::{Behaviour, Volume, output_of};

use crate::support::{Running, eventually, fsyncprobe, report};
use crate::{error, heading, paired};

fn http(port: u16, request: &str, body: &str) -> Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.write_all(
        format!("{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
    )?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    Ok(answer)
}

/// The sum and the count of etcd's own WAL fsync metric.
fn wal_fsyncs(port: u16) -> Result<[f64; 2]> {
    let metrics = http(port, "GET /metrics", "")?;
    let value = |suffix| {
        let name = format!("etcd_disk_wal_fsync_duration_seconds_{suffix} ");
        metrics.lines().find_map(|line| line.strip_prefix(&name)?.parse().ok()).context("no metric")
    };
    Ok([value("sum")?, value("count")?])
}

fn etcd(volume: &Volume) -> Result<[f64; 2]> {
    let free_port =
        || Ok::<_, anyhow::Error>(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port());
    let (port, data) = (free_port()?, tempfile::tempdir_in("/dev/shm")?);
    let (client, peer) =
        (format!("http://127.0.0.1:{port}"), format!("http://127.0.0.1:{}", free_port()?));
    let mut etcd = Command::new("etcd");
    etcd.arg("--data-dir").arg(data.path()).arg("--wal-dir").arg(volume.path().join("wal"));
    etcd.args([
        "--listen-client-urls",
        &client,
        "--advertise-client-urls",
        &client,
        "--listen-peer-urls",
        &peer,
    ]);
    etcd.args([
        "--initial-advertise-peer-urls",
        &peer,
        "--initial-cluster",
        &format!("default={peer}"),
    ]);
    let _server = Running::start(&mut etcd)?;
    // With its framing, a value of this size makes an entry of 2,300 bytes.
    let put = || {
        http(
            port,
            "POST /v3/kv/put",
            &format!(r#"{{"key":"a2V5","value":"{}"}}"#, "eHl6".repeat(730)),
        )
    };
    eventually(Duration::from_secs(30), || put().is_ok_and(|answer| answer.contains("revision")))?;
    paired(3, || {
        let before = wal_fsyncs(port)?;
        (0..250).try_for_each(|_| put().map(drop))?;
        let after = wal_fsyncs(port)?;
        let ours = report(fsyncprobe("--only engine.etcd --duration 2s").arg(volume.path()))?;
        Ok([
            1e6 * (after[0] - before[0]) / (after[1] - before[1]),
            ours.figure(0, "engine.etcd", "sync_latency_us/mean")?,
        ])
    })
}

/// Both sides make as many commits, since the first thousand grow the file.
fn sqlite(volume: &Volume) -> Result<[f64; 2]> {
    let (database, script) = (volume.path().join("db"), tempfile::NamedTempFile::new()?);
    let sqlite = |statement: &str| output_of(Command::new("sqlite3").arg(&database).arg(statement));
    sqlite("pragma journal_mode=wal; create table t (n); insert into t values (0)")?;
    paired(3, || {
        let ours = report(fsyncprobe("--only engine.sqlite --duration 3s").arg(volume.path()))?;
        let commits = ours.figure(0, "engine.sqlite", "ops")?;
        std::fs::write(
            &script,
            format!(
                "pragma synchronous=full;\n{}",
                "update t set n = n + 1;\n".repeat(commits as usize)
            ),
        )?;
        let began = Instant::now();
        sqlite(&format!(".read {}", script.path().display()))?;
        Ok([commits / began.elapsed().as_secs_f64(), ours.figure(0, "engine.sqlite", "ops_per_s")?])
    })
}

pub fn etcd_and_sqlite() -> Result<()> {
    heading(&["engine", "its own figure", "fsyncprobe"]);
    let volume = Volume::new("ext4", "", &Behaviour::with_flush_ms(4.0))?;
    let [fsync, ours] = etcd(&volume)?;
    println!("| etcd | WAL fsync {:.2} ms | {} |", fsync / 1e3, error(ours));
    let [rate, ours] = sqlite(&volume)?;
    println!("| SQLite | {rate:.0} commits a second | {} |", error(ours));
    Ok(())
}
