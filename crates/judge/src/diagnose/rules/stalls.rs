//! Now and then, all commits wait.

use super::prelude::*;
use super::{checkpoint_load, foreign_io, memory_limit, throttled};
use crate::analysis::hardware::{Storage, storage};
use crate::analysis::margins::SLOW_SYNC_P99;
use crate::analysis::stall::{self, Blame, MIN_STALL, MIN_WATCHED, Stalls};
use crate::analysis::{change_point, limits, own_load, peers};

pub const ID: FindingId = FindingId::new("stalls");
pub const RULE: Rule<Evidence> = Rule {
    id: ID,
    severity: Severity::Warning,
    basis: Basis::OwnTime,
    needs: &[ProbeId::UnbrokenCommit],
    follows_from: &[],
    judge: Judge::Each(judge),
    manual,
};

/// One stall alone may come from the host. One this long is reported whatever caused it.
const MAX_SINGLE_STALL: Seconds = stall::TIMEOUT;
/// A limiter holds I/O back for a few slices of a tenth of a second.
const MAX_STALL_FROM_A_LIMIT: Seconds = Seconds(0.3);
/// Another tool's longest wait is a stall from this many times its usual one.
const FAR_ABOVE_USUAL: f64 = 20.0;

#[serde_with::skip_serializing_none]
#[derive(Serialize, JsonSchema)]
pub struct Evidence {
    #[serialize_always]
    count: Option<u64>,
    longest_s: Seconds,
    longest_at: Option<jiff::Timestamp>,
    #[serialize_always]
    period_s: Option<Seconds>,
    /// Of the time in which commits were timed.
    share: Option<Share>,
}

impl Evidence {
    fn from_stalls(pauses: &Stalls) -> Option<Self> {
        let longest = pauses.longest()?;
        Some(Self {
            count: Some(pauses.count),
            longest_s: longest.seconds,
            longest_at: Some(longest.at),
            period_s: pauses.period(),
            share: Some(pauses.share()),
        })
    }

    /// Other tools give little more than that.
    fn from_longest(longest_s: Seconds) -> Self {
        Self { count: None, longest_s, longest_at: None, period_s: None, share: None }
    }
}

fn judge(report: &Report, target: &Target) -> Judgement<Evidence> {
    if let Some(tool) = target.imported() {
        return match &tool.long_syncs {
            Some(long) => Ok(Seen::Found(from_a_log(target, long))),
            None => from_another_tool(target, &tool.tool),
        };
    }
    if let Some(watched) = target.watched() {
        return judge_watched(report, target, watched);
    }
    let under_load = target.asked_step().and_then(|step| {
        let counts = |it: &&Incident| {
            it.seconds >= MAX_SINGLE_STALL || !it.circumstances.contains(&Circumstance::HeldBack)
        };
        let stalls = report.incidents_of(target, IncidentKind::Stall).filter(counts);
        from_incidents(report, target, &stalls.collect::<Vec<_>>(), step.seconds)
    });
    match under_load {
        Some(claim) => Ok(Seen::Found(claim)),
        None => Ok(stalls_of(target)?
            .and_then(|pauses| claim(report, target, &pauses))
            .map_or(Seen::Clear, Seen::Found)),
    }
}

