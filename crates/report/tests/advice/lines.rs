//! Advice and the source view, from instruction counts.

use warplens_report::advice::{Rule, advise};
use warplens_report::{Filter, Format, Output, View, report};
use warplens_store::read::Counts;
use warplens_test_support::recorded;

use crate::kernels::counted;
use crate::program::{Program, US};
use crate::support::code::{code, global, local, ran, shared, stalled};

const WARPS: i64 = 1_000_000;
const ENTRY: (i64, &str) = (7, "LDC R1, c[0x0][0x28]");

/// A kernel whose first launch is counted, which makes it 16 times slower than the rest.
fn program(launches: usize, each: u64, body: Vec<(i64, &'static str, Counts)>) -> Program {
    let mut program = Program::default();
    program.launch("k", 16 * each).with(|kernel| kernel.perturbed = true);
    program.repeat(launches - 1, |program| _ = program.launch("k", each));
    program.codes.push(code("k", 1, [vec![(ENTRY.0, ENTRY.1, ran(WARPS, 32))], body].concat()));
    program
}

fn titles(program: &Program) -> Vec<(Rule, String)> {
    let items = program.advice().items.into_iter().filter(|it| it.rule != Rule::NeedsCounters);
    items.map(|item| (item.rule, item.title)).collect()
}

/// On an H200. `naive`, `tiled` and `padded` are three versions of a product and a transposition.
#[test]
fn real_counts_put_each_flaw_on_its_line_and_none_on_its_twin() {
    let strided = "loads 32 sectors a request, where 4 would do";
    let conflict = "has bank conflicts: 32 wavefronts a request, where 1 would do";
    for (name, expected) in [
        ("naive", &[("mm.cu:12", strided), ("mm.cu:18", "stores 32 sectors")][..]),
        ("tiled", &[("mm.cu:42", conflict)]),
        (
            "cuda-flawed",
            &[(":42", "local memory"), (":33", "of a warp's"), (":24", conflict), (":16", strided)],
        ),
        (
            "numba-flawed",
            &[(":63", "local memory"), (":52", "of a warp's"), (":45", conflict), (":37", strided)],
        ),
        ("triton-flawed", &[("triton_kernels.py:62", "local memory"), (":41", strided)]),
        ("padded", &[]),
        ("cuda-fixed", &[]),
        ("numba-fixed", &[]),
        ("triton-fixed", &[]),
    ] {
        let items = advise(&recorded::open("kernels", name), &Filter::default()).unwrap().items;
        let titles: Vec<_> =
            items.iter().filter(|it| it.rule != Rule::NeedsCounters).map(|it| &it.title).collect();
        assert_eq!(titles.len(), expected.len(), "{name}: {titles:?}");
        for (title, (line, flaw)) in titles.iter().zip(expected) {
            assert!(title.contains(line) && title.contains(flaw), "{name}: {title}");
        }
    }
}

#[test]
fn each_flaw_is_put_on_its_line() {
    let scattered = "mm.cu:12 loads 32 sectors a request, where 4 would do";
    for (body, rule, title) in [
        // The sound load on the same line does not water the figure down.
        (
            vec![(12, "LDG.E R2", global(WARPS, 32, 4)), (12, "LDG.E R3", global(WARPS, 1, 1))],
            Rule::Uncoalesced,
            scattered,
        ),
        (
            vec![(18, "@P0 STG.E", global(WARPS, 8, 4))],
            Rule::Uncoalesced,
            "mm.cu:18 stores 8 sectors a request, where 4 would do",
        ),
        (
            vec![(0, "", global(WARPS, 32, 4))],
            Rule::Uncoalesced,
            "The instruction at 0x10 touches 32 sectors a request, where 4 would do",
        ),
        (
            vec![(42, "LDS R5", shared(WARPS, 32))],
            Rule::BankConflicts,
            "mm.cu:42 has bank conflicts: 32 wavefronts a request, where 1 would do",
        ),
        (
            vec![(9, "LDL R5", local(1 << 23))],
            Rule::Spills,
            "mm.cu:9 moves 1.00 GiB through local memory in a launch",
        ),
        (
            vec![(5, "FFMA R5", ran(100 * WARPS, 1))],
            Rule::Divergence,
            "mm.cu:5 runs with 1 of a warp's 32 threads",
        ),
    ] {
        for launches in [1, 20] {
            let found = titles(&program(launches, 100 * US, body.clone()));
            assert_eq!(found, [(rule, format!("{title}, in k"))]);
        }
    }
}

#[test]
fn what_costs_little_is_no_flaw() {
    let scattered = (13, "STG.E", global(WARPS, 32, 4));
    for (each, body) in [
        (100 * US, vec![(12, "LDG.E.128", global(WARPS, 16, 16)), (13, "LDS", shared(WARPS, 1))]),
        (100 * US, vec![(12, "LDG.E", global(WARPS, 5, 4))]),
        // One value for the whole warp, and an instruction that CUPTI has no ideal for.
        (100 * US, vec![(12, "LDG.E", global(WARPS, 1, 4)), (13, "RED.E", global(WARPS, 4, 0))]),
        (100 * US, vec![(12, "FFMA", ran(2048 * WARPS, 32)), scattered.clone()]),
        // The kernel's own time shows that something else holds it up.
        (10_000 * US, vec![scattered]),
    ] {
        assert_eq!(titles(&program(20, each, body.clone())), [], "{body:?}");
    }
    let mut narrow = program(1, 100 * US, vec![(5, "FFMA", ran(100 * WARPS, 16))]);
    narrow.codes[0].instructions[0].counts = ran(WARPS, 16);
    assert_eq!(titles(&narrow), []);
}

#[test]
fn a_saving_never_comes_from_the_time_of_the_counted_launch() {
    let body = vec![(12, "LDG.E", global(WARPS, 32, 4))];
    let savings = |launches| {
        let items = program(launches, 100 * US, body.clone()).advice().items;
        Vec::from_iter(items.iter().map(|item| item.saving_ns))
    };
    assert_eq!(savings(1), [None]);
    // 28 of 32.5 cycles, in 20 launches of 100 µs.
    assert_eq!(savings(20), [Some(1_723_076)]);
}

#[test]
fn a_flaw_that_counters_found_gets_its_line_or_the_command_for_it() {
    let mut program = counted("k", |_| {}, "sectors=32e6");
    let before = program.advice().items.remove(0);
    assert_eq!(before.command.as_deref(), Some("warplens run --source -k k -- python train.py"));

    program.ask = Some(|plan| plan.source = true);
    program.launch("k", 16_000 * US).with(|kernel| kernel.perturbed = true);
    let body = vec![(12, "LDG.E", global(WARPS, 32, 4)), (14, "STG.E", global(WARPS, 16, 4))];
    program.codes.push(code("k", 21, body));
    let [after] = &program.advice().items[..] else { panic!("the two verdicts are one") };
    assert_eq!(after.title, "mm.cu:12 loads 32 sectors a request, where 4 would do, in k");
    assert_eq!(after.evidence[0], "mm.cu:14 stores 16 sectors a request, where 4 would do.");
    assert_eq!(after.command, None);
}

#[test]
fn the_page_fits_its_width_and_has_the_source_beside_the_code_where_there_is_room() {
    let body = vec![
        (12, "LDG.E R2, desc[UR4][R2.64+0x1000]", stalled(global(WARPS, 32, 4), "lg_throttle", 25)),
        (12, "FFMA R4, R2, R3, R4\u{1b}", stalled(ran(WARPS, 32), "long_scoreboard", 75)),
        (13, "@P0 BRA 0x10", ran(WARPS, 8)),
    ];
    let recording = program(2, 100 * US, body).save();
    let page = |format, width| {
        let (mut text, view) = (Vec::new(), View::named("source").unwrap());
        let output = Output { format, width, ..Output::default() };
        report(&[recording.path()], view, &Filter::default(), output, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    };
    for (width, load) in [
        (80, "0010 12 25.0% 25.0% global 32/4 LDG.E R2, desc[UR4][R2.64+0x1000]"),
        (
            160,
            "0010 12 25.0% 25.0% global 32/4 lg_throttle LDG.E R2, desc[UR4][R2.64+0x1000] \
             statement_12();",
        ),
    ] {
        let page = page(Format::Table, width);
        let lines = page.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
        assert!(lines.into_iter().any(|line| line == load), "{page}");
        assert!(page.lines().all(|line| line.chars().count() <= width), "{page}");
        assert!(page.contains("threads 8") && !page.contains('\u{1b}'), "{page}");
    }
    let rows: serde_json::Value = page(Format::Json, 80).parse().unwrap();
    let fields = ["line", "samples", "executed", "global_sectors", "global_sectors_ideal"];
    let expected = [12, 100, 2 * WARPS, 32 * WARPS, 4 * WARPS];
    assert_eq!(fields.map(|field| rows[0][field].as_i64().unwrap()), expected);
}

/// On an H200, with `--source` and `--metrics` in one run.
#[test]
fn real_samples_lie_on_the_instructions_that_were_counted_before() {
    let profile = recorded::open("kernels", "cuda-looped");
    let sql = "SELECT offset, metric FROM instructions WHERE name = 'gather'
        AND metric LIKE 'stall_%' ORDER BY value DESC LIMIT 1";
    let worst: (i64, String) = profile.sql().query_row(sql, [], |row| row.try_into()).unwrap();
    // The store, which waits for the strided load.
    assert_eq!(worst, (0x150, "stall_long_scoreboard".into()));
    let items = advise(&profile, &Filter::default()).unwrap().items;
    assert!(items.iter().any(|it| it.title.contains(":16 loads 32 sectors")));
}
