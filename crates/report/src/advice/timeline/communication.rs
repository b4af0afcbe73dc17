//! Time in which a GPU only communicates, or waits for a rank that is late.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use warplens_names::{is_communication, meets_every_peer};
use warplens_store::read::{Collective, Intervals, Member, Result, Selection};

use super::Stretch;
use super::straggler::{self, Side, Why};
use crate::advice::idle::{Activity, LONG_GAP_NS};
use crate::advice::origin::{Program, is_library};
use crate::advice::trace::{Op, Trace};
use crate::advice::{Item, MIN_SAVING_NS, Rule, duration, percentage};
use crate::members::MemberNames;
use crate::output::text::{Unit, count, quantity};

/// The least share of the time that each cause must cost.
const MIN_SHARE: f64 = 0.10;
/// With fewer collectives, the time may be that of making connections.
const MIN_LAUNCHES: usize = 3;
/// Ranks are in step if their numbers of collectives are within this share.
const LIKE_COUNTS: f64 = 0.25;
/// Up to this size, a collective's time is mostly its fixed cost. It takes this many to be many.
const SMALL_BYTES: f64 = (256 << 10) as f64;
const MANY: usize = 50;
/// Times from a damaged file can be beyond this, where sums of them would overflow.
const MAX_TIME: u64 = 1 << 60;

pub(super) struct Communication<'a> {
    selection: &'a Selection<'a>,
    trace: &'a Trace,
    /// Whether each of [`Selection::functions`] communicates, and whether it needs every rank.
    kinds: Vec<(bool, bool)>,
    /// Those within the trace, by process. They are read at their first use.
    collectives: OnceCell<Vec<Collective>>,
}

/// The rank that another waits for.
struct Lateness {
    waiter: Member,
    late: Member,
    /// The same time by the clock of each of those, and the waiting within it.
    spans: [Range<i64>; 2],
    waiting_in_spans: f64,
    /// The waiting with no computing beside it, of the mean GPU.
    cost: f64,
    /// Whether other ranks are last about as much.
    last_changes: bool,
    evidence: String,
}

impl<'a> Communication<'a> {
    pub fn new(selection: &'a Selection<'a>, trace: &'a Trace) -> Result<Self> {
        let has_peers = selection.profile.devices()?.len() > 1
            || selection.profile.processes()?.iter().any(|it| it.rank.is_some());
        // On one GPU, a user's `block_all_reduce` is only a sum.
        let kinds = selection.functions.iter().map(|it| {
            let communicates = is_communication(&it.mangled) && (has_peers || is_library(it));
            (communicates, communicates && meets_every_peer(&it.mangled))
        });
        Ok(Self { selection, trace, kinds: kinds.collect(), collectives: OnceCell::new() })
    }

    pub fn includes(&self, op: &Op) -> bool {
        op.function.is_some_and(|at| self.kinds[at as usize].0)
    }

    fn collectives_of(&self, process: i64) -> Result<&[Collective]> {
        let mut read = Vec::new();
        if self.collectives.get().is_none() {
            self.selection.each_collective(|it| {
                let times = [it.span.start, it.span.end, it.meeting.map_or(0, |it| it.last_end)];
                if self.trace.cut.is_none_or(|cut| it.span.start <= cut)
                    && times.iter().all(|time| time.unsigned_abs() < MAX_TIME)
                {
                    read.push(*it);
                }
                Ok(())
            })?;
        }
        let all = self.collectives.get_or_init(|| read);
        let before = all.partition_point(|it| it.member.process < process);
        Ok(&all[before..all.partition_point(|it| it.member.process <= process)])
    }

