//! Migrations and faults of managed memory, and the kernels and allocations that they belong to.

use std::collections::BTreeMap;

use rusqlite::{Connection, Result};
use warplens_causes::{Finding, MIGRATIONS_INCOMPLETE};
use warplens_spool::migrations::{BLOCK_BYTES, Migration, MigrationKind};

use super::rows::Rows;
use super::source::{Source, amount};
use crate::read::{MIGRATION_CAUSES, MIGRATION_KINDS, numbered};

/// How many are tied in one scan of the launches, which bounds the memory that this takes.
const ROWS_AT_ONCE: i64 = 1 << 19;
/// A fault names only the start of its page.
const PAGE_BYTES: i64 = 4096;

#[derive(Default)]
pub(super) struct Migrations {
    rows: Rows<13>,
}

impl Migrations {
    pub fn add(&mut self, from: &Source, migration: &Migration) {
        let Migration { kind, cause, device, address, start, end, .. } = *migration;
        self.rows.push([
            Some(from.id),
            device.and_then(|ordinal| from.devices.get(&ordinal).copied()),
            number(&MIGRATION_KINDS, kind),
            cause.and_then(|cause| number(&MIGRATION_CAUSES, cause)),
            Some(address as i64),
            amount(migration.amount).filter(|_| !kind.is_fault()),
            amount(migration.amount).filter(|_| kind.is_fault()),
            Some(from.time(start)),
            amount(end.saturating_sub(start)),
            None,
            None,
            None,
            None,
        ]);
    }

    pub fn flush(&mut self, db: &Connection) -> Result<()> {
        self.rows.flush(db, "_migrations")
    }
}

fn number<T: PartialEq>(all: &[(T, &str)], wanted: T) -> Option<i64> {
    (1..).zip(all).find(|(_, it)| it.0 == wanted).map(|(number, _)| number)
}

/// A row of `_migrations` that is being tied.
struct Tie {
    row: i64,
    process: i64,
    /// The GPU, if a kernel of it may have waited for this.
    waiter: Option<i64>,
    addresses: std::ops::Range<i64>,
    /// Its middle, which a small error between clocks leaves inside its kernel.
    time: i64,
    launch: Option<i64>,
    /// How many kernels were running.
    candidates: u32,
    allocation: Option<Allocation>,
}

#[derive(Clone, Copy)]
struct Allocation {
    address: i64,
    bytes: i64,
    time: i64,
}

/// Fills in the kernel and the allocation of each row. CUPTI names neither, so this goes by time
/// and address, and names no kernel where several were running.
pub(super) fn resolve(db: &Connection) -> Result<()> {
    let last: Option<i64> =
        db.query_row("SELECT max(rowid) FROM _migrations", [], |it| it.get(0))?;
    for first in (1..=last.unwrap_or(0)).step_by(ROWS_AT_ONCE as usize) {
        let mut ties = load(db, first)?;
        ties.sort_unstable_by_key(|tie| tie.time);
        find_kernels(db, &mut ties)?;
        find_allocations(db, &mut ties)?;
        ties.sort_unstable_by_key(|tie| tie.row);
        save(db, &ties)?;
    }
    Ok(())
}

/// CUPTI drops records, and does not say so, when thousands of small moves come within milliseconds.
/// That shows where a block of addresses leaves one side more often than it came there.
pub(super) fn lost_records(db: &Connection) -> Result<Option<Finding>> {
    let [to_device, to_host] =
        [MigrationKind::ToDevice, MigrationKind::ToHost].map(|it| number(&MIGRATION_KINDS, it));
    // Pages also move unseen in a pause, and between GPUs.
    let sql = "SELECT total(max(abs(moved) - ?3, 0)) FROM (
        SELECT total(iif(kind = ?1, bytes, -bytes)) AS moved FROM _migrations m
        WHERE kind IN (?1, ?2) AND allocation NOT NULL
            AND (SELECT count(*) FROM _switches WHERE process = m.process AND recording) <= 1
            AND (SELECT count(*) FROM _device_users WHERE process = m.process) = 1
        GROUP BY process, allocated, address / ?3)";
    let bytes: f64 =
        db.query_row(sql, (to_device, to_host, BLOCK_BYTES as i64), |row| row.get(0))?;
    Ok((bytes > 0.0).then(|| {
        let mut finding = MIGRATIONS_INCOMPLETE.finding().evidence(format!(
            "pages moved the same way twice, so moves of at least {:.1} MiB have no record",
            bytes / f64::from(1 << 20)
        ));
        finding.message = "The bytes of managed memory that moved are a lower bound.".into();
        finding.fix = vec![
            "CUPTI drops records when faults come fast; those of prefetches are whole.".into(),
            "Memory that is advised to be read-mostly is copied, not moved, and lacks nothing."
                .into(),
        ];
        finding
    }))
}

