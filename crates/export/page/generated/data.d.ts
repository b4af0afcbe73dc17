// Made from src/html by `UPDATE_DOCS=1 cargo test -p warplens-export --lib`.

type Access = { requests: number | null, sectors_per_request: number | null, ideal_sectors_per_request: number | null, };

type Advice = { title: string, mangled: string | null, saving_ns: number | null, saving_percent: number | null, evidence: Array<string>, next_step: string, command: string | null, place: [number, number] | null, };

type ApiFunction = { name: string, total_ns: number | null, count: number, mean_ns: number | null, max_ns: number | null, errors: number | null, };

/**
 * Those of one launch.
 */
type Arguments = { mangled: string, launch: number,
/**
 * The position, type and value of each, and the size of what it points into.
 */
values: Array<[number, string | null, string | null, number | null]>, };

type CallingLine = { short_name: string, count: number, total_ns: number | null, function: string | null, source_file: string | null, line: number | null, };

type Change = { kind: string, short_name: string | null, verdict: string, change_percent: number | null, old: number | null, new: number | null, old_total_ns: number | null, new_total_ns: number | null, };

/**
 * The collectives of one operation and size.
 */
type Collectives = { op: string, bytes: number | null, rank_count: number | null, count: number, total_ns: number, transfer_ns: number | null, waiting_ns: number | null, bus_bytes_per_second: number | null, last_rank: number | null, };

/**
 * What `diff` says of two profiles.
 */
type Comparison = { headlines: Array<string>, notes: Array<string>, rows: Array<Change>, };

type CounterResult = { kernel_id: number | null, device: number | null, short_name: string, mangled: string | null, grid_x: number | null, grid_y: number | null, grid_z: number | null, block_x: number | null, block_y: number | null, block_z: number | null, percent: number | null, duration_ns: number | null, compute_percent: number | null, memory_percent: number | null, achieved_occupancy_percent: number | null, l1_hit_percent: number | null, l2_hit_percent: number | null, flop: number | null, flop_per_second: number | null, flop_per_byte: number | null, dram_bytes: number | null, dram_bytes_per_second: number | null, top_stalls: { [key in string]: number }, method: string, passes: number | null, caches: string | null, launches_differ: number | null, metrics: { [key in string]: number | null }, uncertainties: { [key in string]: number | null }, reason: string | null, page: KernelPage, };

/**
 * All that the page is given. Times are nanoseconds, and what is not known is null.
 */
type Data = { version: string, profiles: Array<Profile>, comparison: Comparison | null, timeline: Drawing, };

type Device = { device: number, name: string | null, busy_percent: number | null, sm_count: number | null, };

type Drawing = { processes: Array<string>, kernels: Array<KernelName>, owners: Array<Owner>, labels: Array<Label>, tracks: Array<Track>,
/**
 * What was thinned out, if anything.
 */
note: string | null,
/**
 * Where nothing was, if something was elsewhere.
 */
window: [number, number] | null, };

type Figures = { samples_percent: number | null, executed_percent: number | null, threads_per_warp: number | null, request: string, top_stall: string | null, };

type Finding = { cause: string, severity: string, message: string, evidence: Array<string>, fix: Array<string>, };

/**
 * A holder of memory at its peak.
 */
type Holder = { bytes: number, phase: string | null, name: string, operator: string | null, file: string | null, line: number | null, process_id: number, device: number | null, };

type HotLine = { demangled: string | null, source_file: string | null, line: number | null, source: string | null, samples: number, stalls: { [key in string]: number }, };

/**
 * A reason that the GPU was idle.
 */
type IdleReason = { idle_ns: number, phrase: string, function: string | null, file: string | null, line: number | null, callee: string | null, pid: number | null, rank: number | null, };

type Instruction = { offset: number, sass: string | null, figures: Figures, };

type Kernel = { name: string, short_name: string, demangled: string, mangled: string, percent: number | null, total_ns: number | null, count: number, mean_ns: number | null, min_ns: number | null, max_ns: number | null, stddev_ns: number | null, median_ns: number | null, outliers: number | null, outlier_ns: number | null, drift_percent: number | null, perturbed: number, measured: number, };

type KernelName = { profile: number, name: string, mangled: string, };

type KernelPage = { peaks: Peaks, memory: Traffic, };

/**
 * What like slices share.
 */
type Label = { kernel: number, grid: [number, number, number] | null, block: [number, number, number] | null, perturbed: boolean,
/**
 * An index of the timeline's owners.
 */
owner: number | null, } | { name: string, };

type LaunchShape = { mangled: string, count: number, grid_x: number | null, grid_y: number | null, grid_z: number | null, block_x: number | null, block_y: number | null, block_z: number | null, registers: number | null, shared_bytes: number | null, theoretical_percent: number | null, limiter: string | null, waves: number | null, };

