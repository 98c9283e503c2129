//! The files, or the parts of a device, that workloads run on.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::commit::SyncedFile;
use crate::data::Buffer;
use crate::error::{During, Error, Result};
use crate::pattern::{AtEnd, Fill, LogFile, SEGMENT_BYTES};
use crate::{Control, KIB, MIB, Pattern, Stream, SyncMethod, Workload, segment, sys};

/// Every file that a workspace makes has a name with this ending.
pub const FILE_SUFFIX: &str = ".probe";
/// This much at each end of a device is never written.
pub const GUARD_BYTES: u64 = MIB;
/// PostgreSQL zeroes a segment in writes of this size. It decides the size of
/// the page cache's folios, and so what a later commit writes back.
pub(crate) const FILL_BYTES: u64 = 256 * KIB;

/// How much space each kind of file may take in a directory.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Room {
    /// All of [`Workload::fixed_files`] together.
    pub fixed: u64,
    /// The file that streams write and read. They wrap around at its end.
    pub data: u64,
    /// The file of buffered writes or of zeros, of which one exists at a time.
    pub transient: u64,
    /// Write each block once: let the transient file grow from run to run.
    pub write_once: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bulk {
    Data,
    Zeros,
    Buffered,
}

impl Bulk {
    fn file_name(self) -> &'static str {
        match self {
            Self::Data => "data.probe",
            Self::Zeros => "zeros.probe",
            Self::Buffered => "buffered.probe",
        }
    }
}

/// A stretch of a file or device for bulk I/O. Cursors count from `start`.
pub(crate) struct Area {
    pub file: File,
    pub start: u64,
    pub len: u64,
    pub cursor: u64,
    pub read_cursor: u64,
    /// How much of it holds data.
    pub filled: u64,
    pub unsynced: bool,
}

impl Area {
    fn new(file: File, start: u64, len: u64) -> Self {
        Self {
            file,
            start,
            len: len / MIB * MIB,
            cursor: 0,
            read_cursor: 0,
            filled: 0,
            unsynced: false,
        }
    }

    pub fn duplicate(&self) -> Result<Self> {
        let file = self.file.try_clone().during("dup")?;
        Ok(Self { file, ..*self })
    }
}

enum Place {
    Directory(OwnedFd),
    WritableDevice(File),
    ReadOnlyDevice,
}

/// A log file that exists, and how far commits have got in it.
struct LogState {
    generation: u32,
    position: u64,
}

/// Where workloads run. Files are made when first needed and kept, so that
/// later rounds start at once; removing them is the caller's job.
pub struct Workspace {
    place: Place,
    room: Room,
    admitted: HashMap<&'static str, u64>,
    logs: HashMap<&'static str, LogState>,
    areas: HashMap<Bulk, Area>,
    /// A log with writes that nothing has synced.
    unsynced_log: Option<File>,
    pub(crate) next_due: Option<Instant>,
}

impl Workspace {
    fn new(place: Place, room: Room, area: Option<Area>) -> Self {
        Self {
            place,
            room,
            admitted: HashMap::new(),
            logs: HashMap::new(),
            areas: area.map(|area| (Bulk::Data, area)).into_iter().collect(),
            unsynced_log: None,
            next_due: None,
        }
    }

    /// A workspace in a private, empty directory.
    pub fn in_directory(directory: OwnedFd, room: Room) -> Self {
        Self::new(Place::Directory(directory), room, None)
    }

    /// A workspace on a device, opened with O_DIRECT, that is only read.
    pub fn reading_device(device: File, size: u64) -> Self {
        let mut area = Area::new(device, 0, size);
        area.filled = area.len;
        Self::new(Place::ReadOnlyDevice, Room::default(), Some(area))
    }

    /// The bytes of a device that bulk writes can use.
    pub fn bulk_bytes_on_device(size: u64) -> u64 {
        size.saturating_sub(2 * GUARD_BYTES + SEGMENT_BYTES) / MIB * MIB
    }

    /// A workspace that **overwrites** a device, opened with O_DIRECT. All
    /// writes go through this one descriptor, and none touches the guards.
    pub fn destroying_device(device: File, size: u64) -> Result<Self> {
        let len = Self::bulk_bytes_on_device(size);
        if len == 0 {
            return Err(Error::unsupported("the device is smaller than 19 MiB"));
        }
        let start = GUARD_BYTES + SEGMENT_BYTES;
        let area = Area::new(device.try_clone().during("dup")?, start, len);
        let place = Place::WritableDevice(device);
        Ok(Self::new(place, Room::default(), Some(area)))
    }

