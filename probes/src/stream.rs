//! Uncached reads and writes, in one stream or several.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::control::{Limit, Run};
use crate::data::Buffer;
use crate::error::{During, Result};
use crate::recorder::{Recorder, Sample};
use crate::workspace::{Area, Bulk, Workspace};
use crate::{Control, MIB, PAGE, sys};

/// Reads and scattered writes need written blocks: a hole costs nothing.
const SEED_BYTES: u64 = 32 * MIB;
const SEED_TIME: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stream {
    /// 1 MiB writes, each to the next block.
    Write,
    /// The same, and a flush that counts.
    WriteAndFlush,
    WriteZeros,
    /// 8 kB writes, scattered over what is written.
    WriteRandom,
    /// 1 MiB reads, in order.
    Read,
    /// 8 kB reads, scattered.
    ReadRandom,
}

impl Stream {
    fn block(self) -> u64 {
        match self {
            Self::WriteRandom | Self::ReadRandom => PAGE,
            _ => MIB,
        }
    }

    fn extends(self) -> bool {
        matches!(self, Self::Write | Self::WriteAndFlush | Self::WriteZeros)
    }

    pub(crate) fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::ReadRandom)
    }
}

/// The area for this stream, with data in it if the stream needs some.
pub(crate) fn prepare<'a>(
    workspace: &'a mut Workspace,
    stream: Stream,
    control: &Control,
) -> Result<&'a mut Area> {
    let area = workspace.area(match stream {
        Stream::WriteZeros => Bulk::Zeros,
        _ => Bulk::Data,
    })?;
    if !stream.extends() && area.filled < MIB {
        let mut limit = Limit::new(SEED_TIME);
        limit.bytes = SEED_BYTES;
        let on_start = &mut || {};
        let mut seeding = Run { limit, control, on_start };
        run(area, Stream::WriteAndFlush, 1, &mut seeding)?;
        control.proceed()?;
    }
    Ok(area)
}

pub(crate) fn run(area: &mut Area, stream: Stream, jobs: u32, run: &mut Run) -> Result<Sample> {
    let first = match stream {
        Stream::Read => area.read_cursor,
        _ => area.cursor,
    };
    let lane = Lane {
        area,
        stream,
        first,
        claimed: AtomicU64::new(0),
        bytes: run.limit.bytes,
        control: run.control,
    };
    let mut buffers: Vec<_> = (0..jobs.max(1)).map(|_| lane.buffer()).collect();
    let (own, others) = buffers.split_first_mut().expect("there is one job or more");
    let (limit, control) = (run.limit, run.control);
    let mut recorder = Recorder::start(run);
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for buffer in others {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || {
                let on_start = &mut || {};
                let mut recorder = Recorder::start(&mut Run { limit, control, on_start });
                lane.drive(buffer, &mut recorder, || true).map(|()| recorder)
            });
            threads.push(thread.during("clone")?);
        }
        lane.drive(own, &mut recorder, || true)?;
        threads.into_iter().try_for_each(|thread| {
            recorder.absorb(thread.join().expect("no stream panics")?);
            Ok(())
        })
    })?;
    if stream == Stream::WriteAndFlush {
        sys::fsync(&area.file)?;
        recorder.trailing_sync();
    }
    let sample = recorder.finish();
    let end = first + sample.bytes.next_multiple_of(MIB);
    if stream.extends() {
        area.filled = area.filled.max((first + sample.bytes).min(area.len));
        area.cursor = end % area.len;
    } else if stream == Stream::Read {
        area.read_cursor = end;
    }
    area.unsynced |= stream.writes();
    Ok(sample)
}

/// Random reads for as long as `wanted` says.
pub(crate) fn read_while(area: &Area, run: &mut Run, wanted: impl Fn() -> bool) -> Result<Sample> {
    let lane = Lane {
        area,
        stream: Stream::ReadRandom,
        first: 0,
        claimed: AtomicU64::new(0),
        bytes: u64::MAX,
        control: run.control,
    };
    let mut buffer = lane.buffer();
    let mut recorder = Recorder::start(run);
    lane.drive(&mut buffer, &mut recorder, wanted)?;
    Ok(recorder.finish())
}

/// What the parallel jobs of one stream share.
struct Lane<'a> {
    area: &'a Area,
    stream: Stream,
    first: u64,
    claimed: AtomicU64,
    bytes: u64,
    control: &'a Control,
}

impl Lane<'_> {
    fn buffer(&self) -> Buffer {
        if self.stream.writes() && self.stream != Stream::WriteZeros {
            Buffer::noise(self.stream.block())
        } else {
            Buffer::zeros(self.stream.block())
        }
    }

    fn drive(
        &self,
        buffer: &mut Buffer,
        recorder: &mut Recorder,
        wanted: impl Fn() -> bool,
    ) -> Result<()> {
        let (area, block) = (self.area, self.stream.block());
        let span = if self.stream.extends() { area.len } else { area.filled / block * block };
        while recorder.wants_more() && self.control.proceed().is_ok() && wanted() {
            let done = self.claimed.fetch_add(block, Relaxed);
            if done >= self.bytes {
                break;
            }
            let size = block.min((self.bytes - done).min(block).next_multiple_of(4096));
            let offset = if block == PAGE {
                area.start + buffer.random.below(span / block) * block
            } else {
                area.start + (self.first + done) % span
            };
            if self.stream.writes() && self.stream != Stream::WriteZeros {
                buffer.fresh(size);
            }
            let data = &mut buffer.bytes[..size as usize];
            let began = Instant::now();
            if self.stream.writes() {
                sys::write(&area.file, data, offset)?;
            } else {
                sys::read(&area.file, data, offset)?;
            }
            recorder.op(began, Instant::now(), size);
        }
        Ok(())
    }
}
