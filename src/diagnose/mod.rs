//! From measurements to findings and a verdict. Everything here is a pure
//! function of the report, so a saved one is judged by today's rules.

mod advice;
mod coverage;
mod recommend;
mod rules;
mod split;
mod steal;
#[cfg(test)]
mod tests;
mod verdict;

pub use rules::ids as finding_ids;
pub use rules::not_durable::is_known_to_skip_syncs;

use crate::measure::catalog::raw_twin;
use crate::measure::statistics::compare;
use crate::report::{Diagnosis, ProbeResult, Ratio, Report, Target};

pub fn diagnose(report: &Report) -> Diagnosis {
    // A sum of hosts is no storage, and is not judged as one.
    if let Some(total) = report.targets.iter().find(|target| target.is_total) {
        let mut hosts = report.clone();
        hosts.targets.retain(|target| !target.is_total);
        let diagnosis = diagnose(&hosts);
        let verdict = verdict::together(total, &hosts).into_iter().chain([diagnosis.verdict]);
        return Diagnosis { verdict: verdict.collect::<Vec<_>>().join(" "), ..diagnosis };
    }
    let mut diagnosis = Diagnosis {
        ratios: ratios(report),
        findings: rules::apply(report),
        not_tested: coverage::not_tested(report),
        ..Diagnosis::default()
    };
    diagnosis.recommendation = recommend::recommend(report, &diagnosis);
    diagnosis.verdict = verdict::verdict(report, &diagnosis);
    diagnosis
}

/// A target's result for a probe. On a raw device `direct.*` stands in for
/// `commit.*` and `bulk.raw` for `bulk.buffered`, so that one LUN lines up
/// before and after mkfs.
pub fn result_or_twin<'a>(target: &'a Target, probe: &str) -> Option<&'a ProbeResult> {
    target.result(probe).or_else(|| target.result(&raw_twin(probe).filter(|_| is_raw(target))?))
}

pub fn is_raw(target: &Target) -> bool {
    target.stack.as_ref().is_some_and(|it| it.filesystem.is_none() && !it.devices.is_empty())
}

fn ratios(report: &Report) -> Vec<Ratio> {
    let Some((first, others)) = report.targets.split_first() else { return Vec::new() };
    let ratio = |target: &Target, result: &ProbeResult| {
        let own_twin = || {
            first
                .measured()
                .find(|it| is_raw(target) && raw_twin(&it.probe).as_ref() == Some(&result.probe))
        };
        let comparison = compare(result, result_or_twin(first, &result.probe).or_else(own_twin)?)?;
        Some(Ratio { target: target.label.clone(), probe: result.probe.clone(), comparison })
    };
    others
        .iter()
        .flat_map(|target| target.measured().filter_map(move |it| ratio(target, it)))
        .collect()
}

/// `a`, `a and b`, `a, b and c`; a long list ends in a count.
pub fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let mut names: Vec<String> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    if names.len() > 6 {
        let more = format!("{} more", names.len() - 4);
        names.splice(4.., [more]);
    }
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}
