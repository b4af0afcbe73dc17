//! `--args` and `--stacks`.

use std::process::Command;

use crate::test_env::{Ended, PROFILE, TestEnv, python};

const HEADER: &str = "
    from parameters import *
    from struct import pack";
const BLAS_SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recording/blas.c");

fn program(body: &str) -> String {
    format!("{HEADER}{}\n    cuda.cuCtxSynchronize()", body.replace("\n        ", "\n    "))
}

/// The first argument of each launch, in order.
fn firsts(ended: &Ended) -> String {
    ended.rows(
        "SELECT (SELECT value FROM arguments WHERE kernel_id = k.id AND position = 0)
         FROM kernels k ORDER BY start_ns",
    )
}

pub fn build_blas(test_env: &TestEnv, name: &str) {
    let flags = ["-shared", "-fPIC", "-g", BLAS_SOURCE, "-l:libcuda.so.1", "-Llib", "-o", name];
    assert!(
        Command::new("cc").args(flags).current_dir(test_env.path("")).status().unwrap().success()
    );
}

#[test]
fn values_are_typed_from_the_signature_in_both_ways_of_passing_them() {
    let body = program(
        "
        allocate(1 << 40, 4000)
        values = pack('Q', (1 << 40) + 40), pack('i', -42), pack('d', 2.5), pack('ifd', 7, .5, 1.25), b'\\1'
        name = '_Z5typedIfEvPT_id6Windowb'
        call(name, *values)
        call(name, *values, packed=pack('Qidifd?', (1 << 40) + 40, -42, 2.5, 7, .5, 1.25, True))",
    );
    let ended = TestEnv::new().run(&["--args"], &body);
    ended.expect(0, "typed 2", "").says("typed<float> 3 Window ? {7, 0.5, 1.25}");
    assert_eq!(
        ended.rows("SELECT count(*), type, value FROM arguments GROUP BY position, type, value, bytes ORDER BY position"),
        "2 float* 0x10000000028 (offset 40 in 4000 bytes), 2 int -42, 2 double 2.5, \
         2 Window {7, 0.5, 1.25}, 2 bool true"
    );
    assert_eq!(ended.rows("SELECT count(*) FROM _descriptions"), "1");
    assert_eq!(TestEnv::new().run(&[], &body).rows("SELECT count(*) FROM _argument_values"), "0");
}

#[test]
fn a_pointer_shows_the_allocation_of_its_own_time() {
    let body = "
        for size in 100, 200:
            allocate(1 << 40, size)
            call('plain', pack('Q', 1 << 40))";
    let ended = TestEnv::new().run(&["--args"], &program(body));
    let rows = ended.rows("SELECT type, allocation_bytes FROM arguments ORDER BY kernel_id");
    assert_eq!(rows, "pointer (guess) 100, pointer (guess) 200");
}

#[test]
fn graph_kernels_keep_their_capture_until_it_is_updated() {
    let body = program(
        "
        call('_Z1ki', pack('i', 1))
        with capture() as graph:
            call('_Z1ki', pack('i', 2))
            call('_Z5otheri', pack('i', 3))
        cuda.cuGraphLaunch(graph, None)
        set_node(graph, 1, '_Z1ki', pack('i', 4))
        cuda.cuGraphLaunch(graph, None)
        call('_Z1ki', pack('i', 5))",
    );
    assert_eq!(firsts(&TestEnv::new().run(&["--args"], &body)), "1, 2, 3, 4, 3, 5");
}

#[test]
fn arguments_past_32_kib_are_not_copied() {
    let body = "
        import resource
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        for name, size in ('full', 32 << 10), ('over', (32 << 10) + 1):
            call(name, bytes(size))
            call(name, bytes(size), packed=bytes(size))";
    let ended = TestEnv::new().run(&["--args"], &program(body));
    ended.expect(0, "full 2, over 2", "arguments-unavailable");
    assert_eq!(ended.rows("SELECT kernel_id, length(bytes) FROM arguments"), "1 32768, 2 32768");
}

#[test]
fn an_old_driver_gives_a_finding_and_only_what_was_packed() {
    let body = "
        call('_Z1ki', pack('i', 1))
        call('_Z1ki', pack('i', 2), packed=pack('i', 2))";
    let test_env = TestEnv::new().with("STANDIN_FAIL", "cuKernelGetParamInfo=801");
    let ended = test_env.run(&["--args"], &program(body));
    ended.expect(0, "k 2", "arguments-unavailable");
    assert_eq!(ended.rows("SELECT kernel_id, type, value FROM arguments"), "2 int32 (guess) 2");
}

