//! What the launcher does about hardware counters: its flags, a check before the program starts,
//! and the extra runs of application replay.

pub mod chips;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::bail;
use clap::ValueEnum;
use clap::builder::PossibleValuesParser;
use warplens_causes::UNKNOWN_METRIC;
use warplens_counters::sets;
use warplens_platform::Rank;
use warplens_report::parse_duration;
use warplens_spool::{Counting, Plan, Replay, Trace};

use crate::recording::{Destination, OutputOptions, Recording};
use crate::terminal;

const DEFAULT_BUDGET: Duration = Duration::from_secs(60);
const SAMPLE_INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(50)..=Duration::from_secs(1);

/// The flags that ask for counters.
#[derive(clap::Args)]
#[command(next_help_heading = "Hardware counters")]
#[command(group = clap::ArgGroup::new("counters").args(["metrics", "set"]).multiple(true))]
pub struct CounterOptions {
    /// Read these metrics for each selected kernel; `warplens metrics` lists them
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_metric)]
    metrics: Vec<String>,
    /// Read a set of metrics; may be repeated. `quick` samples every kernel at the speed of a trace
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new([sets::QUICK].into_iter().chain(sets::names())))]
    set: Vec<String>,
    /// How to get the several passes that most metrics need
    #[arg(long, value_enum, default_value_t, requires = "counters", ignore_case = true)]
    // A finding may tell the user to add another.
    #[arg(overrides_with = "replay")]
    replay: ReplayWord,
    /// With `all`, empty the L2 cache before each measured kernel
    #[arg(long, value_name = "all|none", default_value = "none", requires = "counters")]
    #[arg(value_parser = ["all", "none"], hide_possible_values = true)]
    cache_control: String,
    /// Stop counting once it has added this much time [default: 60s, or no limit with -c]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, requires = "counters")]
    budget: Option<Duration>,
    /// Sample each GPU's activity and traffic over time, every 1ms or as given
    #[arg(long, value_name = "INTERVAL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "1ms", value_parser = parse_interval, conflicts_with = "counters")]
    pub sample: Option<Duration>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum ReplayWord {
    /// Rotation for what recurs, and kernel replay of a few launches where it is clearly safe
    #[default]
    Auto,
    /// Read each pass on another like launch; nothing runs twice or is backed up
    Rotate,
    /// Repeat each launch, after backing up all GPU memory in use
    Kernel,
    /// Run the whole program once for each pass
    Application,
}

impl CounterOptions {
    /// The plan's part, if counters are asked for. Application replay is set by [`prepare`].
    pub fn counting(&self, counted: bool) -> anyhow::Result<Option<Counting>> {
        if !self.are_asked() || self.is_quick() {
            return Ok(None);
        }
        let optional = self.set.iter().flat_map(|set| sets::metrics(&set.to_lowercase()));
        Ok(Some(Counting {
            metrics: self.metrics.clone(),
            optional_metrics: optional.map(str::to_owned).collect(),
            replay: match self.replay {
                ReplayWord::Auto => Replay::Auto,
                ReplayWord::Rotate | ReplayWord::Application => Replay::Rotate,
                ReplayWord::Kernel => Replay::Kernel,
            },
            cold_caches: self.cache_control == "all",
            budget: self.budget.or((!counted).then_some(DEFAULT_BUDGET)),
            launcher: env::current_exe()?,
            cache: None,
        }))
    }

    pub fn are_asked(&self) -> bool {
        !self.metrics.is_empty() || !self.set.is_empty()
    }

    /// Whether counters are sampled, rather than read in passes.
    pub fn is_quick(&self) -> bool {
        self.set.iter().any(|set| set.eq_ignore_ascii_case(sets::QUICK))
    }

    pub fn contradiction(&self) -> Option<&'static str> {
        let has_others = !self.metrics.is_empty()
            || self.set.iter().any(|set| !set.eq_ignore_ascii_case(sets::QUICK));
        if self.is_quick() && has_others {
            return Some(
                "the hardware cannot sample and read passes at once; \
                 give `--set quick` a run of its own",
            );
        }
        let shapes_passes =
            self.replay != ReplayWord::Auto || self.cache_control == "all" || self.budget.is_some();
        if self.is_quick() && shapes_passes {
            return Some(
                "`--set quick` has no passes for `--replay`, `--cache-control` or `--budget` to \
                 change; leave those out, or use `--set basic`",
            );
        }
        (self.replay == ReplayWord::Kernel && self.cache_control == "all").then_some(
            "CUPTI's kernel replay lets nothing empty the cache between its passes; \
             use `--replay rotate` or `application`",
        )
    }

    pub fn is_by_application(&self) -> bool {
        self.replay == ReplayWord::Application
    }
}

/// Refuses a misspelt metric, and makes every run of application replay but the last.
///
/// Any other obstacle is left for the agent to meet, so that the trace still arrives.
pub fn prepare(
    plan: &mut Plan,
    command: &[OsString],
    scratch: &Path,
    by_application: bool,
) -> anyhow::Result<()> {
    let Some(counting) =
        plan.counters.as_ref().filter(|it| by_application || !it.metrics.is_empty())
    else {
        return Ok(());
    };
    if by_application && Rank::of_this_process().is_some() {
        bail!(
            "inside a launcher, a rank cannot run its program again; use `--replay rotate`, or put warplens in front of the launcher"
        );
    }
    match chips::passes(
        plan.cupti.as_deref().or(plan.cupti_choice.instead.as_deref()),
        command[0].as_ref(),
        counting,
    ) {
        Err(finding) if finding.cause == UNKNOWN_METRIC.name => {
            bail!("{}\n{}", finding.evidence.join("\n"), finding.fix.join("\n"))
        }
        Ok(passes) if by_application => run_earlier_passes(plan, command, scratch, passes),
        Err(finding) if by_application => {
            let why = finding.evidence.join("; ");
            terminal::say(
                "warning",
                &format!("the number of passes is unknown ({why}), so the program runs once"),
            );
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The last run is the one that is traced, so its launches own the results.
fn run_earlier_passes(
    plan: &mut Plan,
    command: &[OsString],
    scratch: &Path,
    passes: u32,
) -> anyhow::Result<()> {
    for pass in 0..passes {
        let last = pass + 1 == passes;
        if let Some(counting) = &mut plan.counters {
            counting.replay = Replay::Application { pass, folder: scratch.to_owned(), last };
        }
        if passes > 1 {
            terminal::say("note", &format!("run {} of {passes}", pass + 1));
        }
        if !last {
            let destination = Destination::claim(&OutputOptions::exactly(
                &scratch.join(format!("run{pass}")),
                false,
            ))?;
            let trace = Trace { nvtx: plan.trace.nvtx, ..Trace::NONE };
            let quiet = Plan {
                trace,
                arguments: false,
                stacks: false,
                memory: false,
                live: false,
                ..plan.clone()
            };
            Recording::begin(destination, quiet)?.run_replay_pass(command)?;
        }
    }
    Ok(())
}

fn parse_metric(text: &str) -> Result<String, String> {
    Some(text.trim().to_owned())
        .filter(|it| !it.is_empty())
        .ok_or_else(|| "a name in the list is empty".into())
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text).ok().filter(|it| SAMPLE_INTERVALS.contains(it));
    interval.ok_or_else(|| "give an interval from 50us to 1s, such as 10ms".into())
}
