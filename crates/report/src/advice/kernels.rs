//! Gathers what is known of each kernel, has it judged, and adds up the verdicts of its shapes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use warplens_store::read::{Function, Result, Selection};

use super::commands::Commands;
use super::origin::{Program, is_library};
use super::surroundings::Surroundings;
use super::whose::KernelOwners;
use super::{Item, MIN_SAVING_NS, Rule, Timeline, bounds, duration, flaws, percentage, remedies};
use crate::counters::figures::Figures;
use crate::counters::{Counted, Results};
use crate::launch_shapes::{LaunchShapes, ShapeTiming};
use crate::output::text::count;
use crate::short_names::short_names;
use crate::steady::HOST_START_UP_SHARE;

/// Only this many launch shapes are examined: those with the most time.
const MAX_SHAPES: usize = 2000;
/// In a shorter kernel, starting and draining blur every counter.
pub(super) const MIN_KERNEL_NS: f64 = 10_000.0;
/// The least share of the time that a fix must save.
pub(super) const MIN_SHARE: f64 = 0.03;
/// A kernel that is being tuned may run once, so its flaws need not cost much to be told.
const MIN_FLAW_NS: f64 = 100_000.0;
/// What limits a kernel with this share of the time is worth knowing, whatever it could save.
pub(super) const LEADING_SHARE: f64 = 0.10;
/// Waiting is mentioned if it leaves a kernel less than this share of its time.
const MOSTLY_OWN: f64 = 0.95;
/// Tensor cores do TF32 about eight times as fast as FP32 on an A100 or H100.
pub(super) const TENSOR_GAIN: f64 = 1.0 - 1.0 / 8.0;

/// One launch shape of a kernel, with one result of its counters or none.
pub(super) struct Subject<'a> {
    pub function: &'a Function,
    pub name: &'a str,
    pub launch: &'a Launch,
    pub figures: Figures<'a>,
    /// Whether it mostly runs beside other kernels.
    pub overlapped: bool,
    /// Whether it may have only some of the GPU's SMs.
    pub confined: bool,
}

/// A size that an imported trace lacks is 0.
pub(super) struct Launch {
    pub blocks: i64,
    pub block_threads: i64,
    pub is_row_of_warps: bool,
    pub registers: i64,
    pub local_bytes: Option<i64>,
    pub shared_bytes: i64,
    /// Those of its green context, if it is known to have one, or else of its GPU.
    pub sm_count: Option<i64>,
    pub in_green_context: bool,
    pub compute_major: Option<i64>,
    pub waves: Option<f64>,
    pub theoretical_percent: Option<f64>,
    pub limiter: Option<String>,
}

/// What is wrong with a subject, and the share of its time that a fix could save.
pub(super) type Verdict = (Item, f64);

/// A rule's verdicts on the shapes of one kernel. The words are those of the largest saving.
struct Sum<'a> {
    item: Item,
    /// The shape that the words are about, if counters could tell more of it.
    unmeasured: Option<(i64, &'a ShapeTiming)>,
    largest: f64,
    saving: f64,
    time: f64,
    launches: f64,
    waits: bool,
}

/// The kernels of a profile. GPUs work side by side, so times are those of the mean GPU.
pub(super) struct Kernels<'a> {
    pub selection: &'a Selection<'a>,
    pub program: Program,
    pub commands: Commands<'a>,
    pub names: Vec<String>,
    /// The launch shapes with the most time, each with its key.
    pub ranked: Vec<(i64, &'a ShapeTiming)>,
    pub kernel_time: f64,
    /// That with the idle time around it.
    pub whole: f64,
    /// What a saving must be a share of. With no loop, idle time is mostly start-up.
    yardstick: f64,
    gpus: f64,
    surroundings: &'a Surroundings,
}

pub(super) fn advise(
    selection: &Selection<'_>,
    timeline: &Timeline,
    shapes: &LaunchShapes,
    results: &Results,
) -> Result<Vec<Item>> {
    let kernels = Kernels::new(selection, timeline, shapes)?;
    let mut items = Vec::new();
    let verdicts = kernels.verdicts(results)?;
    let judged: HashSet<_> = verdicts.iter().map(|&(function, _)| function).collect();
    let (fp32, unaligned) = (kernels.fp32_shapes()?, kernels.unaligned_shapes());
    let mut wanted = kernels.shapes_of(|function| judged.contains(&function));
    wanted.extend(fp32.iter().map(|it| it.0).chain(unaligned.iter().map(|it| it.0)));
    let owners = KernelOwners::read(selection, &wanted)?;
    for (function, sum) in verdicts {
        let command = match (sum.unmeasured, kernels.commands.for_all_kernels()) {
            (Some(_), Some(for_all)) => Some(for_all),
            (Some((id, shape)), None) => {
                kernels.commands.for_counters(id, shape, shapes, results)?
            }
            (None, _) => kernels.commands.for_lines(function, sum.item.rule),
        };
        // Where no command can read the counters, a finding says why.
        if command.is_some() || sum.item.rule != Rule::NeedsCounters {
            let whose = owners.describe(&kernels.shapes_of(|it| it == function));
            items.push(kernels.finish(function, sum).seen(whose).with_command(command));
        }
    }
    kernels.name_lines(shapes, &mut items)?;
    items.extend(kernels.fp32_products(&fp32, &owners));
    items.extend(kernels.unaligned_products(&unaligned, &owners)?);
    Ok(items)
}

