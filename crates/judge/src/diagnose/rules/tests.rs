//! Each rule gives each of its three answers, of the first target of a report.

use lab::samples::{altered, bulk, commits, layered, one_disk, run, simulated, target, watch};
use lab::{Cache, Disk, Quota, Stalls};
use model::report::*;

use super::tests_of_kinds::slow_for_its_kind;
use super::tests_of_platforms::{ephemeral, failing_drive, no_redundancy};
use super::tests_of_watch::{checkpoint_load, commits_held, cpu_limit, memory_limit};
use super::*;

#[track_caller]
pub fn answers(id: FindingId, [found, clear, cannot_tell]: [&Report; 3]) {
    let answer = |report: &Report| report.diagnosis.answer(id, &report.targets[0].label).cloned();
    assert_eq!(answer(found), Some(Answer::Found), "{}", found.diagnosis.verdict);
    assert_eq!(answer(clear), Some(Answer::Clear), "{}", clear.diagnosis.verdict);
    assert!(
        matches!(answer(cannot_tell), Some(Answer::CannotTell(_))),
        "{:?}",
        answer(cannot_tell)
    );
}

fn healthy() -> Report {
    one_disk(|_| {})
}

fn unmeasured() -> Report {
    run(vec![Target { label: "a".into(), ..Target::default() }, target("b", "sdb", 700.0)])
}

fn with_slow_flush(disk: &mut Disk) {
    disk.flush = Micros::millis(8.0);
}

fn with_cgroup_limit(disk: &mut Disk) {
    disk.cgroup_writes_per_s = Some(100);
}

fn behind_another_writer(change: fn(&mut Disk)) -> Report {
    one_disk(|disk| {
        change(disk);
        disk.foreign = Some(Share(0.6));
    })
}

fn pair(first_us: f64, second_us: f64) -> Report {
    run(vec![target("a", "sda", first_us), target("b", "sdb", second_us)])
}

fn with_commit_rounds(report: Report, means: &[f64]) -> Report {
    altered(report, |target| target.results[1] = commits(ProbeId::COMMIT, means))
}

fn at_depth(depth: Depth, disk: Disk) -> Report {
    simulated([disk], Parameters { depth, ..Parameters::default() })
}

/// A name compiles only if both a rule and a test have it.
macro_rules! tested {
    ($($rule:ident)*) => { [$(($rule::ID, $rule as fn())),*].map(|(id, _)| id) };
}

#[test]
fn every_rule_has_its_test_here() {
    let tested = tested!(
        corruption not_durable io_error failing_drive ephemeral server_stopped commit_gap cannot_keep_up
        foreign_io degraded no_redundancy throttled cpu_limit memory_limit checkpoint_load
        commits_held stalls slowdown slow_standby
        cache_off slow_member slow_path slow_network slow_journal layer_overhead
        slow_flush slow_write slow_commit slow_for_its_kind fs_overhead small_write_penalty bulk_gap
        write_cliff load_sensitive reads_starved not_the_storage no_difference zeros_inflated same_device
        durability_unproven
    );
    assert_eq!(ALL.iter().map(|rule| rule.id()).collect::<Vec<_>>(), tested);
}

#[test]
fn not_durable() {
    answers(
        not_durable::ID,
        [&one_disk(|disk| disk.has_barriers = false), &healthy(), &unmeasured()],
    );
}

#[test]
fn io_error() {
    let with = |io_errors| watch(Watched { io_errors, ..Watched::default() }, 1, &[], Vec::new());
    let some =
        IoErrors { count: 3, at: Some(jiff::Timestamp::UNIX_EPOCH), device: Some("sda".into()) };
    answers(io_error::ID, [&with(Some(some)), &with(Some(IoErrors::default())), &with(None)]);
}

