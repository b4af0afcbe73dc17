//! Moving times from CUPTI's own clock to the caller's, for releases that cannot be given one.
//!
//! On Linux CUPTI reads the wall clock, which differs from a monotonic one by an offset that
//! changes only when someone sets the time.

use std::sync::Mutex;

/// Smaller changes of the offset are the noise of reading two clocks.
const STEP_NS: u64 = 20_000;
/// Records wait about this long at most, so after it none has the offset from before a step.
const SETTLE_NS: u64 = 10_000_000_000;

#[derive(Debug)]
pub(super) struct Clock {
    now: extern "C" fn() -> u64,
    /// The last reading, and when the offset last stepped.
    latest: Mutex<Option<(Conversion, u64)>>,
}

/// The offset between the clocks at one moment. The default changes nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Conversion {
    now: u64,
    /// The present offset, and the one before the last step.
    offsets: [u64; 2],
}

impl Clock {
    pub(super) fn new(now: extern "C" fn() -> u64) -> Self {
        Self { now, latest: Mutex::default() }
    }

    pub(super) fn conversion(&self, cupti_now: impl Fn() -> u64) -> Conversion {
        let (now, offset) = compare(self.now, cupti_now);
        let mut latest = self.latest.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let (conversion, stepped) =
            latest.get_or_insert((Conversion { now, offsets: [offset; 2] }, now));
        let [present, _] = conversion.offsets;
        if distance(offset, present) > STEP_NS {
            (conversion.offsets, *stepped) = ([offset, present], now);
        } else if now.saturating_sub(*stepped) > SETTLE_NS {
            conversion.offsets = [present; 2];
        }
        conversion.now = now;
        *conversion
    }
}

impl Conversion {
    /// Moves the start and end of a record. Zero stands for no time, and stays.
    pub(crate) fn apply(self, times: [u64; 2]) -> [u64; 2] {
        // A record from either side of a step is recent by its own offset alone.
        let age = |offset: &u64| distance(times[0].wrapping_sub(*offset), self.now);
        let offset = self.offsets.into_iter().min_by_key(age).unwrap_or_default();
        times.map(|time| if time == 0 { 0 } else { time.wrapping_sub(offset) })
    }
}

/// The time by our clock, and how far another is ahead of it.
pub(crate) fn compare(ours: extern "C" fn() -> u64, theirs: impl Fn() -> u64) -> (u64, u64) {
    // The thread can lose its core between the clocks, so the quickest reading counts.
    let read = |_| {
        let (before, theirs, after) = (ours(), theirs(), ours());
        (after - before, after, theirs.wrapping_sub(before.midpoint(after)))
    };
    let (_, now, offset) = (0..8).map(read).min().unwrap_or_default();
    (now, offset)
}

fn distance(one: u64, other: u64) -> u64 {
    (one.wrapping_sub(other) as i64).unsigned_abs()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn records_from_both_sides_of_a_step_keep_their_times() {
        extern "C" fn now() -> u64 {
            100 * SECOND
        }
        for after_step in [4600 * SECOND, 400 * SECOND] {
            let clock = Clock::new(now);
            assert_eq!(
                clock.conversion(|| 1000 * SECOND).apply([999 * SECOND, 0]),
                [99 * SECOND, 0]
            );
            let conversion = clock.conversion(|| after_step);
            for start in [999 * SECOND, after_step - SECOND] {
                assert_eq!(conversion.apply([start, start + 5]), [99 * SECOND, 99 * SECOND + 5]);
            }
        }
    }
}
