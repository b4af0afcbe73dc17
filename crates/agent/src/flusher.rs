//! The thread that flushes CUPTI, decodes its buffers and writes the stream.

use std::thread;
use std::time::Duration;

use warplens_causes::CUPTI_FAILED;
use warplens_cuda::cupti::{Defect, Flush, client};
use warplens_platform::host::monotonic_ns;
use warplens_spool::Record;
use warplens_spool::record::Loss;

use crate::control_poller::LOOK_EVERY_NS;
use crate::decoder::Decoder;
use crate::ending::Stage;
use crate::feature::Feature;
use crate::services::Services;
use crate::session::Tracing;
use crate::tracer::Tracer;
use crate::{contain, lock};

/// With the time that a flush takes, SIGKILL loses less than a second.
const FLUSH_EVERY_NS: u64 = 500_000_000;
/// A flush gets nothing while a kernel runs, so the live view needs many tries, out of step with
/// a loop that takes a round time.
const LIVE_FLUSH_EVERY_NS: u64 = 73_000_000;
/// Programs often exit right after their last launch. This is long enough to see most such work
/// finish, and short enough that a kernel which never ends does not hold up the exit.
const EXIT_GRACE_NS: u64 = 200_000_000;
/// A window can wait longer for the work that was queued in it, since the program goes on.
const WINDOW_GRACE_NS: u64 = 1_000_000_000;
const GRACE_POLL: Duration = Duration::from_millis(2);

pub(crate) fn run(tracer: &'static Tracer) {
    let decoder = Decoder::new(tracer.services, &tracer.features);
    let mut flusher = Flusher { tracer, decoder, told_of_failure: false, has_finished: false };
    contain::<()>(|| flusher.serve());
    tracer.services.session.ending.abandon();
}

struct Flusher {
    tracer: &'static Tracer,
    decoder: Decoder,
    told_of_failure: bool,
    has_finished: bool,
}

impl Flusher {
    fn serve(&mut self) -> ! {
        let (tracer, session) = (self.tracer, self.tracer.services.session);
        let period = if session.plan.live { LIVE_FLUSH_EVERY_NS } else { FLUSH_EVERY_NS };
        let mut next_flush = monotonic_ns() + period;
        loop {
            if session.ending.stage() == Stage::Running {
                let now = monotonic_ns();
                let due = next_flush.min(session.window.next_edge(now)).min(now + LOOK_EVERY_NS);
                thread::park_timeout(Duration::from_nanos(due.saturating_sub(now)));
            }
            match session.ending.stage() {
                Stage::Running => {
                    self.report_resumption();
                    session.control_poller.follow(
                        session,
                        || self.end_window(),
                        || tracer.begin_window(),
                    );
                    tracer.follow_window();
                    session.control_poller.confirm_start(session);
                    tracer.each(Feature::tick);
                    if monotonic_ns() >= next_flush {
                        // Without a flush, CUPTI still hands over each buffer that it fills.
                        if !tracer.services.cupti.has(Defect::UnsafeToSwitch) {
                            self.flush(Flush::Finished);
                        }
                        next_flush = monotonic_ns() + period;
                    }
                    self.drain(Loss::Untimed);
                    client::deliver_if_full();
                }
                stage @ (Stage::Exiting | Stage::Signalled) => self.finish(stage),
                // CUPTI may be gone by now, unless a failed `exec` wakes us.
                Stage::Ended | Stage::Abandoned => thread::park(),
            }
        }
    }

    fn end_window(&mut self) {
        let tracer = self.tracer;
        tracer.follow_window();
        tracer.each(Feature::close_window);
        let grace_ends = monotonic_ns() + WINDOW_GRACE_NS;
        let is_ending = || tracer.services.session.ending.stage() != Stage::Running;
        self.take_all(|| monotonic_ns() >= grace_ends || is_ending());
        tracer.each(Feature::end_window);
    }

    /// Says so once, if the process has lived on after its last flush.
    fn report_resumption(&mut self) {
        if std::mem::take(&mut self.has_finished) {
            self.tracer.report_resumption();
        }
    }

    fn finish(&mut self, stage: Stage) {
        log::debug!("ending: {stage:?}");
        // It may have resumed and come to its end before this thread had a turn.
        self.report_resumption();
        let session = self.tracer.services.session;
        let grace_ends = monotonic_ns() + if stage == Stage::Exiting { EXIT_GRACE_NS } else { 0 };
        // CUPTI may be locked by the very thread that is ending, so write what we have first.
        self.drain(Loss::Untimed);
        self.tracer.finish();
        self.has_finished = true;
        self.take_all(|| monotonic_ns() >= grace_ends);
        self.tracer.each(Feature::end_window);
        session.journal.write_now(&Record::End { time: monotonic_ns() });
        log::debug!("the last records are written");
        if !session.ending.advance(stage, Stage::Ended) {
            session.journal.write_now(&Record::Resumed);
        }
    }

    /// Empties CUPTI. Work that is unfinished when `is_late` is only counted.
    fn take_all(&mut self, is_late: impl Fn() -> bool) {
        loop {
            self.flush(Flush::Finished);
            self.drain(Loss::Untimed);
            if !self.tracer.pool.any_lent() || is_late() {
                break;
            }
            thread::sleep(GRACE_POLL);
        }
        self.flush(Flush::Forced);
        self.drain(Loss::Unfinished);
    }

    fn flush(&mut self, flush: Flush) {
        let Services { cupti, session, .. } = self.tracer.services;
        log::debug!("flushing CUPTI");
        let dropped = cupti.flush(flush).and_then(|()| cupti.take_dropped());
        log::debug!("flushed");
        match dropped {
            Ok(0) => {}
            Ok(count) => session.journal.add(&Record::Lost { reason: Loss::CuptiDropped, count }),
            Err(_) if self.told_of_failure => {}
            Err(error) => {
                self.told_of_failure = true;
                session.report(CUPTI_FAILED.finding().evidence(error.to_string()));
            }
        }
    }

    /// Writes the buffers that are queued now. Work without times is counted as `untimed`.
    fn drain(&mut self, untimed: Loss) {
        let Tracer { pool, new_devices, services: Services { session, .. }, .. } = self.tracer;
        let ordinals = std::mem::take(&mut *lock(new_devices));
        for ordinal in ordinals {
            self.decoder.describe_device(ordinal);
        }
        for buffer in std::iter::from_fn(|| pool.next_filled()).take(pool.queued()) {
            self.decoder.decode(&buffer, untimed);
            pool.recycle(buffer);
            self.decoder.write(&session.journal);
        }
        self.decoder.write(&session.journal);
    }
}
