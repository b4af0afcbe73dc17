//! SASS metrics. Each warp of a kernel does at each offset what a test has said.
//!
//! The calls come in the documented order or fail. A running PC sampler would sample the patches,
//! and concurrent tracing adds instructions, so here those are errors too.

use std::ffi::{CStr, c_char};
use std::slice;
use std::sync::Mutex;

use crate::activity::activity;
use crate::profiler::range;
use crate::records::KERNEL;
use crate::{graphs, pc_sampling};

const INVALID_OPERATION: u32 = 7;
const OUT_OF_MEMORY: u32 = 8;
const FIRST_ID: u64 = 100;
const METRICS: [&CStr; 9] = [
    c"smsp__sass_inst_executed",
    c"smsp__sass_thread_inst_executed",
    c"smsp__sass_thread_inst_executed_pred_on",
    c"smsp__sass_sectors_mem_global",
    c"smsp__sass_sectors_mem_global_ideal",
    c"smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared",
    c"smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared_ideal",
    c"smsp__sass_sectors_mem_local",
    c"smsp__sass_branch_targets",
];

/// An offset, and then the first eight metrics for one warp.
type Row = [u64; 9];
const USUAL_ROWS: [Row; 2] = [[0, 1, 32, 32, 0, 0, 0, 0, 0], [0x10, 1, 32, 32, 4, 4, 0, 0, 0]];

static PATCHER: Mutex<Patcher> =
    Mutex::new(Patcher { metrics: None, is_enabled: false, rows: vec![], unread: vec![] });

struct Patcher {
    metrics: Option<Vec<u64>>,
    is_enabled: bool,
    rows: Vec<Row>,
    unread: Vec<(u32, &'static CStr, Row)>,
}

/// A call's arguments, after its size and private pointer.
#[repr(C)]
struct Call<T>([usize; 2], T);

#[repr(C)]
struct List<T>(usize, usize, *mut T);

#[repr(C)]
struct Metric(u64, *const c_char, *const c_char);

#[repr(C)]
struct Configs(usize, *const Config);

#[repr(C)]
struct Config(u64, u8);

#[repr(C)]
struct Flush {
    context: usize,
    records: usize,
    instances: usize,
    data: *mut Call<Data>,
}

#[repr(C)]
struct Data {
    cubin: u32,
    index: u32,
    function: *const c_char,
    offset: u32,
    values: *mut [u64; 2],
}

pub fn is_enabled() -> bool {
    PATCHER.lock().unwrap().is_enabled
}

pub fn observe(function: &'static CStr, warps: u64) {
    let Patcher { is_enabled, rows, unread, .. } = &mut *PATCHER.lock().unwrap();
    if !*is_enabled {
        return;
    }
    assert!(!pc_sampling::is_running() && !range::is_enabled() && !activity().traces(KERNEL));
    pc_sampling::is_known(function, pc_sampling::is_enabled());
    for row in if rows.is_empty() { &USUAL_ROWS[..] } else { rows } {
        let mut counts = row.map(|count| count * warps);
        counts[0] = row[0];
        unread.push((pc_sampling::last_cubin() as u32, function, counts));
    }
}

fn status(is_allowed: bool) -> u32 {
    if is_allowed { 0 } else { INVALID_OPERATION }
}

export! {
    fn cuptiSassMetricsGetNumOfMetrics(call: &mut Call<[usize; 2]>) {
        call.1[1] = METRICS.len();
    }
    fn cuptiSassMetricsGetMetrics(call: &mut Call<List<Metric>>) {
        // SAFETY: the client passes room for that many.
        let list = unsafe { slice::from_raw_parts_mut(call.1.2, call.1.1) };
        for (room, (id, name)) in list.iter_mut().zip((FIRST_ID..).zip(METRICS)) {
            *room = Metric(id, name.as_ptr(), name.as_ptr());
        }
    }
    fn cuptiSassMetricsSetConfig(call: &Call<Configs>) {
        // SAFETY: the client passes that many.
        let configs = unsafe { slice::from_raw_parts(call.1.1, call.1.0) };
        assert!(configs.iter().all(|config| config.1 == 0), "only the whole GPU is counted");
        let ids = configs.iter().map(|config| config.0).collect();
        // As CUPTI 13.0 does, whether or not the first was unset.
        if PATCHER.lock().unwrap().metrics.replace(ids).is_some() { OUT_OF_MEMORY } else { 0 }
    }
    fn cuptiSassMetricsUnsetConfig() {}
    fn cuptiSassMetricsEnable() {
        let mut patcher = PATCHER.lock().unwrap();
        let is_allowed = patcher.metrics.is_some() && !patcher.is_enabled && !graphs::break_captures();
        patcher.is_enabled |= is_allowed;
        status(is_allowed)
    }
    fn cuptiSassMetricsDisable() {
        let mut patcher = PATCHER.lock().unwrap();
        patcher.unread.clear();
        status(std::mem::take(&mut patcher.is_enabled))
    }
    fn cuptiSassMetricsGetDataProperties(call: &mut Call<[usize; 3]>) {
        let patcher = PATCHER.lock().unwrap();
        (call.1[1], call.1[2]) = (patcher.unread.len(), patcher.metrics.iter().flatten().count());
        status(patcher.is_enabled)
    }
    fn cuptiSassMetricsFlushData(call: &mut Call<Flush>) {
        let Patcher { metrics, is_enabled, unread, .. } = &mut *PATCHER.lock().unwrap();
        // SAFETY: the client passes that many records.
        let records = unsafe { slice::from_raw_parts_mut(call.1.data, call.1.records) };
        for (Call(_, record), (cubin, function, row)) in records.iter_mut().zip(unread.drain(..)) {
            (record.cubin, record.function, record.offset) = (cubin, function.as_ptr(), row[0] as u32);
            // SAFETY: and that many values for each.
            let values = unsafe { slice::from_raw_parts_mut(record.values, call.1.instances) };
            for (value, &id) in values.iter_mut().zip(metrics.iter().flatten()) {
                *value = [id, row[(id - FIRST_ID) as usize + 1]];
            }
        }
        status(*is_enabled)
    }

    fn standin_set_instructions(rows: *const Row, count: usize) {
        // SAFETY: the test passes that many.
        PATCHER.lock().unwrap().rows = unsafe { slice::from_raw_parts(rows, count) }.into();
    }
}
