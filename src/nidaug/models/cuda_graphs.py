"""Capture of a whole training step as a CUDA graph: forward, backward and optimizers."""

import gc
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

Losses = dict[str, Tensor]

# The first step creates the optimizer state, and the second is checked for synchronisation.
_WARM_UP_STEPS = 2


def supports_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


class CudaRecorder:
    """The calls to CUDA. Warm-up and capture share one side stream, and so its cuBLAS workspace."""

    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device)

    def warm_up(self, step: Callable[[], Losses]) -> tuple[Losses, bool]:
        """Run `step` eagerly. Return its losses, and whether it synchronised with the host."""
        previous_mode = torch.cuda.get_sync_debug_mode()
        with self._use_stream(), warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                losses = step()
            finally:
                torch.cuda.set_sync_debug_mode(previous_mode)
        return losses, any("called a synchronizing" in str(item.message) for item in caught or ())

    def capture(self, step: Callable[[], Losses]) -> tuple[Losses, Callable[[], None]]:
        """Record `step` and run it once. Return its output tensors and the replay function."""
        graph = torch.cuda.CUDAGraph()
        # torch.cuda.graph would also empty the allocator's cache.
        with self._use_stream(), ExitStack() as stack:
            if gc.isenabled():  # collecting an earlier graph would invalidate the capture
                gc.disable()
                stack.callback(gc.enable)
            graph.capture_begin(capture_error_mode="thread_local")
            stack.callback(graph.capture_end)
            losses = step()
        graph.replay()
        return losses, graph.replay

    @contextmanager
    def _use_stream(self) -> Iterator[None]:
        main_stream = torch.cuda.current_stream(self.stream.device)
        self.stream.wait_stream(main_stream)
        with torch.cuda.stream(self.stream):
            yield
        main_stream.wait_stream(self.stream)


@dataclass
class _Graph:
    inputs: Sequence[Tensor]
    losses: Losses
    gradients: list[Tensor | None]
    manual_step_count: int
    replay: Callable[[], None]


class StepGraphs:
    """Runs a module's training step through one CUDA graph per batch shape.

    Warm-up steps are real training steps with the same kernels and random numbers as a replay,
    so results do not depend on when a capture happens, and a resumed run equals an unbroken one.

    Args:
        module: A module whose Trainer has set up its optimizers.
        step: Takes a batch's tensors, updates the weights, and returns the losses.
        on_fallback: Called once, with the reason, if `step` must run eagerly.
    """

    def __init__(
        self,
        module: LightningModule,
        step: Callable[..., Losses],
        on_fallback: Callable[[str], None],
    ) -> None:
        self.module, self.step, self.on_fallback = module, step, on_fallback
        self.recorder = CudaRecorder(module.device)
        self.graphs: dict[torch.Size, _Graph] = {}
        self.warm_up_counts: Counter[torch.Size] = Counter()
        self.is_capturable = True
        self.constants: list[Any] = []
        self.learning_rates: list[Tensor] = []

    def run(self, batch: Sequence[Tensor]) -> Losses:
        """Train on `batch`. The next call may overwrite the returned tensors."""
        self._discard_stale_graphs()
        shape = batch[0].shape
        if graph := self.graphs.get(shape):
            self.replay(batch)
            for parameter, gradient in zip(self.module.parameters(), graph.gradients, strict=True):
                parameter.grad = gradient
            return graph.losses
        self._copy_learning_rates()
        # Warm-up gets copies too, since the choice of a kernel depends on its input's alignment.
        inputs = [tensor.clone() for tensor in batch]
        with self._make_optimizers_capturable():
            is_ready = self.is_capturable and self.warm_up_counts[shape] >= _WARM_UP_STEPS
            if is_ready and (losses := self._capture(inputs)):
                return losses
            losses, has_synchronized = self.recorder.warm_up(lambda: self._run_step(inputs))
        if has_synchronized and self.is_capturable and self.warm_up_counts[shape]:
            self._fall_back("its step reads a tensor on the host")
        self.warm_up_counts[shape] += 1
        return losses

    def replay(self, batch: Sequence[Tensor]) -> None:
        """Train on `batch`, whose shape must be in `graphs`."""
        graph = self.graphs[batch[0].shape]
        for static_input, tensor in zip(graph.inputs, batch, strict=True):
            static_input.copy_(tensor)
        self._copy_learning_rates()
        graph.replay()
        self._count_manual_steps(graph.manual_step_count)

    def _count_manual_steps(self, step_count: int) -> None:
        """Advance `global_step`. Under manual optimisation, only Python code in the step does."""
        if step_count:
            loop = self.module.trainer.fit_loop.epoch_loop.manual_optimization
            loop.optim_step_progress.increment_by(step_count)

    def _fall_back(self, reason: str) -> None:
        self.is_capturable = False
        self.on_fallback(reason)

    def _capture(self, inputs: Sequence[Tensor]) -> Losses | None:
        """Capture and run the step. Return None, with no weight changed, if the capture fails."""
        first_step = self.module.global_step
        try:
            losses, replay = self.recorder.capture(lambda: self._run_step(inputs))
        except RuntimeError as error:
            self.module.zero_grad()
            self._count_manual_steps(first_step - self.module.global_step)
            self._fall_back(f"its capture failed with {str(error).splitlines()[0]!r}")
            return None
        gradients = [parameter.grad for parameter in self.module.parameters()]
        step_count = self.module.global_step - first_step
        self.graphs[inputs[0].shape] = _Graph(inputs, losses, gradients, step_count, replay)
        return losses

    def _run_step(self, batch: Sequence[Tensor]) -> Losses:
        return {name: loss.detach() for name, loss in self.step(*batch).items()}

    def _get_parameter_groups(self) -> list[dict[str, Any]]:
        optimizers = self.module.trainer.optimizers
        return [group for optimizer in optimizers for group in optimizer.param_groups]

    def _discard_stale_graphs(self) -> None:
        """Drop the graphs if a callback changed a Python value that they hold as a constant."""
        groups = self._get_parameter_groups()
        constants = [
            *(
                value
                for layer in self.module.modules()
                for name, value in vars(layer).items()
                if isinstance(value, int | float | str) and name[0] != "_"
            ),
            *((weight.requires_grad, weight.data_ptr()) for weight in self.module.parameters()),
            *({**group, "lr": None, "params": len(group["params"])} for group in groups),
        ]
        if constants != self.constants:
            self.constants = constants
            self.graphs.clear()
            self.warm_up_counts.clear()
            self.learning_rates = [torch.zeros((), device=self.module.device) for _ in groups]

    def _copy_learning_rates(self) -> None:
        for tensor, group in zip(self.learning_rates, self._get_parameter_groups(), strict=True):
            tensor.fill_(group["lr"])

    @contextmanager
    def _make_optimizers_capturable(self) -> Iterator[None]:
        """Swap in tensor learning rates for one step. Schedulers and checkpoints keep floats."""
        for optimizer in self.module.trainer.optimizers:
            for parameter, state in optimizer.state.items():
                if "step" in state:  # a checkpoint restores it on the CPU
                    state["step"] = state["step"].to(parameter.device)
        groups = self._get_parameter_groups()
        originals = [{key: group[key] for key in ("lr", "capturable")} for group in groups]
        for group, learning_rate in zip(groups, self.learning_rates, strict=True):
            group.update(lr=learning_rate, capturable=True)
        try:
            yield
        finally:
            for group, original in zip(groups, originals, strict=True):
                group.update(original)
