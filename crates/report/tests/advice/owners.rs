//! Time and memory by owner, in an invented model whose costs are known.

use std::ops::Range;

use serde_json::{Value, json};
use warplens_report::advice::Rule;
use warplens_report::diff::{Diff, DiffFormat};
use warplens_report::{Filter, Format, Output, View, each_row, summary};
use warplens_spool::owners::BlockEvent::{Allocate, Free, OutOfMemory};
use warplens_spool::owners::Phase::{self, Backward, Forward, Optimizer};
use warplens_store::Profile;

use crate::print;
use crate::program::{Program, US};
use crate::support::owners::{block, burst, owned, owner, product, site};
use crate::support::recorded;

const MIB: u64 = 1 << 20;
/// Kernel, operator, module, line and microseconds. The backward pass takes twice as long.
const LAYERS: [(&str, &str, &str, u32, u64); 10] = [
    ("nvjet_a", "aten::bmm", "blocks.0.attn", 10, 100),
    ("nvjet_m", "aten::mm", "blocks.0.mlp.up", 20, 300),
    ("nvjet_n", "aten::_softmax", "blocks.1.attn", 12, 500),
    ("nvjet_m", "aten::mm", "blocks.1.mlp.up", 20, 300),
    ("nvjet_a", "aten::bmm", "blocks.2.attn", 10, 100),
    ("nvjet_m", "aten::mm", "blocks.2.mlp.up", 20, 300),
    ("nvjet_a", "aten::bmm", "blocks.3.attn", 10, 100),
    ("nvjet_m", "aten::mm", "blocks.3.mlp.up", 20, 300),
    ("nvjet_h", "aten::mm", "head", 30, 800),
    ("nvjet_l", "aten::_log_softmax", "Llama", 31, 200),
];
const STEP: u32 = 100;

fn id(layer: usize, phase: Phase) -> u32 {
    1 + 2 * layer as u32 + u32::from(phase == Backward)
}

/// Every product does a million operations for each microsecond.
fn model() -> Program {
    let mut program = Program::default();
    for (layer, (_, operator, module, line, time)) in LAYERS.into_iter().enumerate() {
        for (phase, time) in [(Forward, time), (Backward, 2 * time)] {
            let id = id(layer, phase);
            let shapes = if module == "head" { "[[8,64],[64,131]]" } else { "[[8,64],[64,256]]" };
            let is_product = operator == "aten::mm";
            let owner =
                if is_product { product(id, id, shapes, time as f64 * 1e6) } else { owner(id, id) };
            program.records.extend([site(id, operator, module, phase, line), owner]);
        }
    }
    program.records.extend([site(STEP, "aten::add_", "", Optimizer, 40), owner(STEP, STEP)]);
    program
}

/// 10 ms on the GPU.
fn step(program: &mut Program, is_seen: bool) {
    let forward = LAYERS.iter().enumerate().map(|(at, it)| (it.0, it.4, id(at, Forward)));
    let backward = LAYERS.iter().enumerate().map(|(at, it)| (it.0, 2 * it.4, id(at, Backward)));
    for (kernel, time, owner) in forward.chain(backward.rev()).chain([("nvjet_s", 1000, STEP)]) {
        program.launch(kernel, time * US);
        program.records.extend(is_seen.then(|| owned(program.correlation, owner)));
    }
    program.synchronize();
}

fn training(steps: u32, seen: Range<u32>) -> Program {
    let mut program = model();
    for number in 0..steps {
        let start = program.now;
        step(&mut program, seen.contains(&number));
        program.records.extend(seen.contains(&number).then(|| burst(start, program.now)));
    }
    program
}

fn rows(program: &Program, view: &str, filter: &Filter, fields: &[&str]) -> Value {
    let all: Vec<Value> =
        serde_json::from_str(&print(program, view, Format::Json, filter)).unwrap();
    let rounded =
        |value: &Value| value.as_f64().map_or(value.clone(), |it| json!(it.round() as i64));
    all.iter().map(|row| Value::from_iter(fields.iter().map(|it| rounded(&row[it])))).collect()
}

