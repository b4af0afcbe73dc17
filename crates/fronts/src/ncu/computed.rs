//! The metrics that come from a launch's record and its GPU's, and not from counters.

use std::sync::LazyLock;

use rusqlite::types::ValueRef;
use warplens_store::Profile;

use crate::results::{Launch, Reading, Value};

/// How their names begin, those that only ncu knows included.
const PREFIXES: [&str; 5] =
    ["launch__", "device__", "derived__", "profiler__", "sm__maximum_warps"];

/// The one value that no view has.
const RESERVED: &str = "?2";

const SM_COUNT: &str = "o.available_sms";

/// It is handed out 128 bytes at a time, or 256 before Ampere.
const SHARED_ALLOCATED: &str = "CASE WHEN d.compute_major < 8
    THEN (k.shared_bytes + ?2 + 255) / 256 * 256
    ELSE (k.shared_bytes + ?2 + 127) / 128 * 128 END";

/// A name, its unit and its SQL.
const COMPUTED: &[[&str; 3]] = &[
    ["device__attribute_compute_capability_major", "", "d.compute_major"],
    ["device__attribute_compute_capability_minor", "", "d.compute_minor"],
    ["device__attribute_display_name", "", "d.name"],
    ["device__attribute_max_blocks_per_multiprocessor", "", "d.sm_blocks"],
    ["device__attribute_max_registers_per_multiprocessor", "", "d.sm_registers"],
    ["device__attribute_max_shared_memory_per_multiprocessor", "", "d.sm_shared_bytes"],
    ["device__attribute_max_threads_per_multiprocessor", "", "d.sm_threads"],
    ["device__attribute_max_warps_per_multiprocessor", "", "d.sm_threads / 32"],
    ["device__attribute_multiprocessor_count", "", "d.sm_count"],
    ["device__attribute_total_memory", "", "d.memory_bytes"],
    ["launch__block_dim_x", "block", "k.block_x"],
    ["launch__block_dim_y", "block", "k.block_y"],
    ["launch__block_dim_z", "block", "k.block_z"],
    ["launch__block_size", "", "k.block_x * k.block_y * k.block_z"],
    ["launch__context_id", "", "k.context"],
    ["launch__grid_dim_x", "", "k.grid_x"],
    ["launch__grid_dim_y", "", "k.grid_y"],
    ["launch__grid_dim_z", "", "k.grid_z"],
    ["launch__grid_size", "", "o.blocks"],
    ["launch__occupancy_limit_blocks", "block", "o.limit_blocks"],
    ["launch__occupancy_limit_registers", "block", "o.limit_registers"],
    ["launch__occupancy_limit_shared_mem", "block", "o.limit_shared_memory"],
    ["launch__occupancy_limit_warps", "block", "o.limit_warps"],
    ["launch__registers_per_thread", "register/thread", "k.registers"],
    ["launch__registers_per_thread_allocated", "register/thread", "(k.registers + 7) / 8 * 8"],
    ["launch__shared_mem_per_block", "byte/block", "k.shared_bytes + ?2"],
    ["launch__shared_mem_per_block_allocated", "byte/block", SHARED_ALLOCATED],
    ["launch__shared_mem_per_block_driver", "byte/block", RESERVED],
    ["launch__shared_mem_per_block_dynamic", "byte/block", "k.dynamic_shared"],
    ["launch__shared_mem_per_block_static", "byte/block", "k.static_shared"],
    ["launch__sm_count", "SM", SM_COUNT],
    ["launch__stream_id", "", "k.stream"],
    ["launch__thread_count", "thread", "o.threads"],
    ["launch__waves_per_multiprocessor", "", "o.waves"],
    ["sm__maximum_warps_avg_per_active_cycle", "warp", "o.blocks_per_sm * (o.warps / o.blocks)"],
    ["sm__maximum_warps_per_active_cycle_pct", "%", "o.theoretical_percent"],
];

static QUERY: LazyLock<String> = LazyLock::new(|| {
    let columns: Vec<_> = COMPUTED.iter().map(|[_, _, sql]| *sql).collect();
    format!(
        "SELECT {} FROM kernels k, occupancy o LEFT JOIN devices d ON d.device = k.device
         WHERE k.id = ?1 AND o.kernel_id = ?1",
        columns.join(", ")
    )
});

pub(super) fn is_computed(name: &str) -> bool {
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    COMPUTED.iter().map(|[name, ..]| *name)
}

fn is_of_one_kernel(sql: &str) -> bool {
    !sql.starts_with("d.") && !["k.context", "k.stream", RESERVED, SM_COUNT].contains(&sql)
}

pub(super) fn readings(profile: &Profile, launch: &Launch) -> rusqlite::Result<Vec<Reading>> {
    let reserved = profile.reserved_shared_bytes(launch.device)?;
    profile.sql().prepare_cached(&QUERY)?.query_row((launch.result.kernel_id, reserved), |row| {
        let read = |(column, &[name, unit, sql]): (usize, &[&str; 3])| {
            let value = match row.get_ref(column)? {
                _ if launch.result.whole_graph && is_of_one_kernel(sql) => Value::Missing,
                ValueRef::Null => Value::Missing,
                ValueRef::Text(_) => Value::Text(row.get(column)?),
                _ => Value::Number(row.get(column)?),
            };
            Ok(Reading { name: name.to_owned(), unit: unit.to_owned(), value })
        };
        COMPUTED.iter().enumerate().map(read).collect()
    })
}