#[test]
fn server_stopped() {
    let with = |stopped_at| watch(Watched { stopped_at, ..Watched::default() }, 1, &[], Vec::new());
    answers(
        server_stopped::ID,
        [&with(Some(jiff::Timestamp::UNIX_EPOCH)), &with(None), &unmeasured()],
    );
}

#[test]
fn a_short_freeze_is_a_fault_unless_the_host_caused_it() {
    let frozen = |length: f64, every: f64| {
        let length = Seconds(length);
        let every = Seconds(every);
        one_disk(|disk| disk.pauses = Some(Stalls { first: Seconds(0.1), every, length }))
    };
    let with_host = |report, host: fn(&SlowOp) -> Option<Seconds>| {
        altered(report, |target| {
            let ops = target.results.iter_mut().flat_map(|result| &mut result.slow_ops);
            ops.for_each(|op| op.host_s = host(op));
        })
    };
    for (length, every) in [(0.12, 0.15), (0.12, 3.0), (0.03, 0.5)] {
        let found = frozen(length, every);
        let under_a_quota = with_host(found.clone(), |op| Some(op.seconds));
        answers(stalls::ID, [&found, &healthy(), &under_a_quota]);
        answers(stalls::ID, [&found, &healthy(), &with_host(found.clone(), |_| None)]);
        assert!(!under_a_quota.diagnosis.headline.contains("no fault"));
    }
}

#[test]
fn a_pasted_p99_far_above_the_usual_is_a_fault() {
    let text = include_str!("../../../../../tests/pastes/made/etcd-metrics-slow-tail.txt");
    let report = lab::samples::parse(text).unwrap().remove(0);
    assert_eq!(crate::diagnose::diagnose(&report).findings[0].id, stalls::ID);
}

#[test]
fn zfs_whose_sync_setting_is_hidden_is_not_cleared() {
    let with = |sync: Option<&str>| {
        altered(healthy(), |target| {
            let filesystem = target.stack.as_mut().unwrap().filesystem.as_mut().unwrap();
            filesystem.kind = FilesystemKind::Zfs;
            filesystem.properties.insert("zfs_nocacheflush".into(), "0".into());
            filesystem.properties.extend(sync.map(|sync| ("sync".into(), sync.into())));
        })
    };
    answers(not_durable::ID, [&with(Some("disabled")), &with(Some("standard")), &with(None)]);
}

#[test]
fn commit_gap() {
    let unclear_at_3x = with_commit_rounds(pair(700.0, 700.0), &[300.0, 700.0, 5300.0]);
    answers(commit_gap::ID, [&pair(8000.0, 700.0), &pair(900.0, 700.0), &unclear_at_3x]);
}

#[test]
fn bulk_gap() {
    let narrow =
        altered(pair(700.0, 700.0), |target| target.results[0] = bulk(ProbeId::BulkBuffered, 20.0));
    answers(bulk_gap::ID, [&narrow, &pair(700.0, 700.0), &unmeasured()]);
}

#[test]
fn no_difference() {
    let noisy = with_commit_rounds(pair(700.0, 700.0), &[300.0, 700.0, 1100.0]);
    answers(no_difference::ID, [&pair(700.0, 700.0), &pair(8000.0, 700.0), &noisy]);
}

#[test]
fn cannot_keep_up() {
    let asked = |rate| {
        simulated([Disk::default()], Parameters { rate: Some(rate), ..Parameters::default() })
    };
    answers(cannot_keep_up::ID, [&asked(5000.0), &asked(100.0), &healthy()]);
}

#[test]
fn steal_explains_a_shortfall_only_as_far_as_it_reaches() {
    let is_found = |steal| {
        let parameters = Parameters { rate: Some(5000.0), ..Parameters::default() };
        let report = simulated([Disk::default()], parameters);
        let report = with_result(report, &ProbeId::COMMIT, |commit| {
            commit.device.as_mut().unwrap().steal = Some(Share(steal));
        });
        report.diagnosis.has(cannot_keep_up::ID, "a")
    };
    assert_eq!([0.45, 0.2].map(is_found), [false, true]);
}

