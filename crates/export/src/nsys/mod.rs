//! The SQLite tables that scripts for Nsight Systems query.

mod codes;
mod json;

use std::io;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use rusqlite::{Connection, Params, params_from_iter};
use warplens_store::read::{
    Function, GpuStream, GpuWork, Kind, Launch, MemoryAction, PmSample, RangeKind, Records, Result,
    ScanError, Span,
};

use self::codes::{global_pid, global_tid, memory_kind};
pub(crate) use self::json::write_json;
use crate::draft::Draft;
use crate::source::Source;
use crate::timeline::Timeline;

/// The draft is thrown away if anything fails, so it needs no journal.
const SETTINGS: &str =
    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE; BEGIN";

pub(crate) fn write(timeline: &Timeline<'_>, draft: &Draft) -> Result<Vec<String>> {
    fill(timeline, &draft.path()).map(|(_, notes)| notes)
}

/// Makes the tables in a new file. Gives notes for the user too.
fn fill(timeline: &Timeline<'_>, path: &Path) -> Result<(Connection, Vec<String>)> {
    let db = warplens_store::create_draft(path)?;
    db.execute_batch(SETTINGS).map_err(unwritten)?;
    db.execute_batch(include_str!("schema.sql")).map_err(unwritten)?;
    let mut tables = Tables { db, strings: HashMap::default(), metrics: HashMap::default() };
    tables.describe(timeline)?;
    let notes = timeline.each_source(|source| tables.add(source))?;
    tables.db.execute_batch("COMMIT").map_err(unwritten)?;
    Ok((tables.db, notes))
}

fn unwritten(error: rusqlite::Error) -> ScanError {
    io::Error::other(error.to_string()).into()
}

struct Tables {
    db: Connection,
    strings: HashMap<String, i64>,
    /// The `metricId` of each name, for each GPU.
    metrics: HashMap<i64, HashMap<String, i64>>,
}

/// The columns that the tables of GPU activity begin with.
fn activity(
    source: &Source<'_>,
    stream: &GpuStream,
    span: Span,
    correlation: i64,
) -> Result<[Option<i64>; 7]> {
    let Span { start, end } = span.shifted(source.file.offset);
    let device = stream.device.and_then(|device| source.device(device));
    let pid = global_pid(source.process(stream.process)?);
    Ok([
        Some(start),
        Some(end),
        device,
        stream.context,
        stream.stream,
        Some(correlation),
        Some(pid),
    ])
}

/// An `INSERT` with a parameter for each column.
fn insertion(table: &str, columns: usize) -> String {
    format!("INSERT INTO {table} VALUES (?{})", ", ?".repeat(columns - 1))
}

impl Tables {
    fn insert(&self, sql: &str, values: impl Params) -> Result<()> {
        let statement = self.db.prepare_cached(sql);
        statement.and_then(|mut statement| statement.execute(values)).map(drop).map_err(unwritten)
    }

    fn insert_numbers(
        &self,
        table: &str,
        first: &[Option<i64>],
        rest: &[Option<i64>],
    ) -> Result<()> {
        let sql = insertion(table, first.len() + rest.len());
        self.insert(&sql, params_from_iter(first.iter().chain(rest)))
    }

    fn string(&mut self, text: &str) -> Result<i64> {
        if let Some(&id) = self.strings.get(text) {
            return Ok(id);
        }
        let id = self.strings.len() as i64 + 1;
        self.strings.insert(text.to_owned(), id);
        self.insert("INSERT INTO StringIds VALUES (?, ?)", (id, text)).map(|()| id)
    }

    fn describe(&self, timeline: &Timeline<'_>) -> Result<()> {
        let sql = "INSERT INTO META_DATA_EXPORT VALUES ('EXPORT_PRODUCT_NAME', 'warplens'),
            ('EXPORT_PRODUCT_VERSION', ?), ('EXPORT_SCHEMA_VERSION', '3.25.0')";
        self.insert(sql, [env!("CARGO_PKG_VERSION")])?;
        if !timeline.lacks.is_empty() {
            let sql = "INSERT INTO META_DATA_EXPORT VALUES ('WARPLENS_INCOMPLETE', ?)";
            self.insert(sql, [timeline.lacks.join("\n")])?;
        }
        let sql = "INSERT INTO TARGET_INFO_SESSION_START_TIME
            VALUES (?1, strftime('%Y-%m-%dT%H:%M:%S', ?1 / 1000000000, 'unixepoch'), NULL)";
        self.insert(sql, [timeline.start_unix_ns])?;
        for (id, gpu) in (0_i64..).zip(&timeline.devices) {
            let (major, minor) = (gpu.compute_major, gpu.compute_minor);
            self.insert(
                "INSERT INTO TARGET_INFO_GPU VALUES (?, ?, NULL, ?, ?, ?, ?, ?, ?, NULL)",
                (id, &gpu.name, gpu.memory_bytes, gpu.sm_count, &gpu.uuid, &gpu.chip, major, minor),
            )?;
        }
        Ok(())
    }

