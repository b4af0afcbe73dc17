//! `--paused`, `start` and `stop`: windows of a program that goes on.

use std::fs;
use std::io::Write;
use std::time::{Duration, Instant};

use crate::test_env::{Ended, Running, TestEnv, kill, python};

/// Does each line of its input, and then prints `result`.
const SERVER: &str = "
    import subprocess
    cuda.cuInit(0)
    for line in sys.stdin:
        result = 'done'
        exec(line.replace('|', '\\n'))
        print(result, flush=True)";

struct Server<'a> {
    test_env: &'a TestEnv,
    running: Running<'a>,
}

impl<'a> Server<'a> {
    fn new(test_env: &'a TestEnv, options: &[&str]) -> Self {
        let mut server = Self { test_env, running: test_env.start(options, SERVER) };
        server.run("pass");
        server
    }

    fn run(&mut self, line: &str) -> String {
        writeln!(self.running.child.stdin.as_mut().unwrap(), "{line}").unwrap();
        let result = self.running.line();
        assert!(!result.is_empty(), "the server died of {line}");
        result
    }

    fn ask(&self, command: &str) -> Ended {
        self.test_env.warplens(&[command, &self.running.child.id().to_string()])
    }

    /// The profile of a window in which the server does `line`.
    fn window(&mut self, line: &str) -> Ended {
        self.ask("start").says("recording is on in");
        self.run(line);
        self.stop()
    }

    fn stop(&self) -> Ended {
        let mut stopped = self.ask("stop");
        stopped.profile = stopped.stdout.trim().into();
        stopped
    }

    /// The sizes of the spool's streams and their parts.
    fn streams(&self) -> Vec<u64> {
        let files = fs::read_dir(self.test_env.path("p.wlens.spool")).unwrap().flatten();
        let streams = files.filter(|file| {
            let name = file.file_name().into_string().unwrap();
            name.contains(".stream") || name.contains(".part")
        });
        let mut sizes: Vec<_> = streams.filter_map(|it| Some(it.metadata().ok()?.len())).collect();
        sizes.sort_unstable();
        sizes
    }
}

#[track_caller]
fn eventually(is_so: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(30), "it never came to be");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn each_stop_saves_its_own_window_while_the_program_goes_on() {
    let test_env = TestEnv::new();
    fs::write(test_env.path("p.2.wlens"), "kept").unwrap();
    let mut server = Server::new(&test_env, &["--paused"]);
    server.run("work('k', 7)");
    let first = server.window("work('k', 3); work('only_first')");
    first.expect(0, "k 3, only_first 1", "").says("only_first");
    assert_eq!(first.rows("SELECT complete, exit_status FROM processes, run"), "1 NULL");
    server.run("work('between')");
    let second = server.window("work('k', 5)");
    second.expect(0, "k 5", "");
    assert_eq!(second.rows("SELECT name FROM devices"), "Stand-in GPU");
    assert_eq!(second.rows("SELECT count(*) FROM api_calls, synchronizations, windows"), "6");
    assert!(first.profile.ends_with("p.wlens") && second.profile.ends_with("p.3.wlens"));

    server.run("work('after'); import atexit; atexit.register(os._exit, 3)");
    let run = server.running.wait();
    run.expect(3, "k 3, only_first 1", "").says("warplens start").says("Saved p.3.wlens");
    assert_eq!(fs::read(test_env.path("p.2.wlens")).unwrap(), b"kept");
    assert!(!test_env.path("p.4.wlens").exists() && !test_env.path("p.wlens.spool").exists());
}

#[test]
fn graphs_and_open_ranges_from_before_a_window_keep_their_names() {
    let test_env = TestEnv::new();
    let mut server = Server::new(&test_env, &["--paused", "--stacks"]);
    server.run("with pushed('model'), pushed('layer'), capture() as graph: launch('node')");
    server.run("nvtx(CORE, 9, b'serving')");
    for step in ["one", "two"] {
        let replay = "cuda.cuGraphLaunch(graph, None); work('eager')";
        let window = server.window(&format!("with pushed('{step}'): {replay}"));
        window.expect(0, "eager 1, node 1", "");
        let ranges = "SELECT k.name, r.name, p.name FROM kernels k JOIN ranges r ON r.id = range_id
                      JOIN ranges p ON p.id = r.parent_id ORDER BY 1";
        assert_eq!(window.rows(ranges), format!("eager {step} serving, node layer model"));
        assert_eq!(window.rows("SELECT count(*) FROM ranges"), "4");
        assert_eq!(window.rows("SELECT count(DISTINCT kernel_id) FROM stacks"), "2");
    }
    server.running.wait();
}

