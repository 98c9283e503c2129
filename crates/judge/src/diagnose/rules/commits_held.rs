//! Commits stood still, and not for the storage.

use super::prelude::*;
use crate::analysis::stall::TIMEOUT;
use crate::analysis::trace_doubt::trace_doubt;

pub const ID: FindingId = FindingId::new("commits-held");
pub const RULE: Rule<Evidence> = Rule {
    id: ID,
    severity: Severity::Warning,
    basis: Basis::Facts,
    needs: &[],
    follows_from: &[],
    judge: Judge::Each(judge),
    manual,
};

#[derive(Serialize, JsonSchema)]
pub struct Evidence {
    count: u64,
    total_s: Seconds,
    /// These three are of the longest.
    longest_s: Seconds,
    longest_at: jiff::Timestamp,
    /// The process that held the lock, under `--pg`.
    #[serde(skip_serializing_if = "Option::is_none")]
    holder_pid: Option<u32>,
}

fn next_step(cause: Option<&Circumstance>, holder: Option<u32>) -> String {
    match (cause, holder) {
        (_, Some(pid)) => format!(
            "Find out what the session of pid {pid} was doing. Make that shorter, or give it a \
             lock_timeout and an idle_in_transaction_session_timeout."
        ),
        (Some(Circumstance::Frozen), _) => "Find what freezes the filesystem at that time, such \
                                            as a snapshot backup or a guest agent. Make the \
                                            freeze shorter, or use the database's own backup."
            .into(),
        (Some(Circumstance::Stopped(_)), _) => "Find what stopped it at that time: a signal, a \
                                                debugger, a core dump, or a pause of its \
                                                container."
            .into(),
        (Some(Circumstance::LockWait), _) => "Find the lock's holder in the server's log, with \
                                              log_lock_waits on. `watch --pg` names it too."
            .into(),
        (Some(Circumstance::StandbyWait), _) => {
            "Check the synchronous standby at that time, and the network to it.".into()
        }
        _ => "Look at the server's sessions and locks when it happens again, and at settings that \
              delay a commit."
            .into(),
    }
}

fn judge(report: &Report, target: &Target) -> Judgement<Evidence> {
    let watched =
        target.watched().ok_or(Doubt::TooLittle("only `watch` follows a server".into()))?;
    let has_slow_standby = super::slow_standby::RULE.finds(report, target);
    let is_the_standbys =
        |it: &&Incident| has_slow_standby && it.circumstances.contains(&Circumstance::StandbyWait);
    let all = || report.incidents_of(target, IncidentKind::Held);
    let holds = || all().filter(|it| !is_the_standbys(it));
    let Some(longest) = holds().max_by(|a, b| a.seconds.total_cmp(&b.seconds)) else {
        if all().next().is_some() {
            return hidden("its commits waited for the standby, which has a finding of its own");
        }
        return match trace_doubt(report, target, watched) {
            Some(why) => hidden(&why),
            None if target.is_traced() => Ok(Seen::Clear),
            None => hidden("without a trace, only a stop or a frozen filesystem is seen"),
        };
    };
    let has_failed = |it: &FailedCalls| {
        it.at
            <= longest
                .at
                .saturating_add((longest.seconds + TIMEOUT).duration())
                .unwrap_or(longest.at)
    };
    if watched.failed_calls.as_ref().is_some_and(has_failed) {
        return hidden("its writes failed, and it may have waited to repeat them");
    }
    let label = &target.label;
    let length = longest.seconds;
    let count: u64 = holds().map(Incident::count).sum();
    let total_s: Seconds = holds().map(Incident::total_seconds).sum();
    let cause = longest.circumstances.first();
    let holder_pid = longest.circumstances.iter().find_map(|it| match it {
        Circumstance::LockHolder(pid, ..) => Some(*pid),
        _ => None,
    });
    let why =
        cause.map_or(", and this watch cannot tell why".into(), |it| format!(", because {it}"));
    let so_far = if longest.ongoing { " so far" } else { "" };
    let others = match count {
        1 => String::new(),
        _ => format!(" That is the longest of {count} such times, which took {total_s} together."),
    };
    Ok(Seen::Found(Claim {
        confidence: if cause.is_some() { Confidence::Certain } else { Confidence::Likely },
        headline: format!("Commits on {label} were held for {length}{so_far}{why}."),
        summary: format!(
            "Commits on {label} nearly stood still from {}, and not for the storage.{}{others}",
            report.clock(target, longest.at),
            if holder_pid.is_some() { advice::at_that_time(longest) } else { String::new() }
        ),
        advice: next_step(cause, holder_pid),
        evidence: Evidence {
            count,
            total_s: total_s.tidy(),
            longest_s: length,
            longest_at: longest.at,
            holder_pid,
        },
        weight: Weight::Costs(total_s.micros()),
        excess: None,
    }))
}

fn manual() -> Manual {
    Manual {
        meaning: "The server had work, and its log did not advance. The storage was not the \
                  cause. A lock, a frozen filesystem, a standby or a stopped process was.",
        seen: format!(
            "In `watch`, threads waited for {TIMEOUT} or more, while the log advanced at less \
             than half of its usual rate. A fifth of that time is enough for a stop or a frozen \
             filesystem."
        ),
        remedy: "Find the program that the finding points at: the lock's holder, the backup that \
                 freezes the filesystem, or whatever stops the server.",
        confirm: "Watch again across the same time of day. It should list no incident.",
    }
}
