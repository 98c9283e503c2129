//! Carries a plan out on the open targets.

use std::time::Duration;

use anyhow::{Result, bail};
use model::catalog::Class;
use model::report::{
    Bytes, Engine, FilesystemKind, Parameters, ProbeId, ProbeResult, Remark, Target,
};

use super::environment::Environment;
use super::follow_up::follow_ups;
use super::live_target::{LiveTarget, Side};
use super::measurements::{Interim, Measurements};
use super::plan::{Phase, Plan, Work};
use super::run::Run;
use super::{cache, controllers, cross, idle, load, profiles, rounds, soak, space, unbroken};
use crate::target::Kind;
use crate::worker::{Allowance, Reply, Request};

pub struct Session {
    live_targets: Vec<LiveTarget>,
    run: Run,
}

impl Session {
    pub fn new(live_targets: Vec<LiveTarget>, environment: Environment, allow_busy: bool) -> Self {
        Self {
            live_targets,
            run: Run {
                environment,
                parameters: Parameters::default(),
                allow_busy,
                notes: Vec::new(),
            },
        }
    }

    pub fn live_targets(&self) -> &[LiveTarget] {
        &self.live_targets
    }

    pub fn environment(&self) -> &Environment {
        &self.run.environment
    }

    /// A target's directory, or else its device, for work that is no probe.
    pub fn side(&mut self, index: usize) -> Option<&mut Side> {
        self.live_targets[index].sides().next()
    }

    pub(crate) fn set_parameters(&mut self, parameters: Parameters) {
        self.run.parameters = parameters;
    }

    /// Says something now, and keeps it for the report.
    pub fn note(&mut self, note: Remark) {
        self.run.note(note);
    }

    pub(crate) fn add_to_report(&mut self, note: Remark) {
        self.run.notes.push(note);
    }

    pub(crate) fn add_result(&mut self, index: usize, result: ProbeResult) {
        self.live_targets[index].target.results.push(result);
    }

    /// Ends a target's part; the others go on.
    pub fn fail(&mut self, index: usize, probe: Option<ProbeId>, reason: Remark) {
        if let Some(probe) = probe {
            return self.live_targets[index].fail(probe, reason, &self.run);
        }
        self.run.environment.progress.say(&reason.to_string());
        self.live_targets[index].failure = Some(reason);
    }

    /// A target's share of the free space, which others may draw on too.
    pub(crate) fn free_space(&self, live: &LiveTarget) -> Option<Bytes> {
        let Kind::Directory { free } = live.directory.as_ref()?.description.kind else {
            return None;
        };
        let shares = |other: &&LiveTarget| pool(other).is_some() && pool(other) == pool(live);
        Some(Bytes(free.0 / self.live_targets.iter().filter(shares).count().max(1) as u64))
    }

    /// Refuses a plan that does not fit, before any wait. Nothing is written yet.
    /// Returns the plan as it will run, with each target's engine.
    pub fn accept(&mut self, plan: &Plan) -> Result<Plan> {
        self.run.parameters = plan.parameters.clone();
        for live in &mut self.live_targets {
            let of_directory = live.engine_of_server().filter(|&engine| engine != Engine::Postgres);
            live.target.own_mut().engine = plan.parameters.engine.or(of_directory);
        }
        // Targets are compared by the same commits, so one data directory sets the engine of all.
        let found = self.live_targets.iter().find_map(|live| live.target.engine());
        for live in &mut self.live_targets {
            live.target.own_mut().engine = live.target.engine().or(found);
        }
        let plan =
            plan.with_engines(self.live_targets.iter().filter_map(|live| live.target.engine()))?;
        self.live_targets.iter().try_for_each(|live| profiles::refuse_if_unfit(&plan, live))?;
        let allowances = self.allowances(&plan)?;
        if plan.parameters.load.is_some() {
            self.refuse_if_unfit_for_load()?;
        }
        self.claim_devices(allowances)?;
        Ok(plan)
    }

