//! Counting the instructions of one launch, and checking what CUPTI gives.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ffi::{CStr, CString};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use warplens_causes::Finding;
use warplens_counters::Error;
use warplens_cuda::cupti::{ActivityKind, SassConfig, SassCounter};
use warplens_cuda::driver::Context;
use warplens_cuda::profiler::Profiler;
use warplens_spool::instructions::InstructionMetric::{self, *};

use crate::ending;
use crate::hotspots::samplers::Target;
use crate::services::Services;

/// Each follows `smsp__sass_`. One that a chip lacks is left out.
const METRICS: [(&str, InstructionMetric); 8] = [
    ("inst_executed", Executed),
    ("thread_inst_executed", Threads),
    ("thread_inst_executed_pred_on", ThreadsPredicatedOn),
    ("sectors_mem_global", GlobalSectors),
    ("sectors_mem_global_ideal", GlobalSectorsIdeal),
    ("l1tex_pipe_lsu_wavefronts_mem_shared", SharedWavefronts),
    ("l1tex_pipe_lsu_wavefronts_mem_shared_ideal", SharedWavefrontsIdeal),
    ("sectors_mem_local", LocalSectors),
];
/// Tracing kernels side by side adds instructions to them. This kind also marks them as perturbed.
const TRACED: ActivityKind = ActivityKind::SerialKernel;
const BUDGET: Duration = Duration::from_secs(60);
/// After this many launches in a row without counts, no other is slowed in vain.
const MAX_FAILURES: u32 = 3;

/// A function's offsets, metrics and counts, by the low half of its cubin's checksum and its symbol.
pub(super) type Functions = BTreeMap<(u32, CString), Vec<(u32, InstructionMetric, u64)>>;

#[derive(Default)]
pub(in crate::hotspots) struct Patcher {
    /// Each GPU's metrics, by their ids.
    gpus: HashMap<u32, (BTreeMap<u64, InstructionMetric>, SassConfig)>,
    /// Those in which a launch was patched.
    contexts: HashSet<Context>,
    has_ended: bool,
    open: Option<(SassCounter, u32, Instant)>,
    spent: Duration,
    failures: u32,
    /// Why counting cannot start at all.
    pub(super) refusal: Option<Finding>,
    /// Whether CUPTI still holds the GPU for patching. A sampler beside that would shut it down.
    pub(super) is_stuck: bool,
}

