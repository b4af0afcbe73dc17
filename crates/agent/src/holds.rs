//! The times in which we keep a thread of the program waiting, which must not pass for its own.
//!
//! Setting a sampler up takes half a second, and a waiter's trial 40 ms. Such a *hold* lengthens
//! the call that it is in, and leaves the GPU idle. It also lengthens a kernel that is waiting for
//! what the thread does next.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use warplens_cuda::cupti::Execution;
use warplens_platform::host::monotonic_ns;
use warplens_spool::Record;
use warplens_spool::record::Burst;

use crate::lock;
use crate::services::Services;

/// A callback can lose less than this to the scheduler.
const SHORTEST_HOLD_NS: u64 = 20_000_000;
/// A kernel that had run for less when a hold ended was more likely queued than waiting.
const LEAST_LENGTHENING_NS: u64 = 4_000_000;

/// The holds that a launch outlasted, by its correlation id.
static OUTLASTED: Mutex<BTreeMap<u32, Vec<Range<u64>>>> = Mutex::new(BTreeMap::new());
/// Spares a plain trace the lock.
static ANY_OUTLASTED: AtomicBool = AtomicBool::new(false);

/// Runs a callback that may block, and records a hold if it did.
pub(crate) fn timed<T>(services: &Services, callback: impl FnOnce() -> T) -> T {
    let start = monotonic_ns();
    let result = callback();
    let end = monotonic_ns();
    if end - start >= SHORTEST_HOLD_NS {
        let hold = Burst { detail: Burst::HOLD, start, end: Some(end) };
        services.session.journal.add(&Record::Burst(hold));
    }
    result
}

/// Notes that a launch may have been waiting for a thread that we held. It must come before the
/// thread can release the launch, since its record may be read from then on.
pub(crate) fn note_outlasted(correlation: u32, hold: Range<u64>) {
    lock(&OUTLASTED).entry(correlation).or_default().push(hold);
    ANY_OUTLASTED.store(true, Ordering::Release);
}

/// Whether over a quarter of a kernel's time may have gone in waiting for a thread that we held.
pub(crate) fn may_have_lengthened(kernel: &Execution) -> bool {
    ANY_OUTLASTED.load(Ordering::Acquire)
        && lock(&OUTLASTED)
            .get(&kernel.correlation)
            .is_some_and(|holds| is_lengthened(kernel.start..kernel.end, holds))
}

fn is_lengthened(kernel: Range<u64>, holds: &[Range<u64>]) -> bool {
    let outlasted = holds.iter().filter(|hold| kernel.contains(&hold.end));
    let added: u64 = outlasted.map(|hold| hold.end - hold.start.max(kernel.start)).sum();
    added >= LEAST_LENGTHENING_NS && added * 4 > kernel.end - kernel.start
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kernel_that_ran_through_much_of_a_hold_and_past_its_end_is_lengthened() {
        let ms = |from: u64, to: u64| from * 1_000_000..to * 1_000_000;
        let kernels =
            [(99, 141), (130, 150), (99, 250), (99, 139), (138, 141), (99, 300), (141, 150)];
        let found = kernels.map(|(from, to)| is_lengthened(ms(from, to), &[ms(100, 140)]));
        assert_eq!(found, [true, true, true, false, false, false, false]);
        assert!(is_lengthened(ms(99, 300), &[ms(100, 140), ms(200, 240)]));
    }
}