    /// Refuses a device that holds anybody's data where the run would write.
    fn claim_devices(&mut self, allowances: Vec<Allowance>) -> Result<()> {
        for (side, allowance) in
            self.live_targets.iter_mut().flat_map(LiveTarget::sides).zip(allowances)
        {
            if matches!(side.description.kind, Kind::Device { writable: true, .. }) {
                let doing = format!(
                    "reading {} of {} before any write",
                    Bytes(allowance.data),
                    side.path.display()
                );
                self.run.environment.progress.doing(&doing);
                if let Reply::Refused(reason) | Reply::Failed(reason) =
                    side.worker.ask(&Request::Claim(allowance.data), &doing)
                {
                    bail!(reason);
                }
            }
        }
        Ok(())
    }

    fn refuse_if_unfit_for_load(&mut self) -> Result<()> {
        if let Some(live) =
            self.live_targets.iter().find(|live| live.directory.is_none() && live.failure.is_none())
        {
            bail!(
                "{} is a block device, and a load needs a filesystem; name a directory on it",
                live.target.label
            );
        }
        if self.run.parameters.gentle {
            bail!("a load saturates the storage, so it cannot be gentle; leave --gentle out");
        }
        match self.why_busy() {
            Some(reason) if !self.run.allow_busy => bail!(
                "{reason}, and a load would saturate it; use `fsyncprobe run`, which turns \
                 gentle, or add --allow-busy"
            ),
            Some(_) | None => Ok(()),
        }
    }

    /// For each directory and device, in their order.
    fn allowances(&self, plan: &Plan) -> Result<Vec<Allowance>> {
        let sides = self.live_targets.iter().flat_map(|live| {
            live.directory.iter().chain(&live.device).map(move |side| (live, side))
        });
        let allowance = |(live, side): (&LiveTarget, &Side)| {
            let path = side.path.to_string_lossy();
            match side.description.kind {
                Kind::Directory { .. } => {
                    space::allowance(plan, &path, self.free_space(live).unwrap_or_default())
                }
                Kind::Device { size, writable: true, .. } => {
                    space::device_allowance(plan, &path, size)
                }
                Kind::Device { writable: false, .. } => Ok(Allowance::default()),
            }
        };
        sides.map(allowance).collect()
    }

    /// Makes every target's checks again, and has its worker repeat them from now on.
    pub(crate) fn check_again(&mut self) -> Result<()> {
        for live in self.live_targets.iter_mut().filter(|live| live.failure.is_none()) {
            for side in live.directory.iter_mut().chain(&mut live.device) {
                match side.worker.ask(&Request::Refresh, "checking the target") {
                    Reply::Opened(description) => side.description = *description,
                    Reply::Failed(reason) => live.failure = Some(reason),
                    Reply::Refused(reason) => bail!(reason),
                    other => bail!("the worker answered {other:?}"),
                }
            }
            let servers: Vec<_> =
                live.sides().map(|side| side.description.server.clone()).collect();
            for server in servers {
                live.note_server(server);
            }
        }
        Ok(())
    }

    /// Looks at the devices, and leaves the consequence to the caller: the run never turns gentle.
    pub(crate) fn why_busy(&mut self) -> Option<Remark> {
        idle::first_look(&mut self.live_targets, &self.run);
        self.live_targets.iter().find_map(LiveTarget::why_busy)
    }

    /// Lets the workers write, if all targets still pass their checks.
    fn begin(&mut self, plan: &Plan) -> Result<()> {
        self.check_again()?;
        idle::turn_gentle_if_busy(&self.live_targets, &mut self.run);
        let mut allowances = self.allowances(plan)?.into_iter();
        for live in &mut self.live_targets {
            let mut failure = live.failure.take();
            for (side, allowance) in live.sides().zip(&mut allowances) {
                let reply =
                    side.worker.ask(&Request::Begin(allowance), "making the scratch directory");
                if let Reply::Refused(reason) = reply {
                    bail!("{reason}; name a directory that can be written");
                } else if let Reply::Failed(reason) = reply {
                    failure.get_or_insert(reason);
                }
            }
            if let Some((reason, step)) =
                failure.zip(plan.steps().find(|step| step.probe.class != Class::Integrity))
            {
                live.fail(step.probe.id, reason, &self.run);
            }
        }
        Ok(())
    }

