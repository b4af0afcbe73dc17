"""`--set basic` with no other flag gives each kernel its Compute and Memory, and harms none."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from checks import odd
from checks.counting import FLOATS, count
from harness.case import Case, check
from harness.counters import HIT_RATE, WARPS, launches, metrics, results
from harness.machine import python_workload
from harness.profile import Profile

# The methods of each program's results.
SCHEDULES = {
    "once": {"kernel"},
    "a-few-times": {"kernel"},
    "sweep": {"kernel"},
    "warmed-up": {"kernel", "rotate"},
    "alternating": {"rotate"},
}
WANTED_SHARE = 0.9


@dataclass(frozen=True)
class Shortfall:
    """A program's kernels that have no whole values of Compute and Memory."""

    # Those with lower bounds in any result, which the summary shows under a note.
    bounded: list[str]
    lacking: list[str]


# Of each program that has run.
SHORTFALLS: dict[str, Shortfall] = {}


def shortfall(case: Case, path: Path) -> Shortfall:
    profile = Profile(path)
    every = launches(profile)
    of_graphs = set(profile.column("SELECT kernel_id FROM counters WHERE scope = 'graph'"))
    shown = {
        (every[row["kernel_id"]].mangled, row["lower_bounds"])
        for row in json.loads(case.report(path, "counters"))
        if None not in (row["compute_percent"], row["memory_percent"])
        and row["kernel_id"] not in of_graphs
    }
    return Shortfall(
        bounded=sorted(kernel for kernel, is_bound in shown if is_bound),
        lacking=sorted({it.mangled for it in every.values()} - {kernel for kernel, _ in shown}),
    )


def schedule(name: str, case: Case) -> None:
    program = [odd.build(case.compiler, "schedules"), name]
    log = case.folder / f"{name}.log"
    run = case.start_trace(program, "--set", "basic", environment={"WARPLENS_LOG": str(log)})
    case.finish(run, timeout=30)
    case.equal("wrong", run.fact("wrong"), "0")
    every, found = launches(run.profile), results(run.profile)
    case.equal("kernels", len(every), int(run.fact("kernels")))
    case.equal("methods", {method for it in found for method in it.methods}, SCHEDULES[name])
    warps = {every[it.kernel]: it.values.get(WARPS) for it in found}
    case.equal("warps", warps, {launch: launch.warps for launch in every.values()})
    SHORTFALLS[name] = shortfall(case, run.output)
    case.equal("kernels without whole Compute and Memory", SHORTFALLS[name], Shortfall([], []))
    holds = log.read_text().count("taking a new hold")
    case.note(f"{holds} holds, {run.ended - run.started:.1f} s")
    case.between("holds on the counters", holds, 1, 6)


for name in SCHEDULES:
    check(f"whole/{name}", exclusive=True)(partial(schedule, name))


@check("whole/lower-bounds", exclusive=True)
def lower_bounds(case: Case) -> None:
    """DRAM limits saxpy, so one pass comes near its true Memory."""

    def saxpy(*options: str, findings: list[str]) -> dict[str, Any]:
        program = case.cuda("saxpy", "plain", FLOATS, 1)
        run = count(case, program, "--set", "basic", *options, findings=findings)
        rows: list[dict[str, Any]] = json.loads(case.report(run.output, "counters"))
        return next(row for row in rows if row["name"] == "saxpy")

    whole = saxpy(findings=[])
    look = saxpy("--replay", "rotate", findings=["counters-incomplete"])
    case.equal("lower bounds", [whole["lower_bounds"], look["lower_bounds"]], [False, True])
    case.near("Memory", look["memory_percent"], whole["memory_percent"], 0.1)
    case.between("Compute", look["compute_percent"], 1, whole["compute_percent"] * 1.1)


@check("whole/graph-under-a-count", exclusive=True)
def graph_under_a_count(case: Case) -> None:
    program = case.cuda("sequences", "graph-with-host-node")
    run = count(case, program, *metrics(WARPS, HIT_RATE), "-c", "3", findings=["graph-not-split"])
    found = run.profile.rows("SELECT method, value FROM counters WHERE metric = ?", WARPS)
    case.equal("(method, warps)", found, [("rotate", 4 * (30 + 50))] * 3)


