//! What happened at 03:12.

use std::mem::discriminant;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::phrases::Circumstance;
use super::{Micros, OwnWriter, Seconds, Writer};
use crate::private::Redact;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    Redact,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum IncidentKind {
    #[default]
    Stall,
    Slowdown,
    /// Commits stood still, and not for the storage.
    Held,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Redact)]
#[serde(default)]
pub struct Incident {
    /// Its start.
    pub at: Timestamp,
    pub seconds: Seconds,
    pub kind: IncidentKind,
    #[redact(Label)]
    pub target: String,
    #[redact(Public)]
    pub device: Option<String>,
    /// For a slowdown: the time of a sync before it, and during it.
    pub before_us: Option<Micros>,
    pub during_us: Option<Micros>,
    /// It had not ended when the report was made.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ongoing: bool,
    /// The other processes that wrote to that device then.
    pub writers: Vec<Writer>,
    /// The server's own process that made most of its writes then.
    pub own_writer: Option<OwnWriter>,
    #[serde(flatten, with = "super::stored::Circumstances", skip_serializing_if = "Vec::is_empty")]
    pub circumstances: Vec<Circumstance>,
    /// In a very long run, the shorter ones of its kind near it in time are only counted here.
    pub others: Option<Others>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema, Redact)]
pub struct Others {
    pub count: u64,
    /// All of them together.
    pub seconds: Seconds,
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Incident {
    pub fn count(&self) -> u64 {
        self.others.map_or(1, |others| others.count.saturating_add(1))
    }

    pub fn total_seconds(&self) -> Seconds {
        self.seconds + self.others.map(|others| others.seconds).unwrap_or_default()
    }

    pub fn path_change(&self) -> Option<&Circumstance> {
        self.circumstances
            .iter()
            .find(|it| matches!(it, Circumstance::Paths(_) | Circumstance::PathGone))
    }

    /// Each replaces an earlier one of its kind.
    pub fn note(&mut self, circumstances: impl IntoIterator<Item = Circumstance>) {
        for new in circumstances {
            self.circumstances.retain(|known| discriminant(known) != discriminant(&new));
            self.circumstances.push(new);
        }
    }

    pub fn has_own_writes(&self) -> bool {
        self.circumstances.iter().any(|it| matches!(it, Circumstance::OwnWrites(_)))
    }

    pub fn has_surge(&self) -> bool {
        self.circumstances.iter().any(|it| matches!(it, Circumstance::Surge(_)))
    }

    /// With its rate.
    pub fn busiest_writer(&self) -> Option<String> {
        self.writers.first().map(|writer| format!("{} ({})", writer.name, writer.bytes_per_s))
    }

    /// Its writers and its circumstances, each as part of a sentence.
    pub fn context(&self) -> Vec<String> {
        let writers = self.writers.iter().map(|writer| {
            format!("{} (pid {}) wrote {} there", writer.name, writer.pid, writer.bytes_per_s)
        });
        let of_the_server = [Circumstance::Checkpoint, Circumstance::NewSegment];
        let is_its_own = self.own_writer.is_some()
            || self.has_own_writes()
            || self.circumstances.iter().any(|it| of_the_server.contains(it));
        // Writers are looked for once a stall has ended.
        let has_looked =
            self.device.is_some() && !(self.ongoing && self.kind == IncidentKind::Stall);
        let none = (self.writers.is_empty() && has_looked && !is_its_own)
            .then(|| "no other writer was seen".into());
        let is_named = |it: &&Circumstance| {
            self.own_writer.is_some() && matches!(it, Circumstance::OwnWrites(_))
        };
        let others =
            self.circumstances.iter().filter(|it| !is_named(it)).map(Circumstance::to_string);
        writers
            .chain(none)
            .chain(self.own_writer.iter().map(OwnWriter::to_string))
            .chain(others)
            .collect()
    }
}
