//! The queue through which any thread adds records to the process's stream.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use warplens_platform::guest::with_private_descriptors;
use warplens_platform::host::monotonic_ns;
use warplens_spool::record::Loss;
use warplens_spool::{Batch, Plan, Record, Writer};

use crate::lock;

const WRITE_AT_BYTES: usize = 256 << 10;
const MAX_PENDING_BYTES: usize = 12 << 20;
/// How long records wait in a process that has no thread of ours, or for room on the disk.
const MAX_AGE_NS: u64 = 500_000_000;

/// The queued records, and the writer that they go to.
pub(crate) struct Journal {
    pending: Mutex<Batch>,
    writer: Mutex<Writer>,
    dropped: AtomicU64,
    written_at: AtomicU64,
    thread: OnceLock<Thread>,
}

impl Journal {
    pub(crate) fn new(writer: Writer) -> Self {
        Self {
            pending: Mutex::default(),
            writer: Mutex::new(writer),
            dropped: AtomicU64::new(0),
            written_at: AtomicU64::new(monotonic_ns()),
            thread: OnceLock::new(),
        }
    }

    /// Leaves the writing to `thread` from now on.
    pub(crate) fn hand_to(&self, thread: Thread) {
        self.thread.get_or_init(|| thread);
    }

    /// Wakes the writing thread, and returns whether there is one. It is safe in a signal handler.
    pub(crate) fn wake(&self) -> bool {
        self.thread.get().map(Thread::unpark).is_some()
    }

    /// Writes in another folder from now on.
    pub(crate) fn move_to(&self, folder: &Path, plan: &Plan) -> io::Result<()> {
        lock(&self.writer).move_to(folder, plan)
    }

    /// Queues a record.
    pub(crate) fn add(&self, record: &Record<'_>) {
        let mut pending = lock(&self.pending);
        if pending.bytes() > MAX_PENDING_BYTES {
            self.count_dropped(1);
            return;
        }
        pending.push(record);
        let full = pending.bytes() > WRITE_AT_BYTES;
        drop(pending);
        match self.thread.get() {
            Some(thread) if full => thread.unpark(),
            None if full || self.is_stale() => self.write(&Batch::default()),
            _ => {}
        }
    }

    pub(crate) fn count_dropped(&self, count: u64) {
        self.dropped.fetch_add(count, Ordering::Relaxed);
    }

    /// Writes what is queued, and then `batch`.
    pub(crate) fn write(&self, batch: &Batch) {
        let mut writer = lock(&self.writer);
        let queued = self.take_queued();
        if queued.bytes() + batch.bytes() > 0 || writer.has_backlog() && self.is_stale() {
            self.with_writer(&mut writer, |writer| {
                writer.append(&queued);
                writer.append(batch);
            });
        }
    }

    /// Writes what is queued, and then a record that the launcher waits for.
    pub(crate) fn answer(&self, record: &Record<'_>) {
        let mut writer = lock(&self.writer);
        let queued = self.take_queued();
        self.with_writer(&mut writer, |writer| {
            writer.append(&queued);
            writer.append_answer(record);
        });
    }

    /// Writes what is queued, and then `record`.
    pub(crate) fn write_now(&self, record: &Record<'_>) {
        let mut batch = Batch::default();
        batch.push(record);
        self.write(&batch);
    }

    /// As [`Self::write_now`], for a thread that may have been interrupted with our locks or the
    /// allocator's held. Returns whether it could write.
    pub(crate) fn try_write(&self, record: &Record<'_>) -> bool {
        let Some(mut writer) = lock_briefly(&self.writer) else { return false };
        let Some(mut pending) = lock_briefly(&self.pending) else { return false };
        writer.append_last(&pending, record);
        pending.clear();
        true
    }

    fn is_stale(&self) -> bool {
        monotonic_ns() > self.written_at.load(Ordering::Relaxed) + MAX_AGE_NS
    }

    fn take_queued(&self) -> Batch {
        let mut queued = std::mem::take(&mut *lock(&self.pending));
        let count = self.dropped.swap(0, Ordering::Relaxed);
        if count > 0 {
            queued.push(&Record::Lost { reason: Loss::Backlog, count });
        }
        queued
    }

    /// Does `write`. Once our thread exists, writes run beside the program's code, which may close
    /// our descriptor and open a file of its own under that number.
    fn with_writer(&self, writer: &mut Writer, write: impl Fn(&mut Writer) + Sync) {
        if self.thread.get().is_some() {
            with_private_descriptors(|| write(writer));
        } else {
            write(writer);
        }
        self.written_at.store(monotonic_ns(), Ordering::Relaxed);
    }
}

/// Locks a mutex, or gives up after 0.1 s.
fn lock_briefly<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    for _ in 0..100 {
        if let Ok(guard) = mutex.try_lock() {
            return Some(guard);
        }
        thread::sleep(Duration::from_millis(1));
    }
    None
}
