//! Shares the GPU's idle time out among what the thread that ended each gap was doing.

mod backward;
mod callers;
mod cause;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use warplens_store::read::{
    HostFrame, HostSample, HostStacks, HostState, Intervals, Result, Span, state_word,
};

use self::backward::BackwardCalls;
use self::callers::Callers;
pub(crate) use self::cause::Cause;
pub(super) use self::cause::DATA_LOADER;
use super::idle::Activity;
use super::trace::{Call, Op, Purpose};

/// Past this many reasons, the time of a new one goes to its cause with no function.
const MAX_REASONS: usize = 20_000;

/// The idle time of one cause at one of the user's lines.
pub(crate) struct Reason {
    pub cause: Cause,
    pub frame: Option<Rc<HostFrame>>,
    pub idle_ns: i64,
    /// That time by the word for the thread's state, and by the function that the line called.
    states: BTreeMap<&'static str, (i64, HostState)>,
    callees: BTreeMap<Option<String>, i64>,
}

impl Reason {
    /// The state that the thread was mostly in.
    pub fn state(&self) -> Option<HostState> {
        self.states.values().max_by_key(|it| it.0).map(|it| it.1)
    }

    /// The function in which the line spent most of that time, if there is one.
    pub fn callee(&self) -> Option<&str> {
        self.callees.iter().find(|&(_, &time)| time > self.idle_ns / 2)?.0.as_deref()
    }

    pub fn phrase(&self) -> &'static str {
        self.cause.phrase(self.state())
    }

    fn add(&mut self, state: HostState, callee: Option<String>, time: i64) {
        self.idle_ns += time;
        self.states.entry(state_word(state)).or_insert((0, state)).0 += time;
        *self.callees.entry(callee).or_default() += time;
    }
}

/// The idle time that one thread ended, up to the end of the call that ended it.
#[derive(Default)]
struct Blame<'a> {
    /// The calls whose lines are known, each with the idle time in it, and the time in the others.
    placed: Vec<(&'a Call, Rc<HostFrame>, Intervals)>,
    in_calls: Intervals,
    outside_calls: Intervals,
    /// When it waited for a core, if it has such calls.
    runnable: Intervals,
    /// Its latest sample, and the time in it that belongs to the next.
    latest: Option<(Span, HostState, Option<i64>)>,
    carried: i64,
}

struct Ledger<'a> {
    stacks: HostStacks<'a>,
    /// The stack for which the thread of the present sample works, if that is another's.
    caller: Option<i64>,
    reasons: HashMap<(&'static str, Option<Rc<HostFrame>>), Reason>,
    /// The cause of each stack in each state.
    causes: HashMap<(Option<i64>, u8), Cause>,
    /// The idle time that no sample has accounted for yet, inside CUDA calls and outside them.
    in_calls: i64,
    unknown: i64,
}

