import numpy as np
import pytest
import torch
from conftest import SHORT_RUNTIME
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

from nidaug.datamodules.preprocessor import get_row_spec
from nidaug.models import CSMCCVAEModule
from nidaug.models.cscvae.costs import compute_cost_matrix, compute_cost_sensitive_loss
from nidaug.models.cscvae.da_cvae import DACVAEModule
from nidaug.models.ctabgan.module import (
    CTABGANModule,
    compute_category_weights,
    compute_information_loss,
)
from nidaug.models.losses import Gaussian, compute_kl
from nidaug.models.m2m_vaegan.gradient_penalty import (
    compute_gradient_penalty,
    compute_score_gradient,
)
from nidaug.models.m2m_vaegan.networks import Critic
from nidaug.models.output_activation import OutputActivation

DENSE_CRITIC = {"backbone": "mlp", "channels": [], "dense_dims": [256], "hidden_dim": 512}


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture
def encoded(vgm):
    data, rows, labels = vgm
    return data.encoder, rows, labels


def to_normal(gaussian):
    return Normal(gaussian.mean, (gaussian.log_variance / 2).exp())


def test_gaussian_kl_matches_torch_distributions():
    q, p = (Gaussian(torch.randn(5, 4), torch.randn(5, 4)) for _ in "qp")
    torch.testing.assert_close(compute_kl(q, p), kl_divergence(to_normal(q), to_normal(p)).sum(1))
    torch.testing.assert_close(compute_kl(q), kl_divergence(to_normal(q), Normal(0, 1)).sum(1))


def test_reconstruction_is_squared_error_plus_cross_entropy_per_block(encoded):
    encoder, rows, _ = encoded
    logits = 30 * torch.randn_like(rows)
    scalars = np.delete(np.arange(encoder.width), np.r_[*encoder.blocks])
    expected = ((logits[:, scalars].tanh() - rows[:, scalars]) ** 2).sum(1).mean()
    expected += sum(F.cross_entropy(logits[:, b], rows[:, b].argmax(1)) for b in encoder.blocks)
    torch.testing.assert_close(
        OutputActivation(get_row_spec(encoder)).compute_loss(logits, rows), expected
    )


def test_each_block_is_sampled_from_its_softmax(encoded):
    encoder, rows, _ = encoded
    logits = torch.randn_like(rows[:1])
    samples = OutputActivation(get_row_spec(encoder))(logits.expand(4000, -1))
    for block in encoder.blocks:
        frequencies = (
            F.one_hot(samples[:, block].argmax(1), block.stop - block.start).float().mean(0)
        )
        torch.testing.assert_close(frequencies, logits[0, block].softmax(0), atol=0.04, rtol=0)


def test_gradient_penalty_of_known_gradient():
    critic = Critic(2, 2, **DENSE_CRITIC).requires_grad_(False)
    for parameter in critic.parameters():
        parameter.zero_()
    # The score is relu(3a + 4b): its gradient has norm 5 where that is positive, else 0.
    critic.trunk[0].weight[0] = torch.tensor([3.0, 4.0])
    critic.trunk[2].weight[0, 0] = critic.score.weight[0, 0] = 1
    rows = torch.tensor([[1.0, 1.0], [-1.0, -1.0]])
    assert compute_score_gradient(critic, rows).tolist() == [[3, 4], [0, 0]]
    assert compute_gradient_penalty(critic, rows) == (4**2 + 1**2) / 2


@pytest.mark.parametrize("layer", [nn.ReLU(), nn.Tanh(), nn.LeakyReLU(), nn.LayerNorm(256)])
def test_score_gradient_matches_autograd_for_any_layer(layer):
    critic, rows = Critic(6, 2, **DENSE_CRITIC), torch.randn(4, 6, requires_grad=True)
    critic.trunk[1] = layer
    (expected,) = torch.autograd.grad(critic(rows)[0].sum(), rows)
    gradient = compute_score_gradient(critic, rows.detach())
    torch.testing.assert_close(gradient, expected)
    assert torch.autograd.grad(
        compute_gradient_penalty(critic, rows.detach()), critic.trunk[0].weight
    )[0].any()


