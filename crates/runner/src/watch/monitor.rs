//! One server in the flight recorder: its syncs second by second, and what else was true in each.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use host::cpu_budget;
use host::sample::{Sample, Scope, Traffic};
use host::{Kernel, Mounts};
use judge::analysis::stall::{listing_threshold, stall_threshold};
use judge::analysis::statistics::median;
use model::report::{
    Circumstance, Incident, IncidentKind, Limits, MetIoLimit, Micros, Observation, Quantity,
    Seconds, Stack, Target, Watched, Writer, timestamp,
};

use super::calls::{Call, Outcome, Program};
use super::holds::Holds;
use super::limits::{Group, LimitEffects, io_limit_met};
use super::own_writes::OwnWrites;
use super::pending_stalls::PendingStalls;
use super::standstill::MIN_UNTRACED_STALL;
use super::traced::Traced;
use super::untraced::Untraced;
use crate::measure::IncidentLog;

pub const TICK: Duration = Duration::from_millis(40);
const SECOND: Duration = Duration::from_secs(1);
const MARK_EVERY: Duration = Duration::from_secs(3);
/// How long throttling that a sample saw counts as going on.
const THROTTLE_MEMORY: Duration = Duration::from_secs(5);
/// A stall at the device is the server's only if it begins this soon after one of its syncs.
const MAX_TIME_AFTER_SYNC: Duration = Duration::from_millis(500);
const MAX_WRITERS: usize = 3;

pub struct Monitor {
    pub label: String,
    pub pid: u32,
    pub program: Program,
    pub incident_log: IncidentLog,
    pub traced: Traced,
    pub untraced: Untraced,
    pub own: OwnWrites,
    pub throttled: Option<Instant>,
    pub holds: Holds,
    group: Group,
    io_limit: Option<MetIoLimit>,
    /// The time that commits had spent in traced calls when this second began.
    waited: Duration,
    /// When the oldest traced sync that has not returned began.
    waiting_since: Option<Instant>,
    is_traced: bool,
    untraced_stalls: Vec<(Instant, Duration)>,
    pending_stalls: PendingStalls,
    counters: Sample,
    next_mark: Instant,
    /// The latest look at the other writers, and until when it serves.
    context: Option<(Incident, Instant)>,
    recent: VecDeque<Micros>,
    writers: Vec<Writer>,
}

pub fn moment(at: Instant) -> jiff::Timestamp {
    // From the clock as it stands now, so that a step of it does not carry over.
    timestamp(SystemTime::now() - at.elapsed())
}

impl Monitor {
    pub fn new(kernel: &Kernel, label: String, pid: u32, program: Program, stack: Stack) -> Self {
        let mut untraced = Untraced::default();
        untraced.set_stack(&stack);
        Self {
            counters: kernel.sample(Scope::new(&stack)),
            incident_log: IncidentLog::new(Arc::new(kernel.clone()), &label, stack, Some(pid)),
            traced: Traced::new(program.is_server && !program.is_postgres()),
            label,
            pid,
            program,
            untraced,
            own: OwnWrites::default(),
            throttled: None,
            holds: Holds::default(),
            group: Group::default(),
            io_limit: None,
            waited: Duration::ZERO,
            waiting_since: None,
            is_traced: false,
            untraced_stalls: Vec::new(),
            pending_stalls: PendingStalls::default(),
            next_mark: Instant::now() + MARK_EVERY,
            context: None,
            recent: VecDeque::new(),
            writers: Vec::new(),
        }
    }

    /// Its log has turned out to lie elsewhere.
    pub fn move_to(&mut self, kernel: &Kernel, stack: Stack) {
        self.untraced.set_stack(&stack);
        self.own.forget_the_device();
        self.counters = Sample { at: self.counters.at, ..kernel.sample(Scope::new(&stack)) };
        self.incident_log.move_to(stack);
    }

    pub fn look_up_limits(&mut self, kernel: &Kernel, mounts: &Mounts) {
        self.group.look_up(kernel, mounts, self.pid);
        let stack = &mut self.incident_log.stack;
        stack.limits = kernel.io_limits(&self.pid.to_string(), mounts, &stack.devices);
    }

