"""`--light`: whole graphs, bursts of all else, and the estimates that follow from them."""

import json

from checks.servers import NODES as SERVER_NODES
from checks.servers import Server
from harness.case import Case, check
from harness.profile import Profile

# As in workloads/light.cu.
NODES, NODE_NS, EAGER_NS = 20, 20_000, 400_000
OVERVIEW = """
    SELECT graph, device, stream, nodes, count(*), min(start_ns), max(start_ns),
        CAST(avg(end_ns - start_ns) AS INT)
    FROM graph_launches GROUP BY 1, 2, 3, 4"""


def explain(case: Case, profile: Profile) -> None:
    """Adds to a failure all that is needed to tell its cause."""
    if case.problems:
        case.problems.append(f"graph launches: {profile.rows(OVERVIEW)}")
        case.problems.append(f"kernels: {profile.tally('name, graph', 'kernels')}")
        case.problems.append(f"bursts: {profile.rows('SELECT start_ns, end_ns FROM bursts')}")
        case.problems.append(f"findings: {profile.rows('SELECT cause, evidence FROM findings')}")


@check("light/values", exclusive=True)
def values(case: Case) -> None:
    run = case.trace(case.cuda("light", 20_000), "--light")
    profile, steps, loop_ns = run.profile, int(run.fact("steps")), int(run.fact("loop_ns"))
    case.expect_graph_launches(profile, steps)
    case.between("bursts", profile.count("bursts WHERE detail = 'trace'"), 3, 10)
    allocations = profile.tally("kind", f"memory_ops WHERE bytes = {3 << 20}")
    case.equal("allocations", allocations, {"alloc": 2, "free": 2})
    case.equal(
        "launches of over 5 ms", profile.count("graph_launches WHERE end_ns - start_ns > 5e6"), 0
    )
    # A burst that ends during a launch can leave that one without its nodes.
    partial = profile.count(f"graph_launches WHERE nodes != {NODES}")
    case.between("launches with some of their nodes", partial, 0, profile.count("bursts"))
    divided = "graph-nodes-unavailable" not in profile.causes()
    both = (
        "SELECT graph FROM graph_launches GROUP BY 1 HAVING count(nodes) BETWEEN 1 AND count(*) - 1"
    )
    case.equal("graphs timed whole and by nodes", len(profile.rows(both)), 2 * divided)

    graphs = json.loads(case.report(run.output, "graphs"))
    for graph in graphs:
        case.between("a whole launch", graph["mean_ns"], NODES * NODE_NS, NODES * NODE_NS * 1.25)
    kernels = {row["name"]: row for row in json.loads(case.report(run.output, "kernels"))}
    eager = kernels.get("eager", {})
    case.near("estimated launches", eager.get("count"), steps, 0.1)
    case.near("estimated time", eager.get("total_ns"), steps * EAGER_NS, 0.1)
    if divided:
        case.near("estimated nodes", kernels.get("node", {}).get("count"), steps * NODES, 0.001)
    [gpu] = json.loads(case.report(run.output, "devices"))
    busy = (sum(graph["total_ns"] for graph in graphs) + steps * EAGER_NS) * 100 / loop_ns
    case.near("busy share", gpu["busy_percent"], busy, 0.07)
    case.note(f"{eager.get('count')} of {steps} launches, {gpu['busy_percent']:.0f}% busy")
    explain(case, profile)


@check("light/windows", exclusive=True)
def windows(case: Case) -> None:
    """Its graph is made and first launched before recording ever starts."""
    server = Server(case, "--light", "--paused", "--live")
    for requests in (10, 50_000, 10):
        profile = server.window(requests)
        case.expect_graph_launches(profile, requests)
        if requests == 10 and "graph-nodes-unavailable" not in profile.causes():
            expected = {"node": SERVER_NODES * requests, "eager": requests}
            case.equal("kernels of a short window", profile.kernel_counts(), expected)
        case.expect_findings(profile, [])
        explain(case, profile)
    case.equal("exit status", server.run.wait(20), 0)


@check("light/latest")
def latest(case: Case) -> None:
    server = Server(case, "--light", "--max-size", "20MB")
    for _ in range(80):
        server.serve(10_000)
    run = case.finish(server.run, findings=["latest-kept"])
    case.between("bytes", run.output.stat().st_size, 5e6, 20e6)
    explain(case, run.profile)


@check("light/whole-graphs")
def whole_graphs(case: Case) -> None:
    line = ["nsys", "profile", "--cuda-graph-trace=graph", "-o", "p", *case.cuda("light", 300)]
    run = case.succeed(case.start([str(case.warplens), *line]))
    profile, steps = Profile(case.folder / "p.wlens"), int(run.fact("steps"))
    case.equal("whole launches", profile.count("graph_launches WHERE nodes IS NULL"), steps)
    case.equal("kernels", profile.kernel_counts(), {"eager": steps})
    case.expect_findings(profile, [])
    explain(case, profile)
