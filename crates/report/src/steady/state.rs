//! A loop in a few figures.

use warplens_store::read::{CaptureWindows, Result, Selection};

use super::{Iteration, Loop};
use crate::output::text::{Unit, count, quantity};

/// A mean of this many times the median is worth saying too.
const UNEVEN_FACTOR: f64 = 1.1;

/// The part of a run in which it repeats itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SteadyState {
    /// When it begins. All before it is start-up, unless a pause, a filter or counters delayed it.
    pub start_ns: i64,
    /// When it ends.
    pub end_ns: i64,
    /// How many iterations it holds.
    pub iterations: i64,
    /// Their mean time on the wall clock.
    pub iteration_ns: f64,
    /// Their median time, which is that of a usual one.
    pub median_iteration_ns: f64,
    /// When the three iterations in a row begin whose times are nearest to that.
    pub usual_start_ns: i64,
    /// When they end.
    pub usual_end_ns: i64,
    /// The kernels that a usual iteration launches.
    pub launches: i64,
    /// How much of the time the GPU had work.
    pub busy_percent: f64,
    /// How much of the time it computed, where communication is much of the rest.
    pub computing_percent: Option<f64>,
    /// Whose loop it is, if the profile has several ranks.
    pub rank: Option<i64>,
    /// Whether what came before was start-up.
    pub follows_start_up: bool,
    /// Whether the iterations are only those that the bursts of a light run saw.
    pub in_bursts: bool,
    /// The share of the time in which queued work waited for long, as it does on a shared GPU.
    pub held_back_share: Option<f64>,
}

impl SteadyState {
    /// Without `busy_share`, which takes copies and other processes, the loop's kernels give it.
    pub(crate) fn of(
        selection: &Selection<'_>,
        found: &Loop,
        busy_share: Option<f64>,
    ) -> Result<Self> {
        let times = found.times();
        let total: f64 = times.iter().map(|&time| time as f64).sum();
        let kernel_share = || found.timed().map(|it| it.kernel_ns as f64).sum::<f64>() / total;
        let median = times[times.len() / 2];
        let oddness = |row: &&[Iteration]| {
            row.iter().map(|it| (!it.is_timed, it.in_burst, it.time().abs_diff(median))).max()
        };
        let usual = found.iterations().windows(3).min_by_key(oddness);
        let processes = selection.profile.processes()?.into_iter();
        let ranks: Vec<_> = processes.filter_map(|it| Some((it.id, it.rank?))).collect();
        Ok(Self {
            usual_start_ns: usual.map_or(found.span.start, |row| row[0].start),
            usual_end_ns: usual.map_or(found.span.end, |row| row[2].end),
            start_ns: found.span.start,
            end_ns: found.span.end,
            iterations: found.count,
            iteration_ns: total / times.len() as f64,
            median_iteration_ns: median as f64,
            launches: found.launches,
            busy_percent: (busy_share.unwrap_or_else(kernel_share) * 100.0).min(100.0),
            computing_percent: None,
            rank: ranks.iter().find(|it| it.0 == found.process && ranks.len() > 1).map(|it| it.1),
            follows_start_up: !found.follows_counters
                && !CaptureWindows::read(selection)?.opened_late
                && selection.filter.since.is_none()
                && selection.filter.nvtx_include.is_empty(),
            in_bursts: selection.estimator.is_some(),
            held_back_share: None,
        })
    }

    /// Its figures as a phrase.
    pub fn describe(&self) -> String {
        let duration = |nanoseconds| quantity(nanoseconds, Unit::Duration);
        let start = duration(self.start_ns as f64);
        let mean = if self.iteration_ns > self.median_iteration_ns * UNEVEN_FACTOR {
            format!(" (stalls raise the mean to {})", duration(self.iteration_ns))
        } else {
            String::new()
        };
        let shared = self.held_back_share.map_or_else(String::new, |share| {
            format!(
                ". Queued work waited for {:.0}% of the time: if another process shares the GPU, \
                 kernels' times are too long",
                share * 100.0
            )
        });
        let gpu = self.rank.map_or("the GPU".to_owned(), |rank| format!("rank {rank}'s GPU"));
        let computing =
            self.computing_percent.map(|it| format!(" ({it:.0}% computing)")).unwrap_or_default();
        format!(
            "{}{} iterations of {}{mean} with {gpu} {:.0}% busy{computing}, {}{shared}",
            if self.in_bursts { "in bursts, " } else { "" },
            count(self.iterations),
            duration(self.median_iteration_ns),
            self.busy_percent,
            if self.follows_start_up {
                format!("after {start} of start-up")
            } else {
                format!("from {start} into the run")
            }
        )
    }
}
