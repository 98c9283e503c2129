//! What a report does not show.

use std::collections::BTreeMap;

use model::catalog::{self, result_or_twin};
use model::report::{
    Answer, Body, Count, Depth, Diagnosis, Doubt, FindingId, InputKind, Layer, Obstacle, ProbeId,
    ProbeResult, ProbeStatus, Quantity, Remark, Report, Role, Severity, Target, Untested,
};
use model::text::listed;

use super::rules::{self, cpu_limit, io_error, memory_limit, slowdown as slowed, stalls};
use crate::analysis::capacity::Reserves;
use crate::analysis::change_point::slowdown;
use crate::analysis::stall::{Blame, Stalls};

/// What `watch` sets out to find, and can be kept from seeing.
const WATCH_FINDINGS: [FindingId; 6] = [
    rules::commits_held::ID,
    io_error::ID,
    cpu_limit::ID,
    memory_limit::ID,
    stalls::ID,
    slowed::ID,
];

/// Why a rule cannot tell, as part of a sentence.
pub fn why_cannot_tell(doubt: &Doubt, target: &Target) -> String {
    match doubt {
        Doubt::NoFigures(probe) => catalog::why_missing(target, *probe),
        Doubt::TooLittle(why) | Doubt::Hidden(why) => why.clone(),
    }
}

/// Each is a reason, what it kept from being tested, and on which targets.
#[derive(Default)]
struct Gaps<'a>(Vec<(String, String, Vec<&'a str>)>);

impl<'a> Gaps<'a> {
    fn add(&mut self, reason: &str, what: String, target: &'a Target) {
        match self.0.iter_mut().find(|gap| gap.0 == reason && gap.1 == what) {
            Some((_, _, labels)) => labels.push(&target.label),
            None => self.0.push((reason.into(), what, vec![&target.label])),
        }
    }

    fn lines(self, targets: usize) -> impl Iterator<Item = Untested> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (reason, what, labels) in self.0 {
            alike.entry((reason, labels)).or_default().push(what);
        }
        alike.into_iter().map(move |((reason, labels), things)| {
            let place = place(labels, targets);
            untested(listed(things) + &place, reason)
        })
    }
}

fn untested(subject: impl Into<String>, reason: impl Into<String>) -> Untested {
    Untested { subject: subject.into(), reason: reason.into(), is_in_verdict: false }
}

fn why_skipped(result: &ProbeResult) -> String {
    match &result.reason {
        Some(
            need @ (Remark::NeedsDevice
            | Remark::NeedsDestroy
            | Remark::Unsupported(Obstacle::NeedsFilesystem)),
        ) => format!("it {need}"),
        Some(reason) => reason.to_string(),
        None => "it was skipped".into(),
    }
}

/// Names the targets, unless they are all of them.
fn place(labels: Vec<&str>, targets: usize) -> String {
    if labels.len() < targets { format!(" on {}", listed(labels)) } else { String::new() }
}

/// Where a search found nothing, and the least that it covered there.
fn searched<T: PartialOrd>(
    report: &Report,
    targets: &[&Target],
    covered: impl Fn(&Target) -> Option<T>,
) -> Option<(String, T)> {
    let (labels, extents): (Vec<_>, Vec<_>) =
        targets.iter().filter_map(|target| Some((target.label.as_str(), covered(target)?))).unzip();
    let least =
        extents.into_iter().reduce(|least, next| if next < least { next } else { least })?;
    Some((place(labels, report.targets.len()), least))
}

