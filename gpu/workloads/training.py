"""training.py STEPS [held]: AdamW steps of a small transformer encoder, limited by the CPU.

With `held`, it imports all that it needs and then waits for the end of its input.
"""

import importlib
import sys
import time

import torch


class Trainer:
    def __init__(self, capturable: bool = False) -> None:
        torch.manual_seed(0)
        place = {"device": "cuda", "dtype": torch.bfloat16}
        layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, 0.0, batch_first=True, **place)
        self._model = torch.nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)
        self._optimizer = torch.optim.AdamW(
            self._model.parameters(), lr=1e-4, capturable=capturable
        )
        self._inputs = torch.randn(16, 256, 512, **place)
        self._targets = torch.randn(16, 256, 512, **place)

    def step(self) -> torch.Tensor:
        self._optimizer.zero_grad()
        loss = (self._model(self._inputs) - self._targets).float().square().mean()
        loss.backward()
        self._optimizer.step()
        return loss.detach()

    def run(self, steps: int) -> None:
        for _ in range(steps):
            self.step()
        torch.cuda.synchronize()


def hold() -> None:
    # The optimiser would import this, which takes longer than the steps. It does not start CUDA.
    importlib.import_module("torch._dynamo")
    print("held=1")
    sys.stdin.read()


def main(steps: int) -> None:
    print(f"began={time.monotonic()}")
    trainer = Trainer()
    print(f"reached={time.monotonic()}")
    for _ in range(steps):
        # Reading the loss waits for the GPU, so the step's kernels all run inside its range.
        step = torch.cuda.nvtx.range_start("step")
        print(f"loss={trainer.step().item()!r}")
        torch.cuda.nvtx.range_end(step)
        print(f"reached={time.monotonic()}")


if __name__ == "__main__":
    if sys.argv[2:] == ["held"]:
        hold()
    main(int(sys.argv[1]))
