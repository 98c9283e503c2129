//! Rules, policies and their judgement, on scripted figures.

use lab::samples::{commits, pass, run, target};
use model::report::{
    Check, FindingId, Incident, Metric, Outcome, Parameters, ProbeId, ProbeResult, ProbeStatus,
    Profile, ProfileRun, Remark, Report, Seconds, SlowOp, Statistic, Target, Window,
};

use super::{BUILT_IN, Policy, Rule, judge};

fn judged(rule: &str, result: ProbeResult) -> Check {
    let report = run(vec![Target { results: vec![result], ..target("a", "sda", 1.0) }]);
    let policy = Policy { require: vec![rule.parse().unwrap()], ..Policy::default() };
    judge(&report, &policy, None, &Parameters::default()).remove(0)
}

fn against(baseline: &super::Baseline, report: &Report) -> Outcome {
    judge(report, &Policy::default(), Some(baseline), &Parameters::default()).pop().unwrap().outcome
}

fn rounds(means: &[f64]) -> ProbeResult {
    commits(ProbeId::COMMIT, means)
}

#[test]
fn each_percentile_of_a_contract_is_judged_by_its_own_figure() {
    let times =
        model::report::Distribution::from_nanos((1..=1000).map(|millis| millis * 1_000_000));
    let result = ProbeResult { latency_us: times.latency(), ops: Some(1000), ..rounds(&[1.0]) };
    let outcomes = ["p90", "p95"]
        .map(|it| judged(&format!("commit.fdatasync.{it} < 925ms"), result.clone()).outcome);
    assert_eq!(outcomes, [pass(), Outcome::Fail]);
}

#[test]
fn limits_are_read_in_their_units() {
    let limit = |text: &str| text.parse::<Rule>().unwrap().bound.limit.to_string();
    assert_eq!(limit("engine.etcd.sync.p99 < 10ms"), "10000");
    assert_eq!(limit("commit.fdatasync.p99.9\u{a0}≤ 1.5 s"), "1500000");
    assert_eq!(limit("bulk.buffered.throughput>200MB/s"), "200000000");
    assert_eq!(limit("group.16.ops_per_s >= 2000"), "2000");
}

#[test]
fn a_rule_that_could_mislead_is_refused() {
    let cases = [
        ("commit.fdatasync.p99 < 1,500ms", "comma"),
        ("write.random.iops > 20.000", "20 or 20000"),
        ("bulk.direct.throughput > 1.200MB/s", "1.2MB/s or 1200MB/s"),
        ("commit.fdatasync.p99 < 20m", "20ms or 20min"),
        ("commit.fdatasync.p98 < 1ms", "did you mean 'p99'"),
        ("fdatasync.p99 < 1ms", "did you mean 'commit.fdatasync'"),
        ("commit.open_sync.sync.p99 < 1ms", "no sync call"),
        ("bulk.direct.throughput > 200Mb/s", "bits or bytes"),
        ("commit.fdatasync.mean < 200MB/s", "no unit for this metric"),
    ];
    for (rule, message) in cases {
        let error = rule.parse::<Rule>().unwrap_err().to_string();
        assert!(error.contains(message), "{rule}: {error}");
    }
}

#[test]
fn a_version_1_policy_still_reads_also_from_a_word_processor() {
    let frozen = include_str!("../../../../tests/frozen/policy-1.toml");
    let policy = Policy::parse(frozen).unwrap();
    assert_eq!((policy.require.len(), policy.forbid.len(), policy.allow.len()), (3, 2, 1));
    assert_eq!(
        (policy.parameters.jobs, policy.parameters.cache_size.unwrap().0),
        (Some(4), 64 << 30)
    );
    assert_eq!(Policy::parse(&frozen.replace(' ', "\u{a0}").replace('"', "”")).unwrap(), policy);
    assert!(Policy::parse("name = \"the “gold” tier\"\nforbid = “stalls”").is_ok());
    assert!(BUILT_IN.iter().all(|(_, text)| Policy::parse(text).is_ok()));
}

#[test]
fn a_policys_error_names_its_line() {
    let error = |text| format!("{:#}", Policy::parse(text).unwrap_err());
    assert!(
        error("\nrequires = []")
            .starts_with("line 2: unknown key 'requires' (did you mean 'require'?)")
    );
    assert!(
        error("require = [\n'commit.fsync.max < 1s',\n'commit.fsync.p99 < 10',\n]")
            .starts_with("line 3")
    );
    assert!(error("[profile.a]\nrate = 20.000").contains("20 or 20000"));
    assert!(error("[load]\ncommits = 5\np99 = '20m'").contains("20ms or 20min"));
    assert!(error("# nothing\nrequire = []").contains("empty"));
    assert!(error("version = 2\nnovelty = 1").contains("newer"));
}

