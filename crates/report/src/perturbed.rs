//! What perturbed launches, and the agent's holds, mean for figures other than kernels' times.

use warplens_store::read::{Result, Selection};

/// The sentence for under a view's table, if the profile has either.
pub(crate) fn note(selection: &Selection<'_>, view: &str) -> Result<Option<String>> {
    let (of_launches, of_holds) = match view {
        "devices" => (
            "The span leaves out perturbed launches and the gaps around them.",
            "The span leaves out the idle time in which warplens held a thread.",
        ),
        "api" => (
            "Calls that counters held up are not timed. Other calls may have waited for them.",
            "Calls that warplens held up are not timed.",
        ),
        "ranges" => (
            "Host time includes the reading of counters. GPU time leaves out the perturbed launches \
             that have no measured time.",
            "Host time includes the time for which warplens held a thread.",
        ),
        _ => return Ok(None),
    };
    if selection.profile.has_perturbed_launches()? {
        return Ok(Some(of_launches.to_owned()));
    }
    Ok((!selection.profile.holds()?.is_empty()).then(|| of_holds.to_owned()))
}
