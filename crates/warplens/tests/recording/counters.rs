//! Hardware counters, from the flags to the profile.
//!
//! A stand-in kernel has one warp for each block. Each warp reads 256 bytes, and in each loop runs
//! 12 instructions and 32 FFMAs. A quarter of its sectors hit.

mod defaults;
mod fallback;
mod filters;
mod graphs;
mod listing;
mod methods;
mod obstacles;
mod parents;
mod quick;
mod replay_safety;
mod sampling;
mod waiters;
mod wrong_results;

use crate::test_env::{Ended, TestEnv};

const WARPS: &str = "sm__warps_launched.sum";
/// The stand-in reads these in four passes.
const FOUR_PASSES: &str = "gpu__time_duration.sum,dram__bytes_read.sum,smsp__inst_executed.sum,\
    sm__warps_launched.sum,lts__t_sector_hit_rate.pct,\
    smsp__sass_thread_inst_executed_op_ffma_pred_on.sum";

/// Their values by name, for a kernel of one loop and the usual duration.
fn exact(warps: u32) -> String {
    format!("{} 1000 25 {warps} {} {}", 256 * warps, 12 * warps, 32 * warps)
}

impl TestEnv {
    /// Records a program that has the functions of `counting.py` too, and waits for its kernels.
    fn count(&self, metrics: &str, options: &str, body: &str) -> Ended {
        let options: Vec<_> =
            ["--metrics", metrics].into_iter().chain(options.split_whitespace()).collect();
        let indent = body.lines().nth(1).map_or(0, |line| line.len() - line.trim_start().len());
        let indent = " ".repeat(indent);
        let body = body.trim_start();
        let program = ["", "from counting import *", body, "cuda.cuCtxSynchronize()"];
        self.run(&options, &program.join(&format!("\n{indent}")))
    }
}

impl Ended {
    /// Each result, by kernel and then by launch: its kernel, its method, and its values by name.
    #[track_caller]
    fn results(&self) -> String {
        self.rows(
            "SELECT name, method,
                 group_concat(iif(value IS NULL, 'NULL', printf('%.10g', value)), ' ' ORDER BY metric)
             FROM counters JOIN kernels ON id = kernel_id GROUP BY result_id ORDER BY name, start_ns",
        )
    }

    #[track_caller]
    fn perturbed(&self) -> String {
        self.rows("SELECT name, count(*) FROM kernels WHERE perturbed GROUP BY name ORDER BY name")
    }

    #[track_caller]
    fn saw(&self, text: &str) -> &Self {
        let evidence = self.rows("SELECT evidence FROM findings");
        assert!(evidence.contains(text), "no {text:?} in {evidence:?}");
        self
    }
}
