//! Whether a step of a load held, and if not, what gave out.

use model::report::{
    ByteRate, Bytes, Limit, LimitKind, LoadStep, Micros, Origin, ProbeId, Quantity, Share, Target,
    Terms,
};

use super::change_point::{final_cost, slowdown};
use super::pace::KEPT_UP;
use super::steal;

/// To keep up is to leave no more commits than this unserved, which a p99 would not show.
const MAX_UNSERVED: Share = super::stall::FREQUENT_SHARE;

/// Nor may any commit wait longer than this, or than the limit on the p99.
const MAX_WAIT: Micros = Micros(super::stall::TIMEOUT.0 * 1e6);
/// At this share of a lasting rate, queues form.
const QUEUEING_SHARE: f64 = 0.7;
/// Commits needed a CPU for this share of the time; or for half as much, on a host with none idle.
const CPU_BOUND: Share = Share(0.6);
const NO_IDLE_CPU: Share = Share(0.95);
/// With so many commits waiting for a client, that wait is in the p99.
const MANY_QUEUED: Share = Share(0.05);
const BLOCK: Bytes = Bytes::mib(1);
const SMALL_WRITE: f64 = 8192.0;
const CHECKPOINT_WRITE: f64 = 262_144.0;

/// What a target has left once its cache is full and its burst is spent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reserves {
    pub bandwidth: Option<ByteRate>,
    /// The size of a cache that was seen to fill.
    pub cache: Option<Bytes>,
    pub small_writes_per_s: Option<f64>,
    pub has_burst: bool,
    /// A limit on operations is known, or a burst of them was seen to end.
    pub has_quota: bool,
}

impl Reserves {
    pub fn new(target: &Target) -> Self {
        let stream = target.result(ProbeId::UnbrokenStream);
        let burst = target.result(ProbeId::LoadBurst);
        let stream = stream.filter(|stream| !stream.may_be_cached);
        let fall = stream.and_then(slowdown);
        let rate = |cost: Micros| BLOCK / cost.seconds();
        let bandwidth = fall.map(|fall| rate(fall.after)).or_else(|| stream?.bytes_per_s);
        // It was draining while it filled.
        let cache = fall.map(|fall| {
            Bytes(
                (fall.after_ops as f64 * BLOCK.0 as f64 * (1.0 - fall.before / fall.after)) as u64,
            )
        });
        let small_writes_per_s = burst.and_then(final_cost).map(Micros::per_second);
        let is_by_count = small_writes_per_s
            .zip(bandwidth)
            .is_some_and(|(count, bytes)| count * SMALL_WRITE < bytes.0 * QUEUEING_SHARE);
        // A stream that ran at the same count of operations has met the quota, and no cache.
        let stream_met_it = small_writes_per_s
            .zip(fall)
            .is_some_and(|(count, fall)| count < fall.after.per_second() * 1.5);
        let has_burst = is_by_count && (stream_met_it || burst.and_then(slowdown).is_some());
        let is_limited = target
            .stacks()
            .flat_map(|stack| &stack.limits)
            .any(|limit| matches!(limit.kind, LimitKind::Wiops | LimitKind::Riops));
        Self {
            bandwidth,
            cache: cache.filter(|_| !stream_met_it),
            small_writes_per_s,
            has_burst,
            has_quota: has_burst || is_limited,
        }
    }
}

/// All the bytes that a step was to write.
pub(crate) fn bytes_asked(terms: &Terms, step: &LoadStep) -> ByteRate {
    terms.data_writes() * step.scale + step.log_bytes_per_s
}

/// The same at the height of the surge, by the terms alone.
pub fn peak_bytes(terms: &Terms) -> ByteRate {
    let each = terms.commit_bytes.unwrap_or_default()
        + terms.cycle.map(|it| it.surge_bytes).unwrap_or_default();
    terms.data_writes() + ByteRate(each.0 as f64 * terms.commits_per_s.unwrap_or_default())
}

pub(crate) fn has_written(terms: &Terms, step: &LoadStep) -> bool {
    step.write_bytes_per_s >= terms.writes() * step.scale * KEPT_UP
}

fn has_read(terms: &Terms, step: &LoadStep) -> bool {
    step.reads_per_s >= terms.reads() * step.scale * KEPT_UP
}

/// One flush took far longer than the others, and is most of the longest wait.
fn has_stalled(step: &LoadStep) -> bool {
    step.longest_flush_us.zip(step.latency_us.max).is_some_and(|(flush, wait)| {
        flush.seconds() >= super::stall::stall_threshold(Some(step.flush_us)) && flush * 2.0 >= wait
    })
}

pub(crate) fn longest_wait(terms: &Terms) -> Micros {
    terms.p99_us.unwrap_or_default().max(MAX_WAIT)
}

pub(crate) fn has_kept_up(terms: &Terms, step: &LoadStep) -> bool {
    step.latency_us.max.unwrap_or(step.p99()) <= longest_wait(terms)
        && step.unserved <= MAX_UNSERVED
        && has_written(terms, step)
        && has_read(terms, step)
}

/// `terms` are those of a scale of 1. A short step can run on what a cache or a burst allowance
/// has regained, so it also has to fit what lasts.
pub fn holds(terms: &Terms, step: &LoadStep, reserves: &Reserves) -> bool {
    // The page cache hides a shortfall for a while too.
    let lasts = reserves
        .bandwidth
        .filter(|_| reserves.cache.is_some() || terms.cycle.is_some())
        .is_none_or(|lasting| bytes_asked(terms, step) <= lasting);
    // Each flush follows at least one write.
    let fits_the_quota = reserves
        .small_writes_per_s
        .filter(|_| reserves.has_burst)
        .is_none_or(|lasting| step.flushes_per_s * KEPT_UP <= lasting);
    lasts
        && fits_the_quota
        && has_kept_up(terms, step)
        && terms.p99_us.is_none_or(|limit| step.p99() <= limit)
}

