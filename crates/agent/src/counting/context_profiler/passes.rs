//! Doing what the planner says: opening and closing passes, and evaluating finished ones.

use std::sync::Arc;
use std::time::Instant;

use warplens_causes::{APP_REPLAY_MISMATCH, Finding};
use warplens_counters::planner::{Action, Found, Pass, PassKind, Replays};
use warplens_counters::{Error, MetricConfig, Tally};
use warplens_cuda::cupti::ActivityKind;
use warplens_cuda::driver::Buffer;
use warplens_cuda::profiler::Mode;
use warplens_spool::counters::Method;

use super::ContextProfiler;
use super::evaluation::Evaluation;
use crate::counting::kernels::Tag;
use crate::counting::results::{Extent, Reading, Results, Standing};
use crate::counting::{Counting, replay};
use crate::ending;

/// A batch, a first look or a replay that is under way.
pub(super) struct PassData {
    pub(super) pass: Pass,
    pub(super) extent: Extent,
    tally: Tally,
    began: Instant,
    spoilt: Option<Finding>,
}

/// One that has had all its passes.
pub(super) struct Finished {
    pass: Pass,
    extent: Extent,
    found: Vec<Found<Tag>>,
    /// Or why its passes cannot be believed.
    evaluation: Result<Arc<Evaluation>, Finding>,
}

impl ContextProfiler {
    pub(super) fn perform(
        &mut self,
        counting: &Counting,
        results: &mut Results,
        action: Action<Tag>,
    ) -> Result<(), Finding> {
        match action {
            Action::Open(pass) => self.open(counting, pass),
            Action::Close { launches } => self.close(counting, Some(launches)),
            Action::Abandon => self.close(counting, None),
            Action::Finish(id, found) => {
                self.finish(counting, results, id, found);
                Ok(())
            }
            Action::Discard(id) => {
                self.work.remove(&id);
                Ok(())
            }
        }
    }

    fn open(&mut self, counting: &Counting, pass: Pass) -> Result<(), Finding> {
        counting.sampling.give_way(counting.services);
        let extent = self.work.get(&pass.id).map_or_else(|| self.extent(pass), |work| work.extent);
        let mode = match (extent, pass.kind) {
            (Extent::Graph | Extent::Family, _) => Mode::Whole,
            (_, PassKind::Replay) => {
                replay::check_backup(counting).map(|()| Mode::ReplayEachKernel)?
            }
            _ => Mode::EachKernel,
        };
        let config = Arc::clone(self.config_of(pass));
        let work = self.work.entry(pass.id).or_insert_with(|| PassData {
            pass,
            extent,
            tally: Tally::new(mode, pass.capacity),
            began: Instant::now(),
            spoilt: None,
        });
        let mut index = pass.index;
        if let Some(handover) = &self.handover {
            index = handover.pass().min(config.passes() - 1);
            work.tally.image = handover.take_image(pass.id);
        }
        // Tracing kernels side by side adds instructions to them, which the counters would count.
        // But traced one at a time, a graph loses kernels, and gains some that never ran.
        let traced =
            if extent == Extent::Graph { ActivityKind::Kernel } else { ActivityKind::SerialKernel };
        log::debug!("opening {pass:?}");
        counting.services.switch.open_pass(traced);
        self.open = Some((pass.id, traced));
        let opened = self.collector.open(&config, &mut work.tally, index);
        log::debug!("the pass is open");
        ending::hook_counters();
        opened.map_err(|error| error.finding())
    }

    fn close(&mut self, counting: &Counting, keep: Option<usize>) -> Result<(), Finding> {
        let Some((id, traced)) = self.open.take() else { return Ok(()) };
        let Some(work) = self.work.get_mut(&id) else { return Ok(()) };
        log::debug!("closing the pass, which waits for its kernels");
        let closed = match keep {
            Some(launches) => self.collector.close(&mut work.tally, launches),
            None => self.collector.abandon(&mut work.tally),
        };
        counting.services.switch.close_pass(traced);
        log::debug!("the pass is closed");
        match closed {
            Err(error @ Error::Invalid(_)) => work.spoilt = Some(error.finding()),
            closed => closed.map_err(|error| error.finding())?,
        }
        Ok(())
    }

