"""A child process whose output goes to files and whose every wait has a deadline."""

import os
import re
import resource
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.machine import Failed

DEFAULT_TIMEOUT = 60.0


def prepare_environment(scratch: Path) -> None:
    """Sets what every child inherits."""
    os.environ.update(
        PYTHONUNBUFFERED="1",
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
        TRITON_CACHE_DIR=str(scratch / "triton"),
        CUPY_CACHE_DIR=str(scratch / "cupy"),
        WARPLENS_CACHE=str(scratch / "warplens"),
    )
    # Some workloads crash on purpose.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A shell's background job ignores SIGINT and SIGQUIT, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)


class Process:
    """Runs in a process group of its own. Workloads state facts as `name=value` lines."""

    def __init__(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self.command = shlex.join(command)
        self._stdout, self._stderr = Path(f"{log}.stdout"), Path(f"{log}.stderr")
        Path(f"{log}.command").write_text(self.command + "\n")
        self.started = self.ended = time.monotonic()
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                cwd=log.parent,
                env={**os.environ, **(environment or {})},
                start_new_session=True,
            )
        self.pid = self._child.pid
        self._over = threading.Event()
        threading.Thread(target=self._reap, daemon=True).start()

    def _reap(self) -> None:
        self._child.wait()
        self.ended = time.monotonic()
        self._over.set()

    @property
    def stdout(self) -> str:
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    def send(self, line: str) -> None:
        assert self._child.stdin
        try:
            os.write(self._child.stdin.fileno(), f"{line}\n".encode())
        except BrokenPipeError:
            raise Failed(f"it ended before it could read {line!r}") from None

    def facts(self, name: str) -> list[str]:
        return re.findall(rf"^{re.escape(name)}=(.*)\n", self.stdout, re.MULTILINE)

    def fact(self, name: str, index: int = 0, timeout: float = DEFAULT_TIMEOUT) -> str:
        """The value of the program's `index`th such line, waiting for it if need be."""
        deadline = time.monotonic() + timeout
        while True:
            over = self._over.is_set()
            if len(values := self.facts(name)) > index:
                return values[index]
            if over:
                raise Failed(f"it ended with status {self._child.returncode} before `{name}=`")
            if time.monotonic() > deadline:
                raise Failed(f"it did not print `{name}=` within {timeout:g} s")
            time.sleep(0.01)

    def wait(self, timeout: float = DEFAULT_TIMEOUT) -> int:
        """Closes its input. Gives its exit status, or minus its signal."""
        assert self._child.stdin
        self._child.stdin.close()
        if not self._over.wait(timeout):
            self.stop()
            raise Failed(f"it was still running after {timeout:g} s")
        return self._child.returncode

    def stop(self) -> None:
        """Ends the process group, if its leader still runs."""
        for how in (signal.SIGTERM, signal.SIGKILL):
            if not self._over.is_set():
                try:
                    os.killpg(self.pid, how)
                except ProcessLookupError:
                    return
                self._over.wait(3)

    def tail(self, lines: int) -> str:
        parts = [f"$ {self.command}"]
        for name, text in (("stdout", self.stdout), ("stderr", self.stderr)):
            kept = [line[:240] for line in text.splitlines() if line.strip()][-lines:]
            parts += [f"{name}| {line}" for line in kept]
        return "\n".join(parts)
