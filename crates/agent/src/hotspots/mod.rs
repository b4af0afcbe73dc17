//! `--hotspots`: sampling the instructions that warps wait at.
//!
//! Samples name their function but not their launch. So `-k` is applied to the samples, and the
//! other filters switch sampling on and off between launches. `--source` adds counts of the same
//! instructions, and decides itself which launches are sampled.

mod launches;
mod samplers;
mod source;
mod tally;

use std::cell::RefCell;
use std::ffi::{CStr, CString};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use foldhash::HashMap;
use warplens_causes::{HOTSPOTS_INCOMPLETE, Severity};
use warplens_cuda::cupti::{ApiCallback, Event, PcSample, Site};
use warplens_names::is_communication;
use warplens_platform::guest;
use warplens_platform::host::monotonic_ns;
use warplens_spool::{Plan, Selection};

use self::launches::Launches;
use self::samplers::{Samplers, Sink, Target};
use self::source::{Launching, Source, Turns};
use self::tally::Tally;
use crate::calls::CallKind;
use crate::captures::Captures;
use crate::code::CodeId;
use crate::counting::Counting;
use crate::feature::Feature;
use crate::own_calls::{is_own, own};
use crate::selection::Selector;
use crate::services::Services;
use crate::waiters::{Waiter, Waiters};
use crate::{contain, ending, holds, lock};

/// CUPTI's own thread empties the hardware's buffer every 100 ms.
const READ_PERIOD: Duration = Duration::from_millis(200);
/// Counts wait this long for each that was last written, which bounds the spool's growth.
const WAIT_NS_A_COUNT: u64 = 100_000;

thread_local! {
    /// The waiter that this thread's call is queuing, and whether it is on trial.
    static QUEUING: RefCell<Option<(Waiter, bool)>> = const { RefCell::new(None) };
}

pub(crate) struct Hotspots {
    services: &'static Services,
    selector: Selector,
    /// Whether a filter chooses among launches of one kernel, so that sampling goes on and off.
    has_edges: bool,
    captures: Captures,
    /// Taken in callbacks during which the driver holds locks, so never held across a CUDA call.
    tally: Mutex<Tally>,
    state: Mutex<State>,
    launches: Launches,
    source: Option<Source>,
}

#[derive(Default)]
struct State {
    samplers: Samplers,
    waiters: Waiters,
    /// How many threads are queuing a waiter that is not yet among those.
    queuing: usize,
    /// Whether `-k` selects each kernel.
    names: HashMap<CString, bool>,
    /// Whether each kernel's code polls memory or is unknown.
    polls: HashMap<CodeId, bool>,
    /// Under `--source`.
    turns: Option<Turns>,
    counts: Counts,
    next_write: u64,
    has_finished: bool,
}

/// What the filters make of a launch on a selected GPU.
#[derive(Clone, Copy)]
struct Selected {
    target: Target,
    /// Whether it is inside the window and the ranges.
    is_admitted: bool,
    /// Whether `-s` and `-c` take it too.
    is_taken: bool,
}

/// What one window has seen.
#[derive(Default)]
struct Counts {
    launches: u64,
    matched: u64,
    samples: u64,
    /// Whether a switch came late.
    is_approximate: bool,
}

impl Feature for Hotspots {
    fn on(&'static self, event: &Event<'_>) {
        match *event {
            Event::ModuleLoaded(cubin)
                if !lock(&self.tally).add_code(self.services.cupti, cubin) =>
            {
                self.doubt("there was too much code with line information to keep it all".into());
            }
            _ if is_own() => {}
            Event::Call(call) => holds::timed(self.services, || own(|| self.on_call(call))),
            Event::ContextEnding(context) => own(|| {
                self.source.iter().for_each(|source| source.end_context(context));
                let mut state = lock(&self.state);
                state.waiters.forget(context);
                self.launches.wait_for_none();
                self.collect(&mut state, |samplers, sink| {
                    samplers.end(self.services, |it| it == context, sink)
                });
            }),
            _ => {}
        }
    }

    fn begin_window(&'static self) {
        if let Some(finding) = self.source.as_ref().and_then(Source::begin_window) {
            self.services.report(finding);
        }
        for finding in lock(&self.state).samplers.refusals() {
            self.services.report(finding.clone());
        }
    }

    /// Writes what is left of a window, and keeps the samplers for the next.
    fn end_window(&self) {
        let mut state = lock(&self.state);
        own(|| {
            if !state.has_finished && !self.captures.any() && self.is_free_to_wait(&mut state) {
                self.collect(&mut state, |samplers, sink| samplers.stop(self.services, sink));
            }
        });
        self.judge(&mut state);
    }

    fn finish(&self) {
        let mut state = lock(&self.state);
        self.launches.wait_for_none();
        own(|| {
            self.collect(&mut state, |samplers, sink| samplers.end(self.services, |_| true, sink))
        });
        self.judge(&mut state);
        state.has_finished = true;
    }
}

