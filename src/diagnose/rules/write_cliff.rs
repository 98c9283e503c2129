use serde_json::json;

use super::{Claim, Find, Rule, throttled};
use crate::measure::signs::{self, Slowdown};
use crate::report::{ByteRate, Bytes, Confidence, Micros, Report, Severity, Target, tidy};

pub const RULE: Rule =
    Rule { id: "write-cliff", severity: Severity::Warning, find: Find::OnEach(find) };

const LEAST_FALL: f64 = 2.5;

/// The cliff, and whether a second stream bore it out.
pub fn cliff(target: &Target) -> Option<(Slowdown, bool)> {
    let steep = |probe| {
        signs::slowdown(target.result(probe)?).filter(|it| it.after.0 >= LEAST_FALL * it.before.0)
    };
    let first = steep("unbroken.stream").or_else(|| steep("cache.fill"));
    // A lesser fall counts if it comes both times.
    let twice = || {
        target
            .result("recheck.stream")
            .and_then(signs::slowdown)
            .and(signs::slowdown(target.result("unbroken.stream")?))
    };
    let first = first.or_else(twice);
    match (first, target.result("recheck.stream").and_then(signs::final_cost)) {
        _ if throttled::applies(target) || target.foreign_io.is_some() => None,
        (Some(first), Some(again)) => (again.0 >= 2.0 * first.before.0).then_some((first, true)),
        (Some(first), None) => Some((first, false)),
        (None, _) => steep("recheck.stream").map(|it| (it, false)),
    }
}

fn find(_: &Report, target: &Target) -> Option<Claim> {
    let (cliff, confirmed) = cliff(target)?;
    let rate = |cost: Micros| ByteRate(tidy(Bytes::mib(1).0 as f64 / cost.seconds().0));
    let (before, after, bytes) =
        (rate(cliff.before), rate(cliff.after), Bytes(cliff.after_ops.saturating_mul(1 << 20)));
    Some(Claim {
        confidence: if confirmed { Confidence::Certain } else { Confidence::Likely },
        summary: format!(
            "Writes to {} fall from {before} to {after} after {bytes}: a cache or a burst allowance runs out.",
            target.label
        ),
        evidence: json!({ "after_bytes": bytes, "before_bytes_per_s": before, "after_bytes_per_s": after }),
        advice: format!(
            "The disks behind that cache set the lasting rate: add some, or use a faster RAID level or tier. Until then plan checkpoints and restores for {after}."
        ),
    })
}
