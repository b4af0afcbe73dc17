use crate::Cause;

/// One result code of CUPTI.
#[derive(Debug, PartialEq, Eq)]
pub struct CuptiResult {
    /// The number that CUPTI returns.
    pub code: u32,
    /// Its name in CUPTI's documentation.
    pub name: &'static str,
    /// What it says, in one sentence.
    pub meaning: &'static str,
    /// The usual cause, or `None` where the code points at the caller's own logic or at nothing.
    /// For denied counters this is the Linux cause; the platform decides which one applies.
    pub cause: Option<&'static Cause>,
}

impl CuptiResult {
    /// Looks a result up by number.
    pub fn with_code(code: u32) -> Option<&'static Self> {
        CUPTI_RESULTS.iter().find(|result| result.code == code)
    }

    /// Looks a result up by its full name, in any case.
    pub fn named(name: &str) -> Option<&'static Self> {
        CUPTI_RESULTS.iter().find(|result| result.name.eq_ignore_ascii_case(name))
    }
}

macro_rules! results {
    (@cause) => { None };
    (@cause $cause:ident) => { Some(&crate::$cause) };
    ($($code:literal $name:ident $(=> $cause:ident)?, $meaning:literal;)+) => {
        /// Every result code up to CUDA 13.5.
        pub const CUPTI_RESULTS: &[CuptiResult] = &[$(CuptiResult {
            code: $code,
            name: stringify!($name),
            meaning: $meaning,
            cause: results!(@cause $($cause)?),
        }),+];
    };
}

