//! One GPU's sampler, and the bursts that it gives.

use std::time::Duration;

use warplens_counters::Result;
use warplens_counters::pm_sampling::Trial;
use warplens_cuda::profiler::{Profiler, Sampler};
use warplens_spool::Record;
use warplens_spool::counters::SampleBurst;
use warplens_spool::record::Burst;

use crate::services::Services;
use crate::sharing::SharedClaim;
use crate::{ending, sampled_gpus};

const MAX_SAMPLES: usize = 1 << 14;
/// A burst is meant to fill this much of its image, since its stop can come late.
const FILL: f64 = 0.85;
/// After an overflow it is meant to fill less, down to this.
const LEAST_FILL: f64 = 0.25;
/// How often in a row a GPU's sampler may fail before it is given up.
const MAX_FAILURES: u32 = 3;

pub(crate) struct BurstSampler {
    pub ordinal: u32,
    trial: Trial,
    /// With its room, in samples. It is opened anew after a change or a mishap.
    sampler: Option<(Sampler, u32)>,
    fill: f64,
    failures: u32,
    _claim: SharedClaim,
}

impl BurstSampler {
    /// `None` if it is another process's to sample.
    pub fn claim(services: &Services, ordinal: u32) -> Result<Option<Self>> {
        let Some(claim) = sampled_gpus::claim(services, ordinal)? else { return Ok(None) };
        let trial = Trial::for_kernels(Profiler::load(services.cupti)?, ordinal);
        ending::hook_counters();
        let trial = trial?;
        Ok(Some(Self { ordinal, trial, sampler: None, fill: FILL, failures: 0, _claim: claim }))
    }

    pub fn close(&mut self) {
        self.sampler = None;
    }

    /// Opens its sampler unless it is open, with an image of at most this size.
    pub fn open(&mut self, interval_ns: u64, image_bytes: usize) -> Result<()> {
        if self.sampler.is_none() {
            let room = (image_bytes / self.trial.sample_bytes()).min(MAX_SAMPLES) as u32;
            self.sampler = Some((self.trial.open(Duration::from_nanos(interval_ns), room)?, room));
        }
        Ok(())
    }

    /// How many samples a burst should have.
    pub fn burst_samples(&self) -> u64 {
        self.sampler.as_ref().map_or(0, |&(_, room)| (f64::from(room) * self.fill) as u64)
    }

    pub fn set_running(&mut self, running: bool) -> Result<()> {
        self.sampler.as_mut().map_or(Ok(()), |(sampler, _)| Ok(sampler.set_running(running)?))
    }

    /// Decodes the burst that began at `start`. CUPTI must do that in one call: what a full image
    /// leaves behind is lost, and spoils later calls.
    pub fn read(&mut self, start: u64) -> Result<Option<SampleBurst>> {
        let Some((sampler, _)) = &mut self.sampler else { return Ok(None) };
        let metrics = self.trial.metrics().iter().map(|it| it.name.clone()).collect();
        let mut burst = SampleBurst { device: self.ordinal, start, metrics, ..Default::default() };
        let is_whole = sampler.read(|start, end, values| append(&mut burst, start, end, &values));
        if is_whole != Ok(true) {
            self.close();
            self.fill = (self.fill * 0.7).max(LEAST_FILL);
        }
        self.failures = if is_whole.is_err() { self.failures + 1 } else { 0 };
        match is_whole {
            Err(error) if self.failures == MAX_FAILURES => Err(error.into()),
            _ => Ok(Some(burst).filter(|it| !it.ends.is_empty())),
        }
    }
}

/// Records that counters were sampled between these times.
pub(crate) fn mark(services: &Services, start: u64, end: u64) {
    let burst = Burst { detail: Burst::COUNTERS, start, end: Some(end) };
    services.session.journal.add(&Record::Burst(burst));
}

/// Passes over a sample that begins before the burst, as the first does, and marks any gap.
fn append(burst: &mut SampleBurst, start: u64, end: u64, values: &[f64]) {
    /// One sample's end and the next one's start can be converted a little differently.
    const ROUNDING_NS: u32 = 100;
    let offset = |time: u64| u32::try_from(time.checked_sub(burst.start)?).ok();
    let (Some(start), Some(end)) = (offset(start), offset(end)) else { return };
    let last = burst.ends.last().copied().unwrap_or(0);
    if end <= start.max(last) {
        return;
    }
    if start.abs_diff(last) > ROUNDING_NS {
        burst.ends.push(if start > last { start } else { end });
        burst.values.extend(values.iter().map(|_| f32::NAN));
        if start < last {
            return;
        }
    }
    burst.ends.push(end);
    burst.values.extend(values.iter().map(|&value| value as f32));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_samples_are_left_out_and_gaps_are_marked() {
        let mut burst = SampleBurst { start: 10_000, ..SampleBurst::default() };
        let times = [(1, 11), (11, 13), (0, 0), (13, 13), (13, 15), (19, 21), (20, 23), (11, 13)];
        for (start, end) in times {
            append(&mut burst, start * 1000, end * 1000, &[end as f64]);
        }
        assert_eq!(burst.ends, [1000, 3000, 5000, 9000, 11_000, 13_000]);
        assert_eq!(format!("{:?}", burst.values), "[NaN, 13.0, 15.0, NaN, 21.0, NaN]");
    }
}
