//! The statements on a post: the figures that are no commit, and what to ask its sender.

use model::catalog;
use model::report::{
    Caveat, Count, Diagnosis, Imported, Named, ProbeId, ProbeResult, Report, Share, Statistic,
    Target, Times, ToolFigure, Unsafe, WaitCounts,
};

use super::compose::Role;
use super::findings;
use super::wording::{Statement as S, Waited};
use crate::analysis::margins::{ALIKE, NOISE};
use crate::analysis::statistics::{are_unlike, compare, compare_like, lacks_its_options};
use crate::analysis::transactions;
use crate::diagnose::rules::{commit_gap, not_durable, not_the_storage, slow_commit, stalls};

/// More would bury the answer, and the table has them all.
const MAX_NAMED: usize = 3;
/// Every pair is compared, so a post of very many runs would take too long.
const MAX_COMPARED: usize = 50;
/// From the most telling to the least.
const OTHER_FIGURES: [ToolFigure; 7] = {
    use ToolFigure::{Dd, FioWrite, Ioping, Pgbench, SysbenchOltp, Timed, WriteAlone};
    [WriteAlone, Pgbench, SysbenchOltp, Timed, FioWrite, Ioping, Dd]
};

type Side<'a> = (&'a Target, &'a ProbeResult);

fn pasted(report: &Report) -> impl Iterator<Item = (&Target, &Imported)> {
    report.targets.iter().filter_map(|target| Some((target, target.imported()?)))
}

/// The slowest and the fastest that can be compared, and their ratio.
fn widest_gap(report: &Report, probe: impl Into<ProbeId> + Copy) -> Option<([Side<'_>; 2], f64)> {
    let all = pasted(report).filter_map(|(target, _)| Some((target, target.result(probe)?)));
    let all: Vec<_> = all.take(MAX_COMPARED).collect();
    let pairs = all.iter().flat_map(|&slow| all.iter().map(move |&fast| [slow, fast]));
    let pairs = pairs.filter(|[slow, fast]| slow.0.label != fast.0.label);
    pairs
        .filter_map(|pair| Some((pair, compare(pair[0].1, pair[1].1)?.ratio)))
        .max_by(|a, b| a.1.total_cmp(&b.1))
}

/// Where no figure is a commit's, but the others say something.
pub fn without_commits(report: &Report) -> Option<Vec<S<'_>>> {
    if let Some((target, counts)) =
        pasted(report).find_map(|(target, tool)| Some((target, tool.waits?)))
    {
        return wait_events(report, target, counts);
    }
    let of_a_kind = |&kind: &ToolFigure| match widest_gap(report, kind) {
        Some((sides, ratio)) => other_gap(kind, sides, ratio),
        None => without_options(report, kind),
    };
    OTHER_FIGURES.iter().find_map(of_a_kind).or_else(|| lone_figure(report))
}

/// Two runs of one tool whose commands the post does not show.
fn without_options(report: &Report, kind: ToolFigure) -> Option<Vec<S<'_>>> {
    let mut all = pasted(report).filter_map(|(target, _)| {
        let result = target.result(kind).filter(|it| lacks_its_options(it))?;
        Some((target.label.as_str(), catalog::shown(result)?))
    });
    let (first, second) = (all.next()?, all.next()?);
    Some(vec![S::MayNotBeComparable, S::OptionsUnknown([first.0, second.0], [first.1, second.1])])
}

fn wait_events<'a>(
    report: &'a Report,
    target: &'a Target,
    counts: WaitCounts,
) -> Option<Vec<S<'a>>> {
    let kinds = [
        (counts.for_wal, Waited::Wal),
        (counts.for_standby, Waited::Standby),
        (counts.for_data, Waited::Data),
    ];
    let (count, what) = kinds.into_iter().max_by_key(|kind| kind.0)?;
    let label = &target.label;
    Some(match unmoved_by_the_wal(report, target) {
        _ if count * 2 < counts.all => {
            vec![S::MostWaitsAreOthers(label), S::FewStorageWaits(count, counts, what)]
        }
        Some(reason) => vec![S::WaitsAreNoLimit(label, count, counts, what), reason],
        None => vec![S::StorageWaits(label, count, counts, what), S::LookAtWaits(what)],
    })
}

