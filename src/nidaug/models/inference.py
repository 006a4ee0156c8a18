"""A trained network as plain arrays, which save without pickle and run on any device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from lightning import LightningModule
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from nidaug.models.nodes import Node, instantiate_node
from nidaug.models.seeding import CPU, fork_rng, seed_torch

Weights = dict[str, np.ndarray]
# Where estimators sample and predict. `Runtime.use_device` sets it.
inference_device: ContextVar[torch.device] = ContextVar("inference_device", default=CPU)


def export_weights(network: nn.Module) -> Weights:
    return {name: value.cpu().numpy() for name, value in network.state_dict().items()}


def export_network(module: LightningModule, module_node: Node, name: str) -> tuple[Node, Weights]:
    """Return the node and weights that inference needs of a trained `module`.

    That is the network `name` alone for nidaug's own modules. A custom module may compute
    anything around its networks, so it is kept whole, with its `shape` in `module_node`.
    """
    if type(module).__module__.startswith("nidaug."):
        return module.nodes[name], export_weights(module.get_submodule(name))  # type: ignore
    return {**module_node, "shape": module.shape}, export_weights(module)


def instantiate_network(node: Node, width: int, class_count: int) -> nn.Module:
    """Return the untrained network of a node from `export_network`."""
    return instantiate_node(node) if "shape" in node else instantiate_node(node, width, class_count)


@contextmanager
def load_network(
    build_network: Callable[[], nn.Module], weights: Weights, device: torch.device, seed: int = 0
) -> Iterator[nn.Module]:
    """Yield the network in evaluation mode on `device`, with no gradients and a private RNG."""
    with fork_rng(seed, device), torch.no_grad(), _disable_tf32():
        network = build_network()
        network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        seed_torch(seed, device)
        yield network.to(device).eval()


@contextmanager
def _disable_tf32() -> Iterator[None]:
    """Compute in full fp32, so that scores on a GPU match the saved model's on a CPU."""
    cudnn = torch.backends.cudnn
    previous = torch.get_float32_matmul_precision(), cudnn.allow_tf32
    torch.set_float32_matmul_precision("highest")
    cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(previous[0])
        cudnn.allow_tf32 = previous[1]


def measure_complexity(network: nn.Module, forward: Callable[[], object]) -> dict[str, int]:
    """Return the parameter count of `network`, and the FLOPs of `forward` for one row."""
    network.eval()
    with FlopCounterMode(display=False) as counter, fork_rng(0), torch.no_grad():
        forward()
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    return {"parameters": parameter_count, "flops": counter.get_total_flops()}
