"""The cost of tracing, beside other profilers.

Whole runs differ by 15%, so every profiler gets one long-lived worker, and the workers run short
slices in turn. Each round has a new order, and ratios pair the slices of one round.
"""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.figures import added, paired_ratio
from benchmarks.section import Section
from benchmarks.workers import (
    BARE,
    BARE_AS_US,
    CONTROL,
    NONE,
    PAUSED,
    PROFILERS,
    PROTON,
    TORCH,
    WARPLENS,
    Worker,
    build_storm,
)
from harness.machine import Failed, Skipped, require_modules
from harness.profile import Profile

# Long enough for a buffer that filled at the end of a slice to be handed over. Later flushes run
# on other cores, and the shuffle spreads them over all workers alike.
PAUSE_S = 0.015
# Fresh workers take the step over after this, so that no one process's luck decides a close row.
SECONDS_A_TEAM = 45


@dataclass(frozen=True)
class Workload:
    unit: str
    units_a_second: float
    # Untimed work before each slice: it switches the GPU to this process and warms the CPU.
    warm_up: int
    size: int
    # torch.profiler keeps records in memory and stops at 128 MB, which these two stay under.
    size_under_torch: int
    most_rounds: int


STORM = Workload(
    "µs a launch", 1e6, warm_up=200, size=20_000, size_under_torch=2000, most_rounds=100
)
STEP = Workload("ms a step", 1e3, warm_up=1, size=5, size_under_torch=5, most_rounds=80)
DECODING = Workload("µs a token", 1e6, warm_up=2, size=40, size_under_torch=15, most_rounds=100)

# The most that one profiler's time may be of another's, and the most of its added time.
Targets = Mapping[tuple[str, str], float]
STORM_TARGETS = {(WARPLENS, BARE): 1.03}
MODEL_TARGETS = {(WARPLENS, BARE): 1.05, (PAUSED, NONE): 1.02}
MODEL_ADDED_TARGETS = {(WARPLENS, PROTON): 1.0, (WARPLENS, TORCH): 0.5}


class Comparison:
    """A profiler that is missing or fails leaves the comparison, and the others go on."""

    def __init__(self, section: Section, workload: Workload, argument: str, *more: str) -> None:
        self._profilers = (*PROFILERS, *more)
        self._section, self._workload = section, workload
        self.workers: dict[str, Worker] = {}
        for profiler in self._profilers:
            with self._guard(profiler):
                self.workers[profiler] = Worker(section, profiler, argument)
                self.workers[profiler].begin(workload.warm_up, 5 * workload.warm_up)
        self.each(lambda worker: worker.seconds(timeout=90))

    @contextmanager
    def _guard(self, profiler: str) -> Iterator[None]:
        try:
            yield
        except Skipped as reason:
            self._section.case.note(f"skipped {profiler}: {reason}")
        except Failed as reason:
            self._section.case.problems.append(f"{profiler}: {reason}")
            if worker := self.workers.pop(profiler, None):
                self._section.case.problems.append(worker.process.tail(5))
                worker.process.stop()

    def each(self, action: Callable[[Worker], object], *profilers: str) -> None:
        for profiler in profilers or list(self.workers):
            if profiler in self.workers:
                with self._guard(profiler):
                    action(self.workers[profiler])

    def measure(self, share_of_time: float = 1) -> None:
        most = self._workload.most_rounds
        for profiler in self._section.in_turn(
            self._profilers, most=most, share_of_time=share_of_time
        ):
            self.each(self._slice, profiler)
        self._finish()

    def _slice(self, worker: Worker) -> None:
        workload = self._workload
        size = workload.size_under_torch if worker.profiler == TORCH else workload.size
        worker.begin(workload.warm_up, size)
        each = worker.seconds(timeout=20) / size * workload.units_a_second
        self._section.timings.setdefault(worker.profiler, []).append(each)
        time.sleep(PAUSE_S)

    def _finish(self) -> None:
        def end(profiler: str) -> None:
            self.each(lambda worker: worker.end(self._section.case), profiler)

        self.each(self._record_a_step, PAUSED)
        with ThreadPoolExecutor() as pool:
            list(pool.map(end, set(self.workers) - {PAUSED}))

    def _record_a_step(self, worker: Worker) -> None:
        """A paused profiler that could not record would look cheap."""
        case = self._section.case
        case.succeed(case.start([str(case.warplens), "start", str(worker.process.pid)]))
        worker.begin(0, 1)
        worker.seconds(timeout=20)
        worker.end(case)
        case.between("kernels of a step after `start`", worker.recorded("kernels"), 100, 1000)

    def verify(self, expected: Callable[[Worker], int], *, in_graphs: bool = False) -> None:
        """A profiler that missed records would look cheap."""
        case = self._section.case

        def check_kernels(worker: Worker) -> None:
            case.equal(
                f"kernels of {worker.profiler}", worker.recorded("kernels"), expected(worker)
            )

        def check_calls(worker: Worker) -> None:
            calls, kernels = worker.recorded("api_calls"), worker.recorded("kernels")
            launches = worker.units if in_graphs else kernels
            case.between(f"API records of {worker.profiler}", calls, launches, float("inf"))

        self.each(check_kernels, BARE, BARE_AS_US, PROTON, TORCH, WARPLENS)
        self.each(check_calls, BARE, WARPLENS)
        if {BARE, WARPLENS} <= set(self.workers):
            floor, ours = (self.workers[name].recorded("api_calls") for name in (BARE, WARPLENS))
            case.near("API records of bare CUPTI, against warplens's", floor, ours, 0.01)

    def report(self, targets: Targets, added_targets: Targets) -> None:
        section = self._section
        times = {profiler: section.timings[profiler] for profiler in self.workers}
        section.add("rounds", max(map(len, times.values()), default=0))
        for profiler, series in times.items():
            section.add(f"{profiler}, {self._workload.unit}", statistics.fmean(series))
        pairs = [(CONTROL, NONE), (PAUSED, NONE), (BARE, NONE), (BARE_AS_US, BARE)]
        pairs += [(WARPLENS, other) for other in (NONE, BARE, BARE_AS_US, PROTON, TORCH)]
        for one, other in pairs:
            if {one, other} <= set(times):
                name, target = f"{one} / {other}", targets.get((one, other))
                section.figures.append(paired_ratio(name, times[one], times[other], target))
        # Bare CUPTI's own ratios show whether any tracer could meet those targets.
        for one, other in itertools.product((WARPLENS, BARE), (PROTON, TORCH)):
            if {one, other, NONE} <= set(times):
                name, target = f"added time, {one} / {other}", added_targets.get((one, other))
                ours, theirs = (added(times[each], times[NONE]) for each in (one, other))
                section.figures.append(paired_ratio(name, ours, theirs, target))
        self.each(self._report_calls, BARE, WARPLENS)

    def _report_calls(self, worker: Worker) -> None:
        calls, kernels = worker.recorded("api_calls"), worker.recorded("kernels")
        self._section.add(f"{worker.profiler}, API records a kernel", calls / max(kernels, 1))


