//! `--trace device-state`: a child process reads NVML, and the launcher stores its readings.
//!
//! The child starts once the program has a context, and reads only the GPUs that have one. So it
//! delays no start and wakes no other GPU. If it fails or hangs, there are simply no more readings.

mod reader;

use std::env;
use std::time::Duration;

use warplens_probe::Child;
use warplens_spool::Plan;
use warplens_store::{Builder, DeviceReading};

pub use self::reader::serve;
use crate::commands::probe::Request;

/// The launcher's side of the child.
#[derive(Default)]
pub struct DeviceWatch {
    child: Option<Child>,
    /// The UUIDs that it was last told to read.
    gpus: Vec<String>,
}

impl DeviceWatch {
    /// Stores the readings so far, and has the child follow the GPUs of the profile being built.
    pub fn tend(&mut self, plan: &Plan, builder: &mut Builder, recording_was_on: bool) {
        if !plan.trace.device_state {
            return;
        }
        self.store_readings(builder);
        let gpus = if recording_was_on { builder.local_gpus() } else { &[] };
        if gpus == self.gpus {
            return;
        }
        self.gpus = gpus.to_vec();
        if self.child.is_none() {
            // A test of CUPTI's counters runs in a process of ours, which would pass for a stranger.
            let request = Request::DeviceState { counts_processes: !plan.needs_counters() };
            let start = |own: std::path::PathBuf| Child::start(&own, &request, Duration::ZERO);
            self.child = env::current_exe().ok().map(start);
        }
        if let Some(child) = &mut self.child {
            child.tell(&self.gpus);
        }
    }

    /// Stores the last readings, and ends the child.
    pub fn finish(mut self, builder: &mut Builder) {
        self.store_readings(builder);
    }

    fn store_readings(&mut self, builder: &mut Builder) {
        while let Some(reading) = self.child.as_mut().and_then(Child::ready::<DeviceReading>) {
            builder.add_reading(&reading);
        }
    }

    /// The child's id, so that it is not taken for a process that the program left running.
    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref()?.pid()
    }
}

impl Drop for DeviceWatch {
    fn drop(&mut self) {
        if let Some(child) = self.child.take() {
            child.dismiss();
        }
    }
}
