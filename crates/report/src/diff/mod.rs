//! What changed between two profiles, judged against the spread of their launches.
//!
//! ```no_run
//! use warplens_report::diff::{Diff, DiffFormat, Outcome};
//! use warplens_report::{Filter, Output};
//! use warplens_store::Profile;
//!
//! let (old, new) = (Profile::open("old.wlens")?, Profile::open("new.wlens")?);
//! let diff = Diff::of(&old, &new, &Filter::default(), Some(5.0))?;
//! diff.write(DiffFormat::Markdown, Output::default(), &mut std::io::stdout())?;
//! assert_eq!(diff.outcome(), Some(Outcome::Passed));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod clocks;
mod counters;
mod durations;
mod figures;
mod iterations;
mod length;
mod matching;
mod owners;
mod print;
mod row;
mod side;
mod unjudged;

use warplens_store::Profile;
use warplens_store::read::ScanError;

use self::figures::Explanation;
use self::length::{Length, Regrouping};
use self::row::{Kind, Row, Verdict};
use self::side::Side;
use self::unjudged::Unjudged;
use crate::counters::named::NamedMetrics;
use crate::{Error, Filter};

/// Two runs never agree more closely than this share.
const LEAST_NOISE: f64 = 0.01;
/// Work that waits for the host or for another GPU differs by this share of the longer time.
const PACED_NOISE: f64 = 0.5;
/// A change must be this many standard errors.
const ERRORS: f64 = 3.0;
/// It takes this many kernels to show that a whole run is longer or shorter.
const MIN_ALIKE: usize = 5;

/// How a comparison is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum DiffFormat {
    /// What changed, for people
    #[default]
    Table,
    /// Every comparison, with a header line
    Csv,
    /// Every comparison, with named fields
    Json,
    /// What changed, for a pull request
    Markdown,
}

/// Reads a limit such as `5%` or `5`, as a percentage.
pub fn parse_percent(text: &str) -> Result<f64, String> {
    let number = text.trim().strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
    let percent = number.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.ok_or_else(|| "give a percentage of 0 or more, such as 5%".to_owned())
}

/// What `--fail-over` makes of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing is slower than the limit allows.
    Passed,
    /// Something is.
    Failed,
    /// A run is incomplete, kernels that could matter have no time, or the runs differ in length
    /// and have no loop in common.
    NotJudged,
}

/// A comparison of two profiles.
pub struct Diff {
    files: [String; 2],
    limit: Option<f64>,
    /// The total, the iteration, kernels and memory operations by how much time changed, owners
    /// and counters.
    rows: Vec<Row>,
    /// Why measured kernels changed.
    explanations: Vec<Explanation>,
    /// The counters that people are shown.
    named: NamedMetrics,
    length: Length,
    unjudged: Unjudged,
    notes: Vec<String>,
}

