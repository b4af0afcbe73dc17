//! The earliest part of the timeline that fits in memory, in order of time.

use std::collections::BTreeMap;

use foldhash::HashMap;
use warplens_store::read::{ApiCall, Flag, GpuWork, Intervals, Records, Result, Selection, Span};

use super::paging::Stalls;

/// The rows of each table that are held.
const ROWS_HELD: usize = 250_000;
/// Times from a damaged file are cut to these, so that no sum of them overflows.
const MAX_TIME: i64 = 1 << 60;
const MAX_DURATION: i64 = 1 << 42;
/// An allocation from a pool is as cheap as any call, unless the pool has to grow.
const POOLED_NS: i64 = 50_000;

/// The [`Op::variant`] of a whole graph, which is no kind of memory operation.
const WHOLE_GRAPH: i64 = -1;

/// A kernel, copy or memset, or a graph whose nodes have no records.
#[derive(Clone, Copy)]
pub(super) struct Op {
    pub start: i64,
    pub end: i64,
    pub process: i64,
    pub device: i64,
    pub context: u32,
    pub stream: u32,
    pub correlation: i64,
    /// A kernel's launch configuration, or an index of [`Selection::memory_kinds`].
    pub variant: i64,
    pub bytes: i64,
    /// A kernel's index of [`Selection::functions`].
    pub function: Option<u32>,
    pub in_graph: bool,
    pub perturbed: bool,
}

impl Op {
    pub fn computes(&self) -> bool {
        self.function.is_some() || self.is_whole_graph()
    }

    pub fn is_whole_graph(&self) -> bool {
        self.function.is_none() && self.variant == WHOLE_GRAPH
    }
}

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub start: i64,
    pub end: i64,
    pub process: i64,
    pub tid: i64,
    pub correlation: i64,
    /// A key of [`Trace::call_names`].
    pub caller: i64,
    pub purpose: Purpose,
    pub perturbed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Allocate,
    Wait,
    /// It loads or compiles GPU code.
    Load,
    Other,
}

impl Purpose {
    fn of(name: &str) -> Self {
        let action = name.strip_prefix("cuda").or(name.strip_prefix("cu")).unwrap_or_default();
        let is_any = |starts: &str| starts.split(' ').any(|start| action.starts_with(start));
        if action.ends_with("Synchronize") {
            Self::Wait
        } else if is_any("ModuleLoad LibraryLoad Link") {
            Self::Load
        } else if is_any(
            "Malloc Free HostAlloc HostRegister HostUnregister MemAlloc MemFree MemHostAlloc \
             MemHostRegister MemHostUnregister MemCreate MemRelease MemMap MemUnmap",
        ) {
            Self::Allocate
        } else {
            Self::Other
        }
    }
}

pub(super) struct Trace {
    /// By process, then by start.
    pub ops: Vec<Op>,
    /// In the same order.
    pub calls: Vec<Call>,
    pub call_names: BTreeMap<i64, String>,
    pub stalls: Stalls,
    /// When the agent kept a thread waiting, by process.
    pub holds: HashMap<i64, Intervals>,
    /// Where it ends, if the chosen part of the profile goes on.
    pub cut: Option<i64>,
    /// How many launches come after the cut, and the start of the last.
    pub rest: Option<(f64, f64)>,
}

