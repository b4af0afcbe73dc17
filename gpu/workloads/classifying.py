"""classifying.py pageable|pinned BATCHES: torchvision's ResNet-50 over batches from the host."""

import sys
import time

import torch
from torchvision.models import resnet50

WARM_UP = 2


def main(memory: str, batches: int) -> None:
    model = resnet50().eval().to("cuda", torch.bfloat16, memory_format=torch.channels_last)
    images = torch.rand(256, 3, 224, 224, pin_memory=memory == "pinned")

    def classify(count: int) -> None:
        with torch.inference_mode():
            for _ in range(count):
                batch = images.to("cuda", non_blocking=True)
                model(batch.to(torch.bfloat16, memory_format=torch.channels_last)).argmax(1)
        torch.cuda.synchronize()

    classify(WARM_UP)
    started = time.perf_counter_ns()
    classify(batches - WARM_UP)
    print(f"iteration_ns={(time.perf_counter_ns() - started) // (batches - WARM_UP)}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
