//! Reading hardware counters around the program's launches.
//!
//! A GPU counts only a few things at once, so a result takes several *passes*. While a pass is open,
//! CUPTI makes each launch wait for its kernel and counts it as one range. The pure
//! [planner](warplens_counters::planner) decides which launches each pass covers; this module feeds
//! it launches and does what it says.
//!
//! # One launch
//!
//! 1. On entry (`launches`), the thread takes the lock on [`State`] and keeps it until the call's
//!    exit, so that the order we plan by is the order in which CUPTI numbers ranges.
//! 2. `kernels` applies the filters. A launch that may wait for later work, or comes while such work
//!    is in flight, becomes a barrier, which no pass covers.
//! 3. The context's [`ContextProfiler`] tells the planner whether a replay is safe (`replay`), and
//!    opens or closes a pass. For a graph, `graphs` does that for each node.
//! 4. On exit, a pass that is full is closed, and finished passes go to `results`.
//!
//! The lock has a timeout, because its holder may be blocked on a kernel that waits for the very
//! thread that wants it. The `watchdog` closes passes that the program has left idle.
//!
//! # What is left without a whole result
//!
//! A launch that may not be replayed and does not recur ends with a first look: one pass, with lower
//! bounds of Compute and Memory. A barrier goes through [`Results::defer`], and gets samples from
//! `fallback`, as the kernels of a graph that cannot be split do.
//!
//! # States
//!
//! | Flag | Set when | Launches are then |
//! |---|---|---|
//! | none | | Planned |
//! | `resting` | A `--paused` run has its results, or has spent its budget | Only followed, until the next window |
//! | `is_lent` | `--source` counts or samples instructions | Only followed, until it gives them back |
//! | `stuck` | A kernel has stayed in a pass past the timeout | Planned no more, once it returns |
//! | not `active` | There is nothing more to do in this process | Ignored |

mod application;
mod context_profiler;
mod copies;
mod fallback;
mod graphs;
mod green_streams;
mod kernels;
mod launches;
mod lending;
mod pageable;
mod pinned;
mod replay;
mod results;
mod trust;
mod watchdog;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use warplens_causes::Finding;
use warplens_counters::planner::{PassKind, Replays};
use warplens_cuda::cupti::{Activity, ApiCallback, Event, Kernel, Site};
use warplens_cuda::driver::Context;
use warplens_platform::host::monotonic_ns;
use warplens_spool::Replay;

use self::context_profiler::ContextProfiler;
use self::copies::Copies;
use self::fallback::{Owed, Sampling};
use self::graphs::{Graphs, NodeLabels};
use self::green_streams::GreenStreams;
use self::kernels::Kernels;
use self::pinned::{Pinned, Search};
use self::results::Results;
use crate::calls::CallKind;
use crate::captures::Captures;
use crate::feature::Feature;
use crate::own_calls::{is_own, own};
use crate::selection::Selector;
use crate::services::Services;
use crate::sharing::Claims;
use crate::timed_mutex::TimedMutex;
use crate::waiters::Waiters;
use crate::{holds, lock};

/// A launch in a pass keeps the turn until its kernel ends. After this long another goes ahead
/// without, in case that kernel is waiting for it; the pass is then found to be spoilt.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const LOCK_TIMEOUT_AT_EXIT: Duration = Duration::from_secs(1);

pub(crate) struct Counting {
    services: &'static Services,
    plan: &'static warplens_spool::Counting,
    replays: Replays,
    /// Whether launches that no pass can cover get samples.
    falls_back: bool,
    selector: Selector,
    mutex: TimedMutex<State>,
    /// False once there is nothing more to do, so that callbacks return at once.
    active: AtomicBool,
    /// Whether launches are left alone until the next window. Graphs and captures are still followed.
    resting: AtomicBool,
    /// Whether they are left alone because `--source` has its turn.
    is_lent: AtomicBool,
    /// Whether a kernel has stayed in a pass for so long that we should leave the program alone.
    stuck: AtomicBool,
    /// Whether copies need looking at, since one may be what a kernel on trial waits for.
    any_on_trial: AtomicBool,
    captures: Captures,
    /// The first reason why kernel replay would not be safe.
    sharing: OnceLock<String>,
    pinned: Pinned,
    copies: Copies,
    sampling: Sampling,
    /// The launch that is inside a pass now, and the time from which it counts as stuck.
    in_pass: Mutex<Option<(Arc<str>, u64)>>,
    labels: NodeLabels,
    /// When each call that CUPTI replayed began and ended. It gives their kernels no times.
    replayed_calls: Mutex<HashMap<u32, (u64, u64)>>,
    /// The calls that launched a graph inside a pass, where its kernels are traced as usual.
    whole_graphs: Mutex<HashSet<u32>>,
    green_streams: GreenStreams,
    /// The size of the buffer that empties the cache, by which its records are known.
    scratch_bytes: AtomicU64,
}