impl Hotspots {
    /// `None` unless the plan wants hot spots from this process.
    pub(crate) fn start(
        services: &'static Services,
        counting: Option<&'static Counting>,
    ) -> Option<&'static Self> {
        use CallKind::*;
        let plan = &services.session.plan;
        if !plan.hotspots {
            return None;
        }
        let (source, turns) = plan.source.then(|| Source::new(plan, counting)).unzip();
        let hotspots: &Self = Box::leak(Box::new(Self {
            services,
            selector: Selector::new(services.session)?,
            has_edges: plan.source || has_edges(plan),
            captures: Captures::default(),
            tally: Mutex::new(Tally::new(plan.source)),
            state: Mutex::new(State { turns, ..State::default() }),
            launches: Launches::default(),
            source,
        }));
        services.switch.watch(&[KernelLaunch, GraphLaunch, Gate, BeginCapture, EndCapture]);
        let read = move || loop {
            thread::sleep(READ_PERIOD);
            let mut state = lock(&hotspots.state);
            hotspots.collect(&mut state, |samplers, sink| samplers.read(services, sink));
            if monotonic_ns() >= state.next_write {
                let written = lock(&hotspots.tally).write(&services.session.journal);
                state.next_write = monotonic_ns() + written as u64 * WAIT_NS_A_COUNT;
            }
        };
        guest::spawn_thread(move || contain::<()>(|| own(read))).ok()?;
        Some(hotspots)
    }

    fn judge(&self, state: &mut State) {
        let Counts { launches, matched, samples, is_approximate } =
            std::mem::take(&mut state.counts);
        let session = self.services.session;
        lock(&self.tally).write(&session.journal);
        let was_sampled = launches > 0 && state.turns.as_ref().is_none_or(Turns::any_sampled);
        for finding in state.turns.iter_mut().flat_map(Turns::judge) {
            session.report(finding);
        }
        if launches > 0 && matched <= session.plan.selection.skip {
            session.report(self.selector.explain_no_match(launches, matched));
        } else if was_sampled && samples == 0 && state.samplers.refusals().next().is_none() {
            self.doubt("no sample fell in a selected kernel, which may be too short".into());
        }
        if is_approximate {
            let seen = "sampling could not be switched while work may have waited for later work, so \
                        some selected launches can lack samples, and others have them";
            self.services
                .report(HOTSPOTS_INCOMPLETE.finding().severity(Severity::Note).evidence(seen));
        }
        let dropped = state.samplers.take_dropped();
        if dropped * 100 > samples {
            self.doubt(format!("the GPU dropped {dropped} samples, and gave {samples}"));
        }
    }

    fn on_call(&'static self, call: ApiCallback<'_>) {
        use CallKind::*;
        let kind = self.services.calls.kind(call);
        self.captures.follow(kind, call);
        match (kind, call.site()) {
            (KernelLaunch | GraphLaunch | Gate, Site::Enter) => {
                let mut launching = self.source.as_ref().and_then(Source::enter);
                let state = &mut *lock(&self.state);
                self.launching(state, call, launching.as_mut());
                self.launches.enter();
                if let Some(launching) = launching {
                    launching.hold_until_exit();
                }
            }
            (KernelLaunch | GraphLaunch | Gate, Site::Exit) => {
                self.launches.exit();
                let mut launching = Launching::of_this_thread();
                if let Some(launching) = &mut launching {
                    self.end_turn(call, launching);
                }
                let queued = QUEUING.try_with(RefCell::take).ok().flatten();
                let Some((waiter, is_on_trial)) = queued else { return };
                let State { waiters, queuing, .. } = &mut *lock(&self.state);
                *queuing -= 1;
                if call.succeeded() {
                    waiters.add(
                        &self.services.driver,
                        waiter,
                        call.correlation(),
                        is_on_trial,
                        &self.captures,
                    );
                    if is_on_trial && !self.captures.any() {
                        waiters.hold_for_trial(true);
                    }
                    waiters.end_trial();
                }
            }
            (BeginCapture, Site::Enter) => {
                // A switch or a patched launch that is under way must finish first.
                let _launching = self.source.as_ref().and_then(Source::enter);
                drop(lock(&self.state));
            }
            _ => {}
        }
    }

    fn launching(
        &self,
        state: &mut State,
        call: ApiCallback<'_>,
        launching: Option<&mut Launching>,
    ) {
        if state.has_finished {
            return;
        }
        let waiter = self.waiter(state, call);
        let mut is_on_trial = false;
        // Waiting for the context would break a capture.
        if !self.captures.any() {
            match (self.select(state, call), launching) {
                (Some(selected), Some(launching)) => {
                    self.take_turn(state, call, selected, launching, waiter.is_some())
                }
                (Some(selected), None) if self.source.is_none() => self.follow(state, selected),
                _ => {}
            }
            state.waiters.prune();
            is_on_trial = self.services.session.window.is_open(monotonic_ns())
                && state.queuing == 0
                && waiter
                    .as_ref()
                    .is_some_and(|it| state.waiters.begin_trial(&self.services.driver, it));
        }
        if let Some(waiter) = waiter
            && QUEUING.try_with(|queuing| queuing.replace(Some((waiter, is_on_trial)))).is_ok()
        {
            state.queuing += 1;
        }
    }

    /// What this call queues, if that may wait for later work.
    fn waiter(&self, state: &mut State, call: ApiCallback<'_>) -> Option<Waiter> {
        let Services { code, driver, cupti, .. } = self.services;
        let (name, id, stream) = if let Some(launch) = call.kernel_launch() {
            let name = launch.name?.to_string_lossy();
            let id = CodeId::of(&name);
            let polls = || code.inspect(driver, launch.function, &name).is_none_or(|it| it.polls);
            if !*state.polls.entry(id).or_insert_with(polls) && !is_communication(&name) {
                return None;
            }
            (name, id, launch.stream)
        } else if let Some(launch) = call.graph_launch() {
            ("a CUDA graph".into(), CodeId::of(cupti.graph_id(launch.graph).ok()), launch.stream)
        } else {
            return Waiter::gate(call);
        };
        let communicates = is_communication(&name);
        let code = if communicates { Vec::new() } else { vec![id] };
        (!state.waiters.is_cleared(id)).then(|| Waiter {
            name: name.into(),
            stream,
            code,
            communicates,
            calls_host: call.graph_launch().is_some(),
        })
    }

    /// Counts a launch against the filters. `None` for one that changes nothing.
    fn select(&self, state: &mut State, call: ApiCallback<'_>) -> Option<Selected> {
        let target = call.gated_stream().is_none().then(|| self.target(call))??;
        state.counts.launches += 1;
        let name = call.kernel_launch().and_then(|launch| launch.name);
        let is_named = name.is_none_or(|name| self.admits(&mut state.names, name));
        if self.has_edges && !is_named {
            return None;
        }
        let is_admitted = self.selector.admits_now(None);
        let is_taken =
            is_admitted && self.services.session.plan.selection.takes(state.counts.matched);
        state.counts.matched += u64::from(is_admitted && is_named);
        Some(Selected { target, is_admitted, is_taken })
    }

    /// Has sampling on for just the launches that are taken.
    fn follow(&self, state: &mut State, Selected { target, is_taken, .. }: Selected) {
        if !state.samplers.must_switch(target, is_taken) {
            return;
        }
        if self.wait_for_gpu(state) {
            self.switch(state, target, is_taken);
        } else {
            state.counts.is_approximate = true;
        }
    }

    /// Returns false, at once, if the wait might never end.
    fn wait_for_gpu(&self, state: &mut State) -> bool {
        self.is_free_to_wait(state) && self.services.driver.synchronize().is_ok()
    }

    /// Whether waiting for the GPU, and switching the sampler, is sure to end.
    fn is_free_to_wait(&self, state: &mut State) -> bool {
        state.queuing == 0
            && state.waiters.unfinished_after_hold().is_none()
            && self.launches.wait_for_none()
    }

    fn switch(&self, state: &mut State, target: Target, on: bool) {
        self.collect(state, |samplers, sink| samplers.switch(self.services, target, on, sink));
        ending::hook_counters();
    }

    /// The GPU of a launch and the context whose sampler sees it, if that GPU is selected.
    fn target(&self, call: ApiCallback<'_>) -> Option<Target> {
        let Services { driver, cupti, .. } = self.services;
        let mut context = call.context();
        let device = cupti.device_of(context).ok().filter(|&it| self.selector.admits_device(it))?;
        if call.stream_of_work().is_some_and(|stream| driver.is_green(stream)) {
            // A green context keeps its primary context alive.
            context = driver.device(device).ok()?.open().ok()?.context();
        }
        Some(Target { device, context })
    }

    fn admits(&self, names: &mut HashMap<CString, bool>, name: &CStr) -> bool {
        names.get(name).copied().unwrap_or_else(|| {
            let admitted = self.selector.admits_name(&name.to_string_lossy());
            *names.entry(name.to_owned()).or_insert(admitted)
        })
    }

    /// Does something with the samplers, and adds up the samples of selected kernels that it gives.
    fn collect(&self, state: &mut State, action: impl FnOnce(&mut Samplers, &mut Sink<'_>)) {
        let State { samplers, names, counts, turns, .. } = state;
        action(samplers, &mut |sample: PcSample<'_>| {
            if self.admits(names, sample.function)
                && turns.as_mut().is_none_or(|turns| turns.keeps(sample.function))
            {
                counts.samples += u64::from(sample.count);
                lock(&self.tally).add(sample);
            }
        });
    }

    fn doubt(&self, seen: String) {
        self.services.report(HOTSPOTS_INCOMPLETE.finding().evidence(seen));
    }
}

fn has_edges(plan: &Plan) -> bool {
    Selection { kernels: Vec::new(), ..plan.selection.clone() }.picks_launches()
        || plan.window != Default::default()
        || plan.capture != Default::default()
}
