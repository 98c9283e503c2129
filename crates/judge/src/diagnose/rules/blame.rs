//! Which parts of a commit are to blame. The rules on those parts only put it into words.
//!
//! A commit is in question if it is slow, or far behind the best target's. Its account is then
//! held against nothing, or against the best target's account.

use super::prelude::*;
use super::{foreign_io, gap, slow_journal, throttled};
use crate::analysis::account::{commit_account, main_difference};
use crate::analysis::margins::{MINOR_SHARE, SLOW_COMMIT};
use crate::analysis::{self, amplification, limits, pace, split};

/// Beside a slow member, path or network, the write and the flush are only roughly known. So they
/// need this share.
const MIN_ROUGH_SHARE: f64 = 0.25;

pub struct Blame<'a> {
    pub report: &'a Report,
    pub target: &'a Target,
    /// Absent without a commit of our own.
    account: Option<Account>,
    /// Its usual commit, if that is slow, and would be without the filesystem's extra trips too.
    pub slow: Option<Micros>,
    /// The largest part of a slow commit.
    pub largest: Option<CommitPart>,
    /// The best target, if this one is far behind it, and the part that makes the difference.
    gap: Option<(&'a Target, CommitPart)>,
}

#[derive(Serialize, JsonSchema)]
pub struct Parts {
    /// Absent where the time is not that of one device.
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    commit_us: Micros,
    write_us: Micros,
    flush_us: Micros,
    filesystem_us: Micros,
}

/// The part that makes `target`'s commits slower than those of `best`.
pub fn gap_cause(report: &Report, target: &Target, best: &Target) -> Option<CommitPart> {
    let reference = commit_account(best).filter(|it| !it.parts_us.is_empty());
    let own = commit_account(target)?;
    // With no parts on the quick side, its whole commit may lie in any one of them.
    let reference = reference.or_else(|| {
        let commit = best.commit_mean()?;
        let parts_us = CommitPart::ALL.iter().map(|&part| (part, commit)).collect();
        Some(Account { commit_us: commit, parts_us, ..Account::default() })
    })?;
    main_difference(&own, &reference, steal::in_commits(report, target))
}

/// Applies a rule to each target.
pub fn each<E>(report: &Report, judge: fn(&Blame) -> Judgement<E>) -> Groups<'_, E> {
    // A contract or a load judges each target alone.
    let compares =
        matches!(report.body, Body::Run { .. } | Body::Show) && report.sign_off.is_none();
    let leaders = compares.then(|| analysis::gap::Leaders::find(&report.targets, Target::commit));
    let judged = |target| {
        let best = leaders.as_ref().and_then(|it| it.ahead_of(target));
        let best = best.filter(|best| !gap::is_unsafe(report, best));
        (vec![target], judge(&Blame::new(report, target, best)))
    };
    report.targets.iter().map(judged).collect()
}

impl<'a> Blame<'a> {
    fn new(report: &'a Report, target: &'a Target, best: Option<&'a Target>) -> Self {
        let account = commit_account(target);
        let trips = amplification::by_filesystem(target).and_then(|work| work.trips);
        let slow =
            pace::usual_commit(target).filter(|&usual| usual / trips.unwrap_or(1.0) >= SLOW_COMMIT);
        let largest = account.as_ref().filter(|_| slow.is_some()).and_then(|account| {
            // A stall is a fault of its own, so the tail does not count here.
            let tail = Account { tail_us: Micros(0.0), ..Account::new(account.tail_us) };
            main_difference(account, &tail, Share(0.0))
        });
        let gap = best.and_then(|best| Some((best, gap_cause(report, target, best)?)));
        Self { report, target, account, slow, largest, gap }
    }

    pub fn time(&self, part: CommitPart) -> Micros {
        self.account.as_ref().map_or(Micros(0.0), |account| account.part(part))
    }

    pub fn mean(&self) -> Result<Micros, Doubt> {
        self.target.commit_mean().ok_or(Doubt::NoFigures(ProbeId::COMMIT))
    }

    pub fn is_gap_cause(&self, part: CommitPart) -> bool {
        self.gap.is_some_and(|(_, cause)| cause == part)
    }

    pub fn is_in_question(&self) -> bool {
        self.slow.is_some() || self.gap.is_some()
    }

    /// It makes a gap, or it is the largest part of a slow commit, or it is slow by itself.
    pub fn falls_on(&self, part: CommitPart) -> bool {
        let is_rough = matches!(
            self.largest,
            Some(CommitPart::Member | CommitPart::Path | CommitPart::Network)
        );
        let share = if is_rough { MIN_ROUGH_SHARE } else { MINOR_SHARE };
        let is_slow = |usual: Micros| self.least_time(part) >= SLOW_COMMIT.max(usual * share);
        self.is_gap_cause(part) || self.largest == Some(part) || self.slow.is_some_and(is_slow)
    }

