"""What a check is, and what it works with."""

import shutil
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.compiler import Compiler
from harness.machine import Failed, Gpu, Skipped
from harness.process import DEFAULT_TIMEOUT, Process
from harness.profile import Profile


@dataclass(frozen=True)
class Tools:
    warplens: Path
    gpu: Gpu
    compiler: Compiler
    cupti: tuple[Path, ...] = ()
    offload: Path | None = None


class Run(Process):
    """One `warplens run`."""

    def __init__(
        self,
        warplens: Path,
        log: Path,
        program: Sequence[str],
        options: Sequence[str],
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.output = Path(f"{log}.wlens")
        self.spool = Path(f"{self.output}.spool")
        command = [str(warplens), "run", "-o", str(self.output), *options, "--", *program]
        super().__init__(command, log, environment)

    @property
    def profile(self) -> Profile:
        return Profile(self.output)


class Case:
    """One check at work. A missed expectation is noted and the check goes on."""

    def __init__(self, tools: Tools, folder: Path) -> None:
        self.warplens = tools.warplens
        self.gpu = tools.gpu
        self.compiler = tools.compiler
        self.cupti = tools.cupti
        self.offload = tools.offload
        self.folder = folder
        self.processes: list[Process] = []
        self.problems: list[str] = []
        self.notes: list[str] = []

    def attempt(self, body: Callable[["Case"], None]) -> str:
        """Runs `body` in a fresh folder, leaves no process behind, and gives ok, FAIL or skip."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        outcome = "ok"
        try:
            body(self)
        except Skipped as reason:
            outcome = "skip"
            self.note(f"skipped: {reason}")
        except Failed as reason:
            self.problems.append(str(reason))
        except Exception:
            self.problems.append(traceback.format_exc(limit=-2).rstrip())
        finally:
            self.stop()
        return "FAIL" if self.problems else outcome

    def stop(self) -> None:
        for process in self.processes:
            process.stop()

    def cuda(self, name: str, *arguments: object) -> list[str]:
        """The command for `workloads/NAME.cu`."""
        return [self.compiler.program(name), *map(str, arguments)]

    def start(
        self, command: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> Process:
        """Starts a command as it is."""
        self.processes.append(Process(command, self._next_log(), environment))
        return self.processes[-1]

    def start_trace(
        self, program: Sequence[str], *options: str, environment: Mapping[str, str] | None = None
    ) -> Run:
        """Starts a program under `warplens run`."""
        run = Run(self.warplens, self._next_log(), program, options, environment)
        self.processes.append(run)
        return run

    def finish(
        self,
        run: Run,
        *,
        status: int = 0,
        findings: Collection[str] = (),
        tolerated: Collection[str] = (),
        complete: bool = True,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> Run:
        """Waits, then expects what holds for every run: its status, findings and tidiness."""
        self.equal("exit status", run.wait(timeout), status)
        self.expect_findings(run.profile, findings, tolerated)
        cut_short = run.profile.count("processes WHERE NOT complete")
        self.equal("every process is complete", cut_short == 0, complete)
        self.equal("the spool is left behind", run.spool.exists(), False)
        return run

    def trace(
        self,
        program: Sequence[str],
        *options: str,
        status: int = 0,
        findings: Collection[str] = (),
        tolerated: Collection[str] = (),
        timeout: float = DEFAULT_TIMEOUT,
    ) -> Run:
        """`start_trace`, then `finish`."""
        run = self.start_trace(program, *options)
        return self.finish(
            run, status=status, findings=findings, tolerated=tolerated, timeout=timeout
        )

    def succeed(self, process: Process, timeout: float = DEFAULT_TIMEOUT) -> Process:
        """Waits, and ends the check unless the status is 0."""
        if status := process.wait(timeout):
            raise Failed(f"exit status {status} from {process.command}")
        return process

    def report(self, profile: Path, view: str) -> str:
        """A view of a profile, as JSON."""
        command = [str(self.warplens), "report", str(profile), "--view", view, "--format", "json"]
        return self.succeed(self.start(command)).stdout

    def expect_findings(
        self, profile: Profile, expected: Collection[str], tolerated: Collection[str] = ()
    ) -> None:
        """Those causes are there, and no other warning or error."""
        for cause in set(expected) - profile.causes():
            self.problems.append(f"no finding {cause}; found {sorted(profile.causes())}")
        serious = "SELECT cause, evidence FROM findings WHERE severity != 'note'"
        for cause, evidence in profile.rows(serious):
            if cause not in expected and cause not in tolerated:
                self.problems.append(f"unexpected finding {cause}: {evidence}")

    def expect_graph_launches(self, profile: Profile, made: int) -> None:
        """Of a light run, in which a graph's last launch in a burst may be left out."""
        bursts = profile.count("bursts WHERE detail = 'trace'")
        self.between("graph launches", profile.count("graph_launches"), made - bursts, made)

    def expect_no_notes(self, profile: Profile) -> None:
        """No finding at all, but for the one that every run has in a sandbox or on an old Linux."""
        self.equal("findings", profile.causes() - {"host-samples-incomplete"}, set())

    def equal(self, what: str, found: object, expected: object) -> None:
        if found == expected:
            return
        if isinstance(found, dict) and isinstance(expected, dict):
            keys = [key for key in expected | found if found.get(key) != expected.get(key)]
            what += f" ({len(keys)} differ)"
            found, expected = ({key: side.get(key) for key in keys} for side in (found, expected))
        self.problems.append(f"{what}: expected {expected!r:.500}, found {found!r:.500}")

    def between(self, what: str, found: float | None, low: float, high: float) -> None:
        if found is None or not low <= found <= high:
            self.problems.append(f"{what}: expected {low:.10g} to {high:.10g}, found {found}")

    def near(self, what: str, found: float | None, expected: float, share: float) -> None:
        self.between(what, found, expected * (1 - share), expected * (1 + share))

    def contains(self, what: str, found: str, expected: str) -> None:
        if expected not in found:
            self.problems.append(f"{what}: expected {expected!r} in {found[-300:]!r}")

    def note(self, text: str) -> None:
        """Adds a measured figure to the check's line."""
        self.notes.append(text)

    def _next_log(self) -> Path:
        return self.folder / str(len(self.processes) + 1)


@dataclass(frozen=True)
class Check:
    name: str
    body: Callable[[Case], None]
    exclusive: bool = False
    slow: bool = False


CHECKS: list[Check] = []


def check(
    name: str, *, exclusive: bool = False, slow: bool = False
) -> Callable[[Callable[[Case], None]], Callable[[Case], None]]:
    """Registers a check as `topic/name`.

    An exclusive one has the GPU to itself, as timing and counters need. Slow ones start first.
    """

    def register(body: Callable[[Case], None]) -> Callable[[Case], None]:
        CHECKS.append(Check(name, body, exclusive, slow))
        return body

    return register
