//! The idle time that a run's own flags may have caused.

use warplens_store::Profile;
use warplens_store::read::Result;

use crate::advice::idle::FRAMEWORK_GAP_NS;

/// Hot spots take about 60 ms to switch off.
const SWITCHING_NS: f64 = 100e6;
/// Their sampler takes about half a second to make, which `--source` does between launches.
const HANDOVER_NS: f64 = 2e9;
/// Setting a sampler up holds a launch for 1.5 s on a slow host, and ending a burst for less.
const SAMPLER_STALL_NS: f64 = 3e9;

/// A flag of the run that adds to the host's time between launches.
#[derive(Clone, Copy)]
pub(super) struct Overhead {
    flag: &'static str,
    /// Gaps of up to this long may be its doing.
    pub longest_ns: f64,
}

impl Overhead {
    pub fn of(profile: &Profile) -> Result<Option<Self>> {
        let asked = |setting| was_asked(profile, setting);
        let selects = asked("kernel-name")? || asked("nvtx-include")? || asked("launch-count")?;
        let (flag, longest_ns) = if asked("source")? {
            ("--source", HANDOVER_NS)
        } else if asked("hotspots")? && (selects || asked("launch-skip")?) {
            ("--hotspots", SWITCHING_NS)
        } else if asked("args")? || profile.has_arguments()? || profile.has_shapes()? {
            ("--args", FRAMEWORK_GAP_NS)
        } else if asked("stacks")? || profile.has_stacks()? {
            ("--stacks", FRAMEWORK_GAP_NS)
        } else {
            return Ok(None);
        };
        Ok(Some(Self { flag, longest_ns }))
    }

    pub fn note(self) -> String {
        format!(
            "The GPU waited for the host, but `{}` slows the host; record without it to see whether \
             the program does that too.",
            self.flag
        )
    }
}

/// A single stall of up to this long may be the doing of the run's sampler.
pub(super) fn sampler_stall_ns(profile: &Profile) -> Result<f64> {
    let has_sampler = profile.requested("set")?.iter().any(|set| set == "quick")
        || was_asked(profile, "hotspots")?
        || was_asked(profile, "source")?;
    Ok(if has_sampler { SAMPLER_STALL_NS } else { 0.0 })
}

fn was_asked(profile: &Profile, setting: &str) -> Result<bool> {
    Ok(!profile.requested(setting)?.is_empty())
}
