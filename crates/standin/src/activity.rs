//! CUPTI's activity API.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::{ptr, slice};

use warplens_platform::host::monotonic_ns;

use crate::records::{self, DRIVER, GRAPH, KERNEL, RUNTIME, Record, SERIAL_KERNEL};
use crate::{Text, callbacks};

type Request = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type Complete = extern "C" fn(usize, u32, *mut u8, usize, usize);

const END_OF_BUFFER: u32 = 12;
const NOT_COMPATIBLE: u32 = 14;

const HOST_PINNED: u32 = 8;

/// How far CUPTI's clock is ahead of the monotonic one, until it is given that.
static CLOCK_OFFSET: AtomicU64 = AtomicU64::new(1 << 60);

pub fn clock_offset() -> u64 {
    CLOCK_OFFSET.load(Ordering::Relaxed)
}

#[derive(Default)]
pub struct Activity {
    client: Option<(Request, Complete)>,
    kinds: HashSet<u32>,
    /// The functions that were switched by themselves, since their kind last was.
    calls: HashMap<(u32, u32), bool>,
    /// The last is being filled.
    buffers: Vec<Buffer>,
    dropped: usize,
    is_pinned: bool,
    has_traced_graphs: bool,
}

struct Buffer {
    memory: &'static mut [u8],
    records: Vec<Record>,
    used: usize,
}

/// Real CUPTI has such a lock too, and a signal can arrive while a launch holds it.
pub fn activity() -> MutexGuard<'static, Activity> {
    static ACTIVITY: LazyLock<Mutex<Activity>> = LazyLock::new(Mutex::default);
    ACTIVITY.lock().unwrap()
}

impl Activity {
    pub fn traces(&self, kind: u32) -> bool {
        self.kinds.contains(&kind)
    }

    pub fn traces_call(&self, kind: u32, id: u32) -> bool {
        *self.calls.get(&(kind, id)).unwrap_or(&self.traces(kind))
    }

    /// Whether the nodes of a graph get no records. In CUPTI 13.5, that lasts once it has been so.
    pub fn hides_nodes(&self) -> bool {
        let lasts = || cupti_version() >= 130_500 || std::env::var("STANDIN_HIDES_NODES").is_ok();
        self.traces(GRAPH) || self.has_traced_graphs && lasts()
    }

    pub fn emit(&mut self, record: Record) {
        let kind = record.word(0);
        let wanted = self.traces_call(kind, record.word(4));
        let Some((request, _)) = self.client.filter(|_| wanted) else { return };
        let size = records::size_of_kind(kind);
        if self.buffers.last().is_none_or(|last| last.used + size > last.memory.len()) {
            self.deliver(false);
            let (mut start, mut length) = (ptr::null_mut(), 0);
            request(&mut start, &mut length, &mut 0);
            // SAFETY: the client lends this memory until we hand it back.
            let memory = unsafe { slice::from_raw_parts_mut(start, length) };
            self.buffers.push(Buffer { memory, records: Vec::new(), used: 0 });
        }
        let buffer = self.buffers.last_mut().unwrap();
        buffer.used += size;
        buffer.records.push(record);
    }

    /// After a fault, CUPTI has no times for kernels that it still holds, though they finished,
    /// unless it keeps them in host memory.
    pub fn lose_times(&mut self) {
        if self.is_pinned {
            return;
        }
        let held = self.buffers.iter_mut().flat_map(|buffer| &mut buffer.records);
        for record in held.filter(|it| matches!(it.word(0), KERNEL | SERIAL_KERNEL)) {
            record.ready_at = u64::MAX;
        }
    }

    /// A whole launch puts its own times into the records that are held of an earlier launch.
    pub fn overwrite_times(&mut self, correlation: u32, by: u64) {
        let held = self.buffers.iter_mut().flat_map(|buffer| &mut buffer.records);
        for record in held.filter(|it| it.is_kernel_of(correlation)) {
            *record = record.clone().later_by(by);
        }
    }

