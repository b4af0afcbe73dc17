"""Rotation against CUPTI's kernel replay, for every kernel of one training step."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from benchmarks.figures import added, paired_difference, paired_ratio
from benchmarks.section import Section
from harness.case import Run
from harness.counters import (
    DRAM_READ,
    DRAM_WRITE,
    DURATION,
    HIT_RATE,
    INSTRUCTIONS,
    THROUGHPUT,
    WARPS,
    launches,
    metrics,
    results,
    steps,
)
from harness.machine import Failed, python_workload
from harness.process import Process

STEPS = 30
REPLAYED_STEP = 5
METRICS = (WARPS, INSTRUCTIONS, DRAM_READ, DRAM_WRITE, DURATION, HIT_RATE, THROUGHPUT)


class Training:
    """Whole runs of the training program, with and without counters."""

    def __init__(self, section: Section, rounds: int) -> None:
        self._section, case = section, section.case
        self._program = held_training(STEPS)
        self.plain: list[Process] = []
        self.rotated: list[Run] = []
        # warplens tests a CUPTI once for each machine, which neither method should be charged for.
        case.succeed(case.start_trace(case.cuda("saxpy", "plain", 4096, 1), *metrics(WARPS)))
        self.traced = case.start_trace(self._program)
        self._held_plain = [case.start(self._program) for _ in range(rounds)]
        self._held_rotated = [self._start("rotate") for _ in range(rounds)]
        await_imports([self.traced, *self._held_plain, *self._held_rotated])
        # This run also loads the kernels from disk.
        case.finish(self.traced)

    def count(self, method: str, *options: str) -> Run:
        return self._finish(method, self._start(method, *options))

    def _start(self, method: str, *options: str) -> Run:
        chosen = (*metrics(*METRICS), "--replay", method, *options)
        return self._section.case.start_trace(self._program, *chosen)

    def _finish(self, method: str, run: Run) -> Run:
        case = self._section.case
        case.succeed(run, timeout=240)
        case.equal("kernels", run.profile.count("kernels"), self.traced.profile.count("kernels"))
        for cause in sorted(run.profile.causes()):
            if (note := f"{method}: {cause}") not in case.notes:
                case.note(note)
        if not results(run.profile):
            raise Failed(f"`--replay {method}` gave no results")
        return run

    def rotate(self, rounds: int) -> None:
        case = self._section.case
        for counted in self._section.in_turn([False, True], fewest=rounds, most=rounds):
            if counted:
                self.rotated.append(self._finish("rotate", self._held_rotated.pop()))
            else:
                self.plain.append(case.succeed(self._held_plain.pop()))

    def report_rotation(self) -> None:
        section, first = self._section, self.plain[0]
        rotated, plain = whole_seconds(self.rotated), whole_seconds(self.plain)
        section.timings |= {"no profiler": plain, "rotation": rotated}
        section.figures.append(paired_difference("rotation, added s", rotated, plain))
        parts = list(map(_parts, self.rotated, self.plain))
        for name in parts[0]:
            section.add(f"  {name}", statistics.fmean(each[name] for each in parts))
        costs = _cost_of_steps(self.rotated[-1], self.plain[-1])
        listed = ", ".join(f"{1e3 * seconds:.0f} ({counted})" for seconds, counted in costs)
        section.case.note(f"each step's added ms (launches in a pass), last round: {listed}")
        section.add("passes", max(result.passes for result in results(self.rotated[0].profile)))
        # Some backward kernels add in no fixed order, so plain runs show the usual drift.
        drift = max(_loss_change(other, first) for other in (*self.plain, self.traced))
        section.add("loss change between runs with no counters", drift)
        change = max(_loss_change(run, first) for run in self.rotated)
        section.add("loss change under rotation", change, at_most=4 * drift)


def rotation(section: Section) -> None:
    """Rotation alone, for tuning it without waiting for the replay."""
    training = Training(section, rounds=2)
    training.rotate(rounds=2)
    training.report_rotation()


def rotation_against_replay(section: Section) -> None:
    training = Training(section, rounds=5)
    each_step = steps(training.traced.profile)
    if len(each_step) != STEPS:
        raise Failed(f"expected {STEPS} steps in the trace, found {len(each_step)}")
    period = len(each_step[REPLAYED_STEP])
    skip = list(launches(training.traced.profile)).index(each_step[REPLAYED_STEP][0])
    section.add("kernels a step", period)

    training.rotate(rounds=3)
    replayed = training.count("kernel", "-s", str(skip), "-c", str(period))
    training.rotate(rounds=2)
    plain = whole_seconds(training.plain)
    ours = added(whole_seconds(training.rotated), plain)
    theirs = added(whole_seconds([replayed]) * len(plain), plain)
    section.add("kernel replay, added s", statistics.fmean(theirs))
    section.figures.append(paired_ratio("rotation / kernel replay", ours, theirs, at_most=1 / 12))
    training.report_rotation()
    by_default = training.count("auto")
    [seconds] = whole_seconds([by_default])
    section.add("with no `--replay`, added s", seconds - statistics.fmean(plain))
    _compare(section, training.rotated[0], replayed)


def held_training(count: int) -> list[str]:
    """The command for that many steps, which begin only once the process is waited for."""
    return [*python_workload("training", "torch"), str(count), "held"]


def await_imports(held: Sequence[Process]) -> None:
    """Imports take longer than the steps and are not timed, so all runs do theirs side by side."""
    for process in held:
        process.fact("held", timeout=180)


def whole_seconds(processes: Sequence[Process]) -> list[float]:
    return [sum(_phases(process)) for process in processes]


def _phases(process: Process) -> list[float]:
    """Building the model, each step, and the end of everything. Imports vary, and are left out."""
    times = [float(process.fact("began")), *map(float, process.facts("reached")), process.ended]
    return [end - start for start, end in pairwise(times)]


def _cost_of_steps(rotated: Run, plain: Process) -> list[tuple[float, int]]:
    """The seconds added to each step, and how many of its launches were in a pass."""
    perturbed = launches(rotated.profile, "perturbed").keys()
    counted = [len(perturbed & step) for step in steps(rotated.profile)]
    return list(zip(added(_phases(rotated), _phases(plain))[1:-1], counted, strict=False))


def _parts(rotated: Run, plain: Process) -> dict[str, float]:
    """The first five add up to rotation's cost. The rest show the share that is CUPTI's."""
    building, first, *_, ending = added(_phases(rotated), _phases(plain))
    later = _cost_of_steps(rotated, plain)[1:]
    starts = rotated.profile.column("SELECT start_ns FROM kernels WHERE perturbed ORDER BY 1")
    each = statistics.median(end - start for start, end in pairwise(starts)) / 1e9
    return {
        "starting CUDA and building the model, s": building,
        "the first step, s": first,
        "later steps with a pass, s": sum(seconds for seconds, counted in later if counted),
        "later steps with none, s": sum(seconds for seconds, counted in later if not counted),
        "from the last step to the summary, s": ending,
        "launches in a pass": len(starts),
        "median ms from one of those to the next": 1e3 * each,
        "all of those at that pace, s": len(starts) * each,
    }


def _loss_change(one: Process, other: Process) -> float:
    pairs = zip(one.facts("loss"), other.facts("loss"), strict=True)
    return max(abs(float(loss) - float(usual)) for loss, usual in pairs)


def _compare(section: Section, rotated: Run, replayed: Run) -> None:
    """Pairs by position in the step, or by signature where like launches share a result.

    A copy within the GPU keeps the launches after it from a replay, so those have no truth.
    """
    step = steps(replayed.profile)[REPLAYED_STEP]
    truths = {it.kernel: it for it in results(replayed.profile) if it.methods == {"kernel"}}
    compared = [(index, kernel) for index, kernel in enumerate(step) if kernel in truths]
    section.add("launches that were replayed", len(truths))
    section.add("  of them in the compared step", len(compared))
    section.case.between("launches that were replayed", len(truths), 0.9 * len(step), len(step))
    section.case.between("compared launches", len(compared), 0.7 * len(step), len(step))
    steady = [kernels for kernels in steps(rotated.profile) if len(kernels) == len(step)]
    position = {kernel: index for kernels in steady for index, kernel in enumerate(kernels)}
    ours, theirs = launches(rotated.profile), launches(replayed.profile)
    by_position, by_signature = defaultdict(list), defaultdict(list)
    for result in results(rotated.profile):
        if set(METRICS) <= set(result.values):
            by_signature[ours[result.kernel]].append(result)
            for index in {position.get(kernel) for kernel in result.measured | {result.kernel}}:
                by_position[index].append(result)

    def differing(metric: str, share: float) -> int:
        wrong = []
        for index, kernel in compared:
            truth = truths[kernel].values.get(metric, float("nan"))
            candidates = by_position[index] or by_signature[theirs[kernel]]
            found = [result.values[metric] for result in candidates]
            agree = [abs(value - truth) <= share * truth for value in found]
            if not (all(agree) if by_position[index] else any(agree)):
                wrong.append((index, theirs[kernel], truth, found[:3]))
        section.case.equal(f"(position, launch, replay, rotation) differing in {metric}", wrong, [])
        return len(wrong)

    section.add("kernels paired by position", sum(bool(by_position[i]) for i in range(len(step))))
    section.add("kernels whose warps differ", differing(WARPS, 0), at_most=0)
    section.add("kernels whose instructions differ by over 1%", differing(INSTRUCTIONS, 0.01), 0)
