//! Judges one forbidden finding. Its absence passes only if it was looked for.

use super::{check, reproduce, why_missing};
use crate::diagnose::result_or_twin;
use crate::measure::signs;
use crate::report::{Check, Diagnosis, Outcome, Parameters, Seconds, Target};

/// Less than this would miss a pause that comes every five seconds.
const LEAST_WATCHED: Seconds = Seconds(5.0);

/// The probes that can show a finding; none where the stack alone does.
pub fn probes_for(finding: &str) -> &'static [&'static str] {
    match finding {
        "not-durable" | "degraded" | "same-device" | "foreign-io" => &[],
        "stalls" => &["unbroken.commit"],
        "throttled" => &["commit.fdatasync", "unbroken.commit"],
        "write-cliff" => &["unbroken.stream"],
        "bulk-gap" => &["bulk.buffered"],
        "no-difference" => &["commit.fdatasync", "bulk.buffered"],
        "zeros-inflated" => &["bulk.direct", "bulk.zeros"],
        "load-sensitive" => &["loaded"],
        "reads-starved" => &["read.contended"],
        "small-write-penalty" => &["size.512", "size.1k", "size.2k", "size.4k"],
        _ => &["commit.fdatasync"],
    }
}

pub fn judge(id: &str, target: &Target, diagnosis: &Diagnosis) -> Check {
    let rule = format!("forbid {id}");
    if let Some(finding) = diagnosis.finding(id, &target.label) {
        let shown_by = probes_for(id).first().and_then(|probe| result_or_twin(target, probe));
        return Check {
            reproduce: shown_by
                .and_then(|result| reproduce::fio(result, target, &Parameters::default())),
            ..check(target, rule, Outcome::Fail, Some(finding.summary.clone()))
        };
    }
    let doubt = why_unseen(id, target);
    check(target, rule, if doubt.is_some() { Outcome::Inconclusive } else { Outcome::Pass }, doubt)
}

fn why_unseen(id: &str, target: &Target) -> Option<String> {
    let knows_devices = target.stacks().any(|stack| !stack.devices.is_empty());
    match id {
        "stalls" => {
            let watched = Seconds(
                signs::lone_commits(target).filter_map(|it| it.seconds).map(|it| it.0).sum(),
            );
            (watched < LEAST_WATCHED).then(|| {
                format!("commits were watched for only {watched}; it takes {LEAST_WATCHED}")
            })
        }
        "not-durable" => (!knows_devices
            && target.stacks().all(|stack| stack.filesystem.is_none()))
        .then(|| "nothing is known of the stack; --allow not-durable accepts that".into()),
        _ if probes_for(id).is_empty() => {
            (!knows_devices).then(|| "no block device is visible under it".into())
        }
        _ => probes_for(id)
            .iter()
            .find(|probe| result_or_twin(target, probe).is_none())
            .map(|it| why_missing(target, it)),
    }
}