impl Diff {
    /// Compares what `filter` keeps of each. A time that grew by over `limit` percent, and by more
    /// than its noise, is a regression.
    pub fn of(
        old: &Profile,
        new: &Profile,
        filter: &Filter,
        limit: Option<f64>,
    ) -> Result<Self, Error> {
        let name = |profile: &Profile| profile.path().display().to_string();
        let mut notes = Vec::new();
        let mut read = |profile| match Side::read(profile, filter) {
            Err(ScanError::NoMatch(reason)) => {
                notes.push(format!("{}: {reason}", name(profile)));
                Ok(Side::default())
            }
            other => other.map_err(|error| Error::reading(profile, error)),
        };
        let mut sides = [read(old)?, read(new)?];
        if notes.len() == sides.len() {
            return Err(Error::NoMatch(notes.join("\n")));
        }
        let missing = [sides[0].lacks_beside(&sides[1]), sides[1].lacks_beside(&sides[0])];
        for ((side, missing), profile) in sides.iter_mut().zip(missing).zip([old, new]) {
            side.lacks.extend(missing.filter(|it| !side.lacks.contains(it)));
            if !side.lacks.is_empty() {
                notes.push(format!("{} is incomplete: {}.", name(profile), side.lacks.join("; ")));
            }
        }
        let [before, after] = sides.each_ref().map(|side| side.gpus.join(", "));
        if before != after && !before.is_empty() && !after.is_empty() {
            notes.push(format!("The GPUs differ: {before}, then {after}."));
        }

        let pairs = matching::pairs(&sides);
        let is_light = sides.iter().any(|side| side.is_light);
        let is_sampled = sides.iter().any(|side| side.is_sampled);
        // The counts of such runs tell only how much of them was seen.
        let length = if is_light || is_sampled { Length::Same } else { Length::of(&pairs, &sides) };
        notes.extend(length.note());
        let mut rows: Vec<_> =
            pairs.iter().map(|pair| Row::of_times(pair, length, limit)).collect();
        let mut total = Row::of_total(&pairs, length, limit);
        let unjudged = Unjudged::of(&pairs, &sides);
        // Missing work would pass for a gain in the new run, and for a loss in the old.
        let [old_lacks, new_lacks] = unjudged.incomplete;
        if new_lacks && total.verdict != Verdict::Higher
            || old_lacks && total.verdict != Verdict::Lower
        {
            (total.verdict, total.is_regression) = (Verdict::NotCompared, false);
        }
        if limit.is_some() && total.values.contains(&None) {
            let reason = "`--fail-over` has no times to judge: a profile has no GPU work here, or \
                          counters perturbed all of it";
            return Err(Error::NoMatch(
                [reason.to_owned()].into_iter().chain(notes).collect::<Vec<_>>().join("\n"),
            ));
        }
        if is_sampled {
            (total.verdict, total.is_regression) = (Verdict::NotCompared, false);
            notes.push("`--module` keeps only what was observed, so totals and counts are not those of the runs.".to_owned());
        }
        let counters: Vec<_> =
            pairs.iter().zip(&rows).flat_map(|(pair, row)| counters::compare(pair, row)).collect();
        if is_light {
            total = Row::new(Kind::Total, &total.name);
            let weight = |row: &Row| {
                row.value_moved() * row.counts[0].max(row.counts[1]).unwrap_or(0) as f64
            };
            rows.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
            for row in &mut rows {
                row.forget_totals(limit);
            }
            notes.push(
                "A light run sees kernels only in bursts, so their totals and counts are not compared, \
                 and a rare one may be missed."
                    .to_owned(),
            );
        }
        let conditions = sides.each_ref().map(|side| side.conditions.as_slice());
        notes.extend(clocks::notes(conditions, &total, before == after));
        if counters.iter().any(|row| row.verdict == Verdict::NotCompared) {
            notes.push(counters::METHODS_DIFFER.to_owned());
        }
        rows.sort_by(|a, b| b.time_moved(length).total_cmp(&a.time_moved(length)));
        let loops =
            sides.each_ref().map(|it| it.iterations.as_ref().filter(|_| !filter.picks_launches()));
        let regrouping = Regrouping::of(&pairs, &sides);
        let iterations = iterations::compare(loops, regrouping, limit).unwrap_or_else(|note| {
            notes.push(note);
            Vec::new()
        });
        notes.extend(iterations.first().and_then(|median| iterations::waiting_note(loops, median)));
        notes.extend(iterations::burst_note(loops).filter(|_| !iterations.is_empty()));
        // `-k` and `--module` leave no loops to tell apart.
        let is_same_loop = !iterations.is_empty() || filter.picks_launches();
        rows.splice(..0, [total].into_iter().chain(iterations));
        match owners::compare(sides.each_ref().map(|side| &side.owners), is_same_loop, length) {
            Ok(owners) => rows.extend(owners),
            Err(note) => notes.push(note),
        }
        rows.extend(counters);
        let (files, explanations) = ([name(old), name(new)], figures::explain(&pairs));
        let [_, Side { named, .. }] = sides;
        Ok(Self { files, limit, rows, explanations, named, length, unjudged, notes })
    }

    /// The gate's verdict, if there is a limit.
    pub fn outcome(&self) -> Option<Outcome> {
        self.limit?;
        Some(if self.unjudged.incomplete.contains(&true) {
            Outcome::NotJudged
        } else if self.regressions() > 0 {
            Outcome::Failed
        } else if self.unjudged.could_matter(&self.rows[0])
            || matches!(self.length, Length::Unlike { .. })
        {
            Outcome::NotJudged
        } else {
            Outcome::Passed
        })
    }

    /// How many rows are slower than the limit allows.
    pub fn regressions(&self) -> usize {
        self.rows.iter().filter(|row| row.is_regression).count()
    }

    /// Reasons for doubt. The formats for people include them.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}
