//! `warplens nsys launch`, `start`, `stop`, `cancel`, `shutdown` and `sessions`.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;
use std::time::{Duration, Instant};

use crate::test_env::{Ended, TestEnv, python};

/// Does each line of its input.
const SERVER: &str = "
    import subprocess
    cuda.cuInit(0)
    for line in sys.stdin:
        exec(line.replace('|', '\\n'))
        print('done', flush=True)";

/// Its sessions are its own.
fn test_env() -> TestEnv {
    let test_env = TestEnv::new();
    let temporary = test_env.path("").to_str().unwrap().to_owned();
    test_env.with("TMPDIR", &temporary)
}

struct Server(Child);

impl Server {
    fn new(test_env: &TestEnv, line: &str) -> Self {
        test_env.script("server.py", SERVER);
        let mut command = test_env.command(env!("CARGO_BIN_EXE_warplens"));
        let mut server =
            Self(command.args(line.split(' ')).args([python(), "server.py"]).spawn().unwrap());
        server.run("pass");
        server
    }

    fn run(&mut self, line: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        let mut lines = BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "done"), "the server died of {line}");
    }

    fn wait(self, test_env: &TestEnv) -> Ended {
        test_env.ended(self.0.wait_with_output().unwrap())
    }
}

#[track_caller]
fn nsys(test_env: &TestEnv, line: &str) -> Ended {
    let ended = test_env.line(&format!("nsys {line}"));
    assert_eq!(ended.status, 0, "{line}: {}", ended.stderr);
    ended
}

/// The state and name of each session.
fn sessions(test_env: &TestEnv) -> String {
    let listed = nsys(test_env, "sessions list").stdout;
    let rows = listed.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.map(|row| format!("{} {}", row[2], row[4])).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_start_names_its_own_profile_and_shutdown_ends_the_program() {
    let test_env = test_env();
    let mut server = Server::new(&test_env, "nsys launch --session-new s -t cuda,nvtx");
    assert_eq!(sessions(&test_env), "Launched s");
    server.run("work('before')");

    nsys(&test_env, "start --session s -o first --stats true");
    assert_eq!(sessions(&test_env), "Collection s");
    test_env.line("nsys start --session s").says("collecting already");
    server.run("cuda.cuProfilerStop(); work('a', 2)");
    let stopped = nsys(&test_env, "stop --session s");
    assert!(
        stopped.stdout.contains("cuda_gpu_kern_sum") && stopped.stdout.contains("first.nsys-rep")
    );
    assert!(test_env.path("first.sqlite").exists());
    stopped.reading("first.nsys-rep").expect(0, "a 2", "");

    test_env.line("nsys start --session s -o first").says("first.wlens exists");
    nsys(&test_env, "start --session s -o cancelled");
    server.run("work('unwanted')");
    nsys(&test_env, "cancel --session s");

    nsys(&test_env, "start --session s");
    server.run("work('b')");
    nsys(&test_env, "shutdown --session s").reading("report1.nsys-rep").expect(0, "b 1", "");
    assert_eq!((server.wait(&test_env).status, sessions(&test_env)), (143, String::new()));
    let files = std::fs::read_dir(test_env.path("")).unwrap().flatten();
    let profiles = files.filter(|file| file.file_name().to_string_lossy().contains(".wlens"));
    assert_eq!(profiles.count(), 2);
}

#[test]
fn shutdown_ends_the_program_although_it_cannot_print() {
    let test_env = test_env();
    let mut server = Server::new(&test_env, "nsys launch --session-new s");
    nsys(&test_env, "start --session s");
    server.run("work('a')");
    let mut shutdown = test_env.command(env!("CARGO_BIN_EXE_warplens"));
    shutdown.args(["nsys", "shutdown", "--session", "s"]);
    let full = std::fs::File::create("/dev/full").unwrap();
    assert!(!shutdown.stdout(full).output().unwrap().status.success());
    assert_eq!((server.wait(&test_env).status, sessions(&test_env)), (143, String::new()));
}

#[test]
fn stop_saves_the_profile_of_a_server_that_goes_on() {
    let test_env = test_env();
    let mut server = Server::new(&test_env, "nsys profile -o p --duration 600");
    let name = format!("profile-{}", server.0.id());
    assert_eq!(sessions(&test_env), format!("Collection {name}"));
    server.run("work('a')");
    nsys(&test_env, &format!("stop --session={name}")).reading("p.nsys-rep").expect(0, "a 1", "");
    server.run("work('after')");
    server.wait(&test_env).expect(0, "a 1", "");
    assert_eq!(test_env.line(&format!("nsys stop --session={name}")).says("no session").status, 1);
}

#[test]
fn a_profile_that_starts_later_is_found_by_its_id() {
    let test_env = test_env();
    let mut server = Server::new(&test_env, "nsys profile --start-later true -o p");
    server.run("work('before')");
    nsys(&test_env, &format!("start --session={}", server.0.id()));
    server.run("work('a')");
    server.wait(&test_env).expect(0, "a 1", "");
}

#[test]
fn start_may_come_before_launch_and_stop_after_the_end() {
    let test_env = test_env();
    nsys(&test_env, "start -o p --stop-on-exit false");
    test_env.front("nsys launch", "work('a')").expect(0, "a 1", "");
    assert!(nsys(&test_env, "stop").stdout.contains("p.nsys-rep"));

    test_env.front("nsys launch", "work('a')").says("no `nsys start` came");
    assert_eq!(test_env.line("nsys stop").says("recorded nothing").status, 1);
}

#[test]
fn each_start_chooses_its_capture_range_whose_end_saves_the_profile() {
    let test_env = test_env();
    let mut server = Server::new(&test_env, "nsys launch -p step");
    let steps = "work('outside'); cuda.cuProfilerStart(); work('called'); cuda.cuProfilerStop()|\
                 with pushed('step'): work('pushed')";
    for (kind, kernels) in [("cudaProfilerApi", "called 1"), ("nvtx", "pushed 1")] {
        // As CUDA.jl does it.
        let start =
            format!("[os.environ['JULIA_CUDA_NSYS'], 'start', '-c', '{kind}', '-o', '{kind}']");
        server.run(&format!("subprocess.run({start}, check=True)"));
        assert_eq!(sessions(&test_env), "StartRange [default]");
        server.run(steps);
        server.run(steps);
        let began = Instant::now();
        while sessions(&test_env) != "Launched [default]" {
            assert!(began.elapsed() < Duration::from_secs(60), "the range never ended");
            std::thread::sleep(Duration::from_millis(200));
        }
        nsys(&test_env, "stop").reading(&format!("{kind}.nsys-rep")).expect(0, kernels, "");
    }
    nsys(&test_env, "start -o p");
    server.run(steps);
    server.wait(&test_env).expect(0, "called 1, outside 1, pushed 1", "");
}
