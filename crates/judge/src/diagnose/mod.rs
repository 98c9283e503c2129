//! From measurements to findings and a verdict. Everything here is a pure
//! function of the report, so a saved one is judged by today's rules.

mod advice;
pub mod capacity;
mod clearing;
mod coverage;
mod findings;
mod normal;
pub mod power_cut;
mod recommend;
mod rule;
pub mod rules;
mod status;

#[cfg(test)]
mod tests;
mod verdict;

pub use coverage::why_cannot_tell;
pub use rule::AnyRule;

use model::catalog::{self, Class, result_or_twin};
use model::report::{Body, Comparison, Diagnosis, ProbeResult, Ratio, Report, Target};

use crate::analysis::margins::MEMORY_SPEED;
use crate::analysis::statistics::compare;

/// Works out afresh all that is derived.
pub fn derive(report: &mut Report) {
    for target in &mut report.targets {
        target.account = crate::analysis::account::commit_account(target);
        target.layers = crate::analysis::layers::layer_times(target);
        target.typical_of = crate::analysis::reference::typical_of(target);
    }
    report.diagnosis = diagnose(report);
    if let Body::Durability { durability } = &mut report.body {
        durability.outcome = durability.is_verified().then_some(report.diagnosis.status.0);
    }
}

pub fn diagnose(report: &Report) -> Diagnosis {
    // A sum of hosts is no storage, and is not judged as one.
    let total = report.targets.iter().rfind(|target| target.is_total());
    let hosts = total.map(|_| {
        let targets = report.targets.iter().filter(|target| !target.is_total()).cloned().collect();
        Report { targets, ..report.clone() }
    });
    let whole = report;
    let report = hosts.as_ref().unwrap_or(report);
    let mut diagnosis = Diagnosis { ratios: ratios(report), ..Diagnosis::default() };
    findings::apply(report, &mut diagnosis);
    diagnosis.capacity = capacity::capacities(report, &diagnosis);
    status::decide(whole, &mut diagnosis);
    diagnosis.unread =
        report.notes.iter().filter(|note| note.is_unread()).map(ToString::to_string).collect();
    diagnosis.not_tested = coverage::not_tested(report, &diagnosis);
    diagnosis.recommendation = recommend::recommend(report, &diagnosis);
    diagnosis.normal = normal::sentences(report, &diagnosis);
    verdict::write(report, total, &mut diagnosis);
    diagnosis
}

/// How a result compares with the baseline's, unless both only time copies in memory, which vary
/// with the CPU's load.
pub fn ratio(result: &ProbeResult, baseline: &ProbeResult) -> Option<Comparison> {
    let is_memory = |result: &ProbeResult| {
        catalog::get(result.probe).class == Class::UnsyncedCommit
            && result.typical().is_some_and(|time| time < MEMORY_SPEED)
    };
    if is_memory(result) && is_memory(baseline) { None } else { compare(result, baseline) }
}

fn ratios(report: &Report) -> Vec<Ratio> {
    let Some((first, others)) = report.targets.split_first() else { return Vec::new() };
    let against_first = |target: &Target, result: &ProbeResult| {
        let stands_in_for = |other: &&ProbeResult| {
            target.is_raw() && catalog::get(other.probe).twin == Some(result.probe)
        };
        let baseline =
            result_or_twin(first, result.probe).or_else(|| first.measured().find(stands_in_for))?;
        Some(Ratio {
            target: target.label.clone(),
            probe: result.probe,
            comparison: ratio(result, baseline)?,
        })
    };
    others
        .iter()
        .flat_map(|target| {
            target.measured().filter_map(move |result| against_first(target, result))
        })
        .collect()
}
