//! Which of PostgreSQL's processes writes in bulk, by its own count and its title.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use host::Kernel;
use model::report::{Actor, Bytes, OwnWriter};

use super::classify::Observation;
use super::files::OpenFile;

/// Each costs a few reads, so the busy processes take turns.
const MAX_PER_SAMPLE: usize = 4;
const READ_EVERY: Duration = Duration::from_millis(200);
/// The kernel lets dirty pages wait for 30 s, and looks for them every 5 s.
const HISTORY_LENGTH: Duration = Duration::from_secs(35);
/// A commit's own share: its page, and the one that it runs into.
const COMMIT: Bytes = Bytes::kib(16);
/// PostgreSQL writes its data a page at a time. A larger write is WAL, often that of others, or the
/// zeros of a new segment.
const PAGE: Bytes = Bytes::kib(8);
const MIN_STEP: Bytes = Bytes::kib(128);
const MIN_BULK: Bytes = Bytes::mib(4);

#[derive(Default)]
pub struct Actors {
    /// When each process was last read, with its bytes and its calls by then.
    counts: HashMap<u32, (Instant, [u64; 2])>,
    /// Of each process, since it was last read.
    pub log_syncs: HashMap<u32, u64>,
    /// The processes of the first sample. Any other has written nothing before the watch.
    first: Option<Vec<u32>>,
    history: VecDeque<(Instant, OwnWriter)>,
    /// The one that has written most within any stretch of the history's length.
    pub busiest: Option<OwnWriter>,
}

/// As in `postgres: user db [local] COPY`. It shows no statement's text.
pub fn title(kernel: &Kernel, pid: u32) -> String {
    let title = kernel.text(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    title.trim_end_matches(['\0', ' ']).trim_end_matches(" process").into()
}

/// `None` for the WAL writer, which writes for others.
fn actor_titled(title: &str) -> Option<Actor> {
    let role = title.rsplit(": ").next()?;
    let is_tag = |word: &&str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_uppercase());
    let mut tag: Vec<_> =
        role.rsplit(' ').skip_while(|&word| word == "waiting").take_while(is_tag).collect();
    tag.reverse();
    Some(match role {
        "checkpointer" => Actor::Checkpointer,
        "background writer" => Actor::BackgroundWriter,
        "walwriter" => return None,
        _ if role.starts_with("checkpointer performing") => Actor::Checkpointer,
        _ if role.starts_with("autovacuum worker") => Actor::Autovacuum,
        _ if role.starts_with("archiver") => Actor::Archiver,
        _ => Actor::Backend(Some(tag.join(" ")).filter(|it| !it.is_empty())),
    })
}

/// By its kind of statement. A backend between statements changes no table either.
fn only_reads(kind: Option<&str>) -> bool {
    matches!(kind, None | Some("SELECT" | "FETCH" | "MOVE"))
}

