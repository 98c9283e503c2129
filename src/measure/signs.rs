//! What the measurements hint at. A sign orders a follow-up, and a rule makes
//! a finding of it.

use jiff::Timestamp;

use super::statistics::{median, quantile};
use crate::report::{Micros, ProbeResult, Seconds, SlowOp, Target};

/// Where "slow" begins: 500 commits a second. Protected caches and network
/// volumes stay well below it, and the devices that people complain of lie above.
pub const SLOW_COMMIT: Micros = Micros(2000.0);
/// A shorter wait is a scheduler's hiccup more often than the storage's.
const LEAST_PAUSE: Seconds = Seconds(0.1);

pub fn commits_are_slow(target: &Target) -> bool {
    target.commit().and_then(ProbeResult::typical).is_some_and(|typical| typical >= SLOW_COMMIT)
}

/// The time of a commit that the kernel's counters put down to cache flushes.
pub fn flush_time(result: &ProbeResult) -> Option<Micros> {
    let work = result.device.as_ref()?;
    Some(Micros(work.flush_us.unwrap_or_default().0 * work.flushes_per_op?))
}

/// The results in which nothing of ours can have held a commit up.
pub fn lone_commits(target: &Target) -> impl Iterator<Item = &ProbeResult> {
    target.results.iter().filter(|result| {
        let probe = result.probe.as_str();
        (["commit", "direct", "engine"].contains(&result.family()) && probe != "commit.nosync")
            || ["unbroken.commit", "recheck.commit"].contains(&probe)
    })
}

/// The commits that met a pause, earliest first.
pub fn pauses(target: &Target) -> Vec<&SlowOp> {
    let of_result = |result: &'_ ProbeResult| {
        LEAST_PAUSE.0 + 3.0 * result.typical().unwrap_or_default().seconds().0
    };
    let all = lone_commits(target)
        .flat_map(|it| it.slow_ops.iter().filter(move |op| op.seconds.0 >= of_result(it)));
    let mut pauses: Vec<_> = all.collect();
    pauses.sort_by_key(|pause| pause.at);
    pauses
}

pub fn seconds_since_epoch(at: Timestamp) -> f64 {
    at.as_millisecond() as f64 / 1e3
}

/// A lasting rise in the time of an operation, within one unbroken run.
#[derive(Clone, Copy, Debug)]
pub struct Slowdown {
    pub after_ops: u64,
    pub before: Micros,
    pub after: Micros,
    /// The interquartile range afterwards, as a share of `after`.
    pub unevenness: f64,
}

fn bucket_means(result: &ProbeResult) -> Vec<(u64, f64)> {
    let buckets = result.timeline.iter().flat_map(|timeline| &timeline.buckets);
    buckets.filter(|bucket| bucket.0 > 0 && bucket.1.0 > 0.0).map(|it| (it.0, it.1.0)).collect()
}

/// The usual time of an operation in the last third of an unbroken run.
pub fn final_cost(result: &ProbeResult) -> Option<Micros> {
    let means = bucket_means(result);
    median(means[means.len() * 2 / 3..].iter().map(|it| it.1)).map(Micros)
}

/// Splits the timeline where its two parts differ most, and keeps the split if
/// nearly all of the second part is at least twice as slow as the first.
pub fn slowdown(result: &ProbeResult) -> Option<Slowdown> {
    const LEAST_TAIL: usize = 6;
    let means = bucket_means(result);
    let total: f64 = means.iter().map(|it| it.1.ln()).sum();
    let mut head = 0.0;
    let separations = (1..=means.len().checked_sub(LEAST_TAIL)?).map(|split| {
        head += means[split - 1].1.ln();
        let (before, after) = (split as f64, (means.len() - split) as f64);
        (((total - head) / after - head / before) * (before * after).sqrt(), split)
    });
    let (head, tail) = means.split_at(separations.max_by(|a, b| a.0.total_cmp(&b.0))?.1);
    let before = median(head.iter().map(|it| it.1))?;
    let [low, after, high] = [0.25, 0.5, 0.75].map(|at| quantile(tail.iter().map(|it| it.1), at));
    let (low, after, high) = (low?, after?, high?);
    let after_ops = head.iter().fold(0, |sum: u64, it| sum.saturating_add(it.0));
    (low >= 2.0 * before && after_ops >= 16).then(|| Slowdown {
        after_ops,
        before: Micros(before),
        after: Micros(after),
        unevenness: (high - low) / after,
    })
}

/// The fastest that commits were, if the unbroken run ended far slower.
pub fn commits_fell_from(target: &Target) -> Option<Micros> {
    let unbroken = target.result("unbroken.commit")?;
    let rounds =
        target.commit().into_iter().flat_map(|result| &result.rounds).map(|it| it.mean_us.0);
    let best = rounds.chain(slowdown(unbroken).map(|it| it.before.0)).min_by(f64::total_cmp)?;
    let end = final_cost(unbroken)?.0;
    (end >= 2.0 * best && end >= 300.0).then_some(Micros(best))
}

/// Whether bulk writes slowed down, within the unbroken stream or after it.
pub fn stream_fell(target: &Target) -> bool {
    target.result("unbroken.stream").is_some_and(|stream| {
        // A cache that the stream left nearly full still takes the first round at speed.
        let rounds = target.result("bulk.direct").into_iter().flat_map(|it| &it.rounds);
        let later = rounds.rev().take(2).map(|round| round.mean_us.0).min_by(f64::total_cmp);
        slowdown(stream).is_some()
            || later.zip(stream.typical()).is_some_and(|(later, first)| later >= 2.5 * first.0)
    })
}