/// The long ones if there are such, and otherwise a bad tail.
fn stalls_of(target: &Target) -> Result<Option<Stalls>, Doubt> {
    let is_very_long =
        |pauses: &Stalls| pauses.longest().is_some_and(|it| it.seconds >= MAX_SINGLE_STALL);
    let long = Stalls::long(target, Blame::Storage);
    let any = Stalls::long(target, Blame::Any);
    if is_very_long(&any) {
        return Ok(Some(if is_very_long(&long) { long } else { any }));
    }
    let is_limited = limits::hold_commits_back(target);
    if long.count >= 2 {
        // It takes two, so whatever explains the second explains it.
        let is_explained =
            is_limited && long.second_longest().is_none_or(|time| time < MAX_STALL_FROM_A_LIMIT);
        return if is_explained { hidden(throttled::HIDES) } else { Ok(Some(long)) };
    }
    if let Some(tail) = Stalls::bad_tail(target, Blame::Storage) {
        let ends_slow = [ProbeId::UnbrokenCommit, ProbeId::RecheckCommit].iter().any(|&probe| {
            target
                .result(probe)
                .and_then(change_point::final_cost)
                .is_some_and(|cost| cost >= SLOW_SYNC_P99.max(usual(target) * 2.0))
        });
        return match peers::paths(target).slow_peer().or_else(|| peers::members(target).slow_peer())
        {
            _ if is_limited => hidden(throttled::HIDES),
            _ if target.foreign_io().is_some() => hidden(foreign_io::HIDES),
            _ if ends_slow => hidden("commits became slower, and stayed so"),
            Some(slow) => {
                Err(Doubt::TooLittle(format!("{} makes some commits slow", slow.device.name)))
            }
            None => Ok(Some(tail)),
        };
    }
    if let Some((probe, time)) = stall::longest_hang(target) {
        return hidden(&format!(
            "a call of {probe} hung for {time}, which is a stall unless it waited behind this \
             run's own writes"
        ));
    }
    let unexplained = Stalls::long(target, Blame::NotHost);
    if unexplained.count >= 2
        || unexplained.total >= MAX_SINGLE_STALL
        || Stalls::bad_tail(target, Blame::NotHost).is_some()
    {
        return hidden(
            "some commits waited long, and the report does not show whether this host held them \
             back",
        );
    }
    if Stalls::bad_tail(target, Blame::Any).is_some() {
        return hidden(
            "some commits waited long while this host held the probe back, as a CPU quota or a \
             crowded host does",
        );
    }
    if !stall::are_all_counted(target) {
        return hidden("the report does not say how many commits waited long");
    }
    if long.watched < MIN_WATCHED {
        let watched = long.watched;
        return Err(Doubt::TooLittle(format!(
            "commits ran for only {watched}, and this needs {MIN_WATCHED}"
        )));
    }
    Ok(None)
}

fn usual(target: &Target) -> Micros {
    target.commit().and_then(ProbeResult::typical).unwrap_or_default()
}

fn claim(report: &Report, target: &Target, pauses: &Stalls) -> Option<Claim<Evidence>> {
    let longest = pauses.longest()?;
    let evidence = Evidence::from_stalls(pauses)?;
    let share = pauses.share();
    let period = evidence.period_s;
    let label = &target.label;
    let length = longest.seconds;
    let rhythm = period.map(|period| format!(", about every {period}")).unwrap_or_default();
    let mut sentences =
        vec![format!("{label} stalled for {length} at {}.", report.clock(target, longest.at))];
    if pauses.count > 1 {
        sentences.push(format!(
            "That is the longest of {} stalls in {}. Together they took {share} of the time.",
            Count(pauses.count as f64),
            pauses.watched
        ));
    }
    if let Some(incident) = report.stall_at(target, longest.at) {
        sentences.extend(
            incident.path_change().map(|it| format!("At that time the paths changed: {it}.")),
        );
        sentences.extend(
            incident.busiest_writer().map(|it| format!("The busiest other writer was {it}.")),
        );
    }
    if longest.host_s.is_some_and(|host| host * 2.0 > length) {
        sentences.push(format!(
            "At that time {}, so the storage may not be the cause.",
            Circumstance::HeldBack
        ));
    }
    let deciding = pauses.second_longest().filter(|_| length < MAX_SINGLE_STALL).unwrap_or(length);
    Some(Claim {
        confidence: if pauses.count > 2 { Confidence::Certain } else { Confidence::Likely },
        headline: match pauses.count {
            1 => format!("Commits on {label} stalled once, for {length}."),
            _ => format!("Commits on {label} stall for up to {length}{rhythm}."),
        },
        summary: sentences.join(" "),
        advice: next_step(target),
        evidence,
        weight: Weight::Costs(usual(target) * (share.0 / (1.0 - share.0).max(0.01))),
        // Steal is not periodic, so it cannot explain a series.
        excess: (period.is_none() && longest.host_s.is_none())
            .then(|| Excess::Once(deciding - MIN_STALL)),
    })
}

