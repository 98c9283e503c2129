//! Real storage stacks with a known fault or none, and what a default run has to say of each.

mod guest;
mod list;
mod platforms;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use guest::{Drive, Machine};

use super::{Draw, Report, ms};

/// Emulation adds so much to each request that these are true of a healthy stack too.
const FROM_EMULATION: [&str; 4] = ["slow-write", "slow-commit", "reads-starved", "load-sensitive"];
/// A commit that takes longer has met more than the emulator.
const MAX_FROM_EMULATION_US: f64 = 8000.0;

pub fn all() -> impl Iterator<Item = &'static Stack> {
    list::STACKS.iter().chain(platforms::STACKS)
}

pub struct Stack {
    pub name: &'static str,
    pub expected: &'static [&'static str],
    /// True of it as well, where it costs time.
    pub also_true: &'static [&'static str],
    /// Words that the verdict has to hold.
    says: &'static str,
    build: fn(&mut Draw) -> Recipe,
}

pub struct Recipe {
    line: String,
    machine: Machine,
    /// The flush of the slow disk, in milliseconds.
    pub delay: Option<f64>,
}

impl Recipe {
    fn new(disks: usize, line: impl Into<String>) -> Self {
        let machine = Machine { drives: vec![Drive::default(); disks], ..Machine::default() };
        Self { line: line.into(), machine, delay: None }
    }

    fn large(disks: usize, line: impl Into<String>) -> Self {
        let mut recipe = Self::new(disks, line);
        recipe.machine.is_large = true;
        recipe
    }

    fn with_device(mut self, device: &str) -> Self {
        self.machine.drives[0].device = Some(device.into());
        self
    }

    /// The first two disks are slow alike.
    fn with_slow_pair(self, draw: &mut Draw) -> Self {
        let mut recipe = self.with_slow_flush(0, draw);
        recipe.machine.drives[1] = recipe.machine.drives[0].clone();
        recipe
    }

    fn with_slow_flush(mut self, disk: usize, draw: &mut Draw) -> Self {
        let delay = draw.between(12.0, 30.0);
        (self.machine.drives[disk].flush, self.delay) = (ms(delay), Some(delay));
        self
    }

    /// That disk has to be named.
    fn blaming(mut self, disk: usize, draw: &mut Draw) -> Self {
        self.line = format!("{}; culprit $(disk {disk})", self.line);
        self.with_slow_flush(disk, draw)
    }

    fn with_slow_member(self, draw: &mut Draw) -> Self {
        let member = draw.between(0.0, self.machine.drives.len() as f64) as usize;
        self.blaming(member, draw)
    }

    fn with_options(mut self, options: &str) -> Self {
        self.machine.drives[0].options = format!(",{options}");
        self
    }
}

pub struct Outcome {
    #[allow(dead_code, reason = "only the benchmark reads it")]
    pub recipe: Recipe,
    pub report: Report,
    pub culprit: Option<String>,
    pub folder: PathBuf,
}

impl Stack {
    const fn saying(self, says: &'static str) -> Self {
        Self { says, ..self }
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        all().find(|stack| stack.name == name).with_context(|| format!("no stack is called {name}"))
    }

    pub fn run(&self, draw: &mut Draw) -> Result<Outcome> {
        let filesystem = draw.one_of(&["ext4", "xfs"]);
        let recipe = (self.build)(draw);
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stacks").join(self.name);
        guest::boot(&format!("fs={filesystem}; {}", recipe.line), &recipe.machine, &folder)?;
        let text = |name| std::fs::read_to_string(folder.join(name));
        let report = text("report.json")
            .with_context(|| format!("no report; see {}/log", folder.display()))?;
        let culprit = text("culprit").ok().map(|name| name.trim().to_owned());
        Ok(Outcome { recipe, report: Report(serde_json::from_str(&report)?), culprit, folder })
    }

    /// An error says what the report gets wrong.
    pub fn judge(&self, report: &Report, culprit: Option<&str>) -> Result<()> {
        let found = report.ids();
        let verdict = report.verdict();
        ensure!(self.expected.iter().all(|id| found.contains(id)), "missed: {found:?}: {verdict}");
        ensure!(verdict.contains(self.says), "it does not say `{}`: {verdict}", self.says);
        let is_quick =
            report.figure(0, "commit.fdatasync", "latency_us/p50")? < MAX_FROM_EMULATION_US;
        for finding in report.findings().filter(|finding| finding["severity"] != "info") {
            let id = finding["id"].as_str().unwrap_or_default();
            let blamed = finding["evidence"]["device"].as_str();
            let is_true = self.expected.contains(&id)
                || self.also_true.contains(&id)
                || finding["caused_by"].is_string();
            ensure!(
                is_true || (is_quick && FROM_EMULATION.contains(&id)),
                "wrong: {id}: {}",
                finding["summary"]
            );
            ensure!(
                self.expected.first() != Some(&id) || culprit.is_none() || blamed == culprit,
                "{id} blames {blamed:?}, not {culprit:?}"
            );
        }
        Ok(())
    }
}

#[allow(dead_code, reason = "only the benchmark runs it")]
pub const FAILOVERS: Stack = Stack {
    name: "profile-through-failovers",
    expected: &[],
    also_true: &[],
    says: "",
    build: |_| Recipe::new(1, "iscsi 2 'no_path_retry queue'; profile_through_failovers"),
};

#[allow(dead_code, reason = "only the tests run it")]
pub const SOAKED_FAILOVER: Stack = list::stack("iscsi-soaked-failover", &[], &[], |_| {
    Recipe::new(1, "iscsi 1 'no_path_retry queue'; soak_through_a_failover")
});

#[allow(dead_code, reason = "only the tests run them")]
pub const LOST_PATHS: [Stack; 2] = [
    list::stack("iscsi-lost-path", &[], &[], |_| Recipe::new(1, "lose_an_iscsi_path")),
    list::stack("nvme-tcp-lost-path", &[], &[], |_| Recipe::new(1, "lose_an_nvme_path")),
];

#[allow(dead_code, reason = "only the benchmark runs it")]
pub const WATCHED_HOSTS: [Stack; 2] = [
    list::stack("1-cpu-4-paths", &[], &[], |_| Recipe::new(0, "watch_beside_luns 1")),
    list::stack("64-cpus-200-paths", &[], &[], |_| {
        let mut recipe = Recipe::new(0, "watch_beside_luns 50");
        recipe.machine.cpus = Some(64);
        recipe
    }),
];
