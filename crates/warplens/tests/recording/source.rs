//! `--source`, with the stand-in's counts, and with real cubins and a real disassembler.

use std::os::unix::fs::PermissionsExt;
use std::{env, fs};

use crate::test_env::{Ended, PROFILE, TestEnv};

/// `lines.cu`, built for compute capability 9.0.
const CUBIN: &[u8] = include_bytes!("../../../fuzz/seeds/lines.cubin");
const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../gpu/workloads");
const COUNTED: &str = "SELECT name, kernel_id, sum(value) FROM instructions
    WHERE metric = 'executed' GROUP BY code_id ORDER BY kernel_id";
const SAMPLED: &str = "SELECT name, sum(samples) FROM hotspots GROUP BY name";
const PERTURBED: &str = "SELECT id FROM kernels WHERE perturbed";
const LISTING: &str = "printf '.section .text.first,\"ax\"\\n/*0000*/ LDC R1 ;\\n\
    /*0010*/ LDG.E R2 ;\\n/*0020*/ EXIT ;\\n'";

/// With no disassembler, whatever this machine has.
fn bare() -> TestEnv {
    TestEnv::new().with("WARPLENS_NVDISASM", "/none")
}

fn evidence(ended: &Ended, cause: &str) -> String {
    ended.rows(&format!("SELECT evidence FROM findings WHERE cause = '{cause}'"))
}

