"""Trains a small Llama-style model, with flaws that docs/tutorials/pytorch.md finds."""

import argparse
import time

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

WIDTH, HEADS, LAYERS, TOKENS, BATCH = 1024, 16, 4, 1024, 8
SECONDS_TO_AUGMENT = 0.008


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=32)
    parser.add_argument("--workers", type=int, default=0, help="processes that load the data")
    parser.add_argument("--vocab", type=int, default=32003, help="the size of the vocabulary")
    return parser.parse_args()


class Documents(Dataset):  # type: ignore[misc]
    """Random tokens, with a transform that keeps the host busy."""

    def __init__(self, vocabulary: int) -> None:
        self.vocabulary = vocabulary

    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> Tensor:
        tokens = np.random.default_rng(index).integers(0, self.vocabulary, TOKENS + 1)
        self.augment(tokens)
        return torch.from_numpy(tokens)

    def augment(self, tokens: np.ndarray) -> None:
        deadline = time.perf_counter() + SECONDS_TO_AUGMENT
        while time.perf_counter() < deadline:
            np.sort(tokens)


class Llama(nn.Module):  # type: ignore[misc]
    """Gives the loss of predicting `targets`. Its second block has naive attention."""

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.emb = nn.Embedding(vocabulary, WIDTH)
        self.blocks = nn.ModuleList(Block(naive=index == 1) for index in range(LAYERS))
        self.norm = RMSNorm()
        self.head = nn.Linear(WIDTH, vocabulary, bias=False)

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = self.emb(tokens)
        for block in self.blocks:
            x = block(x)

        logits = self.head(self.norm(x))
        return functional.cross_entropy(logits.flatten(0, 1), targets.reshape(-1))


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, naive: bool) -> None:
        super().__init__()
        self.n1, self.n2 = RMSNorm(), RMSNorm()
        self.attn = Attn(naive)
        self.mlp = MLP()

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(self.n1(x))
        return x + self.mlp(self.n2(x))


class RMSNorm(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        return self.w * (x * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6))


class Attn(nn.Module):  # type: ignore[misc]
    def __init__(self, naive: bool) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.o = nn.Linear(WIDTH, WIDTH, bias=False)
        self.naive = naive

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).view(BATCH, TOKENS, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        if self.naive:
            scores = q @ k.transpose(-1, -2) / (WIDTH // HEADS) ** 0.5
            future = torch.ones(TOKENS, TOKENS, device=x.device, dtype=torch.bool).triu(1)
            y = scores.masked_fill(future, -1e4).softmax(-1) @ v
        else:
            y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.o(y.transpose(1, 2).reshape(BATCH, TOKENS, WIDTH))


class MLP(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.g = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.u = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.d = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.d(functional.silu(self.g(x)) * self.u(x))


def main() -> None:
    options = parse_options()
    torch.manual_seed(0)
    documents = Documents(options.vocab)
    batches = iter(DataLoader(documents, BATCH, num_workers=options.workers, pin_memory=True))
    with torch.device("cuda"):
        model = Llama(options.vocab)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    for _ in range(options.steps):
        batch = next(batches).to("cuda", non_blocking=True)
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = model(batch[:, :-1], batch[:, 1:])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    print(f"loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
