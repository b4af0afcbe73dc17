//! `--source`: counting the instructions of one launch of each kernel, and sampling those of others.
//!
//! To count, CUPTI patches whatever a context launches, so that launch runs alone and many times
//! slower. Patching, the PC sampler and a pass of counters each need the GPU to themselves, and
//! `turns` shares the launches out among them. Nothing runs twice.
//!
//! A thread holds the [`Patcher`] from a launch's entry to its exit, so that no other thread's
//! kernel comes between.

mod patcher;
mod turns;

use std::cell::RefCell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use warplens_causes::Finding;
use warplens_cuda::cubin::RuntimeCall;
use warplens_cuda::cupti::{ApiCallback, KernelLaunch};
use warplens_cuda::driver::Context;
use warplens_names::is_communication;
use warplens_spool::Plan;
use warplens_spool::instructions::InstructionCounts;

pub(super) use self::patcher::Patcher;
pub(super) use self::turns::Turns;
use self::turns::{Counts, Kernel, Quota, Turn};
use super::samplers::Target;
use super::{Hotspots, Selected, State};
use crate::code::CodeId;
use crate::counting::Counting;
use crate::lock;
use crate::timed_mutex::{TimedGuard, TimedMutex};

/// The thread that holds the patcher may be blocked on work that waits for this one.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// A patched kernel is slow, but is known to finish alone.
const LOCK_TIMEOUT_WHILE_PATCHED: Duration = Duration::from_secs(600);
/// No SM holds more.
const SM_THREADS: u64 = 2048;
const SM_BLOCKS: u64 = 32;

thread_local! {
    /// This thread's hold on the patcher, and the kernel that it has patched.
    static LAUNCHING: RefCell<Option<Launching>> = const { RefCell::new(None) };
}

pub(super) struct Launching {
    patcher: TimedGuard<Patcher>,
    patched: Option<CodeId>,
}

pub(super) struct Source {
    counting: Option<&'static Counting>,
    patcher: TimedMutex<Patcher>,
    is_patched: AtomicBool,
}

impl Source {
    pub(super) fn new(plan: &Plan, counting: Option<&'static Counting>) -> (Self, Turns) {
        let quota = match (counting, plan.selection.count) {
            (Some(_), _) => Quota::One,
            (None, Some(_)) => Quota::Taken,
            (None, None) => Quota::All,
        };
        let patcher = TimedMutex::new(Patcher::default());
        (Self { counting, patcher, is_patched: AtomicBool::new(false) }, Turns::new(quota))
    }

    /// Waits until no other thread is in a launch.
    pub(super) fn enter(&'static self) -> Option<Launching> {
        // A thread that is ending could not keep its hold until the call's exit.
        LAUNCHING.try_with(|_| ()).ok()?;
        let longer = || {
            let is_patched = self.is_patched.load(Ordering::Relaxed);
            self.patcher.take(if is_patched { LOCK_TIMEOUT_WHILE_PATCHED } else { Duration::ZERO })
        };
        let patcher = self.patcher.take(LOCK_TIMEOUT).or_else(longer)?;
        Some(Launching { patcher, patched: None })
    }

    /// Ends all counting, if it was done in a context that is ending.
    pub(super) fn end_context(&'static self, context: Context) {
        if let Some(mut patcher) = self.patcher.take(LOCK_TIMEOUT) {
            patcher.end_context(context);
        }
    }

    /// Gives a new window a whole budget, and the finding that still holds for it.
    pub(super) fn begin_window(&'static self) -> Option<Finding> {
        let mut patcher = self.patcher.take(LOCK_TIMEOUT)?;
        patcher.begin_window();
        patcher.refusal.clone()
    }
}

impl Launching {
    pub(super) fn hold_until_exit(self) {
        LAUNCHING.set(Some(self));
    }

    pub(super) fn of_this_thread() -> Option<Self> {
        LAUNCHING.try_with(RefCell::take).ok().flatten()
    }
}

impl Hotspots {
    /// Readies the GPU for what a selected launch is to give.
    pub(super) fn take_turn(
        &self,
        state: &mut State,
        call: ApiCallback<'_>,
        selected: Selected,
        launching: &mut Launching,
        may_wait: bool,
    ) {
        let (launch, patcher) = (call.kernel_launch(), &mut *launching.patcher);
        let name = launch.and_then(|launch| launch.name);
        let key = CodeId::of(launch.map(|launch| launch.function).zip(name));
        let (Some(source), Some(turns)) = (&self.source, &mut state.turns) else { return };
        let is_sampling = turns.current() == Turn::Sample;
        let first = source.counting.filter(|_| self.services.session.plan.counters_first);
        let is_free = |kernel: &Kernel| {
            first.is_none_or(|it| kernel.wants_launch() && it.can_spare(call, kernel.rested))
        };
        let mut turn = match turns.arrive(key, name, selected.is_taken) {
            _ if !selected.is_admitted && is_sampling => Turn::Rest,
            Some(kernel) if selected.is_admitted && is_free(kernel) => {
                if let (Counts::Due(_), Some(launch)) = (&kernel.counts, launch) {
                    kernel.counts = self.prospect(call, launch, selected.target, patcher, may_wait);
                }
                if kernel.counts == Counts::Due(None) { Turn::Count } else { turns.propose(key) }
            }
            _ if first.is_some() && selected.is_admitted => Turn::Rest,
            _ => return,
        };

        let before = turns.current();
        if !self.hand_over(source, state, selected.target, before, turn) {
            let why = "work was in flight that may have waited for later work";
            state.set_counts(key, turn, Counts::Due(Some(why)));
            state.counts.is_approximate |= !selected.is_admitted;
            turn = if before == Turn::Count { return } else { before };
        } else if turn == Turn::Count {
            state.samplers.stand_by(self.services, selected.target);
            let is_patched = patcher.begin(self.services, selected.target, || self.give_way(state));
            source.is_patched.store(is_patched, Ordering::Relaxed);
            launching.patched = is_patched.then_some(key);
            state.set_counts(key, turn, Counts::Never(None));
        }
        if let Some(turns) = &mut state.turns {
            turns.take(key, turn);
        }
    }

