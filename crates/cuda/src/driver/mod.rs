//! The CUDA driver.

use std::ffi::{CStr, c_char};
use std::ptr;

use crate::{Error, Result, abi, platform};

pub(crate) mod graph;
pub(crate) mod inspect;
pub(crate) mod streams;
pub(crate) mod work;

pub use graph::{Executable, Graph, GraphContents, GraphCopy, Node, NodeKernel};
pub use inspect::{Layout, MAX_ARGUMENT_BYTES, Outline};
pub use streams::Fence;
pub use work::{Buffer, Context, Current, Function, Session};

functions! {
    safe {
        cuInit(u32);
        cuDriverGetVersion(&mut u32);
        cuGetErrorName(u32, &mut *const c_char);
        cuDeviceGetCount(&mut u32);
        cuDeviceGet(&mut i32, u32);
        cuDeviceGetAttribute(&mut u32, u32, i32);
        cuDeviceTotalMem_v2(&mut u64, i32);
        cuDeviceGetUuid_v2(&mut [u8; 16], i32);
    }
    unsafe {
        cuDeviceGetName(*mut u8, u32, i32);
    }
}

constants! {
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16;
    CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38;
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR = 39;
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75;
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76;
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81;
    CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR = 82;
    CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS = 88;
    CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR = 106;
    CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK = 111;
}

/// The driver's handle of a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Stream(pub(crate) usize);

impl Stream {
    const LEGACY: Self = Self(1);
    const PER_THREAD: Self = Self(2);

    /// Whether it is one of the handles that stand for a default stream of the current context.
    pub fn is_default(self) -> bool {
        self.implicit().0 == Self::default()
    }

    /// The null handle means one of two streams, by the form of the function that takes it.
    pub(crate) fn explicit(self, per_thread: bool) -> Self {
        match (self, per_thread) {
            (Self(0), true) => Self::PER_THREAD,
            (Self(0), false) => Self::LEGACY,
            _ => self,
        }
    }

    /// The inverse of [`Self::explicit`].
    pub(crate) fn implicit(self) -> (Self, bool) {
        match self {
            Self::LEGACY | Self::PER_THREAD => (Self(0), self == Self::PER_THREAD),
            _ => (self, false),
        }
    }
}

/// The loaded driver library.
#[derive(Debug)]
pub struct Driver {
    functions: Functions,
    work: work::Functions,
    graph: graph::Functions,
    inspect: inspect::Functions,
    streams: streams::Functions,
}

impl Driver {
    /// Loads the driver, or joins the copy that the process already has.
    pub fn load() -> Result<Self> {
        let mut attempts = platform::DRIVERS.iter().map(|name| abi::load(name.as_ref()));
        let first = attempts.next().expect("every platform names a driver");
        let library = first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))?;
        Ok(Self {
            functions: Functions::resolve(library),
            work: work::Functions::resolve(library),
            graph: graph::Functions::resolve(library),
            inspect: inspect::Functions::resolve(library),
            streams: streams::Functions::resolve(library),
        })
    }

    /// Starts CUDA in this process.
    pub fn init(&self) -> Result<()> {
        call!(self.functions, cuInit(0))
    }

    /// The newest CUDA that the driver supports, as 13000 for 13.0. It needs no [`Self::init`].
    pub fn version(&self) -> Result<u32> {
        let mut version = 0;
        call!(self.functions, cuDriverGetVersion(&mut version)).map(|()| version)
    }

    /// How many GPUs this process sees.
    pub fn device_count(&self) -> Result<u32> {
        let mut count = 0;
        call!(self.functions, cuDeviceGetCount(&mut count)).map(|()| count)
    }

    /// A GPU, by this process's number for it.
    pub fn device(&self, ordinal: u32) -> Result<Device<'_>> {
        let mut handle = 0;
        call!(self.functions, cuDeviceGet(&mut handle, ordinal))?;
        Ok(Device { driver: self, handle })
    }

    pub(crate) fn check(&self, call: &'static str, code: u32) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut name = ptr::null();
        self.functions.cuGetErrorName.map(|function| function(code, &mut name));
        // SAFETY: the driver left the pointer null or set it to a static string.
        Err(Error::Failed { call, code, name: unsafe { abi::text(name) } })
    }
}

/// What one streaming multiprocessor can hold.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct SmLimits {
    pub threads: u32,
    pub blocks: u32,
    pub registers: u32,
    pub shared_bytes: u32,
    pub reserved_shared_bytes: u32,
}

/// One GPU.
#[derive(Clone, Copy, Debug)]
pub struct Device<'a> {
    driver: &'a Driver,
    handle: i32,
}

impl Device<'_> {
    /// The product name.
    pub fn name(self) -> Result<String> {
        let Self { driver, handle } = self;
        let mut name = [0; 256];
        // SAFETY: the driver writes no more than the length given.
        unsafe { call!(driver.functions, cuDeviceGetName(name.as_mut_ptr(), 255, handle)) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// Its identity across processes, as `nvidia-smi -L` prints it.
    pub fn uuid(self) -> Result<String> {
        let Self { driver, handle } = self;
        let mut bytes = [0; 16];
        call!(driver.functions, cuDeviceGetUuid_v2(&mut bytes, handle)).map(|()| uuid_text(bytes))
    }

    /// The size of its memory.
    pub fn memory_bytes(self) -> Result<u64> {
        let Self { driver, handle } = self;
        let mut bytes = 0;
        call!(driver.functions, cuDeviceTotalMem_v2(&mut bytes, handle)).map(|()| bytes)
    }

    /// The number of streaming multiprocessors.
    pub fn sm_count(self) -> Result<u32> {
        self.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    }

    /// The major and minor compute capability.
    pub fn compute_capability(self) -> Result<(u32, u32)> {
        Ok((
            self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ))
    }

    /// The size of its second-level cache.
    pub fn cache_bytes(self) -> Result<u32> {
        self.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)
    }

    /// Whether its kernels can use any memory of the host, as under HMM or ATS.
    pub fn reaches_pageable_memory(self) -> Result<bool> {
        Ok(self.attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)? != 0)
    }

    /// What one streaming multiprocessor can hold.
    pub fn sm_limits(self) -> Result<SmLimits> {
        Ok(SmLimits {
            threads: self.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            blocks: self.attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
            registers: self.attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
            shared_bytes: self
                .attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
            reserved_shared_bytes: self
                .attribute(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK)?,
        })
    }

    fn attribute(self, attribute: u32) -> Result<u32> {
        let Self { driver, handle } = self;
        let mut value = 0;
        call!(driver.functions, cuDeviceGetAttribute(&mut value, attribute, handle)).map(|()| value)
    }
}

/// As NVIDIA's tools write it.
pub(crate) fn uuid_text(bytes: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
    format!("GPU-{}", groups.join("-"))
}
