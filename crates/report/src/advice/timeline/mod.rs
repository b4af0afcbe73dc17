//! Advice on why the GPU waits.

mod communication;
mod host_code;
mod host_gaps;
mod idle_time;
mod launch_bound;
mod overhead;
mod rules;
mod straggler;

use std::collections::BTreeSet;
use std::ops::Range;

use warplens_store::read::{CaptureWindows, Flag, Intervals, Result, Selection};

use self::communication::Communication;
pub(crate) use self::idle_time::IdleTime;
use self::overhead::{Overhead, sampler_stall_ns};
use self::rules::Scene;
use super::idle::Activity;
use super::origin::Program;
use super::surroundings::Surroundings;
use super::trace::{Op, Trace};
use super::{Item, Rule, SteadyState, duration};
use crate::output::text::count;
use crate::short_names::short_names;
use crate::steady::{FEWEST_OUTSIDE_BURSTS, Loop, Loops};

/// Only this many processes are examined: those with the most GPU time.
const MAX_PROCESSES: usize = 16;
/// A busy GPU is said to compute less only if this share of the time lies between the two.
const MIN_COMMUNICATING_SHARE: f64 = 0.1;
/// What was read stands for the rest of a long run if their launch rates are within this factor.
const LIKE_PACE: f64 = 1.25;

#[derive(Default)]
pub(crate) struct Timeline {
    pub(super) steady: Option<SteadyState>,
    pub(super) items: Vec<Item>,
    pub(super) notes: Vec<String>,
    /// The share of wall time in which the busiest process had a kernel running.
    pub(super) kernel_share: Option<f64>,
    /// The time in which it had one running before that, at start-up.
    pub(super) start_up_kernel_ns: f64,
    pub(super) surroundings: Surroundings,
}

impl Timeline {
    /// It asks for the loops once it has read the trace, so that they can be found meanwhile.
    pub fn gather<'a>(
        selection: &Selection<'_>,
        loops: impl FnOnce() -> Result<&'a Loops>,
    ) -> Result<Self> {
        let mut timeline = Self::default();
        let (trace, loops) = (Trace::read(selection)?, loops()?);
        let windows = CaptureWindows::read(selection)?;
        let mut processes: Vec<_> = trace.ops.chunk_by(|a, b| a.process == b.process).collect();
        processes.sort_by_cached_key(|ops| -ops.iter().map(|op| op.end - op.start).sum::<i64>());
        timeline.surroundings = Surroundings::of(selection, &trace);
        if let Some(flag) = selection.filter.flags_among(&[Flag::Kernel, Flag::Module]).first() {
            timeline.notes.push(format!("With `{flag}`, there is no advice on the timeline."));
            return Ok(timeline);
        }
        let (names, rest) = (short_names(&selection.functions), trace.rest);
        let (program, overhead) = (Program::of(selection)?, Overhead::of(selection.profile)?);
        let sampler_stall_ns = sampler_stall_ns(selection.profile)?;
        let communication = Communication::new(selection, &trace)?;
        let has_holes = selection.profile.has_holes()?;
        let obstacle = obstacle(&trace, has_holes);
        let (mut is_first, mut withheld, mut busy_share) = (true, false, None);
        let (mut held_back_share, mut computing_percent) = (None, None);
        for &ops in processes.iter().take(MAX_PROCESSES) {
            let process = ops[0].process;
            let unrecorded = windows.unrecorded(selection, process);
            let activity = Activity {
                bursts: selection.bursts_of(process)?,
                avoided: loops.of(process).map(|it| avoided(it, ops)).unwrap_or_default(),
                ..activity(selection, &trace, ops, &unrecorded, &communication)
            };
            let Some(stretch) = Stretch::of(&activity, loops.of(process)) else { continue };
            let is_busiest = loops.busiest().is_some_and(|it| it.process == process);
            if is_busiest {
                busy_share = stretch.repeating.map(|_| stretch.busy_share(&activity));
                computing_percent = stretch.computing_percent(&activity, &communication);
            }
            let beyond = rest.and_then(|rest| stretch.beyond(&trace, rest, &unrecorded));
            if std::mem::take(&mut is_first) {
                timeline.kernel_share = Some(stretch.kernel_share(&activity));
                if !stretch.follows_counters {
                    let before = activity.computing.covered_within(i64::MIN, stretch.span.start);
                    timeline.start_up_kernel_ns = before as f64;
                }
                timeline.notes.extend(rest.and(trace.cut).map(|cut| cut_note(cut, beyond)));
            }
            let scale = 1.0 + (beyond.unwrap_or(0.0) + stretch.avoided) / stretch.length;
            let mut items = Vec::new();
            if !has_holes {
                items = communication.items(&activity, &stretch, program, scale)?;
            }
            if obstacle.is_none() {
                let scene = Scene::new(&activity, &trace, &names, &stretch, program, scale);
                let (kept, ours) = scene.items(overhead, sampler_stall_ns)?;
                items.extend(kept);
                withheld |= ours;
                // Where one stream waits for a collective in another, the GPU need not be shared.
                if is_busiest && !ops.iter().any(|op| communication.includes(op)) {
                    held_back_share = scene.held_back_share();
                }
            }
            let place = (processes.len() > 1).then(|| process_name(selection, process));
            let place = (place.transpose()?)
                .map(|name| format!("These figures are from {name}, where it costs the most."));
            for item in items {
                timeline.keep(item.seen(place.clone()));
            }
        }
        let steady = loops.busiest().map(|found| SteadyState::of(selection, found, busy_share));
        timeline.steady =
            steady.transpose()?.map(|it| SteadyState { held_back_share, computing_percent, ..it });
        for item in timeline.items.iter_mut().filter(|item| item.rule != Rule::FirstUse) {
            let usual = timeline.steady.map(|it| it.usual_start_ns..it.usual_end_ns);
            item.place = item.place.take().or(usual);
        }
        if is_first && trace.ops.iter().any(|op| op.perturbed) {
            timeline.notes.push(
                "Counters disturbed the timeline; record without them for advice on it.".to_owned(),
            );
        }
        timeline.notes.extend(overhead.filter(|_| withheld).map(Overhead::note));
        timeline.notes.extend(obstacle.map(str::to_owned));
        timeline.notes.extend(selection.estimator.is_some().then(|| {
            "The times and counts of advice are those of the bursts, so go by its percentages."
                .to_owned()
        }));
        Ok(timeline)
    }

    /// Processes run side by side, so each rule keeps the one in which it could save the most.
    fn keep(&mut self, item: Item) {
        match self.items.iter_mut().find(|kept| kept.rule == item.rule) {
            Some(kept) if kept.saving_ns < item.saving_ns => *kept = item,
            Some(_) => {}
            None => self.items.push(item),
        }
    }
}