results! {
    0 CUPTI_SUCCESS,
        "The call worked.";
    1 CUPTI_ERROR_INVALID_PARAMETER => CUPTI_WRONG_VERSION,
        "An argument was refused, often a struct from another CUPTI version's headers.";
    2 CUPTI_ERROR_INVALID_DEVICE => TOOL_TOO_OLD,
        "CUPTI does not know this device; on a working GPU, the GPU is newer than CUPTI.";
    3 CUPTI_ERROR_INVALID_CONTEXT,
        "The CUDA context is missing or already destroyed.";
    4 CUPTI_ERROR_INVALID_EVENT_DOMAIN_ID => UNKNOWN_METRIC,
        "This GPU has no event domain with that id.";
    5 CUPTI_ERROR_INVALID_EVENT_ID => UNKNOWN_METRIC,
        "This GPU has no event with that id.";
    6 CUPTI_ERROR_INVALID_EVENT_NAME => UNKNOWN_METRIC,
        "This GPU has no event of that name.";
    7 CUPTI_ERROR_INVALID_OPERATION,
        "The call is not allowed at this point, usually because of the order of calls.";
    8 CUPTI_ERROR_OUT_OF_MEMORY => REPLAY_OUT_OF_MEMORY,
        "CUPTI could not allocate host or GPU memory.";
    9 CUPTI_ERROR_HARDWARE => COUNTERS_IN_USE,
        "The counter hardware reported a fault, or could not be reserved.";
    10 CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT,
        "The caller's buffer is too small for the answer.";
    11 CUPTI_ERROR_API_NOT_IMPLEMENTED => CUPTI_WRONG_VERSION,
        "This build of CUPTI lacks the function.";
    12 CUPTI_ERROR_MAX_LIMIT_REACHED,
        "A limit was reached: the normal end of a record buffer or, from cuptiSubscribe in old releases, a second subscriber.";
    13 CUPTI_ERROR_NOT_READY,
        "The object is not ready for this call yet.";
    14 CUPTI_ERROR_NOT_COMPATIBLE,
        "The call does not fit the current state or device, such as events that cannot be read together.";
    15 CUPTI_ERROR_NOT_INITIALIZED => CUPTI_DRIVER_MISMATCH,
        "CUPTI could not connect to the driver, or could not load the libnvperf libraries that come with it.";
    16 CUPTI_ERROR_INVALID_METRIC_ID => UNKNOWN_METRIC,
        "This GPU has no metric with that id.";
    17 CUPTI_ERROR_INVALID_METRIC_NAME => UNKNOWN_METRIC,
        "This GPU has no metric of that name.";
    18 CUPTI_ERROR_QUEUE_EMPTY,
        "There are no records waiting.";
    19 CUPTI_ERROR_INVALID_HANDLE,
        "The handle is not one that CUPTI gave out.";
    20 CUPTI_ERROR_INVALID_STREAM,
        "The stream does not exist in that context.";
    21 CUPTI_ERROR_INVALID_KIND => CUPTI_WRONG_VERSION,
        "This CUPTI does not know that kind of activity record.";
    22 CUPTI_ERROR_INVALID_EVENT_VALUE,
        "An event's value is unusable, as after an overflow.";
    23 CUPTI_ERROR_DISABLED => CUPTI_MULTIPLE_SUBSCRIBERS,
        "CUPTI is switched off because another profiler is active.";
    24 CUPTI_ERROR_INVALID_MODULE,
        "The module is not loaded.";
    25 CUPTI_ERROR_INVALID_METRIC_VALUE,
        "The metric could not be worked out from the events read.";
    26 CUPTI_ERROR_HARDWARE_BUSY => COUNTERS_IN_USE,
        "Another client holds the counter hardware.";
    27 CUPTI_ERROR_NOT_SUPPORTED => CUPTI_DRIVER_MISMATCH,
        "This driver, system or GPU does not offer the feature.";
    28 CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED => GPU_NOT_SUPPORTED,
        "Unified memory cannot be profiled on this system.";
    29 CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_DEVICE => GPU_NOT_SUPPORTED,
        "Unified memory cannot be profiled on this GPU.";
    30 CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_NON_P2P_DEVICES => GPU_NOT_SUPPORTED,
        "Unified memory cannot be profiled across GPUs that lack peer access.";
    31 CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_WITH_MPS => TOOL_TOO_OLD,
        "Unified memory cannot be profiled under MPS with this old CUDA.";
    32 CUPTI_ERROR_CDP_TRACING_NOT_SUPPORTED => GPU_NOT_SUPPORTED,
        "Kernels launched from the GPU cannot be traced on this device.";
    33 CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED => GPU_NOT_SUPPORTED,
        "This virtual GPU cannot be profiled.";
    34 CUPTI_ERROR_CUDA_COMPILER_NOT_COMPATIBLE,
        "A notice only: on Pascal, code from an nvcc before 9.0 may give wrong results.";
    35 CUPTI_ERROR_INSUFFICIENT_PRIVILEGES => COUNTERS_DENIED_LINUX,
        "This user may not read the GPU's counters.";
    36 CUPTI_ERROR_OLD_PROFILER_API_INITIALIZED => CUPTI_MULTIPLE_SUBSCRIBERS,
        "The old Event and Metric APIs are already in use here, and exclude the newer ones.";
    37 CUPTI_ERROR_OPENACC_UNDEFINED_ROUTINE,
        "The OpenACC runtime lacks a routine that CUPTI needs; link it dynamically.";
    38 CUPTI_ERROR_LEGACY_PROFILER_NOT_SUPPORTED => NVPROF_UNSUPPORTED_GPU,
        "A retired profiling API was called on a GPU or CUPTI that no longer has it.";
    39 CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => CUPTI_MULTIPLE_SUBSCRIBERS,
        "Another profiler or debugger already has CUPTI in this process.";
    40 CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => GPU_NOT_SUPPORTED,
        "The hypervisor has not enabled profiling for this virtual GPU.";
    41 CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED => GPU_NOT_SUPPORTED,
        "Confidential computing mode forbids profiling.";
    42 CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED => GPU_NOT_SUPPORTED,
        "Mining (CMP) GPUs cannot be profiled.";
    43 CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED => GPU_NOT_SUPPORTED,
        "The feature is not offered on a MIG instance.";
    44 CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED => GPU_NOT_SUPPORTED,
        "The feature is not offered while SLI is on.";
    45 CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED => TOOL_TOO_OLD,
        "This CUPTI and driver do not offer the feature under WSL.";
    46 CUPTI_ERROR_INVALID_CHIP_NAME => TOOL_TOO_OLD,
        "This CUPTI does not know the chip's name.";
    47 CUPTI_ERROR_HES_TRACE_NOT_SUPPORTED_ON_MPS => GPU_NOT_SUPPORTED,
        "Hardware event tracing does not work under MPS.";
    999 CUPTI_ERROR_UNKNOWN => CUPTI_DRIVER_MISMATCH,
        "An internal error, most often from a CUPTI that does not fit the driver, or after a kernel has faulted.";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_have_no_gaps_and_names_are_unique() {
        let codes: Vec<u32> = CUPTI_RESULTS.iter().map(|result| result.code).collect();
        assert_eq!(codes, (0..=47).chain([999]).collect::<Vec<_>>());
        for result in CUPTI_RESULTS {
            assert_eq!(CuptiResult::named(&result.name.to_lowercase()), Some(result));
        }
    }
}
