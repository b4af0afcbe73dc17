//! Each rank's computing and communication, and which ranks hold the others up.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use foldhash::HashMap;
use warplens_names::is_communication;
use warplens_store::read::{Busy, CaptureWindows, Execution, GpuWork, Result, Selection, Span};
use warplens_store::{MAX_CLOCK_ERROR_NS, rank_list};

use super::View;
use crate::estimates::Estimate;
use crate::output::text::Unit::{Count, Duration, Name, Percent, Raw};
use crate::output::text::quantity;
use crate::output::{Cell, Column, Output, Sink};
use crate::statistics::{Timing, percent};

/// A rank straggles when it is behind the median rank by this share, in percent.
const BEHIND_PERCENT: f64 = 10.0;

pub(crate) const VIEW: View = View {
    about: "Each rank's compute and communication, with imbalance and stragglers",
    page: Some(page),
    ..View::table("ranks", COLUMNS, write)
};

pub(crate) const COLUMNS: &[Column] = &[
    Column::both("rank", "Rank", Raw),
    Column::both("compute_ns", "Compute", Duration),
    Column::both("communication_ns", "Comm", Duration),
    Column::both("communication_percent", "Comm share", Percent).optional(),
    Column::both("exposed_ns", "Exposed", Duration).optional(),
    Column::both("idle_ns", "Idle", Duration).optional(),
    Column::both("compute_of_mean_percent", "Of mean", Percent).optional(),
    Column::both("straggler", "Straggler", Raw).optional(),
    Column::both("launches", "Launches", Count).optional(),
    Column::data("perturbed"),
    Column::data("start_ns"),
    Column::both("end_ns", "Ends at", Duration).optional(),
    Column::both("host", "Host", Name),
    Column::data("span_ns"),
    Column::data("compute_percent"),
    Column::data("exposed_percent"),
    Column::data("idle_percent"),
];

fn write(selection: &Selection<'_>, sink: &mut dyn Sink) -> Result<()> {
    Ranks::gather(selection)?.write(sink)
}

fn page(selection: &Selection<'_>, output: Output, out: &mut dyn Write) -> Result<()> {
    let ranks = Ranks::gather(selection)?;
    if ranks.held.is_empty() {
        let profile = selection.profile;
        let note = if profile.processes()?.iter().any(|process| process.rank.is_some()) {
            "The filter keeps no rank."
        } else if profile.provenance()?.files.is_empty() {
            "This profile has no ranks: no launcher, such as Slurm, MPI or torchrun, gave its \
             processes one."
        } else {
            "The imported trace does not say which rank a process is. `--view processes` lists \
             them, and `--devices` chooses one GPU's work."
        };
        return Ok(output.notes(&[note.to_owned()], out)?);
    }
    let mut table = output.sink(COLUMNS, out);
    ranks.write(&mut *table)?;
    table.finish()?;
    drop(table);
    Ok(output.notes(&ranks.notes(), out)?)
}

/// The chosen ranks, by number.
pub(crate) struct Ranks {
    held: BTreeMap<i64, Rank>,
    /// Those of the job that the profile has no records of.
    missing: Vec<i64>,
    /// Whether their times come from bursts, and so are too rough to tell a straggler by.
    are_estimates: bool,
}

#[derive(Default)]
struct Rank {
    hosts: BTreeSet<String>,
    launches: i64,
    perturbed: i64,
    communications: i64,
    /// The launches that computed and those that communicated, and what they stand for.
    seen: [(Timing, Estimate); 2],
    /// From the start of its first timed kernel to the end of its last.
    span: Option<Span>,
    /// The time in which a kernel was computing, and that in which one was communicating.
    compute: i64,
    communication: i64,
    /// The part of the latter with no computing beside it.
    exposed: i64,
    /// From the start of its first kernel, copy or memset to the end of its last.
    extent: Option<Span>,
    /// The part of that which was recorded and not spent in holds, and the time in it with no such
    /// work. Both are unknown if counters perturbed the rank, or the filter or a light run leaves
    /// some of its work out.
    recorded: Option<i64>,
    idle: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Doing {
    Computing,
    Communicating,
    Either,
    Anything,
}

/// What the ranks that can be compared have in common.
struct Norm {
    mean_compute: i64,
    median_compute: i64,
    /// Only if all communicated equally often, and counters held none up.
    median_communication: Option<i64>,
}

impl Ranks {
    /// The number and host of each chosen process that has a rank.
    fn members(selection: &Selection<'_>) -> Result<HashMap<i64, (i64, String)>> {
        let all = selection.profile.processes()?.into_iter();
        let chosen = all.filter(|process| selection.has_process(process.id));
        Ok(chosen.filter_map(|it| Some((it.id, (it.rank?, it.host)))).collect())
    }

    pub fn numbers(selection: &Selection<'_>) -> Result<BTreeSet<i64>> {
        Ok(Self::members(selection)?.into_values().map(|(rank, _)| rank).collect())
    }

