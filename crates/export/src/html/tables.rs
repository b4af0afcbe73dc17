//! The page's tables for one profile: the views of `report`, and a few queries.

use std::collections::BTreeMap;
use std::io;

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use warplens_names::is_communication;
use warplens_report::diff::Diff;
use warplens_report::{Filter, View, each_listing, each_row, overview};
use warplens_store::Profile;
use warplens_store::read::{self, Result, ScanError, Selection};

use super::rows::*;
use crate::source::Source;
use crate::timeline::Timeline;

/// Of one view in all files together. A view gives the rows with the most time first.
const VIEW_BYTES: usize = 8 << 20;
const MIN_VIEW_BYTES: usize = 32 << 10;
const ARGUMENT_SETS: usize = 4;
const MAX_VALUE_CHARS: usize = 2000;
const MAX_CHANGES: usize = 2000;

/// One profile. Each table has the name of its view.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Profile"))]
pub(super) struct Tables {
    summary: Summary,
    /// What its times need to be on the timeline.
    offset: i64,
    devices: Rows<Device>,
    phases: Rows<Phase>,
    modules: Rows<Module>,
    kernels: Rows<Kernel>,
    occupancy: Rows<LaunchShape>,
    counters: Rows<CounterResult>,
    hotspots: Rows<HotLine>,
    shapes: Rows<MatrixShape>,
    stacks: Rows<CallingLine>,
    memory: Rows<MemoryOperation>,
    peak: Rows<Holder>,
    api: Rows<ApiFunction>,
    ranges: Rows<NamedRange>,
    gaps: Rows<IdleReason>,
    ranks: Rows<Rank>,
    collectives: Rows<Collectives>,
    source: Rows<Listing>,
    /// By metric.
    units: BTreeMap<String, Text>,
    /// Major and minor, by device.
    capabilities: BTreeMap<i64, (Option<i64>, Option<i64>)>,
    arguments: Vec<Arguments>,
    /// The symbols of the kernels that communicate, which no pass of counters may cover.
    communicating: Vec<String>,
}

/// The rows of a view that there is room for.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Rows<Row> {
    rows: Vec<Row>,
    left_out: usize,
}

/// Those of one launch.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Arguments {
    mangled: String,
    launch: i64,
    /// The position, type and value of each, and the size of what it points into.
    values: Vec<(i64, Text, Text, Option<i64>)>,
}

impl Tables {
    pub fn gather(source: &Source<'_>, timeline: &Timeline<'_>) -> Result<Self> {
        let (profile, filter) = (source.selection().profile, timeline.filter);
        let summary = match unless_nothing_matches(overview(profile, filter))? {
            Some(summary) => typed(summary)?,
            None => Summary { file: source.file.path.display().to_string(), ..Summary::default() },
        };
        let room = (VIEW_BYTES / timeline.files.len()).max(MIN_VIEW_BYTES);
        let views = Views { profile, filter, room };
        let capability = |gpu: read::Device| (gpu.id, (gpu.compute_major, gpu.compute_minor));
        let functions = source.selection().functions.iter();
        let communicating = functions.filter(|it| is_communication(&it.demangled));
        Ok(Self {
            summary,
            offset: source.file.offset,
            devices: views.rows("devices")?,
            phases: views.rows("phases")?,
            modules: views.rows("modules")?,
            kernels: views.rows("kernels")?,
            occupancy: views.rows("occupancy")?,
            counters: views.rows("counters")?,
            hotspots: views.rows("hotspots")?,
            shapes: views.rows("shapes")?,
            stacks: views.rows("stacks")?,
            memory: views.rows("memory")?,
            peak: views.rows("peak")?,
            api: views.rows("api")?,
            ranges: views.rows("ranges")?,
            gaps: views.rows("gaps")?,
            ranks: views.rows("ranks")?,
            collectives: views.rows("collectives")?,
            source: views.fitting(|visit| each_listing(profile, filter, visit))?,
            units: profile.metric_units()?,
            capabilities: profile.devices()?.into_iter().map(capability).collect(),
            arguments: arguments(source.selection())?,
            communicating: communicating.map(|it| it.mangled.clone()).collect(),
        })
    }
}

/// What changed from the first of two runs to the second, if they can be compared.
pub(super) fn comparison(timeline: &Timeline<'_>) -> Result<Option<Comparison>> {
    let [old, new] = &timeline.files[..] else { return Ok(None) };
    let (old, new) = (Profile::open(&old.path)?, Profile::open(&new.path)?);
    let Ok(diff) = Diff::of(&old, &new, timeline.filter, None) else { return Ok(None) };
    let mut comparison: Comparison = typed(diff.overview())?;
    comparison.rows.retain(|row| row.kind != "counter");
    comparison.rows.truncate(MAX_CHANGES);
    Ok(Some(comparison))
}

fn typed<Row: DeserializeOwned>(value: Value) -> Result<Row> {
    Ok(serde_json::from_value(value).map_err(io::Error::from)?)
}

/// A filter that keeps something for the page may still leave one part of it empty.
fn unless_nothing_matches<T>(part: Result<T>) -> Result<Option<T>> {
    match part {
        Err(ScanError::NoMatch(_)) => Ok(None),
        other => Ok(Some(other?)),
    }
}

struct Views<'a> {
    profile: &'a Profile,
    filter: &'a Filter,
    /// The bytes of JSON that each may take.
    room: usize,
}

impl Views<'_> {
    fn rows<Row: DeserializeOwned>(&self, name: &str) -> Result<Rows<Row>> {
        let view = View::named(name).expect("a built-in view");
        self.fitting(|visit| each_row(self.profile, view, self.filter, visit))
    }

    fn fitting<Row: DeserializeOwned>(
        &self,
        each: impl FnOnce(&mut dyn FnMut(Value)) -> Result<()>,
    ) -> Result<Rows<Row>> {
        let (mut rows, mut left_out) = (Vec::new(), 0);
        let (mut room, mut measured) = (self.room, HashSet::default());
        unless_nothing_matches(each(&mut |row| {
            // The roofline has every measured kernel, whatever the room.
            let kernel = row.get("result_id").map(|_| row["mangled"].to_string());
            let is_first_result = kernel.is_some_and(|kernel| measured.insert(kernel));
            room = room.saturating_sub(row.to_string().len());
            if room > 0 || is_first_result {
                rows.push(typed(row));
            } else {
                left_out += 1;
            }
        }))?;
        Ok(Rows { rows: rows.into_iter().collect::<Result<_>>()?, left_out })
    }
}

/// For each kernel, the first few launches whose arguments differ.
fn arguments(selection: &Selection<'_>) -> Result<Vec<Arguments>> {
    let (mut seen, mut found) = (HashMap::<usize, Vec<i64>>::default(), Vec::new());
    if !selection.profile.has_arguments()? {
        return Ok(found);
    }
    let sql = format!(
        "SELECT position, type, substr(value, 1, {MAX_VALUE_CHARS}), allocation_bytes
         FROM arguments WHERE kernel_id = ? ORDER BY 1"
    );
    selection.each_described(|launch, description| {
        let seen = seen.entry(launch.function).or_default();
        if seen.len() < ARGUMENT_SETS && !seen.contains(&description.id) {
            seen.push(description.id);
            let values = selection.profile.collect(&sql, [launch.id], |row| row.try_into())?;
            let mangled = selection.functions[launch.function].mangled.clone();
            found.push(Arguments { mangled, launch: launch.id, values });
        }
        Ok(())
    })?;
    Ok(found)
}
