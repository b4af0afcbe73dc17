//! The mean launch of each place, and how far off it may be.
//!
//! An uncertainty has these parts:
//!
//! - how far fits from other starts disagree, which is what the evidence leaves open;
//! - a share of what was divided with neighbours, since no rate is really steady;
//! - beside other work, the whole range that the samples allow;
//! - the scatter of the launches;
//! - what was not sampled of a launch that is longer than a burst;
//! - the accuracy of the counters themselves.

use std::collections::BTreeMap;

use crate::evidence::{BODY, Evidence, HOST_COPIES, Launch, PHASES, Row, SPOILT};
use crate::fit::{Fit, add};
use crate::{Amounts, Estimate, METRICS, Reason, Value};

const OTHER_FITS: u32 = 6;
const DIVISION_ERROR: f64 = 0.2;
/// Of what is at stake in one launch. More launches meet the samples in more ways.
const STAKE_ERROR: f64 = 0.2;
const COUNTER_ERROR: f64 = 0.03;
/// Parts of several launches may all be of the same stretch of them.
const LEAST_PARTIAL_ERROR: f64 = 0.25;

/// A place's rate alone is known from this much time, and then holds to within this factor.
const MIN_TIME_ALONE: f64 = 4_000.0;
const RATE_MARGIN: f64 = 1.1;

/// A value is withheld if its uncertainty is more than this share of it, unless the uncertainty
/// is also within that share of the top rate. "Next to nothing" is worth knowing.
const MAX_ERROR: f64 = 0.5;
const NEGLIGIBLE: f64 = 0.03;

const NONE: Amounts = [0.0; METRICS];

/// How good a witness of its place a launch is. Only the best kind is used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Quality {
    Partial,
    Overlapped,
    /// Alone, but in samples that are too long for it.
    Coarse,
    Alone,
}

impl Launch {
    fn quality(&self) -> Quality {
        if self.seen < self.duration * 0.999 {
            Quality::Partial
        } else if self.overlapped > self.duration * 0.05 {
            Quality::Overlapped
        } else if self.is_coarse {
            Quality::Coarse
        } else {
            Quality::Alone
        }
    }
}

/// What the rows give one launch.
#[derive(Clone, Default)]
struct Share {
    amounts: Amounts,
    /// The geometric mean of its own part and its neighbours', in the rows that they share.
    divided: Amounts,
    /// The same if they were divided by time, since a fit can give a launch nothing and be wrong.
    at_stake: Amounts,
    /// How far off it can be in the rows that it shares with work beside it.
    overlap_error: Amounts,
}

pub(crate) fn all(evidence: &Evidence) -> BTreeMap<u64, Estimate> {
    let witnesses = witnesses(evidence);
    let shares = shares(evidence, &Fit::new(evidence, 0));
    let disagreements = disagreements(evidence, &witnesses, &shares);
    let mut estimates = BTreeMap::new();
    for (index, place) in evidence.places.iter().enumerate() {
        let launches: Vec<_> =
            witnesses[index].iter().map(|&it| (&evidence.launches[it], &shares[it])).collect();
        let estimate = if launches.is_empty() {
            place.spoilt.map(|(id, mean)| Estimate {
                launches: vec![id],
                duration: Value { mean, uncertainty: 0.0 },
                amounts: [None; METRICS],
                reason: Some(Reason::ForeignWork),
            })
        } else {
            Some(estimate(&launches, &disagreements[index], &evidence.top_rates))
        };
        estimates.extend(place.key.zip(estimate));
    }
    estimates
}

/// The launches that speak for each place.
fn witnesses(evidence: &Evidence) -> Vec<Vec<usize>> {
    let mut best = vec![(Quality::Partial, Vec::new()); evidence.places.len()];
    for (index, launch) in evidence.launches.iter().enumerate() {
        let (quality, launches) = &mut best[launch.place];
        if launch.id.is_none() || launch.seen == 0.0 || launch.quality() < *quality {
            continue;
        }
        if launch.quality() > *quality {
            *quality = launch.quality();
            launches.clear();
        }
        launches.push(index);
    }
    best.into_iter().map(|(_, launches)| launches).collect()
}

fn shares(evidence: &Evidence, fit: &Fit<'_>) -> Vec<Share> {
    let ceilings = ceilings(evidence, fit);
    let mut shares = vec![Share::default(); evidence.launches.len()];
    for row in &evidence.rows {
        let parts = parts(fit, row);
        let time: f64 = parts.iter().map(|it| it.time).sum();
        let ceiling = |part: &Part, metric: usize| {
            let rate = ceilings[evidence.launches[part.launch].place][metric];
            (rate * part.time).min(row.amounts[metric])
        };
        for (metric, &whole) in row.amounts.iter().enumerate() {
            let all: f64 = parts.iter().map(|it| ceiling(it, metric)).sum();
            // What is above all ceilings could be anyone's.
            let surplus = (whole - all).max(0.0);
            for part in &parts {
                let (share, mut amount) = (&mut shares[part.launch], part.amounts[metric]);
                if row.is_overlap {
                    let least = (whole - all - surplus + ceiling(part, metric)).max(0.0);
                    let most = ceiling(part, metric) + surplus;
                    amount = amount.max(least).min(most);
                    share.overlap_error[metric] += (amount - least).max(most - amount);
                } else {
                    let by_time = (part.time * (time - part.time)).max(0.0).sqrt() / time;
                    share.divided[metric] += (amount * (whole - amount)).max(0.0).sqrt();
                    share.at_stake[metric] += whole * by_time;
                }
                share.amounts[metric] += amount;
            }
        }
    }
    shares
}

