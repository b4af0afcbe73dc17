//! The frames of stacks, whose symbols are looked up once their processes have ended.

use std::collections::{BTreeSet, HashMap};
use std::thread::{self, JoinHandle};

use rusqlite::{Connection, Result};
use warplens_details::{Line, calling_line, lines_at};
use warplens_platform::launch::take_no_signals;
use warplens_spool::details::Place;

/// The path and stamp of one build of a file of machine code.
type Module = (String, Option<i64>);
/// The offset and id of each module's frames.
type Frames = HashMap<Module, Vec<(u64, i64)>>;
/// The lines at the offsets of each module.
type Found = HashMap<Module, HashMap<u64, Vec<Line>>>;

/// Gives native frames their lines, and each stack its calling line.
#[derive(Default)]
pub(crate) struct Symbols {
    /// A lookup that began before the end. It lacks the frames that have come since.
    ahead: Option<JoinHandle<Found>>,
}

impl Symbols {
    /// Starts on the frames so far, on a thread of its own, unless it has done so before.
    pub fn look_ahead(&mut self, db: &Connection) -> Result<()> {
        if self.ahead.is_none() {
            let frames = frames_by_module(db)?;
            let work = move || {
                take_no_signals();
                look_up(&frames, Found::new())
            };
            self.ahead = thread::Builder::new().spawn(work).ok();
        }
        Ok(())
    }

    pub fn resolve(&mut self, db: &Connection) -> Result<()> {
        let ahead = self.ahead.take().and_then(|thread| thread.join().ok());
        let frames = frames_by_module(db)?;
        let found = look_up(&frames, ahead.unwrap_or_default());
        let transaction = db.unchecked_transaction()?;
        for (module, frames) in &frames {
            for (offset, id) in frames {
                let mut levels = (0..).zip(&found[module][offset]);
                levels.try_for_each(|(level, line)| add_line(db, *id, level, line))?;
            }
        }
        choose_calling_lines(db)?;
        transaction.commit()
    }
}

pub(super) fn add_frame(db: &Connection, id: i64, place: &Place<'_>) -> Result<()> {
    match *place {
        Place::Native { module, stamp, offset } => db
            .prepare_cached("INSERT OR IGNORE INTO _frames VALUES (?, ?, ?, ?)")?
            .execute((id, module, stamp.map(|stamp| stamp as i64), offset as i64))
            .map(drop),
        Place::Python { file, function, line } => {
            let (file, function) = (Some(file.to_owned()), Some(function.to_owned()));
            add_line(db, id, 0, &Line { function, file, line, module: None })
        }
    }
}

fn add_line(db: &Connection, frame: i64, level: i64, line: &Line) -> Result<()> {
    db.prepare_cached("INSERT OR IGNORE INTO _lines VALUES (?, ?, ?, ?, ?)")?
        .execute((frame, level, &line.function, &line.file, line.line))
        .map(drop)
}

fn frames_by_module(db: &Connection) -> Result<Frames> {
    let mut frames = Frames::new();
    let mut statement = db.prepare("SELECT id, module, stamp, offset FROM _frames")?;
    for row in statement.query_map([], |row| row.try_into())? {
        let (id, path, stamp, offset): (_, _, _, i64) = row?;
        frames.entry((path, stamp)).or_default().push((offset as u64, id));
    }
    Ok(frames)
}

/// Adds to `found` what it lacks of `frames`.
fn look_up(frames: &Frames, mut found: Found) -> Found {
    for (module @ (path, stamp), frames) in frames {
        let known = found.entry(module.clone()).or_default();
        let offsets: BTreeSet<_> = frames.iter().map(|&(offset, _)| offset).collect();
        let missing: Vec<_> = offsets.into_iter().filter(|it| !known.contains_key(it)).collect();
        if !missing.is_empty() {
            let lines = lines_at(path, stamp.map(|stamp| stamp as u64), &missing);
            known.extend(missing.into_iter().zip(lines));
        }
    }
    found
}

fn choose_calling_lines(db: &Connection) -> Result<()> {
    let mut stacks = db.prepare("SELECT DISTINCT stack FROM _stack_frames")?;
    let mut lines = db.prepare(
        "SELECT depth, level, function, file, line, module FROM _stack_lines
         WHERE stack = ? ORDER BY depth, level",
    )?;
    let mut choose = db.prepare("INSERT INTO _calling_lines VALUES (?, ?, ?)")?;
    for stack in stacks.query_map([], |row| row.get::<_, i64>(0))? {
        let stack = stack?;
        let rows = lines.query_map([stack], |row| {
            let (depth, level, function, file, line, module) = row.try_into()?;
            Ok(([depth, level], Line { function, file, line, module }))
        })?;
        let (places, lines): (Vec<[i64; 2]>, Vec<_>) = rows.collect::<Result<_>>()?;
        if let Some([depth, level]) = calling_line(&lines).map(|at| places[at]) {
            choose.execute((stack, depth, level))?;
        }
    }
    Ok(())
}
