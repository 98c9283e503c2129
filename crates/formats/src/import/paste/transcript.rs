//! A post as a shell's transcript: prompts, commands, their output, and the prose between them.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use model::report::Named;
use regex::Regex;

use super::figures::pattern;

const MAX_LINES: usize = 2_000_000;
/// Only the start of a line decides what it is.
const MAX_PREFIX_BYTES: usize = 240;

static PROMPT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:\([\w.-]+\)\s)?(?:\[?[\w.-]+@(?<host>[A-Za-z0-9][\w-]*)[\w.-]*(?:[: ]\s?(?<directory>[~/][^\s#$%\]]*|[\w.-]+))?\s?\]?\s?",
        r"|-?(?:ba|z|k)?sh-[0-9.]+|(?<name>[A-Za-z][A-Za-z0-9_-]+)(?::[~/][^\s#$]*\s?)?|[~/][^\s#$]*\s?)?[#$%](?:\s+(?<command>.*)|$)",
    ))
});
/// People often leave the prompt out.
static BARE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^`?(?:(?:sudo|time)\s+\(?\s*)*(?:\S*/)?(?:dd\s+[a-z]+=|(?:fio|pgbench|ioping|pg_test_fsync|hdparm|mount|iostat)\s+-|sysbench\s+\S*[-_]|zfs\s+set\s)",
    )
});
/// What the tools print around the figures that are read.
static OWN_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:Run status group|Disk stats|Throughput:|General statistics|Latency \(ms|Threads fairness",
        r"|Test execution summary|avg-cpu|Linux [0-9]|Jobs: |fio-[0-9]|Starting [0-9]|[0-9]+ files,|Block size|HD SIZE)|Laying out|ioping statistics",
    ))
});
static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"[0-9] ?(?:%|秒|/s|(?i:[kmgt]i?b|[kmg]?b?ps|k? ?iops|tps|qps|ops|[nuµμm]?s|[num]?secs?|(?:milli|micro)?seconds?",
        r"|micros|min(?:ute)?s?|hours?|x|times|bytes|(?:write|read|commit|insert|transaction|f?sync)s)(?-u:\b))|/s(?:ec)?\)?: +[0-9]",
    ))
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Command,
    /// A sentence or a title.
    Prose,
    Figures,
    Other,
}

/// One that is not blank.
pub struct Line<'a> {
    pub at: usize,
    pub text: &'a str,
    pub number: u32,
    pub kind: Kind,
}

pub struct Command<'a> {
    pub at: usize,
    pub text: &'a str,
    pub name: Option<(&'a str, Named)>,
    pub directory: Option<&'a str>,
}

impl Command<'_> {
    /// It starts that tool itself, and only once.
    pub fn is_one_call_of(&self, tool: &str) -> bool {
        let is_tool = |word: &&str| word.rsplit(['/', '`']).next() == Some(tool);
        let words = || self.text.split_whitespace();
        words().next().is_some_and(|first| is_tool(&first) || ["sudo", "time"].contains(&first))
            && words().filter(is_tool).count() <= 1
    }
}

pub struct Transcript<'a> {
    pub lines: Vec<Line<'a>>,
    pub commands: Vec<Command<'a>>,
}

/// A command of so many words has an option, a path or a sign of the shell.
fn is_plain_words(text: &str) -> bool {
    const MIN_WORDS: usize = 4;
    let is_argument = |word: &str| {
        word.starts_with(['-', '/', '.', '~', '$', '"', '\''])
            || word.contains(['=', '|', '<', '>'])
    };
    let words = || text.split_whitespace().filter(|it| it.parse::<f64>().is_err());
    words().count() >= MIN_WORDS && !words().any(is_argument)
}

fn command(at: usize, line: &str) -> Option<Command<'_>> {
    let start = &line[..line.floor_char_boundary(MAX_PREFIX_BYTES)];
    let Some(prompt) = start.contains(['#', '$', '%']).then(|| PROMPT.captures(line)).flatten()
    else {
        return BARE.is_match(start).then_some(Command {
            at,
            text: line,
            name: None,
            directory: None,
        });
    };
    let part = |name| prompt.name(name).map(|found| found.as_str());
    let name = part("host")
        .map(|host| (host, Named::Host))
        .or(part("name").map(|name| (name, Named::Place)));
    let text = part("command").unwrap_or_default();
    // After a bare sign there may as well be a comment, or a title in Markdown.
    let is_title = line.starts_with('#') && is_plain_words(text);
    let is_typed = !is_title
        && text.starts_with(|first: char| first.is_ascii_lowercase() || "./(".contains(first))
        || text.split(' ').next().is_some_and(|word| word.contains('='));
    (name.is_some() || is_typed).then_some(Command { at, text, name, directory: part("directory") })
}