#[test]
fn shapes_go_to_the_kernels_of_their_call_and_to_no_other() {
    let test_env = TestEnv::new();
    build_blas(&test_env, "lib/libcublas.so.13");
    let body = "
        call('before')
        blas = ctypes.CDLL('libcublas.so.13')
        heard = []
        own = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(heard.append)
        blas.cublasSetLoggerCallback(own)
        blas.cublasCreate_v2()
        kernels = kernel('sm90_gemm'), kernel('reduce')
        blas.hgemm(*kernels, 1000, 2000, 500)
        call('after', pack('i', 12345))
        with capture() as graph:
            blas.hgemm(*kernels, 8, 16, 32)
        for _ in range(3):
            cuda.cuGraphLaunch(graph, None)
        print(len(heard))";
    let ended = test_env.run(&["--args", "--stacks"], &program(body));
    ended.expect(0, "after 1, before 1, reduce 4, sm90_gemm 4", "");
    assert_eq!(ended.stdout, "16\n");
    assert_eq!(
        ended.rows("SELECT name, dtype, m, n, k, count(*) FROM shapes JOIN kernels ON id = kernel_id GROUP BY 3, 1"),
        "reduce fp16 8 16 32 3, sm90_gemm fp16 8 16 32 3, \
         reduce fp16 1000 2000 500 1, sm90_gemm fp16 1000 2000 500 1"
    );
    ended.says("2.00 µs 1 1000 gemm fp16 M=1000 N=2000 K=500 TN pad K=500 to a multiple of 8");
    for (view, text) in [("arguments", "12345"), ("shapes", "K=500"), ("stacks", "app.py")] {
        for format in ["table", "csv", "json"] {
            let printed =
                test_env.warplens(&["report", PROFILE, "--view", view, "--format", format]);
            assert!(printed.stdout.contains(text), "{printed:#?}");
        }
    }
    let json =
        test_env.warplens(&["report", PROFILE, "--view", "shapes", "--format", "json"]).stdout;
    let rows: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!((&rows[0]["calls"], &rows[0]["launches"]), (&3.into(), &6.into()), "{json}");
    let (large, names) = (&rows[1], serde_json::json!(["reduce", "sm90_gemm"]));
    assert_eq!((&large["flop"], &large["flop_per_second"]), (&2e9.into(), &1e15.into()), "{json}");
    assert!(large["kernel_names"] == names && large["detail"].is_object(), "{json}");
}

/// Runs `body` with mocks of the three libraries, and prints how many calls each has logged.
fn with_libraries(test_env: &TestEnv, options: &[&str], body: &str) -> Ended {
    let flags =
        ["-shared", "-fPIC", "-Wno-unused", "-Wno-unused-parameter", "-Llib", "-l:libcuda.so.1"];
    for (library, more) in [
        ("libcublas.so", &["-DBLAS"][..]),
        ("libcublasLt.so", &["-DLIGHT"]),
        ("libcudnn_graph.so", &[]),
        ("libcaller.so", &["-DCALLER", "-lcublas", "-lcublasLt", "-lcudnn_graph"]),
    ] {
        test_env.compile("mock_libraries.c", &[&flags, more].concat());
        std::fs::rename(test_env.path("program"), test_env.path("lib").join(library)).unwrap();
    }
    let body = format!(
        "
        caller, k, plan = ctypes.CDLL('libcaller.so'), kernel('k'), (ctypes.c_long * 1)(3)
        libraries = [ctypes.CDLL(f'lib{{name}}.so') for name in ('cublas', 'cublasLt', 'cudnn_graph')]
        cuda.cuInit(0), caller.create(){body}
        print(*(library.count() for library in libraries))"
    );
    test_env.run(&[&["-f", "--args"], options].concat(), &program(&body))
}

const SHAPES: &str = "SELECT op, m, batch, count(*) FROM kernels LEFT JOIN shapes ON id = kernel_id
    GROUP BY 1, 2, 3 ORDER BY min(id)";

#[test]
fn only_new_calls_are_logged_and_every_launch_has_its_shape() {
    let body = "
        for step in range(50):
            caller.blas(k, 16, 2, step), caller.light(kernel('light'), 24), caller.dnn(k, plan)
        caller.blas(k, 16, 5, 0), caller.light(kernel('light'), 32), caller.destroy(plan)
        plan[0] = 7
        caller.dnn(k, plan)";
    let test_env = TestEnv::new();
    for (options, logged) in [(&[][..], "2 2 2\n"), (&["--detail", "all"], "51 51 51\n")] {
        let ended = with_libraries(&test_env, options, body);
        assert_eq!(
            ended.rows(SHAPES),
            "gemm 16 2 50, gemm 24 1 50, conv_fwd NULL 3 50, gemm 16 5 1, gemm 32 1 1, conv_fwd NULL 7 1"
        );
        assert_eq!(ended.stdout, logged);
    }
    let late = with_libraries(&test_env, &["-s", "147", "-c", "1"], body);
    assert_eq!(late.rows(SHAPES), "NULL NULL NULL 152, gemm 16 2 1");
}

