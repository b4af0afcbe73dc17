"""Clocks, power, temperature and sharing, against what nvidia-smi says."""

import json

from harness.case import Case, Run, check

OVERVIEW = """
    SELECT device, throttle, is_idle, other_processes, count(*), min(time_ns), max(time_ns),
        min(sm_clock_mhz), max(sm_clock_mhz), max(max_sm_clock_mhz), min(power_mw), max(power_mw),
        max(temperature_c)
    FROM device_states GROUP BY 1, 2, 3, 4"""


def ask_nvidia_smi(case: Case, query: str) -> list[str]:
    command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
    return case.succeed(case.start(command)).stdout.splitlines()


def explain(case: Case, run: Run) -> None:
    """Adds to a failure all that is needed to tell its cause."""
    if case.problems:
        case.problems.append(f"readings: {run.profile.rows(OVERVIEW)}")
        case.problems.append(f"GPUs: {run.profile.rows('SELECT uuid, host FROM devices')}")
        case.problems.append(f"nvidia-smi: {ask_nvidia_smi(case, '--query-gpu=uuid,pstate')}")


@check("device-state/readings")
def readings(case: Case) -> None:
    run = case.trace(case.cuda("busy", 2500))
    profile = run.profile
    case.expect_no_notes(profile)
    case.between("readings", profile.count("device_states"), 10, 200)
    [(uuid,)] = profile.rows("SELECT uuid FROM devices")
    limits = ask_nvidia_smi(case, "--query-gpu=uuid,clocks.max.sm")
    highest = next(int(line.split(",")[1]) for line in limits if line.startswith(uuid))
    sane = f"""sm_clock_mhz BETWEEN 100 AND {highest} AND max_sm_clock_mhz = {highest}
        AND power_mw BETWEEN 5e3 AND 2e6 AND temperature_c BETWEEN 10 AND 105 AND throttle NOT NULL
        AND time_ns BETWEEN 0 AND (SELECT wall_ns + 1e9 FROM run)"""
    case.equal("odd readings", profile.count(f"device_states WHERE ({sane}) IS NOT 1"), 0)
    [gpu] = json.loads(case.report(run.output, "devices"))
    case.between("mean clock while working", gpu["sm_clock_mhz"], highest / 3, highest + 1)
    case.note(f"{gpu['sm_clock_mhz']} MHz, {gpu['power_mw']} mW, {gpu['other_processes']} others")
    explain(case, run)


@check("device-state/shared")
def shared(case: Case) -> None:
    other = case.start(case.cuda("busy", 15000))
    other.fact("ready")
    run = case.start_trace(case.cuda("busy", 2500))
    run.fact("ready")
    listed = ask_nvidia_smi(case, "--query-compute-apps=pid")
    case.finish(run)
    # In some containers NVML lists no process, or gives them all one id.
    case.note(f"nvidia-smi lists {listed[:4]}")
    case.equal("the summary says shared", "was shared with" in run.stderr, len(set(listed)) > 1)
    explain(case, run)
