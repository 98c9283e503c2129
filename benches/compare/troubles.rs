//! How often `watch` is right about a live server, on the tests' cases and on some that need a quiet
//! machine.

use anyhow::{Result, ensure};

use crate::support::Draw;
use crate::support::incidents::FaultSize;
use crate::support::live::{Engine, Live};
use crate::support::troubles::{
    CASES, Case, beside_a_statement, bulk_statement, load, plainly, with_settings,
};
use crate::syncs::engine;
use crate::{count, heading, setting};

const CALM: [Case; 2] = [("healthy", healthy), ("idle", idle)];
/// These need PostgreSQL.
const BULK: [Case; 3] =
    [("autovacuum", autovacuum), ("big_commit", big_commit), ("new_segments", new_segments)];

fn healthy(live: &Live, draw: &mut Draw, _: FaultSize) -> Result<()> {
    let report = plainly(live, load(draw), 4.0, draw.one_of(&[true, false]))?;
    ensure!(
        report.ids().is_empty() && report.verdict().starts_with("Storage is fine:"),
        "{}",
        report.verdict()
    );
    Ok(())
}

fn idle(live: &Live, draw: &mut Draw, _: FaultSize) -> Result<()> {
    let (report, ()) =
        live.watch(&mut live.watcher(4.0, draw.one_of(&[true, false]))?, || Ok(()))?;
    ensure!(report.ids().is_empty(), "{}", report.verdict());
    Ok(())
}

/// It changes pages in memory, and others write its WAL. So only the step can name it.
fn autovacuum(live: &Live, draw: &mut Draw, _: FaultSize) -> Result<()> {
    let settings = ["autovacuum=on", "autovacuum_naptime=1", "autovacuum_vacuum_cost_delay=0"];
    with_settings(live, &settings, || {
        live.postgres()?.sql(
            "drop table if exists dead; create table dead with (autovacuum_enabled = off) as \
             select n, repeat('x', 900) from generate_series(1, 50000) n; delete from dead where \
             n % 8 = 0",
        )?;
        let sql = "alter table dead reset (autovacuum_enabled); alter table dead set \
                   (autovacuum_vacuum_scale_factor = 0); commit; select pg_sleep(3)";
        bulk_statement(live, draw, sql, "utovacuum")
    })
}

fn big_commit(live: &Live, draw: &mut Draw, _: FaultSize) -> Result<()> {
    let sql = "insert into bulk select repeat('x', 900) from generate_series(1, 130000)";
    bulk_statement(live, draw, sql, "a backend in INSERT")
}

fn new_segments(live: &Live, draw: &mut Draw, _: FaultSize) -> Result<()> {
    let sql = "select pg_switch_wal(), pg_sleep(0.5) from generate_series(1, 4)";
    let report = with_settings(live, &["wal_recycle=off"], || beside_a_statement(live, draw, sql))?;
    let verdict = report.verdict();
    let is_named = verdict.contains("new WAL segment") || verdict.contains("a backend in SELECT");
    ensure!(is_named && !report.ids().contains(&"checkpoint-load"), "{verdict}");
    Ok(())
}

/// Each case on a server of its own. Every other run is on a write-through disk.
pub fn table() -> Result<()> {
    let first = setting("SEED", 0);
    let runs = setting("RUNS", 20);
    let engine = engine()?;
    let only = std::env::var("ONLY").unwrap_or_default();
    let usable = CALM
        .into_iter()
        .chain(CASES)
        .chain(BULK)
        .take_while(|(name, _)| engine == Engine::Postgres || *name != "fsync_off");
    let trials: Vec<Case> =
        usable.filter(|(name, _)| only.split(',').any(|part| name.contains(part))).collect();
    heading(&["case", "right"]);
    count(&trials, |(name, case)| {
        let mut right = 0;
        for half in 0..2 {
            let live = Live::start(engine, half == 1 || *name == "backup")?;
            let run = |seed: &usize| {
                let outcome = case(&live, &mut Draw::new(Some(*seed as u64)), FaultSize(1.0));
                outcome.inspect_err(|error| eprintln!("{name} {seed}: {error:#}")).is_ok()
            };
            right += (first + half..first + runs).step_by(2).filter(run).count();
        }
        println!("| {name} | {right} of {runs} |");
        Ok(())
    });
    Ok(())
}
