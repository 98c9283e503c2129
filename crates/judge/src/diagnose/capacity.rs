//! Whether each target carries its load, with how much room, and what gives out first.

use model::catalog;
use model::gate::{Gate, Measurement};
use model::report::{
    Answer, Capacity, Count, Diagnosis, Engine, Limit, LoadRun, LoadStep, Origin, ProbeId, Remark,
    Report, Seconds, Target, Terms, Times,
};

use super::rules::{corruption, not_durable};
use crate::analysis::capacity::{self, Reserves};
use crate::analysis::stall::{Blame, Stalls};

/// A real server differs from the replay by this much, in its p99 and in when it runs out of
/// clients.
const MIN_MARGIN: f64 = 1.15;

pub(crate) fn capacities(report: &Report, diagnosis: &Diagnosis) -> Vec<Capacity> {
    let was_asked = |target: &&Target| {
        target.load().is_some()
            || report
                .origin_of(target)
                .parameters
                .as_ref()
                .is_some_and(|parameters| parameters.load.is_some())
    };
    report.targets.iter().filter(was_asked).map(|target| judge(report, target, diagnosis)).collect()
}

fn judge(report: &Report, target: &Target, diagnosis: &Diagnosis) -> Capacity {
    let LoadRun { terms, is_open, steps, repeat, .. } = target.load().cloned().unwrap_or_default();
    let reserves = Reserves::new(target);
    let label = &target.label;
    let holds = |step: &LoadStep| capacity::holds(&terms, step, &reserves);
    let asked = target.asked_step().filter(|_| !is_open);
    // The asked step is the longest, so a stall in a short and lighter one does not overrule it.
    let is_beyond_doubt = |step: &&LoadStep| step.scale >= 1.0 || !asked.is_some_and(holds);
    let first_failure = steps.iter().filter(is_beyond_doubt).find(|step| !holds(step));
    let held = steps
        .iter()
        .filter(|step| holds(step) && first_failure.is_none_or(|failed| step.scale < failed.scale));
    let headroom = held.map(|step| step.scale).fold(0.0, f64::max);
    let fails_at = first_failure.map(|step| step.scale);
    let telling = asked.filter(|step| !holds(step)).or(first_failure);
    let limit = telling.map_or(Limit::Unknown, |step| {
        capacity::bottleneck(&terms, step, &reserves, report.origin_of(target))
    });
    let reason =
        telling.map(|step| explain(report.origin_of(target), target, &terms, step, limit, is_open));
    let carries = if is_open { headroom > 0.0 } else { asked.is_some_and(holds) };
    // Near either limit, a queue grows steeply.
    let is_steep = limit == Limit::Clients || (limit == Limit::Bandwidth && terms.cycle.is_some());
    let is_nearly_full =
        !is_open && is_steep && telling.is_some_and(|step| step.scale <= MIN_MARGIN);
    let critical = diagnosis.critical(label).find(|it| !report.allowed.contains(&it.id));
    let disagreement = asked.zip(repeat).filter(|(first, second)| holds(first) != holds(second));
    let disagreement = disagreement.map(|(first, second)| {
        format!(
            "{label} held this load in one of two tries, with p99s of {} and {}. Repeat the run \
             with a longer --duration.",
            first.p99(),
            second.p99()
        )
    });
    let doubt = match carries {
        _ if disagreement.is_some() => disagreement.clone(),
        true => doubt(report, target, diagnosis).or_else(|| {
            let narrow = "so narrowly that a real server may fall behind";
            is_nearly_full.then(|| narrow.into())
        }),
        false if telling.is_none() => Some(catalog::why_missing(target, ProbeId::LoadMixed)),
        false => reason.clone().filter(|_| limit == Limit::Cpu),
    };
    let measurement = Measurement {
        is_met: carries && critical.is_none(),
        doubt: doubt.filter(|_| critical.is_none()).map(Remark::from),
        ..Measurement::default()
    };
    let decision =
        Gate { report, target, asked: report.parameters(target) }.decide(&Ok(measurement));
    let outcome = decision.outcome;
    let capacity = |limit, headroom, reason| Capacity {
        target: label.clone(),
        outcome,
        headroom,
        fails_at,
        limit,
        reason,
        steps: steps.clone(),
    };
    if let Some(finding) = critical {
        let fault = match finding.id {
            corruption::ID => "corrupts data".into(),
            not_durable::ID => "is not durable".into(),
            other => format!("has the critical finding {other}"),
        };
        return capacity(
            Limit::NotDurable,
            0.0,
            format!("{label} {fault}, so its speed does not count."),
        );
    }
    if let Some(reason) = disagreement {
        return capacity(Limit::Unknown, headroom, reason);
    }
    let reason = match (decision.reason, reason) {
        (Some(doubt), Some(reason)) if carries && is_nearly_full => {
            format!("{label} kept up, but {doubt}. {reason}")
        }
        (Some(doubt), _) if carries => format!("{label} kept up, but {doubt}."),
        (Some(doubt), None) => format!("The load was not measured on {label}: {doubt}."),
        (_, Some(reason)) => reason,
        (None, None) => format!("{label} held every load that was tried."),
    };
    capacity(limit, headroom, reason)
}

