use std::time::Duration;

use warplens_report::Filter;
use warplens_report::advice::Rule;
use warplens_spool::Plan;
use warplens_spool::record::Record;

use crate::program::{Program, US};
use crate::support::{self, Recording, at, pop, push, switch};

type Iteration = fn(&mut Program, bool);

/// One iteration of each program, with its flaw or without.
const GALLERY: [(Rule, Iteration); 8] = [
    (Rule::LaunchBound, |program, flawed| {
        if flawed {
            program.repeat(50, |it| _ = it.host(10 * US).launch("add", 3 * US));
        } else {
            program.launch("fused", 150 * US);
        }
    }),
    (Rule::HostGaps, |program, flawed| {
        program.host(if flawed { 5000 * US } else { 0 }).launch("step", 1000 * US);
    }),
    (Rule::Synchronization, |program, flawed| {
        program
            .host(800 * US)
            .launch("step", 1000 * US)
            .repeat(flawed.into(), |it| _ = it.synchronize());
    }),
    (Rule::Synchronization, |program, flawed| {
        program
            .host(100 * US)
            .launch("step", 150 * US)
            .repeat(flawed.into(), |it| _ = it.read_scalar());
    }),
    (Rule::PageableCopies, |program, flawed| {
        program.upload(16 << 20, if flawed { 3000 * US } else { 300 * US }, !flawed);
        program.launch("step", 100 * US);
    }),
    (Rule::TinyCopies, |program, flawed| {
        let copies = if flawed { 128 } else { 1 };
        program.repeat(copies, |it| _ = it.upload((128 << 10) / copies as u64, 2 * US, true));
        program.launch("step", 50 * US);
    }),
    (Rule::AllocationInLoop, |program, flawed| {
        program.repeat(flawed.into(), |it| _ = it.call("cudaMalloc", 400 * US));
        program
            .launch("step", 100 * US)
            .repeat(flawed.into(), |it| _ = it.call("cudaFree", 500 * US));
    }),
    (Rule::FirstUse, |program, flawed| {
        if program.correlation == 30 {
            let loading = if flawed { 80_000 * US } else { 4 * US };
            program.call("cudaLaunchKernel", loading).kernel("rare", 10 * US);
        }
        program.launch("step", 100 * US);
    }),
];

#[test]
fn each_flaw_is_found_alone_and_its_estimate_is_near_what_the_fix_saves() {
    for (rule, iteration) in GALLERY {
        let [mut flawed, mut fixed] =
            [true, false].map(|flawed| Program::repeating(60, |it| iteration(it, flawed)));
        assert_eq!((flawed.rules(), fixed.rules()), (vec![rule], vec![]));
        let saved = (flawed.synchronize().now - fixed.synchronize().now) as f64;
        let estimate = flawed.advice().items[0].saving_ns.unwrap() as f64;
        assert!((0.9..1.4).contains(&(estimate / saved)), "{rule:?}: {estimate} for {saved}");
    }
}

fn training_step(program: &mut Program) {
    program.launch("embed", 50 * US);
    program.repeat(12, |layer| _ = layer.launch("attend", 200 * US).launch("project", 300 * US));
    program.launch("loss", 50 * US);
}

#[test]
fn an_iteration_is_a_step_and_not_a_layer_and_start_up_is_left_out() {
    let mut program = Program::default();
    program.host(2_000_000 * US).repeat(24, |it| _ = it.host(9000 * US).launch("fill", 5 * US));
    program.repeat(20, |it| _ = it.call("cudaMalloc", 900 * US).upload(1 << 26, 9000 * US, false));
    // The first step is slow, as it is when libraries start.
    program.launch("embed", 50 * US).host(400_000 * US);
    let start = program.now;
    program.repeat(10, training_step);
    let steady = program.advice().steady.unwrap();
    assert_eq!((steady.iterations, steady.launches, steady.iteration_ns), (10, 26, 6.1e6));
    assert_eq!((steady.start_ns as u64, steady.busy_percent), (start + 6 * US, 100.0));
    assert_eq!(program.rules(), []);
}

#[test]
fn a_frameworks_longer_pauses_are_launch_overhead_but_a_slow_loader_is_not() {
    for (pause, expected) in
        [(1500, &[Rule::LaunchBound][..]), (9000, &[Rule::HostGaps, Rule::LaunchBound])]
    {
        let program = Program::repeating(10, |program| {
            program.host(pause * US).launch("embed", 10 * US);
            program.repeat(200, |it| _ = it.host(30 * US).launch("add", 10 * US));
        });
        assert_eq!(program.rules(), expected);
    }
}

#[test]
fn shapes_that_vary_still_make_a_loop() {
    let program = Program::repeating(30, |program| {
        let blocks = 1000 + program.correlation;
        program.launch("attend", 90 * US).with(|it| it.grid[0] = blocks).launch("sample", 10 * US);
    });
    assert_eq!(program.advice().steady.map(|it| (it.iterations, it.iteration_ns)), Some((30, 1e5)));
}

