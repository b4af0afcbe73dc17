"""Real NCCL between two ranks on one GPU."""

import json
from collections.abc import Collection

from harness.case import Case, Run, check
from harness.machine import python_workload

COLLECTIVES = "collectives c JOIN kernels k ON k.id = c.kernel_id"
BUCKET_BYTES = 4 << 20


def record(case: Case, mode: str, findings: Collection[str] = ()) -> Run:
    run = case.trace([*python_workload("collectives", "torch"), mode], findings=findings)
    unknown = run.profile.tally("k.rank, k.name", f"{COLLECTIVES} WHERE bytes IS NULL")
    case.equal("kernels with no call", unknown, {})
    case.equal("sizes", set(run.profile.column("SELECT rank_count FROM collectives")), {2})
    return run


def expect_all_matched(case: Case, run: Run) -> None:
    rows = json.loads(case.report(run.output, "collectives"))
    unmatched = [row for row in rows if row["matched"] != row["count"]]
    case.equal("rows that are not matched across ranks", unmatched, [])


@check("collectives/exact", exclusive=True)
def exact(case: Case) -> None:
    run = record(case, "exact")
    expected: dict[tuple[int, str, int, int | None], int] = {}
    for rank in (0, 1):
        expected |= {
            (rank, "all_reduce", 1_200_000, None): 3,
            (rank, "all_gather", 4_000, None): 1,
            (rank, "reduce_scatter", 12_000, None): 1,
            (rank, "broadcast", 2_000, 1): 1,
            (rank, "send", 4 * (700 + rank), 1 - rank): 1,
            (rank, "recv", 4 * (701 - rank), 1 - rank): 1,
            (rank, ("send", "recv")[rank], 3_600, 1 - rank): 1,
        }
    case.equal("calls", run.profile.tally("k.rank, op, bytes, peer", COLLECTIVES), expected)
    grouped = "SELECT count(DISTINCT kernel_id) FROM collectives WHERE bytes IN (2800, 2804)"
    case.equal("kernels of the group", run.profile.column(grouped), [2])
    expect_all_matched(case, run)


@check("collectives/graph", exclusive=True)
def graph(case: Case) -> None:
    run = record(case, "graph")
    replayed = run.profile.tally("k.rank, op, bytes", f"{COLLECTIVES} WHERE k.graph NOT NULL")
    case.equal("calls in the graph", replayed, {(rank, "all_reduce", 20_000): 4 for rank in (0, 1)})
    expect_all_matched(case, run)


@check("collectives/late-rank", exclusive=True)
def late_rank(case: Case) -> None:
    run = record(case, "late")
    row = json.loads(case.report(run.output, "collectives"))[0]
    case.equal("the last rank", row["last_rank"], 1)
    case.near("seconds of waiting", row["waiting_ns"] / 1e9, 30 * 0.03, 0.3)
    advice = {item["rule"]: item["title"] for item in json.loads(case.report(run.output, "advice"))}
    expected = "Collectives wait for rank 1, whose host is held up in `load_batch`"
    case.equal(f"the late rank, among {advice}", advice.get("late-rank"), expected)


@check("collectives/ddp", exclusive=True)
def ddp(case: Case) -> None:
    run = record(case, "ddp")
    sums = run.profile.tally("k.rank, bytes", f"{COLLECTIVES} WHERE op = 'all_reduce'")
    # The first step has all gradients in one bucket.
    buckets = {3 * BUCKET_BYTES: 1, BUCKET_BYTES: 9}
    expected = {(rank, size): count for rank in (0, 1) for size, count in buckets.items()}
    case.equal("buckets", sums, expected)
    expect_all_matched(case, run)


@check("collectives/hang", exclusive=True)
def hang(case: Case) -> None:
    run = record(case, "hang", ["collective-not-reached"])
    sql = "SELECT evidence FROM findings WHERE cause = 'collective-not-reached'"
    seen = "".join(run.profile.column(sql))
    for part in ("rank 1 never reached collective 3", "all_reduce of 4000", "in save_checkpoint"):
        case.contains("the finding", seen, part)
