//! One comparison, and its verdict.

use std::sync::Arc;

use super::durations::Durations;
use super::length::Length;
use super::matching::{Match, Pair};
use super::side::Entry;
use super::{LEAST_NOISE, PACED_NOISE};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Total,
    Iteration,
    Kernel,
    Memory,
    Counter,
    Figure,
    Module,
    Operator,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Same,
    Higher,
    Lower,
    Appeared,
    Vanished,
    NotCompared,
}

/// One comparison. Each pair is of the old profile and the new.
#[derive(Clone)]
pub(super) struct Row {
    pub kind: Kind,
    pub name: Arc<str>,
    pub short_name: Arc<str>,
    pub demangled: Option<Arc<str>>,
    pub matched: Option<Match>,
    pub shapes: [Option<String>; 2],
    pub metric: Option<String>,
    pub unit: Option<String>,
    /// The usual time of one launch or iteration, a total or a metric's value.
    pub values: [Option<f64>; 2],
    pub counts: [Option<i64>; 2],
    pub totals: [Option<f64>; 2],
    /// The largest change that the spread would explain.
    pub noise: Option<f64>,
    pub verdict: Verdict,
    pub is_regression: bool,
}

impl Row {
    pub fn new(kind: Kind, name: &Arc<str>) -> Self {
        Self {
            kind,
            name: name.clone(),
            short_name: name.clone(),
            demangled: None,
            matched: None,
            shapes: [None, None],
            metric: None,
            unit: Some("ns".to_owned()),
            values: [None; 2],
            counts: [None; 2],
            totals: [None; 2],
            noise: None,
            verdict: Verdict::NotCompared,
            is_regression: false,
        }
    }

    pub fn of_times(pair: &Pair<'_>, length: Length, limit: Option<f64>) -> Self {
        let (sides, entry) = (pair.durations(), pair.entry());
        let kind = if entry.function.is_some() { Kind::Kernel } else { Kind::Memory };
        let mut row = Self {
            short_name: entry.short_name.clone(),
            demangled: entry.function.clone(),
            matched: pair.matched,
            shapes: pair.shapes(),
            values: sides.each_ref().map(Durations::usual),
            counts: sides.each_ref().map(|durations| Some(durations.count())),
            totals: sides.each_ref().map(Durations::total),
            ..Self::new(kind, &entry.name)
        };
        let [old, new] = &sides;
        match (old.count(), new.count()) {
            (0, _) => row.verdict = Verdict::Appeared,
            (_, 0) => row.verdict = Verdict::Vanished,
            _ => {
                let of_host = host_noise(entry, row.values);
                row.judge(Durations::noise_between(old, new).map(|noise| noise.max(of_host)));
                let explained = row.noise.zip(shift_by_other_work(pair, length));
                if row.verdict != Verdict::Same
                    && explained.is_some_and(|(noise, shift)| row.value_moved() <= noise + shift)
                {
                    row.verdict = Verdict::NotCompared;
                }
            }
        }
        // A retuned kernel may do the same work in fewer, longer launches.
        let totals = [row.totals[0].map(|total| total * length.factor()), row.totals[1]];
        let may_do_the_same = match length {
            // Nothing says how much work such runs hold.
            Length::Unlike { .. } => new.count() < old.count(),
            _ => {
                (new.count() as f64) < old.count() as f64 * length.factor()
                    && growth(totals).zip(limit).is_some_and(|(growth, limit)| growth <= limit)
            }
        };
        let is_batched = pair.matched == Some(Match::Name) && may_do_the_same;
        row.is_regression = kind == Kind::Kernel && !is_batched && row.exceeds(limit);
        row
    }

