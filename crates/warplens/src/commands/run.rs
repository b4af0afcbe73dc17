//! `warplens run`: records a program, saves its profile and prints the summary.

use std::ffi::OsString;
use std::io::Write;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use bytesize::ByteSize;
use clap::ValueEnum;
use warplens_cuda::search;
use warplens_names::mask_secrets;
use warplens_platform::quote_command;
use warplens_report::{Filter, Output, parse_duration};
use warplens_spool::{ApiCalls, Plan, Selection, Trace, Window};
use warplens_store::Profile;

use crate::counters::CounterOptions;
use crate::job::{Ended, Job, complain};
use crate::recording::{Announce, OutputOptions, Saved};
use crate::{ranks, terminal};

/// An empty profile is about this big.
const MIN_SIZE: ByteSize = ByteSize::kib(256);
/// What a light run keeps, unless `--max-size` says otherwise.
const LIGHT_SIZE: ByteSize = ByteSize::mb(250);

/// Record a program, save its profile and print a summary
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("selecting").args(["metrics", "set", "args", "stacks", "hotspots", "source"]).multiple(true))]
pub struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    /// What to record
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "default",
        ignore_case = true
    )]
    trace: Vec<TraceWord>,
    /// Record nothing until this long after the start, such as 30 (seconds) or 500ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// Stop recording after this long and save the profile; the program goes on
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Record nothing until `warplens start PID`; each `warplens stop PID` saves a profile
    #[arg(long)]
    paused: bool,
    /// With `off`, record only between cudaProfilerStart and cudaProfilerStop
    #[arg(long, value_name = "on|off", default_value = "on", hide_possible_values = true)]
    #[arg(action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    profile_from_start: bool,
    /// For long jobs: time whole graphs, trace all else in short bursts, and keep the latest stretch
    #[arg(long, conflicts_with_all = ["selecting", "counters", "sample", "detail", "memory"])]
    light: bool,
    /// When to record operators, which slow a program's host code while they are on
    #[arg(long, value_name = "WHEN", default_value = "bursts", ignore_case = true)]
    detail: Detail,
    /// Follow PyTorch's allocator, to name what holds GPU memory; implies `--detail all`
    #[arg(long)]
    memory: bool,
    /// Record each kernel's arguments, and the sizes of matrix products and convolutions
    #[arg(long)]
    args: bool,
    /// Record the native and Python calls that led to each launch
    #[arg(long)]
    stacks: bool,
    /// Sample the source lines at which warps wait, and why
    #[arg(long, conflicts_with = "sample")]
    hotspots: bool,
    /// Count and sample each line and machine instruction of the selected kernels
    #[arg(long, conflicts_with = "sample")]
    source: bool,
    /// Show top kernels, GPU busy share and memory under the program's output as it runs
    #[arg(long)]
    live: bool,
    /// The CUPTI to use: the library, or a folder or toolkit that holds it
    #[arg(long, value_name = "PATH")]
    cupti: Option<PathBuf>,
    /// Exit with 125 if the program succeeds but there is an error finding
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: OutputOptions,
    /// Stop recording when the profile reaches this size, such as 500MB; `--light` drops the oldest
    /// records instead
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<ByteSize>,
    #[command(flatten)]
    counters: CounterOptions,
    #[command(flatten)]
    filter: Filter,
    /// Pass over this many matching launches in each process before counters or arguments begin
    #[arg(short = 's', long = "launch-skip", value_name = "SKIP", requires = "selecting")]
    skip: Option<u64>,
    /// Take this many results in each process [default: one for each distinct launch]
    #[arg(short = 'c', long = "launch-count", value_name = "COUNT", requires = "selecting")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    #[arg(overrides_with = "count")]
    count: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Detail {
    /// From the start, and then in short bursts
    Bursts,
    /// For every launch
    All,
}

#[derive(Clone, Copy, ValueEnum)]
enum TraceWord {
    /// Kernels, each node of a graph included
    Kernels,
    /// Copies and memsets
    Copies,
    /// Allocations and frees
    Allocations,
    /// Migrations and page faults of managed memory
    Migrations,
    /// Waits for streams, events and contexts
    Sync,
    /// NVTX ranges and marks
    Nvtx,
    /// The PyTorch operator, module and line behind each launch
    Operators,
    /// Samples of the host's threads: their stacks, and what they wait for
    Host,
    /// The clocks, power, temperature and throttling of each GPU
    DeviceState,
    /// The API calls that launch, copy, allocate or wait
    Api,
    /// Every API call
    AllApi,
    /// All of the above but all-api
    Default,
    /// Everything
    All,
    /// Nothing
    None,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let plan = match args.plan() {
        Ok(plan) => plan,
        Err(error) => return Ok(complain(&error).into()),
    };
    let filter = args.summary_filter(&plan);
    let by_application = args.counters.is_by_application();
    let chosen = args.filter.ranks;
    let tell = move |saved: &Saved| {
        ranks::announce_once(saved, chosen.as_ref(), || announce(&saved.path, &filter));
    };
    let of_window: Announce = Box::new(tell.clone());
    let job = Job {
        command: args.command,
        plan,
        output: args.output,
        by_application,
        strict: args.strict,
        launch_options: Default::default(),
        announce: (!by_application).then_some(of_window),
        collector: None,
    };
    let Ended { status, saved } = job.record();
    saved.iter().for_each(tell);
    Ok(status.into())
}

/// Prints the summary of a new profile on standard error.
pub fn announce(path: &Path, filter: &Filter) {
    let (output, out) = terminal::stderr("Reading the profile");
    summarize(path, filter, output, out);
}

