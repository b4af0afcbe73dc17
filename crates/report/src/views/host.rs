//! The functions of the host, by the time that threads spent in them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::rc::Rc;

use foldhash::HashMap;
use warplens_store::read::{HostFrame, HostStacks, Kind, Result, Selection};

use super::View;
use crate::nothing_left;
use crate::output::text::Unit::{Duration, Name};
use crate::output::text::count;
use crate::output::{Column, Output, Sink};

pub(super) const VIEW: View = View {
    about: "The host's functions by their time, yours first",
    page: Some(page),
    ignores: Kind::HostSample.ignores(),
    ..View::table("host", COLUMNS, write)
};

const COLUMNS: &[Column] = &[
    Column::both("own_ns", "Own", Duration),
    Column::both("self_ns", "Self", Duration),
    Column::both("total_ns", "Total", Duration),
    Column::both("waiting_ns", "Waiting", Duration).optional(),
    Column::data("function"),
    Column::shown("Function", Name),
    Column::shown("Where", Name),
    Column::data("file"),
    Column::data("line"),
    Column::data("module"),
];

/// A table leaves out the rest.
const SHOWN_ROWS: usize = 30;
/// Samples are summed by stack, this many stacks at a time.
const STACKS_HELD: usize = 500_000;
/// Past this many functions, the self time of a new one counts as that of no function.
const MAX_FUNCTIONS: usize = 50_000;

#[derive(Default)]
struct Totals {
    own: i64,
    innermost: i64,
    total: i64,
    waiting: i64,
    /// The own and the total time of each line.
    lines: BTreeMap<Option<u32>, [i64; 2]>,
    /// The number of the latest stack that counted, so that recursion counts once.
    counted: u64,
}

#[derive(Default)]
struct Functions {
    /// By a frame with no line. Time with no stack is under `None`.
    all: HashMap<Option<Rc<HostFrame>>, usize>,
    /// The same places by frames with their lines, which saves copying names.
    places: HashMap<Rc<HostFrame>, usize>,
    totals: Vec<Totals>,
    stacks: u64,
}

impl Functions {
    fn gather(selection: &Selection<'_>) -> Result<Self> {
        let (mut functions, mut stacks) = (Self::default(), HostStacks::new(selection.profile));
        let mut times = BTreeMap::<Option<i64>, [i64; 2]>::new();
        selection.each_host_sample(
            |_| true,
            |sample| {
                if !sample.is_idle_helper() {
                    let time = &mut times.entry(sample.stack).or_default()
                        [usize::from(!sample.is_computing())];
                    *time = time.saturating_add(sample.span.duration());
                }
                if times.len() >= STACKS_HELD {
                    functions.add(&mut stacks, std::mem::take(&mut times))?;
                }
                Ok(())
            },
        )?;
        functions.add(&mut stacks, times)?;
        Ok(functions)
    }

    /// Takes the time of each stack: computing, and waiting.
    fn add(
        &mut self,
        stacks: &mut HostStacks<'_>,
        times: BTreeMap<Option<i64>, [i64; 2]>,
    ) -> Result<()> {
        let add = |sum: &mut i64, time: i64| *sum = sum.saturating_add(time);
        for (id, [computing, waiting]) in times {
            let (stack, time) = (stacks.get(id)?, computing.saturating_add(waiting));
            self.stacks += 1;
            for depth in 0..stack.frames.len().max(1) {
                let frame = stack.frames.get(depth);
                let place = self.place(frame);
                let totals = &mut self.totals[place];
                let line = totals.lines.entry(frame.and_then(|it| it.line)).or_default();
                if stack.own == Some(depth) {
                    add(&mut totals.own, time);
                    add(&mut line[0], time);
                }
                add(&mut totals.innermost, if depth == 0 { time } else { 0 });
                if std::mem::replace(&mut totals.counted, self.stacks) != self.stacks {
                    add(&mut totals.total, time);
                    add(&mut totals.waiting, waiting);
                    add(&mut line[1], time);
                }
            }
        }
        Ok(())
    }

    fn place(&mut self, frame: Option<&Rc<HostFrame>>) -> usize {
        if let Some(&place) = frame.and_then(|it| self.places.get(it)) {
            return place;
        }
        let mut key = frame.map(|it| Rc::new(HostFrame { line: None, ..HostFrame::clone(it) }));
        if self.all.len() >= MAX_FUNCTIONS && !self.all.contains_key(&key) {
            key = None;
        }
        let place = *self.all.entry(key).or_insert(self.totals.len());
        if place == self.totals.len() {
            self.totals.push(Totals::default());
        }
        if self.places.len() < MAX_FUNCTIONS {
            self.places.extend(frame.map(|it| (it.clone(), place)));
        }
        place
    }

    fn write(&self, limit: usize, sink: &mut dyn Sink) -> Result<()> {
        let mut rows: Vec<_> = self
            .all
            .iter()
            .map(|(frame, &place)| (frame.as_deref(), &self.totals[place]))
            .collect();
        rows.sort_by_key(|&(frame, it)| {
            (Reverse((it.own, it.innermost, it.total)), frame.map(HostFrame::function_key))
        });
        for &(frame, totals) in rows.iter().take(limit) {
            let line = totals.lines.iter().max_by_key(|it| it.1).and_then(|it| *it.0);
            let [function, file, module] = frame.map(HostFrame::function_key).unwrap_or_default();
            sink.row(vec![
                totals.own.into(),
                totals.innermost.into(),
                totals.total.into(),
                totals.waiting.into(),
                function.into(),
                frame.map_or("[unknown]".to_owned(), HostFrame::name).into(),
                frame.and_then(|it| HostFrame { line, ..it.clone() }.place()).into(),
                file.into(),
                line.map(i64::from).into(),
                module.into(),
            ])?;
        }
        if rows.len() > limit {
            sink.note(format!("`--format csv` has {} more.", count((rows.len() - limit) as i64)));
        }
        Ok(())
    }
}

fn write(selection: &Selection<'_>, sink: &mut dyn Sink) -> Result<()> {
    Functions::gather(selection)?.write(usize::MAX, sink)
}

fn page(selection: &Selection<'_>, output: Output, out: &mut dyn Write) -> Result<()> {
    let functions = Functions::gather(selection)?;
    let note = if !functions.all.is_empty() {
        let mut sink = output.sink(COLUMNS, out);
        functions.write(SHOWN_ROWS, &mut *sink)?;
        sink.finish()?;
        "Own is the time in one of your functions and the libraries that it calls, and Self the time \
         in a function itself. Times are summed over threads; those that make no CUDA call count only while they have work."
    } else if selection.filter.is_empty() {
        "This profile has nothing for `--view host`: it has no samples of the host's threads."
    } else {
        return Err(nothing_left(selection)?);
    };
    Ok(output.notes(&[note.to_owned()], out)?)
}
