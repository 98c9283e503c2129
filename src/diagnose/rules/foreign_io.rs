use serde_json::json;

use super::{Claim, Find, Rule};
use crate::diagnose::listed;
use crate::report::{Confidence, Count, Report, Severity, Target};

pub const RULE: Rule =
    Rule { id: "foreign-io", severity: Severity::Warning, find: Find::OnEach(find) };

fn find(_: &Report, target: &Target) -> Option<Claim> {
    let io = target.foreign_io.as_ref()?;
    let names = listed(
        io.writers.iter().map(|it| format!("{} (pid {}, {})", it.name, it.pid, it.bytes_per_s)),
    );
    let writers = match io.writers.first() {
        Some(writer) if writer.on_device => format!("Writing there: {names}."),
        Some(_) => format!("Writing most on this host, though perhaps elsewhere: {names}."),
        None => {
            "No writer is visible from here: it reads, or belongs to another user or container."
                .into()
        }
    };
    Some(Claim {
        confidence: Confidence::Certain,
        summary: format!(
            "While fsyncprobe was idle, {} under {} was {} busy ({} requests a second, {}). {writers} \
             The figures include the wait behind that I/O.",
            io.device, target.label, io.utilisation, Count(io.ops_per_s), io.bytes_per_s
        ),
        evidence: json!(io),
        advice: "Throttle or move the other writer. To learn what the storage itself can do, measure again when it is quiet.".into(),
    })
}
