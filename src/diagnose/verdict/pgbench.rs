//! The verdict of `pgbench`: is it the storage?

use crate::diagnose::listed;
use crate::diagnose::rules::compare_like;
use crate::report::{Comparison, Count, Diagnosis, Reading, Report, Share, Target, Times};

const ALIKE: f64 = 1.25;
/// Two runs that only the CPU holds back differ by less than this on one host.
const CONTROL_ALIKE: f64 = 1.5;

pub fn verdict(report: &Report, diagnosis: &Diagnosis) -> Vec<String> {
    let tps = |target: &Target, probe| target.result(probe)?.ops_per_s;
    let mut ranked: Vec<_> =
        report.targets.iter().filter_map(|it| Some((tps(it, "pgbench.tpcb")?, it))).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (Some(&(low, slow)), Some(&(high, fast))) = (ranked.first(), ranked.last()) else {
        return vec!["pgbench gave no result.".into()];
    };
    let mut sentences = Vec::new();
    let unsafe_ones =
        diagnosis.findings.iter().filter(|it| it.id == "not-durable").flat_map(|it| &it.targets);
    sentences.extend(
        Some(listed(unsafe_ones))
            .filter(|it| !it.is_empty())
            .map(|it| format!("Not durable, whatever its tps: {it}.")),
    );
    if ranked.len() > 1 {
        sentences.extend(gap(slow, fast, [low, high]));
    } else {
        sentences.push(format!("TPC-B runs at {} tps on {}.", Count(low), slow.label));
    }
    sentences.extend(tps(slow, "pgbench.tpcb.fsync_off").map(|unsynced| {
        let share = Share::of(unsynced - low, unsynced);
        format!("On {}, syncs take {share} of a transaction's time. fsync=off is a diagnosis, never a fix.", slow.label)
    }));
    sentences
}

fn gap(slow: &Target, fast: &Target, tps: [f64; 2]) -> Vec<String> {
    let compare = |probe| compare_like(slow.result(probe)?, fast.result(probe)?);
    let (times, [low, high]) = (tps[1] / tps[0], tps.map(Count));
    if times < ALIKE {
        return vec![format!("TPC-B runs within 25% on all targets ({low} to {high} tps).")];
    }
    if compare("pgbench.tpcb").is_none_or(|it| it.reads != Reading::Slower) {
        return vec![format!(
            "TPC-B runs at {low} tps on {} and {high} on {}, but the rounds vary as much; try a longer --duration.",
            slow.label, fast.label
        )];
    }
    let mut sentences = vec![format!(
        "TPC-B runs {} slower on {} than on {} ({low} against {high} tps).",
        Times(times),
        slow.label,
        fast.label
    )];
    // A control shows no gap only if most of TPC-B's is gone from it.
    let most = times.sqrt().min(CONTROL_ALIKE);
    let is_alike = |it: &Comparison| (1.0 / most..most).contains(&it.ratio);
    let is_behind = |it: &Comparison| it.reads == Reading::Slower;
    let controls = compare("pgbench.select").zip(compare("pgbench.tpcb.fsync_off"));
    sentences.extend(controls.map(|controls| match controls {
        (select, unsynced) if is_alike(&select) && is_alike(&unsynced) => {
            "Little of that gap is left with select-only or with fsync=off: the cause is what a commit costs on the storage.".into()
        }
        (select, unsynced) if is_alike(&select) && is_behind(&unsynced) => format!(
            "Little of that gap is left with select-only, but with fsync=off a gap of {} remains: plain writes differ too.",
            Times(unsynced.ratio)
        ),
        (select, _) if !is_alike(&select) && is_behind(&select) => {
            format!("Select-only differs too ({}), so reads or a busy host play a part.", Times(select.ratio))
        }
        _ => "Select-only and fsync=off vary too much to show the cause; try a longer --duration.".into(),
    }));
    sentences
}
