//! `doctor` with its real probes.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::test_env::{TestEnv, python, standin};

/// The exit status, the causes of errors and warnings, and the whole answer.
fn doctor(test_env: &TestEnv, arguments: &[&str]) -> (i32, String, Value) {
    // The stand-in alone, whatever CUPTI the machine has.
    let only = if arguments.contains(&"--from") { &[][..] } else { &["--cupti", "lib"] };
    let ended = test_env.warplens(&[&["doctor", "--format", "json"], only, arguments].concat());
    let answer: Value = serde_json::from_str(&ended.stdout).expect(&ended.stderr);
    let findings = answer["findings"].as_array().unwrap().iter();
    let serious =
        findings.filter(|it| it["severity"] != "note").map(|it| it["cause"].as_str().unwrap());
    // These follow from the driver of the machine that runs the tests, if it has one.
    let causes: Vec<_> = serious.filter(|cause| !cause.starts_with("counters-denied")).collect();
    (ended.status, causes.join(" "), answer)
}

/// What works of trace, counters and sampling.
fn works(answer: &Value) -> String {
    ["trace", "counters", "sampling"].map(|it| answer["works"][it].as_str().unwrap()).join(" ")
}

#[test]
fn a_working_driver_and_cupti_trace_count_and_sample() {
    let (status, causes, answer) = doctor(&TestEnv::new().with("STANDIN_GPU", "gpu"), &[]);
    assert_eq!((status, causes.as_str(), works(&answer).as_str()), (0, "", "yes yes yes"));
}

#[test]
fn each_failure_of_counters_is_named_and_leaves_the_trace() {
    let failing = |failure| TestEnv::new().with("STANDIN_FAIL", failure);
    let busy = TestEnv::new().with("STANDIN_GPU", "gpu");
    let holder = fs::File::create(busy.path("gpu")).unwrap();
    holder.lock().unwrap();
    for (test_env, expected) in [
        (failing("cuptiProfilerHostEvaluateToGpuValues=0"), (1, "counters-invalid", "yes no no")),
        (failing("cuptiRangeProfilerDecodeData=0"), (1, "counters-invalid", "yes no yes")),
        (failing("cuptiPmSamplingDecodeData=0"), (0, "counters-invalid", "yes yes no")),
        (busy, (1, "counters-in-use", "yes no no")),
        (TestEnv::new().without("cuptiRangeProfilerEnable"), (0, "tool-too-old", "yes no no")),
    ] {
        let (status, causes, answer) = doctor(&test_env, &[]);
        assert_eq!((status, causes.as_str(), works(&answer).as_str()), expected);
    }
    let (status, _, answer) = doctor(&failing("cuptiProfilerInitialize=35"), &[]);
    assert_eq!((status, works(&answer).as_str()), (1, "yes no no"));
    assert!(answer["findings"][0]["cause"].as_str().unwrap().starts_with("counters-denied"));
}

#[test]
fn each_failure_of_a_probe_is_named() {
    for (failure, cause) in [
        ("cuInit=100", "no-driver"),
        ("cuInit=34", "driver-stub"),
        ("cuInit=803", "driver-module-mismatch"),
        ("cuptiSubscribe=2", "tool-too-old"),
        ("cuptiSubscribe=39", "cupti-multiple-subscribers"),
        ("cuDevicePrimaryCtxRetain=2", "gpu-memory-full"),
        // Success, but with no record to show for it.
        ("cuptiActivityEnable=0", "cupti-driver-mismatch"),
    ] {
        let (status, causes, answer) = doctor(&TestEnv::new().with("STANDIN_FAIL", failure), &[]);
        assert_eq!((status, causes.as_str()), (1, cause), "{failure}");
        assert_eq!(answer["works"]["trace"], "no");
    }
}

