"""The host sampler, against the times that programs measure for themselves."""

import json

from checks.clusters import two_ranks
from harness.case import Case, Run, check
from harness.machine import Skipped, python_workload
from harness.profile import Profile

TOLERANCE = 0.15


def compare(case: Case, profile: Profile, function: str, states: str, seconds: float) -> None:
    """Those states took that long inside the function."""
    found = profile.column(
        """SELECT total(end_ns - start_ns) / 1e9 FROM host_samples WHERE instr(?, state)
           AND stack_id IN (SELECT stack_id FROM host_frames WHERE function = ?)""",
        states,
        function,
    )[0]
    case.near(f"seconds of {function} ({states})", found, seconds, TOLERANCE)
    case.note(f"{function} {found:.3f} of {seconds:.3f} s")


def compare_gaps(case: Case, run: Run, cause: str, function: str, seconds: float) -> None:
    """The `gaps` view gives the function that time, less what lay outside the steady state."""
    rows = json.loads(case.report(run.output, "gaps"))
    meant = [row for row in rows if (row["cause"], row["function"]) == (cause, function)]
    found = sum(row["idle_ns"] for row in meant) / 1e9
    case.between(f"idle seconds of {function}", found, seconds / 2, seconds * (1 + TOLERANCE))
    case.note(f"{function} in gaps {found:.3f} of {seconds:.3f} s")


def require_native_frames(profile: Profile) -> None:
    sql = "SELECT evidence FROM findings WHERE cause = 'host-samples-incomplete'"
    for evidence in profile.column(sql):
        raise Skipped(evidence.replace("\n", "; "))


@check("host/loader-and-collector")
def loader_and_collector(case: Case) -> None:
    run = case.trace([*python_workload("host", "torch"), "loader"])
    # A sandbox does not tell a wait for a pipe from others.
    compare(case, run.profile, "load", "pipe blocked", float(run.fact("load")))
    compare(case, run.profile, "tidy", "gc", float(run.fact("tidy")))
    compare_gaps(case, run, "loader", "load", float(run.fact("load")))
    compare_gaps(case, run, "gc", "tidy", float(run.fact("tidy")))
    case.contains("advice", case.report(run.output, "advice"), "waiting for workers, host.py:")


@check("host/native")
def native(case: Case) -> None:
    run = case.trace(case.cuda("host"))
    require_native_frames(run.profile)
    expected = {"cpu_chemistry": "running runnable", "rest": "sleep", "solve": "cuda_wait"}
    for function, states in expected.items():
        compare(case, run.profile, function, states, int(run.fact(function)) / 1e9)
    compare_gaps(case, run, "running", "cpu_chemistry", int(run.fact("cpu_chemistry")) / 1e9)


@check("host/late-rank", slow=True)
def late_rank(case: Case) -> None:
    job, profile = two_ranks(case, [*python_workload("host", "mpi4py"), "late-rank"])
    require_native_frames(profile)
    waits = """SELECT rank FROM host_samples JOIN host_frames USING (stack_id)
        WHERE state = 'mpi_wait' AND function = 'exchange'
        GROUP BY rank HAVING sum(end_ns - start_ns) > 5e8"""
    case.equal("ranks that wait", profile.column(waits), [0])
    compare(case, profile, "exchange", "mpi_wait", float(job.fact("exchange")))
