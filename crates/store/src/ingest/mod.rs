//! Records to rows. Each kind of record has a module, and a line in each method of [`Tables`].

mod annotations;
mod calls;
mod child_graphs;
mod code;
mod collectives;
mod counters;
mod details;
mod device_states;
mod framework_ranges;
mod host;
mod hotspots;
mod kernels;
mod light;
mod memory;
mod migrations;
mod names;
mod owners;
mod places;
mod pm_samples;
mod ranges;
mod results;
mod rows;
mod sampled;
mod source;
mod stacks;

use rusqlite::{Connection, Result};
use warplens_causes::Finding;
use warplens_spool::{Plan, Record};

pub(crate) use code::Codes;
pub(crate) use collectives::complete_communicators;
pub use device_states::DeviceReading;
pub(crate) use source::Source;

#[derive(Default)]
pub(crate) struct Tables {
    places: places::Places,
    names: names::Names,
    kernels: kernels::Kernels,
    light: light::Light,
    memory: memory::Memory,
    migrations: migrations::Migrations,
    calls: calls::Calls,
    ranges: ranges::Ranges,
    annotations: annotations::Annotations,
    metrics: counters::Metrics,
    samples: pm_samples::Samples,
    details: details::Details,
    hotspots: hotspots::Hotspots,
    pub codes: Codes,
    owners: owners::Owners,
    host: host::HostSamples,
    pub symbols: stacks::Symbols,
}

impl Tables {
    pub fn store(&mut self, db: &Connection, from: &mut Source, record: &Record) -> Result<()> {
        let Self {
            places, names, kernels, memory, calls, ranges, metrics, samples, details, ..
        } = self;
        // A process earns its row with the first record that says more than "recording is on".
        if let Record::Recording { on, time } = *record
            && from.id().is_none()
        {
            from.early_switches.push((time, on));
            return Ok(());
        }
        places.enrol(db, from)?;
        self.light.note(db, from, places, record)?;
        match record {
            Record::CudaStarted(cuda) => places::add_cuda(db, from, cuda),
            Record::Recording { on, time } => places::add_switch(db, from, *time, *on),
            Record::Device(device) => {
                let row = places.add_device(db, from, device)?;
                self.owners.add_device(from, device.ordinal, row);
                Ok(())
            }
            Record::GreenContext { context, sm_count } => {
                places::add_green_context(db, from, *context, *sm_count)
            }
            Record::Name { id, text } => names.add(db, from, *id, text),
            Record::Kernel(kernel) => kernels.add(db, from, places, names, kernel),
            Record::Unfinished(work) => {
                kernels::Kernels::add_unfinished(db, from, places, names, work)
            }
            Record::GraphLaunch { execution, graph } => {
                self.light.add_graph_launch(db, from, places, execution, *graph, None)
            }
            Record::Transfer(transfer) => memory.add_transfer(db, from, places, transfer),
            Record::Allocation(allocation) => memory.add_allocation(db, from, places, allocation),
            Record::Migration(migration) => {
                self.migrations.add(from, migration);
                Ok(())
            }
            Record::Collective(call) => collectives::add_call(db, from, call),
            Record::Communicator(new) => collectives::add_communicator(db, from, new),
            Record::ApiCall(call) => calls.add_call(db, from, call),
            Record::Synchronization(wait) => calls.add_wait(db, from, places, wait),
            Record::RangeStart(start) => ranges.open(db, from, start),
            Record::RangeEnd { id, time } => ranges.close(db, from, *id, *time),
            Record::Scope { id, parent, range } => {
                ranges.add_scope(from, *id, *parent, *range);
                Ok(())
            }
            Record::Launch { correlation, scope } => {
                ranges.add_launch(from, *correlation, *scope);
                Ok(())
            }
            Record::Annotation(annotation) => self.annotations.add(db, from, ranges, annotation),
            Record::Detail(detail) => details.add(db, from, detail),
            Record::Ownership(record) => self.owners.add(db, from, record),
            Record::Host(record) => self.host.add(db, from, record),
            Record::Burst(burst) => owners::add_burst(db, from, burst),
            Record::GraphNode { node, scope } => ranges::add_node(db, from, *node, *scope),
            Record::GraphNodeCloned { node, original } => {
                ranges::add_clone(db, from, *node, *original)
            }
            Record::Metric(metric) => metrics.add(db, from, metric),
            Record::Counters(result) => counters::add_result(db, from, result),
            Record::PmSample(sample) => samples.add(db, from, places, sample),
            Record::SampleBurst(burst) => sampled::add_burst(db, from, places, burst),
            Record::Cubin(cubin) => {
                self.hotspots.add_cubin(cubin);
                self.codes.add_cubin(cubin);
                Ok(())
            }
            Record::Hotspots(found) => {
                self.hotspots.add(from, found);
                Ok(())
            }
            Record::Instructions(counts) => {
                self.codes.add(from, counts);
                Ok(())
            }
            // These are about the stream itself, which keeps them.
            Record::Process(_)
            | Record::Spawned(_)
            | Record::Lost { .. }
            | Record::Finding(_)
            | Record::End { .. }
            | Record::Resumed
            | Record::Epoch(_)
            | Record::Started
            | Record::Missed(_) => Ok(()),
        }
    }

