//! Compares the time of an iteration on the wall clock, which includes what the host does.

use warplens_store::read::{Intervals, Span};

use super::length::Regrouping;
use super::row::{Kind, Row, Verdict};
use super::{ERRORS, LEAST_NOISE, PACED_NOISE};
use crate::output::text::{Unit, count, quantity};
use crate::statistics::Timing;
use crate::steady::{BURST_SHARE, Loop};

/// The host's speed differs by this share from run to run.
const HOST_NOISE: f64 = 0.15;
/// The host is on the critical path for longer than it leaves the GPU idle, so all of an iteration
/// is taken to be the host's once the GPU idles for this share of it.
const HOST_BOUND_IDLE: f64 = 0.3;
/// A launch's own cost differs by this much.
const LAUNCH_NS: f64 = 500.0;
/// A host has more hiccups than a GPU. The mean leaves out this many of the longest iterations,
/// and one in the second figure, and so takes the third.
const HICCUPS: usize = 4;
const HICCUP_EVERY: usize = 200;
const MIN_FOR_MEAN: usize = 12;
/// Two loops are the same one if their counts or their launches are within this factor.
const LIKE_FACTOR: f64 = 1.25;
/// Kernels do not explain a change in an iteration if they make up less than this share of it.
const EXPLAINING_SHARE: f64 = 0.25;
/// Faster kernels are expected to show in an iteration once they save this share of it.
const VISIBLE_SAVING: f64 = 0.05;

/// What one run's loop brings to a comparison.
pub(super) struct Iterations {
    pub count: i64,
    launches: i64,
    /// The shortest first.
    times: Vec<i64>,
    /// The mean time of an iteration's kernels, without those that wait for other GPUs.
    computing_ns: f64,
    /// That of its pageable copies.
    pageable_ns: f64,
    /// Whether bursts slowed the host in those iterations.
    includes_bursts: bool,
}

/// When a run was in a whole iteration that holds no other work.
pub(super) struct UsualIterations {
    spans: Intervals,
    count: usize,
}

impl UsualIterations {
    pub fn of(found: Option<&Loop>) -> Self {
        let usual = || found.into_iter().flat_map(Loop::timed).filter(|it| it.is_usual);
        Self { spans: usual().map(|it| (it.start, it.end)).collect(), count: usual().count() }
    }

    /// What a launch adds to the launches of one of them. Another process's may lie partly outside.
    pub fn share(&self, span: Span) -> f64 {
        let length = span.duration().max(1);
        let inside = self.spans.covered_within(span.start, span.start.saturating_add(length));
        inside as f64 / length as f64 / self.count.max(1) as f64
    }
}

/// A figure of one run, and how far the spread within that run could move it.
#[derive(Clone, Copy)]
struct Estimate {
    value: f64,
    spread: f64,
}

impl Iterations {
    /// The last two are totals over the whole loop.
    pub fn new(found: &Loop, communicating_ns: f64, pageable_ns: f64) -> Self {
        let (times, count) = (found.times(), found.count);
        let kernel_ns =
            found.timed().map(|it| it.kernel_ns as f64).sum::<f64>() / times.len() as f64;
        Self {
            count,
            launches: found.launches,
            times,
            computing_ns: kernel_ns - communicating_ns / count as f64,
            pageable_ns: pageable_ns / count as f64,
            includes_bursts: found.includes_bursts(),
        }
    }

    /// A host's speed drifts, so that many iterations do not make the median any surer. Its spread
    /// is the width of the band around it that holds half of them.
    fn median(&self) -> Option<Estimate> {
        let middle = self.times.len() / 2;
        let median = *self.times.get(middle)?;
        let mut distances: Vec<_> = self.times.iter().map(|time| time.abs_diff(median)).collect();
        let distance = *distances.select_nth_unstable(middle).1;
        Some(Estimate { value: median as f64, spread: 2.0 * distance as f64 })
    }

    fn mean(&self) -> Option<Estimate> {
        let all = Some(self.times.len()).filter(|&all| all >= MIN_FOR_MEAN)?;
        let mut timing = Timing::default();
        for &time in &self.times[..all - HICCUPS - all / HICCUP_EVERY] {
            timing.add(Some(time));
        }
        let error = (2.0 * timing.variance()? / timing.timed as f64).sqrt();
        let spread = (ERRORS * error).max(self.median()?.spread);
        Some(Estimate { value: timing.average()?, spread })
    }

    /// What differs between runs, which no spread within one can show.
    fn run_noise(&self, time: f64) -> f64 {
        let idle = (time - self.computing_ns).max(0.0);
        let of_host = HOST_NOISE * time.min(idle / HOST_BOUND_IDLE);
        LAUNCH_NS + time * LEAST_NOISE + of_host.max(self.pageable_ns.min(time) * PACED_NOISE)
    }

