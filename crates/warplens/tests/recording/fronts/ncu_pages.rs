//! `warplens ncu`: tables, rule text, summaries and the source page, read as public scripts do.

use std::fs;

use warplens_test_support::code::{code, global, ran, stalled};
use warplens_test_support::counters::{hopper, perturbed};
use warplens_test_support::{Recording, at, name, process, recorded};

use super::{WARPS, columns};
use crate::test_env::TestEnv;

/// With a real recording of `--set full` as `p`.
fn with_naive_product() -> TestEnv {
    let test_env = TestEnv::new();
    fs::copy(recorded::path("cases", "matmul-naive-replayed"), test_env.path("p.wlens")).unwrap();
    test_env
}

/// The first line of values in a named table, which a blank line ends.
fn first_line(page: &str, table: &str) -> String {
    let title = format!("Table Name : {table}");
    let lines = page.lines().skip_while(|line| line.trim() != title);
    let line = lines.take_while(|line| !line.is_empty()).nth(4);
    line.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_metric_that_the_chip_lacks_is_unavailable_and_the_rest_are_given() {
    let lacked = "sm__inst_executed_pipe_fp32.avg.pct_of_peak_sustained_active";
    for (others, values) in [(WARPS, " warp, n/a 5"), ("launch__thread_count", " thread, n/a 160")]
    {
        let test_env = TestEnv::new();
        let line =
            format!("ncu --csv --page=raw --log-file=log --metrics={lacked},regex:^no,{others}");
        assert_eq!(test_env.front(&line, "launch('a', grid=5)").status, 0);
        let log = test_env.read("log");
        assert!(log.starts_with(&format!("==WARNING== {lacked} will be n/a: GH100 has")), "{log}");
        assert_eq!(columns(&log, &[lacked, others]), values);
    }
}

#[test]
fn a_section_or_list_that_warplens_lacks_is_left_out_and_the_rest_are_given() {
    let flags = format!("--set nvlink --section Nvlink --metrics breakdown:sm__throughput,{WARPS}");
    let ended = TestEnv::new().front(&format!("ncu --csv {flags}"), "launch('a', grid=5)");
    for lacked in ["--set nvlink", "--section Nvlink", "--metrics breakdown:sm__throughput"] {
        ended.says(&format!("==WARNING== {lacked} is left out: "));
    }
    assert_eq!(columns(&ended.stdout, &["Metric Name", "Metric Value"]), format!("{WARPS} 5"));
}

#[test]
fn importing_source_is_noted_only_where_there_is_no_source_page() {
    let test_env = with_naive_product();
    for (flags, is_noted) in [("yes", true), ("no", false), ("yes --page source", false)] {
        let said = test_env.line(&format!("ncu -i p --import-source {flags}")).stderr;
        assert_eq!(said.contains("--import-source has no effect without"), is_noted, "{said}");
    }
}

#[test]
fn a_blocks_allocation_includes_what_the_driver_keeps() {
    let tiled = recorded::path("cases", "matmul-tiled-replayed");
    let metric = "launch__shared_mem_per_block_allocated";
    let flags = ["ncu", "-i", tiled.to_str().unwrap(), "--csv", "--metrics", metric];
    let csv = TestEnv::new().warplens(&flags).stdout;
    assert_eq!(columns(&csv, &["Metric Value"]), "9,216, 5,120");
}

#[test]
fn the_full_set_has_a_kernels_tables_and_advice() {
    let page = with_naive_product().line("ncu -i p --set full -k matmul").stdout;
    insta::assert_snapshot!(page);
}

#[test]
fn bodies_have_the_tables_that_scripts_pick_out() {
    let test_env = with_naive_product();
    let page = test_env.line("ncu --import p.ncu-rep --print-details body").stdout;
    for (table, line) in [
        ("GPU Throughput", "Compute (SM) Throughput % 5.82"),
        ("Pipe Utilization (% of active cycles)", "LSU (loads, stores) % 6.00"),
        ("Global Memory", "Loads request 536,870,912"),
    ] {
        assert_eq!(first_line(&page, table), line);
    }
    assert!(first_line(&page, "Warp State (All Cycles)").starts_with("Stall LG Throttle (the"));
    assert!(!page.contains("Duration"), "{page}");
    let header =
        test_env.line("ncu -i p --set full --print-details header --apply-rules no").stdout;
    assert!(header.contains("Duration") && !header.contains("Table") && !header.contains("OPT"));

    let csv = test_env.line("ncu -i p --csv --print-details all --section WarpStateStats").stdout;
    let rows = columns(&csv, &["Body Item Label", "Metric Name", "Metric Value"]);
    assert!(rows.contains("Warp State (All Cycles) Stall Long Scoreboard 26.33,"), "{rows}");
}

#[test]
fn rules_are_rows_of_their_own_in_csv() {
    let csv = with_naive_product().line("ncu -i p --csv --set detailed -k matmul").stdout;
    let titles = ["Section Name", "Metric Name", "Rule Name", "Rule Type", "Estimated Speedup"];
    let rows = columns(&csv, &titles);
    assert!(rows.contains(", MemoryWorkloadAnalysis_Tables  uncoalesced OPT 87.50,"), "{rows}");
}

#[test]
fn the_hierarchical_roofline_has_each_levels_intensity() {
    let section = "--section SpeedOfLight_HierarchicalSingleRooflineChart";
    let csv = with_naive_product().line(&format!("ncu -i p --csv -k matmul {section}")).stdout;
    // 2 × 2048³ FLOP in 35.3 ms, over 33 sectors for each warp and step, 2.33 GB and 68.7 MB.
    let expected = "FP32 Achieved Work 486,549,968,099.30, FP32 Intensity at L1 0.06, \
        FP32 Intensity at L2 7.38, FP32 Intensity at DRAM 249.95, L1 Achieved Traffic";
    let rows = columns(&csv, &["Metric Name", "Metric Value"]);
    assert!(rows.starts_with(expected), "{rows}");
}

#[test]
fn a_summary_takes_like_launches_together() {
    let test_env = TestEnv::new();
    let body = "launch('a', 2, seconds=1e-6); launch('b', grid=2); launch('a', seconds=4e-6)";
    let line = "ncu -o p --csv --print-summary per-kernel --metrics gpu__time_duration.sum";
    let titles = ["Kernel Name", "Grid Size", "Invocations", "Minimum", "Maximum", "Average"];
    assert_eq!(
        columns(&test_env.front(line, body).stdout, &titles),
        "a (1, 1, 1) 3 1,000.00 4,000.00 2,000.00, b (2, 1, 1) 1 1,000.00 1,000.00 1,000.00"
    );
    for (how, start) in [
        ("per-kernel", "\n  a (1, 1, 1)x(32, 1, 1), Device 0, CC 9.0, Invocations 3\n    Section"),
        (
            "per-gpu",
            "\n  Device 0, CC 9.0\n    a (1, 1, 1)x(32, 1, 1), Invocations 3\n      Section",
        ),
    ] {
        let page = test_env.line(&format!("ncu -i p --print-summary {how}")).stdout;
        assert!(page.contains(start) && page.contains("us    1.00    4.00    2.00\n"), "{page}");
    }
}

#[test]
fn the_source_page_lists_instructions_lines_or_both() {
    let recording = Recording::new();
    recording.stream(process(1), &[hopper(), name(1, "k"), perturbed(1, at(0, 9, 1))]);
    let instructions = vec![
        (11, "S2R R0, SR_TID.X", stalled(ran(10, 32), "wait", 1)),
        (12, "LDG.E R1, [R2]", stalled(global(10, 32, 4), "long_scoreboard", 9)),
        (12, "FADD R1, R1, R1", stalled(ran(10, 8), "wait", 2)),
    ];
    recording.build_with_code([code("k", 1, instructions)]);
    let test_env = TestEnv::new();
    fs::copy(recording.path(), test_env.path("p.wlens")).unwrap();
    let page = |flags| test_env.line(&format!("ncu -i p --page source {flags}"));

    let csv = page("--csv").stdout;
    let (kernel, table) = csv.split_once('\n').unwrap();
    let titles =
        ["Address", "# Samples", "L2 Theoretical Sectors Global Excessive", "stall_long_sb"];
    assert_eq!(kernel, r#""Kernel Name","k""#);
    assert_eq!(columns(table, &titles), "0x0000 1 0 0, 0x0010 9 280 9, 0x0020 2 0 0");
    let lines = page("--csv --print-source cuda").stdout;
    let table =
        lines.strip_prefix("\"File Path\",\"/src/mm.cu\"\n\"Function Name\",\"k\"\n").unwrap();
    assert_eq!(
        columns(table, &["Line No", "Instructions Executed", "stall_wait"]),
        "11 10 1, 12 20 2"
    );
    insta::assert_snapshot!(page("--print-source cuda,sass").stdout);
    assert_eq!(page("-k other").says("No kernel here has a source page").stdout, "");
}

#[test]
fn imported_source_takes_only_the_launches_that_counters_can_spare() {
    let measured = "SELECT name, count(*) FROM counters JOIN kernels ON id = kernel_id
        WHERE metric LIKE 'sm__warps%' GROUP BY name";
    let counted = "SELECT DISTINCT name, kernel_id FROM instructions WHERE metric = 'executed'";
    let sampled = "SELECT name, sum(samples) FROM hotspots GROUP BY name";
    // `late` comes just after the launch that is sampled.
    let body = "work('once'); work('loop', 18); work('late'); work('loop', 2)";
    for (flags, rows, patched, has_gaps) in [
        (WARPS.to_owned(), "late 1, loop 18, once 1", "loop 18", true),
        (format!("{WARPS},dram__bytes_read.sum"), "late 1, loop 18, once 1", "loop 18", true),
        (format!("{WARPS} -c 3"), "loop 2, once 1", "loop 4", false),
        (format!("{WARPS} -c 19"), "loop 18, once 1", "loop 21", false),
    ] {
        let test_env = TestEnv::new().with("WARPLENS_NVDISASM", "/none");
        let ended =
            test_env.front(&format!("ncu -o p --import-source yes --metrics {flags}"), body);
        let found = [measured, counted, sampled].map(|sql| ended.rows(sql));
        assert_eq!(found, [rows, patched, "loop 8"], "{flags}: {}", ended.stderr);
        ended.says("once: counters took every launch");
        let page = test_env.line("ncu -i p --page source --csv");
        assert!(page.stdout.starts_with("\"Kernel Name\",\"loop"), "{}", page.stdout);
        assert_eq!(page.stderr.contains("two launches, which have no row"), has_gaps, "{flags}");
    }
}