    pub fn items(
        &self,
        activity: &Activity<'_>,
        stretch: &Stretch,
        program: Program,
        scale: f64,
    ) -> Result<Vec<Item>> {
        let in_stretch = |op: &&Op| op.computes() && stretch.span.contains(&op.start);
        let (mut talking, mut computing): (Vec<_>, Vec<_>) =
            activity.ops.iter().filter(in_stretch).partition(|op| self.includes(op));
        talking.retain(|op| activity.is_judged(op));
        computing.retain(|op| !activity.avoided.contains(op.start));
        // Collectives also wait for a rank whose counters are being read.
        let is_disturbed = || self.trace.ops.iter().filter(in_stretch).any(|op| op.perturbed);
        if talking.len() < MIN_LAUNCHES || is_disturbed() {
            return Ok(Vec::new());
        }
        let times_on = |ops: &[Op], device| -> Intervals {
            ops.iter().filter(|op| op.device == device).map(|op| (op.start, op.end)).collect()
        };
        let mut gpus = Gpus::default();
        for op in &talking {
            gpus.0.entry(op.device).or_insert_with(|| times_on(&computing, op.device));
        }
        // Times are those of the mean GPU.
        let (mut exposed, mut compute) = (0.0, 0.0);
        for (&device, computing) in &gpus.0 {
            let talking = times_on(&talking, device);
            exposed += talking.covered_outside(computing) as f64 / gpus.0.len() as f64;
            compute += computing.covered_outside(&talking) as f64 / gpus.0.len() as f64;
        }
        let longest = talking.iter().map(|op| op.end - op.start).max().unwrap_or(0) as f64;
        let least = MIN_SAVING_NS.max(stretch.length * MIN_SHARE);
        let is_exposed = exposed - longest >= least;
        if !is_exposed && talking.len() < MANY {
            return Ok(Vec::new());
        }
        let is_judged = |it: &&Collective| {
            stretch.span.contains(&it.span.start) && !activity.avoided.contains(it.span.start)
        };
        let own =
            Vec::from_iter(self.collectives_of(activity.ops[0].process)?.iter().filter(is_judged));

        let mut items = Vec::new();
        let priced = |item: Item, time: f64| item.saving(time * scale, stretch.length * scale);
        let mut waiting = 0.0;
        let names = MemberNames::read(self.selection)?;
        let late = match own.iter().filter(|it| it.meeting.is_some()).count() {
            _ if !is_exposed => None,
            ..MIN_LAUNCHES => self.late_by_means(activity, stretch, &names),
            _ => self.late_by_meetings(&own, &gpus, stretch, &names)?,
        };
        if let Some(late) = late.filter(|it| it.cost.min(exposed) >= least) {
            waiting = late.cost.min(exposed);
            items.push(priced(self.late_rank(late, activity, program, &names)?, waiting));
        }
        let mut in_small = 0.0;
        if let Some(small) = Small::among(&own, &gpus, activity).filter(|it| it.cost() >= least) {
            in_small = small.exposed;
            items.push(priced(small.item(stretch, program), small.cost()));
        }
        let rest = exposed - waiting - in_small;
        if is_exposed && rest >= least {
            let mut evidence = vec![format!(
                "In {} launches, communication ran for {} with no computing beside it. That is {} \
                 of the time, and computing alone is {}.",
                count(talking.len() as i64),
                duration(exposed),
                percentage(exposed / stretch.length),
                percentage(compute / stretch.length),
            )];
            evidence.extend((waiting > 0.0).then(|| {
                format!("About {} of it was spent waiting for a late rank.", duration(waiting))
            }));
            evidence.extend(most_exposed(&own, &gpus, rest));
            items.push(priced(exposure(compute >= rest, program).seen(evidence), rest));
        }
        Ok(items)
    }

