//! Attribution of generated samples, whose answers are known.

mod gpu;

use std::collections::BTreeMap;

use gpu::{BYTES, Gpu, IN_SMS, INSTRUCTIONS, Kernel, TENSOR, US};
use warplens_attribution::{Attribution, Burst, Estimate, METRICS, Owner, Reason, Sample, Work};

const SEEDS: std::ops::Range<u64> = 0..6;
/// A place that is not scored.
const BYSTANDER: usize = 1000;

fn attribute(burst: Burst) -> (BTreeMap<u64, Estimate>, bool) {
    let mut attribution = Attribution::new(IN_SMS, Default::default());
    let is_shared = attribution.add(burst);
    (attribution.finish(), is_shared)
}

fn kernels(gpu: &mut Gpu, places: std::ops::Range<usize>, us: [f64; 2]) -> Vec<(usize, Kernel)> {
    places.map(|place| (place, Kernel::random(&mut gpu.random, us[0] * US, us[1] * US))).collect()
}

/// Estimates against the truth.
#[derive(Debug, Default)]
struct Score {
    /// Of each value that is not 0, with its kernel's duration.
    errors: Vec<(f64, f64)>,
    values: f64,
    covered: f64,
    withheld: f64,
    /// The sum of each such value's relative uncertainty times its duration.
    stated: f64,
}

impl Score {
    fn of(program: impl Fn(&mut Gpu)) -> Self {
        let mut score = Self::default();
        for seed in SEEDS {
            let mut gpu = Gpu::new(seed);
            program(&mut gpu);
            let (estimates, _) = attribute(gpu.burst());
            estimates.range(..BYSTANDER as u64).for_each(|(_, it)| score.add(&gpu, it));
        }
        score.errors.sort_by(|a, b| a.0.total_cmp(&b.0));
        println!(
            "median {:.2}%, 90th percentile {:.2}%, covered {:.1}%, withheld {:.1}%, stated {:.1}%",
            score.error(0.5) * 100.0,
            score.error(0.9) * 100.0,
            score.covered / score.values * 100.0,
            score.withheld_share() * 100.0,
            score.mean_uncertainty() * 100.0,
        );
        score
    }

    fn add(&mut self, gpu: &Gpu, estimate: &Estimate) {
        assert_eq!(estimate.reason.is_some(), estimate.amounts.contains(&None));
        for metric in [INSTRUCTIONS, TENSOR, BYTES] {
            let truths = estimate.launches.iter().map(|&id| gpu.runs[id as usize].truth[metric]);
            let truth = truths.sum::<f64>() / estimate.launches.len() as f64;
            let Some(value) = estimate.amounts[metric] else {
                self.withheld += 1.0;
                continue;
            };
            let error = (value.mean - truth).abs();
            // Zeros are easy, and would flatter the score.
            if truth > 0.0 || error > 1.0 {
                self.values += 1.0;
                self.covered += f64::from(error <= value.uncertainty);
            }
            if truth > 0.0 {
                self.errors.push((error / truth, estimate.duration.mean));
                self.stated += (value.uncertainty / truth).min(1.0) * estimate.duration.mean;
            }
        }
    }

    /// A quantile of the relative error, by GPU time.
    fn error(&self, quantile: f64) -> f64 {
        let mut left = self.errors.iter().map(|it| it.1).sum::<f64>() * quantile;
        let found = self.errors.iter().find(|it| {
            left -= it.1;
            left <= 0.0
        });
        found.map_or(f64::NAN, |it| it.0)
    }

    fn mean_uncertainty(&self) -> f64 {
        self.stated / self.errors.iter().map(|it| it.1).sum::<f64>()
    }

    fn withheld_share(&self) -> f64 {
        self.withheld / (self.withheld + self.values)
    }

    #[track_caller]
    fn expect(&self, median: f64, ninetieth: f64, withheld: f64) {
        assert!(self.covered >= self.values * 0.9, "{} of {}", self.covered, self.values);
        assert!(self.error(0.5) <= median && self.error(0.9) <= ninetieth);
        assert!(self.withheld_share() <= withheld);
        // An uncertainty that covers everything tells nothing.
        assert!(self.mean_uncertainty() <= ninetieth * 4.0);
    }
}

fn step(gpu: &mut Gpu, times: usize, longest_gap: f64) {
    let kernels = kernels(gpu, 0..60, [1.0, 80.0]);
    gpu.repeat(&kernels, times, longest_gap);
}

