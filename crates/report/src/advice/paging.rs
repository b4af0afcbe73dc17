//! Time that kernels lose to the page faults of managed memory.
//!
//! Where migrations were recorded, they tell which launches faulted. Otherwise timing must: pages
//! go to the host only while the GPU is idle, so a kernel that is far slower after such a gap than
//! otherwise was fetching them back.

use std::ops::Range;

use foldhash::HashMap;
use warplens_store::read::{Intervals, MigrationCause, MigrationKind, Result, Selection};

use super::idle::LONG_GAP_NS;
use super::trace::Op;
use super::{Item, Rule, duration};
use crate::output::text::{Unit, count, quantity};

/// A launch seems to have faulted if it takes this many times as long as is usual.
const SLOW_FACTOR: i64 = 3;
/// The records of faults, some of which CUPTI drops, have covered as little as a fifth of a delay.
const MAX_DELAY_TO_STALL: i64 = 8;
/// It takes this many other launches to know what is usual.
const MIN_USUAL: usize = 3;

pub(super) fn uses_managed_memory(selection: &Selection<'_>) -> bool {
    selection.memory_kinds.iter().any(|kind| kind.target.as_deref() == Some("managed"))
}

/// A launch that waited for pages.
#[derive(Clone, Copy)]
pub(super) struct Faulting<'a> {
    pub op: &'a Op,
    /// What it would have taken with its pages in place.
    pub usual: i64,
}

impl Faulting<'_> {
    pub fn delay(&self) -> i64 {
        self.op.end - self.op.start - self.usual
    }
}

/// For each process that has records of migrations, when each of its GPUs waited for pages.
pub(super) struct Stalls(HashMap<i64, HashMap<i64, Intervals>>);

impl Stalls {
    pub fn read(selection: &Selection<'_>) -> Result<Self> {
        let mut all = HashMap::<_, HashMap<_, Intervals>>::default();
        selection.each_migration(|it| {
            let devices = all.entry(it.process).or_default();
            if let Some(device) = it.device.filter(|_| it.stalls_gpu()) {
                devices.entry(device).or_default().push(it.span.start, it.span.end);
            }
            Ok(())
        })?;
        all.values_mut().flat_map(HashMap::values_mut).for_each(Intervals::merge);
        Ok(Self(all))
    }

    pub fn are_recorded(&self, process: i64) -> bool {
        self.0.contains_key(&process)
    }

    /// The launches that faulted among the work of one process.
    pub fn faulting<'a>(&self, selection: &Selection<'_>, ops: &'a [Op]) -> Vec<Faulting<'a>> {
        match ops.first().and_then(|op| self.0.get(&op.process)) {
            Some(devices) => recorded(devices, ops),
            None if uses_managed_memory(selection) => inferred(ops),
            None => Vec::new(),
        }
    }
}

fn kernels(ops: &[Op]) -> impl Iterator<Item = &Op> {
    ops.iter().filter(|op| op.function.is_some() && !op.perturbed)
}

/// The durations of each launch shape's launches that did not fault.
#[derive(Default)]
struct Clean(HashMap<i64, Vec<i64>>);

impl Clean {
    fn add(&mut self, op: &Op) {
        self.0.entry(op.variant).or_default().push(op.end - op.start);
    }

    fn medians(self) -> HashMap<i64, i64> {
        let known = self.0.into_iter().filter(|(_, all)| all.len() >= MIN_USUAL);
        let median = |(shape, mut all): (i64, Vec<i64>)| {
            all.sort_unstable();
            (shape, all[all.len() / 2])
        };
        known.map(median).collect()
    }
}

