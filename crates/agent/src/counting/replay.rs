//! Choosing how to get several passes, and whether kernel replay is safe.
//!
//! A replay puts back the device memory that the program allocated, and nothing else. So unless
//! the user insists, it needs evidence that the kernel touches nothing else: from its code, its
//! arguments and the calls that the process has made.

use std::time::Duration;

use warplens_causes::{Finding, REPLAY_OUT_OF_MEMORY};
use warplens_counters::planner::Replays;
use warplens_cuda::cubin::{Abilities, RuntimeCall};
use warplens_cuda::cupti::{ApiCallback, Arguments};
use warplens_names::demangle;
use warplens_platform::host;
use warplens_spool::Replay;

use super::copies::OnDevice;
use super::kernels::Tag;
use super::results::Results;
use super::{Counting, pageable};
use crate::calls::CallKind;
use crate::sharing::has_peers;

/// Kernel replay takes about 0.2 s a launch, and longer with more memory to back up.
const FEW_LAUNCHES: u64 = 16;
const SMALL_BACKUP_BYTES: u64 = 8 << 30;
const WAIT_FOR_COPIES: Duration = Duration::from_millis(200);

/// What this call gives kernels to reach that is not plain device memory, if anything.
pub(super) fn shared_memory(
    counting: &Counting,
    kind: CallKind,
    call: ApiCallback<'_>,
) -> Option<String> {
    if counting.pinned.exposes(&counting.services.driver, kind, call) {
        return Some("pinned host memory that kernels can reach".into());
    }
    let function = call.function().to_string_lossy();
    match kind {
        CallKind::AllocateManaged => Some("managed memory".into()),
        // CUPTI 13.0 crashes at exit if memory that a replay had saved has since been unmapped.
        CallKind::Allocate if function == "cuMemCreate" => {
            Some("memory that it maps itself".into())
        }
        CallKind::Allocate if function.contains("Async") => Some("stream-ordered memory".into()),
        CallKind::Share if !function.starts_with("cuMemHost") => Some(function.into()),
        _ => None,
    }
}

/// Which launches a plan has replayed, if its metrics take several passes.
pub(super) fn replays(plan: &warplens_spool::Counting, count: Option<u64>) -> Replays {
    match plan.replay {
        // A replay has none of the cold caches that were asked for.
        Replay::Auto if plan.cold_caches => Replays::Never,
        Replay::Auto if count.is_none_or(|it| it > FEW_LAUNCHES) => Replays::FirstLaunches,
        Replay::Auto | Replay::KernelIfSafe | Replay::Kernel => Replays::Owed,
        Replay::Rotate | Replay::Application { .. } => Replays::Never,
    }
}

/// What in a kernel's code keeps a replay from being clearly safe, if anything does.
pub(super) fn code_hazard(abilities: Option<Abilities>) -> Option<&'static str> {
    let Some(abilities) = abilities else { return Some("has code that warplens could not read") };
    Some(match abilities.runtime_call? {
        RuntimeCall::Launch => "can launch work from the GPU",
        RuntimeCall::Heap => "uses the device heap",
        RuntimeCall::Print => "can print",
        RuntimeCall::Assert => "has an assert",
        RuntimeCall::Other => "calls the device runtime",
    })
}

/// Whether this launch may be replayed now. If so, other threads' copies wait until it ends.
pub(super) fn is_allowed(
    counting: &Counting,
    results: &mut Results,
    tag: &Tag,
    arguments: Option<Arguments<'_>>,
) -> bool {
    if counting.plan.replay == Replay::Kernel {
        let Some(hazard) = copy_hazard(counting) else { return true };
        results.not_replayed(counting, hazard);
        return false;
    }
    if let Some(hazard) = tag.hazard {
        results.not_replayed(counting, format!("{} {hazard}", demangle(&tag.name).bare));
        return false;
    }
    let given_host_memory = || {
        let seen = "may be given host memory, which this GPU can write";
        pageable::may_be_given(&counting.services.driver, arguments)
            .then(|| format!("{} {seen}", demangle(&tag.name).bare))
    };
    let copying = || !counting.copies.bar(WAIT_FOR_COPIES);
    let hazard = process_hazard(counting)
        .or_else(given_host_memory)
        .or_else(|| copying().then(|| "another thread was copying memory".into()))
        .or_else(|| copy_hazard(counting));
    let Some(hazard) = hazard else { return true };
    results.has_hazard_beyond_code = true;
    results.not_replayed(counting, hazard);
    false
}

/// A copy that could make CUPTI crash in a replay now. For one that nobody asked for, any counts.
fn copy_hazard(counting: &Counting) -> Option<String> {
    let is_hazard = match counting.copies.on_device() {
        OnDevice::Never => false,
        OnDevice::Earlier => counting.replays == Replays::FirstLaunches,
        OnDevice::Last => true,
    };
    is_hazard.then(|| "a copy within the GPU came before, after which a replay can crash".into())
}

/// What in the process keeps the replay of any kernel from being clearly safe now, if anything does.
fn process_hazard(counting: &Counting) -> Option<String> {
    if let Some(memory) = counting.outside_memory() {
        return Some(format!("the program uses {memory}, whose effects a replay cannot undo"));
    }
    if has_peers() {
        return Some("the process is one of several ranks, which may wait for each other".into());
    }
    match counting.services.driver.memory() {
        Ok((free, total)) if total - free <= SMALL_BACKUP_BYTES.min(free / 2) => None,
        Ok((free, total)) => {
            let [used, free] = [total - free, free].map(gibibytes);
            Some(format!("each launch would need a backup of {used}, with {free} free on the GPU"))
        }
        Err(error) => Some(error.to_string()),
    }
}

/// CUPTI backs up all memory in use: on the device while there is room, and then on the host.
pub(super) fn check_backup(counting: &Counting) -> Result<(), Finding> {
    let finding = REPLAY_OUT_OF_MEMORY.finding();
    let (free, total) = match counting.services.driver.memory() {
        Ok(memory) => memory,
        Err(error) => return Err(finding.evidence(error.to_string())),
    };
    let (used, on_host) = (total - free, host::available_memory().unwrap_or(0));
    if used <= free || used <= on_host / 2 {
        return Ok(());
    }
    let [used, free, on_host] = [used, free, on_host].map(gibibytes);
    Err(finding.evidence(format!(
        "the backup would be {used}, with {free} free on the GPU and {on_host} on the host, of \
         which at most half is taken; nothing was replayed"
    )))
}

fn gibibytes(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
}