    /// The rank that was last in the collectives in which this process waited longest.
    fn late_by_meetings(
        &self,
        own: &[&Collective],
        gpus: &Gpus,
        stretch: &Stretch,
        names: &MemberNames,
    ) -> Result<Option<Lateness>> {
        let waits = || own.iter().filter_map(|&it| Some((it, it.meeting?, it.waiting()?)));
        let mut costs = BTreeMap::<(Member, Member), f64>::new();
        for (it, meeting, waiting) in waits() {
            *costs.entry((meeting.last, it.member)).or_default() +=
                gpus.exposed(it.member, it.span.start..it.span.start + waiting);
        }
        let Some((&(late, waiter), _)) = costs.iter().max_by(|a, b| a.1.total_cmp(b.1)) else {
            return Ok(None);
        };
        let total: f64 = costs.values().sum();
        let cost: f64 = costs.iter().filter(|it| it.0.0 == late).map(|it| it.1).sum();
        let mut shared: Vec<_> =
            waits().filter(|it| (it.1.last, it.0.member) == (late, waiter)).collect();
        shared.sort_by_key(|it| it.0.span.end);
        let waiting: f64 = shared.iter().map(|it| it.2 as f64).sum();
        let of_late = self.collectives_of(late.process)?.iter().filter(|it| it.member == late);
        // A collective ends on both ranks together, which tells how far the late one's clock is ahead.
        let ahead = shared[0].1.last_end - shared[0].0.span.end;
        let of_late = of_late.filter(|it| stretch.span.contains(&(it.span.start - ahead)));
        let waiting_of_late: f64 = of_late.filter_map(|it| it.waiting()).map(|it| it as f64).sum();
        let last_changes = cost < total / 2.0 || waiting_of_late > waiting / 2.0;
        let evidence = format!(
            "In {} of {} collectives {} came last, and {} waited for it for {} on average.",
            count(shared.len() as i64),
            count(waits().filter(|it| it.0.member == waiter).count() as i64),
            names.name(late),
            names.name(waiter),
            duration(waiting / shared.len() as f64),
        );
        // The late rank's clock may be ahead, and the trace end earlier for it.
        shared.retain(|it| self.trace.cut.is_none_or(|cut| it.1.last_end <= cut));
        let spans = match shared[..] {
            [first, .., last] => {
                [first.0.span.end..last.0.span.end, first.1.last_end..last.1.last_end]
            }
            _ => [0..0, 0..0],
        };
        let waiting_in_spans = shared.iter().skip(1).map(|it| it.2 as f64).sum();
        let cost = if last_changes { total } else { cost };
        Ok(Some(Lateness { waiter, late, spans, waiting_in_spans, cost, last_changes, evidence }))
    }

    /// Where collectives are not matched, as those of other libraries are not, the rank that comes
    /// last is still the one that spends least in them.
    fn late_by_means(
        &self,
        activity: &Activity<'_>,
        stretch: &Stretch,
        names: &MemberNames,
    ) -> Option<Lateness> {
        let mean = |ops: &[Op]| {
            let meets_all = |op: &&Op| op.function.is_some_and(|at| self.kinds[at as usize].1);
            let ops = ops.iter().filter(meets_all).filter(|op| stretch.span.contains(&op.start));
            let (count, time, first) = ops.fold((0.0, 0.0, None), |sum, op| {
                (sum.0 + 1.0, sum.1 + (op.end - op.start) as f64, sum.2.or(Some(op)))
            });
            let member = first.map(|op| Member { process: op.process, device: Some(op.device) })?;
            Some((member, count, time / count))
        };
        let (waiter, launches, own) = mean(activity.ops)?;
        let (late, _, shortest) = (self.trace.ops.chunk_by(|a, b| a.process == b.process))
            .filter_map(mean)
            .filter(|it| (it.1 - launches).abs() <= launches * LIKE_COUNTS && it.2 < own)
            .min_by(|a, b| a.2.total_cmp(&b.2))?;
        let evidence = format!(
            "A collective takes {} on average, but {} on {}.",
            duration(own),
            duration(shortest),
            names.name(late)
        );
        let (spans, cost) =
            ([stretch.span.clone(), stretch.span.clone()], (own - shortest) * launches);
        Some(Lateness {
            waiter,
            late,
            spans,
            waiting_in_spans: cost,
            cost,
            last_changes: false,
            evidence,
        })
    }

