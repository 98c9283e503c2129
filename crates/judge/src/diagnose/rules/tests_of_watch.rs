//! The same, for the rules that read a watched server.

use lab::samples::{altered, watch};
use model::report::*;

use super::tests::answers;
use super::*;

/// A healthy server without limits, once `change` has had its way.
fn server(incidents: Vec<Incident>, change: impl FnOnce(&mut Watched)) -> Report {
    let calm =
        SyncPeriod { seconds: Seconds(20_000.0), sync_us: Micros(900.0), ..SyncPeriod::default() };
    let mut server = Watched {
        engine: Some(Engine::Postgres),
        sync_us: Some(calm.sync_us),
        undisturbed: Some(calm),
        limits: Some(Limits::default()),
        cpu_wait: Some(CpuWait::default()),
        ..Watched::default()
    };
    change(&mut server);
    watch(server, 1000, &[], incidents)
}

fn stall(second: i64, millis: f64, circumstances: &[Circumstance]) -> Incident {
    Incident {
        at: jiff::Timestamp::from_second(second).unwrap(),
        seconds: Micros::millis(millis).seconds(),
        target: "a".into(),
        circumstances: circumstances.into(),
        ..Incident::default()
    }
}

#[track_caller]
fn finds(report: &Report, ids: &[FindingId]) {
    let found: Vec<_> = report.diagnosis.findings.iter().map(|finding| finding.id).collect();
    assert_eq!(found, ids, "{}", report.diagnosis.verdict);
}

fn spend_the_quota(server: &mut Watched) {
    let spent_s = Seconds(60.0);
    let stopped_s = Seconds(48.0);
    let quota = CpuQuota { cpus: 0.2, spent_s, stops: 600, stopped_s, ..CpuQuota::default() };
    server.limits = Some(Limits { cpu: Some(quota), memory: None, io: None });
}

#[test]
pub fn cpu_limit() {
    let spent = server(vec![], spend_the_quota);
    let hidden = server(vec![], |it| it.limits = None);
    answers(cpu_limit::ID, [&spent, &server(vec![], |_| {}), &hidden]);
    let crowded = CpuWait { long_s: Seconds(9.0), each_us: Micros::millis(7.0), share: Share(0.9) };
    finds(&server(vec![], |it| it.cpu_wait = Some(crowded)), &[cpu_limit::ID]);
}

#[test]
fn a_quota_explains_a_short_stall_and_no_hang() {
    let stopped = [Circumstance::CpuQuota(Seconds(0.8))];
    finds(&server(vec![stall(0, 110.0, &stopped)], spend_the_quota), &[cpu_limit::ID]);
    let hung = server(vec![stall(0, 1500.0, &stopped)], spend_the_quota);
    assert!(hung.diagnosis.has(stalls::ID, "a"));
}

#[test]
pub fn memory_limit() {
    let at_the_limit = |rereading: Option<f64>| {
        let reached_s = Seconds(60.0);
        let rereading_s = rereading.map(Seconds);
        let limit = MemoryLimit { reached_s, rereading_s, ..MemoryLimit::default() };
        server(vec![], |it| {
            (it.sync_us, it.undisturbed) = (Some(Micros::millis(9.0)), None);
            it.limits = Some(Limits { cpu: None, memory: Some(limit), io: None });
        })
    };
    let rereading = at_the_limit(Some(60.0));
    let only_full = at_the_limit(Some(0.0));
    answers(memory_limit::ID, [&rereading, &only_full, &at_the_limit(None)]);
    finds(&rereading, &[memory_limit::ID]);
    finds(&only_full, &[slow_commit::ID]);
}

fn checkpoints(requested: u64, log_mib: u64) -> Report {
    server(vec![], |it| {
        let seconds = Seconds(100.0);
        let log_bytes = Bytes::mib(log_mib);
        it.checkpoints =
            Some(Checkpoints { seconds, log_bytes, requested: Some(requested), full_pages: None });
        it.settings = Some(Settings {
            max_wal_size: Some(Bytes::mib(1024)),
            checkpoint_timeout: Some(Seconds(300.0)),
            checkpoint_completion_target: Some(Share(0.9)),
            ..Settings::default()
        });
    })
}

