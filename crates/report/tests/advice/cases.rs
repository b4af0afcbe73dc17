//! Real programs whose flaws are known from their source, as are the times that their fixes saved.

use warplens_report::advice::{Advice, Item, Rule, advise};
use warplens_report::{Filter, View, each_row};
use warplens_test_support::recorded;

fn items(name: &str) -> Vec<Item> {
    advise(&recorded::open("cases", name), &Filter::default()).unwrap().items
}

fn rules(items: &[Item]) -> Vec<Rule> {
    items.iter().map(|item| item.rule).collect()
}

fn words(item: &Item) -> String {
    format!("{} {} {}", item.title, item.evidence.join(" "), item.next_step)
}

#[test]
fn an_odd_vocabulary_gets_the_saving_that_padding_gave() {
    let unpadded = items("train-unpadded");
    assert_eq!(rules(&unpadded), [Rule::UnalignedProducts]);
    let (promised, saved) = (unpadded[0].saving_percent.unwrap(), 100.0 * (1.0 - 23.4 / 35.0));
    assert!((promised - saved).abs() < 2.0, "{promised} for {saved}");
    assert!(words(&unpadded[0]).contains("38% of kernel time"));
    assert_eq!(items("train-padded"), []);
}

#[test]
fn only_a_program_with_no_graph_is_told_to_use_one() {
    let [graph, eager] = ["generate-graph", "generate-eager"].map(|name| items(name).remove(0));
    assert_eq!([graph.rule, eager.rule], [Rule::LaunchBound; 2]);
    assert!(words(&graph).contains("already replays a graph"), "{graph:?}");
    for phrase in ["as a CUDA graph", "reduce-overhead"] {
        assert!(eager.next_step.contains(phrase) && !graph.next_step.contains(phrase), "{phrase}");
    }
}

#[test]
fn a_loop_that_reads_each_small_result_is_named_and_not_told_to_compile_its_model() {
    let profile = recorded::open("ranker", "ranker");
    let Advice { items, steady, .. } = advise(&profile, &Filter::default()).unwrap();
    let planted =
        [Rule::LaunchBound, Rule::PageableCopies, Rule::IdleTensorCores, Rule::AllocationInLoop];
    assert_eq!(rules(&items), planted);
    let [waits, copies, products, frees] = [0, 1, 2, 3].map(|at| words(&items[at]));
    let sql = "SELECT format('%,d times', count(*)) FROM api_calls
        WHERE name = 'cudaStreamSynchronize' AND start_ns BETWEEN ? AND ?";
    let span = steady.map(|it| [it.start_ns, it.end_ns]).unwrap();
    let times: String = profile.sql().query_row(sql, span, |row| row.get(0)).unwrap();
    for phrase in [
        &format!("The host waited {times}"),
        "The waits come from `above += int((chunk > chunk.mean()).sum())` at ranker.py:26.",
        "a launch by the same line.",
        "read them once",
    ] {
        assert!(waits.contains(phrase), "{phrase} in {waits}");
    }
    assert!(!waits.contains("torch.compile"), "{waits}");
    assert!(copies.contains("ranker.py:39") && products.contains("in mix at ranker.py:20"));
    assert!(frees.contains("`torch.cuda.empty_cache()` at ranker.py:41"), "{frees}");
}

#[test]
fn a_kernel_that_fills_its_green_context_has_no_flaw() {
    assert!(items("green-context").iter().all(|item| item.saving_ns.is_none()));
}

#[test]
fn a_dependent_launch_is_not_faulted_for_waiting() {
    let items = items("dependent-launch");
    let mut kernels: Vec<_> = items.iter().filter_map(|item| item.kernel.as_deref()).collect();
    kernels.sort_unstable();
    assert_eq!(kernels, ["_Z8producerILi0EEvPi", "_Z8producerILi1EEvPi"]);
}

#[test]
fn savings_are_the_same_each_time_to_the_last_digit() {
    let savings = || Vec::from_iter(items("dependent-launch").iter().map(|it| it.saving_percent));
    let first = savings();
    assert!(first.iter().any(Option::is_some));
    for _ in 0..20 {
        assert_eq!(savings(), first);
    }
}

#[test]
fn managed_memory_gets_its_host_code_and_its_faults_and_no_blame_for_a_needed_wait() {
    for name in ["managed", "managed-counted"] {
        assert_eq!(rules(&items(name)), [Rule::HostGaps, Rule::PageFaults], "{name}");
    }
    // Prefetching took the kernels from 203 ms to 4 ms, of which the first launch's were 32 ms.
    let saving = items("managed")[1].saving_ns.unwrap();
    assert!((160_000_000..=200_000_000).contains(&saving), "{saving}");
    assert_eq!(rules(&items("managed-prefetched")), [Rule::HostGaps]);
}

#[test]
fn a_replayed_kernel_cannot_save_more_than_it_took() {
    let (naive, tiled) = (items("matmul-naive-replayed"), items("matmul-tiled-replayed"));
    assert_eq!(rules(&naive), [Rule::Uncoalesced]);
    assert_eq!(rules(&tiled), [Rule::IdleTensorCores, Rule::BankConflicts]);
    for (item, time, ns) in [(&naive[0], "35.3 ms", 35_300_000), (&tiled[0], "1.84 ms", 1_840_000)]
    {
        assert!(words(item).contains(time) && item.saving_ns.unwrap() < ns, "{item:?}");
    }
}

#[test]
fn a_kernel_that_rotation_could_not_finish_is_sent_to_a_replay() {
    let command = items("matmul-naive-once").remove(0).command;
    assert_eq!(command.unwrap(), "warplens run --set full -k matmul -c 1 -- ./mm1");
}

#[test]
fn a_kernel_with_all_the_registers_is_pointed_out_though_the_gpu_was_mostly_idle() {
    let items = items("triton-spills");
    assert_eq!(rules(&items), [Rule::NeedsCounters]);
    assert!(words(&items[0]).contains("may spill"));
}

#[test]
fn a_rank_that_sleeps_is_named_and_so_is_its_sleep() {
    let items = items("two-ranks-nccl");
    assert_eq!(rules(&items)[..2], [Rule::LateRank, Rule::HostGaps]);
    assert!(items[0].title.contains("rank 1") && words(&items[1]).contains("from rank 1"));
}

#[test]
fn the_set_up_of_nccl_holds_none_of_the_models_kernels() {
    let (view, mut kernels) = (View::named("ranges").unwrap(), Vec::new());
    each_row(&recorded::open("cases", "train-ddp"), view, &Filter::default(), |row| {
        kernels.extend((row["name"] == "ncclCommInitRankConfig").then(|| row["kernels"].clone()));
    })
    .unwrap();
    assert_eq!(kernels, [0]);
}

#[test]
fn a_slow_loader_comes_first() {
    for name in ["train-slow-loader", "train-ddp"] {
        let items = items(name);
        assert_eq!(rules(&items)[..2], [Rule::HostGaps, Rule::UnalignedProducts], "{name}");
        assert!(items[0].next_step.contains("num_workers"));
    }
}

#[test]
fn the_unaligned_products_that_an_autotuner_tried_and_dropped_get_no_advice() {
    assert_eq!(rules(&items("train-compile-cold")), [Rule::HostGaps]);
}
