//! Each way to get several passes, and the choice between them.

use std::fs;

use super::{FOUR_PASSES, WARPS, exact};
use crate::test_env::TestEnv;

const LOOP: &str = "
    for _ in range(20): launch('a', grid=3); launch('b', grid=5)
    print(runs('a'), runs('b'))";

fn both(method: &str) -> String {
    format!("a {method} {}, b {method} {}", exact(3), exact(5))
}

#[test]
fn one_pass_is_read_on_the_first_launch_and_the_rest_run_undisturbed() {
    let ended = TestEnv::new().count(WARPS, "", LOOP);
    ended.expect(0, "a 20, b 20", "");
    assert_eq!(ended.results(), "a single 3, b single 5");
    assert_eq!(ended.rows("SELECT kernel_id, unit, passes FROM counters"), "1 warp 1, 2 warp 1");
    assert_eq!(ended.rows("SELECT count(*) FROM kernels WHERE perturbed AND id > 3"), "0");
    assert_eq!(ended.stdout, "20 20\n");
}

#[test]
fn rotation_reads_each_pass_on_another_like_launch_and_repeats_none() {
    let ended = TestEnv::new().count(FOUR_PASSES, "--replay rotate", LOOP);
    ended.expect(0, "a 20, b 20", "");
    assert_eq!((ended.results(), ended.stdout.as_str()), (both("rotate"), "20 20\n"));
    let launches = "SELECT name, count(DISTINCT id), sum(perturbed), sum(instrumented)
        FROM counter_launches JOIN kernels ON id = measured_kernel_id GROUP BY result_id ORDER BY 1";
    assert_eq!(ended.rows(launches), "a 4 4 1, b 4 4 1");
    assert_eq!(ended.rows("SELECT count(*) FROM kernels WHERE perturbed AND id > 20"), "0");
}

#[test]
fn kernel_replay_repeats_one_launch_of_each_and_traces_it_once() {
    let ended = TestEnv::new().count(FOUR_PASSES, "--replay kernel", LOOP);
    ended.expect(0, "a 20, b 20", "");
    assert_eq!((ended.results(), ended.stdout.as_str()), (both("kernel"), "23 23\n"));
    assert_eq!(ended.rows("SELECT DISTINCT passes, caches FROM counters"), "4 warm");
}

#[test]
fn cupti_12_counts_only_inside_a_range_and_gets_one() {
    for method in ["rotate", "kernel"] {
        let test_env = TestEnv::new().with("STANDIN_CUPTI_VERSION", "28");
        let ended = test_env.count(FOUR_PASSES, &format!("--replay {method}"), LOOP);
        assert_eq!(ended.expect(0, "a 20, b 20", "").results(), both(method));
    }
}

#[test]
fn application_replay_runs_the_program_for_each_pass_and_traces_it_once() {
    let test_env = TestEnv::new();
    let body = "
        launch('a', grid=3); launch('b', grid=5)
        print(runs('a'), runs('b'), file=open('runs', 'a'))";
    let ended = test_env.count(FOUR_PASSES, "--replay application", body);
    ended.expect(0, "a 1, b 1", "").says("run 4 of 4");
    assert_eq!(ended.results(), both("application"));
    assert_eq!(fs::read_to_string(test_env.path("runs")).unwrap(), "1 1\n".repeat(4));
}

#[test]
fn runs_that_differ_are_not_joined() {
    let body = "
        print(file=open('runs', 'a'))
        launch('a', grid=7 if os.path.getsize('runs') == 2 else 3)";
    let ended = TestEnv::new().count(FOUR_PASSES, "--replay application", body);
    ended.expect(0, "a 1", "app-replay-mismatch").saw("a launch of a");
    assert_eq!(ended.results(), format!("a application{}", " NULL".repeat(6)));
}

