use serde_json::json;

use super::{Cases, Claim, Find, Gap, Rule, not_durable};
use crate::diagnose::listed;
use crate::report::{Confidence, Report, Severity, Target, Times};

pub const RULE: Rule =
    Rule { id: "commit-gap", severity: Severity::Warning, find: Find::Across(find) };

/// A smaller gap disappears in the rest of a transaction.
const LEAST_US: f64 = 250.0;
/// Skipped flushes take tens of microseconds, and a paste does not show them.
const CACHE_US: f64 = 100.0;

fn find(report: &Report) -> Cases<'_> {
    let mean = |target: &Target| target.commit_mean().unwrap_or_default();
    let Some(Gap { best, mut behind }) = super::gap(report, Target::commit) else {
        return Vec::new();
    };
    behind.retain(|(target, _)| mean(target).0 - mean(best).0 >= LEAST_US);
    let Some(&(worst, comparison)) = behind.first() else { return Vec::new() };
    let is_unsafe = |target| not_durable::reason(target).is_some();
    let unfair = is_unsafe(best) && !behind.iter().all(|(target, _)| is_unsafe(target));
    let costs =
        behind.iter().map(|(it, by)| format!("{} on {} ({})", mean(it), it.label, Times(by.ratio)));
    let mut summary =
        format!("A commit takes {}, against {} on {}.", listed(costs), mean(best), best.label);
    let advice = if unfair {
        summary = format!("{summary} The race is not fair: {} is not durable.", best.label);
        format!("Make {} durable, then compare again.", best.label)
    } else if best.imported.is_some() && mean(best).0 < CACHE_US {
        format!(
            "First check that {} really flushes, with `fsyncprobe inspect` there: a skipped flush on the fast side is the commonest cause of such a gap.",
            best.label
        )
    } else {
        format!(
            "Fix {} if the database has to stay there; bulk tests will not show the change.",
            worst.label
        )
    };
    let evidence = json!({
        "ratio": comparison.ratio,
        "interval": comparison.interval,
        "best": best.label,
        "best_us": mean(best),
        "worst_us": mean(worst),
        "fair": !unfair,
    });
    let confidence =
        if comparison.interval.is_some() { Confidence::Certain } else { Confidence::Likely };
    vec![(behind.iter().map(|it| it.0).collect(), Claim { confidence, summary, evidence, advice })]
}
