"""`--set quick`. Each profile keeps its raw samples, so a failure can be mended without a GPU."""

from collections.abc import Collection, Sequence

from checks.counting import FLOATS, count, saxpy_kernels
from harness.case import Case, check
from harness.counters import DRAM_READ, DRAM_WRITE, INSTRUCTIONS, metrics
from harness.machine import Failed, python_workload
from harness.profile import Profile
from harness.sampled import (
    COMPARED,
    L2_SECTORS,
    OCCUPANCY,
    Comparison,
    Value,
    bursts,
    sectors_of_a_launch,
)


def sample(case: Case, program: Sequence[str], tolerated: Collection[str] = ()) -> Profile:
    profile = count(case, program, "--set", "quick", tolerated=tolerated, timeout=60).profile
    lengths = [f"{(end - start) / 1e6:.0f}" for start, end in bursts(profile)]
    case.note(f"bursts of {', '.join(lengths)} ms")
    case.equal("perturbed kernels", profile.count("kernels WHERE perturbed"), 0)
    return profile


def values(profile: Profile, kernel: str, metric: str) -> list[Value]:
    rows = profile.rows(
        """SELECT value, uncertainty FROM counters JOIN kernels ON id = kernel_id
           WHERE name = ? AND metric = ? AND value NOT NULL""",
        kernel,
        metric,
    )
    return [Value(*row) for row in rows]


def value(profile: Profile, kernel: str, metric: str) -> Value:
    if found := values(profile, kernel, metric):
        return found[0]
    reasons = profile.tally("reason", "counter_results")
    raise Failed(f"{kernel} has no {metric}; results by reason: {reasons}")


@check("quick/saxpy", exclusive=True)
def saxpy(case: Case) -> None:
    profile = sample(case, case.cuda("saxpy", "plain", FLOATS, 6000))
    case.equal("kernels", profile.kernel_counts(), saxpy_kernels(6000))
    case.equal("findings of other work", "gpu-shared" in profile.causes(), False)
    case.near("bytes read", value(profile, "saxpy", DRAM_READ).mean, 8 * FLOATS, 0.02)
    case.near("bytes written", value(profile, "saxpy", DRAM_WRITE).mean, 4 * FLOATS, 0.05)
    case.near("the first kernel's bytes", value(profile, "fill", DRAM_WRITE).mean, 8 * FLOATS, 0.15)
    counted = count(case, case.cuda("saxpy", "plain", FLOATS, 20), "--set", "basic").profile
    dram_share = "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"
    for metric, share in ((INSTRUCTIONS, 0.02), (OCCUPANCY, 0.1), (dram_share, 0.1)):
        truth = value(counted, "saxpy", metric).mean
        case.near(metric, value(profile, "saxpy", metric).mean, truth, share)


@check("quick/step", exclusive=True)
def step(case: Case) -> None:
    program = python_workload("sampled_step", "torch")
    counted = count(case, [*program, "eager", "0"], *metrics(*COMPARED), timeout=60).profile
    # Counted kernels are launched in a stream, and a graph's nodes need not have that traffic.
    of_a_launch = sectors_of_a_launch(counted)
    case.note(f"{of_a_launch:.0f} L2 sectors of a launch")
    for form in ("eager", "graph"):
        profile = sample(case, [*program, form, "3"])
        for metric in COMPARED:
            slack = of_a_launch if (form, metric) == ("graph", L2_SECTORS) else 0
            found, what = Comparison(profile, counted, metric, slack), f"{form}, {metric}"
            before = len(case.problems)
            case.note(f"{what}: {found.error(0.5):.1%}, {found.error(0.9):.1%}")
            case.between(f"{what}: median error", found.error(0.5), 0, 0.02)
            case.between(f"{what}: 90th percentile", found.error(0.9), 0, 0.1)
            case.between(f"{what}: time with values", found.share_with_values, 0.95, 1)
            case.between(f"{what}: beyond uncertainty", found.share_outside_uncertainty, 0, 0.1)
            if len(case.problems) > before:
                case.problems += map(str, found.costliest())


@check("quick/two-streams", exclusive=True)
def two_streams(case: Case) -> None:
    profile = sample(case, case.cuda("two_streams", 1500))
    case.near("bytes of `reads`", value(profile, "reads", DRAM_READ).mean, 4 * FLOATS, 0.1)
    # Its launches in the second stream always overlap, so they may have no value, but no wrong one.
    for each in [value(profile, "computes", DRAM_READ), *values(profile, "computes", DRAM_READ)]:
        case.between("bytes of `computes`", each.mean - each.uncertainty, -FLOATS, FLOATS / 25)
    case.note(f"reasons: {profile.tally('reason', 'counter_results')}")


@check("quick/another-process", exclusive=True)
def another_process(case: Case) -> None:
    other = case.start(case.cuda("saxpy", "plain", FLOATS // 4, 60_000))
    profile = sample(case, case.cuda("saxpy", "plain", FLOATS, 4000))
    other.stop()
    case.equal("it is noticed", "gpu-shared" in profile.causes(), True)
    for each in values(profile, "saxpy", DRAM_READ):
        case.near("bytes read", each.mean, 8 * FLOATS, 0.03)


@check("quick/two-ranks", exclusive=True)
def two_ranks(case: Case) -> None:
    profile = sample(case, python_workload("sampled_ranks", "torch"))
    reductions = profile.tally("pid", "kernels WHERE name LIKE 'nccl%AllReduce%'")
    case.equal("all-reduces of each rank", list(reductions.values()), [150, 150])
    negations = profile.rows(
        """WITH negations AS (SELECT * FROM kernels WHERE demangled LIKE '%neg_kernel%')
           SELECT value, (SELECT min(grid_x) FROM negations), grid_x FROM counters
           JOIN negations ON id = kernel_id WHERE metric = ? AND value NOT NULL""",
        DRAM_READ,
    )
    case.between("results for the negation", len(negations), 1, 100)
    for read, smallest_grid, grid in negations:
        case.near("its bytes read", read, 4 * FLOATS * grid / smallest_grid, 0.1)
