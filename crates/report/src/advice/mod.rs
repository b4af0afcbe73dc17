//! What is slow and what to do about it, ranked by the time that it could save.
//!
//! ```no_run
//! use warplens_report::{Filter, advice};
//!
//! let profile = warplens_store::Profile::open("train.wlens")?;
//! for item in advice::advise(&profile, &Filter::default())?.items {
//!     println!("{}: {}", item.title, item.next_step);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Rules about the timeline work on a bounded stretch of it: `trace` reads that, `idle` gives the
//! GPU's idle time its causes, `gaps` finds them in the host's samples and `timeline` puts them into words. Rules about kernels see every
//! launch: `kernels` gathers what is known of each, `flaws` and `bounds` judge the program's own,
//! and `products` those of libraries. `lines` puts flaws on their lines, `whose` names modules, and `commands` says
//! what to run next.

mod bounds;
mod commands;
mod flaws;
mod gaps;
mod idle;
mod item;
mod kernels;
mod lines;
mod one_result;
mod origin;
mod paging;
mod products;
mod remedies;
mod surroundings;
mod timeline;
mod trace;
mod whose;

use std::cmp::Reverse;

use warplens_store::Profile;
use warplens_store::read::{Result, Selection};

pub use self::item::{Item, Rule};
pub(crate) use self::one_result::ResultAdviser;
pub(crate) use self::timeline::{IdleTime, Timeline};
use crate::counters::Results;
use crate::launch_shapes::LaunchShapes;
use crate::nothing_left;
use crate::output::text::{Unit, quantity};
use crate::steady::Loops;
pub use crate::steady::SteadyState;
use crate::{Error, Filter};

/// No advice is worth reading for less time than this.
const MIN_SAVING_NS: f64 = 1e6;

/// The advice on one profile.
#[derive(Clone, Debug, Default)]
pub struct Advice {
    /// The program's loop, if it has one.
    pub steady: Option<SteadyState>,
    /// The largest saving first. Those with no estimate come last.
    pub items: Vec<Item>,
    /// Sentences on what was not examined, and why.
    pub notes: Vec<String>,
}

/// Gives the advice on the part of a profile that `filter` keeps.
pub fn advise(profile: &Profile, filter: &Filter) -> std::result::Result<Advice, Error> {
    let advice = Selection::new(profile, filter).and_then(|selection| Advice::gather(&selection));
    advice.map_err(|error| Error::reading(profile, error))
}

impl Advice {
    pub(crate) fn gather(selection: &Selection<'_>) -> Result<Self> {
        let shapes = LaunchShapes::gather(selection)?;
        if shapes.iter().next().is_none() && !selection.filter.is_empty() {
            return Err(nothing_left(selection)?);
        }
        let results = Results::of(selection, &shapes)?;
        let loops = Loops::find(selection)?;
        Self::of(selection, Timeline::gather(selection, || Ok(&loops))?, &shapes, &results)
    }

    pub(crate) fn of(
        selection: &Selection<'_>,
        timeline: Timeline,
        shapes: &LaunchShapes,
        results: &Results,
    ) -> Result<Self> {
        let on_kernels = kernels::advise(selection, &timeline, shapes, results)?;
        let Timeline { steady, mut items, notes, .. } = timeline;
        items.extend(on_kernels);
        items.sort_by_key(|item| Reverse(item.saving_ns));
        Ok(Self { steady, items, notes })
    }
}

fn duration(nanoseconds: f64) -> String {
    quantity(nanoseconds, Unit::Duration)
}

/// A share from 0 to 1, as a whole percentage.
fn percentage(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