#[test]
fn foreign_io() {
    answers(foreign_io::ID, [&behind_another_writer(|_| {}), &healthy(), &unmeasured()]);
}

#[test]
fn degraded() {
    let without_log = altered(healthy(), |target| target.stack.as_mut().unwrap().kernel_log = None);
    answers(degraded::ID, [&one_disk(|disk| disk.is_degraded = true), &healthy(), &without_log]);
}

#[test]
fn throttled() {
    let quota = |disk: &mut Disk| disk.quota = Some(Quota { per_s: 200.0, burst: 1000.0 });
    for found in [one_disk(quota), one_disk(with_cgroup_limit)] {
        answers(throttled::ID, [&found, &healthy(), &behind_another_writer(quota)]);
    }
}

#[test]
fn stalls() {
    let pauses = Stalls { first: Seconds(1.0), every: Seconds(3.0), length: Seconds(0.5) };
    let found = one_disk(|disk| disk.pauses = Some(pauses));
    answers(stalls::ID, [&found, &healthy(), &at_depth(Depth::Quick, Disk::default())]);
}

#[test]
fn a_hang_in_any_probe_keeps_stalls_from_being_cleared() {
    let calm = healthy();
    let timed = calm.targets[0].measured().filter(|it| it.latency_us.is_some());
    for probe in timed.map(|it| it.probe) {
        let hung = altered(calm.clone(), |target| {
            let result = target.results.iter_mut().find(|it| it.probe == probe).unwrap();
            let latencies = result.latency_us.iter_mut().chain(&mut result.service_us);
            latencies.for_each(|it| it.max = Some(Micros(5e6)));
        });
        assert_ne!(hung.diagnosis.answer(stalls::ID, "a"), Some(&Answer::Clear), "{probe}");
        assert!(!hung.diagnosis.status.0.is_pass(), "{probe}");
    }
}

#[test]
fn slow_flush() {
    let other_part = one_disk(|disk| disk.write = Micros::millis(8.0));
    answers(
        slow_flush::ID,
        [&one_disk(with_slow_flush), &other_part, &behind_another_writer(with_slow_flush)],
    );
}

#[test]
fn slow_write() {
    let found = one_disk(|disk| disk.write = Micros::millis(8.0));
    answers(slow_write::ID, [&found, &one_disk(with_slow_flush), &unmeasured()]);
}

#[test]
fn slow_commit() {
    let uncounted = altered(pair(8000.0, 700.0), |target| target.results[1].device = None);
    answers(
        slow_commit::ID,
        [&uncounted, &one_disk(with_slow_flush), &behind_another_writer(with_slow_flush)],
    );
}

#[test]
fn fs_overhead() {
    let found = one_disk(|disk| disk.journals_data = true);
    let btrfs_in_a_running_cluster = altered(found.clone(), |target| {
        let filesystem = target.stack.as_mut().unwrap().filesystem.as_mut().unwrap();
        (filesystem.kind, filesystem.options) = (FilesystemKind::Btrfs, Vec::new());
        target.own_mut().running_cluster = true;
    });
    answers(fs_overhead::ID, [&found, &healthy(), &btrfs_in_a_running_cluster]);
}

#[test]
fn small_write_penalty() {
    let with_sizes = |small_us: f64| {
        let size = |bytes, micros| commits(ProbeId::Size(WriteSize(bytes)), &[micros; 3]);
        altered(healthy(), |target| target.results.extend([size(512, small_us), size(4096, 700.0)]))
    };
    answers(small_write_penalty::ID, [&with_sizes(4000.0), &with_sizes(750.0), &healthy()]);
}

#[test]
fn write_cliff() {
    let cache = Cache { size: Bytes::mib(100), drain: ByteRate(50e6) };
    answers(
        write_cliff::ID,
        [&one_disk(|disk| disk.cache = Some(cache)), &healthy(), &one_disk(with_cgroup_limit)],
    );
}

