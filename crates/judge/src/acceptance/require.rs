//! Holds one figure against its limit, for one host or for the total of several.

use model::catalog::{self, result_or_twin, why_missing};
use model::gate::{Judged, Measurement, missing_hosts};
use model::report::{
    Bound, Engine, Filesystem, Metric, ProbeId, ProbeResult, Remark, Report, Statistic, Target,
    Times, tidy,
};

use super::{rate, reproduce};
use crate::analysis::margins::NOISE;
use crate::analysis::statistics::{WITHIN_NOISE, cost, uncertainty};

/// A figure drifts if each third of its rounds costs this much more than the one before, and the
/// last twice the first.
const STEADY_RISE: f64 = 1.2;
const STEEP_RISE: f64 = NOISE;
/// Or if the last third costs this much more, and one more such step would miss the limit.
const MIN_RISE: f64 = 1.15;

pub fn measure(rule: &Bound, report: &Report, target: &Target) -> Judged {
    let rule = &on_server_syncs(rule, target).unwrap_or(*rule);
    let result =
        result_or_twin(target, rule.probe).ok_or_else(|| why_missing(target, rule.probe))?;
    if result.is_estimate() {
        return Err("this figure is only an estimate; run watch as root, to trace the syncs".into());
    }
    let overall = result.metric(rule.metric).ok_or_else(|| why_no_figure(result, rule.metric))?;
    let hosts = report.hosts_in(target);
    let origin = report.origin_of(hosts.first().ok_or("the total has no hosts")?);
    // In a soak a limit holds for every window, not only overall.
    let window = result.worst_windows.iter().find(|window| {
        window.metric == rule.metric && rule.margin(window.value) < rule.margin(overall)
    });
    let value = window.map_or(overall, |window| window.value);
    let in_window = window.map(|window| {
        let start = origin.clock(window.start, "%H:%M:%S");
        format!(
            "in the worst window, {} from {start}; overall {}",
            window.seconds,
            rule.metric.show(overall)
        )
    });

    let pace = rate::pace_kept(rule, report, target);
    let is_met = pace.map_or(rule.holds_for(value), |pace| rule.limit <= pace);
    let cached = || {
        hosts.iter().find_map(|host| rate::within_the_cache(rule.probe, rule.metric, report, host))
    };
    let doubt = match (is_met, pace) {
        (true, Some(_)) => cached(),
        (true, None) => cached().or_else(|| unsteady(rule, target, result, overall)),
        (false, Some(_)) => {
            Some("it was paced at a rate below this limit; raise that rate, or leave it out".into())
        }
        (false, None) => why_not_the_storage(rule, report, target),
    };
    let margin = tidy(rule.margin(value));
    Ok(Measurement {
        is_met,
        doubt: doubt.map(Remark::from),
        figure: Some((rule.probe, rule.metric)),
        reason: match pace {
            Some(_) => Some("it kept up with the rate that it was paced at".into()),
            None => in_window
                .or_else(|| with_cache_full(rule, target).filter(|_| is_met))
                .map(Remark::from),
        },
        value: Some(value),
        margin: Some(margin)
            .filter(|margin| (pace.is_none() || *margin > 0.01) && margin.abs() < 1e12),
        measured: Some(rule.metric.show(value)),
        reproduce: reproduce::fio(result, target, report.parameters(target)),
        outage: None,
    })
}

fn why_no_figure(result: &ProbeResult, metric: Metric) -> String {
    match (result.ops, metric.needs_ops()) {
        (Some(ops), needs) if ops < needs => {
            format!(
                "{ops} operations are too few for this percentile, which needs {needs}; raise \
                 --duration"
            )
        }
        _ => "the report does not hold this figure".into(),
    }
}

/// Why a figure that misses its limit does not show that the storage does.
fn why_not_the_storage(rule: &Bound, report: &Report, target: &Target) -> Option<String> {
    let is_a_rate = rule.metric.higher_is_better();
    let of_a_host = |host: &Target| {
        if is_a_rate && report.parameters(host).gentle {
            return Some("the run was gentle, so its rate says nothing".into());
        }
        rate::held_back_by_the_host(rule.probe, rule.metric, host)
    };
    // Without one of its hosts a rate may be too low, but a latency only too good.
    missing_hosts(target)
        .filter(|_| is_a_rate)
        .or_else(|| report.hosts_in(target).into_iter().find_map(of_a_host))
}

