//! Learning whether a stream's work has finished, and which context it runs in.

use super::{Context, Driver, Stream};
use crate::Result;

functions! {
    safe {
        cuEventCreate(&mut usize, u32);
        cuEventRecord(usize, Stream);
        cuCtxRecordEvent(Context, usize);
        cuEventQuery(usize);
        cuEventDestroy_v2(usize);
        cuStreamGetCtx(Stream, &mut Context);
        cuStreamGetGreenCtx(Stream, &mut usize);
        cuStreamIsCapturing(Stream, &mut u32);
        cuFuncLoad(usize);
        cuKernelGetFunction(&mut usize, usize);
    }
    unsafe {}
}

constants! {
    CU_EVENT_DISABLE_TIMING = 2;
    CUDA_ERROR_NOT_READY = 600;
}

/// A CUDA event that follows the work queued in a stream so far.
///
/// It must be [forgotten](std::mem::forget), not dropped, once its context is being destroyed.
#[derive(Debug)]
pub struct Fence {
    driver: &'static Driver,
    context: Context,
    event: usize,
}

impl Driver {
    /// Puts a fence behind a stream's work.
    pub fn fence(&'static self, stream: Stream) -> Result<Fence> {
        let context = self.context_of(stream)?;
        let _current = self.enter(context)?;
        let fence = self.new_fence(context)?;
        call!(self.streams, cuEventRecord(fence.event, stream)).map(|()| fence)
    }

    /// Puts a fence behind all work of the current context, which breaks a capture under way.
    /// It needs a driver for CUDA 12.5.
    pub fn context_fence(&'static self) -> Result<Fence> {
        let fence = self.new_fence(self.current()?.unwrap_or_default())?;
        call!(self.streams, cuCtxRecordEvent(fence.context, fence.event)).map(|()| fence)
    }

    fn new_fence(&'static self, context: Context) -> Result<Fence> {
        let mut event = 0;
        call!(self.streams, cuEventCreate(&mut event, CU_EVENT_DISABLE_TIMING))?;
        Ok(Fence { driver: self, context, event })
    }

    /// Whether what goes into a stream is captured into a graph instead of being run.
    pub fn is_capturing(&self, stream: Stream) -> bool {
        let mut status = 0;
        call!(self.streams, cuStreamIsCapturing(stream, &mut status)).is_err() || status != 0
    }

    /// Whether a stream belongs to a green context, which is a share of a primary context's SMs.
    pub fn is_green(&self, stream: Stream) -> bool {
        let mut green = 0;
        call!(self.streams, cuStreamGetGreenCtx(stream, &mut green)).is_ok() && green != 0
    }

    /// The context of a stream. That of a green context's stream stands for the green one.
    pub fn context_of(&self, stream: Stream) -> Result<Context> {
        let mut context = Context::default();
        call!(self.streams, cuStreamGetCtx(stream, &mut context)).map(|()| context)
    }

    /// Loads the code of a `CUkernel` or `CUfunction` now, as its first launch would.
    pub fn load_function(&self, handle: usize) -> Result<()> {
        call!(self.streams, cuFuncLoad(self.function_of(handle)))
    }

    /// The `CUfunction` that a `CUkernel` is in the current context, or a `CUfunction` itself.
    pub fn function_of(&self, handle: usize) -> usize {
        let mut function = 0;
        let is_kernel = call!(self.streams, cuKernelGetFunction(&mut function, handle)).is_ok();
        if is_kernel { function } else { handle }
    }
}

impl Fence {
    /// The context of its stream.
    pub fn context(&self) -> Context {
        self.context
    }

    /// Whether the work before it is over, well or badly. Asking breaks a capture under way.
    pub fn is_passed(&self) -> bool {
        let driver = self.driver;
        let status = call!(driver.streams, cuEventQuery(self.event));
        status.err().and_then(|error| error.code()) != Some(CUDA_ERROR_NOT_READY)
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        let driver = self.driver;
        let _ = call!(driver.streams, cuEventDestroy_v2(self.event));
    }
}
