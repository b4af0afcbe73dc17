"""Programs with one odd feature each, under every mode of recording.

Each must print and return what it does alone, and its trace must have every kernel that it says it
launched. A new mode joins `MODES`, and a new feature `PROGRAMS`.
"""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.case import Case, check
from harness.compiler import Compiler
from harness.machine import Skipped, find_nvcc
from harness.profile import Profile

PROGRAMS = {
    "waiting": (
        *("waits-for-kernel", "waits-for-thread", "waits-for-copy", "waits-for-host"),
        *("waits-for-branch", "waits-for-value", "host-callback", "callback-threads"),
    ),
    "heap": ("heap", "large-heap"),
    "launches": (
        *("printf", "assert", "cooperative", "clusters", "dependent-launch", "many-launches"),
        *("green-context", "two-contexts"),
    ),
    "memory": (
        "pinned",
        "pinned-pointer",
        "registered",
        "pageable",
        "managed",
        "stream-ordered",
        "mapped",
        "device-copy",
        "ipc",
    ),
    "graphs": (
        *("if-node", "while-node", "memory-nodes"),
        *("wide-graph", "updated-graph", "child-graph"),
    ),
    "device_launches": ("dynamic-parallelism", "tail-launch", "fire-and-forget"),
}


@dataclass(frozen=True)
class Mode:
    line: str
    # The view that must have rows, for a mode that needs the GPU's counters to itself.
    fills: str | None = None


MODES = {
    "trace": Mode("run"),
    "kernels-only": Mode("run --trace kernels"),
    "arguments": Mode("run --args --stacks"),
    "memory": Mode("run --memory"),
    "light": Mode("run --light"),
    "counters": Mode("run --set basic", "counters"),
    "few-counters": Mode("run --set basic -c 2", "counters"),
    "ncu": Mode("ncu -c 4", "counters"),
    "hotspots": Mode("run --hotspots", "hotspots"),
    "some-hotspots": Mode("run --hotspots -s 2 -c 3", "hotspots"),
    "source": Mode("run --source", "instructions"),
    "source-and-counters": Mode("run --source --set basic", "instructions"),
    "quick": Mode("run --set quick", "counters"),
    "sample": Mode("run --sample", "samples"),
}
NEVER_REPLAYED = (
    "printf",
    "assert",
    "pinned",
    "pinned-pointer",
    "registered",
    "pageable",
    "managed",
    "stream-ordered",
    "mapped",
    "ipc",
)
# These say what a mode could not measure. Any other warning or error fails the check.
COVERAGE = {
    *("counters-incomplete", "kernel-may-wait", "replay-not-safe", "graph-not-split"),
    *("launches-differ", "hotspots-incomplete", "caches-not-emptied"),
    "instructions-not-counted",
}


def build(compiler: Compiler, source: str) -> str:
    stubs = find_nvcc().parents[1] / "lib64" / "stubs"
    flags = ["-rdc=true", "-lcudadevrt"] if source == "device_launches" else []
    return str(compiler.start(f"odd/{source}.cu", f"-L{stubs}", "-lcuda", *flags).result())


ALONE: dict[str, list[str]] = {}
# Each program's profile under `--set basic`.
COUNTED: dict[str, Path] = {}


def own_lines(output: str) -> list[str]:
    """What a program printed, without the pages of a front end."""
    return [line for line in output.splitlines() if line.partition("=")[0].isidentifier()]


def is_seen_whole(profile: Profile) -> bool:
    """Whether a light run's first burst lasted to its end, and no graph was timed as a whole."""
    rests = (
        "bursts b JOIN windows w USING (process_id) WHERE detail = 'trace' AND b.end_ns < w.end_ns"
    )
    return not profile.count(rests) and not profile.count("graph_launches WHERE nodes IS NULL")


def unharmed(source: str, name: str, mode: Mode, case: Case) -> None:
    if source == "launches" and int(case.gpu.architecture.removeprefix("sm_")) < 90:
        raise Skipped("clusters and dependent launches need compute capability 9.0")
    program = [build(case.compiler, source), name]
    if name not in ALONE:
        ALONE[name] = own_lines(case.succeed(case.start(program)).stdout)
    command, *options = mode.line.split()
    dashes = ["--"] * (command == "run")
    run = case.start([str(case.warplens), command, "-o", "p.wlens", *options, *dashes, *program])
    case.equal("exit status", run.wait(15), 0)
    case.equal("output", own_lines(run.stdout), ALONE[name])

    profile = Profile(case.folder / "p.wlens")
    if mode == MODES["counters"]:
        COUNTED[name] = case.folder / "p.wlens"
    if "--light" in options and not is_seen_whole(profile):
        work = profile.count("kernels") + profile.count("graph_launches")
        case.between("kernels and graphs", work, 1, math.inf)
        case.between("kernels", profile.count("kernels"), 0, int(run.fact("kernels")))
        case.expect_findings(profile, [], ["work-not-recorded"] * (source == "device_launches"))
        return
    case.equal("kernels", [str(profile.count("kernels"))], run.facts("kernels"))
    if name == "green-context":
        sms = profile.column("SELECT DISTINCT available_sms FROM occupancy")
        case.equal("SMs of the green context", sms, [16])
    unrecorded = source == "device_launches"
    expected = ["work-not-recorded"] * unrecorded + ["memory-not-followed"] * (
        "--memory" in options
    )
    # Kernels that the trace lacks look like another process's to `--set quick`.
    shared = {"gpu-shared"} if unrecorded or name == "ipc" else set()
    case.expect_findings(profile, expected, COVERAGE | shared)
    if mode.line.startswith("run") and mode != MODES["kernels-only"]:
        case.equal("has migrations", profile.count("migrations") > 0, name == "managed")
    if source in ("heap", "device_launches") or name in NEVER_REPLAYED:
        case.equal("replayed results", profile.count("counters WHERE method = 'kernel'"), 0)
    if mode.fills and not profile.count(mode.fills):
        case.note(f"no {mode.fills}")
        case.between("findings that say why", len(profile.causes() & COVERAGE), 1, len(COVERAGE))
        if name == "many-launches" or (name == "green-context" and "--source" not in options):
            case.problems.append(f"{mode.fills} is empty")


for source, names in PROGRAMS.items():
    for name in names:
        for title, mode in MODES.items():
            body = partial(unharmed, source, name, mode)
            check(f"odd/{name}/{title}", exclusive=mode.fills is not None)(body)
