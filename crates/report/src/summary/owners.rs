//! The sections in the program's own words: its phases, its modules and what holds its memory.

use std::collections::BTreeMap;

use warplens_store::read::{Result, Selection, Site};

use super::{Audience, Section};
use crate::output::text::Unit::{self, Bytes, Duration, Name, Percent, Raw};
use crate::output::text::{count, quantity};
use crate::output::{Column, Sink};
use crate::owners::memory::{BEFORE_RECORDING, Holders, Moments};
use crate::owners::tree::{Part, Tree};
use crate::owners::{Attribution, heaviest};
use crate::steady::{Loop, Loops};
use crate::views::owners::phase_name;
use crate::views::{owners, peak};

const ROWS: usize = 8;
/// Smaller parts are left to the views.
const LEAST_SHARE: f64 = 0.01;
/// Lines take the place of modules if those cannot divide this share of the model's time, as when
/// it is compiled.
const UNDIVIDED_SHARE: f64 = 0.6;

const TIME_COLUMNS: &[Column] = &[
    Column::shown("Time", Duration),
    Column::shown("Share", Percent),
    Column::shown("Forward", Duration),
    Column::shown("Backward", Duration),
    Column::shown("Module", Raw),
    Column::shown("Led by", Name),
];
const MEMORY_COLUMNS: &[Column] = &[
    Column::shown("Size", Bytes),
    Column::shown("Share", Percent),
    Column::shown("Module", Raw),
    Column::shown("Led by", Name),
];

pub(super) fn sections(
    selection: &Selection<'_>,
    loops: &Loops,
    audience: Audience,
) -> Result<Vec<Section>> {
    let all = Attribution::gather(selection, Some(loops), audience != Audience::People)?;
    let moments = Moments::find(selection)?;
    if audience == Audience::People {
        return Ok([time(&all)?, memory(selection, &moments)?].into_iter().flatten().collect());
    }
    let mut sections = Vec::new();
    for (name, columns, write_rows) in [
        ("phases", owners::PHASE_COLUMNS, owners::phases as owners::WriteRows),
        ("modules", owners::MODULE_COLUMNS, owners::modules),
        ("operators", owners::OPERATOR_COLUMNS, owners::operators),
        ("lines", owners::LINE_COLUMNS, owners::lines),
    ] {
        let mut section = Section::new(name, "", columns, usize::MAX);
        write_rows(&all, &mut section)?;
        sections.push(section);
    }
    for (name, moment) in [("peak", moments.peak), ("oom", moments.failure)] {
        let mut section =
            Section::new(name, "", peak::COLUMNS, usize::MAX).unless_ignored(selection);
        if let Some(moment) = moment.filter(|_| !section.is_skipped) {
            peak::write_rows(selection, &moment, &mut section)?;
        }
        sections.push(section);
    }
    Ok(sections)
}

/// Says so if the summary's times could not be taken outside bursts.
pub(super) fn burst_note(selection: &Selection<'_>, loops: &Loops) -> Result<Option<String>> {
    let mut has_bursts = false;
    selection.each_burst(|burst| {
        has_bursts |= burst.slows_host();
        Ok(())
    })?;
    if !loops.busiest().map_or(has_bursts, Loop::includes_bursts) {
        return Ok(None);
    }
    let mut words = selection.profile.requested("trace")?;
    words.retain(|word| word != "operators");
    Ok(Some(format!(
        "these times include naming operators, which slows the host's launching by about a third; \
         `run --trace {}` avoids it",
        words.join(",")
    )))
}

fn time(all: &Attribution) -> Result<Vec<Section>> {
    if all.whole.time <= 0.0 {
        return Ok(Vec::new());
    }
    let mut phases = Section::new("phases", "", owners::PHASE_COLUMNS, usize::MAX);
    let each = if all.coverage.is_by_iteration() { " of an iteration" } else { "" };
    let whole = quantity(all.whole.time, Duration);
    phases.title = format!("GPU time{each}: {whole}, from {}", all.coverage.describe());
    owners::phases(all, &mut phases)?;
    phases.notes = all.coverage.cautions();

    let tree = all.tree();
    let site = |index: usize| (&*all.sites[index].0, all.sites[index].1.time);
    let mut parts = parts(&tree, site);
    // The phases have said that.
    let is_optimizer = |&index: &usize| site(index).0.phase.as_deref() == Some("optimizer");
    parts.retain(|part| !part.sites.iter().all(is_optimizer));
    let model: f64 = parts.iter().map(|part| part.size).sum();
    let is_undivided = |part: &&Part| part.is_own_work && !part.name.contains('*');
    let undivided: f64 = parts.iter().filter(is_undivided).map(|part| part.size).sum();
    if undivided > model * UNDIVIDED_SHARE && all.sites.iter().any(|it| it.0.file.is_some()) {
        let mut lines = Section::new("lines", "By line", owners::LINE_COLUMNS, ROWS);
        owners::lines(all, &mut lines)?;
        return Ok(vec![phases, lines]);
    }

    let mut modules = Section::new("modules", "By module", TIME_COLUMNS, ROWS);
    for part in parts.iter().filter(|part| part.size >= all.whole.time * LEAST_SHARE).take(ROWS) {
        let pass = |phase| all.work_in(phase, &part.sites).map(|it| it.time).into();
        modules.row(vec![
            part.size.into(),
            (part.size * 100.0 / all.whole.time).into(),
            pass("forward"),
            pass("backward"),
            part.name.as_str().into(),
            mostly(part, site).into(),
        ])?;
    }
    modules.notes.extend(outlier(&tree, "takes", Duration));
    modules.notes.push("See more in `--view modules`, `operators` and `lines`.".to_owned());
    Ok(vec![phases, modules])
}