type Level = { read_bytes: number | null, written_bytes: number | null, bytes: number | null, bytes_per_second: number | null, hit_percent: number | null, };

type ListedLine = { file: string | null, line: number | null, source: string | null, figures: Figures, instructions: Array<Instruction>, };

/**
 * What `run --source` measured of one kernel.
 */
type Listing = { mangled: string, launch: number | null, flaws: Array<string>, lines: Array<ListedLine>, };

type MatrixShape = { mangled_names: Array<string>, op: string, dtype: string | null, sizes: string | null, advice: string | null, inferred: number, calls: number, flop_per_second: number | null, };

type MemoryOperation = { kind: string, direction: string | null, source_kind: string | null, target_kind: string | null, count: number, total_ns: number | null, bytes: number | null, peak_bytes: number | null, bytes_per_second: number | null, };

type Module = { name: string, module_type: string | null, percent: number | null, gpu_ns: number, forward_ns: number, backward_ns: number, };

type NamedRange = { name: string, domain: string | null, total_ns: number | null, count: number, gpu_ns: number | null, kernels: number | null, };

type Owner = {
/**
 * Such as `aten::mm in head at train.py:7, forward`.
 */
description: string, module: string | null, };

type Peaks = { l1_percent: number | null, l2_percent: number | null, dram_percent: number | null, };

type Phase = { name: string, gpu_ns: number, iteration_ns: number | null, covered_iterations: number | null, iterations: number | null, covered_percent: number | null, };

/**
 * One profile. Each table has the name of its view.
 */
type Profile = { summary: Summary,
/**
 * What its times need to be on the timeline.
 */
offset: number, devices: Rows<Device>, phases: Rows<Phase>, modules: Rows<Module>, kernels: Rows<Kernel>, occupancy: Rows<LaunchShape>, counters: Rows<CounterResult>, hotspots: Rows<HotLine>, shapes: Rows<MatrixShape>, stacks: Rows<CallingLine>, memory: Rows<MemoryOperation>, peak: Rows<Holder>, api: Rows<ApiFunction>, ranges: Rows<NamedRange>, gaps: Rows<IdleReason>, ranks: Rows<Rank>, collectives: Rows<Collectives>, source: Rows<Listing>,
/**
 * By metric.
 */
units: { [key in string]: string | null },
/**
 * Major and minor, by device.
 */
capabilities: { [key in number]: [number | null, number | null] }, arguments: Array<Arguments>,
/**
 * The symbols of the kernels that communicate, which no pass of counters may cover.
 */
communicating: Array<string>, };

type Rank = { rank: number, compute_ns: number | null, communication_ns: number | null, exposed_ns: number | null, straggler: string | null, };

/**
 * The rows of a view that there is room for.
 */
type Rows<Row> = { rows: Array<Row>, left_out: number, };

type SharedMemory = { conflict_percent: number | null, };

/**
 * What the summary says of the whole run.
 */
type Summary = { file: string, command: string | null, wall_ns: number | null, recorded_ns: number | null, exit_status: number | null, filter: string | null, launches: number | null, perturbed: number | null, covered_percent: number | null, steady: string | null, steady_start_ns: number | null, steady_end_ns: number | null, steady_busy_percent: number | null, iterations: number | null, median_iteration_ns: number | null, usual: [number, number] | null, advice: Array<Advice>, advice_notes: Array<string>, findings: Array<Finding>, lacks: Array<string>, cautions: Array<string>, notes: { [key in string]: Array<string> }, };

type Track = {
/**
 * An index of `processes`.
 */
process: number, group: string, name: string, kind: TrackKind, unit: string,
/**
 * For memory, what the GPU has.
 */
capacity: number | null,
/**
 * For idle gaps, from the start of the GPU's first work to the end of its last.
 */
extent: [number, number] | null,
/**
 * In order of their starts. `start`, `link` and `number` are differences.
 */
start: Array<number>, duration: Array<number>, label: Array<number>, link: Array<number>, number: Array<number>,
/**
 * In place of the last three, for a track of levels.
 */
value: Array<number>,
/**
 * The start, width, count and summed duration of what was not kept.
 */
bins: Array<[number, number, number, number]>, };

/**
 * What a track holds. The last three are levels, and the others slices.
 */
type TrackKind = "idle" | "stream" | "ranges" | "calls" | "stacks" | "other" | "samples" | "state" | "memory";

type Traffic = { l1: Level, l2: Level, dram: Level, global_loads: Access | null, global_stores: Access | null, shared: SharedMemory | null, };