#[test]
fn a_log_stays_on_for_its_user_and_for_a_caller_that_we_cannot_see() {
    let body = "
        own = ctypes.CFUNCTYPE(None, ctypes.c_int, *[ctypes.c_void_p] * 3)(lambda *_: None)
        for step in range(5):
            libraries[1].cublasLtMatmul(k, *[(ctypes.c_long * 8)(2, 0, 40)] * 11)
            caller.blas(k, 16, 2, step), caller.light(kernel('light'), 24), caller.dnn(k, plan)
            libraries[2].cudnnSetCallback(8, None, own)";
    let ended = with_libraries(&TestEnv::new().with("CUBLAS_LOGINFO_DBG", "1"), &[], body);
    assert_eq!(ended.rows(SHAPES), "gemm 40 1 5, gemm 16 2 5, gemm 24 1 5, conv_fwd NULL 3 5");
    assert_eq!(ended.stdout, "5 10 5\n");
}

#[test]
fn with_no_library_a_shape_is_inferred_and_says_so() {
    let body = "
        allocate(1 << 40, 4096)
        with pushed('layer1'):
            call('engine_gemm', pack('i', 3), tensor_map(9, 256, 384), tensor_map(9, 256, 640))
        call('sm90_xmma_fprop', pack('QQ', 1 << 40, 0))";
    let ended = TestEnv::new().run(&["--args"], &program(body));
    ended.expect(0, "engine_gemm 1, sm90_xmma_fprop 1", "shapes-unavailable");
    ended.says("M=384 N=640 K=256 inferred, in layer1").says("allocations of 4096 bytes inferred");
    ended.says("TMA bf16 [256, 384] box [64, 32]");
    assert_eq!(ended.rows("SELECT count(*) FROM shapes WHERE flops IS NULL AND inferred"), "2");
}

#[test]
fn a_stack_has_native_lines_and_then_pythons() {
    check_stacks(&[python()]);
}

#[test]
#[ignore = "needs the interpreters that scripts/test-pythons installs"]
fn stacks_are_read_from_every_cpython() {
    let pythons = std::env::var("WARPLENS_TEST_PYTHONS").expect("scripts/test-pythons sets it");
    let pythons: Vec<_> = pythons.split_whitespace().collect();
    let minor = |python: &&str| {
        let ask = ["-c", "import sys; sys.exit(sys.version_info[1])"];
        std::process::Command::new(python).args(ask).status().unwrap().code().unwrap() as u32
    };
    let mut given: Vec<_> = pythons.iter().map(minor).collect();
    given.sort_unstable();
    given.dedup();
    let read: Vec<_> = (0..100).filter(|&minor| warplens_platform::python::reads(minor)).collect();
    assert_eq!(given, read, "each layout needs its interpreter in scripts/install-test-tools");
    check_stacks(&pythons);
}

/// The lookup of symbols begins in the pause, and lacks the second process's library.
#[test]
fn a_process_that_starts_after_another_has_ended_gets_its_lines_too() {
    let test_env = TestEnv::new();
    for name in ["early", "late"] {
        build_blas(&test_env, &format!("lib/lib{name}.so"));
        let call = format!("ctypes.CDLL('lib{name}.so').hgemm(*[kernel('{name}')] * 2, 1, 1, 1)");
        test_env.script(&format!("{name}.py"), &program(&format!("\n        {call}")));
    }
    let script = format!("{0} early.py; sleep 0.3; {0} late.py", python());
    let ended = test_env.start_program(&["--stacks"], &["sh", "-c", &script]).wait();
    ended.expect(0, "early 2, late 2", "");
    let lines = "SELECT count(DISTINCT line) FROM stacks WHERE function = 'hgemm' GROUP BY module";
    assert_eq!(ended.rows(lines), "2, 2");
}

fn check_stacks(pythons: &[&str]) {
    let test_env = TestEnv::new();
    build_blas(&test_env, "lib/libmine.so");
    let body = "
        import threading
        def größe(*kernels):
            yield ctypes.CDLL('libmine.so').hgemm(*kernels, 1, 1, 1)
        def twice():
            for _ in range(2):
                list(größe(kernel('first'), kernel('second')))
        thread = threading.Thread(target=twice)
        thread.start(), thread.join()";
    test_env.script("app.py", &program(body));
    let source = std::fs::read_to_string(BLAS_SOURCE).unwrap();
    let line = source.lines().position(|line| line.ends_with("the calling line")).unwrap() + 1;
    for &python in pythons {
        let ended = test_env.start_program(&["-f", "--stacks"], &[python, "app.py"]).wait();
        ended.expect(0, "first 2, second 2", "").says("first app.py:8 in größe");
        let frames = "SELECT function, line, is_caller FROM stacks WHERE kernel_id = 1
            AND (file LIKE '%app.py' OR module LIKE '%libmine.so') ORDER BY depth";
        assert_eq!(
            ended.rows(frames),
            format!("hgemm {line} 0, größe 8 1, twice 11 0"),
            "{python}"
        );
        assert_eq!(ended.rows("SELECT count(DISTINCT stack) FROM _stack_frames"), "2");
    }
}
