//! One file a format, each drawn from the report alone.

mod charts;
mod csv;
mod document;
mod html;
mod json;
pub mod junit;
mod markdown;
#[cfg(test)]
mod tests;
mod text;

use anyhow::Result;

pub use document::command_line;
pub use html::embedded_json;
pub use json::schema;

use crate::report::Report;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Markdown,
    Html,
    Json,
    Csv,
}

/// Options of the text format.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub verbose: bool,
    pub colour: bool,
    /// The report is going to a file too, so it needs no hint to save it.
    pub is_saved: bool,
}

pub fn render(report: &Report, format: Format, style: Style) -> Result<String> {
    match format {
        Format::Text => Ok(text::render(report, style)),
        Format::Markdown => Ok(markdown::render(report)),
        Format::Html => html::render(report),
        Format::Json => json::render(report),
        Format::Csv => csv::render(report),
    }
}

/// Characters that act on a terminal, or reorder what a reader sees.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text from outside, with such characters spelled out.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}
