//! `--set quick`, from the flag to sampled results.
//!
//! The stand-in samples by the host's clock, so each program loops until a burst has met it.

use crate::test_env::{Ended, TestEnv};

/// `body` is one iteration. The loop ends once the agent has logged a text so many times.
fn looping(options: &[&str], before: &str, body: &str, (text, times): (&str, u32)) -> Ended {
    let program = format!(
        "{before}\ndeadline = time.monotonic() + 60\n\
         while open('debug.log').read().count('{text}') < {times}:\n \
         assert time.monotonic() < deadline; {body}"
    );
    let test_env = TestEnv::new();
    let log = test_env.path("debug.log");
    let test_env = test_env.with("WARPLENS_LOG", log.to_str().unwrap());
    test_env.run(&[&["--set", "quick"], options].concat(), &program)
}

/// Each kernel's bytes and instructions for one block, where they are within their uncertainty.
fn for_each_block(ended: &Ended) -> String {
    ended.rows(
        "SELECT DISTINCT name, method, metric FROM counters JOIN kernels ON id = kernel_id
         WHERE abs(value - grid_x * iif(unit = 'byte', 256, 12)) < min(uncertainty, value / 50)
            AND unit IN ('byte', 'instruction') ORDER BY 1, 3",
    )
}

const BOTH: &str = "a sampled dram__bytes_read.sum, a sampled smsp__inst_executed.sum, \
    b sampled dram__bytes_read.sum, b sampled smsp__inst_executed.sum";
const STEP: &str = "launch('a', 1, 3e-4, 1000); launch('b', 1, 2e-4, 5000)";
/// CUPTI hands over records only while the GPU is idle.
const PAUSE: &str = "cuda.cuCtxSynchronize(); time.sleep(0.001)";
const ENOUGH: (&str, u32) = ("has been sampled enough", 2);

#[test]
fn kernels_get_their_counts_and_none_is_disturbed() {
    let ended = looping(&["--trace", "none"], "", &format!("{STEP}; {PAUSE}"), ENOUGH);
    assert_eq!((ended.status, ended.causes()), (0, String::new()), "{}", ended.stderr);
    assert_eq!(for_each_block(&ended), BOTH);
    assert_eq!(ended.perturbed(), "");
    assert_eq!(ended.rows("SELECT DISTINCT detail FROM bursts WHERE detail != 'hold'"), "counters");
    assert_eq!(ended.rows("SELECT count(*) FROM samples"), "0");
}

#[test]
fn a_graph_that_cannot_be_split_gets_them_too() {
    let before = format!("with capture() as graph: {STEP}; cuda.standin_capture_host_call(0)");
    let ended = looping(&[], &before, &format!("cuda.cuGraphLaunch(graph, None); {PAUSE}"), ENOUGH);
    assert_eq!((ended.status, ended.causes()), (0, String::new()), "{}", ended.stderr);
    assert_eq!(for_each_block(&ended), BOTH);
}

#[test]
fn a_kernel_longer_than_a_burst_gets_a_longer_one_though_no_record_comes() {
    let body = "launch('a', 1, 0.07, 1000); cuda.cuCtxSynchronize()";
    let ended = looping(&["--detail", "all"], "", body, ("of 128000 ns took", 1));
    assert_eq!(for_each_block(&ended), BOTH.split(", b").next().unwrap(), "{}", ended.stderr);
}

#[test]
fn the_sampler_is_left_alone_during_a_capture() {
    let body = "
        for _ in range(3):
            work('a')
            with capture(): launch('node'); time.sleep(0.1)";
    let test_env = TestEnv::new().with("STANDIN_SAMPLING_BREAKS_CAPTURES", "1");
    let ended = test_env.run(&["--set", "quick"], body);
    assert_eq!((ended.status, ended.kernels()), (0, "a 3".into()), "{}", ended.stderr);
    assert_eq!(ended.rows("SELECT count(*) > 0 FROM counter_results"), "1");
}

#[test]
fn a_failure_leaves_the_program_and_its_trace_alone() {
    for (call, cause) in [
        ("cuptiPmSamplingStart=26", "counters-in-use"),
        ("cuptiPmSamplingDecodeData=0", "counters-invalid"),
    ] {
        let ended = TestEnv::new().with("STANDIN_FAIL", call).run(&["--set", "quick"], "work('a')");
        ended.expect(0, "a 1", cause);
    }
}

#[test]
fn flags_that_need_passes_are_refused() {
    for (flags, reason) in [
        ("--set basic", "a run of its own"),
        ("--metrics dram__bytes.sum", "a run of its own"),
        ("--replay kernel", "has no passes"),
        ("--source", "a run of its own"),
        ("-c 3", "nothing to pick"),
    ] {
        let line = format!("run --set quick {flags} -- true");
        let ended = TestEnv::new().warplens(&line.split(' ').collect::<Vec<_>>());
        assert_eq!(ended.says(reason).status, 2);
    }
}