fn modules(pattern: &str) -> Filter {
    Filter { modules: vec![pattern.parse().unwrap()], ..Filter::default() }
}

/// Iterations begin in the middle of a step, so four steps hold three.
#[test]
fn a_burst_gives_the_time_of_an_iteration_and_says_what_it_covers() {
    let fields = ["name", "iteration_ns", "percent", "gpu_ns", "covered_iterations", "iterations"];
    assert_eq!(
        rows(&training(40, 5..9), "phases", &Filter::default(), &fields),
        json!([
            ["backward", 6_000_000, 60, 18_000_000, 3, 40],
            ["forward", 3_000_000, 30, 9_000_000, 3, 40],
            ["optimizer", 1_000_000, 10, 3_000_000, 3, 40],
        ])
    );
}

#[test]
fn an_iteration_that_was_seen_in_part_does_not_tilt_the_shares() {
    let mut program = training(40, 5..9);
    program.records.extend((1..=10).map(|launch| owned(20 * 22 + launch, id(0, Forward))));
    let shares = rows(&program, "phases", &Filter::default(), &["percent", "covered_iterations"]);
    assert_eq!(shares, json!([[60, 3], [30, 3], [10, 3]]));
}

#[test]
fn iterations_known_only_from_ranges_count_if_there_are_no_others() {
    use crate::support::{launch, push, scope};
    for (seen, expected) in [(5..9, json!([60, 3])), (0..0, json!([100, 39]))] {
        let mut program = training(40, seen);
        program.records.extend([push(1, None, "aten::mm, op_id = 1", 0), scope(1, None)]);
        program.records.extend((1..=program.correlation).map(|call| launch(call, 1)));
        let shares =
            rows(&program, "operators", &Filter::default(), &["percent", "covered_iterations"]);
        assert_eq!(shares[0], expected);
    }
}

#[test]
fn with_no_loop_it_says_what_share_was_seen() {
    let mut program = training(1, 0..1);
    program.launch("nvjet_other", 30_000 * US);
    let fields = ["gpu_ns", "iteration_ns", "covered_percent"];
    assert_eq!(
        rows(&program, "phases", &Filter::default(), &fields)[0],
        json!([6_000_000, null, 25])
    );
    let page = print(&program, "phases", Format::Table, &Filter::default());
    assert!(page.contains("from the 25% of GPU time that was observed"), "{page}");
}

#[test]
fn modules_hold_their_children_and_operators_have_rates() {
    let (program, all) = (training(12, 0..12), &Filter::default());
    let by_module = rows(&program, "modules", all, &["name", "percent", "self_ns"]);
    assert_eq!(
        by_module.as_array().unwrap()[..3],
        [json!(["blocks", 60, 0]), json!(["blocks.1", 24, 0]), json!(["head", 24, 26_400_000])]
    );
    let fields = ["name", "percent", "calls", "flops_per_second", "input_shapes", "inputs_percent"];
    let by_operator = rows(&program, "operators", all, &fields);
    assert_eq!(by_operator[0], json!(["aten::mm", 60, 110, 1e12 as i64, [[8, 64], [64, 256]], 60]));
    assert_eq!(by_operator[1], json!(["aten::_softmax", 15, 22, null, null, null]));
    let by_line = rows(&program, "lines", all, &["name", "file", "forward_ns", "backward_ns"]);
    assert_eq!(by_line[0], json!(["train.py:20", "/src/train.py", 13_200_000, 26_400_000]));
}

