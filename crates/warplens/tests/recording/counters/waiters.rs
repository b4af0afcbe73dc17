//! Work that waits for later work never meets a pass. The stand-in counts a stall where it does.

use super::{FOUR_PASSES, WARPS, exact};
use crate::test_env::TestEnv;

fn turns(wait: &str) -> String {
    format!(
        "
        for _ in range(20):
            launch('before', grid=3, stream=7)
            {wait}
            launch('producer', stream=8); cuda.cuCtxSynchronize()
        print(stalls())"
    )
}

#[test]
fn a_kernel_that_waits_is_left_alone_and_the_others_are_measured() {
    for code in ["polls waits", "hidden waits"] {
        let wait = format!("_ or describe('consumer', '{code}'); launch('consumer', stream=7)");
        for (options, method) in [("", "rotate"), ("--replay rotate", "rotate"), ("-c 3", "kernel")]
        {
            let ended = TestEnv::new().count(FOUR_PASSES, options, &turns(&wait));
            ended.expect(0, "before 20, consumer 20, producer 20", "kernel-may-wait");
            ended.saw("consumer may wait").saw("producer came while consumer was unfinished");
            ended.says("Sample them with `--set quick`");
            assert_eq!(ended.results(), format!("before {method} {}", exact(3)));
            assert_eq!(ended.stdout, "0\n", "{code} {options}");
        }
    }
}

#[test]
fn only_an_explicit_replay_takes_the_risk() {
    let wait = "_ or describe('consumer', 'polls waits'); launch('consumer', stream=7)";
    assert_ne!(TestEnv::new().count(WARPS, "--replay kernel", &turns(wait)).stdout, "0\n");
}

#[test]
fn no_pass_opens_behind_a_stream_that_waits_for_a_value() {
    let ended = TestEnv::new().count(WARPS, "", &turns("cuda.cuStreamWaitValue32_v2(7)"));
    ended.expect(0, "before 20, producer 20", "kernel-may-wait").saw("cuStreamWaitValue32");
    assert_eq!((ended.results(), &*ended.stdout), ("before single 3".into(), "0\n"));
}

#[test]
fn a_graph_that_waits_is_left_alone() {
    let body = "
        describe('consumer', 'polls waits')
        with capture() as graph: launch('consumer', stream=7)
        for _ in range(5):
            cuda.cuGraphLaunch(graph, 7); launch('producer', stream=8); cuda.cuCtxSynchronize()
        print(stalls())";
    let ended = TestEnv::new().count(WARPS, "", body);
    assert_eq!(ended.expect(0, "consumer 5, producer 5", "kernel-may-wait").stdout, "0\n");
}

#[test]
fn a_kernel_that_polls_is_measured_once_it_has_finished_alone() {
    let graph = "
        with capture() as graph: launch('a', grid=3)
        for _ in range(3): cuda.cuGraphLaunch(graph, None)";
    for launches in ["\n        launch('a', 3, grid=3)", graph] {
        let body = format!("\n        describe('a', 'polls'){launches}");
        let ended = TestEnv::new().count(WARPS, "", &body);
        assert_eq!(ended.expect(0, "a 3", "").results(), "a single 3");
        assert_eq!(ended.rows("SELECT perturbed FROM kernels ORDER BY start_ns"), "0, 1, 0");
    }
}

#[test]
fn a_long_kernel_is_cleared_only_if_nothing_could_have_released_it() {
    for (first, results) in [("pass", "a single 1"), ("pin()", "")] {
        let body = format!(
            "
            cuda.cuInit(0); {first}; describe('a', 'polls', 0.5)
            for _ in range(2): launch('a', seconds=0.5); cuda.cuCtxSynchronize()"
        );
        assert_eq!(TestEnv::new().count(WARPS, "", &body).results(), results);
    }
}

#[test]
fn a_launch_that_may_have_waited_for_a_held_thread_is_perturbed() {
    // Its trial's hold of 40 ms is just over a quarter of it, which leaves room for a slow machine.
    let long = "describe('a', 'polls', 0.155); launch('a', seconds=0.155, stream=7)";
    let helped = format!("{long}; launch('b', stream=8)");
    let cases = [(long, "0"), (&format!("pin(); {long}"), "1"), (&helped, "1")];
    for (launches, perturbed) in cases {
        let body = format!("\n        cuda.cuInit(0); {launches}; cuda.cuCtxSynchronize()");
        let ended = TestEnv::new().count(WARPS, "", &body);
        assert_eq!(
            ended.rows("SELECT perturbed FROM kernels WHERE name = 'a'"),
            perturbed,
            "{body}"
        );
        let held = "SELECT max(end_ns - start_ns) >= 40e6 FROM bursts WHERE detail = 'hold'";
        assert_eq!(ended.rows(held), "1");
    }
}

#[test]
fn the_launch_after_a_trial_is_replayed() {
    let ended =
        TestEnv::new().count(FOUR_PASSES, "", "describe('a', 'polls'); launch('a', 3, grid=3)");
    assert_eq!(ended.expect(0, "a 3", "").results(), format!("a kernel {}", exact(3)));
}