impl Trace {
    /// Reads all work of the chosen processes and times: work that other flags leave out still
    /// keeps the GPU busy.
    pub fn read(selection: &Selection<'_>) -> Result<Self> {
        let filter = selection.filter.without(&[
            Flag::Kernel,
            Flag::Module,
            Flag::NvtxInclude,
            Flag::Devices,
        ]);
        let mut all = Selection::new(selection.profile, &filter)?;
        let mut ops = Vec::new();
        for records in [Records::Launches, Records::Transfers] {
            let mut held = Earliest::new(&mut all, records, |op: &Op| op.start)?;
            all.each_with_origin(records, |work, origin| {
                let (run, (start, end)) = (work.run(), bounded(work.run().span));
                let Some(device) = run.stream.device else { return Ok(()) };
                let (variant, bytes, function) = match work {
                    GpuWork::Launch(launch) => (launch.config, 0, Some(launch.function as u32)),
                    GpuWork::Memory(op) => (op.kind_index as i64, op.bytes, None),
                };
                held.push(Op {
                    start,
                    end,
                    process: run.stream.process,
                    device,
                    context: run.stream.context.unwrap_or(0) as u32,
                    stream: run.stream.stream.unwrap_or(0) as u32,
                    correlation: origin.correlation,
                    variant,
                    bytes,
                    function,
                    in_graph: origin.graph_node.is_some(),
                    perturbed: run.perturbed,
                });
                Ok(())
            })?;
            let more = held.finish(&mut all);
            if ops.is_empty() { ops = more } else { ops.extend(more) }
        }
        ops.extend(whole_graphs(&mut all)?);
        let (mut call_names, mut purposes) = (BTreeMap::new(), HashMap::default());
        let mut held = Earliest::new(&mut all, Records::Calls, |call: &Call| call.start)?;
        all.each_call(
            |&ApiCall { caller, process, tid, name, span, correlation, perturbed, .. }| {
                let (start, end) = bounded(span);
                let purpose = *purposes.entry(caller).or_insert_with(|| {
                    call_names.insert(caller, name.to_owned());
                    Purpose::of(name)
                });
                let is_pooled = end - start < POOLED_NS && name.ends_with("Async");
                let purpose = if is_pooled { Purpose::Other } else { purpose };
                held.push(Call {
                    start,
                    end,
                    process,
                    tid,
                    correlation,
                    caller,
                    purpose,
                    perturbed,
                });
                Ok(())
            },
        )?;
        let mut calls = held.finish(&mut all);

        let last = *all.times.end();
        ops.retain(|op| op.start <= last);
        ops.sort_unstable_by_key(|op| (op.process, op.start, op.correlation));
        calls.sort_unstable_by_key(|call| (call.process, call.start, call.correlation));
        let (stalls, holds) = (Stalls::read(&all)?, selection.profile.holds()?);
        let mut trace = Self { ops, calls, call_names, stalls, holds, cut: None, rest: None };
        if all.times != selection.times {
            let cut = last.clamp(0, MAX_TIME);
            all.times = cut + 1..=*selection.times.end();
            let (count, latest) = all.extent(Records::Launches)?;
            (trace.cut, trace.rest) = (Some(cut), latest.map(|it| (count as f64, it as f64)));
        }
        Ok(trace)
    }

    pub fn calls_of(&self, process: i64) -> &[Call] {
        let before = self.calls.partition_point(|call| call.process < process);
        &self.calls[before..self.calls.partition_point(|call| call.process <= process)]
    }
}

/// Those of a light run count only where the work around them was seen too.
fn whole_graphs(selection: &mut Selection<'_>) -> Result<Vec<Op>> {
    let last = *selection.times.end();
    let mut held = Earliest { held: Vec::new(), start: |op: &Op| op.start, last };
    selection.each_graph_launch(|launch| {
        let (stream, (start, end)) = (launch.stream, bounded(launch.span));
        let observed = selection.estimator.as_ref().and_then(|it| it.observed(stream.process));
        let is_seen = observed.is_none_or(|spans| spans.covered_within(start, end) > 0);
        if let Some(device) = stream.device.filter(|_| launch.is_whole && is_seen) {
            held.push(Op {
                start,
                end,
                process: stream.process,
                device,
                context: stream.context.unwrap_or(0) as u32,
                stream: stream.stream.unwrap_or(0) as u32,
                correlation: launch.correlation,
                variant: WHOLE_GRAPH,
                bytes: 0,
                function: None,
                in_graph: true,
                perturbed: false,
            });
        }
        Ok(())
    })?;
    Ok(held.finish(selection))
}

fn bounded(span: Span) -> (i64, i64) {
    let start = span.start.clamp(-MAX_TIME, MAX_TIME);
    (start, start + span.duration().min(MAX_DURATION))
}

/// Holds the records of a scan that start first. Where that leaves some out, the selection's
/// times are made to end earlier.
struct Earliest<T, Start> {
    held: Vec<T>,
    start: Start,
    last: i64,
}

impl<T, Start: Fn(&T) -> i64> Earliest<T, Start> {
    fn new(selection: &mut Selection<'_>, records: Records, start: Start) -> Result<Self> {
        let last = selection.reach(records, ROWS_HELD)?.unwrap_or(*selection.times.end());
        selection.times = *selection.times.start()..=last;
        Ok(Self { held: Vec::new(), start, last })
    }

    fn push(&mut self, record: T) {
        let Self { held, start, last } = self;
        if start(&record) <= *last {
            held.push(record);
        }
        if held.len() > ROWS_HELD + ROWS_HELD / 4 {
            *last = start(held.select_nth_unstable_by_key(ROWS_HELD, &*start).1) - 1;
            held.retain(|each| start(each) <= *last);
        }
    }

    fn finish(self, selection: &mut Selection<'_>) -> Vec<T> {
        selection.times = *selection.times.start()..=self.last;
        self.held
    }
}
