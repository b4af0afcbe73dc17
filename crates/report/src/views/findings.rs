//! What went wrong, and what to do about it.

use std::io::{self, Write};

use anstyle::AnsiColor;
use warplens_store::read::{Kind, Result, Selection};

use super::View;
use crate::output::text::{printable, wrap};
use crate::output::{Cell, Column, Output, Sink};

pub(crate) const VIEW: View = View {
    about: "What went wrong, with the evidence and the fix",
    ignores: Kind::Run.ignores(),
    ..View::table("findings", COLUMNS, write)
};

pub(crate) const COLUMNS: &[Column] = &[
    Column::data("cause"),
    Column::data("severity"),
    Column::data("message"),
    Column::data("evidence"),
    Column::data("fix"),
];

pub(crate) fn write(selection: &Selection<'_>, sink: &mut dyn Sink) -> Result<()> {
    for finding in selection.profile.findings()? {
        sink.row(vec![
            finding.cause.into(),
            finding.severity.as_str().into(),
            finding.message.into(),
            Cell::Lines(finding.evidence),
            Cell::Lines(finding.fix),
        ])?;
    }
    Ok(())
}

/// Findings are sentences, so people get paragraphs in place of a table.
pub(crate) struct Paragraphs<'a> {
    output: Output,
    out: &'a mut dyn Write,
    any: bool,
}

impl<'a> Paragraphs<'a> {
    pub fn new(output: Output, out: &'a mut dyn Write) -> Self {
        Self { output, out, any: false }
    }
}

impl Sink for Paragraphs<'_> {
    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        let [cause, severity, message, evidence, fix] = [0, 1, 2, 3, 4].map(|at| cells[at].raw());
        let colour = match &*severity {
            "error" => AnsiColor::Red,
            "warning" => AnsiColor::Yellow,
            _ => AnsiColor::Cyan,
        };
        if std::mem::replace(&mut self.any, true) {
            writeln!(self.out)?;
        }
        let title = format!("{severity}: {cause}");
        writeln!(
            self.out,
            "{}",
            self.output.paint(colour.on_default().bold(), &printable(&title))
        )?;
        for (label, text) in [("  ", message), ("  seen: ", evidence), ("  fix:  ", fix)] {
            for line in text.lines() {
                writeln!(self.out, "{}", wrap(label, line, self.output.width))?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        if self.any {
            Ok(())
        } else {
            writeln!(self.out, "No findings. `--view advice` says what is slow.")
        }
    }
}
