"""generating.py cudnn|flash TOKENS: `generate` of Transformers, with a GPT-2 of random weights.

cuDNN's attention builds a plan on the host for each new length, and so for each token.
"""

import sys
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel

WARM_UP = 4


def main(attention: str, tokens: int) -> None:
    torch.backends.cuda.enable_cudnn_sdp(attention == "cudnn")
    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config()).eval().bfloat16()
    prompt = torch.arange(1, 17, device="cuda")[None]

    def generate(count: int) -> None:
        model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            min_new_tokens=count,
            max_new_tokens=count,
            pad_token_id=0,
        )
        torch.cuda.synchronize()

    generate(WARM_UP)
    started = time.perf_counter_ns()
    generate(tokens)
    print(f"iteration_ns={(time.perf_counter_ns() - started) // tokens}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
