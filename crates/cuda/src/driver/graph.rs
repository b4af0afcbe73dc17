//! Copying a CUDA graph, and running its nodes one by one.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::atomic::AtomicBool;

use super::{Context, Driver, Stream};
use crate::cupti::Arguments;
use crate::{Cupti, Result};

functions! {
    safe {
        cuGraphCreate(&mut Graph, u32);
        cuGraphClone(&mut Graph, Graph);
        cuGraphDestroy(Graph);
        cuGraphDestroyNode(usize);
        cuGraphNodeFindInClone(&mut usize, usize, Graph);
        cuGraphNodeGetType(usize, &mut u32);
        cuGraphChildGraphNodeGetGraph(usize, &mut Graph);
        cuGraphKernelNodeGetParams_v2(usize, &mut CUDA_KERNEL_NODE_PARAMS);
        cuGraphKernelNodeGetAttribute(usize, u32, &mut AttributeValue);
        cuGraphMemcpyNodeGetParams(usize, &mut Copy3D);
        cuGraphMemsetNodeGetParams(usize, &mut CUDA_MEMSET_NODE_PARAMS);
        cuGraphAddHostNode(&mut usize, Graph, usize, usize, &CUDA_HOST_NODE_PARAMS);
        cuGraphAddKernelNode_v2(&mut usize, Graph, usize, usize, &CUDA_KERNEL_NODE_PARAMS);
        cuGraphExecGetFlags(Executable, &mut u64);
        cuGraphInstantiateWithFlags(&mut Executable, Graph, u64);
        cuGraphLaunch(Executable, Stream);
        cuFuncGetName(&mut *const c_char, usize);
        cuKernelGetName(&mut *const c_char, usize);
        cuStreamCreate(&mut Stream, u32);
        cuStreamDestroy_v2(Stream);
    }
    unsafe {
        cuGraphGetNodes(Graph, *mut usize, &mut usize);
        cuGraphGetEdges_v2(Graph, *mut usize, *mut usize, *mut u64, &mut usize);
        cuLaunchKernelEx(&CUlaunchConfig, usize, usize, usize);
        cuMemcpy3DAsync_v2(&Copy3D, Stream);
        cuMemsetD2D8Async(u64, usize, u8, usize, usize, Stream);
        cuMemsetD2D16Async(u64, usize, u16, usize, usize, Stream);
        cuMemsetD2D32Async(u64, usize, u32, usize, usize, Stream);
    }
}

constants! {
    CU_GRAPH_NODE_TYPE_KERNEL = 0;
    CU_GRAPH_NODE_TYPE_MEMCPY = 1;
    CU_GRAPH_NODE_TYPE_MEMSET = 2;
    CU_GRAPH_NODE_TYPE_GRAPH = 4;
    CU_GRAPH_NODE_TYPE_EMPTY = 5;
    CU_GRAPH_NODE_TYPE_WAIT_EVENT = 6;
    CU_GRAPH_NODE_TYPE_EVENT_RECORD = 7;
    CU_GRAPH_NODE_TYPE_MEM_ALLOC = 10;
    CU_GRAPH_NODE_TYPE_MEM_FREE = 11;
    CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH = 4;
    CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE = 13;
    CU_STREAM_NON_BLOCKING = 1;
}