/// Why steps that held are no pass.
fn doubt(report: &Report, target: &Target, diagnosis: &Diagnosis) -> Option<String> {
    let parameters = report.origin_of(target).parameters.as_ref();
    let asked = target.asked_step();
    let soak = parameters.and_then(|it| it.soak);
    let has_data = target.load().is_some_and(|load| load.terms.has_data());
    if has_data && Reserves::new(target).bandwidth.is_none() {
        return Some(match target.result(ProbeId::UnbrokenStream) {
            Some(_) => catalog::MAY_BE_CACHED.into(),
            None => format!(
                "its writes may only have reached memory: {}",
                catalog::why_missing(target, ProbeId::UnbrokenStream)
            ),
        });
    }
    let terms = target.load()?.terms;
    // InnoDB's commits log no more after a checkpoint, and its recorded writes are in the load.
    let has_writes =
        target.engine().is_some_and(Engine::has_innodb) && terms.write_bytes_per_s.is_some();
    if let Some(time) = terms.watch_for_s.filter(|_| !has_writes) {
        return Some(format!(
            "the recording holds no whole checkpoint cycle. Watch for {time} with --pg or --mysql"
        ));
    }
    let is_open = target.load()?.is_open;
    if let Some((step, limit)) =
        asked.zip(terms.p99_us).filter(|(step, limit)| !is_open && step.p99() * MIN_MARGIN > *limit)
    {
        return Some(format!(
            "its p99 of {} is so close to {limit} that a real server may miss that",
            step.p99()
        ));
    }
    if let Some((step, soak)) = asked.zip(soak).filter(|(step, soak)| step.seconds < *soak * 0.99) {
        return Some(format!("it was soaked for only {} of {soak}", step.seconds));
    }
    let longest = capacity::longest_wait(&target.load()?.terms).seconds();
    if let Some(stall) =
        Stalls::long(target, Blame::Storage).longest().filter(|it| it.seconds > longest)
    {
        return Some(format!("it had stalled for {} before the load began", stall.seconds));
    }
    match diagnosis.answer(not_durable::ID, &target.label) {
        Some(Answer::CannotTell(why)) if !target.protected => Some(format!(
            "its syncs may be skipped: {}. If they are not, say so with --protected",
            super::why_cannot_tell(why, target)
        )),
        Some(_) | None => None,
    }
}

fn explain_bandwidth(terms: &Terms, step: &LoadStep, reserves: &Reserves) -> String {
    let scaled = terms.scaled(step.scale);
    let lasting = reserves.bandwidth.unwrap_or_default();
    let burst = scaled.cycle.map(|it| it.synced_bytes);
    match reserves.cache {
        Some(cache) => {
            let surplus = capacity::bytes_asked(terms, step) - lasting;
            let when = (surplus.0 > 0.0).then(|| {
                format!(", which takes {} at that load", Seconds(cache.0 as f64 / surplus.0))
            });
            format!(
                "It writes only {lasting} once its cache of about {:.0} MB is full{}.",
                (cache.0 as f64 / 1e7).round() * 10.0,
                when.unwrap_or_default()
            )
        }
        None if burst.is_some() && capacity::is_full_at_its_peak(terms, step, reserves) => {
            let burst = burst.filter(|bytes| bytes.0 as f64 >= lasting.0 / 10.0);
            format!(
                "Its bandwidth of {lasting} is the limit: after a checkpoint begins, the log and \
                 the data need {}{}.",
                capacity::peak_bytes(&scaled),
                burst
                    .map(|bytes| format!(", and {bytes} are written back at once"))
                    .unwrap_or_default()
            )
        }
        None if burst.is_some() && capacity::has_written(terms, step) => {
            format!(
                "At the end of a checkpoint, {} are written back at once, and one flush took {}.",
                burst.unwrap_or_default(),
                step.longest_flush_us.unwrap_or_default()
            )
        }
        None => format!(
            "Its bandwidth is the limit: it wrote {} of the {} that were asked for, and a flush \
             took {}.",
            step.write_bytes_per_s,
            scaled.writes(),
            step.flush_us
        ),
    }
}

