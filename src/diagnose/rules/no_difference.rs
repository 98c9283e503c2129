use serde_json::json;

use super::{Cases, Claim, Find, Rule, compare_like};
use crate::diagnose::listed;
use crate::report::{Confidence, ProbeResult, Reading, Report, Severity, Target};

pub const RULE: Rule =
    Rule { id: "no-difference", severity: Severity::Info, find: Find::Across(find) };

fn find(report: &Report) -> Cases<'_> {
    let [first, others @ ..] = &report.targets[..] else { return Vec::new() };
    let all_same = |figure: fn(&Target) -> Option<&ProbeResult>| {
        let against_first = |target| compare_like(figure(target)?, figure(first)?);
        others
            .iter()
            .all(|target| against_first(target).is_some_and(|it| it.reads == Reading::Same))
    };
    if others.is_empty() || !all_same(Target::commit) || !all_same(Target::bulk) {
        return Vec::new();
    }
    let labels = listed(report.targets.iter().map(|target| &target.label));
    let claim = Claim {
        confidence: Confidence::Certain,
        summary: format!("Commits and bulk writes cost the same on {labels}, to within 25%."),
        evidence: json!({
            "commit_us": first.commit_mean(),
            "bulk_bytes_per_s": first.bulk().and_then(|bulk| bulk.bytes_per_s),
        }),
        advice:
            "If a database is slower on one of them, `fsyncprobe watch` shows what it waits for."
                .into(),
    };
    vec![(report.targets.iter().collect(), claim)]
}
