//! Finding work that is not this process's. Counters see the whole GPU.
//!
//! There are three signs of it: the trace has it, SMs are active while the trace has nothing, or
//! they all stand still in the middle of a kernel, as they do while the GPU changes process.

use crate::{ACTIVITY, Owner, Sample, Spans, Work};

/// Activity this near to traced work may be that work's.
const MARGIN: f64 = 4_000.0;
/// One SM of several hundred, for a part of a sample.
const LEAST_ACTIVITY: f64 = 0.001;
/// Up to so much untraced activity in a burst is the driver's own small kernels. It spoils only
/// its surroundings. More is another process, which may also have run where it cannot be seen.
const MAX_STRAY_TIME: f64 = 20_000.0;
const STRAY_REACH: f64 = 50_000.0;

/// A GPU that has only one process also stands still now and then, for under 10 µs. One that
/// changes process does so for over 100.
const MAX_OWN_STANDSTILL: f64 = 20_000.0;

/// What a burst shows of other work.
pub(crate) struct Foreign {
    /// The times that no launch may touch.
    pub spans: Spans,
    /// Whether that is more than the driver and the GPU do by themselves.
    pub is_shared: bool,
}

/// `on_sms` is when the trace has any work that uses SMs.
pub(crate) fn find(samples: &[Sample], work: &[Work], on_sms: &Spans) -> Foreign {
    let is_active = |it: &Sample| it.amounts[ACTIVITY] > (it.end - it.start) * LEAST_ACTIVITY;
    let is_stray =
        |it: &&Sample| is_active(it) && !on_sms.touch(it.start - MARGIN, it.end + MARGIN);
    let strays: Vec<_> = samples.iter().filter(is_stray).collect();
    if strays.iter().map(|it| it.end - it.start).sum::<f64>() > MAX_STRAY_TIME {
        return Foreign { spans: Spans(vec![(f64::MIN, f64::MAX)]), is_shared: true };
    }
    let mut spans: Vec<_> =
        strays.iter().map(|it| (it.start - STRAY_REACH, it.end + STRAY_REACH)).collect();

    let traced = work.iter().filter(|it| it.owner == Owner::Foreign);
    spans.extend(traced.map(|it| (it.start - MARGIN, it.end + MARGIN)));

    let launches = work.iter().filter(|it| matches!(it.owner, Owner::Launch { .. }));
    let middles = launches.map(|it| (it.start + MARGIN, it.end - MARGIN));
    let middles = Spans::joining(middles.filter(|(start, end)| start < end));
    let mut standstill = 0.0;
    for sample in samples.iter().filter(|it| it.amounts[ACTIVITY] == 0.0) {
        let around = middles.after(sample.start).first();
        if let Some(&middle) = around.filter(|it| it.0 <= sample.start && sample.end <= it.1) {
            spans.push(middle);
            standstill += sample.end - sample.start;
        }
    }
    spans.sort_by(|a, b| a.0.total_cmp(&b.0));
    let is_traced = work.iter().any(|it| it.owner == Owner::Foreign);
    Foreign {
        spans: Spans::joining(spans),
        is_shared: is_traced || standstill > MAX_OWN_STANDSTILL,
    }
}
