"""ranker.py flawed|fixed: scores batches of items, with four common flaws or with none.

The flaws: a wait for each chunk of scores, pageable uploads, `empty_cache()` and FP32 products.
"""

import sys
import time

import torch
from torch import nn

ITEMS, FEATURES, WIDTH, CHUNKS = 16384, 512, 2048, 128
WARM_UP, BATCHES = 3, 40


def count_by_chunks(scores: torch.Tensor) -> int:
    above = 0
    for chunk in scores.chunk(CHUNKS):
        above += int((chunk > chunk.mean()).sum())
    return above


def count_at_once(scores: torch.Tensor) -> int:
    chunks = scores.reshape(CHUNKS, -1)
    return int((chunks > chunks.mean(dim=1, keepdim=True)).sum())


def main(is_fixed: bool) -> None:
    torch.manual_seed(0)
    layers = (nn.Linear(FEATURES, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
    model = nn.Sequential(*layers, nn.Linear(WIDTH, 8)).cuda().requires_grad_(False)
    pages = [torch.randn(ITEMS, FEATURES) for _ in range(4)]
    if is_fixed:
        pages = [page.pin_memory() for page in pages]
        torch.set_float32_matmul_precision("high")
    above = 0
    for batch in range(WARM_UP + BATCHES):
        if batch == WARM_UP:
            began = time.perf_counter_ns()
        scores = model(pages[batch % len(pages)].cuda(non_blocking=is_fixed)).mean(dim=1)
        if is_fixed:
            above += count_at_once(scores)
        else:
            above += count_by_chunks(scores)
            torch.cuda.empty_cache()
    print(f"iteration_ns={(time.perf_counter_ns() - began) // BATCHES}")
    print(f"above={above}")


if __name__ == "__main__":
    main(sys.argv[1] == "fixed")
