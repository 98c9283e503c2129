//! The verdict of `pgbench`: is it the storage?

use crate::diagnose::listed;
use crate::diagnose::rules::compare_like;
use crate::report::{Count, Diagnosis, Report, Share, Target, Times};

/// Two runs of a server on one host differ by less than this.
const ALIKE: f64 = 1.5;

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
    let gap = |probe| Some(compare_like(slow.result(probe)?, fast.result(probe)?)?.ratio);
    if high / low >= ALIKE {
        let (slow, fast, times) = (&slow.label, &fast.label, Times(high / low));
        sentences.push(format!(
            "TPC-B runs {times} slower on {slow} than on {fast} ({} against {} tps).",
            Count(low),
            Count(high)
        ));
        let is_alike = |ratio: f64| (1.0 / ALIKE..ALIKE).contains(&ratio);
        sentences.extend(gap("pgbench.select").zip(gap("pgbench.tpcb.fsync_off")).map(|gaps| match gaps {
            (select, unsynced) if is_alike(select) && is_alike(unsynced) => {
                "Select-only runs alike, and fsync=off closes the gap: the cause is what a commit costs on the storage.".into()
            }
            (select, unsynced) if is_alike(select) => {
                format!("Select-only runs alike, but with fsync=off a gap of {} remains: plain writes differ too.", Times(unsynced))
            }
            (select, _) => format!("Select-only differs too ({}), so reads or a busy host play a part.", Times(select)),
        }));
    } else if ranked.len() > 1 {
        sentences.push(format!(
            "TPC-B runs alike on all targets ({} to {} tps).",
            Count(low),
            Count(high)
        ));
    } else {
        sentences.push(format!("TPC-B runs at {} tps on {}.", Count(low), slow.label));
    }
    sentences.extend(tps(slow, "pgbench.tpcb.fsync_off").map(|unsynced| {
        let share = Share::of(unsynced - low, unsynced);
        format!("On {}, syncs take {share} of a transaction's time. fsync=off is a diagnosis, never a fix.", slow.label)
    }));
    sentences
}
