//! The profile being written: short transactions, its limits, and a disk that may fill up.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode};
use warplens_causes::{self as causes, Finding};
use warplens_platform::disk::Reserve;
use warplens_platform::host::free_bytes;
use warplens_spool::details::Place;
use warplens_spool::host::Host;
use warplens_spool::{Plan, Record};

use crate::ingest::{Codes, DeviceReading, Source, Tables};
use crate::schema;

/// The most kernel launches that a profile holds.
pub const MAX_LAUNCHES: u64 = 100_000_000;

pub(crate) const RESERVE_REACHED: &str = "what was left of the disk was kept for the program";

const PAGE_BYTES: u64 = 4096;
/// Each table takes a page even while empty, so a profile that must stay under 1 MiB has small ones.
const SMALL_PAGE_BYTES: u64 = 1024;
/// Space claimed inside the file at the start, so that the last writes need none from the disk.
const BALLAST_BYTES: u64 = 256 << 10;
/// The size of a transaction, and so the most that a full disk can take back.
const RECORDS_PER_TRANSACTION: u64 = 8192;
/// More than a record adds to the file, not counting its text and lists.
const RECORD_BYTES: u64 = 160;

/// The database of a profile that is being built.
pub(crate) struct Sink {
    db: Connection,
    folder: PathBuf,
    reserve: Reserve,
    tables: Tables,
    page_bytes: u64,
    max_bytes: u64,
    max_launches: u64,
    launches: u64,
    /// Records that were handed in, and how many of the first of them are safely written.
    offered: u64,
    committed: u64,
    /// Bytes that the open transaction may still add.
    room: u64,
    /// Bytes that are kept for the symbols of native frames, which are looked up at the end.
    promised: u64,
    /// Why it stopped. Nothing is stored after that, since later records may refer to missing ones.
    stopped: Option<Halt>,
    /// The size of the file before the open transaction.
    size: u64,
}

/// Why a profile takes no more records.
enum Halt {
    Size,
    Reserve,
    Launches,
    Failed(rusqlite::Error),
}

impl Halt {
    fn is_for_lack_of_room(&self) -> bool {
        match self {
            Self::Size | Self::Launches => false,
            Self::Reserve => true,
            Self::Failed(error) => matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)
            ),
        }
    }
}

impl From<rusqlite::Error> for Halt {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error)
    }
}

impl Sink {
    pub fn create(path: &Path, max_bytes: Option<u64>) -> Result<Self, Box<dyn std::error::Error>> {
        let db = schema::create_draft(path)?;
        let folder = std::path::absolute(path)?.with_file_name("");
        db.set_prepared_statement_cache_capacity(64);
        let max_bytes = max_bytes.unwrap_or(u64::MAX);
        let page_bytes = if max_bytes < 1 << 20 { SMALL_PAGE_BYTES } else { PAGE_BYTES };
        // The spool outlives a crash of ours, so the journal need not.
        db.execute_batch(&format!(
            "PRAGMA page_size = {page_bytes}; PRAGMA journal_mode = MEMORY;
             PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -16384;
             PRAGMA temp_store = MEMORY; PRAGMA auto_vacuum = INCREMENTAL; BEGIN"
        ))?;
        schema::create(&db)?;
        let ballast = (max_bytes / 16).clamp(8 * PAGE_BYTES, BALLAST_BYTES);
        db.execute("INSERT INTO _ballast VALUES (zeroblob(?))", [ballast as i64])?;
        db.execute_batch("COMMIT")?;
        Ok(Self {
            db,
            reserve: Reserve::on(&folder),
            folder,
            tables: Tables::default(),
            page_bytes,
            max_bytes,
            max_launches: MAX_LAUNCHES,
            launches: 0,
            offered: 0,
            committed: 0,
            room: 0,
            promised: 0,
            stopped: None,
            size: 0,
        })
    }

    pub fn store(&mut self, source: &mut Source, record: &Record<'_>) {
        if self.stopped.is_none()
            && let Err(halt) = self.write(source, record)
        {
            self.halt(halt);
        }
        self.offered += 1;
        source.last_offered = self.offered;
    }