    fn add(&mut self, source: &Source<'_>) -> Result<()> {
        let mut devices: Vec<_> = source.file.devices.values().collect();
        devices.sort_unstable();
        for process in source.processes() {
            let values = (global_pid(process), process.pid, &process.stored.command);
            self.insert("INSERT INTO PROCESSES VALUES (?, ?, ?)", values)?;
            for device in &devices {
                let sql = "INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (?1, ?1, ?2)";
                self.insert(sql, (device, process.pid))?;
            }
        }
        for kind in Kind::ALL {
            match kind {
                Kind::Launch => self.add_kernels(source)?,
                Kind::GraphLaunch => self.add_graph_launches(source)?,
                Kind::MemoryOp => self.add_memory_ops(source)?,
                Kind::ApiCall => self.add_calls(source)?,
                Kind::Range => self.add_ranges(source)?,
                Kind::Wait => self.add_waits(source)?,
                Kind::PmSample => self.add_samples(source)?,
                Kind::Migration
                | Kind::HostSample
                | Kind::DeviceState
                | Kind::CounterResult
                | Kind::Hotspot
                | Kind::Owner
                | Kind::AllocatorEvent
                | Kind::Burst
                | Kind::Process
                | Kind::Device
                | Kind::Run => {}
            }
        }
        Ok(())
    }

    fn add_kernels(&mut self, source: &Source<'_>) -> Result<()> {
        let selection = source.selection();
        let (configs, mut known) =
            (selection.profile.launch_configs()?, vec![None; selection.functions.len()]);
        let sql = insertion("CUPTI_ACTIVITY_KIND_KERNEL", 23);
        selection.each_with_origin(Records::Launches, |work, origin| {
            let GpuWork::Launch(Launch { run, function, config, .. }) = work else { return Ok(()) };
            let Function { name, demangled, mangled } = &selection.functions[*function];
            let names = match &mut known[*function] {
                Some(names) => *names,
                unknown => *unknown.insert([
                    self.string(demangled)?,
                    self.string(name)?,
                    self.string(mangled)?,
                ]),
            };
            source.perturbed.update(|count| count + u64::from(run.perturbed));
            let config = &configs[config];
            let sizes =
                [config.grid, config.block].map(|it| it.map_or([None; 3], |it| it.map(Some)));
            let shape = [config.registers].into_iter().chain(sizes.into_iter().flatten());
            let memory = [config.static_shared, config.dynamic_shared, config.local_per_thread];
            let values = activity(source, run.stream, run.shown_span(), origin.correlation)?
                .into_iter()
                .chain(names.map(Some))
                .chain(shape.chain(memory).map(|it| it.map(i64::from)))
                .chain([origin.graph_node, origin.graph, Some(run.perturbed.into())]);
            self.insert(&sql, params_from_iter(values))
        })
    }

    fn add_graph_launches(&mut self, source: &Source<'_>) -> Result<()> {
        let sql = insertion("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", 8);
        source.selection().each_graph_launch(|launch| {
            if !launch.is_whole {
                return Ok(());
            }
            let values = activity(source, &launch.stream, launch.span, launch.correlation)?;
            self.insert(&sql, params_from_iter(values.into_iter().chain([Some(launch.graph)])))
        })
    }

