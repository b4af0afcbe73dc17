//! Faults of one kernel that have a known fix. A rule whose metrics are missing says nothing.

use super::kernels::{Subject, TENSOR_GAIN, Verdict};
use super::origin::is_named_as_product;
use super::{Item, Rule, bounds, percentage};
use crate::counters::figures::{DRAM_PERCENT, SECTOR_BYTES};
use crate::output::text::{Unit, count, quantity};

/// The least share of its kernel's time that a flaw must cost.
pub(super) const MIN_GAIN: f64 = 0.2;
const WARP: f64 = 32.0;
/// A warp's request for 16 bytes a thread, the widest that is usual, takes this many sectors.
const WIDEST_SECTORS: f64 = 16.0;
const ACTIVE_THREADS: &str = "smsp__thread_inst_executed_per_inst_executed.ratio";
const CONFLICTS: &str = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum";
/// A result that has these has every metric that a rule needs.
pub(super) const LAST_METRICS: [&str; 2] = [ACTIVE_THREADS, CONFLICTS];

pub(super) fn judge(subject: &Subject<'_>) -> Vec<Verdict> {
    // With SMs left empty, every share of the GPU's peak is low for that reason alone.
    if let Some(verdict) = too_few_blocks(subject) {
        return vec![verdict];
    }
    let rules = [uncoalesced, bank_conflicts, spills, divergence, idle_tensor_cores, low_occupancy];
    rules.iter().filter_map(|rule| rule(subject)).collect()
}

/// The fix, in CUDA C++, for one of the four flaws that instruction counts show too.
pub(super) fn remedy(rule: Rule) -> &'static str {
    match rule {
        Rule::Uncoalesced => {
            "Have neighbouring threads touch neighbouring addresses: let threadIdx.x run along the \
             innermost dimension, store structures as separate arrays, or transpose through shared memory."
        }
        Rule::BankConflicts => {
            "Have a warp's threads use different banks: pad each row of a tile by one element, as in \
             `tile[32][33]`, or swizzle the index."
        }
        Rule::Spills => {
            "Allow it more registers (`__launch_bounds__`, `-maxrregcount`), keep fewer values live, \
             and index arrays only by constants, in unrolled loops. `nvcc -Xptxas -v` shows the spills."
        }
        _ => {
            "Have a warp's 32 threads take the same path: branch on the warp's index, or sort the \
             work so that neighbours do the same thing for as long."
        }
    }
}

pub(super) fn were_all_measured(subject: &Subject<'_>) -> bool {
    LAST_METRICS.iter().all(|metric| subject.figures.value(metric).is_some())
}

impl Subject<'_> {
    /// Of loads and stores together.
    fn traffic(&self, metric: impl Fn(&str) -> String) -> Option<f64> {
        ["ld", "st"].into_iter().map(|way| self.figures.value(&metric(way))).sum()
    }

    fn sectors(&self, space: &str) -> Option<f64> {
        self.traffic(|way| format!("l1tex__t_sectors_pipe_lsu_mem_{space}_op_{way}.sum"))
    }

    /// A fix to memory accesses cannot save the time in which instructions were being issued.
    fn stalled_share(&self) -> f64 {
        let issuing = self.figures.value("smsp__issue_active.avg.pct_of_peak_sustained_active");
        1.0 - issuing.unwrap_or(0.0) / 100.0
    }

    /// A fix that moves the same bytes cannot save the time that DRAM needs for them.
    fn spare_dram_share(&self) -> f64 {
        1.0 - self.figures.value(DRAM_PERCENT).unwrap_or(0.0) / 100.0
    }

    /// The most of its time that `cycles` of L1 can have taken: an SM's clock is at least 1 GHz.
    fn l1_share(&self, cycles: f64) -> Option<f64> {
        let sms = self.launch.sm_count?.min(self.launch.blocks) as f64;
        Some((cycles / sms / self.figures.duration()?).min(1.0))
    }
}

fn too_few_blocks(subject: &Subject<'_>) -> Option<Verdict> {
    let (blocks, sms) = (subject.launch.blocks, subject.launch.sm_count?);
    let item = Item::new(
        Rule::TooFewBlocks,
        format!("{} has too few blocks to fill the GPU", subject.name),
        "Split the work into at least as many blocks as there are SMs, and better several times \
         that, or run independent launches in separate streams.",
    );
    let evidence = format!(
        "Its grid of {} × {} threads leaves {} of the {sms} SMs with no work.",
        count(blocks),
        count(subject.launch.block_threads),
        sms.saturating_sub(blocks),
    );
    let knows_sms = !subject.confined || subject.launch.in_green_context;
    (blocks > 0 && blocks <= sms / 2 && !subject.overlapped && knows_sms)
        .then(|| (item.seen([evidence]), 1.0 - blocks as f64 / sms as f64))
}

fn uncoalesced(subject: &Subject<'_>) -> Option<Verdict> {
    let (mut wasted, mut evidence) = (0.0, Vec::new());
    for (way, noun) in [("ld", "load"), ("st", "store")] {
        let value = |metric: String| subject.figures.value(&metric);
        let sectors = value(format!("l1tex__t_sectors_pipe_lsu_mem_global_op_{way}.sum"))?;
        let requests = value(format!("l1tex__t_requests_pipe_lsu_mem_global_op_{way}.sum"))?;
        // Without the bytes that threads asked for, only what no width explains is waste.
        let bytes = value(format!("smsp__sass_data_bytes_mem_global_op_{way}.sum"));
        let needed =
            bytes.map_or(requests * WIDEST_SECTORS, |it| (it / SECTOR_BYTES).max(requests));
        if requests > 0.0 && sectors >= needed * 1.5 {
            wasted += sectors - needed;
            evidence.push(format!(
                "A warp's {noun} touches {:.1} sectors of 32 bytes, where {}{:.1} would do.",
                sectors / requests,
                if bytes.is_some() { "" } else { "at most " },
                needed / requests,
            ));
        }
    }
    let item = Item::new(
        Rule::Uncoalesced,
        format!("{} makes scattered accesses to global memory", subject.name),
        remedy(Rule::Uncoalesced),
    );
    let all = subject.sectors("global")? + subject.sectors("local").unwrap_or(0.0);
    // Waste matters only as far as the memory system is what holds the kernel up.
    let pressure = (subject.figures.memory_percent()? / bounds::HIGH_PERCENT * 2.0).min(1.0);
    Some((item.seen(evidence), (wasted / all.max(1.0) * pressure).min(subject.stalled_share())))
}

