//! CUPTI's callback API, and the wrapping of each call in callbacks and a record.

use std::cell::Cell;
use std::collections::HashSet;
use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, RwLock};

use warplens_platform::host::{monotonic_ns, thread_id};

use crate::activity::activity;
use crate::records::{DRIVER, Record};
use crate::{Text, faults};

type Callback = extern "C" fn(usize, u32, u32, *const ());

const DRIVER_DOMAIN: u32 = 1;
const RUNTIME_DOMAIN: u32 = 2;
const RESOURCE_DOMAIN: u32 = 3;
const STATE_DOMAIN: u32 = 6;
const INVALID_PARAMETER: u32 = 1;
const MULTIPLE_SUBSCRIBERS: u32 = 39;
pub const CONTEXT: usize = 0xc0de;
pub const CONTEXT_CREATED: u32 = 1;
pub const CONTEXT_ENDING: u32 = 2;
pub const MODULE_LOADED: u32 = 6;

/// A function's id is its place here. The agent goes by names, so the real ids are not needed.
const FUNCTIONS: &[&CStr] = &[
    c"",
    c"cuCtxSynchronize",
    c"cuDeviceGetCount",
    c"cuGraphLaunch",
    c"cuLaunchKernel",
    c"cuLaunchKernelEx",
    c"cuGraphExecKernelNodeSetParams_v2",
    c"cuGraphInstantiateWithFlags",
    c"cuMemAlloc_v2",
    c"cuTensorMapEncodeTiled",
    c"cuProfilerStart",
    c"cuProfilerStop",
    c"cuStreamBeginCapture_v2",
    c"cuStreamEndCapture",
    c"cuIpcOpenMemHandle_v2",
    c"cuMemHostGetDevicePointer_v2",
    c"cuDevicePrimaryCtxReset_v2",
    c"cuMemcpyHtoDAsync_v2",
    c"cuMemAllocAsync",
    c"cuMemFreeAsync",
    c"cuMemAllocHost_v2",
    c"cuStreamWaitValue32_v2",
    c"cuMemBatchDecompressAsync",
    c"cuMemAllocManaged",
    c"cuMemCreate",
    c"cuMemcpyDtoDAsync_v2",
    c"cudaDeviceSynchronize_v3020",
    c"cudaEventSynchronize_v3020",
    c"cudaFree_v3020",
    c"cudaFreeHost_v3020",
    c"cudaGetDevice_v3020",
    c"cudaGraphLaunch_v10000",
    c"cudaLaunchKernel_v7000",
    c"cudaMalloc_v3020",
    c"cudaMallocHost_v3020",
    c"cudaMemcpy_v3020",
    c"cudaMemset_v3020",
    c"cudaStreamSynchronize_v3020",
];

static SUBSCRIBER: RwLock<Option<(Callback, usize)>> = RwLock::new(None);
static ENABLED: LazyLock<RwLock<HashSet<(u32, u32)>>> = LazyLock::new(RwLock::default);

/// 0 for a function that we do not have.
pub fn function_id(name: &str) -> u32 {
    FUNCTIONS.iter().position(|it| it.to_bytes() == name.as_bytes()).unwrap_or(0) as u32
}

fn is_enabled(domain: u32, id: u32) -> bool {
    ENABLED.read().unwrap().contains(&(domain, id))
}

fn notify<Data>(domain: u32, id: u32, data: &Data) {
    let enabled = is_enabled(domain, id);
    let subscriber = *SUBSCRIBER.read().unwrap();
    if let Some((callback, user)) = subscriber.filter(|_| enabled) {
        callback(user, domain, id, ptr::from_ref(data).cast());
    }
}

/// Tells of a context or, with the handles of a node and of its original, of a graph node.
pub fn resource(id: u32, nodes: [usize; 2]) {
    describe(id, [0, 0, nodes[0], nodes[1], 0]);
}