#[derive(Default)]
struct State {
    /// `None` for a context in which counters are off.
    profilers: HashMap<Context, Option<ContextProfiler>>,
    kernels: Kernels,
    graphs: Graphs,
    results: Results,
    waiters: Waiters,
    owed: Owed,
    claims: Claims,
    spent: Duration,
    last_launch: u64,
    last_pass: u64,
}

impl Counting {
    /// `None` unless the plan wants counters from this process.
    pub(crate) fn start(services: &'static Services) -> Option<&'static Self> {
        let plan = services.session.plan.counters.as_ref()?;
        let replays = replay::replays(plan, services.session.plan.selection.count);
        let search = match replays {
            Replays::Owed if plan.replay != Replay::Kernel => Search::Everything,
            Replays::FirstLaunches => Search::Limited,
            _ => Search::Nothing,
        };
        let counting = Box::leak(Box::new(Self {
            services,
            plan,
            replays,
            falls_back: fallback::is_wanted(&services.session.plan, replays),
            selector: Selector::new(services.session)?,
            mutex: TimedMutex::new(State::default()),
            active: AtomicBool::new(true),
            resting: AtomicBool::new(false),
            is_lent: AtomicBool::new(false),
            stuck: AtomicBool::new(false),
            any_on_trial: AtomicBool::new(false),
            captures: Captures::default(),
            sharing: OnceLock::new(),
            pinned: Pinned::new(search),
            copies: Copies::default(),
            sampling: Sampling::default(),
            in_pass: Mutex::default(),
            labels: NodeLabels::default(),
            replayed_calls: Mutex::default(),
            whole_graphs: Mutex::default(),
            green_streams: GreenStreams::default(),
            scratch_bytes: AtomicU64::new(0),
        }));
        use CallKind::*;
        services.switch.watch(CallKind::WORK);
        services.switch.watch(&[Synchronize, BeginCapture, EndCapture, ChangeGraph]);
        services.switch.watch(&[Share, CreatePool, EndContext]);
        watchdog::start(counting);
        Some(counting)
    }
}

impl Feature for Counting {
    fn on(&'static self, event: &Event<'_>) {
        if is_own() {
            return graphs::on_own_event(event);
        }
        match *event {
            Event::Call(call) => holds::timed(self.services, || {
                let was_launch = call.site() == Site::Exit && self.end_launch(call);
                if !was_launch && self.active.load(Ordering::Relaxed) {
                    own(|| self.on_call(call));
                }
            }),
            _ if !self.active.load(Ordering::Relaxed) => {}
            Event::NodeCreated { node, .. } => self.selector.node_created(node),
            Event::NodeCloned { node, original } => {
                self.selector.node_cloned(node, original);
                graphs::note_clone(node, original);
            }
            Event::ContextEnding(context) => self.with_state(|state| {
                state.waiters.forget(context);
                own(|| self.sampling.end(self.services));
                // Usually the call that destroys it has been seen, and this finds nothing open.
                if let Some(mut profiler) = state.profilers.remove(&context).flatten() {
                    own(|| {
                        profiler.interrupt(self, &mut state.results);
                        profiler.collect(self, &mut state.results);
                        profiler.release(self);
                    });
                }
            }),
            Event::ContextCreated { .. } | Event::ModuleLoaded(_) | Event::Fatal(_) => {}
        }
    }

    /// Forgets which launches have a result and which contexts were refused, so that this window's
    /// profile gets its own.
    fn begin_window(&'static self) {
        let Some(mut state) = self.mutex.take(LOCK_TIMEOUT_AT_EXIT) else { return };
        own(|| self.end_passes(&mut state));
        state.profilers.retain(|_, profiler| profiler.is_some());
        self.each_profiler(&mut state, |profiler, _| profiler.begin_window(self));
        state.kernels.begin_window();
        state.results.begin_window();
        (state.owed, state.spent) = Default::default();
        self.resting.store(false, Ordering::Relaxed);
    }

    /// Writes what is left of a window. The watchdog gives the counters up soon after.
    fn close_window(&'static self) {
        let Some(mut state) = self.mutex.take(LOCK_TIMEOUT_AT_EXIT) else { return };
        own(|| self.end_passes(&mut state));
        state.kernels.report_no_match(self);
        state.results.finish(self);
    }