/// One launch's part of a row.
struct Part {
    launch: usize,
    time: f64,
    amounts: Amounts,
}

fn parts(fit: &Fit<'_>, row: &Row) -> Vec<Part> {
    let mut parts = Vec::<Part>::new();
    fit.divide(row, |term, amounts| match parts.last_mut() {
        Some(last) if last.launch == term.launch => {
            last.time += term.time;
            add(&mut last.amounts, amounts, 1.0);
        }
        _ => parts.push(Part { launch: term.launch, time: term.time, amounts: *amounts }),
    });
    parts
}

/// The highest rates that each place can have beside other work: those that it has alone. Kernels
/// slow each other by amounts that no fit can know, but they do not speed each other up.
fn ceilings(evidence: &Evidence, fit: &Fit<'_>) -> Vec<Amounts> {
    let mut alone = vec![(NONE, 0.0); evidence.places.len()];
    for row in evidence.rows.iter().filter(|it| !it.is_overlap) {
        fit.divide(row, |term, part| {
            if term.rate % PHASES == BODY {
                let (amounts, time) = &mut alone[term.rate / PHASES];
                add(amounts, part, 1.0);
                *time += term.time;
            }
        });
    }
    let of_place = |(place, (amounts, time)): (usize, (Amounts, f64))| {
        std::array::from_fn(|metric| match place {
            HOST_COPIES if evidence.in_sms[metric] => 0.0,
            _ if place <= SPOILT || time < MIN_TIME_ALONE => f64::INFINITY,
            _ => amounts[metric] / time * RATE_MARGIN,
        })
    };
    alone.into_iter().enumerate().map(of_place).collect()
}

/// How far the sum of each place's witnesses moves, at most, when the fit starts elsewhere.
fn disagreements(evidence: &Evidence, witnesses: &[Vec<usize>], first: &[Share]) -> Vec<Amounts> {
    let mut most = vec![NONE; witnesses.len()];
    for number in 1..=OTHER_FITS {
        let other = shares(evidence, &Fit::new(evidence, number));
        for (most, launches) in most.iter_mut().zip(witnesses) {
            for (metric, most) in most.iter_mut().enumerate() {
                let moved = |&it: &usize| other[it].amounts[metric] - first[it].amounts[metric];
                *most = most.max(launches.iter().map(moved).sum::<f64>().abs());
            }
        }
    }
    most
}

fn estimate(
    launches: &[(&Launch, &Share)],
    disagreement: &Amounts,
    top_rates: &Amounts,
) -> Estimate {
    let quality = launches[0].0.quality();
    let duration = mean_of(launches.iter().map(|(launch, _)| launch.duration));
    let seen: f64 = launches.iter().map(|(launch, _)| launch.seen).sum();
    // From a sum over all that was seen to one whole launch.
    let scale = duration.mean / seen;
    let unseen = match quality {
        Quality::Partial => (scale - 1.0).max(LEAST_PARTIAL_ERROR),
        _ => 0.0,
    };
    let value = |metric: usize| {
        let sum = |part: fn(&Share) -> &Amounts| {
            launches.iter().map(|(_, share)| part(share)[metric]).sum::<f64>() * scale
        };
        let mean = sum(|it| &it.amounts);
        let each = launches.iter().map(|(it, share)| share.amounts[metric] * it.duration / it.seen);
        let errors = [
            disagreement[metric] * scale
                + sum(|it| &it.divided) * DIVISION_ERROR
                + sum(|it| &it.at_stake) * STAKE_ERROR / (launches.len() as f64).sqrt(),
            sum(|it| &it.overlap_error),
            mean_of(each).uncertainty,
            mean * unseen,
            mean * COUNTER_ERROR,
        ];
        let uncertainty = errors.into_iter().fold(0.0, f64::hypot);
        let allowed = (mean * MAX_ERROR).max(top_rates[metric] * duration.mean * NEGLIGIBLE);
        (uncertainty <= allowed && unseen <= MAX_ERROR).then_some(Value { mean, uncertainty })
    };
    let amounts: [_; METRICS] = std::array::from_fn(value);
    let reason = amounts.contains(&None).then_some(match quality {
        Quality::Partial => Reason::PartlySampled,
        Quality::Overlapped => Reason::Overlap,
        Quality::Coarse | Quality::Alone => Reason::TooShort,
    });
    let launches = launches.iter().filter_map(|(launch, _)| launch.id).collect();
    Estimate { launches, duration, amounts, reason }
}

/// A mean, with about the 95% interval of Student's t. One value alone shows no scatter.
fn mean_of(values: impl ExactSizeIterator<Item = f64> + Clone) -> Value {
    let count = values.len() as f64;
    let mean = values.clone().sum::<f64>() / count;
    let freedom = (count - 1.0).max(1.0);
    let variance = values.map(|it| (it - mean).powi(2)).sum::<f64>() / freedom;
    Value { mean, uncertainty: (2.0 + 2.5 / freedom) * (variance / count).sqrt() }
}