/// Tells of a resource, with the struct that describes it.
pub fn describe(id: u32, descriptor: [usize; 5]) {
    notify(RESOURCE_DOMAIN, id, &[CONTEXT, 0, descriptor.as_ptr().expose_provenance()]);
}

#[repr(C)]
struct CallData {
    site: u32,
    name: *const c_char,
    parameters: *const (),
    result: *const u32,
    symbol: *const c_char,
    context: usize,
    context_id: u32,
    scratch: *mut u64,
    correlation: u32,
}

/// Runs a driver function's `work`, which is given the call's correlation id.
///
/// A call from inside a callback fires callbacks too, and shares the outer call's correlation. So
/// do all later ones, if CUPTI heard a call's entry and was told to ignore its exit.
pub fn driver_call<P>(name: &str, parameters: &P, symbol: Option<&CStr>, work: impl FnOnce(u32)) {
    static LAST_CORRELATION: AtomicU32 = AtomicU32::new(0);
    thread_local!(static UNDER_WAY: Cell<Option<u32>> = const { Cell::new(None) });
    let (id, start, mut scratch) = (function_id(name), monotonic_ns(), 0);
    let outer = UNDER_WAY.get();
    let correlation = outer.unwrap_or_else(|| LAST_CORRELATION.fetch_add(1, Ordering::Relaxed) + 1);
    UNDER_WAY.set(Some(correlation));
    let data = CallData {
        site: 0,
        name: FUNCTIONS[id as usize].as_ptr(),
        parameters: ptr::from_ref(parameters).cast(),
        result: &0,
        symbol: symbol.map_or(ptr::null(), CStr::as_ptr),
        context: crate::driver::current_context(),
        context_id: 1,
        scratch: &mut scratch,
        correlation,
    };
    let is_heard = || is_enabled(DRIVER_DOMAIN, id) || activity().traces_call(DRIVER, id);
    let was_heard = is_heard();
    notify(DRIVER_DOMAIN, id, &data);
    work(correlation);
    let result = faults::result();
    notify(DRIVER_DOMAIN, id, &CallData { site: 1, result: &result, ..data });
    if !was_heard || is_heard() {
        UNDER_WAY.set(outer);
    }
    if outer.is_none() {
        let times = [start, monotonic_ns()];
        activity().emit(Record::driver_call(id, thread_id(), correlation, result, times));
    }
}

export! {
    fn cuptiSubscribe(_handle: usize, callback: Callback, user: usize) {
        match &mut *SUBSCRIBER.write().unwrap() {
            Some(_) => MULTIPLE_SUBSCRIBERS,
            nobody => {
                *nobody = Some((callback, user));
                0
            }
        }
    }
    fn cuptiUnsubscribe() {
        *SUBSCRIBER.write().unwrap() = None;
        ENABLED.write().unwrap().clear();
    }
    fn cuptiEnableCallback(on: u32, _handle: usize, domain: u32, id: u32) {
        let mut enabled = ENABLED.write().unwrap();
        if (on, id) == (0, 0) {
            enabled.retain(|it| it.0 != domain);
        }
        if on == 0 { enabled.remove(&(domain, id)) } else { enabled.insert((domain, id)) };
    }
    fn cuptiGetCallbackName(domain: u32, id: u32, name: &mut *const c_char) {
        let in_domain = |it: &&&CStr| it.to_bytes().starts_with(b"cuda") == (domain == RUNTIME_DOMAIN);
        FUNCTIONS.get(id as usize).filter(in_domain).map_or(INVALID_PARAMETER, |found| {
            *name = found.as_ptr();
            0
        })
    }
    fn cuptiGetDeviceId(_context: usize, device: &mut u32) {
        *device = 0;
    }
    fn cuptiGetGraphNodeId(node: usize, id: &mut u64) {
        *id = node as u64;
    }

    fn standin_fatal_error(message: Text) {
        notify(STATE_DOMAIN, 1, &[999, message.0.expose_provenance()]);
    }
}