    /// Whether this launch of a kernel can be counted, a later one may be, or none can.
    fn prospect(
        &self,
        call: ApiCallback<'_>,
        launch: KernelLaunch<'_>,
        target: Target,
        patcher: &Patcher,
        may_wait: bool,
    ) -> Counts {
        let (driver, never) = (&self.services.driver, |why: &str| Counts::Never(Some(why.into())));
        let name = launch.name.map(CStr::to_string_lossy).unwrap_or_default();
        if patcher.refusal.is_some() || is_communication(&name) {
            return Counts::Never(None);
        }
        if let Some(limit) = patcher.limit(self.services) {
            return never(limit);
        }
        if may_wait {
            return Counts::Due(Some("may wait for later work, and was not seen to finish alone"));
        }
        let abilities = self.services.code.inspect(driver, launch.function, &name);
        if abilities.is_some_and(|it| it.runtime_call == Some(RuntimeCall::Launch)) {
            return never("can launch work from the GPU");
        }
        if driver.is_green(launch.stream) {
            return Counts::Due(Some("ran in a green context"));
        }
        // Patched code can need more registers, so that fewer blocks fit an SM. That harms only a
        // grid that needs more than one on each, and that may count on all of them being resident.
        let sms = driver.device(target.device).and_then(|it| it.sm_count()).map_or(0, u64::from);
        let resident = sms * (SM_THREADS / product(launch.block).max(1)).min(SM_BLOCKS);
        let cooperates = abilities.is_none_or(|it| it.polls)
            || call.function().to_bytes().starts_with(b"cuLaunchCooperative");
        if cooperates && (sms + 1..=resident).contains(&product(launch.grid)) {
            return never("its blocks may wait for each other, and patched they might not all fit");
        }
        Counts::Due(None)
    }

    /// Gives the GPU to whatever has the turn. Returns false if that would have to wait and cannot.
    fn hand_over(
        &self,
        source: &Source,
        state: &mut State,
        target: Target,
        before: Turn,
        turn: Turn,
    ) -> bool {
        let is_sampled = turn == Turn::Sample;
        if turn == before && turn != Turn::Count && !state.samplers.must_switch(target, is_sampled)
        {
            return true;
        }
        if !self.wait_for_gpu(state) {
            return false;
        }
        if turn != Turn::Rest && source.counting.is_some_and(|counting| !counting.lend()) {
            return false;
        }
        if turn == Turn::Count || turn == Turn::Rest && source.counting.is_some() {
            self.give_way(state);
        } else if state.samplers.must_switch(target, is_sampled) {
            self.switch(state, target, is_sampled);
        }
        if let (Turn::Rest, Some(counting)) = (turn, source.counting) {
            counting.take_back();
        }
        true
    }

    fn give_way(&self, state: &mut State) {
        self.collect(state, |samplers, sink| samplers.give_way(self.services, sink));
    }

    /// At a launch's exit, waits for its kernel if that was patched, and writes its counts.
    pub(super) fn end_turn(&self, call: ApiCallback<'_>, launching: &mut Launching) {
        let (Some(source), Some(key), Some(launch)) =
            (&self.source, launching.patched, call.kernel_launch())
        else {
            return;
        };
        let warps = product(launch.grid).saturating_mul(product(launch.block).div_ceil(32));
        let (symbol, give_way) =
            (launch.name.unwrap_or_default(), || self.give_way(&mut lock(&self.state)));
        let counted = launching.patcher.end(self.services, symbol, warps, give_way);
        source.is_patched.store(false, Ordering::Relaxed);
        let counts = match counted {
            _ if !call.succeeded() => Counts::Never(Some("its launch failed while patched".into())),
            Err(why) => Counts::Never(Some(why)),
            Ok((metrics, functions)) => {
                let journal = &self.services.session.journal;
                for ((cubin, symbol), values) in functions {
                    let (function, metrics) = (&*symbol.to_string_lossy(), metrics.clone());
                    let correlation = call.correlation();
                    let counts = InstructionCounts {
                        cubin: Some(cubin.into()),
                        function,
                        correlation,
                        metrics,
                        values,
                    };
                    lock(&self.tally).write_counts(journal, counts);
                }
                Counts::Done
            }
        };
        let mut state = lock(&self.state);
        state.set_counts(key, Turn::Count, counts);
        state.has_finished |= launching.patcher.is_stuck;
    }
}

impl State {
    /// Notes what became of a launch whose turn it was to be counted.
    fn set_counts(&mut self, key: CodeId, turn: Turn, counts: Counts) {
        let kernel = self.turns.as_mut().and_then(|turns| turns.kernel(key));
        if let Some(kernel) = kernel.filter(|_| turn == Turn::Count) {
            kernel.counts = counts;
        }
    }
}

fn product(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().fold(1, |all, size| all.saturating_mul(size.into()))
}
