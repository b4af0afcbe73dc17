//! `--light`, and graphs that are timed as a whole.

use std::fs;

use crate::test_env::{Ended, TestEnv, python};

/// `until` goes on launching until the stand-in's kernels are traced, or are not.
const LOOP: &str = "
    KERNELS = 10
    with capture() as graph:
        launch('first'); launch('second')
    launches = 0
    def step():
        global launches
        cuda.cuGraphLaunch(graph, None); work('eager'); launches += 1
    def until(is_traced):
        deadline = time.time() + 60
        while bool(cuda.standin_traces(KERNELS)) != is_traced:
            assert time.time() < deadline
            step(); time.sleep(0.002)
        for _ in range(5): step()
    ";

fn two_bursts() -> String {
    format!("{LOOP}until(False); until(True); until(False); print(launches)")
}

/// The last launch by nodes in a burst may be left out.
fn expect_all_but_one_a_burst(run: &Ended, launches: &str) {
    let sql = format!(
        "SELECT count(*) - count(DISTINCT correlation),
            {launches} - count(*) BETWEEN 0 AND (SELECT count(*) FROM bursts WHERE detail = 'trace')
        FROM graph_launches WHERE end_ns > start_ns"
    );
    assert_eq!(run.rows(&sql), "0 1");
}

#[test]
fn a_wait_that_outlasts_a_burst_leaves_later_calls_their_own_correlations() {
    let body = format!(
        "{LOOP}def step(): launch('eager', seconds=0.04); cuda.cuCtxSynchronize()
    until(False); until(True)"
    );
    let shared = "SELECT count(*) - count(DISTINCT correlation) FROM kernels WHERE name = 'eager'";
    for options in [&["--light"][..], &["--light", "--trace", "kernels,api"]] {
        assert_eq!(TestEnv::new().run(options, &body).rows(shared), "0", "{options:?}");
    }
}

#[test]
fn every_graph_launch_is_timed_and_the_rest_comes_in_bursts() {
    let run = TestEnv::new().run(&["--light"], &two_bursts());
    assert_eq!((run.status, run.causes().as_str()), (0, ""));
    let launches = run.stdout.trim();
    expect_all_but_one_a_burst(&run, launches);
    let overwritten = "SELECT count(*) FROM kernels WHERE end_ns > (SELECT wall_ns FROM run)";
    assert_eq!(run.rows(overwritten), "0");
    let kinds = "SELECT DISTINCT nodes FROM graph_launches ORDER BY correlation";
    assert_eq!(run.rows(kinds), "NULL, 2");
    // One call can be under way as a burst begins.
    let outside = "SELECT count(*) <= (SELECT count(*) FROM bursts WHERE detail = 'trace')
        FROM api_calls c WHERE NOT EXISTS (SELECT 1 FROM bursts b
        WHERE detail = 'trace' AND c.start_ns BETWEEN b.start_ns AND b.end_ns + 1e9)";
    assert_eq!(run.rows(outside), "1");
    let seen = format!("SELECT count(*) < {launches} - 5 FROM kernels WHERE name = 'eager'");
    assert_eq!(run.rows(&seen), "1");
    assert_eq!(run.rows("SELECT count(*), count(end_ns) FROM windows"), "1 1");
    run.says("Kernels (estimated)").says("Graphs");
}

#[test]
fn a_graph_that_is_being_launched_as_a_burst_ends_is_not_lost() {
    let body = two_bursts().replace("launch('first');", "cuda.standin_capture_host_call(20);");
    let run = TestEnv::new().run(&["--light"], &body);
    expect_all_but_one_a_burst(&run, run.stdout.trim());
}

#[test]
fn a_cupti_that_cannot_go_back_to_nodes_keeps_graphs_whole() {
    let run =
        TestEnv::new().with("STANDIN_CUPTI_VERSION", "130500").run(&["--light"], &two_bursts());
    assert_eq!(run.causes(), "graph-nodes-unavailable");
    let counts = "SELECT count(*), count(nodes) FROM graph_launches";
    assert_eq!(run.rows(counts), format!("{} 0", run.stdout.trim()));
    assert_eq!(run.rows("SELECT DISTINCT name FROM kernels"), "eager");
}

#[test]
#[ignore = "it waits five seconds for records that never come"]
fn slow_nodes_that_fail_to_come_are_a_finding_and_are_not_asked_for_again() {
    let body = format!(
        "{LOOP}until(False); time.sleep(5.1); until(False); until(True); until(False); until(True)
    launches = 0; work('mark'); until(False); print(launches)"
    );
    let run = TestEnv::new().with("STANDIN_HIDES_NODES", "1").run(&["--light"], &body);
    run.says("graph-nodes-unavailable").says("first bursts have no records");
    let later = "SELECT count(*) FROM graph_launches
        WHERE start_ns > (SELECT start_ns FROM kernels WHERE name = 'mark')";
    assert_eq!(run.rows(later), run.stdout.trim());
}

