//! What is derived from the measurements.

use schemars::JsonSchema;
use serde::Serialize;
use serde_with::skip_serializing_none;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Diagnosis {
    /// The answer, in a few sentences.
    pub verdict: String,
    /// Each target against the first.
    pub ratios: Vec<Ratio>,
    /// Most severe first.
    pub findings: Vec<Finding>,
    pub recommendation: Option<Recommendation>,
    pub not_tested: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reading {
    Same,
    Unclear,
    Slower,
    Faster,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Comparison {
    /// The cost over that of the baseline: above 1 is slower.
    pub ratio: f64,
    /// The 95% interval; null without rounds to derive it from.
    pub interval: Option<(f64, f64)>,
    pub reads: Reading,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Ratio {
    pub target: String,
    pub probe: String,
    #[serde(flatten)]
    pub comparison: Comparison,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
    Info,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    /// Measured directly, or stated by the kernel.
    Certain,
    /// The best explanation of what was measured.
    Likely,
    /// One explanation among several.
    Possible,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub id: &'static str,
    pub severity: Severity,
    pub confidence: Confidence,
    pub targets: Vec<String>,
    pub summary: String,
    pub evidence: serde_json::Map<String, serde_json::Value>,
    pub advice: String,
}

/// A label is null where no target is fit.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Recommendation {
    pub wal: Option<String>,
    pub data: Option<String>,
    pub wal_sync_method: Option<String>,
    #[serde(flatten)]
    pub ceilings: Ceilings,
    /// Further settings that the figures speak for.
    pub tuning: Vec<String>,
}

/// The most commits a second that the WAL's target allows.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Ceilings {
    pub commits_per_s: Option<f64>,
    pub commits_per_s_16_clients: Option<f64>,
}

impl Finding {
    pub fn concerns(&self, label: &str) -> bool {
        self.targets.iter().any(|target| target == label)
    }
}

impl Diagnosis {
    pub fn ratio(&self, label: &str, probe: &str) -> Option<Comparison> {
        let ratio =
            self.ratios.iter().find(|ratio| ratio.probe == probe && ratio.target == label)?;
        Some(ratio.comparison)
    }

    pub fn finding(&self, id: &str, label: &str) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.id == id && finding.concerns(label))
    }
}

impl Severity {
    pub fn name(self) -> &'static str {
        ["critical", "warning", "info"][self as usize]
    }
}

impl Confidence {
    pub fn name(self) -> &'static str {
        ["certain", "likely", "possible"][self as usize]
    }
}

impl std::fmt::Display for Comparison {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.reads {
            Reading::Same => f.write_str("same"),
            Reading::Unclear => f.write_str("unclear"),
            Reading::Slower => write!(f, "{} slower", super::Times(self.ratio)),
            Reading::Faster => write!(f, "{} faster", super::Times(1.0 / self.ratio)),
        }
    }
}