    pub fn add(&mut self, call: Call, outcome: Outcome) {
        self.own.notice_call(&self.program, &call);
        match outcome {
            Ok(took) => self.traced.add(call, took),
            Err(errno) => self.traced.add_failure(call, errno),
        }
        if call.role.holds_commits() && self.program.is_postgres() {
            *self.own.actors.log_syncs.entry(call.file.pid).or_default() += 1;
        }
    }

    /// The age of the oldest call that commits wait for.
    fn time_in_call(&self) -> Duration {
        let began = self.waiting_since.filter(|_| !self.traced.syncs_in_background());
        began.map_or(Duration::ZERO, |at| at.elapsed())
    }

    /// Takes a sample of its threads.
    pub fn sample(&mut self, kernel: &Kernel, threads: &[&super::classify::Observation]) {
        let in_call = self.time_in_call();
        let log = self.is_traced.then_some((&mut self.traced.advance, in_call));
        if let Some(hold) = self.holds.sample(kernel, (self.pid, &self.program), threads, log) {
            let incident = self.holds.incident(&hold, &self.label);
            let incident = if incident.kind == IncidentKind::Held {
                incident
            } else {
                self.with_context(incident, &hold)
            };
            self.incident_log.record(incident, Seconds(0.0));
        }
        if self.program.is_postgres() {
            let device = self.incident_log.stack.devices.first().map(|it| it.name.as_str());
            self.own.actors.sample(kernel, threads, device, self.own.is_data_here);
        }
    }

    /// What is known of the log's device belongs to a hold only if that device made it.
    fn with_context(&self, stall: Incident, hold: &super::progress::Hold) -> Incident {
        let mut explained = self.incident_log.explained(&stall);
        if stall.device.is_some() && stall.device != explained.device {
            return stall;
        }
        let period = [hold.began, hold.until];
        explained.note(
            stall
                .circumstances
                .into_iter()
                .chain(self.circumstances(period, LimitEffects::default())),
        );
        Incident { own_writer: self.own.writer(period), ..explained }
    }

    /// `under_way` is `None` without a trace.
    pub fn tick(&mut self, kernel: &Kernel, under_way: Option<&[&Call]>, is_last: bool) {
        let now = Instant::now();
        let calls = under_way.unwrap_or_default();
        let of_commits = calls.iter().filter(|call| call.role.holds_commits());
        self.waiting_since = of_commits.map(|call| call.began).min();
        self.is_traced = under_way.is_some();
        if self.is_traced {
            self.holds.lulls.tick(now, &self.traced.advance, self.time_in_call());
        }
        for call in calls {
            self.own.notice_call(&self.program, call);
        }
        self.own.tick(kernel, &self.incident_log.stack, self.traced.log_syncs);
        let is_timed = under_way.is_some() && self.traced.log_syncs > 0;
        // A commit can also hang in its write, or wait for the journal. Then only the device shows
        // it.
        let is_silent =
            self.traced.synced.is_some_and(|at| (TICK..MAX_TIME_AFTER_SYNC).contains(&(now - at)));
        let is_followed = self.untraced.stalled_since().is_some();
        if !is_timed || is_silent || is_followed {
            let least = Seconds::from(MIN_UNTRACED_STALL)
                .max(stall_threshold(self.incident_log.usual_sync()));
            let ended = self.untraced.look(kernel, TICK, under_way.is_none() || is_timed);
            self.untraced_stalls.extend(ended.filter(|&(_, took)| Seconds::from(took) >= least));
        } else {
            self.untraced.pause();
        }
        // A second lasts as long as its stall, so that all that happened meanwhile is beside it.
        let is_stalled =
            self.stalled_since().is_some_and(|began| now - began >= MIN_UNTRACED_STALL);
        if is_last || (!is_stalled && now - self.counters.at >= SECOND) {
            self.end_second(kernel, is_timed, calls.iter().any(|call| !call.role.is_write()));
        }
        if is_last {
            self.pending_stalls.release(&mut self.incident_log, true);
        }
    }

    /// Whether commits waited for this long call, and the storage made it long.
    fn held_commits(&self, began: Instant, took: Duration) -> bool {
        !self.traced.syncs_in_background() && !self.holds.explains(began, took)
    }