/// Why idle time cannot be given a cause.
fn obstacle(trace: &Trace, has_holes: bool) -> Option<&'static str> {
    if has_holes {
        Some("Lost records would pass for idle time, so there is no advice on the timeline.")
    } else if trace.calls.is_empty() && !trace.ops.is_empty() {
        Some(
            "Advice on the timeline needs API calls, which `run` records unless `--trace` omits them.",
        )
    } else {
        None
    }
}

fn cut_note(cut: i64, beyond: Option<f64>) -> String {
    let read = format!("The timeline was examined up to {}", duration(cut as f64));
    let since = format!("`--since {:.3}`", cut as f64 / 1e9);
    match beyond {
        Some(_) => {
            format!("{read}. The rest launches at the same pace, so the savings include it.")
        }
        None => format!("{read}. The rest is unlike it; examine that with {since}."),
    }
}

fn process_name(selection: &Selection<'_>, process: i64) -> Result<String> {
    let sql = "SELECT pid, rank FROM processes WHERE process_id = ?";
    let (pid, rank): (i64, Option<i64>) =
        selection.profile.sql().query_row(sql, [process], |row| row.try_into())?;
    Ok(rank.map_or_else(|| format!("pid {pid}"), |rank| format!("rank {}", count(rank))))
}

fn activity<'a>(
    selection: &'a Selection<'a>,
    trace: &'a Trace,
    ops: &'a [Op],
    unrecorded: &'a Intervals,
    communication: &Communication<'_>,
) -> Activity<'a> {
    let devices: BTreeSet<_> = ops.iter().map(|op| op.device).collect();
    // Another process's collective may only be waiting for this one.
    let is_work = |op: &&Op| op.process == ops[0].process || !communication.includes(op);
    let shared = || trace.ops.iter().filter(|op| devices.contains(&op.device)).filter(is_work);
    let busy = shared().map(|op| (op.start, op.end)).collect();
    let kernels = shared().filter(|op| op.computes());
    let computing = kernels.map(|op| (op.start, op.end)).collect();
    let calls = trace.calls_of(ops[0].process);
    // A runtime call and the driver call inside it can share a correlation. The outer one is kept.
    let issuers = calls.iter().rev().map(|call| (call.correlation, call)).collect();
    let (bursts, avoided) = Default::default();
    let call_names = &trace.call_names;
    Activity {
        selection,
        ops,
        calls,
        call_names,
        busy,
        computing,
        unrecorded,
        holds: trace.holds.get(&ops[0].process).cloned().unwrap_or_default(),
        bursts,
        avoided,
        issuers,
    }
}