    fn late_rank(
        &self,
        lateness: Lateness,
        activity: &Activity<'_>,
        program: Program,
        names: &MemberNames,
    ) -> Result<Item> {
        let Lateness { waiter, late, spans: [own_span, late_span], evidence, .. } = lateness;
        let (name, own_name) = (names.name(late), names.name(waiter));
        let mut processes = self.trace.ops.chunk_by(|a, b| a.process == b.process);
        let late_ops = (processes.find(|ops| ops[0].process == late.process))
            .filter(|_| !own_span.is_empty() && !late_span.is_empty());
        let side = |name, member, ops, span| {
            let activity =
                super::activity(self.selection, self.trace, ops, activity.unrecorded, self);
            Side::new(name, member, activity, span, self)
        };
        if lateness.last_changes {
            let on_one_gpu = late_ops.filter(|_| straggler::share_gpu(late, waiter));
            let late = on_one_gpu.map(|ops| side(&name, late, ops, late_span));
            let why = straggler::common_cause(late.as_ref(), lateness.waiting_in_spans);
            let title = format!("Collectives wait for the last rank, {}", why.clause);
            return Ok(Item::new(Rule::LateRank, title, why.next_step)
                .seen([evidence])
                .seen(why.evidence));
        }
        let mut causes = Vec::new();
        if let Some(ops) = late_ops {
            let (late, own) = (
                side(&name, late, ops, late_span),
                side(&own_name, waiter, activity.ops, own_span),
            );
            causes = straggler::causes(&late, &own, lateness.waiting_in_spans, program)?;
        }
        let (clause, next_step) = match causes.first() {
            Some(Why { clause, next_step, .. }) => (clause.as_str(), next_step.clone()),
            None => (
                "which comes to them late",
                format!("Take from {name} the work or the pauses that the others do not have."),
            ),
        };
        let item =
            Item::new(Rule::LateRank, format!("Collectives wait for {name}, {clause}"), next_step);
        Ok(item.seen([evidence]).seen(causes.into_iter().flat_map(|why| why.evidence)))
    }
}

/// When each of a process's communicating GPUs computes.
#[derive(Default)]
struct Gpus(BTreeMap<i64, Intervals>);

impl Gpus {
    /// What a time on one GPU adds to the mean GPU's time with no computing.
    fn exposed(&self, member: Member, time: Range<i64>) -> f64 {
        let Some(computing) = member.device.and_then(|device| self.0.get(&device)) else {
            return 0.0;
        };
        let hidden = computing.covered_within(time.start, time.end);
        (time.end - time.start - hidden) as f64 / self.0.len() as f64
    }
}

/// The collectives that are too small for their fixed cost.
struct Small {
    count: usize,
    mean_bytes: f64,
    /// Their time with no computing beside it, and the short idle times in which they are launched.
    exposed: f64,
    launching: f64,
}

impl Small {
    fn among(own: &[&Collective], gpus: &Gpus, activity: &Activity<'_>) -> Option<Self> {
        let is_small = |it: &&&Collective| {
            it.algorithm_bytes.or(it.bytes.map(|it| it as f64)).is_some_and(|it| it <= SMALL_BYTES)
        };
        let small: Vec<_> = own.iter().filter(is_small).collect();
        if small.len() < MANY {
            return None;
        }
        // With no other rank to tell, more than the median's time is taken for waiting.
        let mut times: Vec<_> = small.iter().map(|it| it.span.duration()).collect();
        let median = *times.select_nth_unstable(small.len() / 2).1;
        let (mut bytes, mut exposed, mut launching) = (0.0, 0.0, 0.0);
        for it in &small {
            let transfer = it.meeting.map_or(median.min(it.span.duration()), |it| it.transfer);
            let gap = activity.busy.gap_ending_at(it.span.start).map(|end| it.span.start - end);
            bytes += it.bytes.unwrap_or(0) as f64;
            exposed += gpus.exposed(it.member, it.span.end - transfer..it.span.end);
            launching += gap.filter(|&gap| gap < LONG_GAP_NS).unwrap_or(0) as f64;
        }
        let count = small.len() / gpus.0.len();
        Some(Self { count, mean_bytes: bytes / small.len() as f64, exposed, launching })
    }