#[test]
fn load_sensitive() {
    let found = one_disk(|disk| disk.bandwidth = ByteRate(18e6));
    answers(load_sensitive::ID, [&found, &healthy(), &one_disk(with_cgroup_limit)]);
}

#[test]
fn reads_starved() {
    let queued = |change: fn(&mut Disk)| {
        let mut disk = Disk { has_one_queue: true, ..Disk::default() };
        change(&mut disk);
        at_depth(Depth::Thorough, disk)
    };
    let found = queued(with_slow_flush);
    answers(reads_starved::ID, [&found, &queued(|_| {}), &queued(with_cgroup_limit)]);
    assert_eq!(
        found.diagnosis.finding(reads_starved::ID, "a").unwrap().caused_by,
        Some(slow_flush::ID)
    );
}

fn reads_behind_slow_flushes() -> Report {
    let mut disk = Disk { has_one_queue: true, ..Disk::default() };
    with_slow_flush(&mut disk);
    at_depth(Depth::Thorough, disk)
}

#[test]
fn one_round_in_which_reads_slip_through_does_not_clear_a_shared_queue() {
    let answer = |times_idle: f64| {
        let report = reads_behind_slow_flushes();
        let idle = report.targets[0].result(ProbeId::ReadRandom).unwrap().typical().unwrap();
        let report = with_result(report, &ProbeId::ReadContended, |reads| {
            reads.rounds[0].mean_us = idle * times_idle;
        });
        report.diagnosis.answer(reads_starved::ID, "a").cloned()
    };
    assert_eq!(answer(2.5), Some(Answer::Found));
    assert!(matches!(answer(1.0), Some(Answer::CannotTell(_))));
}

#[test]
fn reads_without_rounds_are_not_called_slow_in_some_rounds() {
    let report = reads_behind_slow_flushes();
    let report = with_result(report, &ProbeId::ReadContended, |reads| reads.rounds.clear());
    assert_eq!(
        report.diagnosis.answer(reads_starved::ID, "a"),
        Some(&Answer::CannotTell(Doubt::NoFigures(ProbeId::ReadContended)))
    );
}

#[test]
fn zeros_inflated() {
    answers(zeros_inflated::ID, [&one_disk(|disk| disk.zeros = 20.0), &healthy(), &unmeasured()]);
}

fn with_result(report: Report, probe: &ProbeId, change: impl Fn(&mut ProbeResult)) -> Report {
    altered(report, |target| {
        target.results.iter_mut().filter(|result| result.probe == *probe).for_each(&change);
    })
}

#[test]
fn a_limit_that_lets_every_second_write_through_does_not_inflate_zeros() {
    let limited = with_result(healthy(), &ProbeId::BulkZeros, |zeros| {
        let latency = zeros.latency_us.as_mut().unwrap();
        latency.p50 = latency.mean.map(|mean| mean / 5.0);
    });
    assert_eq!(limited.diagnosis.answer(zeros_inflated::ID, "a"), Some(&Answer::Clear));
}

#[test]
fn inflated_zeros_that_met_a_stall_are_still_given_as_faster() {
    let stalled = with_result(one_disk(|disk| disk.zeros = 20.0), &ProbeId::BulkZeros, |zeros| {
        zeros.rounds[0].seconds = zeros.rounds[0].seconds * 200.0;
        zeros.bytes_per_s = zeros.bytes_per_s.map(|rate| rate / 50.0);
    });
    let finding = stalled.diagnosis.finding(zeros_inflated::ID, "a").unwrap();
    assert!(finding.evidence["ratio"].as_f64().unwrap() > 2.0, "{}", finding.summary);
}

#[test]
fn same_device() {
    let shared = run(vec![target("a", "sda", 700.0), target("b", "sda", 700.0)]);
    answers(same_device::ID, [&shared, &pair(700.0, 700.0), &unmeasured()]);
}

