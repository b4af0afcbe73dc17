//! Samples for the launches that no pass can cover.
//!
//! Those are work that may wait, what comes while it is in flight, and the kernels of a graph that
//! cannot be split. A GPU has one set of counters, so a burst takes them from the passes, and the
//! next pass takes them back. Both changes wait for the GPU, so a burst begins only at such a launch
//! with no waiter in flight. The store gives its samples to the kernels that have no other result.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use warplens_counters::Result;
use warplens_counters::planner::Replays;
use warplens_cuda::driver::Context;
use warplens_platform::guest;
use warplens_platform::host::monotonic_ns;
use warplens_spool::{Plan, Record};

use super::context_profiler::FIRST_LOOK_BYTES;
use super::{Counting, State};
use crate::burst_sampler::{self, BurstSampler};
use crate::own_calls::own;
use crate::services::Services;
use crate::{contain, lock};

/// A launch's length is unknown, so it gets a burst at each of these. The first outlasts a trial,
/// the second tells short kernels apart, and the third holds half a second.
const INTERVALS_NS: [u64; 3] = [32_000, 2_000, 256_000];
/// In a window. Each costs about half a second.
const MAX_BURSTS: u32 = 12;
const MAX_KINDS: usize = 4096;

type Kind = (Context, u64);

/// Which kinds of launch are still owed a burst. It makes no CUDA call.
#[derive(Default)]
pub(super) struct Owed {
    /// How many bursts each has had, and whether it came behind a waiter.
    kinds: HashMap<Kind, (usize, bool)>,
    /// Those of the call at hand.
    arriving: Vec<Kind>,
    bursts: u32,
    spent: Duration,
}

impl Owed {
    /// Notes a launch that no pass can cover, and returns whether it is owed a burst.
    pub(super) fn note(&mut self, kind: Kind, is_behind: bool) -> bool {
        if self.bursts >= MAX_BURSTS || self.kinds.len() >= MAX_KINDS {
            return false;
        }
        let (had, was_behind) = self.kinds.entry(kind).or_default();
        *was_behind |= is_behind;
        self.arriving.push(kind);
        *had < INTERVALS_NS.len()
    }

    /// Ends a call. Gives the kinds that a burst could serve if it began now: the call's own and,
    /// if it queues a waiter, those that have come behind one.
    fn end_call(&mut self, is_waiter: bool) -> Vec<Kind> {
        let mut due = std::mem::take(&mut self.arriving);
        if self.bursts >= MAX_BURSTS {
            return Vec::new();
        }
        if is_waiter {
            due.extend(self.kinds.iter().filter(|it| it.1.1).map(|it| *it.0));
        }
        due.retain(|kind| self.kinds[kind].0 < INTERVALS_NS.len());
        due
    }

    /// Counts a burst for those of `due` that have had fewest, and gives its interval.
    fn take_burst(&mut self, due: &[Kind]) -> Option<u64> {
        let fewest = due.iter().map(|kind| self.kinds[kind].0).min()?;
        for kind in due {
            self.kinds.entry(*kind).and_modify(|(had, _)| *had = (fewest + 1).max(*had));
        }
        self.bursts += 1;
        Some(INTERVALS_NS[fewest])
    }
}

/// The burst that has the counters, if one has.
#[derive(Default)]
pub(super) struct Sampling(Mutex<Option<Arc<Mutex<Taken>>>>);

struct Taken {
    context: Context,
    sampler: BurstSampler,
    start: u64,
    is_running: bool,
}

impl Taken {
    fn stop(&mut self, services: &Services) {
        if std::mem::take(&mut self.is_running) {
            let end = monotonic_ns();
            // Reading fails too, then.
            let _ = self.sampler.set_running(false);
            burst_sampler::mark(services, self.start, end);
        }
    }
}

