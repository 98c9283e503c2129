use serde_json::json;

use super::{Claim, Find, Rule};
use crate::diagnose::advice::{self, Storage};
use crate::measure::signs;
use crate::report::{
    Confidence, Count, IoLimit, LimitKind, Micros, ProbeResult, Report, Severity, Target, tidy,
};

pub const RULE: Rule =
    Rule { id: "throttled", severity: Severity::Warning, find: Find::OnEach(find) };

/// Whether a limit, and not the storage, set the pace of commits.
pub fn holds_commits_back(target: &Target) -> bool {
    quota(target).is_some()
        || limits(target).any(|limit| signs::lone_commits(target).any(|it| meets(it, limit)))
}

pub fn applies(target: &Target) -> bool {
    quota(target).is_some() || limit_met(target).is_some()
}

fn limits(target: &Target) -> impl Iterator<Item = &IoLimit> {
    target.stacks().flat_map(|stack| &stack.limits)
}

/// Short bursts may pass a limit; a rate far above it was never subject to it.
fn meets(result: &ProbeResult, limit: &IoLimit) -> bool {
    let reads = result.family() == "read";
    let work = result.device.as_ref();
    let rates = match limit.kind {
        LimitKind::Rbps if reads => [result.bytes_per_s.map(|it| it.0), None],
        LimitKind::Riops if reads => [result.ops_per_s, None],
        LimitKind::Wbps if !reads => [
            result.bytes_per_s.map(|it| it.0),
            work.and_then(|it| Some(it.bytes_per_op? * result.ops_per_s?)),
        ],
        LimitKind::Wiops if !reads => {
            [result.ops_per_s, work.and_then(|it| Some(it.writes_per_op? * result.ops_per_s?))]
        }
        _ => [None, None],
    };
    let is_plain =
        !["group", "pgbench"].contains(&result.family()) && !result.probe.ends_with("nosync");
    is_plain && rates.iter().flatten().any(|rate| (0.8..2.0).contains(&(rate / limit.per_s as f64)))
}

fn limit_met(target: &Target) -> Option<(&IoLimit, &ProbeResult)> {
    limits(target).find_map(|limit| {
        let results = signs::lone_commits(target).chain(target.measured());
        results.into_iter().find(|result| meets(result, limit)).map(|result| (limit, result))
    })
}

/// The time of a commit during a burst and after it, where the rate afterwards
/// is flat and the same for small and large writes.
fn quota(target: &Target) -> Option<(Micros, Micros)> {
    let recheck = target.result("recheck.commit")?;
    let after = signs::final_cost(recheck)?;
    let again = signs::slowdown(recheck).filter(|it| it.unevenness < 0.3).map(|it| it.before);
    let near = |cost: Micros| (0.8..1.25).contains(&(cost.0 / after.0));
    let stayed = || {
        signs::commits_fell_from(target).filter(|_| {
            target.result("unbroken.commit").and_then(signs::final_cost).is_some_and(near)
        })
    };
    let ignores_size = ["recheck.small", "recheck.large"]
        .iter()
        .all(|probe| target.result(probe).and_then(signs::final_cost).is_some_and(near));
    again.or_else(stayed).filter(|_| ignores_size).map(|before| (before, after))
}

fn find(_: &Report, target: &Target) -> Option<Claim> {
    if let Some((limit, result)) = limit_met(target) {
        return Some(Claim {
            confidence: Confidence::Certain,
            summary: format!(
                "On {}, {} met this cgroup's limit of {limit}, so the figures show the limit and not the storage.",
                target.label, result.probe
            ),
            evidence: json!({ "limit": limit, "probe": result.probe }),
            advice: format!(
                "Raise the limit in {}, or in the unit or container that sets it, if the database runs under it too.",
                limit.file
            ),
        });
    }
    let (before, after) = quota(target)?;
    let (burst, flat) = (1e6 / before.0, 1e6 / after.0);
    Some(Claim {
        confidence: Confidence::Likely,
        summary: format!(
            "{} began at {} commits a second, then held a flat {} whatever the write size: a quota of operations, with a burst.",
            target.label, Count(burst), Count(flat)
        ),
        evidence: json!({ "burst_ops_per_s": tidy(burst), "flat_ops_per_s": tidy(flat) }),
        advice: match advice::storage(target) {
            Storage::Array(_) => "Ask the vendor for the QoS policy on this LUN, and have its IOPS limit raised.",
            _ => "Check the volume's burst credits and provisioned IOPS, and raise them or move to a higher tier. Plan with the flat rate.",
        }
        .into(),
    })
}