    /// Writes what is left, as the process ends.
    fn finish(&'static self) {
        if let Some(mut state) = self.mutex.take(LOCK_TIMEOUT_AT_EXIT) {
            own(|| self.stop(&mut state));
            state.kernels.report_no_match(self);
            state.results.finish(self);
        }
        self.active.store(false, Ordering::Relaxed);
    }

    /// Drops the records of work that the program did not ask for, and gives the kernels of a
    /// graph that we ran one by one their nodes back.
    fn amend(&self, activity: &mut Activity<'_>) -> bool {
        let is_scratch = |bytes| bytes > 0 && bytes == self.scratch_bytes.load(Ordering::Relaxed);
        match activity {
            Activity::Kernel(Kernel { execution, serial, name, .. }) => {
                let is_in_whole_graph = lock(&self.whole_graphs).contains(&execution.correlation);
                // CUPTI launches this after each range that it measures.
                if (*serial || is_in_whole_graph) && *name == Some(c"WaitNs") {
                    return false;
                }
                execution.graph =
                    execution.graph.or_else(|| self.labels.next(execution.correlation));
                if *serial && (execution.start == 0 || execution.end < execution.start) {
                    let call = lock(&self.replayed_calls).get(&execution.correlation).copied();
                    (execution.start, execution.end) = call.unwrap_or_default();
                }
                let green =
                    serial.then(|| self.green_streams.context_of(execution.stream)).flatten();
                execution.context = green.unwrap_or(execution.context);
                *serial |= is_in_whole_graph;
                true
            }
            Activity::Transfer(transfer) => !is_scratch(transfer.bytes),
            Activity::Allocation(allocation) => !is_scratch(allocation.bytes),
            Activity::Graph { .. }
            | Activity::Migration(_)
            | Activity::ApiCall(_)
            | Activity::GreenContext { .. } => true,
        }
    }
}

impl Counting {
    fn on_call(&'static self, call: ApiCallback<'_>) {
        use CallKind::*;
        let kind = self.services.calls.kind(call);
        self.captures.follow(kind, call);
        if self.sharing.get().is_none()
            && let Some(memory) = replay::shared_memory(self, kind, call)
        {
            log::debug!("{:?} shows {memory}", call.function());
            self.note_sharing(&memory);
        }
        match (kind, call.site()) {
            (Transfer, Site::Enter) => self.copies.begin(self.time_to_wait()),
            (Transfer, Site::Exit) => {
                if call.succeeded() && call.may_copy_on_device(&self.services.driver) {
                    self.copies.note_on_device();
                }
                self.copies.end();
            }
            _ => {}
        }
        match (kind, call.site()) {
            (KernelLaunch | GraphLaunch | Gate, Site::Enter) => self.begin_launch(call),
            // A copy to the host cannot be what a kernel waits for.
            (Transfer, Site::Enter)
                if self.any_on_trial.load(Ordering::Relaxed)
                    && !call.function().to_string_lossy().contains("DtoH") =>
            {
                self.with_state(|state| {
                    if self.captures.any() {
                        state.waiters.end_trial();
                    }
                    state.waiters.note_work(None);
                });
            }
            // Once the program waits, more new kernels are less likely. An allocation changes what
            // a replay must back up.
            (Synchronize | Allocate | AllocateManaged, Site::Enter) => {
                // A thread that waits must not queue behind the kernel that it waits for.
                if let Some(mut state) = self.mutex.take(Duration::ZERO) {
                    self.each_profiler(&mut state, |profiler, results| {
                        match profiler.open_pass().map(|pass| pass.kind) {
                            Some(PassKind::FirstLook) if kind != Synchronize => {}
                            Some(PassKind::Batch) | None => {}
                            Some(_) => profiler.interrupt(self, results),
                        }
                    });
                }
            }
            (BeginCapture, Site::Enter) => self.with_state(|state| {
                self.close_passes(state);
                self.sampling.stop(self.services);
            }),
            (ChangeGraph, Site::Exit) => {
                self.with_state(|state| state.graphs.follow(self, &mut state.kernels, call))
            }
            (EndContext, Site::Enter) => self.with_state(|state| {
                self.close_passes(state);
                self.sampling.end(self.services);
                self.each_profiler(state, |profiler, _| profiler.release(self));
            }),
            _ => {}
        }
    }

    fn stop(&self, state: &mut State) {
        self.end_passes(state);
        self.each_profiler(state, |profiler, _| profiler.release(self));
        if self.services.session.plan.window.paused && !self.stuck.load(Ordering::Relaxed) {
            self.resting.store(true, Ordering::Relaxed);
        } else {
            state.claims = Claims::default();
            self.active.store(false, Ordering::Relaxed);
        }
    }

    fn with_state(&'static self, action: impl FnOnce(&mut State)) {
        if let Some(mut state) = self.mutex.take(self.time_to_wait()) {
            action(&mut state);
        }
    }

