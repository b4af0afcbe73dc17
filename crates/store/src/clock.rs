//! How far the clocks of several profiles may be apart.
//!
//! Each process reads its host's monotonic and wall clocks together, so on one host their
//! difference shows any step of the wall clock. Between hosts the only witnesses are collectives,
//! which at some moment run on all their ranks at once.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use rusqlite::OptionalExtension;
use warplens_causes::{CLOCKS_ALIGNED, Finding, Severity};
use warplens_names::meets_every_peer;

use crate::read::{self, Filter, Launch, Selection};
use crate::runs::Run;
use crate::{JoinError, Profile};

/// How many of each rank's first collectives are compared.
const COLLECTIVES_COMPARED: usize = 256;
/// Two readings of clocks cannot be much closer than this.
const READING_NS: i64 = 1000;

/// The collectives of one rank: how many there are, and the first of them on the timeline.
#[derive(Default)]
struct Meetings {
    count: usize,
    first: Vec<(i64, i64)>,
}

impl Profile {
    /// What a merged profile says about its clocks, on one line.
    pub fn clock_note(&self) -> rusqlite::Result<Option<String>> {
        let sql = "SELECT evidence FROM findings WHERE cause = ?";
        let seen = self.sql().query_row(sql, [CLOCKS_ALIGNED.name], |row| row.get::<_, String>(0));
        Ok(seen.optional()?.map(|seen| note(seen.lines())))
    }
}

pub(crate) fn note<'a>(evidence: impl Iterator<Item = &'a str>) -> String {
    format!("the files are aligned by wall clock; {}", evidence.collect::<Vec<_>>().join("; "))
}

pub(crate) fn finding(runs: &[Run<'_>]) -> Result<Finding, JoinError> {
    let mut differences: BTreeMap<&str, Vec<i64>> = BTreeMap::new();
    let mut any_unnamed = false;
    for process in runs.iter().flat_map(|run| &run.processes) {
        // An imported trace has only the wall clock, and may not name its host.
        let difference = process.monotonic_ns.map(|it| process.unix_ns.saturating_sub(it));
        any_unnamed |= process.host.is_none();
        differences
            .entry(process.host.as_deref().unwrap_or_default())
            .or_default()
            .extend(difference);
    }
    let spread = |it: &Vec<i64>| Some(it.iter().max()?.saturating_sub(*it.iter().min()?));
    let step = differences.values().filter_map(spread).max();
    let within = time(step.unwrap_or(0).max(READING_NS));
    let mut finding = CLOCKS_ALIGNED.finding().evidence(match differences.len() {
        _ if any_unnamed => "the traces do not name their hosts; NTP usually keeps hosts within a \
                             few milliseconds"
            .to_owned(),
        ..=1 => format!("all ran on one host, so the uncertainty is {within}"),
        _ => format!("within a host, the uncertainty is {within}"),
    });
    if differences.len() > 1 && !any_unnamed {
        let hosts = differences.len();
        finding = finding.evidence(match disagreement(runs)? {
            Some((0, most)) => format!(
                "between the {hosts} hosts, it is at most {}, if the collectives span all ranks",
                time(most)
            ),
            Some((least, most)) => format!(
                "the clocks of the {hosts} hosts are {} to {} apart, if the collectives span all \
                 ranks; times are not corrected for that",
                time(least),
                time(most)
            ),
            None => format!(
                "between the {hosts} hosts, it is unknown, as no collectives tie them; NTP \
                 usually keeps hosts within a few milliseconds"
            ),
        });
    }
    let last_start = runs.iter().max_by_key(|run| run.offset);
    let first_end = runs.iter().filter_map(|run| Some((run.end()?, run))).min_by_key(|it| it.0);
    if let Some((late, (end, early))) = last_start.zip(first_end).filter(|it| it.1.0 < it.0.offset)
    {
        finding = finding.severity(Severity::Warning).evidence(format!(
            "{} ended {} before {} began: they may be from different jobs",
            early.path.display(),
            time(late.offset.saturating_sub(end)),
            late.path.display()
        ));
    }
    Ok(finding)
}

/// The least and the most by which two hosts' clocks can differ, if the collectives tell.
fn disagreement(runs: &[Run<'_>]) -> Result<Option<(i64, i64)>, JoinError> {
    let mut ranks = BTreeMap::new();
    for run in runs {
        let profile = Profile::open(run.path)?;
        add_meetings(&profile, run.offset, &mut ranks).map_err(|error| profile.damaged(error))?;
    }
    Ok(bounds(&ranks))
}

fn add_meetings(
    profile: &Profile,
    offset: i64,
    ranks: &mut BTreeMap<(String, i64), Meetings>,
) -> read::Result<()> {
    let everything = Filter::default();
    let selection = Selection::new(profile, &everything)?;
    let meets: Vec<_> =
        selection.functions.iter().map(|it| meets_every_peer(&it.mangled)).collect();
    let mut found = HashMap::<i64, Meetings>::default();
    if meets.contains(&true) {
        selection.each_launch(|Launch { run, function, .. }| {
            if meets[*function] {
                let span = run.span.shifted(offset);
                found.entry(run.stream.process).or_default().add(span.start, span.duration());
            }
            Ok(())
        })?;
    }
    profile.each("SELECT process_id, host, rank FROM processes WHERE rank IS NOT NULL", |row| {
        let (process, host, rank): (i64, _, _) = row.try_into()?;
        let meetings = ranks.entry((host, rank)).or_default();
        if let Some(own) = found.remove(&process) {
            *meetings = own;
        }
        Ok(())
    })
}

impl Meetings {
    /// Records of several streams come in any order.
    fn add(&mut self, start: i64, duration: i64) {
        self.count += 1;
        let place = self.first.partition_point(|&(other, _)| other <= start);
        self.first.insert(place, (start, start.saturating_add(duration)));
        self.first.truncate(COLLECTIVES_COMPARED);
    }
}

/// Ranks that ran different numbers of collectives, or whose times fit no one shift, tell nothing.
fn bounds(ranks: &BTreeMap<(String, i64), Meetings>) -> Option<(i64, i64)> {
    let ((home, _), reference) = ranks.first_key_value().filter(|(_, it)| it.count > 0)?;
    let mut shifts = BTreeMap::new();
    for ((host, _), meetings) in ranks.iter().filter(|((host, _), _)| host != home) {
        let (low, high) = shifts.entry(host).or_insert((i64::MIN, i64::MAX));
        for (theirs, ours) in reference.first.iter().zip(&meetings.first) {
            *low = theirs.0.saturating_sub(ours.1).max(*low);
            *high = theirs.1.saturating_sub(ours.0).min(*high);
        }
        if meetings.count != reference.count || low > high {
            return None;
        }
    }
    shifts.insert(home, (0, 0));
    let pairs = shifts.iter().flat_map(|(host, &(low, high))| {
        let others = shifts.iter().filter(move |(other, _)| *other != host);
        others.map(move |(_, other)| (low.saturating_sub(other.1), high.saturating_sub(other.0)))
    });
    pairs.reduce(|all, pair| (all.0.max(pair.0), all.1.max(pair.1))).map(|it| (it.0.max(0), it.1))
}

fn time(nanoseconds: i64) -> String {
    format!("{:.1?}", Duration::from_nanos(nanoseconds.unsigned_abs()))
}
