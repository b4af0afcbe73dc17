//! The causes of idle time that are worth a mention, in words.

use std::collections::BTreeMap;
use std::ops::Range;

use warplens_store::read::Result;

use super::Stretch;
use super::host_code::name_host_code;
use super::overhead::Overhead;
use crate::advice::idle::{Activity, Causes, TINY_BYTES, Tally};
use crate::advice::origin::Program;
use crate::advice::trace::{Call, Op, Trace};
use crate::advice::whose::describe_calls;
use crate::advice::{Item, MIN_SAVING_NS, Rule, duration, paging};
use crate::output::text::{Unit, count, quantity};

/// The least share of the time that a cause must cost. Tracing itself slows launches and waits.
pub(super) const MIN_SHARE: f64 = 0.05;
const MIN_SHARE_OF_WAITS: f64 = 0.10;
/// Allocations are few and long, so tracing adds little to them.
const MIN_SHARE_OF_ALLOCATIONS: f64 = 0.03;
/// How often a cause must recur, inside a loop and with none.
const MIN_IN_LOOP: i64 = 3;
const MIN_WITHOUT_LOOP: i64 = 8;
/// An allocation of this many times the median did something else too.
const FIRST_CALL_FACTOR: i64 = 20;
/// Every program loads some code at start-up, so it takes this much to be worth a mention.
const MIN_LOADING_NS: f64 = 1e9;
const MIN_SHARE_OF_LOADING: f64 = 0.2;
/// Bytes a nanosecond over PCIe 5.0 ×16, which pinned copies come close to.
const PINNED_RATE: f64 = 64.0;

pub(super) struct Scene<'a> {
    pub activity: &'a Activity<'a>,
    trace: &'a Trace,
    names: &'a [String],
    pub stretch: &'a Stretch,
    pub program: Program,
    /// How many times the stretch's length it stands for.
    scale: f64,
    pub causes: Causes<'a>,
}

impl<'a> Scene<'a> {
    pub fn new(
        activity: &'a Activity<'a>,
        trace: &'a Trace,
        names: &'a [String],
        stretch: &'a Stretch,
        program: Program,
        scale: f64,
    ) -> Self {
        let causes = activity.causes(&stretch.span);
        Self { activity, trace, names, stretch, program, scale, causes }
    }

    /// The advice, and whether some was left out because `overhead` may be its cause.
    pub fn items(
        &self,
        overhead: Option<Overhead>,
        sampler_stall_ns: f64,
    ) -> Result<(Vec<Item>, bool)> {
        // A single stall of up to this long may be our own doing.
        let own_stall_ns =
            if self.stretch.follows_counters { f64::INFINITY } else { sampler_stall_ns };
        let on_host =
            [self.synchronization(), self.launch_bound()?, self.host_gaps(0.0, own_stall_ns)?];
        let mut items: Vec<_> = on_host.into_iter().flatten().collect();
        let found = items.len();
        if let Some(Overhead { longest_ns, .. }) = overhead {
            items = Vec::from_iter(self.host_gaps(longest_ns, own_stall_ns)?);
        }
        let withheld = items.len() < found;
        let others = [
            self.pageable_copies(),
            self.tiny_copies(),
            self.allocations(),
            self.page_faults()?,
            self.first_use(own_stall_ns)?,
        ];
        items.extend(others.into_iter().flatten());
        for item in &mut items {
            let Some((noun, mut calls)) = self.calls_behind(item.rule) else { continue };
            calls.sort_by_key(|call| call.end - call.start);
            item.place = calls.get(calls.len() / 2).map(|usual| usual.start..usual.end);
            // Only bursts know the calls' lines, so those count here.
            item.evidence.extend(describe_calls(self.activity.selection, noun, calls)?);
        }
        let &Self { activity, stretch, program, scale, .. } = self;
        name_host_code(&mut items, (activity, &self.causes), stretch, program, scale)?;
        Ok((items, withheld))
    }

