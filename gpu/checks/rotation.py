"""Rotation over sequences that are not one kernel in a loop. No hint about the period is given."""

import json
import re
from collections.abc import Collection
from functools import partial

from checks.counting import count
from harness.case import Case, Run, check
from harness.counters import (
    FFMA,
    HIT_RATE,
    WARPS,
    Signature,
    launches,
    metrics,
    results,
    steps,
)
from harness.machine import Failed, python_workload

ROTATE = ("--replay", "rotate")
SEVERAL_PASSES = (WARPS, FFMA, HIT_RATE)


def chain_ffma(launch: Signature) -> int:
    """Each thread of `chain<N>` does N."""
    return launch.threads * int(re.findall(r"chainILi(\d+)E", launch.mangled)[0])


def expect_true_values(
    case: Case, run: Run, wanted: Collection[Signature], names: Collection[str]
) -> None:
    """Each wanted launch has a whole result, each value is true, and none mixes unlike launches."""
    every = launches(run.profile)
    covered, wrong, mixed = set(), [], []
    for result in results(run.profile):
        launch = every[result.kernel]
        # A short kernel's hit rate can be too noisy to keep.
        if set(names) - {HIT_RATE} <= set(result.values) and result.passes > 1:
            covered.add(launch)
        truth = {WARPS: launch.warps}
        if "chain" in launch.mangled:
            truth[FFMA] = chain_ffma(launch)
        wrong += [
            (launch, name, value, result.values[name])
            for name, value in truth.items()
            if result.values.get(name, value) != value
        ]
        mixed += [(launch, every.get(k)) for k in result.measured if every.get(k) != launch]
    missing = list(set(wanted) - covered)
    case.note(f"{len(set(wanted)) - len(missing)} of {len(set(wanted))} distinct launches")
    case.equal(f"{len(missing)} launches with no whole result", missing, [])
    case.equal(f"{len(wrong)} wrong (launch, metric, true, found)", wrong, [])
    case.equal(f"{len(mixed)} joins of unlike launches", mixed, [])
    stated = any("cover" in line.lower() and "%" in line for line in run.stderr.splitlines())
    case.equal("the summary states the share of GPU time covered", stated, True)


def expect_chains(case: Case, run: Run, names: Collection[str]) -> None:
    chains = launches(run.profile, "name = 'chain'")
    case.equal("launches of chain", len(chains), sum(map(int, run.facts("launches"))))
    expect_true_values(case, run, chains.values(), names)


def sequence(mode: str, names: tuple[str, ...], case: Case) -> None:
    run = count(case, case.cuda("sequences", mode), *metrics(*names), *ROTATE, timeout=60)
    expect_chains(case, run, names)


for mode, names in (
    ("variable-lengths", SEVERAL_PASSES),
    ("drifting", SEVERAL_PASSES),
    ("two-streams", SEVERAL_PASSES),
    ("two-threads", SEVERAL_PASSES),
    # Each pass over 3,000 kernels takes seconds.
    ("long-period", (WARPS, FFMA)),
):
    check(f"counters/{mode}", exclusive=True)(partial(sequence, mode, names))


@check("counters/graph-nodes", exclusive=True)
def graph_nodes(case: Case) -> None:
    run = count(case, case.cuda("sequences", "graph"), *metrics(*SEVERAL_PASSES), "-k", "chain")
    expect_chains(case, run, SEVERAL_PASSES)
    case.equal("kernels", run.profile.kernel_counts(), {"chain": 123, "empty": 40})
    case.equal("kernels of the graph", run.profile.count("kernels WHERE graph IS NOT NULL"), 160)
    counted = run.profile.tally("k.name", "counters c JOIN kernels k ON k.id = c.kernel_id")
    case.equal("kernels with counters", list(counted), ["chain"])


@check("counters/torch-graph", exclusive=True)
def torch_graph(case: Case) -> None:
    program = [*python_workload("torch_counted", "torch"), "graph"]
    options = (*metrics(*SEVERAL_PASSES), "--nvtx-include", "replays")
    run = count(case, program, *options, tolerated=["launches-differ"], timeout=60)
    in_graph = launches(run.profile, "graph IS NOT NULL")
    case.equal("graphs", len(run.profile.tally("graph", "kernels WHERE graph IS NOT NULL")), 1)
    each_node = run.profile.tally("graph_node", "kernels WHERE graph IS NOT NULL")
    case.equal("launches of each node", set(each_node.values()), {30})
    expect_true_values(case, run, in_graph.values(), SEVERAL_PASSES)


