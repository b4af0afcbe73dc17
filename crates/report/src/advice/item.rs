//! One piece of advice.

use std::ops::Range;

use strum::{EnumIter, EnumMessage, IntoEnumIterator};

/// What a piece of advice is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter, EnumMessage)]
#[non_exhaustive]
pub enum Rule {
    /// The GPU finishes kernels faster than the host launches them.
    LaunchBound,
    /// The GPU waits through long stretches of host code.
    HostGaps,
    /// The GPU is idle while the host waits in MPI.
    MpiWait,
    /// The host waits for the GPU, which then waits for the host.
    Synchronization,
    /// Large copies use pageable host memory.
    PageableCopies,
    /// Many copies are too small for their fixed cost.
    TinyCopies,
    /// The loop allocates and frees memory.
    AllocationInLoop,
    /// Kernels are loaded or compiled at their first launch.
    FirstUse,
    /// Kernels fetch back the managed pages that the host has touched.
    PageFaults,
    /// Communication runs with no computing beside it.
    ExposedCommunication,
    /// Collectives wait for one rank.
    LateRank,
    /// Many collectives are too small for their fixed cost.
    SmallCollectives,
    /// A library's products have sizes that rule out its fast kernels.
    UnalignedProducts,
    /// A launch leaves most SMs with no block.
    TooFewBlocks,
    /// Too few warps fit on an SM to hide latency.
    LowOccupancy,
    /// A warp's global accesses are scattered.
    Uncoalesced,
    /// A warp's shared accesses fall in the same banks.
    BankConflicts,
    /// Values live in local memory.
    Spills,
    /// Few of a warp's threads run each instruction.
    Divergence,
    /// A matrix product does not use tensor cores.
    IdleTensorCores,
    /// A kernel is near the limit of the memory system.
    MemoryBound,
    /// A kernel is near the limit of the SMs.
    ComputeBound,
    /// A kernel is near neither limit.
    LatencyBound,
    /// A kernel matters, and only counters can tell what limits it.
    NeedsCounters,
}

impl Rule {
    /// The one with this [name](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::iter().find(|rule| rule.name() == name)
    }

    /// What it means, in a sentence.
    pub fn meaning(self) -> &'static str {
        self.get_documentation().unwrap_or_default().trim()
    }

    /// Its name in CSV and JSON, which is stable.
    pub fn name(self) -> &'static str {
        match self {
            Self::LaunchBound => "launch-bound",
            Self::HostGaps => "host-gaps",
            Self::MpiWait => "mpi-wait",
            Self::Synchronization => "synchronization",
            Self::PageableCopies => "pageable-copies",
            Self::TinyCopies => "tiny-copies",
            Self::AllocationInLoop => "allocation-in-loop",
            Self::FirstUse => "first-use",
            Self::PageFaults => "page-faults",
            Self::ExposedCommunication => "exposed-communication",
            Self::LateRank => "late-rank",
            Self::SmallCollectives => "small-collectives",
            Self::UnalignedProducts => "unaligned-products",
            Self::TooFewBlocks => "too-few-blocks",
            Self::LowOccupancy => "low-occupancy",
            Self::Uncoalesced => "uncoalesced",
            Self::BankConflicts => "bank-conflicts",
            Self::Spills => "spills",
            Self::Divergence => "divergence",
            Self::IdleTensorCores => "idle-tensor-cores",
            Self::MemoryBound => "memory-bound",
            Self::ComputeBound => "compute-bound",
            Self::LatencyBound => "latency-bound",
            Self::NeedsCounters => "needs-counters",
        }
    }
}

/// A piece of advice. Its text quotes the profile, so it must be shown as text, never as markup.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// What it is about.
    pub rule: Rule,
    /// What is slow, in a line.
    pub title: String,
    /// The mangled name of the kernel, if it is about one.
    pub kernel: Option<String>,
    /// The most that it could save. Savings overlap, so they do not add up.
    pub saving_ns: Option<i64>,
    /// The saving as a share of the steady state or, for start-up, of the whole run.
    pub saving_percent: Option<f64>,
    /// What was measured, in sentences.
    pub evidence: Vec<String>,
    /// What to do.
    pub next_step: String,
    /// A command line that would tell more.
    pub command: Option<String>,
    /// A stretch of the timeline that shows it.
    pub place: Option<Range<i64>>,
}

impl Item {
    pub(super) fn new(rule: Rule, title: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self {
            rule,
            title: title.into(),
            kernel: None,
            saving_ns: None,
            saving_percent: None,
            evidence: Vec::new(),
            next_step: next_step.into(),
            command: None,
            place: None,
        }
    }

    pub(super) fn seen(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    /// Adds a sentence to its next step, if that applies to this program.
    pub(super) fn hint(mut self, applies: bool, hint: &str) -> Self {
        if applies {
            self.next_step = format!("{} {hint}", self.next_step);
        }
        self
    }

    pub(super) fn with_command(self, command: Option<String>) -> Self {
        let note = command.as_deref().and_then(warplens_names::note_on_masking);
        Self { command, ..self.hint(note.is_some(), note.unwrap_or_default()) }
    }

    /// It could save `part` of the nanoseconds in `whole`.
    pub(super) fn saving(mut self, part: f64, whole: f64) -> Self {
        self.saving_ns = Some(part as i64);
        self.saving_percent = (whole > 0.0).then(|| (part * 100.0 / whole).min(100.0));
        self
    }
}
