//! Keeping copies apart from a replay.
//!
//! A replay puts device memory back as it was, and could undo another thread's copy that landed
//! meanwhile. And while kernels are traced, CUPTI 13.0 corrupts the heap if it replays the first
//! kernel after a copy within the GPU. It did not once a kernel had run outside a pass in between.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::lock;

#[derive(Default)]
pub(super) struct Copies {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    under_way: usize,
    are_barred: bool,
    on_device: OnDevice,
}

/// When the process last copied from a GPU to a GPU.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum OnDevice {
    #[default]
    Never,
    Earlier,
    /// No kernel has run outside a pass since.
    Last,
}

impl Copies {
    /// A call that copies is entered. It is held for a replay, but not for ever, since the kernel
    /// may be waiting for it.
    pub(super) fn begin(&self, timeout: Duration) {
        let waited =
            self.changed.wait_timeout_while(lock(&self.state), timeout, |it| it.are_barred);
        waited.unwrap_or_else(PoisonError::into_inner).0.under_way += 1;
    }

    pub(super) fn end(&self) {
        let mut state = lock(&self.state);
        state.under_way = state.under_way.saturating_sub(1);
        if state.are_barred {
            self.changed.notify_all();
        }
    }

    /// Holds new copies back until [`Self::allow`], and returns whether the others ended in time.
    pub(super) fn bar(&self, timeout: Duration) -> bool {
        let mut state = lock(&self.state);
        state.are_barred = true;
        let waited = self.changed.wait_timeout_while(state, timeout, |it| it.under_way > 0);
        waited.unwrap_or_else(PoisonError::into_inner).0.under_way == 0
    }

    pub(super) fn note_on_device(&self) {
        lock(&self.state).on_device = OnDevice::Last;
    }

    /// A kernel has been launched outside any pass.
    pub(super) fn note_plain_launch(&self) {
        let on_device = &mut lock(&self.state).on_device;
        if *on_device == OnDevice::Last {
            *on_device = OnDevice::Earlier;
        }
    }

    pub(super) fn on_device(&self) -> OnDevice {
        lock(&self.state).on_device
    }

    pub(super) fn allow(&self) {
        if std::mem::take(&mut lock(&self.state).are_barred) {
            self.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    #[test]
    fn a_replay_waits_for_a_copy_and_the_next_copy_for_the_replay() {
        let copies = Copies::default();
        copies.begin(LONG);
        assert!(!copies.bar(Duration::ZERO));
        thread::scope(|scope| {
            let next = scope.spawn(|| copies.begin(LONG));
            scope.spawn(|| copies.end());
            assert!(copies.bar(LONG) && !next.is_finished());
            copies.allow();
        });
        assert_eq!(lock(&copies.state).under_way, 1);
    }
}
