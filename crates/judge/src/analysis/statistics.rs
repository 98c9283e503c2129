//! Spreads, intervals and ratios, from the rounds of a result.

use model::catalog::{self, Class};
use model::report::{
    Comparison, Metric, Micros, ProbeId, ProbeResult, Quantity, Reading, Round, Statistic, tidy,
};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, OrderStatistics};

use super::margins::ALIKE;
use crate::analysis::margins::NOISE;

/// A ratio is "same" only when its whole interval lies within this.
const SAME: std::ops::RangeInclusive<f64> = 1.0 / ALIKE..=ALIKE;

pub(crate) const WITHIN_NOISE: std::ops::Range<f64> = 1.0 / NOISE..NOISE;

/// With fewer rounds side by side, pairing them narrows no interval.
const MIN_PAIRS: usize = 5;

/// One stall cannot make the best round take this many times as long.
const MIN_RATIO_AT_BEST: f64 = NOISE;

/// The time that a round spent, and the work that it got for it.
fn time_and_work(round: &Round, metric: Metric) -> (f64, f64) {
    match metric {
        Metric::Throughput => (round.seconds.0, round.bytes.0 as f64),
        Metric::OpsPerS => (round.seconds.0, round.ops as f64),
        Metric::Latency(_) | Metric::Sync(_) => {
            (round.mean_us.0 * round.ops as f64, round.ops as f64)
        }
    }
}

/// Time for a unit of work, over these rounds.
pub fn cost(rounds: &[Round], metric: Metric) -> f64 {
    let pairs = rounds.iter().map(|round| time_and_work(round, metric));
    let (time, work) = pairs.fold((0.0, 0.0), |sum, pair| (sum.0 + pair.0, sum.1 + pair.1));
    time / work
}

/// How far each round lies from the figure, as a share of it. The figure is a
/// ratio of two sums, so these are the deviations of the ratio estimator.
fn deviations(rounds: &[Round], metric: Metric) -> impl Iterator<Item = f64> {
    let cost = cost(rounds, metric);
    let pairs = rounds.iter().map(move |round| time_and_work(round, metric));
    let mean_time = pairs.clone().map(|(time, _)| time).sum::<f64>() / rounds.len() as f64;
    pairs.map(move |(time, work)| (time - cost * work) / mean_time)
}

fn standard(deviations: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, squares) =
        deviations.fold((0.0, 0.0), |sum, deviation| (sum.0 + 1.0, sum.1 + deviation * deviation));
    let spread = f64::sqrt(squares / (count - 1.0));
    (count > 1.0 && spread.is_finite()).then_some(spread)
}

/// The standard deviation between rounds, as a share of the figure.
pub fn spread(rounds: &[Round], metric: Metric) -> Option<f64> {
    standard(deviations(rounds, metric))
}

/// The squared relative standard error, and its degrees of freedom.
fn variance(spread: f64, rounds: &[Round]) -> (f64, f64) {
    let count = rounds.len() as f64;
    (spread.max(1e-6).powi(2) / count, count - 1.0)
}

/// The same for the logarithm of a ratio. In paired rounds, a slow period of the
/// host that both met cancels out; that halves the degrees of freedom, so a few
/// rounds are better off with Welch's.
fn variance_of_ratio(ours: &[Round], theirs: &[Round], metric: Metric) -> Option<(f64, f64)> {
    if ours.len() == theirs.len() && ours.len() >= MIN_PAIRS && are_interleaved(ours, theirs) {
        let differences = deviations(ours, metric).zip(deviations(theirs, metric));
        return Some(variance(standard(differences.map(|(a, b)| a - b))?, ours));
    }
    let (a, free_a) = variance(spread(ours, metric)?, ours);
    let (b, free_b) = variance(spread(theirs, metric)?, theirs);
    Some((a + b, (a + b).powi(2) / (a * a / free_a + b * b / free_b)))
}