    /// The calls that a rule is about, and a noun for them.
    fn calls_behind(&self, rule: Rule) -> Option<(&'static str, Vec<&Call>)> {
        let (activity, causes) = (self.activity, &self.causes);
        let copies = |is_meant: &dyn Fn(usize, &Op) -> bool| {
            let ops = activity.ops.iter().enumerate().filter(|&(at, op)| is_meant(at, op));
            ops.filter_map(|(_, op)| activity.issuer(op)).collect()
        };
        let before = |at: usize| activity.ops.get(at.checked_sub(1)?);
        let (noun, mut calls): (_, Vec<_>) = match rule {
            Rule::Synchronization => ("waits", activity.waits()),
            Rule::PageableCopies => ("copies", copies(&|_, op| activity.is_pageable(op))),
            Rule::TinyCopies => ("copies", copies(&|at, op| activity.is_tiny(op, before(at)))),
            Rule::AllocationInLoop => {
                let is_meant = |call: &&Call| causes.allocations.contains_key(&call.caller);
                ("calls", activity.calls.iter().filter(is_meant).collect())
            }
            _ => return None,
        };
        calls.retain(|call| self.stretch.span.contains(&call.start));
        Some((noun, calls))
    }

    /// Whether it costs enough without its worst case, which may be a hiccup.
    pub fn recurs(&self, tally: Tally, share: f64) -> bool {
        let often = if self.stretch.repeating.is_some() { MIN_IN_LOOP } else { MIN_WITHOUT_LOOP };
        tally.count >= often && self.matters(tally.total - tally.longest, share)
    }

    /// The share of the time in which queued work waited for long, if that happens often.
    pub fn held_back_share(&self) -> Option<f64> {
        let held_back = self.causes.held_back;
        self.recurs(held_back, MIN_SHARE).then(|| held_back.total / self.stretch.length)
    }

    pub fn matters(&self, time: f64, share: f64) -> bool {
        time >= MIN_SAVING_NS.max(self.stretch.length * share)
    }

    pub fn name(&self, op: &Op) -> String {
        match (op.function, self.activity.memory_kind(op).and_then(|it| it.direction.as_ref())) {
            (Some(function), _) => self.names[function as usize].clone(),
            (None, Some(direction)) => format!("a {} copy", direction.replace('_', "-")),
            (None, None) if op.is_whole_graph() => "a graph".to_owned(),
            (None, None) => "a memory operation".to_owned(),
        }
    }

    pub fn priced(&self, item: Item, time: f64) -> Item {
        item.saving(time * self.scale, self.stretch.length * self.scale)
    }

    /// The two functions that took the most time, each with its number of calls.
    fn top_calls(&self, by_caller: &BTreeMap<i64, Tally>) -> String {
        let mut by_name: BTreeMap<&str, Tally> = BTreeMap::new();
        for (caller, tally) in by_caller {
            let sum = by_name.entry(&self.activity.call_names[caller]).or_default();
            *sum = [*sum, *tally].into_iter().sum();
        }
        let mut calls = Vec::from_iter(by_name);
        calls.sort_by(|a, b| b.1.total.total_cmp(&a.1.total));
        let phrase = |(name, tally): &(&str, Tally)| {
            format!("{} in {name} ({} calls)", duration(tally.total), count(tally.count))
        };
        calls.iter().take(2).map(phrase).collect::<Vec<_>>().join(" and ")
    }

    fn synchronization(&self) -> Option<Item> {
        let Causes { hidden_launching, hidden_host, after_waits, waits, .. } = &self.causes;
        let hidden: Tally = [*hidden_launching, *hidden_host].into_iter().sum();
        let item = Item::new(
            Rule::Synchronization,
            "The host waits for the GPU, which then waits for the host",
            "Remove the waits whose result is not needed at once, or wait once in many iterations. \
             Work in one stream is already in order.",
        )
        .hint(
            self.program.uses_pytorch,
            "In PyTorch, `.item()`, `.cpu()` and printing a tensor all wait.",
        );
        let mut evidence = vec![format!(
            "The host spent {}. After those waits the GPU had nothing queued for {}.",
            self.top_calls(waits),
            duration(*after_waits)
        )];
        if duration(hidden.total) != duration(*after_waits) {
            evidence.push(
                "The saving is less, because the host can get ahead only by as long as it waited."
                    .to_owned(),
            );
        }
        self.recurs(hidden, MIN_SHARE_OF_WAITS)
            .then(|| self.priced(item.seen(evidence), hidden.total))
    }

