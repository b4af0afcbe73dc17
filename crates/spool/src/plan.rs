//! The launcher's instructions to every process of a run.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::format::{self, Error, PLAN_MAGIC};
use crate::record::Clock;

/// The environment variable that names the recording's folder to every descendant process.
pub const FOLDER_VARIABLE: &str = "WARPLENS_SPOOL";
const PLAN_FILE: &str = "plan";
/// More than any command line can fill.
const MAX_PLAN_BYTES: u64 = 64 << 20;

/// What to record: the launcher's instructions to every process of the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The command that was started, quoted as for a shell.
    pub command: String,
    /// The launcher's machine.
    pub host: String,
    /// The start of the run on that machine.
    pub start: Clock,
    /// The kinds of record to keep.
    pub trace: Trace,
    /// When to record.
    pub window: Window,
    /// How the program itself opens and closes that window.
    pub capture: Capture,
    /// The CUPTI library that the user named.
    pub cupti: Option<PathBuf>,
    /// What the launcher has learnt about the copies here.
    pub cupti_choice: CuptiChoice,
    /// The size past which neither a spool nor the profile grows.
    pub max_bytes: Option<u64>,
    /// The bytes of the spool's disk that are left free for the program.
    pub reserve_bytes: u64,
    /// Whether costly detail is on all the time, rather than in bursts.
    pub all_detail: bool,
    /// Whether each launch of a graph is timed as a whole, in place of its nodes.
    pub whole_graphs: bool,
    /// Whether the trace itself comes in bursts, with whole graphs between them, and only the
    /// latest `max_bytes` are kept.
    pub light: bool,
    /// Whether to follow the framework's allocator.
    pub memory: bool,
    /// Which launches get more than a trace.
    pub selection: Selection,
    /// Whether to record their arguments and shapes.
    pub arguments: bool,
    /// Whether to record the calls that led to them.
    pub stacks: bool,
    /// Whether to sample their instructions.
    pub hotspots: bool,
    /// Whether to count their instructions too, and keep their machine code. It needs `hotspots`.
    pub source: bool,
    /// Whether `source` gets only the launches that the counters can spare.
    pub counters_first: bool,
    /// The hardware counters to read for them.
    pub counters: Option<Counting>,
    /// Whether to sample counters in bursts, for the kernels that run in them.
    pub sampled_counters: bool,
    /// How often to sample each device's counters.
    pub sample_interval: Option<Duration>,
    /// Whether someone is watching, so that records should come soon rather than cheaply.
    pub live: bool,
    /// What another tool's command line asked to see, which the profile keeps for its `-i`.
    pub request: Vec<String>,
}

impl Plan {
    /// Whether it needs a CUPTI that has the counter APIs.
    pub fn needs_counters(&self) -> bool {
        self.counters.is_some() || self.source || self.needs_sampling()
    }

    /// Whether it needs the API that samples counters.
    pub fn needs_sampling(&self) -> bool {
        self.sampled_counters || self.sample_interval.is_some()
    }

    /// Whether any launch of a graph is timed as a whole.
    pub fn times_whole_graphs(&self) -> bool {
        self.trace.kernels && (self.whole_graphs || self.light)
    }

    /// Whether it wants more than a trace of the launches that its [`Selection`] names.
    pub fn selects_launches(&self) -> bool {
        self.counters.is_some() || self.hotspots || self.arguments || self.stacks
    }

    /// Writes the plan into a recording's folder.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let bytes =
            postcard::to_extend(self, format::signature(PLAN_MAGIC)).map_err(io::Error::other)?;
        // A process that starts meanwhile must not read a part of it.
        let draft = folder.join(PLAN_FILE).with_extension("draft");
        fs::write(&draft, bytes)?;
        fs::rename(draft, folder.join(PLAN_FILE))
    }

    /// Reads the plan of a recording's folder.
    pub fn load(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(PLAN_FILE);
        let file = fs::metadata(&path)?;
        // An empty one may be of `/proc`, and as endless as a pipe.
        if !file.is_file() || !(1..=MAX_PLAN_BYTES).contains(&file.len()) {
            return Err(Error::Foreign);
        }
        let bytes = fs::read(path)?;
        postcard::from_bytes(format::check_signature(&bytes, PLAN_MAGIC)?).or(Err(Error::Damaged))
    }
}

/// Copies of CUPTI that would come first, but cannot do what the plan asks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CuptiChoice {
    /// Each, with the reason.
    pub passed_over: Vec<(PathBuf, String)>,
    /// The copy that can.
    pub instead: Option<PathBuf>,
    /// Whether that is loaded into each process ahead of the program's own.
    pub preload: bool,
}

impl CuptiChoice {
    /// The reason that the launcher and the agent can both see.
    pub const NO_COUNTERS: &str = "it is older than the counter API of 12.6 Update 2";

    /// What is wrong with the first release of 13.0.
    pub const UNSAFE_TO_SWITCH: &str =
        "CUPTI 13.0 before Update 1 can crash in a flush, and deadlock when tracing is switched";

    /// The copy that each process starts with.
    pub fn preloaded(&self) -> Option<&Path> {
        self.instead.as_deref().filter(|_| self.preload)
    }
}

