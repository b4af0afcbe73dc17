//! A program's loop: its iterations, and the steady state that they make.
//!
//! ```no_run
//! use warplens_report::Filter;
//! use warplens_report::steady::Loops;
//! use warplens_store::read::Selection;
//!
//! let (profile, filter) = (warplens_store::Profile::open("train.wlens")?, Filter::default());
//! if let Some(found) = Loops::find(&Selection::new(&profile, &filter)?)?.busiest() {
//!     for iteration in found.iterations() {
//!         println!("{} to {}", iteration.start, iteration.end);
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! It takes one pass, in bounded memory. `submission` puts each process's kernels in order,
//! `pattern` finds what repeats in a batch of them, and `follower` cuts the whole run by that.

mod follower;
mod pattern;
mod state;
mod submission;

use std::collections::BTreeMap;
use std::ops::Range;

use warplens_store::read::{CaptureWindows, GpuWork, Intervals, Records, Result, Selection};

use self::follower::Follower;
pub(crate) use self::follower::HOST_START_UP_SHARE;
pub use self::state::SteadyState;
use self::submission::Queue;

/// The submissions and the iterations that all processes together may hold.
const SUBMISSIONS_HELD: usize = 300_000;
const ITERATIONS_HELD: usize = 1_000_000;
/// This many iterations outside bursts stand for a loop. The second number does if that is half.
const ENOUGH_OUTSIDE_BURSTS: usize = 12;
pub(crate) const FEWEST_OUTSIDE_BURSTS: usize = 3;
/// Bursts slow a host's launching by about a third, so this share of its time in them is ours.
pub(crate) const BURST_SHARE: f64 = 1.0 / 4.0;

/// From the start of one marking kernel on the GPU to that of the next, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Iteration {
    /// When it begins. That can be in the middle of the body of the source's loop.
    pub start: i64,
    /// When the next one begins or, for the last, when its kernels end.
    pub end: i64,
    /// The sum of its kernels' durations.
    pub kernel_ns: i64,
    /// False if it holds other work too, such as the next request's prompt.
    pub is_usual: bool,
    /// Whether its time counts. The last one's does not, nor that of one which was disturbed.
    pub is_timed: bool,
    /// Whether a burst of detail slowed its host.
    pub in_burst: bool,
}

impl Iteration {
    fn empty_at(start: i64) -> Self {
        Self { start, end: start, kernel_ns: 0, is_usual: true, is_timed: false, in_burst: false }
    }

    /// Its length on the wall clock.
    pub fn time(&self) -> i64 {
        self.end - self.start
    }
}

/// The loop of one process, without its warm-up.
#[derive(Clone, Debug)]
pub struct Loop {
    /// Its `process_id`.
    pub process: i64,
    /// From the start of its first iteration to the end of its last.
    pub span: Range<i64>,
    /// How many iterations it has.
    pub count: i64,
    /// The kernels that a usual one launches.
    pub launches: i64,
    /// Whether counters disturbed what came before.
    pub follows_counters: bool,
    /// Whether enough iterations lie outside bursts to take its timings from them alone.
    pub avoids_bursts: bool,
    iterations: Vec<Iteration>,
}

impl Loop {
    /// In order. Past a million in all processes together, the later ones are only counted.
    pub fn iterations(&self) -> &[Iteration] {
        &self.iterations
    }

    /// Keeps the iterations that overlap these times out of every timing.
    pub fn disturb(&mut self, times: &Intervals) {
        for iteration in &mut self.iterations {
            iteration.is_timed &= times.covered_within(iteration.start, iteration.end) == 0;
        }
    }

    fn mark_bursts(&mut self, bursts: &Intervals) {
        for iteration in &mut self.iterations {
            iteration.in_burst = bursts.covered_within(iteration.start, iteration.end) > 0;
        }
        let outside = self.timed().filter(|it| !it.in_burst).count();
        self.avoids_bursts = outside >= ENOUGH_OUTSIDE_BURSTS
            || outside >= FEWEST_OUTSIDE_BURSTS && 2 * outside >= self.timed().count();
    }