    pub fn gather(selection: &Selection<'_>) -> Result<Self> {
        let members = Self::members(selection)?;
        let mut ranks = BTreeMap::<i64, Rank>::new();
        for (number, host) in members.values() {
            ranks.entry(*number).or_default().hosts.insert(host.clone());
        }
        let missing = selection.profile.job_ranks()?.missing(selection.filter);
        let are_estimates = selection.estimator.is_some();
        if ranks.is_empty() {
            return Ok(Self { held: ranks, missing, are_estimates });
        }
        let communicates: Vec<_> =
            selection.functions.iter().map(|it| is_communication(&it.mangled)).collect();
        let rank_of = |work: &GpuWork<'_>| Some(members.get(&work.run().stream.process)?.0);
        let add_time = |busy: &mut Busy<_>, work: &GpuWork<'_>| {
            let Some(number) = rank_of(work) else { return };
            busy.add((number, Doing::Anything), work.run());
            let GpuWork::Launch(launch) = work else { return };
            let doing =
                if communicates[launch.function] { Doing::Communicating } else { Doing::Computing };
            busy.add((number, doing), &launch.run);
            busy.add((number, Doing::Either), &launch.run);
        };
        let mut busy = Busy::new(4 * ranks.len());
        selection.each_gpu_work(|work| {
            add_time(&mut busy, work);
            let Some(rank) = rank_of(work).and_then(|number| ranks.get_mut(&number)) else {
                return Ok(());
            };
            let span = work.run().span;
            rank.extent = Some(rank.extent.unwrap_or(span).including(span));
            if let GpuWork::Launch(launch) = work {
                rank.add(&launch.run, communicates[launch.function]);
            }
            Ok(())
        })?;
        let times = busy.finish(selection, add_time)?;
        let unrecorded = CaptureWindows::read(selection)?.spans.gaps();
        let in_holds =
            selection.idle_in_holds(|work| Some(members.get(&work.stream.process)?.0))?;
        let sees_all = !selection.filter.thins_work();
        for (&number, rank) in &mut ranks {
            let time = |doing| times.get(&(number, doing)).copied().unwrap_or(0);
            (rank.compute, rank.communication) =
                (time(Doing::Computing), time(Doing::Communicating));
            rank.exposed = time(Doing::Either) - rank.compute;
            let extent = rank.extent.filter(|_| sees_all && !are_estimates && rank.perturbed == 0);
            let left_out = unrecorded.with(in_holds.get(&number));
            rank.recorded =
                extent.map(|it| it.duration() - left_out.covered_within(it.start, it.end));
            rank.idle = rank.recorded.map(|all| all.saturating_sub(time(Doing::Anything)).max(0));
            if are_estimates {
                rank.scale();
            }
        }
        Ok(Self { held: ranks, missing, are_estimates })
    }

    fn comparable(&self) -> impl Iterator<Item = (i64, &Rank)> {
        self.held.iter().map(|(&number, rank)| (number, rank)).filter(|it| it.1.is_comparable())
    }

    /// Whether some cannot be of one job, as in a profile that was merged from any files.
    fn ran_apart(&self) -> bool {
        let extents = || self.held.values().filter_map(|rank| rank.extent);
        let (start, end) = (extents().map(|it| it.start).max(), extents().map(|it| it.end).min());
        start.zip(end).is_some_and(|(start, end)| start.saturating_sub(end) > MAX_CLOCK_ERROR_NS)
    }

    fn norm(&self) -> Option<Norm> {
        if self.ran_apart() {
            return None;
        }
        let sorted = |time: fn(&Rank) -> i64| {
            let mut times: Vec<_> = self.comparable().map(|(_, rank)| time(rank)).collect();
            times.sort_unstable();
            times
        };
        let (compute, communication) = (sorted(|it| it.compute), sorted(|it| it.communication));
        let count = Some(compute.len()).filter(|&count| count > 1 && !self.are_estimates)?;
        let counts: BTreeSet<_> = self.comparable().map(|(_, it)| it.communications).collect();
        let in_step = counts.len() == 1 && self.held.values().all(|rank| rank.perturbed == 0);
        // Of two middle ranks, the better one is the measure, so that one of a pair can straggle.
        Some(Norm {
            mean_compute: compute.iter().map(|&it| it as f64 / count as f64).sum::<f64>() as i64,
            median_compute: compute[(count - 1) / 2],
            median_communication: in_step.then_some(communication[count / 2]),
        })
    }

