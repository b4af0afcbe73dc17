//! Counting what each instruction does, for which CUPTI patches a kernel's code.

use std::ffi::{CStr, CString, c_char};

use super::Cupti;
use crate::Result;
use crate::driver::Context;

functions! {
    safe {
        cuptiSassMetricsUnsetConfig(&mut CUpti_SassMetricsUnsetConfig_Params);
        cuptiSassMetricsEnable(&mut CUpti_SassMetricsEnable_Params);
        cuptiSassMetricsDisable(&mut CUpti_SassMetricsDisable_Params);
        cuptiSassMetricsGetDataProperties(&mut CUpti_SassMetricsGetDataProperties_Params);
    }
    unsafe {
        cuptiSassMetricsGetNumOfMetrics(&mut CUpti_SassMetrics_GetNumOfMetrics_Params);
        cuptiSassMetricsGetMetrics(&mut CUpti_SassMetrics_GetMetrics_Params);
        cuptiSassMetricsSetConfig(&mut CUpti_SassMetricsSetConfig_Params);
        cuptiSassMetricsFlushData(&mut CUpti_SassMetricsFlushData_Params);
    }
}

constants! {
    CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU = 0;
}

parameters! {
    CUpti_SassMetrics_GetNumOfMetrics_Params { pChipName: *const c_char, numOfMetrics: usize }
    CUpti_SassMetrics_GetMetrics_Params {
        pChipName: *const c_char, numOfMetrics: usize, pMetricsList: *mut Details,
    }
    CUpti_SassMetricsSetConfig_Params {
        numOfMetricConfig: usize, pConfigs: *mut Config, deviceIndex: u32,
    }
    CUpti_SassMetricsUnsetConfig_Params { deviceIndex: u32 }
    CUpti_SassMetricsEnable_Params { ctx: Context, enableLazyPatching: u8 }
    CUpti_SassMetricsDisable_Params { ctx: Context, numOfDroppedRecords: usize }
    CUpti_SassMetricsGetDataProperties_Params {
        ctx: Context, numOfPatchedInstructionRecords: usize, numOfInstances: usize,
    }
    CUpti_SassMetricsFlushData_Params {
        ctx: Context, numOfPatchedInstructionRecords: usize, numOfInstances: usize,
        pMetricsData: *mut CUpti_SassMetrics_Data,
    }
    CUpti_SassMetrics_Data {
        cubinCrc: u32, functionIndex: u32, functionName: *const c_char, pcOffset: u32,
        pInstanceValues: *mut Value,
    }
}

/// The structs that have no `structSize`.
pub(crate) mod items {
    use std::ffi::c_char;

    structs! {
        pub(super) CUpti_SassMetrics_MetricDetails {
            metricId: u64, pMetricName: *const c_char, pMetricDescription: *const c_char,
        }
        pub(super) CUpti_SassMetrics_Config { metricId: u64, outputGranularity: u8 }
        pub(super) CUpti_SassMetrics_InstanceValue { metricId: u64, value: u64 }
    }
}

type Details = items::CUpti_SassMetrics_MetricDetails;
type Config = items::CUpti_SassMetrics_Config;
type Value = items::CUpti_SassMetrics_InstanceValue;

/// One metric of one instruction.
#[derive(Clone, Copy, Debug)]
pub struct SassCount<'a> {
    /// The low half of the [checksum](Cupti::cubin_checksum) of the code that holds it.
    pub cubin: u32,
    /// The function's symbol.
    pub function: &'a CStr,
    /// Bytes from the function's start.
    pub offset: u32,
    /// The metric's id.
    pub metric: u64,
    /// Its count, which is never 0.
    pub value: u64,
}

/// The metrics that a GPU counts. They are chosen once and for good, since CUPTI 13.0 answers any
/// later choice with "out of memory", even after the first was unset.
pub struct SassConfig {
    cupti: &'static Cupti,
    device: u32,
    metric_count: usize,
}

/// While this lives, every kernel that its context launches is patched and counted.
///
/// Make it, read it and drop it with the context current and idle.
pub struct SassCounter {
    cupti: &'static Cupti,
    context: Context,
    metric_count: usize,
    is_enabled: bool,
}