#[test]
fn any_process_names_the_job_and_every_process_is_covered() {
    let test_env = TestEnv::new();
    test_env.script("worker.py", SERVER);
    let mut server = Server::new(&test_env, &["--paused"]);
    server.run("def spawn(): return subprocess.Popen([sys.executable, 'worker.py'], stdin=-1, stdout=-1, bufsize=0)");
    server.run("def tell(to, line): to.stdin.write(line + b'\\x0a'); to.stdout.readline()");
    let worker = server.run("old = spawn(); tell(old, b'work(\"early\")'); result = old.pid");
    server.run("gone = spawn(); tell(gone, b'work(\"early\")'); gone.communicate()");

    test_env.warplens(&["start", &worker]).says("in 2 processes");
    server.run("new = spawn(); tell(new, b'work(\"new\")'); tell(old, b'work(\"old\")')");
    let window = server.stop();
    window.expect(0, "new 1, old 1", "");
    assert_eq!(window.rows("SELECT count(*), sum(complete) FROM processes"), "3 3");

    let killed = server.window("tell(new, b'work(\"new\")'); old.kill(); old.wait()");
    killed.expect(0, "new 1", "data-not-flushed");
    server.window("work('last'); new.communicate()").expect(0, "last 1", "");
    server.running.wait();
}

#[test]
fn a_kernel_that_runs_on_holds_back_no_finished_work() {
    let test_env = TestEnv::new();
    let mut server = Server::new(&test_env, &["--paused"]);
    let window = server.window("work('done', 4); launch('endless', seconds=600)");
    window.expect(0, "done 4", "work-unfinished");
    server.running.wait();
}

#[test]
fn the_end_of_a_duration_saves_the_profile_at_once() {
    let test_env = TestEnv::new();
    const UNTIL_SAVED: &str =
        "while not os.path.exists('p.2.wlens'): work('again'); time.sleep(0.01)";
    let mut server = Server::new(&test_env, &["--profile-from-start", "off", "--duration", "1"]);
    server.run("cuda.cuProfilerStart(); work('inside')");
    eventually(|| test_env.path("p.wlens").exists());
    server.run("work('outside')");
    writeln!(server.running.child.stdin.as_mut().unwrap(), "{UNTIL_SAVED}").unwrap();
    server.ask("start");
    server.running.line();
    let mut run = server.running.wait();
    run.expect(0, "inside 1", "").says("Saved p.wlens").says("Saved p.2.wlens");
    run.profile = test_env.path("p.2.wlens");
    assert_eq!(run.rows("SELECT DISTINCT name FROM kernels"), "again");
}

#[test]
fn a_run_that_was_not_paused_can_be_stopped_and_the_last_window_ends_with_the_program() {
    let test_env = TestEnv::new();
    let mut server = Server::new(&test_env, &[]);
    server.run("work('first')");
    server.stop().expect(0, "first 1", "");
    server.window("pass").expect(0, "", "no-gpu-work");
    server.ask("start");
    server.run("work('last')");
    let mut run = server.running.wait();
    run.profile = test_env.path("p.3.wlens");
    run.expect(0, "last 1", "");
    assert_eq!(run.rows("SELECT exit_status FROM run"), "0");
}

#[test]
fn each_window_gets_counters_samples_and_hot_spots_of_its_own() {
    let counted = "SELECT name, count(value) FROM counters JOIN kernels ON id = kernel_id";
    let metric = "dram__bytes_read.sum";
    let sampled =
        "SELECT count(*) > 0, min(samples.start_ns) >= windows.start_ns FROM samples, windows";
    for (options, sql, expected) in [
        (&["--metrics", metric][..], counted, "k 1"),
        (&["--metrics", metric, "-c", "2"], counted, "k 2"),
        (&["--sample"], sampled, "1 1"),
        (&["--hotspots"], "SELECT DISTINCT name FROM hotspots", "k"),
        (&["--stacks", "-c", "2"], "SELECT count(DISTINCT kernel_id) FROM stacks", "2"),
    ] {
        let test_env = TestEnv::new();
        let mut server = Server::new(&test_env, &[&["--paused"], options].concat());
        for _ in 0..2 {
            server.run("work('outside', 2)");
            let window = server.window("launch('k', 4, seconds=0.01); cuda.cuCtxSynchronize()");
            assert_eq!(
                (window.kernels(), window.rows(sql)),
                ("k 4".into(), expected.into()),
                "{options:?}"
            );
            assert_eq!(window.rows("SELECT cause FROM findings WHERE severity = 'error'"), "");
        }
        server.running.wait();
    }
}

