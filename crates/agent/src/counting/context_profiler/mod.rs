//! The counters of one context: its planner, and its hold on the hardware.

mod evaluation;
mod passes;

use std::collections::{HashMap, HashSet};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use warplens_causes::{CACHES_NOT_EMPTIED, Finding};
use warplens_counters::planner::{Action, Launch, PassKind, Planner, Replays, Rules};
use warplens_counters::{Catalog, Collector, Error, MetricConfig};
use warplens_cuda::cupti::{ActivityKind, Arguments};
use warplens_cuda::driver::{Buffer, Context, Stream};
use warplens_cuda::profiler::{Profiler, Purpose};
use warplens_spool::Replay;
use warplens_spool::counters::Method;

use self::passes::{Finished, PassData};
use super::application::Handover;
use super::kernels::{Tag, Work};
use super::results::{Extent, Results};
use super::{Counting, LOCK_TIMEOUT, replay, trust};
use crate::sharing::Claims;

/// Of the 512 MiB that counter images may take, the rest is for first looks or a burst of samples.
const BATCH_BYTES: usize = 448 << 20;
pub(super) const FIRST_LOOK_BYTES: usize = 64 << 20;
const MAX_FIRST_LOOK: usize = 256;

pub(super) struct ContextProfiler {
    context: Context,
    pub(super) device: u32,
    /// How results get their passes, unless they are replayed.
    method: Method,
    planner: Planner<Tag>,
    work: HashMap<u64, PassData>,
    /// The passes whose values are being worked out.
    finished: Option<Finished>,
    collector: Collector,
    config: Arc<MetricConfig>,
    first_look: Arc<MetricConfig>,
    bytes_per_range: usize,
    /// The open pass, and how kernels are traced in it.
    open: Option<(u64, ActivityKind)>,
    /// The keys of the kernels that can launch others.
    parents: HashSet<u64>,
    /// Whether CUPTI has failed to make one range of such a kernel.
    miscounts_parents: bool,
    time_in_replays: Duration,
    handover: Option<Handover>,
    /// It goes with the context.
    scratch: Option<ManuallyDrop<Buffer<'static>>>,
    worked: bool,
    failed: bool,
}

impl ContextProfiler {
    pub(super) fn new(
        counting: &Counting,
        context: Context,
        number: usize,
        claims: &mut Claims,
    ) -> Result<Self, Finding> {
        let services = counting.services;
        services.check_switching()?;
        let explain = |error: warplens_cuda::Error| Error::from(error).finding();
        let profiler = Profiler::load(services.cupti).map_err(explain)?;
        let device = services.cupti.device_of(context).map_err(explain)?;
        claims.take(services, device)?;
        trust::check(counting, device)?;
        let mut profiler =
            Self::prepare(counting, profiler, context, device).map_err(|it| it.finding())?;
        profiler.handover = Handover::new(&counting.plan.replay, number)
            .filter(|_| profiler.method == Method::Application);
        if counting.plan.cold_caches {
            match profiler.allocate_scratch(counting) {
                Ok(scratch) => profiler.scratch = Some(ManuallyDrop::new(scratch)),
                Err(error) => {
                    counting.report(CACHES_NOT_EMPTIED.finding().evidence(error.to_string()))
                }
            }
        }
        Ok(profiler)
    }

