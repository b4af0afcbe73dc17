"""The tutorials' commands, on the programs of `examples/`. The pages show these profiles."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from harness.case import Case, check
from harness.machine import REPOSITORY, require_modules

EXAMPLES = REPOSITORY / "examples"


def record(case: Case, name: str, program: list[str], *options: str) -> str:
    """Leaves `NAME.wlens` in the check's folder, where the commands after it look."""
    run = case.trace(program, *options)
    return run.output.rename(case.folder / f"{name}.wlens").name


def rows(case: Case, *words: str) -> list[dict[str, Any]]:
    command = [str(case.warplens), *words, "--format", "json"]
    return list(json.loads(case.succeed(case.start(command)).stdout))


def advice(case: Case, profile: str) -> list[str]:
    return [item["rule"] for item in rows(case, "report", profile, "--view", "advice")]


def change(case: Case, old: str, new: str, name: str) -> float:
    row = next(row for row in rows(case, "diff", old, new) if row["name"] == name)
    return float(row["change_percent"])


def expect_faster(case: Case, old: str, new: str, name: str, percent: float) -> None:
    found = change(case, old, new, name)
    case.between(f"change of {name} in {new}, %", found, -100, -percent)
    case.note(f"{name} in {new} {found:+.0f}%")


@check("tutorials/pytorch", exclusive=True)
def pytorch(case: Case) -> None:
    require_modules("torch")
    train = [sys.executable, Path(shutil.copy(EXAMPLES / "train.py", case.folder)).name]
    slow = record(case, "slow", train)
    fed = record(case, "workers", [*train, "--workers", "4"])
    padded = record(case, "padded", [*train, "--workers", "4", "--vocab", "32008"])
    case.equal("first advice", advice(case, slow)[:1], ["host-gaps"])
    case.contains("the gaps", str(rows(case, "report", slow, "--view", "gaps")), "augment")
    case.equal("first advice with workers", advice(case, fed)[:1], ["unaligned-products"])
    expect_faster(case, slow, fed, "Iteration", 25)
    expect_faster(case, fed, padded, "head", 50)
    if (
        advice(case, padded)[:1] == ["launch-bound"]
        and change(case, fed, padded, "Iteration") > -10
    ):
        page = case.succeed(case.start([str(case.warplens), "diff", fed, padded])).stdout
        case.contains("why the step is no faster", " ".join(page.split()), "most of that saving")
        case.note("this host launches too slowly for padding to shorten the step")
    else:
        expect_faster(case, fed, padded, "Iteration", 10)


@check("tutorials/kernel", exclusive=True)
def kernel(case: Case) -> None:
    profiles = []
    for version, name in enumerate(("naive", "tiles", "padded-tiles"), 1):
        flags = ("-O3", "-lineinfo", f"-DV={version}")
        case.compiler.build(EXAMPLES / "mm.cu", case.folder / f"mm{version}", *flags)
        profiles.append(record(case, name, [f"./mm{version}"], "--set", "full"))
    naive, tiles, padded = profiles
    case.equal("first advice", advice(case, naive)[:1], ["uncoalesced"])
    conflicts = ["bank-conflicts" in advice(case, each) for each in (tiles, padded)]
    case.equal("bank conflicts before and after padding", conflicts, [True, False])
    expect_faster(case, naive, tiles, "matmul", 75)
    expect_faster(case, tiles, padded, "transpose", 20)


@check("tutorials/ranks", exclusive=True)
def ranks(case: Case) -> None:
    require_modules("torch")
    shutil.copy(EXAMPLES / "pair.py", case.folder)
    job = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "pair.py"]
    late, fixed = record(case, "late", job), record(case, "on-time", [*job, "--fixed"])
    gaps = rows(case, "report", late, "--view", "gaps", "--ranks", "1")
    case.contains("the gaps of rank 1", str(gaps), "write_log")
    expect_faster(case, late, fixed, "Iteration", 25)
