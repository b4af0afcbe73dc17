//! The median, outliers and drift of a kernel's durations, in bounded memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// The samples of all kernels together, and the least and most of one.
const ALL_SAMPLES: usize = 1 << 20;
const MIN_SAMPLES: usize = 16;
const MAX_SAMPLES: usize = 1 << 14;
/// An outlier takes this many times as long as the median of its kernel, and as that of its shape.
pub(crate) const OUTLIER_FACTOR: f64 = 10.0;
/// Each quarter of a shape's launches needs this many to tell of drift.
const MIN_QUARTER: usize = 10;
const MIN_DRIFT_PERCENT: f64 = 10.0;

/// One timed launch.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub duration: i64,
    pub start: i64,
    /// Its `Launch::config`. Launches of different shapes do different work.
    pub shape: i64,
}

/// As much of a [`Sample`] as tells whether it is an outlier. Millions may be held.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    duration: i64,
    shape: i64,
}

impl Candidate {
    fn of(&Sample { duration, shape, .. }: &Sample) -> Self {
        Self { duration, shape }
    }
}

/// Every launch while there is room, and then a uniform sample of them, beside the longest.
#[derive(Clone)]
pub(crate) struct Distribution {
    room: usize,
    seen: u64,
    samples: Vec<Sample>,
    longest: BinaryHeap<Reverse<Candidate>>,
}

/// The launches that took far longer than is usual.
#[derive(Clone, Copy)]
pub(crate) struct Outliers {
    pub count: i64,
    pub total: i64,
}

/// The medians of the first and the last quarter of a kernel's launches in its commonest shape.
#[derive(Clone, Copy)]
pub(crate) struct Drift {
    pub from: f64,
    pub to: f64,
}

impl Drift {
    pub fn percent(self) -> f64 {
        (self.to / self.from - 1.0) * 100.0
    }
}

impl Distribution {
    /// For one of this many kernels, which share the memory.
    pub fn among(kernels: usize) -> Self {
        let room = (ALL_SAMPLES / kernels.max(1)).clamp(MIN_SAMPLES, MAX_SAMPLES);
        Self { room, seen: 0, samples: Vec::new(), longest: BinaryHeap::new() }
    }

    pub fn add(&mut self, sample: Sample) {
        self.seen += 1;
        if self.samples.len() < self.room {
            self.samples.push(sample);
            return;
        }
        if self.longest.is_empty() {
            self.longest = self.samples.iter().map(Candidate::of).map(Reverse).collect();
        }
        // Many launches take exactly as long as each other, and a tie is not worth a sift.
        if let Some(mut least) = self.longest.peek_mut()
            && least.0.duration < sample.duration
        {
            least.0 = Candidate::of(&sample);
        }
        // Reservoir sampling. A hash makes it the same each time, and blind to a loop's period.
        let place = FixedState::default().hash_one(self.seen) % self.seen;
        if let Some(replaced) = self.samples.get_mut(place as usize) {
            *replaced = sample;
        }
    }

    pub fn median(&self) -> Option<f64> {
        median(&self.samples)
    }

    /// `None` if nothing was timed, or there may be more than were kept.
    pub fn outliers(&self) -> Option<Outliers> {
        let limit = self.median()? * OUTLIER_FACTOR;
        let is_long = |launch: &Candidate| launch.duration as f64 > limit;
        let candidates: Vec<_> = match self.longest.peek() {
            Some(least) if is_long(&least.0) => return None,
            Some(_) => self.longest.iter().map(|it| it.0).collect(),
            None => self.samples.iter().map(Candidate::of).collect(),
        };
        let usual: BTreeMap<_, _> =
            self.by_shape().iter().map(|(&shape, samples)| (shape, median(samples))).collect();
        let is_unusual = |launch: &Candidate| {
            let usual = usual.get(&launch.shape).copied().flatten();
            usual.is_some_and(|usual| launch.duration as f64 > usual * OUTLIER_FACTOR)
        };
        let mut outliers = Outliers { count: 0, total: 0 };
        for launch in candidates.iter().filter(|it| is_long(it) && is_unusual(it)) {
            outliers.count += 1;
            outliers.total = outliers.total.saturating_add(launch.duration);
        }
        Some(outliers)
    }

    /// It drifts if the middle halves of its first and last quarters lie apart. Medians alone
    /// would jump about for a kernel that alternates between two sizes of problem.
    pub fn drift(&self) -> Option<Drift> {
        let mut samples = self.by_shape().into_values().max_by_key(Vec::len)?;
        let quarter = Some(samples.len() / 4).filter(|&quarter| quarter >= MIN_QUARTER)?;
        samples.sort_unstable_by_key(|sample| sample.start);
        let (first, last) = (&samples[..quarter], &samples[samples.len() - quarter..]);
        let middle_half = |samples: &[Sample]| {
            let durations = sorted_durations(samples);
            (durations[quarter / 4], durations[quarter - 1 - quarter / 4])
        };
        let (early, late) = (middle_half(first), middle_half(last));
        let drift = Drift { from: median(first).filter(|&it| it > 0.0)?, to: median(last)? };
        let are_apart = early.1 < late.0 || late.1 < early.0;
        (are_apart && drift.percent().abs() >= MIN_DRIFT_PERCENT).then_some(drift)
    }

    fn by_shape(&self) -> BTreeMap<i64, Vec<Sample>> {
        let mut shapes = BTreeMap::<_, Vec<_>>::new();
        for &sample in &self.samples {
            shapes.entry(sample.shape).or_default().push(sample);
        }
        shapes
    }
}

fn sorted_durations(samples: &[Sample]) -> Vec<i64> {
    let mut durations: Vec<_> = samples.iter().map(|sample| sample.duration).collect();
    durations.sort_unstable();
    durations
}

fn median(samples: &[Sample]) -> Option<f64> {
    let durations = sorted_durations(samples);
    let upper = *durations.get(durations.len() / 2)?;
    Some(f64::midpoint(durations[(durations.len() - 1) / 2] as f64, upper as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `launch` gives the shape and the duration of each.
    fn of(count: i64, launch: impl Fn(i64) -> (i64, i64)) -> Distribution {
        let mut distribution = Distribution::among(1);
        for start in 0..count {
            let (shape, duration) = launch(start);
            distribution.add(Sample { duration, start, shape });
        }
        distribution
    }

    #[test]
    fn a_long_run_keeps_its_median_and_every_outlier() {
        let stalls = of(200_000, |at| (0, if at % 9_000 == 7 { 50_000 } else { 1000 + at % 101 }));
        assert!((stalls.median().unwrap() - 1050.0).abs() <= 2.0, "{:?}", stalls.median());
        assert_eq!(stalls.outliers().map(|it| (it.count, it.total)), Some((23, 23 * 50_000)));
        assert!(stalls.drift().is_none());
        let too_many = of(200_000, |at| (0, if at % 5 == 0 { 50_000 } else { 1000 }));
        assert!(too_many.outliers().is_none());
    }

    #[test]
    fn a_larger_shape_is_neither_an_outlier_nor_drift() {
        let grown = of(100, |at| if at < 70 { (0, 1000) } else { (1, 90_000) });
        assert!(grown.outliers().unwrap().count == 0 && grown.drift().is_none());
    }

    #[test]
    fn drift_is_a_change_of_all_launches_and_not_of_their_mix() {
        let drift = of(400, |at| (0, 1000 + at)).drift().unwrap();
        assert_eq!((drift.from, drift.to), (1049.5, 1349.5));
        let alternating = of(102, |at| (0, if at % 2 == 0 { 1000 } else { 3000 }));
        assert!(alternating.drift().is_none());
    }
}