/// A loop's iterations in bursts, if enough others are in the part of it that was read.
fn avoided(found: &Loop, ops: &[Op]) -> Intervals {
    let read = found.timed().take_while(|it| ops.last().is_some_and(|op| it.end <= op.start));
    let can_avoid = found.avoids_bursts && read.count() >= FEWEST_OUTSIDE_BURSTS;
    let slowed = found.iterations().iter().filter(|it| can_avoid && it.is_timed && it.in_burst);
    slowed.map(|it| (it.start, it.end)).collect()
}

/// The part of a process that its advice is about: its loop or, with none, all of its work.
struct Stretch {
    span: Range<i64>,
    /// The time in it that was recorded and is judged, and the time that is avoided.
    length: f64,
    avoided: f64,
    /// From its first kernel to its last.
    kernel_span: Range<i64>,
    launches: usize,
    /// The iterations in it, if it is a loop.
    repeating: Option<usize>,
    /// Whether counters disturbed what came before.
    follows_counters: bool,
}

impl Stretch {
    fn of(activity: &Activity<'_>, found: Option<&Loop>) -> Option<Self> {
        let chosen: Vec<_> = activity.ops.iter().filter(|op| activity.is_chosen(op)).collect();
        let all: Vec<_> = chosen.iter().copied().filter(|op| op.function.is_some()).collect();
        let disturbed = all.iter().rposition(|op| op.perturbed).map_or(0, |last| last + 1);
        let (kernels, follows_counters) = (&all[disturbed..], disturbed > 0);
        let extent = |ops: &[&Op]| Some(ops.first()?.start..ops.iter().map(|op| op.end).max()?);
        // The loop of a long run goes on past the trace, or even begins after it.
        let read_until = extent(kernels).map_or(i64::MIN, |span| span.end);
        let found = found.filter(|it| it.span.start < read_until);
        let repeating = found.map(|it| it.iterations().partition_point(|it| it.start < read_until));
        let span = match found {
            Some(found) => found.span.start..found.span.end.min(read_until),
            None if follows_counters => return None,
            None => extent(&chosen)?,
        };
        let [unrecorded, avoided] = [activity.unrecorded, &activity.avoided]
            .map(|it| it.covered_within(span.start, span.end));
        let left_out = activity.unrecorded.with(Some(&activity.avoided));
        let holds = activity.holds.within(span.start, span.end);
        let held: i64 = holds
            .iter()
            .map(|(start, end)| activity.busy.between(start, end).covered_outside(&left_out))
            .sum();
        let length = span.end - span.start - unrecorded - avoided - held;
        let launches = kernels.iter().filter(|op| span.contains(&op.start)).count();
        (length > 0).then(|| Self {
            kernel_span: extent(kernels).unwrap_or(0..0),
            length: length as f64,
            avoided: avoided as f64,
            span,
            launches,
            repeating,
            follows_counters,
        })
    }

    fn busy_share(&self, activity: &Activity<'_>) -> f64 {
        self.share(&activity.busy, activity)
    }

    /// The time in work other than communication, if that is far less than the busy time.
    fn computing_percent(
        &self,
        activity: &Activity<'_>,
        communication: &Communication<'_>,
    ) -> Option<f64> {
        activity.ops.iter().find(|op| communication.includes(op))?;
        let own = activity.ops.iter().filter(|op| op.computes() && !communication.includes(op));
        let share = self.share(&own.map(|op| (op.start, op.end)).collect(), activity);
        (self.busy_share(activity) - share >= MIN_COMMUNICATING_SHARE).then_some(share * 100.0)
    }

    fn kernel_share(&self, activity: &Activity<'_>) -> f64 {
        let graphs = activity.ops.iter().filter(|op| op.is_whole_graph());
        let graphs: Intervals = graphs.map(|op| (op.start, op.end)).collect();
        self.share(&activity.computing, activity) - self.share(&graphs, activity)
    }

    fn share(&self, times: &Intervals, activity: &Activity<'_>) -> f64 {
        times.within(self.span.start, self.span.end).covered_outside(&activity.avoided) as f64
            / self.length
    }

    /// The time after the trace's cut, if the loop seems to go on through it.
    fn beyond(
        &self,
        trace: &Trace,
        (launches, last): (f64, f64),
        unrecorded: &Intervals,
    ) -> Option<f64> {
        let (repeating, cut) = (self.repeating?, trace.cut?);
        let length = self.length + self.avoided;
        let iteration = length / repeating as f64;
        let in_loop = |op: &&Op| op.function.is_some() && self.span.contains(&op.start);
        let time = last - (cut + unrecorded.covered_within(cut, last as i64)) as f64;
        let pace = launches / time / (trace.ops.iter().filter(in_loop).count() as f64 / length);
        let unseen = unrecorded.covered_within(self.span.end, cut);
        let reaches_cut = (cut - self.span.end - unseen) as f64 <= 2.0 * iteration;
        (reaches_cut && (1.0 / LIKE_PACE..=LIKE_PACE).contains(&pace)).then_some(time)
    }
}
