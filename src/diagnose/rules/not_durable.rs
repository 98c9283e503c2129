use serde_json::json;

use super::{Claim, Find, Rule};
use crate::report::{Confidence, Device, Filesystem, Layer, Report, Severity, Stack, Target};

pub const RULE: Rule =
    Rule { id: "not-durable", severity: Severity::Critical, find: Find::OnEach(find) };

/// Fewer commits than this prove nothing by their counters.
const LEAST_OPS: u64 = 20;

pub struct Reason {
    what: String,
    fix: String,
}

#[allow(clippy::unnecessary_wraps, reason = "it ends the functions that look for a reason")]
fn because(what: impl Into<String>, fix: impl Into<String>) -> Option<Reason> {
    Some(Reason { what: what.into(), fix: fix.into() })
}

/// Timing is never the evidence: a protected cache is as quick as a lie.
pub fn reason(target: &Target) -> Option<Reason> {
    let unflushed =
        || target.stacks().find_map(flushes_are_off).or_else(|| no_flush_was_counted(target));
    target
        .stacks()
        .find_map(syncs_are_skipped)
        .or_else(|| nothing_was_written(target))
        .or_else(|| unflushed().filter(|_| !target.protected))
}

pub fn is_known_to_skip_syncs(stack: &Stack) -> bool {
    syncs_are_skipped(stack).is_some()
}

/// No protected cache makes up for these: the data never reaches it.
fn syncs_are_skipped(stack: &Stack) -> Option<Reason> {
    if let Some(library) = &stack.preload {
        return because(
            format!("{library} is preloaded, and turns every sync into nothing"),
            "Take it out of LD_PRELOAD and /etc/ld.so.preload.",
        );
    }
    if let Some(device) = stack.devices.iter().find(|device| device.kind == Layer::Memory) {
        return because(
            format!("{} is memory", device.name),
            "Keep only what you can lose here; use a real disk for the rest.",
        );
    }
    stack.filesystems().find_map(|filesystem| {
        let (kind, has) = (&filesystem.kind, |option| filesystem.has_option(option));
        if filesystem.is_in_memory() {
            because(
                format!("it lies on {kind}, which is memory, and a sync there does nothing"),
                "Keep only what you can lose here; use a real disk for the rest.",
            )
        } else if kind == "overlay" && (has("volatile") || has("fsync=volatile")) {
            because(
                "its overlay is mounted volatile, which skips syncs",
                "Mount it without volatile, or give the database a volume of its own.",
            )
        } else if has("nostrictsync") {
            because(
                "it is mounted nostrictsync, so the server is never asked to flush",
                "Remount it without nostrictsync.",
            )
        } else if filesystem.properties.get("sync").is_some_and(|sync| sync == "disabled") {
            because(
                "its ZFS dataset has sync=disabled, which ignores syncs",
                "Set sync=standard; for speed, add a log device with power-loss protection.",
            )
        } else {
            None
        }
    })
}

fn flushes_are_off(stack: &Stack) -> Option<Reason> {
    let vouch = "If that cache is battery-backed, say so with --protected.";
    let barrier = |filesystem: &Filesystem| {
        ["nobarrier", "barrier=0", "fsync_mode=nobarrier"]
            .into_iter()
            .find(|it| filesystem.has_option(it))
    };
    let cached = stack.flush_counters().chain(stack.leaves()).find(|device| device.is_write_back());
    if let Some((option, device)) = stack.filesystems().find_map(barrier).zip(cached) {
        let what = format!(
            "it is mounted {option}, so no sync flushes the write-back cache of {}",
            device.name
        );
        return because(
            what,
            format!("Remount it with barriers (`mount -o remount,barrier`). {vouch}"),
        );
    }
    let Device { name, .. } = stack.devices.iter().find(|device| {
        // NVMe offers FUA exactly when it has a volatile cache.
        let has_cache = device.own_cache.as_ref().is_some_and(|it| it.starts_with("write back"))
            || (device.name.starts_with("nvme") && device.fua == Some(true));
        has_cache && device.write_cache.as_deref() == Some("write through")
    })?;
    because(
        format!(
            "{name} has a write-back cache, but its queue is set to write through, so the kernel sends no flush"
        ),
        format!(
            "Write \"write back\" to /sys/block/{name}/queue/write_cache, and remove the rule that changed it. {vouch}"
        ),
    )
}

fn counted(target: &Target) -> Option<&crate::report::DeviceWork> {
    // A caching layer may rightly absorb writes and flushes.
    let is_plain = target.stack.as_ref()?.devices.iter().all(|device| {
        device.kind != Layer::Mapper
            && !device.name.starts_with("bcache")
            && !device.name.starts_with("pmem")
    });
    let probes = [
        "commit.fdatasync",
        "unbroken.commit",
        "commit.fsync",
        "commit.open_datasync",
        "commit.open_sync",
        "engine.etcd",
        "engine.innodb",
        "engine.sqlite",
    ];
    let mut results = probes.iter().filter_map(|probe| target.result(probe));
    results.find(|it| is_plain && it.ops >= Some(LEAST_OPS))?.device.as_ref()
}

/// Zero flushes alone prove nothing: only where the kernel would have to send
/// them, and counts them, and is seen to count the writes.
fn no_flush_was_counted(target: &Target) -> Option<Reason> {
    let (work, stack) = (counted(target)?, target.stack.as_ref()?);
    let device = stack.flush_counters().next()?;
    // A layer that is write-through rightly stops them, and md's journal absorbs them.
    let must_flush = stack
        .devices
        .iter()
        .all(|it| it.kind == Layer::Partition || it.is_write_back())
        && !stack.devices.iter().any(|it| {
            it.policy.as_deref().is_some_and(|level| ["raid4", "raid5", "raid6"].contains(&level))
        });
    // A filesystem can do without flushes by writing with FUA.
    let kind = &stack.filesystem.as_ref()?.effective().kind;
    let always_flushes =
        ["ext3", "ext4", "xfs", "btrfs"].contains(&kind.as_str()) || device.fua == Some(false);
    (must_flush && always_flushes && work.flushes_per_op? < 0.05 && work.bytes_per_op? > 256.0)
        .then_some(())?;
    because(
        format!(
            "its commits reach {}, which has a write-back cache, without a single flush",
            device.name
        ),
        "Look for what turns barriers off in its mount options or below. If that cache is battery-backed, say so with --protected.",
    )
}

fn nothing_was_written(target: &Target) -> Option<Reason> {
    let (work, stack) = (counted(target)?, target.stack.as_ref()?);
    // Only a plain disk is sure to count, and a journal of data may lie on another.
    let is_plain = |device: &Device| device.kind == Layer::Partition || device.scheduler.is_some();
    let counts = work.flushes_per_op.is_some_and(|flushes| flushes < 0.05)
        && stack.devices.iter().all(is_plain)
        && stack.filesystems().all(|it| it.journal.as_deref() != Some("journal"));
    (counts && work.bytes_per_op? < 256.0).then_some(())?;
    because(
        "its commits return before anything reaches the device",
        "Look for what intercepts syncs: a container that suppresses them, or a preloaded library.",
    )
}

fn find(_: &Report, target: &Target) -> Option<Claim> {
    let Reason { what, fix } = reason(target)?;
    let flushes = target.commit().and_then(|commit| commit.device.as_ref()?.flushes_per_op);
    Some(Claim {
        confidence: Confidence::Certain,
        summary: format!("A power cut can lose commits on {}: {what}.", target.label),
        evidence: json!({ "cause": what, "flushes_per_op": flushes }),
        advice: fix,
    })
}
