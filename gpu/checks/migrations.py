"""Managed memory: exact bytes each way, tied to their kernels and allocations."""

from functools import partial

from checks.advice import rules
from harness.case import Case, Run, check

LARGE, SMALL, TURNS = 64 << 20, 16 << 20, 3
OVERVIEW = """
    SELECT kind, cause, device, count(*), sum(bytes), sum(faults), count(kernel_id),
        count(allocation_address), min(start_ns), max(end_ns), sum(end_ns - start_ns)
    FROM migrations GROUP BY 1, 2, 3"""


def explain(case: Case, run: Run) -> None:
    """Adds to a failure all that is needed to tell its cause."""
    if case.problems:
        kernels = "SELECT name, start_ns, end_ns FROM kernels WHERE end_ns - start_ns > 1e6"
        allocations = "SELECT kind, address, bytes, start_ns FROM memory_ops WHERE address"
        for sql in (OVERVIEW, kernels, allocations, "SELECT cause, evidence FROM findings"):
            case.problems.append(f"{' '.join(sql.split())}: {run.profile.rows(sql)}")


def exact(mode: str, case: Case) -> None:
    run = case.trace(case.cuda("managed", mode))
    profile, cause = run.profile, "prefetch" if mode == "prefetches" else "fault"
    case.equal("the program's result", run.fact("last"), str(6 * TURNS))
    case.expect_no_notes(profile)
    large, small = int(run.fact("large")), int(run.fact("small"))
    moved = profile.rows("""SELECT kind, cause, device, allocation_address, sum(bytes)
        FROM migrations WHERE bytes GROUP BY 1, 2, 3, 4""")
    expected = {
        ("to_device", cause, 0, large): TURNS * LARGE,
        ("to_host", cause, 0, large): TURNS * LARGE,
        ("to_device", cause, 0, small): SMALL,
    }
    case.equal("bytes", {row[:-1]: row[-1] for row in moved}, expected)
    rows = profile.rows("""SELECT k.name, sum(bytes)
        FROM migrations m JOIN kernels k ON k.id = m.kernel_id GROUP BY 1""")
    waited: dict[str, int] = dict(rows)
    by_kernel = {"add_one": TURNS * LARGE, "only_once": SMALL} if cause == "fault" else {}
    case.equal("kernels that waited", set(waited), set(by_kernel))
    for name, size in by_kernel.items():
        case.near(f"bytes that {name} waited for", waited.get(name), size, 0.05)
    faulted = set(profile.column("SELECT kind FROM migrations WHERE faults"))
    case.equal("faults", faulted, {"cpu_fault", "gpu_fault"} if by_kernel else {"cpu_fault"})
    outside = "migrations WHERE start_ns < 0 OR end_ns > (SELECT wall_ns FROM run)"
    case.equal("rows outside the run", profile.count(outside), 0)
    case.equal("prefetching is advised", "page-faults" in rules(case, run), cause == "fault")
    case.note(f"{profile.count('migrations')} rows")
    explain(case, run)


for mode in ("faults", "prefetches", "_exit"):
    check(f"migrations/{mode}")(partial(exact, mode))


@check("migrations/stencil", exclusive=True)
def stencil(case: Case) -> None:
    """CUPTI's own records lose a part of these."""
    run = case.trace(case.cuda("managed", "stencil"))
    case.expect_no_notes(run.profile)
    moved = run.profile.rows("SELECT kind, sum(bytes) FROM migrations WHERE bytes GROUP BY 1")
    case.equal("bytes", dict(moved), {"to_device": (TURNS + 1) * LARGE, "to_host": TURNS * LARGE})
    [[stalled, ran]] = run.profile.rows("""SELECT
        (SELECT total(end_ns - start_ns) FROM migrations WHERE kind = 'gpu_fault'),
        (SELECT total(end_ns - start_ns) FROM kernels)""")
    case.between("the share of the kernels' time in faults", stalled / ran, 0.5, 1)
    case.note(f"faults took {stalled / ran:.0%} of the kernels' time")
    explain(case, run)
