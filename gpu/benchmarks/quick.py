"""`--set quick` on the training step: its cost against kernel replay, and its errors."""

import statistics

from benchmarks.counters import REPLAYED_STEP, await_imports, held_training, whole_seconds
from benchmarks.figures import added, paired_difference, paired_ratio
from benchmarks.section import Section
from harness.case import Run
from harness.counters import DRAM_READ, DRAM_WRITE, DURATION, launches, metrics, steps
from harness.machine import Failed
from harness.process import Process
from harness.profile import Profile
from harness.sampled import COMPARED, OCCUPANCY, Comparison, bursts

# Long enough for a burst or two of the loop, whenever start-up leaves the sampler ready.
STEPS = 200
ROUNDS = 5
SAME_QUANTITIES = (
    *(*COMPARED, DRAM_READ, DRAM_WRITE, DURATION, OCCUPANCY),
    "sm__cycles_active.avg.pct_of_peak_sustained_elapsed",
    "l1tex__data_pipe_lsu_wavefronts.avg.pct_of_peak_sustained_elapsed",
)


def against_replay(section: Section) -> None:
    case = section.case
    program = held_training(STEPS)
    # warplens tests a CUPTI once for each machine, which neither method should be charged for.
    for options in (["--set", "quick"], metrics(DURATION)):
        case.succeed(case.start_trace(case.cuda("saxpy", "plain", 4096, 1), *options))
    tracing = case.start_trace(program)
    held_plain = [case.start(program) for _ in range(ROUNDS)]
    held_sampled = [case.start_trace(program, "--set", "quick") for _ in range(ROUNDS)]
    await_imports([tracing, *held_plain, *held_sampled])
    traced = case.finish(tracing).profile
    step = steps(traced)[REPLAYED_STEP]
    first = ["-s", str(list(launches(traced)).index(step[0])), "-c", str(len(step))]
    replayed = case.start_trace(program, *metrics(*SAME_QUANTITIES), "--replay", "kernel", *first)
    case.succeed(replayed, timeout=240)

    plain: list[Process] = []
    sampled: list[Run] = []
    for is_sampled in section.in_turn([False, True], fewest=ROUNDS, most=ROUNDS):
        if is_sampled:
            sampled.append(case.finish(held_sampled.pop(), tolerated=["counters-incomplete"]))
        else:
            plain.append(case.succeed(held_plain.pop()))
    ours, base = whole_seconds(sampled), whole_seconds(plain)
    theirs = added(whole_seconds([replayed]) * ROUNDS, base)
    section.timings |= {"no profiler": base, "quick": ours}
    section.add("kernel replay, added s", statistics.fmean(theirs))
    section.figures.append(paired_difference("quick, added s", ours, base))
    section.figures.append(paired_ratio("quick / kernel replay", added(ours, base), theirs, 1 / 50))

    during, between = zip(*(_step_seconds(run.profile) for run in sampled), strict=True)
    section.figures.append(paired_ratio("a step in a burst / others", during, between, 1.03))
    for metric in COMPARED:
        found = Comparison(sampled[-1].profile, replayed.profile, metric)
        section.add(f"{metric}, median error", found.error(0.5), at_most=0.02)
        section.add("  90th percentile", found.error(0.9), at_most=0.1)
        section.add("  time beyond the uncertainty", found.share_outside_uncertainty, at_most=0.1)
        section.add("  time with no value", 1 - found.share_with_values, at_most=0.05)


def _step_seconds(profile: Profile) -> tuple[float, float]:
    """The mean of the steps that a burst touched, and of the two on either side of each."""
    times = profile.rows("SELECT start_ns, end_ns FROM ranges WHERE name = 'step' ORDER BY 1")[3:]
    sampled = bursts(profile)
    inside = {
        index
        for index, (start, end) in enumerate(times)
        if any(first < end and start < last for first, last in sampled)
    }
    beside = {index + step for index in inside for step in (-2, -1, 1, 2)} - inside
    if not inside:
        raise Failed(f"no step ran in any of {len(sampled)} bursts")

    def mean(chosen: set[int]) -> float:
        kept = (end - start for index, (start, end) in enumerate(times) if index in chosen)
        return statistics.fmean(kept) / 1e9

    return mean(inside), mean(beside)