#[test]
pub(crate) fn checkpoint_load() {
    let forced = checkpoints(5, 2700);
    let by_command = checkpoints(5, 10);
    answers(checkpoint_load::ID, [&forced, &by_command, &server(vec![], |it| it.sync_us = None)]);
    assert!(forced.diagnosis.steps[0].starts_with("Raise max_wal_size from 1 GiB to about 16 GiB"));
}

#[test]
fn a_hang_in_a_checkpoint_is_not_the_checkpoints_until_it_keeps_to_them() {
    let busy = [Circumstance::OwnWrites(ByteRate(80e6)), Circumstance::Checkpoint];
    let still = [&busy[..], &[Circumstance::Standstill]].concat();
    finds(&server(vec![stall(0, 900.0, &busy)], |_| {}), &[checkpoint_load::ID]);
    let once = server(vec![stall(0, 900.0, &still)], |_| {});
    finds(&once, &[stalls::ID]);
    assert!(once.diagnosis.steps[0].contains("between checkpoints"));
    let each_time = (0..3).map(|number| stall(number * 300, 900.0, &still)).collect();
    finds(&server(each_time, |_| {}), &[checkpoint_load::ID]);
}

#[test]
fn short_stalls_are_a_fault_if_they_keep_a_beat() {
    let at =
        |seconds: &[i64]| server(seconds.iter().map(|&at| stall(at, 30.0, &[])).collect(), |_| {});
    finds(&at(&[0, 30, 60, 90]), &[stalls::ID]);
    finds(&at(&[0, 7, 400, 9000]), &[]);
}

#[test]
fn a_server_that_does_not_sync_is_not_durable() {
    let off = Settings { fsync: Some(false), ..Settings::default() };
    finds(&server(vec![], |it| it.settings = Some(off)), &[not_durable::ID]);
    finds(&server(vec![], |it| it.unsynced_s = Some(Seconds(3.0))), &[not_durable::ID]);
    finds(&server(vec![], |it| it.unsynced_s = Some(Seconds(1.0))), &[]);
}

#[test]
fn an_estimate_clears_nothing() {
    let estimated = altered(server(vec![], |_| {}), |it| {
        it.results[0].server_sync = Some(ServerSync { source: TimedBy::Device, lost_events: None });
    });
    for id in [stalls::ID, slowdown::ID, slow_commit::ID, checkpoint_load::ID, not_durable::ID] {
        assert!(matches!(estimated.diagnosis.answer(id, "a"), Some(Answer::CannotTell(_))), "{id}");
    }
}

#[test]
pub(crate) fn commits_held() {
    let holder = Circumstance::LockHolder(42, "client backend".into(), "relation".into());
    let incident = Incident {
        kind: IncidentKind::Held,
        ..stall(0, 6000.0, &[Circumstance::LockWait, holder])
    };
    let held = server(vec![incident], |_| {});
    let blind = server(vec![], |it| it.blind_s = Some(Seconds(9000.0)));
    answers(commits_held::ID, [&held, &server(vec![], |_| {}), &blind]);
    finds(&held, &[commits_held::ID]);
    assert!(held.diagnosis.steps[0].contains("pid 42") && !blind.diagnosis.status.0.is_pass());
}

#[test]
fn failed_syncs_are_an_io_error_without_a_line_in_the_kernel_log() {
    let error = Errno("EIO: I/O error".into());
    let failed = FailedCalls { count: 9, at: jiff::Timestamp::UNIX_EPOCH, error };
    finds(&server(vec![], |it| it.failed_calls = Some(failed)), &[io_error::ID]);
}

#[test]
fn a_slow_sync_that_no_client_waits_for_is_no_slow_commit() {
    let slow = |in_background| {
        server(vec![], |it| {
            it.sync_us = Some(Micros::millis(30.0));
            it.syncs_in_background = in_background;
        })
    };
    finds(&slow(false), &[slow_commit::ID]);
    finds(&slow(true), &[]);
}

#[test]
fn time_on_the_log_that_the_trace_lacks_is_a_doubt() {
    let with = |threads| {
        let server = Watched { sync_us: Some(Micros(15.0)), ..Watched::default() };
        let report = watch(server, 1000, &[(Cause::WalWrite, threads)], Vec::new());
        altered(report, |it| it.results[0].ops_per_s = Some(30.0)).diagnosis.status.0.is_pass()
    };
    assert_eq!([0.01, 0.9].map(with), [true, false]);
}