/// Rounds of different runs ran under different conditions. Older reports do not say when theirs
/// were.
fn are_interleaved(ours: &[Round], theirs: &[Round]) -> bool {
    let span = |rounds: &[Round]| Some(rounds.first()?.at?..=rounds.last()?.at?);
    match (span(ours), span(theirs)) {
        (Some(ours), Some(theirs)) => ours.start() <= theirs.end() && theirs.start() <= ours.end(),
        (ours, theirs) => ours.is_none() && theirs.is_none(),
    }
}

fn half_width((variance, freedom): (f64, f64)) -> Option<f64> {
    Some(StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.975) * variance.sqrt())
}

/// Half the figure's 95% interval, as a share of it.
pub fn uncertainty(rounds: &[Round], metric: Metric) -> Option<f64> {
    half_width(variance(spread(rounds, metric)?, rounds))
}

/// Under a timetable the rate is what was asked for, and only the latency shows the storage.
pub(crate) fn comparable_metric(result: &ProbeResult) -> Metric {
    match result.offered_per_s {
        Some(_) => Metric::Latency(Statistic::Mean),
        None => catalog::get(result.probe).metric,
    }
}

pub fn compare(result: &ProbeResult, baseline: &ProbeResult) -> Option<Comparison> {
    compare_by(result, baseline, comparable_metric(baseline))
}

/// Compares what the storage took, in two results that may come from different probes of ours.
pub(crate) fn compare_like(result: &ProbeResult, baseline: &ProbeResult) -> Option<Comparison> {
    let probe = catalog::get(baseline.probe);
    let is_rate = matches!(probe.class, Class::BulkWrite | Class::Transactions);
    let metric = if is_rate { probe.metric } else { Metric::Latency(Statistic::Mean) };
    compare_by(&result.unqueued(), &baseline.unqueued(), metric)
}

/// They are of two tools, or one tool ran with options that give different figures on the same
/// storage.
pub(crate) fn are_unlike(result: &ProbeResult, other: &ProbeResult) -> bool {
    let is_pasted = [result, other].iter().any(|it| matches!(it.probe, ProbeId::Tool(_)));
    is_pasted && (result.probe != other.probe || result.tool.job != other.tool.job)
}

/// Its figure depends on options that the text does not show.
pub(crate) fn lacks_its_options(result: &ProbeResult) -> bool {
    use model::report::ToolFigure::{Dd, FioRead, FioWrite, Ioping, Pgbench, SysbenchOltp, Timed};
    result.tool.job.is_none()
        && matches!(
            result.probe,
            ProbeId::Tool(Dd | FioRead | FioWrite | Ioping | Pgbench | SysbenchOltp | Timed)
        )
}

/// A commit after a rest can take several times as long as one in a tight loop. A target that is
/// too slow to rest at the same pace is no such case.
fn differ_in_pace(result: &ProbeResult, other: &ProbeResult) -> bool {
    let outruns = |tight: &ProbeResult, paced: &ProbeResult| {
        let rates = tight.ops_per_s.zip(paced.ops_per_s);
        rates.is_some_and(|(own, pace)| own > pace * NOISE) && paced.is_paced() && !tight.is_paced()
    };
    outruns(result, other) || outruns(other, result)
}

/// A percentile borrows the noise of the mean.
pub fn compare_by(
    result: &ProbeResult,
    baseline: &ProbeResult,
    metric: Metric,
) -> Option<Comparison> {
    if are_unlike(result, baseline) || lacks_its_options(result) || differ_in_pace(result, baseline)
    {
        return None;
    }
    // A paste may give a rate alone.
    let has_only_rates = [result, baseline]
        .iter()
        .any(|it| it.latency_us.is_none() && catalog::get(it.probe).shows_rate);
    let metric =
        if has_only_rates && result.probe == baseline.probe { Metric::OpsPerS } else { metric };
    let value = result.metric(metric)?;
    let base = baseline.metric(metric)?;
    let ratio = if metric.higher_is_better() { base / value } else { value / base };
    if !ratio.is_normal() || ratio < 0.0 {
        return None;
    }
    let width = variance_of_ratio(&result.rounds, &baseline.rounds, metric).and_then(half_width);
    let interval = width
        .map(|width| width.min(50.0).exp())
        .map(|factor| (tidy(ratio / factor), tidy(ratio * factor)));
    let differs = if ratio > 1.0 { Reading::Slower } else { Reading::Faster };
    let reads = match interval {
        Some((low, high)) if SAME.contains(&low) && SAME.contains(&high) => Reading::Same,
        Some((low, high)) if (low..=high).contains(&1.0) => Reading::Unclear,
        // A single figure has no interval.
        None if WITHIN_NOISE.contains(&ratio) => Reading::Unclear,
        _ => differs,
    };
    Some(Comparison { ratio: tidy(ratio), interval, reads })
}

