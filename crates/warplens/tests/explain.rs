//! `warplens explain`, as a user runs it.

use std::fs::{self, File};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

const LOG: &str =
    "$ ncu ./a.out\n\x1b]0;title\x07==ERROR== ERR_NVGPUCTRPERM \x08\nPlatform: WSL2\n";

fn explain(arguments: &[&str], input: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("log.txt"), input).unwrap();
    File::create(folder.path().join("huge.txt")).unwrap().set_len((256 << 20) + 1).unwrap();
    let input = Stdio::from(File::open(folder.path().join("log.txt")).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_warplens"));
    command.arg("explain").args(arguments).current_dir(&folder).stdin(input).output().unwrap()
}

fn findings(arguments: &[&str], input: &str) -> Value {
    let output = explain(&[arguments, &["--format", "json"]].concat(), input);
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["findings"].take()
}

#[test]
fn a_file_and_standard_input_give_the_same_findings() {
    let from_file = findings(&["log.txt"], LOG);
    assert_eq!(from_file[0]["cause"], "counters-denied-wsl");
    assert_eq!(from_file[0]["severity"], "error");
    assert_eq!(from_file[0]["evidence"][0], "==ERROR== ERR_NVGPUCTRPERM");
    assert_eq!(findings(&["-"], LOG), from_file);
    assert_eq!(findings(&[], LOG), from_file);
    assert_eq!(findings(&[], "==PROF== Report: a.ncu-rep"), serde_json::json!([]));
}

#[test]
fn text_gives_the_fix_and_no_control_codes() {
    let text = String::from_utf8(explain(&[], LOG).stdout).unwrap();
    assert!(text.contains("`wsl --shutdown`") && !text.contains(['\x1b', '\x08']), "{text}");
}

#[test]
fn causes_and_cupti_results_are_described() {
    for subject in ["counters-in-use", "CUPTI_ERROR_HARDWARE_BUSY", "26"] {
        assert_eq!(findings(&[subject], "")[0]["cause"], "counters-in-use");
    }
    let text = String::from_utf8(explain(&["cupti_error_queue_empty"], "").stdout).unwrap();
    assert!(text.starts_with("CUPTI_ERROR_QUEUE_EMPTY (18)"), "{text}");
}

#[test]
fn a_rule_of_advice_is_described() {
    let text = String::from_utf8(explain(&["Tiny_Copies"], "").stdout).unwrap();
    assert!(
        text.starts_with("tiny-copies is a rule of advice. Many copies are too small"),
        "{text}"
    );
}

#[test]
fn bad_input_ends_with_the_next_step() {
    for (subject, step) in [
        ("counters-in-us", "try `warplens explain counters-in-use`"),
        ("missing.log", "check the path"),
        (".", "name the log in it"),
        ("log.txt", "2>&1"),
        ("huge.txt", "tail -c"),
    ] {
        let output = explain(&[subject], "");
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(step), "{output:?}");
    }
}