    /// Lets everything written reach the device, so that the next run does not
    /// pay for it.
    pub fn settle(&mut self) -> Result<()> {
        if let Some(log) = self.unsynced_log.take() {
            sys::fdatasync(&log)?;
        }
        for area in self.areas.values_mut() {
            if std::mem::take(&mut area.unsynced) {
                sys::fdatasync(&area.file)?;
            }
        }
        if self.room.write_once {
            return Ok(());
        }
        self.remove_areas(&[Bulk::Zeros, Bulk::Buffered])
    }

    /// The space that workloads occupy, or on a device have overwritten.
    pub fn footprint(&self) -> u64 {
        let bulk = self.areas.values().map(|area| area.filled.max(area.cursor)).sum::<u64>();
        match self.place {
            Place::Directory(_) => bulk + self.admitted.values().sum::<u64>(),
            Place::WritableDevice(_) => bulk + self.logs.len().min(1) as u64 * SEGMENT_BYTES,
            Place::ReadOnlyDevice => 0,
        }
    }

    /// Gives back the space of the bulk files. On a device, starts over.
    pub fn discard_bulk(&mut self) -> Result<()> {
        self.areas.values_mut().for_each(|area| area.cursor = 0);
        self.remove_areas(&[Bulk::Data, Bulk::Zeros, Bulk::Buffered])
    }

    fn remove_areas(&mut self, kinds: &[Bulk]) -> Result<()> {
        let Place::Directory(directory) = &self.place else {
            return Ok(());
        };
        for kind in kinds {
            if self.areas.remove(kind).is_some() {
                remove(directory.as_fd(), kind.file_name())?;
                sync_directory(directory.as_fd())?;
            }
        }
        Ok(())
    }

    pub(crate) fn directory(&self) -> Result<BorrowedFd<'_>> {
        match &self.place {
            Place::Directory(directory) => Ok(directory.as_fd()),
            _ => Err(Error::unsupported("needs a filesystem")),
        }
    }

    /// Refuses a workload that this place, or its room, does not allow.
    pub(crate) fn admit(&mut self, workload: &Workload) -> Result<()> {
        match (&self.place, workload) {
            (Place::WritableDevice(_), _)
            | (Place::ReadOnlyDevice, Workload::Stream(Stream::Read | Stream::ReadRandom, _)) => {
                Ok(())
            }
            (Place::ReadOnlyDevice, _) => Err(Error::unsupported("the device is only read")),
            (Place::Directory(_), _) => {
                let mut admitted = self.admitted.clone();
                admitted.extend(workload.fixed_files());
                if admitted.values().sum::<u64>() > self.room.fixed {
                    return Err(Error::unsupported("its file does not fit the space limit"));
                }
                self.admitted = admitted;
                Ok(())
            }
        }
    }

    pub(crate) fn area(&mut self, kind: Bulk) -> Result<&mut Area> {
        if !self.areas.contains_key(&kind) {
            let (directory, name) = (self.directory()?, kind.file_name());
            let len = match kind {
                Bulk::Data => self.room.data,
                _ => self.room.transient,
            };
            let created = sys::create(directory, name)?;
            let file = if kind == Bulk::Buffered {
                created
            } else {
                // Writes that extend a file would queue behind one another.
                created.set_len(len).during("ftruncate")?;
                sys::bypass_cache(directory, name, OFlag::empty()).or_else(|error| {
                    remove(directory, name)?;
                    Err(error)
                })?
            };
            self.areas.insert(kind, Area::new(file, 0, len));
        }
        match self.areas.get_mut(&kind) {
            Some(area) if area.len > 0 => Ok(area),
            _ => Err(Error::unsupported("there is less than 1 MiB of room")),
        }
    }

    /// Makes the log file unless it exists, and returns its name.
    pub(crate) fn prepare_log(&mut self, log: LogFile, control: &Control) -> Result<String> {
        if let Some(state) = self.logs.get(log.name) {
            return Ok(log_name(log, state.generation));
        }
        let name = log_name(log, 0);
        if let Place::WritableDevice(device) = &self.place {
            fill(device, GUARD_BYTES, log, control)?;
        } else {
            let directory = self.directory()?;
            remove(directory, &name)?;
            fill(&sys::create(directory, &name)?, 0, log, control)?;
            sync_directory(directory)?;
        }
        let state = LogState { generation: 0, position: 0 };
        self.logs.insert(log.name, state);
        Ok(name)
    }

    /// Opens a pattern's log, and says where the last commit ended.
    pub(crate) fn open_log(
        &mut self,
        pattern: &Pattern,
        control: &Control,
    ) -> Result<(SyncedFile, u64)> {
        let on_device = matches!(self.place, Place::WritableDevice(_));
        if on_device && !(pattern.direct && pattern.file.bytes <= SEGMENT_BYTES) {
            return Err(Error::unsupported("needs a filesystem"));
        }
        let name = self.prepare_log(pattern.file, control)?;
        let out = if let Place::WritableDevice(device) = &self.place {
            SyncedFile {
                base: GUARD_BYTES,
                ..SyncedFile::new(device.try_clone().during("dup")?, pattern.method)
            }
        } else {
            let open = if pattern.direct { sys::bypass_cache } else { sys::open };
            let file = open(self.directory()?, &name, pattern.method.open_flag())?;
            SyncedFile { flag_per_write: false, ..SyncedFile::new(file, pattern.method) }
        };
        if pattern.method == SyncMethod::None {
            self.unsynced_log = Some(out.file.try_clone().during("dup")?);
        }
        Ok((out, self.logs[pattern.file.name].position))
    }

    pub(crate) fn leave_log(&mut self, pattern: &Pattern, position: u64) {
        if let Some(state) = self.logs.get_mut(pattern.file.name) {
            state.position = position;
        }
    }

    /// Starts a full log over, in its engine's way.
    #[cold]
    pub(crate) fn wrap_log(&mut self, pattern: &Pattern, control: &Control) -> Result<SyncedFile> {
        let log = pattern.file;
        match (&self.place, log.at_end, self.logs.get_mut(log.name)) {
            (Place::Directory(directory), AtEnd::Recycle, Some(state)) => {
                let old = log_name(log, state.generation);
                state.generation += 1;
                let new = log_name(log, state.generation);
                if pattern.method == SyncMethod::None {
                    nix::fcntl::renameat(directory, &*old, directory, &*new).during("rename")?;
                } else {
                    segment::durable_rename(directory.as_fd(), &old, &new)?;
                }
            }
            (Place::Directory(directory), AtEnd::Replace, _) => {
                // The old file is still open, and would keep its space.
                let old = sys::open(directory.as_fd(), &log_name(log, 0), OFlag::empty())?;
                old.set_len(0).during("ftruncate")?;
                self.logs.remove(log.name);
            }
            _ => {}
        }
        Ok(self.open_log(pattern, control)?.0)
    }
}

