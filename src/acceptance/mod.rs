//! Acceptance checks: rules, policies, and their judgement on a report.

mod baseline;
mod forbid;
mod policy;
mod reproduce;
mod require;
mod rule;
mod shortfall;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Result, ensure};

pub use baseline::{Baseline, Pairing};
pub use policy::{BUILT_IN, Policy, finding};
pub use rule::Rule;

use crate::diagnose::diagnose;
use crate::measure::catalog::{self, raw_twin};
use crate::measure::plan::Selection;
use crate::report::{Check, Metric, Outcome, Parameters, Report, Target};

/// Shared among the commit probes that rules name.
const COMMIT_TIME: Duration = Duration::from_secs(12);

/// The probes that the rules need, and no others.
pub fn selection(
    policy: &Policy,
    baseline: Option<&Baseline>,
    parameters: &Parameters,
) -> Result<Selection> {
    let mut selection = Selection::default();
    for rule in &policy.require {
        let probe = catalog::get(&rule.probe);
        ensure!(
            rule.metric != Metric::Throughput
                || probe.is_commit()
                || parameters.size.or(parameters.cache_size).is_some(),
            "'{rule}' needs --size or --cache-size (or size or cache_size in the policy): an array's \
             cache would swallow a short run, and pass it"
        );
        selection.only.push(rule.probe.clone());
        // Reads and scattered writes go over what was written before them.
        if parameters.size.is_some() && (probe.matches("read") || probe.matches("write")) {
            selection.only.push("bulk.direct".into());
        }
        // Several times the least, so that a percentile rests on more than one operation.
        let ops = match rule.metric.needs_ops() {
            1 => 0,
            least => (5 * least).min(2000),
        };
        selection.least_ops.extend(
            [Some(rule.probe.clone()), raw_twin(&rule.probe)]
                .into_iter()
                .flatten()
                .map(|it| (it, ops)),
        );
    }
    let mut commits: Vec<_> =
        selection.only.iter().filter(|id| catalog::get(id).is_commit()).collect();
    commits.sort();
    commits.dedup();
    selection.commit_time =
        (!commits.is_empty()).then(|| COMMIT_TIME / commits.len().min(3) as u32);

    let is_soaked = |id: &str| {
        parameters.soak.is_some() && selection.commit_time.is_some() && catalog::get(id).is_commit()
    };
    let for_findings =
        policy.forbid.iter().flat_map(|id| forbid::probes_for(id)).filter(|id| !is_soaked(id));
    let for_findings: Vec<_> = for_findings.map(|&id| id.to_owned()).collect();
    selection.only.extend(for_findings);
    selection.only.extend(baseline.iter().flat_map(|it| it.probes()));
    let lacks_soak = parameters.soak.is_some()
        && !selection.only.iter().any(|id| id != "unbroken.commit" && catalog::get(id).is_commit());
    // Beside the commits with a full cache stand the rested ones.
    let lacks_rested = parameters.cache_size.is_some() && parameters.soak.is_none();
    // Only the counters of plain commits show that syncs go nowhere.
    let is_plain = |id: &String| {
        id != "commit.nosync"
            && ["commit.", "engine.", "unbroken.commit"].iter().any(|it| id.starts_with(it))
    };
    let lacks_plain = parameters.soak.is_none() && !selection.only.iter().any(is_plain);
    if lacks_plain || lacks_soak || lacks_rested {
        selection.only.push("commit.fdatasync".into());
    }
    for id in policy.forbid.iter().filter(|id| parameters.soak.is_some() && *id != "stalls") {
        let is_run = |probe: &&str| {
            *probe != "unbroken.commit" && selection.only.iter().any(|it| it == probe)
        };
        ensure!(
            forbid::probes_for(id).iter().all(is_run),
            "this soak cannot show '{id}'; forbid that in a check without --soak"
        );
    }
    selection.diagnose = policy.forbid.iter().any(|id| !forbid::probes_for(id).is_empty());
    let twins = selection
        .only
        .iter()
        .filter_map(|id| raw_twin(id))
        .filter(|twin| !selection.only.contains(twin));
    selection.stand_ins = twins.collect();
    selection.only.extend(selection.stand_ins.clone());
    Ok(selection)
}

/// `asked` is how the figures were to be measured.
pub fn judge(
    report: &Report,
    policy: &Policy,
    baseline: Option<&Pairing>,
    asked: &Parameters,
) -> Vec<Check> {
    let diagnosis = diagnose(report);
    let durable = (!policy.allow.iter().chain(&policy.forbid).any(|id| id == "not-durable"))
        .then_some("not-durable");
    let of_target = |(index, target): (usize, &Target)| {
        let parameters = report.origin_of(target).parameters.clone().unwrap_or_default();
        let required = policy
            .require
            .iter()
            .map(|rule| require::judge(rule, target, report.origin_of(target)));
        let forbidden = policy.forbid.iter().map(String::as_str).chain(durable);
        let forbidden = forbidden.map(|id| forbid::judge(id, target, &diagnosis));
        let regressions =
            baseline.map(|it| it.judge(target, index, &parameters)).unwrap_or_default();
        let doubt = if report.complete {
            shortfall::of(target, &parameters, asked)
        } else {
            Some("the run did not reach its end".into())
        };
        let mut checks: Vec<_> = required.chain(forbidden).chain(regressions).collect();
        for check in
            checks.iter_mut().filter(|check| doubt.is_some() && check.outcome == Outcome::Pass)
        {
            (check.outcome, check.reason) = (Outcome::Inconclusive, doubt.clone());
        }
        checks
    };
    report.targets.iter().enumerate().filter(|(_, it)| !it.is_total).flat_map(of_target).collect()
}

fn check(target: &Target, rule: String, outcome: Outcome, reason: Option<String>) -> Check {
    Check {
        target: target.label.clone(),
        rule,
        outcome,
        value: None,
        margin: None,
        measured: None,
        reason,
        reproduce: None,
    }
}

/// Why a target has no figures for a probe.
fn why_missing(target: &Target, probe: &str) -> String {
    let twin = raw_twin(probe).filter(|_| crate::diagnose::is_raw(target));
    let attempt = twin.and_then(|twin| target.attempt(&twin)).or(target.attempt(probe));
    match attempt.and_then(|result| result.reason.as_ref()) {
        Some(reason) => format!("{probe} gave no figures: {reason}"),
        None => format!("{probe} was not run"),
    }
}
