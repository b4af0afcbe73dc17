//! `import`, other commands on traces, and our own exports read back.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use warplens_store::Profile;
use warplens_test_support::rows;

const TORCH: &str = include_str!("../../import/tests/traces/torch.json");
const EARLY: &str = include_str!("../../import/tests/traces/early.json");
const NSYS: &str = include_str!("../../import/tests/traces/nsys.sql");

/// Holds `0.json` and `1.json`, which are a job's ranks, `early.json` and `nsys.sqlite`.
struct Traces(TempDir);

impl Traces {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let first = TORCH.replace(r#""rank": 1"#, r#""rank": 0"#).replace("811", "700");
        for (name, text) in [("0.json", &*first), ("1.json", TORCH), ("early.json", EARLY)] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let export = rusqlite::Connection::open(folder.path().join("nsys.sqlite")).unwrap();
        export.execute_batch(&format!("BEGIN; {NSYS} COMMIT")).unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        Self(folder)
    }

    /// The status, and standard output followed by standard error. No temporary file may be left.
    fn run(&self, line: &str) -> (i32, String) {
        let (mut command, scratch) =
            (Command::new(env!("CARGO_BIN_EXE_warplens")), self.0.path().join("tmp"));
        command.args(line.split(' ').map(|word| word.replace('~', " "))).current_dir(&self.0);
        let output = command.env("TMPDIR", &scratch).output().unwrap();
        assert_eq!(fs::read_dir(scratch).unwrap().count(), 0);
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }

    fn says(&self, line: &str) -> String {
        let (status, text) = self.run(line);
        assert_eq!(status, 0, "{line}: {text}");
        text
    }

    fn rows(&self, profile: &str, sql: &str) -> Vec<String> {
        rows(&Profile::open(self.0.path().join(profile)).unwrap(), sql)
    }
}

#[test]
fn the_ranks_of_a_job_become_one_profile_that_says_where_it_came_from() {
    let traces = Traces::new();
    for command in ["import", "merge"] {
        traces.says(&format!("{command} 1.json 0.json -o {command}"));
        let sql = "SELECT rank, pid, device, count(*) FROM kernels GROUP BY 1";
        assert_eq!(traces.rows(command, sql), ["0|700|0|6", "1|811|1|6"]);
    }
    let summary = traces.says("report import");
    assert!(
        summary.contains("Source   imported: written by torch.profiler, from 0.json and 1 more"),
        "{summary}"
    );
    assert!(traces.run("import 0.json -o import").1.contains("pass -f"));
    assert!(traces.run("import 0.json -fo 0.json").1.contains("is one of the inputs"));
}