    pub fn of_total(pairs: &[Pair<'_>], length: Length, limit: Option<f64>) -> Self {
        let by_iteration = matches!(length, Length::Iterations { .. });
        let (mut values, mut totals, mut counts) = ([None; 2], [None; 2], [0; 2]);
        let (mut variance, mut of_host) = (0.0, 0.0);
        // Work that has no time on one side would tilt the total.
        for pair in pairs.iter().filter(|pair| pair.is_timed()) {
            let sides = pair.durations();
            let times = if by_iteration {
                [0, 1].map(|side| time_in_iteration(&pair.sides[side], &sides[side]))
            } else {
                sides.each_ref().map(Durations::usual_total)
            };
            for (side, durations) in sides.iter().enumerate().filter(|(_, it)| it.count() > 0) {
                *values[side].get_or_insert(0.0) += times[side].unwrap_or(0.0);
                *totals[side].get_or_insert(0.0) += durations.total().unwrap_or(0.0);
                counts[side] += durations.count();
            }
            variance += variance_of_total(pair, by_iteration);
            of_host += host_noise(pair.entry(), times);
        }
        let (counts, metric) = (counts.map(Some), by_iteration.then(|| "iteration".to_owned()));
        let mut row =
            Self { values, totals, counts, metric, ..Self::new(Kind::Total, &"GPU time".into()) };
        if !matches!(length, Length::Unlike { .. }) {
            row.judge(values[0].map(|old| (variance.sqrt() + of_host).max(old * LEAST_NOISE)));
        }
        row.is_regression = row.exceeds(limit);
        row
    }

    /// Leaves only the time of one launch, for runs whose launches were not all seen.
    pub fn forget_totals(&mut self, limit: Option<f64>) {
        (self.counts, self.totals) = ([None; 2], [None; 2]);
        self.is_regression = self.kind == Kind::Kernel && self.exceeds(limit);
    }

    pub fn judge(&mut self, noise: Option<f64>) {
        let ([Some(old), Some(new)], Some(noise)) = (self.values, noise) else { return };
        self.noise = Some(noise);
        self.verdict = match new - old {
            change if change > noise => Verdict::Higher,
            change if change < -noise => Verdict::Lower,
            _ => Verdict::Same,
        };
    }

    pub fn exceeds(&self, limit: Option<f64>) -> bool {
        let is_over = |limit| growth(self.values).is_none_or(|growth| growth > limit);
        self.verdict == Verdict::Higher && limit.is_some_and(is_over)
    }

    pub fn value_moved(&self) -> f64 {
        (self.values[1].unwrap_or(0.0) - self.values[0].unwrap_or(0.0)).abs()
    }

    /// The time that was gained or lost in all, other than by the runs' lengths.
    pub fn time_moved(&self, length: Length) -> f64 {
        if length == Length::Same || self.values.contains(&None) {
            return (self.totals[1].unwrap_or(0.0) - self.totals[0].unwrap_or(0.0)).abs();
        }
        self.value_moved() * self.counts[1].unwrap_or(0) as f64 + self.time_recounted(length)
    }

    /// The time of the launches that were gained or lost, other than by the runs' lengths.
    pub fn time_recounted(&self, length: Length) -> f64 {
        let counts = self.counts.map(|count| count.unwrap_or(0) as f64);
        match length {
            // Those launches need not take the usual time.
            Length::Same if counts[0] != counts[1] => self.time_moved(length),
            _ => length.unexplained(counts) * self.values[1].unwrap_or(0.0),
        }
    }
}

/// From the old value to the new, in percent.
pub(super) fn growth([old, new]: [Option<f64>; 2]) -> Option<f64> {
    let old = old.filter(|&old| old > 0.0)?;
    Some((new? - old) * 100.0 / old)
}

/// How much of a change may come from launches that only one run has. A library runs products of
/// many sizes in one kernel and shape, so those need not be like the rest.
fn shift_by_other_work(pair: &Pair<'_>, length: Length) -> Option<f64> {
    let [old, new] = Some(pair.durations()).filter(|_| pair.matched == Some(Match::Shape))?;
    let counts = [old.count() as f64, new.count() as f64];
    let others = Some(length.unexplained(counts)).filter(|&it| it >= 1.0)?;
    if counts[1] > counts[0] * length.factor() {
        new.shift_without(others / counts[1], old.usual()?)
    } else {
        old.shift_without(others / (counts[1] + others), new.usual()?)
    }
}

/// The usual time that one side of a pair takes in an iteration. Each shape or size counts at its
/// own time, since those of start-up are often unlike the loop's.
fn time_in_iteration(entries: &[&Entry], pooled: &Durations) -> Option<f64> {
    let fallback = pooled.usual()?;
    let time = |it: &&Entry| it.durations.usual().unwrap_or(fallback) * it.durations.in_iteration;
    Some(entries.iter().map(time).sum::<f64>().round())
}

/// The square of the noise that a pair adds to the total. The steadier side gives the spread of both.
fn variance_of_total(pair: &Pair<'_>, by_iteration: bool) -> f64 {
    let share = |it: &Durations| {
        if by_iteration { it.in_iteration / it.count().max(1) as f64 } else { 1.0 }
    };
    // Pooled, the difference between shapes or sizes would pass for noise.
    let squares = |noise: fn(&Durations) -> f64| {
        let square = |it: &&Entry| (noise(&it.durations) * share(&it.durations)).powi(2);
        pair.sides.each_ref().map(|side| side.iter().map(square).sum::<f64>())
    };
    let [old, new] = squares(Durations::noise_of_total);
    (2.0 * old.min(new)).max(squares(Durations::least_noise_of_total).iter().sum())
}

fn host_noise(entry: &Entry, times: [Option<f64>; 2]) -> f64 {
    match times {
        [Some(old), Some(new)] if entry.is_paced => old.max(new) * PACED_NOISE,
        _ => 0.0,
    }
}