fn judge_watched(report: &Report, target: &Target, watched: &Watched) -> Judgement<Evidence> {
    let time = report.activity_of(target).map(|activity| activity.watched_s).unwrap_or_default();
    let stalls =
        own_load::incidents(report, target).filter(|(it, _)| it.kind == IncidentKind::Stall);
    let (unexplained, own): (Vec<_>, Vec<_>) = stalls.partition(|(_, cause)| cause.is_none());
    let is_stolen = |it: &Incident| {
        it.seconds < MAX_SINGLE_STALL
            && it
                .circumstances
                .iter()
                .any(|what| matches!(what, Circumstance::Steal(time) if *time >= it.seconds))
    };
    let all: Vec<_> = unexplained.into_iter().map(|(stall, _)| stall).collect();
    let matter = |stalls: &[&Incident]| Stalls::are_a_fault(stalls, watched.sync_us, time);
    // Steal is not periodic.
    let is_periodic = Stalls::are_periodic(&all);
    let counted: Vec<_> = all.iter().copied().filter(|it| is_periodic || !is_stolen(it)).collect();
    // Beside a cause that explains most, a few short ones are likely its too.
    let is_remnant = counted.len() * 3 <= own.len()
        && counted.iter().all(|it| it.seconds < stall::stall_threshold(watched.sync_us));
    if matter(&counted) && !is_remnant {
        return Ok(from_incidents(report, target, &counted, time).map_or(Seen::Clear, Seen::Found));
    }
    let has_slowed = report.incidents_of(target, IncidentKind::Slowdown).next().is_some();
    let tail = target
        .log_sync()
        .filter(|it| it.latency(Statistic::P999).is_some())
        .and_then(|it| it.latency(Statistic::P99));
    let tail = tail.filter(|p99| {
        p99.seconds() >= stall::tail_threshold(watched.sync_us) && !watched.syncs_in_background
    });
    if tail.is_some() || matter(&own.iter().map(|(stall, _)| *stall).collect::<Vec<_>>()) {
        return match tail {
            _ if checkpoint_load::RULE.finds(report, target) => hidden(checkpoint_load::HIDES),
            _ if own_load::io_limit(watched).is_some() => hidden(throttled::HIDES),
            _ if own_load::is_rereading(watched) => hidden(memory_limit::HIDES),
            _ if own_load::is_quota_spent(watched) => hidden("its CPU quota stopped the server"),
            Some(p99) if !has_slowed => {
                let longest = all.into_iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds));
                Ok(Seen::Found(bad_tail_claim(target, watched, p99, longest)))
            }
            _ => hidden("commits became slower for a while"),
        };
    }
    match watched.shortest_stall_s {
        _ if matter(&all) => hidden(steal::HIDES),
        _ if target.is_traced() && target.has_enough_timed_syncs() => Ok(Seen::Clear),
        _ if target.log_sync().and_then(ProbeResult::lost_events).is_some_and(|lost| lost > 0) => {
            hidden("the trace lost events")
        }
        _ if target.is_traced() => Err(Doubt::TooLittle(Remark::TooFewSyncs.to_string())),
        Some(least) => hidden(&format!("without a trace, only a stall of {least} or more is seen")),
        None => hidden("neither a trace nor the device's counters could show one"),
    }
}

fn bad_tail_claim(
    target: &Target,
    watched: &Watched,
    p99: Micros,
    stall: Option<&Incident>,
) -> Claim<Evidence> {
    let label = &target.label;
    let usual = watched.sync_us.map(|time| format!(", where {time} is usual")).unwrap_or_default();
    let longest = target.log_sync().and_then(|it| it.latency(Statistic::Max)).unwrap_or(p99);
    let heavy =
        watched.writers.first().filter(|writer| writer.bytes_per_s >= own_load::HEAVY_WRITE_RATE);
    let stall = stall.filter(|_| watched.own_writer.is_none());
    let writes = stall.map_or_else(
        || advice::during_the_watch(watched),
        |it| format!(" Its longest stall lasted {}.{}", it.seconds, advice::at_that_time(it)),
    );
    Claim {
        confidence: Confidence::Certain,
        headline: format!("Commits on {label} have a bad tail: the p99 of a sync is {p99}{usual}."),
        summary: format!("One sync in a hundred on {label} takes {p99} or longer.{writes}"),
        advice: heavy
            .map(advice::throttle)
            .or(watched.own_writer.as_ref().and_then(advice::spread))
            .or(stall.map(|it| advice::after(it, &next_step(target))))
            .unwrap_or_else(|| next_step(target)),
        evidence: Evidence::from_longest(longest.seconds()),
        weight: Weight::Costs(p99 * stall::FREQUENT_SHARE.0),
        excess: None,
    }
}

