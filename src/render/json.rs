//! The report as it is.

use std::fmt::Write;

use anyhow::Result;
use schemars::generate::SchemaSettings;

use super::is_active;
use crate::report::Report;

pub fn render(report: &Report) -> Result<String> {
    Ok(escaped(&serde_json::to_string_pretty(report)?, |c| is_active(c) && c != '\n') + "\n")
}

/// JSON in which these characters, which occur in strings only, are `\u` escapes.
pub fn escaped(json: &str, is_unwanted: impl Fn(char) -> bool) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unwanted(c) {
            write!(safe, "\\u{:04x}", c as u32).ok();
        } else {
            safe.push(c);
        }
    }
    safe
}

pub fn schema() -> Result<String> {
    let schema = SchemaSettings::draft2020_12()
        .for_serialize()
        .into_generator()
        .into_root_schema_for::<Report>();
    Ok(serde_json::to_string_pretty(&schema)? + "\n")
}