@check("counters/whole-graph", exclusive=True)
def whole_graph(case: Case) -> None:
    program = case.cuda("sequences", "graph-with-host-node")
    run = count(case, program, *metrics(WARPS, HIT_RATE), findings=["graph-not-split"])
    case.equal("kernels", run.profile.kernel_counts(), {"chain": 40})
    found = run.profile.rows("SELECT scope, value FROM counters WHERE metric = ?", WARPS)
    case.equal("(scope, warps)", found, [("graph", 4 * (30 + 50))])


@check("counters/reset-and-exit", exclusive=True)
def reset_and_exit(case: Case) -> None:
    run = count(case, case.cuda("sequences", "reset"), *metrics(WARPS))
    case.equal("warps", run.profile.column("SELECT value FROM counters ORDER BY 1"), [1, 2, 3, 4])


@check("counters/tensor-flop", exclusive=True)
def tensor_flop(case: Case) -> None:
    program = [*python_workload("torch_counted", "torch"), "gemm"]
    run = count(case, program, "--set", "roofline", "-c", "1", timeout=60)
    rows = json.loads(case.report(run.output, "counters"))
    case.equal("tensor FLOP", [row["tensor_flop"] for row in rows], [int(run.fact("flop"))])


@check("counters/communication", exclusive=True)
def communication(case: Case) -> None:
    run = count(case, case.cuda("sequences", "communication"), *metrics(*SEVERAL_PASSES))
    case.equal("kernels that waited in vain for their peer", run.fact("missed"), "0")
    expect_chains(case, run, SEVERAL_PASSES)
    found = run.profile.tally(
        "perturbed, id IN (SELECT kernel_id FROM counters)", "kernels WHERE name GLOB 'nccl*'"
    )
    case.equal("communication kernels by (perturbed, counted)", found, {(0, 0): 60})


def expect_separated(case: Case, run: Run, name: str) -> None:
    """For launches that look alike, whose true FFMA counts the program printed in order."""
    kernels, counts = launches(run.profile, f"name = '{name}'"), run.facts("ffma")
    if not counts or len(kernels) != len(counts):
        raise Failed(f"expected {len(counts)} launches of {name}, found {len(kernels)}")
    truth = dict(zip(kernels, map(int, counts), strict=True))
    covered = set()
    for result in results(run.profile):
        joined = {truth.get(kernel) for kernel in result.measured | {result.kernel}}
        case.equal("true FFMA of the launches joined", joined, {truth[result.kernel]})
        if FFMA in result.values:
            case.equal("FFMA", result.values[FFMA], truth[result.kernel])
            covered.add(truth[result.kernel])
    case.equal("variants with a result", covered, set(truth.values()))


@check("counters/alternating", exclusive=True)
def alternating(case: Case) -> None:
    program, flag = case.cuda("sequences", "alternating"), "launches-differ"
    run = count(case, program, *metrics(*SEVERAL_PASSES), *ROTATE, tolerated=[flag])
    if flag not in run.profile.causes():
        expect_separated(case, run, "counted_loop")


@check("counters/triton-autotune", exclusive=True)
def triton_autotune(case: Case) -> None:
    program = python_workload("triton_autotune", "torch", "triton")
    run = count(case, program, *metrics(*SEVERAL_PASSES), *ROTATE, timeout=60)
    expect_separated(case, run, "variant")
    expect_true_values(case, run, launches(run.profile).values(), SEVERAL_PASSES)


@check("counters/training-step", exclusive=True)
def training_step(case: Case) -> None:
    program, names = [*python_workload("training", "torch"), "25"], (WARPS, HIT_RATE)
    # One elementwise kernel with one shape serves tensors of different sizes.
    run = count(case, program, *metrics(*names), *ROTATE, tolerated=["launches-differ"], timeout=60)
    every, each_step = launches(run.profile), steps(run.profile)
    case.equal("steps", len(each_step), 25)
    sizes = {len(step) for step in each_step[2:]}
    case.equal(f"different kernel counts among steady steps {sizes}", len(sizes), 1)
    expect_true_values(case, run, [every[k] for step in each_step[-1:] for k in step], names)
