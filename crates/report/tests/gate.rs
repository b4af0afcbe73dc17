//! `diff --fail-over 5%` on profiles from a real GPU.

use serde_json::Value;
use warplens_report::diff::{Diff, DiffFormat, Outcome};
use warplens_report::{Filter, Output};
use warplens_store::Profile;
use warplens_test_support::recorded;

fn compare(old: &Profile, new: &Profile) -> Diff {
    Diff::of(old, new, &Filter::default(), Some(5.0)).unwrap()
}

fn recordings(archive: &str, old: &str, new: &str) -> Diff {
    compare(&recorded::open(archive, old), &recorded::open(archive, new))
}

fn text(diff: &Diff, format: DiffFormat) -> String {
    let mut text = Vec::new();
    diff.write(format, Output { width: 200, ..Output::default() }, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// The verdict on the first row with that name, and its new value over its old.
fn row(diff: &Diff, name: &str) -> (String, f64) {
    let rows: Vec<Value> = serde_json::from_str(&text(diff, DiffFormat::Json)).unwrap();
    let row = rows.iter().find(|row| row["name"] == name).unwrap();
    let ratio = row["new"].as_f64().unwrap() / row["old"].as_f64().unwrap();
    (row["verdict"].as_str().unwrap().to_owned(), ratio)
}

fn assert_passes_either_way(one: &Profile, other: &Profile) {
    for diff in [compare(one, other), compare(other, one)] {
        assert_eq!(diff.outcome(), Some(Outcome::Passed), "{}", text(&diff, DiffFormat::Table));
    }
}

#[test]
fn a_slow_loader_fails_on_the_iteration_which_comes_first() {
    let diff = recordings("cases", "train-fast", "train-slow-loader");
    let page = text(&diff, DiffFormat::Table);
    let first = page.lines().nth(3).unwrap();
    assert!(first.starts_with("A usual iteration went from 37.6 ms to 81.2 ms"), "{page}");
    assert_eq!(diff.gate().unwrap(), "Failed: an iteration is over 5% slower.");
    assert_eq!(row(&diff, "GPU time").0, "same");
}

/// The kernels take 203 ms in place of 4.
#[test]
fn page_faults_do_not_pass_for_noise() {
    let diff = recordings("cases", "managed-prefetched", "managed");
    assert_eq!(diff.outcome(), Some(Outcome::Failed));
    for name in ["jacobi", "GPU time"] {
        let (verdict, ratio) = row(&diff, name);
        assert!(verdict == "slower" && ratio.round() == 51.0, "{name}: {verdict}, {ratio}");
    }
    assert_eq!(row(&recordings("cases", "managed", "managed-prefetched"), "jacobi").0, "faster");
}

/// Each launch is an iteration of its own, and the fix makes one of 256.
#[test]
fn fusing_tiny_launches_is_a_gain_and_splitting_them_fails() {
    let [tiny, fused] = [1, 2].map(|run| format!("advice.gallery-launch-bound.{run}"));
    let (gain, loss) = (recordings("checks", &tiny, &fused), recordings("checks", &fused, &tiny));
    assert_eq!([row(&gain, "GPU time").0, row(&loss, "GPU time").0], ["faster", "slower"]);
    assert_eq!([gain.outcome(), loss.outcome()], [Outcome::Passed, Outcome::Failed].map(Some));
}

/// After padding, one long product joins 21 short ones in their kernel and shape.
#[test]
fn launches_that_join_a_kernel_do_not_make_it_slower() {
    let diff = recordings("tutorials", "workers", "padded");
    assert_eq!(diff.outcome(), Some(Outcome::Passed), "{}", text(&diff, DiffFormat::Table));
}

/// This host takes as long to launch a step as the GPU took to run it before padding.
#[test]
fn a_gain_that_a_slow_host_hides_is_explained() {
    let page = |archive| {
        text(&recordings(archive, "workers", "padded"), DiffFormat::Table).replace('\n', " ")
    };
    let (hidden, seen) = (page("slow-host"), page("tutorials"));
    assert!(hidden.contains("from 34.0 ms to 23.0 ms, but most of that saving went"), "{hidden}");
    assert!(hidden.contains("Naming operators may have added 9.05 ms"), "{hidden}");
    assert!(!seen.contains("that saving"), "{seen}");
}

#[test]
fn padding_is_a_gain_and_taking_it_away_fails() {
    assert_eq!(
        row(&recordings("cases", "train-unpadded", "train-padded"), "Iteration").0,
        "faster"
    );
    let diff = recordings("cases", "train-padded", "train-unpadded");
    assert_eq!((&*row(&diff, "Iteration").0, diff.outcome()), ("slower", Some(Outcome::Failed)));
}

#[test]
fn two_replayed_runs_are_compared_by_their_measured_times() {
    let runs = ["matmul-naive-replayed", "matmul-tiled-replayed"];
    let diff = recordings("cases", runs[0], runs[1]);
    let (verdict, ratio) = row(&diff, "matmul");
    assert_eq!((&*verdict, ratio.recip().round()), ("faster", 19.0));
    assert_eq!(diff.outcome(), Some(Outcome::Passed));
    assert_eq!(recordings("cases", runs[1], runs[0]).outcome(), Some(Outcome::Failed));
}

#[test]
fn a_fifth_more_work_fails() {
    let diff = recordings("checks", "diff.slowdown.1", "diff.slowdown.3");
    let expected = "Failed: an iteration, total GPU time and 1 kernel are over 5% slower.";
    assert_eq!(diff.gate().unwrap(), expected);
}

#[test]
fn a_run_with_counters_on_a_few_steps_agrees_with_one_that_paused_a_few_times() {
    let open = |name| Profile::open(format!("tests/fixtures/training-{name}.wlens")).unwrap();
    assert_passes_either_way(&open("counted"), &open("paused"));
}

/// The encoder is bound by its host, and its step differs by 10% between these two.
#[test]
fn a_second_run_passes() {
    let open = |run| recorded::open("checks", &format!("diff.slowdown.{run}"));
    assert_passes_either_way(&open(1), &open(2));
    for program in ["decode", "encoder", "launch-bound", "train-slow-loader"] {
        let open = |run| recorded::open("pairs", &format!("{program}-{run}"));
        assert_passes_either_way(&open(1), &open(3));
    }
}