/// Another run has hardly a wait for the WAL, and is no faster.
fn unmoved_by_the_wal<'a>(report: &'a Report, target: &Target) -> Option<S<'a>> {
    let own = target.transactions()?;
    pasted(report).find_map(|(other, tool)| {
        let counts = tool.waits?;
        let its = other.transactions()?;
        let statement =
            S::SameRateWithoutWaits(&other.label, Count(own.ops_per_s?), Count(its.ops_per_s?));
        (counts.for_wal * 10 < counts.all && compare_like(own, its)?.ratio < ALIKE)
            .then_some(statement)
    })
}

fn other_gap(
    kind: ToolFigure,
    [(slow, slower), (fast, faster)]: [Side<'_>; 2],
    ratio: f64,
) -> Option<Vec<S<'_>>> {
    let labels = [slow, fast].map(|it| it.label.as_str());
    let figures = [catalog::shown(slower)?, catalog::shown(faster)?];
    let tool = slow.imported()?;
    let is_idle = tool.client_cpu.is_some_and(|cpu| cpu < transactions::MIN_COMMIT_SHARE);
    let meaning = match kind {
        ToolFigure::WriteAlone if tool.has_write_cache == Some(false) => S::CacheIsOff(&slow.label),
        ToolFigure::WriteAlone => S::WritesNotSynced,
        ToolFigure::Timed if is_idle && ratio >= NOISE => S::CommandWaited,
        ToolFigure::Pgbench | ToolFigure::SysbenchOltp if ratio >= ALIKE => {
            match transactions::ratio(slow, fast, ProbeId::Select) {
                Some(reads) if reads >= ALIKE => S::ReadsAreSlowerToo(Times(reads)),
                Some(_) => S::ReadsAreAlike,
                None => S::CommitsAreOneSuspect,
            }
        }
        _ => S::NoCommitAmongFigures,
    };
    let claim = if ratio < ALIKE {
        S::ToolAlike(kind, labels, figures)
    } else {
        S::ToolGap(kind, Times(ratio), labels, figures)
    };
    let noise = (ALIKE..NOISE).contains(&ratio).then_some(S::SingleRunsVary);
    Some([claim].into_iter().chain(noise).chain([meaning]).collect())
}

fn lone_figure(report: &Report) -> Option<Vec<S<'_>>> {
    if report.targets.iter().flat_map(Target::measured).map(|it| it.probe).eq([ToolFigure::Hdparm])
    {
        return Some(vec![S::HdparmOnlyReads]);
    }
    pasted(report).find_map(|(target, _)| {
        let label = &target.label;
        let time = |kind: ToolFigure, statistic| target.result(kind)?.latency(statistic);
        if let Some(write) = time(ToolFigure::WriteAlone, Statistic::Mean) {
            let rate = target.result(ToolFigure::FioWrite).and_then(|it| it.ops_per_s);
            let rate = rate.map(|rate| S::WriteRate(label, Count(rate)));
            return Some([S::OneWrite(label, write)].into_iter().chain(rate).collect());
        }
        let wait =
            time(ToolFigure::OracleCommit, Statistic::Mean).map(|it| S::OracleWait(label, it));
        Some(vec![
            wait.or(time(ToolFigure::Logged, Statistic::Max).map(|it| S::LongestCall(label, it)))?,
        ])
    })
}

fn blocked_processes(report: &Report) -> Option<S<'_>> {
    let all = pasted(report).filter_map(|(target, tool)| Some((target, tool.blocked?)));
    let (target, blocked) = all.max_by_key(|(_, it)| it.processes)?;
    (blocked.processes > 1).then_some(S::Blocked(
        &target.label,
        blocked.processes,
        blocked.for_writes,
    ))
}

fn bulk_rates(report: &Report) -> Option<S<'_>> {
    let ([slow, fast], _) =
        widest_gap(report, ProbeId::BulkBuffered).filter(|(_, ratio)| *ratio < NOISE)?;
    Some(S::BulkRates(&fast.0.label, fast.1.bytes_per_s?, &slow.0.label, slow.1.bytes_per_s?))
}