impl<'a> Kernels<'a> {
    fn new(
        selection: &'a Selection<'a>,
        timeline: &'a Timeline,
        shapes: &'a LaunchShapes,
    ) -> Result<Self> {
        let (surroundings, gpus) = (&timeline.surroundings, selection.device_count().max(1) as f64);
        // Whole nanoseconds give the same sum in any order, and the shapes come in none.
        let sum = |share: &dyn Fn(i64) -> f64| {
            let times = shapes.iter().map(|(id, it)| (it.estimate() as f64 * share(id)).round());
            times.sum::<f64>() / gpus
        };
        let (kernel_time, added) = (sum(&|_| 1.0), sum(&|id| surroundings.added_share(id)));
        // The loop's share of idle time says nothing of the start-up before it.
        let start_up = timeline.start_up_kernel_ns.min(added);
        let share = timeline.kernel_share.filter(|&it| it > 0.0).unwrap_or(1.0);
        let whole = start_up + (added - start_up) / share;
        // What ran only in a start-up that the host spent compiling is an autotuner's trials.
        let trials_end = timeline.steady.map(|it| it.start_ns).filter(|&start| {
            timeline.start_up_kernel_ns > 0.0
                && timeline.start_up_kernel_ns < start as f64 * HOST_START_UP_SHARE
        });
        let mut ranked: Vec<_> = shapes.iter().collect();
        ranked.retain(|(_, shape)| trials_end.is_none_or(|end| shape.end > end));
        ranked.sort_by_key(|&(id, shape)| (Reverse(shape.estimate()), id));
        ranked.truncate(MAX_SHAPES);
        Ok(Self {
            selection,
            program: Program::of(selection)?,
            commands: Commands::new(selection)?,
            names: short_names(&selection.functions),
            ranked,
            kernel_time,
            whole,
            yardstick: if timeline.steady.is_some() { whole } else { added },
            gpus,
            surroundings,
        })
    }

    /// The time of a shape that a change to its kernel could affect.
    pub fn time_of(&self, id: i64, shape: &ShapeTiming) -> f64 {
        shape.estimate() as f64 * self.surroundings.own_share(id) / self.gpus
    }

    /// The keys of the ranked shapes of some functions.
    fn shapes_of(&self, is_meant: impl Fn(usize) -> bool) -> HashSet<i64> {
        self.ranked.iter().filter(|it| is_meant(it.1.function)).map(|it| it.0).collect()
    }

    pub fn matters(&self, time: f64, share: f64) -> bool {
        time >= MIN_SAVING_NS.max(self.yardstick * share)
    }

    /// Whether a verdict is worth reading, given its saving and its kernel's time.
    pub fn is_worthwhile(&self, rule: Rule, saving: f64, time: f64) -> bool {
        let least = if rule < Rule::MemoryBound { MIN_FLAW_NS } else { MIN_SAVING_NS };
        saving >= least.max(self.yardstick * MIN_SHARE) || self.matters(time, LEADING_SHARE)
    }

    /// Those that are worth reading, each with its kernel, and the most time first.
    fn verdicts(&self, results: &Results) -> Result<Vec<(usize, Sum<'a>)>> {
        let mut counted: HashMap<i64, Vec<(&Counted, f64)>> = HashMap::default();
        for result in results.all.iter().filter(|it| !it.result.launches_differ) {
            if let Some(weight) = result.percent.filter(|&it| it > 0.0) {
                counted.entry(result.shape).or_default().push((result, weight));
            }
        }
        let mut sums = BTreeMap::new();
        for &(id, shape) in &self.ranked {
            let each = self.time_of(id, shape) * self.gpus / shape.undisturbed.count as f64;
            if each < MIN_KERNEL_NS || is_library(&self.selection.functions[shape.function]) {
                continue;
            }
            let launch = Launch::read(self.selection, shape.first)?;
            if launch.blocks == 0 || launch.block_threads == 0 {
                continue;
            }
            let Some(results) = counted.get(&id) else {
                self.add((id, shape), &launch, Figures(&[]), 1.0, &mut sums);
                continue;
            };
            let all: f64 = results.iter().map(|(_, weight)| weight).sum();
            for (result, weight) in results {
                let readings = result.readings(self.selection)?;
                self.add((id, shape), &launch, Figures(&readings), weight / all, &mut sums);
            }
        }
        let is_worthwhile = |sum: &Sum<'_>| self.is_worthwhile(sum.item.rule, sum.saving, sum.time);
        let sums = sums.into_iter().map(|((function, _), sum)| (function, sum));
        let mut sums: Vec<_> = sums.filter(|(_, sum)| is_worthwhile(sum)).collect();
        sums.sort_by(|a, b| b.1.time.total_cmp(&a.1.time));
        Ok(sums)
    }

