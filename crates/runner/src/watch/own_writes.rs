//! When a server's own writes keep the device of its log busy, and whose they are.

use std::time::{Duration, Instant};

use host::Kernel;
use host::sample::{Sample, Scope};
use judge::analysis::own_load::HEAVY_WRITE_RATE;
use model::report::{
    Actor, ByteRate, Bytes, Circumstance, Engine, Micros, OwnWriter, Quantity, Seconds, Stack,
    SyncPeriod,
};

use super::actors::Actors;
use super::calls::{Call, Program, Role};
use super::write_history::WriteHistory;
use crate::measure::SURGE_FACTOR;

/// The device goes on with a checkpoint's writes after the server has made them.
const WRITEBACK_TIME: Duration = Duration::from_secs(5);
const WRITE_LEAD_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct OwnWrites {
    /// Its data shares a disk with its log.
    pub is_data_here: bool,
    /// What other programs wrote there lately.
    pub others: ByteRate,
    pub write_history: WriteHistory,
    pub actors: Actors,
    checkpointer: Option<Sample>,
    /// When a checkpoint last wrote or synced, and when it last synced.
    checkpointed: Option<Instant>,
    checkpoint_synced: Option<Instant>,
    /// Each holds sums, weighted by time.
    in_checkpoints: SyncPeriod,
    undisturbed: SyncPeriod,
}

impl OwnWrites {
    pub fn forget_the_device(&mut self) {
        self.write_history = WriteHistory::default();
    }

    pub fn tick(&mut self, kernel: &Kernel, stack: &Stack, syncs: u64) {
        if let Some(device) =
            stack.devices.first().and_then(|top| kernel.write_progress(&top.name, false))
        {
            self.write_history.add(Instant::now(), device, syncs);
        }
    }

    /// For a call that is under way, or has just ended. InnoDB has no checkpointer, and shows its
    /// page flushing by the syncs of its data.
    pub fn notice_call(&mut self, program: &Program, call: &Call) {
        let is_flusher = program.checkpointer == Some(call.file.pid)
            || program.engine().is_some_and(Engine::has_innodb);
        if call.role == Role::DataSync && is_flusher {
            self.checkpoint_synced = Some(Instant::now());
        }
    }

    pub fn notice_checkpoint(&mut self, kernel: &Kernel, program: &Program) {
        let none = Stack::default();
        let now = program
            .checkpointer
            .map(|pid| kernel.sample(Scope { processes: &[pid], ..Scope::new(&none) }));
        let change =
            now.as_ref().zip(self.checkpointer.as_ref()).map(|(now, then)| now.since(then, &none));
        let has_written = change
            .and_then(|it| it.process)
            .is_some_and(|io| Bytes(io.write_bytes) >= Bytes::kib(256));
        let signs = [self.checkpointed, has_written.then(Instant::now), self.checkpoint_synced];
        (self.checkpointer, self.checkpointed) = (now, signs.into_iter().flatten().max());
    }

    fn is_in_checkpoint(&self, from: Instant) -> bool {
        self.checkpointed.is_some_and(|at| at + WRITEBACK_TIME >= from)
    }

    /// What the device took in bulk, if that was heavy, and not mostly other programs'.
    fn own_bulk(&self, [from, until]: [Instant; 2]) -> Option<ByteRate> {
        // A cache takes writes at once, and the flush after them pays.
        let starts = [Some(from), from.checked_sub(WRITE_LEAD_TIME)].into_iter().flatten();
        let bulk =
            starts.filter_map(|from| self.write_history.bulk(from, until)).reduce(Quantity::max)?;
        (self.others * 2.0 < bulk && bulk >= HEAVY_WRITE_RATE).then(|| bulk.tidy())
    }

    /// Whoever wrote just then, or else whoever left the pages that the kernel now writes back.
    pub fn writer(&self, period: [Instant; 2]) -> Option<OwnWriter> {
        self.own_bulk(period)?;
        let lately = self.actors.main_writer(period[0].checked_sub(WRITE_LEAD_TIME));
        lately
            .or_else(|| self.actors.main_writer(period[0].checked_sub(WRITEBACK_TIME)))
            .or_else(|| self.actors.main_writer(None).filter(|_| !self.is_in_checkpoint(period[0])))
    }