    fn pageable_copies(&self) -> Option<Item> {
        let copies = &self.causes.pageable;
        let saving = copies.cost.total - copies.bytes / PINNED_RATE;
        let item = Item::new(
            Rule::PageableCopies,
            "Copies go through pageable host memory",
            if self.program.uses_pytorch {
                "Pin the host's tensors once, with `.pin_memory()` before the loop or a loader's \
                 `pin_memory=True`, and copy with `non_blocking=True`."
            } else {
                "Allocate the host buffers once with cudaMallocHost, and copy with cudaMemcpyAsync."
            },
        );
        let evidence = format!(
            "{} copies moved {} at {}, and no kernel ran for {}.",
            count(copies.cost.count),
            quantity(copies.bytes, Unit::Bytes),
            quantity(copies.bytes * 1e9 / copies.on_gpu.max(1.0), Unit::BytesPerSecond),
            duration(copies.cost.total),
        );
        (self.recurs(copies.cost, MIN_SHARE) && self.matters(saving, MIN_SHARE))
            .then(|| self.priced(item.seen([evidence]), saving))
    }

    fn tiny_copies(&self) -> Option<Item> {
        let copies = &self.causes.tiny;
        let saving = copies.cost.total - copies.bytes / PINNED_RATE;
        let item = Item::new(
            Rule::TinyCopies,
            "Many copies are too small for their fixed cost",
            "Pack them into one buffer and copy that, keep the data on the GPU, or pass single \
             values as kernel arguments.",
        );
        let evidence = format!(
            "{} copies of at most {} moved {} on average, and each cost {}.",
            count(copies.cost.count),
            quantity(TINY_BYTES as f64, Unit::Bytes),
            quantity(copies.bytes / copies.cost.count.max(1) as f64, Unit::Bytes),
            duration(copies.cost.mean()),
        );
        (self.recurs(copies.cost, MIN_SHARE_OF_WAITS) && self.matters(saving, MIN_SHARE))
            .then(|| self.priced(item.seen([evidence]), saving))
    }

    fn allocations(&self) -> Option<Item> {
        let Causes { allocating: times, allocations, .. } = &self.causes;
        // With no loop to leave start-up out, a few calls take seconds because they load a library.
        let mut sorted = times.clone();
        sorted.sort_unstable();
        let usual = sorted.get(sorted.len() / 2).filter(|_| self.stretch.repeating.is_none());
        let most = usual.map_or(i64::MAX, |usual| usual.saturating_mul(FIRST_CALL_FACTOR));
        let mut allocating = Tally::default();
        times.iter().filter(|&&time| time <= most).for_each(|&time| allocating.add(time));
        let item = Item::new(
            Rule::AllocationInLoop,
            "Memory is allocated and freed again and again",
            if self.program.uses_pytorch {
                "Let PyTorch's allocator keep its blocks: do not call `empty_cache()` in the loop. \
                 Elsewhere, allocate once and reuse the buffers."
            } else {
                "Allocate once and reuse the buffers, or use cudaMallocAsync with a high release \
                 threshold on its pool."
            },
        );
        let evidence = format!(
            "The host spent {}, and the GPU was idle for {} of such calls.",
            self.top_calls(allocations),
            duration(allocating.total)
        );
        let frees = |caller| self.activity.call_names[caller].contains("Free");
        // With no loop, allocations that are never freed are just a program setting itself up.
        let repeats = self.stretch.repeating.is_some() || allocations.keys().any(frees);
        (repeats && self.recurs(allocating, MIN_SHARE_OF_ALLOCATIONS))
            .then(|| self.priced(item.seen([evidence]), allocating.total))
    }

