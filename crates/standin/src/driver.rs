//! The driver: starting, and one device. Its primary context is current unless another is pushed.

use std::cell::RefCell;
use std::env;
use std::ffi::c_char;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, Once};

use libloading::Library;

use crate::callbacks::{self, CONTEXT, CONTEXT_CREATED, driver_call};

const OUT_OF_MEMORY: u32 = 2;
/// A test makes a green context by pushing this.
pub const GREEN_CONTEXT: usize = 0x6ee;

/// The free and the total bytes.
static MEMORY: Mutex<(u64, u64)> = Mutex::new((79 << 30, 80 << 30));

/// How often a buffer was cleared, which is how the agent empties the cache.
static CLEARS: AtomicUsize = AtomicUsize::new(0);

thread_local!(static PUSHED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) });

pub fn current_context() -> usize {
    PUSHED.try_with(|pushed| pushed.borrow().last().copied()).ok().flatten().unwrap_or(CONTEXT)
}

fn load_agent() -> Option<()> {
    // SAFETY: this is what the driver does with the library that the variable names.
    unsafe {
        let agent = Box::leak(Box::new(Library::new(env::var_os("CUDA_INJECTION64_PATH")?).ok()?));
        agent.get::<extern "C" fn() -> i32>("InitializeInjection").ok()?();
    }
    Some(())
}

export! {
    fn cuInit(_flags: u32) {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| {
            load_agent();
            callbacks::resource(CONTEXT_CREATED, [0, 0]);
        });
    }
    fn cuDriverGetVersion(version: &mut u32) {
        *version = env::var("STANDIN_DRIVER_VERSION").map_or(13_000, |it| it.parse().unwrap());
    }
    fn cuDeviceGetCount(count: &mut u32) {
        driver_call("cuDeviceGetCount", &(), None, |_| *count = env::var("STANDIN_DEVICES").map_or(1, |it| it.parse().unwrap()));
    }
    fn cuDeviceGet(device: &mut u32, ordinal: u32) {
        *device = ordinal;
    }
    fn cuDeviceGetName(name: &mut [u8; 13], _length: u32, _device: u32) {
        *name = *b"Stand-in GPU\0";
    }
    fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: u32) {
        *uuid = std::array::from_fn(|index| index as u8 ^ device as u8);
    }
    fn cuDeviceTotalMem_v2(bytes: &mut u64, _device: u32) {
        *bytes = MEMORY.lock().unwrap().1;
    }
    fn cuDeviceGetAttribute(value: &mut u32, attribute: u32, _device: u32) {
        *value = match attribute {
            16 => 132,
            75 => env::var("STANDIN_CAPABILITY").map_or(9, |major| major.parse().unwrap()),
            88 => env::var_os("STANDIN_HMM").is_some().into(),
            _ => 0,
        };
    }
    fn cuptiDeviceGetChipName(query: &mut [*const c_char; 4]) {
        query[3] = c"GH100".as_ptr();
    }

    fn cuptiGetContextId(context: usize, id: &mut u32) {
        *id = 1 + u32::from(context == GREEN_CONTEXT);
    }
    fn cuptiGetStreamIdEx(_context: usize, stream: usize, _per_thread: u8, id: &mut u32) {
        *id = stream as u32;
    }

    fn cuProfilerStart() {
        driver_call("cuProfilerStart", &(), None, |_| {});
    }
    fn cuProfilerStop() {
        driver_call("cuProfilerStop", &(), None, |_| {});
    }

    fn cuDevicePrimaryCtxRetain(context: &mut usize, _device: u32) {
        *context = CONTEXT;
    }
    fn cuCtxPushCurrent_v2(context: usize) {
        let _ = PUSHED.try_with(|pushed| pushed.borrow_mut().push(context));
    }
    fn cuCtxPopCurrent_v2(_context: &mut usize) {
        let _ = PUSHED.try_with(|pushed| pushed.borrow_mut().pop());
    }
    fn cuCtxGetCurrent(context: &mut usize) {
        *context = current_context();
    }

    fn cuMemGetInfo_v2(free: &mut u64, total: &mut u64) {
        (*free, *total) = *MEMORY.lock().unwrap();
    }
    fn cuMemAlloc_v2(address: &mut u64, bytes: u64) {
        *address = 1 << 40;
        if bytes > MEMORY.lock().unwrap().0 { OUT_OF_MEMORY } else { 0 }
    }
    fn cuMemsetD32Async() {
        CLEARS.fetch_add(1, Ordering::Relaxed);
    }
    fn standin_clears(count: &mut usize) {
        *count = CLEARS.load(Ordering::Relaxed);
    }
    fn cuMemCreate() {
        driver_call("cuMemCreate", &(), None, |_| {});
    }
    fn cuIpcOpenMemHandle_v2() {
        driver_call("cuIpcOpenMemHandle_v2", &(), None, |_| {});
    }
    fn cuMemHostGetDevicePointer_v2() {
        driver_call("cuMemHostGetDevicePointer_v2", &&1_u64, None, |_| {});
    }
    fn cuMemAllocHost_v2(address: &mut *mut u8, bytes: usize) {
        *address = vec![0; bytes].leak().as_mut_ptr();
        driver_call("cuMemAllocHost_v2", &[std::ptr::from_mut(address).expose_provenance(), bytes], None, |_| {});
    }
    fn cuMemBatchDecompressAsync() {
        driver_call("cuMemBatchDecompressAsync", &(), None, |_| {});
    }
    fn cuDevicePrimaryCtxRelease_v2() {}
    fn cuStreamGetGreenCtx(_stream: usize, green: &mut usize) {
        *green = usize::from(current_context() == GREEN_CONTEXT);
    }
    fn standin_set_memory(free: u64, total: u64) {
        *MEMORY.lock().unwrap() = (free, total);
    }
}
