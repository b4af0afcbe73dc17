//! From bursts of samples to results.

use std::collections::HashMap;

use warplens_spool::Record;
use warplens_spool::counters::SampleBurst;
use warplens_spool::record::{Execution, MemoryKind};
use warplens_store::Profile;
use warplens_test_support::counters::changed;
use warplens_test_support::sampled::{Load, SampledGpu};
use warplens_test_support::*;

const US: u64 = 1000;
const BYTES: &str = "dram__bytes_read.sum";

fn load(bytes_read: f64) -> Load {
    Load { instructions: 5000.0, bytes_read, ..Load::default() }
}

fn recording(gpu: &SampledGpu) -> Recording {
    let recording = Recording::new();
    recording.cuda_stream(1, &[&[name(1, "a"), name(2, "b")], &gpu.records[..], &[END]].concat());
    recording
}

/// Each result's kernel, the launches that it stands for, and its value or the reason for none.
fn values(profile: &Profile, metric: &str) -> Vec<String> {
    let sql = format!(
        "SELECT name, stands_for, coalesce(CAST(round(value) AS INT), reason) FROM counters c
         JOIN counter_results USING (result_id) JOIN kernels ON id = c.kernel_id
         WHERE metric = '{metric}' ORDER BY name, value"
    );
    rows(profile, &sql)
}

fn causes(profile: &Profile) -> Vec<String> {
    rows(profile, "SELECT cause, severity FROM findings")
}

/// Eight iterations of `b` and then 16 launches of `a`, the nth of which reads n thousand bytes.
fn looping() -> SampledGpu {
    let mut gpu = SampledGpu::default();
    for launch in 0..8 * 17 {
        let (execution, nth) = (at((launch + 1) * 21 * US, 15 * US, launch as u32), launch % 17);
        gpu.run(if nth == 0 { 2 } else { 1 }, execution, load(nth as f64 * 1000.0));
    }
    gpu.sample(400 * US, 1200 * US);
    gpu
}

#[test]
fn each_place_of_a_loop_gets_its_own_values() {
    let profile = recording(&looping()).build();
    let mut expected: Vec<_> = (1..=16).map(|nth| format!("a|8|{nth}000")).collect();
    expected.push("b|8|0".into());
    assert_eq!(values(&profile, BYTES), expected);
    assert_eq!(values(&profile, "smsp__inst_executed.sum")[0], "a|8|5000");
    assert_eq!(values(&profile, "gpu__time_duration.sum")[0], "a|8|15000");
    assert_eq!(values(&profile, "sm__cycles_elapsed.avg.per_second")[0], "a|8|1500000000");
    assert_eq!(rows(&profile, "SELECT DISTINCT method, passes FROM counters"), ["sampled|1"]);
    assert_eq!(rows(&profile, "SELECT count(*) FROM counters WHERE uncertainty IS NULL"), ["0"]);
    assert_eq!(causes(&profile), [""; 0]);

    let outside = "SELECT count(*) FROM counter_launches JOIN kernels ON id = measured_kernel_id
        WHERE start_ns < 400000 OR end_ns > 1200000";
    assert_eq!(rows(&profile, outside), ["0"]);
    let results = profile.sampled_results().unwrap();
    let [first, next, again] = [2, 3, 2 + 7 * 17].map(|id| results.of_launch(id).unwrap());
    assert!(first != next && first == again);
}

#[test]
fn each_node_of_a_graph_gets_its_own_values() {
    let mut gpu = SampledGpu::default();
    for launch in 0..9 {
        let execution =
            in_graph(launch % 3, at((launch + 1) * 21 * US, 15 * US, launch as u32 / 3));
        gpu.run(1, execution, load((launch % 3 + 1) as f64 * 1000.0));
    }
    gpu.sample(0, 300 * US);
    assert_eq!(values(&recording(&gpu).build(), BYTES), ["a|3|1000", "a|3|2000", "a|3|3000"]);
}

#[test]
fn another_rank_on_the_gpu_is_never_charged() {
    let (mut gpu, theirs) = (SampledGpu::default(), at(90 * US, 200 * US, 1));
    gpu.run(1, at(20 * US, 20 * US, 1), load(1000.0));
    gpu.run(1, at(100 * US, 20 * US, 2), load(1000.0));
    gpu.run(2, at(200 * US, 20 * US, 3), load(1000.0));
    gpu.run_unseen(theirs, load(1e6));
    gpu.sample(0, 400 * US);

    let recording = recording(&gpu);
    let alone = recording.build();
    assert_eq!(values(&alone, BYTES), ["a|2|foreign_work", "b|1|foreign_work"]);
    assert_eq!(rows(&alone, "SELECT count(value) FROM counters"), ["0"]);
    assert_eq!(causes(&alone), ["gpu-shared|warning", "counters-incomplete|warning"]);

    drop(alone);
    recording.cuda_stream(2, &[name(1, "theirs"), kernel(1, theirs), END]);
    assert_eq!(values(&recording.build(), BYTES), ["a|2|1000", "b|1|foreign_work"]);
}

