//! The page that a person reads in ten seconds: the top of several views, from one pass.

mod counted_kernels;
mod counters;
mod data;
mod details;
mod owners;
mod page;
mod steady;

use std::collections::BTreeSet;
use std::{io, thread};

use once_cell::sync::OnceCell;
use warplens_store::read::{CaptureWindows, GpuWork, Result, Run, Selection};
use warplens_store::{Profile, Provenance};

use self::steady::SteadyKernels;
use crate::advice::{Advice, Timeline};
use crate::counters::Results;
use crate::estimates;
use crate::launch_shapes::LaunchShapes;
use crate::nothing_left;
use crate::output::{Cell, Column, Sink};
use crate::owners::filter_note;
use crate::perturbed;
use crate::steady::Loops;
use crate::views::{
    View, advice, api, collectives, devices, findings, graphs, kernels, memory, ranges, ranks,
};

pub(crate) use data::{write_csv, write_json};
pub(crate) use page::write_page;

pub(crate) const VIEW: View = View {
    name: "summary",
    about: "The top of the other views, on one page",
    rows: None,
    page: None,
    needs_ranges: true,
    is_of_owners: false,
    ignores: &[],
};

/// A smaller profile is read sooner than more connections to it are opened.
const MIN_BYTES_FOR_THREADS: u64 = 1 << 20;

/// People get the top rows of each section. Programs get all, unless those are of single launches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    People,
    Programs,
}

impl Audience {
    fn section(
        self,
        name: &'static str,
        title: &'static str,
        columns: &'static [Column],
        top: usize,
    ) -> Section {
        Section::new(name, title, columns, if self == Self::People { top } else { usize::MAX })
    }
}

pub(crate) struct Summary {
    file: String,
    command: String,
    provenance: Provenance,
    wall_ns: Option<i64>,
    /// Only if recording was paused for some of that time.
    recorded_ns: Option<i64>,
    exit_status: Option<i64>,
    filter: Option<String>,
    filter_note: Option<String>,
    /// A sentence, if the host's times include the cost of bursts.
    burst_note: Option<String>,
    /// For a light run, what its figures are of, and how much of it lies in bursts.
    estimates: Option<String>,
    observed_percent: Option<f64>,
    processes: i64,
    ranks: BTreeSet<i64>,
    job_size: Option<i64>,
    lacks: Vec<String>,
    launches: i64,
    perturbed: i64,
    covered_percent: Option<f64>,
    /// Each is named after the view that has all of its rows.
    sections: Vec<Section>,
    findings: Section,
    advice: Advice,
    /// Its items, for programs.
    advice_rows: Section,
}

struct Section {
    name: &'static str,
    title: String,
    columns: &'static [Column],
    rows: Vec<Vec<Cell>>,
    limit: usize,
    /// How many more rows its view has.
    left_out: i64,
    /// The filter cannot narrow it, so it stays empty, or it would pass for narrowed.
    is_skipped: bool,
    /// Sentences for people, under its table.
    notes: Vec<String>,
}

impl Section {
    fn new(
        name: &'static str,
        title: &'static str,
        columns: &'static [Column],
        limit: usize,
    ) -> Self {
        Self {
            name,
            title: title.to_owned(),
            columns,
            rows: Vec::new(),
            limit,
            left_out: 0,
            is_skipped: false,
            notes: Vec::new(),
        }
    }

    fn unless_ignored(self, selection: &Selection<'_>) -> Self {
        let ignores = |view: &View| !view.ignored_flags(selection.filter).is_empty();
        Self { is_skipped: View::named(self.name).is_some_and(ignores), ..self }
    }
}

