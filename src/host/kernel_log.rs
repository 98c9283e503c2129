//! The kernel log's lines about a stack's devices.

use std::fs::OpenOptions;
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;

use super::{Kernel, file_name};
use crate::report::{Device, Layer, LogLine, Seconds};

const LINES_KEPT: usize = 12;
const TROUBLE: [&str; 10] = [
    "i/o error",
    "medium error",
    "target error",
    "transport error",
    "timeout",
    "timing out",
    "reset",
    "abort",
    "failing path",
    "disk failure",
];
/// Routine after a boot or a new path, and so no trouble.
const ROUTINE: [&str; 2] = ["power-on or device reset", "shutdown timeout set"];

impl Kernel {
    pub(super) fn log_lines_about(&self, devices: &[Device]) -> Option<Vec<LogLine>> {
        let mut options = OpenOptions::new();
        let log = options.read(true).custom_flags(libc::O_NONBLOCK).open(self.path("/dev/kmsg"));
        let log = BufReader::with_capacity(16 * 1024, log.ok()?);
        let uptime = self.uptime_s();
        let names: Vec<_> = devices.iter().map(|device| self.names_in_log(device)).collect();
        let mut lines: Vec<(usize, LogLine)> = Vec::new();
        // EPIPE only says that older records were overwritten meanwhile.
        let records = log.split(b'\n');
        let records =
            records.filter(|it| !matches!(it, Err(e) if e.kind() == ErrorKind::BrokenPipe));
        for record in records.map_while(Result::ok) {
            let record = String::from_utf8_lossy(&record);
            let Some((header, text)) = record.split_once(';') else { continue };
            let words = || text.split(|c: char| !c.is_alphanumeric() && c != '-' && c != ':');
            let mentions = |name: &String| words().any(|word| word.trim_end_matches(':') == name);
            let Some(index) = names.iter().position(|names| names.iter().any(mentions)) else {
                continue;
            };
            // A loop device's name is reused: what came before was another disk.
            if devices[index].kind == Layer::Loop && text.contains("capacity change from 0") {
                lines.retain(|(about, _)| *about != index);
                continue;
            }
            let logged = header.split(',').nth(2).and_then(|micros| micros.parse::<f64>().ok());
            let age = uptime.zip(logged).map(|(now, then)| (now - then / 1e6).max(0.0).round());
            let lower = text.to_lowercase();
            let has = |marks: &[&str]| marks.iter().any(|mark| lower.contains(mark));
            let trouble = has(&TROUBLE) && !has(&ROUTINE);
            lines.push((index, LogLine { age_s: age.map(Seconds), text: text.into(), trouble }));
            if lines.len() > LINES_KEPT {
                lines.remove(lines.iter().position(|(_, line)| !line.trouble).unwrap_or(0));
            }
        }
        Some(lines.into_iter().map(|(_, line)| line).collect())
    }

    /// The log also calls a disk by its SCSI address or its NVMe controller.
    fn names_in_log(&self, device: &Device) -> Vec<String> {
        let link = self.path(format!("/sys/class/block/{}/device", device.name));
        let owner = link.canonicalize().ok().and_then(|owner| file_name(&owner));
        let mapped = device.number.clone().filter(|_| device.kind == Layer::Multipath);
        [Some(device.name.clone()), owner, mapped].into_iter().flatten().collect()
    }
}
