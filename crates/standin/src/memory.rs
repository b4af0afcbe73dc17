//! Copies and allocations, which take no time and leave only their records.

use std::sync::atomic::{AtomicU64, Ordering};

use warplens_platform::host::monotonic_ns;

use crate::activity::activity;
use crate::callbacks::driver_call;
use crate::records::Record;

const ALLOCATION_BYTES: u64 = 1 << 20;
const MANAGED: u32 = 5;
const MANAGED_STATIC: u32 = 7;
/// Counters of unified memory below this one count bytes, and the driver moves so many at a time.
const CPU_FAULTS: u32 = 3;
const PIECE_BYTES: u64 = 64 << 10;

fn record(call: &str, make: impl FnOnce(u32, u64) -> Record) {
    driver_call(call, &(), None, |correlation| activity().emit(make(correlation, monotonic_ns())));
}

export! {
    fn cuMemcpyHtoDAsync_v2(target: u64, source: u64, bytes: u64, stream: u64) {
        driver_call("cuMemcpyHtoDAsync_v2", &[target, source, bytes, stream], None, |id| {
            activity().emit(Record::upload(bytes, stream as u32, id, monotonic_ns()));
        });
    }
    fn cuMemcpyDtoDAsync_v2() {
        driver_call("cuMemcpyDtoDAsync_v2", &[0; 4], None, |_| {});
    }
    fn standin_peer_copy(source: u32, target: u32, bytes: u32) {
        activity().emit(Record::peer_copy(source, target, bytes.into(), monotonic_ns()));
    }
    fn cuMemAllocAsync(address: &mut u64, _bytes: u64, _stream: usize) {
        static NEXT: AtomicU64 = AtomicU64::new(1 << 41);
        *address = NEXT.fetch_add(ALLOCATION_BYTES, Ordering::Relaxed);
        record("cuMemAllocAsync", |id, now| Record::allocation(false, *address, ALLOCATION_BYTES, id, now));
    }
    fn cuMemAllocManaged(address: &mut u64, bytes: u64, _flags: u32) {
        static NEXT: AtomicU64 = AtomicU64::new(1 << 42);
        *address = NEXT.fetch_add(bytes, Ordering::Relaxed);
        record("cuMemAllocManaged", |id, now| Record::allocation(false, *address, bytes, id, now).of_memory(MANAGED));
    }
    fn standin_managed_variable() {
        activity().emit(Record::allocation(false, 1 << 43, 4, 0, monotonic_ns()).of_memory(MANAGED_STATIC));
    }
    fn cuptiActivityConfigureUnifiedMemoryCounter(_configs: usize, _count: u32) {}
    fn standin_migrate(counter: u32, address: u64, amount: u64, flags: u32) {
        let (mut activity, now) = (activity(), monotonic_ns());
        let piece = if counter < CPU_FAULTS { PIECE_BYTES.min(amount) } else { amount };
        for offset in (0..amount).step_by(piece as usize) {
            activity.emit(Record::migration(counter, address + offset, piece, flags, now));
        }
    }
    fn cuMemFreeAsync(address: u64, _stream: usize) {
        record("cuMemFreeAsync", |id, now| Record::allocation(true, address, ALLOCATION_BYTES, id, now));
    }
}