    fn write(&mut self, source: &mut Source, record: &Record<'_>) -> Result<(), Halt> {
        if matches!(record, Record::Kernel(_)) {
            if self.launches == self.max_launches {
                return Err(Halt::Launches);
            }
            self.launches += 1;
        }
        self.take_room(RECORD_BYTES + Tables::variable_bytes(record))?;
        if let Record::Host(Host::Frame { place: Place::Native { .. }, .. }) = record {
            self.promised += Tables::variable_bytes(record);
        }
        Ok(self.tables.store(&self.db, source, record)?)
    }

    /// As [`Self::store`], but one that does not fit is not counted as missed.
    pub fn store_reading(&mut self, plan: &Plan, reading: &DeviceReading) {
        if self.stopped.is_none()
            && let Err(halt @ Halt::Failed(_)) = self.write_reading(plan, reading)
        {
            self.halt(halt);
        }
    }

    fn write_reading(&mut self, plan: &Plan, reading: &DeviceReading) -> Result<(), Halt> {
        self.take_room(RECORD_BYTES)?;
        Ok(self.tables.store_reading(&self.db, plan, reading)?)
    }

    /// The UUIDs of the GPUs that processes of this machine have used.
    pub fn gpus_of(&self, host: &str) -> &[String] {
        self.tables.gpus_of(host)
    }

    /// Makes sure that a transaction is open and may add so much.
    fn take_room(&mut self, bytes: u64) -> Result<(), Halt> {
        if bytes > self.room {
            self.try_commit()?;
            let pages: u32 = self.db.pragma_query_value(None, "page_count", |row| row.get(0))?;
            self.size = u64::from(pages) * self.page_bytes;
            let free = self.max_bytes.saturating_sub(self.size + self.promised);
            if bytes > free {
                return Err(Halt::Size);
            }
            let wanted = free.min(RECORDS_PER_TRANSACTION * RECORD_BYTES).max(bytes);
            self.room = self.reserve.room(&self.folder, wanted, || self.size);
            if bytes > self.room {
                return Err(Halt::Reserve);
            }
            self.db.execute_batch("BEGIN")?;
        }
        self.room -= bytes;
        Ok(())
    }

    pub fn commit(&mut self) {
        if let Err(error) = self.try_commit() {
            self.halt(Halt::Failed(error));
        }
    }

    fn try_commit(&mut self) -> rusqlite::Result<()> {
        self.room = 0;
        if self.stopped.is_none() && !self.db.is_autocommit() {
            self.tables.flush(&self.db)?;
            self.db.execute_batch("COMMIT")?;
            self.committed = self.offered;
        }
        Ok(())
    }

    fn halt(&mut self, halt: Halt) {
        if !matches!(halt, Halt::Failed(_)) {
            self.commit();
        }
        // It fails when SQLite has already undone the transaction itself.
        let _ = self.db.execute_batch("ROLLBACK");
        if self.stopped.is_none() {
            log::debug!("the profile takes no more records after {}", self.committed);
            self.stopped = Some(halt);
        }
    }

    /// Whether it stopped for lack of room, and a new profile in its place could now be larger.
    pub fn has_room_again(&self) -> bool {
        self.stopped.as_ref().is_some_and(Halt::is_for_lack_of_room)
            && free_bytes(&self.folder).is_ok_and(|free| free > self.size)
    }

    /// The size of the file before its last transaction.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether every record of this process is in the profile.
    pub fn kept_all(&self, source: &Source) -> bool {
        source.last_offered <= self.committed
    }

    /// Why the profile stopped growing, if it did.
    pub fn finding(&self) -> Option<Finding> {
        let missed = format!("missed {} records", self.offered - self.committed);
        Some(match self.stopped.as_ref()? {
            Halt::Size => causes::LIMIT_REACHED.finding().evidence(format!(
                "the profile reached its limit of {} bytes and {missed}",
                self.max_bytes
            )),
            Halt::Launches => causes::LIMIT_REACHED
                .finding()
                .evidence(format!(
                    "the profile reached its limit of {} launches and {missed}",
                    self.max_launches
                ))
                .first_try("Record a part of the run, with `--delay` and `--duration`."),
            Halt::Reserve => causes::DISK_FULL
                .finding()
                .evidence(format!("the profile {missed}: {RESERVE_REACHED}")),
            halt @ Halt::Failed(error) => {
                let cause = if halt.is_for_lack_of_room() {
                    causes::DISK_FULL
                } else {
                    causes::AGENT_FAILED
                };
                cause.finding().evidence(format!("the profile {missed}: {error}"))
            }
        })
    }

