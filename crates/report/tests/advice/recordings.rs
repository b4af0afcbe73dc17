//! Profiles from a real GPU. The two of training are separate runs of the same 25 steps: one read
//! counters on its first five, and the other paused between slices. The archive holds
//! what `gpu/check.py` recorded on an H100, and for GPT-2 on an H200.

use std::path::Path;

use serde_json::Value;
use warplens_report::advice::{Advice, Rule, advise};
use warplens_report::{Filter, Format, Output, View, each_row, report};
use warplens_store::Profile;
use warplens_test_support::recorded;

fn open(name: &str) -> Profile {
    Profile::open(Path::new("tests/fixtures").join(name)).unwrap()
}

fn checked(name: &str) -> String {
    recorded::path("checks", name).display().to_string()
}

fn advice(name: &str) -> (Advice, Vec<Rule>) {
    let advice = advise(&open(name), &Filter::default()).unwrap();
    let rules = advice.items.iter().map(|item| item.rule).collect();
    (advice, rules)
}

#[test]
fn the_demo_with_counters_gets_each_kernels_limit() {
    let (advice, rules) = advice("../../../store/tests/fixtures/format-1-counters.wlens");
    let kernels: Vec<_> = advice.items.iter().filter_map(|item| item.kernel.as_deref()).collect();
    assert_eq!(rules, [Rule::MemoryBound, Rule::ComputeBound]);
    assert_eq!(kernels, ["saxpy", "iterate_map"]);
}

#[test]
fn the_training_step_is_bound_by_launches_and_takes_as_long_as_its_nvtx_range() {
    let (advice, rules) = advice("training-counted.wlens");
    let steady = advice.steady.unwrap();
    let sql = "SELECT avg(end_ns - start_ns) FROM ranges WHERE start_ns > ?";
    let profile = open("training-counted.wlens");
    let step: f64 = profile.sql().query_row(sql, [steady.start_ns], |row| row.get(0)).unwrap();
    assert!((steady.iteration_ns / step - 1.0).abs() < 0.02, "{steady:?} beside {step}");
    assert_eq!(rules, [Rule::LaunchBound]);
    let idle = (steady.end_ns - steady.start_ns) as f64 * (1.0 - steady.busy_percent / 100.0);
    assert!(advice.items[0].saving_ns.unwrap() as f64 <= idle, "{advice:?}");
}

#[test]
fn the_summary_for_programs_has_every_row_of_its_views_or_counts_the_rest() {
    let json = |file: &str, view, filter: &Filter| {
        let (mut text, output) = (Vec::new(), Output { format: Format::Json, ..Output::default() });
        let file = open(file).path().to_owned();
        report(&[file], View::named(view).unwrap(), filter, output, &mut text).unwrap();
        serde_json::from_slice::<Value>(&text).unwrap()
    };
    let whole = "devices ranks kernels counters memory api ranges shapes stacks hotspots source findings advice";
    let arguments = "../../../store/tests/fixtures/format-1-arguments.wlens";
    for file in ["training-counted.wlens", arguments, &checked("hotspots.cuda.1")] {
        let summary = json(file, "summary", &Filter::default());
        for view in whole.split(' ').chain(["metrics", "arguments"]) {
            let [shown, all] = [&summary[view], &json(file, view, &Filter::default())]
                .map(|rows| rows.as_array().unwrap().len());
            assert_eq!(summary["left_out"][view], all - shown, "{view} of {file}");
            assert!(shown == all || !whole.contains(view), "{view} of {file}");
        }
    }
    let filter = Filter { kernels: vec!["regex:.".parse().unwrap()], ..Filter::default() };
    assert_eq!(json(arguments, "summary", &filter)["left_out"].get("api"), Some(&Value::Null));
}

#[test]
fn a_program_that_pauses_gets_its_gaps_first() {
    assert_eq!(advice("training-paused.wlens").1[0], Rule::HostGaps);
}

#[test]
fn kernels_that_xla_made_get_no_advice() {
    assert_eq!(advice("jax.wlens").1, [Rule::HostGaps, Rule::LaunchBound]);
}