    /// The rate of a checkpoint that made the device's bulk writes.
    fn checkpoint_circumstance(&self, period: [Instant; 2]) -> Option<ByteRate> {
        // Its syncs write whatever others have left.
        let has_synced = self.checkpoint_synced.is_some_and(|at| at >= period[0]);
        let is_another =
            !has_synced && self.writer(period).is_some_and(|it| it.actor != Actor::Checkpointer);
        self.own_bulk(period)
            .filter(|_| self.is_data_here && self.is_in_checkpoint(period[0]) && !is_another)
    }

    /// Bulk writes of nobody that was seen. Autovacuum, for one, may only make WAL, which the
    /// other processes write for it.
    fn surge(&self, period @ [from, until]: [Instant; 2]) -> Option<Bytes> {
        let usual = self.periods().1?.bulk_bytes_per_s;
        let rate = self.write_history.bulk(from, until)?;
        let is_surge = rate >= HEAVY_WRITE_RATE.max(usual * SURGE_FACTOR);
        (is_surge && self.own_bulk(period).is_some() && self.writer(period).is_none())
            .then(|| Bytes((rate.0 * (until - from).as_secs_f64()) as u64))
    }

    pub fn circumstances(
        &self,
        program: &Program,
        period: [Instant; 2],
    ) -> impl Iterator<Item = Circumstance> {
        let rate = self.checkpoint_circumstance(period);
        // InnoDB flushes a few pages all the time.
        let is_news = rate.is_some() || (program.is_postgres() && self.is_in_checkpoint(period[0]));
        rate.map(Circumstance::OwnWrites).into_iter().chain(if is_news {
            Some(Circumstance::Checkpoint)
        } else {
            self.surge(period).map(Circumstance::Surge)
        })
    }

    pub fn second(&mut self, period: [Instant; 2], usual: Micros, is_disturbed: bool) {
        let seconds = Seconds::from(period[1] - period[0]);
        let rate = self.checkpoint_circumstance(period);
        let writer = self.writer(period);
        let is_disturbed = is_disturbed || writer.is_some();
        self.actors.busiest =
            self.actors.busiest.take().into_iter().chain(writer).max_by_key(|it| it.bytes);
        let spell = match rate {
            Some(_) => &mut self.in_checkpoints,
            None if is_disturbed => return,
            None => &mut self.undisturbed,
        };
        let bulk = self.write_history.bulk(period[0], period[1]).unwrap_or_default();
        spell.seconds += seconds;
        spell.sync_us += usual * seconds.0;
        spell.bulk_bytes_per_s += bulk * seconds.0;
    }

    /// In its checkpoints, and undisturbed.
    pub fn periods(&self) -> (Option<SyncPeriod>, Option<SyncPeriod>) {
        let mean = |SyncPeriod { seconds, sync_us, bulk_bytes_per_s }| {
            (seconds.0 > 0.0).then(|| SyncPeriod {
                seconds: seconds.tidy(),
                sync_us: (sync_us / seconds.0).tidy(),
                bulk_bytes_per_s: (bulk_bytes_per_s / seconds.0).tidy(),
            })
        };
        (mean(self.in_checkpoints), mean(self.undisturbed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use host::sample::WriteProgress;

    #[test]
    fn bulk_writes_of_nobody_are_a_surge_unless_they_are_usual() {
        let during_a_stall = |usual: f64, taken: Bytes| {
            let calm = SyncPeriod {
                seconds: Seconds(1.0),
                bulk_bytes_per_s: ByteRate(usual),
                ..SyncPeriod::default()
            };
            let mut own = OwnWrites { undisturbed: calm, ..OwnWrites::default() };
            let period = [Duration::ZERO, Duration::from_millis(125)].map(|it| Instant::now() + it);
            for (at, bytes) in period.into_iter().zip([Bytes(0), taken]) {
                let device = WriteProgress { ended: 0, bytes, discards: None, is_waiting: false };
                own.write_history.add(at, device, 0);
            }
            own.circumstances(&Program::default(), period).collect::<Vec<_>>()
        };
        assert!(matches!(during_a_stall(0.0, Bytes::mib(4))[..], [Circumstance::Surge(_)]));
        assert_eq!(during_a_stall(30e6, Bytes::mib(4)), []);
        assert_eq!(during_a_stall(0.0, Bytes::kib(64)), []);
    }
}