    /// Starts to look up the symbols of the frames so far. [`Self::resolve`] does what is left.
    pub fn look_up_symbols_ahead(&mut self) {
        if let Err(error) = self.tables.symbols.look_ahead(&self.db) {
            self.halt(Halt::Failed(error));
        }
    }

    /// Does the work that needs every record, and returns what that brought to light.
    pub fn resolve(&mut self) -> Vec<Finding> {
        self.commit();
        self.tables.resolve(&self.db).unwrap_or_else(|error| {
            self.halt(Halt::Failed(error));
            Vec::new()
        })
    }

    /// What `--source` has given so far.
    pub fn codes(&mut self) -> &mut Codes {
        &mut self.tables.codes
    }

    /// What has been stored so far, for reading.
    pub fn db(&self) -> &Connection {
        &self.db
    }

    /// Makes the last writes in the ballast's place, and gives back what is left of it.
    pub fn close(
        self,
        last_writes: impl FnOnce(&Connection) -> rusqlite::Result<()>,
    ) -> rusqlite::Result<()> {
        self.db.execute_batch("BEGIN; DELETE FROM _ballast")?;
        last_writes(&self.db)?;
        let mut vacuum = self.db.prepare("PRAGMA incremental_vacuum")?;
        vacuum.query_map([], |_| Ok(()))?.try_for_each(|step| step)?;
        drop(vacuum);
        self.db.execute_batch("COMMIT")?;
        self.db.close().map_err(|(_, error)| error)
    }
}

#[cfg(test)]
mod tests {
    use warplens_spool::record::{Kernel, Process};

    use super::*;

    /// Offers launches to a sink that `restrict` has limited. Returns those kept, and the finding.
    fn overfill(launches: i64, restrict: impl FnOnce(&mut Sink)) -> (i64, Finding) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut sink = Sink::create(file.path(), None).unwrap();
        restrict(&mut sink);
        let mut source = Source::new(Process::default(), &Plan::default());
        sink.store(&mut source, &Record::Name { id: 0, text: "k" });
        (0..launches).for_each(|_| sink.store(&mut source, &Record::Kernel(Kernel::default())));
        sink.resolve();
        assert!(!sink.kept_all(&source));
        let finding = sink.finding().unwrap();
        let big_finding = "INSERT INTO _findings (evidence) VALUES (zeroblob(100000))";
        sink.close(|db| db.execute_batch(big_finding)).unwrap();

        let db = Connection::open(file.path()).unwrap();
        let check: String = db.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        assert_eq!(check, "ok");
        (db.query_row("SELECT count(*) FROM kernels", [], |row| row.get(0)).unwrap(), finding)
    }

    #[test]
    fn a_full_disk_keeps_what_fitted_and_room_for_the_last_writes() {
        let fill = |sink: &mut Sink| {
            let empty: u32 =
                sink.db.pragma_query_value(None, "page_count", |row| row.get(0)).unwrap();
            sink.db.pragma_update(None, "max_page_count", empty + 80).unwrap();
        };
        let (kept, finding) = overfill(30_000, fill);
        assert!(kept >= 8000, "{kept}");
        assert_eq!(finding.cause, "disk-full");
        let missed = 30_000 - kept;
        let evidence = format!("the profile missed {missed} records: database or disk is full");
        assert_eq!(finding.evidence, [evidence]);
    }

    #[test]
    fn the_launch_limit_is_exact() {
        let (kept, finding) = overfill(100, |sink| sink.max_launches = 70);
        assert_eq!(kept, 70);
        let evidence = "the profile reached its limit of 70 launches and missed 30 records";
        assert_eq!(finding.evidence, [evidence]);
    }
}