/// The stand-in aborts where real CUPTI may: on a whole launch of a graph that was made without that.
#[test]
fn graphs_that_are_made_in_a_burst_or_a_pause_can_be_timed_whole() {
    let body = format!(
        "{LOOP}step(); step()
    with capture() as graph: launch('third')
    step(); cuda.cuProfilerStart(); launches = 0; step(); step()
    with capture() as graph: launch('fourth')
    until(False); cuda.cuProfilerStop(); print(launches); step()"
    );
    let run = TestEnv::new().run(&["--light", "--profile-from-start", "off"], &body);
    assert_eq!((run.status, run.causes().as_str()), (0, ""));
    expect_all_but_one_a_burst(&run, run.stdout.trim());
    assert_eq!(run.rows("SELECT count(DISTINCT graph) FROM graph_launches"), "2");
}

#[test]
fn each_stop_saves_a_light_profile_of_its_own_window() {
    let body = format!(
        "{LOOP}import subprocess
    ask = lambda word: subprocess.run([{:?}, word, str(os.getppid())], check=True, capture_output=True)
    step()
    for _ in range(2):
        ask('start'); launches = 0; until(False); ask('stop'); print(launches); step()",
        env!("CARGO_BIN_EXE_warplens")
    );
    let test_env = TestEnv::new();
    let mut run = test_env.run(&["--light", "--paused"], &body);
    assert_eq!(run.status, 0, "{}", run.stderr);
    let counts: Vec<_> = run.stdout.lines().map(str::to_owned).collect();
    for (name, launches) in ["p.wlens", "p.2.wlens"].into_iter().zip(counts) {
        run.profile = test_env.path(name);
        expect_all_but_one_a_burst(&run, &launches);
        assert_eq!(
            run.rows("SELECT DISTINCT name FROM kernels ORDER BY 1"),
            "eager, first, second"
        );
    }
}

#[test]
fn a_long_run_keeps_its_latest_stretch_within_the_size_limit() {
    const LIMIT: u64 = 2_000_000;
    let body = "
        spool = 'p.wlens.spool'
        with pushed('model'), capture() as graph: launch('node')
        work('early'); largest, steps = 0, None
        while os.path.getsize(spool + '/gate') < 9:
            # A batch follows only once the profile has grown, however slow the machine is.
            before, steps = steps, open('debug.log').read().count('window has added')
            for _ in range(1 if steps == before else 3000): cuda.cuGraphLaunch(graph, None)
            time.sleep(0.01)
            try: largest = max(largest, sum(it.stat().st_size for it in os.scandir(spool)))
            except FileNotFoundError: pass
        print(largest)";
    let test_env = TestEnv::new();
    let log = test_env.path("debug.log");
    let test_env = test_env.with("WARPLENS_LOG", log.to_str().unwrap());
    let run = test_env.run(&["--light", "--max-size", &LIMIT.to_string()], body);
    assert_eq!((run.status, run.causes().as_str()), (0, "latest-kept"));
    assert!(run.stdout.trim().parse::<u64>().unwrap() < 3 * LIMIT, "{}", run.stdout);
    assert!(fs::metadata(&run.profile).unwrap().len() <= LIMIT);
    assert_eq!(run.rows("SELECT count(*), min(complete) FROM processes"), "1 1");
    let named =
        "SELECT DISTINCT k.name, r.name FROM kernels k LEFT JOIN ranges r ON r.id = range_id";
    assert_eq!(run.rows(named), "node model");
    assert_eq!(run.rows("SELECT count(*) > 5000 FROM graph_launches"), "1");
    run.says("of the run were dropped");
}

#[test]
fn the_front_end_for_nsys_times_whole_graphs_with_no_bursts() {
    let test_env = TestEnv::new();
    test_env.script("app.py", &format!("{LOOP}for _ in range(7): step()"));
    let line = ["nsys", "profile", "--cuda-graph-trace=graph", "-o", "p", python(), "app.py"];
    let run = test_env.warplens(&line);
    run.expect(0, "eager 7", "");
    assert_eq!(run.rows("SELECT count(*), count(nodes) FROM graph_launches"), "7 0");
    assert_eq!(run.rows("SELECT count(*) FROM bursts"), "0");
}

#[test]
fn costly_flags_are_refused_beside_it() {
    for flag in ["--args", "--memory", "--hotspots", "--set=basic", "--detail=all"] {
        let run = TestEnv::new().run(&["--light", flag], "");
        assert!(run.status != 0 && run.stderr.contains("cannot be used with"), "{}", run.stderr);
    }
}