#[test]
fn counters_that_were_busy_in_one_window_are_tried_again_in_the_next() {
    for (option, table) in [("--metrics=sm__warps_launched", "counters"), ("--sample", "samples")] {
        let test_env = TestEnv::new().with("STANDIN_GPU", "gpu");
        let holder = fs::File::create(test_env.path("gpu")).unwrap();
        holder.lock().unwrap();
        let mut server = Server::new(&test_env, &["--paused", option]);
        server.window("work('k')").expect(0, "k 1", "counters-in-use");
        holder.unlock().unwrap();
        let freed = server.window("work('k'); time.sleep(0.01)");
        let sql = format!("SELECT count(value) > 0 FROM {table}");
        assert_eq!(freed.expect(0, "k 1", "").rows(&sql), "1");
        server.running.wait();
    }
}

#[test]
fn every_window_says_why_it_has_no_hot_spots() {
    let test_env = TestEnv::new().with("STANDIN_FAIL", "cuptiPCSamplingStart=26");
    let mut server = Server::new(&test_env, &["--paused", "--hotspots"]);
    for _ in 0..2 {
        server.window("work('k')").expect(0, "k 1", "counters-in-use");
    }
    server.running.wait();
}

#[test]
fn the_spool_of_a_paused_program_does_not_grow() {
    let test_env = TestEnv::new();
    let mut server = Server::new(&test_env, &["--paused"]);
    let serve = "for _ in range(2000):| with pushed('step'): work('k')";
    server.window(serve).expect(0, "k 2000", "");
    let before = server.streams();
    server.run(serve);
    server.run("subprocess.run([sys.executable, '-c', 'from standin import *; work(\"k\")'])");
    eventually(|| server.streams() == before);
    server.running.wait();
}

#[test]
fn each_window_has_its_own_host_stacks() {
    let test_env = TestEnv::new();
    let mut server = Server::new(&test_env, &["--paused"]);
    server.run("def idle(): time.sleep(0.3)");
    let unnamed = "SELECT count(*) FROM host_samples WHERE tid IS NULL OR stack_id NOT IN
        (SELECT stack_id FROM host_frames)";
    let idle = "SELECT DISTINCT state FROM host_samples JOIN host_frames USING (stack_id)
        WHERE function = 'idle' AND state = 'sleep'";
    for _ in 0..2 {
        let window = server.window("idle(); work('k')");
        assert_eq!([unnamed, idle].map(|sql| window.rows(sql)), ["0", "sleep"]);
    }
    server.running.wait();
}

#[test]
fn back_to_back_windows_are_whole_and_leave_nothing_in_the_spool() {
    let test_env = TestEnv::new();
    let mut server = Server::new(&test_env, &["--paused"]);
    server.run("nvtx(CORE, 9, b'serving')");
    let mut stopped = Vec::new();
    for steps in [600, 30, 30, 30, 30, 30] {
        server.ask("start").says("recording is on in 1 process");
        server.run(&format!("for _ in range({steps}):| with pushed('step'): work('k', 100)"));
        stopped.push((steps, server.stop()));
        let sizes = server.streams();
        assert!(sizes.len() == 2 && sizes.iter().sum::<u64>() < 2000, "{sizes:?}");
    }
    for (steps, window) in stopped {
        window.expect(0, &format!("k {}", steps * 100), "");
        let ranges = "SELECT name, count(*) FROM ranges GROUP BY 1 ORDER BY 1";
        assert_eq!(window.rows(ranges), format!("serving 1, step {steps}"));
    }
    server.running.wait();
}

#[test]
fn a_start_end_range_that_never_closes_keeps_its_kernels_and_fills_no_spool() {
    let test_env = TestEnv::new();
    let mut server = Server::new(&test_env, &["--paused"]);
    server.run("nvtx(CORE, 5, b'serving')");
    for _ in 0..2 {
        let steps = "work('k')|for _ in range(500):| with pushed('step'): pass| work('k')";
        let window = server.window(steps);
        let ranges = "SELECT r.name, count(*) FROM kernels JOIN ranges r ON r.id = range_id";
        assert_eq!(window.expect(0, "k 501", "").rows(ranges), "serving 501");
        assert!(server.streams().iter().sum::<u64>() < 2000, "{:?}", server.streams());
    }
    server.running.wait();
}