#[test]
fn a_token_is_an_iteration_though_a_few_kernels_go_by_its_number() {
    let mut program = Program::default();
    for token in 0..40 {
        program.launch(["copy_by_4", "copy_by_1", "copy_by_2", "copy_by_1"][token % 4], 10 * US);
        program.launch(if token < 17 { "attend_short" } else { "attend_long" }, 10 * US);
        program.repeat(18, |it| _ = it.launch("add", 10 * US)).launch("sample", 50 * US);
    }
    let steady = program.advice().steady.unwrap();
    assert_eq!((steady.launches, steady.iteration_ns), (21, 2.5e5));
    assert!((39..=40).contains(&steady.iterations), "{steady:?}");
}

#[test]
fn a_long_run_of_one_kernel_is_not_cut_into_iterations() {
    let program = Program::repeating(10, |program| {
        program.launch("reset", 500 * US).repeat(142, |it| _ = it.launch("relax", 10 * US));
    });
    assert_eq!(program.advice().steady.map(|it| (it.iterations, it.launches)), Some((10, 143)));
}

#[test]
fn a_large_library_product_gets_no_advice_however_it_is_set_up() {
    for (name, times) in [("ampere_sgemm_128x64_nn", 1), ("nvjet_tst_256x128", 20)] {
        let mut program = Program::default();
        program.repeat(3, |it| {
            _ = it.call("cudaMalloc", 300 * US).host(90_000 * US).upload(
                1 << 28,
                50_000 * US,
                false,
            )
        });
        program.host(600_000 * US).call("cudaLaunchKernel", 200_000 * US).kernel(name, 20_000 * US);
        program.repeat(times, |it| _ = it.launch(name, 20_000 * US).synchronize()).read_scalar();
        assert_eq!(program.advice().items, [], "{name}");
    }
}

#[test]
fn a_gap_is_named_after_its_range_and_filters_narrow_it() {
    let program = Program::repeating(10, |program| {
        let (id, now) = (u64::from(program.correlation) * 2 + 1, program.now);
        program.records.extend([push(id, None, "step", now), push(id + 1, None, "load", now)]);
        program.host(9000 * US).launch("first", 100 * US).launch("last", 100 * US);
        program.records.extend([pop(id + 1, now + 9000 * US), pop(id, program.now)]);
    });
    let evidence = program.advice().items[0].evidence.join(" ");
    assert!(
        evidence.contains("after last and before first") && evidence.contains("\"load\""),
        "{evidence}"
    );
    let late = Filter { since: Some(Duration::from_millis(40)), ..Filter::default() };
    assert_eq!(
        program.advice_on(&late).steady.map(|it| (it.iterations, it.follows_start_up)),
        Some((6, false))
    );
}

#[test]
fn one_hiccup_says_nothing_but_one_long_stall_does() {
    for (pause, expected) in [(20_000 * US, vec![]), (900_000 * US, vec![Rule::HostGaps])] {
        let mut program = Program::repeating(10, training_step);
        program.synchronize().host(pause).repeat(10, training_step);
        assert_eq!(program.rules(), expected);
    }
}

#[test]
fn stalls_are_described_apart_from_the_usual_gaps() {
    for (pause, expected) in [
        (5000, "In 19 gaps of 4.90 ms on average,"),
        (900_000, "In 2 stalls of 900 ms on average (96% of the time in gaps) and 17 shorter gaps"),
    ] {
        let program = Program::repeating(20, |program| {
            let time = if [8, 14].contains(&program.correlation) { pause } else { 5000 };
            program.host(time * US).launch("step", 100 * US);
        });
        let evidence = &program.advice().items[0].evidence[0];
        assert!(evidence.starts_with(expected), "{evidence}");
    }
}

#[test]
fn time_that_was_not_recorded_or_was_disturbed_is_not_idle() {
    let mut paused = Program::default();
    paused.repeat(5, |program| {
        program.records.push(switch(true, program.now));
        program.repeat(4, training_step).synchronize();
        program.records.push(switch(false, program.now));
        program.host(1_000_000 * US);
    });
    assert_eq!((paused.rules(), paused.advice().steady.unwrap().iteration_ns), (vec![], 6.1e6));

    let counted = |it: &mut Program| {
        _ = it.host(5000 * US).launch("step", 100 * US).with(|it| it.perturbed = true)
    };
    let mut program = Program::repeating(20, counted);
    assert!(program.rules().is_empty() && program.advice().notes[0].starts_with("Counters"));
    program.repeat(20, |it| _ = it.launch("step", 100 * US));
    assert_eq!((program.rules(), program.advice().steady.unwrap().iterations), (vec![], 20));
}

#[test]
fn time_spent_paused_is_not_called_start_up() {
    for (wait, phrase) in [(10_000 * US, "of start-up"), (60_000_000 * US, "into the run")] {
        let mut program = Program::default();
        program.records.push(switch(true, wait));
        program.host(wait).repeat(8, training_step);
        let steady = program.advice().steady.unwrap().describe();
        assert!(steady.ends_with(phrase), "{steady}");
    }
}

