use serde_json::json;

use super::{Claim, Find, Rule};
use crate::diagnose::split::{self, Part};
use crate::measure::signs::SLOW_COMMIT;
use crate::report::{Confidence, Filesystem, ProbeResult, Report, Severity, Target};

pub const RULE: Rule =
    Rule { id: "slow-commit", severity: Severity::Warning, find: Find::OnEach(find) };

fn find(_: &Report, target: &Target) -> Option<Claim> {
    let split = split::of_slow_commits(target).filter(|split| split.largest == Part::Hidden)?;
    // The parts are timed later. If they fall short because a slow spell had passed, nothing is hidden.
    let later = target.result("unbroken.commit").and_then(ProbeResult::typical);
    if split.timed && later.is_some_and(|typical| typical < SLOW_COMMIT) {
        return None;
    }
    let filesystem =
        target.stack.as_ref().and_then(|it| it.filesystem.as_ref()).map(Filesystem::effective);
    let kind = filesystem.map_or("", |filesystem| &filesystem.kind);
    let work = target.commit()?.device.clone().unwrap_or_default();
    let has_log =
        filesystem.and_then(|it| it.properties.get("log device")).is_some_and(|it| it == "yes");
    let (why, advice) = if let Some(imported) = &target.imported {
        (
            format!("{} cannot tell a slow flush from a slow write", imported.tool),
            "Run fsyncprobe there. The usual causes are an SSD without power-loss protection, a \
             rotating disk, a RAID cache that is off, and another writer.",
        )
    } else if kind.starts_with("nfs") {
        let times = work.nfs_round_trip_us.zip(work.nfs_queue_us);
        let times = times.map(|(trip, queue)| {
            format!(" (each request: {trip} round trip, {queue} queued here)")
        });
        (
            format!("NFS hides which part is slow{}", times.unwrap_or_default()),
            "Ping the server. If that is quick, the time goes to its disks: it needs a protected \
             write cache or, under ZFS, a log device. Run fsyncprobe there.",
        )
    } else if kind == "zfs" && has_log {
        (
            "ZFS hides which part is slow".into(),
            "The pool has a log device: check that it has power-loss protection, and that logbias is latency.",
        )
    } else if kind == "zfs" {
        (
            "ZFS hides which part is slow".into(),
            "Without a log device each commit waits for the pool's own disks: add one with power-loss protection.",
        )
    } else {
        let what = if kind.is_empty() { "this stack" } else { kind };
        (
            match split.timed {
                true => "its write and flush, timed alone, explain only part of that".into(),
                false => format!("{what} hides which part is slow"),
            },
            "Run fsyncprobe on the storage underneath. The usual causes are a slow cache flush, a \
             network round trip for each write, and another writer.",
        )
    };
    Some(Claim {
        confidence: Confidence::Certain,
        summary: format!("A commit on {} takes {}, and {why}.", target.label, split.total),
        evidence: json!({ "commit_us": split.total, "nfs_round_trip_us": work.nfs_round_trip_us, "nfs_queue_us": work.nfs_queue_us }),
        advice: advice.into(),
    })
}