/// Runs `first` twice, with a script at each of these paths of the test's folder.
fn with_tools(test_env: &TestEnv, tools: &[(&str, &str)]) -> Ended {
    for (path, script) in tools {
        let path = test_env.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    fs::write(test_env.path("lines.cubin"), CUBIN).unwrap();
    let body = "from counting import *; load_cubin('lines.cubin', [0x10]); work('first', 2)";
    test_env.run(&["--source"], body)
}

#[test]
fn the_first_launch_of_each_kernel_is_counted_and_perturbed_and_the_rest_are_sampled() {
    let body = "
        from counting import runs
        launch('a', 3, grid=5); work('b', 2); print(runs('a'), runs('b'))";
    let ended = bare().run(&["--source"], body);
    ended.expect(0, "a 3, b 2", "no-line-information, no-machine-code");
    assert_eq!(ended.stdout, "3 2\n");
    assert_eq!(ended.rows(COUNTED), "a 1 10, b 4 2");
    assert_eq!(ended.rows(PERTURBED), "1, 4");
    assert_eq!(ended.rows(SAMPLED), "a 16, b 8");
}

#[test]
fn counts_samples_and_counters_take_turns_in_one_run() {
    let body = "
        for _ in range(40): launch('a', grid=3); launch('b')
        cuda.cuCtxSynchronize()";
    let metrics = "sm__warps_launched,dram__bytes_read";
    for more in [&["--replay", "rotate"][..], &["--replay", "application"], &["-c", "2"]] {
        let ended = bare().run(&[&["--source", "--metrics", metrics], more].concat(), body);
        ended.expect(0, "a 40, b 40", "no-line-information, no-machine-code");
        assert_eq!(ended.rows(COUNTED), "a 1 6, b 2 2");
        assert_eq!(ended.rows(SAMPLED), "a 8, b 8");
        let sql = "SELECT name, value FROM counters JOIN kernels ON id = kernel_id
            WHERE metric LIKE 'sm__warps%' ORDER BY name";
        assert_eq!(ended.rows(sql), "a 3, b 1", "{more:?}");
    }
}

#[test]
fn a_kernel_that_runs_too_seldom_gets_a_finding_that_says_what_it_lacks() {
    let body = "work('once'); work('twice', 2); work('other')";
    let ended = bare().run(&["--source", "-k", "once", "-k", "twice"], body);
    assert_eq!(ended.rows(COUNTED), "once 1 2, twice 2 2");
    let pid = ended.rows("SELECT pid FROM processes");
    assert_eq!(
        evidence(&ended, "source-incomplete"),
        format!("pid {pid}: once: no launch was left for stalls or a time")
    );
    ended.says("`--hotspots` gives stalls and times");

    let ended = bare().run(&["--source", "--set", "basic", "-k", "once", "-k", "twice"], body);
    ended.says("once: no launch was left for stalls, counters or a time");
    ended.says("twice: no launch was left for counters");
    assert_eq!(ended.causes(), "no-line-information, no-machine-code, source-incomplete");
}

#[test]
fn filters_choose_the_launch_that_is_counted() {
    let body = "
        for step in range(1, 6):
            with pushed(f'step {step}'): launch('a', 2, grid=step); launch('b')
        cuda.cuCtxSynchronize()";
    for (options, counted, sampled) in [
        (&["-k", "b"][..], "b 3 2", "b 32"),
        (&["-k", "a", "-s", "4", "-c", "1"], "a 7 6", "a 8"),
        (&["-c", "2"], "a 1 2", "a 16"),
        (&["--nvtx-include", "step 4"], "a 10 8, b 12 2", "a 8"),
    ] {
        let ended = bare().run(&[&["--source"], options].concat(), body);
        assert_eq!((ended.rows(COUNTED), ended.rows(SAMPLED)), (counted.into(), sampled.into()));
    }
    let ended = bare().run(&["--source", "--set", "basic", "-k", "c"], body);
    ended.expect(0, "a 10, b 5", "kernel-filter-no-match");
}

#[test]
fn nothing_is_counted_while_work_may_wait_for_later_work() {
    let body = "
        from counting import stalls
        describe('consumer', 'polls waits'); describe('scan', 'polls')
        for _ in range(3): launch('consumer', stream=7); launch('producer', stream=8); work('scan')
        print(stalls())";
    for options in [&["--source"][..], &["--source", "--set", "basic"]] {
        let ended = bare().run(options, body);
        assert_eq!((&*ended.stdout, ended.rows(COUNTED)), ("0\n", "scan 6 2".into()));
        ended.says("consumer: may wait for later work, and was not seen to finish alone");
        ended.says("producer: work was in flight that may have waited");
    }
}

#[test]
fn a_kernel_that_patching_could_harm_is_only_sampled() {
    let body = "
        describe('resident', 'polls'); describe('waves', 'polls')
        describe('parent', 'cudaLaunchDevice')
        for _ in range(3):
            launch('resident', grid=264); launch('waves', grid=100_000); work('parent')
        with capture() as graph: launch('node')
        run = ctypes.c_void_p()
        cuda.cuGraphInstantiateWithFlags(ctypes.byref(run), graph, 0)
        for _ in range(4): cuda.cuGraphLaunch(run, None); cuda.cuCtxSynchronize()";
    let ended = bare().run(&["--source"], body);
    assert_eq!((ended.status, ended.rows(COUNTED)), (0, "waves 5 200000".into()));
    ended.says("resident: its blocks may wait for each other");
    ended.says("parent: can launch work from the GPU").says("node: launched only in a graph");
}

#[test]
fn the_kernels_of_other_threads_stay_out_of_a_count() {
    let body = "
        import threading
        cuda.cuInit(0)
        for name in 'abcd': function(name, 1e-6)
        threads = [threading.Thread(target=work, args=(name, 200)) for name in 'abcd']
        [thread.start() for thread in threads]; [thread.join() for thread in threads]";
    let ended = bare().run(&["--source"], body);
    let sql = "SELECT i.name, k.name, k.perturbed, sum(value) FROM instructions i
        JOIN kernels k ON k.id = kernel_id WHERE metric = 'executed' GROUP BY code_id ORDER BY 1";
    assert_eq!(ended.rows(sql), "a a 1 2, b b 1 2, c c 1 2, d d 1 2");
    assert_eq!(ended.rows("SELECT count(*), sum(perturbed) FROM kernels"), "800 4");
}

#[test]
fn counts_that_fail_or_cannot_be_right_are_a_finding_and_samples_go_on() {
    let not_counted = "instructions-not-counted";
    for (failure, rows, cause, seen) in [
        ("cuptiSassMetricsEnable=35", "", "counters-denied", "cuptiSassMetricsEnable"),
        ("cuptiSassMetricsFlushData=999", "", not_counted, "FlushData returned 999"),
        ("cuptiSassMetricsGetDataProperties=0", "", not_counted, "CUPTI gave no counts"),
        ("", "instruction(0, executed=2)", not_counted, "2 warps at its first instruction"),
        ("", "instruction(0), instruction(16, threads=33)", not_counted, "over 32 threads"),
    ] {
        let body = format!("from counting import *; set_instructions([{rows}]); work('a', 3)");
        let ended = bare().with("STANDIN_FAIL", failure).run(&["--source"], &body);
        let serious = ended.rows("SELECT cause FROM findings WHERE severity != 'note'");
        assert!(serious.starts_with(cause) && !serious.contains(','), "{serious}");
        let found = (ended.says(seen).kernels(), ended.rows(COUNTED), ended.rows(SAMPLED));
        assert_eq!(found, ("a 3".into(), "".into(), "a 16".into()));
    }
}

#[test]
fn the_first_disassembler_that_works_is_used_and_none_of_nsights() {
    let sass = "SELECT offset, sass, value FROM instructions WHERE metric = 'executed' ORDER BY 1";
    let test_env = TestEnv::new();
    let home = test_env.path("env").display().to_string();
    let test_env = test_env.with("VIRTUAL_ENV", &home).with("PATH", "");
    let packages = "env/lib/python3.12/site-packages";
    let (wheel, triton) = (
        format!("{packages}/nvidia/cu13/bin/nvdisasm"),
        format!("{packages}/triton/backends/nvidia/bin/nvdisasm"),
    );
    let ended = with_tools(&test_env, &[(&wheel, ": >tried; exit 1"), (&triton, LISTING)]);
    assert_eq!(ended.rows(sass), "0 LDC R1 1, 16 LDG.E R2 1, 32 EXIT 0");
    assert!(test_env.path("tried").exists() && ended.causes().is_empty());

    let test_env = TestEnv::new().with("WARPLENS_NVDISASM", "Nsight-tools/bin/nvdisasm");
    let ended = with_tools(&test_env, &[("Nsight-tools/bin/nvdisasm", LISTING)]);
    assert_eq!(ended.rows(sass), "0 NULL 1, 16 NULL 1");
    ended.says("no nvdisasm was found").says("pip install nvidia-cuda-nvdisasm");

    let test_env = TestEnv::new().with("WARPLENS_NVDISASM", "old");
    let ended = with_tools(&test_env, &[("old", "echo 'nvdisasm fatal : too new' >&2; exit 1")]);
    assert!(evidence(&ended, "no-machine-code").ends_with("failed: nvdisasm fatal : too new"));
    let samples = "SELECT offset, value FROM instructions WHERE metric = 'samples' ORDER BY 1";
    assert_eq!(ended.rows(samples), "0 0, 16 4");
}

/// Builds a workload, and has the real `nvdisasm` at hand.
fn real(workload: &str, architecture: &str) -> TestEnv {
    let vendor = env::var("WARPLENS_TEST_VENDOR").expect("scripts/test-vendor sets it");
    let test_env = TestEnv::new().with("VIRTUAL_ENV", &format!("{vendor}/nvdisasm"));
    test_env.compile_cubin(&format!("{WORKLOADS}/{workload}"), architecture);
    test_env
}

#[test]
#[ignore = "needs NVIDIA's wheels, which scripts/test-vendor installs"]
fn real_machine_code_is_on_the_users_lines_and_the_profile_keeps_it() {
    let body = "
        from counting import *
        load_cubin('lines.cubin', [0x10])
        for name in ['6gather', '9transpose', '6branch']: work(f'_Z{name}ILb1EEvPKfPf')
        work('_Z5spillILb1EEvPKfPfi'); work('_Z6reducePKfPf')";
    for architecture in ["sm_75", "sm_90", "sm_120"] {
        let test_env = real("flawed_lines.cu", architecture);
        let ended = test_env.run(&["--source"], body);
        assert_eq!(ended.causes(), "source-incomplete", "{}", ended.stderr);
        let lines = |kernel: &str, opcode: &str| {
            ended.rows(&format!(
                "SELECT DISTINCT substr(source, instr(source, '//')) FROM instructions
                 WHERE name = '{kernel}' AND sass LIKE '%{opcode}%'"
            ))
        };
        assert_eq!(lines("gather", "LDG"), "// uncoalesced", "{architecture}");
        assert_eq!(lines("transpose", "LDS"), "// bank-conflicts", "{architecture}");
        assert_eq!(lines("branch", "FFMA"), "// divergence", "{architecture}");
        assert_eq!(lines("spill", "LDL"), "// spills", "{architecture}");
        assert!(lines("reduce", "SHFL").contains("cub::WarpReduce"), "{architecture}");
        let files = ended.rows("SELECT DISTINCT substr(file, -15) FROM instructions");
        assert_eq!(files, "flawed_lines.cu", "{architecture}");

        fs::remove_file(test_env.path("lines.cubin")).unwrap();
        let page = test_env.warplens(&["report", PROFILE, "--view", "source", "-k", "transpose"]);
        assert!(page.stdout.contains("BAR.SYNC") && page.stdout.contains("__syncthreads();"));
    }
}

#[test]
#[ignore = "needs NVIDIA's wheels, which scripts/test-vendor installs"]
fn a_kernel_of_twenty_thousand_instructions_is_kept_whole() {
    let body = "
        from counting import *
        load_cubin('lines.cubin', [0x10])
        set_instructions([instruction(16 * index) for index in range(20_000)])
        work('long_kernel', 2)";
    let ended = real("libraries/long_kernel.cu", "sm_90").run(&["--source"], body);
    let sql = "SELECT count(*) FROM instructions WHERE metric = 'executed'
        AND line IN (9, 10) AND sass LIKE 'FFMA%'";
    assert_eq!(ended.expect(0, "long_kernel 2", "").rows(sql), "20000");
    assert_eq!(ended.rows(COUNTED), "long_kernel 1 20000");
}

#[test]
fn counting_ends_with_a_context_in_which_it_was_done() {
    let body = "work('a'); cuda.cuDevicePrimaryCtxReset_v2(0); work('b')";
    let ended = bare().run(&["--source"], body);
    assert_eq!((ended.status, ended.rows(COUNTED)), (0, "a 1 2".into()));
    ended.says("b: CUPTI counts no more");
}

#[test]
fn hotspots_take_turns_with_counters_only_under_source() {
    let refused = bare().warplens(&["run", "--hotspots", "--set", "basic", "--", "true"]);
    assert_eq!(refused.says("add `--source`").status, 2);
}
