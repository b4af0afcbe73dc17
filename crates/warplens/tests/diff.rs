//! `diff`, as a user runs it.

use std::process::{Command, Output, Stdio};

use proptest::prelude::*;
use serde_json::{Value, json};
use warplens_report::Filter;
use warplens_report::diff::Diff;
use warplens_spool::counters::{Counters, Method};
use warplens_spool::record::MemoryKind::{Device, Pageable};
use warplens_spool::record::{Loss, Process, Record};
use warplens_test_support::counters::{changed, metric, perturbed, result};
use warplens_test_support::*;

const US: u64 = 1000;

/// Each kernel has a name, a number of blocks, a number of launches and their microseconds.
fn launches<'a>(kernels: &[(&'a str, u32, u64, u64)]) -> Vec<Record<'a>> {
    let mut records = Vec::new();
    for (id, &(text, blocks, count, time)) in (1..).zip(kernels) {
        let launch = |index| kernel(id, at(index * 10_000 * US, time * US, 100));
        records.push(name(id, text));
        records
            .extend((0..count).map(|index| changed(launch(index), |it| it.grid = [blocks, 1, 1])));
    }
    records
}

fn saved(records: &[Record<'_>]) -> Recording {
    let recording = Recording::new();
    append(&mut recording.cuda_stream(1, records), &[END]);
    recording.build();
    recording
}

fn profile(kernels: &[(&str, u32, u64, u64)]) -> Recording {
    saved(&launches(kernels))
}

fn command(old: &Recording, new: &Recording, flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warplens"));
    command.arg("diff").args([old.path(), new.path()]).args(flags.split_whitespace());
    command.env_remove("COLUMNS");
    command
}

fn diff(old: &Recording, new: &Recording, flags: &str) -> (i32, String) {
    let Output { status, stdout, stderr } = command(old, new, flags).output().unwrap();
    let text = String::from_utf8([stdout, stderr].concat()).unwrap();
    let named = |text: String, (recording, name): (&Recording, _)| {
        text.replace(recording.path().to_str().unwrap(), name)
    };
    (status.code().unwrap(), [(old, "old.wlens"), (new, "new.wlens")].into_iter().fold(text, named))
}

fn fields(old: &Recording, new: &Recording, kind: &str, names: &str) -> Value {
    let output = command(old, new, "--format json").output().unwrap();
    let rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let pick = |row: &Value| names.split(' ').map(|name| row.get(name).unwrap().clone()).collect();
    rows.iter().filter(|row| row["kind"] == kind).map(pick).collect::<Vec<Value>>().into()
}

fn before_and_after() -> (Recording, Recording) {
    let (tile_32, tile_64) = ("_Z6matmulILi32EEvPf", "_Z6matmulILi64EEvPf");
    (
        profile(&[
            ("norm", 8, 50, 100),
            ("norm", 16, 50, 200),
            ("scan", 64, 50, 400),
            (tile_32, 9, 50, 900),
            ("gone", 1, 1, 7),
        ]),
        profile(&[
            ("norm", 8, 50, 100),
            ("norm", 16, 50, 240),
            ("scan", 32, 50, 300),
            (tile_64, 3, 50, 900),
            ("a|`@b", 1, 2, 9),
        ]),
    )
}

#[test]
fn kernels_are_matched_by_shape_and_then_by_name() {
    let (old, new) = before_and_after();
    let expected = json!([
        ["scan", "name", "faster", -25.0],
        ["norm", "shape", "slower", 20.0],
        ["a|`@b", null, "appeared", null],
        ["gone", null, "vanished", null],
        ["norm", "shape", "same", 0.0],
        ["matmul", "name", "same", 0.0],
    ]);
    assert_eq!(fields(&old, &new, "kernel", "name matched_by verdict change_percent"), expected);
    assert_eq!(fields(&old, &new, "total", "old new"), json!([[80_007_000.0, 77_018_000.0]]));
}

#[test]
fn the_pages_read_well() {
    let (old, new) = before_and_after();
    let pages = ["table", "markdown", "csv"]
        .map(|it| diff(&old, &new, &format!("--fail-over 5% --format {it}")).1);
    insta::assert_snapshot!(pages.join("\n"));
}

#[test]
fn the_gate_is_on_each_kernel_and_on_the_total() {
    let old = profile(&[("big", 1, 100, 1000), ("small", 1, 100, 10)]);
    for (kernels, flags, status) in [
        (&[("big", 1, 100, 1000), ("small", 1, 100, 10)][..], "--fail-over 0", 0),
        (&[("big", 1, 100, 1040), ("small", 1, 100, 10)], "--fail-over 5%", 0),
        (&[("big", 1, 100, 1040), ("small", 1, 100, 10)], "--fail-over 3%", 1),
        (&[("big", 1, 100, 900), ("small", 1, 100, 12)], "--fail-over 5%", 1),
        (&[("big", 1, 100, 900), ("small", 1, 100, 12)], "--fail-over 5% -k big", 0),
        (&[("big", 1, 100, 900), ("small", 1, 100, 12)], "", 0),
        (&[("big", 2, 100, 1200), ("small", 1, 100, 10)], "--fail-over 5%", 1),
        (&[("big", 4, 25, 3900), ("small", 1, 100, 10)], "--fail-over 5%", 0),
        (&[("big", 1, 120, 1000), ("small", 1, 100, 10)], "--fail-over 5%", 1),
        (&[("big", 1, 120, 1000), ("small", 1, 100, 10)], "--fail-over 5% --until 1", 0),
        (&[("big", 1, 100, 1000), ("extra", 1, 100, 200)], "--fail-over 5%", 1),
    ] {
        let (found, text) = diff(&old, &profile(kernels), flags);
        assert_eq!(found, status, "{flags}: {text}");
    }
}

#[test]
fn a_gate_that_cannot_judge_does_not_pass() {
    let (old, slow) = (profile(&[("k", 1, 9, 100)]), profile(&[("k", 1, 9, 200)]));
    let counted = saved(&[name(1, "k"), changed(perturbed(1, at(0, 9, 1)), |it| it.grid = [1; 3])]);
    for (new, flags, status, expected) in [
        (&profile(&[]), "--fail-over 5%", 2, "no times to judge"),
        (&counted, "--fail-over 5%", 2, "no times to judge"),
        (&Recording::new(), "--fail-over 5%", 2, "new.wlens"),
        (&slow, "--fail-over 5% -k j", 2, "no kernel matches"),
        (&slow, "--fail-over nan", 2, "give a percentage"),
        (&slow, "--since 2 --until 1", 2, "leaves no time"),
    ] {
        let (found, text) = diff(&old, new, flags);
        assert!(found == status && text.contains(expected), "{found}: {text}");
    }
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let unread =
        command(&old, &slow, "--fail-over 5%").stdout(writer).stderr(Stdio::null()).status();
    assert_eq!(unread.unwrap().code(), Some(1));
}

#[test]
fn the_total_and_the_verdict_say_what_was_not_judged() {
    let kernels = [("big", 1, 10, 300), ("small", 1, 10, 100)];
    let old = profile(&kernels);
    let mut records = launches(&kernels);
    for record in &mut records[1..=10] {
        *record = changed(record.clone(), |it| it.perturbed = true);
    }
    let crashed = profile(&[("big", 1, 1, 300)]);
    let db = rusqlite::Connection::open(crashed.path()).unwrap();
    db.execute_batch("UPDATE _run SET exit_status = 139").unwrap();
    let left_out = "Not judged: 1 kernel that counters perturbed throughout a run, with 3.00 ms \
        (75%) of the old run's timed work.";
    for (new, total, caveat, row) in [
        (
            saved(&records),
            "that was judged went from 1.00 ms",
            left_out,
            json!(["same", 1, 3_000_000, null]),
        ),
        (
            saved(&[transfer(Some(Pageable), Device, 64, at(0, 300 * US, 1))]),
            "300 µs: not compared.",
            "The new run is incomplete.",
            json!(["not-compared", 0, null, "new"]),
        ),
        (
            crashed,
            "300 µs: not compared.",
            "The new run is incomplete.",
            json!(["not-compared", 0, null, "new"]),
        ),
    ] {
        for (format, mentions) in [("table", 2), ("markdown", 2), ("csv", 1)] {
            let (status, text) = diff(&old, &new, &format!("--fail-over 5% --format {format}"));
            let text = text.replace('\n', " ");
            assert!(status == 2 && text.contains("No verdict."), "{text}");
            assert!(text.contains(total) || format == "csv", "{text}");
            assert_eq!(text.matches(caveat).count(), mentions, "{text}");
        }
        let names = "verdict unjudged_kernels old_unjudged_ns incomplete";
        assert_eq!(fields(&old, &new, "total", names)[0], row);
    }
}

/// A loop of one kernel. `step` gives the microseconds of the host and of the GPU in each iteration.
fn looping(iterations: u64, step: impl Fn(u64) -> (u64, u64)) -> Vec<Record<'static>> {
    let (mut records, mut now) = (vec![name(1, "gemm")], 0);
    for (host, gpu) in (0..iterations).map(step) {
        records.push(kernel(1, at(now + host * US, gpu * US, 1)));
        now += (host + gpu) * US;
    }
    records
}

