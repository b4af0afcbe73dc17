"""Windows of a program that goes on: `--paused`, `start`, `stop` and `--live`."""

import time
from pathlib import Path

from harness.case import Case, check
from harness.counters import WARPS
from harness.profile import Profile

NODES = 3


class Server:
    def __init__(self, case: Case, *options: str) -> None:
        self._case, self._served = case, 0
        self.run = case.start_trace(case.cuda("server"), *options)
        self._pid = self.run.fact("pid")

    def serve(self, request: object) -> None:
        self.run.send(str(request))
        self.run.fact("served", self._served)
        self._served += 1

    def ask(self, command: str) -> str:
        asking = self._case.start([str(self._case.warplens), command, self._pid])
        return self._case.succeed(asking, 20).stdout.strip()

    def window(self, request: object) -> Profile:
        """Serves one request while paused, and then the one that is recorded."""
        self.serve(7)
        self.ask("start")
        self.serve(request)
        return Profile(Path(self.ask("stop")))


def expect_requests(case: Case, profile: Profile, requests: int) -> None:
    expected = {("node", "capture"): NODES * requests, ("eager", "request"): requests}
    case.equal("kernels and their ranges", profile.kernel_ranges(), expected)
    case.equal("named devices", profile.count("devices WHERE name IS NOT NULL"), 1)
    case.equal("incomplete processes", profile.count("processes WHERE NOT complete"), 0)
    case.expect_findings(profile, [])


@check("servers/windows", exclusive=True)
def windows(case: Case) -> None:
    server = Server(case, "--paused")
    for requests in (10, 5000):
        profile = server.window(requests)
        expect_requests(case, profile, requests)
        case.equal("waits", profile.count("synchronizations"), 1)
    beside_slow = server.window("slow")
    case.equal("kernels beside one that runs on", beside_slow.kernel_counts(), {"eager": 5})
    case.expect_findings(beside_slow, ["work-unfinished"])
    expect_requests(case, server.window(20), 20)
    case.finish(server.run)


@check("servers/back-to-back", exclusive=True)
def back_to_back(case: Case) -> None:
    """Each request follows `start` at once, and each `start` follows `stop` at once."""
    server = Server(case, "--paused")
    windows = []
    for requests in (20_000, *[200] * 10):
        server.ask("start")
        server.serve(requests)
        windows.append((Path(server.ask("stop")), requests))
    for path, requests in windows:
        expect_requests(case, Profile(path), requests)
    case.finish(server.run)


@check("servers/duration-and-live", exclusive=True)
def duration_and_live(case: Case) -> None:
    server = Server(case, "--paused", "--duration", "1", "--live")
    server.ask("start")
    server.serve(10)
    deadline = time.monotonic() + 5
    while "warplens: live:" not in server.run.stderr or "Saved" not in server.run.stderr:
        if time.monotonic() > deadline:
            case.problems.append("no summary or no live line while the program ran")
            break
        time.sleep(0.05)
    server.serve(7)
    expect_requests(case, case.finish(server.run).profile, 10)


@check("servers/counters", exclusive=True)
def counters(case: Case) -> None:
    server = Server(case, "--paused", "--metrics", WARPS, "-k", "eager", "-c", "2")
    for _ in range(2):
        profile = server.window(4)
        case.equal("kernels", profile.kernel_counts(), {"node": NODES * 4, "eager": 4})
        case.equal("warps", profile.column("SELECT value FROM counters"), [1, 1])
        case.expect_findings(profile, [])
    case.finish(server.run)


@check("servers/hotspots", exclusive=True)
def hotspots(case: Case) -> None:
    """CUPTI cannot switch the trace of kernels on beside the first window's sampler."""
    server = Server(case, "--paused", "--hotspots")
    for _ in range(2):
        profile = server.window(4)
        case.equal("kernels", profile.kernel_counts(), {"node": NODES * 4, "eager": 4})
        case.expect_findings(profile, [], ["hotspots-incomplete"])
    case.succeed(server.run)