pub fn not_tested(report: &Report, diagnosis: &Diagnosis) -> Vec<Untested> {
    let mut skipped = Gaps::default();
    for target in &report.targets {
        for result in target
            .results
            .iter()
            .filter(|result| result.status == ProbeStatus::Skipped && !result.follow_up)
        {
            if result_or_twin(target, result.probe).is_none() {
                let what = if result.probe == ProbeId::BulkRaw {
                    "raw writes".into()
                } else if result.probe == ProbeId::IntegrityWrite {
                    continue;
                } else if result.probe == ProbeId::IntegrityRead {
                    "data integrity".into()
                } else {
                    result.probe.to_string()
                };
                skipped.add(&why_skipped(result), what, target);
            }
        }
    }
    let mut gaps: Vec<_> = skipped.lines(report.targets.len()).collect();
    let is_own = |target: &&Target| !target.is_pasted() && target.measured().next().is_some();
    let (watched, others): (Vec<_>, Vec<_>) =
        report.targets.iter().partition(|it| it.watched().is_some());
    let own: Vec<_> = others.into_iter().filter(is_own).collect();
    gaps.extend(undecided(report, diagnosis, &watched).lines(report.targets.len()));
    if matches!(report.body, Body::Run { .. } | Body::Check { .. } | Body::Show) && !own.is_empty()
    {
        gaps.extend(undecided(report, diagnosis, &own).lines(report.targets.len()));
        gaps.extend(beyond_reach(report, diagnosis, &own));
    }
    if matches!(report.body, Body::Load) {
        gaps.extend(beyond_reach(report, diagnosis, &own));
    }
    gaps.extend(on_the_node(report, &own));
    let without_burst = searched(report, &own, |target| {
        let writes = target.result(ProbeId::LoadBurst)?.ops?;
        (!Reserves::new(target).has_burst).then_some(writes)
    });
    gaps.extend(without_burst.map(|(place, count)| {
        untested(
            format!("a larger burst allowance{place}"),
            format!("none ended within {} writes, and --soak looks further", Count(count as f64)),
        )
    }));
    gaps
}

/// What a container cannot see.
fn on_the_node(report: &Report, targets: &[&Target]) -> Option<Untested> {
    let confined = || targets.iter().filter(|target| target.limits_are_hidden());
    let disk = confined().next()?.devices().next().map(|device| format!("/dev/{}", device.name));
    let place =
        place(confined().map(|target| target.label.as_str()).collect(), report.targets.len());
    let command =
        format!("run `fsyncprobe inspect {}` on the node", disk.as_deref().unwrap_or("DIRECTORY"));
    Some(untested(
        format!("limits above this container, and its drives' own state{place}"),
        command,
    ))
}

/// The faults of which the rules could not tell.
fn undecided<'a>(report: &Report, diagnosis: &Diagnosis, targets: &[&'a Target]) -> Gaps<'a> {
    let mut gaps = Gaps::default();
    for target in targets {
        let were_chosen = report
            .origin_of(target)
            .parameters
            .as_ref()
            .is_some_and(|parameters| parameters.probes_chosen);
        let is_asked = |id| target.watched().is_none() || WATCH_FINDINGS.contains(&id);
        for rule in
            rules::ALL.iter().filter(|it| it.severity() != Severity::Info && is_asked(it.id()))
        {
            match diagnosis.answer(rule.id(), &target.label) {
                Some(Answer::CannotTell(Doubt::Hidden(why))) => {
                    gaps.add(why, rule.id().to_string(), target);
                }
                // A probe that was skipped is named above, and one that was left out needs no word.
                Some(Answer::CannotTell(Doubt::NoFigures(probe)))
                    if !were_chosen && catalog::get(*probe).runs == catalog::Runs::OnRequest =>
                {
                    gaps.add("this needs --thorough", rule.id().to_string(), target);
                }
                Some(
                    Answer::Found
                    | Answer::Clear
                    | Answer::CannotTell(Doubt::NoFigures(_) | Doubt::TooLittle(_)),
                )
                | None => {}
            }
        }
    }
    gaps
}

fn has_for_each_device(report: &Report, kind: InputKind) -> bool {
    let Some(sign_off) = &report.sign_off else { return false };
    let of_the_kind = || sign_off.inputs.iter().filter(|input| input.kind == kind);
    let is_covered = |input: &model::report::Input| {
        let is_tested = |device| of_the_kind().any(|test| test.identities.contains(device));
        input.kind == kind
            || (!input.identities.is_empty() && input.identities.iter().all(is_tested))
    };
    of_the_kind().next().is_some()
        && (sign_off.same_device == Some(true)
            || (!report.redacted && sign_off.inputs.iter().all(is_covered)))
}

