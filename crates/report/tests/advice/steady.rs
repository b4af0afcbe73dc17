//! The loop of real programs, and of generated ones of the kinds that mislead.

use serde_json::Value;
use warplens_report::steady::{Loop, Loops, SteadyState};
use warplens_report::{Filter, Format, Output, View, advice, report};
use warplens_spool::record::MemoryKind::{Device, Pageable};
use warplens_spool::record::Record;
use warplens_store::Profile;
use warplens_store::read::Selection;

use crate::support::{self, END, Recording, append, at, in_graph, recorded};

const US: u64 = 1000;
const MS: f64 = 1e6;

/// One stream, on which each kernel follows the last.
#[derive(Default)]
struct Stream {
    records: Vec<Record<'static>>,
    names: Vec<&'static str>,
    now: u64,
    correlation: u32,
}

impl Stream {
    fn repeat(&mut self, times: usize, body: impl Fn(&mut Self)) -> &mut Self {
        for _ in 0..times {
            body(self);
        }
        self
    }

    fn idle(&mut self, time: u64) -> &mut Self {
        self.now += time;
        self
    }

    fn kernel(&mut self, name: &'static str, time: u64, node: Option<u64>) -> &mut Self {
        if !self.names.contains(&name) {
            self.records.push(support::name(self.names.len() as u32, name));
            self.names.push(name);
        }
        let id = self.names.iter().position(|&known| known == name).unwrap() as u32;
        let alone = at(self.now, time, self.correlation);
        self.records.push(support::kernel(id, node.map_or(alone, |node| in_graph(node, alone))));
        self.idle(time)
    }

    fn launch(&mut self, name: &'static str, time: u64) -> &mut Self {
        self.correlation += 1;
        self.kernel(name, time, None)
    }

    fn graph(&mut self, name: &'static str, nodes: u64, time: u64) {
        self.correlation += 1;
        for node in 0..nodes {
            self.kernel(name, time, Some(node));
        }
    }

    /// Reads a result, which takes no time here.
    fn wait(&mut self) {
        self.correlation += 1;
        let execution = at(self.now, 0, self.correlation);
        self.records.push(support::transfer(Some(Device), Pageable, 4, execution));
    }

    /// 1 ms.
    fn forward(&mut self) -> &mut Self {
        self.launch("embed", 20 * US);
        self.repeat(12, |it| _ = it.launch("attend", 30 * US).launch("project", 50 * US));
        self.launch("head", 20 * US)
    }

    /// 4 ms.
    fn training_step(&mut self) {
        self.forward()
            .repeat(12, |it| _ = it.launch("project'", 140 * US).launch("attend'", 100 * US));
        self.launch("update", 120 * US);
    }

    fn found(&self) -> Option<Loop> {
        let recording = Recording::new();
        let mut writer = recording.cuda_stream(1, &[]);
        for records in self.records.chunks(10_000).chain([&[END][..]]) {
            append(&mut writer, records);
        }
        let (profile, all) = (recording.build(), Filter::default());
        Loops::find(&Selection::new(&profile, &all).unwrap()).unwrap().busiest().cloned()
    }

    /// The iterations, their launches and their median time in microseconds.
    fn figures(&self) -> Option<(i64, i64, i64)> {
        let found = self.found()?;
        let times = found.times();
        Some((found.count, found.launches, times[times.len() / 2] / US as i64))
    }
}

fn steady(profile: &Profile) -> Option<SteadyState> {
    advice::advise(profile, &Filter::default()).unwrap().steady
}

#[test]
fn real_programs_get_the_iterations_that_they_timed_themselves() {
    for (name, iterations, median_ms) in [
        ("train-fast", 31..=32, 37.0),
        ("train-slow-loader", 31..=32, 82.0),
        ("train-unpadded", 31..=32, 35.0),
        ("train-padded", 31..=32, 23.4),
        ("train-compile-cold", 31..=32, 80.0),
        ("generate-eager", 141..=144, 5.8),
        ("generate-graph", 141..=144, 2.0),
        ("two-ranks-nccl", 19..=20, 25.6),
        // The host works on the grid after every fifth launch.
        ("managed", 9..=10, 76.0),
    ] {
        let steady = steady(&recorded::open("cases", name)).expect(name);
        let error = steady.median_iteration_ns / MS / median_ms - 1.0;
        assert!(
            iterations.contains(&steady.iterations) && error.abs() < 0.04,
            "{name}: {steady:?}"
        );
    }
    assert_eq!(steady(&recorded::open("cases", "matmul-naive-replayed")), None);
}

#[test]
fn the_usual_iteration_is_the_median() {
    let text =
        steady(&Profile::open("tests/fixtures/training-paused.wlens").unwrap()).unwrap().describe();
    assert!(text.contains("iterations of 15.3 ms (stalls raise the mean to 239 ms)"), "{text}");
}

#[test]
fn no_window_of_real_steps_makes_a_layer_the_iteration() {
    let profile = Profile::open("tests/fixtures/training-counted.wlens").unwrap();
    let sql = "SELECT start_ns FROM ranges ORDER BY 1 LIMIT -1 OFFSET 12";
    let starts: Vec<i64> = profile.collect(sql, [], |row| row.get(0)).unwrap();
    for steps in 1..=5 {
        let time = |step: usize| Some(std::time::Duration::from_nanos(starts[step] as u64));
        let filter = Filter { since: time(0), until: time(steps), ..Filter::default() };
        let steady = advice::advise(&profile, &filter).unwrap().steady;
        let expected = (steps >= 3).then_some((steps as i64, 275));
        assert_eq!(steady.map(|it| (it.iterations, it.launches)), expected);
    }
}

