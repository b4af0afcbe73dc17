//! What the threads of the host were doing.

use foldhash::HashMap;
use warplens_spool::host::State as HostState;

use super::kinds::RowRule;
use super::selection::id_list;
use super::{Result, Selection, Span};

/// The states, with their words in `host_samples`.
const STATES: [(HostState, &str); 13] = [
    (HostState::Running, "running"),
    (HostState::Runnable, "runnable"),
    (HostState::Gc, "gc"),
    (HostState::Gil, "gil"),
    (HostState::CudaWait, "cuda_wait"),
    (HostState::MpiWait, "mpi_wait"),
    (HostState::Sleep, "sleep"),
    (HostState::File, "file"),
    (HostState::Socket, "socket"),
    (HostState::Pipe, "pipe"),
    (HostState::Lock, "lock"),
    (HostState::Child, "child"),
    (HostState::Blocked, "blocked"),
];

/// A state as `host_samples` has it.
pub fn state_word(state: HostState) -> &'static str {
    STATES.iter().find(|it| it.0 == state).map_or("blocked", |it| it.1)
}

/// A thread that was sampled.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the others are columns of `host_samples`")]
pub struct HostThread {
    pub process: i64,
    pub tid: i64,
    pub name: Option<String>,
    /// Whether it is the main thread or calls CUDA, so that the GPU may wait for it.
    pub drives_gpu: bool,
}

/// A stretch in which every look at a thread found the same.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the others are columns of `host_samples`")]
pub struct HostSample<'a> {
    pub thread: &'a HostThread,
    /// Cut to the chosen times.
    pub span: Span,
    pub state: HostState,
    pub stack: Option<i64>,
    /// The mean time between its looks, to which its edges are good.
    pub interval: i64,
}

impl HostSample<'_> {
    /// Whether the thread had work for a core.
    pub fn is_computing(&self) -> bool {
        matches!(self.state, HostState::Running | HostState::Runnable | HostState::Gc)
    }

    /// Whether it is the wait of a thread that does not drive the GPU, such as one of an idle pool.
    pub fn is_idle_helper(&self) -> bool {
        !self.thread.drives_gpu && !self.is_computing() && self.state != HostState::Gil
    }
}

impl Selection<'_> {
    /// The `wanted` threads of the chosen processes, by id.
    pub fn host_threads(
        &self,
        wanted: impl Fn(&HostThread) -> bool,
    ) -> Result<HashMap<i64, HostThread>> {
        let sql = "SELECT t.id, t.process, t.tid, t.name,
                t.tid IS p.pid OR (t.process, t.tid) IN (SELECT process, tid FROM _callers) IS 1
            FROM _threads t JOIN _processes p ON p.id = t.process";
        let mut threads: HashMap<i64, HostThread> = self.profile.by_id(sql, |row| {
            let (_, process, tid, name, drives_gpu): (i64, _, _, _, _) = row.try_into()?;
            Ok(HostThread { process, tid, name, drives_gpu })
        })?;
        threads.retain(|_, thread| self.has_process(thread.process) && wanted(thread));
        Ok(threads)
    }

    /// Visits the samples of the `wanted` threads of the chosen processes that reach into the
    /// chosen times. Those of one thread come in order of time.
    pub fn each_host_sample(
        &self,
        wanted: impl Fn(&HostThread) -> bool,
        mut visit: impl FnMut(&HostSample<'_>) -> Result<()>,
    ) -> Result<()> {
        let threads = self.host_threads(wanted)?;
        if threads.is_empty() {
            return Ok(());
        }
        let (first, last) = (*self.times.start(), *self.times.end());
        let sql = format!(
            "SELECT thread, start, duration, state, stack, looks FROM _host_samples
             WHERE start <= {last} AND thread IN {}",
            id_list(threads.keys())
        );
        self.profile.each(&sql, |row| {
            let (thread, start, duration, number, stack, looks): (i64, i64, i64, i64, _, i64) =
                row.try_into()?;
            let end = Span::new(start, duration).end.min(last.saturating_add(1));
            let span = Span { start: start.max(first), end };
            let Some(thread) = threads.get(&thread).filter(|_| span.start < span.end) else {
                return Ok(());
            };
            let state = STATES.iter().map(|it| it.0).find(|&state| state as i64 == number);
            let state = state.unwrap_or(HostState::Blocked);
            visit(&HostSample { thread, span, state, stack, interval: duration / looks.max(1) })
        })
    }

    pub(super) fn host_sample_rule(&self) -> RowRule<'_> {
        Box::new(|_, row| {
            let (start, end): (i64, i64) = (row.get("start_ns")?, row.get("end_ns")?);
            Ok(self.has_process(row.get("process_id")?)
                && start <= *self.times.end()
                && end.max(start.saturating_add(1)) > *self.times.start())
        })
    }
}
