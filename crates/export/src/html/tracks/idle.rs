//! The gaps between a GPU's work, which the page draws as holes in a row of busy time.

use foldhash::HashMap;
use warplens_store::read::{CaptureWindows, Group, Result};

use super::{Place, Tracks, named};
use crate::html::slices::Slice;
use crate::source::Source;

/// A GPU's work so far.
struct Gpu {
    track: usize,
    extent: [i64; 2],
    /// Whether the latest was perturbed.
    perturbed: bool,
}

impl Tracks<'_> {
    /// There are none if work is missing, since that would pass for idle time.
    pub(super) fn add_idle_gaps(&mut self, source: &Source<'_>) -> Result<()> {
        let (selection, offset) = (source.selection(), source.file.offset);
        if selection.filter.thins_work() || selection.profile.has_holes()? {
            return Ok(());
        }
        let unrecorded = CaptureWindows::read(selection)?.spans.gaps();
        let holds = selection.profile.holds()?;
        let mut gpus = HashMap::<i64, Gpu>::default();
        selection.each_gpu_work_by_start(|work, _| {
            let (run, span) = (work.run(), work.run().shown_span());
            let Some(device) = run.stream.device.and_then(|it| source.device(it)) else {
                return Ok(());
            };
            let process = source.process(run.stream.process)?;
            let gpu = gpus.entry(device).or_insert_with(|| Gpu {
                track: self.track(process, Group::Gpu(device), Place::Idle),
                extent: [span.start; 2],
                perturbed: false,
            });
            let since = gpu.extent[1];
            if span.start > since {
                let holds = holds.get(&run.stream.process);
                let was_held = holds.is_some_and(|it| {
                    it.covered_within(since, span.start) > (span.start - since) / 2
                });
                let label = named(if unrecorded.covered_within(since, span.start) > 0 {
                    "Not recorded"
                } else if run.perturbed || gpu.perturbed || was_held {
                    "Reading counters"
                } else {
                    "Idle"
                });
                let (start, duration) =
                    (since.saturating_add(offset), span.start.saturating_sub(since));
                let gap = Slice { track: gpu.track, start, duration, label, link: 0, number: 0 };
                self.add_slice("idle gaps", gap);
            }
            (gpu.extent[1], gpu.perturbed) = (since.max(span.end), run.perturbed);
            Ok(())
        })?;
        for Gpu { track, extent, .. } in gpus.into_values() {
            self.extents.insert(track, extent.map(|time| time.saturating_add(offset)));
        }
        Ok(())
    }
}
