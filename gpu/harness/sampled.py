"""Sampled counters, and how they compare with the range profiler's."""

import statistics
from collections import defaultdict
from dataclasses import dataclass

from harness.counters import INSTRUCTIONS, Signature, launches
from harness.machine import Failed
from harness.profile import Profile

TENSOR_CYCLES = "sm__pipe_tensor_cycles_active.sum"
L2_SECTORS = "lts__t_sectors.sum"
OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"
COMPARED = (INSTRUCTIONS, TENSOR_CYCLES, L2_SECTORS)


@dataclass(frozen=True)
class Value:
    mean: float
    uncertainty: float


def by_signature(profile: Profile, metric: str) -> dict[Signature, Value]:
    """The mean over the results of each launch shape.

    Those of a graph replace any others, and those of a step replace those of the warm-up.
    """
    signatures = launches(profile)
    found: dict[Signature, dict[int, list[Value]]] = defaultdict(lambda: defaultdict(list))
    for kernel, kind, launches_of_place, mean, uncertainty in profile.rows(
        """SELECT k.id, iif(graph, 2, EXISTS (
               SELECT 1 FROM ranges r WHERE r.name = 'step' AND r.start_ns < k.start_ns)),
               coalesce(stands_for, 1), value, coalesce(uncertainty, 0)
           FROM counters c JOIN counter_results USING (result_id)
           JOIN kernels k ON k.id = c.kernel_id WHERE metric = ? AND value NOT NULL""",
        metric,
    ):
        found[signatures[kernel]][kind] += [Value(mean, uncertainty)] * launches_of_place
    chosen = {signature: kinds[max(kinds)] for signature, kinds in found.items()}
    return {
        signature: Value(
            statistics.fmean(value.mean for value in values),
            statistics.fmean(value.uncertainty for value in values),
        )
        for signature, values in chosen.items()
    }


def sectors_of_a_launch(counted: Profile) -> float:
    """The L2 traffic of launching in a stream, which is nearly all that the least kernel has."""
    return min(value.mean for value in by_signature(counted, L2_SECTORS).values())


@dataclass(frozen=True)
class Miss:
    signature: Signature
    time: int
    sampled: Value
    truth: float
    # How much of `truth` the sampled launch may rightly lack.
    slack: float

    @property
    def distance(self) -> float:
        excess = self.sampled.mean - self.truth
        return max(excess, -excess - self.slack, 0)

    @property
    def error(self) -> float:
        return self.distance / self.truth


class Comparison:
    """One metric of every launch shape, weighted by its GPU time in the sampled run."""

    def __init__(self, sampled: Profile, counted: Profile, metric: str, slack: float = 0) -> None:
        signatures = launches(sampled)
        times: dict[Signature, int] = defaultdict(int)
        for kernel, time in sampled.rows("SELECT id, end_ns - start_ns FROM kernels"):
            times[signatures[kernel]] += time
        ours = by_signature(sampled, metric)
        truths = {key: it.mean for key, it in by_signature(counted, metric).items() if it.mean > 0}
        misses = [
            Miss(key, times[key], ours[key], truths[key], slack) for key in ours.keys() & truths
        ]
        if not misses:
            raise Failed(f"no kernel has {metric} in both profiles")
        self.misses = sorted(misses, key=lambda miss: miss.error)
        self._time = sum(miss.time for miss in misses)
        self.share_with_values = self._time / sum(times[key] for key in truths)

    def error(self, quantile: float) -> float:
        left = self._time * quantile
        for miss in self.misses:
            left -= miss.time
            if left <= 0:
                return miss.error
        return self.misses[-1].error

    @property
    def share_outside_uncertainty(self) -> float:
        outside = (it for it in self.misses if it.distance > it.sampled.uncertainty)
        return sum(miss.time for miss in outside) / self._time

    def costliest(self) -> list[Miss]:
        return sorted(self.misses, key=lambda miss: -miss.error * miss.time)[:3]


def bursts(profile: Profile) -> list[tuple[int, int]]:
    rows = profile.rows("SELECT start_ns, end_ns FROM bursts WHERE detail = 'counters' ORDER BY 1")
    return [(start, end) for start, end in rows]
