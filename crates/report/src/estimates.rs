//! What a light run's bursts mean for the figures of each view.

use warplens_store::read::{Execution, Selection};

use crate::statistics::Timing;

/// How much work some records stand for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimate {
    /// What the weights add to the records' own count and time, which so stay exact without them.
    count: f64,
    nanoseconds: f64,
}

impl Estimate {
    pub fn add(&mut self, run: &Execution<'_>) {
        self.count += run.weight - 1.0;
        self.nanoseconds += (run.weight - 1.0) * run.time().unwrap_or(0) as f64;
    }

    /// The timing of those records, with the count and the total of all that they stand for.
    pub fn scale(&self, mut seen: Timing) -> Timing {
        seen.count = seen.count.saturating_add(self.count.round() as i64);
        seen.total = seen.total.saturating_add(self.nanoseconds.round() as i64);
        seen
    }
}

/// What a view's figures are of, as a clause, if the run was light.
pub(crate) fn note(selection: &Selection<'_>, view: &str) -> Option<String> {
    let bursts = selection.estimator.as_ref()?.describe();
    Some(match view {
        "graphs" | "findings" | "processes" => return None,
        "summary" => format!(
            "the totals of GPUs, ranks, kernels and copies are estimates from {bursts}. Graphs and \
             allocations are measured throughout. All else is of the bursts alone, in which tracing slows the program"
        ),
        "kernels" | "devices" | "ranks" => format!("totals are estimates from {bursts}"),
        "memory" => format!("the totals of copies and memsets are estimates from {bursts}"),
        _ => format!("counts and times are not the run's, but those of {bursts}"),
    })
}
