//! Being called as the program uses CUDA.

use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use super::Cupti;
use super::client::{demand, relay};
use crate::driver::{Context, Executable, Stream};
use crate::{Result, abi};

type Callback = unsafe extern "C" fn(*const Receiver, u32, u32, *const c_void);

functions! {
    safe {
        cuptiEnableCallback(u32, usize, u32, u32);
        cuptiUnsubscribe(usize);
        cuptiGetCallbackName(u32, u32, &mut *const c_char);
        cuptiGetDeviceId(Context, &mut u32);
        cuptiGetContextId(Context, &mut u32);
        cuptiGetStreamIdEx(Context, Stream, bool, &mut u32);
        cuptiGetGraphNodeId(usize, &mut u64);
        cuptiGetGraphExecId(Executable, &mut u32);
    }
    unsafe {
        cuptiSubscribe(&mut usize, Callback, *const Receiver);
    }
}

constants! {
    CUPTI_CB_DOMAIN_DRIVER_API = 1;
    CUPTI_CB_DOMAIN_RUNTIME_API = 2;
    CUPTI_CB_DOMAIN_RESOURCE = 3;
    CUPTI_CB_DOMAIN_STATE = 6;
    CUPTI_API_ENTER = 0;
    CUPTI_CBID_RESOURCE_CONTEXT_CREATED = 1;
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING = 2;
    CUPTI_CBID_RESOURCE_MODULE_LOADED = 6;
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED = 13;
    CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED = 20;
    CU_GRAPH_NODE_TYPE_CONDITIONAL = 13;
    CUPTI_CBID_STATE_FATAL_ERROR = 1;
}

structs! {
    CUpti_CallbackData {
        callbackSite: u32,
        functionName: *const c_char,
        functionParams: *const c_void,
        functionReturnValue: *const u32,
        symbolName: *const c_char,
        context: Context,
        contextUid: u32,
        correlationData: *mut u64,
        correlationId: u32,
    }
    CUpti_ResourceData {
        context: Context,
        resourceHandle: usize,
        resourceDescriptor: *const CUpti_GraphData,
    }
    CUpti_GraphData { graph: usize, originalGraph: usize, node: usize, originalNode: usize, nodeType: u32 }
    CUpti_ModuleResourceData { moduleId: u32, cubinSize: usize, pCubin: *const u8 }
    CUpti_StateData { notification: Notification }
}

#[repr(C)]
struct Notification {
    result: u32,
    message: *const c_char,
}

/// CUPTI numbers the functions of each API densely from 1; 13.5 has under a thousand.
pub(super) const MAX_FUNCTION_ID: u32 = 2047;

/// One of CUDA's two APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    /// The `cu` functions.
    Driver,
    /// The `cuda` functions, which call the driver's.
    Runtime,
}

impl Api {
    fn domain(self) -> u32 {
        match self {
            Self::Driver => CUPTI_CB_DOMAIN_DRIVER_API,
            Self::Runtime => CUPTI_CB_DOMAIN_RUNTIME_API,
        }
    }
}

/// Something that the program did, told on the thread that did it.
pub enum Event<'a> {
    /// A [watched](Subscription::watch) driver function was entered or left.
    Call(ApiCallback<'a>),
    /// A context was made.
    ContextCreated {
        /// The new context.
        context: Context,
        /// The process's number for its GPU.
        device: u32,
    },
    /// A context is about to be destroyed.
    ContextEnding(Context),
    /// Code was loaded; this is its cubin.
    ModuleLoaded(&'a [u8]),
    /// A graph node was captured or added.
    NodeCreated {
        /// Its id.
        node: u64,
        /// Whether it runs a graph of its own, as often as the GPU decides.
        is_conditional: bool,
    },
    /// A graph node was copied, as it is when a graph is instantiated.
    NodeCloned {
        /// The copy's id.
        node: u64,
        /// The original's id.
        original: u64,
    },
    /// CUPTI has shut itself down.
    Fatal(String),
}

/// Which end of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// The function is about to run.
    Enter,
    /// It is about to return.
    Exit,
}

/// A driver call in progress.
#[derive(Clone, Copy)]
pub struct ApiCallback<'a> {
    id: u32,
    data: &'a CUpti_CallbackData,
}

impl<'a> ApiCallback<'a> {
    /// CUPTI's id of the function.
    pub fn id(self) -> u32 {
        self.id
    }

