//! The fields that the page takes from the JSON of `report` and `diff`, under the same names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Number;

/// A number, if it is known.
pub(super) type Maybe = Option<Number>;
pub(super) type Text = Option<String>;
/// A start and an end.
pub(super) type Stretch = Option<[i64; 2]>;

macro_rules! rows {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),+ })+) => {$(
        $(#[$doc])*
        #[derive(Default, Deserialize, Serialize)]
        #[cfg_attr(test, derive(ts_rs::TS))]
        pub(super) struct $name { $(pub $field: $type),+ }
    )+};
}

rows! {
    /// What the summary says of the whole run.
    Summary {
        file: String, command: Text, wall_ns: Maybe, recorded_ns: Maybe, exit_status: Maybe,
        filter: Text, launches: Maybe, perturbed: Maybe, covered_percent: Maybe,
        steady: Text, steady_start_ns: Maybe, steady_end_ns: Maybe, steady_busy_percent: Maybe,
        iterations: Maybe, median_iteration_ns: Maybe, usual: Stretch,
        advice: Vec<Advice>, advice_notes: Vec<String>, findings: Vec<Finding>,
        lacks: Vec<String>, cautions: Vec<String>, notes: BTreeMap<String, Vec<String>>
    }
    Advice {
        title: String, mangled: Text, saving_ns: Maybe, saving_percent: Maybe,
        evidence: Vec<String>, next_step: String, command: Text, place: Stretch
    }
    Finding {
        cause: String, severity: String, message: String, evidence: Vec<String>, fix: Vec<String>
    }
    Device { device: i64, name: Text, busy_percent: Maybe, sm_count: Maybe }
    Phase {
        name: String, gpu_ns: i64, iteration_ns: Maybe, covered_iterations: Maybe,
        iterations: Maybe, covered_percent: Maybe
    }
    Module {
        name: String, module_type: Text, percent: Maybe, gpu_ns: i64, forward_ns: i64,
        backward_ns: i64
    }
    Kernel {
        name: String, short_name: String, demangled: String, mangled: String, percent: Maybe,
        total_ns: Maybe, count: i64, mean_ns: Maybe, min_ns: Maybe, max_ns: Maybe,
        stddev_ns: Maybe, median_ns: Maybe, outliers: Maybe, outlier_ns: Maybe,
        drift_percent: Maybe, perturbed: i64, measured: i64
    }
    LaunchShape {
        mangled: String, count: i64, grid_x: Maybe, grid_y: Maybe, grid_z: Maybe, block_x: Maybe,
        block_y: Maybe, block_z: Maybe, registers: Maybe, shared_bytes: Maybe,
        theoretical_percent: Maybe, limiter: Text, waves: Maybe
    }
    CounterResult {
        kernel_id: Maybe, device: Maybe, short_name: String, mangled: Text, grid_x: Maybe,
        grid_y: Maybe, grid_z: Maybe, block_x: Maybe, block_y: Maybe, block_z: Maybe,
        percent: Maybe, duration_ns: Maybe, compute_percent: Maybe, memory_percent: Maybe,
        achieved_occupancy_percent: Maybe, l1_hit_percent: Maybe, l2_hit_percent: Maybe,
        flop: Maybe, flop_per_second: Maybe, flop_per_byte: Maybe, dram_bytes: Maybe,
        dram_bytes_per_second: Maybe, top_stalls: BTreeMap<String, Number>, method: String,
        passes: Maybe, caches: Text, launches_differ: Maybe, metrics: BTreeMap<String, Maybe>,
        uncertainties: BTreeMap<String, Maybe>, reason: Text, page: KernelPage
    }
    KernelPage { peaks: Peaks, memory: Traffic }
    Peaks { l1_percent: Maybe, l2_percent: Maybe, dram_percent: Maybe }
    Traffic {
        l1: Level, l2: Level, dram: Level, global_loads: Option<Access>,
        global_stores: Option<Access>, shared: Option<SharedMemory>
    }
    Level {
        read_bytes: Maybe, written_bytes: Maybe, bytes: Maybe, bytes_per_second: Maybe,
        hit_percent: Maybe
    }
    Access { requests: Maybe, sectors_per_request: Maybe, ideal_sectors_per_request: Maybe }
    SharedMemory { conflict_percent: Maybe }
    /// What `run --source` measured of one kernel.
    Listing { mangled: String, launch: Maybe, flaws: Vec<String>, lines: Vec<ListedLine> }
    ListedLine {
        file: Text, line: Maybe, source: Text, figures: Figures, instructions: Vec<Instruction>
    }
    Instruction { offset: i64, sass: Text, figures: Figures }
    Figures {
        samples_percent: Maybe, executed_percent: Maybe, threads_per_warp: Maybe, request: String,
        top_stall: Text
    }
    HotLine {
        demangled: Text, source_file: Text, line: Maybe, source: Text, samples: i64,
        stalls: BTreeMap<String, Number>
    }
    MatrixShape {
        mangled_names: Vec<String>, op: String, dtype: Text, sizes: Text, advice: Text,
        inferred: i64, calls: i64, flop_per_second: Maybe
    }
    CallingLine {
        short_name: String, count: i64, total_ns: Maybe, function: Text, source_file: Text,
        line: Maybe
    }
    MemoryOperation {
        kind: String, direction: Text, source_kind: Text, target_kind: Text, count: i64,
        total_ns: Maybe, bytes: Maybe, peak_bytes: Maybe, bytes_per_second: Maybe
    }
    /// A holder of memory at its peak.
    Holder {
        bytes: i64, phase: Text, name: String, operator: Text, file: Text, line: Maybe,
        process_id: i64, device: Maybe
    }
    ApiFunction {
        name: String, total_ns: Maybe, count: i64, mean_ns: Maybe, max_ns: Maybe, errors: Maybe
    }
    NamedRange {
        name: String, domain: Text, total_ns: Maybe, count: i64, gpu_ns: Maybe, kernels: Maybe
    }
    /// A reason that the GPU was idle.
    IdleReason {
        idle_ns: i64, phrase: String, function: Text, file: Text, line: Maybe, callee: Text,
        pid: Maybe, rank: Maybe
    }
    Rank {
        rank: i64, compute_ns: Maybe, communication_ns: Maybe, exposed_ns: Maybe, straggler: Text
    }
    /// The collectives of one operation and size.
    Collectives {
        op: String, bytes: Maybe, rank_count: Maybe, count: i64, total_ns: i64, transfer_ns: Maybe,
        waiting_ns: Maybe, bus_bytes_per_second: Maybe, last_rank: Maybe
    }
    /// What `diff` says of two profiles.
    Comparison { headlines: Vec<String>, notes: Vec<String>, rows: Vec<Change> }
    Change {
        kind: String, short_name: Text, verdict: String, change_percent: Maybe, old: Maybe,
        new: Maybe, old_total_ns: Maybe, new_total_ns: Maybe
    }
}
