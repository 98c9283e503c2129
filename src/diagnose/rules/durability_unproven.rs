use serde_json::json;

use super::{Claim, Find, Rule, not_durable};
use crate::report::{Confidence, Micros, Report, Severity, Target};

pub const RULE: Rule =
    Rule { id: "durability-unproven", severity: Severity::Info, find: Find::OnEach(find) };

/// No platter, and little flash, is written in less.
const CACHE_SPEED: Micros = Micros(500.0);

fn find(_: &Report, target: &Target) -> Option<Claim> {
    let typical = target.commit()?.typical().filter(|&typical| typical < CACHE_SPEED)?;
    (!target.protected && not_durable::reason(target).is_none()).then(|| Claim {
        confidence: Confidence::Possible,
        summary: format!(
            "{} commits in {typical}, so a cache answers. A protected one is safe, and one that \
             ignores flushes looks the same.",
            target.label
        ),
        evidence: json!({ "commit_us": typical }),
        advice: "Only a power cut can tell: see `fsyncprobe durability`.".into(),
    })
}
