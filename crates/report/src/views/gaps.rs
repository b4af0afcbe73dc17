//! Why the GPU was idle, by cause and by the user's line.

use std::cmp::Reverse;
use std::io::Write;

use foldhash::HashMap;
use warplens_store::read::{Flag, Result, Selection, state_word};

use super::View;
use crate::advice::IdleTime;
use crate::nothing_left;
use crate::output::text::Unit::{Duration, Name, Percent, Raw};
use crate::output::text::{count, quantity};
use crate::output::{Column, Output, Sink};

pub(super) const VIEW: View = View {
    about: "Why the GPU was idle: what the host was doing, and at which of your lines",
    page: Some(page),
    ignores: &[Flag::Kernel, Flag::Module],
    ..View::table("gaps", COLUMNS, write)
};

const COLUMNS: &[Column] = &[
    Column::both("idle_ns", "Idle", Duration),
    Column::both("percent", "Of the time", Percent),
    Column::data("cause"),
    Column::both("phrase", "Cause", Raw),
    Column::both("function", "Function", Name),
    Column::shown("Where", Name),
    Column::data("file"),
    Column::data("line"),
    Column::both("callee", "Calling", Name).optional(),
    Column::data("state"),
    Column::data("examined_ns"),
    Column::data("process_id"),
    Column::both("pid", "Pid", Raw),
    Column::both("rank", "Rank", Raw),
];

/// A table leaves out the rest, and the rows that have less than this share of the idle time.
const SHOWN_ROWS: usize = 25;
const SHOWN_SHARE: f64 = 0.002;

fn write(selection: &Selection<'_>, sink: &mut dyn Sink) -> Result<()> {
    write_rows(selection, &IdleTime::gather(selection)?, usize::MAX, sink)
}

fn write_rows(
    selection: &Selection<'_>,
    idle: &IdleTime,
    limit: usize,
    sink: &mut dyn Sink,
) -> Result<()> {
    let processes: HashMap<_, _> =
        selection.profile.processes()?.into_iter().map(|it| (it.id, it)).collect();
    let all =
        idle.processes.iter().flat_map(|it| it.reasons.iter().map(move |reason| (it, reason)));
    let mut rows: Vec<_> = all.collect();
    rows.sort_by_key(|(_, reason)| Reverse(reason.idle_ns));
    for &(gaps, reason) in rows.iter().take(limit) {
        let (frame, process) = (reason.frame.as_deref(), processes.get(&gaps.process));
        sink.row(vec![
            reason.idle_ns.into(),
            (reason.idle_ns as f64 * 100.0 / gaps.examined_ns as f64).into(),
            reason.cause.name().into(),
            reason.phrase().into(),
            frame.and_then(|it| it.function.as_deref()).into(),
            frame.and_then(|it| it.place()).into(),
            frame.and_then(|it| it.file.as_deref()).into(),
            frame.and_then(|it| it.line).map(i64::from).into(),
            reason.callee().into(),
            reason.state().map(state_word).into(),
            gaps.examined_ns.into(),
            gaps.process.into(),
            process.map(|it| it.pid).into(),
            process.and_then(|it| it.rank).into(),
        ])?;
    }
    if let Some(rest) = rows.get(limit..).filter(|rest| !rest.is_empty()) {
        let time = quantity(rest.iter().map(|it| it.1.idle_ns as f64).sum(), Duration);
        sink.note(format!(
            "`--format csv` has {} more, of {time} in all.",
            count(rest.len() as i64)
        ));
    }
    Ok(())
}

fn page(selection: &Selection<'_>, output: Output, out: &mut dyn Write) -> Result<()> {
    let idle = IdleTime::gather(selection)?;
    let heading = match &idle.processes[..] {
        _ if idle.processes.iter().all(|it| it.reasons.is_empty()) => {
            if idle.processes.is_empty() && idle.notes.is_empty() && !selection.filter.is_empty() {
                return Err(nothing_left(selection)?);
            }
            output.notes(&["This profile has no gaps to show.".to_owned()], out)?;
            return Ok(output.notes(&idle.notes, out)?);
        }
        [only] => format!(
            "The GPU was idle for {} of the {} {}.",
            quantity(only.reasons.iter().map(|it| it.idle_ns as f64).sum(), Duration),
            quantity(only.examined_ns as f64, Duration),
            only.iterations.map_or("from its first work to its last".to_owned(), |iterations| {
                format!("of the steady state ({} iterations)", count(iterations as i64))
            }),
        ),
        _ => "The idle time of each process, in its steady state if it has one.".to_owned(),
    };
    output.notes(&[heading], out)?;
    writeln!(out)?;
    let has_ranks = selection.profile.processes()?.iter().any(|it| it.rank.is_some());
    let identity = if has_ranks { "rank" } else { "pid" };
    let mut columns = COLUMNS.to_vec();
    for column in columns.iter_mut().rev().take(2) {
        if idle.processes.len() == 1 || column.field.as_deref() != Some(identity) {
            column.heading = None;
        }
    }
    let mut sink = output.sink(&columns, out);
    let times = idle.processes.iter().flat_map(|it| &it.reasons).map(|it| it.idle_ns as f64);
    let least = times.clone().sum::<f64>() * SHOWN_SHARE;
    let shown = times.filter(|&time| time >= least).count().clamp(1, SHOWN_ROWS);
    write_rows(selection, &idle, shown, &mut *sink)?;
    sink.finish()?;
    drop(sink);
    Ok(output.notes(&idle.notes, out)?)
}