    fn stalled_since(&self) -> Option<Instant> {
        self.waiting_since.into_iter().chain(self.untraced.stalled_since()).min()
    }

    fn end_second(&mut self, kernel: &Kernel, is_timed: bool, is_in_a_sync: bool) {
        let stack = &self.incident_log.stack;
        let earlier = std::mem::replace(&mut self.counters, kernel.sample(Scope::new(stack)));
        let traffic = self.counters.since(&earlier, stack);
        let at = moment(earlier.at);
        let second = self.traced.end_second(at, traffic.elapsed, is_in_a_sync);
        let at_the_device = self.untraced.second(at, stack, &traffic);
        // A stall is a part of the device's mean, and hardly of the trace's median.
        let usual = match is_timed {
            true => second.usual,
            false => at_the_device.filter(|_| self.untraced_stalls.is_empty()),
        };
        let waited = self.traced.advance.waited;
        let in_syncs = waited.saturating_sub(std::mem::replace(&mut self.waited, waited));
        let io_limit = io_limit_met(stack, &traffic, in_syncs.into()).cloned();
        let effects =
            LimitEffects { is_at_io_limit: io_limit.is_some(), ..self.group.second(kernel) };
        if let Some(limit) = io_limit {
            let earlier = self.io_limit.take().map_or(Seconds(0.0), |it| it.held_s);
            self.io_limit = Some(MetIoLimit { limit, held_s: (earlier + traffic.elapsed).tidy() });
        }
        self.own.notice_checkpoint(kernel, &self.program);
        let least = listing_threshold(self.incident_log.detector().present().or(usual)).duration();
        let long = second.long.into_iter().filter(|&(_, took)| took >= least);
        let mut stalls: Vec<_> = long.collect();
        // The trace has the better times.
        let longest = stalls.iter().map(|&(_, took)| took).max().unwrap_or_default();
        stalls
            .extend(self.untraced_stalls.drain(..).filter(|&(_, took)| took > longest + 2 * TICK));
        stalls.retain(|&(began, took)| self.held_commits(began, took));
        stalls.sort();
        for &(began, took) in &stalls {
            let stall = self.explained(began, took, effects, &traffic);
            self.pending_stalls.add(stall);
        }
        if let Some(usual) = usual {
            self.recent.push_back(usual);
            self.recent.drain(..self.recent.len().saturating_sub(60));
            let period = [earlier.at, self.counters.at];
            self.own.second(period, usual, effects.is_rereading || !stalls.is_empty());
            self.incident_log.current = self.circumstances(period, effects);
            self.incident_log.own_writer = self.own.writer(period);
            self.incident_log.second(at, traffic.elapsed, usual);
            self.incident_log.own_writer = None;
            self.incident_log.current.clear();
        }
        self.pending_stalls.release(&mut self.incident_log, false);
        if self.counters.at >= self.next_mark {
            self.mark();
        }
    }

    fn circumstances(&self, period: [Instant; 2], effects: LimitEffects) -> Vec<Circumstance> {
        let is_throttled = self.throttled.is_some_and(|at| at.elapsed() < THROTTLE_MEMORY);
        let of_limits = [
            is_throttled.then_some(Circumstance::DirtyThrottle),
            self.traced
                .made_a_segment
                .filter(|&at| at + TICK >= period[0])
                .map(|_| Circumstance::NewSegment),
            effects.stopped.map(Circumstance::CpuQuota),
            effects.is_rereading.then_some(Circumstance::MemoryLimit),
            effects.is_at_io_limit.then_some(Circumstance::AtIoLimit),
        ];
        self.own
            .circumstances(&self.program, period)
            .chain(of_limits.into_iter().flatten())
            .collect()
    }

