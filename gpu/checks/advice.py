"""Advice on the gallery of planted flaws, on real programs and on a large cuBLAS product."""

import json
import shlex
from functools import partial

from checks.counting import count
from harness.case import Case, Run, check
from harness.machine import python_workload

# Each is a rule of advice, and the program of `gallery.cu` that breaks it.
SEEN_IN_A_TRACE = (
    "launch-bound",
    "host-gaps",
    "synchronization",
    "pageable-copies",
    "tiny-copies",
    "allocation-in-loop",
    "too-few-blocks",
)
SEEN_BY_COUNTERS = (
    "low-occupancy",
    "uncoalesced",
    "bank-conflicts",
    "spills",
    "divergence",
    "idle-tensor-cores",
)
VARIANTS = ("flawed", "fixed")
STEPS = 30
TOKENS = 60


def rules(case: Case, run: Run) -> list[str]:
    return [item["rule"] for item in json.loads(case.report(run.output, "advice"))]


def record(case: Case, flaw: str, variant: str) -> Run:
    program = case.cuda("gallery", flaw, variant)
    if flaw in SEEN_IN_A_TRACE:
        return case.trace(program)
    # Counters have checks of their own. Here a missing value matters only if a rule needs it.
    return count(case, program, "--set", "full", "-c", "1", tolerated=["counters-invalid"])


def planted(flaw: str, case: Case) -> None:
    flawed, fixed = [record(case, flaw, variant) for variant in VARIANTS]
    case.equal("first advice", rules(case, flawed)[:1], [flaw])
    case.equal("the twin gets it too", flaw in rules(case, fixed), False)
    if flaw == "spills":
        sql = "SELECT max(local_per_thread) FROM kernels"
        case.between("local memory", flawed.profile.column(sql)[0], 1, float("inf"))
        case.equal("local memory of the twin", fixed.profile.column(sql), [0])
    speed_up = int(flawed.fact("iteration_ns")) / int(fixed.fact("iteration_ns"))
    case.between("speed-up of the fix", speed_up, 1.2, float("inf"))
    case.note(f"the fix is {speed_up:.1f} times as fast")


for flaw in SEEN_IN_A_TRACE + SEEN_BY_COUNTERS:
    check(f"advice/gallery-{flaw}", exclusive=True)(partial(planted, flaw))


@check("advice/training", exclusive=True)
def training(case: Case) -> None:
    run = case.trace([*python_workload("training", "torch"), str(STEPS)])
    summary = json.loads(case.report(run.output, "summary"))
    case.between("iterations", summary["iterations"], STEPS - 4, STEPS)
    steps = "SELECT avg(end_ns - start_ns) FROM ranges WHERE name = 'step' AND start_ns >= ?"
    step = run.profile.column(steps, summary["steady_start_ns"] or 0)[0]
    case.near("time an iteration, beside its NVTX range", summary["iteration_ns"], step, 0.1)
    items = json.loads(case.report(run.output, "advice"))
    case.equal("first advice", [item["rule"] for item in items[:1]], ["launch-bound"])
    case.equal("advice on library kernels", [it["title"] for it in items if it["mangled"]], [])


def expect_iterations(case: Case, run: Run, count: int) -> None:
    """The loop is found with no NVTX, and is as fast as the program's own clock says."""
    summary = json.loads(case.report(run.output, "summary"))
    case.between("iterations", summary["iterations"], count - 4, count + 4)
    own = int(run.fact("iteration_ns"))
    case.near("time an iteration, beside the program's clock", summary["iteration_ns"], own, 0.1)


def expect_first_advice(case: Case, flawed: Run, fixed: Run, rule: str) -> None:
    """It is that rule, and promises what the fix really saved."""
    first = json.loads(case.report(flawed.output, "advice"))[0]
    case.equal("first advice", first["rule"], rule)
    before, after = (int(run.fact("iteration_ns")) for run in (flawed, fixed))
    saved = 100 * (1 - after / before)
    case.near("% that it promised, beside what the fix saved", first["saving_percent"], saved, 0.25)
    case.note(f"promised {first['saving_percent']:.0f}%, saved {saved:.0f}%")