#[test]
fn a_window_that_reaches_the_size_limit_does_not_spoil_the_next() {
    let test_env = TestEnv::new();
    let mut server = Server::new(&test_env, &["--paused", "--max-size", "400KiB"]);
    let first = server.window("work('k', 20000); nvtx(CORE, 9, b'open'); work('late')");
    assert_eq!(first.causes(), "limit-reached");
    assert_eq!(first.rows("SELECT complete FROM processes"), "0");
    let second = server.window("work('late', 3)");
    second.expect(0, "late 3", "");
    let ranges = "SELECT DISTINCT r.name FROM kernels JOIN ranges r ON r.id = range_id";
    assert_eq!(second.rows(ranges), "open");
    server.running.wait();
}

#[test]
fn recover_builds_the_window_that_was_not_saved() {
    let test_env = TestEnv::new();
    let mut server = Server::new(&test_env, &["--paused"]);
    server.window("work('k', 2)").expect(0, "k 2", "");
    server.ask("start");
    kill("KILL", server.running.child.id().into());
    server.run("work('k', 5)");
    server.running.wait();
    test_env.warplens(&["recover", "-f", "p.wlens.spool"]).expect(0, "k 5", "");
}

#[test]
fn the_stream_of_a_killed_worker_is_deleted_in_the_end() {
    let test_env = TestEnv::new();
    let mut server = Server::new(&test_env, &["--paused"]);
    let killed = "import os, standin; standin.cuda.cuInit(0); os.kill(os.getpid(), 9)";
    server.run(&format!("subprocess.run([sys.executable, '-c', '{killed}'])"));
    assert_eq!(server.streams().len(), 2);
    server.window("work('k')").expect(0, "k 1", "");
    eventually(|| warplens_spool::streams(&test_env.path("p.wlens.spool")).unwrap().len() == 1);
    server.running.wait();
}

#[test]
fn start_waits_for_a_run_that_is_still_preparing() {
    let test_env = TestEnv::new();
    let running = test_env.start(&["--paused", "--metrics", "sm__warps_launched"], SERVER);
    let mut server = Server { test_env: &test_env, running };
    server.ask("start").says("recording is on");
    server.run("work('k')");
    server.stop().expect(0, "k 1", "");
    server.running.wait();
}

#[test]
fn a_window_names_the_ranks_that_it_lacks() {
    let test_env = TestEnv::new();
    test_env.script("app.py", SERVER);
    let rank = ["env", "OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_RANK=1", python(), "app.py"];
    let mut server = Server { test_env: &test_env, running: test_env.start_program(&[], &rank) };
    server.run("work('k')");
    server.stop().expect(0, "k 1", "ranks-not-reached");
    server.running.wait();
}

#[test]
fn a_window_after_the_last_cuda_process_is_idle_and_no_error() {
    let test_env = TestEnv::new();
    test_env.script("app.py", "work('k')");
    let job = format!("echo; read _; {} app.py; echo; read _", python());
    let running = test_env.start_program(&["--paused"], &["sh", "-c", &job]);
    let mut server = Server { test_env: &test_env, running };
    server.running.line();
    server.ask("start");
    writeln!(server.running.child.stdin.as_mut().unwrap()).unwrap();
    server.running.line();
    server.stop().expect(0, "k 1", "");
    server.ask("start");
    server.stop().expect(0, "", "no-gpu-work");
    server.running.wait();
}

#[test]
fn a_run_that_is_never_started_says_so() {
    let run = TestEnv::new().run(&["--paused"], "work('k')");
    run.expect(0, "", "capture-range-never-started").says("--paused waits");
}

#[test]
fn requests_that_cannot_be_met_are_refused_with_the_reason() {
    let test_env = TestEnv::new();
    let refused = |ended: Ended, reason: &str| assert_eq!(ended.says(reason).status, 1);
    refused(test_env.warplens(&["start", "4194305"]), "there is no process");
    refused(test_env.warplens(&["stop", &std::process::id().to_string()]), "not under warplens");

    let mut server = Server::new(&test_env, &["--paused"]);
    refused(server.ask("stop"), "recording is off");
    server.ask("start");
    refused(server.ask("start"), "on already");
    let program = server.run("work('k'); result = os.getpid()");
    kill("KILL", server.running.child.id().into());
    refused(test_env.warplens(&["stop", &program]), "warplens recover");
    server.running.wait();
    test_env.warplens(&["recover", "p.wlens.spool"]).expect(0, "k 1", "");
}
