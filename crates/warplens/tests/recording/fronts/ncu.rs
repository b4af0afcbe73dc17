//! `warplens ncu`: methods, pages and files.

use std::{env, fs};

use super::{WARPS, columns};
use crate::test_env::{TestEnv, python};

/// The stand-in reads these in three passes.
const SEVERAL_PASSES: &str = "dram__bytes_read.sum,lts__t_sector_hit_rate.pct";
pub const RECORDING: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../store/tests/fixtures/format-1-counters.wlens");
const METHODS: &str = "SELECT method, caches, count(*) FROM counter_results GROUP BY 1, 2";

#[test]
fn a_kernel_that_runs_once_gets_a_whole_result_and_no_file_is_left() {
    let test_env = TestEnv::new();
    let ended = test_env.front("ncu -k once", "launch('other'); launch('once', grid=3)");
    let text = ended.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "==PROF== Connected to process",
        "==PROF== Profiling \"once\" - 0: 0%....50%....100% - 3 passes ==PROF== Disconnected",
        "once (3, 1, 1)x(32, 1, 1), Context 1, Stream 0, Device 0, CC 9.0 Section: GPU Speed Of Light",
        "Duration us 1 ",
        "Grid Size 3 ",
    ] {
        assert!(text.contains(part), "no {part:?} in {ended:#?}");
    }
    assert!(!text.contains("other"), "{text}");
    assert_eq!(fs::read_dir(test_env.path("")).unwrap().count(), 2);
}

#[test]
fn every_launch_is_measured_and_the_caches_are_labelled_truly() {
    for (options, methods, warns) in [
        (format!("--metrics {WARPS}"), "single cold 20", false),
        (format!("--metrics {SEVERAL_PASSES}"), "kernel warm 20", true),
        (format!("--metrics {SEVERAL_PASSES} --cache-control none"), "kernel warm 20", false),
        (
            format!("--metrics {SEVERAL_PASSES} --replay-mode application"),
            "application cold 20",
            false,
        ),
    ] {
        let ended = TestEnv::new()
            .front(&format!("ncu -o p {options}"), "launch('a', 20); print(clears())");
        assert!(ended.stdout.starts_with(if methods.contains("cold") { "20\n" } else { "0\n" }));
        assert_eq!(ended.expect(0, "a 20", "").rows(METHODS), methods);
        assert_eq!(ended.stderr.contains("Caches were not emptied"), warns, "{options}");
        assert!(ended.stdout.ends_with("p.wlens\n"), "{}", ended.stdout);
    }
}

#[test]
fn with_no_room_to_empty_the_cache_the_values_are_labelled_warm() {
    let ended = TestEnv::new()
        .front(&format!("ncu -o p --metrics {WARPS}"), "set_memory(0, 80 << 30); launch('a')");
    assert_eq!(ended.expect(0, "a 1", "caches-not-emptied").rows(METHODS), "single warm 1");
}

#[test]
fn the_host_memory_that_libraries_map_does_not_rule_replay_out() {
    let line = format!("ncu -o p --cache-control none --metrics {SEVERAL_PASSES}");
    let test_env = TestEnv::new();
    crate::arguments::build_blas(&test_env, "libcublas.so.13");
    let body = "import ctypes; cuda.cuInit(0); ctypes.CDLL('./libcublas.so.13').pin_workspace(); launch('a')";
    assert_eq!(test_env.front(&line, body).expect(0, "a 1", "").rows(METHODS), "kernel warm 1");
}