    /// Whether its timings include the cost of bursts.
    pub fn includes_bursts(&self) -> bool {
        self.timed().any(|it| it.in_burst)
    }

    /// The iterations whose time counts.
    pub fn timed(&self) -> impl Iterator<Item = &Iteration> {
        self.iterations.iter().filter(|it| it.is_timed && !(it.in_burst && self.avoids_bursts))
    }

    /// Their times, the shortest first.
    pub fn times(&self) -> Vec<i64> {
        let mut times: Vec<_> = self.timed().map(Iteration::time).collect();
        times.sort_unstable();
        times
    }
}

struct Process {
    queue: Queue,
    follower: Follower,
    kernel_ns: i64,
}

/// The loop of each chosen process that has one.
#[derive(Clone, Debug, Default)]
pub struct Loops {
    all: Vec<Loop>,
    /// The process with the most kernel time.
    busiest: Option<i64>,
}

impl Loops {
    /// With `-k` or `--module` there are none, since the other kernels are the evidence.
    pub fn find(selection: &Selection<'_>) -> Result<Self> {
        let Selection { profile, filter, .. } = *selection;
        if filter.picks_launches() {
            return Ok(Self::default());
        }
        let has_scopes = !selection.nvtx.names.is_empty();
        let selection =
            if has_scopes { selection } else { &Selection::with_scopes(profile, filter)? };
        let mut waits = submission::waits(selection)?;
        let room = ITERATIONS_HELD / profile.processes()?.len().max(1);

        let (mut processes, mut held) = (BTreeMap::new(), 0);
        selection.each_with_origin(Records::Launches, |work, origin| {
            let GpuWork::Launch(launch) = work else { return Ok(()) };
            let id = launch.run.stream.process;
            let process = processes.entry(id).or_insert_with(|| Process {
                queue: Queue::new(waits.remove(&id).unwrap_or_default()),
                follower: Follower::new(id, room),
                kernel_ns: 0,
            });
            process.kernel_ns = process.kernel_ns.saturating_add(launch.run.time().unwrap_or(0));
            held += usize::from(process.queue.push(launch, origin));
            if held > SUBMISSIONS_HELD
                && let Some(fullest) = processes.values_mut().max_by_key(|it| it.queue.len())
            {
                // The latest stay, since kernels that started before them may be yet to come.
                let count = fullest.queue.len() - fullest.queue.len() / 4;
                fullest.follower.take(&fullest.queue.take(count));
                held -= count;
            }
            Ok(())
        })?;

        let busiest = processes.iter().max_by_key(|(_, it)| it.kernel_ns).map(|(&id, _)| id);
        let (windows, holds) = (CaptureWindows::read(selection)?, selection.profile.holds()?);
        let mut all = Vec::new();
        for (id, Process { mut queue, mut follower, .. }) in processes {
            let unrecorded = windows.unrecorded(selection, id);
            follower.take(&queue.take(queue.len()));
            let Some(mut found) = follower.finish(&unrecorded) else { continue };
            found.disturb(&unrecorded.with(holds.get(&id)));
            found.mark_bursts(&selection.bursts_of(found.process)?);
            if found.timed().nth(1).is_some() {
                all.push(found);
            }
        }
        Ok(Self { all, busiest })
    }

    /// All of them.
    pub fn iter(&self) -> impl Iterator<Item = &Loop> {
        self.all.iter()
    }

    /// That of a `process_id`.
    pub fn of(&self, process: i64) -> Option<&Loop> {
        self.all.iter().find(|found| found.process == process)
    }

    /// That of the process with the most kernel time, which stands for the program.
    pub fn busiest(&self) -> Option<&Loop> {
        self.of(self.busiest?)
    }
}
