"""Operators, modules, lines and memory of PyTorch, against PyTorch's own figures."""

import json
import re
from collections import Counter
from functools import partial

from harness.case import Case, check
from harness.machine import python_workload
from harness.profile import Profile

LAYERS, STEPS = 4, 4
# Every kernel, copy and memset in the range that is named by the parameter, with its owner.
WORK = """(
    SELECT o.*, w.end_ns - w.start_ns AS ns FROM ranges r
    JOIN (SELECT start_ns, end_ns, owner_id FROM kernels UNION ALL
          SELECT start_ns, end_ns, owner_id FROM memory_ops WHERE kind IN ('copy', 'memset')) w
        ON w.start_ns BETWEEN r.start_ns AND r.end_ns
    LEFT JOIN owners o USING (owner_id) WHERE r.name = ?)"""


def workload(*arguments: str) -> list[str]:
    return [*python_workload("models", "torch"), *arguments]


def percent(profile: Profile, name: str, condition: str) -> float:
    sql = f"SELECT 100.0 * total(CASE WHEN {condition} THEN ns END) / total(ns) FROM {WORK}"
    return float(profile.column(sql, name)[0] or 0)


def shares(times: dict[str, float]) -> Counter[str]:
    return Counter({name: 100 * time / sum(times.values()) for name, time in times.items()})


def products(profile: Profile, name: str) -> dict[tuple[str, str], int]:
    """The calls of products in each phase and module. Another model may have given it a prefix."""
    calls: Counter[tuple[str, str]] = Counter()
    for (phase, module), count in profile.tally(
        "phase, module", f"{WORK} WHERE flops", name
    ).items():
        calls[phase, re.sub(r"^\w*Model(#\d+)?\.", "", module or "")] += count
    return dict(calls)


@check("operators/models", slow=True)
def models(case: Case) -> None:
    """torch.profiler runs in the same process, so both see the same launches."""
    program = [*python_workload("models", "torch", "torchvision", "transformers"), "models"]
    run = case.trace(program, timeout=120)
    profile = run.profile
    for name in ("own", "llama", "resnet"):
        named = percent(profile, name, "operator NOTNULL AND phase NOTNULL")
        case.between(f"{name}: share with an operator and a phase", named, 98, 100.001)
        times = profile.rows(f"SELECT operator, sum(ns) FROM {WORK} GROUP BY 1", name)
        found, expected = shares(dict(times)), shares(json.loads(run.fact(name)))
        worst = max(found | expected, key=lambda it: abs(found[it] - expected[it]))
        apart = found[worst] - expected[worst]
        case.between(f"{name}: points between the shares of {worst}", apart, -2, 2)
        in_modules = percent(profile, name, "phase = 'backward' AND module NOTNULL")
        case.near(
            f"{name}: backward in modules",
            in_modules,
            percent(profile, name, "phase = 'backward'"),
            0.02,
        )
        case.note(f"{name}: {named:.2f}% named, {worst} {apart:+.2f} points")
    attention = [f"module = 'blocks.{it}.attention'" for it in range(LAYERS)]
    layers = [percent(profile, "own", it) for it in attention]
    case.equal("the slowest attention", layers.index(max(layers)), 1)
    lines = profile.column(
        f"SELECT count(DISTINCT line) FROM {WORK} WHERE file LIKE '%llama.py'", "llama"
    )
    case.between("lines of Transformers' model", lines[0], 10, 100)


@check("operators/graph", slow=True)
def graph(case: Case) -> None:
    profile = case.trace(workload("graph")).profile
    key = "operator, module, phase, line, input_shapes"
    eager, replayed = (
        profile.tally(key, f"{WORK} WHERE starts_call AND module NOTNULL", it)
        for it in ("eager", "graph")
    )
    case.between("owners", len(eager), 100, 1000)
    case.equal("calls of each owner in the graph", replayed, eager)
    case.between(
        "share of the graph with an operator",
        percent(profile, "graph", "operator NOTNULL"),
        98,
        100.001,
    )


@check("operators/wrappers", slow=True)
def wrappers(case: Case) -> None:
    profile = case.trace(workload("wrapped"), "--detail", "all").profile
    plain = products(profile, "plain")
    case.equal(
        "products of a layer",
        [plain.get((it, "blocks.2.mlp.0")) for it in ("forward", "backward")],
        [STEPS, 2 * STEPS],
    )
    for name in ("ddp", "fsdp", "fsdp2"):
        case.equal(f"products under {name}", products(profile, name), plain)
    again = products(profile, "checkpoint")
    case.equal("owners under checkpointing", set(again), set(plain))
    case.equal("products done again", again.get(("backward", "blocks.2.mlp.0")), 3 * STEPS)
    for name in ("ddp", "fsdp", "fsdp2", "checkpoint"):
        case.between(
            f"{name}: share with an operator",
            percent(profile, name, "operator NOTNULL"),
            98,
            100.001,
        )


def compiled(mode: str, case: Case) -> None:
    run = case.trace(workload("compiled", mode), timeout=180)
    case.equal("graphs that were compiled", run.fact("graphs"), "1")
    share = partial(percent, run.profile, "compiled")
    whole = share("phase IN ('forward', 'backward')")
    case.between("share of the forward and backward passes", whole, 70, 100)
    placed = (
        100 * share("phase IN ('forward', 'backward') AND (module NOTNULL OR line NOTNULL)") / whole
    )
    # A kernel whose own line is unknown has that of the call of the model, or of its `def`.
    exact = 100 * share("function = 'forward' AND source NOT LIKE 'def %'") / whole
    case.between("compiled time with a module or line", placed, 90, 100.001)
    case.between("compiled time with its own line", exact, 80, 100.001)
    case.between(
        "share of fused softmax",
        share("operator LIKE '%softmax%+%' OR operator LIKE '%+%softmax%'"),
        1,
        100,
    )
    case.note(f"{placed:.1f}% placed, {exact:.1f}% on its own line")


for mode in ("default", "reduce-overhead"):
    check(f"operators/compiled-{mode}", slow=True)(partial(compiled, mode))


@check("operators/memory", slow=True)
def memory(case: Case) -> None:
    run = case.trace(workload("memory"), "--memory")
    peak = int(run.fact("peak"))
    holders = json.loads(case.report(run.output, "peak"))
    case.near("bytes that are held at the peak", sum(it["bytes"] for it in holders), peak, 0.01)
    case.equal("the largest holder", holders[0]["module"], "blocks.1.attention")
    failures = run.profile.column(
        "SELECT DISTINCT bytes FROM allocator_events WHERE kind = 'out_of_memory'"
    )
    case.equal("requests that failed", failures, [1 << 40])
    highest = run.profile.column("SELECT max(allocated_bytes) FROM allocator_events")[0]
    case.equal("the highest level", highest, peak)