#[test]
fn an_eager_step() {
    Score::of(|gpu| step(gpu, 3, 60.0 * US)).expect(0.01, 0.02, 0.05);
}

#[test]
fn a_graph() {
    Score::of(|gpu| step(gpu, 10, 1.3 * US)).expect(0.01, 0.02, 0.05);
}

#[test]
fn a_graph_that_is_seen_once() {
    Score::of(|gpu| step(gpu, 1, 1.3 * US)).expect(0.01, 0.05, 0.25);
}

#[test]
fn kernels_no_longer_than_a_sample_or_two() {
    let program = |gpu: &mut Gpu| {
        let kernels = kernels(gpu, 0..40, [1.0, 4.0]);
        gpu.repeat(&kernels, 40, 1.3 * US);
    };
    Score::of(program).expect(0.02, 0.1, 0.1);
}

#[test]
fn samples_longer_than_most_kernels() {
    let program = |gpu: &mut Gpu| {
        gpu.interval = 32.0 * US;
        step(gpu, 30, 10.0 * US);
    };
    Score::of(program).expect(0.02, 0.1, 0.6);
}

#[test]
fn a_burst_of_long_samples_takes_nothing_from_a_finer_one() {
    let burst = |interval, times| {
        let mut gpu = Gpu::new(1);
        gpu.interval = interval;
        let kernels = kernels(&mut gpu, 0..20, [4.0, 30.0]);
        gpu.repeat(&kernels, times, 1.3 * US);
        gpu.burst()
    };
    let mut attribution = Attribution::new(IN_SMS, Default::default());
    attribution.add(burst(32.0 * US, 70));
    attribution.add(burst(2.0 * US, 5));
    let (both, (fine, _)) = (attribution.finish(), attribute(burst(2.0 * US, 5)));
    assert_eq!(both.len(), 20);
    for (both, fine) in both.values().zip(fine.values()) {
        assert_eq!(both.launches, fine.launches);
        let [both, fine] = [both, fine].map(|it| it.amounts[INSTRUCTIONS].unwrap());
        assert!((both.mean - fine.mean).abs() <= both.uncertainty, "{both:?} and {fine:?}");
    }
}

#[test]
fn clocks_that_are_apart_and_drift() {
    let program = |gpu: &mut Gpu| {
        (gpu.offset, gpu.drift) = (gpu.offset * 50.0, gpu.drift * 10.0);
        step(gpu, 10, 1.3 * US);
    };
    Score::of(program).expect(0.01, 0.02, 0.05);
}

#[test]
fn a_display_is_charged_to_no_kernel() {
    let program = |gpu: &mut Gpu| {
        gpu.idle_bytes_rate = 40.0;
        step(gpu, 5, 60.0 * US);
    };
    Score::of(program).expect(0.01, 0.02, 0.05);
}

#[test]
fn two_streams() {
    let program = |gpu: &mut Gpu| {
        for places in [0..15, 15..30] {
            let kernels = kernels(gpu, places, [10.0, 100.0]);
            gpu.repeat(&kernels, 12, 200.0 * US);
        }
    };
    Score::of(program).expect(0.01, 0.02, 0.05);
}

#[test]
fn kernels_beside_a_collective() {
    let program = |gpu: &mut Gpu| {
        step(gpu, 4, 20.0 * US);
        let mut collective = Kernel::random(&mut gpu.random, 1.0, 2.0).faint();
        collective.duration = gpu.runs[gpu.runs.len() - 1].end;
        gpu.launch(collective, 50.0 * US, BYSTANDER);
    };
    Score::of(program).expect(0.01, 0.03, 0.1);
}

#[test]
fn kernels_that_only_run_together_get_no_values() {
    let mut gpu = Gpu::new(1);
    let mut kernel = Kernel::random(&mut gpu.random, 50.0 * US, 51.0 * US);
    kernel.duration = 50.0 * US;
    for start in (1..20).map(|it| f64::from(it) * 100.0 * US) {
        gpu.launch(kernel, start, 0);
        gpu.launch(kernel, start, 1);
    }
    for estimate in attribute(gpu.burst()).0.values() {
        assert_eq!((estimate.amounts[BYTES], estimate.reason), (None, Some(Reason::Overlap)));
    }
}

