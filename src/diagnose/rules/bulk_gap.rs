use serde_json::json;

use super::{Cases, Claim, Find, Gap, Rule, not_durable};
use crate::diagnose::listed;
use crate::report::{Confidence, Report, Severity, Target, Times};

pub const RULE: Rule =
    Rule { id: "bulk-gap", severity: Severity::Warning, find: Find::Across(find) };

fn find(report: &Report) -> Cases<'_> {
    let rate = |target: &Target| target.bulk().and_then(|it| it.bytes_per_s).unwrap_or_default();
    let Some(Gap { best, behind }) = super::gap(report, Target::bulk) else { return Vec::new() };
    let Some(&(worst, comparison)) = behind.first() else { return Vec::new() };
    let is_unsafe = |target| not_durable::reason(target).is_some();
    let unfair = is_unsafe(best) && !behind.iter().all(|(target, _)| is_unsafe(target));
    let rates = behind
        .iter()
        .map(|(it, by)| format!("{} on {} ({} slower)", rate(it), it.label, Times(by.ratio)));
    let fairness = if unfair {
        format!(" The race is not fair: {} is not durable.", best.label)
    } else {
        String::new()
    };
    let claim = Claim {
        confidence: Confidence::Certain,
        summary: format!(
            "Bulk writes reach {}, against {} on {}.{fairness}",
            listed(rates),
            rate(best),
            best.label
        ),
        evidence: json!({ "ratio": comparison.ratio, "interval": comparison.interval, "best": best.label, "fair": !unfair }),
        advice: format!(
            "Check {}'s link speed, RAID level and any bandwidth limit: checkpoints, loads and \
             restores all run at this rate.",
            worst.label
        ),
    };
    vec![(behind.iter().map(|it| it.0).collect(), claim)]
}
