//! Gives a cause to each moment in which one process's GPU ran no kernel.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Sum;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use warplens_store::read::{Intervals, MemoryOpKind, Selection};

use super::paging::uses_managed_memory;
use super::trace::{Call, Op, Purpose};
use crate::Filter;
use crate::steady::BURST_SHARE;

/// Up to this size, a copy's time is mostly its fixed cost.
pub(super) const TINY_BYTES: i64 = 64 << 10;
/// More host code than this before a launch is no longer the cost of launching.
pub(super) const LONG_GAP_NS: i64 = 300_000;
/// A framework can spend this long between two launches.
pub(super) const FRAMEWORK_GAP_NS: f64 = 2e6;
/// Work starts within this time of its call, and a wait returns within it, clocks' error included.
const LATENCY_NS: i64 = 20_000;
/// Kernels this short are held up by the GPU's own launching, even when they are queued.
const SHORT_KERNEL_NS: i64 = 10_000;
/// A first launch that takes this long is loading its code.
const SLOW_LAUNCH_NS: i64 = 200_000;

/// Nanoseconds that one cause cost.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub total: f64,
    pub count: i64,
    pub longest: f64,
}

impl Tally {
    pub fn add(&mut self, nanoseconds: i64) {
        if nanoseconds > 0 {
            self.total += nanoseconds as f64;
            self.count += 1;
            self.longest = self.longest.max(nanoseconds as f64);
        }
    }

    pub fn mean(&self) -> f64 {
        self.total / self.count.max(1) as f64
    }
}

impl Sum for Tally {
    fn sum<Tallies: Iterator<Item = Self>>(tallies: Tallies) -> Self {
        tallies.fold(Self::default(), |sum, next| Self {
            total: sum.total + next.total,
            count: sum.count + next.count,
            longest: sum.longest.max(next.longest),
        })
    }
}

#[derive(Default)]
pub(super) struct Copies {
    /// With the idle time around them, and without the time that kernels ran beside them.
    pub cost: Tally,
    pub bytes: f64,
    pub on_gpu: f64,
}

/// The long gaps that end with like work.
pub(super) struct Site<'a> {
    pub gaps: Tally,
    /// The host's time in each.
    pub times: Vec<i64>,
    pub longest: Range<i64>,
    pub before: Option<&'a Op>,
    pub after: &'a Op,
}

#[derive(Default)]
pub(super) struct Causes<'a> {
    pub launching: Tally,
    /// What the host spent of those gaps inside CUDA calls, and outside them.
    pub launching_in_calls: f64,
    pub launching_outside_calls: f64,
    pub host: Tally,
    pub sites: BTreeMap<(Option<u32>, i64), Site<'a>>,
    /// The keys of former sites, whose gaps count as `launching`.
    pub absorbed: BTreeSet<(Option<u32>, i64)>,
    /// The parts of `launching` and `host` that would be hidden if the host had not waited.
    pub hidden_launching: Tally,
    pub hidden_host: Tally,
    /// The whole of the gaps that those are parts of.
    pub after_waits: f64,
    /// The time in those waits, and in allocations and frees, by [`Call::caller`].
    pub waits: BTreeMap<i64, Tally>,
    pub allocations: BTreeMap<i64, Tally>,
    /// The idle time in allocations and frees before each piece of work that had any.
    pub allocating: Vec<i64>,
    /// The long gaps before work that was already queued.
    pub held_back: Tally,
    pub pageable: Copies,
    pub tiny: Copies,
}

/// One process, and when its GPUs were at work for anyone.
pub(super) struct Activity<'a> {
    pub selection: &'a Selection<'a>,
    pub ops: &'a [Op],
    pub calls: &'a [Call],
    pub call_names: &'a BTreeMap<i64, String>,
    pub busy: Intervals,
    pub computing: Intervals,
    /// When recording was switched off.
    pub unrecorded: &'a Intervals,
    /// When the agent kept one of its threads waiting.
    pub holds: Intervals,
    /// When the host was slowed to record operators.
    pub bursts: Intervals,
    /// The iterations that are not judged for that reason.
    pub avoided: Intervals,
    /// The call of each correlation.
    pub issuers: HashMap<i64, &'a Call>,
}

