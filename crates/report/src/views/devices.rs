//! Each GPU, and how much of the time it had work.

use std::collections::BTreeMap;

use warplens_store::read::{
    Busy, CaptureWindows, Device, Execution, Intervals, Result, Selection, Span,
};

use super::View;
use crate::conditions::{Conditions, megahertz};
use crate::output::text::Unit::{Bytes, Duration, Name, Number, Percent, Raw};
use crate::output::{Column, Sink};
use crate::statistics::percent;

pub(super) const VIEW: View = View {
    about: "Each GPU, with its busy and idle share, and its clock, power and throttling while it worked",
    ..View::table("devices", COLUMNS, write)
};

pub(crate) const COLUMNS: &[Column] = &[
    Column::both("device", "GPU", Raw),
    Column::both("busy_percent", "Busy", Percent),
    Column::both("idle_percent", "Idle", Percent),
    Column::both("busy_ns", "Busy time", Duration).optional(),
    Column::both("span_ns", "Span", Duration).optional(),
    Column::both("memory_bytes", "Memory", Bytes).optional(),
    Column::shown("Clock", Number).optional(),
    Column::both("name", "Name", Name),
    Column::data("host"),
    Column::data("uuid"),
    Column::data("chip"),
    Column::data("sm_count"),
    Column::data("sm_clock_mhz"),
    Column::data("power_mw"),
    Column::data("temperature_c"),
    Column::data("throttled_percent"),
    Column::data("throttle"),
    Column::data("other_processes"),
];

fn write(selection: &Selection<'_>, sink: &mut dyn Sink) -> Result<()> {
    let mut totals = Totals::new(selection)?;
    selection.each_gpu_work(|work| {
        totals.add(work.run());
        Ok(())
    })?;
    totals.write(selection, sink)
}

pub(crate) struct Totals {
    devices: Vec<Device>,
    busy: Busy<i64>,
    conditions: Conditions,
    /// When perturbed launches started, by device.
    perturbed: BTreeMap<i64, Vec<i64>>,
    /// By device, what the work between one perturbed launch and the next spans.
    stretches: BTreeMap<i64, Vec<Option<Span>>>,
}

impl Totals {
    pub fn new(selection: &Selection<'_>) -> Result<Self> {
        let (devices, perturbed) =
            (selection.profile.devices()?, selection.profile.perturbed_starts()?);
        let (busy, conditions) = (Busy::new(devices.len()), Conditions::read(selection)?);
        Ok(Self { busy, conditions, devices, perturbed, stretches: BTreeMap::new() })
    }

    pub fn add(&mut self, work: &Execution<'_>) {
        let Some(device) = work.stream.device.filter(|_| !work.perturbed) else { return };
        self.busy.add(device, work);
        self.conditions.add(work);
        let perturbed = self.perturbed.get(&device).map_or(&[][..], Vec::as_slice);
        let all = self.stretches.entry(device).or_insert_with(|| vec![None; perturbed.len() + 1]);
        let stretch = &mut all[perturbed.partition_point(|&it| it <= work.span.start)];
        *stretch = Some(stretch.unwrap_or(work.span).including(work.span));
    }

    pub fn write(mut self, selection: &Selection<'_>, sink: &mut dyn Sink) -> Result<()> {
        let mut busy_times = self.busy.finish(selection, |busy, work| {
            if let Some(device) = work.run().stream.device {
                busy.add(device, work.run());
            }
        })?;
        let recorded = CaptureWindows::read(selection)?.spans;
        if selection.estimator.is_some() || selection.profile.has_graph_launches()? {
            for (device, time) in selection.busy_with_graphs()? {
                let span = match &selection.estimator {
                    Some(estimator) if time.is_estimate => estimator.reach(time.span),
                    _ => time.span,
                };
                busy_times.insert(device, (time.busy_ns as i64).min(span.duration()));
                self.stretches.insert(device, vec![Some(span)]);
            }
        }
        let unrecorded = recorded.gaps();
        let in_holds = selection.idle_in_holds(|work| work.stream.device)?;
        for device in self.devices.into_iter().filter(|it| selection.has_device(it.id)) {
            let stretches = self.stretches.get(&device.id).into_iter().flatten().flatten();
            let stretches: Intervals = stretches.map(|span| (span.start, span.end)).collect();
            let busy = busy_times.get(&device.id).copied();
            let left_out = unrecorded.with(in_holds.get(&device.id));
            let span = busy.map(|busy| stretches.covered_outside(&left_out).max(busy));
            let condition = self.conditions.of(device.id);
            let whole = |mean: Option<f64>| mean.map(|it| it.round() as i64).into();
            for note in condition.notes(device.id) {
                sink.note(note);
            }
            sink.row(vec![
                device.id.into(),
                busy.zip(span).and_then(|(busy, span)| percent(busy, span)).into(),
                busy.zip(span).and_then(|(busy, span)| percent(span - busy, span)).into(),
                busy.into(),
                span.into(),
                device.memory_bytes.into(),
                condition.sm_clock_mhz.map(megahertz).into(),
                device.name.into(),
                device.host.into(),
                device.uuid.into(),
                device.chip.into(),
                device.sm_count.into(),
                whole(condition.sm_clock_mhz),
                whole(condition.power_mw),
                whole(condition.temperature_c),
                condition.throttled_share.map(|share| share * 100.0).into(),
                condition.throttle.into(),
                condition.other_processes.into(),
            ])?;
        }
        Ok(())
    }
}
