//! One look at one thread.

use std::mem;

use warplens_platform::guest::THREAD_NAME;
use warplens_platform::host::monotonic_ns;
use warplens_platform::memory::PAGE_BYTES;
use warplens_platform::python::ThreadState;
use warplens_spool::host::{Sample, State};

use crate::capture::{self, Timer, Timers};
use crate::stacks::{PythonStack, Stack, Stacks};
use crate::task::{Call, Status, Task};
use crate::timeline::{Look, Timeline};
use crate::unwind::Registers;
use crate::{Recorder, blocking};

/// The processor time between captures. The first is just under a tick of most kernels.
const FOREGROUND_CAPTURE_NS: i64 = 3_700_000;
const BACKGROUND_CAPTURE_NS: i64 = 15_000_000;
/// How long a sample may grow before it is written, which is what SIGKILL loses.
const FOREGROUND_HOLD_NS: u64 = 250_000_000;
const BACKGROUND_HOLD_NS: u64 = 5_000_000_000;

/// What all threads are looked at with.
pub(crate) struct Tools<R> {
    pub(crate) stacks: Stacks<R>,
    pub(crate) timers: Option<Timers>,
    /// Whether CPU clocks are exact, as they are not in a sandbox.
    pub(crate) is_linux: bool,
}

pub(crate) struct Thread {
    pub(crate) is_foreground: bool,
    pub(crate) python: Option<ThreadState>,
    task: Task,
    name: String,
    timeline: Timeline,
    timer: Option<Timer>,
    /// `io_uring_enter` runs a thread's timers itself, and would then fail with EINTR.
    uses_io_uring: bool,
    /// These four are as the latest look found them.
    looked_at: u64,
    cpu_ns: u64,
    frames: PythonStack,
    asleep: Option<Asleep>,
    waits: CoreWaits,
}

#[derive(Clone, Copy)]
struct Asleep {
    state: State,
    stack: Stack,
    looks: u32,
}

impl Thread {
    /// `None` if it has ended, or is one of ours.
    pub(crate) fn open(tid: u32) -> Option<Self> {
        let task = Task::open(tid)?;
        Some(Self {
            is_foreground: false,
            python: None,
            name: task.name().filter(|name| name != THREAD_NAME)?,
            timeline: Timeline::default(),
            timer: None,
            uses_io_uring: false,
            looked_at: monotonic_ns(),
            cpu_ns: 0,
            frames: PythonStack::default(),
            asleep: None,
            waits: CoreWaits { delay_ns: task.delay_ns().unwrap_or(0), unshown_ns: 0 },
            task,
        })
    }

    /// `None` once the thread has ended.
    pub(crate) fn look(&mut self, tools: &mut Tools<impl Recorder>) -> Option<()> {
        let cpu_ns = self.task.cpu_ns()?;
        let has_run = mem::replace(&mut self.cpu_ns, cpu_ns) != cpu_ns
            || !tools.is_linux && (self.is_foreground || self.python.is_some());
        // Most threads sleep for most of the time, and the clock alone tells that.
        let still_asleep = self.asleep.filter(|_| !has_run);
        let is_known = still_asleep.is_some() && !self.is_foreground;
        let status = if is_known { Status::Blocked(None) } else { self.task.status()? };
        let time = monotonic_ns();
        tools.stacks.pages.clear();
        match (status, still_asleep) {
            (Status::Blocked(_), Some(asleep)) => self.sleep_on(time, asleep),
            (Status::Blocked(call), None) => self.look_at_blocked(time, call, tools),
            (Status::Running, _) => self.look_at_running(time, has_run, tools),
        }
        self.looked_at = time;
        let hold_ns = if self.is_foreground { FOREGROUND_HOLD_NS } else { BACKGROUND_HOLD_NS };
        let samples = self.timeline.take_finished(hold_ns);
        self.write(samples, tools);
        Some(())
    }

    /// Stops its timer, and writes what is held back.
    pub(crate) fn close(&mut self, tools: &mut Tools<impl Recorder>) {
        self.timer = None;
        let samples = self.timeline.take_all();
        self.write(samples, tools);
    }

    /// Writes where it was when last seen, with no duration.
    pub(crate) fn write_last(&self, time: u64, tools: &mut Tools<impl Recorder>) {
        self.write(self.timeline.last(time), tools);
    }

    fn write(&self, samples: impl IntoIterator<Item = Sample>, tools: &mut Tools<impl Recorder>) {
        let recorder = &mut tools.stacks.recorder;
        for sample in samples {
            let thread = recorder.thread(self.task.tid, &self.name);
            recorder.sample(Sample { thread, ..sample });
        }
    }

    fn sleep_on(&mut self, time: u64, asleep: Asleep) {
        if let (1, Some(timer)) = (asleep.looks, &self.timer) {
            timer.restart();
        }
        self.asleep = Some(Asleep { looks: asleep.looks.saturating_add(1), ..asleep });
        self.timeline.add(Look { time, state: asleep.state, stack: asleep.stack });
    }