#[test]
fn durability_unproven() {
    answers(durability_unproven::ID, [&pair(80.0, 700.0), &pair(900.0, 700.0), &unmeasured()]);
}

fn two_under(kind: Layer, second_us: f64) -> Report {
    let devices = [
        ("top", kind, 0, second_us),
        ("sda", Layer::Disk, 1, 600.0),
        ("sdb", Layer::Disk, 1, second_us),
    ];
    run(vec![layered(second_us + 100.0, &devices)])
}

fn without_counters(report: Report) -> Report {
    altered(report, |target| target.results.iter_mut().for_each(|result| result.device = None))
}

fn blamed(report: &Report, id: FindingId) -> &str {
    report.diagnosis.finding(id, "a").unwrap().evidence["device"].as_str().unwrap()
}

#[test]
fn slow_member() {
    let found = two_under(Layer::Raid, 9000.0);
    answers(
        slow_member::ID,
        [&found, &two_under(Layer::Raid, 900.0), &without_counters(found.clone())],
    );
    assert_eq!(blamed(&found, slow_member::ID), "sdb");
    let counted = found.targets[0].layers.iter().filter(|layer| !layer.parallel);
    assert_eq!(counted.map(|layer| layer.time_us).sum::<Micros>(), Micros(9100.0));
}

#[test]
fn slow_path() {
    let found = two_under(Layer::Multipath, 9000.0);
    answers(
        slow_path::ID,
        [&found, &two_under(Layer::Multipath, 900.0), &without_counters(found.clone())],
    );
    assert_eq!(blamed(&found, slow_path::ID), "sdb");
}

#[test]
fn slow_network() {
    let replicated = |disk_us| {
        run(vec![layered(
            9100.0,
            &[("drbd0", Layer::Drbd, 0, 9000.0), ("sda", Layer::Disk, 1, disk_us)],
        )])
    };
    answers(
        slow_network::ID,
        [&replicated(600.0), &replicated(8500.0), &without_counters(replicated(600.0))],
    );
}

#[test]
fn slow_journal() {
    let external = |journal_us: f64| {
        let target = layered(
            journal_us + 700.0,
            &[("sda", Layer::Disk, 0, 600.0), ("sdb", Layer::Disk, 0, journal_us)],
        );
        altered(run(vec![target]), |target| {
            target.stack.as_mut().unwrap().devices[1].role = Some(Role::Journal);
        })
    };
    answers(
        slow_journal::ID,
        [&external(9000.0), &external(900.0), &without_counters(external(9000.0))],
    );
    assert_eq!(blamed(&external(9000.0), slow_journal::ID), "sdb");
}

#[test]
fn layer_overhead() {
    let with_flushes = |flushes: f64| {
        let target =
            layered(9100.0, &[("dm-0", Layer::Lvm, 0, 9000.0), ("sda", Layer::Disk, 1, 9000.0)]);
        altered(run(vec![target]), |target| {
            let work = target.results[1].device.as_mut().unwrap();
            (work.flushes_per_op, work.flush_us) = (Some(flushes), Some(Micros(8500.0 / flushes)));
        })
    };
    answers(layer_overhead::ID, [&with_flushes(2.0), &with_flushes(1.0), &unmeasured()]);
    assert!(!with_flushes(2.0).diagnosis.has(fs_overhead::ID, "a"));
}

fn behind_controller(report: Report, write_back: bool) -> Report {
    let cache = ControllerCache {
        device: Some("sda".into()),
        write_back: Some(write_back),
        battery: Some(Battery::Good),
        ..ControllerCache::default()
    };
    altered(report, |target| target.controllers.push(cache))
}