impl Cupti {
    /// The name and id of each SASS metric of a chip. The profiler must have been
    /// [initialised](crate::profiler::Profiler::initialize).
    pub fn sass_metrics(&self, chip: &str) -> Result<Vec<(String, u64)>> {
        let chip = CString::new(chip).unwrap_or_default();
        let mut count = CUpti_SassMetrics_GetNumOfMetrics_Params {
            pChipName: chip.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the name outlives the call.
        unsafe { call!(self.sass_metrics, cuptiSassMetricsGetNumOfMetrics(&mut count)) }?;
        let null = std::ptr::null();
        let blank = |_| Details { metricId: 0, pMetricName: null, pMetricDescription: null };
        let mut all: Vec<_> = (0..count.numOfMetrics).map(blank).collect();
        let mut query = CUpti_SassMetrics_GetMetrics_Params {
            pChipName: chip.as_ptr(),
            numOfMetrics: all.len(),
            pMetricsList: all.as_mut_ptr(),
            ..Default::default()
        };
        // SAFETY: the list has that many items.
        unsafe { call!(self.sass_metrics, cuptiSassMetricsGetMetrics(&mut query)) }?;
        // SAFETY: CUPTI left each name null, or set it to a string of its own.
        let named =
            |it: &Details| Some((unsafe { crate::abi::text(it.pMetricName) }?, it.metricId));
        Ok(all.iter().filter_map(named).collect())
    }

    /// Chooses a GPU's metrics. Call it once for each GPU, with one of its contexts current.
    pub fn sass_config(
        &'static self,
        device: u32,
        metrics: impl Iterator<Item = u64>,
    ) -> Result<SassConfig> {
        let whole_gpu = CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU as u8;
        let configs = metrics.map(|id| Config { metricId: id, outputGranularity: whole_gpu });
        let configs = Vec::from_iter(configs).leak();
        let mut request = CUpti_SassMetricsSetConfig_Params {
            numOfMetricConfig: configs.len(),
            pConfigs: configs.as_mut_ptr(),
            deviceIndex: device,
            ..Default::default()
        };
        // SAFETY: the list is never freed.
        unsafe { call!(self.sass_metrics, cuptiSassMetricsSetConfig(&mut request)) }?;
        Ok(SassConfig { cupti: self, device, metric_count: configs.len() })
    }
}

impl SassConfig {
    /// Begins to count in one of its GPU's contexts. A kernel is patched only as it is launched.
    pub fn count(&self, context: Context) -> Result<SassCounter> {
        let Self { cupti, metric_count, .. } = *self;
        let mut request = CUpti_SassMetricsEnable_Params {
            ctx: context,
            enableLazyPatching: 1,
            ..Default::default()
        };
        call!(cupti.sass_metrics, cuptiSassMetricsEnable(&mut request))?;
        Ok(SassCounter { cupti, context, metric_count, is_enabled: true })
    }
}

impl SassCounter {
    /// Gives the counts of the kernels that have run since it began.
    pub fn read(&mut self, mut each: impl FnMut(SassCount<'_>)) -> Result<()> {
        let (cupti, ctx) = (self.cupti, self.context);
        let mut sizes = CUpti_SassMetricsGetDataProperties_Params { ctx, ..Default::default() };
        call!(cupti.sass_metrics, cuptiSassMetricsGetDataProperties(&mut sizes))?;
        let (records, instances) = (sizes.numOfPatchedInstructionRecords, sizes.numOfInstances);
        if records == 0 || instances == 0 {
            return Ok(());
        }
        // The header can be read as counting the instances of one metric, or of all. This fits both.
        let room = instances * self.metric_count.max(1);
        let mut values: Vec<_> =
            (0..records * room).map(|_| Value { metricId: 0, value: 0 }).collect();
        let record = |values: &mut [Value]| CUpti_SassMetrics_Data {
            pInstanceValues: values.as_mut_ptr(),
            ..Default::default()
        };
        let mut data: Vec<_> = values.chunks_mut(room).map(record).collect();
        let mut request = CUpti_SassMetricsFlushData_Params {
            ctx,
            numOfPatchedInstructionRecords: records,
            numOfInstances: instances,
            pMetricsData: data.as_mut_ptr(),
            ..Default::default()
        };
        // The header's size for this struct ends before its last field.
        request.structSize = std::mem::offset_of!(CUpti_SassMetricsFlushData_Params, pMetricsData);
        // SAFETY: there are that many records, each with room for that many values.
        unsafe { call!(cupti.sass_metrics, cuptiSassMetricsFlushData(&mut request)) }?;
        for (record, values) in data.iter().zip(values.chunks(room)) {
            if record.functionName.is_null() {
                continue;
            }
            // SAFETY: CUPTI named the function. It does not say who owns the name, so none is freed.
            let function = unsafe { CStr::from_ptr(record.functionName) };
            let (cubin, offset) = (record.cubinCrc, record.pcOffset);
            for found in values.iter().filter(|it| it.value > 0) {
                let (metric, value) = (found.metricId, found.value);
                each(SassCount { cubin, function, offset, metric, value });
            }
        }
        Ok(())
    }

    /// Gives the kernels their own code back.
    pub fn unpatch(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_enabled) {
            return Ok(());
        }
        let mut request =
            CUpti_SassMetricsDisable_Params { ctx: self.context, ..Default::default() };
        let cupti = self.cupti;
        call!(cupti.sass_metrics, cuptiSassMetricsDisable(&mut request))
    }
}

impl Drop for SassCounter {
    fn drop(&mut self) {
        let _ = self.unpatch();
    }
}

impl Drop for SassConfig {
    fn drop(&mut self) {
        let mut request =
            CUpti_SassMetricsUnsetConfig_Params { deviceIndex: self.device, ..Default::default() };
        let cupti = self.cupti;
        let _ = call!(cupti.sass_metrics, cuptiSassMetricsUnsetConfig(&mut request));
    }
}

impl std::fmt::Debug for SassConfig {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("SassConfig").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for SassCounter {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("SassCounter")
            .field("context", &self.context)
            .finish_non_exhaustive()
    }
}
