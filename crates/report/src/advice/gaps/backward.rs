//! The calls of `backward()` for which PyTorch's autograd threads work.
//!
//! Those threads launch the backward pass with none of the user's code in their stacks, while the
//! thread that asked for it waits.

use warplens_store::read::{HostSample, HostStacks, HostThread, Result, Selection};

const AUTOGRAD_THREAD: &str = "pt_autograd";

/// From when each stack was the one that waited, in order of time.
#[derive(Default)]
pub(super) struct BackwardCalls(Vec<(i64, Option<i64>)>);

impl BackwardCalls {
    pub fn read(
        selection: &Selection<'_>,
        process: i64,
        stacks: &mut HostStacks<'_>,
    ) -> Result<Self> {
        if selection.host_threads(|it| it.process == process && is_autograd(it))?.is_empty() {
            return Ok(Self::default());
        }
        let mut calls: Vec<(i64, Option<i64>)> = Vec::new();
        let may_call = |it: &HostThread| it.process == process && it.drives_gpu && !is_autograd(it);
        selection.each_host_sample(may_call, |sample| {
            if sample.is_computing() || calls.last().is_some_and(|it| it.1 == sample.stack) {
                return Ok(());
            }
            let frames = &stacks.get(sample.stack)?.frames;
            let mut files = frames.iter().filter_map(|it| it.file.as_deref());
            if files.any(|file| file.ends_with("/torch/autograd/__init__.py")) {
                calls.push((sample.span.start, sample.stack));
            }
            Ok(())
        })?;
        calls.sort_unstable();
        Ok(Self(calls))
    }

    /// The stack that a sample works for, if it is of an autograd thread.
    pub fn behind(&self, sample: &HostSample<'_>) -> Option<i64> {
        let begun = self.0.partition_point(|it| it.0 < sample.span.end);
        self.0.get(begun.saturating_sub(1)).filter(|_| is_autograd(sample.thread))?.1
    }
}

fn is_autograd(thread: &HostThread) -> bool {
    thread.name.as_ref().is_some_and(|name| name.starts_with(AUTOGRAD_THREAD))
}
