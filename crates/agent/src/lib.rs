//! The library that warplens injects into a CUDA program: callbacks in, spool out.
//!
//! # Start
//!
//! The driver loads it inside `cuInit`, and NVTX at a module's first annotation. Either makes the
//! process's `Session`: the plan, the spool, the window of time and the NVTX ranges. Only `cuInit`
//! goes on to `start` CUPTI and a thread of ours, so a program may annotate, fork and then use CUDA.
//!
//! # Records
//!
//! ```text
//! program's threads                              the agent's thread (flusher)
//!   CUPTI's buffers ──────────────────▶ Pool ──▶ Feature::amend ──▶ Decoder ──┐
//!   callbacks ──▶ Tracer ──▶ Feature::on ──▶ Journal ─────────────────────────┴─▶ spool
//!   NVTX calls ──▶ ranges, with NCCL's calls ─▶ Journal
//! ```
//!
//! For a trace, the program's threads only queue. The flusher decodes and writes, and makes every
//! flush, the last one included: a thread that is `ending` only wakes it and waits.
//!
//! # Features
//!
//! Everything beyond CUPTI's own records is a `Feature`, and `start` lists them. Each is given the
//! `Services`, and knows nothing of the others or of who calls it.
//!
//! | Module | Does |
//! |---|---|
//! | `operators` | PyTorch's operators, modules and lines, and `--memory` |
//! | `light` | `--light`: closes the window between bursts |
//! | `whole_graphs` | Times launches of graphs as a whole, in place of their nodes |
//! | `clients` | Keeps the records of the program's own profiler out |
//! | `host` | Samples of the host's threads, on a thread of its own |
//! | `details` | `--args` and `--stacks` |
//! | `counting` | Hardware counters for launches |
//! | `pm_sampling` | `--sample`: hardware counters over time |
//! | `quick` | `--set quick`: bursts of samples, which the store gives to kernels |
//! | `hotspots` | `--hotspots` and `--source`: samples and counts of instructions. It borrows launches from `counting` |
//! | `migrations` | Migrations and page faults of managed memory |
//! | `waits` | Records of synchronisation |
//! | `scopes` | The NVTX ranges around each launch |
//! | `unrecorded` | Findings for work that CUPTI does not report |
//!
//! To add one, implement the trait, ask `Switch::watch` for the `CallKind`s that it needs, and add
//! a line to `start_features`. Three rules keep it from harming the program:
//!
//! - Make CUDA calls inside `own`, and ignore events while `is_own`, since our calls reach our
//!   callbacks too.
//! - Ask the driver nothing while any stream is being captured (`captures`), and never wait for the
//!   GPU while work may be waiting for the program (`waiters`).
//! - Turn a failure into a finding, and switch only that feature off.
//!
//! Detail that costs too much to have on all the time takes its turns from `bursts`. A callback that
//! may block runs inside `holds::timed`, so that its time is not reported as the program's.

#![cfg_attr(windows, allow(dead_code, reason = "operators, and what only they use, need Linux"))]

mod burst_sampler;
mod bursts;
mod calls;
mod captures;
mod clients;
mod code;
mod connect;
mod control_poller;
mod counting;
mod cupti_candidates;
mod decoder;
mod details;
mod ending;
mod feature;
mod flusher;
mod frames;
mod holds;
#[cfg(target_os = "linux")]
mod host;
mod hotspots;
mod interner;
mod journal;
mod light;
mod local_memory;
mod metric_ids;
mod migrations;
mod modules;
#[cfg(target_os = "linux")]
mod operators;
mod own_calls;
mod pm_sampling;
mod pool;
mod quick;
mod ranges;
mod requests;
mod sampled_gpus;
mod scopes;
mod selection;
mod services;
mod session;
mod sharing;
mod spans;
mod start;
mod switch;
mod timed_mutex;
mod tracer;
mod unrecorded;
mod waiters;
mod waits;
mod whole_graphs;
mod window;

use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use warplens_cuda::cupti::client;
use warplens_cuda::nvtx;

use crate::session::Session;

/// The driver's entry point, named by `CUDA_INJECTION64_PATH`.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> i32 {
    if contain(|| Session::get().map(start::start_cuda)).is_none() {
        client::stand_aside();
    }
    1
}

/// The shim's entry point, for the program's own calls of CUPTI. It gives CUPTI's result, or -1
/// if the program's copy should answer.
///
/// # Safety
///
/// `function` is the name of the function that was called with `arguments`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warplens_client_call(
    function: *const c_char,
    arguments: &[usize; 4],
) -> i64 {
    // SAFETY: the caller's promise.
    contain(|| unsafe { clients::call(CStr::from_ptr(function), *arguments) }).map_or(-1, i64::from)
}

/// NVTX's entry point, named by `NVTX_INJECTION64_PATH`.
///
/// # Safety
///
/// Only NVTX may call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(get_export_table: nvtx::GetExportTable) -> i32 {
    let wanted = contain(|| Session::get().is_some_and(|session| session.plan.trace.nvtx));
    // SAFETY: the argument comes straight from NVTX.
    (wanted && unsafe { nvtx::install::<ranges::Annotator>(get_export_table) }).into()
}

/// The entry point of NVTX's extensions, in the same library.
///
/// # Safety
///
/// Only NVTX may call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtxExtension(module: *const c_void) -> i32 {
    let wanted = contain(|| Session::get().is_some_and(|session| session.plan.trace.nvtx));
    if wanted {
        // SAFETY: the argument comes straight from NVTX.
        unsafe { nvtx::install_extension::<ranges::Annotator>(module) };
    }
    wanted.into()
}

/// Keeps a panic out of the program. The session's panic hook has made a finding of it.
fn contain<T: Default>(action: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(action)).unwrap_or_default()
}

/// Locks a mutex, even a poisoned one: a panic elsewhere is no reason to stop recording.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
