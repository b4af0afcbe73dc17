//! A launch, from the call's entry to its exit.

use std::cell::RefCell;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use warplens_causes::LIMIT_REACHED;
use warplens_counters::planner::{Launch, Role};
use warplens_cuda::cupti::{ApiCallback, KernelLaunch};
use warplens_cuda::driver::Context;
use warplens_platform::host::monotonic_ns;
use warplens_spool::Replay;

use super::kernels::Tag;
use super::results::Results;
use super::{ContextProfiler, Counting, State, graphs};
use crate::lock;
use crate::own_calls::own;
use crate::sharing::has_peers;
use crate::timed_mutex::TimedGuard;
use crate::waiters::Waiter;

/// A launch between its entry and its exit.
struct Launching {
    state: TimedGuard<State>,
    context: Context,
    entered: u64,
    waiter: Option<Waiter>,
    is_on_trial: bool,
}

thread_local!(static LAUNCHING: RefCell<Option<Launching>> = const { RefCell::new(None) });

impl Counting {
    pub(super) fn begin_launch(&'static self, call: ApiCallback<'_>) {
        let Some(mut state) = self.mutex.take(self.time_to_wait()) else { return };
        let (context, entered) = (call.context(), monotonic_ns());
        if !self.active.load(Ordering::Relaxed) || context == Context::default() {
            return;
        }
        // Nothing may start during a capture, or be asked of the driver. No pass is open then.
        let is_capturing = self.captures.any();
        if LAUNCHING.try_with(|_| ()).is_err() {
            // The thread is ending, and could not keep its turn until the call's exit.
            return self.close_passes(&mut state);
        }
        if is_capturing {
            state.waiters.end_trial();
        } else {
            state.waiters.note_work(call.stream_of_work());
            state.waiters.prune();
        }
        let waiter = self.waiter(&mut state, call);
        let mut is_on_trial = false;
        let is_lent = self.is_lent.load(Ordering::Relaxed);
        if !is_capturing && !is_lent && !self.resting.load(Ordering::Relaxed) {
            let is_in_window = self.services.session.window.is_open(entered);
            if !is_in_window {
                // A pass records every kernel in it, and this one is outside the window.
                self.close_passes(&mut state);
            }
            if let Some(waiter) = &waiter {
                self.each_profiler(&mut state, |profiler, results| {
                    profiler.interrupt(self, results)
                });
                is_on_trial =
                    is_in_window && state.waiters.begin_trial(&self.services.driver, waiter);
            }
            if let Some(launch) = call.kernel_launch() {
                self.plan_kernel(&mut state, call, launch, waiter.is_some());
            } else if let Some(launch) = call.graph_launch() {
                graphs::launch(self, &mut state, call, launch, waiter.is_some());
            } else {
                self.close_passes(&mut state);
            }
            if is_in_window && self.falls_back {
                self.sample_if_owed(&mut state, context, waiter.is_some());
            }
        }
        LAUNCHING.set(Some(Launching { state, context, entered, waiter, is_on_trial }));
    }

    /// Whether work that may be waiting is kept out of passes. An explicit replay takes the risk.
    pub(super) fn avoids_waiters(&self) -> bool {
        !matches!(self.plan.replay, Replay::Kernel | Replay::Application { .. })
    }

    /// What this call queues, if that may wait for later work.
    fn waiter(&self, state: &mut State, call: ApiCallback<'_>) -> Option<Waiter> {
        if !self.avoids_waiters() {
            return None;
        }
        if let Some(launch) = call.kernel_launch() {
            state.kernels.of_launch(self, &launch).waiter(&state.waiters, launch.stream)
        } else if let Some(launch) = call.graph_launch() {
            state.graphs.waiter(&state.waiters, launch)
        } else {
            Waiter::gate(call)
        }
    }

    fn plan_kernel(
        &self,
        state: &mut State,
        call: ApiCallback<'_>,
        launch: KernelLaunch<'_>,
        is_waiter: bool,
    ) {
        self.green_streams.note(self.services, launch.stream);
        let kernel = state.kernels.of_launch(self, &launch);
        let mut planned = state.kernels.plan(self, &kernel, call, launch.stream, None);
        if kernel.communicates {
            self.note_sharing("a communication kernel");
            return self.close_passes(state);
        }
        let name = Arc::clone(&planned.tag.name);
        if let Some((profiler, results)) =
            state.admit(self, call.context(), slice::from_mut(&mut planned), is_waiter)
        {
            profiler.before(self, results, planned, call.pending_arguments(), launch.stream);
            let due = |limit: Duration| (name, monotonic_ns() + limit.as_nanos() as u64);
            *lock(&self.in_pass) = profiler.time_limit(self).map(due);
        }
    }

