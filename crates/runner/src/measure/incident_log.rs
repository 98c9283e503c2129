//! Keeps the incidents of one stack, each with what else was true then.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;

use host::sample::{Sample, Scope};
use host::writers::WriteCounts;
use jiff::Timestamp;
use judge::analysis::incidents::{BoundedLog, Change, SlowdownDetector};
use judge::analysis::{limits, peers, stall};
use model::report::{
    ByteRate, Bytes, Circumstance, Count, DeviceWork, Figure, Incident, KernelLine, LimitKind,
    List, Micros, OwnWriter, PathState, Quantity, Seconds, Stack, Trouble, Writer,
};

use super::environment::Host;

/// A stall that begins this soon after another is a part of it.
const ONE_STALL: Seconds = Seconds(0.15);
/// A limit is named from this share of it.
const MIN_SHARE_OF_LIMIT: f64 = 0.8;
/// Kernel messages from this long before an incident belong to it.
const MESSAGE_LEAD_TIME: Seconds = Seconds(3.0);
/// Writes that no process can be named for are mentioned from this size, at this many times the
/// usual rate.
const MIN_SURGE: Bytes = Bytes::mib(8);
pub const SURGE_FACTOR: f64 = 3.0;
const MAX_MESSAGE_LENGTH: usize = 160;

/// How things stood at one moment.
struct Mark {
    counters: Sample,
    written: WriteCounts,
    paths: Vec<PathState>,
    fingerprint: Option<String>,
    own_bytes: Bytes,
}

pub struct IncidentLog {
    host: Arc<dyn Host>,
    label: String,
    pub stack: Stack,
    pub server: Option<u32>,
    /// The last two, earliest first: an incident may begin just after one.
    marks: VecDeque<Mark>,
    /// What the device took before them, apart from our own writes, and in how long.
    earlier: (Bytes, Seconds),
    /// What our own probes have written.
    pub own_bytes: Bytes,
    /// What the caller knows to be going on.
    pub current: Vec<Circumstance>,
    pub own_writer: Option<OwnWriter>,
    /// As they were at the start, or after the last incident.
    link_errors: Cell<u64>,
    log: BoundedLog,
    detector: SlowdownDetector,
}

impl IncidentLog {
    pub fn new(host: Arc<dyn Host>, label: &str, stack: Stack, server: Option<u32>) -> Self {
        let (marks, earlier, own_bytes, current, log, detector) = Default::default();
        let mut incident_log = Self {
            link_errors: host.link_errors(&stack).into(),
            host,
            label: label.into(),
            stack,
            server,
            marks,
            earlier,
            own_bytes,
            current,
            own_writer: None,
            log,
            detector,
        };
        incident_log.mark();
        incident_log
    }

    pub(crate) fn move_to(&mut self, stack: Stack) {
        (self.stack, self.earlier) = (stack, Default::default());
        self.link_errors.set(self.host.link_errors(&self.stack));
        self.marks.clear();
        self.mark();
    }

    fn now(&self) -> Mark {
        let fingerprint = self.host.path_fingerprint(&self.stack);
        let unchanged =
            self.marks.back().filter(|it| fingerprint.is_some() && it.fingerprint == fingerprint);
        Mark {
            counters: self.host.sample(Scope::new(&self.stack)),
            written: self.host.write_counts(),
            paths: unchanged.map_or_else(|| self.paths(), |it| it.paths.clone()),
            fingerprint,
            own_bytes: self.own_bytes,
        }
    }

    /// Called every few seconds, so that only what was recent is put beside an incident.
    pub fn mark(&mut self) {
        self.marks.push_back(self.now());
        if self.marks.len() > 2 {
            let (bytes, seconds) = self.taken([&self.marks[0], &self.marks[1]]);
            self.earlier = (self.earlier.0 + bytes, self.earlier.1 + seconds);
            self.marks.pop_front();
        }
    }

    fn paths(&self) -> Vec<PathState> {
        let has_paths = self.stack.devices.len() > 1
            || self.stack.devices.iter().any(|device| device.state.is_some());
        let devices = if has_paths { self.host.devices_now(&self.stack) } else { Vec::new() };
        let states = devices.into_iter().map(|device| {
            let troubles: Vec<_> =
                device.trouble.into_iter().map(Trouble::without_progress).collect();
            match (troubles.is_empty(), device.access_state) {
                (true, Some(state)) => PathState::Access(device.name.into(), state.into()),
                (true, None) => PathState::Fine(device.name.into()),
                (false, _) => PathState::Troubled(device.name.into(), List(troubles)),
            }
        });
        states.collect()
    }

    fn work(&self, [then, now]: [&Mark; 2]) -> DeviceWork {
        now.counters.since(&then.counters, &self.stack).per_op(1).unwrap_or_default()
    }

