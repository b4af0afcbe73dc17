//! The CUDA driver, CUPTI and NVTX, found and loaded at run time, behind safe types.
//!
//! Nothing here links to NVIDIA's libraries or needs their headers to build. Each module declares
//! the few functions, fields and constants that it uses, and a test compiles those declarations
//! against the headers of every supported release.
//!
//! - [`Driver`] describes devices and runs PTX.
//! - [`Cupti`] delivers [activity records](cupti::Activity) and [callbacks](cupti::Event).
//! - [`profiler`] reads hardware counters.
//! - [`cubin`] tells from a kernel's code whether it is safe to measure.
//! - [`search`] finds the copies of CUPTI that a process could use.
//! - [`loggers`] hears what cuBLAS, cuBLASLt and cuDNN are asked to do.
//! - [`uvm`] reads the driver's events of managed memory, on Linux.
//! - [`nvtx`] receives a program's annotations, with no need of CUDA or CUPTI.
//!
//! ```no_run
//! let driver = warplens_cuda::Driver::load()?;
//! driver.init()?;
//! println!("{}", driver.device(0)?.name()?);
//! # Ok::<(), warplens_cuda::Error>(())
//! ```

#[macro_use]
mod abi;
pub mod cubin;
pub mod cupti;
pub mod driver;
mod error;
pub mod loggers;
pub mod nvtx;
mod platform;
pub mod profiler;
pub mod search;
#[cfg_attr(windows, path = "uvm/windows.rs")]
pub mod uvm;

pub use cupti::Cupti;
pub use driver::Driver;
pub use error::{Error, Result};
pub use platform::{LIBRARY_PATH, linux_name};