    fn cost(&self) -> f64 {
        self.exposed + self.launching
    }

    fn item(&self, stretch: &Stretch, program: Program) -> Item {
        let each = stretch.repeating.map(|iterations| {
            let judged = iterations as f64 * stretch.length / (stretch.length + stretch.avoided);
            (self.count as f64 / judged.max(1.0)).round() as i64
        });
        let each =
            each.filter(|&it| it > 1).map(|it| format!(", {} in each iteration,", count(it)));
        let evidence = format!(
            "{} collectives{} move {} each on average. They take {} with no computing beside them, \
             and the GPU is idle for {} while they are launched.",
            count(self.count as i64),
            each.unwrap_or_default(),
            quantity(self.mean_bytes, Unit::Bytes),
            duration(self.exposed),
            duration(self.launching),
        );
        let next_step = "Pack neighbouring ones into one buffer, or issue them between \
            `ncclGroupStart` and `ncclGroupEnd`. If each needs the one before, a CUDA graph saves \
            their launches.";
        let hint = "In PyTorch, `torch.cat` the tensors first, or raise DDP's `bucket_cap_mb`.";
        Item::new(
            Rule::SmallCollectives,
            "Many small collectives each pay their latency",
            next_step,
        )
        .seen([evidence])
        .hint(program.uses_pytorch, hint)
    }
}

/// A sentence on the operation and size that make up much of the `exposed` time.
fn most_exposed(own: &[&Collective], gpus: &Gpus, exposed: f64) -> Option<String> {
    let mut kinds = BTreeMap::<_, (f64, f64, Option<f64>)>::new();
    for it in own {
        let Some(key) = it.op.zip(it.bytes) else { continue };
        let transfer = it.meeting.map_or(it.span.duration(), |it| it.transfer);
        let (cost, time, bytes) = kinds.entry(key).or_insert((0.0, 0.0, Some(0.0)));
        *cost += gpus.exposed(it.member, it.span.end - transfer..it.span.end);
        *time += transfer as f64;
        let bus_bytes = it.bus_bytes.filter(|_| it.meeting.is_some_and(|it| !it.lacks_ranks));
        *bytes = bytes.zip(bus_bytes).map(|(sum, more)| sum + more);
    }
    let ((op, size), (cost, time, bytes)) =
        kinds.into_iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
    let rate = bytes.map(|bytes| quantity(bytes * 1e9 / time, Unit::BytesPerSecond));
    let rate = rate.map(|rate| format!(", at a bus bandwidth of {rate}")).unwrap_or_default();
    let size = quantity(size as f64, Unit::Bytes);
    (cost >= exposed / 4.0).then(|| format!("{} is {} of {size}{rate}.", duration(cost), op.word()))
}

fn exposure(can_be_hidden: bool, program: Program) -> Item {
    let title = "The GPU computes nothing while it communicates";
    if can_be_hidden {
        let next_step = "Start each transfer in a stream of its own as soon as its data is ready, and \
            wait only where the result is needed.";
        Item::new(Rule::ExposedCommunication, title, next_step).hint(
            program.uses_pytorch,
            "In PyTorch, pass `async_op=True`, or tune DDP's `bucket_cap_mb`.",
        )
    } else {
        let next_step = "There is too little computing to hide it all, so send less or less often: \
            use smaller types or a larger batch for each exchange, and overlap the rest.";
        Item::new(Rule::ExposedCommunication, title, next_step)
    }
}
