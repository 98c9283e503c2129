//! One probe without a break, on all targets at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::thread::ScopedJoinHandle;
use std::time::Duration;

use judge::analysis::stall;
use model::report::{Circumstance, Quantity, Remark, Seconds, SlowOp, Target};

use super::incident_log::IncidentLog;
use super::live_target::LiveTarget;
use super::measurements::{Interim, Measurements};
use super::plan::{Phase, Step};
use super::run::Run;
use super::windows::Windows;
use crate::worker::Slice;

const MAX_CHUNK_TIME: Duration = Duration::from_secs(1);
const MIN_CHUNKS: u32 = 6;
/// The interim report is made after each twentieth of the time so far, within these bounds.
const REFRESH: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(30)];

/// Hosts that start together need different times for what comes before a soak. One that began
/// its soak early would starve the others, so all begin at a time that they can each work out.
pub(super) fn wait_for_other_hosts(
    step: &Step,
    before: &[Phase],
    live_targets: &mut [LiveTarget],
    run: &Run,
) {
    const SPARE_TIME: Duration = Duration::from_secs(5);
    let expected: Duration =
        before.iter().map(|phase| phase.expected(live_targets.len() as u32)).sum();
    // Their files alone can take seconds to make.
    let may_drift = !expected.is_zero() || run.parameters.hosts.is_some();
    let Some(start) = run.parameters.start_at.filter(|_| may_drift) else {
        return;
    };
    for live in live_targets {
        live.run_unrecorded(&Step { min_ops: 1, ..Step::new(step.probe.id, Duration::ZERO) }, run);
    }
    let spent = Duration::try_from(run.environment.clock.time_of_day().duration_since(start))
        .unwrap_or_default();
    run.environment.clock.rest((expected * 3 + SPARE_TIME).saturating_sub(spent));
}

pub(super) fn measure(
    step: &Step,
    live_targets: &mut [LiveTarget],
    run: &mut Run,
    interim: Interim,
) {
    let latest: Vec<_> = live_targets.iter().map(|live| Mutex::new(live.snapshot())).collect();
    let mut unstarted = Vec::new();
    std::thread::scope(|scope| {
        let run = &*run;
        let mut threads = Vec::new();
        for (index, (live, latest)) in live_targets.iter_mut().zip(&latest).enumerate() {
            match std::thread::Builder::new().spawn_scoped(scope, || soak(live, step, run, latest))
            {
                Ok(thread) => threads.push(thread),
                Err(error) => unstarted.push((index, error)),
            }
        }
        let clock = &run.environment.clock;
        let began = clock.now();
        let mut refreshed = clock.now();
        while !threads.iter().all(ScopedJoinHandle::is_finished) {
            std::thread::sleep(Duration::from_millis(50));
            if clock.now() - refreshed >= ((clock.now() - began) / 20).clamp(REFRESH[0], REFRESH[1])
            {
                let targets =
                    latest.iter().filter_map(|target| Some(target.lock().ok()?.clone())).collect();
                interim(Measurements {
                    targets,
                    parameters: run.parameters.clone(),
                    notes: run.notes.clone(),
                    complete: false,
                });
                refreshed = clock.now();
            }
        }
    });
    for (index, error) in unstarted {
        let reason =
            format!("cannot start a thread ({error}); check the limits on processes and memory");
        live_targets[index].fail(step.probe.id, Remark::from(reason), run);
    }
}

/// Hands a chunk's stalls and its pace to the incident log, and returns the storage's longest stall.
pub(super) fn record(slice: &Slice, incident_log: &mut IncidentLog) -> Option<SlowOp> {
    incident_log.own_bytes += slice.bytes;
    let served = if slice.service.count > 0 { &slice.service } else { &slice.total };
    let typical = served.quantile(0.5);
    let least =
        stall::stall_threshold(incident_log.usual_sync().or(typical.filter(|_| served.count > 2)));
    let mut stalled = Seconds(0.0);
    let mut own = Vec::new();
    for pause in slice.slow.iter().filter(|pause| pause.seconds >= least) {
        let is_the_hosts = pause.host_s.is_some_and(|host| pause.seconds - host < least);
        incident_log.current = Vec::from_iter(is_the_hosts.then_some(Circumstance::HeldBack));
        incident_log.stall(pause.at, pause.seconds);
        incident_log.current.clear();
        own.extend((!is_the_hosts).then_some(*pause));
        stalled += pause.seconds;
    }
    // A short stall does not move the median.
    if let Some(typical) = typical.filter(|_| stalled < slice.seconds / 2.0) {
        incident_log.second(slice.timeline.start, slice.seconds, typical);
    }
    incident_log.mark();
    own.into_iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds))
}