fn verdict(old: &[Record<'_>], new: &[Record<'_>]) -> (i32, String) {
    let (status, text) = diff(&saved(old), &saved(new), "--fail-over 5%");
    (status, text.rsplit("\n\n").next().unwrap().trim().replace('\n', " "))
}

#[test]
fn stalls_that_recur_fail_and_hiccups_pass() {
    let steady = looping(100, |_| (0, 1000));
    let stalling = |every: u64, (host, gpu)| {
        looping(100, move |index| if index % every == 9 { (host, gpu) } else { (0, 1000) })
    };
    let (on_gpu, on_host) = ((0, 50_000), (49_000, 1000));
    for (new, status, expected) in [
        (stalling(50, on_gpu), 0, "Passed"),
        (stalling(33, on_gpu), 1, "Failed: total GPU time and 1 kernel are"),
        (stalling(20, on_gpu), 1, "Failed: an iteration, total GPU time and 1 kernel are"),
        (stalling(25, on_host), 0, "Passed"),
        (stalling(20, on_host), 1, "Failed: an iteration is"),
    ] {
        let (found, text) = verdict(&steady, &new);
        assert!(found == status && text.starts_with(expected), "{expected}: {text}");
    }
}

#[test]
fn an_iteration_is_allowed_the_hosts_noise_only_as_far_as_it_waits_for_the_host() {
    for (old, new, status) in [
        ((900, 100), (1050, 100), 0),
        ((900, 100), (1100, 100), 1),
        ((0, 1000), (40, 1000), 0),
        ((0, 1000), (80, 1000), 1),
    ] {
        assert_eq!(verdict(&looping(50, |_| old), &looping(50, |_| new)).0, status, "{new:?}");
    }
    assert_eq!(verdict(&looping(200, |_| (0, 1000)), &looping(20, |_| (500, 1000))).0, 1);
}