    pub fn write(&self, sink: &mut dyn Sink) -> Result<()> {
        let norm = self.norm();
        for (&number, rank) in &self.held {
            let norm = norm.as_ref().filter(|_| rank.is_comparable());
            let time = |time: i64| Cell::from(rank.span.map(|_| time));
            let (start, end) = rank.span.map(|span| (span.start, span.end)).unzip();
            let share = |time| Cell::from(rank.recorded.and_then(|whole| percent(time, whole)));
            let both = rank.compute.saturating_add(rank.communication);
            sink.row(vec![
                number.into(),
                time(rank.compute),
                time(rank.communication),
                percent(rank.communication, both).into(),
                time(rank.exposed),
                rank.idle.into(),
                norm.and_then(|norm| percent(rank.compute, norm.mean_compute)).into(),
                norm.map(|norm| rank.straggles(norm).unwrap_or("no")).into(),
                rank.launches.into(),
                rank.perturbed.into(),
                start.into(),
                end.into(),
                rank.hosts.iter().map(String::as_str).collect::<Vec<_>>().join(",").into(),
                rank.recorded.into(),
                share(rank.compute),
                share(rank.exposed),
                rank.idle.map_or(Cell::Null, share),
            ])?;
        }
        Ok(())
    }

    /// What the table comes to, in sentences.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let slowest = self.comparable().max_by_key(|(number, rank)| (rank.compute, -number));
        if let Some((norm, (number, slowest))) = self.norm().zip(slowest) {
            let excess = slowest.compute - norm.mean_compute;
            // That the others are even says nothing of a missing rank.
            let is_telling = self.missing.is_empty() || slowest.straggles(&norm) == Some("compute");
            let imbalance = percent(excess, norm.mean_compute).filter(|_| is_telling);
            notes.extend(imbalance.map(|imbalance| {
                let excess = quantity(excess as f64, Duration);
                format!("Imbalance {imbalance:.1}%: rank {number} computes for {excess} more than the mean.")
            }));
            for (kind, why) in [("compute", "computing longer"), ("late", "communicating later")] {
                let all = self.comparable().filter(|(_, rank)| rank.straggles(&norm) == Some(kind));
                let all: Vec<_> = all.map(|(number, _)| number).collect();
                if !all.is_empty() {
                    notes.push(format!("Stragglers, {why} than the median: {}.", rank_list(all)));
                }
            }
        }
        if self.ran_apart() {
            notes.push(
                "The ranks are not compared: one's work ended over a minute before another's \
                 began, so they may be of different jobs."
                    .to_owned(),
            );
        } else if !self.missing.is_empty() {
            let missing = rank_list(self.missing.iter().copied());
            notes.push(format!(
                "The job's imbalance is unknown without {missing}, which may hold the others up."
            ));
        }
        let total =
            |time: fn(&Rank) -> i64| self.held.values().map(time).fold(0, i64::saturating_add);
        let (compute, communication) = (total(|it| it.compute), total(|it| it.communication));
        if let Some(exposed) = percent(total(|it| it.exposed), communication) {
            let [compute, communication] =
                [compute, communication].map(|it| quantity(it as f64, Duration));
            notes.push(format!(
                "Communication takes {communication} against {compute} of compute; {exposed:.1}% \
                 of it is exposed, with no compute beside it."
            ));
        }
        let perturbed: Vec<_> =
            self.held.iter().filter(|it| it.1.perturbed > 0).map(|it| *it.0).collect();
        if !perturbed.is_empty() {
            notes.push(format!(
                "Not compared, because counters perturbed launches: {}. Other ranks may have waited meanwhile.",
                rank_list(perturbed)
            ));
        }
        notes
    }
}

impl Rank {
    fn add(&mut self, run: &Execution<'_>, communicates: bool) {
        self.launches += 1;
        self.perturbed += i64::from(run.perturbed);
        self.communications += i64::from(communicates);
        let (timing, estimate) = &mut self.seen[usize::from(communicates)];
        timing.add(run.time());
        estimate.add(run);
        if !run.perturbed {
            self.span = Some(self.span.unwrap_or(run.span).including(run.span));
        }
    }

    /// Turns the figures of bursts into those of all that they stand for.
    fn scale(&mut self) {
        let in_all = self.seen.map(|(timing, estimate)| estimate.scale(timing));
        let scaled = |time: i64, kind: usize| {
            (time as f64 * in_all[kind].total as f64 / self.seen[kind].0.total.max(1) as f64) as i64
        };
        (self.compute, self.communication, self.exposed) =
            (scaled(self.compute, 0), scaled(self.communication, 1), scaled(self.exposed, 1));
        self.launches = in_all[0].count.saturating_add(in_all[1].count);
    }

    fn is_comparable(&self) -> bool {
        self.span.is_some() && self.perturbed == 0
    }

    /// A collective ends on all ranks together, so the rank that comes last spends least in it.
    /// That needs no common clock.
    fn straggles(&self, norm: &Norm) -> Option<&'static str> {
        let is_behind = |by, of| percent(by, of).is_some_and(|share| share > BEHIND_PERCENT);
        let span = self.span?;
        let awaited = norm.median_communication.map_or(0, |median| median - self.communication);
        if is_behind(self.compute - norm.median_compute, norm.median_compute) {
            Some("compute")
        } else {
            is_behind(awaited, span.duration()).then_some("late")
        }
    }
}
