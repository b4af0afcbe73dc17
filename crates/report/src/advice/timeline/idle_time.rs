//! The reasons for all idle time of each process, for the `gaps` view.

use std::cmp::Reverse;

use warplens_store::read::{CaptureWindows, Result, Selection};

use super::communication::Communication;
use super::overhead::Overhead;
use super::{MAX_PROCESSES, Stretch, activity};
use crate::advice::duration;
use crate::advice::gaps::{Cause, Reason, reasons};
use crate::advice::trace::Trace;
use crate::steady::{BURST_SHARE, Loops};

#[derive(Default)]
pub(crate) struct IdleTime {
    pub processes: Vec<ProcessGaps>,
    /// Sentences on what was not examined, and why.
    pub notes: Vec<String>,
}

pub(crate) struct ProcessGaps {
    pub process: i64,
    /// The recorded length of its loop or, with none, of all its work.
    pub examined_ns: i64,
    pub iterations: Option<usize>,
    pub reasons: Vec<Reason>,
}

impl IdleTime {
    pub fn gather(selection: &Selection<'_>) -> Result<Self> {
        let mut found = Self::default();
        if selection.profile.has_holes()? {
            found.notes.push("Lost records would pass for idle time, so none is shown.".to_owned());
            return Ok(found);
        }
        let (loops, trace) = (Loops::find(selection)?, Trace::read(selection)?);
        let windows = CaptureWindows::read(selection)?;
        let communication = Communication::new(selection, &trace)?;
        let mut processes: Vec<_> = trace.ops.chunk_by(|a, b| a.process == b.process).collect();
        processes
            .sort_by_cached_key(|ops| Reverse(ops.iter().map(|op| op.end - op.start).sum::<i64>()));
        let mut in_bursts = 0;
        for &ops in processes.iter().take(MAX_PROCESSES) {
            let process = ops[0].process;
            let unrecorded = windows.unrecorded(selection, process);
            let activity = activity(selection, &trace, ops, &unrecorded, &communication);
            let Some(stretch) = Stretch::of(&activity, loops.of(process)) else { continue };
            let bursts = selection.bursts_of(process)?.within(stretch.span.start, stretch.span.end);
            let reasons = reasons(&activity, &stretch.span, |_, _| true)?;
            let launching = reasons.iter().filter(|it| it.cause.may_be_launching());
            let launching = launching.map(|it| it.idle_ns).sum();
            let slowed = bursts.covered_outside(&activity.busy).min(launching);
            in_bursts = in_bursts.max((slowed as f64 * BURST_SHARE) as i64);
            found.processes.push(ProcessGaps {
                process,
                examined_ns: stretch.length as i64,
                iterations: stretch.repeating,
                reasons,
            });
        }
        let has_unknown =
            found.processes.iter().flat_map(|it| &it.reasons).any(|it| it.cause == Cause::Unknown);
        let notes = [
            has_unknown.then(|| {
                let lack =
                    if trace.calls.is_empty() { "API calls" } else { "sample of that thread" };
                format!("Time is unknown where the profile has no {lack}.")
            }),
            (in_bursts > 0).then(|| {
                let time = duration(in_bursts as f64);
                format!("Naming operators slows launching, which explains about {time} of the idle time.")
            }),
            Overhead::of(selection.profile)?.map(Overhead::note),
            trace.ops.iter().any(|op| op.perturbed).then(|| {
                "Counters disturbed the timeline, so only a loop after them is examined.".to_owned()
            }),
            trace.rest.and(trace.cut).map(|cut| {
                let (time, seconds) = (duration(cut as f64), cut as f64 / 1e9);
                format!("The timeline was examined up to {time}; `--since {seconds:.3}` goes on.")
            }),
            (processes.len() > MAX_PROCESSES).then(|| {
                format!(
                    "These are the {MAX_PROCESSES} busiest processes; `--ranks` chooses others."
                )
            }),
        ];
        found.notes.extend(notes.into_iter().flatten());
        Ok(found)
    }
}
