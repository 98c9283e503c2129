use serde_json::json;

use super::{Claim, Find, Rule};
use crate::measure::signs;
use crate::report::{Confidence, Report, Severity, Target, Times, tidy};

pub const RULE: Rule =
    Rule { id: "small-write-penalty", severity: Severity::Warning, find: Find::OnEach(find) };

fn find(_: &Report, target: &Target) -> Option<Claim> {
    measured(target).or_else(|| misaligned(target))
}

fn measured(target: &Target) -> Option<Claim> {
    let typical = |probe| target.result(probe)?.typical();
    let whole = typical("size.4k")?;
    let small = [("512 B", "size.512"), ("1 KiB", "size.1k"), ("2 KiB", "size.2k")];
    let small = small.into_iter().filter_map(|(size, probe)| Some((size, typical(probe)?)));
    // Every smaller size has to be slow: one alone may be noise.
    let (size, cost) =
        small.min_by(|a, b| a.1.0.total_cmp(&b.1.0)).filter(|(_, cost)| cost.0 >= 2.5 * whole.0)?;
    Some(Claim {
        confidence: Confidence::Certain,
        summary: format!(
            "On {}, writes under 4 KiB cost {} as much as whole ones ({cost} for {size}, against \
             {whole}): the device reads a larger sector to change a part of it.",
            target.label,
            Times(cost.0 / whole.0)
        ),
        evidence: json!({ "ratio": tidy(cost.0 / whole.0), "small_us": cost, "whole_us": whole }),
        advice: "Use 4 KiB sectors and blocks throughout (`mkfs.xfs -s size=4096`), and on every replica.".into(),
    })
}

fn misaligned(target: &Target) -> Option<Claim> {
    let partition =
        target.stacks().flat_map(|stack| &stack.devices).find(|it| it.aligned == Some(false))?;
    signs::commits_are_slow(target).then(|| Claim {
        confidence: Confidence::Possible,
        summary: format!(
            "On {}, commits are slow and {} does not start on a 4 KiB boundary, so each write may \
             straddle physical sectors.",
            target.label, partition.name
        ),
        evidence: json!({ "partition": partition.name, "start_bytes": partition.start_bytes }),
        advice: "Move the data off, and make the partition anew on a 1 MiB boundary.".into(),
    })
}