impl Actors {
    /// `device` is that of the log, and `is_data_here` says that the data lies on it too.
    pub fn sample(
        &mut self,
        kernel: &Kernel,
        threads: &[&Observation],
        device: Option<&str>,
        is_data_here: bool,
    ) {
        let now = Instant::now();
        let first = self.first.get_or_insert_with(|| threads.iter().map(|it| it.pid).collect());
        let last_read = |seen: &Observation| self.counts.get(&seen.pid).map(|it| it.0);
        // A bulk writer mostly waits for the one that flushes its WAL, so a lock counts as work.
        let is_due = |seen: &&Observation| {
            seen.cause().is_some() && last_read(seen).is_none_or(|at| now - at >= READ_EVERY)
        };
        let mut due: Vec<_> = threads.iter().copied().filter(is_due).collect();
        // A process that is new, or has just written, may end before its next turn.
        let has_written =
            |pid| self.history.iter().rev().take(MAX_PER_SAMPLE).any(|it| it.1.pid == pid);
        let is_new = |pid| !self.counts.contains_key(&pid) && !first.contains(&pid);
        due.sort_by_cached_key(|it| (!is_new(it.pid) && !has_written(it.pid), last_read(it)));
        let mut steps = Vec::new();
        for seen in due.into_iter().take(MAX_PER_SAMPLE) {
            // `write_bytes` counts a whole folio for each rewrite of a page.
            let count =
                |name| kernel.field(format!("/proc/{}/io", seen.pid), name)?.parse::<u64>().ok();
            let Some((written, calls)) = count("wchar:").zip(count("syscw:")) else { continue };
            let earlier = self.counts.insert(seen.pid, (now, [written, calls])).map(|it| it.1);
            let earlier = earlier.or((!first.contains(&seen.pid)).then_some([0, 0]));
            let own = earlier.map_or(0, |earlier| {
                let in_pages = calls.saturating_sub(earlier[1]) * PAGE.0;
                written.saturating_sub(earlier[0]).min(if seen.is_postgres {
                    in_pages
                } else {
                    u64::MAX
                })
            });
            let of_commits = self.log_syncs.remove(&seen.pid).unwrap_or(0) * COMMIT.0;
            let bytes = Bytes(own.saturating_sub(of_commits));
            steps.extend((bytes >= MIN_STEP).then_some((seen, bytes)));
        }
        for (seen, bytes) in steps {
            let has_temporary_files = || {
                OpenFile::all(kernel, seen.pid)
                    .any(|it| it.path.to_string_lossy().contains("/pgsql_tmp"))
            };
            // The count is of all devices together. Backends and autovacuum write the log too.
            let actor = match actor_titled(&title(kernel, seen.pid)) {
                _ if !seen.is_postgres => (device.is_some() && seen.device.as_deref() == device)
                    .then_some(Actor::Archiver),
                // A statement that changes tables may spill a little too, and one count holds both.
                Some(Actor::Backend(kind))
                    if only_reads(kind.as_deref()) && has_temporary_files() =>
                {
                    is_data_here.then_some(Actor::TemporaryFiles)
                }
                Some(Actor::Checkpointer | Actor::BackgroundWriter) if !is_data_here => None,
                Some(Actor::Archiver) if seen.device.as_deref() != device => None,
                other => other,
            };
            self.history
                .extend(actor.map(|actor| (now, OwnWriter { actor, pid: seen.pid, bytes })));
        }
        while self.history.pop_front_if(|(at, _)| now - *at > HISTORY_LENGTH).is_some() {}
        if self.counts.len() + self.log_syncs.len() > 4 * threads.len() {
            let is_alive = |pid: &u32| threads.iter().any(|it| it.pid == *pid);
            self.counts.retain(|pid, _| is_alive(pid));
            self.log_syncs.retain(|pid, _| is_alive(pid));
        }
    }

    /// The one kind of process that has made most of the bulk writes since then.
    pub fn main_writer(&self, since: Option<Instant>) -> Option<OwnWriter> {
        let mut sums: Vec<OwnWriter> = Vec::new();
        for (_, step) in
            self.history.iter().filter(|(at, _)| since.is_none_or(|since| *at >= since))
        {
            // A statement's last writes are read when its backend is idle again.
            let is_same = |it: &&mut OwnWriter| {
                it.actor == step.actor || (it.pid == step.pid && step.actor == Actor::Backend(None))
            };
            match sums.iter_mut().find(is_same) {
                Some(sum) => sum.bytes += step.bytes,
                None => sums.push(step.clone()),
            }
        }
        let all: u64 = sums.iter().map(|it| it.bytes.0).sum();
        sums.into_iter()
            .max_by_key(|it| it.bytes)
            .filter(|it| it.bytes >= MIN_BULK && it.bytes.0 * 2 >= all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_gives_the_actor_and_only_the_kind_of_its_statement() {
        let backend = |kind: &str| Some(Actor::Backend(Some(kind.into())));
        assert_eq!(actor_titled("postgres: 15/main: ALICE SHOP [local] COPY"), backend("COPY"));
        assert_eq!(
            actor_titled("postgres: a b 10.0.0.1(4) CREATE INDEX waiting"),
            backend("CREATE INDEX")
        );
        assert_eq!(actor_titled("postgres: a b [local] idle"), Some(Actor::Backend(None)));
        assert_eq!(actor_titled("postgres: autovacuum worker shop"), Some(Actor::Autovacuum));
        assert_eq!(actor_titled("postgres: walwriter"), None);
    }

    #[test]
    fn temporary_files_explain_only_a_statement_that_changes_no_table() {
        assert!(only_reads(Some("SELECT")) && only_reads(None));
        assert!(!only_reads(Some("INSERT")) && !only_reads(Some("CREATE INDEX")));
    }
}