    /// An error is a refusal.
    pub fn measure(&mut self, plan: &Plan, interim: Interim) -> Result<()> {
        if let Some(start) = self.run.parameters.start_at {
            self.run.environment.progress.say(&format!("waiting until {start}"));
        }
        // A server that is idle now may be busy at a late start.
        self.wait_for_start(idle::MAX_IDLE_CHECK);
        idle::first_look(&mut self.live_targets, &self.run);
        idle::turn_gentle_if_busy(&self.live_targets, &mut self.run);
        let Parameters { gentle, ask_controller, .. } = self.run.parameters;
        let is_busy = gentle || self.live_targets.iter().any(|live| live.why_busy().is_some());
        self.run.environment.progress.doing("asking the RAID controllers");
        let targets = self.live_targets.iter_mut().map(|live| &mut live.target);
        controllers::ask(targets, &*self.run.environment.host, is_busy, ask_controller);
        self.wait_for_start(Duration::ZERO);
        if !self.run.is_interrupted() {
            self.begin(plan)?;
        }
        if self.run.parameters.start_at.is_some() {
            idle::look_between_rounds(&mut self.live_targets, &mut self.run);
        }
        let (main, last) = plan.phases.split_at(plan.phases.len() - usize::from(plan.reads_back()));
        self.run_phases(main, interim);
        idle::turn_gentle_if_busy(&self.live_targets, &mut self.run);
        if plan.follows_up && self.run.can_continue(&self.live_targets) {
            self.follow_up(plan, interim);
        }
        self.run_phases(last, interim);
        for live in &mut self.live_targets {
            let reason = match (&live.failure, self.run.is_interrupted()) {
                (Some(_), _) => Remark::EarlierFailure,
                (None, true) => Remark::Interrupted,
                (None, false) => continue,
            };
            let unreached: Vec<_> = plan
                .steps()
                .filter(|step| live.takes(step) && step.probe.id != ProbeId::LoadMixed)
                .collect();
            for step in unreached {
                live.skip(step.probe.id, reason.clone());
            }
        }
        Ok(())
    }

    fn follow_up(&mut self, plan: &Plan, interim: Interim) {
        let (phases, reasons) = follow_ups(plan, &self.snapshot(), self.run.parameters.gentle);
        for reason in reasons {
            self.run.note(reason);
        }
        self.run_phases(&phases, interim);
        for phase in &phases {
            let live = &mut self.live_targets[phase.only.unwrap_or_default()];
            phase.steps().iter().for_each(|step| live.tally(step.probe.id).follow_up = true);
        }
    }

    fn wait_for_start(&self, early: Duration) {
        let Environment { clock, progress, .. } = &self.run.environment;
        if let Some(start) = self.run.parameters.start_at {
            let wait =
                Duration::try_from(start.duration_since(clock.time_of_day())).unwrap_or_default();
            progress.expect(wait);
            clock.rest(wait.saturating_sub(early));
        }
    }

