"""Graphed against eager training: on a GPU, and on the CPU under an emulation of graphs."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import FAST_OVERRIDES, SHORT_RUNTIME, needs_gpu
from graph_emulator import EmulatedRecorder
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import LambdaCallback, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

from nidaug import InputError, models
from nidaug.datamodules import FlowDataModule
from nidaug.encoding.rows import TrainingRows
from nidaug.models import cuda_graphs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# A graph holds the rate in fp32. These rates are exact in it, so the results can be equal.
RATE = 2**-9
HALVING = {"_target_": "torch.optim.lr_scheduler.StepLR", "step_size": 10, "gamma": 0.5}
MODULES = {
    "m2m": partial(models.VAEGANModule, backbone="mlp", critic_steps=2),
    "m2m_conv": models.VAEGANModule,
    "ctabgan": models.CTABGANModule,
    "da_cvae": models.DACVAEModule,
    "cnn": models.CNNModule,
    "csmc_cvae": models.CSMCCVAEModule,
    "mlp": partial(models.MLPModule, hidden=[16]),
}
EPOCHS, BATCHES_PER_EPOCH = 4, 8


@pytest.fixture(scope="module")
def data(training_data):
    """Its last batch is short."""
    rows = TrainingRows.from_table(*training_data)
    data = FlowDataModule.from_rows(rows, batch_size=16)
    return data.copy_with_splits(rows.take(np.arange(7 * 16 + 5)), rows.take(np.arange(200, 240)))


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=needs_gpu)])
def runtime(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(cuda_graphs, "supports_graphs", lambda _: True)
        monkeypatch.setattr(cuda_graphs, "CudaRecorder", EmulatedRecorder)
    return replace(
        SHORT_RUNTIME, accelerator=request.param, schedule=1, trainer={"log_every_n_steps": 5}
    )


@pytest.fixture
def replays(monkeypatch):
    """The row count of each replayed batch."""
    row_counts, replay = [], cuda_graphs.StepGraphs.replay

    def spy(graphs, batch):
        row_counts.append(len(batch[0]))
        replay(graphs, batch)

    monkeypatch.setattr(cuda_graphs.StepGraphs, "replay", spy)
    return row_counts


def create_module(name, data, **options):
    torch.manual_seed(0)
    return MODULES[name](data.shape, **{"learning_rate": RATE, "scheduler": HALVING} | options)


def train(name, data, runtime, **changes):
    module = create_module(name, data)
    replace(runtime, **changes).fit(module, data, stage="stage", epochs=EPOCHS, seed=0)
    return module


def assert_same_training(module, expected):
    assert module.global_step == expected.global_step
    assert module.trainer.fit_loop.state_dict() == expected.trainer.fit_loop.state_dict()
    torch.testing.assert_close(module.state_dict(), expected.state_dict(), rtol=0, atol=0)


def skip_slow_emulation(name, runtime):
    if runtime.accelerator == "cpu" and name in ("m2m_conv", "da_cvae", "cnn"):
        pytest.skip("slow on a CPU, and no different from the others")


@pytest.mark.parametrize("name", MODULES)
def test_graphed_training_equals_eager_training(name, data, runtime, replays, tmp_path):
    skip_slow_emulation(name, runtime)
    modules, logs = [], []
    for mode in (False, "auto"):
        logger = CSVLogger(tmp_path, str(mode))
        modules.append(
            train(name, data, runtime, cuda_graphs=mode, loggers=lambda *_, logger=logger: [logger])
        )
        logs.append(pd.read_csv(f"{logger.log_dir}/metrics.csv"))
    assert_same_training(*modules)
    pd.testing.assert_frame_equal(*logs)
    # Each of the two batch shapes has two warm-up steps and a capture.
    assert sorted(replays) == [5] * (EPOCHS - 3) + [16] * (EPOCHS * (BATCHES_PER_EPOCH - 1) - 3)


@pytest.mark.parametrize("name", MODULES)
def test_resumed_training_equals_unbroken_training(name, data, runtime, replays, tmp_path):
    skip_slow_emulation({"ctabgan": "cnn"}.get(name, name), runtime)

    class Interrupt(Callback):
        def on_train_epoch_start(self, trainer, module):
            if trainer.current_epoch == 1:
                raise InterruptedError

    with pytest.raises(InterruptedError):
        train(name, data, runtime, checkpoints=tmp_path, callbacks=[Interrupt()])
    replays.clear()
    resumed = train(name, data, runtime, checkpoints=tmp_path)
    assert len(replays) == (EPOCHS - 1) * (BATCHES_PER_EPOCH - 1) - 3
    unbroken = train(name, data, runtime)
    assert resumed.global_step == unbroken.global_step
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["mlp", "m2m"])
def test_graphed_bf16_training_equals_eager_training(name, data, runtime, replays):
    runtime = replace(runtime, precision="bf16-mixed")
    assert_same_training(train(name, data, runtime), train(name, data, runtime, cuda_graphs=False))
    assert replays


@pytest.mark.parametrize(
    "options",
    [
        {"max_steps": 19},
        {"val_check_interval": 3},
        {"gradient_clip_val": 0.1},
        {"limit_train_batches": 6},
    ],
    ids=str,
)
def test_trainer_limits_and_clipping_hold(options, data, runtime, replays):
    if "gradient_clip_val" in options and runtime.accelerator == "cpu":
        pytest.skip("only a fused optimizer is capturable on a CPU")
    runtime = replace(runtime, trainer={"log_every_n_steps": 50} | options)
    module, expected = (train("mlp", data, runtime, cuda_graphs=mode) for mode in ("auto", False))
    assert replays
    assert module.trainer.fit_loop.state_dict() == expected.trainer.fit_loop.state_dict()
    torch.testing.assert_close(module.state_dict(), expected.state_dict())


def test_lightning_runs_only_observed_batches(data, runtime, monkeypatch):
    indices, training_step = [], models.FlowModule.training_step

    def spy(module, batch, index):
        indices.append(index)
        return training_step(module, batch, index)

    spy.__module__ = training_step.__module__
    monkeypatch.setattr(models.FlowModule, "training_step", spy)
    train("mlp", data, runtime, trainer={"log_every_n_steps": 13})
    assert indices == [0, 1, 2, 7, 0, 4, 7, 0, 7, 0, 1, 7]


def test_callbacks_see_every_batch_and_gradient_and_can_change_module(data, runtime, replays):
    norms = []

    class Observer(Callback):
        def on_train_epoch_start(self, trainer, module):
            module.kl_weight = 0.1 * (1 + trainer.current_epoch // 2)

        def on_train_batch_end(self, trainer, module, outputs, batch, index):
            norms.append(module.net.prototypes.mean.grad.norm().item())

    modules = [
        train("csmc_cvae", data, runtime, cuda_graphs=mode, callbacks=[Observer()])
        for mode in ("auto", False)
    ]
    assert_same_training(*modules)
    assert norms[: EPOCHS * BATCHES_PER_EPOCH] == norms[EPOCHS * BATCHES_PER_EPOCH :]
    assert replays


def test_users_trainer_replays_graphs_and_saves_plain_checkpoints(data, runtime, replays, tmp_path):
    module = create_module("mlp", data)
    callbacks = [ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=12), LearningRateMonitor()]
    options = {"enable_progress_bar": False, "logger": CSVLogger(tmp_path), "devices": 1}
    Trainer(accelerator=runtime.accelerator, max_epochs=2, callbacks=callbacks, **options).fit(
        module, datamodule=data
    )
    (group,) = torch.load(tmp_path / "step=12.ckpt")["optimizer_states"][0]["param_groups"]
    assert (type(group["lr"]), group["lr"], group["capturable"]) == (float, RATE / 2, False)
    assert len(replays) == 2 * (BATCHES_PER_EPOCH - 1) - 3


class CustomNet(torch.nn.Linear):
    def __init__(self, width, class_count, synchronize=False):
        super().__init__(width, class_count)
        self.synchronize = synchronize

    def forward(self, rows):
        return super().forward(rows / rows.max().item() if self.synchronize else rows)


@pytest.mark.parametrize(
    ("changes", "options", "reason"),
    [
        ({"trainer": {"accumulate_grad_batches": 2}}, {}, "accumulate_grad_batches"),
        (
            {"callbacks": [LambdaCallback(on_after_backward=lambda *_: None)]},
            {},
            "on_after_backward",
        ),
        ({}, {"optimizer": {"_target_": "torch.optim.SGD"}}, "SGD has no capturable"),
        ({}, {"net": CustomNet}, "CustomNet is a custom class"),
    ],
)
def test_uncapturable_step_runs_eagerly_with_warning(
    changes, options, reason, data, runtime, replays, caplog
):
    if "net" in options:
        options = {"net": CustomNet(data.shape["width"], len(data.classes))}
    module = create_module("mlp", data, **options)
    replace(runtime, **changes).fit(module, data, stage="stage", epochs=1, seed=0)
    assert module.global_step
    assert not replays
    assert "MLPModule runs without CUDA graphs: " in caplog.text
    assert reason in caplog.text


@pytest.mark.parametrize("synchronize", [False, True])
def test_required_graphs_capture_custom_class_unless_it_synchronizes(
    synchronize, data, runtime, replays, monkeypatch
):
    monkeypatch.setattr(EmulatedRecorder, "synchronizes", synchronize)
    module = create_module(
        "mlp", data, net=CustomNet(data.shape["width"], len(data.classes), synchronize)
    )
    fit = partial(
        replace(runtime, cuda_graphs=True).fit, module, data, stage="stage", epochs=1, seed=0
    )
    if synchronize:
        with pytest.raises(InputError, match="reads a tensor on the host"):
            fit()
    else:
        fit()
    assert bool(replays) != synchronize


@pytest.mark.parametrize("name", ["mlp", "m2m"])
def test_failed_capture_falls_back_to_eager_step(name, data, runtime, monkeypatch, caplog):
    expected, capture = (
        train(name, data, runtime, cuda_graphs=False),
        cuda_graphs.CudaRecorder.capture,
    )

    def capture_failing_step(recorder, step):
        def run_failing_step():
            if runtime.accelerator == "gpu":  # where a capture runs nothing
                step()
            raise RuntimeError("Unsupported operator")

        return capture(recorder, run_failing_step)

    monkeypatch.setattr(cuda_graphs.CudaRecorder, "capture", capture_failing_step)
    assert_same_training(train(name, data, runtime), expected)
    assert "its capture failed with 'Unsupported operator'" in caplog.text


def test_required_graphs_are_refused_on_cpu(data):
    with pytest.raises(InputError, match=r"cuda_graphs=true, but .* the device is cpu"):
        train("mlp", data, SHORT_RUNTIME, cuda_graphs=True)


def test_run_log_names_reason_for_eager_step(runtime, run_cli, working_directory):
    options = ("data=demo", "augmenter=none", "detector=cnn", "+trainer.accumulate_grad_batches=2")
    run_cli(
        *FAST_OVERRIDES, *options, f"trainer.accelerator={runtime.accelerator}", "hydra.run.dir=run"
    )
    assert (
        "without CUDA graphs: accumulate_grad_batches"
        in (working_directory / "run/logs/run.log").read_text()
    )
