//! What each probe is called in the table, and in which part it stands.

use crate::report::{Count, Metric, ProbeResult, three_digits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Pgbench,
    Bulk,
    Commit,
    Direct,
    Clients,
    Reads,
    Engines,
    Sizes,
    Causes,
    Maintenance,
    Classic,
    Other,
}

const NAMES: &[(&str, Part, &str)] = &[
    ("pgbench", Part::Pgbench, "pgbench"),
    ("pgbench.tpcb", Part::Pgbench, "TPC-B"),
    ("pgbench.select", Part::Pgbench, "select only"),
    ("pgbench.tpcb.fsync_off", Part::Pgbench, "fsync=off (unsafe)"),
    ("bulk.raw", Part::Bulk, "raw writes"),
    ("bulk.buffered", Part::Bulk, "file, with its sync"),
    ("bulk.direct", Part::Bulk, "O_DIRECT"),
    ("bulk.zeros", Part::Bulk, "O_DIRECT, zeros"),
    ("unbroken.stream", Part::Bulk, "O_DIRECT, unbroken"),
    ("cache.fill", Part::Bulk, "filling the cache"),
    ("read.sequential", Part::Bulk, "reads"),
    ("dd", Part::Bulk, "dd"),
    ("commit.fdatasync", Part::Commit, "fdatasync (default)"),
    ("commit.nosync", Part::Commit, "no sync (unsafe)"),
    ("unbroken.commit", Part::Commit, "unbroken"),
    ("loaded", Part::Commit, "during a checkpoint"),
    ("cache.commit", Part::Commit, "with the cache full"),
    ("write.random", Part::Clients, "random 8 kB writes"),
    ("read.random", Part::Reads, "idle"),
    ("read.contended", Part::Reads, "during commits"),
    ("checkpoint", Part::Maintenance, "32 pages and fsync"),
    ("segment", Part::Maintenance, "new WAL segment"),
    ("segment.sparse", Part::Maintenance, "the same, sparse"),
    ("segment.recycle", Part::Maintenance, "recycled segment"),
    ("fio.sync", Part::Other, "fio: sync alone"),
    ("fio.write", Part::Other, "fio: write alone"),
    ("fio.read", Part::Other, "fio: reads"),
    ("fio.commit", Part::Other, "fio: write and sync"),
];

pub fn name(probe: &str) -> (Part, String) {
    if let Some((_, part, name)) = NAMES.iter().find(|(id, ..)| *id == probe) {
        return (*part, (*name).into());
    }
    match probe.split_once('.').unwrap_or((probe, "")) {
        ("commit", method) => (Part::Commit, method.into()),
        ("cross", position) => (Part::Commit, format!("target {position} loaded")),
        ("direct", method) => (Part::Direct, method.into()),
        ("group", clients) => (Part::Clients, format!("commits, {clients} clients")),
        ("engine", engine) => (Part::Engines, engine.into()),
        ("size", size) => (Part::Sizes, size.into()),
        ("split" | "layout", _) => (Part::Causes, probe.into()),
        ("classic", row) => (Part::Classic, row.into()),
        ("pgbench", variant) => (Part::Pgbench, variant.into()),
        _ => (Part::Other, probe.into()),
    }
}

/// One unit for a whole part, so that its figures compare at a glance.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Megabytes,
    PerSecond,
    Millis,
    Micros,
}

impl Unit {
    pub fn for_results<'a>(mut results: impl Iterator<Item = &'a ProbeResult> + Clone) -> Self {
        match results.clone().next().map(ProbeResult::headline) {
            Some(Metric::Throughput) => Self::Megabytes,
            Some(Metric::OpsPerS) => Self::PerSecond,
            _ if results.all(|result| result.mean().is_none_or(|mean| mean.0 < 100.0)) => {
                Self::Micros
            }
            _ => Self::Millis,
        }
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Millis | Self::Micros)
    }

    pub fn show(self, value: f64) -> String {
        match value / [1e6, 1.0, 1e3, 1.0][self as usize] {
            value @ 999.5.. => Count(value).to_string(),
            value @ ..0.00095 if value > 0.0 => format!("{value:.4}"),
            value @ ..0.095 => format!("{value:.3}"),
            value => three_digits(value),
        }
    }

    pub fn name(self) -> &'static str {
        ["MB/s", "per s", "ms", "us"][self as usize]
    }
}

impl Part {
    pub fn title(self, unit: Unit, block: Option<crate::report::Bytes>) -> String {
        let name = match (self, block) {
            (Self::Clients, _) => return "Operations a second".into(),
            (Self::Pgbench, _) => return "pgbench, tps".into(),
            (Self::Commit, Some(block)) => &format!("Commit of {block}"),
            (Self::Commit, None) => "Commit",
            (Self::Bulk, _) => "Bulk",
            (Self::Direct, _) => "O_DIRECT commit",
            (Self::Reads, _) => "Random read",
            (Self::Engines, _) => "Engine commit",
            (Self::Sizes, _) => "Commit by size",
            (Self::Causes, _) => "Parts of a commit",
            (Self::Maintenance, _) => "Maintenance",
            (Self::Classic, _) => "pg_test_fsync",
            (Self::Other, _) => "Latency",
        };
        format!("{name}, {}", unit.name())
    }
}