fn recorded<'a>(devices: &HashMap<i64, Intervals>, ops: &'a [Op]) -> Vec<Faulting<'a>> {
    let (mut clean, mut stalled) = (Clean::default(), Vec::new());
    for op in kernels(ops) {
        match devices.get(&op.device).map_or(0, |it| it.covered_within(op.start, op.end)) {
            0 => clean.add(op),
            stall => stalled.push((op, stall)),
        }
    }
    // The records leave out the time until the driver notices a fault, so a launch that had its
    // pages is the better measure. But a brief stall does not explain a launch that is far longer.
    let medians = clean.medians();
    let measure = |(op, stall): (&'a Op, i64)| {
        let length = op.end - op.start;
        let least = length.saturating_sub(stall.saturating_mul(MAX_DELAY_TO_STALL));
        let usual = medians.get(&op.variant).map_or(length - stall, |&it| it.max(least));
        Faulting { op, usual }
    };
    stalled.into_iter().map(measure).filter(|it| it.delay() > 0).collect()
}

fn inferred(ops: &[Op]) -> Vec<Faulting<'_>> {
    let (mut gaps, mut reach, mut firsts) = (0, i64::MIN, Vec::new());
    let (mut clean, mut last_gaps) = (Clean::default(), HashMap::default());
    for op in kernels(ops) {
        gaps += i64::from(op.start.saturating_sub(reach) >= LONG_GAP_NS);
        reach = reach.max(op.end);
        if last_gaps.insert(op.variant, gaps) == Some(gaps) {
            clean.add(op)
        } else {
            firsts.push(op)
        }
    }
    let medians = clean.medians();
    let all = firsts
        .into_iter()
        .filter_map(|op| Some(Faulting { op, usual: *medians.get(&op.variant)? }));
    all.filter(|it| it.op.end - it.op.start > it.usual * SLOW_FACTOR).collect()
}

/// The advice where only timing tells of faults.
pub(super) fn inferred_item(launches: i64, delay: f64) -> Item {
    let title = "Kernels seem to wait for managed pages that the host has touched";
    Item::new(Rule::PageFaults, title, PREFETCH).seen([format!(
        "The program uses managed memory, and {} launches that came first after host code took {} \
         longer than usual.",
        count(launches),
        duration(delay),
    )])
}

const PREFETCH: &str = "Move the pages in bulk with cudaMemPrefetchAsync, before the host uses them \
                        and again before the GPU does, or do the host's part on the GPU.";

/// The advice for a process whose migrations within `span` made kernels wait.
pub(super) fn recorded_item(
    selection: &Selection<'_>,
    process: i64,
    span: &Range<i64>,
    (launches, delay): (i64, f64),
) -> Result<Item> {
    let (mut fetched, mut taken_back, mut evicted) = (0.0, 0.0, 0.0);
    selection.each_migration(|it| {
        if it.process == process && span.contains(&it.span.start) {
            match (it.kind, it.cause) {
                (_, Some(MigrationCause::Eviction)) => evicted += it.amount as f64,
                (MigrationKind::ToHost, Some(MigrationCause::Fault)) => {
                    taken_back += it.amount as f64
                }
                (_, Some(MigrationCause::Fault)) => fetched += it.amount as f64,
                _ => {}
            }
        }
        Ok(())
    })?;
    let size = |bytes| quantity(bytes, Unit::Bytes);
    let (title, next_step) = if evicted > fetched / 2.0 {
        (
            "Kernels wait for managed pages, which do not all fit on the GPU",
            "Work on one part that fits at a time, and fetch the next with cudaMemPrefetchAsync on \
             another stream meanwhile.",
        )
    } else if taken_back > fetched / 2.0 {
        ("Kernels wait for managed pages that the host has touched", PREFETCH)
    } else {
        (
            "Kernels wait for managed pages, which come one fault at a time",
            "Move the pages in bulk with cudaMemPrefetchAsync before the kernel that first uses them.",
        )
    };
    let mut seen = format!(
        "Page faults brought {} to the GPU, and cost {} {} {}.",
        size(fetched),
        count(launches),
        if launches == 1 { "launch" } else { "launches" },
        duration(delay),
    );
    if taken_back > 0.0 {
        seen += &format!(" The host's own faults took {} back.", size(taken_back));
    }
    if evicted > 0.0 {
        seen += &format!(" The driver evicted {} to make room.", size(evicted));
    }
    Ok(Item::new(Rule::PageFaults, title, next_step).seen([seen]))
}
