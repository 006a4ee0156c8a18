"""Every step can be captured. Meta tensors have no values, and refuse to mix with CPU tensors."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from nidaug import models

MODULES = [
    partial(models.VAEGANModule, critic_steps=2),
    partial(models.VAEGANModule, backbone="mlp", auxiliary_classifier=False),
    models.DACVAEModule,
    models.CTABGANModule,
    models.CNNModule,
    models.MLPModule,
    models.CSMCCVAEModule,
]


@pytest.fixture(autouse=True)
def disable_autocast(monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # meta has none


def run_step_on_meta_device(module, data):
    """Call the method that a graph records, with optimizers that do nothing."""
    batches = data.train_dataloader()
    batches = replace(batches, rows=batches.rows.to("meta"), labels=batches.labels.to("meta"))
    module.to("meta")
    optimizer = SimpleNamespace(zero_grad=lambda: None, step=lambda: None)
    module._trainer = SimpleNamespace(
        train_dataloader=batches,
        optimizers=[optimizer],
        gradient_clip_val=None,
        gradient_clip_algorithm=None,
    )
    module.configure_gradient_clipping = lambda *_: None
    module.step_optimizer = lambda _, loss: loss.backward(retain_graph=True)
    module.on_train_start()
    return module.update_weights(*next(iter(batches)))


@pytest.mark.parametrize("module_class", MODULES)
def test_step_has_no_host_read_or_data_dependent_shape(module_class, vgm):
    module = module_class(vgm[0].shape)
    losses = run_step_on_meta_device(module, vgm[0])
    assert losses
    assert all(loss.is_meta for loss in losses.values())
    assert next(module.parameters()).grad.is_meta


@pytest.mark.parametrize(
    ("faulty_operation", "message"),
    [
        (lambda latent: latent / latent.max().item(), "item"),
        (lambda latent: latent if latent.isfinite().all() else 0 * latent, "item"),
        (lambda latent: latent[latent[:, 0] > 0], "nonzero"),
        (lambda latent: latent + torch.randn(latent.shape), "device"),
    ],
)
def test_meta_device_detects_uncapturable_step(faulty_operation, message, vgm):
    module = models.VAEGANModule(vgm[0].shape, critic_steps=2)
    module.mix_with_prior = faulty_operation
    with pytest.raises(RuntimeError, match=message):
        run_step_on_meta_device(module, vgm[0])
