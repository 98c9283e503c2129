//! Gathers the runs of a post into its subjects: a host, a path or a device that a prompt or a
//! command gives.

use std::sync::LazyLock;

use judge::analysis::margins::NOISE;
use model::report::{
    Caveat, Imported, Micros, Named, Observation, ProbeId, Quantity, Target, ToolFigure, Unsafe,
};
use regex::Regex;

use super::figures::pattern;
use super::run::{Run, taking};
use super::settings::{self, Key, Settings, State};
use super::transcript::{Kind, Line, Transcript};

const MAX_LABEL_LENGTH: usize = 48;

static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:\bof=|filename[= ]|directory[= ]|pg_test_fsync\b.*-f ?|(?:ioping|pveperf|hdparm)\b.* )['\x22]?(/[\w/.-]*)",
    )
});

/// What tells one subject from another.
#[derive(Clone, Default, PartialEq)]
struct Where {
    name: Option<(String, Named)>,
    /// A directory, or a device.
    place: Option<String>,
    state: State,
}

struct Subject {
    at: Where,
    run: Run,
    /// It is of the same command as the run before, and no words stand between them.
    is_repeat: bool,
}

fn place_in(command: &str, directory: Option<&str>) -> Option<String> {
    let Some(found) = PLACE.captures(command) else {
        return directory.filter(|it| it.starts_with('/')).map(Into::into);
    };
    let names_a_file =
        ["of=", "filename", "pg_test_fsync"].iter().any(|key| found[0].starts_with(key));
    let path = std::path::Path::new(&found[1]);
    let place = if names_a_file && (!path.starts_with("/dev") || path.starts_with("/dev/shm")) {
        path.parent()?
    } else {
        path
    };
    Some(place.to_string_lossy().trim_end_matches('/').into())
        .filter(|it: &String| !it.is_empty() && it != "/dev/null" && it != "/dev/zero")
}

fn locate(
    runs: Vec<Run>,
    transcript: &Transcript,
    used: &[bool],
    settings: &Settings,
) -> Vec<Subject> {
    let is_alone = runs.len() == 1;
    let mut before = None;
    let subject = |mut run: Run| {
        let previous = before.replace(run.at);
        let command = transcript.command_before(run.at);
        let from = previous.map_or(0, |at| transcript.line_at(at) + 1);
        let has_words = (from..transcript.line_at(run.at)).any(|index| {
            let Line { kind, text, .. } = transcript.lines[index];
            (kind == Kind::Prose && !used[index]) || (kind != Kind::Command && text.ends_with(':'))
        });
        let is_first = command.is_some_and(|command| previous.is_none_or(|at| at < command.at));
        // After some words, a further result of the same command may be of another host.
        let owner = command.filter(|_| is_first || !has_words);
        let place = run.place.clone().or_else(|| place_in(owner?.text, owner?.directory));
        let name = owner.and_then(|command| command.name);
        let mut state = settings.at(run.at, name.map(|name| name.0), place.as_deref(), is_alone);
        state.extend(owner.into_iter().flat_map(|it| settings::in_line(it.text)));
        // A server's settings do not reach a tool that writes by itself.
        let of_a_server = |setting| !matches!(setting, Unsafe::Nobarrier | Unsafe::SyncDisabled);
        state.retain(|key, is_set| match *key {
            Key::Durability(setting) => *is_set && (run.is_of_a_server() || !of_a_server(setting)),
            Key::CacheOff => true,
        });
        run.about.stated = state.keys().find_map(|key| match key {
            Key::Durability(setting) => Some(*setting),
            Key::CacheOff => None,
        });
        let disk = Some(&*run.label).filter(|it| !it.is_empty()).or(name.map(|name| name.0));
        let by_hdparm = state.get(&Key::CacheOff).map(|is_off| !is_off);
        run.about.has_write_cache =
            by_hdparm.or_else(|| settings.has_write_cache(disk, place.as_deref()));
        let earlier = previous.and_then(|at| transcript.command_before(at));
        let is_repeat = !has_words
            && earlier.zip(command).is_some_and(|(earlier, own)| match earlier.at == own.at {
                // A loop, a script or a shell for many hosts may reach another subject each time.
                true => own.is_one_call_of(&run.about.tool),
                false => {
                    transcript.command_before(own.at - 1).is_some_and(|it| it.at == earlier.at)
                        && (earlier.text, earlier.name) == (own.text, own.name)
                }
            });
        let name = name.map(|(name, kind)| (name.into(), kind));
        Subject { at: Where { name, place, state }, run, is_repeat }
    };
    runs.into_iter().map(subject).collect()
}