/// What lies past the end of any run.
fn beyond_reach(report: &Report, diagnosis: &Diagnosis, targets: &[&Target]) -> Vec<Untested> {
    let mut gaps = Vec::new();
    let is_quick =
        report.origin.parameters.as_ref().is_some_and(|parameters| {
            parameters.depth == Depth::Quick && parameters.load.is_none()
        });
    if is_quick && targets.iter().all(|target| target.attempt(ProbeId::UnbrokenCommit).is_none()) {
        gaps.push(untested(
            "stalls, and a cache that fills up",
            "--quick leaves the sustained runs out",
        ));
    }
    let was_soaked = has_for_each_device(report, InputKind::Soak);
    let without_stalls = searched(report, targets, |target| {
        let unbroken = target.measured().filter(|it| {
            it.timeline.is_some() && catalog::get(it.probe).class == catalog::Class::PlainCommit
        });
        let time = unbroken.filter_map(|it| it.seconds).reduce(Quantity::max)?;
        let has_signs = matches!(
            diagnosis.answer(stalls::ID, &target.label),
            Some(Answer::Found | Answer::CannotTell(Doubt::Hidden(_)))
        );
        // The rule overlooks a single stall, and the pauses that a policy allows.
        let has_none =
            target.allowed_pauses().is_empty() && Stalls::long(target, Blame::Any).count == 0;
        (!was_soaked && !has_signs && has_none).then_some(time)
    });
    if let Some((place, time)) = without_stalls {
        gaps.push(untested(
            format!("rare stalls{place}"),
            format!("there were none in {time}, and a longer --soak looks further"),
        ));
    }
    let without_cliff = searched(report, targets, |target| {
        let stream = target.result(ProbeId::CacheFill).or(target.result(ProbeId::UnbrokenStream))?;
        // A cache keeps one copy of a block that is written again.
        slowdown(stream)
            .is_none()
            .then_some(stream.bytes?.min(target.footprint_bytes().or(stream.bytes)?))
    });
    if let Some((place, bytes)) = without_cliff {
        gaps.push(untested(
            format!("a larger cache{place}"),
            format!(
                "writes did not slow down within {:.0} MB, and --cache-size writes more",
                bytes.0 as f64 / 1e6
            ),
        ));
    }
    let logged = searched(report, targets, |target| {
        let work = target.result(ProbeId::BulkBuffered)?.device.as_ref()?;
        let bytes = |role| {
            let disks =
                target.devices().filter(|device| device.role == role && device.kind != Layer::Zvol);
            disks
                .filter_map(|device| Some(work.by_device.get(&device.name)?.written_bytes))
                .sum::<f64>()
        };
        (bytes(Some(Role::Log)) > bytes(None) && work.zfs.is_some()).then_some(())
    });
    gaps.extend(logged.map(|(place, ())| {
        untested(format!("the pool's bulk rate{place}"), "its log device took those writes")
    }));
    let is_unverified = |target: &&Target| {
        target.integrity().is_none() && target.attempt(ProbeId::IntegrityRead).is_none()
    };
    if targets.iter().all(is_unverified) {
        gaps.push(untested("data integrity", "no data was verified"));
    }
    let of_logs_alone = searched(report, targets, |target| {
        let is_plain = target.attempt(ProbeId::IntegrityWrite).is_none() && !report.has_clauses();
        Some(target.integrity().filter(|_| is_plain && target.bulk().is_some())?.verified_bytes)
    });
    gaps.extend(of_logs_alone.map(|(place, bytes)| {
        untested(
            format!("the integrity of bulk data{place}"),
            format!("only {bytes} were read back, and `fsyncprobe check` verifies more"),
        )
    }));
    let unsized_runs = targets.iter().filter(|target| {
        report
            .origin_of(target)
            .parameters
            .as_ref()
            .is_some_and(|parameters| parameters.cache_size.is_none())
    });
    let spans = unsized_runs
        .flat_map(|target| target.measured())
        .filter_map(|result| Some(result.profile.as_ref()?.span_bytes));
    gaps.extend(spans.max().map(|span| {
        untested(
            format!("profiles over more than {span}"),
            "an array's cache may hold that much, so use a larger --size",
        )
    }));
    if report.sign_off.is_some() && !was_soaked {
        gaps.push(untested("a long run with a failover", "use --soak for that"));
    }
    if !has_for_each_device(report, InputKind::PowerCut) {
        gaps.push(untested("a power cut", "use `fsyncprobe durability` for that"));
    }
    gaps
}