    fn finish(
        &mut self,
        counting: &Counting,
        results: &mut Results,
        id: u64,
        found: Vec<Found<Tag>>,
    ) {
        let Some(PassData { pass, extent, tally, began, mut spoilt }) = self.work.remove(&id)
        else {
            return;
        };
        if pass.kind == PassKind::Replay {
            self.time_in_replays += began.elapsed();
        }
        if let Some(parent) = pass.alone.filter(|_| extent == Extent::Kernels && spoilt.is_some()) {
            self.miscounts_parents = true;
            self.planner.retry(parent);
            for tag in found.iter().filter_map(|it| it.tags.first()) {
                results.note_parent(counting, &tag.name);
            }
            return;
        }
        let image = tally.image.unwrap_or_default();
        if let Some(handover) = &self.handover {
            if let Err(seen) = handover.pass_on(id, &found, spoilt.is_none().then_some(&image)) {
                spoilt = Some(APP_REPLAY_MISMATCH.finding().evidence(seen));
            }
            if !handover.is_last() {
                return;
            }
        }
        self.collect(counting, results);
        let ranges = found.iter().map(|it| it.place).collect();
        let evaluation = match spoilt {
            Some(finding) => Err(finding),
            None => Ok(Evaluation::start(Arc::clone(self.config_of(pass)), image, ranges)),
        };
        self.finished = Some(Finished { pass, extent, found, evaluation });
        if self.has_values() {
            self.collect(counting, results);
        }
    }

    /// Whether [`Self::collect`] has something to do, and need not wait.
    pub(in crate::counting) fn has_values(&self) -> bool {
        let is_done = |it: &Finished| it.evaluation.as_ref().ok().is_none_or(|it| it.is_done());
        self.finished.as_ref().is_some_and(is_done)
    }

    /// Makes results of the passes that were finished last, once they have their values.
    pub(in crate::counting) fn collect(&mut self, counting: &Counting, results: &mut Results) {
        let Some(Finished { pass, extent, found, evaluation }) = self.finished.take() else {
            return;
        };
        let values = match evaluation.as_ref().map(|it| it.values()) {
            Ok(Ok(values)) => values.as_slice(),
            Ok(Err(error)) => return self.fail(counting, error.finding()),
            Err(spoilt) => {
                results.report_once(counting, spoilt.clone());
                &[]
            }
        };
        let (method, standing) = match pass.kind {
            _ if self.is_partial(pass) => (Method::Single, Standing::Partial),
            PassKind::Replay if counting.replays == Replays::FirstLaunches => {
                (Method::Kernel, Standing::Provisional)
            }
            PassKind::Replay => (Method::Kernel, Standing::Final),
            _ => (self.method, Standing::Final),
        };
        for (index, found) in found.into_iter().enumerate() {
            let reading = Reading {
                wanted: self.config.metrics(),
                config: self.config_of(pass),
                values: values.get(index).cloned(),
                method,
                extent,
                standing,
                cold_caches: self.cache_filler(pass, extent).is_some(),
            };
            results.add(counting, (self.context, found.key), found.tags, reading);
        }
    }

    pub(in crate::counting) fn open_pass(&self) -> Option<Pass> {
        Some(self.open_data()?.pass)
    }

    pub(super) fn open_data(&self) -> Option<&PassData> {
        self.work.get(&self.open?.0)
    }

    /// What empties the cache before each launch of a pass. Nothing can come between CUPTI's
    /// replays, and a range of our own would count the emptying too.
    pub(super) fn cache_filler(&self, pass: Pass, extent: Extent) -> Option<&Buffer<'static>> {
        self.scratch
            .as_deref()
            .filter(|_| pass.kind != PassKind::Replay && extent == Extent::Kernels)
    }

    /// CUPTI's own range around a parent gives rates too, but ours cannot go wrong. So ours serves
    /// where little is lost by it, and once CUPTI's has failed.
    fn extent(&self, pass: Pass) -> Extent {
        let needs_ours = self.miscounts_parents && pass.kind != PassKind::Replay;
        match pass.alone {
            Some(key) if !self.parents.contains(&key) => Extent::Graph,
            Some(_) if needs_ours || self.is_partial(pass) => Extent::Family,
            _ => Extent::Kernels,
        }
    }

    fn config_of(&self, pass: Pass) -> &Arc<MetricConfig> {
        if self.is_partial(pass) { &self.first_look } else { &self.config }
    }

    /// Whether a pass reads only what fits one.
    fn is_partial(&self, pass: Pass) -> bool {
        pass.kind == PassKind::FirstLook && self.method == Method::Rotate
    }
}