/// An error that the program survived is less important than its peak.
fn memory(selection: &Selection<'_>, moments: &Moments) -> Result<Vec<Section>> {
    let failed = selection.profile.run()?.exit_status != Some(0);
    let (name, when, moment) = match (moments.failure, moments.peak) {
        (Some(failure), _) if failed => ("oom", "when it ran out", failure),
        (_, Some(peak)) => ("peak", "at its peak", peak),
        _ => return Ok(Vec::new()),
    };
    let mut section = Section::new(name, "", MEMORY_COLUMNS, ROWS).unless_ignored(selection);
    if section.is_skipped {
        return Ok(Vec::new());
    }
    section.title = format!("PyTorch's memory {when}: {}", moments.describe(selection, &moment)?);
    let holders = Holders::at(selection, &moment)?;
    let site = |index: usize| (&*holders.sites[index].0, holders.sites[index].1 as f64);
    let (tree, whole) = (holders.tree(), moment.allocated.max(1) as f64);
    let mut parts = parts(&tree, site);
    let (name, size) = (BEFORE_RECORDING.to_owned(), holders.earlier as f64);
    let place = parts.partition_point(|part| part.size >= size);
    parts.insert(place, Part { name, sites: Vec::new(), size, is_own_work: false });
    let least = parts.iter().map(|part| part.size).sum::<f64>() * LEAST_SHARE;
    for part in parts.iter().filter(|part| part.size > least).take(ROWS) {
        let share = part.size * 100.0 / whole;
        section.row(vec![
            part.size.into(),
            share.into(),
            part.name.as_str().into(),
            mostly(part, site).into(),
        ])?;
    }
    section.notes.extend(moments.graph(selection, &moment)?);
    section.notes.extend(outlier(&tree, "holds", Bytes));
    section.notes.extend(moments.describe_failure(selection)?);
    section.notes.push(format!("See more in `--view {}`.", section.name));
    Ok(vec![section])
}

/// The tree's parts under the names that people see, and what is in no module by its phase.
fn parts<'a>(tree: &Tree<'_>, site: impl Fn(usize) -> (&'a Site, f64)) -> Vec<Part> {
    let mut parts = tree.parts();
    for part in parts.iter_mut().filter(|part| part.is_own_work) {
        part.name += " (own work)";
    }
    let mut outside = BTreeMap::<_, Vec<_>>::new();
    for &index in tree.outside() {
        outside.entry(phase_name(site(index).0)).or_default().push(index);
    }
    for (phase, sites) in outside {
        let name = match phase {
            "optimizer" => "(optimizer)".to_owned(),
            "other" => "(no module)".to_owned(),
            "forward" | "backward" => format!("({phase}, no module)"),
            none => none.to_owned(),
        };
        let size = sites.iter().map(|&index| site(index).1).sum();
        parts.push(Part { name, sites, size, is_own_work: true });
    }
    parts.sort_by(|a, b| b.size.total_cmp(&a.size));
    parts
}

/// A part's largest line, and that line's largest operator, as in `aten::mm at train.py:64`.
fn mostly<'a>(part: &Part, site: impl Fn(usize) -> (&'a Site, f64)) -> Option<String> {
    let sites = || part.sites.iter().map(|&index| site(index));
    let (place, _) = heaviest(sites().map(|(site, size)| (site.place(), size)))?;
    let there = sites().filter(|(site, _)| site.place() == place);
    let operator =
        heaviest(there.filter_map(|(site, size)| Some((site.operator.as_deref()?, size))));
    match (operator, place) {
        (Some((operator, _)), Some(place)) => Some(format!("{operator} at {place}")),
        (operator, place) => place.or(operator.map(|it| it.0.to_owned())),
    }
}

fn outlier(tree: &Tree<'_>, verb: &str, unit: Unit) -> Option<String> {
    let found = tree.outlier()?;
    Some(format!(
        "{} stands apart: it {verb} {}, against a median of {} for the {} like it.",
        found.name,
        quantity(found.size, unit),
        quantity(found.usual, unit),
        count(found.others as i64),
    ))
}