#[test]
fn the_filter_takes_children_and_says_that_its_sums_are_not_the_runs() {
    let program = training(40, 5..9);
    let times = |pattern| rows(&program, "operators", &modules(pattern), &["name", "iteration_ns"]);
    assert_eq!(times("blocks.*.mlp"), json!([["aten::mm", 3_600_000]]));
    assert_eq!(times("regex:^head$"), json!([["aten::mm", 2_400_000]]));
    assert_eq!(times("blocks.1"), json!([["aten::_softmax", 1_500_000], ["aten::mm", 900_000]]));
    for view in ["kernels", "summary"] {
        let page = print(&program, view, Format::Table, &modules("head"));
        assert!(page.contains("only what was observed, which is 10% of GPU time"), "{page}");
    }
}

#[test]
fn the_summary_folds_like_modules_and_names_the_odd_one() {
    let page = print(&training(40, 5..9), "summary", Format::Table, &Filter::default());
    let expected = "
GPU time of an iteration: 10.0 ms, from 3 of 40 iterations
   Time  Share  Phase
6.00 ms  60.0%  backward
3.00 ms  30.0%  forward
1.00 ms  10.0%  optimizer

By module
   Time  Share  Forward  Backward  Module            Led by
3.60 ms  36.0%  1.20 ms   2.40 ms  blocks.*.mlp      aten::mm at train.py:20
2.40 ms  24.0%   800 µs   1.60 ms  blocks.*.attn     aten::_softmax at train.py:12
2.40 ms  24.0%   800 µs   1.60 ms  head              aten::mm at train.py:30
 600 µs   6.0%   200 µs    400 µs  Llama (own work)  aten::_log_softmax at train.py:31
blocks.1.attn stands apart: it takes 1.50 ms, against a median of 300 µs for the 3 like it.
";
    assert!(page.contains(expected), "{page}");
}

#[test]
fn lines_stand_in_where_the_model_is_one_module() {
    let mut program = Program::default();
    program.records.extend([site(1, "aten::mm", "Llama", Forward, 20), owner(1, 1)]);
    program.repeat(10, |program| {
        program.launch("nvjet_m", 1000 * US);
        program.records.push(owned(program.correlation, 1));
    });
    let page = print(&program, "summary", Format::Table, &Filter::default());
    assert!(page.contains("\nBy line\n") && page.contains("train.py:20"), "{page}");
    assert!(!page.contains("By module"), "{page}");
}

/// 64 MiB are from before the recording. The peak is 200 MiB, and memory runs out at 104.
fn allocating() -> Program {
    let mut program = training(1, 0..1);
    let mut allocated = 64;
    let mut add = |event, time, address, size: u64, layer: Option<usize>| {
        allocated = match event {
            Allocate => allocated + size,
            Free => allocated - size,
            OutOfMemory => allocated,
        };
        let owner = layer.map(|layer| id(layer, Forward));
        program.records.push(block(event, time * US, address, size * MIB, allocated * MIB, owner));
    };
    add(Allocate, 1, 1, 30, Some(8));
    add(Free, 2, 1, 30, None);
    for (address, size, layer) in [(1, 10, 0), (2, 100, 2), (3, 10, 4), (4, 10, 6), (5, 6, 2)] {
        add(Allocate, 10 * address, address, size, Some(layer));
    }
    add(Free, 60, 2, 100, None);
    add(Allocate, 70, 2, 4, Some(8));
    add(OutOfMemory, 80, 0, 900, Some(8));
    program
}