#[test]
fn each_flaw_of_the_gallery_is_its_first_advice_and_its_twin_does_not_get_it() {
    let flaws = "launch-bound host-gaps synchronization pageable-copies tiny-copies \
        allocation-in-loop too-few-blocks low-occupancy uncoalesced bank-conflicts spills \
        divergence idle-tensor-cores";
    for flaw in flaws.split_whitespace() {
        let [flawed, fixed] = [1, 2].map(|run| {
            let rules = advice(&checked(&format!("advice.gallery-{flaw}.{run}"))).1;
            Vec::from_iter(rules.into_iter().map(Rule::name))
        });
        assert!(flawed[0] == flaw && !fixed.contains(&flaw), "{flaw}: {flawed:?}, {fixed:?}");
    }
}

#[test]
fn real_programs_get_the_advice_whose_fix_saved_what_it_promised() {
    let programs = [
        ("classifying", 29, Rule::PageableCopies, &[][..]),
        ("generating", 63, Rule::HostGaps, &[Rule::LaunchBound]),
    ];
    for (program, iterations, first, after_the_fix) in programs {
        let [(flawed, rules), (fixed, rest)] =
            [1, 2].map(|run| advice(&checked(&format!("advice.{program}.{run}"))));
        assert_eq!((rules[0], &*rest), (first, after_the_fix));
        let [before, after] = [&flawed, &fixed].map(|advice| advice.steady.unwrap());
        assert_eq!(before.iterations, iterations, "{program}");
        let saved = 1.0 - after.iteration_ns / before.iteration_ns;
        let promised =
            flawed.items[0].saving_ns.unwrap() as f64 / (before.end_ns - before.start_ns) as f64;
        assert!((promised / saved - 1.0).abs() < 0.15, "{program}: {promised} for {saved}");
    }
}

#[test]
fn a_large_cublas_product_gets_no_advice() {
    assert_eq!(advice(&checked("advice.cublas.1")).1, []);
}

#[test]
fn the_summary_shows_the_marked_line_first_and_the_bytes_that_were_sampled() {
    let summary = |name| {
        let (mut text, wide) = (Vec::new(), Output { width: 200, ..Output::default() });
        warplens_report::summary(&open(&checked(name)), &Filter::default(), wide, &mut text)
            .unwrap();
        String::from_utf8(text).unwrap()
    };
    for name in ["hotspots.cuda.1", "hotspots.triton.1", "hotspots.numba.1"] {
        let text = summary(name);
        let first = text.lines().skip_while(|line| !line.starts_with("Hot spots")).nth(2);
        assert!(first.unwrap().ends_with(" hot"), "{text}");
    }
    // A thousand launches read 512 MiB each.
    assert!(summary("sampling.beside-the-trace.1").contains("500 GiB"));
}

fn rows_of(archive: &str, name: &str, view: &str) -> Vec<Value> {
    let (profile, mut rows) = (recorded::open(archive, name), Vec::new());
    let view = View::named(view).unwrap();
    each_row(&profile, view, &Filter::default(), |row| rows.push(row)).unwrap();
    rows
}

fn advice_on(archive: &str, name: &str) -> Advice {
    advise(&recorded::open(archive, name), &Filter::default()).unwrap()
}

/// The sum of `idle_ns` in the rows that pass a test.
fn idle(rows: &[Value], test: impl Fn(&Value) -> bool) -> f64 {
    rows.iter().filter(|it| test(it)).map(|it| it["idle_ns"].as_f64().unwrap()).sum()
}

#[test]
fn the_autograd_threads_time_goes_to_the_line_of_backward() {
    let rows = rows_of("host", "training", "gaps");
    assert_eq!((&rows[0]["line"], &rows[0]["callee"]), (&24.into(), &"backward".into()));
    let unplaced = idle(&rows, |it| it["line"].is_null() && it["cause"] != "queued");
    assert!(unplaced < idle(&rows, |_| true) / 50.0, "{rows:#?}");
    assert!(rows.iter().any(|it| it["line"] == 23 && it["callee"] == "forward"), "{rows:#?}");
}

