//! What each API function does, judged by its name so that new releases need no change here.

use warplens_cuda::Cupti;
use warplens_cuda::cupti::{Api, ApiCallback};

/// What a function of the driver or the runtime does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CallKind {
    KernelLaunch,
    GraphLaunch,
    /// It holds a stream up until the host, or a value in memory, lets it go on.
    Gate,
    /// It copies, sets or prefetches memory.
    Transfer,
    Decompress,
    Allocate,
    AllocateManaged,
    /// It allocates or registers page-locked host memory, which kernels can reach.
    Pin,
    /// It frees, maps or unmaps memory.
    Remap,
    /// It can share memory with another process, another GPU or the host.
    Share,
    CreatePool,
    /// The host waits for the GPU.
    Synchronize,
    StreamWaitEvent,
    BeginCapture,
    EndCapture,
    /// It changes a graph's kernels, or makes, changes or destroys an executable graph.
    ChangeGraph,
    /// Afterwards, a function's handle may stand for other code.
    Unload,
    EncodeTensorMap,
    /// Libraries call these while they make a handle, before their first real work.
    QueryDevice,
    EndContext,
    StartProfiler,
    StopProfiler,
    Other,
}

/// What names begin with after `cu` or `cuda`. The first match counts.
#[rustfmt::skip]
const PREFIXES: &[(CallKind, &[&str])] = &[
    (CallKind::Gate, &["LaunchHostFunc", "StreamAddCallback", "StreamWaitValue", "StreamBatchMemOp", "WaitExternalSemaphores"]),
    (CallKind::KernelLaunch, &["Launch"]),
    (CallKind::GraphLaunch, &["GraphLaunch"]),
    (CallKind::Transfer, &["Memcpy", "Memset", "MemPrefetch", "StreamWriteValue"]),
    (CallKind::Decompress, &["MemBatchDecompress"]),
    (CallKind::AllocateManaged, &["MallocManaged", "MemAllocManaged"]),
    (CallKind::Pin, &["MallocHost", "HostAlloc", "HostRegister", "MemAllocHost", "MemHostAlloc", "MemHostRegister"]),
    (CallKind::Allocate, &["Malloc", "MemAlloc", "MemCreate", "ArrayCreate", "Array3DCreate", "MipmappedArrayCreate"]),
    (CallKind::Remap, &["Free", "HostUnregister", "MemFree", "MemHostUnregister", "MemRelease", "MemMap", "MemUnmap"]),
    (CallKind::Remap, &["ArrayDestroy", "MipmappedArrayDestroy"]),
    (CallKind::Share, &["Ipc", "CtxEnablePeerAccess", "Multicast", "ImportExternalMemory", "MemHostGetDevicePointer"]),
    (CallKind::Share, &["MemImportFrom", "MemExportTo", "MemPoolImport", "MemPoolExport"]),
    (CallKind::CreatePool, &["MemPoolCreate"]),
    (CallKind::Synchronize, &["CtxSynchronize", "DeviceSynchronize", "ThreadSynchronize", "StreamSynchronize", "EventSynchronize"]),
    (CallKind::StreamWaitEvent, &["StreamWaitEvent"]),
    (CallKind::BeginCapture, &["StreamBeginCapture"]),
    (CallKind::EndCapture, &["StreamEndCapture"]),
    (CallKind::ChangeGraph, &["GraphInstantiate", "GraphExec", "GraphNodeSet", "GraphAddNode", "GraphAddKernelNode", "GraphAddMemcpyNode", "GraphMemcpyNodeSetParams", "GraphKernelNodeSetParams"]),
    (CallKind::Unload, &["ModuleUnload", "LibraryUnload"]),
    (CallKind::EncodeTensorMap, &["TensorMapEncode"]),
    (CallKind::QueryDevice, &["DeviceGetAttribute", "DeviceGetCount"]),
    (CallKind::EndContext, &["CtxDestroy", "GreenCtxDestroy", "DevicePrimaryCtxReset", "DevicePrimaryCtxRelease"]),
    (CallKind::StartProfiler, &["ProfilerStart"]),
    (CallKind::StopProfiler, &["ProfilerStop"]),
];

