//! Advice on the short gaps between launches, with the fix that the program's shape allows.

use warplens_store::read::Result;

use super::rules::Scene;
use crate::advice::idle::{Causes, FRAMEWORK_GAP_NS};
use crate::advice::trace::{Call, Op};
use crate::advice::whose::{describe_calls, lines_of_calls};
use crate::advice::{Item, Rule, duration, percentage};
use crate::output::text::count;

const TITLE: &str = "The GPU finishes kernels faster than the host launches them";
/// The least share of the time that the gaps must cost. Tracing itself slows launches.
const MIN_SHARE: f64 = 0.15;
/// When waits account for this much of the gaps, they alone are blamed.
const WAITS_EXPLAIN: f64 = 0.6;
/// With no more launches than this between two waits, a graph of them would gain little.
const FEW_LAUNCHES: usize = 16;
/// A line is named if it has this share of the gaps.
const LEADING_SHARE: f64 = 0.5;
/// The lines of this many launches are looked up.
const LAUNCHES_TRACED_BACK: usize = 20_000;

impl Scene<'_> {
    pub(super) fn launch_bound(&self) -> Result<Option<Item>> {
        let Causes { launching: gaps, hidden_launching, .. } = &self.causes;
        if hidden_launching.total >= gaps.total * WAITS_EXPLAIN || !self.recurs(*gaps, MIN_SHARE) {
            return Ok(None);
        }
        let (span, launches) = (&self.stretch.span, self.stretch.launches.max(1) as f64);
        let computing = self.activity.computing.covered_within(span.start, span.end) as f64;
        let evidence = format!(
            "Kernels take {} on average, and the GPU fell idle {} times, for {} on average.",
            duration(computing / launches),
            count(gaps.count),
            duration(gaps.mean()),
        );
        let outside = self.causes.launching_outside_calls;
        let of_host = outside + self.causes.launching_in_calls;
        let host = (of_host > 0.0).then(|| {
            let share = percentage(outside / of_host);
            format!("The host spent {share} of those gaps outside the traced CUDA calls.")
        });
        let item = self.remedy()?.seen([evidence]).seen(host);
        let line = self.leading_line()?.map(|(line, share)| {
            let is_named = item.evidence.iter().any(|sentence| sentence.contains(&line));
            let line = if is_named { "the same line" } else { &line };
            format!(
                "For {} of their time, the GPU waited for a launch by {line}.",
                percentage(share)
            )
        });
        Ok(Some(self.priced(item.seen(line), gaps.total)))
    }

    fn remedy(&self) -> Result<Item> {
        let (launches, uses_pytorch) = (self.stretch.launches, self.program.uses_pytorch);
        let in_graphs = self.launches().filter(|op| op.in_graph).count();
        if in_graphs > 0 {
            let next_step =
                "Capture the work between the graph's replays too, or fuse its kernels.";
            let eager = launches.saturating_sub(in_graphs) as f64 / launches.max(1) as f64;
            return Ok(Item::new(Rule::LaunchBound, TITLE, next_step).seen([format!(
                "The program already replays a graph, but launches {} of its kernels one by one.",
                percentage(eager)
            )]));
        }
        let waits = self.waits();
        if waits.is_empty() || launches > waits.len() * FEW_LAUNCHES {
            let next_step = "Launch fewer, larger kernels: fuse them, raise the batch size, or \
                replay the loop as a CUDA graph.";
            return Ok(Item::new(Rule::LaunchBound, TITLE, next_step).hint(
                uses_pytorch,
                "In PyTorch, try `torch.compile(model, mode=\"reduce-overhead\")`.",
            ));
        }
        let title = "The host waits for the result of every few small kernels";
        let next_step = if uses_pytorch {
            "Turn a loop over parts of a tensor into one operation, or keep its results on the GPU \
             and read them once. `.item()`, `int()`, `float()` and `if` on a tensor all wait."
        } else {
            "Keep the results on the GPU and read them once. Then fuse the kernels, or replay them \
             as a CUDA graph."
        };
        let item = Item::new(Rule::LaunchBound, title, next_step);
        let [times, launches] = [waits.len(), launches].map(|it| count(it as i64));
        let evidence = format!("The host waited {times} times in {launches} launches.");
        Ok(item.seen([evidence]).seen(describe_calls(self.activity.selection, "waits", waits)?))
    }

    fn launches(&self) -> impl Iterator<Item = &Op> {
        let is_meant = |op: &&Op| op.function.is_some() && self.stretch.span.contains(&op.start);
        self.activity.ops.iter().filter(is_meant)
    }

    /// A download and the synchronisation after it count as one.
    fn waits(&self) -> Vec<&Call> {
        let mut waits = self.activity.waits();
        waits.retain(|call| self.stretch.span.contains(&call.start));
        waits.dedup_by_key(|call| self.activity.ops.partition_point(|op| op.start < call.end));
        waits
    }

    /// The line whose launches the GPU mostly waited for, if there is one, and its share.
    fn leading_line(&self) -> Result<Option<(String, f64)>> {
        let activity = self.activity;
        let late = self.launches().filter(|op| !op.in_graph).filter_map(|op| {
            let gap = (op.start - activity.busy.gap_ending_at(op.start)?) as f64;
            Some((activity.issuer(op)?, gap)).filter(|_| gap < FRAMEWORK_GAP_NS)
        });
        // Only bursts know the calls' lines.
        let has_bursts = activity.bursts.iter().next().is_some();
        let known = late.filter(|(call, _)| !has_bursts || activity.bursts.contains(call.start));
        let lines = lines_of_calls(activity.selection, known.take(LAUNCHES_TRACED_BACK))?;
        Ok(lines.into_iter().next().filter(|it| it.1 >= LEADING_SHARE))
    }
}
