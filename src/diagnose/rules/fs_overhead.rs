use serde_json::json;

use super::{Claim, Find, Rule};
use crate::measure::signs::SLOW_COMMIT;
use crate::report::{Bytes, Confidence, Micros, Severity, Target};

pub const RULE: Rule = Rule {
    id: "fs-overhead",
    severity: Severity::Warning,
    find: Find::OnEach(|_, target| claim(target)),
};

const PAGE: f64 = 4096.0;

/// Whether commits would not be slow, if the filesystem did not multiply them.
pub fn explains(target: &Target, commit: Micros) -> bool {
    let flushes = target.commit().and_then(|it| it.device.as_ref()?.flushes_per_op);
    claim(target).is_some() && commit.0 / flushes.unwrap_or(1.0).max(1.0) < SLOW_COMMIT.0
}

fn claim(target: &Target) -> Option<Claim> {
    let filesystem = target.stack.as_ref()?.filesystem.as_ref()?.effective();
    let commit = target.result("commit.fdatasync")?;
    let work = commit.device.as_ref()?;
    let (bytes, flushes) = (work.bytes_per_op?, work.flushes_per_op);
    // The page cache writes whole pages, and a write may straddle two.
    let asked = commit.bytes_per_s?.0 / commit.ops_per_s?;
    let needed = if (asked / PAGE).fract() < 0.1 && asked >= PAGE { asked } else { asked + PAGE };
    let is_multiplied = bytes >= 1.8 * needed || flushes.is_some_and(|it| it >= 1.7);

    let (cause, advice) = if filesystem.has_option("sync") {
        (
            Some("the sync mount option"),
            "Remove the sync mount option: a database syncs what it must by itself.",
        )
    } else if filesystem.journal.as_deref() == Some("journal")
        || filesystem.has_option("data=journal")
    {
        (
            Some("data=journal"),
            "Mount with data=ordered, the default: the WAL is a journal already.",
        )
    } else if filesystem.kind == "btrfs" {
        (
            None,
            "Turn copy-on-write off for the WAL (`chattr +C` on a new, empty directory), or put it on ext4 or xfs.",
        )
    } else {
        (
            None,
            "Compare with plain ext4 or xfs on the same device, and look for snapshots or reflinks of these files.",
        )
    };
    // The counters hold other users' I/O too, so they convict only on a quiet device.
    if !is_multiplied
        || (cause.is_none() && (target.foreign_io.is_some() || target.running_cluster))
    {
        return None;
    }
    let flushing = flushes
        .filter(|&it| it > 0.0)
        .map(|it| format!(" and {it:.1} flushes"))
        .unwrap_or_default();
    Some(Claim {
        confidence: if cause.is_some() { Confidence::Certain } else { Confidence::Likely },
        summary: format!(
            "On {}, {}{} turns a commit of {} into {} of writes{flushing}.",
            target.label,
            filesystem.kind,
            cause.map(|cause| format!(" with {cause}")).unwrap_or_default(),
            Bytes((asked / 512.0) as u64 * 512),
            Bytes(bytes as u64)
        ),
        evidence: json!({ "bytes_per_op": bytes, "flushes_per_op": flushes, "cause": cause }),
        advice: advice.into(),
    })
}
