use serde_json::json;

use super::{Claim, Find, Rule};
use crate::report::{Confidence, Layer, Report, Severity, Target};

pub const RULE: Rule =
    Rule { id: "degraded", severity: Severity::Warning, find: Find::OnEach(find) };

/// Older lines of the log are shown with the stack, but are no finding.
const RECENT_S: f64 = 86_400.0;

fn find(_: &Report, target: &Target) -> Option<Claim> {
    let devices = target.stacks().flat_map(|stack| &stack.devices);
    let troubled: Vec<_> = devices.filter(|device| !device.trouble.is_empty()).collect();
    let lines = target.stacks().flat_map(|stack| stack.kernel_log.iter().flatten());
    let lines: Vec<_> =
        lines.filter(|it| it.trouble && it.age_s.is_some_and(|age| age.0 < RECENT_S)).collect();
    let mut facts: Vec<_> =
        troubled.iter().map(|it| format!("{}: {}", it.name, it.trouble.join(", "))).collect();
    facts.extend(lines.last().map(|it| format!("logged {it}")));
    let advice = match troubled.first().map(|device| (device.kind, &device.name)) {
        _ if facts.is_empty() => return None,
        Some((Layer::Raid, name)) => format!("Replace any failed member and let it finish (`mdadm --detail /dev/{name}`), then measure again."),
        Some(_) => "Restore the path (`multipath -ll`, `nvme list-subsys`; cables, zoning), then measure again.".into(),
        None => "Read the kernel log (`dmesg -T`), and check the device and its cables before trusting it with data.".into(),
    };
    Some(Claim {
        confidence: if troubled.is_empty() { Confidence::Likely } else { Confidence::Certain },
        summary: format!(
            "The kernel reports trouble under {}: {}.",
            target.label,
            facts.join("; ")
        ),
        evidence: json!({ "trouble": facts, "log_lines": lines.len() }),
        advice,
    })
}
