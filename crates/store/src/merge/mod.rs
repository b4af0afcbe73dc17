//! One profile from several.

mod rows;
mod tables;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use rusqlite::{Connection, ErrorCode};
use warplens_causes::{CLOCKS_ALIGNED, COLLECTIVE_NOT_REACHED, Finding};

use self::rows::Copier;
use crate::findings::Findings;
use crate::ingest::complete_communicators;
use crate::ranks::NONE_CHOSEN;
use crate::runs::Run;
use crate::substitute::file_of;
use crate::{JoinError, MAX_LAUNCHES, MAX_RANKS, Profile, ReadError, Runs, hangs, schema, upgrade};

impl Runs<'_> {
    /// Writes the profiles as one at `path`, in place of what is there. `progress` is told how
    /// many are done.
    pub fn merge(&self, path: &Path, progress: impl FnMut(usize)) -> Result<(), JoinError> {
        let db = schema::create_draft(path).map_err(|error| JoinError::Write(error.to_string()))?;
        self.merge_into(&db, progress)?;
        db.close().map_err(|(_, error)| unwritten(error))
    }

    /// The profiles as one, in a temporary file that has no name and so is never left behind.
    pub fn merged(&self) -> Result<Profile, JoinError> {
        let db = Connection::open("").map_err(unwritten)?;
        self.merge_into(&db, |_| {}).map_err(|error| match error {
            JoinError::Write(reason) => JoinError::Write(format!(
                "{reason}; point TMPDIR at a folder with room for all the files"
            )),
            other => other,
        })?;
        let first = self.in_order().first().map(|run| run.path.display().to_string());
        let others = self.0.len().saturating_sub(1);
        Profile::unnamed(db, format!("{} and {others} more", first.unwrap_or_default()))
            .map_err(unwritten)
    }

    /// Refuses a process that is in two of the profiles, and more ranks than the limit.
    pub fn check_processes(&self) -> Result<(), JoinError> {
        let mut owners = HashMap::new();
        for run in self.in_order() {
            for process in &run.processes {
                if let Some(other) = owners.insert(process, run.path).filter(|&it| it != run.path) {
                    return Err(JoinError::Refused(format!(
                        "{} and {} hold the same process, which would count twice; leave one out",
                        other.display(),
                        run.path.display()
                    )));
                }
            }
        }
        let ranks: BTreeSet<_> = self.0.iter().flat_map(|run| &run.ranks).collect();
        within_limit("ranks", ranks.len() as u64, MAX_RANKS as u64)
    }

    /// A shell lists rank 10 before rank 2.
    fn in_order(&self) -> Vec<&Run<'_>> {
        let mut runs: Vec<_> = self.0.iter().collect();
        runs.sort_by_key(|run| run.ranks.first().copied().unwrap_or(i64::MAX));
        runs
    }

    fn merge_into(
        &self,
        db: &Connection,
        mut progress: impl FnMut(usize),
    ) -> Result<(), JoinError> {
        let (runs, mut findings) = (self.in_order(), Findings::default());
        self.check_processes()?;
        survey(&runs, &mut findings)?;
        if let Some(clocks) = self.clock_finding()? {
            findings.add(clocks, None);
        }
        set_up(db).map_err(unwritten)?;
        let copier = Copier::prepare(db).map_err(unwritten)?;
        for (done, run) in runs.iter().enumerate() {
            progress(done);
            copy(db, &copier, run)?;
        }
        let last_writes = || {
            copier.finish(db)?;
            complete_communicators(db)?;
            self.save_run(db, &runs)?;
            match hangs::collectives::finding(db) {
                Ok(found) => found.into_iter().for_each(|finding| findings.add(finding, None)),
                Err(error) => log::debug!("the ranks' collectives could not be compared: {error}"),
            }
            findings.save(db)
        };
        last_writes().map_err(unwritten)
    }

    /// The job failed if any part did, and its end is unknown if any part's is.
    fn save_run(&self, db: &Connection, runs: &[&Run<'_>]) -> rusqlite::Result<()> {
        let Some(first) = runs.first() else { return Ok(()) };
        let wall = runs.iter().try_fold(0, |last: i64, run| Some(last.max(run.end()?)));
        let failure = runs.iter().find_map(|run| run.exit_status.filter(|&status| status != 0));
        let status = failure.or(runs.iter().all(|run| run.exit_status.is_some()).then_some(0));
        let version = env!("CARGO_PKG_VERSION");
        let row = (&first.command, &first.host, self.start_unix_ns(), wall, status, version);
        db.execute("INSERT INTO _run VALUES (?, ?, ?, ?, ?, ?)", row).map(drop)
    }
}

fn set_up(db: &Connection) -> rusqlite::Result<()> {
    // A draft that fails is thrown away, so it needs no journal.
    db.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16384;
         PRAGMA temp_store = MEMORY; PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON",
    )?;
    schema::create(db)
}

fn copy(db: &Connection, copier: &Copier, run: &Run<'_>) -> Result<(), JoinError> {
    let unreadable = |problem| JoinError::Read(ReadError { path: run.path.into(), problem });
    let uri = schema::uri(&file_of(run.path), "mode=ro&immutable=1")
        .map_err(|it| unreadable(it.into()))?;
    let failed = |error: rusqlite::Error| match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) => {
            unwritten(error)
        }
        _ => unreadable(error.into()),
    };
    db.execute("ATTACH ? AS part", [uri]).map_err(failed)?;
    let older = upgrade::stand_ins(db, "part").map_err(unreadable)?;
    db.execute_batch("BEGIN").map_err(failed)?;
    copier.copy(db, &older, run.offset).map_err(failed)?;
    db.execute_batch("COMMIT; DETACH part").map_err(failed)
}

/// Gathers the findings, and refuses too many launches before any is copied.
fn survey(runs: &[&Run<'_>], findings: &mut Findings) -> Result<(), JoinError> {
    let (mut launches, mut unchosen) = (0_u64, Vec::new());
    for run in runs {
        let profile = Profile::open(run.path)?;
        let (count, own) = contents(&profile).map_err(|error| profile.damaged(error))?;
        launches = launches.saturating_add(count);
        // These are made anew, for the whole.
        let of_whole = [CLOCKS_ALIGNED.name, COLLECTIVE_NOT_REACHED.name];
        for finding in own.into_iter().filter(|finding| !of_whole.contains(&&*finding.cause)) {
            match finding.evidence.first() {
                Some(seen) if seen.starts_with(NONE_CHOSEN) => unchosen.push(finding),
                _ => findings.add(finding, None),
            }
        }
    }
    // That `--ranks` left a rank out is news only if it left out all.
    if unchosen.len() == runs.len() {
        unchosen.into_iter().for_each(|finding| findings.add(finding, None));
    }
    within_limit("launches", launches, MAX_LAUNCHES)
}

fn contents(profile: &Profile) -> rusqlite::Result<(u64, Vec<Finding>)> {
    let sql = "SELECT coalesce(max(id), 0) FROM _launches";
    let launches: i64 = profile.sql().query_row(sql, [], |row| row.get(0))?;
    Ok((launches.unsigned_abs(), profile.findings()?))
}

fn within_limit(noun: &str, count: u64, limit: u64) -> Result<(), JoinError> {
    if count <= limit {
        return Ok(());
    }
    Err(JoinError::Refused(format!(
        "together they hold {count} {noun}, and a profile's limit is {limit}; name fewer files"
    )))
}

fn unwritten(error: rusqlite::Error) -> JoinError {
    JoinError::Write(error.to_string())
}