    /// Which end of the call this is.
    pub fn site(self) -> Site {
        if self.data.callbackSite == CUPTI_API_ENTER { Site::Enter } else { Site::Exit }
    }

    /// The id that the records of this call's work will carry.
    pub fn correlation(self) -> u32 {
        self.data.correlationId
    }

    /// The thread's current context.
    pub fn context(self) -> Context {
        self.data.context
    }

    /// CUPTI's id of that context, as records carry it.
    pub fn context_id(self) -> u32 {
        self.data.contextUid
    }

    /// Whether the call succeeded; false until it is left.
    pub fn succeeded(self) -> bool {
        // SAFETY: on the way out, CUPTI points at the driver's result.
        self.site() == Site::Exit && unsafe { self.data.functionReturnValue.as_ref() } == Some(&0)
    }

    /// The function's name, with any suffix.
    pub fn function(self) -> &'a CStr {
        // SAFETY: CUPTI always names the function, with a static string.
        unsafe { CStr::from_ptr(self.data.functionName) }
    }

    /// The struct of the function's arguments.
    pub(crate) fn parameters(self) -> *const c_void {
        self.data.functionParams
    }

    /// The kernel's name. CUPTI sets it only for launches.
    pub(super) fn symbol(self) -> Option<&'a CStr> {
        let name = self.data.symbolName;
        // SAFETY: for a launch the pointer is null or a C string that outlives the callback.
        (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })
    }
}

/// Receives [`Event`]s. A panic goes no further than the callback.
pub trait Subscriber: Sync {
    /// Called on the program's threads, so it should be quick.
    fn on(&self, event: Event<'_>);

    /// Whether this thread is making calls of ours, which the program's profiler is not told of.
    fn is_calling(&self) -> bool {
        false
    }
}

struct Receiver {
    cupti: &'static Cupti,
    subscriber: &'static dyn Subscriber,
}

/// The process's one subscription.
#[derive(Clone, Copy, Debug)]
pub struct Subscription {
    cupti: &'static Cupti,
    handle: usize,
}

impl Cupti {
    /// Becomes the process's one subscriber. No event comes until it is asked for.
    pub fn subscribe(&'static self, subscriber: &'static dyn Subscriber) -> Result<Subscription> {
        let receiver = Box::leak(Box::new(Receiver { cupti: self, subscriber }));
        let mut handle = 0;
        // SAFETY: `dispatch` takes a `Receiver`, and this one lives for good.
        unsafe { call!(self.callbacks, cuptiSubscribe(&mut handle, dispatch, receiver)) }?;
        Ok(Subscription { cupti: self, handle })
    }

    /// The id and name of every function of an API that this release knows.
    pub fn functions(&self, api: Api) -> impl Iterator<Item = (u32, String)> {
        let get_name = self.callbacks.cuptiGetCallbackName;
        (1..=MAX_FUNCTION_ID).filter_map(move |id| {
            let mut name = ptr::null();
            (get_name?(api.domain(), id, &mut name) == 0).then_some(())?;
            // SAFETY: on success CUPTI sets the pointer to a static string.
            Some((id, unsafe { abi::text(name) }?))
        })
    }

    /// The id that the records of an executable graph's kernels carry.
    pub fn graph_id(&self, graph: Executable) -> Result<u32> {
        let mut id = 0;
        call!(self.callbacks, cuptiGetGraphExecId(graph, &mut id)).map(|()| id)
    }

    /// The id that a context's records carry.
    pub fn context_id(&self, context: Context) -> Result<u32> {
        let mut id = 0;
        call!(self.callbacks, cuptiGetContextId(context, &mut id)).map(|()| id)
    }

    /// The id that a stream's records carry.
    pub fn stream_id(&self, context: Context, stream: Stream) -> Result<u32> {
        let ((stream, per_thread), mut id) = (stream.implicit(), 0);
        call!(self.callbacks, cuptiGetStreamIdEx(context, stream, per_thread, &mut id)).map(|()| id)
    }

    /// The process's number for a context's GPU.
    pub fn device_of(&self, context: Context) -> Result<u32> {
        let mut device = 0;
        call!(self.callbacks, cuptiGetDeviceId(context, &mut device)).map(|()| device)
    }