#[test]
fn cache_off() {
    let unknown = altered(healthy(), |target| {
        target.controller_unknown = Some(Remark::NoTool("storcli64".into()));
    });
    answers(
        cache_off::ID,
        [
            &behind_controller(one_disk(with_slow_flush), false),
            &behind_controller(healthy(), true),
            &unknown,
        ],
    );
}

#[test]
fn a_protected_controller_cache_needs_no_vouching() {
    let report = behind_controller(one_disk(|disk| disk.has_barriers = false), true);
    assert_eq!(report.diagnosis.findings.len(), 0, "{}", report.diagnosis.verdict);
}

#[test]
fn a_cap_without_a_burst_is_no_slow_write() {
    let report = one_disk(|disk| disk.quota = Some(Quota { per_s: 50.0, burst: 2.0 }));
    assert!(report.diagnosis.has(throttled::ID, "a") && !report.diagnosis.has(slow_write::ID, "a"));
}

#[test]
fn nobarrier_counts_by_what_that_kernel_does_with_it() {
    let is_unsafe = |kind: &str, kernel: &str| {
        let mut report = one_disk(|_| {});
        report.origin.host = Some(Host { kernel: Some(kernel.into()), ..Host::default() });
        let report = altered(report, |target| {
            let stack = target.stack.as_mut().unwrap();
            let filesystem = stack.filesystem.as_mut().unwrap();
            (filesystem.kind, filesystem.options) = (kind.into(), vec!["nobarrier".into()]);
            stack.devices[0].own_cache = stack.devices[0].write_cache.take();
        });
        report.diagnosis.has(not_durable::ID, "a")
    };
    assert!(is_unsafe("xfs", "Linux 3.10.0-1160.el7") && is_unsafe("ext4", "Linux 4.15.0"));
    assert!(!is_unsafe("xfs", "Linux 4.15.0"));
}

#[test]
fn advice_fits_the_hardware() {
    let advice = |name: &str, model: &str, driver: &str, transport: &str| {
        let report = altered(pair(9000.0, 9000.0), |target| {
            let stack = target.stack.as_mut().unwrap();
            stack.service = Service::from_model(model);
            let disk = &mut stack.devices[0];
            (disk.name, disk.model, disk.rotational) =
                (name.into(), Some(model.into()), Some(false));
            (disk.controller, disk.transport) = (Some(driver.into()), Some(transport.into()));
        });
        report.diagnosis.finding(slow_flush::ID, "a").unwrap().advice.clone()
    };
    assert!(advice("sda", "DELL PERC H730P", "megaraid_sas", "SCSI").contains("perccli64"));
    assert!(advice("sda", "BROADCOM MR9660", "mpi3mr", "SCSI").contains("storcli2"));
    assert!(advice("sda", "Some SSD", "ahci", "SATA").contains("Replace"));
    assert!(!advice("nvme0n1", "MSFT NVMe Accelerator v1.0", "", "NVMe").contains("Replace"));
    assert!(!advice("rbd0", "", "", "").contains("Replace"));
    assert!(!advice("sda", "Msft Virtual Disk", "storvsc", "SCSI").contains("burst"));
}

/// Each wait is given with its share of four active threads.
fn watched(incidents: Vec<Incident>, waits: &[(Cause, f64)]) -> Report {
    let waits: Vec<_> = waits.iter().map(|&(cause, share)| (cause, share * 4.0)).collect();
    let server =
        Watched { sync_us: Some(Micros(900.0)), syncs_per_s: Some(200.0), ..Watched::default() };
    watch(server, 1000, &waits, incidents)
}

const ALL_ON_THE_WAL: &[(Cause, f64)] = &[(Cause::WalSync, 0.9), (Cause::Cpu, 0.1)];

#[test]
fn slowdown() {
    let before_us = Some(Micros(900.0));
    let during_us = Some(Micros(8000.0));
    let incident = Incident {
        target: "a".into(),
        kind: IncidentKind::Slowdown,
        before_us,
        during_us,
        ..Incident::default()
    };
    answers(
        slowdown::ID,
        [
            &watched(vec![incident], ALL_ON_THE_WAL),
            &watched(Vec::new(), ALL_ON_THE_WAL),
            &healthy(),
        ],
    );
}

