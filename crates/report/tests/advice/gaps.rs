//! Idle time by what the host was doing, in programs whose every moment is known.

use std::collections::BTreeSet;

use serde_json::Value;
use warplens_report::advice::{Rule, advise};
use warplens_report::{Filter, Format, Output, View, each_row, report};
use warplens_spool::host::State::{self, *};
use warplens_spool::record::Process;
use warplens_store::Profile;
use warplens_test_support::recorded;

use crate::print;
use crate::program::{Program, US};
use crate::support::host::{sample, stack, thread};
use crate::support::{self, Recording};

const MS: u64 = 1000 * US;
const DATALOADER: &str = "/venv/site-packages/torch/utils/data/dataloader.py";
const fn main_at(line: u32) -> (&'static str, &'static str, u32) {
    ("/home/me/train.py", "main", line)
}
const STACKS: [&[(&str, &str, u32)]; 8] = [
    &[main_at(86), (DATALOADER, "__next__", 7), ("/usr/lib/python3.12/queue.py", "Queue.get", 9)],
    &[main_at(94), ("/home/me/train.py", "tidy", 65)],
    &[main_at(90)],
    &[main_at(91), ("/venv/site-packages/torch/serialization.py", "save", 1)],
    &[main_at(92), ("/usr/lib/python3.12/logging/__init__.py", "Logger.info", 1)],
    &[
        main_at(88),
        ("/venv/site-packages/torch/_dynamo/convert_frame.py", "_compile", 1),
        ("/usr/lib/python3.12/logging/__init__.py", "Logger.debug", 1),
    ],
    &[main_at(86), (DATALOADER, "__next__", 7), ("/home/me/data.py", "augment", 3)],
    &[main_at(70), ("/home/me/train.py", "walk", 5), ("/home/me/train.py", "walk", 6)],
];
const LOADING: u32 = 1;
const TIDYING: u32 = 2;
const IN_MAIN: u32 = 3;

/// A loop of 20 steps, whose launching thread is 1 and whose helper is 2.
fn sampled(step: impl Fn(&mut Program, u32)) -> Program {
    let mut program = Program::default();
    program.records.extend([thread(1, 9), thread(2, 10)]);
    program.records.extend((1..).zip(STACKS).flat_map(|(id, calls)| stack(id, calls)));
    (0..20).for_each(|number| step(&mut program, number));
    program
}

fn spend(program: &mut Program, time: u64, state: State, stack: u32) {
    program.records.push(sample(1, program.now..program.now + time, state, Some(stack)));
    program.host(time);
}

/// A kernel of 1 ms, and a wait for it.
fn compute(program: &mut Program) {
    let start = program.now;
    program.launch("step", MS).synchronize();
    program.records.push(sample(1, start..program.now, CudaWait, Some(IN_MAIN)));
}

fn rows(program: &Program, view: &str) -> Vec<Value> {
    serde_json::from_str(&print(program, view, Format::Json, &Filter::default())).unwrap()
}

/// Each row of a millisecond or more.
fn gaps(program: &Program) -> Vec<String> {
    let row = |it: &Value| {
        let ms = it["idle_ns"].as_u64().unwrap() / MS;
        let text = format!("{} {} {} {ms}", it["cause"], it["function"], it["line"]);
        (ms > 0).then(|| text.replace('"', ""))
    };
    rows(program, "gaps").iter().filter_map(row).collect()
}

fn training() -> Program {
    sampled(|program, step| {
        program.records.push(sample(2, program.now..program.now + MS, Lock, Some(TIDYING)));
        spend(program, 10 * MS, Pipe, LOADING);
        compute(program);
        if step % 4 == 1 {
            spend(program, 8 * MS, Gc, TIDYING);
        }
    })
}

