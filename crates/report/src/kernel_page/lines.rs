//! What `--source` adds to a page: a kernel's worst lines, and its opcodes.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;
use warplens_store::Profile;
use warplens_store::read::{Code, CodeLine, CounterResult, Counts, Result, Selection};

use super::Share;
use crate::counters::figures::{percent, ratio};

const WORST_LINES: usize = 5;
const COMMONEST_OPCODES: usize = 16;

/// One line of a kernel's source.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    /// As in `mm.cu:12`.
    pub label: String,
    /// Its file's path.
    pub file: String,
    /// From 1.
    pub line: i64,
    /// What it says, if the file was there.
    pub source: Option<String>,
    /// Its share of the kernel's stall samples.
    pub sample_percent: Option<f64>,
    /// Its share of the kernel's instructions.
    pub executed_percent: Option<f64>,
    /// The commonest reason for its samples.
    pub top_stall: Option<String>,
    /// Its global sectors over the fewest that would do.
    pub sector_ratio: Option<f64>,
    /// Its shared wavefronts over the fewest that would do.
    pub wavefront_ratio: Option<f64>,
    /// Its traffic in local memory.
    pub local_sectors: Option<i64>,
    /// How many of a warp's threads run it, on average.
    pub active_threads: Option<f64>,
}

/// The part of one function's code that a page shows.
#[derive(Clone, Default)]
pub(super) struct Digest {
    pub lines: Vec<Line>,
    pub opcodes: Vec<Share>,
    /// That of the launch which was counted.
    build: Option<Build>,
}

/// What tells the variants of an autotuned kernel apart: registers, shared memory and threads.
type Build = (i64, i64, i64);

/// The digests of each process and mangled name.
pub(super) struct Digests(HashMap<(i64, String), Vec<Digest>>);

impl Digests {
    pub fn read(selection: &Selection<'_>) -> Result<Self> {
        let mut all = HashMap::<_, Vec<_>>::default();
        selection.each_code(|code| {
            let build = code.launch.map(|id| build(selection.profile, id)).transpose()?;
            let digest = Digest { lines: worst_lines(&code), opcodes: opcodes(&code), build };
            all.entry((code.process, code.mangled)).or_default().push(digest);
            Ok(())
        })?;
        Ok(Self(all))
    }

    /// The code that a result's launch ran, if there is just one that it can have been.
    pub fn of(&self, profile: &Profile, result: &CounterResult, mangled: &str) -> Result<Digest> {
        let Some(variants) = self.0.get(&(result.process_id, mangled.to_owned())) else {
            return Ok(Digest::default());
        };
        let own = build(profile, result.kernel_id)?;
        let mut fitting = variants.iter().filter(|it| it.build.is_none_or(|build| build == own));
        Ok(fitting.next().filter(|_| fitting.next().is_none()).cloned().unwrap_or_default())
    }
}

fn build(profile: &Profile, launch: i64) -> rusqlite::Result<Build> {
    let sql = "SELECT registers, CAST(shared_bytes AS INT),
        CAST(block_x * block_y * block_z AS INT) FROM kernels WHERE id = ?";
    profile.sql().prepare_cached(sql)?.query_row([launch], |row| row.try_into())
}

fn real(count: Option<i64>) -> Option<f64> {
    count.map(|count| count as f64)
}

fn opcodes(code: &Code) -> Vec<Share> {
    let all = real(code.total().executed);
    let commonest = code.mix().into_iter().take(COMMONEST_OPCODES);
    Share::ranked(commonest.map(|(opcode, count)| (opcode, percent(real(Some(count)), all))))
}

/// By their samples, and then by the cycles that their instructions and accesses take.
fn worst_lines(code: &Code) -> Vec<Line> {
    let work = |it: &Counts| {
        let parts = [it.executed, it.global_sectors, it.shared_wavefronts, it.local_sectors];
        parts.into_iter().flatten().fold(0, i64::saturating_add)
    };
    let (total, mut lines) = (code.total(), code.lines());
    lines.retain(|it| it.counts.samples > Some(0) || work(&it.counts) > 0);
    lines.sort_by_key(|it| Reverse((it.counts.samples, work(&it.counts))));
    let line = |CodeLine { line, counts, .. }| {
        let line = line?;
        let over = |count, other| ratio(real(count), real(other));
        Some(Line {
            label: line.label(),
            file: line.file.clone(),
            line: line.number,
            source: line.text.clone(),
            sample_percent: percent(real(counts.samples), real(total.samples)),
            executed_percent: percent(real(counts.executed), real(total.executed)),
            top_stall: counts.top_stall().map(|(reason, _)| reason.to_owned()),
            sector_ratio: over(counts.global_sectors, counts.global_sectors_ideal),
            wavefront_ratio: over(counts.shared_wavefronts, counts.shared_wavefronts_ideal),
            local_sectors: counts.local_sectors,
            active_threads: counts.threads_per_warp(),
        })
    };
    lines.into_iter().filter_map(line).take(WORST_LINES).collect()
}
