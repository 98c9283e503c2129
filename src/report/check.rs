//! The outcome of acceptance rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Pass,
    Fail,
    Inconclusive,
}

/// One rule on one target.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub target: String,
    pub rule: String,
    pub outcome: Outcome,
    /// In microseconds, operations a second or bytes a second.
    pub value: Option<f64>,
    /// How far inside the limit, as a share of it; negative when outside.
    pub margin: Option<f64>,
    /// The measured value with its unit.
    pub measured: Option<String>,
    pub reason: Option<String>,
    /// For a failed rule, the nearest fio command.
    pub reproduce: Option<String>,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        ["pass", "fail", "inconclusive"][self as usize]
    }
}
