"""Benchmark of each model's training step in Lightning, against its reference implementation."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import literal
from benchmarks.inputs import load_dataset
from benchmarks.profiler import Profiler
from nidaug import Runtime
from nidaug.datamodules import FlowDataModule
from nidaug.encoding.rows import TrainingRows
from nidaug.models import CNNModule, CSMCCVAEModule, DACVAEModule, VAEGANModule
from nidaug.training.device import configure_process

_LEARNING_RATE = 1e-4
_MATRIX_SIZE = 4096


@dataclass
class _Case:
    """A benchmark case. `compute_loss` is the reference loss, or None for M2M-VAEGAN."""

    title: str
    module: Any
    data: FlowDataModule
    epochs: int
    compute_loss: Any = None


def _iterate_cases(device):
    """Yield the cases. GPU fits are as long as real stages, to amortize CUDA graph capture."""
    train = load_dataset("nslkdd").train
    rows = TrainingRows.from_table(train.features, train.labels)
    vgm, scaled = (
        FlowDataModule.from_rows(rows, encoding=encoding, generative=False)
        for encoding in ("vgm", "minmax")
    )

    def create_case(title, module, data, batch_size, cpu_steps, gpu_shape, compute_loss=None):
        epochs, steps = gpu_shape if device.type == "cuda" else (1, cpu_steps)
        subset = rows.take(np.arange(batch_size * steps))
        data = data.copy_with_splits(subset, None, batch_size=batch_size)
        return _Case(title, module, data, epochs, compute_loss)

    title = "M2M-VAEGAN iteration, batch 64, 1 critic step"
    yield create_case(
        title, VAEGANModule(vgm.shape, learning_rate=_LEARNING_RATE), vgm, 64, 16, (6, 64)
    )
    module = VAEGANModule(vgm.shape, critic_steps=5, learning_rate=_LEARNING_RATE)
    title = "M2M-VAEGAN iteration, batch 300, 5 critic steps"
    yield create_case(title, module, vgm, 300, 3, (8, 16))
    options = {"learning_rate": _LEARNING_RATE, "anneal": False}
    module = CNNModule(scaled.shape, **options)
    yield create_case(
        "CNN step, batch 128", module, scaled, 128, 200, (10, 400), literal.compute_cnn_loss
    )
    module = DACVAEModule(scaled.shape, scalar_weight=1, **options)
    compute_loss = partial(literal.compute_da_cvae_loss, encoder=scaled.encoder)
    yield create_case("DA-CVAE step, batch 128", module, scaled, 128, 300, (10, 128), compute_loss)
    module = CSMCCVAEModule(scaled.shape, alpha=0, **options)
    yield create_case(
        "CSMC-CVAE step, batch 128", module, scaled, 128, 300, (15, 256), literal.compute_csmc_loss
    )


def measure_nidaug(profiler: Profiler) -> None:
    """Time whole fits, including the Trainer's setup and CUDA graph capture."""
    runtime = Runtime(precision="32-true")
    device = runtime.device
    configure_process(device)
    matrix, product_profiler = torch.rand(_MATRIX_SIZE, _MATRIX_SIZE, device=device), Profiler()
    product_profiler.measure_call("product", lambda: (matrix @ matrix)[0, 0].item())
    flop_rate = 2 * _MATRIX_SIZE**3 / product_profiler.measurements["product"].median
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    profiler.notes.append(f"On {name}, matrix products run at {flop_rate / 1e9:,.0f} GFLOP/s.")
    for case in _iterate_cases(device):
        fit, data = partial(runtime.fit, case.module, stage="bench", seed=0), case.data
        step_count = case.epochs * data.batch_count
        profiler.measure_call(case.title, partial(fit, data, epochs=case.epochs), step_count)
        with FlopCounterMode(display=False) as counter:
            fit(data.copy_with_splits(data.rows.take(np.arange(data.batch_size)), None), epochs=1)
        fraction = counter.get_total_flops() / profiler.measurements[case.title].median / flop_rate
        profiler.notes.append(f"Fraction of that rate, {case.title}: {fraction:.0%}.")


def measure_peer(profiler: Profiler) -> None:
    """Time one epoch, without setup. On a GPU, the peer uses TF32 too."""
    device = Runtime().device
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
    for case in _iterate_cases(device):
        module, batches = (
            literal.copy_as_literal(case.module).to(device),
            case.data.train_dataloader(),
        )
        networks = (
            [[module]] if case.compute_loss else [[module.critic], [module.encoder, module.decoder]]
        )
        optimizers = [
            torch.optim.Adam(torch.nn.ModuleList(group).parameters(), _LEARNING_RATE)
            for group in networks
        ]
        loader = literal.create_loader(batches.rows, batches.labels, batches.batch_size)
        run_epoch = partial(_run_epoch, case, module, optimizers, loader, device)
        profiler.measure_call(case.title, run_epoch, len(loader))


def _run_epoch(case, module, optimizers, loader, device) -> None:
    for batch in loader:
        rows, labels = (tensor.to(device) for tensor in batch)
        if case.compute_loss:
            literal.step_optimizer(
                optimizers[0], case.compute_loss(module, rows=rows, labels=labels)
            )
        else:
            literal.run_m2m_iteration(module, case.data.encoder, optimizers, rows, labels)
    if device.type == "cuda":
        torch.cuda.synchronize()