#[test]
fn a_rise_is_no_doubt_a_whole_second_below_the_limit() {
    let outcome = |rule| judged(rule, rounds(&[1.0, 1.0, 2.0, 2.0, 3.0, 3.0])).outcome;
    assert_eq!(outcome("commit.fdatasync.mean < 2s"), pass());
    assert_eq!(outcome("commit.fdatasync.mean < 10ms"), Outcome::Inconclusive);
}

#[test]
fn a_rise_in_memory_is_no_doubt() {
    let mut memory = Target {
        results: vec![rounds(&[1.0, 1.0, 2.0, 2.0, 3.0, 3.0])],
        ..target("a", "sda", 1.0)
    };
    let filesystem = memory.stack.as_mut().unwrap().filesystem.as_mut().unwrap();
    filesystem.kind = model::report::FilesystemKind::Tmpfs;
    let require = vec!["commit.fdatasync.mean < 10ms".parse().unwrap()];
    let policy = Policy { require, ..Policy::default() };
    let checks = judge(&run(vec![memory]), &policy, None, &Parameters::default());
    assert_eq!([checks[0].outcome, checks[1].outcome], [pass(), Outcome::Fail]);
}

#[test]
fn one_slow_request_brings_no_distant_limit_within_reach() {
    let outcome = |rule| {
        let mut result = rounds(&[1000.0, 1000.0, 2000.0, 2000.0, 3000.0, 3000.0]);
        result.latency_us.as_mut().unwrap().max = Some(model::report::Micros::millis(100.0));
        judged(rule, result).outcome
    };
    assert_eq!(outcome("commit.fdatasync.max < 30s"), pass());
    assert_eq!(outcome("commit.fdatasync.max < 1s"), Outcome::Inconclusive);
}

#[test]
fn it_never_passes_by_accident() {
    let outcome = |rule, means: &[f64]| judged(rule, rounds(means)).outcome;
    let steady = [1000.0; 6];
    let mean = "commit.fdatasync.mean < 2ms";
    assert_eq!(outcome(mean, &steady), pass());
    assert_eq!(outcome(mean, &[3000.0; 6]), Outcome::Fail);
    assert_eq!(
        outcome("commit.fdatasync.p999 < 1s", &steady),
        Outcome::Inconclusive,
        "600 operations"
    );
    assert_eq!(outcome("commit.fsync.mean < 1s", &steady), Outcome::Inconclusive, "not run");
    assert_eq!(
        outcome(mean, &[300.0, 500.0, 700.0, 900.0, 1100.0, 1300.0]),
        Outcome::Inconclusive,
        "drifting"
    );
    assert_eq!(
        outcome(mean, &[1300.0, 2500.0, 1300.0, 2500.0, 1300.0, 2500.0]),
        Outcome::Inconclusive,
        "within the noise"
    );
}

#[test]
fn a_baseline_passes_only_if_the_whole_interval_does() {
    let report = |means: &[f64]| {
        run(vec![Target { results: vec![rounds(means)], ..target("a", "sda", 1.0) }])
    };
    let baseline = super::Baseline { report: report(&[1000.0, 1010.0, 990.0]), tolerance: 0.25 };
    let outcome = |means: &[f64]| against(&baseline, &report(means));
    assert_eq!(outcome(&[1100.0, 1110.0, 1090.0]), pass());
    assert_eq!(outcome(&[400.0, 1100.0, 1800.0]), Outcome::Inconclusive);
    assert_eq!(outcome(&[2000.0, 2010.0, 1990.0]), Outcome::Fail);
}

#[test]
fn in_a_soak_every_window_has_to_hold() {
    let metric = Metric::Latency(Statistic::P99);
    let window = Window {
        metric,
        value: 50_000.0,
        start: jiff::Timestamp::UNIX_EPOCH,
        seconds: Seconds(60.0),
    };
    let check = judged(
        "commit.fdatasync.p99 < 10ms",
        ProbeResult { worst_windows: vec![window], ..rounds(&[1000.0; 6]) },
    );
    assert_eq!(
        (check.outcome, check.value, check.margin),
        (Outcome::Fail, Some(50_000.0), Some(-4.0))
    );
    assert!(check.reproduce.unwrap().contains("--fdatasync=1"));
}