/// The reasons for those gaps within `span` that are `wanted`, longest first.
pub(super) fn reasons(
    activity: &Activity<'_>,
    span: &Range<i64>,
    wanted: impl Fn(&Op, i64) -> bool,
) -> Result<Vec<Reason>> {
    let (selection, process) = (activity.selection, activity.ops[0].process);
    let (reasons, causes) = Default::default();
    let stacks = HostStacks::new(selection.profile);
    let mut ledger = Ledger { stacks, caller: None, reasons, causes, in_calls: 0, unknown: 0 };
    let (mut waited_for, mut queued) = (HashMap::<i64, Intervals>::default(), 0_i64);
    for (op, start, end) in gaps(activity, span)? {
        if !wanted(op, end - start) {
            continue;
        }
        let Some(call) = activity.issuer(op) else {
            ledger.unknown += end - start;
            continue;
        };
        let submitted = call.end.clamp(start, end);
        queued += end - submitted;
        waited_for.entry(call.tid).or_default().push(start, submitted);
    }
    let mut calls = HashMap::<i64, Vec<&Call>>::default();
    for call in activity.calls.iter().filter(|call| waited_for.contains_key(&call.tid)) {
        calls.entry(call.tid).or_default().push(call);
    }
    let (mut blames, mut callers) = (HashMap::default(), Callers::new(selection.profile)?);
    for (tid, calls) in calls {
        let blame = Blame::new(&calls, &waited_for[&tid], &mut callers)?;
        ledger.in_calls += blame.in_calls.covered_within(span.start, span.end);
        ledger.unknown += blame.outside_calls.covered_within(span.start, span.end);
        blames.insert(tid, blame);
    }
    let backward = BackwardCalls::read(selection, process, &mut ledger.stacks)?;
    selection.each_host_sample(
        |thread| thread.process == process && waited_for.contains_key(&thread.tid),
        |sample| {
            ledger.caller = backward.behind(sample);
            blames.get_mut(&sample.thread.tid).map_or(Ok(()), |it| ledger.take(it, sample))
        },
    )?;
    for blame in blames.values_mut() {
        ledger.place_calls(blame, activity);
    }
    let (in_calls, unknown) = (ledger.in_calls, ledger.unknown);
    for (cause, time) in
        [(Cause::CudaCall, in_calls), (Cause::Queued, queued), (Cause::Unknown, unknown)]
    {
        ledger.reason(cause, None).idle_ns += time;
    }
    let mut reasons: Vec<_> = ledger.reasons.into_values().filter(|it| it.idle_ns > 0).collect();
    reasons.sort_by_cached_key(|it| {
        let place = it.frame.as_ref().map(|it| (it.name(), it.file.clone(), it.line));
        (Reverse(it.idle_ns), it.cause.name(), place)
    });
    Ok(reasons)
}

/// The recorded idle times within `span` in order, each with the work that the GPU was waiting for.
///
/// Ranks that share a GPU wait for one another, and it is chance whose launch comes first. So a
/// rank answers for all idle time since its own last work, as it would with a GPU of its own.
fn gaps<'a>(activity: &Activity<'a>, span: &Range<i64>) -> Result<Vec<(&'a Op, i64, i64)>> {
    let (selection, process) = (activity.selection, activity.ops[0].process);
    let sql = "SELECT rank NOT NULL FROM processes WHERE process_id = ?";
    let is_rank: bool = selection.profile.sql().query_row(sql, [process], |row| row.get(0))?;
    let (mut found, mut reach) = (Vec::new(), activity.ops[0].start);
    for op in activity.ops {
        let since = reach;
        reach = reach.max(op.end);
        if op.start <= since || !activity.is_chosen(op) {
            continue;
        }
        for (start, end) in activity.busy.between(since, op.start).iter() {
            let is_meant = (is_rank || end == op.start)
                && activity.unrecorded.covered_within(start, end) == 0
                && selection.has_host_event(process, None, start);
            let (start, end) = (start.max(span.start), end.min(span.end));
            if is_meant && start < end {
                let own = activity.holds.between(start, end);
                found.extend(own.iter().map(|(start, end)| (op, start, end)));
            }
        }
    }
    Ok(found)
}

/// Whether the calls during a sample may have been made from its stack.
fn may_have_called(sample: &HostSample<'_>, calls: &Intervals) -> bool {
    let &HostSample { span, state, interval, .. } = sample;
    let (start, end) = (span.start + interval, span.end - interval);
    match state {
        HostState::Gc | HostState::Pipe | HostState::MpiWait => false,
        HostState::CudaWait => true,
        // Calls at only the edges of a long sample belong to the lines before and after it.
        _ => end - start < interval || calls.covered_within(start, end) > 0,
    }
}