#[test]
fn copies_and_work_after_the_window_are_not_foreign() {
    let (mut gpu, memset) = (SampledGpu::default(), at(100 * US, 50 * US, 2));
    gpu.records.extend([switch(true, 0), transfer(None, MemoryKind::Device, 8, memset)]);
    gpu.run(1, at(20 * US, 20 * US, 1), load(1000.0));
    gpu.run_unseen(memset, load(1e6));
    gpu.records.push(switch(false, 200 * US));
    gpu.run_unseen(at(210 * US, 100 * US, 3), load(1e6));
    gpu.sample(0, 400 * US);
    let profile = recording(&gpu).build();
    assert_eq!((values(&profile, BYTES), causes(&profile)), (vec!["a|1|1000".into()], vec![]));
}

#[test]
fn a_kernel_outside_every_burst_has_no_result_and_a_finding() {
    let mut gpu = SampledGpu::default();
    gpu.run(1, at(20 * US, 20 * US, 1), load(1000.0));
    gpu.run(2, at(500 * US, 60 * US, 2), load(1000.0));
    gpu.sample(0, 100 * US);
    let profile = recording(&gpu).build();
    assert_eq!(values(&profile, BYTES), ["a|1|1000"]);
    assert_eq!(
        rows(&profile, "SELECT evidence FROM findings"),
        ["0.1 ms of samples gave values for 25% of the kernels' time"]
    );
}

/// A new profile from a recorded one's kernels and some bursts, so that today's attribution meets
/// samples of any age.
fn attributed_again(profile: &Profile, bursts: Vec<SampleBurst>) -> (Recording, Profile) {
    let names: Vec<String> =
        profile.collect("SELECT DISTINCT mangled FROM kernels", [], |row| row.get(0)).unwrap();
    let mut records: Vec<_> = (1..).zip(&names).map(|(id, text)| name(id, text)).collect();
    let sql = "SELECT mangled, start_ns, end_ns, stream, graph_node, grid_x * grid_y * grid_z,
        block_x * block_y * block_z, perturbed FROM kernels ORDER BY id";
    let launch = |row: &rusqlite::Row<'_>| {
        let (mangled, start, end, stream, node, blocks, threads, perturbed): (
            String,
            i64,
            i64,
            _,
            _,
            _,
            _,
            _,
        ) = row.try_into()?;
        let run = Execution { stream, ..at(start as u64, (end - start) as u64, 1) };
        let run = Option::map_or(node, run, |node: i64| in_graph(node as u64, run));
        let id = names.iter().position(|it| *it == mangled).unwrap() as u32 + 1;
        Ok(changed(kernel(id, run), |it| {
            (it.grid, it.block, it.perturbed) = ([blocks, 1, 1], [threads, 1, 1], perturbed)
        }))
    };
    records.extend(profile.collect::<_, Vec<_>>(sql, [], launch).unwrap());
    let sql = "SELECT start_ns, end_ns, coalesce(direction LIKE '%host%', 0) FROM memory_ops
        WHERE kind IN ('copy', 'memset')";
    let copy = |row: &rusqlite::Row<'_>| {
        let (start, end, has_host): (i64, i64, bool) = row.try_into()?;
        let run = at(start as u64, (end - start) as u64, 1);
        Ok(transfer(has_host.then_some(MemoryKind::Pinned), MemoryKind::Device, 1, run))
    };
    records.extend(profile.collect::<_, Vec<_>>(sql, [], copy).unwrap());
    records.extend(bursts.into_iter().map(Record::SampleBurst));
    let recording = Recording::new();
    recording.cuda_stream(1, &[&records[..], &[END]].concat());
    let profile = recording.build();
    (recording, profile)
}

/// The raw samples that a profile of `--set quick` keeps.
fn kept_bursts(profile: &Profile) -> Vec<SampleBurst> {
    let burst = |row: &rusqlite::Row<'_>| {
        let (start, metrics, ends, readings): (i64, String, Vec<u8>, Vec<u8>) = row.try_into()?;
        Ok(SampleBurst {
            device: 0,
            start: START + start as u64,
            metrics: metrics.split(' ').map(str::to_owned).collect(),
            ends: ends.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)).collect(),
            values: readings.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect(),
        })
    };
    profile.collect("SELECT start, metrics, ends, readings FROM _sample_bursts", [], burst).unwrap()
}

#[test]
fn a_profile_keeps_all_that_its_results_were_made_from() {
    let first = recording(&looping());
    let profile = first.build();
    let (_second, again) = attributed_again(&profile, kept_bursts(&profile));
    assert_eq!(values(&again, BYTES), values(&profile, BYTES));
}