def storm(section: Section, variant: str = "") -> None:
    comparison = Comparison(section, STORM, f"{build_storm(section.case.compiler)}{variant}")
    comparison.measure()
    comparison.report(STORM_TARGETS, {})
    comparison.verify(lambda worker: worker.units)


def storm_from_eight_threads(section: Section) -> None:
    storm(section, "#own_stream_storm#8")


def step(section: Section) -> None:
    require_modules("torch")
    teams = math.ceil(section.seconds / SECONDS_A_TEAM)
    for _ in range(teams):
        comparison = Comparison(section, STEP, "step", PAUSED)
        comparison.measure(share_of_time=1 / teams)
        kernels_a_step = _verify_step(section, comparison)
        if section.case.problems:
            break
    comparison.report(MODEL_TARGETS, MODEL_ADDED_TARGETS)
    section.add("kernels a step", round(kernels_a_step))


def _verify_step(section: Section, comparison: Comparison) -> float:
    """Gives the kernels of a step."""
    # The count depends on PyTorch's version, so the profilers must agree with one another.
    witness = comparison.workers.get(BARE) or comparison.workers.get(TORCH)
    if not witness:
        raise Failed("no other profiler ran, so the kernel count cannot be verified")
    kernels = witness.recorded("kernels")
    each = kernels / witness.units
    section.case.between("kernels a step", each, 100, 1000)
    comparison.verify(lambda _: kernels)
    return each


def decoding(section: Section) -> None:
    require_modules("torch")
    comparison = Comparison(section, DECODING, "decoding")
    comparison.measure()
    comparison.report(MODEL_TARGETS, MODEL_ADDED_TARGETS)
    ours = comparison.workers.get(WARPLENS)
    if not ours:
        raise Failed("warplens failed, so the graph's kernels cannot be counted")
    nodes = Profile(ours.profile_path).tally("graph_node", "kernels WHERE graph IS NOT NULL")
    section.add("kernels in the graph", len(nodes))
    section.case.between("kernels in the graph", len(nodes), 60, 1000)
    section.case.equal("launches of each node", set(nodes.values()), {ours.units})
    # PyTorch may add kernels of its own to each replay. Those of the set-up are fewer than replays.
    each, set_up = divmod(ours.recorded("kernels"), ours.units)
    comparison.verify(lambda worker: set_up + each * worker.units, in_graphs=True)
