//! Lending launches, and the GPU's counters, to `--source`.

use std::sync::atomic::Ordering;

use warplens_cuda::cupti::ApiCallback;
use warplens_spool::{Replay, Selection};

use super::{Counting, LOCK_TIMEOUT};

/// When every launch is measured, a kernel keeps this many before it lends any. So a short program,
/// whose rows may be added up, has them all.
const KEPT_LAUNCHES: u64 = 16;

impl Counting {
    /// Whether the counters can do without this launch, whose kernel they had `before` times: either
    /// `-c` is met, or there is no `-c` and a launch like it has a whole result.
    pub(crate) fn can_spare(&'static self, call: ApiCallback<'_>, before: u64) -> bool {
        if self.stuck.load(Ordering::Relaxed) {
            return false;
        }
        let Some(mut state) = self.mutex.take(LOCK_TIMEOUT) else { return false };
        if !self.active.load(Ordering::Relaxed) {
            return state.kernels.count_is_reached();
        }
        let Selection { count, kernel_id, .. } = &self.services.session.plan.selection;
        let takes_all = count.is_none_or(|it| it == Selection::EVERY) && kernel_id.is_none();
        // The runs of an application replay must measure the same launches.
        let is_rerun = matches!(self.plan.replay, Replay::Application { .. });
        if !takes_all || is_rerun || before < KEPT_LAUNCHES {
            return false;
        }
        let Some(launch) = call.kernel_launch() else { return false };
        let key = state.kernels.of_launch(self, &launch).key;
        let profiler = state.profilers.get(&call.context()).and_then(Option::as_ref);
        profiler.is_some_and(|profiler| profiler.has_result(key))
    }

    /// Lets go of the counters, and only follows launches from now on. It may wait for the GPU.
    /// Returns false if a launch is stuck in a pass.
    pub(crate) fn lend(&'static self) -> bool {
        if !self.is_lent.load(Ordering::Relaxed) {
            let Some(mut state) = self.mutex.take(LOCK_TIMEOUT) else { return false };
            self.let_go(&mut state);
            self.is_lent.store(true, Ordering::Relaxed);
        }
        true
    }

    /// Plans launches again. Nothing else of this process may hold the counters.
    pub(crate) fn take_back(&self) {
        self.is_lent.store(false, Ordering::Relaxed);
    }
}
