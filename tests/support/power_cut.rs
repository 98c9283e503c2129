//! `durability`, with the power cut under it.

use std::time::Duration;

use anyhow::{Result, ensure};
use testdisk::{Behaviour, PowerCut, Volume};

use super::{Draw, Ended, Running, eventually, fsyncprobe, ms, run};

#[derive(Clone, Copy, Debug)]
pub enum Storage {
    Honest,
    IgnoresFlushes,
    NoBarrier,
}

/// Writes, cuts the power at a random moment, mounts again, and verifies.
pub fn cut_and_verify(
    kind: &str,
    storage: Storage,
    cut: PowerCut,
    draw: &mut Draw,
) -> Result<Ended> {
    let honest = Behaviour { volatile: true, ..Behaviour::with_flush_ms(1.0) };
    let options = if matches!(storage, Storage::NoBarrier) { "nobarrier" } else { "" };
    let mut volume = Volume::sized(1 << 30, kind, options, &honest)?;
    let elsewhere = tempfile::tempdir()?;
    let ledger = elsewhere.path().join("ledger");
    let command = |verb: &str, volume: &Volume| {
        let mut command = fsyncprobe(&format!("durability {verb} --format json --ledger"));
        command.arg(&ledger).arg(volume.path());
        command
    };
    let lying =
        Behaviour { ignores_flushes: matches!(storage, Storage::IgnoresFlushes), ..honest.clone() };
    // To tear records there has to be a file for them; otherwise the disk lies from the start.
    if matches!(cut, PowerCut::LosesAll) {
        volume.disk.behave(&lying)?;
    }
    let writer = Running::start(&mut command("write", &volume))?;
    let acknowledged =
        || std::fs::read_to_string(&ledger).map_or(0, |text| text.matches("\nack ").count());
    eventually(Duration::from_secs(30), || acknowledged() > 5)?;
    volume.disk.behave(&lying)?;
    let so_far = acknowledged();
    eventually(Duration::from_secs(30), || acknowledged() > so_far + 5)?;
    std::thread::sleep(ms(draw.between(0.0, 1000.0)));
    volume.disk.cut_power(cut)?;
    let written = writer.wait(Duration::from_secs(30))?;
    ensure!(written.code == 3, "the writer ended with {}: {}", written.code, written.stderr);
    volume.remount(&honest)?;
    run(&mut command("verify", &volume))
}
