"""The tuned training code against the same models written literally."""

import pytest
import torch

from benchmarks import literal
from nidaug.models import CNNModule, CSMCCVAEModule, DACVAEModule
from nidaug.models.m2m_vaegan.module import VAEGANModule

both_precisions = pytest.mark.parametrize("bf16", [False, True])


@pytest.fixture
def batch(vgm):
    torch.manual_seed(0)
    data, rows, labels = vgm
    return data, rows[:16], labels[:16]


def assert_same_loss_and_gradient(module, tuned_loss, literal_loss, bf16):
    results = []
    for model, compute_loss, use_autocast in [
        (literal.copy_as_literal(module), literal_loss, False),
        (module, tuned_loss, bf16),
    ]:
        torch.manual_seed(1)
        with torch.autocast("cpu", enabled=use_autocast):
            loss = compute_loss(model)
        gradients = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
        results.append((loss, torch.cat([gradient.flatten() for gradient in gradients])))
    (expected, expected_gradient), (loss, gradient) = results
    assert loss.item() == pytest.approx(expected.item(), rel=2e-2 if bf16 else 1e-5)
    assert (gradient - expected_gradient).norm() < (
        0.15 if bf16 else 1e-4
    ) * expected_gradient.norm()


@both_precisions
@pytest.mark.parametrize("backbone", ["conv", "mlp"])
def test_m2m_critic_matches_literal(batch, backbone, bf16):
    data, rows, labels = batch
    fakes = torch.rand_like(rows)
    assert_same_loss_and_gradient(
        VAEGANModule(data.shape, backbone=backbone),
        lambda m: m.compute_critic_losses(rows, fakes, labels)["critic"],
        lambda m: literal.compute_critic_loss(m, rows, fakes, labels),
        bf16,
    )


@both_precisions
def test_m2m_encoder_and_decoder_match_literal(batch, bf16):
    data, rows, labels = batch

    def generate_arguments(module):
        posterior = module.encoder(rows, labels)
        return rows, labels, posterior, *module.generate_fakes(posterior, labels)

    assert_same_loss_and_gradient(
        VAEGANModule(data.shape),
        lambda m: m.compute_autoencoder_losses(*generate_arguments(m))["generator"],
        lambda m: literal.compute_generator_loss(m, data.encoder, *generate_arguments(m)),
        bf16,
    )


@both_precisions
def test_cnn_matches_literal(batch, bf16):
    data, rows, labels = batch
    assert_same_loss_and_gradient(
        CNNModule(data.shape).eval(),
        lambda m: m.compute_losses(rows, labels)["loss"],
        lambda m: literal.compute_cnn_loss(m, rows, labels),
        bf16,
    )


@both_precisions
def test_da_cvae_matches_literal(batch, bf16):
    data, rows, labels = batch
    assert_same_loss_and_gradient(
        DACVAEModule(data.shape, scalar_weight=10),
        lambda m: m.compute_losses(rows, labels)["loss"],
        lambda m: literal.compute_da_cvae_loss(m, data.encoder, rows, labels),
        bf16,
    )


@both_precisions
def test_csmc_cvae_matches_literal(batch, bf16):
    data, rows, labels = batch
    assert_same_loss_and_gradient(
        CSMCCVAEModule(data.shape),
        lambda m: m.compute_losses(rows, labels)["loss"],
        lambda m: literal.compute_csmc_loss(m, rows, labels),
        bf16,
    )
