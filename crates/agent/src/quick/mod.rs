//! `--set quick`: bursts of samples, which the store gives to the kernels that ran in them.
//!
//! A burst starts at a launch, or while the program waits for the GPU. A thread of ours stops it
//! when the image would be full or `pace` loses interest, and decodes it. Another follows at once
//! while the `backlog` has kernels that need it, and otherwise when the scheduler allows.

mod backlog;
mod pace;

use std::hash::{BuildHasher, Hash};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use foldhash::fast::FixedState;
use warplens_causes::COUNTERS_INVALID;
use warplens_cuda::cupti::{Activity, ApiCallback, Defect, Event, Site};
use warplens_cuda::driver::Context;
use warplens_platform::guest;
use warplens_platform::host::monotonic_ns;
use warplens_spool::Record;

use self::backlog::{Backlog, SHORTEST_INTERVAL_NS};
use self::pace::Pace;
use crate::burst_sampler::{self, BurstSampler};
use crate::bursts::Bursts;
use crate::calls::CallKind;
use crate::captures::Captures;
use crate::ending::Stage;
use crate::feature::Feature;
use crate::own_calls::{is_own, own};
use crate::sampled_gpus::SampledGpus;
use crate::selection::Selector;
use crate::services::Services;
use crate::{contain, ending, holds, lock};

/// What the images of all of a process's GPUs take together.
const IMAGE_BYTES: usize = 448 << 20;
/// A burst's pace is looked at after each so many samples.
const SAMPLES_A_LOOK: u64 = 2000;
const IDLE_LOOK: Duration = Duration::from_millis(20);
/// Decoding takes a core, not the program's time, so the scheduler is charged one part in this many.
const DECODING_DIVISOR: u64 = 8;
/// Past the first many samples in a window, a burst needs a backlog. Past the second there is none.
const ENOUGH_SAMPLES: usize = 250_000;
const MAX_SAMPLES: usize = 2_000_000;

pub(crate) struct Quick {
    services: &'static Services,
    selector: Selector,
    contexts: Mutex<SampledGpus>,
    /// Held while a burst is decoded, so a launch only tries for it.
    state: Mutex<State>,
    is_decoding: AtomicBool,
    /// Whether the next launch has a sampler to open, or a burst to start.
    any_waiting: AtomicBool,
    is_due: AtomicBool,
    /// Whether the window's first launch, which may be loading its code, has yet to return.
    is_in_first_launch: AtomicBool,
    captures: Captures,
    pace: Mutex<Pace>,
    backlog: Mutex<Backlog>,
    thread: OnceLock<Thread>,
}

struct State {
    gpus: Vec<BurstSampler>,
    interval: u64,
    phase: Phase,
    /// Its own, since `Services::bursts` shares out time that is added to the program's.
    scheduler: Bursts,
    /// Of this window.
    bursts: u32,
    samples: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Ready,
    Running { start: u64, next_look: u64, deadline: u64 },
    Stopped { start: u64 },
    Finished,
}

impl Feature for Quick {
    fn on(&self, event: &Event<'_>) {
        match *event {
            _ if is_own() => {}
            Event::ContextCreated { context, device } if self.selector.admits_device(device) => {
                self.change_contexts(|contexts| contexts.add_context(context, device));
            }
            Event::ContextEnding(context) => own(|| self.end_context(context)),
            Event::Call(call) => self.on_call(call),
            _ => {}
        }
    }

    fn amend(&self, activity: &mut Activity<'_>) -> bool {
        if let Activity::Kernel(kernel) = *activity {
            let (run, name) = (kernel.execution, kernel.name.map(|name| name.to_bytes()));
            let key = hash((name, kernel.grid, run.graph));
            lock(&self.backlog).add(key, run.start..run.end);
        }
        true
    }

    fn switched(&self) {
        lock(&self.pace).forget_waits();
        self.wake();
    }

