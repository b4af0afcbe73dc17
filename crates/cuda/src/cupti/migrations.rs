//! The records of unified memory: pages that move between host and GPUs, and the faults on them.

use super::{ActivityKind, Cupti};
use crate::Result;

functions! {
    safe {}
    unsafe {
        cuptiActivityConfigureUnifiedMemoryCounter(*mut CUpti_ActivityUnifiedMemoryCounterConfig, u32);
    }
}

constants! {
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_SINGLE_DEVICE = 1;
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD = 1;
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH = 2;
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT = 3;
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT = 4;
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD = 8;
    CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER = 1;
    CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE = 2;
    CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_PREFETCH = 3;
    CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_EVICTION = 4;
    CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_ACCESS_COUNTERS = 5;
}

structs! {
    CUpti_ActivityUnifiedMemoryCounterConfig { scope: u32, kind: u32, deviceId: u32, enable: u32 }
}

records! {
    counter = CUpti_ActivityUnifiedMemoryCounter {
        counterKind: u32 = 4, value: u64 = 8, start: u64 = 16, end: u64 = 24, address: u64 = 32,
        srcId: u32 = 40, dstId: u32 = 44, flags: u32 = 56,
    }
}

const TO_DEVICE: u32 = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD;
const TO_HOST: u32 = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH;
const TO_PEER: u32 = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD;
const CPU_FAULT: u32 = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT;
const GPU_FAULT: u32 = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT;

/// Managed pages that moved, or faults on one page.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Migration {
    pub kind: MigrationKind,
    /// Why pages moved; `None` for a fault, or if CUPTI does not say.
    pub cause: Option<MigrationCause>,
    /// The GPU that took or gave the pages, or that faulted. Between two, the one that took them.
    pub device: Option<u32>,
    pub address: u64,
    /// The bytes that moved, or the number of faults.
    pub amount: u64,
    pub start: u64,
    /// The same as the start for a fault of the CPU, which is not timed.
    pub end: u64,
}

/// What a [`Migration`] tells of.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum MigrationKind {
    ToDevice,
    ToHost,
    ToPeer,
    GpuFault,
    CpuFault,
}

/// Why pages moved.
#[derive(Clone, Copy, Debug)]
pub enum MigrationCause {
    /// A fault asked for them, or for a page nearby.
    Fault,
    /// The program prefetched them.
    Prefetch,
    /// The GPU needed their room.
    Eviction,
    /// The driver saw them read often from afar.
    AccessCounter,
}

impl Cupti {
    /// Switches on the records of unified memory. The driver must have been initialised.
    pub fn trace_migrations(&self) -> Result<()> {
        // Where a GPU cannot fault, as on Windows, pages still move at each launch.
        self.count_migrations(&[TO_DEVICE, TO_HOST, CPU_FAULT, GPU_FAULT, TO_PEER])
            .or_else(|_| self.count_migrations(&[TO_DEVICE, TO_HOST, CPU_FAULT, GPU_FAULT]))
            .or_else(|_| self.count_migrations(&[TO_DEVICE, TO_HOST]))
    }

    fn count_migrations(&self, kinds: &[u32]) -> Result<()> {
        // The scope and the device have been ignored since CUDA 7, but must be valid.
        let scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_SINGLE_DEVICE;
        let config = |&kind| CUpti_ActivityUnifiedMemoryCounterConfig {
            scope,
            kind,
            deviceId: 0,
            enable: 1,
        };
        let mut configs: Vec<_> = kinds.iter().map(config).collect();
        let (first, count) = (configs.as_mut_ptr(), configs.len() as u32);
        // SAFETY: there are that many.
        unsafe {
            call!(self.migrations, cuptiActivityConfigureUnifiedMemoryCounter(first, count))
        }?;
        self.trace(ActivityKind::Migration, true)
    }
}

pub(super) fn decode(record: &[u8]) -> Option<Migration> {
    let (source, target) = (counter::srcId.read(record)?, counter::dstId.read(record)?);
    let (value, start) = (counter::value.read(record)?, counter::start.read(record)?);
    let (end, cause) = (counter::end.read(record)?, cause(counter::flags.read(record)?));
    let (kind, cause, device, amount, end) = match counter::counterKind.read(record)? {
        TO_DEVICE => (MigrationKind::ToDevice, cause, Some(target), value, end),
        TO_HOST => (MigrationKind::ToHost, cause, Some(source), value, end),
        TO_PEER => (MigrationKind::ToPeer, cause, Some(target), value, end),
        GPU_FAULT => (MigrationKind::GpuFault, None, Some(source), value, end),
        // Its value is the address of the instruction.
        CPU_FAULT => (MigrationKind::CpuFault, None, None, 1, start),
        _ => return None,
    };
    let address = counter::address.read(record)?;
    Some(Migration { kind, cause, device, address, amount, start, end })
}

pub(crate) fn cause(flags: u32) -> Option<MigrationCause> {
    Some(match flags {
        CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER => MigrationCause::Prefetch,
        // What CUPTI calls a prefetch is the driver's guess at the pages around a fault.
        CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE
        | CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_PREFETCH => MigrationCause::Fault,
        CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_EVICTION => MigrationCause::Eviction,
        CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_ACCESS_COUNTERS => {
            MigrationCause::AccessCounter
        }
        _ => return None,
    })
}
