//! Stream capture and graphs. Every graph is a chain, and a handle is a place in a table, from 1.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{ptr, slice, thread};

use crate::activity::activity;
use crate::callbacks::{self, driver_call};
use crate::kernels::{self, Function, LaunchParameters, Shape};
use crate::profiler::range;
use crate::records::{GRAPH, Record};

const NODE_CREATED: u32 = 13;
const NODE_CLONED: u32 = 20;
const KERNEL_NODE: u32 = 0;
const HOST_NODE: u32 = 3;
const CONDITIONAL_NODE: usize = 13;
/// The handle of any node that is in no table.
const FRESH_NODE: usize = usize::MAX;
pub const CARVEOUT: u32 = 14;
const INVALID_VALUE: u32 = 1;
const CAPTURE_INVALIDATED: u32 = 901;

struct Table<T>(Mutex<Vec<T>>);

impl<T: Clone> Table<T> {
    const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    fn add(&self, value: T) -> usize {
        let mut all = self.0.lock().unwrap();
        all.push(value);
        all.len()
    }

    fn get(&self, handle: usize) -> T {
        self.0.lock().unwrap()[handle - 1].clone()
    }

    fn change(&self, handle: usize, change: impl FnOnce(&mut T)) {
        change(&mut self.0.lock().unwrap()[handle - 1]);
    }
}

#[derive(Clone, Copy)]
enum Work {
    Kernel(LaunchParameters),
    Host(HostCall),
}

#[derive(Clone, Copy)]
#[repr(C)]
struct HostCall(extern "C" fn(usize), usize);

#[repr(C)]
struct KernelNode {
    function: *const Function,
    shape: Shape,
    /// The captured launch's own list, which a test that has them read must keep.
    arguments: usize,
}

/// Each node's work, and the node that it is a copy of or 0.
static NODES: Table<(Work, usize)> = Table::new();
static GRAPHS: Table<Vec<usize>> = Table::new();
static EXECUTABLES: Table<Vec<usize>> = Table::new();
/// For each of those, whether whole graphs were traced as it was made.
static PREPARED: Mutex<BTreeMap<usize, bool>> = Mutex::new(BTreeMap::new());
/// And the correlation of its last launch, if that was by nodes.
static LAST_BY_NODES: Mutex<BTreeMap<usize, u32>> = Mutex::new(BTreeMap::new());

static CAPTURES: AtomicUsize = AtomicUsize::new(0);
/// How often something has been done that invalidates every capture under way.
static BREAKS: AtomicUsize = AtomicUsize::new(0);

struct Capture {
    nodes: Vec<usize>,
    earlier_breaks: usize,
}

thread_local!(static CAPTURE: RefCell<Option<Capture>> = const { RefCell::new(None) });

/// Returns whether there were any.
pub fn break_captures() -> bool {
    BREAKS.fetch_add(1, Ordering::SeqCst);
    CAPTURES.load(Ordering::SeqCst) > 0
}

/// Returns whether this thread is capturing, in which case the kernel does not run.
pub fn capture_kernel(launch: &LaunchParameters) -> bool {
    capture(Work::Kernel(*launch))
}

fn capture(work: Work) -> bool {
    let captured = CAPTURE.with_borrow_mut(|capture| {
        capture.as_mut().map(|capture| capture.nodes.push(new_node(work, 0))).is_some()
    });
    if captured && range::is_open() {
        break_captures();
    }
    captured
}

fn new_node(work: Work, original: usize) -> usize {
    let node = NODES.add((work, original));
    callbacks::resource(NODE_CREATED, [node, 0]);
    if original != 0 {
        callbacks::resource(NODE_CLONED, [node, original]);
    }
    node
}

fn copy_nodes(graph: usize) -> Vec<usize> {
    GRAPHS.get(graph).into_iter().map(|node| new_node(NODES.get(node).0, node)).collect()
}

/// The driver's way with lists: it gives the length, and the items if there is room for them.
fn give(items: &[usize], room: *mut usize, count: &mut usize) {
    if !room.is_null() {
        // SAFETY: the client has room for as many as it was told before.
        unsafe { slice::from_raw_parts_mut(room, *count) }.copy_from_slice(items);
    }
    *count = items.len();
}

