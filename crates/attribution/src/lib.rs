//! Gives samples of a whole GPU's counters to the kernels that ran in them.
//!
//! The caller sorts launches into *places*, such as the nodes of a graph, and adds each [`Burst`]
//! of samples with the [`Work`] that the trace shows in it. The result is an [`Estimate`] of the
//! mean launch of each place.
//!
//! | Module | Step |
//! |---|---|
//! | `clock` | Moves the samples onto the trace's clock |
//! | `foreign` | Finds the launches that another process's work may have touched |
//! | `evidence` | Lists which launches ran in each sample, and for how long |
//! | `fit` | Divides the samples that launches share, by a non-negative fit of their rates |
//! | `estimate` | Adds up each place's launches, and says how far off that may be |
//!
//! Time is linear in the samples and launches, and memory is bounded. Times are in nanoseconds.

#![forbid(unsafe_code)]

mod clock;
mod estimate;
mod evidence;
mod fit;
mod foreign;

use std::collections::BTreeMap;

use crate::evidence::Evidence;

/// How many metrics a sample holds. Those that the caller has no use for are 0.
pub const METRICS: usize = 12;
/// The metric that is the time for which the mean SM had a warp.
pub const ACTIVITY: usize = 0;

/// An amount of each metric. Amounts add up, so a share of peak is given times its duration.
pub type Amounts = [f64; METRICS];

/// What a GPU did in a short time.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// When it began.
    pub start: f64,
    /// When it ended.
    pub end: f64,
    /// What was counted in between.
    pub amounts: Amounts,
}

/// A kernel, copy or memset of the trace.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// When it began.
    pub start: f64,
    /// When it ended.
    pub end: f64,
    /// Whose it is.
    pub owner: Owner,
}

/// Whose some work is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// A launch, with the caller's numbers for its place and for itself.
    Launch {
        /// Launches of one place are taken to do like work.
        place: u64,
        /// It comes back in [`Estimate::launches`].
        id: i64,
    },
    /// A launch that the profiler disturbed, so that it says nothing of its place.
    Perturbed,
    /// A copy within the GPU, or a memset. The driver may do those with a kernel of its own.
    DeviceCopy,
    /// A copy to or from elsewhere, which uses no SM.
    HostCopy,
    /// Another process.
    Foreign,
}

/// Samples in order of time, and all the traced work that ran near them. Samples may be missing.
#[derive(Clone, Debug, Default)]
pub struct Burst {
    /// The samples.
    pub samples: Vec<Sample>,
    /// The work, in any order. It must reach [`MAX_CLOCK_OFFSET`] beyond the samples.
    pub work: Vec<Work>,
}

/// How far apart the clocks of samples and work may be.
pub const MAX_CLOCK_OFFSET: f64 = 64_000.0;

/// An estimate, and how far from it the truth may be.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Value {
    /// The estimate.
    pub mean: f64,
    /// Half the width of an interval that holds the truth at least nine times in ten.
    pub uncertainty: f64,
}

/// Why a place lacks values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Work that is not this process's ran during its launches, or may have.
    ForeignWork,
    /// It always ran beside other work, whose part cannot be told from its own.
    Overlap,
    /// It is too short to be told from its neighbours in so few launches.
    TooShort,
    /// Too little of it lay inside a burst.
    PartlySampled,
}

/// The mean launch of one place.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// The launches that it rests on, in the order of their bursts. There is at least one.
    pub launches: Vec<i64>,
    /// Their duration.
    pub duration: Value,
    /// The amount of each metric, unless the samples say too little.
    pub amounts: [Option<Value>; METRICS],
    /// Why any is missing.
    pub reason: Option<Reason>,
}

/// The evidence from one GPU.
pub struct Attribution(Evidence);

impl Attribution {
    /// `in_sms` says which metrics count what SMs do. The others count traffic, which copies and
    /// a display cause too. `peak_rates` has the most of each in a nanosecond, or 0 if unknown.
    pub fn new(in_sms: [bool; METRICS], peak_rates: Amounts) -> Self {
        Self(Evidence::new(in_sms, peak_rates))
    }

    /// Takes a burst in. Returns whether it shows work that is not this process's.
    pub fn add(&mut self, Burst { mut samples, mut work }: Burst) -> bool {
        let is_sound = |amount: &f64| amount.is_finite() && *amount >= 0.0;
        let mut end = f64::MIN;
        samples.retain(|sample| {
            let is_kept = end <= sample.start
                && sample.start < sample.end
                && sample.amounts.iter().all(is_sound);
            end = if is_kept { sample.end } else { end };
            is_kept
        });
        work.retain(|it| it.start < it.end);
        work.sort_by(|a, b| a.start.total_cmp(&b.start));

        let on_sms = Spans::of(work.iter().filter(|it| it.owner != Owner::HostCopy));
        clock::align(&mut samples, &on_sms);
        let foreign = foreign::find(&samples, &work, &on_sms);
        self.0.add(&samples, &work, &foreign.spans);
        foreign.is_shared
    }

    /// The estimate for each place that had a launch in a burst.
    pub fn finish(self) -> BTreeMap<u64, Estimate> {
        estimate::all(&self.0)
    }
}

/// Stretches of time that are in order and apart.
struct Spans(Vec<(f64, f64)>);

impl Spans {
    /// Joins stretches that come in order of start.
    fn joining(all: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let mut joined: Vec<(f64, f64)> = Vec::new();
        for (start, end) in all {
            match joined.last_mut() {
                Some(last) if start <= last.1 => last.1 = last.1.max(end),
                _ => joined.push((start, end)),
            }
        }
        Self(joined)
    }

    fn of<'a>(work: impl IntoIterator<Item = &'a Work>) -> Self {
        Self::joining(work.into_iter().map(|it| (it.start, it.end)))
    }

    /// Those that end after `time`.
    fn after(&self, time: f64) -> &[(f64, f64)] {
        &self.0[self.0.partition_point(|it| it.1 <= time)..]
    }

    fn touch(&self, start: f64, end: f64) -> bool {
        self.after(start).first().is_some_and(|it| it.0 < end)
    }
}

fn overlap(one: (f64, f64), other: (f64, f64)) -> f64 {
    (one.1.min(other.1) - one.0.max(other.0)).max(0.0)
}