#[test]
fn a_bulk_statement_is_named_and_no_checkpoint_setting_is_advised() {
    let own_writer =
        OwnWriter { actor: Actor::Backend(Some("COPY".into())), pid: 9, bytes: Bytes::mib(90) };
    let report =
        server(vec![Incident { own_writer: Some(own_writer), ..stall(0, 900.0, &[]) }], |_| {});
    finds(&report, &[stalls::ID]);
    let verdict = &report.diagnosis.verdict;
    assert!(verdict.contains("a backend in COPY (pid 9)") && !verdict.contains("max_wal_size"));
}

#[test]
fn a_surge_of_writes_is_not_looked_for_in_the_storages_log() {
    let report = server(vec![stall(0, 900.0, &[Circumstance::Surge(Bytes::mib(30))])], |_| {});
    let verdict = &report.diagnosis.verdict;
    assert!(verdict.contains("Find what writes in bulk") && !verdict.contains("storage's own log"));
}

#[test]
fn a_stall_that_goes_on_clears_no_other_writer() {
    let context = |ongoing| {
        Incident { ongoing, device: Some("sda".into()), ..stall(0, 900.0, &[]) }.context()
    };
    assert_eq!([false, true].map(|it| context(it).len()), [1, 0]);
}

#[test]
fn a_slowdown_that_the_wait_for_a_cpu_explains_is_not_the_storages() {
    let with = |each_ms| {
        let [before_us, during_us] = [0.7, 10.0].map(|it| Some(Micros::millis(it)));
        let slower = Incident {
            kind: IncidentKind::Slowdown,
            before_us,
            during_us,
            ..stall(0, 4000.0, &[])
        };
        let wait =
            CpuWait { long_s: Seconds(3.5), each_us: Micros::millis(each_ms), share: Share(0.7) };
        server(vec![slower], |it| it.cpu_wait = Some(wait)).diagnosis.has(slowdown::ID, "a")
    };
    assert_eq!([1.0, 6.0].map(with), [true, false]);
}

#[test]
fn a_full_disk_is_called_so_and_no_lock_is_blamed() {
    let held =
        Incident { kind: IncidentKind::Held, ..stall(0, 6000.0, &[Circumstance::InternalWait]) };
    let failed =
        FailedCalls { count: 1, at: held.at, error: Errno("ENOSPC: No space left".into()) };
    let report = server(vec![held], |it| it.failed_calls = Some(failed));
    finds(&report, &[io_error::ID]);
    assert!(report.diagnosis.headline.contains("out of space"));
}

#[test]
fn a_slow_or_missing_standby_explains_its_own_holds_and_no_freeze() {
    let held =
        |second, cause| Incident { kind: IncidentKind::Held, ..stall(second, 4e3, &[cause]) };
    let without_standby = |incidents| {
        let server = Watched { without_standby_s: Some(Seconds(4.0)), ..Watched::default() };
        watch(server, 1000, &[(Cause::Standby, 0.9)], incidents)
    };
    let faults = |incidents| -> Vec<_> {
        without_standby(incidents).diagnosis.faults().map(|it| it.id).collect()
    };
    let waited = held(0, Circumstance::StandbyWait);
    assert_eq!(faults(vec![waited.clone()]), [slow_standby::ID]);
    let both = faults(vec![waited, held(60, Circumstance::Frozen)]);
    assert!(both.contains(&commits_held::ID) && both.contains(&slow_standby::ID), "{both:?}");

    let is_held = |cause, waits: &[_]| {
        let report = watch(Watched::default(), 1000, waits, vec![held(0, cause)]);
        report.diagnosis.faults().any(|it| it.id == commits_held::ID)
    };
    let slow = [(Cause::Standby, 0.9), (Cause::WalSync, 0.1)];
    assert!(!is_held(Circumstance::StandbyWait, &slow) && is_held(Circumstance::LockWait, &slow));
    assert!(is_held(Circumstance::StandbyWait, &[(Cause::WalSync, 1.0)]));
}