    fn run_phases(&mut self, phases: &[Phase], interim: Interim) {
        let Self { live_targets, run } = self;
        for (done, phase) in phases.iter().enumerate() {
            if !run.can_continue(live_targets) {
                return;
            }
            run.environment.progress.expect(
                phases[done..].iter().map(|phase| phase.expected(live_targets.len() as u32)).sum(),
            );
            let chosen =
                phase.only.map_or_else(|| (0..live_targets.len()).collect(), |only| vec![only]);
            match &phase.work {
                Work::Rounds(plan) => rounds::measure(plan, live_targets, &chosen, run),
                Work::Unbroken(steps) => unbroken::measure(steps, live_targets, &chosen, run),
                Work::Discard => live_targets.iter_mut().for_each(|live| discard(live, run)),
                Work::Depths(step) => {
                    for live in &mut *live_targets {
                        profiles::by_depth(step, live, run);
                    }
                }
                Work::Verify(step) => {
                    for live in &mut *live_targets {
                        profiles::verify(step, live, run);
                    }
                }
                Work::Cross => cross::measure(live_targets, run),
                Work::PastCache { cache, steps } => live_targets
                    .iter_mut()
                    .for_each(|live| cache::measure_past(*cache, steps, live, run)),
                Work::Load(_) => load::measure(live_targets, run, interim),
                Work::Soak(step) => {
                    let before = &phases[..done];
                    if before.iter().all(|it| !matches!(it.work, Work::Soak(_))) {
                        soak::wait_for_other_hosts(step, before, live_targets, run);
                        if run.parameters.failover.is_some() {
                            run.environment
                                .progress
                                .say("the soak begins, so a failover now counts");
                        }
                    }
                    soak::measure(step, live_targets, run, interim);
                }
            }
        }
    }

    pub fn snapshot(&self) -> Vec<Target> {
        self.live_targets.iter().map(LiveTarget::snapshot).collect()
    }

    /// Removes the scratch space, and names whatever could not be removed.
    pub fn close(mut self) -> Measurements {
        let environment = self.run.environment.clone();
        environment.progress.doing("cleaning up");
        let sides = self.live_targets.iter_mut().flat_map(LiveTarget::sides);
        let leftovers: Vec<_> = sides.filter_map(|side| side.worker.close()).collect();
        environment.progress.finish();
        for path in &leftovers {
            self.run.note(Remark::LeftBehind(path.to_string_lossy().into()));
        }
        let mut targets = self.snapshot();
        for (target, live) in targets.iter_mut().zip(&self.live_targets) {
            let is_measured = !target.results.is_empty();
            target
                .stack
                .iter_mut()
                .chain(&mut target.device_stack)
                .filter(|_| is_measured)
                .for_each(|stack| environment.host.update_health(stack));
            if let Some(failure) = &live.failure
                && !target.has_failed()
            {
                self.run
                    .notes
                    .push(Remark::About((&target.label).into(), Box::new(failure.clone())));
            }
        }
        if environment.clock.was_suspended() {
            self.run.notes.push(Remark::Suspended);
        }
        let has_failed = self.live_targets.iter().any(|live| live.failure.is_some());
        let complete = !self.run.is_interrupted() && leftovers.is_empty() && !has_failed;
        Measurements { targets, parameters: self.run.parameters, notes: self.run.notes, complete }
    }
}

/// What a directory's free space belongs to. Bind mounts, subvolumes and ZFS
/// datasets have mount points of their own.
fn pool(live: &LiveTarget) -> Option<&str> {
    let stack = &live.directory.as_ref()?.description.stack;
    let filesystem = stack.filesystem.as_ref()?.effective();
    match (stack.devices.first(), &filesystem.source) {
        (Some(device), _) => Some(&device.name),
        (None, Some(dataset)) if filesystem.kind == FilesystemKind::Zfs => {
            dataset.split('/').next()
        }
        (None, _) => Some(&filesystem.mount_point),
    }
}

fn discard(live: &mut LiveTarget, run: &Run) {
    if live.failure.is_some() {
        return;
    }
    let replies: Vec<_> =
        live.sides().map(|side| side.worker.ask(&Request::Discard, "removing a file")).collect();
    if let Some(Reply::Failed(reason)) =
        replies.into_iter().find(|reply| matches!(reply, Reply::Failed(_)))
    {
        live.fail(ProbeId::BulkDirect, reason, run);
    }
}