fn remark<'a>((target, tool): (&'a Target, &'a Imported)) -> Option<S<'a>> {
    let label = &target.label;
    let repeated = tool.caveats.iter().find_map(|caveat| match *caveat {
        Caveat::Repeated(runs, least, most) if most >= least * NOISE => {
            Some(S::SlowestRun(label, runs, most))
        }
        _ => None,
    });
    let share =
        transactions::whole_and_commit(target).filter(|_| !transactions::commit_is_minor(target));
    let share = share.map(|(whole, commit)| {
        S::CommitShare(
            label,
            Share::from_parts(commit.0, whole.0),
            target.transactions().is_some(),
            whole,
        )
    });
    repeated.or(share)
}

/// The caveats that are a conclusion of their own.
fn conclusions<'a>((target, tool): (&'a Target, &'a Imported)) -> impl Iterator<Item = S<'a>> {
    use Caveat::{
        CheckpointsForced, DdReads, DdStopped, DdUnsynced, FewBranches, FioJobs, Fragment,
        IostatMostlyReads, MacOs, Writethrough,
    };
    let has_nothing_else = target.measured().count() == 1;
    let is_telling = move |it: &&Caveat| match it {
        DdReads | DdStopped | DdUnsynced => has_nothing_else,
        _ => matches!(
            it,
            CheckpointsForced(_)
                | FewBranches(..)
                | FioJobs
                | Fragment
                | IostatMostlyReads(..)
                | MacOs
                | Writethrough
        ),
    };
    tool.caveats.iter().filter(is_telling).map(|it| S::Caveat(&target.label, it))
}

/// Of one run with barriers, and one without.
fn flush_cost(report: &Report) -> Option<S<'_>> {
    let (fast, _) = pasted(report).find(|(_, tool)| tool.stated == Some(Unsafe::Nobarrier))?;
    let safe = pasted(report).filter(|(_, tool)| tool.stated.is_none());
    let [only] = safe.filter_map(|(it, _)| it.commit_mean()).collect::<Vec<_>>()[..] else {
        return None;
    };
    let saved = only - fast.commit_mean()?;
    (saved.0 > 0.0).then_some(S::SavedByNobarrier(&fast.label, saved))
}

/// The one option of each, where the two jobs are of one kind and differ in no other.
fn only_difference<'a>(own: &'a str, its: &'a str) -> Option<[&'a str; 2]> {
    const NEITHER: &str = "no such option";
    let apart = |job: &'a str, other: &str| {
        let options = job.split(", ").filter(|it| !other.split(", ").any(|known| known == *it));
        match options.collect::<Vec<_>>()[..] {
            [] => Some(NEITHER),
            [only] if !job.starts_with(only) => Some(only),
            _ => None,
        }
    };
    let both = [apart(own, its)?, apart(its, own)?];
    // The ways to sync are values of one option.
    let [own, its] = both
        .map(|it| if it.contains("sync") { "sync" } else { it.split('=').next().unwrap_or(it) });
    (own == its || both.contains(&NEITHER)).then_some(both)
}

/// Two runs of one tool give a ratio if they differ in one option, and in nothing else.
fn unlike_options(report: &Report) -> Option<S<'_>> {
    let (first, _) = pasted(report).next()?;
    pasted(report).skip(1).find_map(|(other, tool)| {
        let shared = first.commit().into_iter().chain(first.measured());
        let mut shared = shared.filter(|it| it.probe != ToolFigure::Iostat);
        let (own, its) = shared.find_map(|own| Some((own, other.result(own.probe)?)))?;
        // The time of fio's write leaves its sync out, and the rate does not.
        let whole = |it: &ProbeResult| ProbeResult {
            latency_us: it.latency_us.clone().filter(|_| it.probe != ToolFigure::FioWrite),
            ..it.clone()
        };
        let jobs = [own.tool.job.as_deref()?, its.tool.job.as_deref()?];
        let labels = [&*first.label, &other.label];
        let with_ratio = || {
            let options = only_difference(jobs[0], jobs[1])
                .filter(|_| tool.same_place_as.as_deref() == Some(labels[0]))?;
            let (own, its) = (&whole(own), &whole(its));
            let ratio = compare(&ProbeResult { tool: own.tool.clone(), ..its.clone() }, own)?.ratio;
            let mut sides = [
                (labels[0], options[0], catalog::shown(own)?),
                (labels[1], options[1], catalog::shown(its)?),
            ];
            sides.rotate_left(usize::from(ratio >= 1.0));
            Some(S::OneOption(Times(ratio.max(1.0 / ratio)), sides))
        };
        are_unlike(own, its).then(|| {
            with_ratio().unwrap_or(S::NotComparable(labels[0], jobs[0], labels[1], jobs[1]))
        })
    })
}