    /// The id of a graph node, from the driver's handle of it.
    pub fn node_id(&self, node: usize) -> Option<u64> {
        let mut id = 0;
        call!(self.callbacks, cuptiGetGraphNodeId(node, &mut id)).ok().map(|()| id)
    }
}

impl Subscription {
    /// Asks for the events of contexts, code and graph nodes, and for CUPTI's fatal errors.
    pub fn watch_resources(self) -> Result<()> {
        // Releases before 12.3 have no such domain.
        let _ = self.enable(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
        self.enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED)?;
        self.enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)?;
        self.enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED)?;
        self.enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED)?;
        self.enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)
    }

    /// Asks for the calls of one driver function, those that the runtime makes included.
    pub fn watch(self, id: u32) -> Result<()> {
        self.enable(CUPTI_CB_DOMAIN_DRIVER_API, id)
    }

    /// Lets another client subscribe.
    pub fn end(self) -> Result<()> {
        let Self { cupti, handle } = self;
        call!(cupti.callbacks, cuptiUnsubscribe(handle))
    }

    fn enable(self, domain: u32, id: u32) -> Result<()> {
        demand::enable_our_callback(self, domain, id)
    }

    pub(super) fn switch_callback(self, domain: u32, id: u32, on: bool) -> Result<()> {
        let Self { cupti, handle } = self;
        call!(cupti.callbacks, cuptiEnableCallback(on.into(), handle, domain, id))
    }
}

unsafe extern "C" fn dispatch(
    receiver: *const Receiver,
    domain: u32,
    id: u32,
    data: *const c_void,
) {
    // The panic hook reports; here it is only kept from unwinding into CUPTI.
    let _ = catch_unwind(AssertUnwindSafe(|| {
        // SAFETY: CUPTI hands back the pointer that `subscribe` leaked.
        let receiver = unsafe { &*receiver };
        let is_shared = relay::has_subscribed();
        let is_ours = !is_shared || relay::OURS.has(domain, id);
        // SAFETY: CUPTI passes the data that belongs to the domain and id.
        if is_ours && let Some(event) = unsafe { event(receiver.cupti, domain, id, data) } {
            receiver.subscriber.on(event);
        }
        if is_shared && !receiver.subscriber.is_calling() {
            // SAFETY: these are CUPTI's arguments.
            unsafe { relay::pass_on(domain, id, data) };
        }
    }));
}

/// # Safety
///
/// `data` is null or what CUPTI passed with this `domain` and `id`, and outlives the event.
unsafe fn event<'a>(cupti: &Cupti, domain: u32, id: u32, data: *const c_void) -> Option<Event<'a>> {
    // SAFETY: each arm reads the struct that its domain is documented to pass.
    unsafe {
        match domain {
            CUPTI_CB_DOMAIN_DRIVER_API => Some(Event::Call(ApiCallback {
                id,
                data: data.cast::<CUpti_CallbackData>().as_ref()?,
            })),
            CUPTI_CB_DOMAIN_RESOURCE => {
                let resource = data.cast::<CUpti_ResourceData>().as_ref()?;
                let graph = || resource.resourceDescriptor.as_ref();
                match id {
                    CUPTI_CBID_RESOURCE_CONTEXT_CREATED => {
                        let (context, device) =
                            (resource.context, cupti.device_of(resource.context).ok()?);
                        Some(Event::ContextCreated { context, device })
                    }
                    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => {
                        Some(Event::ContextEnding(resource.context))
                    }
                    CUPTI_CBID_RESOURCE_MODULE_LOADED => {
                        let module = resource.resourceDescriptor.cast::<CUpti_ModuleResourceData>();
                        let module = module.as_ref().filter(|it| !it.pCubin.is_null())?;
                        Some(Event::ModuleLoaded(slice::from_raw_parts(
                            module.pCubin,
                            module.cubinSize,
                        )))
                    }
                    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED => Some(Event::NodeCreated {
                        node: cupti.node_id(graph()?.node)?,
                        is_conditional: graph()?.nodeType == CU_GRAPH_NODE_TYPE_CONDITIONAL,
                    }),
                    CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED => Some(Event::NodeCloned {
                        node: cupti.node_id(graph()?.node)?,
                        original: cupti.node_id(graph()?.originalNode)?,
                    }),
                    _ => None,
                }
            }
            CUPTI_CB_DOMAIN_STATE => {
                let state = &data.cast::<CUpti_StateData>().as_ref()?.notification;
                let message = abi::text(state.message).unwrap_or_default();
                Some(Event::Fatal(format!("result {}: {}", state.result, message.trim())))
            }
            _ => None,
        }
    }
}