    fn look_at_blocked(&mut self, time: u64, call: Option<Call>, tools: &mut Tools<impl Recorder>) {
        let stacks = &mut tools.stacks;
        let state = match call {
            _ if capture::is_waiting(self.task.tid) => State::CudaWait,
            Some(Call { number: libc::SYS_futex, arguments: [futex, ..], .. })
                if stacks.interpreter().is_some_and(|it| it.is_gil(futex)) =>
            {
                State::Gil
            }
            Some(call) => blocking::state(&call, &stacks.memory),
            None => State::Blocked,
        };
        if call.is_some_and(|call| call.number == libc::SYS_io_uring_enter) {
            (self.uses_io_uring, self.timer) = (true, None);
        }
        let is_in_fault = call.is_some_and(|call| call.number < 0);
        // The innermost frames are copied first, and count only if it has slept all the while.
        let call = call.filter(|call| {
            for offset in [0, PAGE_BYTES] {
                stacks.pages.word(&stacks.memory, call.sp, offset);
            }
            self.task.cpu_ns() == Some(self.cpu_ns)
        });
        let stack = match (self.follow_python(time, stacks), call) {
            (None, _) => Stack::default(),
            (Some(_), None) => stacks.of_python(&self.frames),
            (Some(_), Some(Call { pc, sp, .. })) => {
                stacks.whole(Registers::of_blocked(pc, sp), None, &self.frames)
            }
        };
        if is_in_fault && call.is_none() {
            // The page came too soon. It was for the code that the thread is running.
            self.asleep = None;
            return self.timeline.add_running(Look { time, state, stack });
        }
        self.asleep = Some(Asleep { state, stack, looks: 1 });
        self.timeline.add(Look { time, state, stack });
    }

    fn look_at_running(&mut self, time: u64, has_run: bool, tools: &mut Tools<impl Recorder>) {
        let Tools { stacks, timers, is_linux } = tools;
        let is_waiting = capture::is_waiting(self.task.tid);
        let is_collecting = self.python.is_some_and(|python| stacks.is_collecting(python));
        let has_moved = self.follow_python(time, stacks);
        let lacks_core =
            *is_linux && self.waits.charge(self.task.delay_ns(), time - self.looked_at, has_run);
        let state = match () {
            () if is_waiting => State::CudaWait,
            () if is_collecting => State::Gc,
            () if lacks_core => State::Runnable,
            () => State::Running,
        };
        self.asleep = None;
        if has_moved.is_none() {
            return self.timeline.add(Look { time, state, stack: Stack::default() });
        }
        // Python's own frames are enough until it stays at one place, so its loop gets no signals.
        if (self.frames.is_empty() || has_moved == Some(false)) && !self.uses_io_uring {
            if let (None, Some(timers)) = (&self.timer, timers) {
                self.timer = timers.create(self.task.tid);
            }
            let interval =
                if self.is_foreground { FOREGROUND_CAPTURE_NS } else { BACKGROUND_CAPTURE_NS };
            self.timer.iter_mut().for_each(|timer| timer.set_interval(interval));
        }
        self.timeline.add_running(Look { time, state, stack: stacks.of_python(&self.frames) });
    }

    /// Reads Python's frames and takes the timer's capture, which belongs with them only if they
    /// have not moved. Returns whether they have, or `None` if they could not be read.
    fn follow_python(&mut self, time: u64, stacks: &mut Stacks<impl Recorder>) -> Option<bool> {
        let frames = match self.python {
            Some(python) => stacks.python(python, &self.frames),
            None => Some(PythonStack::default()),
        };
        let has_moved = frames.as_ref() != Some(&self.frames);
        if has_moved {
            self.timeline.forget_captures();
        }
        if let Some(timer) = &mut self.timer {
            timer.take(|capture| {
                if !has_moved {
                    let word = |address| capture.word(address);
                    let stack = stacks.whole(capture.registers, Some(&word), &self.frames);
                    // It was made at some time since the look before.
                    self.timeline.add_capture(
                        time.midpoint(self.looked_at),
                        capture.is_waiting,
                        stack,
                    );
                }
            });
            if has_moved {
                timer.set_interval(0);
            }
        }
        self.frames = frames?;
        Some(has_moved)
    }
}

/// The time that a thread has waited for a core, which the kernel adds up.
///
/// Asking whether it is on a core right now would mislead, since we may have just taken its place.
struct CoreWaits {
    delay_ns: u64,
    /// What has yet to be shown as a wait. It is negative during a wait that is not yet counted.
    unshown_ns: i64,
}

impl CoreWaits {
    /// What is carried over, so that an old wait is not shown much later.
    const MAX_CARRIED_NS: i64 = 20_000_000;

    /// Whether the `interval_ns` before a look at a thread that is not blocked counts as a wait.
    fn charge(&mut self, delay_ns: Option<u64>, interval_ns: u64, has_run: bool) -> bool {
        let (delay_ns, interval_ns) = (delay_ns.unwrap_or(self.delay_ns), interval_ns as i64);
        self.unshown_ns +=
            delay_ns.saturating_sub(mem::replace(&mut self.delay_ns, delay_ns)) as i64;
        let is_wait = !has_run || self.unshown_ns > interval_ns / 2;
        self.unshown_ns -= if is_wait { interval_ns } else { 0 };
        if has_run {
            let most = Self::MAX_CARRIED_NS.max(interval_ns);
            self.unshown_ns = self.unshown_ns.clamp(-most, most);
        }
        is_wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_of_looks_that_wait_for_a_core_is_the_share_of_time() {
        // The thread runs for so many milliseconds, then waits for so many. Looks are 2 ms apart.
        for (runs, waits) in [(3, 3), (1, 9), (4, 1), (30, 70), (5, 0)] {
            let mut core = CoreWaits { delay_ns: 0, unshown_ns: 0 };
            let is_running = |ms: u64| ms % (runs + waits) < runs;
            let shown = (1..=1000).filter(|look| {
                let ended_waits = (2 * look - 1) / (runs + waits);
                let has_run = is_running(2 * look - 2) || is_running(2 * look - 1);
                core.charge(Some(ended_waits * waits * 1_000_000), 2_000_000, has_run)
            });
            let (shown, expected) = (shown.count() as u64, 1000 * waits / (runs + waits));
            assert!(shown.abs_diff(expected) <= 2, "{runs} and {waits}: {shown}");
        }
    }
}