structs! {
    CUDA_KERNEL_NODE_PARAMS {
        func: usize,
        gridDimX: u32, gridDimY: u32, gridDimZ: u32,
        blockDimX: u32, blockDimY: u32, blockDimZ: u32,
        sharedMemBytes: u32, kernelParams: usize, extra: usize, kern: usize, ctx: Context,
    }
    CUDA_MEMSET_NODE_PARAMS {
        dst: u64, pitch: usize, value: u32, elementSize: u32, width: usize, height: usize,
    }
    CUDA_HOST_NODE_PARAMS { r#fn: extern "C" fn(&AtomicBool), userData: &'static AtomicBool }
    CUlaunchAttribute { id: u32, value: AttributeValue }
    CUlaunchConfig {
        gridDimX: u32, gridDimY: u32, gridDimZ: u32,
        blockDimX: u32, blockDimY: u32, blockDimZ: u32,
        sharedMemBytes: u32, hStream: Stream, attrs: *const CUlaunchAttribute, numAttrs: u32,
    }
}

/// Launch attributes are numbered from 1. CUDA 13.2 ends at 18; the rest are for later drivers.
const LAST_ATTRIBUTE: u32 = 31;

type AttributeValue = [u64; 8];
/// A `CUDA_MEMCPY3D`, which we only hand back, with room to spare.
type Copy3D = [u64; 32];

/// The driver's handle of a graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Graph(usize);

/// The driver's handle of an executable graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Executable(usize);

/// The kernel of a node.
#[derive(Clone, Debug)]
pub struct NodeKernel {
    /// The handle of its code.
    pub function: usize,
    /// Its name as the compiler wrote it.
    pub name: String,
    /// Blocks in each dimension.
    pub grid: [u32; 3],
    /// Threads of a block in each dimension.
    pub block: [u32; 3],
    /// Bytes of shared memory that the launch asks for.
    pub dynamic_shared: u32,
    /// The context that it runs in, if the node names one.
    pub context: Option<Context>,
}

/// What a graph and the graphs nested in it hold.
#[derive(Debug, Default)]
pub struct GraphContents {
    /// The kernels, but for those in the bodies of conditional nodes.
    pub kernels: Vec<NodeKernel>,
    /// Whether it has a node that can wait for anything: a host, conditional or semaphore node.
    pub has_gate: bool,
    /// Whether a node copies memory.
    pub has_copy: bool,
}

/// One node of a [`GraphCopy`].
#[derive(Debug)]
pub struct Node {
    /// CUPTI's id of the node that it was copied from.
    pub original_id: Option<u64>,
    /// What it launches, if it is a kernel.
    pub kernel: Option<NodeKernel>,
    handle: usize,
}

/// A copy of a graph, which outlives the original and holds its kernels' arguments.
#[derive(Debug)]
pub struct GraphCopy {
    driver: &'static Driver,
    graph: Graph,
    /// Each comes after all that it depends on.
    pub nodes: Vec<Node>,
}

impl Driver {
    /// Looks through a graph.
    pub fn graph_contents(&self, graph: Graph) -> Result<GraphContents> {
        let mut contents = GraphContents::default();
        for node in self.nodes(graph)? {
            match self.node_type(node)? {
                CU_GRAPH_NODE_TYPE_KERNEL => contents.kernels.push(self.node_kernel(node)?),
                CU_GRAPH_NODE_TYPE_GRAPH => {
                    let mut child = Graph::default();
                    call!(self.graph, cuGraphChildGraphNodeGetGraph(node, &mut child))?;
                    let child = self.graph_contents(child)?;
                    contents.kernels.extend(child.kernels);
                    contents.has_gate |= child.has_gate;
                    contents.has_copy |= child.has_copy;
                }
                CU_GRAPH_NODE_TYPE_MEMCPY => contents.has_copy = true,
                CU_GRAPH_NODE_TYPE_MEMSET
                | CU_GRAPH_NODE_TYPE_EMPTY
                | CU_GRAPH_NODE_TYPE_WAIT_EVENT
                | CU_GRAPH_NODE_TYPE_EVENT_RECORD
                | CU_GRAPH_NODE_TYPE_MEM_ALLOC
                | CU_GRAPH_NODE_TYPE_MEM_FREE => {}
                _ => contents.has_gate = true,
            }
        }
        Ok(contents)
    }

    /// Whether kernels may launch this graph.
    pub fn is_for_device_launch(&self, executable: Executable) -> bool {
        let mut flags = 0;
        call!(self.graph, cuGraphExecGetFlags(executable, &mut flags)).is_ok()
            && flags & u64::from(CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0
    }

    /// Copies a graph that holds only kernels, copies and memsets; any other gives `None`.
    pub fn copy_graph(&'static self, original: Graph, cupti: &Cupti) -> Result<Option<GraphCopy>> {
        let order = self.in_order(original)?;
        let kinds = order.iter().map(|&node| self.node_type(node)).collect::<Result<Vec<_>>>()?;
        let can_run_alone = |(&node, &kind): (&usize, &u32)| match kind {
            CU_GRAPH_NODE_TYPE_KERNEL => self
                .attribute(node, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)
                .is_none_or(|value| value[0] == 0),
            CU_GRAPH_NODE_TYPE_MEMCPY | CU_GRAPH_NODE_TYPE_MEMSET | CU_GRAPH_NODE_TYPE_EMPTY => {
                true
            }
            _ => false,
        };
        if !order.iter().zip(&kinds).all(can_run_alone) {
            return Ok(None);
        }
        let mut copy = GraphCopy::none(self);
        call!(self.graph, cuGraphClone(&mut copy.graph, original))?;
        for (node, kind) in order.into_iter().zip(kinds) {
            let mut handle = 0;
            call!(self.graph, cuGraphNodeFindInClone(&mut handle, node, copy.graph))?;
            let kernel =
                (kind == CU_GRAPH_NODE_TYPE_KERNEL).then(|| self.node_kernel(node)).transpose()?;
            copy.nodes.push(Node { original_id: cupti.node_id(node), kernel, handle });
        }
        Ok(Some(copy))
    }

    /// An executable graph that does nothing, or nothing but set a flag from a host thread.
    pub fn trivial_graph(&'static self, flag: Option<&'static AtomicBool>) -> Result<Executable> {
        extern "C" fn set(flag: &AtomicBool) {
            flag.store(true, std::sync::atomic::Ordering::Release);
        }

        let mut owner = GraphCopy::none(self);
        call!(self.graph, cuGraphCreate(&mut owner.graph, 0))?;
        if let Some(flag) = flag {
            let node = CUDA_HOST_NODE_PARAMS { r#fn: set, userData: flag };
            call!(self.graph, cuGraphAddHostNode(&mut 0, owner.graph, 0, 0, &node))?;
        }
        owner.instantiate()
    }

    /// Launches a graph in a new stream that waits for no other.
    pub fn launch_aside(&self, graph: Executable) -> Result<()> {
        let mut stream = Stream::default();
        call!(self.graph, cuStreamCreate(&mut stream, CU_STREAM_NON_BLOCKING))?;
        let launched = call!(self.graph, cuGraphLaunch(graph, stream));
        launched.and(call!(self.graph, cuStreamDestroy_v2(stream)))
    }

    fn nodes(&self, graph: Graph) -> Result<Vec<usize>> {
        let mut count = 0;
        // SAFETY: with no array the driver gives the count, and then fills an array of that length.
        unsafe {
            call!(self.graph, cuGraphGetNodes(graph, ptr::null_mut(), &mut count))?;
            let mut nodes = vec![0; count];
            if count > 0 {
                call!(self.graph, cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count))?;
            }
            Ok(nodes)
        }
    }

    /// The nodes in an order that respects every edge, and otherwise in the order of their making.
    fn in_order(&self, graph: Graph) -> Result<Vec<usize>> {
        let (nodes, none, mut count) = (self.nodes(graph)?, ptr::null_mut(), 0);
        // SAFETY: with no arrays the driver gives the count.
        unsafe {
            call!(self.graph, cuGraphGetEdges_v2(graph, none, none, none.cast(), &mut count))
        }?;
        let (mut from, mut to, mut kinds) = (vec![0; count], vec![0; count], vec![0; count]);
        if count > 0 {
            let (from, to, kinds) = (from.as_mut_ptr(), to.as_mut_ptr(), kinds.as_mut_ptr());
            // SAFETY: each array has that length, and an edge's data is eight bytes.
            unsafe { call!(self.graph, cuGraphGetEdges_v2(graph, from, to, kinds, &mut count)) }?;
        }

        let place: HashMap<_, _> = nodes.iter().zip(0..).collect();
        let (mut waits_for, mut followers) = (vec![0; nodes.len()], vec![Vec::new(); nodes.len()]);
        for (from, to) in from.iter().zip(&to).map(|(from, to)| (place[from], place[to])) {
            waits_for[to] += 1;
            followers[from].push(to);
        }
        let mut ready: BTreeSet<usize> =
            (0..nodes.len()).filter(|&at| waits_for[at] == 0).collect();
        let mut order = Vec::new();
        while let Some(next) = ready.pop_first() {
            order.push(nodes[next]);
            for &follower in &followers[next] {
                waits_for[follower] -= 1;
                ready.extend((waits_for[follower] == 0).then_some(follower));
            }
        }
        Ok(order)
    }

    fn node_type(&self, node: usize) -> Result<u32> {
        let mut kind = 0;
        call!(self.graph, cuGraphNodeGetType(node, &mut kind)).map(|()| kind)
    }

    fn node_parameters(&self, node: usize) -> Result<CUDA_KERNEL_NODE_PARAMS> {
        // SAFETY: the struct is plain integers.
        let mut parameters = unsafe { std::mem::zeroed() };
        call!(self.graph, cuGraphKernelNodeGetParams_v2(node, &mut parameters)).map(|()| parameters)
    }

    fn node_kernel(&self, node: usize) -> Result<NodeKernel> {
        let it = self.node_parameters(node)?;
        let mut name = ptr::null();
        match it.func {
            0 => call!(self.graph, cuKernelGetName(&mut name, it.kern))?,
            function => call!(self.graph, cuFuncGetName(&mut name, function))
                .or_else(|_| call!(self.graph, cuKernelGetName(&mut name, function)))?,
        }
        Ok(NodeKernel {
            function: if it.func == 0 { it.kern } else { it.func },
            // SAFETY: on success the driver returns a C string.
            name: unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned(),
            grid: [it.gridDimX, it.gridDimY, it.gridDimZ],
            block: [it.blockDimX, it.blockDimY, it.blockDimZ],
            dynamic_shared: it.sharedMemBytes,
            context: (it.ctx != Context::default()).then_some(it.ctx),
        })
    }

    fn attribute(&self, node: usize, id: u32) -> Option<AttributeValue> {
        let mut value = AttributeValue::default();
        call!(self.graph, cuGraphKernelNodeGetAttribute(node, id, &mut value)).ok().map(|()| value)
    }
}

impl GraphCopy {
    fn none(driver: &'static Driver) -> Self {
        Self { driver, graph: Graph::default(), nodes: Vec::new() }
    }

    /// Whether each node depends on the one before, so that no two can run side by side.
    pub fn is_chain(&self) -> bool {
        self.driver.outline(self.graph).is_ok_and(|outline| {
            let handles = |edge: &[usize; 2]| edge.map(|place| outline.nodes.get(place).copied());
            let edges: HashSet<_> = outline.edges.iter().map(handles).collect();
            self.nodes
                .windows(2)
                .all(|it| edges.contains(&[Some(it[0].handle), Some(it[1].handle)]))
        })
    }

    /// The arguments of one of its kernels.
    pub fn arguments(&self, node: &Node) -> Option<Arguments<'_>> {
        let function = node.kernel.as_ref()?.function;
        let it = self.driver.node_parameters(node.handle).ok()?;
        // SAFETY: the node owns them, and lives as long as this copy.
        Some(unsafe { Arguments::of_node(function, it.kernelParams, it.extra) })
    }

    /// Queues one node's work as an ordinary call.
    pub fn launch(&self, node: &Node, stream: Stream) -> Result<()> {
        let (driver, handle) = (self.driver, node.handle);
        match (&node.kernel, driver.node_type(handle)?) {
            (Some(kernel), _) => self.launch_kernel(handle, kernel.function, stream),
            (_, CU_GRAPH_NODE_TYPE_MEMCPY) => {
                let mut copy = Copy3D::default();
                call!(driver.graph, cuGraphMemcpyNodeGetParams(handle, &mut copy))?;
                // SAFETY: this is the copy that the program asked for.
                unsafe { call!(driver.graph, cuMemcpy3DAsync_v2(&copy, stream)) }
            }
            (_, CU_GRAPH_NODE_TYPE_MEMSET) => self.launch_memset(handle, stream),
            _ => Ok(()),
        }
    }

    /// An executable graph of the nodes after the first `done`.
    pub fn remainder(&self, done: usize) -> Result<Executable> {
        let driver = self.driver;
        let mut rest = Self::none(driver);
        call!(driver.graph, cuGraphClone(&mut rest.graph, self.graph))?;
        for node in &self.nodes[..done] {
            let mut handle = 0;
            call!(driver.graph, cuGraphNodeFindInClone(&mut handle, node.handle, rest.graph))?;
            call!(driver.graph, cuGraphDestroyNode(handle))?;
        }
        rest.instantiate()
    }

    fn instantiate(&self) -> Result<Executable> {
        let (driver, mut executable) = (self.driver, Executable::default());
        call!(driver.graph, cuGraphInstantiateWithFlags(&mut executable, self.graph, 0))?;
        Ok(executable)
    }

    fn launch_kernel(&self, node: usize, function: usize, stream: Stream) -> Result<()> {
        let driver = self.driver;
        let it = driver.node_parameters(node)?;
        let attributes = self.attributes(node, &it)?;
        let config = CUlaunchConfig {
            gridDimX: it.gridDimX,
            gridDimY: it.gridDimY,
            gridDimZ: it.gridDimZ,
            blockDimX: it.blockDimX,
            blockDimY: it.blockDimY,
            blockDimZ: it.blockDimZ,
            sharedMemBytes: it.sharedMemBytes,
            hStream: stream,
            attrs: if attributes.is_empty() { ptr::null() } else { attributes.as_ptr() },
            numAttrs: attributes.len() as u32,
        };
        let extra = if it.kernelParams == 0 { it.extra } else { 0 };
        // SAFETY: this is the launch that the program asked for, and the node owns its arguments.
        unsafe { call!(driver.graph, cuLaunchKernelEx(&config, function, it.kernelParams, extra)) }
    }

    /// The attributes in which a kernel node differs from a fresh one. Comparing needs no list of
    /// attributes or of their defaults, both of which change with the driver.
    fn attributes(
        &self,
        node: usize,
        parameters: &CUDA_KERNEL_NODE_PARAMS,
    ) -> Result<Vec<CUlaunchAttribute>> {
        let (driver, mut fresh) = (self.driver, 0);
        let mut owner = Self::none(driver);
        call!(driver.graph, cuGraphCreate(&mut owner.graph, 0))?;
        call!(driver.graph, cuGraphAddKernelNode_v2(&mut fresh, owner.graph, 0, 0, parameters))?;
        let set = (1..=LAST_ATTRIBUTE).filter_map(|id| {
            let value = driver.attribute(node, id)?;
            (driver.attribute(fresh, id) != Some(value)).then_some(CUlaunchAttribute { id, value })
        });
        Ok(set.collect())
    }

    fn launch_memset(&self, node: usize, stream: Stream) -> Result<()> {
        let driver = self.driver;
        // SAFETY: the struct is plain integers, and this is the memset that the program asked for.
        unsafe {
            let mut set = std::mem::zeroed();
            call!(driver.graph, cuGraphMemsetNodeGetParams(node, &mut set))?;
            let CUDA_MEMSET_NODE_PARAMS { dst, pitch, value, elementSize, width, height } = set;
            // A single row may come with no pitch.
            let pitch = pitch.max(width * elementSize as usize);
            match elementSize {
                1 => call!(
                    driver.graph,
                    cuMemsetD2D8Async(dst, pitch, value as u8, width, height, stream)
                ),
                2 => call!(
                    driver.graph,
                    cuMemsetD2D16Async(dst, pitch, value as u16, width, height, stream)
                ),
                _ => call!(
                    driver.graph,
                    cuMemsetD2D32Async(dst, pitch, value, width, height, stream)
                ),
            }
        }
    }
}

impl Drop for GraphCopy {
    fn drop(&mut self) {
        let driver = self.driver;
        if self.graph != Graph::default() {
            let _ = call!(driver.graph, cuGraphDestroy(self.graph));
        }
    }
}