fn from_incidents(
    report: &Report,
    target: &Target,
    stalls: &[&Incident],
    watched: Seconds,
) -> Option<Claim<Evidence>> {
    let all = || stalls.iter().copied();
    let longest = all().max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    let pauses = Stalls::from_incidents(all(), watched);
    let evidence = Evidence::from_stalls(&pauses)?;
    let count = pauses.count;
    let period = evidence.period_s;
    let label = &target.label;
    let length = longest.seconds;
    let how_often = match count {
        1 => format!("once in {watched}, for {length}"),
        2 => format!("twice in {watched}, for {length} at most"),
        _ => format!("{} times in {watched}, for {length} at most", Count(count as f64)),
    };
    let rhythm = period.map(|period| format!(", about every {period}")).unwrap_or_default();
    let device = longest.device.as_ref().map(|name| format!(", on {name}")).unwrap_or_default();
    let share = pauses.share();
    let has_own = own_load::incidents(report, target)
        .any(|(it, cause)| it.kind == IncidentKind::Stall && cause.is_some());
    let apart = if has_own { ", apart from those that the server caused itself," } else { "" };
    let lasted = if longest.ongoing { "has not ended after" } else { "lasted" };
    Some(Claim {
        confidence: Confidence::Certain,
        headline: match stalls.iter().find(|it| it.ongoing) {
            Some(hang) => {
                format!("Commits on {label} hang: they have stalled for {} so far.", hang.seconds)
            }
            None => format!("Commits on {label} stalled {how_often}{rhythm}."),
        },
        summary: format!(
            "The longest stall of {label}{apart} began at {}{device}, and {lasted} {length}.{}",
            report.clock(target, longest.at),
            advice::at_that_time(longest)
        ),
        advice: advice::after(longest, &next_step(target)),
        evidence,
        weight: Weight::Costs(length.micros() * share.0),
        excess: None,
    })
}

fn next_step(target: &Target) -> String {
    if target.foreign_io().is_some() && !target.running_cluster() {
        return "Move or throttle the other writer, then measure again.".into();
    }
    match storage(target) {
        Storage::Controller(command) => {
            format!("Look for a patrol read or a battery cycle at that time: `{command}`.")
        }
        Storage::Flash(_) => "Check the SSD's wear and free space, and trim it: garbage \
                              collection causes such stalls."
            .into(),
        Storage::Cloud
        | Storage::Array(_)
        | Storage::Guest
        | Storage::Rotating(_)
        | Storage::Elsewhere(_)
        | Storage::Unknown => "Look in the storage's own log for what runs at that time: \
                               snapshots, replication, a failover, or a neighbour."
            .into(),
    }
}

fn from_a_log(target: &Target, long: &LongSyncs) -> Claim<Evidence> {
    const MAX_NAMED: usize = 3;
    let has = |figure: ToolFigure| target.result(figure).is_some();
    let what = match target.imported().map(|tool| &*tool.tool) {
        _ if has(ToolFigure::PostgresCheckpoint) => "The sync of one file in a checkpoint",
        _ if has(ToolFigure::Ioping) => "A request",
        Some("Oracle") => "A redo write",
        Some("SQL Server") => "An I/O request",
        Some("PostgreSQL") if has(ToolFigure::Logged) => "A commit",
        _ if has(ToolFigure::EtcdWalFsync) => "A WAL sync",
        _ => "A sync",
    };
    let most = long.longest_s;
    let least = long.listed.last().map_or(long.longest_s, |it| it.seconds);
    let is_a_timeout = long.count >= 3 && most <= least * 1.05 && least >= MAX_SINGLE_STALL * 5.0;
    let label = &target.label;
    let longest =
        format!("{}{}", if long.is_lower_bound { "more than " } else { "" }, long.longest_s);
    let times = listed(
        long.listed
            .iter()
            .take(MAX_NAMED)
            .filter_map(|sync| Some(format!("{} at {}", sync.seconds, sync.clock()?))),
    );
    let when = if times.is_empty() {
        let lengths = listed(long.listed.iter().take(MAX_NAMED).map(|sync| sync.seconds));
        if long.listed.len() > 1 {
            format!("The text shows {lengths}, but not when.")
        } else {
            "The text does not say when it stalled.".into()
        }
    } else {
        format!("The log shows {times}.")
    };
    Claim {
        confidence: Confidence::Certain,
        headline: match long.count {
            1 => format!("{what} on {label} stalled once, for {longest}."),
            2 => format!("{what} on {label} stalled twice, and the longer one took {longest}."),
            count => format!(
                "{what} on {label} stalled {} times, and the longest took {longest}.",
                Count(count as f64)
            ),
        },
        summary: format!("{what} on {label} should take milliseconds. {when}"),
        advice: match is_a_timeout {
            true => {
                "All took equally long, which suggests a timeout and a retry, and not load. Check \
                 each path to the storage, and the kernel's log."
            }
            false => {
                "Run `fsyncprobe watch` on that host until it happens again. It names what else \
                 writes there."
            }
        }
        .into(),
        evidence: Evidence {
            count: Some(long.count),
            longest_at: long.listed.first().and_then(|sync| sync.at),
            ..Evidence::from_longest(long.longest_s)
        },
        // A histogram spans the life of a server, so its usual sync matters more.
        weight: if long.is_lower_bound {
            Weight::Aside
        } else {
            Weight::Costs(long.longest_s.micros())
        },
        excess: None,
    }
}

