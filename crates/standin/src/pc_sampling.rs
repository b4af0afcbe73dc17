//! PC sampling. Each microsecond of a kernel gives samples at the offsets that a test has set.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::slice;
use std::sync::Mutex;

use crate::callbacks::{self, MODULE_LOADED};
use crate::driver::GREEN_CONTEXT;
use crate::profiler::range;
use crate::sass_metrics;

const OUT_OF_MEMORY: u32 = 8;
const DEFAULT_PERIOD: usize = 11;
const INVALID_OPERATION: u32 = 7;
/// As in CUPTI, some count the same samples again.
const REASONS: [&CStr; 4] = [
    c"smsp__pcsamp_sample_count",
    c"smsp__pcsamp_warps_issue_stalled_long_scoreboard",
    c"smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued",
    c"smsp__pcsamp_warps_issue_stalled_selected",
];
/// What one sample at an offset adds to each of those.
const SHARES: [u32; 4] = [4, 3, 2, 1];

static SAMPLER: Mutex<Sampler> = Mutex::new(Sampler {
    enabled: false,
    running: false,
    overflowed: false,
    period: DEFAULT_PERIOD,
    cubin: 0,
    offsets: vec![],
    unread: vec![],
});

struct Sampler {
    enabled: bool,
    running: bool,
    /// It stays so until sampling is disabled.
    overflowed: bool,
    /// As a power of two. A microsecond gives one sample at 14.
    period: usize,
    /// The checksum of the code that was loaded last.
    cubin: u64,
    offsets: Vec<u64>,
    unread: Vec<(u64, &'static CStr, u64, u32)>,
}

#[repr(C)]
struct Reasons {
    head: [usize; 3],
    count: usize,
    indices: &'static mut [u32; 4],
    names: &'static mut [&'static mut [u8; 128]; 4],
}

#[repr(C)]
struct Data {
    head: [usize; 4],
    count: usize,
    remaining: usize,
    range: u64,
    place: &'static mut Place,
}

#[repr(C)]
struct Place {
    size: usize,
    cubin: u64,
    offset: u64,
    index: u64,
    function: *const c_char,
    count: usize,
    stalls: &'static mut [[u32; 2]; 4],
}

#[repr(C)]
struct Call<T: 'static>([usize; 3], &'static mut T);

#[repr(C)]
struct Configuration([usize; 3], usize, *mut [usize; 4]);

impl Configuration {
    fn attributes(&mut self) -> &mut [[usize; 4]] {
        // SAFETY: the client passes that many attributes.
        unsafe { slice::from_raw_parts_mut(self.2, self.1) }
    }
}

pub fn is_enabled() -> bool {
    SAMPLER.lock().unwrap().enabled
}

pub fn is_running() -> bool {
    SAMPLER.lock().unwrap().running
}

pub fn last_cubin() -> u64 {
    SAMPLER.lock().unwrap().cubin
}

pub fn observe(function: &'static CStr, duration_ns: u64) {
    let Sampler { running, cubin, offsets, unread, period, .. } = &mut *SAMPLER.lock().unwrap();
    let offsets = if offsets.is_empty() { &[0x10, 0x20][..] } else { offsets };
    let is_sampled = *running && is_known(function, true);
    let sampled = offsets.iter().filter(|_| is_sampled);
    unread.extend(sampled.map(|&offset| {
        (*cubin, function, offset, (((duration_ns / 1000) << 14) >> *period) as u32)
    }));
}

/// Whether the sampler can place a function, which it cannot if that was first patched with no sampler.
pub fn is_known(function: &'static CStr, by_sampler: bool) -> bool {
    static KNOWN: Mutex<BTreeMap<&CStr, bool>> = Mutex::new(BTreeMap::new());
    *KNOWN.lock().unwrap().entry(function).or_insert(by_sampler)
}