/// The worker runs in chunks with the next always queued, so that the figures
/// reach the report as they come and the commits never wait.
fn soak(live: &mut LiveTarget, step: &Step, run: &Run, latest: &Mutex<Target>) {
    let id = match step.probe.twin {
        Some(twin) if live.directory.is_none() => twin,
        _ => step.probe.id,
    };
    let chunk = Step { min_ops: 0, ..Step::new(id, (step.time / MIN_CHUNKS).min(MAX_CHUNK_TIME)) };
    let probe = &chunk.probe;
    live.budget.keep_to_a_rate();
    live.run_unrecorded(&Step { min_ops: 1, ..Step::new(id, Duration::ZERO) }, run);
    let stack = live.side(probe).map(|side| side.description.stack.clone()).unwrap_or_default();
    let mut incident_log =
        IncidentLog::new(run.environment.host.clone(), &live.target.label, stack, live.server());
    let (mut windows, mut queued) = (BTreeMap::<_, Windows>::new(), VecDeque::new());
    let earlier = live.target.incidents.clone();
    // By the time measured, not by the clock, which runs on during Ctrl-Z.
    let mut left = step.time;
    let mut resumes = false;
    loop {
        while queued.len() < 2
            && !run.is_interrupted()
            && chunk.time * queued.len() as u32 + chunk.time / 2 < left
            && let Some(mut job) = live.job(&chunk, run)
        {
            (job.resumes, job.settles) = (std::mem::replace(&mut resumes, true), false);
            live.start(probe, &job, run);
            queued.push_back(job);
        }
        let (Some(job), None) = (queued.pop_front(), &live.failure) else { break };
        let slice = live.collect(probe, &job, Some(run.environment.clock.now() + left), run);
        let mut counted = Vec::new();
        if let Some(slice) = slice {
            let stall = record(&slice, &mut incident_log);
            live.target.incidents = [earlier.clone(), incident_log.incidents()].concat();
            counted = live.pauses.sift(run.parameters.failover, (id, slice), stall);
            live.target.own_mut().allowed_pauses = live.pauses.listed();
            // The next chunk to be queued begins its timetable anew.
            resumes &= !live.pauses.has_backlog();
        } else {
            left = left.saturating_sub(chunk.time);
        }
        for (probe, slice) in counted {
            // A pause of an earlier profile can come back, when a longer one takes its place.
            let is_current = probe == id;
            if is_current {
                left = left.saturating_sub(slice.seconds.duration());
            }
            live.tally(probe).add_timeline(&slice.timeline);
            for (part, slice) in slice.halves(probe).into_iter().chain([(probe, slice)]) {
                let tally = live.tally(part);
                tally.add(&slice);
                if is_current {
                    let windows = windows.entry(part).or_default();
                    windows.add(&slice);
                    tally.worst_windows = windows.worst();
                }
            }
        }
        if let Ok(mut latest) = latest.lock() {
            *latest = live.snapshot();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use model::report::{IncidentKind, SlowOp, Stack};

    #[test]
    fn a_stall_in_each_second_hides_no_slowdown() {
        let root = tempfile::tempdir().unwrap();
        let host = std::sync::Arc::new(host::Kernel::under(root.path()));
        let mut incident_log = IncidentLog::new(host, "a", Stack::default(), None);
        for second in 0..10 {
            let mut slice =
                Slice::from_times(second, &[if second < 5 { 1 } else { 30 } * 1_000_000; 25]);
            if second >= 5 {
                let at = slice.timeline.start;
                let seconds = Seconds(0.25);
                slice.slow.push(SlowOp { at, seconds, host_s: None });
            }
            record(&slice, &mut incident_log);
        }
        let kinds: Vec<_> = incident_log.incidents().iter().map(|incident| incident.kind).collect();
        assert_eq!(kinds, [&[IncidentKind::Stall; 5][..], &[IncidentKind::Slowdown]].concat());
    }
}
