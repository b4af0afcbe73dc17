"""What a section of the benchmark works with."""

import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from benchmarks.figures import Figure
from harness.case import Case

FEWEST_ROUNDS = 5
Entrant = TypeVar("Entrant")


@dataclass
class Section:
    name: str
    case: Case
    seconds: float
    scratch: Path
    figures: list[Figure] = field(default_factory=list)
    timings: dict[str, list[float]] = field(default_factory=dict)

    def add(self, name: str, value: float, at_most: float | None = None) -> None:
        self.figures.append(Figure(name, value, at_most=at_most))

    def in_turn(
        self,
        entrants: Sequence[Entrant],
        *,
        fewest: int = FEWEST_ROUNDS,
        most: int = 1000,
        share_of_time: float = 1,
    ) -> Iterator[Entrant]:
        """Whole rounds, each in a new order, until the time is up."""
        generator, deadline = random.Random(0), time.monotonic() + self.seconds * share_of_time
        for done in range(most):
            if done >= fewest and time.monotonic() > deadline:
                return
            yield from generator.sample(entrants, len(entrants))