#[test]
fn where_replay_is_not_safe_it_rotates_says_why_and_copies_no_value() {
    for (hazard, reason) in [
        ("share_memory()", "cuIpcOpenMemHandle"),
        (
            "cuda.cuInit(0); cuda.cuMemAllocAsync(ctypes.byref(ctypes.c_uint64()), 8, None)",
            "stream-ordered memory",
        ),
        ("cuda.cuInit(0); cuda.cuMemCreate()", "memory that it maps itself"),
        ("map_host_memory()", "pinned host memory"),
        ("set_memory(1 << 30, 80 << 30)", "79.0 GiB"),
    ] {
        let line = format!("ncu -o p --csv --page raw --metrics {SEVERAL_PASSES}");
        let ended = TestEnv::new().front(
            &line,
            &format!("import ctypes; {hazard}; launch('a', 30); assert runs('a') == 30"),
        );
        ended.expect(0, "a 30", "replay-not-safe").says(reason);
        let results: usize = ended.rows("SELECT count(*) FROM counter_results").parse().unwrap();
        assert!((2..=10).contains(&results), "{results}");
        assert_eq!(ended.rows(METHODS), format!("rotate cold {results}"));
        assert_eq!(
            columns(&ended.stdout, &["dram__bytes_read.sum"]),
            format!("byte{}", ", 256".repeat(results))
        );
    }
}

#[test]
fn a_whole_graph_does_not_take_the_shape_of_its_first_kernel() {
    let body = "
        with capture() as graph:
            launch('a', grid=3); cuda.standin_capture_host_call(0); launch('b', grid=5)
        for _ in range(2): cuda.cuGraphLaunch(graph, None)";
    let [registers, occupancy] =
        ["launch__registers_per_thread", "sm__maximum_warps_per_active_cycle_pct"];
    let line = format!("ncu --csv --page raw --metrics {WARPS},{registers},{occupancy}");
    let titles = ["Kernel Name", "Grid Size", "Block Size", registers, occupancy, WARPS];
    let row = columns(&TestEnv::new().front(&line, body).stdout, &titles);
    assert!(row.ends_with(", graph n/a n/a n/a n/a 8"), "{row}");
}