impl Sink for Section {
    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        if self.rows.len() < self.limit {
            self.rows.push(cells);
        } else {
            self.left_out += 1;
        }
        Ok(())
    }

    fn note(&mut self, sentence: String) {
        self.notes.push(sentence);
    }

    fn finish(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Summary {
    pub fn gather(selection: &Selection<'_>, audience: Audience) -> Result<Self> {
        // The first thread to need the loops finds them, and the others wait for it.
        let found = &OnceCell::new();
        let loops = move |it: &Selection<'_>| found.get_or_try_init(|| Loops::find(it));
        // There are as many calls as launches, and the timeline needs both in order of time.
        thread::scope(|scope| {
            let calls = meanwhile(scope, selection, move |selection| calls(selection, audience));
            let timeline =
                meanwhile(scope, selection, move |it| Timeline::gather(it, || loops(it)));
            let owners =
                meanwhile(scope, selection, move |it| owners::sections(it, loops(it)?, audience));
            let loops = loops(selection)?;
            let mut summary = Self::gather_with(selection, audience, loops, calls, timeline)?;
            summary.sections.splice(..0, owners()?);
            Ok(summary)
        })
    }

    fn gather_with(
        selection: &Selection<'_>,
        audience: Audience,
        loops: &Loops,
        calls: impl FnOnce() -> Result<Section>,
        timeline: impl FnOnce() -> Result<Timeline>,
    ) -> Result<Self> {
        let Selection { profile, filter, .. } = selection;
        let mut by_device = devices::Totals::new(selection)?;
        let mut by_kernel = kernels::Totals::new(selection);
        let mut steady_kernels = SteadyKernels::new(selection, loops);
        let mut by_memory_kind = memory::Totals::new(selection);
        let mut by_range = ranges::Totals::new(selection)?;
        let mut by_shape = LaunchShapes::default();
        let mut memory =
            audience.section("memory", "Memory", memory::COLUMNS, 6).unless_ignored(selection);
        selection.each_memory_op(|op| {
            by_memory_kind.add(op);
            if op.kind.is_transfer() {
                by_device.add(&op.run);
                by_range.add(selection, &GpuWork::Memory(*op));
            }
            Ok(())
        })?;
        selection.each_launch(|launch| {
            by_kernel.add(launch);
            if let Some(steady) = &mut steady_kernels {
                steady.add(launch);
            }
            by_shape.add(launch);
            by_device.add(&launch.run);
            by_range.add(selection, &GpuWork::Launch(*launch));
            Ok(())
        })?;

        let title = "GPUs, from their first work to their last";
        let mut devices = audience.section("devices", title, devices::COLUMNS, 8);
        let mut kernels = audience.section("kernels", "Kernels", kernels::COLUMNS, 10);
        let mut ranges = audience.section("ranges", "NVTX ranges", ranges::COLUMNS, 5);
        let mut findings = Section::new("findings", "Findings", findings::COLUMNS, usize::MAX);
        by_device.write(selection, &mut devices)?;
        by_kernel.write(selection, &mut kernels)?;
        let is_narrowed =
            steady::apply(steady_kernels.as_ref(), selection, audience, &mut kernels)?;
        by_memory_kind.write(selection, &mut memory)?;
        by_range.write(selection, &mut ranges)?;
        findings::write(selection, &mut findings)?;
        let mut graphs = audience.section("graphs", "Graphs", graphs::COLUMNS, 5);
        graphs::write(selection, &mut graphs)?;
        let ranks = ranks::Ranks::numbers(selection)?;
        let mut by_rank = audience.section("ranks", "Ranks", ranks::COLUMNS, 8);
        if ranks.len() > usize::from(audience == Audience::People) {
            let compared = ranks::Ranks::gather(selection)?;
            compared.write(&mut by_rank)?;
            by_rank.notes = compared.notes();
        }
        let mut exchanges =
            audience.section("collectives", collectives::TITLE, collectives::COLUMNS, 5);
        collectives::write(selection, &mut exchanges)?;
        let results = Results::of(selection, &by_shape)?;
        let [counters, metrics, samples] = counters::sections(selection, &results, audience)?;
        let mut calls = calls()?;
        for section in [&mut devices, &mut calls, &mut ranges] {
            section.notes.extend(perturbed::note(selection, section.name)?);
        }
        if selection.estimator.is_some() {
            for section in [&mut devices, &mut by_rank, &mut kernels, &mut memory] {
                section.title += " (estimated)";
            }
            for section in [&mut calls, &mut ranges] {
                section.title += " (in bursts)";
            }
        } else if is_narrowed {
            for section in [&mut memory, &mut calls, &mut ranges] {
                section.title += " (with start-up)";
            }
        }
        if filter.thins_work() {
            devices.notes.push("Work that the filter leaves out counts as idle.".to_owned());
        }
        let advice = Advice::of(selection, timeline()?, &by_shape, &results)?;
        let mut advice_rows = Section::new("advice", "Advice", advice::COLUMNS, usize::MAX);
        advice::write_rows(&advice.items, &mut advice_rows)?;

        let is_empty = |section: &Section| section.rows.is_empty();
        if !filter.is_empty()
            && [&kernels, &graphs, &memory, &calls, &samples].into_iter().all(is_empty)
        {
            return Err(nothing_left(selection)?);
        }
        let Run { command, wall_ns, exit_status } = profile.run()?;
        let windows = CaptureWindows::read(selection)?;
        Ok(Self {
            file: profile.path().display().to_string(),
            command,
            provenance: profile.provenance()?,
            wall_ns,
            recorded_ns: wall_ns.and_then(|wall_ns| windows.recorded_part(wall_ns)),
            exit_status,
            filter: (!filter.is_empty()).then(|| filter.to_string()),
            filter_note: filter_note(selection)?,
            burst_note: owners::burst_note(selection, loops)?,
            estimates: estimates::note(selection, VIEW.name),
            observed_percent: selection.estimator.as_ref().map(|it| it.observed_percent()),
            processes: profile.processes()?.len() as i64,
            ranks,
            job_size: profile.job_ranks()?.size,
            lacks: profile.lacks(filter)?,
            launches: by_kernel.launches(),
            perturbed: by_kernel.perturbed(),
            covered_percent: results.covered_percent,
            sections: [
                devices, by_rank, exchanges, graphs, kernels, counters, metrics, samples, memory,
                calls, ranges,
            ]
            .into_iter()
            .chain(details::sections(selection, audience)?)
            .collect(),
            findings,
            advice,
            advice_rows,
        })
    }
}

/// Starts `read` on a thread and connection of its own, and returns the way to its result. If that
/// fails, it is done again in place, which gives the error. A small profile is only read in place.
fn meanwhile<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    selection: &'scope Selection<'_>,
    read: impl Fn(&Selection<'_>) -> Result<T> + Copy + Send + 'scope,
) -> impl FnOnce() -> Result<T> {
    let (path, chosen) = (selection.profile.path(), selection.on(()));
    let apart = move || read(&chosen.on(&Profile::open(path).ok()?)).ok();
    let is_small = path.metadata().is_ok_and(|file| file.len() < MIN_BYTES_FOR_THREADS);
    let reader =
        (!is_small).then(|| thread::Builder::new().spawn_scoped(scope, apart).ok()).flatten();
    move || reader.and_then(|reader| reader.join().ok()?).map_or_else(|| read(selection), Ok)
}

fn calls(selection: &Selection<'_>, audience: Audience) -> Result<Section> {
    let mut section = audience
        .section("api", "API calls, by time on the host", api::COLUMNS, 5)
        .unless_ignored(selection);
    if !section.is_skipped {
        api::write(selection, &mut section)?;
    }
    Ok(section)
}
