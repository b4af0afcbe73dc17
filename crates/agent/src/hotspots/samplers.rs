//! The PC sampler of each GPU, and what becomes of one that fails.
//!
//! A sampler belongs to a context, but a second one on the same GPU shuts CUPTI down. Starting and
//! stopping wait for the GPU, so they happen only in [`Samplers::switch`] and [`Samplers::end`].

use std::time::{Duration, Instant};

use foldhash::HashMap;
use warplens_causes::{COUNTERS_IN_USE, Finding, HOTSPOTS_INCOMPLETE, TOOL_TOO_OLD};
use warplens_counters::pm_sampling;
use warplens_cuda::cupti::{PcSample, PcSampler, code};
use warplens_cuda::driver::Context;
use warplens_cuda::profiler::Profiler;

use crate::services::Services;
use crate::sharing;

/// At its default rate, a busy H100 makes samples five times as fast as CUPTI decodes them.
const FIRST_DOUBLINGS: u32 = 3;
const DOUBLINGS_AFTER_OVERFLOW: u32 = 2;
const MAX_OVERFLOWS: u32 = 4;
/// Each takes about 0.4 s, so contexts that keep taking turns are not followed for long.
const MAX_HANDOVERS: u32 = 8;
/// Others have seen samples stop once the rate is set on these GPUs, so it is left until it must be.
const BLACKWELL: u32 = 10;

/// Checking that the counters are free takes 0.3 s, so they count as that for this long after us.
const STILL_FREE: Duration = Duration::from_secs(1);

/// Where a launch runs.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) device: u32,
    pub(super) context: Context,
}

#[derive(Default)]
pub(super) struct Samplers(HashMap<u32, Gpu>);

#[derive(Default)]
struct Gpu {
    /// Made at the first selected launch, and again after an overflow or for another context.
    sampler: Option<(Context, PcSampler)>,
    /// Whether that sampler can be read no more, and waits to be put away.
    has_failed: bool,
    overflows: u32,
    handovers: u32,
    dropped: u64,
    /// Why this GPU gets no more samples.
    refusal: Option<Finding>,
    claim: Option<sharing::SharedClaim>,
    /// Whether the counters were seen to be free, and when they were given up after that.
    is_free: bool,
    given_up: Option<Instant>,
    /// Whether the sampler is only there to see a patched launch.
    stands_by: bool,
}

impl Samplers {
    /// Whether sampling has to be switched for such a launch.
    pub(super) fn must_switch(&self, target: Target, on: bool) -> bool {
        let Some(gpu) = self.0.get(&target.device) else { return on };
        match &gpu.sampler {
            None => on && gpu.refusal.is_none(),
            Some(_) if gpu.has_failed => true,
            Some((context, sampler)) if *context == target.context => sampler.is_running() != on,
            Some(_) => on && gpu.handovers <= MAX_HANDOVERS,
        }
    }

    /// Switches sampling on or off. `each` gets the samples that this makes readable.
    pub(super) fn switch(
        &mut self,
        services: &Services,
        target: Target,
        on: bool,
        each: &mut Sink<'_>,
    ) {
        log::debug!("switching PC sampling {}", if on { "on" } else { "off" });
        let gpu = self.0.entry(target.device).or_default();
        let is_foreign = gpu.sampler.as_ref().is_some_and(|it| it.0 != target.context);
        gpu.handovers += u32::from(is_foreign);
        if is_foreign && gpu.handovers > MAX_HANDOVERS && !gpu.has_failed {
            let seen =
                "contexts kept taking turns on one GPU, and only one was sampled from then on";
            return services.report(HOTSPOTS_INCOMPLETE.finding().evidence(seen));
        }
        gpu.stop(services, each);
        if is_foreign || gpu.has_failed {
            (gpu.sampler, gpu.has_failed) = (None, false);
        }
        if on
            && gpu.refusal.is_none()
            && let Err(finding) = gpu.start(services, target)
        {
            gpu.sampler = None;
            gpu.refuse(services, finding);
        }
    }

    /// Stops every sampler, which makes all its samples readable.
    pub(super) fn stop(&mut self, services: &Services, each: &mut Sink<'_>) {
        for gpu in self.0.values_mut() {
            gpu.stop(services, each);
        }
    }

    /// Puts the samplers of some contexts away.
    pub(super) fn end(
        &mut self,
        services: &Services,
        which: impl Fn(Context) -> bool,
        each: &mut Sink<'_>,
    ) {
        for gpu in self.0.values_mut() {
            if gpu.sampler.as_ref().is_some_and(|&(context, _)| which(context)) {
                gpu.put_away(services, each);
            }
        }
    }

    /// Puts every sampler away, so that something else can have the GPU.
    pub(super) fn give_way(&mut self, services: &Services, each: &mut Sink<'_>) {
        for gpu in self.0.values_mut() {
            if gpu.put_away(services, each) || gpu.given_up.is_none() {
                gpu.given_up = Some(Instant::now());
            }
        }
    }

    /// Makes a sampler that is never started, for a launch that is about to be patched. CUPTI 13.0
    /// gives no samples of a kernel that it patched before any sampler had seen a launch of it.
    pub(super) fn stand_by(&mut self, services: &Services, target: Target) {
        let gpu = self.0.entry(target.device).or_default();
        if gpu.refusal.is_none()
            && let Err(finding) = gpu.open(services, target)
        {
            gpu.refuse(services, finding);
        }
        gpu.stands_by = true;
    }

