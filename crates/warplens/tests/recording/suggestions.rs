//! What advice and findings suggest is run, and must give what they promised.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::test_env::{Ended, PROFILE, TestEnv, python};

/// A program, and a shell in which to record it again and again.
struct Session(TestEnv);

impl Session {
    fn new(body: &str) -> Self {
        let test_env = TestEnv::new();
        test_env
            .script("app.py", &format!("from counting import *\n{body}\ncuda.cuCtxSynchronize()"));
        fs::create_dir(test_env.path("bin")).unwrap();
        symlink(env!("CARGO_BIN_EXE_warplens"), test_env.path("bin/warplens")).unwrap();
        Self(test_env)
    }

    fn command(flags: &str) -> String {
        format!("warplens run {flags} -- {} app.py", python())
    }

    #[track_caller]
    fn paste(&self, command: &str) -> Ended {
        let line = format!("PATH=$PWD/bin:$PATH; {command} && mv warplens-1.wlens {PROFILE}");
        let ended = self.0.ended(self.0.command("sh").args(["-c", &line]).output().unwrap());
        assert_eq!(ended.status, 0, "{command}: {}", ended.stderr);
        ended
    }

    fn advice(&self) -> Vec<Value> {
        let report = self.0.warplens(&["report", PROFILE, "--view", "advice", "--format", "json"]);
        serde_json::from_str(&report.stdout).unwrap()
    }

    /// Runs each suggested command until there is none. Gives their flags, and the last ending.
    fn follow_advice(&self, flags: &str) -> (Vec<String>, Ended) {
        let (mut ended, mut followed) = (self.paste(&Self::command(flags)), Vec::new());
        while let Some(command) = self.advice().iter().find_map(|it| it["command"].as_str()) {
            let flags = command["warplens run ".len()..].split(" -- ").next().unwrap().to_owned();
            assert!(!followed.contains(&flags), "{flags} comes again");
            followed.push(flags);
            ended = self.paste(command);
        }
        (followed, ended)
    }
}

/// The kernel and the grid of each result that got all its passes.
fn measured(ended: &Ended) -> String {
    ended.rows(
        "SELECT DISTINCT mangled, grid_x FROM counter_results JOIN kernels ON id = kernel_id
        WHERE passes > 1 AND NOT launches_differ",
    )
}

#[test]
fn the_command_of_advice_gives_that_kernel_its_counters() {
    let once = "launch('hot', 1, 5e-3, 999)";
    let full = "--set full -k hot -c 1";
    let rerun = "--set full -k hot -c 1 --replay application";
    for (first, body, expected, kernel) in [
        ("", once, &[full][..], "hot 999"),
        ("--duration 90s", once, &["--set full -k hot -c 1 --duration 90"], "hot 999"),
        ("--set full", once, &[], "hot 999"),
        ("--set full --replay rotate", once, &[full], "hot 999"),
        ("--set basic -c 1", once, &[full], "hot 999"),
        ("", "launch('hot', 60, 1e-4, 999)", &["--set full -k hot"], "hot 999"),
        (full, &format!("describe('hot', 'vprintf', 5e-3); {once}"), &[rerun], "hot 999"),
        (
            "",
            &format!("launch('hot', 3, 1e-6, 7); {once}"),
            &["--set full -k hot -s 3 -c 1"],
            "hot 999",
        ),
        (
            "",
            "launch('_Z1kILi0EEvv'); launch('_Z1kILi1EEvv', 1, 5e-3, 999)",
            &["--set full -k _Z1kILi1EEvv -c 1"],
            "_Z1kILi1EEvv 999",
        ),
        (
            "--profile-from-start off",
            &format!("launch('hot'); cuda.cuProfilerStart(); {once}"),
            &["--set full -k hot -c 1 --profile-from-start off"],
            "hot 999",
        ),
    ] {
        let (followed, ended) = Session::new(body).follow_advice(first);
        assert_eq!(followed, expected, "{body}");
        assert_eq!(measured(&ended), kernel, "{body}");
    }
}

#[test]
fn no_command_is_suggested_where_counters_cannot_be_had() {
    let whole_graph = "with capture() as graph:\n launch('hot', 1, 1e-3, 999); \
        cuda.standin_capture_host_call(0)\nfor _ in range(5): cuda.cuGraphLaunch(graph, None)";
    let (followed, ended) = Session::new(whole_graph).follow_advice("--set full");
    assert_eq!(followed, [""; 0]);
    let fixes = ended.rows("SELECT fix FROM findings");
    assert!(!fixes.contains("-k") && !fixes.contains("vLLM"), "{fixes}");
    assert_eq!(Session::new("launch('my_all_reduce', 5, 1e-3, 999)").follow_advice("").0, [""; 0]);
}

#[test]
fn a_graph_of_vllms_kernels_gets_vllms_flag() {
    let body = "with capture() as graph:\n launch('_ZN4vllm8rms_normEv'); \
        cuda.standin_capture_host_call(0)\ncuda.cuGraphLaunch(graph, None)";
    Session::new(body)
        .paste(&Session::command("--set basic"))
        .says("In vLLM, pass `--enforce-eager`");
}

#[test]
fn the_flags_of_a_finding_complete_the_counters_when_they_are_added() {
    let once = "launch('once', grid=5)";
    let whole_graph = "with capture() as graph:\n launch('once', grid=5); \
        cuda.standin_capture_host_call(0)\nfor _ in range(3): cuda.cuGraphLaunch(graph, None)";
    for (flags, body, expected) in [
        ("--replay rotate", once, "--replay kernel -c 1 -k once"),
        ("--replay rotate -c 2", once, "--replay kernel -c 1 -k once"),
        ("--replay rotate -k once", once, "--replay kernel"),
        ("--cache-control all", once, "--replay application -c 1 -k once"),
        ("", &format!("describe('once', 'vprintf'); {once}"), "--replay application -c 1 -k once"),
        ("--replay rotate", whole_graph, "--replay application"),
    ] {
        let (session, flags) = (Session::new(body), format!("--set basic {flags}"));
        let first = session.paste(&Session::command(&flags));
        let fix = first.rows("SELECT fix FROM findings WHERE cause = 'counters-incomplete'");
        assert_eq!(fix.split('`').nth(1), Some(expected), "{flags}: {}", first.stderr);
        let second = session.paste(&Session::command(&format!("{flags} {expected}")));
        assert!(!second.causes().contains("counters-incomplete"), "{}", second.stderr);
        assert_eq!(second.rows("SELECT max(passes) > 1 FROM counter_results"), "1", "{expected}");
    }
}

#[test]
fn an_unaligned_product_is_sent_to_args_once() {
    let odd = "cutlass_80_tensorop_f16_s16816gemm_f16_128x128_32x3_tn_align1";
    let (followed, _) = Session::new(&format!("launch('{odd}', 9, 1e-3)")).follow_advice("");
    assert_eq!(followed, ["--args"]);
}
