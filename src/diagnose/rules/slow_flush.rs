use super::{Claim, Find, Rule};
use crate::diagnose::advice;
use crate::diagnose::split::{self, Part};
use crate::report::{Confidence, Report, Severity, Target};

pub const RULE: Rule =
    Rule { id: "slow-flush", severity: Severity::Warning, find: Find::OnEach(find) };

fn find(_: &Report, target: &Target) -> Option<Claim> {
    let split = split::of_slow_commits(target).filter(|split| split.largest == Part::Flush)?;
    let write = split
        .write
        .filter(|_| split.timed)
        .map(|write| format!("; the write itself takes {write}"));
    Some(Claim {
        confidence: if split.timed { Confidence::Certain } else { Confidence::Likely },
        summary: format!(
            "On {}, {} of a commit's {} go to flushing the cache of {}{}.",
            target.label,
            split.flush?,
            split.total,
            advice::device_name(target),
            write.unwrap_or_default()
        ),
        evidence: split.evidence(),
        advice: format!(
            "{} A protected cache answers a flush at once.",
            advice::check_cache(target)
        ),
    })
}