    /// Adds the verdicts on figures that stand for `part` of a shape's time.
    fn add(
        &self,
        (id, shape): (i64, &'a ShapeTiming),
        launch: &Launch,
        figures: Figures<'_>,
        part: f64,
        sums: &mut BTreeMap<(usize, Rule), Sum<'a>>,
    ) {
        let function = &self.selection.functions[shape.function];
        let subject = Subject {
            function,
            name: &self.names[shape.function],
            launch,
            figures,
            overlapped: self.surroundings.overlapped.contains(&shape.function),
            confined: launch.in_green_context || self.surroundings.confined.contains(&id),
        };
        let language = self.program.language(function, launch.is_row_of_warps);
        let time = self.time_of(id, shape) * part;
        for (mut item, gain) in judge(&subject) {
            if let Some(remedy) = remedies::in_language(item.rule, language) {
                item.next_step = remedy.to_owned();
            }
            let is_flaw = item.rule < Rule::MemoryBound;
            let unmeasured =
                (!is_flaw && !flaws::were_all_measured(&subject)).then_some((id, shape));
            let sum = sums.entry((shape.function, item.rule)).or_insert_with(|| Sum {
                item: item.clone(),
                unmeasured,
                largest: 0.0,
                saving: 0.0,
                time: 0.0,
                launches: 0.0,
                waits: false,
            });
            if time * gain > sum.largest {
                (sum.item, sum.unmeasured, sum.largest) = (item, unmeasured, time * gain);
            }
            sum.saving += time * gain;
            sum.time += time;
            sum.launches += shape.undisturbed.count as f64 * part;
            sum.waits |= self.surroundings.own_share(id) < MOSTLY_OWN;
        }
    }

    fn finish(&self, function: usize, sum: Sum<'_>) -> Item {
        let mut item = sum.item.seen([format!(
            "It takes {} of kernel time: {} × {}{}.",
            percentage(sum.time / self.kernel_time),
            count(sum.launches.round().max(1.0) as i64),
            duration(sum.time * self.gpus / sum.launches),
            if sum.waits { ", without its waits for earlier kernels or managed pages" } else { "" },
        )]);
        item.kernel = Some(self.selection.functions[function].mangled.clone());
        if item.rule == Rule::NeedsCounters { item } else { item.saving(sum.saving, self.whole) }
    }
}

/// A flaw explains a kernel better than the limit that it leads to.
pub(super) fn judge(subject: &Subject<'_>) -> Vec<Verdict> {
    let mut verdicts = flaws::judge(subject);
    verdicts.retain(|&(_, gain)| gain >= flaws::MIN_GAIN);
    if verdicts.is_empty() { Vec::from_iter(bounds::judge(subject)) } else { verdicts }
}

impl Launch {
    pub fn read(selection: &Selection<'_>, id: i64) -> Result<Self> {
        let sql = "SELECT CAST(coalesce(blocks, 0) AS INT),
                CAST(coalesce(block_x * block_y * block_z, 0) AS INT), coalesce(registers, 0),
                CAST(coalesce(shared_bytes, 0) AS INT), available_sms, compute_major, waves,
                theoretical_percent, limiter, local_per_thread,
                (block_x % 32 = 0 AND block_y * block_z = 1) IS TRUE,
                (available_sms < sm_count) IS TRUE
            FROM kernels k LEFT JOIN devices USING (device), occupancy WHERE id = ?1 AND kernel_id = ?1";
        Ok(selection.profile.sql().prepare_cached(sql)?.query_row([id], |row| {
            Ok(Self {
                blocks: row.get(0)?,
                block_threads: row.get(1)?,
                registers: row.get(2)?,
                shared_bytes: row.get(3)?,
                sm_count: row.get(4)?,
                compute_major: row.get(5)?,
                waves: row.get(6)?,
                theoretical_percent: row.get(7)?,
                limiter: row.get(8)?,
                local_bytes: row.get(9)?,
                is_row_of_warps: row.get(10)?,
                in_green_context: row.get(11)?,
            })
        })?)
    }
}
