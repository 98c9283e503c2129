//! The tests that `pgbench` runs.

use crate::measure::catalog::METHODS;
use crate::report::Target;

pub struct Variant {
    pub probe: String,
    /// pgbench's built-in script.
    pub script: &'static str,
    /// For each target, the setting that differs from the default.
    pub settings: Vec<Option<String>>,
    /// The target that holds the WAL, if not the one with the data.
    pub wal_on: Option<usize>,
}

pub fn all(targets: &[Target], thorough: bool) -> Vec<Variant> {
    let tpcb = |suffix: &str, setting: &dyn Fn(&Target) -> Option<String>| Variant {
        probe: format!("pgbench.tpcb{suffix}"),
        script: "tpcb-like",
        settings: targets.iter().map(setting).collect(),
        wal_on: None,
    };
    let plain = || tpcb("", &|_| None);
    let mut variants =
        vec![plain(), Variant { probe: "pgbench.select".into(), script: "select-only", ..plain() }];
    if thorough {
        let methods = METHODS.iter().map(|(name, _)| {
            tpcb(&format!(".{name}"), &|_| Some(format!("wal_sync_method={name}")))
        });
        variants.extend(methods);
        // The manual's starting value: half the time of a commit.
        let delay = |target: &Target| target.commit_mean().map(|it| (it.0 / 2.0).min(100_000.0));
        variants.push(tpcb(".commit_delay", &|target| {
            Some(format!("commit_delay={:.0}", delay(target)?))
        }));
        let others = (0..targets.len()).filter(|_| targets.len() > 1);
        variants.extend(others.map(|it| Variant {
            wal_on: Some(it),
            ..tpcb(&format!(".wal_on_{}", it + 1), &|_| None)
        }));
        variants.push(tpcb(".synchronous_commit_off", &|_| Some("synchronous_commit=off".into())));
    }
    // Last, since it leaves the tables bloated for whatever follows.
    variants.push(tpcb(".fsync_off", &|_| Some("fsync=off".into())));
    variants
}