#[test]
fn a_line_that_frees_between_two_samples_gets_the_time_of_its_calls() {
    let rows = rows_of("ranker", "ranker", "gaps");
    let row = rows.iter().find(|it| it["line"] == 41 && it["cause"] == "cuda_call").unwrap();
    // The frees follow a wait, so the GPU is idle through all of them.
    let sql = "SELECT total(end_ns - start_ns) FROM api_calls WHERE name = 'cudaFree'";
    let profile = recorded::open("ranker", "ranker");
    let freeing: f64 = profile.sql().query_row(sql, [], |row| row.get(0)).unwrap();
    assert!((row["idle_ns"].as_f64().unwrap() / freeing - 1.0).abs() < 0.1, "{row}");
    assert_eq!(row["callee"], "cudaFree");
}

#[test]
fn advice_and_gaps_agree_on_the_hosts_time_in_calls() {
    let rows = rows_of("host", "training", "gaps");
    let in_calls = idle(&rows, |it| it["cause"] == "cuda_call") / idle(&rows, |_| true);
    let evidence = advice_on("host", "training").items[0].evidence.join(" ");
    let said = evidence.split_once("The host spent ").and_then(|it| it.1.split_once('%')).unwrap();
    let outside: f64 = said.0.parse().unwrap();
    assert!((outside + in_calls * 100.0 - 100.0).abs() < 5.0, "{in_calls}: {evidence}");
}

#[test]
fn the_plans_of_cudnn_are_not_blamed_on_torch_compile() {
    let item = &advice_on("host", "generating").items[0];
    assert_eq!(item.title, "The GPU waits while cuDNN plans");
    assert!(item.next_step.contains("enable_cudnn_sdp(False)"), "{item:?}");
}

#[test]
fn a_rank_that_waits_in_collectives_does_not_pass_for_a_busy_job() {
    let steady = advice_on("tutorials", "late").steady.unwrap();
    assert!(steady.busy_percent > 90.0 && steady.computing_percent.unwrap() < 5.0, "{steady:?}");
    assert!(steady.describe().contains("rank 0's GPU"), "{steady:?}");
}

#[test]
fn a_rank_that_waits_its_turn_on_a_shared_gpu_is_not_blamed_on_its_host() {
    let title = |archive, name| {
        let items = advice_on(archive, name).items;
        items.into_iter().find(|it| it.rule == Rule::LateRank).unwrap().title
    };
    for (archive, name, expected) in [
        ("turns", "on-time", "rank 1, which takes turns with rank 0 on one GPU"),
        ("turns", "changing", "the last rank, which changes as they take turns on one GPU"),
        ("tutorials", "late", "rank 1, whose host is held up in `write_log`"),
    ] {
        assert_eq!(title(archive, name), format!("Collectives wait for {expected}"));
    }
}

#[test]
fn removing_bank_conflicts_is_not_promised_to_beat_dram() {
    let advice = advice_on("tutorials", "tiles");
    let item = advice.items.iter().find(|it| it.rule == Rule::BankConflicts).unwrap();
    let kernels = rows_of("tutorials", "tiles", "kernels");
    let transpose = kernels.iter().find(|it| it["name"] == "transpose").unwrap();
    let left_ns = transpose["total_ns"].as_f64().unwrap() - item.saving_ns.unwrap() as f64;
    // It reads and writes 8192² floats, and an H200 moves 4,800 bytes a nanosecond.
    assert!(left_ns > 0.9 * 8192.0 * 8192.0 * 8.0 / 4800.0, "{left_ns}");
}

#[test]
fn gaps_are_not_blamed_on_the_code_behind_those_that_count_as_launching() {
    let items = advice_on("kernels", "quick-step").items;
    let [launching, gaps] = &items[..] else { panic!("{items:?}") };
    assert_eq!([launching.rule, gaps.rule], [Rule::LaunchBound, Rule::HostGaps]);
    let share = |sentence: &String| sentence.split_once('%')?.0.parse::<f64>().ok();
    let of_functions = gaps.evidence.iter().take_while(|it| !it.starts_with("In "));
    let blamed: f64 = of_functions.filter_map(share).sum();
    assert!(blamed > 0.0 && blamed <= gaps.saving_percent.unwrap(), "{gaps:?}");
}

#[test]
fn setting_a_sampler_up_is_not_taken_for_the_loading_of_kernels() {
    for name in ["quick-saxpy", "quick-shared"] {
        let rules: Vec<_> = advice_on("kernels", name).items.iter().map(|it| it.rule).collect();
        assert!(!rules.contains(&Rule::FirstUse), "{name}: {rules:?}");
    }
}