#[test]
fn reading_commands_take_a_trace_under_its_own_name() {
    let traces = Traces::new();
    assert!(traces.says("report 1.json").starts_with("Profile  1.json\n"));
    assert!(traces.says("report 0.json 1.json").contains("ranks 0-1, 12 kernel launches"));
    assert!(
        traces.says("query nsys.sqlite SELECT~sum(end_ns-start_ns)~FROM~kernels").contains("240")
    );
    fs::write(traces.0.path().join("slow.json"), TORCH.replace(r#""dur": 21,"#, r#""dur": 42,"#))
        .unwrap();
    let compared = traces.says("diff 1.json slow.json");
    assert!(compared.contains("slow.json") && compared.contains("gemm"), "{compared}");
    assert!(traces.run("export 1.json --to chrome -fo 1.json").1.contains("1.json"));
    assert_eq!(fs::read_to_string(traces.0.path().join("1.json")).unwrap(), TORCH);

    fs::write(traces.0.path().join("cut.json"), &TORCH[..TORCH.len() - 900]).unwrap();
    assert!(
        traces
            .says("report cut.json")
            .contains("incomplete: a part of its trace could not be read")
    );
    fs::write(traces.0.path().join("r.nsys-rep"), "report").unwrap();
    let (status, text) = traces.run("report r.nsys-rep");
    assert!(status == 1 && text.contains("nsys export --type sqlite"), "{text}");
}

#[test]
fn a_folder_stands_for_the_profiles_and_traces_in_it() {
    let traces = Traces::new();
    let path = |name: &str| traces.0.path().join(name);
    fs::create_dir(path("job")).unwrap();
    let (status, text) = traces.run("report job");
    assert!(status == 1 && text.contains("job is a folder with no profile or trace"), "{text}");
    for rank in [0, 1] {
        let name = format!("job/host_{rank}.pt.trace.json");
        fs::copy(path(&format!("{rank}.json")), path(&name)).unwrap();
    }
    fs::write(path("job/config.json"), r#"{"layers": 12}"#).unwrap();
    fs::write(path("job/log.txt"), "done").unwrap();
    for _ in 0..2 {
        traces.says("import job -fo job/all.wlens");
        let sql = "SELECT rank, count(*) FROM kernels GROUP BY 1";
        assert_eq!(traces.rows("job/all.wlens", sql), ["0|6", "1|6"]);
        assert!(traces.says("report job").contains("ranks 0-1, 12 kernel launches"));
    }
    assert!(
        traces
            .says("query job SELECT~count(*)~AS~n~FROM~kernels --format csv")
            .starts_with("n\n12\n")
    );
    assert!(traces.says("diff job job").starts_with("Old  job\nNew  job\n"));
    traces.says("export job --to chrome -o out.json");
    assert!(traces.run("merge job -fo job/host_0.pt.trace.json").1.contains("one of the inputs"));
    assert!(traces.run("diff . job").1.contains("the files in . are not the ranks of one job"));
}

#[test]
fn ranks_that_disagree_on_the_size_of_their_job_are_reported_apart() {
    let traces = Traces::new();
    let larger = TORCH.replace(r#""world_size": "#, r#""world_size": 1"#);
    fs::write(traces.0.path().join("1.json"), larger).unwrap();
    let text = traces.says("report 0.json 1.json --view ranks");
    let reason = "0.json is of a job of 2 ranks, and 1.json of one of 12";
    assert!(text.starts_with("0.json\n") && text.contains(reason), "{text}");
}

#[test]
fn notes_say_what_a_trace_does_not_tell() {
    let traces = Traces::new();
    let text = traces.says("report early.json --view ranks");
    assert!(text.starts_with("The imported trace does not say which rank"), "{text}");

    fs::write(traces.0.path().join("all.json"), EARLY.replace("all_reduce", "all_to_all")).unwrap();
    let text = traces.says("report all.json --view collectives").replace('\n', " ");
    assert!(text.contains("does not say how many ranks took part"), "{text}");
    assert!(!text.contains("bandwidth"), "{text}");
}

#[test]
fn the_occupancy_view_has_shared_memory_that_a_trace_gives_only_as_a_sum() {
    let traces = Traces::new();
    assert!(traces.says("report 0.json --view occupancy -k gemm").contains("4.00 KiB"));
}

#[test]
fn a_grid_with_one_unknown_axis_is_exported_as_unknown() {
    let traces = Traces::new();
    let odd = TORCH.replace("[264, 1, 1]", "[264, 4294967295, 1]");
    assert_ne!(odd, TORCH);
    fs::write(traces.0.path().join("odd.json"), odd).unwrap();
    traces.says("export odd.json --to chrome -o out.json");
}

#[test]
fn a_trace_without_a_monotonic_clock_adds_no_uncertainty_to_a_recording_of_its_host() {
    let traces = Traces::new();
    fs::write(traces.0.path().join("same.json"), TORCH.replace("node7", "demo")).unwrap();
    let demo = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/demo/recording.wlens");
    fs::copy(demo, traces.0.path().join("demo")).unwrap();
    let text = traces.says("merge demo same.json -o both");
    assert!(text.contains("one host, so the uncertainty is 1.0µs"), "{text}");
}

#[test]
fn a_narrow_table_of_collectives_keeps_the_bandwidth_that_is_known() {
    let traces = Traces::new();
    let mut command = Command::new(env!("CARGO_BIN_EXE_warplens"));
    command.args(["report", "early.json", "--view", "collectives"]).current_dir(&traces.0);
    let text = String::from_utf8(command.env("COLUMNS", "72").output().unwrap().stdout).unwrap();
    assert!(text.contains("444 MB/s") && !text.contains("Bus"), "{text}");
}

#[test]
fn nsys_stats_reads_the_tables_that_nsys_exported_and_leaves_them_alone() {
    let traces = Traces::new();
    let before = fs::read(traces.0.path().join("nsys.sqlite")).unwrap();
    let text = traces.says("nsys stats -q --force-export -r gpukernsum:base -f csv nsys.sqlite");
    let rows = text.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>());
    let totals: Vec<_> = rows.map(|row| [row[1], row[2], row[8]].join(" ")).collect();
    assert_eq!(totals, ["150 2 saxpy", "90 1 ncclDevKernel_SendRecv"]);
    assert_eq!(traces.run("nsys export -f true nsys.sqlite").0, 1);
    assert_eq!(fs::read(traces.0.path().join("nsys.sqlite")).unwrap(), before);
}

#[test]
fn every_view_and_export_copes_with_what_a_trace_lacks() {
    let traces = Traces::new();
    traces.says("import early.json nsys.sqlite -o both");
    for view in warplens_report::VIEWS {
        traces.says(&format!("report both --view {}", view.name));
    }
    for format in ["perfetto", "chrome", "nsys-sqlite", "parquet", "html"] {
        traces.says(&format!("export both --to {format} -o {format}"));
    }
    traces.says("diff early.json both");
}

#[test]
fn a_chrome_export_comes_back_as_it_was() {
    let traces = Traces::new();
    traces.says("import 0.json 1.json -o job");
    traces.says("import nsys.sqlite -o nsys");
    let demo = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/demo/recording.wlens");
    fs::copy(demo, traces.0.path().join("demo")).unwrap();
    for profile in ["job", "nsys", "demo"] {
        traces.says(&format!("export {profile} --to chrome -fo out.json.gz"));
        traces.says("import out.json.gz -fo back");
        for sql in [
            "SELECT command, start_unix_ns, wall_ns, exit_status FROM run",
            "SELECT pid, host, rank, job_size, command FROM processes",
            "SELECT uuid, name, chip, sm_count, memory_bytes FROM devices",
            "SELECT k.pid, device, context, stream, k.name, demangled, mangled, k.start_ns, k.end_ns,
                 grid_x, block_x, registers, static_shared, dynamic_shared, shared_bytes, correlation,
                 graph, graph_node, perturbed, iif(graph, NULL, r.name)
             FROM kernels k LEFT JOIN ranges r ON r.id = range_id WHERE NOT perturbed",
            "SELECT pid, kind, direction, source_kind, bytes, start_ns, end_ns FROM memory_ops
             WHERE kind IN ('copy', 'memset')",
            "SELECT pid, tid, name, start_ns, end_ns, correlation, result FROM api_calls",
            "SELECT pid, kind, context, stream, event, start_ns, end_ns, correlation FROM synchronizations",
            "SELECT pid, tid, domain, name, kind, start_ns, end_ns FROM ranges",
            "SELECT operator, outer_operator, module, module_type, phase, file, line, function,
                 input_shapes, input_types, starts_call, flops FROM operators",
            "SELECT op, bytes, rank_count, communicator, peer FROM collectives",
        ] {
            let [mut original, mut back] = [profile, "back"].map(|it| traces.rows(it, sql));
            original.sort();
            back.sort();
            assert_eq!(back, original, "{profile}: {sql}");
        }
    }
}

#[test]
fn a_wait_for_an_event_keeps_the_call_that_recorded_it() {
    let traces = Traces::new();
    let wait = r#""name": "Stream Wait Event", "pid": 1, "tid": 7, "ts": 1231, "dur": 4, "args": {
        "wait_on_stream": 20, "wait_on_cuda_event_record_corr_id": 8, "wait_on_cuda_event_id": 3, "#;
    let plain = r#""name": "Stream Sync", "pid": 1, "tid": 7, "ts": 1231, "dur": 4, "args": {"#;
    for rank in ["0.json", "1.json"].map(|name| traces.0.path().join(name)) {
        fs::write(&rank, fs::read_to_string(&rank).unwrap().replace(plain, wait)).unwrap();
    }
    traces.says("export 0.json 1.json --to chrome -o out.json");
    let exported = fs::read_to_string(traces.0.path().join("out.json")).unwrap();
    for call in [8, 8 + (1_i64 << 36)] {
        let link = format!(r#""wait_on_stream":20,"wait_on_cuda_event_record_corr_id":{call},"#);
        assert_eq!(exported.matches(&link).count(), 1, "{link}");
    }
    let sql =
        "SELECT count(*) FROM synchronizations WHERE event_stream = 20 AND event_correlation = 8";
    traces.says("import out.json -o back");
    assert_eq!(traces.rows("back", sql), ["2"]);
}