fn from_a_p99(target: &Target, tool: &str) -> Option<Claim<Evidence>> {
    let p99 = target
        .commit()
        .and_then(|commit| commit.latency(Statistic::P99))
        .or(target.pasted_sync_p99())?;
    let usual = target.commit().or(target.result(ToolFigure::FioSync))?.typical()?;
    let label = &target.label;
    let about = if target.is_interpolated() { "about " } else { "" };
    (p99.seconds() >= stall::tail_threshold(Some(usual))).then(|| Claim {
        confidence: Confidence::Likely,
        headline: format!(
            "Commits on {label} have a bad tail: the p99 is {about}{p99}, where {usual} is usual."
        ),
        summary: format!(
            "One commit in a hundred on {label} waits {about}{p99} or longer. {tool} does not say \
             when, or whether the host held it back."
        ),
        advice: RUN_A_SOAK.into(),
        evidence: Evidence::from_longest(p99.seconds()),
        weight: Weight::Costs(p99 * stall::FREQUENT_SHARE.0),
        excess: None,
    })
}

const RUN_A_SOAK: &str =
    "Find out when the stalls come, and what else runs then. A soak shows both.";

/// Other tools give no times of day, only percentiles and the longest wait.
fn from_another_tool(target: &Target, tool: &str) -> Judgement<Evidence> {
    let mut latencies =
        target.measured().filter_map(|result| result.latency(Statistic::Max).zip(result.typical()));
    let Some((max, typical)) = latencies.find(|&(max, typical)| {
        max.seconds() >= MAX_SINGLE_STALL && max >= typical * FAR_ABOVE_USUAL
    }) else {
        let doubt = || Doubt::TooLittle(format!("{tool} does not list its stalls"));
        return from_a_p99(target, tool).map(Seen::Found).ok_or_else(doubt);
    };
    let label = &target.label;
    Ok(Seen::Found(Claim {
        confidence: Confidence::Likely,
        headline: format!("{label} stalled for up to {max}."),
        summary: format!(
            "{label} stalled for up to {max}, where {typical} is usual. {tool} does not say when, \
             or how often."
        ),
        advice: RUN_A_SOAK.into(),
        evidence: Evidence::from_longest(max.seconds()),
        weight: Weight::Aside,
        excess: None,
    }))
}

fn manual() -> Manual {
    Manual {
        meaning: "Now and then all commits wait for a long time. The mean usually hides this, and \
                  often the p99 does too.",
        seen: format!(
            "Two commits took {} times the usual time plus {MIN_STALL}, or one took \
             {MAX_SINGLE_STALL}. Or the tail is bad: {} of the commits, or of the time, went \
             beyond {SLOW_SYNC_P99} and beyond {} times the usual time. Time in which this host \
             held the probe back is taken out first: a CPU quota, a wait for a CPU, or steal. In \
             `watch` and `load` one such stall is enough. `watch` also counts shorter ones that \
             keep a beat, and leaves out those that the server's own checkpoints or limits \
             explain. `show` reports those in a pasted log or p99.",
            stall::USUAL_COMMITS,
            stall::FREQUENT_SHARE,
            stall::TAIL_FACTOR
        ),
        remedy: "Look for what runs at those times: a snapshot, a backup, replication, a \
                 failover, a patrol read, or the garbage collection of an SSD.",
        confirm: "Run `fsyncprobe watch` or `fsyncprobe --soak` for longer than the time between \
                  the stalls. It should list no incident.",
    }
}
