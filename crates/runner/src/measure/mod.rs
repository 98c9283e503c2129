//! From a plan to measurements: rounds, the time budget, follow-ups.
//!
//! All of it runs against workers and an [`Environment`] that are passed in, so
//! tests can script the disks and the clock.

mod ask;
mod cache;
pub(crate) mod controllers;
mod cross;
mod environment;
mod follow_up;
mod foreign_syncs;
mod gentle;
mod idle;
mod incident_log;
mod live_target;
mod load;
mod measurements;
mod pauses;
pub mod plan;
mod profiles;
mod rounds;
mod run;
mod session;
mod soak;
mod space;
mod tally;
mod targets;
mod unbroken;
mod windows;

pub use environment::{Clock, Environment, Host, Progress};
pub(crate) use gentle::INTERVAL as GENTLE_INTERVAL;
pub use incident_log::{IncidentLog, SURGE_FACTOR};
pub use live_target::{LiveTarget, Side};
pub use measurements::Measurements;
pub use session::Session;
pub use targets::{TargetSpec, Targets};
