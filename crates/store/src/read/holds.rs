//! The times in which the agent kept a thread of the program waiting.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use warplens_spool::record::Burst;

use super::{Execution, Intervals, Result, Selection};
use crate::Profile;

impl Profile {
    /// The holds of each `process_id` that had any.
    pub fn holds(&self) -> Result<HashMap<i64, Intervals>> {
        let sql = "SELECT process, start, stop FROM _bursts
            WHERE detail = ? AND stop NOT NULL ORDER BY start";
        let all: Vec<(i64, i64, i64)> = self.collect(sql, [Burst::HOLD], |row| row.try_into())?;
        let mut holds = HashMap::<_, Intervals>::default();
        for (process, start, stop) in all {
            holds.entry(process).or_default().push(start, stop);
        }
        Ok(holds)
    }
}

impl Selection<'_> {
    /// For each group of work, such as a GPU's, when one of its processes was held and none of it
    /// ran. That idle time is not the program's.
    pub fn idle_in_holds<Key: Hash + Eq>(
        &self,
        group_of: impl Fn(&Execution<'_>) -> Option<Key>,
    ) -> Result<HashMap<Key, Intervals>> {
        let holds = self.profile.holds()?;
        let any: Intervals = holds.values().flat_map(Intervals::iter).collect();
        let mut groups = HashMap::<Key, (HashSet<i64>, Intervals)>::default();
        if !holds.is_empty() {
            self.each_gpu_work(|work| {
                let run = work.run();
                let Some(key) = group_of(run) else { return Ok(()) };
                let (processes, busy) = groups.entry(key).or_default();
                processes.insert(run.stream.process);
                if any.covered_within(run.span.start, run.span.end) > 0 {
                    busy.push(run.span.start, run.span.end);
                }
                Ok(())
            })?;
        }
        let idle = groups.into_iter().map(|(key, (processes, mut busy))| {
            busy.merge();
            let held = processes.iter().filter_map(|it| holds.get(it)).flat_map(Intervals::iter);
            let idle: Vec<_> = held.map(|(start, end)| busy.between(start, end)).collect();
            (key, idle.iter().flat_map(Intervals::iter).collect())
        });
        Ok(idle.collect())
    }
}