    /// How long another thread should wait for the launch that is in a pass.
    fn time_to_wait(&self) -> Duration {
        let left = lock(&self.in_pass).as_ref().map(|(_, due)| due.saturating_sub(monotonic_ns()));
        left.map_or(Duration::ZERO, Duration::from_nanos).max(LOCK_TIMEOUT)
    }

    fn each_profiler(
        &self,
        state: &mut State,
        mut action: impl FnMut(&mut ContextProfiler, &mut Results),
    ) {
        for profiler in state.profilers.values_mut().flatten() {
            action(profiler, &mut state.results);
        }
    }

    fn close_passes(&self, state: &mut State) {
        self.each_profiler(state, |profiler, results| profiler.barrier(self, results));
    }

    /// Closes every pass, and lets something else have the counters. It may wait for the GPU.
    fn let_go(&self, state: &mut State) {
        self.each_profiler(state, |profiler, results| {
            profiler.interrupt(self, results);
            profiler.release(self);
        });
    }

    /// Closes every pass and burst, and waits for the values of those that are complete.
    fn end_passes(&self, state: &mut State) {
        self.close_passes(state);
        self.each_profiler(state, |profiler, results| profiler.collect(self, results));
        if !self.captures.any() {
            self.sampling.end(self.services);
        }
    }

    /// Called before a kernel that CUPTI will replay, so that its record is never without times.
    fn note_replay(&self, correlation: u32) {
        let now = monotonic_ns();
        lock(&self.replayed_calls).entry(correlation).or_insert((now, now));
    }

    /// Ends that time, if the call was replayed. A kernel that faulted never ended, so it has none.
    fn end_replay(&self, call: ApiCallback<'_>, now: u64) {
        let correlation = call.correlation();
        if !lock(&self.replayed_calls).contains_key(&correlation) {
            return;
        }
        // The replay has waited for the GPU already, but a graph may have queued more since.
        let has_faulted =
            call.kernel_launch().is_some() && self.services.driver.synchronize().is_err();
        let mut calls = lock(&self.replayed_calls);
        if has_faulted {
            calls.remove(&correlation);
        } else {
            calls.entry(correlation).and_modify(|(_, end)| *end = now);
        }
    }

    /// Memory that kernels can reach and that is not the device's own, if the process has any.
    fn outside_memory(&self) -> Option<&str> {
        self.sharing.get().map(String::as_str).or(self.services.code.outside_memory())
    }

    /// Whether the run came from `warplens run`, as far as its plan tells. A front end has other flags.
    fn has_our_flags(&self) -> bool {
        matches!(self.plan.replay, Replay::Auto | Replay::Rotate)
    }

    /// Adds the way to get values for kernels that no pass can cover.
    fn suggest_quick(&self, finding: Finding) -> Finding {
        let step = if self.falls_back {
            "A few short bursts of samples stand in for passes; `--set quick` samples for longer."
        } else {
            "Sample them with `--set quick`, which stops no kernel and splits no graph."
        };
        if self.has_our_flags() { finding.first_try(step) } else { finding }
    }

    fn note_sharing(&self, reason: &str) {
        self.sharing.get_or_init(|| reason.to_owned());
    }

    fn report(&self, finding: Finding) {
        self.services.report(finding);
    }
}

impl State {
    /// A context's profiler, which is set up at its first selected launch.
    fn profiler(
        &mut self,
        counting: &Counting,
        context: Context,
        is_selected: bool,
    ) -> Option<(&mut ContextProfiler, &mut Results)> {
        let device = match self.profilers.get(&context) {
            Some(known) => known.as_ref().map(|profiler| profiler.device),
            None if is_selected => counting.services.cupti.device_of(context).ok(),
            None => None,
        };
        if let Some(device) = device {
            self.make_way(counting, context, device);
        }
        if is_selected {
            let number = self.profilers.len();
            self.profilers.entry(context).or_insert_with(|| {
                ContextProfiler::new(counting, context, number, &mut self.claims)
                    .map_err(|finding| counting.report(finding))
                    .ok()
            });
        }
        Some((self.profilers.get_mut(&context)?.as_mut()?, &mut self.results))
    }

    /// A GPU has one set of counters, so its other contexts let go of them.
    fn make_way(&mut self, counting: &Counting, context: Context, device: u32) {
        let others = self.profilers.iter_mut().filter(|(other, _)| **other != context);
        for profiler in
            others.filter_map(|(_, profiler)| profiler.as_mut()).filter(|it| it.device == device)
        {
            profiler.barrier(counting, &mut self.results);
            profiler.release(counting);
        }
    }
}
