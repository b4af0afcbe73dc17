//! Counter results in full, for people: how each was read, and then its kernel's page.

use std::io::Write;

use unicode_width::UnicodeWidthStr;
use warplens_store::read::{CounterResult, Result, Selection};

use crate::counters::named::NamedMetrics;
use crate::counters::{Counted, Results, launch_cells};
use crate::kernel_page::KernelPages;
use crate::output::Output;
use crate::output::text::Unit::{Duration, Percent};
use crate::output::text::{Unit, measured, printable, quantity, wrap};

const RULE_WIDTH: usize = 160;
const LABEL_WIDTH: usize = 12;
const VALUE_WIDTH: usize = 30;

/// Writes the page of each result, and gives the notes that go under them.
pub(super) fn write_all(
    selection: &Selection<'_>,
    results: &Results,
    output: Output,
    out: &mut dyn Write,
) -> Result<Vec<String>> {
    let (pages, named) = (KernelPages::new(selection)?, NamedMetrics::of(selection.profile)?);
    let whole =
        if selection.filter.is_empty() { "of kernel time" } else { "of the chosen kernel time" };
    for counted in &results.all {
        let page = pages.of(&counted.result)?;
        let title = format!("{} ", printable(&counted.label()));
        let rule = "─".repeat(output.width.min(RULE_WIDTH).saturating_sub(title.width()));
        writeln!(out, "{}", output.bold(format!("{title}{rule}").trim_end()))?;
        let time = [
            ("Duration", join([part(page.duration_ns, Duration, "")])),
            ("Stands for", join([part(counted.percent, Percent, whole)])),
        ];
        let lacks = ("Not read", page.lacks().join(", "));
        let lines = time.into_iter().chain(origin(selection, counted)?).chain([lacks]);
        for (label, text) in lines.filter(|(_, text)| !text.is_empty()) {
            writeln!(out, "{}", wrap(&format!("  {label:LABEL_WIDTH$}"), &text, output.width))?;
        }
        write_values(selection, counted, &named, out)?;
        page.write(output, out)?;
        writeln!(out)?;
    }
    Ok(vec![
        "`--view metrics` has every value. `run --set full --source` reads all of a page.".into(),
    ])
}

fn write_values(
    selection: &Selection<'_>,
    counted: &Counted,
    named: &NamedMetrics,
    out: &mut dyn Write,
) -> Result<()> {
    let mut readings = counted.readings(selection)?;
    readings.retain(|reading| named.has(&reading.metric));
    let values: Vec<_> =
        readings.iter().map(|each| measured(each.value, each.unit.as_deref())).collect();
    let Some(widest) = values.iter().map(|value| value.chars().count()).max() else {
        return Ok(());
    };
    writeln!(out)?;
    for (value, reading) in values.iter().zip(&readings) {
        let width = widest.min(VALUE_WIDTH);
        writeln!(out, "  {:>width$}  {}", printable(value), printable(&reading.metric))?;
    }
    Ok(())
}

type Line = (&'static str, String);

fn origin(selection: &Selection<'_>, counted: &Counted) -> Result<Vec<Line>> {
    let result = &counted.result;
    let shape = "format('grid %d,%d,%d, block %d,%d,%d, %d registers, %d B shared',
        grid_x, grid_y, grid_z, block_x, block_y, block_z, registers, shared_bytes)";
    let place = "format('GPU %d, pid %d', device, pid) || coalesce(', rank ' || rank, '')";
    let ids = counted.launches.iter().map(|id| id.map_or("unrecorded".into(), |id| id.to_string()));
    let spread = part(result.spread.map(|spread| spread * 100.0), Percent, "apart in duration");
    let passes = if result.passes == 1 { "pass" } else { "passes" };
    let CounterResult { method, caches, .. } = result;
    let unlike = "these launches differ, so the values mix unlike work";
    Ok(vec![
        ("Shape", counted.kernel_cells(selection, shape)?[0].raw().into()),
        ("Ran on", launch_cells(selection, result.kernel_id, place)?[0].raw().into()),
        ("Method", format!("{method}, {} {passes}, {caches} caches", result.passes)),
        ("Launch ids", join([Some(ids.collect::<Vec<_>>().join(" ")), spread])),
        ("Warning", join([result.launches_differ.then(|| unlike.to_owned())])),
    ])
}

fn part(value: Option<f64>, unit: Unit, what: &str) -> Option<String> {
    Some(format!("{} {what}", quantity(value?, unit)).trim_end().to_owned())
}

fn join(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
