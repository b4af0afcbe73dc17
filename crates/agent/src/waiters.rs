//! Work that may be waiting for something that the program has yet to do.
//!
//! A pass of counters blocks the launching thread until the GPU is idle, and so does an exact
//! switch of the PC sampler. If a kernel in flight spins on a flag that a later launch sets, that
//! is a deadlock. So nothing blocks while a *waiter* is in flight: a kernel whose code polls memory
//! or is unknown, a communication kernel, a host function, a wait for a value, or a graph with any
//! of those.
//!
//! Most code that polls waits only for its own blocks, so each kernel and graph gets one *trial*.
//! It is launched on an idle GPU, and its thread is held for a moment. If it finishes with no help,
//! it is *cleared*, and is a waiter no more. Otherwise it may have been waiting for that very
//! thread, and `holds` is told, so that the launch's time is not believed.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use warplens_cuda::Driver;
use warplens_cuda::cupti::ApiCallback;
use warplens_cuda::driver::{Context, Fence, Stream};
use warplens_platform::host::monotonic_ns;

use crate::captures::Captures;
use crate::code::CodeId;
use crate::holds;
use crate::sharing::has_peers;

/// The longest that a thread is held for one waiter, and so the most that a real wait grows by.
const HOLD: Duration = Duration::from_millis(40);
/// A collective waits for other ranks, which holding this one does not keep back.
const HOLD_FOR_PEERS: Duration = Duration::from_secs(2);
/// After this many holds in a row that were in vain, nothing is held for that code again.
const MAX_VAIN_HOLDS: u32 = 3;
const POLL: Duration = Duration::from_micros(50);
/// Finished waiters are looked for whenever there are a multiple of this many.
const PRUNE_EVERY: usize = 256;

/// A call that may queue a waiter.
pub(crate) struct Waiter {
    /// What a finding calls it.
    pub(crate) name: Arc<str>,
    pub(crate) stream: Stream,
    /// What a trial would clear. Empty for work that is made to wait, and is never cleared.
    pub(crate) code: Vec<CodeId>,
    pub(crate) communicates: bool,
    /// Whether it can run a function of the program's on another thread.
    pub(crate) calls_host: bool,
}

impl Waiter {
    /// `Some` for a call that holds a stream up until the host, or a value in memory, lets it go on.
    pub(crate) fn gate(call: ApiCallback<'_>) -> Option<Self> {
        let (stream, name) = (call.gated_stream()?, call.function().to_string_lossy().into());
        Some(Self { name, stream, code: Vec::new(), communicates: false, calls_host: true })
    }
}

struct InFlight {
    waiter: Waiter,
    correlation: u32,
    /// Without one, there is no telling when it ends.
    fence: Option<Fence>,
    is_on_trial: bool,
    was_held_for: bool,
    /// The holds that it outlasted on trial. If it passes, they did not lengthen it.
    outlasted: Vec<Range<u64>>,
}

impl InFlight {
    fn is_over(&self) -> bool {
        self.fence.as_ref().is_some_and(Fence::is_passed)
    }

    fn waits_for_peers(&self) -> bool {
        self.waiter.communicates && has_peers()
    }

    fn outlast(&mut self, hold: Range<u64>) {
        self.outlasted.push(hold);
        if !self.is_on_trial {
            self.end_trial();
        }
    }

    fn end_trial(&mut self) {
        self.is_on_trial = false;
        self.outlasted.drain(..).for_each(|hold| holds::note_outlasted(self.correlation, hold));
    }
}

/// The waiters of a process. During a capture, nothing may ask whether one has finished.
#[derive(Default)]
pub(crate) struct Waiters {
    in_flight: VecDeque<InFlight>,
    tried: HashSet<CodeId>,
    cleared: HashSet<CodeId>,
    vain_holds: HashMap<Arc<str>, u32>,
}

impl Waiters {
    pub(crate) fn is_cleared(&self, code: CodeId) -> bool {
        self.cleared.contains(&code)
    }

    /// Whether a trial has outlasted its hold, and goes on.
    pub(crate) fn any_on_trial(&self) -> bool {
        // A trial begins with nothing else in flight.
        self.in_flight.front().is_some_and(|it| it.is_on_trial)
    }