#[test]
fn nothing_passes_that_was_measured_less_than_asked() {
    let report = run(vec![target("a", "sda", 1000.0)]);
    let policy = Policy::parse("require = 'commit.fdatasync.mean < 1s'").unwrap();
    let outcome = |asked| judge(&report, &policy, None, &asked)[0].outcome;
    assert_eq!(outcome(Parameters::default()), pass());
    assert_eq!(
        outcome(Parameters { duration: Some(Seconds(600.0)), ..Parameters::default() }),
        Outcome::Inconclusive
    );
    assert_eq!(
        outcome(Parameters { soak: Some(Seconds(60.0)), ..Parameters::default() }),
        Outcome::Inconclusive
    );
    assert_eq!(
        outcome(Parameters {
            cache_size: Some(model::report::Bytes::mib(64)),
            ..Parameters::default()
        }),
        Outcome::Inconclusive
    );
}

#[test]
fn a_forbidden_finding_that_could_not_be_seen_does_not_pass() {
    let outcome = |id, target| {
        let policy = Policy { forbid: vec![FindingId::new(id)], ..Policy::default() };
        judge(&run(vec![target]), &policy, None, &Parameters::default())[0].outcome
    };
    let quick = target("a", "sda", 500.0);
    let slow = target("a", "sda", 9000.0);
    let without_counters = Target { results: vec![rounds(&[9000.0; 3])], ..slow.clone() };
    assert_eq!(outcome("slow-flush", quick.clone()), pass());
    assert_eq!(outcome("slow-flush", slow), Outcome::Fail);
    assert_eq!(outcome("slow-flush", without_counters), Outcome::Inconclusive);
    assert_eq!(outcome("stalls", quick.clone()), Outcome::Inconclusive, "watched for 0.15 s");
    assert_eq!(outcome("degraded", quick), Outcome::Inconclusive, "no kernel log");
}

#[test]
fn only_our_own_kind_of_command_is_offered_to_reproduce_a_failure() {
    let parameters = Parameters { jobs: Some(4), rate: Some(20.0), ..Parameters::default() };
    let check = judged("commit.fdatasync.mean < 1us", rounds(&[1000.0; 6]));
    let offers = |reproduce| Check { reproduce, ..check.clone() }.fio_command().is_some();
    for probe in model::catalog::public().filter(|probe| probe.id != ProbeId::RoundTrip) {
        let fio = super::reproduce::fio(
            &commits(probe.id, &[1.0]),
            &target("a", "sda", 1.0),
            &parameters,
        );
        assert!(offers(fio), "{}", probe.id);
    }
    assert!(
        !offers(Some("rm --name=x".into())) && !offers(Some("fio --exec_prerun=reboot".into()))
    );
}

#[test]
fn a_pass_says_so_if_the_limit_is_missed_with_the_cache_full() {
    let results = vec![rounds(&[1000.0; 6]), commits(ProbeId::CacheCommit, &[6000.0; 4])];
    let report = run(vec![Target { results, ..target("a", "sda", 1.0) }]);
    let policy = Policy::parse("require = 'commit.fdatasync.mean < 2ms'").unwrap();
    let check = judge(&report, &policy, None, &Parameters::default()).remove(0);
    assert!(
        check.outcome == pass()
            && check.reason.unwrap().to_string().contains("it is full (6.00 ms)")
    );
}

fn at_50_per_second() -> Profile {
    Profile { depth: 4, rate: Some(50.0), ..Profile::named("oltp".parse().unwrap()) }
}

fn sized(result: ProbeResult) -> Report {
    let mut report = run(vec![Target { results: vec![result], ..target("a", "sda", 1.0) }]);
    report.origin.parameters =
        Some(Parameters { size: Some(model::report::Bytes::mib(64)), ..Parameters::default() });
    report
}

#[test]
fn no_rate_but_that_of_commits_passes_where_a_cache_may_have_made_it() {
    let result =
        || ProbeResult { ops_per_s: Some(9000.0), ..commits(ProbeId::WriteRandom, &[100.0; 6]) };
    let rule = "write.random.iops > 500";
    assert!(judged(rule, result()).reason.unwrap().to_string().contains("an array's cache"));
    let policy = Policy { require: vec![rule.parse().unwrap()], ..Policy::default() };
    assert_eq!(judge(&sized(result()), &policy, None, &Parameters::default())[0].outcome, pass());
}

/// A run of that profile, whose requests each took 600 µs at the device.
fn paced(done: f64, depth_held: f64, latency: f64) -> ProbeResult {
    let profile = at_50_per_second();
    ProbeResult {
        ops_per_s: Some(done),
        offered_per_s: profile.rate,
        service_us: rounds(&[600.0; 3]).latency_us,
        profile: Some(ProfileRun { depth_held, ..ProfileRun::default() }),
        ..commits(profile.id(), &[latency; 3])
    }
}

