//! Closing passes that the program has left open, and naming a kernel that is stuck in one.

use std::io::{self, Write};
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use warplens_causes::{REPLAY_BLOCKS_COMMUNICATION, Severity};
use warplens_names::demangle;
use warplens_platform::guest;
use warplens_platform::host::monotonic_ns;

use super::{Counting, LOCK_TIMEOUT};
use crate::own_calls::own;
use crate::sharing::has_peers;
use crate::{contain, lock};

const TICK: Duration = Duration::from_millis(250);
/// An open pass keeps the counters from other processes, which this one may be waiting for.
const IDLE_NS: u64 = 2_000_000_000;

pub(super) fn start(counting: &'static Counting) {
    // Without the thread, passes still close at the next launch and at exit.
    let _ = guest::spawn_thread(move || contain(|| own(|| watch(counting))));
}

fn watch(counting: &'static Counting) {
    while counting.active.load(Ordering::Relaxed) {
        thread::sleep(TICK);
        match counting.mutex.take(Duration::ZERO) {
            // Any call of ours could break a capture, and none is needed: it closed every pass.
            Some(_) if counting.captures.any() => {}
            Some(mut state) => {
                let now = monotonic_ns();
                let (idle, resting) =
                    (now > state.last_launch + IDLE_NS, now > state.last_pass + IDLE_NS);
                // Letting go of the counters can wait for the GPU.
                let resting = resting && state.waiters.unfinished().is_none();
                if resting {
                    counting.sampling.end(counting.services);
                }
                counting.each_profiler(&mut state, |profiler, results| {
                    if profiler.has_values() {
                        profiler.collect(counting, results);
                    }
                    if idle {
                        profiler.interrupt(counting, results);
                    }
                    if resting && !profiler.is_open() {
                        profiler.release(counting);
                    }
                });
            }
            None => name_stuck_kernel(counting),
        }
    }
}

fn name_stuck_kernel(counting: &Counting) {
    let is_stuck = |(_, due): &mut (_, u64)| monotonic_ns() > *due;
    let Some((name, _)) = lock(&counting.in_pass).take_if(is_stuck) else { return };
    let finding = REPLAY_BLOCKS_COMMUNICATION.finding().severity(Severity::Warning);
    let seen = format!(
        "{} has run for over {LOCK_TIMEOUT:?} inside a pass, where its launch does not return and \
         nothing runs beside it. If it waits for other work, leave it out with -k",
        demangle(&name).bare
    );
    let seen = if has_peers() {
        format!("{seen}. The pass is given up, and no other follows")
    } else {
        seen
    };
    // CUPTI gives no way to release it, and the finding would be seen only after the hang.
    let _ = writeln!(io::stderr(), "warplens: warning: {}", seen.replace(char::is_control, " "));
    counting.services.session.report(finding.evidence(seen));
    // A count says that the user expects to wait for these very launches. Other ranks do not.
    let is_counted = counting.services.session.plan.selection.count.is_some();
    counting.stuck.store(!is_counted || has_peers(), Ordering::Relaxed);
}