    /// How much of a time may be the cost of bursts.
    fn burst_cost(&self, time: f64) -> Option<f64> {
        let idle = (time - self.computing_ns).max(0.0);
        self.includes_bursts.then(|| idle.min(time * BURST_SHARE))
    }

    /// The same work in fewer, longer iterations is another loop, though it launches as much.
    pub fn is_like(&self, other: &Self, regrouping: Regrouping) -> bool {
        let factor = |figure: fn(&Self) -> f64| {
            let (one, other) = (figure(self), figure(other));
            one.max(other) / one.min(other)
        };
        let is_near = |figure| factor(figure) <= LIKE_FACTOR;
        let in_all = factor(|it| it.computing_ns * it.count as f64);
        let is_regrouped = match regrouping {
            Regrouping::RuledOut => false,
            Regrouping::Possible => in_all <= LIKE_FACTOR,
            // Dividing work otherwise changes its time too, but by less than an iteration's.
            Regrouping::Likely => in_all <= LIKE_FACTOR.max(factor(|it| it.computing_ns)),
        };
        is_near(|it| it.count as f64) || is_near(|it| it.launches as f64) && !is_regrouped
    }

    fn describe(&self) -> String {
        let noun = if self.launches == 1 { "launch" } else { "launches" };
        format!("{} iterations of {} {noun}", count(self.count), count(self.launches))
    }
}

/// Says so if only one run's iterations include the cost of bursts.
pub(super) fn burst_note([old, new]: [Option<&Iterations>; 2]) -> Option<String> {
    let (old, new) = (old?.includes_bursts, new?.includes_bursts);
    let run = if old { "old" } else { "new" };
    (old != new).then(|| format!("Only the {run} run's iterations include the cost of naming operators, which counts as noise."))
}

/// Says so if the usual iteration and the time that it computes did not change together.
pub(super) fn waiting_note([old, new]: [Option<&Iterations>; 2], median: &Row) -> Option<String> {
    let (old, new, before, after) = (old?, new?, median.values[0]?, median.values[1]?);
    // The sum of kernels that overlap tells nothing of the time beside them.
    if old.computing_ns > before || new.computing_ns > after {
        return None;
    }
    let shown = |time| quantity(time, Unit::Duration);
    let (saved, gain) = (old.computing_ns - new.computing_ns, before - after);
    let outcome = if median.verdict != Verdict::Same && saved / gain < EXPLAINING_SHARE {
        "so its change lies in idle time, copies or communication.".to_owned()
    } else if saved >= before * VISIBLE_SAVING && gain < saved / 2.0 {
        let ours = new.burst_cost(after).map_or_else(String::new, |cost| {
            format!(
                " Naming operators may have added {} to the new run's iterations; a run of several \
                 seconds is timed without it.",
                shown(cost)
            )
        });
        format!("but most of that saving went to idle time, copies or communication.{ours}")
    } else {
        return None;
    };
    Some(format!(
        "An iteration's computing kernels went from {} to {}, {outcome} `warplens report --view \
         gaps` explains idle time.",
        shown(old.computing_ns),
        shown(new.computing_ns),
    ))
}

/// A row for the median, and one for the mean, which recurring stalls raise. An error is a note on
/// why there are none.
pub(super) fn compare(
    sides: [Option<&Iterations>; 2],
    regrouping: Regrouping,
    limit: Option<f64>,
) -> Result<Vec<Row>, String> {
    let (old, new) = match sides {
        [None, None] => return Ok(Vec::new()),
        [Some(old), Some(new)] if old.is_like(new, regrouping) => (old, new),
        _ => {
            let [old, new] = sides.map(|it| it.map_or("no loop".to_owned(), Iterations::describe));
            return Err(format!(
                "Iterations are not compared: the old run has {old}, and the new one {new}."
            ));
        }
    };
    let row = |metric: &str, estimate: fn(&Iterations) -> Option<Estimate>| {
        let (before, after) = (estimate(old)?, estimate(new)?);
        let mut row = Row {
            metric: Some(metric.to_owned()),
            values: [Some(before.value), Some(after.value)],
            counts: [Some(old.count), Some(new.count)],
            ..Row::new(Kind::Iteration, &"Iteration".into())
        };
        // The slower run's idle time and spread may be the regression itself.
        let (faster, time) = if before.value <= after.value { (old, before) } else { (new, after) };
        let slower = if before.value <= after.value { new } else { old };
        let of_bursts = slower.burst_cost(before.value.max(after.value));
        let of_bursts = of_bursts.filter(|_| !faster.includes_bursts).unwrap_or(0.0);
        row.judge(Some(faster.run_noise(time.value).max(time.spread) + of_bursts));
        row.is_regression = row.exceeds(limit);
        Some(row)
    };
    Ok(row("median", Iterations::median).into_iter().chain(row("mean", Iterations::mean)).collect())
}