@check("advice/classifying", exclusive=True)
def classifying(case: Case) -> None:
    program = python_workload("classifying", "torchvision")
    pageable, pinned = (case.trace([*program, kind, str(STEPS)]) for kind in ("pageable", "pinned"))
    expect_iterations(case, pageable, STEPS)
    expect_first_advice(case, pageable, pinned, "pageable-copies")
    case.equal("advice after pinning", rules(case, pinned), [])


@check("advice/generating", exclusive=True)
def generating(case: Case) -> None:
    program = python_workload("generating", "transformers")
    cudnn, flash = (
        case.trace([*program, attention, str(TOKENS)], timeout=90)
        for attention in ("cudnn", "flash")
    )
    expect_iterations(case, flash, TOKENS)
    case.equal("advice without cuDNN", rules(case, flash), ["launch-bound"])
    if int(cudnn.fact("iteration_ns")) < 2 * int(flash.fact("iteration_ns")):
        case.note("this PyTorch does not have cuDNN plan for each token")
        return
    expect_iterations(case, cudnn, TOKENS)
    expect_first_advice(case, cudnn, flash, "host-gaps")
    advice = case.report(cudnn.output, "advice")
    case.contains("the kernel that follows the gaps", advice, "before cudnn")


@check("advice/ranker", exclusive=True)
def ranker(case: Case) -> None:
    program = python_workload("ranker", "torch")
    flawed, fixed = (case.trace([*program, kind]) for kind in ("flawed", "fixed"))
    planted = {"pageable-copies", "idle-tensor-cores"}
    case.equal("flaws with no advice", planted - set(rules(case, flawed)), set())
    case.equal("flaws that the fix left", planted & set(rules(case, fixed)), set())
    advice = case.report(flawed.output, "advice")
    case.contains("the line that waits", advice, "come from `above += int(")
    case.near("the result", int(fixed.fact("above")), int(flawed.fact("above")), 0.002)
    speed_up = int(flawed.fact("iteration_ns")) / int(fixed.fact("iteration_ns"))
    case.between("speed-up of the fix", speed_up, 3, float("inf"))
    case.note(f"the fix is {speed_up:.1f} times as fast")


def suggested_flags(case: Case, run: Run) -> list[str]:
    """Those of the first command that its advice suggests."""
    commands = [item["command"] for item in json.loads(case.report(run.output, "advice"))]
    words = shlex.split(next(command for command in commands if command))
    return words[2 : words.index("--")]


@check("advice/unaligned-products", exclusive=True)
def unaligned_products(case: Case) -> None:
    program = python_workload("vocabulary", "torch")
    odd, padded = ([*program, size, str(STEPS)] for size in ("32003", "32064"))
    flawed, fixed = case.trace(odd), case.trace(padded)
    expect_first_advice(case, flawed, fixed, "unaligned-products")
    case.equal("advice after padding", rules(case, fixed), [])
    case.contains("the size", case.report(flawed.output, "advice"), "Pad 32,003 to 32,008")
    # With no operators, the size comes from the arguments of cuBLAS.
    unnamed = case.trace(odd, "--trace", "kernels,api")
    flags = ("--trace", "kernels,api", *suggested_flags(case, unnamed))
    named = case.report(case.trace(odd, *flags).output, "advice")
    case.contains("the size, from the suggested command", named, "=32003 to a multiple of 8")


@check("advice/suggested-counters", exclusive=True)
def suggested_counters(case: Case) -> None:
    program = case.cuda("gallery", "uncoalesced", "flawed")
    flags = suggested_flags(case, case.trace(program))
    run = count(case, program, *flags, tolerated=["counters-invalid"])
    case.equal(f"first advice after {shlex.join(flags)}", rules(case, run)[:1], ["uncoalesced"])


@check("advice/cublas", exclusive=True)
def cublas(case: Case) -> None:
    run = case.trace(python_workload("products", "torch"))
    case.between("kernels", run.profile.count("kernels"), 40, float("inf"))
    case.equal("advice", rules(case, run), [])
