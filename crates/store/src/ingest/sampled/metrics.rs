//! From what is sampled to the metrics of a result.
//!
//! A quantity gets the name that it has in results of any other method, so every report reads it.

use warplens_attribution::{ACTIVITY, Amounts, Estimate, METRICS, Value};

use crate::read::DURATION_METRIC;

pub(super) const CLOCK: &str = "sm__cycles_elapsed.avg.per_second";
const ELAPSED: &str = ".avg.pct_of_peak_sustained_elapsed";
const ACTIVE: &str = ".avg.pct_of_peak_sustained_active";
/// Concurrent tracing rewrites each kernel to note its times.
const TRACING_INSTRUCTIONS_A_WARP: f64 = 8.0;
/// L2 also serves a launch's code and constants, and passes lines between its halves. On an H200,
/// two methods differed over those by about so many sectors, and by this share of the rest.
const L2_SECTORS_A_LAUNCH: f64 = 1500.0;
const L2_ERROR: f64 = 0.06;
/// As for other methods, a share may overshoot a little.
const MAX_PERCENT: f64 = 110.0;

/// A sampled counter, the one that it stands for, and the unit of its sum or `%` for its share.
struct Quantity(&'static str, &'static str, &'static str);

/// In the order of the attribution's amounts, which begin with [`ACTIVITY`].
const QUANTITIES: [Quantity; METRICS] = [
    Quantity("sm__cycles_active", "sm__cycles_active", "%"),
    Quantity("sm__inst_executed_realtime", "smsp__inst_executed", "instruction"),
    Quantity("sm__inst_executed_realtime", "sm__inst_executed", "%"),
    Quantity("sm__warps_active_realtime", "sm__warps_active", "%"),
    Quantity("sm__pipe_tensor_cycles_active_realtime", "sm__pipe_tensor_cycles_active", "%"),
    Quantity("sm__pipe_tensor_cycles_active_realtime", "sm__pipe_tensor_cycles_active", "cycle"),
    Quantity("dram__bytes_read", "dram__bytes_read", "byte"),
    Quantity("dram__bytes_write", "dram__bytes_write", "byte"),
    Quantity("dram__bytes", "gpu__dram_throughput", "%"),
    Quantity("lts__t_sectors", "lts__t_sectors", "sector"),
    Quantity("lts__t_sectors", "lts__t_sectors", "%"),
    Quantity("l1tex__data_pipe_lsu_wavefronts", "l1tex__data_pipe_lsu_wavefronts", "%"),
];
const INSTRUCTIONS: usize = 1;
const ISSUE: usize = 2;
const WARPS: usize = 3;
const TENSOR: usize = 4;
const L2: usize = 9;
const L2_SHARE: usize = 10;

impl Quantity {
    fn is_share(&self) -> bool {
        self.2 == "%"
    }

    fn suffix(&self) -> &'static str {
        if self.is_share() { ELAPSED } else { ".sum" }
    }
}

/// One metric of a result.
pub(super) struct Reading {
    pub name: String,
    pub unit: &'static str,
    pub value: Option<Value>,
}

/// The column of a burst that has each quantity.
pub(super) struct Metrics([Option<usize>; METRICS]);

impl Metrics {
    /// `None` without the SMs' activity, from which clocks and foreign work are found.
    pub fn among(names: &str) -> Option<Self> {
        let names = names.replace("dram__bytes_op_", "dram__bytes_");
        let column = |it: &Quantity| {
            names.split(' ').position(|name| name.strip_prefix(it.0) == Some(it.suffix()))
        };
        let columns = QUANTITIES.each_ref().map(column);
        columns[ACTIVITY].map(|_| Self(columns))
    }

    pub fn in_sms() -> [bool; METRICS] {
        QUANTITIES.map(|it| it.0.starts_with("sm__") || it.0.starts_with("l1tex__"))
    }

    /// The amount of a share grows by 1 in each nanosecond at its peak.
    pub fn peak_rates() -> Amounts {
        QUANTITIES.map(|it| f64::from(it.is_share()))
    }

    /// What a sample of some length counted, given the reading in each column.
    pub fn amounts(&self, reading: impl Fn(usize) -> f64, length: f64) -> Amounts {
        std::array::from_fn(|index| {
            let scale = if QUANTITIES[index].is_share() { length / 100.0 } else { 1.0 };
            self.0[index].map_or(0.0, |column| reading(column) * scale)
        })
    }

    /// The readings of a place whose launches have so many warps.
    pub fn readings(&self, estimate: &Estimate, warps: f64) -> Vec<Reading> {
        let mut amounts = estimate.amounts;
        if let Some(traced) = amounts[INSTRUCTIONS] {
            let own = (traced.mean - warps * TRACING_INSTRUCTIONS_A_WARP).max(0.0);
            amounts[INSTRUCTIONS] = Some(Value { mean: own, ..traced });
            let share = own / traced.mean.max(1.0);
            amounts[ISSUE] = amounts[ISSUE].map(|it| Value { mean: it.mean * share, ..it });
        }
        if let Some(sectors) = amounts[L2] {
            let error = L2_ERROR.hypot(L2_SECTORS_A_LAUNCH / sectors.mean.max(1.0));
            for value in amounts[L2..=L2_SHARE].iter_mut().flatten() {
                value.uncertainty = value.uncertainty.hypot(value.mean * error);
            }
        }
        let duration = Value { uncertainty: 0.0, ..estimate.duration };
        let mut readings = Vec::new();
        for (index, quantity) in QUANTITIES.iter().enumerate().filter(|it| self.0[it.0].is_some()) {
            let mut add = |suffix: &str, value| {
                let name = format!("{}{suffix}", quantity.1);
                readings.push(Reading { name, unit: quantity.2, value });
            };
            let amount = amounts[index];
            let value = if quantity.is_share() { percent(amount, Some(duration)) } else { amount };
            add(quantity.suffix(), value);
            if [WARPS, TENSOR].contains(&index) {
                add(ACTIVE, percent(amount, amounts[ACTIVITY]));
            }
        }
        // A result with nothing but a duration would count as having values.
        let value = readings.iter().any(|it| it.value.is_some()).then_some(estimate.duration);
        readings.insert(0, Reading { name: DURATION_METRIC.into(), unit: "ns", value });
        readings
    }
}

/// `None` too if it cannot be right, or says nothing.
fn percent(part: Option<Value>, whole: Option<Value>) -> Option<Value> {
    let (part, whole) = (part?, whole.filter(|it| it.mean > it.uncertainty)?);
    let mean = part.mean * 100.0 / whole.mean;
    let uncertainty = (part.uncertainty * 100.0).hypot(mean * whole.uncertainty) / whole.mean;
    (mean <= MAX_PERCENT).then_some(Value { mean, uncertainty })
}
