//! A kernel that faults, and the reset that gives a process a fresh context.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use crate::activity::activity;
use crate::callbacks::{self, CONTEXT_CREATED, CONTEXT_ENDING, driver_call};
use crate::pc_sampling;
use crate::profiler::{pm_sampling, range};

const ILLEGAL_ADDRESS: u32 = 700;
const OUT_OF_RESOURCES: u32 = 701;

static NEXT_KERNEL_FAULTS: AtomicBool = AtomicBool::new(false);
static REFUSES_LAUNCHES: AtomicBool = AtomicBool::new(false);
static STATUS: AtomicU32 = AtomicU32::new(0);

/// What every call returns: after a fault, its error.
pub fn status() -> u32 {
    STATUS.load(Ordering::Relaxed)
}

/// What a call's record says that it returned.
pub fn result() -> u32 {
    if REFUSES_LAUNCHES.load(Ordering::Relaxed) { OUT_OF_RESOURCES } else { status() }
}

/// Whether the kernel that is starting faults or is refused, and so never ends.
pub fn strikes() -> bool {
    let strikes = NEXT_KERNEL_FAULTS.swap(false, Ordering::Relaxed);
    if strikes {
        STATUS.store(ILLEGAL_ADDRESS, Ordering::Relaxed);
        activity().lose_times();
    }
    strikes || REFUSES_LAUNCHES.load(Ordering::Relaxed)
}

export! {
    fn standin_refuse_launches(on: u32) {
        REFUSES_LAUNCHES.store(on != 0, Ordering::Relaxed);
    }
    fn standin_fault_in_next_kernel() {
        NEXT_KERNEL_FAULTS.store(true, Ordering::Relaxed);
    }
    fn cuDevicePrimaryCtxReset_v2(_device: u32) {
        driver_call("cuDevicePrimaryCtxReset_v2", &(), None, |_| {
            callbacks::resource(CONTEXT_ENDING, [0, 0]);
            // CUPTI crashes if one of these is used after its context has gone.
            assert!(!range::is_enabled() && !pm_sampling::is_enabled() && !pc_sampling::is_enabled());
            STATUS.store(0, Ordering::Relaxed);
        });
        callbacks::resource(CONTEXT_CREATED, [0, 0]);
    }
}
