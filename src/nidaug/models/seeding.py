"""Seeding of torch alone: `seed_everything` would also change the caller's other generators."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

CPU = torch.device("cpu")


def seed_torch(seed: int, device: torch.device = CPU) -> None:
    """Seed the generators of the CPU and of `device`."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


@contextmanager
def fork_rng(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Make torch deterministic on `device` inside the block, and restore its state afterwards."""
    cudnn = torch.backends.cudnn
    was_deterministic = cudnn.deterministic
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        seed_torch(seed, device)
        cudnn.deterministic = True  # its other algorithms sum gradients in any order
        try:
            yield
        finally:
            cudnn.deterministic = was_deterministic
