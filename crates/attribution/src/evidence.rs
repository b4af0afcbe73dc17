//! Which launches ran in each sample, and for how long.

use std::collections::HashMap;
use std::ops::Range;

use crate::{Amounts, METRICS, Owner, Sample, Spans, Work, fit, overlap};

/// A kernel starts and drains at other rates than it runs, so it has a head, a body and a tail.
pub(crate) const PHASES: usize = 3;
pub(crate) const BODY: usize = 1;
const EDGE: f64 = 2_000.0;
/// What is left of the clocks' offset can put activity this far outside a launch. That time counts
/// for little, so it matters only where nothing else ran.
const SPILL: f64 = 600.0;
const SPILL_WEIGHT: f64 = 0.03;

/// More launches of a place than this would tell little more.
const ENOUGH_LAUNCHES: u32 = 64;
/// Past this many terms, a few launches of a place have to do, and past twice as many none is taken.
const MAX_TERMS: usize = 300_000;
const FEW_LAUNCHES: u32 = 4;
/// A launch is coarsely sampled if its samples are longer than the first, and it has fewer than the second.
const FINE_INTERVAL: f64 = 3_000.0;
const FEWEST_SAMPLES: f64 = 8.0;
/// No GPU runs more at once.
const MAX_AT_ONCE: usize = 256;
/// The traffic of an idle GPU is known from this many samples.
const MIN_IDLE_SAMPLES: usize = 32;

/// The places that are none of the caller's.
pub(crate) const HOST_COPIES: usize = 0;
const DEVICE_COPIES: usize = 1;
pub(crate) const SPOILT: usize = 2;

pub(crate) struct Evidence {
    pub in_sms: [bool; METRICS],
    pub places: Vec<Place>,
    indices: HashMap<u64, usize>,
    pub launches: Vec<Launch>,
    pub rows: Vec<Row>,
    pub terms: Vec<Term>,
    /// The peak rate of each metric, or else the highest in any sample.
    pub top_rates: Amounts,
}

#[derive(Clone, Default)]
pub(crate) struct Place {
    /// The caller's number for it.
    pub key: Option<u64>,
    /// How many finely and coarsely sampled launches it has. A burst for long kernels holds many
    /// iterations, whose short kernels must leave room for those of a finer one.
    wanted: [u32; 2],
    /// The id and duration of a launch that foreign work touched.
    pub spoilt: Option<(i64, f64)>,
}

/// Some work in one burst.
pub(crate) struct Launch {
    pub place: usize,
    /// `None` if it is here only as the neighbour of another.
    pub id: Option<i64>,
    pub duration: f64,
    /// How much of that has samples, and how much of those it shared with work that ran beside it.
    pub seen: f64,
    pub overlapped: f64,
    pub is_coarse: bool,
}

/// One sample, or several in a row in which the same phases of the same launches ran.
pub(crate) struct Row {
    pub amounts: Amounts,
    /// Those of one launch are together.
    pub terms: Range<usize>,
    /// Whether its launches ran side by side, rather than one after another.
    pub is_overlap: bool,
}

/// The time that one phase of a launch spent in a row.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub launch: usize,
    /// Its place times [`PHASES`], plus its phase.
    pub rate: usize,
    pub time: f64,
}

/// Work that is near the sample at hand, with its index of `launches` once it has one.
struct Running<'a> {
    work: &'a Work,
    place: usize,
    id: Option<i64>,
    is_coarse: bool,
    launch: Option<usize>,
}

impl Evidence {
    pub fn new(in_sms: [bool; METRICS], peak_rates: Amounts) -> Self {
        Self {
            in_sms,
            places: vec![Place::default(); SPOILT + 1],
            indices: HashMap::new(),
            launches: Vec::new(),
            rows: Vec::new(),
            terms: Vec::new(),
            top_rates: peak_rates,
        }
    }

    /// `work` is in order of start.
    pub fn add(&mut self, samples: &[Sample], work: &[Work], foreign: &Spans) {
        let idle_rates = self.idle_rates(samples, work);
        let mut coming = work.iter().filter(|it| it.owner != Owner::Foreign).peekable();
        let mut running = Vec::<Running<'_>>::new();
        for sample in samples {
            running.retain(|it| it.work.end + SPILL > sample.start);
            while let Some(work) = coming.next_if(|it| it.start - SPILL < sample.end) {
                if work.end + SPILL > sample.start {
                    running.extend(self.admit(work, sample, foreign));
                }
            }
            let at_once = running.iter().filter(|it| it.work.end > sample.end).count();
            if at_once > MAX_AT_ONCE || self.terms.len() > 2 * MAX_TERMS {
                return;
            }
            if running.iter().any(|it| it.id.is_some()) && !foreign.touch(sample.start, sample.end)
            {
                self.add_row(sample, &idle_rates, &mut running);
            }
        }
    }

