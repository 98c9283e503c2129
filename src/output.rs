//! Where a finished report goes: stdout, and files that are replaced atomically.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::diagnose::diagnose;
use crate::render::{self, Format, Style};
use crate::report::Report;
use crate::{Ending, console};

pub struct Output {
    pub format: Format,
    pub verbose: bool,
    pub redact: bool,
    /// Stdout carries something else, so the report goes to stderr.
    pub on_stderr: bool,
    /// A file without a format is for JUnit.
    pub files: Vec<(Destination, Option<Format>)>,
}

/// A file that is known to be writable.
pub struct Destination(PathBuf);

impl Destination {
    pub fn check(given: &Path) -> Result<Self> {
        let shown = given.display();
        // A link is written through, unless another user could have planted it.
        if let Some(link) = given.symlink_metadata().ok().filter(std::fs::Metadata::is_symlink) {
            let is_trusted = [0, nix::unistd::geteuid().as_raw()].contains(&link.uid());
            ensure!(
                is_trusted,
                "cannot write {shown}: it is a link that another user made; choose another name"
            );
        }
        let path = given.canonicalize().unwrap_or_else(|_| given.into());
        if let Ok(existing) = path.metadata() {
            ensure!(
                existing.is_file(),
                "cannot write {shown}: it is not a regular file; name one, or redirect stdout"
            );
            let writable = nix::unistd::access(&path, nix::unistd::AccessFlags::W_OK);
            writable.with_context(|| format!("cannot write {shown}; choose another name"))?;
        }
        let destination = Self(path);
        let probe = destination.temporary().and_then(|mut file| file.write_all(b"\n"));
        if let Err(error) = probe {
            bail!(
                "cannot write {shown}: {}; choose a directory that exists, has room and is writable",
                error.kind()
            );
        }
        Ok(destination)
    }

    /// A file of ours, which is replaced under this very name.
    pub fn own(path: &Path) -> Self {
        Self(path.into())
    }

    /// Checks a file that must not replace one of `inputs`.
    pub fn apart_from(given: &Path, inputs: &[&PathBuf]) -> Result<Self> {
        let resolved =
            |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let is_input = inputs.iter().any(|input| resolved(input) == resolved(given));
        ensure!(
            !is_input,
            "writing {} would replace a file that this command uses; choose another name",
            given.display()
        );
        Self::check(given)
    }

    fn temporary(&self) -> std::io::Result<NamedTempFile> {
        let directory = self.0.parent().filter(|it| it != &Path::new("")).unwrap_or(Path::new("."));
        let permissions =
            self.0.metadata().map_or(PermissionsExt::from_mode(0o666), |it| it.permissions());
        tempfile::Builder::new()
            .prefix(".fsyncprobe-")
            .permissions(permissions)
            .tempfile_in(directory)
    }

    /// A reader sees the old contents or the new, never a part.
    pub fn replace(&self, contents: &str, sync: bool) -> Result<()> {
        let write = || {
            let mut file = self.temporary()?;
            file.as_file_mut().write_all(contents.as_bytes())?;
            if sync {
                file.as_file().sync_all()?;
            }
            file.persist(&self.0).map(drop).map_err(|error| error.error)
        };
        write().with_context(|| format!("cannot write {}", self.0.display()))
    }
}

pub fn format_of(path: &Path) -> Result<Format> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    Ok(match extension.to_str().unwrap_or_default() {
        "txt" | "text" | "log" => Format::Text,
        "md" | "markdown" => Format::Markdown,
        "html" | "htm" => Format::Html,
        "json" => Format::Json,
        "csv" => Format::Csv,
        _ => bail!(
            "--output {}: the format goes by the extension; use .html, .json, .md, .csv or .txt",
            path.display()
        ),
    })
}

/// A reader that has gone, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to stdout")
        }
        _ => Ok(()),
    }
}

impl Output {
    /// Redaction comes first, so that no sentence is written from a secret.
    fn finished(&self, mut report: Report) -> Report {
        if self.redact {
            crate::redact::redact(&mut report);
        }
        report.diagnosis = diagnose(&report);
        report
    }

    fn style(&self, colour: bool) -> Style {
        let is_saved = self
            .files
            .iter()
            .any(|(_, format)| matches!(format, Some(Format::Html | Format::Json)));
        Style { verbose: self.verbose, colour, is_saved }
    }

    fn save(&self, report: &Report, sync: bool) -> Vec<anyhow::Error> {
        let saved = self.files.iter().map(|(destination, format)| {
            let contents = match format {
                Some(format) => render::render(report, *format, self.style(false)),
                None => render::junit::render(report),
            };
            destination.replace(&contents?, sync)
        });
        saved.filter_map(Result::err).collect()
    }

    /// Refreshes the files during a soak: without a sync, which could disturb
    /// it, and without a word on failure, since the end tries again.
    pub fn refresh(&self, report: impl FnOnce() -> Report) {
        if !self.files.is_empty() {
            self.save(&self.finished(report()), false);
        }
    }

    /// Stdout comes first: a file's storage may be what hangs.
    pub fn deliver(&self, report: Report, ending: Ending) -> Ending {
        let report = self.finished(report);
        if self.redact && console::has_spoken() {
            console::say("the messages above are not redacted: send only the report");
        }
        let is_terminal = std::io::IsTerminal::is_terminal(&std::io::stdout());
        let colour = is_terminal
            && anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
        let text = render::render(&report, self.format, self.style(colour));
        let printed = text.and_then(|text| {
            if self.on_stderr {
                Ok(std::io::stderr().write_all(text.as_bytes())?)
            } else {
                print(&text)
            }
        });
        let errors: Vec<_> = printed.err().into_iter().chain(self.save(&report, true)).collect();
        for error in &errors {
            console::say(&format!("{error:#}"));
        }
        match ending {
            Ending::Done | Ending::NotPassed if !errors.is_empty() => Ending::Incomplete,
            other => other,
        }
    }
}