#[test]
fn a_gpu_that_another_process_keeps_busy_is_not_idle() {
    let program = Program::repeating(10, |it| _ = it.host(5000 * US).launch("step", 100 * US));
    let recording: Recording = program.save();
    let other =
        [support::name(1, "nvjet"), support::kernel(1, at(0, program.now, 1)), support::END];
    recording.cuda_stream(2, &other);
    let advice = warplens_report::advice::advise(&recording.build(), &Filter::default()).unwrap();
    assert!(advice.items.iter().all(|item| item.rule != Rule::HostGaps), "{advice:?}");
}

#[test]
fn a_trace_with_no_calls_or_with_losses_says_why_it_has_no_advice() {
    let slow = || Program::repeating(10, |it| _ = it.host(5000 * US).launch("step", 10 * US));
    let (mut bare, mut lossy) = (slow(), slow());
    bare.records.retain(|record| !matches!(record, Record::ApiCall(_)));
    lossy.records.push(Record::Finding(warplens_causes::RECORDS_DROPPED.finding()));
    for (program, reason) in [(bare, "needs API calls"), (lossy, "Lost records")] {
        let advice = program.advice();
        assert!(advice.items.is_empty() && advice.notes[0].contains(reason), "{advice:?}");
    }
}

#[test]
fn a_run_too_long_to_hold_is_estimated_from_its_beginning() {
    let program = Program::repeating(300_000, |it| _ = it.host(6 * US).launch("add", 3 * US));
    let advice = program.advice();
    let saving = advice.items[0].saving_ns.unwrap() as f64 / (300_000 * 7 * US) as f64;
    assert!((saving - 1.0).abs() < 0.001 && advice.notes[0].contains("up to 2.50 s"), "{advice:?}");
}

#[test]
fn the_idle_time_after_waits_is_as_measured_though_the_saving_is_less() {
    let program = Program::repeating(11, |program| {
        program.host(5000 * US).launch("nvjet", 1000 * US).synchronize();
    });
    let item = program.advice().items.remove(1);
    assert_eq!((item.rule, item.saving_ns.unwrap() / 100_000), (Rule::Synchronization, 100));
    assert!(item.evidence[0].ends_with("nothing queued for 50.0 ms."), "{item:?}");
}

#[test]
fn only_a_pytorch_program_hears_of_pytorch() {
    for (_, iteration) in GALLERY {
        let items = Program::repeating(60, |it| iteration(it, true)).advice().items;
        assert!(items.iter().all(|item| !item.next_step.contains("orch")), "{items:?}");
    }
}

#[test]
fn gaps_that_our_own_flags_may_have_made_are_not_the_programs() {
    let flags: [fn(&mut Plan); 2] = [|plan| plan.arguments = true, |plan| plan.stacks = true];
    for (pause, expected) in [(30, &[][..]), (900, &[]), (9000, &[Rule::HostGaps])] {
        let mut program =
            Program::repeating(200, |it| _ = it.host(pause * US).launch("add", 5 * US));
        assert_eq!(program.rules().len(), 1);
        for ask in flags {
            program.ask = Some(ask);
            let notes = program.advice().notes;
            assert_eq!(
                (&*program.rules(), notes.len()),
                (expected, 1 - expected.len()),
                "{notes:?}"
            );
        }
    }
}

#[test]
fn calls_that_load_a_library_are_not_allocations_in_a_loop() {
    const LAYERS: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
    let is_advised = |usual: u64| {
        let mut program = Program::repeating(0, |_| ());
        for (index, layer) in LAYERS.into_iter().enumerate() {
            let time = if index % 4 == 1 { 500_000 * US } else { usual };
            program.call("cudaFree", time).launch(layer, 100 * US).synchronize();
        }
        program.rules().contains(&Rule::AllocationInLoop)
    };
    assert!(!is_advised(500 * US) && is_advised(100_000 * US));
}

#[test]
fn under_a_sampler_only_a_long_stall_is_the_programs() {
    let gap: fn(&mut Program, u64) = |it, time| _ = it.host(time).launch("step", 100 * US);
    let load: fn(&mut Program, u64) =
        |it, time| _ = it.call("cudaLaunchKernel", time).kernel("rare", 10 * US);
    for (rule, stall) in [(Rule::HostGaps, gap), (Rule::FirstUse, load)] {
        for (milliseconds, expected) in [(1500, vec![]), (5000, vec![rule])] {
            let mut program = Program::repeating(60, |it| {
                if it.correlation == 30 {
                    stall(it, milliseconds * 1000 * US);
                }
                it.launch("step", 100 * US);
            });
            assert_eq!(program.rules(), [rule]);
            program.ask = Some(|plan| plan.hotspots = true);
            assert_eq!(program.rules(), expected);
        }
    }
}

#[test]
fn gaps_before_one_kernel_are_in_one_place_whatever_its_shape() {
    let program = Program::repeating(30, |program| {
        let blocks = 1000 + program.correlation;
        program.host(9000 * US).launch("tick", 90 * US).with(|it| it.grid[0] = blocks);
    });
    let evidence = program.advice().items[0].evidence.join(" ");
    assert!(
        evidence.contains("100% of the time in gaps is between launches of tick"),
        "{evidence}"
    );
}
