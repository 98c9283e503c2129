//! A policy: rules, forbidden findings, and how to measure. Files are TOML.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::{Spanned, Value};

use super::Rule;
use crate::diagnose::finding_ids;
use crate::report::{Bytes, Parameters};
use crate::suggest::did_you_mean;
use crate::{input, values};

pub const BUILT_IN: [(&str, &str); 3] = [
    ("etcd", include_str!("policies/etcd.toml")),
    ("openshift", include_str!("policies/openshift.toml")),
    ("postgres", include_str!("policies/postgres.toml")),
];

const KEYS: [&str; 14] = [
    "version",
    "name",
    "description",
    "require",
    "forbid",
    "allow",
    "size",
    "cache_size",
    "block_size",
    "entry_size",
    "jobs",
    "duration",
    "soak",
    "rate",
];

#[derive(Debug, Default, PartialEq)]
pub struct Policy {
    pub require: Vec<Rule>,
    pub forbid: Vec<String>,
    pub allow: Vec<String>,
    pub parameters: Parameters,
}

impl Policy {
    /// A built-in name means the built-in policy, whatever files lie around.
    pub fn load(name: &Path) -> Result<Self> {
        let text = match BUILT_IN.iter().find(|(known, _)| name == Path::new(known)) {
            Some((_, text)) => (*text).to_owned(),
            None if name != Path::new("-") && !name.exists() => {
                let hint = did_you_mean(&name.to_string_lossy(), BUILT_IN.map(|it| it.0));
                bail!(
                    "--policy {}: no such file{hint}; the built-in ones are etcd, openshift and postgres",
                    name.display()
                )
            }
            None => input::read_text(name, Bytes::mib(1), "a policy is a few lines of TOML")?,
        };
        Self::parse(&text).with_context(|| input::name(name))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let text: String = text.split_inclusive('\n').map(as_typed).collect();
        let line_at =
            |offset: usize| text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        let table: BTreeMap<Spanned<String>, Value> = toml::from_str(&text).map_err(|error| {
            let line = line_at(error.span().unwrap_or_default().start);
            anyhow!(
                "line {line}: {}; `fsyncprobe check --print-policy postgres` shows the form",
                error.message().trim()
            )
        })?;
        // First, since a newer policy may have keys that are unknown here.
        if let Some(version) = table.get("version") {
            let is_known = version.as_integer() == Some(1) || version.as_str() == Some("1");
            ensure!(
                is_known,
                "this policy has version {version}, and only 1 is known; use a newer fsyncprobe"
            );
        }
        let mut policy = Self::default();
        for (key, value) in &table {
            let name = key.get_ref().replace('-', "_");
            let items =
                value.as_array().filter(|_| ["require", "forbid", "allow"].contains(&&*name));
            for item in items.map_or(std::slice::from_ref(value), Vec::as_slice) {
                let word = item.as_str().map_or_else(|| item.to_string(), Into::into);
                let offset =
                    || key.span().start + text[key.span().start..].find(&word).unwrap_or(0);
                policy.set(&name, &word).with_context(|| format!("line {}", line_at(offset())))?;
            }
        }
        ensure!(
            !policy.is_empty(),
            "the policy is empty, and would pass anything; add a line such as require = [\"commit.fdatasync.p99 < 10ms\"]"
        );
        Ok(policy)
    }

    pub fn is_empty(&self) -> bool {
        self.require.is_empty() && self.forbid.is_empty()
    }

    /// One key of a file, or the flag of that name.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let parameters = &mut self.parameters;
        match key {
            "version" | "name" | "description" => {}
            "require" => {
                self.require.push(value.parse().with_context(|| format!("rule '{value:.80}'"))?);
            }
            "forbid" => self.forbid.push(finding(value)?),
            "allow" => self.allow.push(finding(value)?),
            "size" => parameters.size = Some(values::bulk_size(value)?),
            "cache_size" => parameters.cache_size = Some(values::bulk_size(value)?),
            "block_size" => parameters.block_size = Some(values::block_size(value)?),
            "entry_size" => parameters.entry_size = Some(values::block_size(value)?),
            "duration" => parameters.duration = Some(values::duration(value)?),
            "soak" => parameters.soak = Some(values::duration(value)?),
            "rate" => parameters.rate = Some(values::rate(value)?),
            "jobs" => {
                parameters.jobs = Some(
                    value
                        .parse()
                        .ok()
                        .filter(|it| (1..=256).contains(it))
                        .context("jobs is from 1 to 256")?,
                );
            }
            _ => bail!(
                "unknown key '{key:.80}'{}; there are {}",
                did_you_mean(key, KEYS),
                KEYS.join(", ")
            ),
        }
        Ok(())
    }
}

/// Undoes what a word processor or a web page makes of spaces and quotes.
fn as_typed(line: &str) -> String {
    let line = line.replace(['\u{a0}', '\u{202f}'], " ");
    // Inside plain quotes, curly ones are somebody's text.
    let first_quote = line.chars().find(|it| "\"'“”„‘’".contains(*it));
    if first_quote.is_some_and(|it| it.is_ascii()) {
        return line;
    }
    line.replace(['“', '”', '„'], "\"").replace(['‘', '’'], "'")
}

pub fn finding(id: &str) -> Result<String> {
    let id = id.trim().to_lowercase();
    ensure!(
        finding_ids().any(|known| known == id),
        "unknown finding '{id:.80}'{}; there are {}",
        did_you_mean(&id, finding_ids()),
        finding_ids().collect::<Vec<_>>().join(", ")
    );
    Ok(id)
}
