//! Everything that a process can say.
//!
//! Times are nanoseconds on the process's monotonic clock. Ids count from 1 within one stream.
//! Records arrive in no particular order of time, but a [`Record::Name`] or [`Record::Device`]
//! comes before any record that refers to it, and a range starts before it ends.

use serde::{Deserialize, Serialize};
use warplens_causes::Finding;

use crate::annotations::Annotation;
use crate::collectives::{Collective, Communicator};
use crate::counters::{Counters, Metric, PmSample, SampleBurst};
use crate::details::Detail;
use crate::host::Host;
use crate::hotspots::{Cubin, Hotspots};
use crate::instructions::InstructionCounts;
use crate::migrations::Migration;
use crate::owners::Ownership;
use crate::{Epoch, Stop};

/// One entry of a stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record<'a> {
    /// Who is writing. Always first.
    Process(Process),
    /// The process is a rank that its parent started, as under Lightning.
    Spawned(Spawned),
    /// The process initialised CUDA. One that only uses NVTX never says this.
    CudaStarted(CudaStarted),
    /// A GPU on which the process made a context.
    Device(Device),
    /// A context has only some of its GPU's SMs.
    GreenContext {
        /// As in [`Execution::context`].
        context: u32,
        /// How many it has.
        sm_count: u32,
    },
    /// Text that later records refer to by id.
    Name {
        /// The id that later records use.
        id: u32,
        /// A kernel's name as the compiler wrote it, or an API function's name.
        text: &'a str,
    },
    /// A kernel ran.
    Kernel(Kernel),
    /// Memory was copied or set.
    Transfer(Transfer),
    /// Memory was allocated or freed.
    Allocation(Allocation),
    /// The host or a stream waited for the GPU.
    Synchronization(Synchronization),
    /// A runtime or driver function was called.
    ApiCall(ApiCall),
    /// An NVTX range opened.
    RangeStart(#[serde(borrow)] RangeStart<'a>),
    /// An NVTX range closed. A mark is a range that closes at the time it opens.
    RangeEnd {
        /// The [`RangeStart::id`].
        id: u64,
        /// When it closed.
        time: u64,
    },
    /// A set of ranges that were open together: `range`, inside all of `parent`.
    Scope {
        /// The id that launches, graph nodes and inner scopes use.
        id: u64,
        /// The scope around this one. Its id is lower.
        parent: Option<u64>,
        /// The [`RangeStart::id`] of the innermost range.
        range: u64,
    },
    /// GPU work was submitted inside a scope.
    Launch {
        /// The [`Execution::correlation`] of that work.
        correlation: u32,
        /// The ranges that were open.
        scope: u64,
    },
    /// A graph node was captured or added inside a scope.
    GraphNode {
        /// The [`GraphNode::node`].
        node: u64,
        /// The ranges that were open.
        scope: u64,
    },
    /// A node is a copy of another, whose scope (or lack of one) replaces its own.
    GraphNodeCloned {
        /// The copy.
        node: u64,
        /// The node that it was copied from.
        original: u64,
    },
    /// Recording was switched on or off. It is off until the first of these.
    Recording {
        /// Whether it is now on.
        on: bool,
        /// When it was switched.
        time: u64,
    },
    /// Records that will never arrive. Counts add up.
    Lost {
        /// Why not.
        reason: Loss,
        /// How many.
        count: u64,
    },
    /// Something went wrong in this process.
    Finding(Finding),
    /// All finished work has been written, because the process is about to end.
    End {
        /// When the last flush was done.
        time: u64,
    },
    /// The process lives on after an [`Record::End`]: its `exec` failed.
    Resumed,
    /// A metric that later records refer to by id.
    Metric(Metric),
    /// The hardware counters of a launch.
    Counters(Counters),
    /// A device's counters over a short time.
    PmSample(PmSample),
    /// Arguments, a library's call or a stack.
    Detail(#[serde(borrow)] Detail<'a>),
    /// Code that samples refer to.
    Cubin(#[serde(borrow)] Cubin<'a>),
    /// Samples of a function's instructions.
    Hotspots(#[serde(borrow)] Hotspots<'a>),
    /// The process has followed the control file to this epoch, and has written all of the one before.
    Epoch(Epoch),
    /// A category, a payload or a name from NVTX, or the time of a scope.
    Annotation(#[serde(borrow)] Annotation<'a>),
    /// The process has switched on all that the open epoch records, so `warplens start` may return.
    Started,
    /// Records before this one could not be written. Counts add up.
    Missed(Stop),
    /// An operator, a module or a block of the framework's memory.
    Ownership(#[serde(borrow)] Ownership<'a>),
    /// A stretch in which some costly detail was on.
    Burst(#[serde(borrow)] Burst<'a>),
    /// A sample of a host thread, or what such samples refer to.
    Host(#[serde(borrow)] Host<'a>),
    /// Managed pages moved, or were faulted on.
    Migration(Migration),
    /// Work had not finished when its process or window ended. A [`Record::Lost`] counts it too.
    Unfinished(Unfinished),
    /// A collective, a send or a receive was called.
    Collective(#[serde(borrow)] Collective<'a>),
    /// The process belongs to a communicator.
    Communicator(#[serde(borrow)] Communicator<'a>),
    /// What each instruction of a function did in one launch.
    Instructions(#[serde(borrow)] InstructionCounts<'a>),
    /// A device's counters through a burst of short intervals.
    SampleBurst(SampleBurst),
    /// A graph ran, and its nodes have no records.
    GraphLaunch {
        /// From the start of its first node to the end of its last.
        execution: Execution,
        /// As in [`GraphNode::graph`].
        graph: u32,
    },
}

impl Record<'_> {
    /// Whether it tells how the recording went, rather than what the program did.
    pub(crate) fn is_status(&self) -> bool {
        matches!(
            self,
            Self::Process(_)
                | Self::Spawned(_)
                | Self::Recording { .. }
                | Self::Lost { .. }
                | Self::Missed(_)
                | Self::Finding(_)
                | Self::End { .. }
                | Self::Resumed
                | Self::Epoch(_)
                | Self::Started
        )
    }
}

/// A stretch in which some costly detail was on. It is written as it starts, and again as it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Burst<'a> {
    /// Which detail, such as `operators`.
    pub detail: &'a str,
    /// When it was switched on.
    pub start: u64,
    /// When it was switched off.
    pub end: Option<u64>,
}

impl Burst<'_> {
    /// The detail of `--set quick`.
    pub const COUNTERS: &'static str = "counters";
    /// No detail, but a time in which the agent kept a thread of the program waiting.
    pub const HOLD: &'static str = "hold";
    /// The detail of a light run's bursts: kernels, copies, calls and all else that is traced.
    pub const TRACE: &'static str = "trace";
}

/// Two clocks read at one moment, which lets machines be aligned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    /// Nanoseconds on the clock that records use.
    pub monotonic: u64,
    /// Nanoseconds since 1970.
    pub wall: u64,
}

/// A process of the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// The operating system's id.
    pub pid: u32,
    /// The machine's name.
    pub host: String,
    /// Its rank under a parallel launcher.
    pub rank: Option<u32>,
    /// How many ranks that launcher started, where it tells.
    pub job_size: Option<u32>,
    /// Its command line, quoted as for a shell.
    pub command: String,
    /// When it first met warplens.
    pub clock: Clock,
}

/// A rank that knows only its place on its node. Its parent is that node's first rank, which may
/// have introduced itself before it knew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spawned {
    /// The parent's id.
    pub parent: u32,
    /// The node's number, from 0.
    pub node: u32,
    /// Its number among the ranks of that node, from 1.
    pub local_rank: u32,
    /// How many ranks there are on all nodes.
    pub job_size: u32,
}

/// The CUDA software in a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CudaStarted {
    /// The driver's CUDA version, as 13000 for 13.0.
    pub driver_version: Option<u32>,
    /// The CUPTI library in use.
    pub cupti_path: Option<String>,
    /// Its API version.
    pub cupti_version: Option<u32>,
}

/// A GPU. A field that the driver would not give is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// The process's own number for it, which other records use.
    pub ordinal: u32,
    /// Its identity across processes, as `nvidia-smi -L` prints it.
    pub uuid: Option<String>,
    /// The product name.
    pub name: Option<String>,
    /// The chip, such as `GH100`.
    pub chip: Option<String>,
    /// The major and minor compute capability.
    pub compute_capability: Option<(u32, u32)>,
    /// The number of streaming multiprocessors.
    pub sm_count: Option<u32>,
    /// The size of its memory.
    pub memory_bytes: Option<u64>,
    /// What one streaming multiprocessor can hold.
    pub sm_limits: Option<SmLimits>,
}

/// What one streaming multiprocessor can hold, from which occupancy follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SmLimits {
    /// Resident threads.
    pub threads: u32,
    /// Resident blocks.
    pub blocks: u32,
    /// 32-bit registers.
    pub registers: u32,
    /// Bytes of shared memory.
    pub shared_bytes: u32,
    /// Bytes of shared memory that the driver keeps for itself in each block.
    pub reserved_shared_bytes: u32,
}

/// Where and when a piece of GPU work ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Execution {
    /// The [`Device::ordinal`].
    pub device: u32,
    /// CUPTI's id of the context.
    pub context: u32,
    /// CUPTI's id of the stream.
    pub stream: u32,
    /// When it started.
    pub start: u64,
    /// How long it ran.
    pub duration: u64,
    /// Shared with the call that submitted it. It wraps; the store widens it.
    pub correlation: u32,
    /// The graph node that it ran as.
    pub graph: Option<GraphNode>,
}

