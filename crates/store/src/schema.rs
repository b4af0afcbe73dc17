//! The profile's tables and views, as `tables.sql` and `views.sql` define them.

use std::fmt::Write;
use std::fs::File;
use std::io;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

/// The version of the profile format, kept in SQLite's `user_version`.
pub const FORMAT_VERSION: u32 = 2;
/// The mark of a profile, kept in SQLite's `application_id`.
pub const APPLICATION_ID: u32 = u32::from_be_bytes(*b"WLNS");

/// The values in a row of `_samples`.
pub(crate) const SAMPLE_SLOTS: usize = 10;

const SCRIPTS: [&str; 2] = [include_str!("tables.sql"), include_str!("views.sql")];

pub(crate) fn create(db: &Connection) -> rusqlite::Result<()> {
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", FORMAT_VERSION)?;
    SCRIPTS.iter().try_for_each(|script| db.execute_batch(script))
}

/// The name of each of our objects of one kind (`TABLE` or `VIEW`), and its statement after the
/// word `CREATE`. Running the scripts to learn them would take longer than a short run's summary.
pub(crate) fn objects(kind: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    SCRIPTS.iter().flat_map(|script| script.split("\nCREATE ").skip(1)).filter_map(move |rest| {
        let (statement, _) = rest.split_once(';')?;
        Some((statement.strip_prefix(kind)?.split_whitespace().next()?, statement))
    })
}

/// The names of the public views, which every open profile has, whatever its format.
pub fn public_views() -> impl Iterator<Item = &'static str> {
    objects("VIEW").map(|(name, _)| name).filter(|name| !name.starts_with('_'))
}

/// Only a URI can switch SQLite's file locks off, which shared file systems often lack.
pub fn uri(path: &Path, options: &str) -> io::Result<String> {
    let mut uri = String::from("file:");
    for &byte in std::path::absolute(path)?.as_os_str().as_encoded_bytes() {
        let _ = write!(uri, "%{byte:02X}");
    }
    Ok(format!("{uri}?{options}"))
}

/// Makes an empty database that only we know of, in place of what is there. It takes no lock, which
/// some shared file systems would refuse.
///
/// # Errors
/// If the file cannot be made.
pub fn create_draft(path: &Path) -> io::Result<Connection> {
    File::create(path)?;
    // If a signal's cleanup has just removed the file, SQLite must not make it again.
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE;
    Connection::open_with_flags(uri(path, "nolock=1")?, flags).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scripts_are_read_as_sqlite_reads_them() {
        let db = Connection::open_in_memory().unwrap();
        create(&db).unwrap();
        let sql = "SELECT name, sql FROM sqlite_schema WHERE type != 'index' ORDER BY type, rowid";
        let mut statement = db.prepare(sql).unwrap();
        let stored = statement.query_map([], |row| row.try_into()).unwrap();
        let stored: Vec<(String, String)> = stored.map(Result::unwrap).collect();
        let ours = objects("TABLE").chain(objects("VIEW"));
        let ours = ours.map(|(name, statement)| (name.to_owned(), format!("CREATE {statement}")));
        assert_eq!(ours.collect::<Vec<_>>(), stored);
    }
}