fn log_name(log: LogFile, generation: u32) -> String {
    format!("{}-{generation}{FILE_SUFFIX}", log.name)
}

fn fill(file: &File, start: u64, log: LogFile, control: &Control) -> Result<()> {
    let range = start..start + log.bytes;
    match log.fill {
        Fill::Nothing => {}
        Fill::Allocation => sys::allocate(file, log.bytes)?,
        Fill::Zeros => write_through(file, range, &mut Buffer::zeros(FILL_BYTES), false, control)?,
        // Page by page, as pg_test_fsync and a table's writers do.
        Fill::Noise => {
            let size = if start == 0 { crate::PAGE } else { FILL_BYTES };
            write_through(file, range, &mut Buffer::noise(size), true, control)?;
        }
    }
    sys::fsync(file)
}

/// Covers a range with copies of a buffer, or with `fresh` unlike ones.
pub(crate) fn write_through(
    file: &File,
    range: Range<u64>,
    buffer: &mut Buffer,
    fresh: bool,
    control: &Control,
) -> Result<()> {
    let size = buffer.bytes.len();
    for offset in range.step_by(size) {
        control.proceed()?;
        if fresh {
            buffer.fresh(size as u64);
        }
        sys::write(file, &buffer.bytes, offset)?;
    }
    Ok(())
}

pub(crate) fn remove(directory: BorrowedFd, name: &str) -> Result<()> {
    match unlinkat(directory, name, UnlinkatFlags::NoRemoveDir) {
        Err(Errno::ENOENT) => Ok(()),
        other => other.during("unlink"),
    }
}

pub(crate) fn sync_directory(directory: BorrowedFd) -> Result<()> {
    match nix::unistd::fsync(directory) {
        // Some network filesystems cannot sync a directory; PostgreSQL lets that pass too.
        Err(Errno::EINVAL | Errno::EBADF) => Ok(()),
        other => other.during("fsync"),
    }
}