/// The time of one operation, by which runs of one command are ordered.
fn cost(run: &Run) -> Option<Micros> {
    let result = run.results.first()?;
    result.mean().or(result.ops_per_s.map(|rate| Micros(1e6 / rate)))
}

/// Several runs of one command become the median one. Two that are far apart stay two.
fn without_repeats(subjects: Vec<Subject>) -> Vec<Subject> {
    let job = |subject: &Subject| subject.run.results.first().and_then(|it| it.tool.job.clone());
    let mut chains: Vec<Vec<Subject>> = Vec::new();
    for subject in subjects {
        match chains.last_mut() {
            Some(chain)
                if subject.is_repeat
                    && subject.run.label.is_empty()
                    && subject.run.place == chain[0].run.place
                    && subject.run.about.tool == chain[0].run.about.tool
                    && job(&subject) == job(&chain[0])
                    && chain.iter().chain([&subject]).all(|it| cost(&it.run).is_some()) =>
            {
                chain.push(subject);
            }
            _ => chains.push(vec![subject]),
        }
    }
    let fold = |mut chain: Vec<Subject>| {
        let count = chain.len();
        let mut costs: Vec<_> = chain.iter().filter_map(|it| cost(&it.run)).collect();
        costs.sort_by(Micros::total_cmp);
        let [least, .., most] = costs[..] else { return chain };
        if count == 2 && most >= least * NOISE {
            return chain;
        }
        let runs = chain.iter().flat_map(|it| it.run.about.runs.clone()).collect();
        chain.retain(|it| cost(&it.run) == Some(costs[count / 2]));
        chain.truncate(1);
        chain[0].run.about.runs = runs;
        chain[0].run.caveat(Caveat::Repeated(count as u64, least.tidy(), most.tidy()));
        chain
    };
    chains.into_iter().flat_map(fold).collect()
}

impl Where {
    fn agrees_with(&self, other: &Self) -> bool {
        // A directory can lie on any device.
        let is_device = |place: &String| place.starts_with("/dev/");
        let places = self.place.as_ref().zip(other.place.as_ref());
        let of_storage = |state: &State| {
            [
                Key::CacheOff,
                Key::Durability(Unsafe::Nobarrier),
                Key::Durability(Unsafe::SyncDisabled),
            ]
            .map(|key| state.get(&key) == Some(&true))
        };
        self.name == other.name
            && places.is_none_or(|(own, its)| own == its || is_device(own) != is_device(its))
            && of_storage(&self.state) == of_storage(&other.state)
    }
}

/// A run joins the latest subject of its name. Without a name, only the one just before it.
fn gather(runs: Vec<Subject>) -> Vec<Subject> {
    let mut subjects = Vec::<Subject>::new();
    for next in runs {
        let Subject { at, run, .. } = &next;
        let reach = if at.name.is_some() || at.place.is_some() { usize::MAX } else { 1 };
        let is_free = |subject: &&mut Subject| {
            let is_context = run.is_context() || subject.run.is_context();
            subject.at.agrees_with(at)
                && subject.run.label == run.label
                && !subject.run.conflicts_with(run)
                && (subject.run.about.stated == run.about.stated || is_context)
        };
        match subjects.iter_mut().rev().take(reach).find(is_free) {
            Some(subject) => {
                subject.at.place = subject.at.place.take().or(next.at.place);
                subject.run.absorb(next.run);
            }
            None => subjects.push(next),
        }
    }
    // Processes that wait are no subject, beside one that has figures.
    let has_more = |it: &Subject| !it.run.is_context() || !it.run.about.kernel_log.is_empty();
    if subjects.iter().any(has_more) {
        subjects.retain(has_more);
    }
    subjects
}