#[test]
fn a_shortfall_beside_idle_storage_is_the_hosts() {
    let outcome = |done, depth_held, latency| {
        let report = sized(paced(done, depth_held, latency));
        let target = &report.targets[0];
        let asked = &Parameters::default();
        let judged = super::rate::keeps_up(at_50_per_second().name, 50.0, &report, target);
        model::gate::Gate { report: &report, target, asked }.decide(&judged).outcome
    };
    assert_eq!(outcome(49.9, 0.03, 800.0), pass());
    assert_eq!(outcome(46.0, 0.03, 800.0), Outcome::Inconclusive);
    assert_eq!(outcome(49.0, 0.03, 600.0), Outcome::Inconclusive);
    assert_eq!(outcome(30.0, 0.03, 800.0), Outcome::Inconclusive);
    assert_eq!(outcome(30.0, 0.03, 600.0), Outcome::Inconclusive);
    assert_eq!(outcome(46.0, 0.1, 800.0), Outcome::Fail);
    assert_eq!(outcome(10.0, 1.0, 800.0), Outcome::Fail);
}

#[test]
fn a_baseline_holds_a_paced_profile_to_its_latency() {
    let report = |latency| {
        let mut result = paced(50.0, 0.1, latency);
        result.rounds.iter_mut().for_each(|round| round.seconds = Seconds(2.0));
        run(vec![Target { results: vec![result], ..target("a", "sda", 1.0) }])
    };
    let baseline = super::Baseline { report: report(800.0), tolerance: 0.25 };
    let outcomes = [850.0, 24_000.0].map(|latency| against(&baseline, &report(latency)));
    assert_eq!(outcomes, [pass(), Outcome::Fail]);
}

#[test]
fn requests_that_were_not_sent_fail_no_rule_on_the_rate() {
    let outcome = |rule, depth_held| judged(rule, paced(30.0, depth_held, 800.0)).outcome;
    assert_eq!(outcome("profile.oltp.ops_per_s >= 50", 0.03), Outcome::Inconclusive);
    assert_eq!(outcome("profile.oltp.ops_per_s >= 50", 1.0), Outcome::Fail);
    assert_eq!(outcome("profile.oltp.mean < 0.5ms", 0.03), Outcome::Fail);
}

#[test]
fn a_failover_may_pause_as_often_and_as_long_as_the_policy_says() {
    let policy = Policy::parse("[failover]\ncount = 1\npause = '30s'").unwrap();
    let soaked = |seconds: &[f64]| {
        let mut report = run(vec![target("a", "sda", 1.0)]);
        report.targets[0]
            .results
            .push(lab::samples::unbroken(ProbeId::UnbrokenCommit, &[(20, 500.0)]));
        let soak = Some(Seconds(0.01));
        report.origin.parameters = Some(Parameters { soak, ..policy.parameters.clone() });
        report.incidents.extend(seconds.iter().zip(0..).map(|(&seconds, minute)| Incident {
            at: jiff::Timestamp::from_second(minute * 60).unwrap(),
            seconds: Seconds(seconds),
            target: "a".into(),
            ..Incident::default()
        }));
        report
    };
    let outcome = |report: &Report, asked| judge(report, &policy, None, asked)[0].outcome;
    for (seconds, expected) in [
        (&[][..], pass()),
        (&[0.2, 4.0], pass()),
        (&[31.0], Outcome::Fail),
        (&[4.0, 2.0], Outcome::Fail),
    ] {
        assert_eq!(outcome(&soaked(seconds), &policy.parameters), expected, "{seconds:?}");
    }
    let mut report = soaked(&[4.0]);
    let pause = SlowOp { at: jiff::Timestamp::UNIX_EPOCH, seconds: Seconds(4.0), host_s: None };
    report.targets[0].own_mut().allowed_pauses.push(pause);
    assert_eq!(outcome(&report, &policy.parameters), pass());
    // Rules that allow no pause cannot pass on figures that leave one out.
    let no_pause = Parameters::default();
    assert_eq!(outcome(&report, &no_pause), Outcome::Inconclusive);
    let result = &mut report.targets[0].results[0];
    (result.status, result.reason) = (ProbeStatus::Failed, Some(Remark::Hung(Seconds(60.0))));
    assert_eq!(outcome(&report, &policy.parameters), Outcome::Fail);
}
