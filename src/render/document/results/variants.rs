//! The table of TPC-B by setting and placement.

use crate::render::document::{Cell, Table};
use crate::report::{Count, Target, Times};

/// The further runs of `pgbench --thorough`, which have a table of their own.
pub fn is_variant(probe: &str) -> bool {
    probe.starts_with("pgbench.tpcb.") && probe != "pgbench.tpcb.fsync_off"
}

pub fn variants(target: &Target) -> Table {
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
