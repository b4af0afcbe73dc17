//! Which launch gives what. It makes no CUDA call.
//!
//! A kernel's first launch is counted, and the later ones are sampled. With counters, only the
//! second is sampled, and they get the rest. Where counters come first, those two are the first
//! launches that they can spare.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};

use foldhash::HashMap;
use warplens_causes::{Finding, INSTRUCTIONS_NOT_COUNTED, SOURCE_INCOMPLETE};
use warplens_names::demangle;

use crate::code::CodeId;

/// After this many handovers, turns grow no longer.
const MAX_DOUBLINGS: u32 = 14;
const MAX_KERNELS_NAMED: usize = 6;

/// What a launch is used for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Turn {
    /// Its instructions are counted.
    Count,
    /// They are sampled.
    Sample,
    /// It is left alone, or to the counters.
    #[default]
    Rest,
}

/// How many sampled launches a kernel gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quota {
    All,
    /// As many as `-c` took of it.
    Taken,
    /// One, since counters need the others.
    One,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Counts {
    /// They are still to come. The text says what kept them from the last launch.
    Due(Option<&'static str>),
    Done,
    /// There will be none. With no text, that needs no finding, or has its own.
    Never(Option<String>),
}

/// A kernel that the filters have chosen. All graphs together are one, with no name.
pub(super) struct Kernel {
    name: Option<CString>,
    pub(super) counts: Counts,
    taken: u64,
    sampled: u64,
    pub(super) rested: u64,
}

impl Kernel {
    /// Whether it has yet to be counted or sampled.
    pub(super) fn wants_launch(&self) -> bool {
        matches!(self.counts, Counts::Due(_)) || self.sampled == 0
    }
}

pub(in crate::hotspots) struct Turns {
    quota: Quota,
    kernels: HashMap<CodeId, Kernel>,
    /// Whether each symbol that was launched by itself is chosen.
    launched: HashMap<CString, bool>,
    /// The symbols with samples that were not.
    sampled_elsewhere: BTreeSet<CString>,
    current: Turn,
    /// The launches since the sampler was started or put away.
    held: u64,
    /// How often it was put away, each of which takes about half a second.
    handovers: u32,
}

impl Turns {
    pub(super) fn new(quota: Quota) -> Self {
        let (kernels, launched, sampled_elsewhere, current, held, handovers) = Default::default();
        Self { quota, kernels, launched, sampled_elsewhere, current, held, handovers }
    }

    pub(super) fn current(&self) -> Turn {
        self.current
    }

    /// Notes a launch, and gives its kernel if this launch or an earlier one was taken.
    pub(super) fn arrive(
        &mut self,
        key: CodeId,
        name: Option<&CStr>,
        is_taken: bool,
    ) -> Option<&mut Kernel> {
        if let Some(name) = name
            && self.launched.get(name).is_none_or(|&is_chosen| is_taken && !is_chosen)
        {
            self.launched.insert(name.to_owned(), is_taken);
        }
        if is_taken {
            let counts = name.map_or(Counts::Never(None), |_| Counts::Due(None));
            let new =
                || Kernel { name: name.map(Into::into), counts, taken: 0, sampled: 0, rested: 0 };
            self.kernels.entry(key).or_insert_with(new).taken += 1;
        }
        self.kernel(key)
    }

    pub(super) fn kernel(&mut self, key: CodeId) -> Option<&mut Kernel> {
        self.kernels.get_mut(&key)
    }

    /// What a launch that is not counted should give. Each handover doubles the least length of a
    /// turn, so that a program with many kernels pays for few.
    pub(super) fn propose(&self, key: CodeId) -> Turn {
        let wants_samples = self.kernels.get(&key).is_some_and(|kernel| match self.quota {
            Quota::All => true,
            Quota::Taken => kernel.sampled < kernel.taken,
            Quota::One => kernel.sampled == 0,
        });
        let may_change = self.held >= (1 << self.handovers.min(MAX_DOUBLINGS)) / 4;
        let is_sampling = self.current == Turn::Sample;
        if (may_change && wants_samples) || (!may_change && is_sampling) {
            Turn::Sample
        } else {
            Turn::Rest
        }
    }

    /// Notes what a launch gave.
    pub(super) fn take(&mut self, key: CodeId, turn: Turn) {
        if (turn == Turn::Sample) != (self.current == Turn::Sample) {
            let is_put_away = turn == Turn::Count || turn == Turn::Rest && self.quota == Quota::One;
            self.handovers += u32::from(is_put_away);
            self.held = 0;
        }
        self.held += 1;
        self.current = turn;
        if let Some(kernel) = self.kernels.get_mut(&key) {
            kernel.sampled += u64::from(turn == Turn::Sample);
            kernel.rested += u64::from(turn == Turn::Rest);
        }
    }

    /// Whether a function's samples are kept. Those of a kernel that was not chosen are a chance part.
    pub(in crate::hotspots) fn keeps(&mut self, function: &CStr) -> bool {
        let known = self.launched.get(function).copied();
        if known.is_none() && !self.sampled_elsewhere.contains(function) {
            self.sampled_elsewhere.insert(function.to_owned());
        }
        known != Some(false)
    }

    pub(in crate::hotspots) fn any_sampled(&self) -> bool {
        self.kernels.values().any(|kernel| kernel.sampled > 0)
    }

    /// Says what the kernels lack, and forgets them for the next window.
    pub(in crate::hotspots) fn judge(&mut self) -> Vec<Finding> {
        let fresh = Self { current: self.current, ..Self::new(self.quota) };
        let Self { quota, kernels, launched, sampled_elsewhere, .. } =
            std::mem::replace(self, fresh);
        let (mut uncounted, mut incomplete) = (Reasons::default(), Reasons::default());
        for Kernel { name, counts, sampled, rested, .. } in kernels.values() {
            let Some(name) = name else {
                let symbols = sampled_elsewhere.iter().filter(|it| !launched.contains_key(*it));
                // A subroutine's name begins so.
                for name in symbols.filter(|it| !it.to_bytes().starts_with(b"$")) {
                    uncounted.add("launched only in a graph", name);
                }
                continue;
            };
            match counts {
                Counts::Due(None) => {
                    let why = "counters took every launch, and `--page source` puts source first";
                    incomplete.add(why, name);
                    continue;
                }
                Counts::Due(Some(why)) => uncounted.add(why, name),
                Counts::Never(Some(why)) => uncounted.add(why, name),
                _ => {}
            }
            let lacks_counters = quota == Quota::One && *rested == 0;
            let lacks = match (*sampled == 0, lacks_counters) {
                (true, true) => "no launch was left for stalls, counters or a time",
                (true, false) if *rested == 0 => "no launch was left for stalls or a time",
                (true, false) => "no launch was left for stalls",
                (false, true) => "no launch was left for counters",
                (false, false) => continue,
            };
            incomplete.add(lacks, name);
        }
        let findings = [
            uncounted.finding(INSTRUCTIONS_NOT_COUNTED.finding()),
            incomplete.finding(SOURCE_INCOMPLETE.finding()),
        ];
        findings.into_iter().flatten().collect()
    }
}

/// The kernels that each reason holds for.
#[derive(Default)]
struct Reasons(BTreeMap<String, BTreeSet<String>>);

impl Reasons {
    fn add(&mut self, reason: &str, symbol: &CStr) {
        self.0.entry(reason.into()).or_default().insert(demangle(&symbol.to_string_lossy()).bare);
    }

    fn finding(self, finding: Finding) -> Option<Finding> {
        let lines = self.0.into_iter().map(|(reason, names)| {
            let named = Vec::from_iter(names.iter().take(MAX_KERNELS_NAMED).cloned()).join(", ");
            match names.len().saturating_sub(MAX_KERNELS_NAMED) {
                0 => format!("{named}: {reason}"),
                more => format!("{named} and {more} more: {reason}"),
            }
        });
        Some(lines.fold(finding, Finding::evidence)).filter(|it| !it.evidence.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The turn of each launch, if each kernel's first is counted.
    fn play(turns: &mut Turns, launches: impl Iterator<Item = u32>) -> Vec<Turn> {
        let play_one = |number| {
            let key = CodeId::of(number);
            let kernel = turns.arrive(key, Some(c"k"), true).unwrap();
            let is_new = std::mem::replace(&mut kernel.counts, Counts::Done) != Counts::Done;
            let turn = if is_new { Turn::Count } else { turns.propose(key) };
            turns.take(key, turn);
            turn
        };
        launches.map(play_one).collect()
    }

    #[test]
    fn three_launches_of_each_of_two_kernels_give_both_everything() {
        let turns = play(&mut Turns::new(Quota::One), [1, 1, 1, 2, 2, 2].into_iter());
        assert_eq!(turns, [Turn::Count, Turn::Sample, Turn::Rest].repeat(2));
    }

    #[test]
    fn a_long_loop_gets_everything_with_few_handovers() {
        // Of 300 kernels, each is launched twice in a row.
        let iteration = (0..600).map(|launch| launch / 2);
        for quota in [Quota::All, Quota::One] {
            let mut turns = Turns::new(quota);
            let played = play(&mut turns, iteration.clone().cycle().take(600 * 12));
            // After 12, a turn has 1,024 launches and so holds the loop. One more ends that turn.
            assert!(turns.handovers <= 13, "{} handovers", turns.handovers);
            assert_eq!(turns.judge(), []);
            let last = if quota == Quota::All { Turn::Sample } else { Turn::Rest };
            assert!(played[600 * 8..].iter().all(|&turn| turn == last));
        }
    }
}