fn set_running(running: bool) -> u32 {
    crate::waiting::drain();
    let mut sampler = SAMPLER.lock().unwrap();
    let was = std::mem::replace(&mut sampler.running, running);
    if sampler.enabled && was != running { 0 } else { INVALID_OPERATION }
}

export! {
    fn cuptiPCSamplingEnable(call: &[usize; 3]) {
        assert!(call[2] != GREEN_CONTEXT, "CUPTI hangs with a sampler in a green context");
        assert!(!range::is_enabled() && !sass_metrics::is_enabled(), "a busy GPU shuts CUPTI down");
        let was_enabled = std::mem::replace(&mut SAMPLER.lock().unwrap().enabled, true);
        assert!(!was_enabled, "a second sampler on a GPU shuts CUPTI down");
    }
    fn cuptiPCSamplingDisable() {
        let mut sampler = SAMPLER.lock().unwrap();
        assert!(!sampler.running, "CUPTI can hang if a running sampler is disabled");
        (sampler.enabled, sampler.overflowed) = (false, false);
        sampler.unread.clear();
    }
    fn cuptiPCSamplingGetConfigurationAttribute(call: &mut Configuration) {
        call.attributes()[0][1] = DEFAULT_PERIOD;
    }
    fn cuptiPCSamplingSetConfigurationAttribute(call: &mut Configuration) {
        let period = call.attributes().iter().find(|it| it[0] == 1).map(|it| it[1]);
        SAMPLER.lock().unwrap().period = period.unwrap_or(DEFAULT_PERIOD);
    }
    fn standin_overflow_samples() {
        SAMPLER.lock().unwrap().overflowed = true;
    }
    // 0 for no sampler, 1 for the first, and 2 for one with a longer period.
    fn standin_is_sampling() {
        u32::from(is_enabled()) << u32::from(SAMPLER.lock().unwrap().period > 14)
    }
    fn cuptiPCSamplingStart() {
        if crate::graphs::break_captures() { INVALID_OPERATION } else { set_running(true) }
    }
    fn cuptiPCSamplingStop() {
        set_running(false)
    }
    fn cuptiPCSamplingGetNumStallReasons(call: &mut Call<usize>) {
        *call.1 = REASONS.len();
    }
    fn cuptiPCSamplingGetStallReasons(call: &mut Reasons) {
        *call.indices = [10, 11, 12, 13];
        for (room, name) in call.names.iter_mut().zip(REASONS) {
            room[..name.count_bytes()].copy_from_slice(name.to_bytes());
        }
    }
    // One place at a time, so that a reader that stops early shows.
    fn cuptiPCSamplingGetData(call: &mut Call<Data>) {
        let (data, mut sampler) = (&mut *call.1, SAMPLER.lock().unwrap());
        let next = if sampler.overflowed { None } else { sampler.unread.pop() };
        (data.count, data.remaining) = (next.iter().count(), sampler.unread.len());
        if let Some((cubin, function, offset, samples)) = next {
            let place = &mut *data.place;
            (place.cubin, place.offset, place.function) = (cubin, offset, function.as_ptr());
            *place.stalls = [0, 1, 2, 3].map(|at| [10 + at as u32, SHARES[at] * samples]);
            place.count = REASONS.len();
        }
        if sampler.overflowed { OUT_OF_MEMORY } else { 0 }
    }
    fn cuptiGetCubinCrc(call: &mut [u64; 4]) {
        call[3] = call[1];
    }

    fn standin_load_cubin(cubin: *const u8, size: usize, offsets: *const u64, count: usize) {
        let mut sampler = SAMPLER.lock().unwrap();
        // SAFETY: the test passes that many offsets.
        (sampler.cubin, sampler.offsets) = (size as u64, unsafe { slice::from_raw_parts(offsets, count) }.into());
        drop(sampler);
        callbacks::describe(MODULE_LOADED, [0, size, cubin.expose_provenance(), 0, 0]);
    }
}
