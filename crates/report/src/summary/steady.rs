//! The kernels of the steady state, apart from those of start-up.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;

use warplens_store::read::{Launch, Result, Selection};

use super::{Audience, Section};
use crate::output::text::{QUOTE_WIDTH, Unit, clip, count, quantity};
use crate::output::{Cell, Column};
use crate::short_names::short_names;
use crate::statistics::{Timing, grand_total, percent};
use crate::steady::{Loop, Loops};
use crate::views::kernels;

static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
    let added = ["steady_percent", "steady_ns", "steady_count"].map(Column::data);
    [kernels::COLUMNS, &added].concat()
});

pub(super) struct SteadyKernels {
    span: Range<i64>,
    within: kernels::Totals,
    /// Each function's launches before the span, and after it.
    outside: [Vec<Timing>; 2],
}

impl SteadyKernels {
    /// What counters delayed is no start-up, so a loop that follows them divides nothing. Nor does
    /// that of a light run, whose bursts stand for time beyond it.
    pub fn new(selection: &Selection<'_>, loops: &Loops) -> Option<Self> {
        let divides = |it: &&Loop| !it.follows_counters && selection.estimator.is_none();
        let span = loops.busiest().filter(divides)?.span.clone();
        let outside = [(); 2].map(|()| vec![Timing::default(); selection.functions.len()]);
        Some(Self { span, within: kernels::Totals::new(selection), outside })
    }

    pub fn add(&mut self, launch: &Launch<'_>) {
        let start = launch.run.span.start;
        if self.span.contains(&start) {
            self.within.add(launch);
        } else {
            let side = usize::from(start >= self.span.end);
            self.outside[side][launch.function].add(launch.run.time());
        }
    }

    /// People get the steady state in place of the whole run, if the two differ.
    fn replace(&self, selection: &Selection<'_>, section: &mut Section) -> Result<bool> {
        let names = short_names(&selection.functions);
        let note = |(side, timings): (&str, &Vec<Timing>)| {
            let launches: i64 = timings.iter().map(|it| it.count).sum();
            let (_, top) = timings.iter().zip(&names).max_by_key(|(it, _)| (it.total, it.count))?;
            let top = clip(top, QUOTE_WIDTH);
            let time = quantity(grand_total(timings) as f64, Unit::Duration);
            match launches {
                0 => None,
                1 => Some(format!("{side} the steady state, 1 launch of {top} took {time}.")),
                _ => Some(format!(
                    "{side} the steady state, {} launches took {time}, led by {top}.",
                    count(launches)
                )),
            }
        };
        let notes: Vec<_> =
            ["Before", "After"].into_iter().zip(&self.outside).filter_map(note).collect();
        if notes.is_empty() {
            return Ok(false);
        }
        let all = section.rows.len() as i64 + section.left_out;
        section.title = "Kernels in the steady state".to_owned();
        section.rows.clear();
        section.notes.clear();
        self.within.write(selection, section)?;
        section.left_out = all - section.rows.len() as i64;
        section.notes.push(notes.join(" "));
        Ok(true)
    }
}

/// Makes the section of the whole run's kernels say what the steady state spends its time on.
/// Programs keep the view's rows, with more fields and in the steady state's order.
/// Returns whether the section now leaves launches out.
pub(super) fn apply(
    steady: Option<&SteadyKernels>,
    selection: &Selection<'_>,
    audience: Audience,
    section: &mut Section,
) -> Result<bool> {
    if audience == Audience::People {
        return steady.map_or(Ok(false), |steady| steady.replace(selection, section));
    }
    let is_mangled = |column: &Column| column.field.as_deref() == Some("mangled");
    let mangled = section.columns.iter().position(is_mangled).expect("kernels have a mangled name");
    let timings = &steady.map(|steady| steady.within.timings()).unwrap_or_default();
    let timing = |row: &[Cell]| {
        let name = row[mangled].raw();
        timings.get(selection.functions.binary_search_by(|it| (*it.mangled).cmp(&name)).ok()?)
    };
    section.rows.sort_by_cached_key(|row| Reverse(timing(row).map(|it| it.total)));
    let whole = grand_total(timings);
    for row in &mut section.rows {
        let cells = timing(row).map_or([Cell::Null, Cell::Null, Cell::Null], |it| {
            [percent(it.total, whole).into(), it.total.into(), it.count.into()]
        });
        row.extend(cells);
    }
    section.columns = &COLUMNS;
    Ok(false)
}
