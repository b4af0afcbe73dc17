"""sampled_step.py eager|graph SECONDS: the training step, again and again for that long.

The graph needs a capturable optimizer, which has some other kernels. Each step is in a range.
"""

import sys
import time
from collections.abc import Callable

import torch

from training import Trainer


def captured(trainer: Trainer) -> Callable[[], object]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        trainer.run(3)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        trainer.step()
    return lambda: graph.replay()


def main(form: str, seconds: float) -> None:
    trainer = Trainer(capturable=form == "graph")
    trainer.run(3)
    step = captured(trainer) if form == "graph" else trainer.step
    end, steps = time.monotonic() + seconds, 0
    while time.monotonic() < end or steps < 12:
        opened = torch.cuda.nvtx.range_start("step")
        step()
        torch.cuda.synchronize()
        torch.cuda.nvtx.range_end(opened)
        steps += 1


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
