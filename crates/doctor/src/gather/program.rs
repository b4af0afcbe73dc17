//! Watches a trial recording of the user's program from outside.

use std::collections::BTreeMap;
use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use warplens_cuda::linux_name;
use warplens_platform::others::{self, Running};
use warplens_probe::wait;

use super::processes;
use crate::facts::{Process, Program};

const LOOK_EVERY: Duration = Duration::from_millis(20);
/// How long the program gets to end once asked, and the recorder to save its profile.
const GRACE: Duration = Duration::from_secs(5);
const LIBRARIES: [&str; 3] = ["libcuda.so", "libcudart", "libcupti"];

/// Runs `recorder`, a command that starts the program, and notes which CUDA libraries each process
/// loads. After `time_limit` the program is asked to end, and then made to.
///
/// # Errors
/// If the recorder cannot be started.
pub fn watch_program(recorder: &mut Command, time_limit: Duration) -> io::Result<Program> {
    let (mut recorder, started) = (recorder.spawn()?, Instant::now());
    let mut seen = BTreeMap::new();
    let mut status = None;
    while status.is_none() && started.elapsed() < time_limit {
        let running = others::all();
        if let Some(recorder) = running.iter().find(|it| it.pid == recorder.id()) {
            for process in processes::descendants(&running, recorder.pid) {
                seen.extend(describe(process, recorder).map(|described| (process.pid, described)));
            }
        }
        status = wait(&mut recorder, LOOK_EVERY);
    }
    if status.is_none() {
        for end in [Running::terminate, Running::kill] {
            let running = others::all();
            processes::descendants(&running, recorder.id()).into_iter().for_each(end);
            if wait(&mut recorder, GRACE).is_some() {
                break;
            }
        }
        let _ = recorder.kill();
    }
    let mut processes: Vec<Process> = seen.into_values().collect();
    processes.dedup();
    Ok(Program { status: status.and_then(|status| status.code()), processes, ..Program::default() })
}

/// `None` for a process without CUDA, and for the recorder's own helpers.
fn describe(process: &Running, recorder: &Running) -> Option<Process> {
    let of_cuda = |path: &String| {
        let name = linux_name(path);
        LIBRARIES.iter().any(|stem| name.starts_with(stem))
    };
    let libraries: Vec<String> = process.libraries().into_iter().filter(of_cuda).collect();
    if libraries.is_empty() {
        return None;
    }
    let followed = process.has_variable("CUDA_INJECTION64_PATH")?;
    let child = process.parent != recorder.pid;
    let is_helper = !child && !followed && process.name == recorder.name;
    (!is_helper).then(|| Process { name: process.name.clone(), child, followed, libraries })
}