    fn explained(
        &mut self,
        began: Instant,
        took: Duration,
        effects: LimitEffects,
        traffic: &Traffic,
    ) -> Incident {
        let seconds = Seconds::from(took).tidy();
        let ended = began + took;
        let context = self.context.take().filter(|(_, until)| Instant::now() < *until);
        let (context, until) = context.unwrap_or_else(|| {
            let asked = Incident { seconds: began.elapsed().into(), ..Incident::default() };
            let (context, rest) = cpu_budget::run(|| self.incident_log.explained(&asked));
            (context, Instant::now() + rest.max(TICK))
        });
        let mut stall = Incident {
            at: moment(began),
            seconds,
            own_writer: self.own.writer([began, ended]),
            ..context.clone()
        };
        self.context = Some((context, until));
        stall.note(self.circumstances([began, ended], effects));
        stall.note(
            self.own.write_history.stood_still(began, ended).then_some(Circumstance::Standstill),
        );
        let steal = traffic
            .cpu
            .map(|cpu| judge::analysis::steal::within(cpu.share(cpu.steal), traffic.elapsed));
        stall.note(
            steal.filter(|&steal| steal * 2.0 >= seconds).map(|it| Circumstance::Steal(it.tidy())),
        );
        stall
    }

    fn mark(&mut self) {
        let (others, rest) = cpu_budget::run(|| {
            self.incident_log.mark();
            self.incident_log.recent_writers()
        });
        self.next_mark = Instant::now() + rest.max(MARK_EVERY);
        self.own.others = others.iter().map(|writer| writer.bytes_per_s).sum();
        self.writers.extend(others);
        self.writers.sort_by(|a, b| b.bytes_per_s.total_cmp(&a.bytes_per_s));
        let mut seen = HashSet::new();
        self.writers.retain(|it| seen.insert(it.name.clone()) && seen.len() <= MAX_WRITERS);
    }

    pub fn target(&self, is_traced: bool) -> Target {
        let stack = &self.incident_log.stack;
        let usual = self.incident_log.usual_sync();
        let device = stack.devices.first().map(|device| device.name.clone());
        let least = stall_threshold(self.incident_log.detector().present())
            .duration()
            .max(MIN_UNTRACED_STALL);
        let hung = self.stalled_since().filter(|&began| self.held_commits(began, began.elapsed()));
        let hung = hung.map(|began| (began, began.elapsed())).filter(|it| it.1 >= least);
        // The search for other writers touches their files, which may hang too.
        let ongoing = hung.map(|(began, so_far)| Incident {
            at: moment(began),
            seconds: Seconds::from(so_far).tidy(),
            target: self.label.clone(),
            device: device.clone(),
            ongoing: true,
            own_writer: self.own.writer([began, began + so_far]),
            ..Incident::default()
        });
        let hung = hung.map(|(began, so_far)| (moment(began), so_far));
        let traced = self.traced.result(hung).filter(|_| is_traced);
        let (in_checkpoints, undisturbed) = self.own.periods();
        let pause = self.holds.lulls.longest_pause();
        let watched = Watched {
            pid: self.pid,
            engine: self.program.engine(),
            device,
            sync_us: usual,
            recent_sync_us: median(self.recent.iter().copied()).map(Quantity::tidy),
            shortest_stall_s: match &traced {
                Some(_) => Some(listing_threshold(usual).tidy()),
                None => (self.untraced.is_counted && !is_traced)
                    .then(|| Seconds::from(MIN_UNTRACED_STALL).max(stall_threshold(usual)).tidy()),
            },
            unsynced_s: self.traced.longest_unsynced().map(Quantity::tidy),
            syncs_in_background: self.traced.syncs_in_background(),
            blind_s: Some(Seconds::from(self.traced.blind).tidy()).filter(|it| it.0 > 0.0),
            unexplained_pause_s: pause.map(|it| Seconds::from(it.length()).tidy()),
            unexplained_pause_at: pause.map(|it| moment(it.began)),
            failed_calls: self.traced.failed.clone(),
            own_writer: self.own.actors.busiest.clone(),
            in_checkpoints,
            undisturbed,
            limits: self.group.describe().map(|it| Limits { io: self.io_limit.clone(), ..it }),
            writers: self.writers.clone(),
            ..Watched::default()
        };
        Target {
            label: self.label.clone(),
            stack: Some(stack.clone())
                .filter(|it| it.filesystem.is_some() || !it.devices.is_empty()),
            observation: Observation::Watched(watched),
            results: traced.or_else(|| self.untraced.result()).into_iter().collect(),
            incidents: self
                .incident_log
                .incidents()
                .into_iter()
                .chain(ongoing.or_else(|| self.holds.ongoing(&self.label)))
                .collect(),
            ..Target::default()
        }
    }
}
