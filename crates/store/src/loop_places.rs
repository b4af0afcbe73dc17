//! The place of each launch: its node of a graph, or its position in its stream's loop.
//!
//! Launches of one shape can do different work, as a library's products of different depths do.
//! Those of one place do the same. Iterations are told apart by an *anchor*: the rarest launch
//! shape that comes at a steady period through most of the stream.

use foldhash::HashMap;
use rusqlite::{Connection, Result};

/// A shorter loop has one place for each shape. A longer period is not that of a loop's body.
const PERIODS: std::ops::RangeInclusive<u64> = 16..=4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Node {
        process: i64,
        node: i64,
        config: i64,
    },
    /// `nth` counts the shape's launches since the anchor's. Outside a loop there is none.
    Stream {
        lane: i64,
        config: i64,
        nth: Option<u64>,
    },
}

/// A row of `_launches`.
#[derive(Clone, Copy)]
pub(crate) struct Placed {
    pub id: i64,
    pub lane: i64,
    pub config: i64,
    pub start: i64,
    pub duration: i64,
    pub perturbed: bool,
    pub place: Place,
}

/// How one shape recurs in one stream, by the stream's count of launches.
#[derive(Default)]
struct Recurrence {
    count: u64,
    first: u64,
    last: u64,
    gap: u64,
    /// How many gaps were as long as the one before, and how long the last of those was.
    steady_gaps: u64,
    period: u64,
}

impl Recurrence {
    fn add(&mut self, position: u64) {
        if self.count == 0 {
            self.first = position;
        } else if std::mem::replace(&mut self.gap, position - self.last) == self.gap {
            (self.steady_gaps, self.period) = (self.steady_gaps + 1, self.gap);
        }
        (self.count, self.last) = (self.count + 1, position);
    }

    fn can_anchor(&self, launches: u64) -> bool {
        self.steady_gaps * 2 >= self.count
            && PERIODS.contains(&self.period)
            && (self.last - self.first) * 2 >= launches
    }
}

pub(crate) struct LoopPlaces {
    /// The launch shape that begins an iteration, by lane.
    anchors: HashMap<i64, i64>,
    processes: HashMap<i64, i64>,
}

impl LoopPlaces {
    pub fn find(db: &Connection) -> Result<Self> {
        let mut launches = HashMap::<i64, u64>::default();
        let mut shapes = HashMap::<(i64, i64), Recurrence>::default();
        let mut statement =
            db.prepare("SELECT lane, config FROM _launches WHERE node IS NULL ORDER BY id")?;
        for row in statement.query_map([], |row| <(i64, i64)>::try_from(row))? {
            let (lane, config) = row?;
            let position = launches.entry(lane).or_default();
            shapes.entry((lane, config)).or_default().add(*position);
            *position += 1;
        }
        let mut able: Vec<_> =
            shapes.iter().filter(|((lane, _), it)| it.can_anchor(launches[lane])).collect();
        able.sort_by_key(|(_, it)| std::cmp::Reverse((it.count, it.first)));
        let mut lanes = db.prepare("SELECT id, process FROM _lanes")?;
        let processes = lanes.query_map([], |row| row.try_into())?.collect::<Result<_>>()?;
        Ok(Self { anchors: able.into_iter().map(|(&key, _)| key).collect(), processes })
    }

    /// Visits every launch, in order of id.
    pub fn each(&self, db: &Connection, mut visit: impl FnMut(Placed)) -> Result<()> {
        // By lane, the iteration and its launches so far. By shape, the same.
        let mut iterations = HashMap::<i64, (u64, u64)>::default();
        let mut shapes = HashMap::<(i64, i64), (u64, u64)>::default();
        let sql =
            "SELECT id, lane, config, start, duration, perturbed, node FROM _launches ORDER BY id";
        let mut statement = db.prepare(sql)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let (id, lane, config, start, duration, perturbed, node): (
                _,
                _,
                _,
                _,
                _,
                _,
                Option<i64>,
            ) = row.try_into()?;
            let place = if let Some(node) = node {
                Place::Node { process: self.processes.get(&lane).map_or(0, |&it| it), node, config }
            } else {
                let (iteration, length) = iterations.entry(lane).or_default();
                if self.anchors.get(&lane) == Some(&config) {
                    (*iteration, *length) = (*iteration + 1, 0);
                }
                *length += 1;
                let last = shapes.entry((lane, config)).or_default();
                *last = (*iteration, if last.0 == *iteration { last.1 + 1 } else { 0 });
                let is_in_loop = *iteration > 0 && *length <= *PERIODS.end();
                Place::Stream { lane, config, nth: is_in_loop.then_some(last.1) }
            };
            visit(Placed { id, lane, config, start, duration, perturbed, place });
        }
        Ok(())
    }
}
