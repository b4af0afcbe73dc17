//! The arguments of the driver's functions that allocate or read host memory, as a callback sees them.

use std::ops::Range;
use std::{ptr, slice};

use super::ApiCallback;
use crate::Driver;
use crate::driver::Stream;

structs! {
    cuMemAllocHost_v2_params { pp: *const u64, bytesize: usize }
    cuMemcpyHtoDAsync_v2_params { dstDevice: u64, srcHost: u64, ByteCount: usize, hStream: Stream }
    cuMemHostGetDevicePointer_v2_params { pdptr: *const u64 }
    cuMemCreate_params { handle: usize, size: usize, prop: *const CUmemAllocationProp }
    cuMemPoolCreate_params { pool: usize, poolProps: *const CUmemAllocationProp }
    CUmemAllocationProp { r#type: u32, requestedHandleTypes: u32, location: [u32; 2] }
}

constants! {
    CU_MEM_LOCATION_TYPE_DEVICE = 1;
}

/// What a copy, memset or prefetch takes from the host to the GPU.
#[derive(Clone, Copy, Debug)]
pub enum Upload<'a> {
    /// It moves nothing that way.
    Nothing,
    /// These bytes.
    Bytes(&'a [u8]),
    /// It has several sources, or a graph will read its source later.
    Unknown,
}

impl<'a> ApiCallback<'a> {
    /// The addresses of the pinned memory that this call has allocated.
    pub fn allocated_on_host(self) -> Option<Range<u64>> {
        let name = self.function().to_bytes();
        if !self.succeeded() || !matches!(name, b"cuMemAllocHost_v2" | b"cuMemHostAlloc") {
            return None;
        }
        // SAFETY: both functions begin with these arguments, and the driver has filled the first.
        unsafe {
            let call = self.parameters().cast::<cuMemAllocHost_v2_params>().as_ref()?;
            Some(*call.pp..*call.pp + call.bytesize as u64)
        }
    }

    /// The address at which kernels find some pinned memory, if this call has asked for that.
    pub fn device_address_of_host_memory(self) -> Option<u64> {
        let asked = self.succeeded() && self.function() == c"cuMemHostGetDevicePointer_v2";
        let call = self.parameters().cast::<cuMemHostGetDevicePointer_v2_params>();
        // SAFETY: CUPTI passes the struct that belongs to the function, which has filled the place.
        asked.then(|| unsafe { *(*call).pdptr })
    }

    /// What this copy, memset or prefetch has been given from the host.
    pub fn upload(self, driver: &Driver) -> Upload<'a> {
        let (action, per_thread) = (self.action(), self.function_and_form().1);
        let has = |part| action.contains(part);
        if !self.succeeded() || ["Memset", "Prefetch", "Dto", "Ato", "cpyPeer"].into_iter().any(has)
        {
            return Upload::Nothing;
        }
        if !matches!(action.trim_end_matches("Async"), "cuMemcpy" | "cuMemcpyHtoD") {
            return Upload::Unknown;
        }
        let call = self.parameters().cast::<cuMemcpyHtoDAsync_v2_params>();
        // SAFETY: these functions all begin with a target, a source and a size, and the
        // asynchronous ones go on with a stream.
        let (source, size, stream) =
            unsafe { ((*call).srcHost, (*call).ByteCount, has("Async").then(|| (*call).hStream)) };
        // A program can name the wrong direction, and the host would fault on the GPU's memory.
        if size == 0 || driver.is_on_device(source) {
            Upload::Nothing
        } else if stream.is_some_and(|stream| driver.is_capturing(stream.explicit(per_thread))) {
            Upload::Unknown
        } else {
            // SAFETY: the driver has accepted these host bytes, and the caller has not returned.
            Upload::Bytes(unsafe {
                slice::from_raw_parts(ptr::with_exposed_provenance(source as usize), size)
            })
        }
    }

    /// Whether this call, which copies, sets or prefetches memory, may copy from a GPU to a GPU.
    pub fn may_copy_on_device(self, driver: &Driver) -> bool {
        let action = self.action();
        if action.trim_end_matches("Async") != "cuMemcpy" {
            return action.contains("cpy") && !action.contains("Hto") && !action.contains("toH");
        }
        let call = self.parameters().cast::<cuMemcpyHtoDAsync_v2_params>();
        // SAFETY: both forms begin with a target and a source.
        let ends = unsafe { [(*call).dstDevice, (*call).srcHost] };
        ends.into_iter().all(|address| driver.is_on_device(address))
    }

    /// The function's name, with no suffix of version or stream.
    fn action(self) -> &'a str {
        self.function().to_str().unwrap_or_default().split('_').next().unwrap_or_default()
    }

    /// Whether this call has made memory, or a pool, whose properties place it on the host.
    pub fn placed_memory_on_host(self) -> bool {
        let arguments = self.parameters();
        // SAFETY: CUPTI passes the struct that belongs to the function, success shows that the
        // properties can be read, and a pool's begin as an allocation's do.
        let properties = unsafe {
            match self.function().to_bytes() {
                _ if !self.succeeded() => None,
                b"cuMemCreate" => (*arguments.cast::<cuMemCreate_params>()).prop.as_ref(),
                b"cuMemPoolCreate" => {
                    (*arguments.cast::<cuMemPoolCreate_params>()).poolProps.as_ref()
                }
                _ => None,
            }
        };
        properties.is_some_and(|it| it.location[0] != CU_MEM_LOCATION_TYPE_DEVICE)
    }
}
