//! When costly detail is on.
//!
//! Programs repeat themselves, so detail need not be on all the time. Features share one
//! [`Bursts`], and so one budget of added time. The first burst starts with the recording, so a
//! short one is seen whole. After that, time that passes earns credit, and a burst opens whenever
//! there is enough for another like the last. It lasts until its [`Coverage`] is whole.

use foldhash::HashSet;
use warplens_spool::Plan;

/// The added time that a program may be charged before it has earned any.
const FIRST_CREDIT_NS: i64 = 300_000_000;
/// After that, one part in this many of the program's time.
const BUDGET_DIVISOR: u64 = 100;
/// A burst that ends early shows no whole iteration, so it runs into debt instead, up to this.
const MAX_DEBT_NS: i64 = 2_000_000_000;
pub(crate) const MIN_LENGTH_NS: u64 = 200_000_000;
/// What any burst counts as, so that an idle program is not switched to and fro.
const MIN_COST_NS: i64 = 5_000_000;
/// A light run switches all of tracing for each burst, and must stay cheap even if it is short.
const LIGHT_FIRST_CREDIT_NS: i64 = 40_000_000;
const LIGHT_MIN_COST_NS: i64 = 20_000_000;
/// A burst begins in mid-iteration, and a backward pass says nothing without its forward one.
const ITERATIONS: u64 = 3;

/// The scheduler of bursts. It is told the time, so it can be tested on any invented run.
#[derive(Debug)]
pub(crate) struct Bursts {
    credit: i64,
    earned_until: u64,
    /// When the open burst began.
    opened: Option<u64>,
    /// What the open burst has cost so far, or else what the last one did.
    cost: i64,
    is_first: bool,
    first_credit: i64,
    min_cost: i64,
    /// In a light run, what the operators make of the open burst.
    pub(crate) operators: Turn,
}

/// The part that a feature has in a burst which another opens and closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    /// It stays off.
    Skipped,
    /// It may be on.
    Offered,
    /// It is on, and has yet to see whole iterations.
    Unfinished,
}

impl Bursts {
    /// A scheduler whose first burst opens now.
    pub(crate) fn new(now: u64) -> Self {
        Self {
            credit: FIRST_CREDIT_NS,
            earned_until: now,
            opened: Some(now),
            cost: 0,
            is_first: true,
            first_credit: FIRST_CREDIT_NS,
            min_cost: MIN_COST_NS,
            operators: Turn::Offered,
        }
    }

    /// The same, with the budget that a plan asks for.
    pub(crate) fn of(plan: &Plan, now: u64) -> Self {
        if !plan.light {
            return Self::new(now);
        }
        let (credit, min_cost) = (LIGHT_FIRST_CREDIT_NS, LIGHT_MIN_COST_NS);
        Self { credit, first_credit: credit, min_cost, ..Self::new(now) }
    }

    /// Takes time that a feature has added to the program's.
    pub(crate) fn charge(&mut self, added_ns: u64) {
        let added = i64::try_from(added_ns).unwrap_or(i64::MAX);
        self.credit = self.credit.saturating_sub(added);
        self.cost = self.cost.saturating_add(added);
    }

    /// How long it takes to earn another burst like the last.
    pub(crate) fn rest_ns(&self) -> u64 {
        self.cost.unsigned_abs().saturating_mul(BUDGET_DIVISOR)
    }

    /// Whether detail should be on now, given whether the open burst has seen whole iterations.
    pub(crate) fn is_open(&mut self, now: u64, is_covered: bool) -> bool {
        let earned = now.saturating_sub(self.earned_until) / BUDGET_DIVISOR;
        self.earned_until += earned * BUDGET_DIVISOR;
        // A long idle time must not pay for a long stretch of detail afterwards.
        self.credit =
            self.credit.saturating_add_unsigned(earned).min(self.cost.max(self.first_credit));
        match self.opened {
            Some(opened) if now.saturating_sub(opened) < MIN_LENGTH_NS => {}
            Some(_) if !is_covered && self.credit > -MAX_DEBT_NS => {}
            Some(_) if self.is_first && self.credit > 0 => {}
            Some(_) if self.is_first => {
                (self.opened, self.cost, self.is_first) = (None, self.min_cost, false)
            }
            Some(_) => self.opened = None,
            None if self.credit >= self.cost => {
                (self.opened, self.cost) = (Some(now), 0);
                self.charge(self.min_cost.unsigned_abs());
            }
            None => {}
        }
        self.opened.is_some()
    }
}

/// Whether a burst has seen whole iterations. One has passed when calls stop coming from new places.
#[derive(Default)]
pub(crate) struct Coverage {
    places: HashSet<u32>,
    calls: u64,
    calls_to_last_new: u64,
    /// What has been charged since the last call.
    spent_in_vain_ns: u64,
}

impl Coverage {
    pub(crate) fn add(&mut self, place: u32) {
        const MAX_PLACES: usize = 1 << 18;
        self.calls += 1;
        self.spent_in_vain_ns = 0;
        if self.places.len() < MAX_PLACES && self.places.insert(place) {
            self.calls_to_last_new = self.calls;
        }
    }

    pub(crate) fn charge(&mut self, added_ns: u64) {
        self.spent_in_vain_ns += added_ns;
    }

    /// There is also no more to see once the program has turned to work on the CPU.
    pub(crate) fn is_whole(&self) -> bool {
        const PATIENCE_NS: u64 = 100_000_000;
        self.calls >= ITERATIONS * self.calls_to_last_new || self.spent_in_vain_ns > PATIENCE_NS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// Whether each millisecond of work had detail, which adds half as much again.
    fn run(milliseconds: u32, place: impl Fn(u32) -> u32) -> Vec<bool> {
        let (mut bursts, mut coverage, mut now) = (Bursts::new(0), Coverage::default(), 0);
        let step = |millisecond| {
            let is_open = bursts.is_open(now, coverage.is_whole());
            if is_open {
                coverage.add(place(millisecond));
            } else {
                coverage = Coverage::default();
            }
            let added = u64::from(is_open) * MS / 2;
            bursts.charge(added);
            now += MS + added;
            is_open
        };
        (0..milliseconds).map(step).collect()
    }

    fn added_ms(detail: &[bool]) -> usize {
        detail.iter().filter(|&&is_open| is_open).count() / 2
    }

    #[test]
    fn a_short_program_is_seen_whole() {
        assert!(run(600, |it| it % 15).iter().all(|&is_open| is_open));
    }

    #[test]
    fn a_long_one_is_seen_throughout_within_the_budget() {
        let detail = run(100_000, |it| it % 15);
        assert!((1100..1400).contains(&added_ms(&detail)), "{}", added_ms(&detail));
        assert!(detail.chunks(10_000).all(|phase| phase.contains(&true)));
    }

    #[test]
    fn long_iterations_are_seen_whole_and_more_rarely() {
        let detail = run(400_000, |it| it % 700);
        let bursts: Vec<_> =
            detail.chunk_by(|a, b| a == b).filter(|it| it[0]).map(<[_]>::len).collect();
        assert!(bursts.len() > 2 && bursts.iter().all(|&length| length == 2100), "{bursts:?}");
        assert!(added_ms(&detail) < 5000, "{}", added_ms(&detail));
    }

    #[test]
    fn a_program_that_never_repeats_stays_near_the_budget() {
        assert!(added_ms(&run(400_000, |it| it)) < 6500);
    }
}