    fn page_faults(&self) -> Result<Option<Item>> {
        let Activity { selection, ops, .. } = self.activity;
        let (process, span) = (ops[0].process, &self.stretch.span);
        let mut all = self.trace.stalls.faulting(selection, ops);
        all.retain(|it| self.activity.is_judged(it.op));
        let within = |span: &Range<i64>| {
            let launches = all.iter().filter(|it| span.contains(&it.op.start));
            let mut delays = Tally::default();
            for launch in launches.clone() {
                delays.add(launch.delay());
            }
            let worst = launches.max_by_key(|it| it.delay()).map(|it| {
                let (took, usual) =
                    (duration((it.op.end - it.op.start) as f64), duration(it.usual as f64));
                format!("The worst, of {}, took {took} instead of {usual}.", self.name(it.op))
            });
            (delays, worst)
        };
        let (delays, worst) = within(span);
        if !self.trace.stalls.are_recorded(process) {
            let item = paging::inferred_item(delays.count, delays.total).seen(worst);
            return Ok(self.recurs(delays, MIN_SHARE).then(|| self.priced(item, delays.total)));
        }
        if self.matters(delays.total, MIN_SHARE) {
            let item =
                paging::recorded_item(selection, process, span, (delays.count, delays.total))?;
            return Ok(Some(self.priced(item.seen(worst), delays.total)));
        }
        // Pages that are first touched before the loop are a cost of the run as a whole.
        let whole = i64::MIN..span.end;
        let (delays, worst) = within(&whole);
        let wall = selection.profile.run()?.wall_ns.unwrap_or(0).max(span.end) as f64;
        if delays.total < MIN_SAVING_NS.max(wall * MIN_SHARE) {
            return Ok(None);
        }
        let item = paging::recorded_item(selection, process, &whole, (delays.count, delays.total))?;
        Ok(Some(item.seen(worst).saving(delays.total, wall)))
    }

    fn first_use(&self, own_stall_ns: f64) -> Result<Option<Item>> {
        let Stretch { span, repeating, .. } = self.stretch;
        let mut loads = self.activity.loads();
        let wall = self.activity.selection.profile.run()?.wall_ns.unwrap_or(0).max(span.end) as f64;
        let idle = |load: &(_, _)| self.activity.idle_in(load.0) as f64;
        loads.retain(|load| idle(load) >= own_stall_ns);
        let at_all = loads.iter().map(idle).sum::<f64>();
        let slows_start = at_all >= MIN_LOADING_NS.max(wall * MIN_SHARE_OF_LOADING);
        if !slows_start {
            loads.retain(|(call, _)| repeating.is_some() && span.contains(&call.start));
        }
        let time = loads.iter().map(idle).sum::<f64>();
        let slowest = loads.iter().max_by(|a, b| idle(a).total_cmp(&idle(b)));
        let is_worthwhile = slows_start || self.matters(time, MIN_SHARE);
        let Some(&(call, function)) = slowest.filter(|_| is_worthwhile) else { return Ok(None) };
        let evidence = format!(
            "The GPU was idle for {} while code was loaded. The slowest call, {}{}, took {}.",
            duration(time),
            self.activity.call_names[&call.caller],
            function.map_or_else(String::new, |at| format!(" of {}", self.names[at as usize])),
            duration((call.end - call.start) as f64),
        );
        let (title, next_step, whole) = if slows_start {
            (
                "Start-up waits for kernels to be loaded or compiled",
                "Build for this GPU's architecture, so that no PTX is compiled at run time, or keep \
             the driver's cache between runs with CUDA_CACHE_PATH and CUDA_CACHE_MAXSIZE.",
                wall,
            )
        } else {
            (
                "Kernels are loaded at first use, in the middle of the loop",
                "Run every path once before the loop, or set CUDA_MODULE_LOADING=EAGER. Either \
             moves the cost to start-up.",
                self.stretch.length * self.scale,
            )
        };
        Ok(Some(Item::new(Rule::FirstUse, title, next_step).seen([evidence]).saving(time, whole)))
    }
}