    fn deliver(&mut self, forced: bool) {
        let Some((_, complete)) = self.client else { return };
        let now = monotonic_ns();
        let ready = |it: &mut Buffer| forced || it.records.iter().all(|it| it.ready_at <= now);
        for Buffer { memory, records, used } in self.buffers.extract_if(.., ready) {
            let mut bytes = Vec::new();
            for record in records {
                let record = if record.ready_at <= now { record } else { record.without_times() };
                let record = record.later_by(clock_offset());
                let end = bytes.len() + records::size_of_kind(record.word(0));
                bytes.extend(record.bytes);
                bytes.resize(end, 0);
            }
            memory[..used].copy_from_slice(&bytes);
            complete(0, 0, memory.as_mut_ptr(), memory.len(), used);
        }
    }

    fn switch(&mut self, kind: u32, on: bool) {
        self.calls.retain(|&(its_kind, _), _| its_kind != kind);
        if on {
            self.kinds.insert(kind);
            self.has_traced_graphs |= kind == GRAPH;
        } else {
            self.kinds.remove(&kind);
        }
    }
}

pub fn cupti_version() -> u32 {
    std::env::var("STANDIN_CUPTI_VERSION").map_or(130_001, |it| it.parse().unwrap())
}

export! {
    fn cuptiGetVersion(version: &mut u32) {
        *version = cupti_version();
    }
    fn cuptiFinalize() {
        *activity() = Activity::default();
    }
    fn cuptiSetThreadIdType(_kind: u32) {}
    fn cuptiActivityRegisterTimestampCallback(_clock: usize) {
        assert!(!(24..130_100).contains(&cupti_version()), "with a clock, this release loses times");
        CLOCK_OFFSET.store(0, Ordering::Relaxed);
    }
    fn cuptiGetTimestamp(time: &mut u64) {
        *time = monotonic_ns() + clock_offset();
    }
    fn cuptiActivitySetAttribute(attribute: u32, _size: &usize, value: &u8) {
        activity().is_pinned = attribute == HOST_PINNED && *value == 1;
    }
    fn standin_traces(kind: u32) {
        u32::from(activity().traces(kind))
    }
    fn cuptiActivityRegisterCallbacks(request: Request, complete: Complete) {
        activity().client = Some((request, complete));
    }
    fn cuptiActivityEnable(kind: u32) {
        if kind == KERNEL && crate::pc_sampling::is_enabled() && !activity().traces(KERNEL) {
            return NOT_COMPATIBLE;
        }
        activity().switch(kind, true);
        0
    }
    fn cuptiActivityDisable(kind: u32) {
        assert!(kind != KERNEL || cupti_version() != 130_000, "this release can deadlock here");
        activity().switch(kind, false);
    }
    fn cuptiActivityEnableDriverApi(id: u32, on: bool) {
        activity().calls.insert((DRIVER, id), on);
    }
    fn cuptiActivityEnableRuntimeApi(id: u32, on: bool) {
        activity().calls.insert((RUNTIME, id), on);
    }
    fn cuptiActivityFlushAll(forced: u32) {
        activity().deliver(forced != 0);
    }
    fn cuptiActivityGetNumDroppedRecords(_context: usize, _stream: u32, count: &mut usize) {
        *count = std::mem::take(&mut activity().dropped);
    }
    fn cuptiActivityGetNextRecord(start: *const u8, used: usize, record: &mut *const u8) {
        // SAFETY: the client passes back a buffer that `deliver` filled.
        let bytes = unsafe { slice::from_raw_parts(start, used) };
        let next = record.addr().checked_sub(start.addr()).map_or(0, |at| {
            at + records::size_of_kind(u32::from_ne_bytes(*bytes[at..].first_chunk().unwrap()))
        });
        *record = start.wrapping_add(next);
        if next < used { 0 } else { END_OF_BUFFER }
    }

    fn standin_call_with_cupti_locked(function: extern "C" fn()) {
        let _locked = activity();
        function();
    }
    fn standin_drop_records(count: usize) {
        activity().dropped += count;
    }
    fn standin_replay(path: Text) {
        let path = path.get().to_str().unwrap();
        for record in records::load(path, monotonic_ns(), callbacks::function_id) {
            activity().emit(record);
        }
    }
}