/// A node of an executable CUDA graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GraphNode {
    /// The graph's id.
    pub graph: u32,
    /// The node's id, unique in the process.
    pub node: u64,
}

/// One run of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kernel {
    /// Where and when it ran.
    pub execution: Execution,
    /// The id of its [`Record::Name`].
    pub name: u32,
    /// Blocks in each dimension.
    pub grid: [u32; 3],
    /// Threads of a block in each dimension.
    pub block: [u32; 3],
    /// Blocks of a cluster in each dimension, if it was launched in clusters.
    pub cluster: Option<[u32; 3]>,
    /// Registers for each thread.
    pub registers: u16,
    /// Bytes of shared memory that the code declares.
    pub static_shared: u32,
    /// Bytes of shared memory that the launch asked for.
    pub dynamic_shared: u32,
    /// Bytes of local memory for each thread, if that is known.
    pub local_per_thread: Option<u32>,
    /// Whether we disturbed its timing to read counters.
    pub perturbed: bool,
}

/// A kernel, copy or memset that was still queued or running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    /// Where it was. Its start is 0 unless CUPTI knew it, and it has no duration.
    pub execution: Execution,
    /// The id of a kernel's [`Record::Name`].
    pub name: Option<u32>,
    /// When it was found so.
    pub time: u64,
}