    fn prepare(
        counting: &Counting,
        profiler: &'static Profiler,
        context: Context,
        device: u32,
    ) -> warplens_counters::Result<Self> {
        let mut collector = Collector::new(profiler, context)?;
        let catalog = Catalog::of_device(profiler, device, Purpose::Ranges)?;
        let metrics = catalog.choose(&counting.plan.metrics, &counting.plan.optional_metrics)?;
        let config = catalog.config(&metrics)?;
        let bytes_per_range = collector.bytes_per_range(&config)?.max(1);
        let method = match counting.plan.replay {
            _ if config.passes() == 1 => Method::Single,
            Replay::Application { .. } => Method::Application,
            _ => Method::Rotate,
        };
        // A front end, or a run that names its metrics, gets no others.
        let has_set = !counting.plan.optional_metrics.is_empty();
        let first_look = if has_set && counting.has_our_flags() {
            catalog.first_look_with_bounds(&metrics)?
        } else {
            catalog.first_look(&metrics)?
        };
        Ok(Self {
            context,
            device,
            method,
            planner: Planner::new(rules(counting, method, &config, bytes_per_range)),
            work: HashMap::new(),
            finished: None,
            collector,
            first_look: Arc::new(first_look),
            config: Arc::new(config),
            bytes_per_range,
            open: None,
            parents: HashSet::new(),
            miscounts_parents: false,
            time_in_replays: Duration::ZERO,
            handover: None,
            scratch: None,
            worked: false,
            failed: false,
        })
    }