    fn add_calls(&mut self, source: &Source<'_>) -> Result<()> {
        let (mut names, mut threads) = (HashMap::<String, i64>::default(), HashSet::default());
        source.excerpt.each_call(|call| {
            let thread = global_tid(source.process(call.process)?, call.tid);
            if threads.insert(thread) {
                let given = source.process(call.process)?.stored.thread_names.get(&call.tid);
                let name = self.string(given.unwrap_or(&format!("thread {}", call.tid)))?;
                self.insert("INSERT INTO ThreadNames VALUES (?, NULL, ?)", (name, thread))?;
            }
            if !names.contains_key(call.name) {
                names.insert(call.name.to_owned(), self.string(&codes::api_name(call.name))?);
            }
            let (Span { start, end }, is_driver) =
                (call.span.shifted(source.file.offset), call.is_driver());
            self.insert(
                "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (?, ?, ?, ?, ?, ?, ?)",
                (start, end, is_driver, thread, call.correlation, names[call.name], call.result),
            )
        })
    }

    fn add_memory_ops(&self, source: &Source<'_>) -> Result<()> {
        source.selection().each_with_origin(Records::MemoryOps, |work, origin| {
            let GpuWork::Memory(op) = work else { return Ok(()) };
            let first = activity(source, op.run.stream, op.run.span, origin.correlation)?;
            let (bytes, target) = (Some(op.bytes), Some(memory_kind(&op.kind.target)));
            match op.kind.action {
                MemoryAction::Copy => {
                    let (kind, source) = (codes::copy_kind(op.kind), memory_kind(&op.kind.source));
                    let rest = [bytes, Some(kind), Some(source), target, origin.graph_node];
                    self.insert_numbers("CUPTI_ACTIVITY_KIND_MEMCPY", &first, &rest)
                }
                MemoryAction::Memset => {
                    let rest = [None, bytes, target, origin.graph_node];
                    self.insert_numbers("CUPTI_ACTIVITY_KIND_MEMSET", &first, &rest)
                }
                action @ (MemoryAction::Alloc | MemoryAction::Free) => {
                    // These have one time, not two.
                    let rest =
                        [op.address, bytes, target, Some((action == MemoryAction::Free).into())];
                    self.insert_numbers("CUDA_GPU_MEMORY_USAGE_EVENTS", &first[1..], &rest)
                }
            }
        })
    }

    fn add_waits(&self, source: &Source<'_>) -> Result<()> {
        source.selection().each_wait(|wait| {
            let first = activity(source, &wait.stream, wait.span, wait.correlation)?;
            let rest = [Some(codes::wait_type(wait.kind)), wait.event];
            self.insert_numbers("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", &first, &rest)
        })
    }

    fn add_ranges(&self, source: &Source<'_>) -> Result<()> {
        let sql =
            "INSERT INTO NVTX_EVENTS (start, end, eventType, rangeId, text, globalTid, domainId)
            VALUES (?, ?, ?, ?, ?, ?, ?)";
        let shifted = |time: i64| time.saturating_add(source.file.offset);
        // The id of each process's domains. The default one is 0.
        let mut domains = HashMap::default();
        source.selection().each_range(|range| {
            let (start, none) = (shifted(range.start), None::<i64>);
            let (thread, mut domain) = (global_tid(source.process(range.process)?, range.tid), 0);
            if let Some(name) = &range.name.domain {
                let next = domains.len() as i64 + 1;
                domain = *domains.entry((range.process, name.clone())).or_insert(next);
                if domain == next {
                    self.insert(
                        sql,
                        (start, none, codes::DOMAIN_CREATED, none, name, thread, domain),
                    )?;
                }
            }
            let (end, kind) = (range.end.map(shifted), codes::range_type(range.kind));
            let id = (range.kind == RangeKind::StartEnd).then_some(range.id);
            self.insert(sql, (start, end, kind, id, &range.name.name, thread, domain))
        })
    }

    fn add_samples(&mut self, source: &Source<'_>) -> Result<()> {
        source.selection().each_pm_sample(|PmSample { series, span, value, .. }| {
            let Some(device) = source.device(series.device) else { return Ok(()) };
            let known = self.metrics.entry(device).or_default();
            let next = known.len() as i64;
            let id = known.get(&series.metric).copied().unwrap_or(next);
            if id == next {
                known.insert(series.metric.clone(), id);
                let sql = "INSERT INTO TARGET_INFO_GPU_METRICS VALUES (?, ?, ?)";
                self.insert(sql, (device, id, &series.metric))?;
            }
            let start = span.shifted(source.file.offset).start;
            self.insert("INSERT INTO GPU_METRICS VALUES (?, ?, ?, ?)", (start, device, id, value))
        })
    }
}
