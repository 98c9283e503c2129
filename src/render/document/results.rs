//! The table. One or two targets get every figure in full; more get a line
//! each for the headline figures, and a plain grid for the rest.

use textwrap::core::display_width;

use super::rows::{self, Part, Unit};
use super::{Block, Cell, MANY, Section, Table, Tone, printable};
use crate::diagnose::{is_raw, raw_twin, result_or_twin};
use crate::measure::catalog;
use crate::measure::statistics::compare;
use crate::report::{
    Comparison, Count, ProbeResult, Reading, Report, Statistic, Status, Target, Times,
};

/// The probes that have a row, part by part.
struct Layout<'a> {
    report: &'a Report,
    parts: Vec<(Part, Unit, Vec<&'a str>)>,
}

impl<'a> Layout<'a> {
    fn of(report: &'a Report) -> Self {
        let results = || {
            report
                .targets
                .iter()
                .flat_map(|target| target.results.iter().map(move |it| (target, it)))
        };
        let mut probes: Vec<&str> = Vec::new();
        for (_, result) in results().filter(|(_, it)| it.status != Status::Skipped && !it.follow_up)
        {
            if !probes.contains(&&*result.probe) && !is_variant(&result.probe) {
                probes.push(&result.probe);
            }
        }
        // A raw device's rows join their twins', if no other target has them too.
        let twins: Vec<_> = probes.iter().filter_map(|probe| raw_twin(probe)).collect();
        let only_raw =
            |probe: &str| report.targets.iter().all(|it| is_raw(it) || it.result(probe).is_none());
        probes.retain(|probe| !(twins.iter().any(|twin| twin == probe) && only_raw(probe)));
        // Where reports were combined, each has brought its own probes in its own order.
        let order = catalog::all(catalog::Shape::default());
        let place = |probe: &str| {
            order
                .iter()
                .position(|it| it.id == probe && !probe.starts_with("classic."))
                .unwrap_or(usize::MAX)
        };
        probes.sort_by_key(|probe| (rows::name(probe).0, probe.starts_with("read."), place(probe)));
        let parts = probes.chunk_by(|a, b| rows::name(a).0 == rows::name(b).0).map(|probes| {
            let shown =
                results().map(|(_, result)| result).filter(|it| probes.contains(&&*it.probe));
            (rows::name(probes[0]).0, Unit::for_results(shown), probes.to_vec())
        });
        Self { report, parts: parts.collect() }
    }

    fn title(&self, part: Part, unit: Unit) -> String {
        part.title(unit, self.report.origin.parameters.as_ref().and_then(|it| it.block_size))
    }

    /// Each probe's name and figures, and after `bulk.buffered` the rate that dd would print.
    fn rows(table: &mut Table, probes: &[&str], cells: impl Fn(&str, bool) -> Vec<Cell>) {
        for &probe in probes {
            table.row([Cell::new(rows::name(probe).1)].into_iter().chain(cells(probe, false)));
            if probe == "bulk.buffered" {
                table.row(
                    [Cell::toned("(as dd prints it)", Tone::Quiet)]
                        .into_iter()
                        .chain(cells(probe, true)),
                );
            }
        }
    }
}

/// The further runs of `pgbench --thorough`, which have a table of their own.
fn is_variant(probe: &str) -> bool {
    probe.starts_with("pgbench.tpcb.") && probe != "pgbench.tpcb.fsync_off"
}

pub fn sections(report: &Report) -> Vec<Section> {
    let (layout, targets) = (Layout::of(report), &report.targets);
    let names = Names::of(report, [40, 40, 16].get(targets.len()).copied().unwrap_or(8));
    let mut blocks = match targets.len() {
        ..=2 => vec![Block::Table(full(&layout, &names))],
        3..=MANY => {
            vec![Block::Table(headlines(report, &names)), Block::Table(grid(&layout, &names))]
        }
        _ => vec![Block::Table(headlines(report, &names))],
    };
    if blocks.iter().all(Block::is_empty) {
        return Vec::new();
    }
    blocks.push(Block::list(&names.legend));
    blocks.push(Block::paragraph(footnotes(report)));
    let results = Section { is_titled_in_text: false, ..Section::new("Results", blocks) };
    let variants = targets.iter().map(|target| Block::Table(variants(target)));
    vec![results, Section::new("TPC-B by setting and placement", variants)]
}

/// Column names, with numbers in place of labels that are too long.
struct Names {
    short: Vec<String>,
    /// For a row of its own.
    long: Vec<String>,
    legend: Vec<String>,
}

