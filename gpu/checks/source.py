"""`--source`: counts that follow from each kernel's source, and each flaw on its marked line."""

import json
import re
from collections.abc import Mapping, Sequence

from harness.case import Case, Run, check
from harness.machine import WORKLOADS, python_workload
from harness.profile import Profile

# Of every kernel of `flawed_lines.cu` and `flawed_lines.py`, but Triton's product.
WARPS = 128 * 128 * 32
STEPS, PRIVATE_FLOATS = 256, 32
KERNELS = {
    "uncoalesced": "gather",
    "bank-conflicts": "transpose",
    "divergence": "branch",
    "spills": "spill",
}
# The most of each metric on a rule's line, in the flawed kernel and in its twin.
COUNTS = {
    "uncoalesced": {
        "global_sectors": (32 * WARPS, 4 * WARPS),
        "global_sectors_ideal": (4 * WARPS, 4 * WARPS),
    },
    "bank-conflicts": {
        "shared_wavefronts": (32 * WARPS, WARPS),
        "shared_wavefronts_ideal": (WARPS, WARPS),
    },
}


def record(case: Case, program: Sequence[str], *options: str) -> Run:
    """The debug log is kept beside the profile, since it tells which call failed."""
    log = {"WARPLENS_LOG": str(case.folder / f"debug-{len(case.processes) + 1}.log")}
    run = case.finish(case.start_trace(program, "--source", *options, environment=log))
    for cause, evidence in run.profile.rows("SELECT cause, evidence FROM findings"):
        if cause in ("no-machine-code", "no-line-information"):
            case.problems.append(f"{cause}: {evidence}")
    return run


def on_line(profile: Profile, rule: str, total: str, metric: str, sass: str = "") -> int | None:
    sql = f"""SELECT {total}(value) FROM instructions
              WHERE source LIKE '% ' || ? AND metric = ? AND sass LIKE '%' || ? || '%'"""
    value: int | None = profile.column(sql, rule, metric, sass)[0]
    return value


def expect_counts(case: Case, profile: Profile, rules: Sequence[str], is_fixed: bool) -> None:
    for rule in rules:
        for metric, expected in COUNTS.get(rule, {}).items():
            found = on_line(profile, rule, "max", metric)
            case.equal(f"most {metric} on the line of {rule}", found, expected[is_fixed])
    if "divergence" in rules:
        warps, threads = (WARPS // 32, 32) if is_fixed else (WARPS, 1)
        for metric, each in (("executed", 1), ("threads", threads)):
            found = on_line(profile, "divergence", "sum", metric, "FFMA")
            case.equal(f"{metric} of the branch's FFMA", found, STEPS * warps * each)
    if "spills" in rules and is_fixed:
        case.equal("local sectors", on_line(profile, "spills", "sum", "local_sectors"), 0)
    elif "spills" in rules:
        found = on_line(profile, "spills", "sum", "local_sectors", "LDL")
        # The first read is of a known place, and the compiler may see that later ones repeat.
        possible = [4 * WARPS * (PRIVATE_FLOATS - 1) * times for times in (1, 2)]
        case.equal(f"{found} sectors of local loads are one of {possible}", found in possible, True)


def advised_lines(case: Case, profile: Profile) -> dict[str, str]:
    """The text of the line that each rule names."""
    command = [str(case.warplens), "report", str(profile.path), "--view=advice", "--format=json"]
    lines = {}
    for item in json.loads(case.succeed(case.start(command)).stdout):
        if place := re.match(r"\S+:(\d+) ", item["title"]):
            sql = "SELECT source FROM instructions WHERE line = ? LIMIT 1"
            lines[item["rule"]] = str(profile.column(sql, int(place[1]))[0])
    return lines


def expect_advice(case: Case, profile: Profile, rules: Sequence[str]) -> None:
    lines = advised_lines(case, profile)
    marks = {rule: text.split()[-1] for rule, text in lines.items()}
    case.equal(f"the marks of {lines}", marks, {rule: rule for rule in rules})


def expect_twins(case: Case, commands: Mapping[str, Sequence[str]], rules: Sequence[str]) -> None:
    chosen = [word for rule in rules for word in ("-k", f"regex:{KERNELS[rule]}")]
    for variant, command in commands.items():
        profile = record(case, command, *chosen).profile
        expect_counts(case, profile, rules, variant == "fixed")
        expect_advice(case, profile, rules if variant == "flawed" else [])


def cuda_program(case: Case) -> str:
    source = WORKLOADS / "flawed_lines.cu"
    return str(case.compiler.build(source, case.folder / "flawed_lines", "-lineinfo"))


@check("source/cuda-once", exclusive=True)
def cuda_once(case: Case) -> None:
    program = cuda_program(case)
    expect_twins(case, {variant: [program, variant] for variant in ("flawed", "fixed")}, [*KERNELS])


@check("source/with-counters", exclusive=True)
def with_counters(case: Case) -> None:
    options = ("--metrics", "sm__warps_launched.sum,smsp__inst_executed.sum")
    profile = record(case, [cuda_program(case), "flawed", "12"], *options).profile
    expect_counts(case, profile, [*KERNELS], False)
    names = [*KERNELS.values(), "reduce"]
    case.equal("kernels", profile.kernel_counts(), dict.fromkeys(names, 12))
    sampled = "SELECT DISTINCT name FROM instructions WHERE metric = 'samples' AND value > 0"
    case.equal("kernels with samples", set(profile.column(sampled)), set(names))
    counted = "kernels WHERE perturbed AND id IN (SELECT kernel_id FROM instructions)"
    case.equal("counted launches that are perturbed", profile.count(counted), len(names))
    # The hardware agrees, which also shows that each kernel got its own code back.
    by_code = "SELECT name, sum(value) FROM instructions WHERE metric = 'executed' GROUP BY name"
    by_hardware = """SELECT name, value FROM counters JOIN kernels ON id = kernel_id
                     WHERE metric = 'smsp__inst_executed.sum'"""
    executed: dict[str, float] = dict(profile.rows(by_hardware))
    for name, total in profile.rows(by_code):
        case.near(f"instructions of {name}", executed.get(name), total, 0.02)


@check("source/triton", exclusive=True)
def triton(case: Case) -> None:
    program = [*python_workload("flawed_lines", "torch", "triton"), "triton_kernels"]
    for variant, rules in (("flawed", {"uncoalesced", "spills"}), ("fixed", set())):
        run = record(case, [*program, variant], "-k", "regex:^triton_")
        expect_counts(case, run.profile, ["uncoalesced"], variant == "fixed")
        lines = advised_lines(case, run.profile)
        case.equal(f"the rules of {lines}", set(lines), rules)
        local = "instructions WHERE metric = 'local_sectors' AND value > 0"
        case.equal("uses local memory", run.profile.count(local) > 0, run.fact("spills") != "0")


@check("source/numba", exclusive=True)
def numba(case: Case) -> None:
    program = [*python_workload("flawed_lines", "numba"), "numba_kernels"]
    commands = {variant: [*program, variant] for variant in ("flawed", "fixed")}
    expect_twins(case, commands, [*KERNELS])
