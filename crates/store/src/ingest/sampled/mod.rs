//! A result for each place that ran in a burst of samples, unless passes gave its shape one.
//!
//! The method is in `warplens_attribution`. This gathers the work of each burst for it, from every
//! process of the profile, and stores what it finds.

mod bursts;
mod metrics;
mod results;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rusqlite::{Connection, Result};
use warplens_attribution::{Attribution, Burst, MAX_CLOCK_OFFSET, Owner, Value, Work};
use warplens_causes::{COUNTERS_INCOMPLETE, Finding, GPU_SHARED, Severity};

use self::bursts::Stored;
pub(super) use self::bursts::add_burst;
use self::metrics::{CLOCK, Metrics, Reading};
use crate::loop_places::{LoopPlaces, Place};

/// So much work is held for all bursts together. Those that would need more are left out.
const MAX_WORK: usize = 1 << 20;
/// With values for less of the kernels' time, a finding says so.
const ENOUGH_COVERAGE: f64 = 0.9;
/// An agent writes far fewer.
const MAX_BURSTS: usize = 1 << 16;

/// A place that had a launch in a burst.
#[derive(Default)]
struct Sampled {
    config: i64,
    /// Of the whole run.
    launches: i64,
    first_launches: Vec<i64>,
}

/// The work in and around each burst.
struct Gathered<'a> {
    /// By GPU, and then by start.
    bursts: &'a [Stored],
    /// The process and GPU of each lane.
    lanes: HashMap<i64, (i64, Option<i64>)>,
    /// `None` for a burst that there was no room for.
    work: Vec<Option<Vec<Work>>>,
    held: usize,
}

impl Gathered<'_> {
    /// `owner` is asked only for work of the process that sampled it.
    fn add(&mut self, lane: i64, start: i64, duration: i64, mut owner: impl FnMut() -> Owner) {
        let Some(&(process, Some(device))) = self.lanes.get(&lane) else { return };
        let (end, reach) = (start.saturating_add(duration), MAX_CLOCK_OFFSET as i64);
        let first = self
            .bursts
            .partition_point(|it| (it.device, it.stop.saturating_add(reach)) < (device, start));
        for (burst, work) in self.bursts[first..].iter().zip(&mut self.work[first..]) {
            if burst.device != device || burst.start.saturating_sub(reach) > end {
                break;
            }
            if self.held >= MAX_WORK {
                *work = None;
            }
            let Some(work) = work else { continue };
            let owner = if process == burst.process { owner() } else { Owner::Foreign };
            work.push(Work { start: burst.offset(start), end: burst.offset(end), owner });
            self.held += 1;
        }
    }

    fn add_transfers(&mut self, db: &Connection) -> Result<()> {
        let sql =
            "SELECT lane, start, duration, direction LIKE '%host%' OR direction = 'peer_to_peer'
            FROM _memory CROSS JOIN _routes r ON r.id = route WHERE kind IN ('copy', 'memset')";
        let mut statement = db.prepare(sql)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let (lane, start, duration, leaves_gpu): (_, _, _, Option<bool>) = row.try_into()?;
            let owner = if leaves_gpu == Some(true) { Owner::HostCopy } else { Owner::DeviceCopy };
            self.add(lane, start, duration, || owner);
        }
        Ok(())
    }
}

pub(super) fn resolve(db: &Connection) -> Result<Vec<Finding>> {
    let mut bursts = Stored::all(db)?;
    if bursts.is_empty() {
        return Ok(Vec::new());
    }
    bursts.truncate(MAX_BURSTS);
    let mut lanes = db.prepare("SELECT id, process, device FROM _lanes")?;
    let lanes = lanes.query_map([], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))))?;
    let (lanes, work) = (lanes.collect::<Result<_>>()?, vec![Some(Vec::new()); bursts.len()]);
    let mut gathered = Gathered { bursts: &bursts, lanes, work, held: 0 };
    gathered.add_transfers(db)?;

    let loops = LoopPlaces::find(db)?;
    let (mut numbers, mut places) = (HashMap::<Place, usize>::default(), Vec::<Sampled>::new());
    loops.each(db, |launch| {
        gathered.add(launch.lane, launch.start, launch.duration, || {
            if launch.perturbed {
                return Owner::Perturbed;
            }
            let place = *numbers.entry(launch.place).or_insert_with(|| {
                places.push(Sampled { config: launch.config, ..Sampled::default() });
                places.len() - 1
            });
            Owner::Launch { place: place as u64, id: launch.id }
        });
    })?;

    let samplers: HashSet<_> = bursts.iter().map(|it| (it.process, Some(it.device))).collect();
    let mut times = HashMap::<i64, f64>::default();
    loops.each(db, |launch| {
        if let Some(place) = numbers.get(&launch.place).map(|&number| &mut places[number]) {
            place.launches += 1;
            place.first_launches.extend((place.launches <= 2).then_some(launch.id));
        }
        if gathered.lanes.get(&launch.lane).is_some_and(|it| samplers.contains(it)) {
            *times.entry(launch.config).or_default() += launch.duration as f64;
        }
    })?;

    let mut by_gpu = BTreeMap::<_, Vec<_>>::new();
    for (burst, work) in bursts.iter().zip(gathered.work) {
        let key = (burst.process, burst.device, &burst.metrics);
        by_gpu.entry(key).or_default().extend(work.map(|work| (burst, work)));
    }
    let mut outcome = Outcome { counted: counted_shapes(db)?, ..Outcome::default() };
    for ((process, _, names), bursts) in by_gpu {
        if let Some(metrics) = Metrics::among(names) {
            outcome.attribute(db, process, &metrics, bursts, &places)?;
        }
    }
    Ok(outcome.findings(&bursts, &times))
}

