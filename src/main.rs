//! fsyncprobe tells what a database commit costs on your storage, and why.
//!
//! Data flows one way: arguments, plan, open targets, measurements, findings,
//! rendering. `docs/architecture.md` has the map.

mod acceptance;
mod cli;
mod console;
mod diagnose;
mod durability;
mod host;
mod import;
mod input;
mod measure;
mod output;
mod postgres;
mod redact;
mod render;
mod report;
mod suggest;
mod target;
mod values;
mod watch;

use std::process::ExitCode;

use report::{Body, Outcome, Report};

/// How a command ended.
#[derive(Clone, Copy)]
enum Ending {
    Done,
    NotPassed,
    Refused,
    Incomplete,
    Signal(i32),
}

impl Ending {
    /// Of a report that has just been measured or judged.
    fn of(report: &Report) -> Self {
        let passed = match &report.body {
            Body::Check { checks } => checks.iter().all(|check| check.outcome == Outcome::Pass),
            Body::Durability { durability } => {
                durability.outcome.is_none_or(|it| it == Outcome::Pass)
            }
            _ => true,
        };
        match measure::signals::received() {
            // Ctrl-C is how `watch` is meant to end.
            Some(libc::SIGINT) if matches!(report.body, Body::Watch { .. }) => Self::Done,
            Some(signal) => Self::Signal(signal),
            None if !report.complete => Self::Incomplete,
            None if !passed => Self::NotPassed,
            None => Self::Done,
        }
    }

    fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::NotPassed => 1,
            Self::Refused => 2,
            Self::Incomplete => 3,
            Self::Signal(signal) => 128 + signal as u8,
        }
    }
}

fn main() -> ExitCode {
    let ending = match std::env::args_os().nth(1) {
        Some(role) if role == measure::worker::ARGUMENT => {
            measure::worker::serve().map(|()| Ending::Done)
        }
        Some(role) if role == postgres::launch::ARGUMENT => postgres::launch::become_program(),
        _ => cli::execute(),
    };
    let ending = ending.unwrap_or_else(|error| {
        console::finish();
        console::say(&format!("{error:#}"));
        measure::signals::received().map_or(Ending::Refused, Ending::Signal)
    });
    ExitCode::from(ending.code())
}