def test_class_costs_weigh_each_rows_cross_entropy():
    logits, labels = torch.randn(8, 3), torch.randint(3, (8,))
    weights = torch.tensor([1.0, 2.0, 5.0])
    expected = F.cross_entropy(logits, labels, weights, reduction="sum") / 8
    costs = weights[:, None].expand(3, 3)
    torch.testing.assert_close(compute_cost_sensitive_loss(logits, labels, costs), expected)


def test_zero_cost_error_has_zero_gradient():
    logits = torch.zeros(1, 3, requires_grad=True)
    costs = torch.tensor([[0.0, 4.0, 0.0], [1, 0, 1], [1, 1, 0]])
    loss = compute_cost_sensitive_loss(logits, torch.tensor([0]), costs)
    loss.backward()
    assert loss.item() == pytest.approx(2 * np.log(3))
    assert logits.grad[0, 1] > 0 == logits.grad[0, 2]


def test_costs_follow_inverse_frequency_or_custom_values():
    counts = {"a": 90, "b": 10}
    assert compute_cost_matrix(counts, 0.5, None, None)[:, 0] == pytest.approx(
        [(10 / 9) ** 0.5, 10**0.5]
    )
    assert (compute_cost_matrix(counts, 0, None, None) == 1).all()
    assert compute_cost_matrix(counts, 1, {"b": 3}, None).tolist() == [[1, 1], [3, 3]]
    assert compute_cost_matrix(counts, 1, None, {"b": {"a": 7}}).tolist() == [[0, 1], [7, 0]]


def test_da_cvae_kl_uses_prototype_of_true_class(vgm):
    data, rows, labels = vgm
    module = DACVAEModule(data.shape, scalar_weight=1)
    losses = module.compute_losses(rows, labels)
    prior = Normal(module.net.prototypes.mean[labels], 1)
    kl = kl_divergence(to_normal(module.net.content(rows)), prior).sum(1).mean()
    torch.testing.assert_close(losses["loss"], losses["reconstruction"] + kl)


def test_csmc_loss_is_eq_3_and_its_head_never_sees_the_true_class(vgm):
    data, rows, labels = vgm
    module = CSMCCVAEModule(data.shape, class_weight=dict.fromkeys(data.classes, 2)).eval()
    net = module.net
    kl = kl_divergence(to_normal(net.content(rows)), Normal(net.prototypes.mean[labels], 1))
    expected = 0.25 * kl.sum(1).mean() + 0.75 * 2 * F.cross_entropy(net(rows), labels)
    torch.testing.assert_close(module.compute_losses(rows, labels)["loss"], expected)


def test_ctabgan_information_loss_and_log_frequency_conditions(encoded):
    real = torch.tensor([[0.0, 0.0], [2.0, 0.0]])
    assert compute_information_loss(real, real + torch.tensor([3.0, 4.0])) == pytest.approx(5)
    assert compute_information_loss(real, real.mean(0).expand(2, 2)) == pytest.approx(2**0.5)
    encoder, rows, _ = encoded
    block = encoder.blocks[0]
    logs = rows[:, block].sum(0).log1p()
    torch.testing.assert_close(
        compute_category_weights(rows.abs().sum(0)[None], get_row_spec(encoder)["blocks"])[
            0, block
        ],
        logs / logs.sum(),
    )


def test_a_saturated_block_has_the_gradient_of_a_softmax():
    logits = torch.tensor([[40.0, 0.0]], requires_grad=True)
    output = OutputActivation({"width": 2, "blocks": [[0, 2]], "is_signed": True})
    output.log_softmax(logits)[0, 0].backward()
    assert logits.grad.abs().max() < 1e-6


def test_ctabgan_compares_features_from_one_state_of_its_discriminator(vgm, monkeypatch):
    """Given real rows as its fakes, the information loss must be zero."""
    module = CTABGANModule(vgm[0].shape, learning_rate=0.01)
    rows, labels, logged = *vgm[1:], []
    monkeypatch.setattr(module, "sample_by_log_frequency", lambda: (rows, labels, 0 * rows))
    monkeypatch.setattr(module.output, "forward", lambda outputs: rows + 0 * outputs)
    monkeypatch.setattr(module, "log_training", logged.append)
    SHORT_RUNTIME.fit(module, vgm[0], stage="test", epochs=1, seed=0)
    assert logged[0]["information"].item() == 0