    /// The bytes that the device took from others, and in how long.
    fn taken(&self, [then, now]: [&Mark; 2]) -> (Bytes, Seconds) {
        let all = self.work([then, now]).bytes_per_op.unwrap_or_default() as u64;
        let bytes = Bytes(all.saturating_sub((now.own_bytes - then.own_bytes).0));
        (bytes, (now.counters.at - then.counters.at).into())
    }

    /// The kernel writes a file back after its writer has ended, and then no process can be named.
    fn surge(&self, marks: [&Mark; 2]) -> Option<Circumstance> {
        let (bytes, seconds) = self.taken(marks);
        let (usual_bytes, usual_seconds) = self.earlier;
        let is_surge = bytes >= MIN_SURGE
            && usual_seconds > Seconds(0.0)
            && bytes / seconds >= usual_bytes / usual_seconds * SURGE_FACTOR;
        is_surge.then_some(Circumstance::Surge(bytes))
    }

    /// The server itself, and the others.
    fn writers(&self, [then, now]: [&Mark; 2]) -> (Vec<Writer>, Vec<Writer>) {
        let (taken, _) = self.taken([then, now]);
        let writers =
            self.host.writers([&then.written, &now.written], &self.stack, taken, self.server);
        writers.into_iter().partition(|writer| writer.own_server)
    }

    /// The others that wrote here between the last two marks.
    pub(crate) fn recent_writers(&self) -> Vec<Writer> {
        self.marks
            .front()
            .zip(self.marks.get(1))
            .map(|(then, now)| self.writers([then, now]).1)
            .unwrap_or_default()
    }

    /// It reads every process's counts.
    pub fn explained(&self, incident: &Incident) -> Incident {
        let now = self.now();
        let then = &self.marks[0];
        let work = self.work([then, &now]);
        let seconds = (now.counters.at - then.counters.at).as_secs_f64();
        let changed: Vec<_> =
            now.paths.iter().filter(|state| !then.paths.contains(state)).cloned().collect();
        let paths = match changed[..] {
            [] => (now.paths.len() < then.paths.len()).then_some(Circumstance::PathGone),
            _ => Some(Circumstance::Paths(List(changed))),
        };
        let log = self.host.kernel_log(&self.stack);
        let is_recent = |age: Seconds| age <= incident.seconds + MESSAGE_LEAD_TIME;
        let message = log.iter().rfind(|line| line.trouble && line.age_s.is_some_and(is_recent));
        let limit = self.stack.limits.iter().find(|limit| {
            let used = match limit.kind {
                LimitKind::Wbps => work.bytes_per_op,
                LimitKind::Wiops => work.writes_per_op,
                LimitKind::Rbps | LimitKind::Riops => None,
            };
            used.is_some_and(|used| used / seconds >= limit.per_s as f64 * MIN_SHARE_OF_LIMIT)
        });
        let (own, writers) = self.writers([then, &now]);
        let surge = self.surge([then, &now]).filter(|_| writers.is_empty());
        let taken = self.taken([then, &now]).0.0 as f64;
        let own = own.first().filter(|own| own.bytes_per_s.0 * seconds >= taken / 2.0);
        // Short stalls may come many times a second.
        let link_errors =
            (incident.seconds >= stall::MIN_STALL).then(|| self.host.link_errors(&self.stack));
        let new_errors = link_errors.map(|now| now.saturating_sub(self.link_errors.replace(now)));
        let circumstances = [
            new_errors.filter(|&count| count > 0).map(Circumstance::LinkErrors),
            surge.map(|it| own.map_or(it, |own| Circumstance::OwnWrites(own.bytes_per_s))),
            paths,
            work.over_limit
                .filter(|over| {
                    over.seconds
                        >= incident.seconds.min(Seconds(seconds)) * limits::NOTICEABLE_SHARE.0
                })
                .map(|over| Circumstance::OverLimit(over.limit, over.seconds)),
            message.map(|line| {
                Circumstance::Logged(KernelLine(format!("{:.MAX_MESSAGE_LENGTH$}", line.text)))
            }),
            limit.map(|limit| match (limit.kind, limit.per_s as f64, (&limit.device).into()) {
                (LimitKind::Wbps, rate, device) => {
                    Circumstance::BandwidthLimit(ByteRate(rate), device)
                }
                (_, count, device) => {
                    Circumstance::IopsLimit(Figure(Count(count).to_string()), device)
                }
            }),
            peers::busiest_member(&self.stack, &work)
                .map(|member| Circumstance::SlowMember((&member.name).into())),
        ];
        let mut incident = Incident {
            target: self.label.clone(),
            device: self.stack.devices.first().map(|device| device.name.clone()),
            writers,
            circumstances: circumstances.into_iter().flatten().collect(),
            own_writer: self.own_writer.clone(),
            ..*incident
        };
        incident.note(self.current.iter().cloned());
        incident
    }

