"""What `--light` adds to the step and to decoding, against no profiler.

The workers take turns with no pause, so the light one works for only half of the time that earns it
bursts. The figures are therefore upper bounds.
"""

import statistics

from benchmarks.figures import paired_ratio
from benchmarks.section import Section
from benchmarks.tracing import DECODING, STEP, Workload
from benchmarks.workers import LIGHT, NONE, Worker
from harness.machine import require_modules
from harness.profile import Profile

TARGET = 1.03
# Slices of about 50 ms, in rounds that each hold a burst whole or not at all, as a rule.
SLICES_A_ROUND = 10


def _compare(section: Section, name: str, workload: Workload, size: int) -> tuple[Profile, int]:
    """Gives the profile, and how many steps or tokens it is of."""
    require_modules("torch")
    workers = ours, none = [Worker(section, profiler, name) for profiler in (LIGHT, NONE)]
    for worker in workers:
        worker.begin(0, 5)
    for worker in workers:
        worker.seconds(timeout=90)
    slices: dict[str, list[float]] = {LIGHT: [], NONE: []}
    for worker in section.in_turn(workers, fewest=5 * SLICES_A_ROUND, share_of_time=0.8):
        worker.begin(0, size)
        slices[worker.profiler].append(worker.seconds(timeout=20) / size * workload.units_a_second)
    for profiler, times in slices.items():
        starts = range(0, len(times) - SLICES_A_ROUND + 1, SLICES_A_ROUND)
        rounds = [statistics.fmean(times[start : start + SLICES_A_ROUND]) for start in starts]
        section.timings[profiler] = rounds
        section.add(f"{profiler}, {workload.unit}", statistics.fmean(rounds))
    light, alone = section.timings[LIGHT], section.timings[NONE]
    section.figures.append(paired_ratio(f"{LIGHT} / {NONE}", light, alone, TARGET))

    ours.end(section.case)
    none.end(section.case)
    profile = Profile(ours.profile_path)
    bursts = profile.count("bursts WHERE detail = 'trace'")
    section.add("bursts", bursts)
    section.case.between("bursts", bursts, 2, 100)
    return profile, ours.units


def step(section: Section) -> None:
    profile, _ = _compare(section, "step", STEP, 4)
    section.case.between("kernels with an owner", profile.count("operators"), 1000, 1e9)


def decoding(section: Section) -> None:
    profile, tokens = _compare(section, "decoding", DECODING, 200)
    section.case.expect_graph_launches(profile, tokens)
