//! What a report does not show.

use std::collections::BTreeMap;

use super::{listed, result_or_twin};
use crate::measure::signs;
use crate::report::{Body, Depth, ProbeResult, Report, Seconds, Status};

pub fn not_tested(report: &Report) -> Vec<String> {
    let mut gaps = Vec::new();
    let mut skipped: BTreeMap<&str, (Vec<&str>, Vec<&str>)> = BTreeMap::new();
    for target in &report.targets {
        let untested = target.results.iter().filter(|it| {
            it.status == Status::Skipped
                && !it.follow_up
                && result_or_twin(target, &it.probe).is_none()
        });
        for result in untested {
            let (probes, labels) =
                skipped.entry(result.reason.as_deref().unwrap_or("skipped")).or_default();
            probes.extend(Some(result.probe.as_str()).filter(|it| !probes.contains(it)));
            labels.extend(Some(target.label.as_str()).filter(|it| labels.last() != Some(it)));
        }
    }
    for (reason, (probes, labels)) in skipped {
        let place = if labels.len() < report.targets.len() {
            format!(" on {}", listed(labels))
        } else {
            String::new()
        };
        let probes = if probes == ["bulk.raw"] { "raw writes".into() } else { listed(probes) };
        gaps.push(format!("{probes}{place} ({reason})"));
    }
    let own = || {
        report.targets.iter().filter(|it| it.imported.is_none() && it.measured().next().is_some())
    };
    if !matches!(report.body, Body::Run { .. } | Body::Check { .. } | Body::Show)
        || own().next().is_none()
    {
        return gaps;
    }
    let is_quick = report.origin.parameters.as_ref().is_some_and(|it| it.depth == Depth::Quick);
    if is_quick && own().all(|target| target.attempt("unbroken.commit").is_none()) {
        gaps.push("pauses and a cache filling (--quick omits the unbroken runs)".into());
    }
    let calm = own().filter(|target| signs::pauses(target).is_empty());
    let watched = calm.filter_map(|it| it.result("unbroken.commit")?.seconds).map(|it| it.0);
    if let Some(seconds) = watched.min_by(f64::total_cmp) {
        gaps.push(format!("rarer pauses (none in {}; see --soak)", Seconds(seconds)));
    }
    let streams =
        own().filter_map(|target| target.result("cache.fill").or(target.result("unbroken.stream")));
    let steady = streams.filter(|stream| signs::slowdown(stream).is_none());
    if let Some(bytes) = steady.filter_map(|it: &ProbeResult| it.bytes).min() {
        gaps.push(format!(
            "a larger cache (no cliff within {:.0} MB; see --cache-size)",
            bytes.0 as f64 / 1e6
        ));
    }
    gaps.push("power loss (see `fsyncprobe durability`)".into());
    gaps
}