/// The processes and launch shapes to which passes gave values.
fn counted_shapes(db: &Connection) -> Result<HashSet<(i64, i64)>> {
    let sql = "SELECT r.process, k.config FROM _results r CROSS JOIN _launches k ON k.id = r.launch
        WHERE NOT r.whole_graph
            AND EXISTS (SELECT 1 FROM _values v WHERE v.result = r.id AND v.value NOT NULL)";
    db.prepare(sql)?.query_map([], |row| row.try_into())?.collect()
}

#[derive(Default)]
struct Outcome {
    counted: HashSet<(i64, i64)>,
    /// The launch shapes that have values.
    covered: HashSet<i64>,
    shared_bursts: usize,
    /// How many results lack values for each reason.
    reasons: BTreeMap<&'static str, usize>,
}

impl Outcome {
    fn attribute(
        &mut self,
        db: &Connection,
        process: i64,
        metrics: &Metrics,
        bursts: Vec<(&Stored, Vec<Work>)>,
        places: &[Sampled],
    ) -> Result<()> {
        let mut attribution = Attribution::new(Metrics::in_sms(), Metrics::peak_rates());
        let mut clocks = Vec::new();
        for (burst, work) in bursts {
            let (samples, clock) = burst.samples(db, metrics)?;
            clocks.extend(clock);
            self.shared_bursts += usize::from(attribution.add(Burst { samples, work }));
        }
        clocks.sort_by(f64::total_cmp);
        let clock = clocks.get(clocks.len() / 2).map(|&mean| {
            let uncertainty = clocks.iter().map(|it| (it - mean).abs()).fold(0.0, f64::max);
            Value { mean, uncertainty }
        });
        for (number, estimate) in attribution.finish() {
            let place = &places[number as usize];
            if self.counted.contains(&(process, place.config)) {
                continue;
            }
            let mut readings = metrics.readings(&estimate, results::warps(db, place.config)?);
            let reason = results::reason(&estimate, &readings);
            if readings.iter().any(|it| it.value.is_some()) {
                self.covered.insert(place.config);
                let reading = |it| Reading { name: CLOCK.into(), unit: "cycle/s", value: Some(it) };
                readings.extend(clock.map(reading));
                readings.extend(results::flop(db, &estimate, place, &readings)?);
            }
            if let Some(reason) = reason {
                *self.reasons.entry(reason).or_default() += 1;
            }
            results::add(db, process, &estimate, place, &readings, reason)?;
        }
        Ok(())
    }

    /// `times` is the GPU time of each launch shape.
    fn findings(&self, bursts: &[Stored], times: &HashMap<i64, f64>) -> Vec<Finding> {
        let mut findings = Vec::new();
        if self.shared_bursts > 0 {
            let mut finding = GPU_SHARED.finding().evidence(format!(
                "{} of {} bursts of samples had work that is not this process's, or was not traced",
                self.shared_bursts,
                bursts.len()
            ));
            finding.message =
                "Other work ran on the GPU. Launches that it may have touched give no counters."
                    .into();
            let is_spoilt = self.reasons.contains_key(results::FOREIGN_WORK);
            findings.push(if is_spoilt { finding.severity(Severity::Warning) } else { finding });
        }
        let covered = times.iter().filter(|it| self.covered.contains(it.0)).map(|it| it.1);
        let share = covered.fold(0.0, |sum, time| sum + time) / times.values().sum::<f64>();
        // Beside passes, the agent has named what they left out.
        if share < ENOUGH_COVERAGE && self.counted.is_empty() {
            let sampled: f64 = bursts.iter().map(|it| it.offset(it.stop)).sum();
            let mut finding = COUNTERS_INCOMPLETE.finding().evidence(format!(
                "{:.1} ms of samples gave values for {:.0}% of the kernels' time",
                sampled / 1e6,
                (share * 100.0).floor()
            ));
            for (reason, count) in &self.reasons {
                finding = finding.evidence(format!("results that lack values, {reason}: {count}"));
            }
            finding.message = "Some kernels ran in no burst of samples, or could not be told from \
                               other work, so they have no counters."
                .into();
            finding.fix = vec![
                "Give `--set quick` a longer loop: a burst comes about once a second.".into(),
                "For a kernel that runs once, or only beside others, use `--set full -k NAME`."
                    .into(),
            ];
            findings.push(finding);
        }
        findings
    }
}
