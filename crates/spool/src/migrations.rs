//! The records of unified memory.

use serde::{Deserialize, Serialize};

/// The driver's own unit, a multiple of which no record crosses. Large allocations start at one.
pub const BLOCK_BYTES: u64 = 2 << 20;

/// Managed pages in a row that moved together, or faults close together in time and address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Migration {
    /// Which way the pages went, or who faulted.
    pub kind: MigrationKind,
    /// Why they moved; `None` for faults.
    pub cause: Option<MigrationCause>,
    /// The ordinal of the GPU that took or gave the pages, or that faulted.
    pub device: Option<u32>,
    /// The lowest address.
    pub address: u64,
    /// The bytes that moved, or the number of faults.
    pub amount: u64,
    /// When the first began.
    pub start: u64,
    /// When the last ended.
    pub end: u64,
}

/// What a [`Migration`] tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum MigrationKind {
    /// Pages went from the host to a GPU.
    ToDevice,
    /// They went from a GPU to the host.
    ToHost,
    /// They came from another GPU.
    ToPeer,
    /// A GPU touched pages that it had not mapped.
    GpuFault,
    /// The host did.
    CpuFault,
}

impl MigrationKind {
    /// Whether it counts faults rather than bytes.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::GpuFault | Self::CpuFault)
    }

    /// Whether a GPU waits for a record of this kind and cause.
    pub fn stalls_gpu(self, cause: Option<MigrationCause>) -> bool {
        self == Self::GpuFault || self != Self::ToHost && cause == Some(MigrationCause::Fault)
    }
}

/// Why pages moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