    /// Returns whether this thread was in a launch.
    pub(super) fn end_launch(&'static self, call: ApiCallback<'_>) -> bool {
        let Some(Launching { mut state, context, entered, waiter, is_on_trial }) =
            LAUNCHING.try_with(RefCell::take).ok().flatten()
        else {
            return false;
        };
        own(|| {
            let State { profilers, results, waiters, .. } = &mut *state;
            let profiler = profilers.get_mut(&context).and_then(Option::as_mut);
            let worked = profiler.is_some_and(|profiler| {
                if self.stuck.load(Ordering::Relaxed) && has_peers() {
                    // What it counted was a wait that the pass itself may have caused.
                    profiler.give_up(self);
                }
                profiler.after(self, results)
            });
            self.copies.allow();
            if !worked && call.succeeded() && call.kernel_launch().is_some() && !self.captures.any()
            {
                self.copies.note_plain_launch();
            }
            if let Some(waiter) = waiter.filter(|_| call.succeeded()) {
                waiters.add(
                    &self.services.driver,
                    waiter,
                    call.correlation(),
                    is_on_trial,
                    &self.captures,
                );
                if is_on_trial {
                    let is_shared = self.outside_memory().is_some() || self.pinned.may_go_unseen();
                    waiters.hold_for_trial(is_shared || has_peers());
                }
            }
            self.any_on_trial.store(waiters.any_on_trial(), Ordering::Relaxed);
            let now = monotonic_ns();
            state.last_launch = now;
            if worked {
                *lock(&self.in_pass) = None;
                self.end_replay(call, now);
                state.last_pass = now;
                state.spent += Duration::from_nanos(now - entered);
                // Letting go of the counters can wait for the GPU.
                if !self.captures.any() && state.waiters.unfinished().is_none() {
                    self.stop_if_done(&mut state);
                }
            }
        });
        true
    }

    fn stop_if_done(&self, state: &mut State) {
        let satisfied = || state.profilers.values().flatten().all(ContextProfiler::is_satisfied);
        if let Some(budget) = self.plan.budget.filter(|&budget| state.spent > budget) {
            let mut finding = LIMIT_REACHED.finding().evidence(format!("--budget is {budget:?}"));
            finding.message =
                "Counters took all the time that they may add; the trace went on without them."
                    .into();
            finding.fix = vec![
                "Raise `--budget`, select fewer kernels with `-k`, or ask for fewer metrics."
                    .into(),
            ];
            self.report(finding);
        } else if !(self.stuck.load(Ordering::Relaxed)
            || state.kernels.count_is_reached() && satisfied())
        {
            return;
        }
        self.stop(state);
    }
}

impl State {
    /// The profiler for the launches of one call, which are made barriers if a pass could hang.
    pub(super) fn admit(
        &mut self,
        counting: &Counting,
        context: Context,
        launches: &mut [Launch<Tag>],
        is_waiter: bool,
    ) -> Option<(&mut ContextProfiler, &mut Results)> {
        let profiler = self.profilers.get(&context);
        let is_counted = counting.services.session.plan.selection.count.is_some();
        let is_wanted = |launch: &Launch<Tag>| match (launch.role, profiler) {
            (Role::Unselected, _) | (_, Some(None)) => false,
            (Role::Counted, _) => true,
            (Role::Selected, None) => !is_counted,
            (Role::Selected, Some(Some(profiler))) if is_counted => profiler.owes(launch.key),
            (Role::Selected, Some(Some(profiler))) => !profiler.has_result(launch.key),
        };
        let ahead = if !is_waiter && launches.iter().any(is_wanted) {
            self.waiters.unfinished_after_hold()
        } else {
            self.waiters.unfinished()
        };
        for launch in launches.iter_mut().filter(|_| is_waiter || ahead.is_some()) {
            launch.barrier = true;
            if is_wanted(launch) {
                if counting.falls_back {
                    self.owed.note((context, launch.key), !is_waiter);
                }
                self.results.defer(
                    (context, launch.key),
                    &launch.tag.name,
                    ahead.as_ref().filter(|_| !is_waiter),
                );
            }
        }
        if ahead.is_some() {
            // Even setting a profiler up can wait for the GPU.
            return Some((self.profilers.get_mut(&context)?.as_mut()?, &mut self.results));
        }
        self.profiler(counting, context, launches.iter().any(|it| it.role != Role::Unselected))
    }
}