fn unsafe_speed<'a>(report: &'a Report, diagnosis: &Diagnosis) -> Option<S<'a>> {
    let is_unsafe = |target: &Target| diagnosis.has(not_durable::ID, &target.label);
    let kinds = [ToolFigure::Pgbench, ToolFigure::SysbenchOltp];
    let ([slow, fast], ratio) = kinds.into_iter().find_map(|kind| widest_gap(report, kind))?;
    let is_unfair = is_unsafe(fast.0) && !pasted(report).all(|(target, _)| is_unsafe(target));
    is_unfair.then_some(S::SpeedDoesNotCount(&fast.0.label, Times(ratio), &slow.0.label))
}

fn reply<'a>(report: &'a Report, diagnosis: &Diagnosis) -> [S<'a>; 2] {
    let named = |kind| {
        pasted(report).filter(move |(_, tool)| tool.named_by == Some(kind) && tool.tool != "iostat")
    };
    // The labels go into a command line.
    let is_word = |label: &&str| {
        label.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
            && !label.starts_with('-')
    };
    let places = named(Named::Place).map(|(target, _)| target.label.as_str()).filter(is_word);
    let needs_soak = diagnosis.findings.iter().any(|it| it.id == stalls::ID);
    let has = |tools: &[&str]| {
        pasted(report).flat_map(|it| &it.1.runs).any(|run| tools.contains(&&*run.tool))
    };
    let lacks_its_own_test = has(&["pgbench", "PostgreSQL"]) && !has(&["pg_test_fsync"]);
    [
        S::AskTheSender(
            places.take(MAX_NAMED).collect(),
            named(Named::Host).count() > 1,
            needs_soak,
        ),
        if lacks_its_own_test { S::OrPgTestFsync } else { S::OrFio },
    ]
}

pub fn with_remarks<'a>(
    mut all: Vec<S<'a>>,
    report: &'a Report,
    diagnosis: &'a Diagnosis,
) -> Vec<S<'a>> {
    if !pasted(report).any(|(target, _)| target.controllers.is_empty()) {
        return all;
    }
    let elsewhere = diagnosis.findings.iter().find(|it| it.id == not_the_storage::ID);
    // A claim about the commit would distract from that.
    all.retain(|it| elsewhere.is_none() || it.role() != Role::Claim);
    all.extend(elsewhere.into_iter().flat_map(|finding| {
        let [_, summary, step] = findings::in_full(finding, report);
        [S::NotTheStorage(finding), summary, step]
    }));
    all.extend(blocked_processes(report).into_iter().chain(bulk_rates(report)));
    all.extend(pasted(report).filter_map(remark).take(MAX_NAMED));
    all.extend(
        [flush_cost(report), unlike_options(report), unsafe_speed(report, diagnosis)]
            .into_iter()
            .flatten(),
    );
    // Both sides of a gap had those locks.
    let has_gap = diagnosis.faults().any(|it| it.id == commit_gap::ID);
    let matters = |it: &S| !has_gap || !matches!(it, S::Caveat(_, Caveat::FewBranches(..)));
    all.extend(pasted(report).flat_map(conclusions).filter(matters).take(MAX_NAMED));
    all.extend(pasted(report).find_map(|(target, tool)| {
        Some(S::KernelTrouble(&target.label, tool.kernel_log.first()?))
    }));
    // The reply is its step.
    for finding in diagnosis.faults().filter(|it| it.id == slow_commit::ID) {
        let [.., step] = findings::in_full(finding, report);
        all.retain(|it| *it != step);
    }
    all.extend(reply(report, diagnosis));
    all
}
