//! The verdicts of `check` and `durability`.

use crate::diagnose::listed;
use crate::report::{Check, Count, Durability, Outcome};

pub fn of_checks(checks: &[Check]) -> String {
    let with = |outcome| checks.iter().filter(move |check| check.outcome == outcome);
    let named = |outcome| {
        listed(with(outcome).map(|check| format!("`{}` on {}", check.rule, check.target)))
    };
    match (with(Outcome::Fail).count(), with(Outcome::Inconclusive).count()) {
        (0, 0) => format!("PASS: all {} checks hold.", checks.len()),
        (0, _) => format!(
            "INCONCLUSIVE, and so not passed: the figures do not decide {}.",
            named(Outcome::Inconclusive)
        ),
        (_, 0) => format!("FAIL: {}.", named(Outcome::Fail)),
        (_, open) => format!("FAIL: {}. Inconclusive: {open} more.", named(Outcome::Fail)),
    }
}

pub fn of_durability(it: &Durability) -> String {
    let count = |count: Option<u64>| Count(count.unwrap_or(0) as f64);
    let (acknowledged, checked) = (count(Some(it.acknowledged)), count(it.checked));
    let pause = it
        .longest_pause_s
        .map(|pause| format!(" The longest pause was {pause}."))
        .unwrap_or_default();
    match it.outcome {
        None => format!(
            "{acknowledged} records were acknowledged. Only `fsyncprobe durability verify` can say whether they survived."
        ),
        Some(Outcome::Fail) if it.vanished => format!(
            "FAIL: no trace of the test is here. Check that this is the same device, and that it \
             is mounted. If so, the storage has lost all {acknowledged} acknowledged records."
        ),
        Some(Outcome::Fail) => format!(
            "FAIL: this storage loses acknowledged writes. Of the {checked} records that it should \
             hold, {} are lost and {} torn.",
            count(it.lost),
            count(it.torn)
        ),
        Some(Outcome::Inconclusive) if it.acknowledged == 0 => {
            "INCONCLUSIVE: the ledger holds no acknowledged record, so nothing was tested.".into()
        }
        Some(Outcome::Inconclusive) if it.ledger_lags => "INCONCLUSIVE: the ledger stops well before the records do, so those most at risk could not be checked.".into(),
        Some(Outcome::Inconclusive) => format!(
            "INCONCLUSIVE: all {checked} records are there, but the writer ended normally, so no \
             power cut was tested. If the host was meant to stay up, pass --failover."
        ),
        Some(Outcome::Pass) => format!(
            "PASS: every acknowledged record survived ({checked} checked, of {acknowledged} written).{}",
            if it.failover { &pause } else { "" }
        ),
    }
}
