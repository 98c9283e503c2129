//! What one probe measured on one target.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{ByteRate, Bytes, Histogram, Latency, Micros, Seconds, Share, Statistic};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    Skipped,
    Failed,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ProbeResult {
    pub probe: String,
    pub status: Status,
    /// Why it was skipped, or how it failed.
    pub reason: Option<String>,
    /// It ran because the first pass left a suspicion.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follow_up: bool,
    pub ops: Option<u64>,
    pub bytes: Option<Bytes>,
    pub seconds: Option<Seconds>,
    pub ops_per_s: Option<f64>,
    /// Counts a trailing sync, where there is one.
    pub bytes_per_s: Option<ByteRate>,
    /// The rate before the trailing sync: what dd would print.
    pub cached_bytes_per_s: Option<ByteRate>,
    /// Write and sync together.
    pub latency_us: Option<Latency>,
    pub write_latency_us: Option<Latency>,
    pub sync_latency_us: Option<Latency>,
    /// Of `latency_us`.
    pub histogram: Option<Histogram>,
    /// The standard deviation between rounds, as a share of the figure.
    pub spread: Option<f64>,
    pub device: Option<DeviceWork>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rounds: Vec<Round>,
    /// The slowest operations, earliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slow_ops: Vec<SlowOp>,
    pub timeline: Option<Timeline>,
    /// In a soak, the worst window for each metric.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worst_windows: Vec<Window>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Round {
    pub ops: u64,
    pub bytes: Bytes,
    pub seconds: Seconds,
    pub mean_us: Micros,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SlowOp {
    /// When it began.
    pub at: Timestamp,
    pub seconds: Seconds,
    /// In a soak: how the paths to the storage changed meanwhile.
    pub path_change: Option<String>,
    /// In a soak: the other process that wrote most meanwhile.
    pub busiest_writer: Option<String>,
}

/// Operations by the time they ended, in buckets of equal width.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Timeline {
    pub start: Timestamp,
    pub bucket_s: Seconds,
    /// Each is the count, the mean in microseconds and the maximum.
    pub buckets: Vec<(u64, Micros, Micros)>,
}

/// What the kernel counted during a probe, for every user of the device.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DeviceWork {
    pub flushes_per_op: Option<f64>,
    /// The kernel counts an empty flush as a write too.
    pub writes_per_op: Option<f64>,
    /// Bytes written.
    pub bytes_per_op: Option<f64>,
    /// The mean time of one flush.
    pub flush_us: Option<Micros>,
    pub utilisation: Option<Share>,
    /// For pgbench with the WAL on another target: that one's.
    pub wal_utilisation: Option<Share>,
    pub iowait: Option<Share>,
    /// The share of all CPUs' time that a hypervisor gave to others.
    pub steal: Option<Share>,
    pub nfs_round_trip_us: Option<Micros>,
    pub nfs_queue_us: Option<Micros>,
    /// Bytes read and written on each path or member, where there are several.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub paths: BTreeMap<String, Bytes>,
}

/// A figure of a result that a rule can limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Latency(Statistic),
    Sync(Statistic),
    OpsPerS,
    Throughput,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    pub metric: Metric,
    /// In the unit of the metric's field.
    pub value: f64,
    pub start: Timestamp,
    pub seconds: Seconds,
}

impl ProbeResult {
    pub fn new(probe: &str) -> Self {
        Self { probe: probe.to_owned(), ..Self::default() }
    }

    pub fn family(&self) -> &str {
        self.probe.split('.').next().unwrap_or_default()
    }

    pub fn latency(&self, statistic: Statistic) -> Option<Micros> {
        self.latency_us.as_ref()?.get(statistic)
    }

    pub fn mean(&self) -> Option<Micros> {
        self.latency(Statistic::Mean)
    }

    /// The median, which a pause does not move; failing that, the mean.
    pub fn typical(&self) -> Option<Micros> {
        self.latency(Statistic::P50).or_else(|| self.mean())
    }

    pub fn metric(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Latency(statistic) => Some(self.latency(statistic)?.0),
            Metric::Sync(statistic) => Some(self.sync_latency_us.as_ref()?.get(statistic)?.0),
            Metric::OpsPerS => self.ops_per_s,
            Metric::Throughput => Some(self.bytes_per_s?.0),
        }
    }

    /// The metric by which this probe is shown and compared.
    pub fn headline(&self) -> Metric {
        match (self.family(), self.probe.as_str()) {
            ("bulk" | "dd", _)
            | (_, "read.sequential" | "unbroken.stream" | "recheck.stream" | "cache.fill") => {
                Metric::Throughput
            }
            ("group" | "pgbench" | "classic", _) | (_, "write.random") => Metric::OpsPerS,
            _ => Metric::Latency(Statistic::Mean),
        }
    }
}

impl Metric {
    pub fn higher_is_better(self) -> bool {
        matches!(self, Self::OpsPerS | Self::Throughput)
    }

    pub fn needs_ops(self) -> u64 {
        match self {
            Self::Latency(statistic) | Self::Sync(statistic) => statistic.needs_ops(),
            _ => 1,
        }
    }

    /// A value of this metric, with its unit.
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Latency(_) | Self::Sync(_) => Micros(value).to_string(),
            Self::OpsPerS => format!("{}/s", super::Count(value)),
            Self::Throughput => ByteRate(value).to_string(),
        }
    }
}
