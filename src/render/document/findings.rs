//! The findings and the recommendation.

use super::{Block, Entry, MANY, Section, printable};
use crate::diagnose::listed;
use crate::report::{Confidence, Finding, Report, Severity};

pub fn sections(report: &Report) -> Vec<Section> {
    let all = &report.diagnosis.findings;
    let mut entries = Vec::new();
    let mut footnotes = Vec::new();
    for alike in all.chunk_by(|a, b| a.id == b.id) {
        let labels =
            |findings: &[Finding]| listed(findings.iter().flat_map(|finding| &finding.targets));
        if alike[0].id == "durability-unproven" {
            let text = format!(
                "durability-unproven ({}): quick enough to be a cache, as every good array is. Only \
                 a power cut can tell whether it is protected.",
                labels(alike)
            );
            footnotes.push(Block::paragraph(text));
        } else if alike.len() > MANY / 2 {
            let mut first = entry(&alike[0], true);
            first.text += &printable(&format!(" Likewise {}.", labels(&alike[1..])));
            entries.push(first);
        } else {
            // Advice that two findings share stands once, after the second.
            let is_repeated = |index: usize| {
                alike.get(index + 1).is_some_and(|next| next.advice == alike[index].advice)
            };
            entries
                .extend(alike.iter().enumerate().map(|(index, it)| entry(it, !is_repeated(index))));
        }
    }
    let tuning = report.diagnosis.recommendation.iter().flat_map(|it| &it.tuning);
    let blocks = [Block::Entries(entries)].into_iter().chain(footnotes);
    vec![Section::new("Findings", blocks), Section::new("Settings", [Block::list(tuning)])]
}

fn entry(finding: &Finding, with_advice: bool) -> Entry {
    let severity = (finding.severity != Severity::Warning).then(|| finding.severity.name());
    let confidence = (finding.confidence != Confidence::Certain || severity.is_none())
        .then(|| finding.confidence.name());
    Entry {
        name: finding.id.into(),
        remark: severity.into_iter().chain(confidence).collect::<Vec<_>>().join(", "),
        tone: finding.severity.into(),
        text: printable(&finding.summary),
        next: with_advice.then(|| printable(&finding.advice)),
    }
}