/// Whether more rounds could still turn the ratio into "same".
pub fn is_close_call(result: &ProbeResult, baseline: &ProbeResult) -> bool {
    compare(result, baseline)
        .is_some_and(|by| by.reads != Reading::Same && WITHIN_NOISE.contains(&by.ratio))
}

pub fn quantile<T: Quantity>(values: impl IntoIterator<Item = T>, at: f64) -> Option<T> {
    let numbers: Vec<f64> =
        values.into_iter().map(T::number).filter(|number| number.is_finite()).collect();
    (!numbers.is_empty()).then(|| T::from_number(Data::new(numbers).quantile(at)))
}

pub fn median<T: Quantity>(values: impl IntoIterator<Item = T>) -> Option<T> {
    quantile(values, 0.5)
}

/// The mean service time of the median round, which one stall does not move.
pub(crate) fn usual_mean(result: &ProbeResult) -> Option<Micros> {
    median(result.unqueued().rounds.iter().map(Round::service))
        .or_else(|| result.service(Statistic::Mean))
}

/// The mean service time of the best round.
pub(crate) fn best_mean(result: &ProbeResult) -> Option<Micros> {
    result.unqueued().rounds.iter().map(Round::service).reduce(Micros::min)
}

/// Whether even the best round took far longer than `idle`. A result without rounds cannot tell.
pub(crate) fn is_slower_throughout(result: &ProbeResult, idle: Micros) -> Option<bool> {
    Some(best_mean(result)? >= idle * MIN_RATIO_AT_BEST)
}

#[cfg(test)]
mod tests {
    use super::*;
    use lab::samples::commits;

    fn reads(target: &[f64], baseline: &[f64]) -> String {
        let result = |means| commits(ProbeId::COMMIT, means);
        compare(&result(target), &result(baseline)).unwrap().to_string()
    }

    #[test]
    fn noise_does_not_read_as_equality() {
        assert_eq!(reads(&[1000.0, 1010.0, 990.0], &[1020.0, 1000.0, 1010.0]), "same");
        assert_eq!(reads(&[600.0, 1000.0, 1400.0], &[1400.0, 600.0, 1000.0]), "unclear");
        assert_eq!(reads(&[1000.0], &[1000.0]), "unclear");
    }

    #[test]
    fn noise_that_both_targets_met_cancels_out() {
        let moods = [800.0, 1400.0, 900.0, 2000.0, 850.0, 1200.0];
        assert_eq!(reads(&moods.map(|mood| mood + 30.0), &moods), "same");
        assert_eq!(reads(&[2000.0, 850.0, 1200.0, 800.0, 1400.0, 900.0], &moods), "unclear");
    }

    #[test]
    fn only_an_open_question_is_a_close_call() {
        let result = |means: &[f64]| commits(ProbeId::COMMIT, means);
        let baseline = result(&[1000.0, 1010.0, 990.0]);
        assert!(is_close_call(&result(&[600.0, 1000.0, 1400.0]), &baseline));
        assert!(!is_close_call(&result(&[1020.0, 1000.0, 1010.0]), &baseline));
        assert!(!is_close_call(&result(&[6000.0, 9000.0, 14000.0]), &baseline));
    }

    #[test]
    fn a_clear_gap_reads_as_its_ratio() {
        assert_eq!(reads(&[8400.0, 8460.0, 8520.0], &[660.0, 670.0, 680.0]), "12.6x slower");
        assert_eq!(reads(&[500.0, 505.0, 495.0], &[1000.0, 990.0, 1010.0]), "2.0x faster");
    }
}
