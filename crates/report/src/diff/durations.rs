//! The durations of like launches, and how far they can be trusted.

use warplens_store::read::Execution;

use super::iterations::UsualIterations;
use super::{ERRORS, LEAST_NOISE};
use crate::statistics::Timing;

/// A stall takes this many times as long as any other launch.
const STALL_FACTOR: i64 = 2;
/// Stalls that are rare stay out of the usual time: one of a few launches, two of the second figure
/// or more, another for each of the third, and at most the last.
const MIN_FOR_ONE: i64 = 3;
const MIN_FOR_TWO: i64 = 20;
const STALL_EVERY: i64 = 1000;
const MOST_STALLS: usize = 8;
const LONGEST: usize = MOST_STALLS + 1;
/// However many launches agree, a kernel can differ by this much in the next run, where its data
/// lie elsewhere. Most differ by less than the second figure, which is what a total allows each.
const RUN_NS: f64 = 1500.0;
const USUAL_RUN_NS: f64 = 150.0;
/// A lone launch has no spread, and finds the caches and clocks cold. These shrink with the count.
const LONE_NS: f64 = 10_000.0;
const LONE_SHARE: f64 = 0.09;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Durations {
    timing: Timing,
    /// The longest first.
    longest: [i64; LONGEST],
    /// Whether counters gave any of the times, rather than the trace.
    has_measured: bool,
    /// How many of the launches a usual iteration has.
    pub in_iteration: f64,
}

impl Durations {
    pub fn add(&mut self, run: &Execution<'_>, usual: &UsualIterations) {
        self.add_time(run.time());
        self.in_iteration += usual.share(run.span);
        self.has_measured |= run.measured.is_some();
    }

    pub fn add_time(&mut self, time: Option<i64>) {
        self.timing.add(time);
        self.rank(time.unwrap_or(0));
    }

    fn rank(&mut self, duration: i64) {
        if duration > self.longest[LONGEST - 1] {
            self.longest[LONGEST - 1] = duration;
            self.longest.sort_by(|a, b| b.cmp(a));
        }
    }

    pub fn merged(mut self, other: &Self) -> Self {
        self.timing.include(&other.timing);
        self.has_measured |= other.has_measured;
        self.in_iteration += other.in_iteration;
        for duration in other.longest {
            self.rank(duration);
        }
        self
    }

    /// Launches with no time are in this, and in nothing else.
    pub fn count(&self) -> i64 {
        self.timing.count
    }

    /// A hiccup must neither pass for a change nor hide one, but stalls that recur are a change.
    fn trimmed(&self) -> Timing {
        let timed = self.timing.timed;
        let rare =
            i64::from(timed >= MIN_FOR_ONE) + i64::from(timed >= MIN_FOR_TWO) + timed / STALL_EVERY;
        let stall = self.longest[MOST_STALLS.min(rare as usize)].saturating_mul(STALL_FACTOR);
        let mut timing = self.timing;
        for &duration in self.longest.iter().take_while(|&&duration| duration > stall) {
            timing.trim(duration);
        }
        timing
    }

    /// The mean, without rare stalls.
    pub fn usual(&self) -> Option<f64> {
        self.trimmed().average()
    }

    /// Launches with no time count as the mean of the others.
    pub fn total(&self) -> Option<f64> {
        Some((self.timing.average()? * self.count() as f64).round())
    }

    /// The total if every launch took the usual time.
    pub fn usual_total(&self) -> Option<f64> {
        Some((self.usual()? * self.count() as f64).round())
    }

    /// How far its total differs from run to run, however steady its launches are.
    pub fn least_noise_of_total(&self) -> f64 {
        (USUAL_RUN_NS * self.count() as f64).max(LONE_NS + LONE_SHARE * self.usual().unwrap_or(0.0))
    }

    /// The same with the spread of its launches.
    pub fn noise_of_total(&self) -> f64 {
        let timing = self.trimmed();
        let error =
            timing.variance().map_or(0.0, |variance| (variance / timing.timed as f64).sqrt());
        (ERRORS * error * self.count() as f64).max(self.least_noise_of_total())
    }

    /// How far toward `other` the usual time could move if this share of the launches were left out.
    pub fn shift_without(&self, share: f64, other: f64) -> Option<f64> {
        let timing = self.trimmed();
        let (usual, all) = (timing.average()?, timing.timed as f64);
        let left_out = (all * share).round().min(all - 1.0);
        let their_time = if other < usual {
            // Past those that are ranked, each takes at most as long as the last of them.
            let ranked = &self.longest[(self.timing.timed - timing.timed) as usize..];
            let count = ranked.len().min(left_out as usize);
            let rest = (left_out - count as f64) * self.longest[LONGEST - 1] as f64;
            ranked[..count].iter().map(|&it| it as f64).sum::<f64>() + rest
        } else {
            left_out * timing.min as f64
        };
        let kept = (timing.total as f64 - their_time) / (all - left_out);
        Some((kept.clamp(timing.min as f64, timing.max as f64) - usual).abs())
    }

    /// The largest difference between two usual times that would be no change. With no change both
    /// have the same spread, so the steadier one gives it: the other's may be the change itself.
    pub fn noise_between(old: &Self, new: &Self) -> Option<f64> {
        let are_timed_alike = old.has_measured == new.has_measured;
        let (old, new) = (old.trimmed(), new.trimmed());
        let usual = old.average().filter(|_| new.timed > 0)?;
        let agreeing = if are_timed_alike { old.timed.min(new.timed) } else { 1 };
        let least = RUN_NS + usual * LEAST_NOISE + (LONE_NS + usual * LONE_SHARE) / agreeing as f64;
        let variance = old.variance().unwrap_or(0.0).min(new.variance().unwrap_or(0.0));
        let error = (variance / old.timed as f64 + variance / new.timed as f64).sqrt();
        Some(least.max(ERRORS * error))
    }
}