#[test]
fn a_change_in_an_iteration_that_its_kernels_do_not_explain_is_said_to_lie_beside_them() {
    let old = saved(&looping(50, |_| (100, 1000)));
    for (new, is_said) in [((600, 1000), true), ((100, 1500), false), ((105, 1000), false)] {
        let text = diff(&old, &saved(&looping(50, |_| new)), "").1.replace('\n', " ");
        let note =
            "computing kernels went from 1.00 ms to 1.00 ms, so its change lies in idle time";
        assert_eq!([text.contains(note), text.contains("lies in")], [is_said; 2], "{text}");
    }
}

#[test]
fn the_same_work_in_longer_iterations_is_another_loop() {
    let [old, new] =
        [(100, 1000), (25, 3900)].map(|(count, gpu)| saved(&looping(count, |_| (0, gpu))));
    assert_eq!(fields(&old, &new, "iteration", "verdict"), json!([]));
    assert!(diff(&old, &new, "").1.contains("the old run has 100 iterations"));
}

#[test]
fn a_few_more_launches_do_not_hide_that_all_of_them_are_slower() {
    let old = profile(&[("small", 8, 50, 100), ("large", 8, 50, 9000)]);
    let new = profile(&[("small", 8, 60, 120), ("large", 8, 50, 9000)]);
    for (old, new, verdict) in [(&old, &new, "slower"), (&new, &old, "faster")] {
        assert_eq!(fields(old, new, "kernel", "name verdict")[0], json!(["small", verdict]));
    }
}