    fn begin_window(&self) {
        let mut state = lock(&self.state);
        (state.scheduler, state.bursts, state.samples) = (Bursts::new(monotonic_ns()), 0, 0);
        *lock(&self.backlog) = Backlog::default();
        let has_sampler = |ordinal| state.gpus.iter().any(|gpu| gpu.ordinal == ordinal);
        self.change_contexts(|contexts| contexts.retry(has_sampler));
        self.is_due.store(true, SeqCst);
    }

    fn close_window(&self) {
        let mut state = lock(&self.state);
        if self.captures.any() {
            // Its last burst cannot be decoded in time, which is no fault of the sampler's.
            state.bursts = 0;
        } else {
            own(|| self.end_burst(&mut state));
        }
    }

    fn end_window(&self) {
        let Ok(mut state) = self.state.try_lock() else { return };
        if std::mem::take(&mut state.bursts) > 0 && state.samples == 0 {
            let seen = "sampling was switched on for kernels, and gave no sample";
            self.services.report(COUNTERS_INVALID.finding().evidence(seen));
        }
    }

    /// A signal leaves no time to decode.
    fn finish(&self) {
        let is_signalled = self.services.session.ending.stage() == Stage::Signalled;
        let state =
            if is_signalled { self.lock_unless_decoding() } else { Some(lock(&self.state)) };
        let Some(mut state) = state else { return };
        own(|| {
            if is_signalled {
                self.stop(&mut state);
                state.bursts = 0;
            } else {
                self.end_burst(&mut state);
            }
            state.gpus.clear();
            state.phase = Phase::Finished;
        });
    }
}

impl Quick {
    /// `None` unless the plan wants sampled counters from this process.
    pub(crate) fn start(services: &'static Services) -> Option<&'static Self> {
        if !services.session.plan.sampled_counters {
            return None;
        }
        let state = State {
            gpus: Vec::new(),
            interval: SHORTEST_INTERVAL_NS,
            phase: Phase::Ready,
            scheduler: Bursts::new(monotonic_ns()),
            bursts: 0,
            samples: 0,
        };
        let quick: &Self = Box::leak(Box::new(Self {
            services,
            selector: Selector::new(services.session)?,
            contexts: Mutex::default(),
            state: Mutex::new(state),
            is_decoding: AtomicBool::new(false),
            any_waiting: AtomicBool::new(false),
            is_due: AtomicBool::new(true),
            is_in_first_launch: AtomicBool::new(false),
            captures: Captures::default(),
            pace: Mutex::default(),
            backlog: Mutex::default(),
            thread: OnceLock::new(),
        }));
        use CallKind::{
            BeginCapture, EndCapture, GraphLaunch, KernelLaunch, Synchronize, Transfer,
        };
        let kinds = [KernelLaunch, GraphLaunch, Transfer, Synchronize, BeginCapture, EndCapture];
        services.switch.watch(&kinds);
        let serve = move || {
            while let Some(pause) = quick.step() {
                thread::park_timeout(pause);
            }
        };
        let thread = guest::spawn_thread(move || contain::<()>(|| own(serve))).ok()?;
        quick.thread.get_or_init(|| thread);
        Some(quick)
    }

    fn on_call(&self, call: ApiCallback<'_>) {
        use CallKind::{BeginCapture, GraphLaunch, KernelLaunch, Synchronize, Transfer};
        let kind = self.services.calls.kind(call);
        self.captures.follow(kind, call);
        match (kind, call.site()) {
            (KernelLaunch | GraphLaunch, Site::Enter) => {
                let kernel = call.kernel_launch().map(|it| (it.function, it.grid));
                let shape = hash((kernel, call.graph_launch().map(|it| it.graph)));
                if self.is_due.load(SeqCst) || self.any_waiting.load(SeqCst) {
                    holds::timed(self.services, || own(|| self.before_launch()));
                }
                lock(&self.pace).launch(shape);
            }
            (KernelLaunch | GraphLaunch, Site::Exit) => {
                self.is_in_first_launch.store(false, SeqCst)
            }
            (Synchronize | Transfer, Site::Enter) => lock(&self.pace).begin_wait(),
            (Synchronize | Transfer, Site::Exit) => lock(&self.pace).end_wait(),
            // Any use of a sampler could spoil a capture. So one waits for a burst that is being
            // decoded, and a burst that it stops is decoded after it.
            (BeginCapture, Site::Enter) => {
                holds::timed(self.services, || own(|| self.stop(&mut lock(&self.state))))
            }
            _ => {}
        }
    }

    fn change_contexts<T>(&self, change: impl FnOnce(&mut SampledGpus) -> T) -> T {
        let mut contexts = lock(&self.contexts);
        let result = change(&mut contexts);
        self.any_waiting.store(contexts.any_waiting(), SeqCst);
        result
    }

    fn end_context(&self, context: Context) {
        let Some(ordinal) = self.change_contexts(|it| it.end_context(context)) else { return };
        let mut state = lock(&self.state);
        self.end_burst(&mut state);
        state.gpus.retain(|gpu| gpu.ordinal != ordinal);
    }

    fn lock_unless_decoding(&self) -> Option<MutexGuard<'_, State>> {
        loop {
            match self.state.try_lock() {
                Ok(state) => return Some(state),
                Err(_) if self.is_decoding.load(SeqCst) || self.state.is_poisoned() => return None,
                Err(_) => thread::sleep(Duration::from_micros(100)),
            }
        }
    }

    fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    fn may_start(&self) -> bool {
        !self.captures.any() && self.services.session.window.is_open(monotonic_ns())
    }

    /// Starts a burst on the launching thread, so that it holds even a kernel that runs once.
    fn before_launch(&self) {
        let Some(mut state) = self.may_start().then(|| self.lock_unless_decoding()).flatten()
        else {
            return;
        };
        if state.phase != Phase::Ready || self.captures.any() {
            return;
        }
        for ordinal in self.change_contexts(SampledGpus::take_waiting) {
            match BurstSampler::claim(self.services, ordinal) {
                Ok(None) => {}
                Ok(Some(gpu)) => {
                    // The others make room for it.
                    state.gpus.iter_mut().for_each(BurstSampler::close);
                    state.gpus.push(gpu);
                    self.is_due.store(true, SeqCst);
                }
                Err(error) => self.services.session.report(error.finding()),
            }
        }
        if self.is_due.load(SeqCst) {
            self.is_in_first_launch.store(state.bursts == 0, SeqCst);
            self.begin_burst(&mut state);
        }
    }

    /// One turn of our thread. Gives the time until the next, if there is one.
    fn step(&self) -> Option<Duration> {
        let mut state = lock(&self.state);
        let now = monotonic_ns();
        match state.phase {
            Phase::Finished => return None,
            _ if self.captures.any() => {}
            Phase::Running { start, mut next_look, deadline } => {
                let mut goes_on = now < deadline && self.services.session.window.is_open(now);
                if now >= next_look {
                    goes_on &= lock(&self.pace).look() || self.is_in_first_launch.load(SeqCst);
                    next_look = now + SAMPLES_A_LOOK * state.interval;
                }
                if goes_on {
                    state.phase = Phase::Running { start, next_look, deadline };
                    return Some(Duration::from_nanos(next_look.min(deadline) - now));
                }
                self.end_burst(&mut state);
            }
            Phase::Stopped { .. } => self.end_burst(&mut state),
            Phase::Ready => {}
        }
        if self.may_start() && !state.gpus.is_empty() && self.prepare(&mut state) {
            // With everything queued already, there may be no launch to start at.
            if lock(&self.pace).is_waiting() {
                self.begin_burst(&mut state);
            }
        }
        Some(IDLE_LOOK)
    }