#[test]
fn auto_replays_only_a_few_launches_and_only_where_that_is_safe() {
    let method = |options, first: &str| {
        let body = format!("{first}; launch('a', 200, grid=3)");
        let ended = TestEnv::new().count(FOUR_PASSES, options, &body);
        ended.expect(0, "a 200", "");
        ended.rows("SELECT method, count(*) FROM counter_results GROUP BY 1")
    };
    assert_eq!(method("-c 2", "pass"), "kernel 2");
    assert_eq!(method("", "pass"), "rotate 1");
    assert_eq!(method("-c 17", "pass"), "rotate 17");
    assert_eq!(method("-c 2", "set_memory(8 << 30, 80 << 30)"), "rotate 2");
    assert_eq!(method("-c 2", "share_memory()"), "rotate 2");
    assert_eq!(method("-c 2", "map_host_memory()"), "rotate 2");
    let rank = "os.environ.update(PMIX_RANK='0')";
    assert_eq!(method("-c 2", rank), "rotate 2");
}

#[test]
fn auto_gives_replay_up_when_memory_fills() {
    let body = "launch('a', grid=3); set_memory(1 << 30, 80 << 30); launch('b', 20, grid=5)";
    let ended = TestEnv::new().count(FOUR_PASSES, "-c 2", body);
    ended.expect(0, "a 1, b 20", "");
    assert_eq!(ended.results(), format!("a kernel {}, b rotate {}", exact(3), exact(5)));
}

#[test]
fn kernel_replay_is_refused_when_the_backup_does_not_fit() {
    // More than any host has.
    let body = "set_memory(1 << 30, 1 << 50); launch('a', 5); print(runs('a'))";
    let ended = TestEnv::new().count(FOUR_PASSES, "--replay kernel", body);
    ended.expect(0, "a 5", "replay-out-of-memory").saw("1.0 GiB free on the GPU");
    assert_eq!([ended.results(), ended.perturbed(), ended.stdout], ["", "", "5\n"]);
}

#[test]
fn under_rotation_a_kernel_that_is_launched_once_has_what_one_pass_gives() {
    let ended = TestEnv::new().count(FOUR_PASSES, "--replay rotate", "launch('setup', grid=3)");
    ended.expect(0, "setup 1", "counters-incomplete").says("--replay kernel -c 1 -k setup");
    assert_eq!(ended.results(), "setup single 768 1000 NULL NULL 36 NULL");
}

#[test]
fn communication_kernels_never_run_inside_a_pass() {
    let body = "
        for _ in range(40): launch('a', grid=3); launch('ncclDevKernel'); launch('b', grid=5)
        print(runs('ncclDevKernel'))";
    for method in ["rotate", "kernel"] {
        let ended = TestEnv::new().count(FOUR_PASSES, &format!("--replay {method}"), body);
        ended.expect(0, "a 40, b 40, ncclDevKernel 40", "");
        assert_eq!((ended.results(), ended.stdout.as_str()), (both(method), "40\n"));
        assert!(!ended.perturbed().contains("nccl"), "{}", ended.perturbed());
    }
}

#[test]
fn counting_stops_at_the_budget_and_the_trace_goes_on() {
    let body = "launch('slow', seconds=0.02); launch('a'); launch('b')";
    let ended = TestEnv::new().count(WARPS, "--budget 10ms", body);
    ended.expect(0, "a 1, b 1, slow 1", "limit-reached").saw("--budget is 10ms");
    assert_eq!([ended.results(), ended.perturbed()], ["slow single 1", "slow 1"]);
}

#[test]
fn a_set_has_the_metrics_that_the_chip_has() {
    let ended = TestEnv::new().run(&["--set", "basic"], "work('a', 20)");
    ended.expect(0, "a 20", "");
    assert_eq!(ended.results(), "a rotate 256 1000 25 1 12");
}

#[test]
fn a_counted_launch_keeps_its_green_context() {
    let body = "
        import ctypes; cuda.cuInit(0); cuda.cuCtxPushCurrent_v2(ctypes.c_void_p(0x6ee))
        launch('a', stream=7)";
    let ended = TestEnv::new().count(FOUR_PASSES, "-c 1", body);
    assert_eq!(ended.rows("SELECT context, perturbed FROM kernels"), "2 1");
}
