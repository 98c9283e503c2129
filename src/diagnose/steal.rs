//! A guest that waits for its CPU sees each I/O end late, which looks like slow storage.

use crate::report::{ProbeResult, Report, Share, Target};

/// A guest on a quiet host stays at about 1%.
const TOO_MUCH: Share = Share(0.05);

/// The findings that a late CPU cannot bring about.
const IMMUNE: [&str; 6] =
    ["not-durable", "durability-unproven", "degraded", "same-device", "foreign-io", "fs-overhead"];

pub fn may_explain(id: &str, targets: &[&Target]) -> bool {
    !IMMUNE.contains(&id) && targets.iter().any(|target| excess(target).is_some())
}

pub fn caveat(report: &Report) -> Option<String> {
    let shares = report.targets.iter().filter_map(|it| Some((excess(it)?, &it.label)));
    let (share, label) = shares.max_by(|a, b| a.0.0.total_cmp(&b.0.0))?;
    Some(format!(
        "Repeat this run before you act on it: while {label} was measured, the hypervisor \
         withheld {share} of the CPU time (steal), which makes storage look slow and unsteady."
    ))
}

/// The steal over all of a target's probes, if it is too much.
fn excess(target: &Target) -> Option<Share> {
    let of_result = |it: &ProbeResult| Some((it.device.as_ref()?.steal?.0, it.seconds?.0));
    let sum = |(lost, all), (share, seconds): (f64, f64)| (lost + share * seconds, all + seconds);
    let (lost, all) = target.measured().filter_map(of_result).fold((0.0, 0.0), sum);
    // The kernel counts in hundredths of a second, so a shorter time shows only chance.
    Some(Share::of(lost, all)).filter(|share| all >= 1.0 && share.0 >= TOO_MUCH.0)
}
