//! Turning CUPTI's records and callbacks on and off as the window opens and closes.
//!
//! CUPTI must hear the exit of every driver call whose entry it heard, or that thread keeps the
//! call's correlation for good. So a callback that was on stays on, and is only ignored, and a
//! call's records are switched off only once its callback is on.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::{HashMap, HashSet};
use warplens_causes::{CUPTI_FAILED, Finding};
use warplens_cuda::Cupti;
use warplens_cuda::cupti::{ActivityKind, Api, Defect, Site, Subscription, for_each_known};
use warplens_platform::host::monotonic_ns;
use warplens_spool::record::Burst;
use warplens_spool::{ApiCalls, Plan, Record};

use crate::calls::{CallKind, Calls};
use crate::lock;
use crate::session::Session;
use crate::spans::Spans;

/// A program that keeps allocating is not switched to and fro more often than this.
const ALLOCATIONS_LINGER_NS: u64 = 1_000_000_000;

pub(crate) struct Switch {
    session: &'static Session,
    cupti: &'static Cupti,
    calls: &'static Calls,
    subscription: Subscription,
    state: Mutex<State>,
    /// A bit for each kind of call that has watchers.
    watched: AtomicU32,
    /// When tracing was off, or being switched.
    off: Mutex<Spans>,
    /// The correlations of the calls under way that a burst must outlast.
    burst_holders: Mutex<HashSet<u32>>,
}

#[derive(Default)]
struct State {
    /// As [`Window::is_recording`](crate::window::Window::is_recording).
    recording: bool,
    on: bool,
    /// When a light run's open burst began.
    burst: Option<u64>,
    /// The kind of kernel record that each open pass of counters needs.
    passes: Vec<ActivityKind>,
    kernels: Option<ActivityKind>,
    allocations: bool,
    /// In a light run, the calls under way that allocate or free, and when the last one ended.
    allocating: u32,
    allocated: u64,
    /// How many features want the callbacks of each kind of call.
    watchers: HashMap<CallKind, u32>,
    watched_while_on: Vec<CallKind>,
    /// A bit for each kind whose callbacks are on.
    heard: u32,
}

impl Switch {
    pub(crate) fn new(
        session: &'static Session,
        cupti: &'static Cupti,
        calls: &'static Calls,
        subscription: Subscription,
    ) -> Self {
        let mut off = Spans::default();
        off.add(0, u64::MAX);
        let (off, (state, watched, burst_holders)) = (off.into(), Default::default());
        let switch =
            Self { session, cupti, calls, subscription, state, watched, off, burst_holders };
        switch.expect(subscription.watch_resources());
        // Contexts are made at start-up, often before recording begins.
        if !cupti.has(Defect::NoGreenContexts) {
            switch.report(switch.set(ActivityKind::Context, true).into_iter().collect());
        }
        switch
    }

    /// Brings CUPTI in line with the window, and returns whether that changed anything. A kind of
    /// record that fails is reported, and the rest go on.
    pub(crate) fn follow_window(&self) -> bool {
        let mut state = lock(&self.state);
        let time = monotonic_ns();
        let window = &self.session.window;
        let recording = window.is_recording(time);
        if std::mem::replace(&mut state.recording, recording) != recording {
            log::debug!("switching recording {}", if recording { "on" } else { "off" });
            self.session.journal.add(&Record::Recording { on: recording, time });
        }
        self.set_allocations(&mut state);
        let is_held = || state.on && !lock(&self.burst_holders).is_empty();
        if state.on == (recording && (window.is_open(time) || is_held())) {
            return false;
        }
        state.on = !state.on;
        self.set_allocations(&mut state);
        if self.session.plan.light {
            let is_open = state.on;
            self.mark_burst(&mut state, is_open, time);
        }
        if !state.on {
            lock(&self.off).add(time, u64::MAX);
            self.hear(&mut state, self.recorded_kinds());
        }
        let (kinds, on) = (state.watched_while_on.clone(), state.on);
        self.count_watchers(&mut state, &kinds, on);
        self.report([self.set_kernels(&mut state), self.set_others(state.on)].concat());
        if state.on {
            lock(&self.off).end_last(monotonic_ns());
        }
        true
    }