impl Sampling {
    fn begin(
        &self,
        services: &'static Services,
        (context, device): (Context, u32),
        interval: u64,
    ) -> Result<()> {
        let Some(mut sampler) = BurstSampler::claim(services, device)? else { return Ok(()) };
        sampler.open(interval, FIRST_LOOK_BYTES)?;
        let length = Duration::from_nanos(sampler.burst_samples() * interval);
        let start = monotonic_ns();
        sampler.set_running(true)?;
        log::debug!("sampling every {interval} ns, for launches that no pass can cover");
        let taken = Arc::new(Mutex::new(Taken { context, sampler, start, is_running: true }));
        let timed = Arc::downgrade(&taken);
        // Without the thread, a long burst overflows and gives nothing.
        let _ = guest::spawn_thread(move || {
            thread::sleep(length);
            contain(|| own(|| timed.upgrade().map(|it| lock(&it).stop(services))));
        });
        *lock(&self.0) = Some(taken);
        Ok(())
    }

    /// Stops any burst, so that nothing of ours is called later. It does not wait for the GPU.
    pub(super) fn stop(&self, services: &Services) {
        lock(&self.0).iter().for_each(|taken| lock(taken).stop(services));
    }

    /// Writes any burst's samples, and lets go of the counters.
    pub(super) fn end(&self, services: &Services) {
        let Some(taken) = lock(&self.0).take() else { return };
        let taken = &mut *lock(&taken);
        taken.stop(services);
        if let Ok(Some(burst)) = taken.sampler.read(taken.start) {
            services.session.journal.add(&Record::SampleBurst(burst));
        }
        taken.sampler.close();
    }

    /// The same, once the work that it was begun for has finished. No waiter may be in flight.
    pub(super) fn give_way(&self, services: &Services) {
        let context = lock(&self.0).as_ref().map(|taken| lock(taken).context);
        if let Some(context) = context {
            let _current = services.driver.enter(context);
            // The program's next call reports the same error.
            let _ = services.driver.synchronize();
            self.end(services);
        }
    }
}

/// Whether a run falls back on samples. They are of every kernel, and of a set's metrics.
pub(super) fn is_wanted(plan: &Plan, replays: Replays) -> bool {
    replays == Replays::FirstLaunches
        && plan.counters.as_ref().is_some_and(|it| !it.optional_metrics.is_empty())
        && !plan.selection.picks_launches()
        && !plan.source
}

impl Counting {
    /// Begins a burst before the call at hand, if that is owed one and nothing can hang.
    pub(super) fn sample_if_owed(&self, state: &mut State, context: Context, is_waiter: bool) {
        let mut due = state.owed.end_call(is_waiter);
        let Some(Some(profiler)) = state.profilers.get(&context) else { return };
        due.retain(|&(its_own, key)| its_own == context && !profiler.has_result(key));
        let device = profiler.device;
        if due.is_empty() || state.waiters.unfinished_after_hold().is_some() {
            return;
        }
        let Some(interval) = state.owed.take_burst(&due) else { return };
        let began = Instant::now();
        self.let_go(state);
        self.sampling.give_way(self.services);
        // Work that is queued already would take the burst's room.
        let _ = self.services.driver.synchronize();
        // If this fails, the launch still gets the finding that says why no pass covered it.
        let begun = self.sampling.begin(self.services, (context, device), interval);
        state.last_pass = monotonic_ns();
        state.owed.spent += began.elapsed();
        state.spent += began.elapsed();
        if begun.is_err() || self.plan.budget.is_some_and(|budget| state.owed.spent > budget / 3) {
            state.owed.bursts = MAX_BURSTS;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(owed: &mut Owed, keys: &[u64], is_waiter: bool) -> Option<u64> {
        for &key in keys {
            owed.note((Context::default(), key), false);
        }
        let due = owed.end_call(is_waiter);
        owed.take_burst(&due)
    }

    #[test]
    fn a_kind_gets_each_interval_once_and_a_window_few_bursts() {
        let mut owed = Owed::default();
        let intervals = [(); 4].map(|()| call(&mut owed, &[1], true));
        assert_eq!(intervals, [Some(32_000), Some(2_000), Some(256_000), None]);
        let more = (2..100).filter_map(|key| call(&mut owed, &[key], true)).count();
        assert_eq!(more + 3, MAX_BURSTS as usize);
    }

    #[test]
    fn a_kernel_behind_a_waiter_gets_its_bursts_from_later_waiters() {
        let mut owed = Owed::default();
        owed.note((Context::default(), 1), true);
        owed.end_call(false);
        assert_eq!(call(&mut owed, &[], false), None);
        assert_eq!([(); 4].map(|()| call(&mut owed, &[], true)).iter().flatten().count(), 3);
    }
}