    /// A member or a path that makes a gap, or a slow commit, needs no wide margin to its peers.
    pub fn min_peer_ratio(&self, part: CommitPart) -> f64 {
        if self.is_gap_cause(part) || self.largest == Some(part) {
            analysis::gap::MIN_SURE_GAP
        } else {
            analysis::peers::MIN_RATIO
        }
    }

    /// By any probe. A write that follows a long flush also waits for the device to wake, and the
    /// short rounds can meet a slow period.
    fn least_time(&self, part: CommitPart) -> Micros {
        let other = match part {
            CommitPart::Write => {
                self.target.result(ProbeId::SplitWrite).and_then(ProbeResult::typical)
            }
            CommitPart::Flush if !self.target.is_shared() => {
                self.target.result(ProbeId::UnbrokenCommit).and_then(split::flush_time)
            }
            _ => None,
        };
        other.map_or(self.time(part), |other| other.min(self.time(part)))
    }

    /// Whether the write or the flush is to blame. Behind a limit or another fault, neither can be
    /// blamed or cleared.
    pub fn falls_on_device(&self, part: CommitPart) -> Result<bool, Doubt> {
        self.mean()?;
        if !self.is_in_question() {
            return Ok(false);
        }
        self.ensure_no_limit()?;
        if slow_journal::slow_log_device(self).is_none() && self.falls_on(part) {
            return Ok(true);
        }
        if self.slow.is_none() {
            return Ok(false);
        }
        self.ensure_nothing_else_explains()?;
        match self.largest {
            Some(_) => self.ensure_timed().map(|()| false),
            None => hidden("commits are slow, and their parts could not be told apart"),
        }
    }

    pub fn ensure_no_limit(&self) -> Result<(), Doubt> {
        if limits::hold_commits_back(self.target) { hidden(throttled::HIDES) } else { Ok(()) }
    }

    pub fn ensure_nothing_else_explains(&self) -> Result<(), Doubt> {
        let device_parts = [CommitPart::Write, CommitPart::Flush];
        if self.target.foreign_io().is_some() && !device_parts.iter().any(|&it| self.falls_on(it)) {
            return hidden(foreign_io::HIDES);
        }
        let cause = match self.largest {
            Some(CommitPart::Member) => super::slow_member::ID,
            Some(CommitPart::Path) => super::slow_path::ID,
            Some(CommitPart::Network) => super::slow_network::ID,
            _ if slow_journal::slow_log_device(self).is_some() => slow_journal::ID,
            _ => return Ok(()),
        };
        Err(Doubt::TooLittle(format!("its commits are slow, and {cause} says why")))
    }

    /// A part of a slow commit is cleared only if no member, path or peer can have distorted it.
    pub fn ensure_timed(&self) -> Result<(), Doubt> {
        if !pace::commits_are_slow(self.target) {
            return Ok(());
        }
        advice::ensure_each_was_timed(self.target, needs(self.target, ProbeId::COMMIT)?)
    }

    /// `Commits on db are slow (8.5 ms on average)`, to be continued.
    pub fn opening(&self) -> Result<String, Doubt> {
        let how = match (self.slow, self.gap) {
            (Some(usual), _) if pace::is_borderline(usual) => "borderline slow".into(),
            (None, Some((best, _))) => format!("slower than on {}", best.label),
            _ => "slow".into(),
        };
        Ok(format!("Commits on {} are {how} ({} on average)", self.target.label, self.mean()?))
    }

    /// What the blame rests on. Rounds are interleaved, so steal cannot make a gap.
    pub fn excess(&self, part: CommitPart) -> Option<Excess> {
        let time = if self.largest == Some(part) { self.slow? } else { self.time(part) };
        (!self.is_gap_cause(part)).then_some(Excess::InEach(time - SLOW_COMMIT))
    }

    pub fn confidence(&self) -> Confidence {
        let is_clean = split::timed(self.target).is_some() && self.target.foreign_io().is_none();
        if is_clean { Confidence::Certain } else { Confidence::Likely }
    }

    pub fn parts(&self) -> Result<Parts, Doubt> {
        Ok(Parts {
            device: advice::sole_device(self.target).map(|device| device.name.clone()),
            commit_us: self.mean()?,
            write_us: self.time(CommitPart::Write),
            flush_us: self.time(CommitPart::Flush),
            filesystem_us: self.time(CommitPart::Filesystem),
        })
    }
}

/// For the manual of a part's rule.
pub fn how_it_is_seen(part: CommitPart) -> String {
    format!(
        "The median commit took at least {SLOW_COMMIT}, and {part} was its largest part, or took \
         that long by itself. Or, at any speed, {part} made most of a gap to another target."
    )
}
