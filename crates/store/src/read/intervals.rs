//! Unions of spans of time.

/// Spans of time, each from its start up to its end.
#[derive(Clone, Debug, Default)]
pub struct Intervals(Vec<(i64, i64)>);

impl Intervals {
    /// Adds a span.
    pub fn push(&mut self, start: i64, end: i64) {
        match self.0.last_mut() {
            Some(last) if (last.0..=last.1).contains(&start) => last.1 = last.1.max(end),
            _ => self.0.push((start, end.max(start))),
        }
    }

    /// Sorts the spans and joins those that touch. The questions below need this first.
    pub fn merge(&mut self) {
        self.0.sort();
        self.0.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
    }

    /// Whether a moment falls inside a span.
    pub fn contains(&self, time: i64) -> bool {
        self.0[..self.0.partition_point(|span| span.0 <= time)].last().is_some_and(|s| time < s.1)
    }

    /// How much of the time from `start` to `end` falls inside a span.
    pub fn covered_within(&self, start: i64, end: i64) -> i64 {
        length(self.clipped(start, end))
    }

    /// The parts of the spans that lie from `start` to `end`.
    pub fn within(&self, start: i64, end: i64) -> Self {
        self.clipped(start, end).collect()
    }

    /// The parts of the time from `start` to `end` that lie in no span.
    pub fn between(&self, start: i64, end: i64) -> Self {
        let (mut free, mut from) = (Self::default(), start);
        for (next, until) in self.clipped(start, end).chain([(end, end)]) {
            if from < next {
                free.push(from, next);
            }
            from = until;
        }
        free
    }

    /// The start and end of each span.
    pub fn iter(&self) -> impl Iterator<Item = (i64, i64)> {
        self.0.iter().copied()
    }

    fn clipped(&self, start: i64, end: i64) -> impl Iterator<Item = (i64, i64)> {
        let from = self.0.partition_point(|span| span.1 <= start);
        let touching = self.0[from..].iter().take_while(move |span| span.0 < end);
        touching.map(move |span| (span.0.max(start), span.1.min(end)))
    }

    /// Drops the spans that end by `time`.
    pub fn forget_before(&mut self, time: i64) {
        self.0.drain(..self.0.partition_point(|span| span.1 <= time));
    }

    /// The end of the span before the one that starts at `time`.
    pub fn gap_ending_at(&self, time: i64) -> Option<i64> {
        let index = self.0.binary_search_by_key(&time, |span| span.0).ok()?;
        Some(self.0[index.checked_sub(1)?].1)
    }

    /// The time that falls inside a span of either.
    pub fn with(&self, others: Option<&Self>) -> Self {
        self.iter().chain(others.into_iter().flat_map(Self::iter)).collect()
    }

    /// The time between the spans.
    pub fn gaps(&self) -> Self {
        Self(self.0.windows(2).map(|pair| (pair[0].1, pair[1].0)).collect())
    }

    /// How much time falls inside a span, but inside none of `others`.
    pub fn covered_outside(&self, others: &Self) -> i64 {
        length(
            self.0
                .iter()
                .map(|&(from, to)| (from.saturating_add(others.covered_within(from, to)), to)),
        )
    }
}

/// The result is merged.
impl FromIterator<(i64, i64)> for Intervals {
    fn from_iter<Spans: IntoIterator<Item = (i64, i64)>>(spans: Spans) -> Self {
        let mut intervals = Self::default();
        spans.into_iter().for_each(|(start, end)| intervals.push(start, end));
        intervals.merge();
        intervals
    }
}

fn length(spans: impl Iterator<Item = (i64, i64)>) -> i64 {
    spans.map(|(start, end)| end.saturating_sub(start).max(0)).fold(0, i64::saturating_add)
}

/// The time covered by spans that come nearly in order, in bounded memory.
///
/// It makes room by settling the earliest. If a span then comes from settled time, the total is
/// lost, and the caller starts again with all spans in order of start.
#[derive(Debug)]
pub(super) struct Coverage {
    held: Intervals,
    capacity: usize,
    came_late: bool,
    settled_until: i64,
    settled: i64,
}

impl Coverage {
    /// One of `sharers` that hold 16 MiB together.
    pub fn among(sharers: usize) -> Self {
        Self::new((1 << 20) / sharers.max(1))
    }

    fn new(capacity: usize) -> Self {
        let (held, capacity) = (Intervals::default(), capacity.max(4));
        Self { held, capacity, came_late: false, settled_until: i64::MIN, settled: 0 }
    }

    pub fn add(&mut self, start: i64, end: i64) {
        self.came_late |= start < self.settled_until;
        if start >= end || self.came_late {
            return;
        }
        self.held.push(start, end);
        if self.held.0.len() >= self.capacity {
            self.settle(self.capacity / 4 * 3);
        }
    }

    fn settle(&mut self, keep: usize) {
        self.held.merge();
        let excess = self.held.0.len().saturating_sub(keep);
        self.settled_until = self.held.0[..excess].last().map_or(self.settled_until, |it| it.1);
        self.settled = self.settled.saturating_add(length(self.held.0.drain(..excess)));
    }

    /// Whether a span came from settled time, so that [`Self::total`] would be wrong.
    pub fn is_lost(&self) -> bool {
        self.came_late
    }

    pub fn total(mut self) -> i64 {
        self.settle(0);
        self.settled
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn spans_that_are_nearly_in_order_need_one_pass() {
        let mut coverage = Coverage::new(8);
        (0..100).map(|index| (index ^ 1) * 10).for_each(|start| coverage.add(start, start + 3));
        assert_eq!((coverage.is_lost(), coverage.total()), (false, 300));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn coverage_counts_each_covered_instant_once(
            mut spans in prop::collection::vec((-50..400_i64, 0..12_i64), 0..60),
            capacity in 0..40_usize,
        ) {
            let total = |spans: &[(i64, i64)]| {
                let mut coverage = Coverage::new(capacity);
                for &(start, duration) in spans {
                    coverage.add(start, start + duration);
                    assert!(coverage.held.0.len() <= capacity.max(4));
                }
                (!coverage.is_lost()).then(|| coverage.total())
            };
            let covered = |time: &i64| spans.iter().any(|&(at, ns)| (at..at + ns).contains(time));
            let expected = (-50..420).filter(covered).count() as i64;
            prop_assert!(total(&spans).is_none_or(|total| total == expected));
            spans.sort_by_key(|span| span.0);
            prop_assert_eq!(total(&spans), Some(expected));
        }
    }
}
