//! The launch calls under way. CUPTI 13.0 deadlocks if its PC sampler is stopped during one.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

/// A call takes longer only if its queue is full, or its code is being compiled.
const PATIENCE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(super) struct Launches(AtomicUsize);

impl Launches {
    pub(super) fn enter(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) fn exit(&self) {
        let _ = self.0.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |it| it.checked_sub(1));
    }

    /// Returns whether all have ended in time. The caller keeps new ones from entering.
    pub(super) fn wait_for_none(&self) -> bool {
        let (began, is_none) = (Instant::now(), || self.0.load(Ordering::SeqCst) == 0);
        while !is_none() && began.elapsed() < PATIENCE {
            thread::sleep(POLL);
        }
        is_none()
    }
}
