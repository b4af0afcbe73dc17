//! The times in which costly detail was recorded.

use super::kinds::RowRule;
use super::timeline::Emit;
use super::{Category, Group, Intervals, Result, Selection, Slice, Span, Subject, Track};

const COUNTERS: &str = warplens_spool::record::Burst::COUNTERS;
const HOLD: &str = warplens_spool::record::Burst::HOLD;
const TRACE: &str = warplens_spool::record::Burst::TRACE;
const CATEGORY: Category = Category { name: "burst", pytorch: "overhead", plural: "bursts" };

/// One burst.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the others are columns of `bursts`")]
pub struct Burst {
    pub process: i64,
    pub detail: String,
    /// One that never ended lasts as long as the run.
    pub span: Span,
}

impl Burst {
    /// Samples of counters are taken beside the program, a light run times nothing without its
    /// trace, and a hold stops a thread rather than slows it.
    pub fn slows_host(&self) -> bool {
        ![COUNTERS, TRACE, HOLD].contains(&&*self.detail)
    }
}

impl Selection<'_> {
    /// Visits each burst of the chosen processes that reaches into the chosen times.
    pub fn each_burst(&self, mut visit: impl FnMut(&Burst) -> Result<()>) -> Result<()> {
        let sql = "SELECT process, detail, start, stop, coalesce(stop, (SELECT wall_ns FROM _run),
            (SELECT max(start) FROM _launches), start) FROM _bursts";
        self.profile.each(sql, |row| {
            let (process, detail, start, stop, end): (_, _, i64, _, i64) = row.try_into()?;
            if self.has_burst(process, start, stop) {
                visit(&Burst {
                    process,
                    detail,
                    span: Span::new(start, end.saturating_sub(start)),
                })?;
            }
            Ok(())
        })
    }

    /// When bursts slowed the host of a `process_id` more than any trace does.
    pub fn bursts_of(&self, process: i64) -> Result<Intervals> {
        let sql = "SELECT start, coalesce(stop, ?2) FROM _bursts
            WHERE process = ?1 AND detail NOT IN (?3, ?4, ?5)";
        let parameters = (process, i64::MAX, COUNTERS, TRACE, HOLD);
        Ok(self.profile.collect(sql, parameters, |row| <(i64, i64)>::try_from(row))?)
    }

    fn has_burst(&self, process: i64, start: i64, end: Option<i64>) -> bool {
        self.has_process(process)
            && start <= *self.times.end()
            && end.is_none_or(|end| end > *self.times.start())
    }

    pub(super) fn burst_rule(&self) -> RowRule<'_> {
        Box::new(|_, row| {
            Ok(self.has_burst(row.get("process_id")?, row.get("start_ns")?, row.get("end_ns")?))
        })
    }

    pub(super) fn burst_events(&self, emit: &mut Emit<'_>) -> Result<()> {
        self.each_burst(|burst| {
            let name = match &*burst.detail {
                HOLD => "Held by warplens".into(),
                detail => format!("Recording {detail}"),
            };
            emit.slice(Slice {
                process: burst.process,
                group: Group::Process,
                track: Track::Named("Bursts"),
                category: CATEGORY,
                name: &name,
                span: burst.span,
                subject: Subject::Other,
                details: &[],
            })
        })
    }
}
