//! The verdict of `watch`.

use crate::report::{Activity, Cause, Share, Wait};

/// With fewer threads than this at work, shares say nothing.
const IDLE: f64 = 0.05;

/// A sentence that begins in lower case, and the next step.
pub fn verdict(activity: &Activity) -> String {
    let causes = activity.causes();
    if activity.active_threads < IDLE || causes.is_empty() {
        return "the processes were idle nearly all the time, so storage is not the bottleneck now.".into();
    }
    let storage =
        Share(causes.iter().filter(|(cause, _)| cause.is_storage()).map(|it| it.1.0).sum());
    let top = causes.iter().find(|(cause, _)| cause.is_storage()).filter(|_| storage.0 >= 0.3);
    let Some(&(cause, share)) = top else {
        let (cause, share) = causes.iter().find(|it| !it.0.is_storage()).unwrap_or(&causes[0]);
        // One thread that always waits for storage may be what all the others wait for.
        if *cause == Cause::OtherProcess && storage.0 * activity.active_threads >= 0.5 {
            return format!(
                "{share} of active time waits on another process, and {storage} on storage. The one may \
                 cause the other: see whom the locks belong to, with pg_blocking_pids()."
            );
        }
        let (rest, next) = match cause {
            Cause::Cpu => ("is on CPU or waiting for one", "the queries"),
            _ => ("waits on another process", "the locks"),
        };
        return format!(
            "storage is not the bottleneck: {storage} of active time waits on it, and {share} {rest}. Look at {next}."
        );
    };
    let waits = || activity.waits.iter().filter(move |wait| wait.cause == Some(cause));
    let threads = |queued| {
        waits().filter(|it| it.queued == queued).map(|it| it.share.0).sum::<f64>()
            * activity.active_threads
    };
    let head = waits().filter(|wait| !wait.queued).find(|wait| wait.syscall.is_some());
    let device = waits()
        .find_map(|wait| wait.device.as_ref())
        .map(|it| format!(" of {it}"))
        .unwrap_or_default();
    let article = if matches!(cause, Cause::WalSync | Cause::Journal) { "the " } else { "" };
    let detail = head.map(|head| describe(head, threads(false), threads(true))).unwrap_or_default();
    format!(
        "{share} of active time waits on {article}{}{device}{detail}. {}",
        cause.name(),
        next_step(cause)
    )
}

fn describe(head: &Wait, working: f64, queued: f64) -> String {
    let is_backend = head.process.starts_with("postgres");
    let who = match (working.round() as u64, is_backend) {
        (0 | 1, true) => "one backend".into(),
        (0 | 1, false) => head.process.clone(),
        (count, true) => format!("{count} backends"),
        (count, false) => format!("{count} threads of {}", head.process),
    };
    let file = head
        .file
        .as_ref()
        .filter(|_| !is_backend)
        .map(|file| format!(" on {file}"))
        .unwrap_or_default();
    let line =
        if queued >= 0.5 { format!(", {queued:.0} queued behind it") } else { String::new() };
    format!(": {who} in {}{file}{line}", head.syscall.as_deref().unwrap_or_default())
}

fn next_step(cause: Cause) -> &'static str {
    match cause {
        Cause::WalSync | Cause::WalWrite => {
            "Next: run fsyncprobe on the WAL's directory to learn why a commit is slow there; until \
             it is fixed, commit more rows at a time."
        }
        Cause::DataRead => {
            "Next: give it more memory, or faster reads; `fsyncprobe --only read` times those."
        }
        Cause::Journal => {
            "Next: find the other writers on this filesystem, and give the WAL one of its own."
        }
        Cause::DirtyThrottle => {
            "Next: writes outrun the device; spread them out, or find a faster one."
        }
        _ => "Next: run fsyncprobe on that directory, to learn what its storage can do.",
    }
}