impl<'a> Activity<'a> {
    pub fn issuer(&self, op: &Op) -> Option<&'a Call> {
        self.issuers.get(&op.correlation).copied()
    }

    pub fn is_chosen(&self, op: &Op) -> bool {
        let is_in_range = || {
            let (tid, time) =
                self.issuer(op).map_or((None, op.start), |it| (Some(it.tid), it.start));
            self.selection.has_host_event(op.process, tid, time)
        };
        let Filter { devices, nvtx_include, .. } = self.selection.filter;
        devices.as_ref().is_none_or(|list| list.contains(op.device))
            && (nvtx_include.is_empty() || is_in_range())
    }

    /// Whether it is chosen, and in no iteration that is avoided.
    pub fn is_judged(&self, op: &Op) -> bool {
        self.is_chosen(op) && !self.avoided.contains(op.start)
    }

    /// Those that submit work.
    fn threads(&self) -> HashSet<i64> {
        self.ops.iter().filter_map(|op| Some(self.issuer(op)?.tid)).collect()
    }

    pub fn idle_in(&self, call: &Call) -> i64 {
        call.end - call.start - self.busy.covered_within(call.start, call.end)
    }

    /// The slow first launch of each kernel, and each call that loads code.
    pub fn loads(&self) -> Vec<(&'a Call, Option<u32>)> {
        let (mut seen, mut counted) = (HashSet::default(), HashSet::default());
        let firsts = self.ops.iter().filter(|op| op.function.is_some_and(|it| seen.insert(it)));
        let launches = firsts.filter_map(|op| Some((self.issuer(op)?, op.function)));
        let loading = self.calls.iter().filter(|call| call.purpose == Purpose::Load);
        // A process's first call also makes its context, which nothing avoids.
        counted.extend(self.calls.first().map(|call| call.correlation));
        (launches.chain(loading.map(|call| (call, None))))
            .filter(|(call, _)| !call.perturbed && call.end - call.start >= SLOW_LAUNCH_NS)
            .filter(|(call, _)| counted.insert(call.correlation))
            .collect()
    }

    /// What a copy or a memset did.
    pub fn memory_kind(&self, op: &Op) -> Option<&'a MemoryOpKind> {
        self.selection.memory_kinds.get(op.variant as usize).filter(|_| op.function.is_none())
    }

    pub fn is_copy(&self, op: &Op, direction: &str) -> bool {
        self.memory_kind(op)
            .and_then(|it| it.direction.as_ref())
            .is_some_and(|it| it.contains(direction))
    }

    pub fn is_pageable(&self, op: &Op) -> bool {
        op.bytes > TINY_BYTES
            && self.is_copy(op, "device")
            && self.memory_kind(op).is_some_and(MemoryOpKind::is_pageable)
    }

    /// A lone small download is a wait for a result, and a lone copy on the GPU is like a kernel.
    pub fn is_tiny(&self, op: &Op, before: Option<&Op>) -> bool {
        let is_small = |op: &Op| !op.in_graph && op.bytes <= TINY_BYTES && self.is_copy(op, "");
        is_small(op) && (self.is_copy(op, "host_to_device") || before.is_some_and(is_small))
    }

    /// The calls in which a thread that submits work was blocked until the GPU caught up.
    pub fn waits(&self) -> Vec<&'a Call> {
        let downloads = self.ops.iter().filter(|op| self.is_copy(op, "device_to_host"));
        let blocking = downloads.filter_map(|op| self.issuer(op).filter(|call| call.end >= op.end));
        let explicit = self.calls.iter().filter(|call| call.purpose == Purpose::Wait);
        let mut waits: Vec<_> = explicit.chain(blocking).collect();
        let threads = self.threads();
        waits.retain(|call| threads.contains(&call.tid));
        waits.sort_by_key(|call| call.end);
        waits
    }

    pub fn causes(&self, span: &Range<i64>) -> Causes<'a> {
        let threads = self.threads();
        let own_calls = || self.calls.iter().filter(|call| threads.contains(&call.tid));
        let allocations = || own_calls().filter(|call| call.purpose == Purpose::Allocate);
        let stagings = self.ops.iter().filter(|op| self.is_pageable(op));
        let stagings = stagings.filter_map(|op| self.issuer(op));
        let loads = self.loads().into_iter().map(|(call, _)| call);
        let (in_calls, allocating) = (union(own_calls()), union(allocations()));
        let explained = union(allocations().chain(stagings).chain(loads));

        let mut causes = Causes::default();
        let is_judged =
            |call: &&Call| span.contains(&call.start) && !self.avoided.contains(call.start);
        for call in allocations().filter(is_judged) {
            causes.allocations.entry(call.caller).or_default().add(call.end - call.start);
        }
        let mut waits = self.waits().into_iter().peekable();
        // Had it not waited, the host would be this far ahead of the GPU.
        let mut lead = 0;
        // When the host was last level with the GPU. A burst's cost since then has made it late.
        let mut level = span.start;
        // Host code reads managed memory with no call, so a wait before it is probably needed.
        let reads_results = uses_managed_memory(self.selection);
        for (index, op) in self.ops.iter().enumerate() {
            let Some(call) = self.issuer(op) else { continue };
            if !span.contains(&op.start) || !self.is_judged(op) {
                continue;
            }
            let before = index.checked_sub(1).map(|index| &self.ops[index]);
            let is_tiny = self.is_tiny(op, before);
            let gap = self.gap_before(op, before).filter(|gap| gap.start >= span.start);
            let gap = gap.unwrap_or(op.start..op.start);
            let within = |spans: &Intervals| spans.covered_within(gap.start, gap.end);
            let (length, outside_calls) =
                (gap.end - gap.start, gap.end - gap.start - within(&in_calls));
            let (unexplained, is_long) =
                (length - within(&explained), outside_calls >= LONG_GAP_NS);
            causes.allocating.extend(Some(within(&allocating)).filter(|&time| time > 0));

            let mut blocked = 0;
            while let Some(wait) = waits.next_if(|wait| wait.end <= call.start) {
                level = level.max(wait.end);
                if length > 0 && wait.end >= gap.start - LATENCY_NS {
                    blocked += wait.end - wait.start;
                    causes.waits.entry(wait.caller).or_default().add(wait.end - wait.start);
                }
            }
            lead = if blocked > 0 { blocked } else { lead };
            let ours = self.bursts.covered_within(level, call.end) as f64 * BURST_SHARE;
            let unexplained = (unexplained - ours as i64).max(0);
            level = if length > 0 && call.end >= gap.start { call.end } else { level };

            if self.is_pageable(op) {
                self.add_copy(&mut causes.pageable, op, self.idle_in(call));
            } else if is_tiny {
                self.add_copy(&mut causes.tiny, op, if is_long { 0 } else { unexplained });
            }
            let held_back = length.min(gap.end - call.end);
            causes.held_back.add(if held_back >= LONG_GAP_NS { held_back } else { 0 });
            let was_queued = call.end < gap.start - LATENCY_NS;
            if was_queued {
                let is_brief = op.end - op.start < SHORT_KERNEL_NS && length < LATENCY_NS;
                causes.launching.add(if is_brief && !op.in_graph && !is_tiny { length } else { 0 });
            } else if is_long {
                causes.add_long_gap(outside_calls, gap, before, op);
                lead = if reads_results { 0 } else { lead };
                causes.after_waits += if lead > 0 { outside_calls as f64 } else { 0.0 };
                causes.hidden_host.add(outside_calls.min(lead));
                lead -= outside_calls.min(lead);
            } else if !is_tiny && unexplained < 2 * LONG_GAP_NS && (blocked > 0 || !op.in_graph) {
                if !op.in_graph {
                    causes.launching.add(unexplained);
                    let in_calls = (within(&in_calls) - within(&explained)).max(0);
                    causes.launching_in_calls += in_calls as f64;
                    causes.launching_outside_calls += outside_calls as f64;
                }
                causes.after_waits += if lead > 0 { unexplained as f64 } else { 0.0 };
                causes.hidden_launching.add(unexplained.min(lead));
                lead -= unexplained.min(lead);
            }
        }
        causes.absorb_framework_gaps();
        causes
    }

    /// The idle time that `op` ended, if all of it is the program's and it began in the chosen part.
    fn gap_before(&self, op: &Op, before: Option<&Op>) -> Option<Range<i64>> {
        let start = self.busy.gap_ending_at(op.start)?;
        let is_whole = before.is_none_or(|before| before.start < op.start)
            && self.unrecorded.covered_within(start, op.start) == 0
            && self.holds.covered_within(start, op.start) == 0
            && self.avoided.covered_within(start, op.start) == 0
            && self.selection.has_host_event(op.process, None, start);
        is_whole.then_some(start..op.start)
    }

    fn add_copy(&self, copies: &mut Copies, op: &Op, idle: i64) {
        let time = op.end - op.start;
        copies.cost.add((idle + time - self.computing.covered_within(op.start, op.end)).max(1));
        copies.bytes += op.bytes as f64;
        copies.on_gpu += time as f64;
    }
}

