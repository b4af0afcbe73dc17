//! The warplens profile: one SQLite file, built from spools and read through public views.
//!
//! A [`Builder`] follows a recording's folder while it grows. A [`Profile`] opens the result, or
//! any other file, without trusting it, and [`read`] gives its records.
//!
//! ```
//! use warplens_store::{Builder, Outcome, Profile};
//!
//! let folder = tempfile::tempdir()?;
//! warplens_spool::Plan::default().save(folder.path())?;
//! let path = folder.path().join("run.wlens");
//!
//! let mut builder = Builder::create(&path, folder.path())?;
//! while !builder.take_in()?.caught_up() {}
//! builder.finish(Some(Outcome { wall_ns: 5, exit_status: 0 }))?;
//!
//! let profile = Profile::open(&path)?;
//! let wall: i64 = profile.sql().query_row("SELECT wall_ns FROM run", [], |row| row.get(0))?;
//! assert_eq!(wall, 5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod builder;
mod clock;
mod error;
mod faults;
mod findings;
mod folder;
mod hangs;
mod imported;
mod ingest;
mod live_stats;
mod loop_places;
mod losses;
mod merge;
pub mod naming;
mod pages;
mod profile;
mod ranks;
pub mod read;
mod request;
mod runs;
mod schema;
mod sink;
mod spool_file;
mod substitute;
mod upgrade;
mod window;

pub use builder::{Builder, Laggard, Outcome, Progress, Saved, Seen};
pub use error::{BuildError, JoinError, Problem, ReadError};
pub use imported::{ImportWriter, ImportedRun, Provenance, UNKNOWN};
pub use ingest::DeviceReading;
pub use live_stats::{GpuPulse, KernelTotals, LiveStats};
pub use profile::Profile;
pub use ranks::{MAX_RANKS, rank_list};
pub use runs::{MAX_CLOCK_ERROR_NS, Runs};
pub use schema::{APPLICATION_ID, FORMAT_VERSION, create_draft, public_views, uri as sqlite_uri};
pub use sink::MAX_LAUNCHES;
pub use substitute::Substitute;
