"""The conditions under which a replayed CUDA graph trains exactly as the eager step does."""

from collections.abc import Iterable, Iterator
from typing import Any

from lightning import LightningModule
from lightning.pytorch.callbacks import GradientAccumulationScheduler

# Lightning calls these inside a step, and a replay runs no Python.
_STEP_HOOKS = (
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
    "on_before_zero_grad",
)
_STEP_METHODS = (
    "training_step",
    "backward",
    "optimizer_step",
    "optimizer_zero_grad",
    "configure_gradient_clipping",
)
_KNOWN_PACKAGES = ("nidaug", "torch", "torchmetrics", "lightning")
EMPTY_HOOK_MODULES = ("lightning.pytorch.core.hooks", "lightning.pytorch.callbacks.callback")


def find_capture_obstacles(module: LightningModule, *, trust_user_code: bool) -> Iterator[str]:
    """Yield each reason why the training step of `module` cannot be captured.

    Args:
        module: A module on a CUDA device, whose Trainer has set up its optimizers.
        trust_user_code: Accept layers from other packages. A capture cannot detect that one
            depends on Python state, such as `random` or the epoch, and would freeze that state.
    """
    trainer: Any = module.trainer
    if trainer.world_size > 1:
        yield f"the Trainer has {trainer.world_size} processes"
    if trainer.accumulate_grad_batches > 1 or any(
        isinstance(callback, GradientAccumulationScheduler) for callback in trainer.callbacks
    ):
        yield "accumulate_grad_batches is not 1"
    if getattr(trainer.precision_plugin, "scaler", None):
        yield f"precision={trainer.precision} scales the gradients"
    if trainer._detect_anomaly:
        yield "detect_anomaly is set"
    for optimizer in trainer.optimizers:
        if "capturable" not in optimizer.defaults:
            yield f"the optimizer {type(optimizer).__name__} has no capturable option"
    for owner in (module, *trainer.callbacks):
        for hook in list_overrides(owner, _STEP_HOOKS, base_packages=EMPTY_HOOK_MODULES):
            yield f"{type(owner).__name__} defines {hook}"
    for method in list_overrides(module, _STEP_METHODS, base_packages=_KNOWN_PACKAGES):
        yield f"{type(module).__name__} overrides {method}"
    if any(weight._backward_hooks for weight in module.parameters()) or any(
        layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks
        for layer in module.modules()
    ):
        yield "a layer or a parameter has a hook"
    for layer in () if trust_user_code else module.modules():
        if type(layer).__module__.partition(".")[0] not in _KNOWN_PACKAGES:
            yield (
                f"{type(layer).__name__} is a custom class (set cuda_graphs=true if its step "
                "depends on no Python state)"
            )


def list_overrides(
    owner: object, methods: Iterable[str], base_packages: Iterable[str]
) -> list[str]:
    """Return the `methods` of `owner` that are defined outside `base_packages`."""
    prefixes = tuple(f"{package}." for package in base_packages)
    return [
        method
        for method in methods
        if not f"{getattr(getattr(owner, method), '__module__', '')}.".startswith(prefixes)
    ]