/// `reserves` are those of the target with the data.
pub fn holds_apart(terms: &Terms, step: &LoadStep, reserves: &Reserves) -> bool {
    // The page cache hides a slow disk for as long as this step lasts.
    reserves.bandwidth.is_some_and(|lasting| terms.data_writes() < lasting * QUEUEING_SHARE)
        && holds(terms, &LoadStep { log_bytes_per_s: ByteRate(0.0), ..step.clone() }, reserves)
}

/// Whether steal alone could have made this step fail: by what was left undone, or by its tail.
pub(crate) fn is_failed_by_steal(terms: &Terms, step: &LoadStep, origin: &Origin) -> bool {
    let reach = steal::reach(step.steal.unwrap_or_default(), origin).0;
    // A commit waits for the flush under way, and then for its own.
    let would_be_quick =
        terms.p99_us.is_none_or(|limit| step.flush_us * (1.0 - reach) * 2.0 < limit);
    let unhindered = LoadStep {
        unserved: step.unserved - Share(reach),
        write_bytes_per_s: step.write_bytes_per_s / (1.0 - reach).max(f64::EPSILON),
        reads_per_s: step.reads_per_s / (1.0 - reach).max(f64::EPSILON),
        ..step.clone()
    };
    // To move a p99, it has to hold up all commits that arrive in a hundredth of the time.
    let left_for_the_tail = step.seconds * (reach - super::stall::FREQUENT_SHARE.0);
    let makes_the_tail = |limit: Micros| {
        (step.p99() - limit).seconds() <= left_for_the_tail
            && step.latency_us.p50.is_some_and(|usual| usual * 2.0 < limit)
    };
    let explains = match has_kept_up(terms, step) {
        true => terms.p99_us.is_some_and(|limit| step.p99() > limit && makes_the_tail(limit)),
        false => has_kept_up(terms, &unhindered),
    };
    reach > 0.0 && would_be_quick && explains
}

/// Two flushes of this length add up to most of the step's p99.
pub(crate) fn is_two_flushes(step: &LoadStep, flush: Micros) -> bool {
    flush * 2.0 >= step.p99() * QUEUEING_SHARE
}

/// The surge after a checkpoint's start needs so much of the bandwidth that queues form.
pub(crate) fn is_full_at_its_peak(terms: &Terms, step: &LoadStep, reserves: &Reserves) -> bool {
    let needed = (peak_bytes(terms) * step.scale).max(bytes_asked(terms, step));
    reserves.bandwidth.is_some_and(|rate| needed >= rate * QUEUEING_SHARE)
}

pub fn bottleneck(terms: &Terms, step: &LoadStep, reserves: &Reserves, origin: &Origin) -> Limit {
    let operations = step.flushes_per_s
        + step.write_bytes_per_s.0 / terms.cycle.map_or(CHECKPOINT_WRITE, |_| SMALL_WRITE)
        + step.reads_per_s;
    let is_wide = |share: f64| {
        reserves.bandwidth.is_some_and(|lasting| bytes_asked(terms, step) >= lasting * share)
    };
    let is_cycle_wide = terms.cycle.is_some_and(|cycle| {
        is_full_at_its_peak(terms, step, reserves)
            || (cycle.synced_bytes > Bytes(0) && has_stalled(step))
    });
    if reserves.cache.is_some() && is_wide(1.0) {
        Limit::Bandwidth
    } else if step.cpu >= CPU_BOUND
        || (step.host_cpu >= NO_IDLE_CPU && step.cpu >= CPU_BOUND / 2.0)
        || is_failed_by_steal(terms, step, origin)
    {
        Limit::Cpu
    } else if reserves.has_quota
        && reserves.small_writes_per_s.is_some_and(|lasting| operations >= lasting * QUEUEING_SHARE)
    {
        Limit::Quota
    } else if has_stalled(step) && !is_wide(QUEUEING_SHARE) && !is_cycle_wide {
        Limit::Stalls
    } else if is_wide(QUEUEING_SHARE) || is_cycle_wide || !has_written(terms, step) {
        Limit::Bandwidth
    } else if !has_read(terms, step) {
        Limit::Reads
    // A commit waits for the flush under way and then for its own, however many clients there are.
    } else if step.queued >= MANY_QUEUED
        && terms.p99_us.is_none_or(|limit| step.flush_us * 2.0 < limit)
    {
        Limit::Clients
    } else if step.queued >= MANY_QUEUED
        || is_two_flushes(step, step.longest_flush_us.unwrap_or(step.flush_us))
    {
        Limit::Flushes
    } else {
        Limit::Unknown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_that_ran_on_a_regained_burst_does_not_hold() {
        let reserves =
            Reserves { small_writes_per_s: Some(50.0), has_burst: true, ..Reserves::default() };
        let holds_at = |flushes_per_s, reserves| {
            holds(&Terms::default(), &LoadStep { flushes_per_s, ..LoadStep::default() }, reserves)
        };
        assert!(holds_at(50.0, &reserves) && !holds_at(200.0, &reserves));
        assert!(holds_at(200.0, &Reserves { has_burst: false, ..reserves }));
    }
}