fn bank_conflicts(subject: &Subject<'_>) -> Option<Verdict> {
    let conflicts = subject.figures.value(CONFLICTS)?;
    let cycles = subject.figures.value("l1tex__data_pipe_lsu_wavefronts_mem_shared.sum")?;
    let wasted = Some(conflicts / cycles).filter(|share| (1.0 / 3.0..=1.0).contains(share))?;
    let item = Item::new(
        Rule::BankConflicts,
        format!("{} has bank conflicts in shared memory", subject.name),
        remedy(Rule::BankConflicts),
    );
    let evidence = format!("Conflicts cause {} of its shared-memory cycles.", percentage(wasted));
    let gain = (wasted * subject.l1_share(cycles)?).min(subject.stalled_share());
    Some((item.seen([evidence]), gain.min(subject.spare_dram_share())))
}

fn spills(subject: &Subject<'_>) -> Option<Verdict> {
    let (local, global) = (subject.sectors("local")?, subject.sectors("global")?);
    let share = Some(local / (local + global)).filter(|&share| share >= 1.0 / 3.0)?;
    let item = Item::new(
        Rule::Spills,
        format!("{} keeps values in local memory", subject.name),
        remedy(Rule::Spills),
    );
    let evidence = format!(
        "Local memory is {} of its loads and stores, at {} a launch. It has {} registers a thread.",
        percentage(share),
        quantity(local * SECTOR_BYTES, Unit::Bytes),
        subject.launch.registers,
    );
    Some((item.seen([evidence]), (share * subject.l1_share(local)?).min(subject.stalled_share())))
}

fn divergence(subject: &Subject<'_>) -> Option<Verdict> {
    let block = subject.launch.block_threads as f64;
    let is_narrow = (1.0..=WARP / 2.0).contains(&block);
    let active = subject.figures.value(ACTIVE_THREADS).or(is_narrow.then_some(block))?;
    let (title, next_step) = if is_narrow {
        ("has blocks smaller than a warp", "Use blocks of 128 or 256 threads.")
    } else {
        ("diverges within its warps", remedy(Rule::Divergence))
    };
    let item = Item::new(Rule::Divergence, format!("{} {title}", subject.name), next_step);
    let evidence = format!("On average, {active:.1} of a warp's 32 threads run each instruction.");
    // Idle threads cost instructions, not bytes.
    let gain = (1.0 - active / WARP).min(subject.spare_dram_share());
    (active > 0.0 && active <= WARP * 0.625).then(|| (item.seen([evidence]), gain))
}

fn idle_tensor_cores(subject: &Subject<'_>) -> Option<Verdict> {
    let (tensor, fma) = (bounds::pipe(subject, "tensor")?, bounds::pipe(subject, "fma")?);
    let item = Item::new(
        Rule::IdleTensorCores,
        format!("{} multiplies matrices without tensor cores", subject.name),
        "Call cuBLAS or CUTLASS, or use the WMMA API, with TF32, BF16 or FP16 operands.",
    );
    let evidence =
        format!("Tensor cores are busy for {tensor:.0}% of the time, and FMA units for {fma:.0}%.");
    // No counter tells a matrix product from other arithmetic, so its name has to.
    let applies = is_named_as_product(subject.function) && subject.launch.compute_major? >= 7;
    (applies && tensor < 1.0 && fma >= 5.0).then(|| (item.seen([evidence]), TENSOR_GAIN))
}

fn low_occupancy(subject: &Subject<'_>) -> Option<Verdict> {
    let launch = subject.launch;
    let (theoretical, busiest) = (launch.theoretical_percent?, bounds::busiest(subject)?);
    // Kernels that feed tensor cores do best with few warps and large tiles.
    let uses_tensors = bounds::pipe(subject, "tensor").is_some_and(|busy| busy >= 5.0);
    let is_busy = busiest >= bounds::HIGH_PERCENT || subject.confined;
    if theoretical > 50.0 || launch.waves? <= 1.0 || is_busy || uses_tensors {
        return None;
    }
    let (limiter, next_step) = match launch.limiter.as_deref()? {
        "registers" => (
            format!("{} registers a thread", launch.registers),
            "Use fewer registers: set `__launch_bounds__`, unroll less, or split the kernel.",
        ),
        "shared_memory" => (
            format!(
                "{} of shared memory a block",
                quantity(launch.shared_bytes as f64, Unit::Bytes)
            ),
            "Use less shared memory in each block, or more threads with the same amount.",
        ),
        _ => (
            format!("blocks of {} threads", launch.block_threads),
            "Use blocks of 128 or 256 threads.",
        ),
    };
    let title = format!("{} has too few warps on each SM to hide latency", subject.name);
    let evidence = format!(
        "With {limiter}, at most {theoretical:.0}% of an SM's warps fit. No unit is over \
         {busiest:.0}% busy."
    );
    let gain = 1.0 - theoretical.max(busiest) / 100.0;
    Some((Item::new(Rule::LowOccupancy, title, next_step).seen([evidence]), gain))
}