impl<'a> Blame<'a> {
    fn new(calls: &[&'a Call], idle: &Intervals, callers: &mut Callers<'_>) -> Result<Self> {
        let (mut blame, mut calling, mut reach) = (Self::default(), Intervals::default(), i64::MIN);
        for &call in calls {
            // A runtime call holds the driver's calls that it makes.
            let start = call.start.max(reach);
            if start >= call.end {
                continue;
            }
            calling.push(start, call.end);
            reach = call.end;
            if idle.covered_within(start, call.end) > 0 {
                let within = idle.within(start, call.end);
                match callers.of(call)? {
                    Some(frame) => blame.placed.push((call, frame, within)),
                    None => within.iter().for_each(|(start, end)| blame.in_calls.push(start, end)),
                }
            }
        }
        for (start, end) in idle.iter() {
            for (start, end) in calling.between(start, end).iter() {
                blame.outside_calls.push(start, end);
            }
        }
        Ok(blame)
    }
}

impl Ledger<'_> {
    fn place_calls(&mut self, blame: &mut Blame<'_>, activity: &Activity<'_>) {
        blame.runnable.merge();
        for (call, frame, idle) in &blame.placed {
            let on_core = idle.covered_outside(&blame.runnable);
            let off_core = idle.covered_within(call.start, call.end) - on_core;
            let state = if call.purpose == Purpose::Wait {
                HostState::CudaWait
            } else {
                HostState::Running
            };
            for (cause, state, time) in [
                (Cause::CudaCall, state, on_core),
                (Cause::State(HostState::Runnable), HostState::Runnable, off_core),
            ] {
                let callee = activity.call_names.get(&call.caller).cloned();
                self.reason(cause, Some(frame.clone())).add(state, callee, time);
            }
        }
    }

    /// The records of calls are exact and the edges of samples are not, so the records outrank them.
    fn take(&mut self, blame: &mut Blame<'_>, sample: &HostSample<'_>) -> Result<()> {
        let &HostSample { span, state, stack, .. } = sample;
        let before = blame.latest.replace((span, state, stack));
        let before = before.filter(|it| it.0.end == span.start);
        let carried = std::mem::take(&mut blame.carried);
        if state == HostState::Runnable && !blame.placed.is_empty() {
            blame.runnable.push(span.start, span.end);
        }
        if may_have_called(sample, &blame.in_calls) {
            let in_calls = blame.in_calls.covered_within(span.start, span.end).min(self.in_calls);
            self.in_calls -= in_calls;
            let cause =
                if state == HostState::Runnable { Cause::State(state) } else { Cause::CudaCall };
            self.add(cause, state, stack, in_calls)?;
        }

        let outside = |start, end| blame.outside_calls.covered_within(start, end);
        if state != HostState::CudaWait {
            let carried = if before.is_some() { carried } else { 0 };
            return self.explain(state, stack, outside(span.start, span.end) + carried);
        }
        // The wait was over, or had not begun. Next to a look that found other work, the time is
        // that look's. Further in, no look saw it.
        let edge = sample.interval.min(span.duration() / 2);
        let (head, tail) =
            (outside(span.start, span.start + edge), outside(span.end - edge, span.end));
        blame.carried = tail;
        match before.filter(|it| it.1 != HostState::CudaWait) {
            Some((_, state, stack)) => self.explain(state, stack, head),
            None => Ok(()),
        }
    }

    /// Accounts for time outside CUDA calls.
    fn explain(&mut self, state: HostState, stack: Option<i64>, time: i64) -> Result<()> {
        let time = time.min(self.unknown);
        if time == 0 {
            return Ok(());
        }
        self.unknown -= time;
        if self.causes.len() > 10 * MAX_REASONS {
            self.causes.clear();
        }
        let frames = self.stacks.get(stack)?;
        let cause =
            *self.causes.entry((stack, state as u8)).or_insert_with(|| Cause::of(state, &frames));
        self.add(cause, state, stack, time)
    }

    fn add(&mut self, cause: Cause, state: HostState, stack: Option<i64>, time: i64) -> Result<()> {
        if time == 0 {
            return Ok(());
        }
        let mut stack = self.stacks.get(stack)?;
        if self.caller.is_some() && !stack.own_frame().is_some_and(|it| it.is_users) {
            stack = self.stacks.get(self.caller)?;
        }
        self.reason(cause, stack.own_frame().cloned()).add(state, cause::callee(&stack), time);
        Ok(())
    }

    fn reason(&mut self, cause: Cause, frame: Option<Rc<HostFrame>>) -> &mut Reason {
        let mut key = (cause.name(), frame);
        if self.reasons.len() >= MAX_REASONS && !self.reasons.contains_key(&key) {
            key.1 = None;
        }
        self.reasons.entry(key).or_insert_with_key(|(_, frame)| {
            let (states, callees) = Default::default();
            Reason { cause, frame: frame.clone(), idle_ns: 0, states, callees }
        })
    }
}