/// Why a figure that meets its limit may miss it in the next run.
fn unsteady(rule: &Bound, target: &Target, result: &ProbeResult, value: f64) -> Option<String> {
    if !target.is_pasted() {
        if result.timeline.is_none() && result.rounds.is_empty() {
            return Some("the report does not hold the rounds of this figure".into());
        }
        if catalog::get(result.probe).times_commits() && !result.has_enough_ops() {
            return Some(format!(
                "it made fewer than {} commits; raise --duration",
                ProbeResult::MIN_OPS
            ));
        }
    }
    // Memory has no cache that fills up. Its times follow the CPU's load.
    let can_drift = !target.filesystem().is_some_and(Filesystem::is_in_memory);
    drift(rule, result, value).filter(|_| can_drift).or_else(|| within_noise(rule, result, value))
}

/// A commit of PostgreSQL or etcd waits for one sync, so the server's own syncs answer a limit on
/// its time.
fn on_server_syncs(rule: &Bound, target: &Target) -> Option<Bound> {
    let engine =
        target.watched()?.engine.filter(|it| matches!(it, Engine::Postgres | Engine::Etcd))?;
    let (Metric::Latency(statistic) | Metric::Sync(statistic)) = rule.metric else { return None };
    let probe = ProbeId::ServerLogSync;
    let metric = Metric::Latency(statistic);
    (rule.probe == engine.commit()).then_some(Bound { probe, metric, ..*rule })
}

/// Commits are judged rested, but a pass must not hide this.
fn with_cache_full(rule: &Bound, target: &Target) -> Option<String> {
    if ![ProbeId::COMMIT, ProbeId::DIRECT_COMMIT].contains(&rule.probe) {
        return None;
    }
    let value = target.result(ProbeId::CacheCommit)?.metric(rule.metric)?;
    (!rule.holds_for(value)).then(|| {
        format!(
            "it holds while the cache is empty, but not while it is full ({})",
            rule.metric.show(value)
        )
    })
}

fn worsened(rule: &Bound, value: f64, factor: f64) -> f64 {
    if rule.metric.higher_is_better() { value / factor } else { value * factor }
}

/// Nothing shows where a drift ends: with its cache full, a drive can take as long as clients will
/// wait.
fn is_out_of_reach(rule: &Bound, result: &ProbeResult, value: f64) -> bool {
    let slowest = crate::analysis::stall::TIMEOUT.micros();
    match rule.metric.higher_is_better() {
        true => result.mean().is_some_and(|mean| rule.holds_for(value * (mean / (mean + slowest)))),
        false => rule.holds_for(value + slowest.0),
    }
}

/// A figure that was getting worse at the end: steeply, or towards the limit.
fn drift(rule: &Bound, result: &ProbeResult, value: f64) -> Option<String> {
    let rounds = &result.rounds;
    let third = result.rounds.len() / 3;
    let metric =
        if rule.metric.higher_is_better() { rule.metric } else { Metric::Latency(Statistic::Mean) };
    if third == 0 || is_out_of_reach(rule, result, value) {
        return None;
    }
    let (first, rest) = rounds.split_at(third);
    let (middle, last) = rest.split_at(rest.len() - third);
    let [all, first, middle, last] =
        [&rounds[..], first, middle, last].map(|rounds| cost(rounds, metric));
    let is_steady_rise = middle > STEADY_RISE * first && last > STEADY_RISE * middle;
    // As bad as at the end, and then the last step once more.
    let onward = worsened(rule, value, (last / all) * (last / middle).max(1.0));
    let is_drifting = (is_steady_rise && last > STEEP_RISE * first)
        || (last > MIN_RISE * first.min(middle) && !rule.holds_for(onward));
    is_drifting.then(|| {
        format!(
            "it was still getting worse, and the last third of the run took {} as long as the \
             first; raise --duration",
            Times(last / first)
        )
    })
}

fn within_noise(rule: &Bound, result: &ProbeResult, value: f64) -> Option<String> {
    let is_average =
        rule.metric.higher_is_better() || rule.metric == Metric::Latency(Statistic::Mean);
    if !is_average {
        return None;
    }
    let Some(noise) = uncertainty(&result.rounds, rule.metric) else {
        // A sustained run is one long round.
        let is_safe =
            result.timeline.is_some() || rule.holds_for(worsened(rule, value, WITHIN_NOISE.end));
        return (!is_safe).then(|| {
            "a single figure has no interval, so it passes only by a factor of two; raise \
             --duration"
                .into()
        });
    };
    (!rule.holds_for(worsened(rule, value, 1.0 + noise))).then(|| {
        format!(
            "the figure is uncertain by {:.0}%, which is more than its distance from the limit; \
             raise --duration",
            noise * 100.0
        )
    })
}