/// The kinds of record to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// Kernel executions.
    pub kernels: bool,
    /// Copies and memsets.
    pub copies: bool,
    /// Allocations and frees.
    pub allocations: bool,
    /// Migrations and page faults of managed memory.
    pub migrations: bool,
    /// Waits for streams, events and contexts.
    pub synchronization: bool,
    /// NVTX ranges and marks.
    pub nvtx: bool,
    /// The operator, module and line behind each launch of a framework.
    pub operators: bool,
    /// Samples of what the host's threads are doing.
    pub host: bool,
    /// The clocks, power and temperature of each GPU, which the launcher has read.
    pub device_state: bool,
    /// Calls of the runtime and driver APIs.
    pub api: ApiCalls,
}

impl Trace {
    /// No records at all.
    pub const NONE: Self = Self {
        kernels: false,
        copies: false,
        allocations: false,
        migrations: false,
        synchronization: false,
        nvtx: false,
        operators: false,
        host: false,
        device_state: false,
        api: ApiCalls::None,
    };
}

impl Default for Trace {
    fn default() -> Self {
        Self {
            kernels: true,
            copies: true,
            allocations: true,
            migrations: true,
            synchronization: true,
            nvtx: true,
            operators: true,
            host: true,
            device_state: true,
            api: ApiCalls::Work,
        }
    }
}

/// Which API calls to keep. Each level includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ApiCalls {
    /// No calls.
    None,
    /// The calls that launch, copy, allocate or wait.
    Work,
    /// Every call.
    All,
}

/// When to record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// Nothing is recorded until this long after the start of the run.
    pub delay: Duration,
    /// Recording ends for good this long after it first could begin.
    pub duration: Option<Duration>,
    /// Record only between `cudaProfilerStart` and `cudaProfilerStop`.
    pub on_request: bool,
    /// Record nothing until the [`ControlFile`](crate::ControlFile) opens.
    pub paused: bool,
}

/// How the program opens and closes the window.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capture {
    /// An NVTX range that makes the requests, in place of `cudaProfilerStart` and its stop.
    pub range: Option<String>,
    /// Whether `cudaProfilerStop` counts even in a window that needs no request.
    pub stoppable: bool,
    /// How many times each process may open the window.
    pub most: Option<u32>,
    /// Whether it stays open once it has been opened.
    pub endless: bool,
    /// Whether the launcher saves the plan anew before it opens each window, with other values
    /// here and in [`Window::on_request`].
    pub renewable: bool,
}

/// Which launches get more than a trace. Patterns and lists are as the user typed them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// `-k`: a launch must match one of these, if there are any.
    pub kernels: Vec<String>,
    /// `--nvtx-include`: a launch must be inside one of these, if there are any.
    pub ranges: Vec<String>,
    /// `--devices`, by each process's own numbers.
    pub devices: Option<String>,
    /// `--ranks`.
    pub ranks: Option<String>,
    /// How many matching launches each process passes over first.
    pub skip: u64,
    /// How many it takes after those.
    pub count: Option<u64>,
    /// The one form of a name that patterns see; otherwise they see all three.
    pub name_base: Option<String>,
    /// A launch must be inside one of these nestings of NVTX ranges, if there are any.
    pub nested_in: Vec<String>,
    /// It must be inside none of these.
    pub not_nested_in: Vec<String>,
    /// Only the program's own process, whose parent has this id.
    pub only_child_of: Option<u32>,
    /// For counters: `context:stream:name:invocation`.
    pub kernel_id: Option<String>,
    /// For counters: how many launches of any kind each process passes over first.
    pub skip_before_match: u64,
    /// For counters: what `skip` and `count` count within, if not the whole process.
    pub counted_per: Option<String>,
}

impl Selection {
    /// The count that asks for a result for every matching launch.
    pub const EVERY: u64 = u64::MAX;

    /// Whether it leaves out some launches of the processes and GPUs that it takes.
    pub fn picks_launches(&self) -> bool {
        let Self { devices, ranks, .. } = self.clone();
        *self != Self { devices, ranks, ..Self::default() }
    }

    /// Whether `skip` and `count` take the matching launch that comes after `earlier` others.
    pub fn takes(&self, earlier: u64) -> bool {
        earlier.checked_sub(self.skip).is_some_and(|taken| self.count.is_none_or(|it| taken < it))
    }
}

/// Which hardware counters to read, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counting {
    /// Metrics that the user named. One that a chip lacks is a finding.
    pub metrics: Vec<String>,
    /// Metrics from sets. One that a chip lacks is left out.
    pub optional_metrics: Vec<String>,
    /// How to get more than one pass.
    pub replay: Replay,
    /// Whether to empty the GPU's cache before each measured launch.
    pub cold_caches: bool,
    /// The added time after which a process stops counting.
    pub budget: Option<Duration>,
    /// The warplens binary, which tests a CUPTI in a process of its own.
    pub launcher: PathBuf,
    /// Where the results of those tests are kept.
    pub cache: Option<PathBuf>,
}

/// How to get more than one pass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Replay {
    /// Kernel replay where it is clearly safe and cheap, and otherwise rotation.
    #[default]
    Auto,
    /// Kernel replay wherever it is clearly safe, however slow, and otherwise rotation. Only the
    /// launches that it replays go without cold caches.
    KernelIfSafe,
    /// Each pass on another like launch.
    Rotate,
    /// Each pass on the same launch, with device memory put back in between.
    Kernel,
    /// Each pass in another run of the program.
    Application {
        /// The pass of this run, from 0.
        pass: u32,
        /// Where runs leave their partial results for the next.
        folder: PathBuf,
        /// Whether this is the last run, which reports the results.
        last: bool,
    },
}