#[test]
fn the_loader_and_the_collector_are_named_apart() {
    let program = training();
    assert_eq!(gaps(&program), ["loader main 86 190", "gc tidy 65 40"]);
    let all = rows(&program, "gaps");
    let idle: u64 = all.iter().map(|it| it["idle_ns"].as_u64().unwrap()).sum();
    assert_eq!(
        idle + 20 * MS,
        all[0]["examined_ns"].as_u64().unwrap(),
        "every moment has one cause"
    );

    let item = &program.advice().items[0];
    assert_eq!((item.rule, &*item.title), (Rule::HostGaps, "The GPU waits for the data loader"));
    assert_eq!(
        item.evidence[..2],
        [
            "76% of each step on average: `DataLoader.__next__` waiting for workers, train.py:86 in `main`.",
            "16%: `tidy` collecting garbage, train.py:65."
        ]
    );
    let step = &item.next_step;
    assert!(step.contains("`num_workers`"), "{step}");
    assert!(step.contains("gc.freeze()") && !step.contains("if the run sampled"), "{step}");
}

#[test]
fn the_advice_fits_the_cause() {
    for (state, stack, row, rule, title) in [
        (File, 4, "checkpoint main 91", Rule::HostGaps, "while a checkpoint is saved"),
        (Pipe, 5, "logging main 92", Rule::HostGaps, "while the host logs"),
        (Running, 6, "compilation main 88", Rule::HostGaps, "while code is compiled"),
        (Running, 7, "loader augment 3", Rule::HostGaps, "for the data loader"),
        (Gc, 7, "gc augment 3", Rule::HostGaps, "for Python's garbage collector"),
        (Runnable, 1, "runnable main 86", Rule::HostGaps, "because the host has too few cores"),
        (Running, 2, "running tidy 65", Rule::HostGaps, "while `tidy` computes"),
        (MpiWait, 3, "mpi_wait main 90", Rule::MpiWait, "while the host waits in MPI"),
    ] {
        let program = sampled(|program, _| {
            spend(program, 10 * MS, state, stack);
            compute(program);
        });
        assert_eq!((gaps(&program), program.rules()), (vec![format!("{row} 190")], vec![rule]));
        assert_eq!(program.advice().items[0].title, format!("The GPU waits {title}"));
    }
}

#[test]
fn time_with_no_sample_is_unknown_whatever_other_threads_did() {
    let program = sampled(|program, _| {
        spend(program, 3 * MS, Running, TIDYING);
        program.records.push(sample(2, program.now..program.now + 7 * MS, Gc, Some(LOADING)));
        compute(program.host(7 * MS));
    });
    assert_eq!(gaps(&program), ["unknown null null 133", "running tidy 65 57"]);
    let item = &program.advice().items[0];
    assert_eq!(item.title, "The GPU waits while the host does other work");
    assert!(item.evidence[0].ends_with("unknown, with no sample of the thread."), "{item:?}");
}

#[test]
fn the_records_of_calls_outrank_samples() {
    let program = sampled(|program, _| {
        // The sample of the wait runs on for 0.5 ms after the call has returned.
        let start = program.now;
        program.launch("step", 10 * MS).synchronize().host(500 * US);
        program.records.push(sample(1, start..program.now, CudaWait, Some(IN_MAIN)));
        program.records.push(sample(1, program.now..program.now + 8 * MS, Running, Some(TIDYING)));
        program.call("cudaMalloc", 6 * MS).host(2 * MS);
    });
    assert_eq!(gaps(&program), ["cuda_call tidy 65 114", "running tidy 65 47"]);
}