/// The profile is safe by now, so a failure here changes no exit status.
pub fn summarize(path: &Path, filter: &Filter, output: Output, mut out: impl Write) {
    let mut print = || -> anyhow::Result<()> {
        warplens_report::summary(&Profile::open(path)?, filter, output, &mut out)?;
        writeln!(out, "\nSaved {}", warplens_report::printable(&quote_command([path])))?;
        Ok(out.flush()?)
    };
    if let Err(error) = print() {
        terminal::say("warning", &format!("no summary of {}: {error:#}", path.display()));
    }
}

impl Args {
    /// Why these flags cannot be used together.
    pub fn contradiction(&self) -> Option<String> {
        let reruns_window = (self.paused && self.counters.is_by_application())
            .then_some("a window of `--paused` cannot be run again; use `--replay rotate`");
        let picks_launches =
            (self.skip.is_some() || self.count.is_some()) && !(self.args || self.stacks);
        let picks_sampled = (picks_launches && self.counters.is_quick()).then_some(
            "`--set quick` samples whatever runs, so `-s` and `-c` have nothing to pick; \
             use `--delay` and `--duration`, or `--set basic`",
        );
        let samples_twice = (self.source && self.counters.is_quick()).then_some(
            "`--source` needs the GPU's counters to itself; give `--set quick` a run of its own, \
             or use `--set basic`",
        );
        let takes_no_turns = (self.hotspots && !self.source && self.counters.are_asked()).then_some(
            "`--hotspots` needs the GPU's counters to itself; add `--source`, under which they take \
             turns",
        );
        let ours = reruns_window.or(self.counters.contradiction()).or(picks_sampled);
        let ours = ours.or(samples_twice).or(takes_no_turns);
        ours.map(str::to_owned).or_else(|| self.filter.contradiction())
    }

    fn plan(&self) -> anyhow::Result<Plan> {
        let Filter { kernels, nvtx_include, devices, ranks, .. } = &self.filter;
        let mut trace = self.trace.iter().fold(Trace::NONE, |trace, word| word.added_to(trace));
        trace.nvtx |= !nvtx_include.is_empty();
        trace.operators |= self.memory;
        // Samples are given to traced work, and other work would pass for another process's.
        trace.kernels |= self.counters.is_quick();
        trace.copies |= self.counters.is_quick();
        Ok(Plan {
            command: mask_secrets(&quote_command(&self.command)),
            trace,
            all_detail: self.detail == Detail::All || self.memory,
            light: self.light,
            memory: self.memory,
            selection: Selection {
                kernels: kernels.iter().map(ToString::to_string).collect(),
                ranges: nvtx_include.iter().map(ToString::to_string).collect(),
                devices: devices.as_ref().map(ToString::to_string),
                ranks: ranks.as_ref().map(ToString::to_string),
                skip: self.skip.unwrap_or(0),
                count: self.count,
                ..Selection::default()
            },
            counters: self.counters.counting(self.count.is_some())?,
            sampled_counters: self.counters.is_quick(),
            sample_interval: self.counters.sample,
            window: Window {
                delay: self.delay.unwrap_or_default(),
                duration: self.duration,
                on_request: !self.profile_from_start,
                paused: self.paused,
            },
            cupti: self.cupti.as_deref().map(named_cupti).transpose()?,
            arguments: self.args,
            stacks: self.stacks,
            hotspots: self.hotspots || self.source,
            source: self.source,
            live: self.live,
            max_bytes: self.max_size.or(self.light.then_some(LIGHT_SIZE)).map(|size| size.as_u64()),
            ..Plan::default()
        })
    }

    /// Filters that have selected launches for more than a trace leave the summary whole.
    fn summary_filter(&self, plan: &Plan) -> Filter {
        let Filter { since, until, .. } = self.filter;
        let selected = plan.selects_launches();
        if selected { Filter { since, until, ..Filter::default() } } else { self.filter.clone() }
    }
}

impl TraceWord {
    fn added_to(self, trace: Trace) -> Trace {
        let api = trace.api.max(ApiCalls::Work);
        match self {
            Self::Kernels => Trace { kernels: true, ..trace },
            Self::Copies => Trace { copies: true, ..trace },
            Self::Allocations => Trace { allocations: true, ..trace },
            Self::Migrations => Trace { migrations: true, ..trace },
            Self::Sync => Trace { synchronization: true, ..trace },
            Self::Nvtx => Trace { nvtx: true, ..trace },
            Self::Operators => Trace { operators: true, ..trace },
            Self::Host => Trace { host: true, ..trace },
            Self::DeviceState => Trace { device_state: true, ..trace },
            Self::Api => Trace { api, ..trace },
            Self::AllApi => Trace { api: ApiCalls::All, ..trace },
            Self::Default => Trace { api, ..Trace::default() },
            Self::All => Trace { api: ApiCalls::All, ..Trace::default() },
            Self::None => trace,
        }
    }
}

pub fn named_cupti(path: &Path) -> anyhow::Result<PathBuf> {
    let library = search::named(path).with_context(|| {
        format!(
            "there is no libcupti at {}; name the library, or a folder that holds it",
            path.display()
        )
    })?;
    if search::belongs_to_nsight(&library) {
        bail!(
            "{} came with Nsight, whose licence keeps warplens from using it; \
             `warplens cupti install` gives a copy that it can use",
            library.display()
        );
    }
    let library = path::absolute(library)?;
    if library.to_str().is_none() {
        bail!("the path {} is not UTF-8; copy CUPTI to one that is", library.display());
    }
    Ok(library)
}

fn parse_size(text: &str) -> Result<ByteSize, String> {
    match text.parse::<ByteSize>() {
        Ok(size) if size >= MIN_SIZE => Ok(size),
        _ => Err(format!("give a size of at least {MIN_SIZE}, such as 500MB or 2GiB")),
    }
}