fn explain(
    origin: &Origin,
    target: &Target,
    terms: &Terms,
    step: &LoadStep,
    limit: Limit,
    is_open: bool,
) -> String {
    let label = &target.label;
    let reserves = Reserves::new(target);
    let scaled = terms.scaled(step.scale);
    let cause = match limit {
        Limit::Bandwidth => explain_bandwidth(terms, step, &reserves),
        Limit::Stalls => {
            format!("It stalls: one flush took {}.", step.longest_flush_us.unwrap_or_default())
        }
        Limit::Reads => format!(
            "Its reads are the limit: it did {} of {} per second.",
            Count(step.reads_per_s),
            Count(scaled.reads())
        ),
        Limit::Quota => format!(
            "It is limited to {} IOPS.",
            Count(reserves.small_writes_per_s.unwrap_or_default())
        ),
        Limit::Clients => format!(
            "There are too few clients. Each waits for a flush of {}, and {} of the commits found \
             no free client.",
            step.flush_us, step.queued
        ),
        Limit::Cpu if capacity::is_failed_by_steal(terms, step, origin) => format!(
            "But the hypervisor withheld {} of the CPU time (steal), which alone could have \
             caused that.",
            step.steal.unwrap_or_default()
        ),
        Limit::Cpu => format!(
            "This host's CPU is the limit, and not the storage. Commits needed a CPU for {} of \
             the time.",
            step.cpu
        ),
        Limit::Flushes => {
            let rest = match step.longest_flush_us {
                _ if capacity::is_two_flushes(step, step.flush_us) => String::new(),
                Some(most) if capacity::is_two_flushes(step, most) => {
                    format!(" The longest flush took {most}.")
                }
                _ => format!(
                    " Before that, {} of the commits waited for a free client.",
                    step.queued
                ),
            };
            format!(
                "Its flushes are too slow: one takes {} on average, and a commit waits for up to \
                 two.{rest}",
                step.flush_us
            )
        }
        Limit::NotDurable | Limit::Unknown => "These figures do not show why.".into(),
    };
    let load = match step.scale {
        _ if is_open => {
            format!("{} commits per second", Count(scaled.commits_per_s.unwrap_or_default()))
        }
        scale if (scale - 1.0).abs() < 1e-9 => "this load".into(),
        scale => format!("{} this load", multiple(scale)),
    };
    let effect = match terms.p99_us {
        Some(limit) if step.p99() > limit => format!("has a p99 of {}", step.p99()),
        _ if capacity::has_kept_up(terms, step) => "cannot be sustained".into(),
        _ => "falls behind".into(),
    };
    format!("At {load}, {label} {effect}. {cause}")
}

/// `1.6x`, with a second digit where the first would read as 1.0x, or less.
pub fn multiple(scale: f64) -> String {
    let is_one = (scale - 1.0).abs() < 1e-9;
    if scale < 1.05 && !is_one { format!("{scale:.2}x") } else { Times(scale).to_string() }
}

#[cfg(test)]
mod tests {
    use lab::samples::{altered, diagnosed, pass, target, unbroken};
    use model::report::*;

    fn step(scale: f64, p99_ms: f64) -> LoadStep {
        LoadStep {
            scale,
            write_bytes_per_s: ByteRate(60e6 * scale),
            flush_us: Micros::millis(p99_ms / 2.0),
            latency_us: Latency { p99: Some(Micros::millis(p99_ms)), ..Latency::default() },
            ..LoadStep::default()
        }
    }

    /// The stream has so many buckets of 100 MiB, each with this time for a MiB.
    fn judged(steps: Vec<LoadStep>, stream: &[(usize, f64)]) -> Report {
        let terms = Terms {
            commits_per_s: Some(2000.0),
            write_bytes_per_s: Some(ByteRate(60e6)),
            p99_us: Some(Micros::millis(20.0)),
            ..Terms::default()
        };
        let mut target = Target {
            observation: Observation::Measured(Measured {
                load: Some(LoadRun { terms, steps, ..LoadRun::default() }),
                ..Measured::default()
            }),
            ..target("a", "sda", 900.0)
        };
        let stream = unbroken(ProbeId::UnbrokenStream, stream);
        target.results.push(ProbeResult { bytes_per_s: Some(ByteRate(400e6)), ..stream });
        diagnosed(Body::Load, vec![target])
    }

