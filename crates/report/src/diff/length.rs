//! Whether two runs hold the same amount of the program, so that their totals can be compared.
//!
//! A capture of a fixed time holds fewer iterations of a slower program, and so less GPU time.

use super::durations::Durations;
use super::matching::{Match, Pair};
use super::side::Side;
use super::{LEAST_NOISE, MIN_ALIKE};
use crate::output::text::{Unit, count, quantity};

/// How much of the program the new run holds, beside the old.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Length {
    /// As much, for all that can be seen.
    Same,
    /// The same loop, for `factor` times as long. Totals are compared per iteration.
    Iterations { factor: f64, counts: [i64; 2] },
    /// About `factor` times as much, with no loop in common. Totals are not compared.
    Unlike { factor: f64 },
}

impl Length {
    pub fn of(pairs: &[Pair<'_>], sides: &[Side; 2]) -> Self {
        let is_cut = sides.iter().any(|side| side.is_cut);
        let [Some(old), Some(new)] = sides.each_ref().map(|side| side.iterations.as_ref()) else {
            return Self::by_launches(pairs, if is_cut { 1 } else { MIN_ALIKE });
        };
        let counts = [old.count, new.count];
        let factor = new.count as f64 / old.count as f64;
        if old.is_like(new, Regrouping::of(pairs, sides)) {
            let loops = |side: &Side| side.entries.iter().any(|it| it.durations.in_iteration > 0.0);
            // A loop's count leaves out its warm-up, which differs between runs of one length.
            let factor = factor_of_loop(pairs).unwrap_or(factor);
            let differs = (factor - 1.0).abs() > LEAST_NOISE / 2.0 && sides.iter().all(loops);
            if differs { Self::Iterations { factor, counts } } else { Self::Same }
        } else if is_cut {
            Self::Unlike { factor }
        } else {
            Self::by_launches(pairs, 1)
        }
    }

    /// With no loop to go by, a run is longer if most kernels ran more often in the same shape.
    /// It takes `least` of them, which can be few if there is other reason to expect that.
    fn by_launches(pairs: &[Pair<'_>], least: usize) -> Self {
        let kernels = || pairs.iter().filter(|pair| pair.entry().function.is_some());
        let ratio = |pair: &Pair<'_>| {
            let [old, new] = pair.durations().map(|it| it.count() as f64);
            new / old
        };
        let mut ratios: Vec<_> =
            kernels().filter(|pair| pair.matched == Some(Match::Shape)).map(ratio).collect();
        ratios.sort_by(f64::total_cmp);
        let fewer = &ratios[..ratios.partition_point(|&it| it < 1.0)];
        let more = &ratios[ratios.partition_point(|&it| it <= 1.0)..];
        let all = kernels().count();
        let most = [fewer, more].into_iter().find(|it| it.len() >= least && it.len() * 2 > all);
        most.map_or(Self::Same, |most| Self::Unlike { factor: most[most.len() / 2] })
    }

    /// How many times as often the new run would launch the loop's kernels, if nothing had changed.
    pub fn factor(self) -> f64 {
        match self {
            Self::Same => 1.0,
            Self::Iterations { factor, .. } | Self::Unlike { factor } => factor,
        }
    }

    /// How many launches were gained or lost beyond what the lengths explain. A kernel may belong
    /// to start-up, to the loop or to both, and a capture can end anywhere in an iteration.
    pub fn unexplained(self, [old, new]: [f64; 2]) -> f64 {
        let slack = match self {
            Self::Iterations { counts, .. } => old / counts[0] as f64,
            _ => 0.0,
        };
        let (least, most) = (old * self.factor().min(1.0), old * self.factor().max(1.0));
        ((least - new).max(new - most) - slack).max(0.0)
    }

    /// A sentence on how the runs differ, if they do.
    pub fn note(self) -> Option<String> {
        match self {
            Self::Same => None,
            Self::Iterations { counts: [old, new], .. } => Some(format!(
                "The runs differ in length ({} iterations, then {}), so GPU time is compared per \
                 iteration. Their number, and added work outside the loop, are not judged.",
                count(old),
                count(new)
            )),
            Self::Unlike { factor } => Some(format!(
                "Totals are not compared: the new run repeats its work {} times as often, and the \
                 runs have no loop in common.",
                quantity(factor, Unit::Number)
            )),
        }
    }
}

/// What speaks for two loops being the same work, divided otherwise.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Regrouping {
    /// Nothing: runs that were cut to a time compute for equally long anyway.
    RuledOut,
    /// It takes loops that compute for equally long.
    Possible,
    /// Both runs are whole, and most of the loop's kernels have a new shape or are gone.
    Likely,
}

impl Regrouping {
    pub fn of(pairs: &[Pair<'_>], sides: &[Side; 2]) -> Self {
        let in_loop = || pairs.iter().filter(|pair| pair.durations()[0].in_iteration > 0.0);
        let are_most = |test: fn(Option<Match>) -> bool| {
            in_loop().filter(|pair| test(pair.matched)).count() * 2 > in_loop().count()
        };
        match sides.iter().any(|side| side.is_cut) {
            true if !are_most(|it| it == Some(Match::Name)) => Self::RuledOut,
            false if are_most(|it| it != Some(Match::Shape)) => Self::Likely,
            _ => Self::Possible,
        }
    }
}

/// The median, over the work that is in both loops, of how many times as many iterations its
/// launches would fill.
fn factor_of_loop(pairs: &[Pair<'_>]) -> Option<f64> {
    let filled =
        |it: &Durations| (it.in_iteration > 0.0).then(|| it.count() as f64 / it.in_iteration);
    let factor = |pair: &Pair<'_>| {
        let [old, new] = pair.durations();
        let factor = filled(&new)? / filled(&old)?;
        Some(if old.count() == new.count() { 1.0 } else { factor })
    };
    let mut factors: Vec<_> = pairs.iter().filter_map(factor).collect();
    factors.sort_by(f64::total_cmp);
    let (low, high) = (factors.get(factors.len().checked_sub(1)? / 2)?, factors[factors.len() / 2]);
    Some(1.0_f64.clamp(*low, high))
}