#[test]
fn another_process_spoils_the_whole_burst() {
    for seed in SEEDS {
        let mut gpu = Gpu::new(seed);
        step(&mut gpu, 3, 60.0 * US);
        assert!(!attribute(gpu.burst()).1);
        let other = Kernel::random(&mut gpu.random, 900.0 * US, 1000.0 * US);
        gpu.run(other, 1000.0 * US, None);
        let (estimates, is_shared) = attribute(gpu.burst());
        assert!(is_shared && estimates.len() == 60);
        for estimate in estimates.values() {
            assert_eq!(estimate.amounts, [None; METRICS]);
            assert_eq!(estimate.reason, Some(Reason::ForeignWork));
        }
    }
}

#[test]
fn a_traced_process_spoils_only_the_launches_beside_it() {
    let program = |gpu: &mut Gpu| {
        step(gpu, 6, 20.0 * US);
        let other = Kernel::random(&mut gpu.random, 900.0 * US, 1000.0 * US);
        gpu.run(other, 1000.0 * US, Some(Owner::Foreign));
    };
    Score::of(program).expect(0.01, 0.02, 0.05);
}

/// Samples of 2 µs from time 0, each with so much activity and a byte for each nanosecond of it.
fn by_hand(activity: impl IntoIterator<Item = f64>, work: &[(f64, f64, Owner)]) -> Burst {
    let sample = |(index, share): (u32, f64)| {
        let start = f64::from(index) * 2.0 * US;
        Sample { start, end: start + 2.0 * US, amounts: [share * 2.0 * US; METRICS] }
    };
    let work =
        work.iter().map(|&(start, end, owner)| Work { start: start * US, end: end * US, owner });
    Burst { samples: (0..).zip(activity).map(sample).collect(), work: work.collect() }
}

fn launch(id: i64) -> Owner {
    Owner::Launch { place: 0, id }
}

#[test]
fn a_launch_that_was_interrupted_is_left_out() {
    // The GPU changes process twice in the first launch, and is never without a kernel of ours.
    let activity =
        (0..150).map(|index| f64::from(!(30..40).contains(&index) && !(70..80).contains(&index)));
    let (estimates, is_shared) =
        attribute(by_hand(activity, &[(0.0, 200.0, launch(1)), (200.0, 300.0, launch(2))]));
    assert!(is_shared);
    assert_eq!(estimates[&0].launches, [2]);
    assert_eq!((estimates[&0].amounts[BYTES].unwrap().mean / US).round(), 100.0);
}

#[test]
fn a_launch_that_outlasts_the_burst_is_scaled_or_withheld() {
    let estimate = |end| attribute(by_hand([1.0; 100], &[(0.0, end, launch(1))])).0[&0].clone();
    let most = estimate(250.0).amounts[BYTES].unwrap();
    assert!((most.mean / (250.0 * US) - 1.0).abs() < 0.01 && most.uncertainty >= 50.0 * US);
    assert_eq!(estimate(2000.0).amounts, [None; METRICS]);
    assert_eq!(estimate(2000.0).reason, Some(Reason::PartlySampled));
}

#[test]
fn a_copy_from_the_host_takes_traffic_but_no_instructions() {
    let activity = (0..100).map(|index| f64::from((25..75).contains(&index)));
    let work = [(50.0, 150.0, launch(1)), (0.0, 200.0, Owner::HostCopy)];
    let estimate = &attribute(by_hand(activity, &work)).0[&0];
    assert_eq!(estimate.amounts[INSTRUCTIONS].unwrap().mean.round(), 100.0 * US);
    assert_eq!((estimate.amounts[BYTES], estimate.reason), (None, Some(Reason::Overlap)));
}

#[test]
fn unsound_samples_are_missing_ones() {
    for unsound in [f64::NAN, f64::INFINITY, -1.0] {
        let activity = (0..100).map(|index| if index == 20 { unsound } else { 1.0 });
        let work = [(0.0, 100.0, launch(1)), (100.0, 200.0, launch(2))];
        assert_eq!(attribute(by_hand(activity, &work)).0[&0].launches, [2]);
    }
    assert!(attribute(Burst::default()).0.is_empty());
}

#[test]
fn a_place_keeps_a_bounded_number_of_launches() {
    let work: Vec<_> = (0..5000)
        .map(|it| (f64::from(it) * 4.0, f64::from(it + 1) * 4.0, launch(it.into())))
        .collect();
    let launches = attribute(by_hand([1.0; 10_000], &work)).0[&0].launches.len();
    assert!((60..=64).contains(&launches), "{launches}");
}