fn load(db: &Connection, first: i64) -> Result<Vec<Tie>> {
    let mut statement = db.prepare(
        "SELECT rowid, process, device, kind, cause, address, bytes, start + duration / 2
         FROM _migrations WHERE rowid >= ? LIMIT ?",
    )?;
    let ties = statement.query_map((first, ROWS_AT_ONCE), |row| {
        let kind = numbered(&MIGRATION_KINDS, row.get(3)?);
        let cause = numbered(&MIGRATION_CAUSES, row.get(4)?);
        let (address, bytes): (i64, Option<i64>) = (row.get(5)?, row.get(6)?);
        Ok(Tie {
            row: row.get(0)?,
            process: row.get(1)?,
            waiter: if kind.is_some_and(|it| it.stalls_gpu(cause)) { row.get(2)? } else { None },
            addresses: address..address.saturating_add(bytes.unwrap_or(PAGE_BYTES)),
            time: row.get::<_, f64>(7)? as i64,
            launch: None,
            candidates: 0,
            allocation: None,
        })
    })?;
    ties.collect()
}

fn find_kernels(db: &Connection, ties: &mut [Tie]) -> Result<()> {
    let (Some(first), Some(last)) = (ties.first(), ties.last()) else { return Ok(()) };
    let mut statement = db.prepare(
        "SELECT w.id, l.process, l.device, w.start, w.duration
         FROM _launches w CROSS JOIN _lanes l ON l.id = w.lane
         WHERE w.start + w.duration >= ? AND w.start <= ?",
    )?;
    let mut launches = statement.query((first.time, last.time))?;
    while let Some(launch) = launches.next()? {
        let (id, process, device, start, duration): (_, i64, i64, i64, i64) = launch.try_into()?;
        let from = ties.partition_point(|tie| tie.time < start);
        let end = start.saturating_add(duration);
        for tie in ties[from..].iter_mut().take_while(|tie| tie.time <= end) {
            if (tie.process, tie.waiter) == (process, Some(device)) {
                (tie.launch, tie.candidates) = (id, tie.candidates + 1);
            }
        }
    }
    Ok(())
}

fn find_allocations(db: &Connection, ties: &mut [Tie]) -> Result<()> {
    let mut statement = db.prepare(
        "SELECT l.process, r.kind = 'alloc', m.address, m.bytes, m.start
         FROM _memory m CROSS JOIN _routes r ON r.id = m.route CROSS JOIN _lanes l ON l.id = m.lane
         WHERE m.address NOT NULL AND r.target = 'managed' ORDER BY m.start, m.rowid",
    )?;
    let mut changes = statement.query([])?;
    let mut live = BTreeMap::<(i64, i64), Allocation>::new();
    let mut ties = ties.iter_mut().peekable();
    loop {
        let change: Option<(i64, bool, i64, i64, i64)> =
            changes.next()?.map(TryInto::try_into).transpose()?;
        while let Some(tie) = ties.next_if(|tie| change.is_none_or(|it| tie.time < it.4)) {
            let below = live.range((tie.process, i64::MIN)..(tie.process, tie.addresses.end));
            let nearest = below.map(|(_, &allocation)| allocation).next_back();
            tie.allocation =
                nearest.filter(|it| it.address.saturating_add(it.bytes) > tie.addresses.start);
        }
        match change {
            Some((process, true, address, bytes, time)) => {
                live.insert((process, address), Allocation { address, bytes, time })
            }
            Some((process, false, address, ..)) => live.remove(&(process, address)),
            None => return Ok(()),
        };
    }
}

fn save(db: &Connection, ties: &[Tie]) -> Result<()> {
    let transaction = db.unchecked_transaction()?;
    let mut update = db.prepare(
        "UPDATE _migrations SET launch = ?, allocation = ?, allocation_bytes = ?, allocated = ?
         WHERE rowid = ?",
    )?;
    for &Tie { row, launch, candidates, allocation, .. } in ties {
        update.execute((
            launch.filter(|_| candidates == 1),
            allocation.map(|it| it.address),
            allocation.map(|it| it.bytes),
            allocation.map(|it| it.time),
            row,
        ))?;
    }
    transaction.commit()
}