    fn answer(report: &Report) -> (Outcome, Limit, String) {
        let capacity = &report.diagnosis.capacity[0];
        (capacity.outcome, capacity.limit, capacity.headroom.to_string())
    }

    const STEADY: &[(usize, f64)] = &[(20, 2500.0)];

    #[test]
    fn headroom_is_the_last_step_before_the_first_that_fails() {
        let report =
            judged(vec![step(1.0, 9.0), step(1.6, 15.0), step(1.7, 30.0), step(2.0, 19.0)], STEADY);
        assert_eq!(answer(&report), (pass(), Limit::Flushes, "1.6".into()));
        assert_eq!(report.diagnosis.headline, "a carries this load, with room for 1.6x.");
        let report = altered(report, |target| {
            target.stack.as_mut().unwrap().filesystem.as_mut().unwrap().kind =
                FilesystemKind::Tmpfs;
        });
        assert_eq!(answer(&report), (Outcome::Fail, Limit::NotDurable, "0".into()));
    }

    #[test]
    fn a_freeze_is_not_keeping_up_also_without_a_limit() {
        let frozen = LoadStep {
            flush_us: Micros::millis(2.0),
            longest_flush_us: Some(Micros::millis(12_000.0)),
            latency_us: Latency {
                max: Some(Micros::millis(12_000.0)),
                ..step(1.0, 9.0).latency_us
            },
            ..step(1.0, 9.0)
        };
        let report = altered(judged(vec![frozen, step(2.0, 9.0)], STEADY), |target| {
            target.own_mut().load.as_mut().unwrap().terms.p99_us = None;
        });
        assert_eq!(answer(&report), (Outcome::Fail, Limit::Stalls, "0".into()));
    }

    #[test]
    fn a_near_miss_and_an_unknown_cycle_are_no_pass() {
        assert_eq!(answer(&judged(vec![step(1.0, 19.0)], STEADY)).0, Outcome::Inconclusive);
        let unknown = altered(judged(vec![step(1.0, 4.0)], STEADY), |target| {
            target.own_mut().load.as_mut().unwrap().terms.watch_for_s = Some(Seconds(360.0));
        });
        assert_eq!(answer(&unknown).0, Outcome::Inconclusive);
        assert!(unknown.diagnosis.verdict.contains("Watch for 6 min"));
    }

    #[test]
    fn room_that_was_not_narrowed_down_is_a_range() {
        let report = judged(vec![step(1.0, 4.0), step(1.5, 9.0), step(3.0, 90.0)], STEADY);
        assert_eq!(report.diagnosis.headline, "a carries this load, with room for 1.5x to 3.0x.");
    }

    #[test]
    fn a_search_that_met_no_limit_claims_none() {
        let headline = judged(vec![step(1.0, 9.0)], STEADY).diagnosis.headline;
        assert_eq!(headline, "a carries this load, and no heavier one was tried.");
    }

    #[test]
    fn a_load_that_nearly_runs_out_of_clients_is_no_pass() {
        let out_of_clients_at = |scale| {
            let failed = LoadStep {
                flush_us: Micros::millis(2.0),
                queued: Share(0.95),
                ..step(scale, 170.0)
            };
            judged(vec![step(1.0, 15.0), failed], STEADY)
        };
        let narrow = out_of_clients_at(1.04);
        assert_eq!(answer(&narrow), (Outcome::Inconclusive, Limit::Clients, "1".into()));
        assert!(
            narrow.diagnosis.verdict.contains("At 1.04x this load"),
            "{}",
            narrow.diagnosis.verdict
        );
        assert_eq!(answer(&out_of_clients_at(1.4)).0, pass());
    }

    #[test]
    fn a_step_that_lived_on_the_cache_does_not_hold() {
        let report = judged(vec![step(0.6, 9.0), step(1.0, 9.0)], &[(7, 5000.0), (10, 26_214.0)]);
        assert_eq!(answer(&report), (Outcome::Fail, Limit::Bandwidth, "0.6".into()));
        assert!(
            report
                .diagnosis
                .verdict
                .contains("only 40.0 MB/s once its cache of about 590 MB is full"),
            "{}",
            report.diagnosis.verdict
        );
    }