/// Each gets the parts that tell it from the others, as few as will do. Failing that, its number.
fn labels(subjects: &[Subject]) -> Vec<(String, Option<Named>)> {
    let setting = |it: &Subject| {
        let cache = it.at.state.get(&Key::CacheOff);
        let cache = cache.map(|&is_off| if is_off { "cache off" } else { "cache on" }.into());
        it.run.about.stated.map(|it| it.to_string()).or(cache)
    };
    let parts: [fn(&Subject) -> _; 2] = [|it| it.at.place.clone(), setting];
    let own =
        |it: &Subject| Some((it.run.label.clone(), Named::Place)).filter(|it| !it.0.is_empty());
    let names = subjects.iter().map(|it| own(it).or(it.at.name.clone()).unzip());
    let mut labels: Vec<_> = names.map(|(name, kind)| (name.unwrap_or_default(), kind)).collect();
    // A setting that is not stated is the default, but a place is only unknown.
    for (part, may_lack) in parts.into_iter().zip([false, true]) {
        let (values, before): (Vec<_>, _) = (subjects.iter().map(part).collect(), labels.clone());
        for (index, (label, named)) in labels.iter_mut().enumerate() {
            let has_namesake = (0..values.len()).any(|other| {
                before[other].0 == before[index].0
                    && values[other] != values[index]
                    && (may_lack || values[other].is_some())
            });
            if let Some(value) = values[index].as_ref().filter(|_| has_namesake) {
                (*label, *named) = (format!("{label} {value}").trim_start().into(), None);
            }
        }
    }
    if let ([only], [(label, None)]) = (subjects, &mut labels[..]) {
        *label = only.at.place.clone().unwrap_or_default();
    }
    let before = labels.clone();
    for (index, (label, named)) in labels.iter_mut().enumerate() {
        let is_unique = before.iter().filter(|other| other.0 == *label).count() == 1;
        label.truncate(label.floor_char_boundary(MAX_LABEL_LENGTH));
        if subjects.len() > 1 && (label.is_empty() || !is_unique) {
            (*label, *named) = (format!("{label} run {}", index + 1).trim_start().into(), None);
        }
    }
    labels
}

/// The same transactions with and without the wait for their commit show what that wait costs.
fn add_commit_costs(subjects: &mut [Subject]) {
    fn timed(subject: &Subject) -> Option<(&Option<String>, Micros)> {
        let result = subject.run.results.iter().find(|it| {
            matches!(it.probe, ProbeId::Tool(ToolFigure::Pgbench | ToolFigure::SysbenchOltp))
        })?;
        Some((&result.tool.job, result.mean()?))
    }
    for index in 0..subjects.len() {
        let own = &subjects[index];
        let others = subjects.iter().filter(|it| it.run.about.stated.is_some());
        let unsynced = others.filter(|it| it.at.name == own.at.name).filter_map(timed);
        let cost = timed(own).filter(|_| own.run.about.stated.is_none()).and_then(|(job, with)| {
            let (_, without) = { unsynced }.find(|(other, _)| *other == job)?;
            (with > without * judge::analysis::margins::ALIKE).then(|| (with - without).tidy())
        });
        let (Some(cost), run) = (cost, &mut subjects[index].run) else { continue };
        run.results.push(taking(ToolFigure::PgbenchCommit, cost));
        run.about.synced_writes.get_or_insert(true);
    }
}

/// `used` says of each line whether it is a part of some output.
pub fn targets(
    runs: Vec<Run>,
    transcript: &Transcript,
    used: &[bool],
    settings: &Settings,
) -> Vec<Target> {
    let mut subjects = gather(without_repeats(locate(runs, transcript, used, settings)));
    add_commit_costs(&mut subjects);
    let labels = labels(&subjects);
    let target = |(Subject { at, run, .. }, (label, named_by)): (&Subject, (String, _))| {
        let first = subjects.iter().position(|it| it.at == *at && it.run.label == run.label);
        let same_place_as = first.map(|it| labels[it].0.clone()).filter(|it| *it != label);
        Target {
            label_from_file: !label.is_empty(),
            label,
            observation: Observation::Pasted(Imported {
                named_by,
                same_place_as,
                ..run.about.clone()
            }),
            results: run.results.clone(),
            ..Target::default()
        }
    };
    subjects.iter().zip(labels.clone()).map(target).collect()
}

/// Joins what another file shows of the same host. Says whether it did.
pub fn join(target: &mut Target, more: &Target) -> bool {
    let run = |target: &Target| {
        let about = target.imported().filter(|it| it.named_by == Some(Named::Host))?.clone();
        Some(Run { about, results: target.results.clone(), ..Run::new("", 0) })
    };
    let is_same = |(own, other): &(Run, Run)| {
        own.about.stated == other.about.stated && !own.conflicts_with(other)
    };
    let pair = (target.label == more.label).then(|| run(target).zip(run(more))).flatten();
    let Some((mut own, other)) = pair.filter(is_same) else { return false };
    own.absorb(other);
    (target.observation, target.results) = (Observation::Pasted(own.about), own.results);
    true
}
