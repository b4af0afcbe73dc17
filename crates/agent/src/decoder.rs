//! From CUPTI's records to ours.

use std::collections::{HashMap, HashSet};

use warplens_cuda::cupti::{self, Activity, Buffer};
use warplens_platform::host::{monotonic_ns, thread_id};
use warplens_spool::record::{
    Allocation, ApiCall, Device, Execution, GraphNode, Kernel, Loss, MemoryKind, SmLimits,
    Transfer, Unfinished,
};
use warplens_spool::{ApiCalls, Batch, Record};

use crate::code::CodeId;
use crate::feature::Feature;
use crate::holds;
use crate::journal::Journal;
use crate::services::Services;

/// What the driver and the runtime give for a launch whose blocks need too many registers.
const OUT_OF_RESOURCES: u32 = 701;

pub(crate) struct Decoder {
    services: &'static Services,
    features: &'static [&'static dyn Feature],
    /// Whether CUPTI goes on tracing kernels while recording is off.
    kernels_stay_on: bool,
    batch: Batch,
    names: HashMap<Box<[u8]>, u32>,
    /// Of each name, in order of id.
    code_ids: Vec<CodeId>,
    devices: Vec<u32>,
    own_tid: u32,
}

impl Decoder {
    /// Make it on the thread that will use it, whose own calls it leaves out.
    pub(crate) fn new(
        services: &'static Services,
        features: &'static [&'static dyn Feature],
    ) -> Self {
        let (batch, names, code_ids, devices) = Default::default();
        let kernels_stay_on = services.switch.kernels_stay_on();
        Self {
            services,
            features,
            kernels_stay_on,
            batch,
            names,
            code_ids,
            devices,
            own_tid: thread_id(),
        }
    }

    pub(crate) fn write(&mut self, journal: &Journal) {
        journal.write(&self.batch);
        self.batch.clear();
    }

    pub(crate) fn decode(&mut self, buffer: &Buffer, untimed: Loss) {
        let (mut without_times, mut refused) = (Vec::new(), HashSet::new());
        for mut activity in self.services.cupti.records(buffer) {
            if let Activity::ApiCall(cupti::ApiCall {
                correlation, result: OUT_OF_RESOURCES, ..
            }) = activity
            {
                refused.insert(correlation);
            }
            let is_kept = self.features.iter().all(|feature| feature.amend(&mut activity));
            if !is_kept || !self.is_wanted(&activity) {
                continue;
            }
            let record = match activity {
                Activity::Kernel(kernel) => self.kernel(kernel),
                Activity::Graph { execution, graph } => self.graph_launch(execution, graph),
                Activity::Transfer(transfer) => self.transfer(transfer),
                Activity::Allocation(allocation) => Some(self.allocation(allocation)),
                // Their feature writes them, once it has joined neighbours.
                Activity::Migration(_) => None,
                Activity::ApiCall(call) => self.call(call),
                Activity::GreenContext { context, sm_count } => {
                    Some(Record::GreenContext { context, sm_count })
                }
            };
            match (record, activity) {
                (Some(record), _) => self.batch.push(&record),
                (None, Activity::Kernel(_) | Activity::Graph { .. } | Activity::Transfer(_)) => {
                    without_times.push(activity);
                }
                (None, _) => {}
            }
        }
        // A launch that is refused so leaves a record of what never ran.
        without_times.retain(|activity| {
            !matches!(activity, Activity::Kernel(it) if refused.contains(&it.execution.correlation))
        });
        if !without_times.is_empty() {
            self.batch.push(&Record::Lost { reason: untimed, count: without_times.len() as u64 });
        }
        if untimed == Loss::Unfinished {
            without_times.into_iter().for_each(|activity| self.add_unfinished(activity));
        }
    }

    fn add_unfinished(&mut self, activity: Activity<'_>) {
        let (execution, name) = match activity {
            Activity::Kernel(kernel) => (kernel.execution, Some(self.kernel_name(kernel))),
            Activity::Transfer(transfer) => (transfer.execution, None),
            _ => return,
        };
        let (execution, time) = (self.place(execution, 0), monotonic_ns());
        self.batch.push(&Record::Unfinished(Unfinished { execution, name, time }));
    }

    /// Whether the plan asks for a record. Some defects of CUPTI make us switch on more.
    fn is_wanted(&self, activity: &Activity<'_>) -> bool {
        match *activity {
            Activity::Kernel(cupti::Kernel {
                execution: cupti::Execution { start, .. }, ..
            }) => {
                !(self.kernels_stay_on && start != 0 && self.services.switch.was_off(start, start))
            }
            Activity::Transfer(_) => self.services.session.plan.trace.copies,
            _ => true,
        }
    }

    pub(crate) fn describe_device(&mut self, ordinal: u32) {
        if self.devices.contains(&ordinal) {
            return;
        }
        self.devices.push(ordinal);
        let device = self.services.driver.device(ordinal).ok();
        self.batch.push(&Record::Device(Device {
            ordinal,
            uuid: device.and_then(|device| device.uuid().ok()),
            name: device.and_then(|device| device.name().ok()),
            chip: self.services.cupti.chip(ordinal).ok().flatten(),
            compute_capability: device.and_then(|device| device.compute_capability().ok()),
            sm_count: device.and_then(|device| device.sm_count().ok()),
            memory_bytes: device.and_then(|device| device.memory_bytes().ok()),
            sm_limits: device.and_then(|device| device.sm_limits().ok()).map(|it| SmLimits {
                threads: it.threads,
                blocks: it.blocks,
                registers: it.registers,
                shared_bytes: it.shared_bytes,
                reserved_shared_bytes: it.reserved_shared_bytes,
            }),
        }));
    }

    fn name(&mut self, bytes: &[u8]) -> u32 {
        if let Some(&id) = self.names.get(bytes) {
            return id;
        }
        let id = self.names.len() as u32 + 1;
        self.names.insert(bytes.into(), id);
        let text = String::from_utf8_lossy(bytes);
        self.code_ids.push(CodeId::of(&text));
        self.batch.push(&Record::Name { id, text: &text });
        id
    }

    fn kernel_name(&mut self, kernel: cupti::Kernel<'_>) -> u32 {
        self.name(kernel.name.unwrap_or(c"unnamed").to_bytes())
    }

    fn execution(&mut self, execution: cupti::Execution) -> Option<Execution> {
        Some(self.place(execution, duration(execution.start, execution.end)?))
    }

    fn place(&mut self, execution: cupti::Execution, duration: u64) -> Execution {
        let cupti::Execution { device, context, stream, start, correlation, graph, .. } = execution;
        self.describe_device(device);
        let graph = graph.map(|(graph, node)| GraphNode { graph, node });
        Execution { device, context, stream, start, duration, correlation, graph }
    }

    fn kernel(&mut self, kernel: cupti::Kernel<'_>) -> Option<Record<'static>> {
        let execution = self.execution(kernel.execution)?;
        let name = self.kernel_name(kernel);
        let code = self.code_ids[name as usize - 1];
        let compiled = self.services.code.local_memory.per_thread(code, kernel.registers);
        let is_lengthened =
            holds::may_have_lengthened(&kernel.execution) && self.services.code.may_wait(code);
        Some(Record::Kernel(Kernel {
            execution,
            name,
            grid: kernel.grid,
            block: kernel.block,
            cluster: kernel.cluster,
            registers: kernel.registers,
            static_shared: kernel.static_shared,
            dynamic_shared: kernel.dynamic_shared,
            local_per_thread: compiled.or(Some(kernel.local_per_thread).filter(|&it| it > 0)),
            perturbed: kernel.serial || is_lengthened,
        }))
    }

    fn graph_launch(&mut self, mut run: cupti::Execution, graph: u32) -> Option<Record<'static>> {
        const HOST: u32 = i32::MAX as u32;
        if run.device >= HOST {
            run.device = self.devices.last().copied().unwrap_or(0);
        }
        Some(Record::GraphLaunch { execution: self.execution(run)?, graph })
    }

    fn transfer(&mut self, transfer: cupti::Transfer) -> Option<Record<'static>> {
        let execution = self.execution(transfer.execution)?;
        if let Some((source, target)) = transfer.peer_devices {
            self.describe_device(source);
            self.describe_device(target);
        }
        Some(Record::Transfer(Transfer {
            execution,
            source: transfer.source.map(memory_kind),
            target: memory_kind(transfer.target),
            peer: transfer.peer,
            peer_devices: transfer.peer_devices,
            bytes: transfer.bytes,
        }))
    }

    fn allocation(&mut self, allocation: cupti::Allocation) -> Record<'static> {
        let cupti::Allocation { freed, kind, device, stream, address, bytes, time, correlation } =
            allocation;
        if let Some(device) = device {
            self.describe_device(device);
        }
        let kind = memory_kind(kind);
        Record::Allocation(Allocation {
            freed,
            kind,
            device,
            stream,
            address,
            bytes,
            time,
            correlation,
        })
    }

    fn call(&mut self, call: cupti::ApiCall) -> Option<Record<'static>> {
        let cupti::ApiCall { api, id, tid, start, end, correlation, result } = call;
        let duration = duration(start, end).filter(|_| tid != self.own_tid)?;
        let all = self.services.session.plan.trace.api == ApiCalls::All;
        let name = match self.services.calls.get(api, id) {
            Some(known) if all || known.kind.is_traced_by_default() => {
                self.name(known.name.as_bytes())
            }
            None if all => self.name(format!("{api:?} function {id}").as_bytes()),
            _ => return None,
        };
        Some(Record::ApiCall(ApiCall { name, tid, start, duration, correlation, result }))
    }
}

fn duration(start: u64, end: u64) -> Option<u64> {
    end.checked_sub(start).filter(|_| start != 0)
}

fn memory_kind(kind: cupti::MemoryKind) -> MemoryKind {
    match kind {
        cupti::MemoryKind::Unknown => MemoryKind::Unknown,
        cupti::MemoryKind::Pageable => MemoryKind::Pageable,
        cupti::MemoryKind::Pinned => MemoryKind::Pinned,
        cupti::MemoryKind::Device => MemoryKind::Device,
        cupti::MemoryKind::Array => MemoryKind::Array,
        cupti::MemoryKind::Managed => MemoryKind::Managed,
    }
}