    pub(super) fn read(&mut self, services: &Services, each: &mut Sink<'_>) {
        for gpu in self.0.values_mut() {
            gpu.read(services, each);
        }
    }

    /// How many samples the GPUs dropped since this was last asked.
    pub(super) fn take_dropped(&mut self) -> u64 {
        self.0.values_mut().map(|gpu| std::mem::take(&mut gpu.dropped)).sum()
    }

    /// Why some GPUs get no samples.
    pub(super) fn refusals(&self) -> impl Iterator<Item = &Finding> {
        self.0.values().filter_map(|gpu| gpu.refusal.as_ref())
    }
}

/// Takes samples, counted as if the rate had never been lowered.
pub(super) type Sink<'a> = dyn FnMut(PcSample<'_>) + 'a;

impl Gpu {
    fn start(&mut self, services: &Services, target: Target) -> Result<(), Finding> {
        self.stands_by = false;
        self.open(services, target)?.set_running(true).map_err(explain)
    }

    fn open(
        &mut self,
        services: &Services,
        Target { device, context }: Target,
    ) -> Result<&mut PcSampler, Finding> {
        if self.claim.is_none() {
            self.claim = Some(sharing::claim(services, device)?);
        }
        self.is_free &= self.given_up.take().is_none_or(|it| it.elapsed() < STILL_FREE);
        if !self.is_free {
            check_free(services, device)?;
            self.is_free = true;
        }
        let (_, sampler) = match &mut self.sampler {
            Some(sampler) => sampler,
            none => {
                let capability =
                    services.driver.device(device).and_then(|it| it.compute_capability());
                let is_new = capability.is_ok_and(|(major, _)| major >= BLACKWELL);
                let first = if is_new { 0 } else { FIRST_DOUBLINGS };
                let doublings = first + self.overflows * DOUBLINGS_AFTER_OVERFLOW;
                none.insert((
                    context,
                    services.cupti.pc_sampler(context, doublings).map_err(explain)?,
                ))
            }
        };
        Ok(sampler)
    }

    /// Returns whether it had a sampler.
    fn put_away(&mut self, services: &Services, each: &mut Sink<'_>) -> bool {
        self.stop(services, each);
        self.has_failed = false;
        self.sampler.take().is_some()
    }

    fn stop(&mut self, services: &Services, each: &mut Sink<'_>) {
        if let Some((_, sampler)) = self.sampler.as_mut().filter(|it| it.1.is_running())
            && let Err(error) = sampler.set_running(false)
        {
            self.has_failed = true;
            self.refuse(services, broken(error));
        }
        self.read(services, each);
    }

    fn read(&mut self, services: &Services, each: &mut Sink<'_>) {
        let is_readable = !self.has_failed && !self.stands_by;
        let Some((_, sampler)) = self.sampler.as_mut().filter(|_| is_readable) else { return };
        let weight = 1 << (self.overflows * DOUBLINGS_AFTER_OVERFLOW);
        let read =
            sampler.read(|it| each(PcSample { count: it.count.saturating_mul(weight), ..it }));
        self.has_failed = read.is_err();
        match read {
            Ok(dropped) => self.dropped += dropped,
            Err(error)
                if error.code() == Some(code::OUT_OF_MEMORY) && self.overflows < MAX_OVERFLOWS =>
            {
                self.overflows += 1;
                services.report(HOTSPOTS_INCOMPLETE.finding().evidence(
                    "the GPU's buffer overflowed and its samples were lost; from the next launch \
                     on, a quarter as many were taken, each counting for four",
                ));
            }
            Err(error) => self.refuse(services, broken(error)),
        }
    }

    fn refuse(&mut self, services: &Services, finding: Finding) {
        services.report(finding.clone());
        self.refusal = Some(finding);
    }
}

/// Fails if something else holds a GPU's counters. If the PC sampler met that, CUPTI would shut
/// down and take the trace with it, whereas the PM sampler only says so.
fn check_free(services: &Services, device: u32) -> Result<(), Finding> {
    let start = || -> warplens_counters::Result<()> {
        let profiler = Profiler::load(services.cupti)?;
        let (_, mut sampler) = pm_sampling::open(profiler, device, Duration::from_millis(1), 1)?;
        Ok(sampler.set_running(true)?)
    };
    match start().map_err(|error| error.finding()) {
        Err(finding) if finding.cause == COUNTERS_IN_USE.name => Err(finding),
        _ => Ok(()),
    }
}

/// The finding for a sampler that fails after it has started, for which the machine is not to blame.
fn broken(error: warplens_cuda::Error) -> Finding {
    HOTSPOTS_INCOMPLETE.finding().evidence(format!("{error}, and that GPU was sampled no further"))
}

/// The finding for a sampler that will not start.
fn explain(error: warplens_cuda::Error) -> Finding {
    match error {
        warplens_cuda::Error::Missing(_) => TOOL_TOO_OLD
            .finding()
            .first_try("Hot spots need CUPTI 12.8 Update 1 or later; for a CUDA 12 program, `warplens cupti install 12.9` gets one.")
            .evidence(error.to_string()),
        _ => warplens_counters::Error::from(error).finding(),
    }
}