#[test]
fn a_run_that_lacks_a_rank_or_left_work_unfinished_is_not_judged() {
    let job = |ranks: &[u32], last: &[Record<'_>]| {
        let recording = Recording::new();
        for &rank in ranks {
            let process = Process { rank: Some(rank), ..process(rank + 1) };
            let records = [&[cuda()], &looping(10, |_| (0, 1000))[..], last, &[END]].concat();
            recording.stream(process, &records);
        }
        recording.build();
        recording
    };
    let whole = job(&[0, 1, 2], &[]);
    assert_eq!(diff(&whole, &whole, "--fail-over 5%").0, 0);
    for (partial, reason) in [
        (job(&[0, 1], &[]), "no records of rank 2."),
        (job(&[0, 2], &[]), "no records of rank 1."),
        (
            job(&[0, 1, 2], &[Record::Lost { reason: Loss::Unfinished, count: 1 }]),
            "work-unfinished",
        ),
    ] {
        for (old, new) in [(&whole, &partial), (&partial, &whole)] {
            let (status, text) = diff(old, new, "--fail-over 5%");
            let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
            assert!(
                status == 2 && text.contains(reason) && text.contains(": not compared"),
                "{text}"
            );
        }
        assert_eq!(diff(&whole, &partial, "").0, 0);
    }
    assert_eq!(diff(&job(&[0], &[]), &job(&[1], &[]), "--fail-over 5%").0, 0);
}

#[test]
fn pageable_copies_are_allowed_the_hosts_noise() {
    let with_copy = |time| {
        let copy = transfer(Some(Pageable), Device, 1 << 25, at(0, time * US, 1));
        saved(&[launches(&[("k", 1, 9, 100)]), vec![copy]].concat())
    };
    let status = |time| diff(&with_copy(6000), &with_copy(time), "--fail-over 5%").0;
    assert_eq!([status(8000), status(20_000)], [0, 1]);
}

#[test]
fn copies_of_unlike_sizes_do_not_hide_added_work() {
    let with_copies = |count| {
        let copy = |(bytes, time)| transfer(Some(Device), Device, bytes, at(0, time * US, 1));
        let copies = [(4, 2), (1 << 32, 4000)].map(copy);
        saved(&[launches(&[("j", 1, 40, 1), ("k", 1, count, 100)]), copies.to_vec()].concat())
    };
    let status = |count| diff(&with_copies(40), &with_copies(count), "--fail-over 5%").0;
    assert_eq!([status(40), status(60)], [0, 1]);
}

#[test]
fn counters_that_depend_on_caches_are_compared_only_within_a_method() {
    let counted = |method, instructions, bytes| {
        let counters = Counters { method, ..result(&[1], &[Some(instructions), Some(bytes)]) };
        let metrics =
            [metric(1, "smsp__inst_executed.sum", ""), metric(2, "dram__bytes_read.sum", "byte")];
        saved(
            &[&metrics[..], &[name(1, "k"), perturbed(1, at(0, 9, 1)), Record::Counters(counters)]]
                .concat(),
        )
    };
    let old = counted(Method::Rotate, 1000.0, 1e6);
    for (new, verdicts) in [
        (counted(Method::Rotate, 1000.0, 1.03e6), json!([["same"], ["same"]])),
        (counted(Method::Rotate, 1030.0, 5e5), json!([["lower"], ["higher"]])),
        (counted(Method::Kernel, 1030.0, 3e6), json!([["not-compared"], ["higher"]])),
    ] {
        assert_eq!(fields(&old, &new, "counter", "verdict"), verdicts);
    }
}

