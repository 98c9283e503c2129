use serde_json::json;

use super::{Cases, Claim, Find, Rule};
use crate::diagnose::listed;
use crate::report::{Confidence, Report, Severity, Stack, Target};

pub const RULE: Rule =
    Rule { id: "same-device", severity: Severity::Info, find: Find::Across(find) };

fn find(report: &Report) -> Cases<'_> {
    // A device's name means something only within one run on one host.
    let runs = report.targets.chunk_by(|a, b| a.origin == b.origin);
    let mut groups: Vec<(Vec<&Target>, Vec<&str>)> = Vec::new();
    for targets in runs {
        let rests_on = |target: &&Target, name: &str| {
            target.stack.iter().flat_map(Stack::leaves).any(|it| it.name == name)
        };
        for disk in targets.iter().flat_map(|target| &target.stack).flat_map(Stack::leaves) {
            let sharing: Vec<_> =
                targets.iter().filter(|target| rests_on(target, &disk.name)).collect();
            let is_same = |known: &[&Target]| {
                known.iter().map(|it| &it.label).eq(sharing.iter().map(|it| &it.label))
            };
            match groups.iter_mut().find(|(known, _)| is_same(known)) {
                Some((_, disks)) if !disks.contains(&&*disk.name) => disks.push(&disk.name),
                None if sharing.len() > 1 => groups.push((sharing, vec![&disk.name])),
                _ => {}
            }
        }
    }
    let claim = |targets: &[&Target], disks: &[&str]| {
        Claim {
        confidence: Confidence::Certain,
        summary: format!("{} are on the same device ({}).", listed(targets.iter().map(|it| &it.label)), listed(disks)),
        evidence: json!({ "devices": disks }),
        advice: "Splitting WAL and data between them does not separate their I/O; that takes another device.".into(),
    }
    };
    groups.into_iter().map(|(targets, disks)| (targets.clone(), claim(&targets, &disks))).collect()
}
