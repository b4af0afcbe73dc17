//! Calls of the runtime and driver APIs.

use foldhash::{HashMap, HashSet};

use super::kinds::RowRule;
use super::timeline::Emit;
use super::usable_time;
use super::{
    Category, Excerpt, Group, Intervals, Records, Result, Selection, Slice, Span, Subject, Track,
};
use crate::Profile;

const RUNTIME: Category = Category { name: "api", pytorch: "cuda_runtime", plural: "calls" };
const DRIVER: Category = Category { pytorch: "cuda_driver", ..RUNTIME };

/// One call.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the others are columns of `api_calls`")]
pub struct ApiCall<'a> {
    /// An id that the calls of one function by one thread share.
    pub caller: i64,
    pub process: i64,
    pub tid: i64,
    pub name: &'a str,
    pub span: Span,
    pub correlation: i64,
    pub result: Option<i64>,
    /// Whether it made a perturbed launch, or the agent's holds took over a quarter of it.
    pub perturbed: bool,
}

impl ApiCall<'_> {
    /// Its duration, unless that includes the reading of counters.
    pub fn time(&self) -> Option<i64> {
        usable_time(self.span.duration(), self.perturbed)
    }

    /// Whether it is the driver's function, and not the runtime's.
    pub fn is_driver(&self) -> bool {
        !self.name.starts_with("cuda")
    }
}

/// A hold that reaches outside a call is another thread's.
fn is_held(call: Span, holds: &Intervals) -> bool {
    let holds = holds.within(call.start, call.end);
    let inside = holds.iter().filter(|&(start, end)| call.start < start && end < call.end);
    inside.map(|(start, end)| end.saturating_sub(start)).sum::<i64>() > call.duration() / 4
}

impl Profile {
    fn scan_calls(
        &self,
        rows: &str,
        mut visit: impl FnMut(&ApiCall<'_>) -> Result<()>,
    ) -> Result<()> {
        let sql = "SELECT c.id, process, tid, text FROM _callers c JOIN _names n ON n.id = c.name";
        let callers: HashMap<i64, (i64, i64, i64, String)> =
            self.by_id(sql, |row| row.try_into())?;
        let sql = "SELECT process, correlation FROM _perturbed";
        let disturbed: HashSet<(i64, i64)> = self.collect(sql, [], |row| row.try_into())?;
        let holds = self.holds()?;
        self.each(
            &format!("SELECT caller, start, duration, correlation, result FROM {rows}"),
            |row| {
                let (caller, start, duration, correlation, result) = row.try_into()?;
                let Some(&(_, process, tid, ref name)) = callers.get(&caller) else {
                    return Ok(());
                };
                let span = Span::new(start, duration);
                let perturbed = disturbed.contains(&(process, correlation))
                    || holds.get(&process).is_some_and(|holds| is_held(span, holds));
                visit(&ApiCall { caller, process, tid, name, span, correlation, result, perturbed })
            },
        )
    }
}

impl Selection<'_> {
    /// Visits each chosen call. The rule is [`Self::has_host_event`].
    pub fn each_call(&self, mut visit: impl FnMut(&ApiCall<'_>) -> Result<()>) -> Result<()> {
        self.profile.scan_calls(&self.rows(Records::Calls), |call| {
            if self.has_host_event(call.process, Some(call.tid), call.span.start) {
                visit(call)?;
            }
            Ok(())
        })
    }
}

impl Excerpt<'_> {
    /// A call that submitted GPU work goes with that work, so that no kernel loses its launch.
    /// Any other goes by the selection's rule.
    fn has_call(&self, process: i64, tid: i64, start: i64, correlation: i64) -> bool {
        self.has_work_of(process, correlation)
            .unwrap_or_else(|| self.selection.has_host_event(process, Some(tid), start))
    }

    /// Visits each call of the excerpt.
    pub fn each_call(&self, mut visit: impl FnMut(&ApiCall<'_>) -> Result<()>) -> Result<()> {
        self.selection.profile.scan_calls("_calls", |call| {
            if self.has_call(call.process, call.tid, call.span.start, call.correlation) {
                visit(call)?;
            }
            Ok(())
        })
    }

    pub(super) fn call_rule(&self) -> RowRule<'_> {
        Box::new(|_, row| {
            let (process, tid) = (row.get("process_id")?, row.get("tid")?);
            Ok(self.has_call(process, tid, row.get("start_ns")?, row.get("correlation")?))
        })
    }

    pub(super) fn call_events(&self, emit: &mut Emit<'_>) -> Result<()> {
        self.each_call(|call| {
            let has_work = emit.submitters.contains(call.process, call.correlation);
            emit.slice(Slice {
                process: call.process,
                group: Group::Thread(call.tid),
                track: Track::Calls,
                category: if call.is_driver() { DRIVER } else { RUNTIME },
                name: call.name,
                span: call.span,
                subject: Subject::Call { call, has_work },
                details: &[],
            })
        })
    }
}