/// After 50 ms of start-up, a loop that is captured for `millis`. Each kernel has a name, a number
/// of blocks and its microseconds, and the host then takes `idle` more.
fn captured(millis: u64, kernels: &[(&str, u32, u64)], idle: u64) -> Recording {
    let mut records = vec![name(99, "set_up"), kernel(99, at(0, 5000 * US, 1))];
    records.extend((1..).zip(kernels).map(|(id, it)| name(id, it.0)));
    let mut now = 50_000;
    for (id, &(_, blocks, time)) in (1..).zip(kernels).cycle() {
        if now + time > 50_000 + millis * 1000 {
            break;
        }
        records
            .push(changed(kernel(id, at(now * US, time * US, 1)), |it| it.grid = [blocks, 1, 1]));
        now += time + if id as usize == kernels.len() { idle } else { 0 };
    }
    saved(&records)
}

#[test]
fn runs_with_different_numbers_of_iterations_are_compared_per_iteration() {
    let step = [("a", 1, 600), ("b", 1, 300), ("c", 1, 100)];
    let added = [step[0], step[1], step[2], ("d", 1, 200)];
    let retuned = [step[0], step[1], ("c", 2, 130)];
    let run = |millis, kernels: &[_], idle| captured(millis, kernels, idle);
    for (old, new, total, gate) in [
        (run(60, &step, 0), run(60, &step, 200), ("same", 1e6), "Failed: an iteration is"),
        (run(60, &step, 200), run(60, &step, 0), ("same", 1e6), "Passed"),
        (run(40, &step, 0), run(200, &step, 0), ("same", 1e6), "Passed"),
        (
            run(200, &step, 999),
            run(170, &added, 799),
            ("slower", 1.2e6),
            "Failed: GPU time per iteration is",
        ),
        (run(200, &step, 0), run(100, &retuned, 0), ("slower", 1.03e6), "Failed: 1 kernel is"),
    ] {
        let expected = json!([["iteration", total.0, 1e6, total.1]]);
        assert_eq!(fields(&old, &new, "total", "metric verdict old new"), expected, "{gate}");
        let text = diff(&old, &new, "--fail-over 5%").1;
        assert!(text.contains(&format!("\n{gate}")) && !text.contains("\nsame "), "{text}");
        let picked = diff(&old, &new, "--fail-over 5% -k b");
        let headline = "GPU time per iteration went from 300 µs to 300 µs: +0.0%, within";
        assert!(picked.0 == 0 && picked.1.contains(headline), "{}", picked.1);
    }
    let text = diff(&run(60, &step, 0), &run(60, &step, 200), "").1;
    assert!(text.contains("Unchanged: 4 of 4 kernel shapes."), "{text}");
}

#[test]
fn a_window_that_holds_fewer_and_slower_iterations_is_the_same_loop() {
    let [old, new] =
        [("a", 1000), ("b", 1500)].map(|(name, time)| captured(99, &[(name, 1, time)], 0));
    let (status, text) = diff(&old, &new, "--fail-over 5% --until 1");
    let headline = "GPU time per iteration went from 1.00 ms to 1.50 ms: +50.0%, slower.";
    assert!(status == 1 && text.contains(headline), "{text}");

    let batched = captured(99, &[("a", 4, 3900)], 0);
    for (flags, status) in [("--since 50ms", 0), ("--until 1", 2)] {
        let (found, text) = diff(&old, &batched, &format!("--fail-over 5% {flags}"));
        assert_eq!(found, status, "{text}");
    }
}