impl CallKind {
    /// The calls that queue work, allocate or free.
    pub(crate) const WORK: &[Self] = &[
        Self::KernelLaunch,
        Self::GraphLaunch,
        Self::Gate,
        Self::Transfer,
        Self::Decompress,
        Self::Allocate,
        Self::AllocateManaged,
        Self::Pin,
        Self::Remap,
    ];
    pub(crate) const WAITS: &[Self] = &[Self::Synchronize, Self::StreamWaitEvent];

    pub(crate) fn is_traced_by_default(self) -> bool {
        Self::WORK.contains(&self) || Self::WAITS.contains(&self)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// As programs write it.
    pub(crate) name: String,
    pub(crate) kind: CallKind,
}

impl Call {
    fn new(traced_name: &str) -> Self {
        let name = traced_name.trim_start_matches('_').split('_').next().unwrap_or_default();
        let action = name.strip_prefix("cuda").or(name.strip_prefix("cu")).unwrap_or_default();
        let known = PREFIXES.iter().find(|(_, all)| all.iter().any(|it| action.starts_with(it)));
        Self { name: name.to_owned(), kind: known.map_or(CallKind::Other, |&(kind, _)| kind) }
    }
}

/// The functions of both APIs, by CUPTI's id.
pub(crate) struct Calls {
    driver: Vec<Option<Call>>,
    runtime: Vec<Option<Call>>,
}

impl Calls {
    pub(crate) fn list(cupti: &Cupti) -> Self {
        let list = |api| {
            let mut calls = Vec::new();
            for (id, name) in cupti.functions(api) {
                calls.resize(id as usize, None);
                calls.push(Some(Call::new(&name)));
            }
            calls
        };
        Self { driver: list(Api::Driver), runtime: list(Api::Runtime) }
    }

    pub(crate) fn get(&self, api: Api, id: u32) -> Option<&Call> {
        self.of(api).get(id as usize)?.as_ref()
    }

    pub(crate) fn kind(&self, call: ApiCallback<'_>) -> CallKind {
        self.get(Api::Driver, call.id()).map_or(CallKind::Other, |known| known.kind)
    }

    pub(crate) fn ids(
        &self,
        api: Api,
        wanted: impl Fn(CallKind) -> bool,
    ) -> impl Iterator<Item = u32> {
        let all = (0..).zip(self.of(api));
        all.filter(move |(_, it)| it.as_ref().is_some_and(|it| wanted(it.kind))).map(|(id, _)| id)
    }

    fn of(&self, api: Api) -> &[Option<Call>] {
        match api {
            Api::Driver => &self.driver,
            Api::Runtime => &self.runtime,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_suffixes_and_tell_the_kind() {
        for (traced, name, kind) in [
            ("cudaLaunchKernel_ptsz_v7000", "cudaLaunchKernel", CallKind::KernelLaunch),
            ("__cudaLaunchKernel_v13000", "cudaLaunchKernel", CallKind::KernelLaunch),
            ("cuMemcpyHtoD_v2_ptds", "cuMemcpyHtoD", CallKind::Transfer),
            ("cuGraphLaunch", "cuGraphLaunch", CallKind::GraphLaunch),
            ("cudaStreamWaitEvent_v3020", "cudaStreamWaitEvent", CallKind::StreamWaitEvent),
            ("cuCtxSynchronize_v2", "cuCtxSynchronize", CallKind::Synchronize),
            ("cuLaunchHostFunc_ptsz", "cuLaunchHostFunc", CallKind::Gate),
            ("cuMemAllocHost_v2", "cuMemAllocHost", CallKind::Pin),
            ("cuProfilerStart", "cuProfilerStart", CallKind::StartProfiler),
            ("cudaGraphAddMemcpyNode_v10000", "cudaGraphAddMemcpyNode", CallKind::ChangeGraph),
            ("cudaGetDevice_v3020", "cudaGetDevice", CallKind::Other),
        ] {
            let call = Call::new(traced);
            assert_eq!((call.name.as_str(), call.kind), (name, kind));
        }
    }
}