    #[test]
    fn a_freeze_before_the_load_earns_no_pass() {
        let report = altered(judged(vec![step(1.0, 4.0)], STEADY), |target| {
            let stall = SlowOp {
                at: jiff::Timestamp::UNIX_EPOCH,
                seconds: Seconds(3.0),
                host_s: Some(Seconds(0.0)),
            };
            let commits =
                target.results.iter_mut().filter(|result| result.probe == ProbeId::COMMIT);
            commits.for_each(|result| result.slow_ops.push(stall));
        });
        assert_eq!(answer(&judged(vec![step(1.0, 4.0)], STEADY)).0, pass());
        assert_eq!(answer(&report).0, Outcome::Inconclusive);
    }

    #[test]
    fn what_gives_out_is_named_and_the_cpu_decides_nothing() {
        let failing = |change: fn(&mut LoadStep)| {
            let mut step = LoadStep { flush_us: Micros::millis(2.0), ..step(1.0, 90.0) };
            change(&mut step);
            let (outcome, limit, _) = answer(&judged(vec![step], STEADY));
            (outcome, limit)
        };
        assert_eq!(failing(|step| step.queued = Share(0.9)), (Outcome::Fail, Limit::Clients));
        assert_eq!(
            failing(|step| step.write_bytes_per_s = ByteRate(30e6)),
            (Outcome::Fail, Limit::Bandwidth)
        );
        assert_eq!(failing(|step| step.cpu = Share(0.99)), (Outcome::Inconclusive, Limit::Cpu));
        let crowded = |step: &mut LoadStep| {
            (step.steal, step.unserved) = (Some(Share(0.25)), Share(0.04));
        };
        assert_eq!(failing(crowded), (Outcome::Inconclusive, Limit::Cpu));
        let also_slow = |step: &mut LoadStep| {
            (step.steal, step.flush_us) = (Some(Share(0.25)), Micros::millis(45.0));
        };
        assert_eq!(failing(also_slow), (Outcome::Fail, Limit::Flushes));
        assert_eq!(answer(&judged(Vec::new(), STEADY)).0, Outcome::Inconclusive);
    }

    #[test]
    fn repeats_that_disagree_decide_nothing() {
        for (first, second, outcome) in [
            (94.0, 9.0, Outcome::Inconclusive),
            (9.0, 94.0, Outcome::Inconclusive),
            (94.0, 60.0, Outcome::Fail),
            (9.0, 12.0, pass()),
        ] {
            let report = altered(judged(vec![step(1.0, first)], STEADY), |target| {
                target.own_mut().load.as_mut().unwrap().repeat = Some(step(1.0, second));
            });
            assert_eq!(answer(&report).0, outcome, "{first} {second}");
        }
    }

    #[test]
    fn flushes_are_the_cause_only_if_they_add_up() {
        for (longest, limit) in [(9.0, Limit::Unknown), (60.0, Limit::Flushes)] {
            let longest_flush_us = Some(Micros::millis(longest));
            let step =
                LoadStep { flush_us: Micros::millis(4.06), longest_flush_us, ..step(1.0, 94.0) };
            assert_eq!(answer(&judged(vec![step], STEADY)).1, limit);
        }
    }

    #[test]
    fn a_cycle_blames_the_bandwidth_only_with_figures_that_add_up() {
        let reason = |writes: f64, change: fn(&mut LoadStep)| {
            let mut step = LoadStep { write_bytes_per_s: ByteRate(writes), ..step(1.0, 90.0) };
            change(&mut step);
            let report = altered(judged(vec![step], STEADY), |target| {
                let terms = &mut target.own_mut().load.as_mut().unwrap().terms;
                let (cycle, _) = Cycle::stated(Seconds(30.0), Bytes::mib(1), None, 2000.0);
                terms.cycle = Some(Cycle { synced_bytes: Bytes::mib(2), ..cycle });
                terms.write_bytes_per_s = Some(ByteRate(writes));
            });
            report.diagnosis.capacity[0].reason.clone()
        };
        assert!(reason(390e6, |_| {}).contains("Its bandwidth of 400 MB/s is the limit"));
        let behind = reason(60e6, |step| step.write_bytes_per_s = ByteRate(30e6));
        assert!(behind.contains("it wrote 30.0 MB/s of the 60.0 MB/s"), "{behind}");
        let held = reason(60e6, |step| {
            step.longest_flush_us = Some(Micros::millis(900.0));
            step.latency_us.max = step.longest_flush_us;
        });
        assert!(held.contains("2 MiB are written back at once, and one flush took"), "{held}");
    }
}