#[test]
fn runs_of_different_lengths_with_no_loop_in_common_have_no_verdict() {
    let run = |times| profile(&["a", "b", "c", "d", "e"].map(|name| (name, 1, times, 100)));
    let step = [("a", 1, 600), ("b", 1, 300), ("c", 1, 100), ("d", 1, 200)];
    let unlike = (captured(200, &step[..3], 999), captured(100, &step, 799));
    for (old, new) in [(run(1), run(2)), (run(2), run(1)), unlike] {
        assert_eq!(fields(&old, &new, "total", "verdict"), json!([["not-compared"]]));
        let (status, text) = diff(&old, &new, "--fail-over 5%");
        assert!(status == 2 && text.contains("No verdict. The runs differ in length."), "{text}");
    }
}

#[test]
fn the_table_leaves_out_what_is_small_and_its_footer_counts_as_the_json_does() {
    let names: Vec<_> = (0..30).map(|index| format!("kernel_{index}")).collect();
    let run = |time, [large, small]: [u64; 2]| {
        let changing = names.iter().map(|name| (&**name, 1, 1, time));
        let recounted = [("large", 1, large, 900), ("small", 1, small, 2)];
        profile(&changing.chain(recounted).collect::<Vec<_>>())
    };
    let (old, new) = (run(300, [1, 1]), run(100, [2, 2]));
    let text = diff(&old, &new, "").1;
    let rows = |text: &str, verdict| text.lines().filter(|line| line.starts_with(verdict)).count();
    assert_eq!([rows(&text, "faster"), rows(&text, "same")], [19, 1], "{text}");
    assert!(text.contains("And 11 more") && text.contains("Unchanged: 2 of 32"), "{text}");
    assert_eq!(rows(&diff(&new, &old, "--fail-over 5%").1, "REGRESSED"), 30);
}

proptest! {
    #![proptest_config(seeded(12))]

    /// Launches vary by 10%, and one in each run stalls.
    #[test]
    fn noise_passes_and_a_fifth_more_fails(
        runs in prop::array::uniform2(prop::collection::vec(90 * US..110 * US, 60)),
        stalls in prop::array::uniform2(100 * US..5000 * US),
    ) {
        let run = |side: usize, percent: u64| {
            let times = runs[side].iter().map(|time| time * percent / 100).chain([stalls[side]]);
            let kernels = times.map(|time| kernel(1, at(0, time, 1)));
            let recording = Recording::new();
            recording.cuda_stream(1, &[name(1, "k")].into_iter().chain(kernels).chain([END]).collect::<Vec<_>>());
            (recording.build(), recording)
        };
        let regressions = |percent| {
            Diff::of(&run(0, 100).0, &run(1, percent).0, &Filter::default(), Some(5.0)).unwrap().regressions()
        };
        prop_assert!(regressions(100) == 0 && regressions(120) == 2);
    }
}

#[test]
fn a_lower_clock_is_said_to_explain_as_much_as_it_can() {
    let clocked = |time, clock, throttle| {
        let recording = Recording::new();
        append(&mut recording.cuda_stream(1, &launches(&[("gemm", 1, 50, time)])), &[END]);
        let working = (0..5).map(|turn| reading(turn * 100_000 * US, clock, throttle));
        // Long after the last kernel, an idle GPU has lowered its clock.
        let idle = (10..30).map(|turn| reading(turn * 100_000 * US, 345, 0));
        recording.build_with(&working.chain(idle).collect::<Vec<_>>());
        recording
    };
    let old = clocked(3000, 1980, 0);
    let words = |new| diff(&old, &new, "").1.split_whitespace().collect::<Vec<_>>().join(" ");
    let capped = words(clocked(4000, 1485, 4));
    let explained =
        "1,980 MHz, then 1,485 MHz, which can explain the change: it moves times by up to +33%.";
    assert!(
        capped.contains(explained) && capped.contains("new run was throttled by its power cap"),
        "{capped}"
    );
    assert!(words(clocked(6000, 1800, 0)).contains("which explains at most +10%."));
    assert!(!words(clocked(4000, 1975, 0)).contains("clock"));
}