fn kind_of(line: &str) -> Kind {
    let start = &line[..line.floor_char_boundary(MAX_PREFIX_BYTES)];
    let mut words = 0;
    let mut figures = 0;
    for word in start.split_ascii_whitespace() {
        words += 1;
        figures += usize::from(word.bytes().any(|byte| byte.is_ascii_digit()));
    }
    // Chinese and Japanese have no spaces between their words.
    let is_wordy = words >= 6 || start.len() > start.chars().count() + 16;
    match words {
        // A line of a configuration file, or the names of a table's columns.
        _ if start.split(' ').nth(1) == Some("=") && !start.starts_with("tps") => Kind::Other,
        _ if start.is_ascii()
            && !start.contains(|letter: char| letter.is_ascii_lowercase())
            && figures < 2 =>
        {
            Kind::Other
        }
        _ if figures >= 2 && figures * 3 >= words && start.is_ascii() => Kind::Figures,
        _ if start.contains(": ") && start.ends_with(|last: char| last.is_ascii_digit()) => {
            Kind::Other
        }
        _ if is_wordy && !start.contains('=') => Kind::Prose,
        _ => Kind::Other,
    }
}

impl Line<'_> {
    pub fn has_figures(&self) -> bool {
        let is_number = |word: &&str| word.replace(',', "").parse::<f64>().is_ok();
        let is_a_row = || {
            let words = self.text.split_ascii_whitespace().filter(|it| *it != "|");
            words.clone().filter(is_number).count() * 2 > words.count()
        };
        (self.kind == Kind::Figures && is_a_row()) || QUANTITY.is_match(self.text)
    }
}

impl<'a> Transcript<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let mut lines = Vec::new();
        let mut commands = Vec::new();
        let mut end = 0;
        for (whole, number) in text.split_inclusive('\n').zip(1..) {
            let (at, text) = (end, whole.trim_end());
            end += whole.len();
            if !text.is_empty() {
                ensure!(
                    lines.len() < MAX_LINES,
                    "it has more than the limit of {MAX_LINES} lines; split it"
                );
                let typed = command(at, text);
                let kind = if typed.is_some() { Kind::Command } else { kind_of(text) };
                lines.push(Line { at, text, number, kind });
                commands.extend(typed);
            }
        }
        Ok(Self { lines, commands })
    }

    /// The index of the line that holds this place.
    pub fn line_at(&self, at: usize) -> usize {
        self.lines.partition_point(|line| line.at <= at).saturating_sub(1)
    }

    pub fn command_before(&self, at: usize) -> Option<&Command<'a>> {
        self.commands[..self.commands.partition_point(|command| command.at <= at)].last()
    }

    /// For each line: whether it is a part of some output that was read.
    pub fn used(&self, marks: &[usize]) -> Vec<bool> {
        let mut used = vec![false; self.lines.len()];
        for &at in marks {
            used[self.line_at(at)] = true;
        }
        let is_output =
            |it: usize| used[it] || matches!(self.lines[it].kind, Kind::Figures | Kind::Other);
        let are_joined = |&a: &usize, &b: &usize| {
            self.lines[a].number + 1 == self.lines[b].number && is_output(a) && is_output(b)
        };
        // A tool's other lines count only if something of that command's output was read.
        let command = |at| self.command_before(at).map(|it| it.at);
        let read: HashSet<_> = marks.iter().map(|&at| command(at)).collect();
        let is_own = |line: &Line| read.contains(&command(line.at)) && OWN_LINE.is_match(line.text);
        let is_read = |&it: &usize| used[it] || is_own(&self.lines[it]);
        let all: Vec<_> = (0..used.len()).collect();
        let whole = |paragraph: &[usize]| vec![paragraph.iter().any(is_read); paragraph.len()];
        all.chunk_by(are_joined).flat_map(whole).collect()
    }
}
