//! GPU time and memory by the operator, module and line that they belong to.
//!
//! Owners are recorded in bursts, so `coverage` first chooses the work that can stand for the run.
//! `time` adds that up by site, `memory` does the same for blocks, and `tree` arranges either by
//! module.

mod coverage;
pub(crate) mod memory;
mod time;
pub(crate) mod tree;

use std::collections::BTreeMap;

pub(crate) use self::coverage::{Coverage, filter_note};
pub(crate) use self::time::{Attribution, Work};

pub(crate) const NO_MODULE: &str = "(no module)";
pub(crate) const NO_OPERATOR: &str = "(no operator)";

/// A module's name with `*` for each number.
pub(crate) fn folded(module: &str) -> String {
    let parts = module.split('.').map(|part| if part.parse::<u32>().is_ok() { "*" } else { part });
    Vec::from_iter(parts).join(".")
}

/// The sum of each key's sizes.
pub(crate) fn sums_by_key<Key: Ord>(
    sizes: impl IntoIterator<Item = (Key, f64)>,
) -> BTreeMap<Key, f64> {
    let mut sums = BTreeMap::new();
    for (key, size) in sizes {
        *sums.entry(key).or_insert(0.0) += size;
    }
    sums
}

/// The key whose sizes add up to the most, and that sum.
pub(crate) fn heaviest<Key: Ord>(
    sizes: impl IntoIterator<Item = (Key, f64)>,
) -> Option<(Key, f64)> {
    sums_by_key(sizes).into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
}