#[test]
fn a_rank_that_waits_is_named_though_the_late_one_launches_first_on_their_gpu() {
    let recording = Recording::new();
    for (rank, state, delay) in [(0, MpiWait, MS), (1, Running, 0)] {
        let mut records = vec![support::cuda(), support::device(0, "GPU-0"), thread(1, 9)];
        records.extend([support::name(1, "cudaLaunchKernel"), support::name(2, "step")]);
        records.extend(stack(1, STACKS[1]));
        for step in 0..20 {
            let time = u64::from(step) * 12 * MS + delay;
            records.extend([
                support::call(1, time, 0, step + 1),
                support::kernel(2, support::at(time, MS, step + 1)),
                sample(1, time..time + 12 * MS, state, Some(1)),
            ]);
        }
        records.push(support::END);
        recording.stream(Process { rank: Some(rank), ..support::process(rank + 1) }, &records);
    }
    recording.build();
    let (profile, mut found) = (Profile::open(recording.path()).unwrap(), Vec::new());
    each_row(&profile, View::named("gaps").unwrap(), &Filter::default(), |it| {
        found.push(format!("{} {} {}", it["rank"], it["cause"], it["idle_ns"]));
    })
    .unwrap();
    found.sort();
    assert_eq!(found, [r#"0 "mpi_wait" 190000000"#, r#"1 "running" 190000000"#]);
    let items = advise(&profile, &Filter::default()).unwrap().items;
    let has = |rule| items.iter().any(|item| item.rule == rule);
    assert!(has(Rule::MpiWait) && has(Rule::HostGaps), "{items:?}");
}

#[test]
fn a_line_that_only_loads_data_gets_no_calls_of_its_neighbours() {
    let profile = recorded::open("loader", "slow");
    let (view, mut causes) = (View::named("gaps").unwrap(), BTreeSet::new());
    each_row(&profile, view, &Filter::default(), |it| {
        if it["function"] == "augment" && it["idle_ns"].as_u64().unwrap() > MS {
            causes.insert(it["cause"].as_str().unwrap().to_owned());
        }
    })
    .unwrap();
    assert_eq!(Vec::from_iter(causes), ["loader"]);
}

#[test]
fn bursts_are_not_blamed_for_the_time_in_a_loader() {
    let (paths, mut text) = ([recorded::path("loader", "slow")], Vec::new());
    let view = View::named("gaps").unwrap();
    report(&paths, view, &Filter::default(), Output::default(), &mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    // The whole run lies in a burst, and the GPU is idle for over a second.
    let blamed =
        text.split_once("explains about ").and_then(|it| it.1.split_once(" ms of the idle time"));
    assert!(blamed.is_some_and(|it| it.0.parse::<f64>().unwrap() < 25.0), "{text}");
}

#[test]
fn a_functions_line_is_where_its_own_time_went_and_not_where_it_called_another() {
    let (paths, mut text) = ([recorded::path("ranker", "ranker")], Vec::new());
    let output = Output { format: Format::Json, ..Output::default() };
    let filter =
        Filter { since: Some(std::time::Duration::from_millis(6430)), ..Filter::default() };
    report(&paths, View::named("host").unwrap(), &filter, output, &mut text).unwrap();
    let rows: Vec<Value> = serde_json::from_slice(&text).unwrap();
    assert_eq!(rows.iter().find(|it| it["function"] == "main").unwrap()["line"], 39);
}

#[test]
fn functions_have_their_own_self_and_total_time() {
    let mut program = training();
    spend(&mut program, 7 * MS, Running, 8);
    let row = |it: &Value| {
        let times = ["own_ns", "self_ns", "total_ns", "waiting_ns"];
        format!(
            "{} {} {:?}",
            it["function"],
            it["line"],
            times.map(|at| it[at].as_u64().unwrap() / MS)
        )
    };
    let found: Vec<_> = rows(&program, "host").iter().map(row).collect();
    let expected = [
        r#""main" 86 [220, 20, 267, 220]"#,
        r#""tidy" 65 [40, 40, 40, 0]"#,
        r#""walk" 6 [7, 7, 7, 0]"#,
        r#""Queue.get" 9 [0, 200, 200, 200]"#,
        r#""__next__" 7 [0, 0, 200, 200]"#,
    ];
    assert_eq!(found, expected);
}
