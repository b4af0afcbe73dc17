//! The one way to read a profile's records.
//!
//! A [`Selection`] applies a [`Filter`] to a profile, and has a method that streams each [`Kind`]
//! of record. Each kind has one module here, which holds its type, the rule by which a filter
//! keeps it, and its events on the timeline. An [`Excerpt`] gives exports all kinds at once: as
//! timeline [`Event`]s, or as rows of the public views.
//!
//! ```no_run
//! use warplens_store::Profile;
//! use warplens_store::read::{Filter, Selection};
//!
//! let (profile, filter) = (Profile::open("train.wlens")?, Filter::default());
//! let selection = Selection::new(&profile, &filter)?;
//! selection.each_launch(|launch| {
//!     println!("{} {:?}", selection.functions[launch.function].name, launch.run.time());
//!     Ok(())
//! })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Other crates may also query the public views, but never name a private table. The views repeat
//! a kernel's names in each of its launches, so these scans are many times faster.

/// Declares a struct, and `from_row`, which reads each field from the column of its name. That is
/// for small tables: a scan of a large one reads by position, which is faster.
macro_rules! row_type {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[allow(missing_docs, reason = "the profile's manual describes the columns")]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl $name {
            fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
                Ok(Self { $($field: row.get(stringify!($field))?,)* })
            }
        }
    };
}

mod allocator;
mod bursts;
mod busy;
mod calls;
mod capture_windows;
mod clients;
mod code;
mod collectives;
mod counters;
mod descriptions;
mod device_states;
mod estimates;
mod excerpt;
mod filter;
mod gpu_work;
mod graph_launches;
mod holds;
mod host_samples;
mod host_stacks;
mod host_tracks;
mod hotspots;
mod id_table;
mod intervals;
mod kinds;
mod lacks;
mod launches;
mod measured;
mod memory;
mod migrations;
mod other_threads;
mod owners;
mod pm_samples;
mod range_sets;
mod ranges;
mod run;
mod sampled;
mod selection;
mod timeline;
mod waits;

use std::io;

use foldhash::HashMap;
use rusqlite::{Params, Row};
pub use warplens_spool::collectives::Op as CollectiveOp;
pub use warplens_spool::host::State as HostState;
pub use warplens_spool::migrations::{MigrationCause, MigrationKind};
pub use warplens_spool::record::{RangeKind, WaitKind};

pub use self::allocator::{AllocatorEvent, Block, BlockEvent};
pub use self::bursts::Burst;
pub use self::busy::Busy;
pub use self::calls::ApiCall;
pub use self::capture_windows::CaptureWindows;
pub use self::code::{Code, CodeLine, Counts, Instruction, SourceLine};
pub use self::collectives::{Collective, Meeting, Member};
pub use self::counters::{CounterResult, CounterValue, DURATION_METRIC, OPERATOR_FLOP_METRIC};
pub use self::descriptions::{Description, Shape};
pub use self::device_states::DeviceState;
pub use self::estimates::Estimator;
pub use self::excerpt::Excerpt;
pub use self::filter::{Filter, Flag, parse_duration};
pub use self::gpu_work::{Execution, GpuStream, GpuWork, Origin};
pub use self::graph_launches::{BusyTime, GraphLaunch};
pub use self::host_samples::{HostSample, HostThread, state_word};
pub use self::host_stacks::{HostFrame, HostStack, HostStacks};
pub use self::hotspots::Hotspot;
pub use self::intervals::Intervals;
pub use self::kinds::Kind;
pub use self::lacks::JobRanks;
pub use self::launches::{Function, Launch, LaunchConfig};
pub use self::memory::{MEMORY_IN_USE, MemoryAction, MemoryOp, MemoryOpKind};
pub(crate) use self::migrations::{MIGRATION_CAUSES, MIGRATION_KINDS, numbered};
pub use self::migrations::{ManagedAllocation, Migration};
pub(crate) use self::owners::FROM_RANGES;
pub use self::owners::{Owner, Owners, Site, is_from_ranges};
pub use self::pm_samples::{PmSample, PmSeries};
pub use self::range_sets::{RangeSet, RangeSets};
pub use self::ranges::{Nvtx, Range, RangeName};
pub use self::run::{Device, Process, Run};
pub use self::sampled::SampledResults;
pub use self::selection::{Records, Selection};
pub use self::timeline::{Category, Detail, Event, Group, Level, Slice, Subject, Track};
pub(crate) use self::waits::WAIT_KINDS;
pub use self::waits::Wait;
pub(crate) use self::{gpu_work::usable_time, memory::Allocations, memory::memory_word};
use crate::{Profile, ReadError};

/// Why a scan ended early.
#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    /// A statement failed, which only a damaged file can cause. [`Profile::damaged`] names the file.
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    /// The named file cannot be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The visitor could not write its output.
    #[error("cannot write the output")]
    Write(#[from] io::Error),
    /// A filter leaves nothing. The text says which, and what there is.
    #[error("{0}")]
    NoMatch(String),
}

/// The result of a scan, or of its visitor.
pub type Result<T, E = ScanError> = std::result::Result<T, E>;

/// A stretch of time, in nanoseconds from the start of the run.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// Its first moment.
    pub start: i64,
    /// Never before the start.
    pub end: i64,
}

impl Span {
    /// A negative duration, which only a damaged file has, counts as 0.
    pub fn new(start: i64, duration: i64) -> Self {
        Self { start, end: start.saturating_add(duration.max(0)) }
    }

    /// Its length.
    pub fn duration(self) -> i64 {
        self.end.saturating_sub(self.start)
    }

    /// The same length, this much later.
    pub fn shifted(self, offset: i64) -> Self {
        Self::new(self.start.saturating_add(offset), self.duration())
    }

    /// From the earlier start to the later end.
    pub fn including(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

impl Profile {
    /// Visits each row of a statement.
    pub fn each<E: From<rusqlite::Error>>(
        &self,
        sql: &str,
        mut visit: impl FnMut(&Row<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut statement = self.sql().prepare(sql)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    /// Collects what `read` makes of each row of a statement.
    pub fn collect<T, All: FromIterator<T>>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<All> {
        self.sql().prepare_cached(sql)?.query_map(parameters, read)?.collect()
    }

    /// As [`Self::collect`], with the first column as the key.
    fn by_id<T>(
        &self,
        sql: &str,
        read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<HashMap<i64, T>> {
        self.collect(sql, [], |row| Ok((row.get(0)?, read(row)?)))
    }

    fn has_rows(&self, rows: &str) -> rusqlite::Result<bool> {
        self.sql().prepare(&format!("SELECT 1 FROM {rows}"))?.exists([])
    }
}