    fn allocate_scratch(&self, counting: &Counting) -> warplens_cuda::Result<Buffer<'static>> {
        /// Makes the size one that no program would choose.
        const ODD_FLOATS: usize = 1021;
        let driver = &counting.services.driver;
        let floats =
            2 * driver.device(self.device)?.cache_bytes()? as usize / size_of::<f32>() + ODD_FLOATS;
        counting.scratch_bytes.store((floats * size_of::<f32>()) as u64, Ordering::Relaxed);
        driver.allocate(floats)
    }

    pub(super) fn begin_window(&mut self, counting: &Counting) {
        self.failed &= counting.stuck.load(Ordering::Relaxed);
        self.planner =
            Planner::new(rules(counting, self.method, &self.config, self.bytes_per_range));
        self.work.clear();
        self.time_in_replays = Duration::ZERO;
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// How long a launch may stay in the open pass before it counts as stuck.
    pub(super) fn time_limit(&self, counting: &Counting) -> Option<Duration> {
        // Nobody asked for this replay, so it should not make a slow kernel look stuck.
        let is_ours = self.open_pass()?.kind == PassKind::Replay
            && counting.replays == Replays::FirstLaunches;
        Some(LOCK_TIMEOUT * if is_ours { self.config.passes() } else { 1 })
    }

    pub(super) fn is_satisfied(&self) -> bool {
        self.failed || self.planner.is_satisfied()
    }

    pub(super) fn has_result(&self, key: u64) -> bool {
        self.failed || self.planner.has_result(key)
    }

    pub(super) fn owes(&self, key: u64) -> bool {
        !self.failed && self.planner.owes(key)
    }

    pub(super) fn before(
        &mut self,
        counting: &Counting,
        results: &mut Results,
        launch: Launch<Tag>,
        arguments: Option<Arguments<'_>>,
        stream: Stream,
    ) {
        let correlation = launch.tag.measured.correlation;
        let actions = self.plan(counting, results, launch, arguments);
        self.apply(counting, results, actions);
        self.make_ready(counting, correlation, stream);
    }

    /// Returns whether the launch took any of our time.
    pub(super) fn after(&mut self, counting: &Counting, results: &mut Results) -> bool {
        self.worked |= self.is_open();
        let actions = self.planner.after();
        self.apply(counting, results, actions);
        std::mem::take(&mut self.worked)
    }

    /// Plans a launch without making it, and gives what to do before and after.
    pub(super) fn foresee(
        &mut self,
        counting: &Counting,
        results: &mut Results,
        launch: Launch<Tag>,
        arguments: Option<Arguments<'_>>,
    ) -> [Vec<Action<Tag>>; 2] {
        [self.plan(counting, results, launch, arguments), self.planner.after()]
    }

    /// What to do for something that must not run inside a pass.
    pub(super) fn foresee_barrier(&mut self) -> Vec<Action<Tag>> {
        self.planner.barrier()
    }

    pub(super) fn barrier(&mut self, counting: &Counting, results: &mut Results) {
        let actions = self.planner.barrier();
        self.apply(counting, results, actions);
    }

    pub(super) fn interrupt(&mut self, counting: &Counting, results: &mut Results) {
        let actions = self.planner.interrupt();
        self.apply(counting, results, actions);
    }

    fn plan(
        &mut self,
        counting: &Counting,
        results: &mut Results,
        launch: Launch<Tag>,
        arguments: Option<Arguments<'_>>,
    ) -> Vec<Action<Tag>> {
        if launch.tag.work == Work::Parent {
            self.parents.insert(launch.key);
        }
        // The rest of the budget is for rotation.
        let has_time = counting.replays != Replays::FirstLaunches
            || counting.plan.budget.is_none_or(|budget| self.time_in_replays < budget / 3);
        self.planner.before(launch, |tag| {
            let is_one_range = match tag.work {
                Work::Kernel => true,
                Work::Parent => !self.miscounts_parents,
                Work::Graph => false,
            };
            is_one_range
                && has_time
                && !self.failed
                && replay::is_allowed(counting, results, tag, arguments)
        })
    }

    /// The last step before a kernel is launched, once its pass is open if it has one.
    pub(super) fn make_ready(&self, counting: &Counting, correlation: u32, stream: Stream) {
        let Some(PassData { pass, extent, .. }) = self.open_data() else { return };
        if *extent == Extent::Graph {
            crate::lock(&counting.whole_graphs).insert(correlation);
        } else if pass.kind == PassKind::Replay {
            counting.note_replay(correlation);
        }
        if let Some(scratch) = self.cache_filler(*pass, *extent) {
            // The launch that follows fails too if the stream is at fault.
            let _ = scratch.clear(stream);
        }
    }

    /// Lets other processes have the counters. The next pass takes them again.
    pub(super) fn release(&mut self, counting: &Counting) {
        if self.collector.is_holding() {
            let _current = counting.services.driver.enter(self.context);
            self.collector.release();
        }
        if let Some((_, traced)) = self.open.take() {
            counting.services.switch.close_pass(traced);
        }
    }

    pub(super) fn apply(
        &mut self,
        counting: &Counting,
        results: &mut Results,
        actions: Vec<Action<Tag>>,
    ) {
        if actions.is_empty() || self.failed {
            return;
        }
        self.worked = true;
        self.collect(counting, results);
        let _current = counting.services.driver.enter(self.context);
        for action in actions {
            if !self.failed
                && let Err(finding) = self.perform(counting, results, action)
            {
                self.fail(counting, finding);
            }
        }
    }

    /// Switches counters off in this context. The trace goes on.
    pub(super) fn fail(&mut self, counting: &Counting, finding: Finding) {
        counting.report(finding);
        self.give_up(counting);
    }

    /// Drops every pass that is under way, and opens no other.
    pub(super) fn give_up(&mut self, counting: &Counting) {
        self.release(counting);
        self.work.clear();
        (self.failed, self.worked) = (true, true);
    }
}

fn rules(
    counting: &Counting,
    method: Method,
    config: &MetricConfig,
    bytes_per_range: usize,
) -> Rules {
    let count = counting.services.session.plan.selection.count;
    let fitting = (FIRST_LOOK_BYTES / bytes_per_range).clamp(1, MAX_FIRST_LOOK);
    Rules {
        passes: config.passes(),
        first_look_is_whole: method != Method::Rotate,
        first_look_capacity: match (method, count) {
            (Method::Rotate, _) => MAX_FIRST_LOOK,
            (_, Some(1)) => 1,
            _ => fitting,
        },
        replays: if method == Method::Rotate { counting.replays } else { Replays::Never },
        // A pass of its own adds a tenth to a replay, and nothing else can stray into it.
        replay_capacity: if counting.replays == Replays::Owed && count != Some(1) {
            fitting
        } else {
            1
        },
        capacity: match method {
            Method::Application => 0,
            _ => (BATCH_BYTES / bytes_per_range).max(1),
        },
        counted: count.is_some(),
    }
}