#[test]
fn the_holders_add_up_to_the_peak_and_to_what_was_held_when_memory_ran_out() {
    let (program, all) = (allocating(), &Filter::default());
    let fields = ["name", "operator", "line", "bytes", "blocks"];
    let (peak, failure) =
        (rows(&program, "peak", all, &fields), rows(&program, "oom", all, &fields));
    assert_eq!(peak[0], json!(["blocks.1.attn", "aten::_softmax", 12, 106 * MIB, 2]));
    assert_eq!(peak[1], json!(["(allocated before recording)", null, null, 64 * MIB, null]));
    let total = |rows: &Value| {
        rows.as_array().unwrap().iter().map(|it| it[3].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!([total(&peak), total(&failure)], [200 * MIB, 104 * MIB]);
    assert_eq!(rows(&program, "peak", &modules("blocks.0"), &["bytes"]), json!([[10 * MIB]]));

    let page = print(&program, "summary", Format::Table, all);
    for part in [
        "PyTorch's memory at its peak: 200 MiB allocated of 200 MiB reserved",
        "blocks.1.attn stands apart: it holds 106 MiB, against a median of 10.0 MiB for the 3 like it.",
        "Memory ran out at a request for 900 MiB by aten::mm in head at train.py:30.",
    ] {
        assert!(page.contains(part), "{page}");
    }
}

#[test]
fn a_block_that_may_have_been_freed_in_a_pause_has_no_holder() {
    let mut program = model();
    program.records.extend([
        block(Allocate, 10, 1, 5 * MIB, 5 * MIB, Some(1)),
        crate::support::switch(false, 20),
        crate::support::switch(true, 30),
        block(Allocate, 40, 2, 8 * MIB, 9 * MIB, Some(3)),
    ]);
    assert_eq!(
        rows(&program, "peak", &Filter::default(), &["module", "bytes"]),
        json!([["blocks.0.mlp.up", 8 * MIB], [null, MIB]])
    );
}

#[test]
fn launches_have_their_owners() {
    let (program, all) = (training(2, 1..2), &Filter::default());
    let launches =
        rows(&program, "launches", all, &["module", "operator", "phase", "input_shapes"]);
    assert_eq!(launches[8], json!([null, null, null, null]));
    assert_eq!(launches[29], json!(["head", "aten::mm", "forward", [[8, 64], [64, 131]]]));
    assert!(print(&program, "launches", Format::Table, all).contains(" blocks.1.attn"));
}

/// Each launch takes the host 20 µs, or 24 µs in a burst. The loop waits in every iteration.
fn host_paced(steps: u32, seen: Range<u32>, kernel: u64) -> Program {
    let mut program = model();
    for number in 0..steps {
        let (start, is_seen) = (program.now, seen.contains(&number));
        for (name, launches) in [("nvjet_first", 1), ("nvjet_m", 99)] {
            for _ in 0..launches {
                program.host(if is_seen { 20 * US } else { 16 * US }).launch(name, kernel);
                program.records.extend(is_seen.then(|| owned(program.correlation, STEP)));
            }
        }
        program.records.extend(is_seen.then(|| burst(start, program.now)));
    }
    program
}

#[test]
fn bursts_stay_out_of_the_iterations_time_where_enough_lie_outside() {
    let program = host_paced(100, 0..70, 10 * US);
    let advice = program.advice();
    let steady = advice.steady.unwrap();
    assert_eq!((steady.median_iteration_ns, steady.busy_percent.round()), (2e6, 50.0));
    let item = &advice.items[0];
    assert_eq!((item.rule, item.saving_percent.unwrap().round()), (Rule::LaunchBound, 50.0));
    assert!(!print(&program, "summary", Format::Table, &Filter::default()).contains("\nNote "));
}

#[test]
fn a_short_program_is_not_blamed_for_the_cost_of_its_burst() {
    let program = host_paced(30, 0..30, 19 * US);
    assert_eq!(program.rules(), []);
    let page = print(&program, "summary", Format::Table, &Filter::default());
    assert!(page.contains("\nNote     these times include naming operators"), "{page}");
    assert!(page.contains("`run --trace ") && !page.contains(",operators"), "{page}");
    assert_eq!(host_paced(30, 0..30, 5 * US).rules(), [Rule::LaunchBound]);
}

#[test]
fn a_wait_is_named_by_its_line_even_outside_bursts() {
    let mut program = model();
    program.records.extend([site(200, "aten::item", "", Phase::Other, 64), owner(200, 200)]);
    for number in 0..40 {
        let start = program.now;
        program.host(200 * US).launch("nvjet_m", 400 * US).read_scalar();
        if (5..9).contains(&number) {
            program.records.extend([owned(program.correlation, 200), burst(start, program.now)]);
        }
    }
    let item = &program.advice().items[0];
    assert_eq!(item.rule, Rule::Synchronization);
    assert_eq!(item.evidence.last().unwrap(), "The waits come from aten::item at train.py:64.");
}

#[test]
fn an_unaligned_product_is_named_with_its_size() {
    let mut program = model();
    program.repeat(10, |program| {
        program.launch("cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1", 5000 * US);
        program.records.push(owned(program.correlation, id(8, Forward)));
    });
    let item = &program.advice().items[0];
    assert_eq!(item.next_step, "Pad 131 to 136. The inputs are 8×64, 64×131.");
    assert_eq!(item.evidence[1], "That is from aten::mm in head at train.py:30.");
    assert_eq!(item.command, None);
}

fn compared(programs: [&Program; 2], filter: &Filter) -> Vec<String> {
    let [old, new] = programs.map(Program::save);
    let [old, new] = [&old, &new].map(|it| Profile::open(it.path()).unwrap());
    let mut text = Vec::new();
    let diff = Diff::of(&old, &new, filter, Some(5.0)).unwrap();
    diff.write(DiffFormat::Json, Output::default(), &mut text).unwrap();
    let rows: Vec<Value> = serde_json::from_slice(&text).unwrap();
    let changed = rows.iter().filter(|row| row["verdict"] != "same" && row["kind"] != "kernel");
    let words =
        |row: &Value| ["kind", "name", "verdict"].map(|it| row[it].as_str().unwrap()).join(" ");
    changed.map(words).collect()
}

#[test]
fn diff_names_what_changed_whatever_each_burst_saw() {
    let (old, mut new) = (training(40, 5..9), training(40, 10..30));
    assert_eq!(compared([&old, &new], &Filter::default()), [""; 0]);
    assert_eq!(compared([&old, &new], &modules("head")), ["total GPU time not-compared"]);
    for record in &mut new.records {
        if let warplens_spool::Record::Kernel(kernel) = record
            && [300 * US, 600 * US].contains(&kernel.execution.duration)
        {
            kernel.execution.duration /= 2;
        }
    }
    let changes = compared([&old, &new], &Filter::default());
    assert_eq!(changes[1..], ["module blocks.*.mlp.up faster", "operator aten::mm faster"]);
}

#[test]
fn a_burst_in_one_run_is_no_regression() {
    let (plain, seen) = (host_paced(30, 0..0, 10 * US), host_paced(30, 0..30, 10 * US));
    assert_eq!(compared([&plain, &seen], &Filter::default()), [""; 0]);
}

fn recorded_summary(name: &str) -> String {
    let (profile, mut text) = (recorded::open("owners", name), Vec::new());
    summary(&profile, &Filter::default(), Output::default(), &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn a_real_naive_attention_stands_out_in_time_and_in_memory() {
    let page = recorded_summary("train-memory");
    for part in [
        "blocks.1.attn stands apart: it takes",
        "blocks.1.attn stands apart: it holds",
        "at its peak: 6.94 GiB allocated",
        "Pad 32,003 to 32,008.",
    ] {
        assert!(page.contains(part), "{page}");
    }
    let (profile, mut held) = (recorded::open("owners", "train-memory"), 0);
    let add = |row: Value| held += row["bytes"].as_i64().unwrap();
    each_row(&profile, View::named("peak").unwrap(), &Filter::default(), add).unwrap();
    let peak = crate::support::rows(&profile, "SELECT max(allocated_bytes) FROM allocator_events");
    assert_eq!(peak, [held.to_string()]);
}

#[test]
fn a_real_graph_is_summed_up_by_its_modules() {
    let page = recorded_summary("models-graph");
    assert!(page.contains(" blocks.*.attention ") && !page.contains("By line"), "{page}");
}
