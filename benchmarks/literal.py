"""Reference implementations of the papers' models, in plain fp32 torch with a DataLoader.

They are the peers of the training benchmark, and the oracles of the optimized models' tests.
"""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from nidaug.encoding.encoder import RowEncoder
from nidaug.models import layers


class _Reshape(nn.Module):
    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), *self.shape).transpose(1, 2).contiguous()


class _Flatten(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2).flatten(1)


def copy_as_literal(module: nn.Module) -> nn.Module:
    """Return a copy with the same weights, in torch's own channels-first layers."""
    clone = copy.deepcopy(module)
    for parent in list(clone.modules()):
        for name, child in parent.named_children():
            if isinstance(child, layers.Conv | layers.Deconv):
                child.__class__ = type(child).__bases__[0]
            elif isinstance(child, nn.Unflatten):
                setattr(parent, name, _Reshape(*child.unflattened_size))
            elif isinstance(child, nn.Flatten):
                setattr(parent, name, _Flatten())
            elif isinstance(child, layers.MaxPool):
                # The papers pool after the ReLU that follows here.
                parent[int(name) + 1] = nn.MaxPool1d(2, ceil_mode=True)
                parent[int(name)] = nn.ReLU()
    return clone


def create_loader(rows: Tensor, labels: Tensor, batch_size: int) -> DataLoader:
    return DataLoader(TensorDataset(rows, labels), batch_size, shuffle=True)


def step_optimizer(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def _to_normal(gaussian) -> Normal:
    mean, log_variance = gaussian
    return Normal(mean, (log_variance / 2).exp())


def compute_reconstruction_loss(
    encoder: RowEncoder, logits: Tensor, rows: Tensor, weight: float = 1
) -> Tensor:
    scalars = np.delete(np.arange(encoder.width), np.r_[*encoder.blocks, :0])
    activated = logits[:, scalars].tanh() if encoder.is_signed else logits[:, scalars].sigmoid()
    loss = weight * F.mse_loss(activated, rows[:, scalars], reduction="sum") / len(rows)
    return loss + sum(
        F.cross_entropy(logits[:, block], rows[:, block].argmax(1)) for block in encoder.blocks
    )


def activate_output(encoder: RowEncoder, logits: Tensor) -> Tensor:
    rows = logits.tanh().clone()
    for block in encoder.blocks:
        rows[:, block] = F.gumbel_softmax(logits[:, block], tau=0.2)
    return rows


def compute_critic_loss(
    m2m: nn.Module, rows: Tensor, synthetic_rows: Tensor, labels: Tensor
) -> Tensor:
    real_scores, real_logits = m2m.critic(rows)
    synthetic_scores, synthetic_logits = m2m.critic(synthetic_rows)
    fraction = torch.rand(len(rows), 1, device=rows.device)
    interpolates = (fraction * rows + (1 - fraction) * synthetic_rows).requires_grad_()
    (gradient,) = torch.autograd.grad(
        m2m.critic(interpolates)[0].sum(), interpolates, create_graph=True
    )
    penalty = ((gradient.norm(dim=1) - 1) ** 2).mean()
    class_loss = F.cross_entropy(real_logits, labels) + F.cross_entropy(synthetic_logits, labels)
    return synthetic_scores.mean() - real_scores.mean() + 10 * penalty + class_loss


def compute_generator_loss(
    m2m, encoder, rows, labels, posterior, decoded, synthetic_rows
) -> Tensor:
    scores, logits = m2m.critic(synthetic_rows)
    kl = kl_divergence(_to_normal(posterior), Normal(0, 1)).sum(1).mean()
    adversarial = F.cross_entropy(logits, labels) - scores.mean()
    return compute_reconstruction_loss(encoder, decoded, rows) + kl + adversarial


def run_m2m_iteration(m2m, encoder, optimizers, rows: Tensor, labels: Tensor) -> None:
    half = len(rows) // 2

    def generate_rows():
        posterior = m2m.encoder(rows, labels)
        latent = _to_normal(posterior).rsample()
        decoded = m2m.decoder(latent, labels)
        from_noise = m2m.decoder(torch.randn_like(latent[half:]), labels[half:])
        return posterior, decoded, activate_output(encoder, torch.cat([decoded[:half], from_noise]))

    for _ in range(m2m.critic_steps):
        step_optimizer(
            optimizers[0], compute_critic_loss(m2m, rows, generate_rows()[2].detach(), labels)
        )
    step_optimizer(
        optimizers[1], compute_generator_loss(m2m, encoder, rows, labels, *generate_rows())
    )


def compute_cnn_loss(module: nn.Module, rows: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(module.net(rows), labels)


def compute_da_cvae_loss(module, encoder: RowEncoder, rows: Tensor, labels: Tensor) -> Tensor:
    content = _to_normal(module.net.content(rows))
    decoded = module.net.decode(content.rsample(), labels)
    kl = kl_divergence(content, _to_normal(module.net.prototypes(labels))).sum(1).mean()
    return compute_reconstruction_loss(encoder, decoded, rows, module.scalar_weight) + kl


def compute_csmc_loss(module: nn.Module, rows: Tensor, labels: Tensor) -> Tensor:
    net, content = module.net, _to_normal(module.net.content(rows))
    prototypes = (
        _to_normal((net.prototypes.mean[index], net.prototypes.log_variance[index]))
        for index in range(net.class_count)
    )
    divergences = torch.stack(
        [kl_divergence(content, prototype).sum(1) for prototype in prototypes], dim=1
    )
    logits = net.decoder(
        torch.cat([content.rsample(), net.prototypes.mean[divergences.argmin(1)]], 1)
    )
    weighted = F.cross_entropy(logits, labels, module.costs[:, 0], reduction="none")
    return 0.25 * divergences[range(len(rows)), labels].mean() + 0.75 * weighted.mean()