export! {
    fn standin_begin_capture() {
        driver_call("cuStreamBeginCapture_v2", &(), None, |_| {
            CAPTURES.fetch_add(1, Ordering::SeqCst);
            let earlier_breaks = BREAKS.load(Ordering::SeqCst);
            CAPTURE.set(Some(Capture { nodes: Vec::new(), earlier_breaks }));
        });
    }
    fn standin_capture_host_call(millis: u32) {
        extern "C" fn sleep(millis: usize) {
            thread::sleep(Duration::from_millis(millis as u64));
        }
        capture(Work::Host(HostCall(sleep, millis as usize)));
    }
    // Instantiates too.
    fn standin_end_capture(executable: &Cell<usize>) {
        let Capture { nodes, earlier_breaks } = CAPTURE.take().unwrap();
        let whole = BREAKS.load(Ordering::SeqCst) == earlier_breaks;
        driver_call("cuStreamEndCapture", &(), None, |_| _ = CAPTURES.fetch_sub(1, Ordering::SeqCst));
        if whole { cuGraphInstantiateWithFlags(executable, GRAPHS.add(nodes)) } else { CAPTURE_INVALIDATED }
    }

    fn cuGraphInstantiateWithFlags(executable: &Cell<usize>, graph: usize) {
        let call = [ptr::from_ref(executable).expose_provenance(), graph];
        driver_call("cuGraphInstantiateWithFlags", &call, None, |_| {
            executable.set(EXECUTABLES.add(copy_nodes(graph)));
            let is_prepared = activity().traces(GRAPH);
            PREPARED.lock().unwrap().insert(executable.get(), is_prepared);
        });
    }
    fn cuGraphLaunch(executable: usize, stream: usize) {
        let call = [executable, stream].map(Cell::new);
        driver_call("cuGraphLaunch", &call, None, |correlation| {
            // The driver reads the handle back, after the callback has had the chance to change it.
            let executable = call[0].get();
            range::note_graph_launch();
            let start = kernels::free_at();
            for node in EXECUTABLES.get(executable) {
                match NODES.get(node).0 {
                    Work::Kernel(launch) => kernels::execute(&launch, correlation, executable as u32, node as u64),
                    Work::Host(HostCall(function, data)) => function(data),
                }
            }
            if activity().traces(GRAPH) {
                assert!(PREPARED.lock().unwrap()[&executable], "CUPTI can crash on such a graph");
                let times = [start, kernels::free_at()];
                activity().emit(Record::graph(executable as u32, stream as u32, correlation, times));
                if let Some(last) = LAST_BY_NODES.lock().unwrap().remove(&executable) {
                    activity().overwrite_times(last, 3_600_000_000_000);
                }
            } else {
                LAST_BY_NODES.lock().unwrap().insert(executable, correlation);
            }
        });
    }
    fn cuptiGetGraphExecId(executable: usize, id: &mut u32) {
        *id = executable as u32;
    }

    fn cuGraphCreate(graph: &mut usize) {
        *graph = GRAPHS.add(Vec::new());
    }
    fn cuGraphClone(copy: &mut usize, graph: usize) {
        *copy = GRAPHS.add(copy_nodes(graph));
    }
    fn cuGraphDestroy(graph: usize) {
        GRAPHS.change(graph, Vec::clear);
    }
    fn cuGraphAddHostNode(node: &mut usize, graph: usize, _after: usize, _count: usize, call: &HostCall) {
        *node = new_node(Work::Host(*call), 0);
        GRAPHS.change(graph, |nodes| nodes.push(*node));
    }
    fn cuGraphDestroyNode(node: usize) {
        GRAPHS.0.lock().unwrap().iter_mut().for_each(|nodes| nodes.retain(|&it| it != node));
    }
    fn cuGraphNodeFindInClone(found: &mut usize, original: usize, copy: usize) {
        *found = GRAPHS.get(copy).into_iter().find(|&node| NODES.get(node).1 == original).unwrap_or(0);
        if *found == 0 { INVALID_VALUE } else { 0 }
    }
    // The driver promises no order, so this one is not the order of the edges.
    fn cuGraphGetNodes(graph: usize, nodes: *mut usize, count: &mut usize) {
        give(&Vec::from_iter(GRAPHS.get(graph).into_iter().rev()), nodes, count);
    }
    fn cuGraphGetEdges_v2(graph: usize, from: *mut usize, to: *mut usize, _data: usize, count: &mut usize) {
        let edges = GRAPHS.get(graph).windows(2).map(|pair| (pair[0], pair[1])).collect::<(Vec<_>, Vec<_>)>();
        give(&edges.0, from, count);
        give(&edges.1, to, count);
    }
    fn cuGraphNodeGetType(node: usize, kind: &mut u32) {
        *kind = if let Work::Kernel(_) = NODES.get(node).0 { KERNEL_NODE } else { HOST_NODE };
    }
    fn cuGraphKernelNodeGetParams_v2(node: usize, parameters: &mut KernelNode) {
        match NODES.get(node).0 {
            Work::Kernel(launch) => {
                (parameters.function, parameters.shape) = (launch.function.as_function(), launch.shape);
                parameters.arguments = launch.arguments;
                0
            }
            Work::Host(_) => INVALID_VALUE,
        }
    }
    fn cuGraphAddKernelNode_v2(node: &mut usize) {
        *node = FRESH_NODE;
    }
    // Only the carve-out is set, and to zero, which is not its default.
    fn cuGraphKernelNodeGetAttribute(node: usize, attribute: u32, value: &mut i32) {
        *value = if attribute == CARVEOUT && node == FRESH_NODE { -1 } else { 0 };
    }
    fn cuGraphExecGetFlags(_executable: usize, flags: &mut u64) {
        *flags = std::env::var("STANDIN_GRAPH_FLAGS").map_or(0, |it| it.parse().unwrap());
    }
    fn cuStreamIsCapturing(_stream: usize, status: &mut u32) {
        *status = CAPTURE.with_borrow(Option::is_some).into();
    }
    fn standin_add_conditional_node() {
        callbacks::describe(NODE_CREATED, [0, 0, FRESH_NODE, 0, CONDITIONAL_NODE]);
    }
    fn cuStreamCreate(stream: &mut usize) {
        *stream = 99;
    }
    fn cuStreamDestroy_v2() {}
}
