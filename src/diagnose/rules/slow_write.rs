use super::{Claim, Find, Rule};
use crate::diagnose::advice;
use crate::diagnose::split::{self, Part};
use crate::report::{Confidence, Device, Report, Severity, Stack, Target};

pub const RULE: Rule =
    Rule { id: "slow-write", severity: Severity::Warning, find: Find::OnEach(find) };

fn find(_: &Report, target: &Target) -> Option<Claim> {
    let split = split::of_slow_commits(target).filter(|split| split.largest == Part::Write)?;
    let device = advice::device_name(target);
    let claims_cache =
        target.stack.iter().flat_map(Stack::flush_counters).any(Device::is_write_back);
    let suspicion = if claims_cache {
        format!(
            "{device} claims a write cache, which would take such a write at once: suspect that cache, or the path to it."
        )
    } else {
        "Every write waits for the medium, or for a long trip to it.".into()
    };
    Some(Claim {
        confidence: if split.timed { Confidence::Certain } else { Confidence::Likely },
        summary: format!(
            "On {}, {} of a commit's {} go to writing, not to a flush. {suspicion}",
            target.label, split.write?, split.total
        ),
        evidence: split.evidence(),
        advice: advice::check_cache(target),
    })
}