    /// The name of a waiter that is still in flight, if there is one.
    pub(crate) fn unfinished(&mut self) -> Option<Arc<str>> {
        while self.in_flight.front().is_some_and(InFlight::is_over) {
            if let Some(over) = self.in_flight.pop_front().filter(|it| it.is_on_trial) {
                self.cleared.extend(over.waiter.code);
            }
        }
        self.in_flight.front().map(|it| Arc::clone(&it.waiter.name))
    }

    /// The same, after holding this thread for the latest waiter, unless that was done before.
    pub(crate) fn unfinished_after_hold(&mut self) -> Option<Arc<str>> {
        if let Some(latest) = self.in_flight.back_mut().filter(|it| !it.was_held_for) {
            latest.was_held_for = true;
            let limit = if latest.waits_for_peers() { HOLD_FOR_PEERS } else { HOLD };
            let vain = self.vain_holds.entry(Arc::clone(&latest.waiter.name)).or_default();
            let (start, may_hold) = (monotonic_ns(), *vain < MAX_VAIN_HOLDS);
            let due = start + limit.as_nanos() as u64;
            while may_hold && !latest.is_over() && monotonic_ns() < due {
                thread::sleep(POLL);
            }
            *vain = if latest.is_over() { 0 } else { vain.saturating_add(1) };
            if may_hold && *vain > 0 {
                let hold = start..monotonic_ns();
                let all = self.in_flight.iter_mut();
                all.filter(|it| !it.waits_for_peers()).for_each(|it| it.outlast(hold.clone()));
            }
        }
        self.unfinished()
    }

    /// Readies the GPU for the trial of a waiter that is about to be launched, if it is due one.
    pub(crate) fn begin_trial(&mut self, driver: &Driver, waiter: &Waiter) -> bool {
        let is_due = waiter.code.first().is_some_and(|code| !self.tried.contains(code));
        is_due && self.unfinished_after_hold().is_none() && driver.synchronize().is_ok()
    }

    /// Follows a waiter that has just been queued.
    pub(crate) fn add(
        &mut self,
        driver: &'static Driver,
        waiter: Waiter,
        correlation: u32,
        is_on_trial: bool,
        captures: &Captures,
    ) {
        let fence = if captures.any() {
            if driver.is_capturing(waiter.stream) {
                return;
            }
            driver.fence(waiter.stream)
        } else if waiter.calls_host {
            // The host function may have run already, and had its stream destroyed.
            driver.context_fence().or_else(|_| driver.fence(waiter.stream))
        } else {
            driver.fence(waiter.stream)
        };
        let fence = fence.ok();
        if is_on_trial {
            self.tried.extend(waiter.code.first());
        }
        self.in_flight.push_back(InFlight {
            waiter,
            correlation,
            fence,
            is_on_trial,
            was_held_for: false,
            outlasted: Vec::new(),
        });
    }

    /// Holds this thread for the trial that was just added.
    ///
    /// A long kernel stays on trial until it ends, unless the host or another process could
    /// release it through shared memory, where we would not see that.
    pub(crate) fn hold_for_trial(&mut self, has_shared_memory: bool) {
        let unfinished = self.unfinished_after_hold();
        log::debug!("the trial {}", if unfinished.is_some() { "goes on" } else { "is passed" });
        if has_shared_memory {
            self.note_work(None);
        }
    }

    /// Fails a trial that this work could help, as any can that is not behind it in its stream.
    pub(crate) fn note_work(&mut self, stream: Option<Stream>) {
        if self.any_on_trial() {
            self.unfinished();
            if self.in_flight.front().is_some_and(|it| Some(it.waiter.stream) != stream) {
                self.end_trial();
            }
        }
    }

    /// Fails a trial that goes on, without asking the driver anything.
    pub(crate) fn end_trial(&mut self) {
        if let Some(in_flight) = self.in_flight.front_mut() {
            in_flight.end_trial();
        }
    }

    /// Keeps the list short where nobody asks about it.
    pub(crate) fn prune(&mut self) {
        if self.in_flight.len() % PRUNE_EVERY == PRUNE_EVERY - 1 {
            self.unfinished();
            self.in_flight.retain(|it| it.is_on_trial || !it.is_over());
        }
    }

    /// Forgets the waiters of a context that is being destroyed, and their events with it.
    pub(crate) fn forget(&mut self, context: Context) {
        self.in_flight.retain_mut(|it| {
            std::mem::forget(it.fence.take_if(|fence| fence.context() == context));
            it.fence.is_some()
        });
    }
}