impl<'a> Causes<'a> {
    /// Where short gaps rule, the somewhat longer ones are the same overhead, such as an
    /// optimiser's Python, and have the same fix.
    fn absorb_framework_gaps(&mut self) {
        let is_brief = |site: &Site<'_>| site.gaps.mean() < FRAMEWORK_GAP_NS;
        let brief: Tally = self.sites.values().filter(|it| is_brief(it)).map(|it| it.gaps).sum();
        if brief.total < self.launching.total {
            self.launching = [self.launching, brief].into_iter().sum();
            self.launching_outside_calls += brief.total;
            self.absorbed = self.sites.iter().filter(|it| is_brief(it.1)).map(|it| *it.0).collect();
            self.sites.retain(|_, site| !is_brief(site));
        }
    }

    fn add_long_gap(&mut self, time: i64, gap: Range<i64>, before: Option<&'a Op>, after: &'a Op) {
        self.host.add(time);
        let new =
            Site { gaps: Tally::default(), times: Vec::new(), longest: gap.clone(), before, after };
        let site = self.sites.entry((after.function, after.variant)).or_insert(new);
        if time as f64 > site.gaps.longest {
            (site.longest, site.before) = (gap, before);
        }
        site.gaps.add(time);
        site.times.push(time);
    }
}

fn union<'a>(calls: impl Iterator<Item = &'a Call>) -> Intervals {
    calls.map(|call| (call.start, call.end)).collect()
}