#[test]
fn saved_facts_give_the_same_findings_and_never_replace_other_files() {
    let test_env = TestEnv::new().with("STANDIN_FAIL", "cuInit=100").with("API_TOKEN", "hunter2");
    let live = doctor(&test_env, &["--save", "facts.json"]);
    assert_eq!(doctor(&test_env, &["--from", "facts.json"]), live);
    assert!(!fs::read_to_string(test_env.path("facts.json")).unwrap().contains("hunter2"));

    fs::write(test_env.path("notes.txt"), "mine").unwrap();
    test_env.warplens(&["doctor", "--save", "notes.txt"]).says("give another name");
    test_env.warplens(&["doctor", "--from", "notes.txt"]).says("warplens explain");
    assert_eq!(fs::read_to_string(test_env.path("notes.txt")).unwrap(), "mine");
}

#[test]
fn a_program_is_recorded_and_its_children_are_watched() {
    let test_env = TestEnv::new();
    test_env.script("good.py", "work('k', 3)");
    let text = test_env.warplens(&["doctor", "--cupti", "lib", "--", python(), "good.py"]).stdout;
    assert!(text.contains("kernels recorded: 3") && !text.contains("application-failed"), "{text}");

    test_env.script("bad.py", "work('k'); sys.exit('no mesh')");
    let (_, causes, answer) = doctor(&test_env, &["--", python(), "bad.py"]);
    assert_eq!(causes, "application-failed");
    assert!(answer.to_string().contains("no mesh"));
    let (_, causes, answer) = doctor(&test_env, &["--", "./missing"]);
    assert_eq!(causes, "application-failed");
    assert!(answer.to_string().contains("\"sh: "), "{answer}");
}

/// A process's map shows real names, so here the driver is more than a link.
fn with_visible_driver() -> TestEnv {
    let test_env = TestEnv::new();
    for name in ["lib/libcuda.so.1", "lib/libcupti.so.13"] {
        fs::remove_file(test_env.path(name)).unwrap();
    }
    fs::copy(standin(), test_env.path("lib/libcuda.so.1")).unwrap();
    symlink("libcuda.so.1", test_env.path("lib/libcupti.so.13")).unwrap();
    test_env
}

#[test]
fn a_child_that_escapes_the_recording_is_named() {
    let test_env = with_visible_driver();
    test_env.script("worker.py", "work('k'); time.sleep(1)");
    // The C library's own execve, which the preloaded library cannot step into.
    test_env.script(
        "app.py",
        "
        strings = lambda items: (ctypes.c_char_p * (len(items) + 1))(*map(os.fsencode, items))
        kept = [f'{name}={os.environ[name]}' for name in ('LD_LIBRARY_PATH', 'PYTHONPATH')]
        command = strings([sys.executable, '-B', 'worker.py'])
        if os.fork() == 0: ctypes.CDLL('libc.so.6').execve(command[0], command, strings(kept))
        os.wait()",
    );
    let (status, causes, _) = doctor(&test_env, &["--", python(), "app.py"]);
    assert!(status == 1 && causes.starts_with("child-process-not-followed"), "{causes}");
}

#[test]
fn the_recorders_reader_of_clocks_is_no_child_of_the_program() {
    // NVML loads the driver.
    let test_env = with_visible_driver().with("STANDIN_NVML", "1980,0");
    symlink("libcuda.so.1", test_env.path("lib/libnvidia-ml.so.1")).unwrap();
    test_env.script("app.py", "work('k'); time.sleep(2)");
    let (status, causes, _) = doctor(&test_env, &["--", python(), "app.py"]);
    assert_eq!((status, causes.as_str()), (0, ""));
    assert!(test_env.path("nvml.pid").exists());
}

#[test]
fn a_program_that_goes_on_is_stopped_without_blame() {
    let test_env = TestEnv::new();
    test_env.script("server.py", "work('k'); time.sleep(600)");
    let arguments = ["--time-limit", "3s", "--", python(), "server.py"];
    assert_eq!(doctor(&test_env, &arguments).1, "");
}
