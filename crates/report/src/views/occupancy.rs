//! Each function and launch shape, with what limits its occupancy. It needs no counters.

use std::cmp::Reverse;

use foldhash::HashMap;
use warplens_store::read::{Result, Selection};

use super::View;
use crate::counters::launch_cells;
use crate::output::text::Unit::{Bytes, Count, Duration, Name, Number, Percent, Raw};
use crate::output::{Column, Sink};
use crate::short_names::short_names;
use crate::statistics::Timing;

pub(super) const VIEW: View = View {
    about: "Each launch shape, with its theoretical occupancy and what limits it",
    ..View::table("occupancy", COLUMNS, write)
};

const COLUMNS: &[Column] = &[
    Column::both("total_ns", "Total", Duration),
    Column::both("theoretical_percent", "Theoretical", Percent),
    Column::both("limiter", "Limiter", Name),
    Column::both("waves", "Waves", Number).optional(),
    Column::shown("Blocks", Count).optional(),
    Column::shown("Block size", Count).optional(),
    Column::both("registers", "Regs", Raw).optional(),
    Column::both("shared_bytes", "Shared", Bytes).optional(),
    Column::both("device", "GPU", Raw).optional(),
    Column::data("grid_x"),
    Column::data("grid_y"),
    Column::data("grid_z"),
    Column::data("block_x"),
    Column::data("block_y"),
    Column::data("block_z"),
    Column::data("static_shared"),
    Column::data("dynamic_shared"),
    Column::data("threads"),
    Column::data("blocks_per_sm"),
    Column::data("limit_warps"),
    Column::data("limit_blocks"),
    Column::data("limit_registers"),
    Column::data("limit_shared_memory"),
    Column::data("name"),
    Column::data("demangled"),
    Column::data("mangled"),
    Column::both("count", "Count", Count).optional(),
    Column::both("short_name", "Kernel", Name),
];

const LAUNCH_COLUMNS: &str = "theoretical_percent, limiter, waves, blocks,
    block_x * block_y * block_z, registers, shared_bytes, device,
    grid_x, grid_y, grid_z, block_x, block_y, block_z, static_shared, dynamic_shared,
    threads, blocks_per_sm, limit_warps, limit_blocks, limit_registers, limit_shared_memory,
    name, demangled, mangled";

fn write(selection: &Selection<'_>, sink: &mut dyn Sink) -> Result<()> {
    let mut shapes = HashMap::default();
    selection.each_launch(|launch| {
        let first = (launch.id, launch.function, Timing::default());
        let (_, _, timing) =
            shapes.entry((launch.config, launch.run.stream.device)).or_insert(first);
        timing.add(launch.run.time());
        Ok(())
    })?;
    let mut shapes: Vec<_> = shapes.into_values().collect();
    shapes.sort_by_key(|&(launch, _, timing)| (Reverse(timing.total), launch));
    let short_names = short_names(&selection.functions);
    for (launch, function, timing) in shapes {
        let mut cells = vec![timing.total()];
        cells.extend(launch_cells(selection, launch, LAUNCH_COLUMNS)?);
        cells.extend([timing.count.into(), short_names[function].as_str().into()]);
        sink.row(cells)?;
    }
    Ok(())
}
