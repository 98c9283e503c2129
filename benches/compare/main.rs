//! fsyncprobe side by side with its peers, with real engines, and with disks of
//! known behaviour. `cargo bench -- NAME...` prints Markdown tables;
//! `docs/benchmarks.md` has the method and the current figures.

mod acceptance;
mod cost;
mod diagnosis;
mod engines;
mod hosts;
mod load;
mod moved;
mod postgres;
mod profiles;
mod stacks;
#[allow(dead_code)]
#[path = "../../tests/support/mod.rs"]
mod support;
mod syncs;
mod troubles;
mod watch;

use std::sync::Mutex;

use anyhow::{Result, bail};

type Benchmark = (&'static str, &'static str, fn() -> Result<()>);

/// Name, group and function.
const BENCHMARKS: &[Benchmark] = &[
    ("commit", "core", postgres::commit),
    ("quick-commit", "", postgres::quick_commit),
    ("loop", "core", cost::timed_loop),
    ("time", "core", cost::time),
    ("usual-time", "", cost::usual_time),
    ("memory", "core", cost::memory),
    ("gap", "fairness", diagnosis::gap),
    ("causes", "fairness", diagnosis::causes),
    ("identical", "fairness", diagnosis::identical),
    ("diagnosis", "", diagnosis::table),
    ("stacks", "", stacks::table),
    ("hosts", "", hosts::playbook),
    ("group", "engines", postgres::group),
    ("engine", "engines", engines::etcd_and_sqlite),
    ("classic", "engines", postgres::classic),
    ("pgbench", "engines", postgres::pgbench),
    ("mysql", "engines", load::mysql),
    ("load-latency", "load", load::latency),
    ("load-most", "load", load::most),
    ("load-moved", "", moved::servers),
    ("load-limits", "load", load::limits),
    ("bulk", "", cost::bulk),
    ("reading", "", cost::reading),
    ("profile", "contract", profiles::against_fio),
    ("profile-speed", "contract", profiles::speed),
    ("integrity", "contract", profiles::integrity),
    ("failover", "", profiles::failover),
    ("power-cut", "acceptance", acceptance::power_cuts),
    ("policy", "acceptance", acceptance::policies),
    ("soak", "acceptance", acceptance::soak),
    ("watch", "", watch::cost_and_accuracy),
    ("incidents", "", watch::incidents),
    ("syncs", "", syncs::against_strace),
    ("stall-lengths", "", syncs::stalls),
    ("troubles", "", troubles::table),
    ("trace-cost", "", syncs::cost),
    ("trace-others", "", syncs::cost_to_others),
    ("big-host", "", syncs::big_host),
    ("faults", "", diagnosis::faults),
];

fn main() -> Result<()> {
    testdisk::serve_if_asked();
    if let Some(missing) = testdisk::missing_requirement() {
        bail!("the benchmarks make test disks, which {missing}");
    }
    // Only on request: its threads delay a real server's backends, which spoils a comparison.
    if setting("AWAKE", 0) > 0 {
        support::crowded_host::keep_cpus_awake_once_needed();
    }
    let mut names: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with("--")).collect();
    if names.is_empty() {
        names.push("core".into());
    }
    for wanted in &names {
        let chosen: Vec<_> = BENCHMARKS
            .iter()
            .filter(|(name, group, _)| name == wanted || group == wanted)
            .collect();
        if chosen.is_empty() {
            bail!(
                "no benchmark is called {wanted}; there are {:?}",
                BENCHMARKS.iter().map(|it| it.0).collect::<Vec<_>>()
            );
        }
        for (name, _, benchmark) in chosen {
            println!("\n## {name}\n");
            benchmark()?;
        }
    }
    Ok(())
}

fn heading(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Measures several things back to back, several times, and returns the median
/// of the first and of each other's ratio to it. Minutes apart, drift would decide.
fn paired<const N: usize>(
    times: usize,
    mut measure: impl FnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    let runs = (0..times).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|index| {
        median(runs.iter().map(|run| if index == 0 { run[0] } else { run[index] / run[0] }))
    }))
}

fn error(ratio: f64) -> String {
    format!("{:+.1}%", (ratio - 1.0) * 100.0)
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).ok().and_then(|value| value.parse().ok()).unwrap_or(default)
}

/// Runs the cases, `JOBS` at a time, and returns which of them passed.
fn count<T: Sync>(cases: &[T], run: impl Fn(&T) -> Result<()> + Sync) -> Vec<bool> {
    let queue = Mutex::new(cases.iter().enumerate());
    let passed = Mutex::new(vec![false; cases.len()]);
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..setting("JOBS", 1) {
            scope.spawn(|| {
                while let Some((index, case)) = next() {
                    let outcome =
                        run(case).inspect_err(|error| eprintln!("case {index}: {error:#}"));
                    passed.lock().unwrap()[index] = outcome.is_ok();
                }
            });
        }
    });
    passed.into_inner().unwrap()
}

/// The first job of a fio run with these arguments.
fn fio(directory: &std::path::Path, arguments: &str) -> Result<serde_json::Value> {
    let mut fio = std::process::Command::new("fio");
    fio.args([
        "--name=peer",
        "--output-format=json",
        "--group_reporting",
        "--unlink=1",
        "--directory",
    ]);
    let output = testdisk::output_of(fio.arg(directory).args(arguments.split(' ')))?;
    let mut json: serde_json::Value =
        serde_json::from_str(&output[output.find('{').unwrap_or(0)..])?;
    Ok(json["jobs"][0].take())
}