    /// Gives whether tracing is on. If it is, a light run's burst lasts until [`Self::release_burst`].
    pub(crate) fn hold_burst(&self, correlation: u32) -> bool {
        let (mut holders, now) = (lock(&self.burst_holders), monotonic_ns());
        let is_on = self.session.window.is_open(now) && !self.was_off(now, now);
        if is_on {
            holders.insert(correlation);
        }
        is_on
    }

    /// Undoes [`Self::hold_burst`]. A burst that is overdue ends at the next tick.
    pub(crate) fn release_burst(&self, correlation: u32) {
        lock(&self.burst_holders).remove(&correlation);
    }

    /// Follows a light run's call that allocates or frees. It gets its record between bursts too,
    /// since the memory in use follows from all of them.
    pub(crate) fn follow_allocation(&self, site: Site) {
        let mut state = lock(&self.state);
        let step = if site == Site::Enter { 1 } else { -1 };
        state.allocating = state.allocating.saturating_add_signed(step);
        state.allocated = monotonic_ns();
        self.set_allocations(&mut state);
    }

    /// Says when a light run's process ended, which is as far as its bursts may stand for it.
    pub(crate) fn mark_end(&self) {
        let time = monotonic_ns();
        self.mark_burst(&mut lock(&self.state), false, time);
        self.session.journal.add(&Record::Recording { on: false, time });
    }

    fn mark_burst(&self, state: &mut State, is_open: bool, time: u64) {
        log::debug!("a burst {}", if is_open { "begins" } else { "ends" });
        let ended = std::mem::replace(&mut state.burst, is_open.then_some(time));
        if let Some(start) = state.burst.or(ended) {
            let end = (!is_open).then_some(time);
            self.session.journal.add(&Record::Burst(Burst { detail: Burst::TRACE, start, end }));
        }
    }

    /// Whether tracing was off, or being switched, at any time in this span.
    pub(crate) fn was_off(&self, start: u64, end: u64) -> bool {
        lock(&self.off).overlap(start, end)
    }

    /// Asks for the callbacks of these calls, from now on.
    pub(crate) fn watch(&self, kinds: &[CallKind]) {
        self.count_watchers(&mut lock(&self.state), kinds, true);
    }

    /// Undoes one [`Self::watch`].
    pub(crate) fn unwatch(&self, kinds: &[CallKind]) {
        self.count_watchers(&mut lock(&self.state), kinds, false);
    }

    /// Whether any feature wants the callbacks of such calls now.
    pub(crate) fn is_watched(&self, kind: CallKind) -> bool {
        self.watched.load(Ordering::Relaxed) & bit(kind) != 0
    }

    /// Asks for callbacks that only a trace needs, which a paused program should not pay for.
    pub(crate) fn watch_for_trace(&self, kinds: &[CallKind]) {
        if !self.session.plan.window.paused && !self.session.plan.light {
            return self.watch(kinds);
        }
        let mut state = lock(&self.state);
        state.watched_while_on.extend(kinds);
        if state.on {
            self.count_watchers(&mut state, kinds, true);
        }
    }

    /// Traces kernels in this way while a pass is open. A result needs its kernel's record, so
    /// this holds even if kernels are not traced otherwise.
    pub(crate) fn open_pass(&self, kind: ActivityKind) {
        let mut state = lock(&self.state);
        state.passes.push(kind);
        self.report(self.set_kernels(&mut state));
    }

    /// Undoes one [`Self::open_pass`].
    pub(crate) fn close_pass(&self, kind: ActivityKind) {
        let mut state = lock(&self.state);
        if let Some(place) = state.passes.iter().position(|&open| open == kind) {
            state.passes.remove(place);
        }
        self.report(self.set_kernels(&mut state));
    }

    /// Whether kernels are traced between windows too, and the decoder must drop those records.
    /// Beside a PC sampler, CUPTI refuses to switch them on again.
    pub(crate) fn kernels_stay_on(&self) -> bool {
        self.session.plan.hotspots || self.cupti.has(Defect::UnsafeToSwitch)
    }

    pub(crate) fn records_kernels(&self) -> bool {
        lock(&self.state).kernels.is_some()
    }