#[test]
fn the_summary_ranks_the_steady_states_kernels_and_has_the_autotuners_apart() {
    let summary = |format| {
        let (mut text, output) = (Vec::new(), Output { format, width: 300, ..Output::default() });
        let files = [recorded::path("cases", "train-compile-cold")];
        report(&files, View::named("summary").unwrap(), &Filter::default(), output, &mut text)
            .unwrap();
        String::from_utf8(text).unwrap()
    };
    let json: Value = summary(Format::Json).parse().unwrap();
    let kernels = json["kernels"].as_array().unwrap();
    let sum = |field: &str| kernels.iter().filter_map(|it| it[field].as_f64()).sum::<f64>();
    assert_eq!((sum("count"), sum("steady_percent").round()), (21_688.0, 100.0));
    let clears_cache = kernels.iter().find(|it| it["count"] == 10_895).unwrap();
    assert_eq!(clears_cache["steady_count"], 0);

    let (page, name) = (summary(Format::Table), clears_cache["short_name"].as_str().unwrap());
    let (table, notes) = page
        .split_once("Kernels in the steady state")
        .unwrap()
        .1
        .split_once("Before the steady")
        .unwrap();
    assert!(!table.contains(name) && notes.contains(&format!("led by {name}.")), "{page}");
}

#[test]
fn few_steps_are_a_loop_of_steps_or_none() {
    for (steps, expected) in [(1, None), (2, None), (3, Some((3, 51, 4000)))] {
        assert_eq!(Stream::default().repeat(steps, Stream::training_step).figures(), expected);
    }
    assert_eq!(Stream::default().repeat(2, |it| _ = it.forward()).figures(), None);
}

#[test]
fn a_token_is_the_iteration_however_many_requests_there_are() {
    for requests in [1, 3, 12] {
        let mut stream = Stream::default();
        stream.repeat(requests, |stream| {
            stream.repeat(12, |it| _ = it.launch("prefill", 200 * US));
            stream.repeat(48, |it| it.forward().wait());
        });
        assert_eq!(stream.figures(), Some((requests as i64 * 48, 26, 1000)));
    }
}

#[test]
fn a_layer_that_waits_for_its_router_is_no_iteration() {
    let mut stream = Stream::default();
    stream.repeat(10, |stream| {
        stream.launch("embed", 20 * US).repeat(24, |it| {
            it.launch("attend", 30 * US).launch("route", 10 * US).wait();
            it.launch("experts", 80 * US);
        });
    });
    assert_eq!(stream.figures(), Some((10, 73, 2900)));
}

#[test]
fn like_kernels_make_one_iteration_if_a_graph_a_wait_or_a_range_holds_them() {
    let in_range = |stream: &mut Stream| {
        let id = u64::from(stream.correlation) + 1;
        stream
            .records
            .extend([support::push(id, None, "step", stream.now), support::scope(id, None)]);
        stream.repeat(120, |it| {
            it.launch("relax", 2 * US);
            it.records.push(support::launch(it.correlation, id));
        });
        stream.records.push(support::pop(id, stream.now));
    };
    let steps: [&dyn Fn(&mut Stream); 3] = [
        &|it| it.graph("relax", 120, 2 * US),
        &|it| it.repeat(120, |it| _ = it.launch("relax", 2 * US)).wait(),
        &in_range,
    ];
    for step in steps {
        assert_eq!(Stream::default().repeat(50, step).figures(), Some((50, 120, 240)));
    }
}

#[test]
#[ignore = "slow: it has half a million launches"]
fn slow_a_long_run_is_followed_to_its_end_past_a_long_start_up() {
    let mut stream = Stream::default();
    stream.repeat(250_000, |it| _ = it.launch("clear", US / 10).idle(10 * US));
    let start = stream.now as i64;
    let found = stream.repeat(6000, Stream::training_step).found().unwrap();
    let starts = found.iterations().iter().map(|it| it.start);
    assert!(starts.eq((0..6000).map(|step| start + step * 4_000_000)));
    assert_eq!((found.count, found.span), (6000, start..stream.now as i64));
}

#[test]
fn a_few_small_kernels_after_the_real_work_are_no_steady_state() {
    let mut stream = Stream::default();
    stream.launch("solve", 900_000 * US).idle(9_000_000 * US);
    assert_eq!(stream.repeat(8, |it| _ = it.launch("print", 50 * US)).figures(), None);
}

#[test]
fn iterations_that_a_burst_touches_are_not_timed() {
    let mut stream = Stream::default();
    stream.repeat(5, Stream::training_step).idle(9000 * US).repeat(5, Stream::training_step);
    let mut found = stream.found().unwrap();
    assert_eq!(found.times().last(), Some(&13_000_000));
    found.disturb(&[(15_000_000, 29_000_000)].into_iter().collect());
    assert_eq!((found.iterations().len(), found.times()), (10, vec![4_000_000; 7]));
}

#[test]
fn queued_work_that_keeps_waiting_points_to_a_shared_gpu() {
    let held_back = |archive, name| {
        let advice = advice::advise(&recorded::open(archive, name), &Filter::default()).unwrap();
        advice.steady.unwrap().held_back_share.map(|share| (share * 100.0).round())
    };
    assert_eq!(held_back("owners", "train-memory"), Some(9.0));
    for name in ["train-unpadded", "train-ddp", "generate-graph", "two-ranks-nccl"] {
        assert_eq!(held_back("cases", name), None, "{name}");
    }
}

#[test]
fn a_kernel_that_the_optimizer_launches_seven_times_does_not_hide_ten_steps() {
    let profile = recorded::open("owners", "train-memory");
    let steady = advice::advise(&profile, &Filter::default()).unwrap().steady.unwrap();
    assert_eq!(steady.launches, 505);
    assert!((9..=10).contains(&steady.iterations), "{steady:?}");
}
