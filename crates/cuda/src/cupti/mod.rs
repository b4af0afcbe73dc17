//! CUPTI: tracing and callbacks.

use std::ffi::c_char;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::OnceLock;

use crate::{Error, Result, abi};

pub(crate) mod activity;
pub(crate) mod arguments;
mod buffers;
pub(crate) mod callbacks;
pub mod client;
pub(crate) mod clock;
mod defects;
pub(crate) mod host_memory;
pub(crate) mod launch;
pub(crate) mod migrations;
pub(crate) mod pc_sampling;
pub(crate) mod records;
pub(crate) mod sass_metrics;
pub(crate) mod waits;

pub use activity::{ActivityKind, Flush};
pub use arguments::{Arguments, EncodedMap, GraphChange};
pub use buffers::{Buffer, BufferSink};
pub use callbacks::{Api, ApiCallback, Event, Site, Subscriber, Subscription};
pub use defects::Defect;
pub use host_memory::Upload;
pub use launch::{GraphLaunch, KernelLaunch};
pub use migrations::{Migration, MigrationCause, MigrationKind};
pub use pc_sampling::{PcSample, PcSampler};
pub use records::{Activity, Allocation, ApiCall, Execution, Kernel, MemoryKind, Transfer};
pub use sass_metrics::{SassConfig, SassCount, SassCounter};
pub use waits::Wait;

functions! {
    safe {
        cuptiGetVersion(&mut u32);
        cuptiGetResultString(u32, &mut *const c_char);
        cuptiDeviceGetChipName(&mut CUpti_Device_GetChipName_Params);
    }
    unsafe {}
}

parameters! {
    CUpti_Device_GetChipName_Params { deviceIndex: usize, pChipName: *const c_char }
}

/// The result codes that callers tell apart.
pub mod code {
    /// An argument is wrong.
    pub const INVALID_PARAMETER: u32 = 1;
    /// CUPTI does not know this GPU.
    pub const INVALID_DEVICE: u32 = 2;
    /// A buffer is full.
    pub const OUT_OF_MEMORY: u32 = 8;
    /// Another client has subscribed, as releases before 11.8 say it.
    pub const MAX_LIMIT_REACHED: u32 = 12;
    /// This user may not profile.
    pub const INSUFFICIENT_PRIVILEGES: u32 = 35;
    /// Another client has subscribed.
    pub const MULTIPLE_SUBSCRIBERS: u32 = 39;
}

/// One loaded copy of CUPTI.
#[derive(Debug)]
pub struct Cupti {
    path: PathBuf,
    pub(crate) library: &'static libloading::Library,
    functions: Functions,
    activity: activity::Functions,
    callbacks: callbacks::Functions,
    migrations: migrations::Functions,
    pc_sampling: pc_sampling::Functions,
    sass_metrics: sass_metrics::Functions,
    /// Set if CUPTI keeps its own clock, whose times we convert.
    clock: OnceLock<clock::Clock>,
}

impl Cupti {
    /// The [version](Self::version) of CUPTI 11.8, the oldest whose records we decode.
    pub const OLDEST_VERSION: u32 = 18;

    /// Loads a copy for the life of the process.
    pub fn load(path: &Path) -> Result<&'static Self> {
        let library = abi::load(path.as_os_str())?;
        Ok(Box::leak(Box::new(Self {
            path: path.to_owned(),
            library,
            functions: Functions::resolve(library),
            activity: activity::Functions::resolve(library),
            callbacks: callbacks::Functions::resolve(library),
            migrations: migrations::Functions::resolve(library),
            pc_sampling: pc_sampling::Functions::resolve(library),
            sass_metrics: sass_metrics::Functions::resolve(library),
            clock: OnceLock::new(),
        })))
    }

    /// The file that was loaded.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The API version. Some releases crash here unless a driver is loaded.
    pub fn version(&self) -> Result<u32> {
        let mut version = 0;
        call!(self.functions, cuptiGetVersion(&mut version)).map(|()| version)
    }

    /// The chip of a device, such as `GH100`.
    pub fn chip(&self, ordinal: u32) -> Result<Option<String>> {
        let mut query =
            CUpti_Device_GetChipName_Params { deviceIndex: ordinal as usize, ..Default::default() };
        call!(self.functions, cuptiDeviceGetChipName(&mut query))?;
        // SAFETY: CUPTI left the pointer null or set it to a static string.
        Ok(unsafe { abi::text(query.pChipName) })
    }

    pub(crate) fn check(&self, call: &'static str, code: u32) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut name = ptr::null();
        self.functions.cuptiGetResultString.map(|function| function(code, &mut name));
        // SAFETY: CUPTI left the pointer null or set it to a static string.
        Err(Error::Failed { call, code, name: unsafe { abi::text(name) } })
    }
}

/// Applies `action` to each id. A CUPTI that is newer than the driver refuses the functions that
/// the driver lacks, which is no failure.
pub fn for_each_known(
    mut ids: impl Iterator<Item = u32>,
    action: impl Fn(u32) -> Result<()>,
) -> Result<()> {
    ids.try_for_each(|id| match action(id) {
        Err(error) if error.code() == Some(code::INVALID_PARAMETER) => Ok(()),
        result => result,
    })
}