#[test]
fn only_a_heavy_writer_is_blamed_for_a_stall() {
    for (rate, is_blamed) in [(1.7e6, false), (40e6, true)] {
        let writer = Writer {
            name: "tar".into(),
            pid: 7,
            bytes_per_s: ByteRate(rate),
            on_device: true,
            own_server: false,
        };
        let stall = Incident {
            target: "a".into(),
            seconds: Seconds(2.0),
            writers: vec![writer],
            ..Incident::default()
        };
        let verdict = watched(vec![stall], ALL_ON_THE_WAL).diagnosis.verdict;
        assert!(verdict.contains("tar (pid 7) wrote"), "{verdict}");
        assert_eq!(verdict.contains("Throttle tar"), is_blamed, "{verdict}");
    }
}

#[test]
fn slow_standby() {
    let found = watched(Vec::new(), &[(Cause::Standby, 0.9), (Cause::WalSync, 0.1)]);
    answers(
        slow_standby::ID,
        [&found, &watched(Vec::new(), &[(Cause::Standby, 0.5), (Cause::WalSync, 0.5)]), &healthy()],
    );
    assert!(found.diagnosis.verdict.contains("own storage is not the cause"));
}

#[test]
fn a_share_of_active_time_is_no_fault_and_a_stall_leads() {
    assert!(
        watched(Vec::new(), ALL_ON_THE_WAL)
            .diagnosis
            .headline
            .starts_with("Storage is fine: a WAL sync usually takes 0.90 ms")
    );
    let stall =
        |seconds| Incident { target: "a".into(), seconds: Seconds(seconds), ..Incident::default() };
    let diagnosis = watched(vec![stall(1.5), stall(0.9)], ALL_ON_THE_WAL).diagnosis;
    assert_eq!(diagnosis.headline, "Commits on a stalled twice in 8.0 h, for 1.5 s at most.");
    assert!(
        diagnosis.verdict.contains("sync usually takes") && !diagnosis.verdict.contains("fine")
    );
}

#[test]
fn corruption() {
    let verified = |stale| {
        altered(healthy(), |target| {
            target.own_mut().integrity =
                Some(Integrity { verified_bytes: Bytes::mib(4), stale, ..Integrity::default() });
        })
    };
    answers(corruption::ID, [&verified(1), &verified(0), &healthy()]);
    assert!(verified(1).diagnosis.recommendation.is_none_or(|advice| advice.wal.is_none()));
}

#[test]
fn not_the_storage() {
    let post = |tps: f64, millis: f64| {
        let text = format!(
            "latency average = {millis:.3} ms\ntps = {tps:.6} (without\nFSYNCS/SECOND: 400.00\n"
        );
        altered(lab::samples::parse(&text).unwrap().remove(0), |_| {})
    };
    answers(not_the_storage::ID, [&post(20.0, 200.0), &post(200.0, 5.0), &healthy()]);
    // So many clients queue behind each other's commits.
    answers(not_the_storage::ID, [&post(20.0, 200.0), &post(390.0, 200.0), &healthy()]);
}

#[test]
fn a_busy_cpu_excuses_only_a_sync_that_is_a_little_slow() {
    let is_slow = |sync_ms| {
        let server = Watched {
            sync_us: Some(Micros::millis(sync_ms)),
            syncs_per_s: Some(20.0),
            ..Watched::default()
        };
        let waits = [(Cause::Cpu, 9.4), (Cause::WalSync, 0.6)];
        crate::diagnose::diagnose(&watch(server, 1000, &waits, Vec::new()))
            .has(slow_commit::ID, "a")
    };
    assert_eq!([3.5, 30.0].map(is_slow), [false, true]);
}