    /// Gets the samplers ready if a burst is due, and returns whether one is.
    fn prepare(&self, state: &mut State) -> bool {
        if self.is_due.load(SeqCst) {
            return true;
        }
        if state.samples >= MAX_SAMPLES {
            return false;
        }
        let (launches, is_waiting) = {
            let pace = lock(&self.pace);
            (pace.launches(), pace.is_waiting())
        };
        let guess = lock(&self.backlog).guess(monotonic_ns(), launches, is_waiting);
        // Such a CUPTI is never flushed, so its silence tells nothing.
        let guess = guess.filter(|_| !self.services.cupti.has(Defect::UnsafeToSwitch));
        let needed = lock(&self.backlog).interval();
        let is_allowed = state.scheduler.is_open(monotonic_ns(), true);
        let is_due = match state.samples {
            ENOUGH_SAMPLES.. => needed.is_some() || guess.is_some_and(|it| it != state.interval),
            _ => needed.is_some() || is_allowed || self.services.session.plan.all_detail,
        };
        if is_due {
            if let Some(interval) = guess.or(needed).filter(|&it| it != state.interval) {
                state.interval = interval;
                state.gpus.iter_mut().for_each(BurstSampler::close);
            }
            self.open(state);
            self.is_due.store(true, SeqCst);
        }
        is_due
    }

    /// Does something to each GPU, and gives up those where it fails.
    fn each_gpu(
        &self,
        state: &mut State,
        mut action: impl FnMut(&mut BurstSampler) -> warplens_counters::Result<()>,
    ) {
        let report = |error: warplens_counters::Error| self.services.report(error.finding());
        state.gpus.retain_mut(|gpu| action(gpu).map_err(report).is_ok());
    }

    fn open(&self, state: &mut State) {
        let (interval, gpus) = (state.interval, state.gpus.len());
        self.each_gpu(state, |gpu| gpu.open(interval, IMAGE_BYTES / gpus));
    }

    fn begin_burst(&self, state: &mut State) {
        self.is_due.store(false, SeqCst);
        self.open(state);
        let start = monotonic_ns();
        self.each_gpu(state, |gpu| gpu.set_running(true));
        let Some(samples) = state.gpus.iter().map(BurstSampler::burst_samples).min() else {
            return;
        };
        if state.bursts == 0 {
            ending::hook_counters();
        }
        state.bursts += 1;
        let next_look = monotonic_ns() + SAMPLES_A_LOOK * state.interval;
        state.phase =
            Phase::Running { start, next_look, deadline: start + samples * state.interval };
        lock(&self.pace).look();
        lock(&self.backlog).begin_burst(start, state.interval);
        self.wake();
    }

    fn stop(&self, state: &mut State) {
        let Phase::Running { start, deadline, .. } = state.phase else { return };
        let end = monotonic_ns();
        self.each_gpu(state, |gpu| gpu.set_running(false));
        state.phase = Phase::Stopped { start };
        // After a late stop, the image may have no room for the rest.
        lock(&self.backlog).end_burst(end.min(deadline));
        burst_sampler::mark(self.services, start, end);
    }

    /// Stops any burst, and writes its samples.
    fn end_burst(&self, state: &mut State) {
        self.stop(state);
        let Phase::Stopped { start } = state.phase else { return };
        self.is_decoding.store(true, SeqCst);
        let (began, mut samples) = (monotonic_ns(), 0);
        self.each_gpu(state, |gpu| {
            if let Some(burst) = gpu.read(start)? {
                samples += burst.ends.len();
                self.services.session.journal.add(&Record::SampleBurst(burst));
            }
            Ok(())
        });
        let took = monotonic_ns() - began;
        log::debug!("{samples} samples of {} ns took {took} ns to read", state.interval);
        state.scheduler.charge(took / DECODING_DIVISOR);
        state.samples += samples;
        state.phase = Phase::Ready;
        self.is_decoding.store(false, SeqCst);
    }
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