#[test]
fn the_log_has_everything_and_the_header_follows_the_status_lines() {
    let test_env = TestEnv::new().with("JOB", "7");
    let line = "ncu --csv --log-file=%q{JOB}.log --clock-control base --metrics \
        sm__warps_launched,regex:^dram,launch__grid_size";
    let ended = test_env.front(line, "launch('a', grid=5)");
    assert_eq!((&*ended.stdout, &*ended.stderr), ("", ""));
    let log = test_env.read("7.log");
    assert!(log.starts_with("==WARNING== --clock-control has no effect"), "{log}");
    let mut lines = log.lines().skip_while(|line| !line.starts_with("==PROF== Disconnected"));
    assert!(lines.nth(1).unwrap().starts_with(r#""ID","Process ID","Process Name","#));
    assert_eq!(
        columns(&log, &["Metric Name", "Metric Unit", "Metric Value"]),
        "dram__bytes_read.sum byte 1,280, launch__grid_size  5, sm__warps_launched.sum warp 5"
    );
}

#[test]
fn an_import_shows_what_the_run_asked_for_under_the_name_that_a_script_expects() {
    let test_env = TestEnv::new();
    let options = format!("--csv --section Occupancy --metrics {WARPS},launch__block_size");
    let live = test_env.front(&format!("ncu -o p --page details {options}"), "launch('a', grid=5)");
    let imported = test_env.line("ncu -i p.ncu-rep --csv").stdout;
    assert!(
        live.stdout.ends_with(&imported) && imported.contains("Theoretical Occupancy"),
        "{imported}"
    );
    let narrowed = test_env
        .line(&format!("ncu -i p.wlens --csv --page raw --metrics {WARPS},absent__metric.sum"));
    narrowed.says("holds no metric absent__metric.sum");
    assert!(narrowed.stdout.contains(&format!("\"CC\",\"absent__metric.sum\",\"{WARPS}\"\n")));
    assert_eq!(columns(&narrowed.stdout, &["absent__metric.sum", WARPS]), " warp, n/a 5");
    test_env.line("ncu -i p --log-file p.wlens").says("is a profile");
}

#[test]
fn the_pages_of_a_real_recording() {
    let test_env = TestEnv::new();
    fs::copy(RECORDING, test_env.path("p.wlens")).unwrap();
    let pages = [
        "ncu -i p -k saxpy --set basic",
        "ncu -i p --csv --page raw --metrics gpu__time_duration.sum,dram__bytes_read,device__attribute_display_name",
        "ncu -i p --csv -s 2 --section SpeedOfLight --print-metric-name name",
        "nvprof -i p",
        "nvprof -i p --csv",
        "nvprof -i p -m achieved_occupancy,dram_read_bytes,tex_cache_hit_rate,ipc -e warps_launched --kernels sax",
        "nvprof -i p -m dram_utilization,l2_tex_hit_rate --csv",
        "nvprof -i p -m inst_executed,l2_tex_hit_rate --csv --print-gpu-trace",
        "nvprof -i p --print-gpu-trace",
        "nvprof -i p --print-gpu-trace --csv",
        "nvprof -i p --print-api-trace -u ms",
    ];
    let page = |line| {
        let ended = test_env.line(line);
        let text = ended.stderr + &ended.stdout;
        let shown = if line.contains("-trace") { 6 } else { usize::MAX };
        format!("$ {line}\n{}\n", text.lines().take(shown).collect::<Vec<_>>().join("\n"))
    };
    insta::assert_snapshot!(pages.map(page).join("\n"));
}

#[test]
#[ignore = "needs perfdigest, which scripts/test-vendor installs"]
fn perfdigest_reads_the_right_counts_and_sums() {
    let vendor = env::var("WARPLENS_TEST_VENDOR").expect("scripts/test-vendor sets it");
    let test_env = TestEnv::new().with("PYTHONPATH", &format!("{vendor}/perfdigest"));
    fs::copy(RECORDING, test_env.path("p.wlens")).unwrap();
    let program = "
from perfdigest.adapters.nsight.csv_reader import load_units, raw_metrics
units = load_units('p.csv')
total = lambda name: sum(raw_metrics('p.csv', unit.index, name)[name] for unit in units)
print(len(units), round(sum(unit.duration_us for unit in units) * 1000), end=' ')
print(*map(round, [total('dram__bytes_read.sum'), total('sm__warps_launched.sum')]), end=' ')
print(round(sum(unit.metrics['grid_size'] for unit in units)), end='')";
    let ended = test_env.line("ncu -i p --csv --log-file p.csv");
    let read = test_env.ended(test_env.command(python()).args(["-c", program]).output().unwrap());
    let sum = |metric| {
        format!("(SELECT CAST(sum(value) AS INT) FROM counters WHERE metric = '{metric}')")
    };
    let sums = ["gpu__time_duration.sum", "dram__bytes_read.sum", WARPS].map(sum).join(", ");
    let sql = format!(
        "SELECT count(*), {sums}, sum(grid_x) FROM counter_results JOIN kernels ON id = kernel_id"
    );
    assert_eq!(read.stdout, ended.rows(&sql), "{}", read.stderr);
}

#[test]
#[ignore = "needs NVIDIA's wheels, which scripts/test-vendor installs"]
fn a_named_chip_is_queried_with_no_gpu() {
    let vendor = env::var("WARPLENS_TEST_VENDOR").expect("scripts/test-vendor sets it");
    let test_env = TestEnv::new();
    fs::remove_dir_all(test_env.path("lib")).unwrap();
    let query = format!(
        "ncu --query-metrics --csv --chips gh100 --cupti {vendor}/cupti-13.0.85/nvidia/cu13"
    );
    let bases =
        columns(&test_env.line(&query).stdout, &["Metric Name", "Metric Type", "Metric Unit"]);
    assert!(bases.contains(", dram__bytes_read Counter byte, "));
    let suffixes = test_env
        .line(&format!("{query} --query-metrics-mode suffix --metrics lts__t_sector_hit_rate"));
    let suffixes =
        columns(&suffixes.stdout, &["Metric Name"]).replace("lts__t_sector_hit_rate", "");
    assert_eq!(suffixes, ".max_rate, .pct, .ratio");
}
