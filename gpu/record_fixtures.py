#!/usr/bin/env python3
"""Records what the tests without a GPU replay, and the profile that the demo carries."""

import argparse
import ctypes
import json
import os
import re
import shutil
import sqlite3
import subprocess
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from harness.compiler import Compiler
from harness.machine import find_cupti, find_gpu, find_warplens

FOLDERS = re.compile(r"(?<![\w.])/(?:[^\s/]+/)+")
KEPT_CHECKS = (
    "advice.gallery-*",
    "advice.classifying",
    "advice.cublas",
    "advice.generating",
    "diff.slowdown",
    "hotspots.*",
    "sampling.beside-*",
)
SCRUB = """
UPDATE _run SET host = 'demo', command = without_folders(command);
UPDATE _findings SET evidence = without_folders(evidence), fix = without_folders(fix);
UPDATE _processes SET host = 'demo', command = (SELECT command FROM _run), cupti_path = NULL;
UPDATE _devices SET host = 'demo', uuid = 'GPU-00000000-0000-0000-0000-000000000000';
UPDATE _hotspots SET file = without_folders(file);
UPDATE _code_lines SET file = without_folders(file);
UPDATE _frames SET module = as_if_installed(module);
UPDATE _sites SET file = without_folders(file);
UPDATE OR IGNORE _lines SET file = as_if_installed(file);
VACUUM;
"""


def record_activity(compiler: Compiler, cupti: Path, gpu: str, out: Path) -> None:
    include = f"-I{find_cupti()[1]}"
    flags = ("-shared", "-Xcompiler=-fPIC", "-cudart=none", include)
    recorder = compiler.start("libraries/record_activity.cpp", *flags)
    program = compiler.program("every_record")
    added = {"CUDA_INJECTION64_PATH": str(recorder.result()), "RECORD_CUPTI": str(cupti)}
    lines = subprocess.check_output([program], env=os.environ | added, text=True).splitlines()
    version = ctypes.c_uint()
    ctypes.CDLL(str(cupti)).cuptiGetVersion(ctypes.byref(version))
    records = ",\n".join(lines)
    text = f'{{"gpu": {json.dumps(gpu)}, "records": [\n{records}\n]}}\n'
    (out / f"cupti-api-{version.value}.json").write_text(text)
    print(f"CUPTI API {version.value}: {len(lines)} records")


def as_if_installed(path: str | None) -> str | None:
    """A library's path as if under /usr, since reports tell it from the user's code by that."""
    if path and (library := re.search(r"/(lib|lib64|bin)/.*", path)):
        return f"/usr{library[0]}"
    return path and FOLDERS.sub("", path)


def scrub(profile: Path) -> None:
    with closing(sqlite3.connect(profile)) as database:
        database.create_function("without_folders", 1, lambda it: it and FOLDERS.sub("", it))
        database.create_function("as_if_installed", 1, as_if_installed)
        database.executescript(SCRUB)


def pack(profiles: dict[str, Path], archive: Path) -> None:
    """Keeps a scrubbed copy of each profile, under its key."""
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive, "w:xz") as kept:
        for name, profile in profiles.items():
            copy = Path(scratch) / name
            scrub(shutil.copyfile(profile, copy))
            entry = tarfile.TarInfo(name)
            entry.size = copy.stat().st_size
            with copy.open("rb") as content:
                kept.addfile(entry, content)
    print(f"Kept {len(profiles)} profiles.")


def keep_checked(checks: Path, out: Path) -> None:
    """Takes the profiles that `check.py` left, so that fixtures cost no more GPU time."""
    profiles = sorted(found for name in KEPT_CHECKS for found in checks.glob(f"{name}/*.wlens"))
    if not profiles:
        raise SystemExit(f"{checks} has no profiles. Run `check.py {checks}` first.")
    pack({f"{each.parent.name}.{each.name}": each for each in profiles}, out / "checks.tar.xz")


def record_demo(warplens: Path, out: Path) -> None:
    profile = out / "recording.wlens"
    subprocess.run([warplens, "demo", "-f", "-o", profile], check=True)
    scrub(profile)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", metavar="OUT_DIR", type=Path)
    parser.add_argument("--warplens", metavar="PATH", type=Path)
    parser.add_argument("--cupti", metavar="PATH", type=Path, nargs="+", default=[])
    parser.add_argument("--from-checks", metavar="DIR", type=Path, help="only keep its profiles")
    parser.add_argument("--pack", metavar="FILE", type=Path, nargs="+", help="only keep these")
    arguments = parser.parse_args()
    if arguments.pack:
        pack({each.name: each for each in arguments.pack}, arguments.out / "packed.tar.xz")
        return
    if arguments.from_checks:
        keep_checked(arguments.from_checks, arguments.out)
        return
    gpu = find_gpu()
    if not gpu:
        print("Skipped: no NVIDIA GPU is visible.")
        return
    arguments.out.mkdir(parents=True, exist_ok=True)
    record_demo(find_warplens(arguments.warplens), arguments.out)
    with tempfile.TemporaryDirectory() as scratch:
        compiler = Compiler(Path(scratch), gpu.architecture)
        for cupti in arguments.cupti:
            record_activity(compiler, cupti.resolve(), gpu.name, arguments.out)


if __name__ == "__main__":
    main()