    /// The median traffic while nothing runs, which is a display's or that of sampling itself.
    fn idle_rates(&self, samples: &[Sample], work: &[Work]) -> Amounts {
        let busy = Spans::of(work);
        let is_idle = |it: &&Sample| !busy.touch(it.start - EDGE, it.end + EDGE);
        let idle: Vec<_> = samples.iter().filter(is_idle).collect();
        std::array::from_fn(|metric| {
            if self.in_sms[metric] || idle.len() < MIN_IDLE_SAMPLES {
                return 0.0;
            }
            let mut rates: Vec<_> =
                idle.iter().map(|it| it.amounts[metric] / (it.end - it.start)).collect();
            *rates.select_nth_unstable_by(idle.len() / 2, f64::total_cmp).1
        })
    }

    fn admit<'a>(
        &mut self,
        work: &'a Work,
        first: &Sample,
        foreign: &Spans,
    ) -> Option<Running<'a>> {
        let is_coarse =
            first.end - first.start > FINE_INTERVAL.max((work.end - work.start) / FEWEST_SAMPLES);
        let running = |place, id| Some(Running { work, place, id, is_coarse, launch: None });
        let (key, id) = match work.owner {
            Owner::Launch { place, id } => (place, id),
            Owner::HostCopy => return running(HOST_COPIES, None),
            Owner::DeviceCopy => return running(DEVICE_COPIES, None),
            Owner::Perturbed => return running(SPOILT, None),
            Owner::Foreign => return None,
        };
        let index = *self.indices.entry(key).or_insert_with(|| {
            self.places.push(Place { key: Some(key), ..Place::default() });
            self.places.len() - 1
        });
        let place = &mut self.places[index];
        if foreign.touch(work.start, work.end) {
            place.spoilt.get_or_insert((id, work.end - work.start));
            return running(SPOILT, None);
        }
        let enough = if self.terms.len() < MAX_TERMS { ENOUGH_LAUNCHES } else { FEW_LAUNCHES };
        let wanted = &mut place.wanted[usize::from(is_coarse)];
        let is_wanted = *wanted < enough;
        *wanted += u32::from(is_wanted);
        running(index, is_wanted.then_some(id))
    }

    fn add_row(&mut self, sample: &Sample, idle_rates: &Amounts, running: &mut [Running<'_>]) {
        let (span, length) = ((sample.start, sample.end), sample.end - sample.start);
        let time_of = |it: &Running<'_>| overlap((it.work.start, it.work.end), span);
        let together = Spans::of(running.iter().map(|it| it.work));
        let busy: f64 = together.0.iter().map(|&it| overlap(it, span)).sum();
        let is_overlap = running.iter().map(time_of).sum::<f64>() - busy > length / 4.0;

        let first = self.terms.len();
        for each in running {
            let Running { work: &Work { start, end, .. }, place, id, is_coarse, .. } = *each;
            let launch = *each.launch.get_or_insert_with(|| {
                let duration = end - start;
                self.launches.push(Launch {
                    place,
                    id,
                    duration,
                    seen: 0.0,
                    overlapped: 0.0,
                    is_coarse,
                });
                self.launches.len() - 1
            });
            self.launches[launch].seen += time_of(each);
            self.launches[launch].overlapped += if is_overlap { time_of(each) } else { 0.0 };

            let edge = EDGE.min((end - start) / 3.0);
            let spilt = |from: f64| overlap((from, from + SPILL), span) * SPILL_WEIGHT;
            let times = [
                overlap((start, start + edge), span) + spilt(start - SPILL),
                overlap((start + edge, end - edge), span),
                overlap((end - edge, end), span) + spilt(end),
            ];
            for (phase, time) in times.into_iter().enumerate().filter(|it| it.1 > 0.0) {
                self.terms.push(Term { launch, rate: place * PHASES + phase, time });
            }
        }

        let amounts = std::array::from_fn(|metric| {
            let amount = (sample.amounts[metric] - idle_rates[metric] * length).max(0.0);
            self.top_rates[metric] = self.top_rates[metric].max(amount / length);
            amount
        });
        self.push(Row { amounts, terms: first..self.terms.len(), is_overlap });
    }

    /// Joins a row to the one before it if they are alike, so rows grow with launches, not time.
    fn push(&mut self, row: Row) {
        let (earlier, new) = self.terms.split_at_mut(row.terms.start);
        let key = |term: &Term| (term.launch, term.rate);
        match self.rows.last_mut() {
            Some(last)
                if last.is_overlap == row.is_overlap
                    && earlier[last.terms.clone()].iter().map(key).eq(new.iter().map(key)) =>
            {
                for (sum, term) in earlier[last.terms.clone()].iter_mut().zip(new) {
                    sum.time += term.time;
                }
                fit::add(&mut last.amounts, &row.amounts, 1.0);
                self.terms.truncate(row.terms.start);
            }
            _ => self.rows.push(row),
        }
    }
}