@check("whole/warm-up-and-graph", exclusive=True)
def warm_up_and_graph(case: Case) -> None:
    """A kernel's launches and its node have different handles."""
    options = (*metrics(WARPS, HIT_RATE), "--replay", "rotate", "-c", "3")
    run = count(case, case.cuda("sequences", "graph"), *options)
    case.equal("methods", [it.methods for it in results(run.profile)], [{"rotate"}] * 3)


@check("whole/children", exclusive=True)
def children(case: Case) -> None:
    """CUPTI makes one range of a parent, its child and the device runtime's own warps."""
    program = [odd.build(case.compiler, "device_launches"), "dynamic-parallelism"]
    run = count(
        case,
        program,
        "--set",
        "basic",
        findings=["work-not-recorded"],
        tolerated=["launches-differ"],
    )
    case.equal("counters-invalid", "counters-invalid" in run.profile.causes(), False)
    found = results(run.profile)
    case.note(str([(it.methods, it.values.get(WARPS), f"{len(it.nulls)} NULL") for it in found]))
    case.equal("results", len(found), 1)
    for result in found:
        case.between("warps", result.values.get(WARPS), 2, 4)


def held(name: str, options: tuple[str, ...], case: Case) -> None:
    """Alone, `consumer` waits for microseconds. A trial holds its thread for 40 ms."""
    program = [odd.build(case.compiler, "waiting"), name]
    run = case.trace(program, *options, tolerated=odd.COVERAGE)
    case.equal("wrong", run.fact("wrong"), "0")
    lengthened = run.profile.count("kernels WHERE name = 'consumer' AND perturbed")
    case.between("perturbed launches of consumer", lengthened, 1, 6)
    # A sampler's set-up takes half a second. Holds of under 20 ms are not recorded, and add up.
    for view, column, most in (
        ("kernels", "max_ns", 20e6),
        ("counters", "duration_ns", 20e6),
        ("api", "max_ns", 100e6),
        ("devices", "span_ns", 200e6),
    ):
        rows = json.loads(case.report(run.output, view))
        if view == "api":
            rows = [row for row in rows if "Launch" in row["name"]]
        longest = max((row[column] or 0 for row in rows), default=0)
        case.note(f"{view} {longest / 1e6:.2f} ms")
        case.between(f"{column} in {view}", longest, view != "counters", most)


for name in ("waits-for-kernel", "waits-for-thread", "waits-for-host"):
    check(f"whole/held/{name}", exclusive=True)(partial(held, name, ("--set", "basic")))
check("whole/held/hotspots", exclusive=True)(
    partial(held, "waits-for-kernel", ("--hotspots", "-k", "producer"))
)


@check("whole/training", exclusive=True)
def training(case: Case) -> None:
    """It copies its layers within the GPU, between launches that are replayed."""
    program = [*python_workload("training", "torch"), "16"]
    run = count(case, program, "--set", "basic", tolerated=["launches-differ"], timeout=90)
    case.equal("steps", len(run.facts("loss")), 16)
    case.equal("kernels with no Compute or Memory", shortfall(case, run.output).lacking, [])


@check("whole/grid", exclusive=True)
def grid(case: Case) -> None:
    """The target counts what the summary shows, be it a whole value or a lower bound.

    It runs only those programs that no earlier check has.
    """
    for name in SCHEDULES.keys() - SHORTFALLS.keys():
        schedule(name, case)
    for source, names in odd.PROGRAMS.items():
        for name in names:
            if name not in odd.COUNTED:
                odd.unharmed(source, name, odd.MODES["counters"], case)
                odd.COUNTED[name] = odd.COUNTED[name].rename(case.folder / f"{name}.wlens")
            SHORTFALLS[name] = shortfall(case, odd.COUNTED[name])
    short = {name: it.lacking for name, it in SHORTFALLS.items() if it.lacking}
    bounded = [name for name, it in SHORTFALLS.items() if it.bounded and name not in short]
    shown = len(SHORTFALLS) - len(short)
    case.note(f"{shown} of {len(SHORTFALLS)} programs show both figures, which the target counts")
    case.note(f"{shown - len(bounded)} have only whole values")
    case.note(f"{len(bounded)} have lower bounds: {bounded}")
    case.note(f"{len(short)} lack a figure: {[*short]}")
    if shown < WANTED_SHARE * len(SHORTFALLS):
        case.problems += [
            f"{name}: not even lower bounds for {kernels}" for name, kernels in short.items()
        ]