/// An H200's samples of 1 ms, each of which spans three or four launches of saxpy on 2^26 floats.
#[test]
fn real_samples_give_saxpy_its_bytes() {
    let real = recorded::open("checks", "sampling.beside-the-trace.1");
    let metrics =
        ["sm__cycles_active.avg.pct_of_peak_sustained_elapsed", BYTES, "dram__bytes_write.sum"];
    let sql = "SELECT start_ns, end_ns, value FROM samples WHERE metric = ? ORDER BY 1";
    let columns: [Vec<(i64, i64, f64)>; 3] =
        metrics.map(|metric| real.collect(sql, [metric], |row| row.try_into()).unwrap());
    let start = columns[0][0].0;
    let row = |index: usize| columns.each_ref().map(|column| column[index].2 as f32);
    let burst = SampleBurst {
        device: 0,
        start: START + start as u64,
        metrics: metrics.map(str::to_owned).into(),
        ends: columns[0].iter().map(|it| (it.1 - start) as u32).collect(),
        values: (0..columns[0].len()).flat_map(row).collect(),
    };
    let (_recording, profile) = attributed_again(&real, vec![burst]);
    for (metric, truth) in [(BYTES, 8 << 26), (metrics[2], 4 << 26)] {
        let sql = "SELECT value, uncertainty FROM counters JOIN kernels ON id = kernel_id
            WHERE name = 'saxpy' AND metric = ?";
        let (value, uncertainty): (f64, f64) =
            profile.sql().query_row(sql, [metric], |row| row.try_into()).unwrap();
        let (error, truth) = ((value - f64::from(truth)).abs(), f64::from(truth));
        println!("{metric}: {value} ± {uncertainty}, {:.2}% off", error / truth * 100.0);
        assert!(error < truth * 0.02 && error < uncertainty, "{value} ± {uncertainty}");
    }
    assert_eq!(rows(&profile, "SELECT cause FROM findings"), [""; 0]);
}

fn real(name: &str) -> (Recording, Profile) {
    let real = recorded::open("kernels", name);
    attributed_again(&real, kept_bursts(&real))
}

/// Holds made three launches of `consumer` wait for 40 ms. The others take 11 to 133 µs.
#[test]
fn a_perturbed_launch_has_no_part_in_a_result() {
    let real = recorded::open("held", "waits-for-kernel");
    let (_recording, profile) = attributed_again(&real, kept_bursts(&real));
    let sql = "SELECT value BETWEEN 10e3 AND 134e3 FROM counters JOIN kernels ON id = kernel_id
        WHERE name = 'consumer' AND metric = 'gpu__time_duration.sum'";
    assert_eq!(rows(&profile, sql), ["1"]);
}

/// An H200 with one process stood still for 8 µs in one of these launches.
#[test]
fn real_samples_tell_another_process_from_a_brief_standstill() {
    let (_recording, alone) = real("quick-saxpy");
    assert_eq!(causes(&alone), [""; 0]);
    let sql = format!(
        "SELECT abs(value / (8 << 26) - 1) < 0.02 FROM counters JOIN kernels ON id = kernel_id
         WHERE name = 'saxpy' AND metric = '{BYTES}'"
    );
    assert_eq!(rows(&alone, &sql), ["1"]);
    assert!(causes(&real("quick-shared").1).iter().any(|it| it.starts_with("gpu-shared")));
}

/// Each launch shape of a training step on an H200, against the range profiler.
#[test]
fn real_samples_of_a_training_step_agree_with_the_range_profiler() {
    let ((_recording, sampled), counted) =
        (real("quick-step"), recorded::open("kernels", "counted-step"));
    let shape = "mangled || (grid_x * grid_y * grid_z)";
    for metric in
        ["smsp__inst_executed.sum", "sm__pipe_tensor_cycles_active.sum", "lts__t_sectors.sum"]
    {
        let sql = format!(
            "SELECT {shape}, avg(value) FROM counters JOIN kernels ON id = kernel_id
             WHERE metric = ? AND start_ns > (SELECT min(start_ns) FROM ranges WHERE name = 'step')
             GROUP BY 1 HAVING avg(value) > 0"
        );
        let truths: HashMap<String, f64> =
            counted.collect(&sql, [metric], |row| row.try_into()).unwrap();
        let sql = format!(
            "SELECT {shape}, total(value * stands_for) / total(stands_for),
                 total(uncertainty * stands_for) / total(stands_for), total((end_ns - start_ns) * stands_for)
             FROM counters c JOIN counter_results USING (result_id) JOIN kernels ON id = c.kernel_id
             WHERE metric = ? AND value NOT NULL GROUP BY 1"
        );
        let ours: Vec<(String, f64, f64, f64)> =
            sampled.collect(&sql, [metric], |row| row.try_into()).unwrap();
        let (mut all, mut close, mut covered) = (0.0, 0.0, 0.0);
        for (shape, value, uncertainty, time) in ours {
            let Some(truth) = truths.get(&shape) else { continue };
            all += time;
            close += if (value - truth).abs() <= truth * 0.02 { time } else { 0.0 };
            covered += if (value - truth).abs() <= uncertainty { time } else { 0.0 };
        }
        println!(
            "{metric}: {:.3} within 2%, {:.3} within the uncertainty",
            close / all,
            covered / all
        );
        assert!(close / all > 0.5 && covered / all > 0.9, "{metric}");
    }
}
