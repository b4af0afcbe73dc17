//! Under a set, samples stand in where no pass can cover a launch.

use crate::test_env::{Ended, TestEnv};

fn basic(test_env: TestEnv, options: &[&str], body: &str) -> Ended {
    let program = format!("from counting import *\n{body}\ncuda.cuCtxSynchronize()");
    test_env.run(&[&["--set", "basic"], options].concat(), &program)
}

/// The kernels whose bytes are right, with their methods.
fn measured(ended: &Ended) -> String {
    ended.rows(
        "SELECT DISTINCT name, method FROM counters JOIN kernels ON id = kernel_id
         WHERE metric = 'dram__bytes_read.sum' AND scope = 'kernel'
            AND abs(value - 256 * grid_x) <= value / 20 ORDER BY 1, 2",
    )
}

const BEHIND_A_GATE: &str = "for _ in range(20):
    launch('before', 1, 3e-4, 1000); cuda.cuCtxSynchronize(); cuda.cuStreamWaitValue32_v2(7)
    launch('producer', 1, 3e-4, 5000, stream=8); cuda.cuCtxSynchronize()
print(stalls())";

#[test]
fn a_kernel_behind_a_waiter_is_sampled_and_the_others_keep_their_passes() {
    let ended = basic(TestEnv::new(), &[], BEHIND_A_GATE);
    assert_eq!((ended.status, &*ended.stdout), (0, "0\n"), "{}", ended.stderr);
    assert_eq!(measured(&ended), "before rotate, producer sampled");
    assert_eq!(ended.rows("SELECT count(*) FROM bursts WHERE detail = 'counters'"), "3");
    ended.says("bursts of samples stand in");
}

#[test]
fn a_filter_or_a_named_method_takes_no_samples() {
    for options in [&["--replay", "rotate"][..], &["-k", "producer"], &["-c", "40"]] {
        let ended = basic(TestEnv::new(), options, BEHIND_A_GATE);
        assert_eq!(ended.rows("SELECT count(*) FROM bursts WHERE detail = 'counters'"), "0");
        ended.says("Sample them with `--set quick`");
    }
}

#[test]
fn a_kernel_that_may_wait_and_runs_once_is_sampled_in_its_trial() {
    let ended =
        basic(TestEnv::new(), &[], "describe('a', 'polls', 3e-4); launch('a', 1, 3e-4, 1000)");
    assert_eq!(measured(&ended), "a sampled");
    assert_eq!(ended.perturbed(), "");
}

#[test]
fn a_graph_that_cannot_be_split_is_sampled_and_then_measured_whole() {
    let body = "with capture() as graph:
    launch('a', 1, 3e-4, 1000); cuda.standin_capture_host_call(0); launch('b', 1, 2e-4, 5000)
for _ in range(30): cuda.cuGraphLaunch(graph, None)
with capture(): launch('later'); time.sleep(0.6)";
    let ended = basic(TestEnv::new().with("STANDIN_SAMPLING_BREAKS_CAPTURES", "1"), &[], body);
    assert_eq!((ended.status, measured(&ended)), (0, "a sampled, b sampled".into()));
    assert_eq!(ended.rows("SELECT DISTINCT method FROM counters WHERE scope = 'graph'"), "rotate");
}

#[test]
fn a_sampler_that_fails_costs_the_passes_nothing() {
    let ended =
        basic(TestEnv::new().with("STANDIN_FAIL", "cuptiPmSamplingStart=26"), &[], BEHIND_A_GATE);
    assert_eq!((ended.status, measured(&ended)), (0, "before rotate".into()));
    assert_eq!(ended.causes(), "kernel-may-wait");
}
