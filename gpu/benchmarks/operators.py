"""What operators add to the step: in bursts over a long run, and with `--detail all`."""

import statistics
import time

from benchmarks.figures import added, paired_ratio
from benchmarks.section import Section
from benchmarks.tracing import PAUSE_S, STEP
from benchmarks.workers import BARE, DEFAULT, DETAIL, NONE, TORCH_DETAIL, WARPLENS, Worker
from harness.machine import require_modules
from harness.profile import Profile

LONG_RUN_S = 30
STEPS_A_SLICE = 40


def _start(section: Section, *profilers: str) -> list[Worker]:
    require_modules("torch")
    workers = [Worker(section, profiler, "step") for profiler in profilers]
    for worker in workers:
        worker.begin(0, 5)
    for worker in workers:
        worker.seconds(timeout=90)
    return workers


def long_run(section: Section) -> None:
    """Bursts are paid for by the clock, so a worker that waited its turn would earn more of them.

    The two run side by side instead, with no pause. Each needs the GPU for a quarter of its time.
    """
    workers = ours, bare = _start(section, DEFAULT, BARE)
    deadline = time.monotonic() + LONG_RUN_S
    while time.monotonic() < deadline:
        for worker in workers:
            worker.begin(0, STEPS_A_SLICE)
        for worker in workers:
            each = worker.seconds(timeout=20) / STEPS_A_SLICE * STEP.units_a_second
            section.timings.setdefault(worker.profiler, []).append(each)
    for worker in workers:
        section.add(
            f"{worker.profiler}, {STEP.unit}", statistics.fmean(section.timings[worker.profiler])
        )
        worker.end(section.case)
    times = [section.timings[profiler] for profiler in (DEFAULT, BARE)]
    section.figures.append(paired_ratio(f"{DEFAULT} / {BARE}", times[0], times[1], 1.05))

    profile, kernels = Profile(ours.profile_path), bare.recorded("kernels")
    section.case.equal("kernels", ours.recorded("kernels"), kernels)
    # The end of a burst must leave on the callbacks that others need.
    waits = profile.count("synchronizations WHERE kind = 'context'")
    section.case.between("waits", waits, len(times[0]), 2 * len(times[0]) + 4)
    section.add("bursts", profile.count("bursts"))
    section.add("share of kernels with an owner", profile.count("operators") / kernels)
    section.case.between("bursts", profile.count("bursts"), 3, 1000)


def all_detail(section: Section) -> None:
    workers = _start(section, DETAIL, TORCH_DETAIL, WARPLENS, NONE)
    for worker in section.in_turn(workers, most=STEP.most_rounds, share_of_time=1 / 2):
        worker.begin(STEP.warm_up, STEP.size)
        each = worker.seconds(timeout=20) / STEP.size * STEP.units_a_second
        section.timings.setdefault(worker.profiler, []).append(each)
        time.sleep(PAUSE_S)
    for profiler, series in section.timings.items():
        section.add(f"{profiler}, {STEP.unit}", statistics.fmean(series))
    ours, theirs, traced, none = (section.timings[worker.profiler] for worker in workers)
    section.figures += [
        paired_ratio(f"{DETAIL} / {WARPLENS}", ours, traced),
        paired_ratio(
            f"added time, {DETAIL} / {TORCH_DETAIL}", added(ours, none), added(theirs, none), 0.5
        ),
    ]
    # torch.profiler is not stopped, which would take it longer than all the rest.
    workers[0].end(section.case)
    owned = Profile(workers[0].profile_path).count("operators WHERE operator NOTNULL")
    section.case.near("kernels with an operator", owned, workers[0].recorded("kernels"), 0.01)