    fn count_watchers(&self, state: &mut State, kinds: &[CallKind], on: bool) {
        for &kind in kinds {
            let count = state.watchers.entry(kind).or_default();
            *count = count.saturating_add_signed(if on { 1 } else { -1 });
        }
        let watched = state.watchers.iter().filter(|it| *it.1 > 0).map(|it| bit(*it.0)).sum();
        self.watched.store(watched, Ordering::Relaxed);
        self.hear(state, watched);
    }

    /// Switches on the callbacks of some kinds of call, for good.
    fn hear(&self, state: &mut State, kinds: u32) {
        let new = kinds & !state.heard;
        state.heard |= kinds;
        if new != 0 {
            let ids = self.calls.ids(Api::Driver, |kind| new & bit(kind) != 0);
            self.expect(for_each_known(ids, |id| self.subscription.watch(id)));
        }
    }

    /// A bit for each kind of call that has records.
    fn recorded_kinds(&self) -> u32 {
        match self.session.plan.trace.api {
            ApiCalls::None => 0,
            ApiCalls::Work => CallKind::WORK.iter().chain(CallKind::WAITS).copied().map(bit).sum(),
            ApiCalls::All => u32::MAX,
        }
    }

    /// While any kind of record is on, each launch costs 0.4 µs more, which a light run is spared.
    fn set_allocations(&self, state: &mut State) {
        let Plan { light, trace, .. } = self.session.plan;
        let is_busy =
            state.allocating > 0 || monotonic_ns() < state.allocated + ALLOCATIONS_LINGER_NS;
        let on = trace.allocations && state.recording && (!light || state.on || is_busy);
        if std::mem::replace(&mut state.allocations, on) != on {
            self.report(self.set(ActivityKind::Allocation, on).into_iter().collect());
        }
    }

    fn set_kernels(&self, state: &mut State) -> Vec<String> {
        let stays_on = state.kernels == Some(ActivityKind::Kernel) && self.kernels_stay_on();
        let traced = state.on && self.session.plan.trace.kernels || stays_on;
        let wanted = state.passes.last().copied().or(traced.then_some(ActivityKind::Kernel));
        let previous = std::mem::replace(&mut state.kernels, wanted);
        let mut errors = Vec::new();
        if previous != wanted {
            errors.extend(previous.and_then(|kind| self.set(kind, false)));
            errors.extend(wanted.and_then(|kind| self.set(kind, true)));
        }
        errors
    }

    fn set_others(&self, on: bool) -> Vec<String> {
        let (cupti, trace) = (self.cupti, self.session.plan.trace);
        let selected = |api| {
            let ids = self.calls.ids(api, CallKind::is_traced_by_default);
            trace.api == ApiCalls::Work
                && for_each_known(ids, |id| cupti.trace_call(api, id, on)).is_ok()
        };
        // Where CUPTI cannot select calls it traces them all, and the decoder drops the rest.
        let all_calls =
            |api| (ActivityKind::Calls(api), trace.api != ApiCalls::None && !selected(api));
        // It drops these copies too.
        let copies = trace.copies || trace.kernels && cupti.has(Defect::LeaksUntracedNodes);
        let kinds = [
            (ActivityKind::Copy, copies),
            (ActivityKind::PeerCopy, copies),
            (ActivityKind::Memset, copies),
            all_calls(Api::Runtime),
            all_calls(Api::Driver),
        ];
        let wanted = kinds.into_iter().filter(|&(_, wanted)| wanted);
        wanted.filter_map(|(kind, _)| self.set(kind, on)).collect()
    }

    /// Returns what went wrong, if anything did.
    fn set(&self, kind: ActivityKind, on: bool) -> Option<String> {
        self.cupti.trace(kind, on).err().map(|error| format!("{kind:?} records: {error}"))
    }

    fn expect(&self, result: warplens_cuda::Result<()>) {
        self.report(result.err().iter().map(ToString::to_string).collect());
    }

    fn report(&self, errors: Vec<String>) {
        if !errors.is_empty() {
            self.session.report(errors.into_iter().fold(CUPTI_FAILED.finding(), Finding::evidence));
        }
    }
}

fn bit(kind: CallKind) -> u32 {
    const { assert!((CallKind::Other as u32) < u32::BITS) };
    1 << kind as u32
}