    /// Records a stall that has ended.
    pub fn stall(&mut self, at: Timestamp, seconds: Seconds) {
        let incident = Incident { at, seconds: seconds.tidy(), ..Incident::default() };
        self.record(self.explained(&incident), ONE_STALL);
    }

    /// A stall that begins within `gap` of the end of the last one is a part of it.
    pub fn record(&mut self, stall: Incident, gap: Seconds) {
        let since = |earlier: &Incident| Seconds(stall.at.duration_since(earlier.at).as_secs_f64());
        match self.log.last() {
            Some(last)
                if last.kind == stall.kind
                    && since(last) < last.seconds + gap
                    && since(last) + stall.seconds > Seconds(0.0) =>
            {
                let start = since(last);
                let end = since(last) + stall.seconds;
                last.seconds = (end.max(last.seconds) - start.min(Seconds(0.0))).tidy();
                last.at = last.at.min(stall.at);
            }
            Some(_) | None => self.log.add(stall),
        }
    }

    /// What a sync took in a stretch of about a second, apart from its stalls.
    pub fn second(&mut self, at: Timestamp, length: Seconds, sync: Micros) {
        match self.detector.add(at, length, sync) {
            Some(Change::Began) => {
                self.detector.slowdown =
                    self.detector.slowdown.take().map(|slowdown| self.explained(&slowdown));
            }
            Some(Change::Ended(incident)) => self.log.add(*incident),
            None => {}
        }
    }

    pub(crate) fn usual_sync(&self) -> Option<Micros> {
        self.detector.usual().map(Quantity::tidy)
    }

    pub fn detector(&self) -> &SlowdownDetector {
        &self.detector
    }

    pub fn incidents(&self) -> Vec<Incident> {
        self.log.all().iter().chain(&self.detector.slowdown).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use host::Kernel;

    /// A kernel's files with the disk 8:0 in them, and that disk's directory.
    fn one_disk() -> (tempfile::TempDir, std::path::PathBuf) {
        let root = tempfile::tempdir().unwrap();
        let disk = root.path().join("sys/class/block/sda");
        let numbers = root.path().join("sys/dev/block");
        for directory in [&disk.join("device"), &numbers] {
            std::fs::create_dir_all(directory).unwrap();
        }
        std::os::unix::fs::symlink(&disk, numbers.join("8:0")).unwrap();
        std::fs::write(disk.join("dev"), "8:0").unwrap();
        (root, disk)
    }

    #[test]
    fn a_surge_of_writes_is_mentioned_although_its_writer_has_ended() {
        let (root, disk) = one_disk();
        let written = |mib: u64| {
            let line = format!("0 0 0 0 {mib} 0 {} {mib} 0 {mib} {mib}", mib * 2048);
            std::fs::write(disk.join("stat"), line).unwrap();
        };
        written(1);
        let kernel = Kernel::under(root.path());
        let mut incident_log =
            IncidentLog::new(Arc::new(kernel.clone()), "a", kernel.stack_of_device("8:0"), None);
        (0..2).for_each(|_| incident_log.mark());
        let beside_a_stall = |mib| {
            written(mib);
            incident_log.explained(&Incident::default()).circumstances
        };
        assert_eq!(beside_a_stall(3), []);
        assert!(
            matches!(&beside_a_stall(101)[..], [Circumstance::Surge(bytes)] if bytes.0 >> 20 == 100)
        );
    }

    #[test]
    fn only_a_recent_path_change_is_put_beside_a_stall() {
        let (root, disk) = one_disk();
        let set = |state| std::fs::write(disk.join("device/state"), state).unwrap();
        set("offline");
        let kernel = Kernel::under(root.path());
        let mut incident_log =
            IncidentLog::new(Arc::new(kernel.clone()), "a", kernel.stack_of_device("8:0"), None);
        let at = |second| Timestamp::from_second(second).unwrap();
        incident_log.stall(at(0), Seconds(2.0));
        set("running");
        incident_log.stall(at(10), Seconds(2.0));
        (0..2).for_each(|_| incident_log.mark());
        incident_log.stall(at(12), Seconds(1.0));
        incident_log.stall(at(20), Seconds(1.0));
        let seen = incident_log
            .incidents()
            .into_iter()
            .map(|it| (it.seconds.0, it.path_change().cloned()));
        let fine = Circumstance::Paths(List(vec![PathState::Fine("sda".into())]));
        assert_eq!(seen.collect::<Vec<_>>(), [(2.0, None), (3.0, Some(fine)), (1.0, None)]);
    }
}