impl Patcher {
    /// Why no more launches are counted, if they once could be.
    pub(super) fn limit(&self, services: &Services) -> Option<&'static str> {
        if self.has_ended {
            Some("CUPTI counts no more once a context in which it counted is destroyed")
        } else if self.failures >= MAX_FAILURES {
            Some("counting was given up after three failures")
        } else if self.spent > BUDGET && services.session.plan.selection.count.is_none() {
            Some("counting had taken 60 s; choose fewer kernels with -k, or give -c")
        } else {
            None
        }
    }

    pub(super) fn begin_window(&mut self) {
        (self.spent, self.failures) = (Duration::ZERO, 0);
    }

    /// CUPTI can crash at exit if its configuration outlives a context that was patched, and it
    /// takes no other.
    pub(super) fn end_context(&mut self, context: Context) {
        if self.contexts.contains(&context) {
            self.gpus.clear();
            self.has_ended = true;
        }
    }

    /// Has the next launch patched, and returns whether it will be. The GPU must be idle.
    ///
    /// `give_way` puts any sampler away, since tracing cannot be switched back beside one.
    pub(super) fn begin(
        &mut self,
        services: &Services,
        target: Target,
        give_way: impl FnOnce(),
    ) -> bool {
        let may_switch = services.check_switching();
        if may_switch.is_ok() {
            services.switch.open_pass(TRACED);
        }
        if let Err(finding) = may_switch.and_then(|()| self.open(services, target)) {
            give_way();
            services.switch.close_pass(TRACED);
            services.report(finding.clone());
            self.refusal = Some(finding);
        }
        ending::hook_counters();
        self.open.is_some()
    }

    fn open(&mut self, services: &Services, target: Target) -> Result<(), Finding> {
        let (Target { device, context }, began) = (target, Instant::now());
        if let Entry::Vacant(entry) = self.gpus.entry(device) {
            let metrics = find_metrics(services, device).map_err(|it| it.finding())?;
            let config = services.cupti.sass_config(device, metrics.keys().copied());
            entry.insert((metrics, config.map_err(|it| Error::from(it).finding())?));
        }
        let (metrics, config) = &self.gpus[&device];
        log::debug!("patching a launch to count {:?}", metrics.values());
        let counter = config.count(context).map_err(|it| Error::from(it).finding())?;
        self.contexts.insert(context);
        self.open = Some((counter, device, began));
        Ok(())
    }

    /// Waits for the launch, of so many warps, and gives what was counted or why that is nothing.
    pub(super) fn end(
        &mut self,
        services: &Services,
        symbol: &CStr,
        warps: u64,
        give_way: impl FnOnce(),
    ) -> Result<(Vec<InstructionMetric>, Functions), String> {
        let (mut counter, device, began) = self.open.take().ok_or("it was not patched")?;
        let (metrics, mut functions) = (&self.gpus[&device].0, Functions::new());
        let read = services.driver.synchronize().and_then(|()| {
            counter.read(|count| {
                if let Some(&metric) = metrics.get(&count.metric) {
                    let values = functions.entry((count.cubin, count.function.into())).or_default();
                    values.push((count.offset, metric, count.value));
                }
            })
        });
        if let Err(error) = counter.unpatch() {
            let seen = "kernels may have stayed patched, and so slow; no later one was measured";
            let finding = Error::from(error).finding().evidence(seen);
            services.report(finding.clone());
            (self.refusal, self.is_stuck) = (Some(finding), true);
        }
        drop(counter);
        give_way();
        // While it stays open, launches are marked as perturbed.
        if !self.is_stuck {
            services.switch.close_pass(TRACED);
        }
        log::debug!("counted {} functions in {:?}", functions.len(), began.elapsed());
        self.spent += began.elapsed();
        let checked =
            read.map_err(|it| it.to_string()).and_then(|()| check(&functions, symbol, warps));
        self.failures = if checked.is_ok() { 0 } else { self.failures + 1 };
        checked.map(|()| (metrics.values().copied().collect(), functions))
    }
}

fn find_metrics(
    services: &Services,
    device: u32,
) -> warplens_counters::Result<BTreeMap<u64, InstructionMetric>> {
    Profiler::load(services.cupti)?.initialize()?;
    let chip = services.cupti.chip(device)?.unwrap_or_default();
    let known = services.cupti.sass_metrics(&chip)?.into_iter().filter_map(|(name, id)| {
        let name = name.strip_prefix("smsp__sass_")?;
        Some((id, METRICS.iter().find(|it| it.0 == name)?.1))
    });
    let metrics = BTreeMap::from_iter(known);
    if metrics.values().any(|&metric| metric == Executed) {
        Ok(metrics)
    } else {
        Err(Error::Invalid(format!("CUPTI has no count of executed instructions for {chip}")))
    }
}

/// Each warp executes a kernel's first instruction once, and a warp has 32 threads.
fn check(functions: &Functions, symbol: &CStr, warps: u64) -> Result<(), String> {
    let Some((_, values)) = functions.iter().find(|((_, name), _)| **name == *symbol) else {
        return Err(match functions.keys().next() {
            Some((_, other)) => format!("CUPTI gave counts only for others, such as {other:?}"),
            None => "CUPTI gave no counts".into(),
        });
    };
    let of = |metric| values.iter().filter(move |it| it.1 == metric).map(|it| (it.0, it.2));
    let executed: BTreeMap<_, _> = of(Executed).collect();
    let (offset, first) = executed.first_key_value().map_or((0, 0), |(&at, &count)| (at, count));
    if first != warps {
        return Err(format!(
            "CUPTI counted {first} warps at its first instruction ({offset:#x}), of {warps} launched"
        ));
    }
    let most_threads = |offset| executed.get(&offset).map_or(0, |warps| warps.saturating_mul(32));
    match of(Threads).find(|&(offset, threads)| threads > most_threads(offset)) {
        Some((offset, _)) => Err(format!("CUPTI counted over 32 threads a warp at {offset:#x}")),
        None => Ok(()),
    }
}