impl Names {
    fn of(report: &Report, width: usize) -> Self {
        let mut names = Self { short: Vec::new(), long: Vec::new(), legend: Vec::new() };
        let has_columns = report.targets.len() <= MANY;
        let is_short =
            report.targets.iter().all(|target| display_width(&printable(&target.label)) <= width);
        for (index, target) in report.targets.iter().enumerate() {
            let (label, number) = (printable(&target.label), format!("[{}]", index + 1));
            let mark = if report.diagnosis.finding("not-durable", &target.label).is_some() {
                "!"
            } else {
                ""
            };
            let numbered =
                if is_short || !has_columns { label.clone() } else { format!("{number} {label}") };
            let fits = display_width(&numbered) <= 17;
            if (!fits && !has_columns)
                || (has_columns && !is_short && (!fits || report.targets.len() <= 2))
            {
                names.legend.push(format!("{number} is {label}"));
            }
            names.short.push(format!("{}{mark}", if is_short { &label } else { &number }));
            names.long.push(format!("{}{mark}", if fits { &numbered } else { &number }));
        }
        names
    }
}

fn figure(target: &Target, probe: &str, unit: Unit, cached: bool) -> Cell {
    match result_or_twin(target, probe) {
        Some(result) if cached => Cell {
            tone: Tone::Quiet,
            ..Cell::of(result.cached_bytes_per_s.map(|it| unit.show(it.0)))
        },
        Some(result) => Cell::of(result.metric(result.headline()).map(|value| unit.show(value))),
        None if target.attempt(probe).is_some_and(|it| it.status == Status::Failed) => {
            Cell::toned("failed", Tone::Bad)
        }
        None => Cell::of(None::<f64>),
    }
}

fn spread(result: Option<&ProbeResult>) -> Cell {
    let percent =
        result.and_then(|result| result.spread).map(|spread| format!("{:.0}%", spread * 100.0));
    Cell::toned(percent.unwrap_or_default(), Tone::Quiet)
}

fn p99(result: Option<&ProbeResult>, unit: Unit) -> Cell {
    match result.filter(|_| unit.is_time()) {
        Some(result) => Cell::of(result.latency(Statistic::P99).map(|it| unit.show(it.0))),
        None => Cell::default(),
    }
}

fn ratio(comparison: Option<Comparison>) -> Cell {
    comparison.map_or_else(Cell::default, |comparison| {
        let tone = match comparison.reads {
            Reading::Slower if comparison.ratio >= 2.0 => Tone::Warning,
            Reading::Same | Reading::Unclear => Tone::Quiet,
            _ => Tone::Plain,
        };
        Cell::toned(comparison.to_string(), tone)
    })
}

fn full(layout: &Layout, names: &Names) -> Table {
    let targets = &layout.report.targets;
    let mut table = Table { left_aligned: vec![0, 7], ..Table::default() };
    table.groups.push((String::new(), 1));
    table.groups.extend(names.short.iter().map(|name| (name.clone(), 3)));
    table.groups.extend((targets.len() == 2).then(|| ("ratio".into(), 1)));
    let has_rounds =
        targets.iter().flat_map(Target::measured).any(|result| result.spread.is_some());
    for (part, unit, probes) in &layout.parts {
        let plus_minus = if has_rounds { "+-" } else { "" };
        let columns =
            if unit.is_time() { ["mean", plus_minus, "p99"] } else { ["rate", plus_minus, ""] };
        let title = layout.title(*part, *unit);
        let columns =
            targets.iter().flat_map(|_| columns).chain((targets.len() == 2).then_some(""));
        table.heading([&*title].into_iter().chain(columns));
        Layout::rows(&mut table, probes, |probe, cached| {
            let result = |target| result_or_twin(target, probe).filter(|_| !cached);
            let cells = targets.iter().flat_map(|it| {
                [figure(it, probe, *unit, cached), spread(result(it)), p99(result(it), *unit)]
            });
            // One unbroken run has no rounds, and so no interval.
            let pair = targets.get(1).map(|second| {
                result(second)
                    .zip(result(&targets[0]))
                    .filter(|it| it.0.timeline.is_none() || it.0.rounds.len() > 1)
            });
            cells
                .chain(
                    pair.map(|pair| ratio(pair.and_then(|(second, first)| compare(second, first)))),
                )
                .collect()
        });
    }
    table
}

fn grid(layout: &Layout, names: &Names) -> Table {
    let mut table = Table { left_aligned: vec![0], ..Table::default() };
    table.groups =
        [String::new()].iter().chain(&names.short).map(|name| (name.clone(), 1)).collect();
    for (part, unit, probes) in &layout.parts {
        table.heading(
            [layout.title(*part, *unit)]
                .into_iter()
                .chain(names.short.iter().map(|_| String::new())),
        );
        Layout::rows(&mut table, probes, |probe, cached| {
            layout
                .report
                .targets
                .iter()
                .map(|target| figure(target, probe, *unit, cached))
                .collect()
        });
    }
    table
}

