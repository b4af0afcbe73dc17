//! The time in which the agent held a thread is never the program's.

use serde_json::json;
use warplens_spool::Record;
use warplens_spool::record::Burst;
use warplens_test_support::*;

use super::{built, fields, json};

const MS: u64 = 1_000_000;

fn hold(start: u64, end: u64) -> Record<'static> {
    Record::Burst(Burst { detail: Burst::HOLD, start: START + start, end: Some(START + end) })
}

/// A kernel runs for 30 ms. The host computes until 100 ms, and its next launch is then held for
/// 600 ms. The launch of the first is held too, for most of that kernel's time.
fn held_twice() -> Recording {
    built(&[
        cuda(),
        switch(true, 0),
        name(1, "a"),
        name(2, "cudaLaunchKernel"),
        name(3, "cudaMemcpy"),
        call(2, 0, 26 * MS, 1),
        kernel(1, at(MS, 30 * MS, 1)),
        hold(MS, 25 * MS),
        call(2, 99 * MS, 602 * MS, 2),
        hold(100 * MS, 700 * MS),
        call(3, 200 * MS, 5 * MS, 3),
        kernel(1, at(701 * MS, 10 * MS, 2)),
        END,
    ])
}

#[test]
fn a_span_loses_the_idle_time_in_holds_and_no_more() {
    let recording = held_twice();
    assert_eq!(
        fields(recording.path(), "devices", "busy_ns span_ns"),
        json!([[40 * MS, 110 * MS]])
    );
    let gaps = json(recording.path(), "gaps");
    let idle = gaps.as_array().unwrap().iter().map(|row| row["idle_ns"].as_u64().unwrap());
    assert_eq!(idle.sum::<u64>(), 70 * MS);
}

#[test]
fn a_held_call_has_no_time_and_one_beside_it_keeps_its_own() {
    assert_eq!(
        fields(held_twice().path(), "api", "name total_ns perturbed"),
        json!([["cudaMemcpy", 5 * MS, 0], ["cudaLaunchKernel", null, 2]])
    );
}

#[test]
fn an_iteration_with_a_hold_in_it_is_not_timed() {
    let mut records = vec![cuda(), switch(true, 0), name(1, "a"), name(2, "b")];
    for step in 0..40 {
        let (start, id) = (step * MS + u64::from(step >= 20) * 600 * MS, 2 * step as u32 + 1);
        records.push(kernel(1, at(start, MS / 2, id)));
        records.push(kernel(2, at(start + MS / 2, MS / 4, id + 1)));
    }
    records.extend([hold(20 * MS, 620 * MS), END]);
    let summary = json(built(&records).path(), "summary");
    assert_eq!(summary["iteration_ns"].as_f64(), Some(MS as f64), "{summary}");
}

/// Alone, each launch of `consumer` waits for microseconds, and the program's work spans about 1 ms.
#[test]
fn a_real_kernel_that_waits_for_a_held_thread_keeps_its_own_time() {
    for name in ["waits-for-kernel", "waits-for-host", "hotspots"] {
        for (view, column) in [("kernels", "max_ns"), ("api", "max_ns"), ("devices", "span_ns")] {
            let rows = json(recorded::path("held", name), view);
            let times = rows.as_array().unwrap().iter().filter_map(|row| row[column].as_u64());
            assert!(times.max().is_some_and(|longest| longest < 2 * MS), "{name}: {rows}");
        }
    }
}