    /// The UUIDs of the GPUs that processes of this machine have used.
    pub fn gpus_of(&self, host: &str) -> &[String] {
        self.places.gpus_of(host)
    }

    /// Stores a reading of one of those, and passes over that of any other.
    pub fn store_reading(
        &self,
        db: &Connection,
        plan: &Plan,
        reading: &DeviceReading,
    ) -> Result<()> {
        let Some(device) = self.places.find_device(&plan.host, &reading.uuid) else {
            return Ok(());
        };
        device_states::add(
            db,
            device,
            reading.time.wrapping_sub(plan.start.monotonic) as i64,
            reading,
        )
    }

    /// About how much the text and lists of a record add to the file, which counts against its size limit.
    pub fn variable_bytes(record: &Record) -> u64 {
        const DEMANGLING_GROWTH: usize = 8;
        const ITEM_BYTES: usize = 48;
        let bytes = match record {
            Record::Name { text, .. } => text.len() * DEMANGLING_GROWTH,
            Record::RangeStart(start) => start.name.len() + start.domain.map_or(0, str::len),
            Record::Annotation(annotation) => annotations::Annotations::bytes(annotation),
            Record::Collective(call) => 2 * ITEM_BYTES + call.communicator.map_or(0, str::len),
            Record::Communicator(new) => new.name.len() + new.split.map_or(0, |it| it.parent.len()),
            Record::Metric(metric) => metric.name.len(),
            Record::Counters(result) => (result.values.len() + result.launches.len()) * ITEM_BYTES,
            Record::PmSample(sample) => sample.values.len() * ITEM_BYTES,
            Record::SampleBurst(burst) => {
                let names: usize = burst.metrics.iter().map(|name| name.len() + 1).sum();
                names + size_of_val(&burst.ends[..]) + size_of_val(&burst.values[..])
            }
            Record::Detail(detail) => details::Details::bytes(detail),
            Record::Ownership(record) => record.text_bytes(),
            Record::Host(record) => record.stored_bytes(),
            _ => 0,
        };
        bytes as u64
    }

    /// Writes the rows that were held back to be inserted together.
    pub fn flush(&mut self, db: &Connection) -> Result<()> {
        self.kernels.flush(db)?;
        self.light.flush(db)?;
        self.memory.flush(db)?;
        self.migrations.flush(db)?;
        self.calls.flush(db)?;
        self.details.flush(db)?;
        self.owners.flush(db)?;
        self.host.flush(db)?;
        self.annotations.flush(db)?;
        self.ranges.flush(db)
    }

    /// Settles what depends on records that may come in any order. The user is waiting by now.
    pub fn resolve(&mut self, db: &Connection) -> Result<Vec<Finding>> {
        ranges::resolve_clones(db)?;
        child_graphs::resolve(db)?;
        framework_ranges::resolve(db)?;
        collectives::resolve(db)?;
        self.symbols.resolve(db)?;
        migrations::resolve(db)?;
        let others = [
            migrations::lost_records(db)?,
            self.details.finding(),
            self.hotspots.resolve(db, self.codes.counted())?,
            self.codes.resolve(db, &self.hotspots)?,
        ];
        Ok(results::resolve(db)?
            .into_iter()
            .chain(sampled::resolve(db)?)
            .chain(others.into_iter().flatten())
            .collect())
    }
}