/// A copy or a memset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    /// Where and when it ran.
    pub execution: Execution,
    /// What was read; `None` for a memset.
    pub source: Option<MemoryKind>,
    /// What was written.
    pub target: MemoryKind,
    /// Whether it went from one GPU to another.
    pub peer: bool,
    /// The [`Device::ordinal`]s of the GPUs that it read and wrote, where CUPTI names them.
    pub peer_devices: Option<(u32, u32)>,
    /// How much was written.
    pub bytes: u64,
}

/// An allocation or a free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    /// True for a free.
    pub freed: bool,
    /// The kind of memory.
    pub kind: MemoryKind,
    /// The [`Device::ordinal`].
    pub device: Option<u32>,
    /// The stream, for stream-ordered allocation.
    pub stream: Option<u32>,
    /// The first byte.
    pub address: u64,
    /// The size.
    pub bytes: u64,
    /// When it happened.
    pub time: u64,
    /// Shared with the call that did it.
    pub correlation: u32,
}

/// Where bytes live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MemoryKind {
    /// CUPTI did not say.
    Unknown,
    /// Ordinary host memory.
    Pageable,
    /// Page-locked host memory.
    Pinned,
    /// GPU memory.
    Device,
    /// A CUDA array.
    Array,
    /// Unified memory.
    Managed,
}

/// A wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Synchronization {
    /// Who waited for what.
    pub kind: WaitKind,
    /// CUPTI's id of the context.
    pub context: u32,
    /// The stream, where one takes part.
    pub stream: Option<u32>,
    /// The event, where one takes part.
    pub event: Option<u32>,
    /// When the call began.
    pub start: u64,
    /// How long it took.
    pub duration: u64,
    /// Shared with the call that waited.
    pub correlation: u32,
    /// Where the event was last recorded, if that is known.
    pub recorded: Option<EventRecord>,
}

/// A call that put an event behind the work of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventRecord {
    /// That stream.
    pub stream: u32,
    /// The call's correlation.
    pub correlation: u32,
}

/// Who waited for what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitKind {
    /// CUPTI did not say.
    Unknown,
    /// The host, for an event.
    Event,
    /// A stream, for an event.
    StreamWaitEvent,
    /// The host, for a stream.
    Stream,
    /// The host, for a whole context.
    Context,
}

/// One call of a runtime or driver function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiCall {
    /// The id of its [`Record::Name`].
    pub name: u32,
    /// The operating system's id of the calling thread.
    pub tid: u32,
    /// When it was entered.
    pub start: u64,
    /// How long it took.
    pub duration: u64,
    /// Shared with the work that it caused.
    pub correlation: u32,
    /// What it returned; 0 is success.
    pub result: u32,
}

/// The opening of an NVTX range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RangeStart<'a> {
    /// The id that its end and its scopes use.
    pub id: u64,
    /// How it was made.
    pub kind: RangeKind,
    /// The operating system's id of the thread that opened it.
    pub tid: u32,
    /// Its domain; `None` for the default one.
    pub domain: Option<&'a str>,
    /// Its message.
    pub name: &'a str,
    /// When it opened.
    pub time: u64,
}

/// How an NVTX range was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RangeKind {
    /// Push and pop: it covers its own thread.
    PushPop,
    /// Start and end: it covers every thread of the process.
    StartEnd,
    /// A moment.
    Mark,
}

/// Why records were lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Loss {
    /// CUPTI had no room for them.
    CuptiDropped,
    /// They came faster than the disk took them, and the agent's memory is capped.
    Backlog,
    /// The work was still queued or running when the process ended.
    Unfinished,
    /// CUPTI gave the work no times, or impossible ones.
    Untimed,
}