/// A line for each target: its commits and bulk writes, or failing those its first figure.
fn headlines(report: &Report, names: &Names) -> Table {
    let mut table = Table { left_aligned: vec![0, 4, 7], ..Table::default() };
    table.groups = vec![(String::new(), 1), ("Commit, ms".into(), 4), ("Bulk, MB/s".into(), 3)];
    table.heading(["Target", "mean", "+-", "p99", "ratio", "rate", "+-", "ratio"]);
    let bulk_of =
        |target| Target::bulk(target).or(target.result("dd").filter(|_| target.commit().is_none()));
    let first_commit = report.targets.iter().find_map(Target::commit);
    let first_bulk = report.targets.iter().find_map(bulk_of);
    for (target, name) in report.targets.iter().zip(&names.long) {
        let against = |result: Option<&ProbeResult>, first: Option<&ProbeResult>, metric| {
            let pair = result.zip(first).filter(|(result, first)| !std::ptr::eq(*result, *first));
            ratio(pair.and_then(|(result, first)| {
                crate::measure::statistics::compare_by(result, first, metric)
            }))
        };
        let (commit, bulk) = (target.commit(), bulk_of(target));
        let other = target.measured().next().filter(|_| commit.or(bulk).is_none());
        let other = other.and_then(|it| Some(it.headline().show(it.metric(it.headline())?)));
        table.row([
            Cell::new(name),
            Cell::of(commit.and_then(ProbeResult::mean).map(|mean| Unit::Millis.show(mean.0))),
            spread(commit),
            p99(commit, Unit::Millis),
            other.map_or_else(
                || against(commit, first_commit, crate::report::Metric::Latency(Statistic::Mean)),
                |it| Cell::new(format!("({it})")),
            ),
            Cell::of(bulk.and_then(|it| it.bytes_per_s).map(|rate| Unit::Megabytes.show(rate.0))),
            spread(bulk),
            against(bulk, first_bulk, crate::report::Metric::Throughput),
        ]);
    }
    if report.targets.len() <= MANY && first_commit.or(first_bulk).is_none() {
        table.rows.clear();
    }
    table
}

fn variants(target: &Target) -> Table {
    let mut table = Table::with_heading([
        &format!("Data on {}", target.label),
        "tps",
        "ratio",
        "busy",
        "iowait",
    ]);
    let default = target.result("pgbench.tpcb").and_then(|it| it.ops_per_s);
    if !target.measured().any(|result| is_variant(&result.probe)) {
        return table;
    }
    for result in target.measured().filter(|result| result.probe.starts_with("pgbench.tpcb")) {
        let name = match result.probe.strip_prefix("pgbench.tpcb.") {
            None => "default".into(),
            Some("fsync_off") => "fsync=off (unsafe)".into(),
            Some("synchronous_commit_off") => "synchronous_commit=off (unsafe)".into(),
            Some(variant) if variant.starts_with("wal_on_") => {
                variant.replace("wal_on_", "WAL on target ")
            }
            Some(variant) => variant.into(),
        };
        let work = result.device.clone().unwrap_or_default();
        let busy = work.utilisation.map(|data| {
            work.wal_utilisation.map_or(data.to_string(), |wal| format!("{data}, WAL {wal}"))
        });
        let ratio = result.ops_per_s.zip(default).map(|(tps, default)| {
            if tps < 10.0 * default {
                format!("{:.2}x", tps / default)
            } else {
                Times(tps / default).to_string()
            }
        });
        table.row([
            Cell::new(name),
            Cell::of(result.ops_per_s.map(Count)),
            Cell::of(ratio),
            Cell::of(busy),
            Cell::of(work.iowait),
        ]);
    }
    table
}

fn footnotes(report: &Report) -> String {
    let results = || report.targets.iter().flat_map(Target::measured);
    let mut notes = Vec::new();
    if results().any(|result| result.spread.is_some()) {
        notes.push("+- is the spread between rounds.".into());
    }
    if report.targets.len() > 1 {
        notes.push("Ratios are to the first target.".into());
    }
    if report.targets.iter().any(is_raw) && !report.targets.iter().all(is_raw) {
        notes.push("A raw device's figures are those with O_DIRECT.".into());
    }
    if report.diagnosis.findings.iter().any(|finding| finding.id == "not-durable") {
        notes.push("! is not durable: its speed does not count.".into());
    }
    if results().any(|result| result.probe == "commit.fsync_writethrough") {
        notes.push("On macOS only fsync_writethrough reaches the medium.".into());
    }
    if results().any(|result| result.probe == "pgbench.tpcb") {
        notes.push("Commits a second are the probes' ceiling for tps.".to_owned());
    }
    notes.join(" ")
}
