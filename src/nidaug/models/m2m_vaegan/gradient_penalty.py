"""The gradient penalty of WGAN-GP."""

import torch
from torch import Tensor, nn

from nidaug.models.layers import Conv, Dense
from nidaug.models.m2m_vaegan.networks import Critic


def compute_gradient_penalty(critic: nn.Module, rows: Tensor) -> Tensor:
    """Return the mean squared distance from 1 of the score's gradient norm at each of `rows`."""
    return ((compute_score_gradient(critic, rows).float().norm(dim=1) - 1) ** 2).mean()


def compute_score_gradient(critic: nn.Module, rows: Tensor) -> Tensor:
    """Return the gradient of the critic's score at each row, differentiable in the weights.

    A ReLU network is linear around a row, so its gradient is the transposed network with the same
    units active. That spares the zeros that autograd's double backward pass would propagate, so
    autograd serves only for other critics.
    """
    if type(critic) is not Critic or not all(
        map(_supports_analytic_gradient, [*critic.trunk, critic.score])
    ):
        rows = rows.detach().requires_grad_()
        return torch.autograd.grad(critic(rows)[0].sum(), rows, create_graph=True)[0]
    with torch.no_grad():
        activations = [rows]
        for layer in critic.trunk:
            activations.append(layer(activations[-1]))
    gradient = critic.score.weight.expand(len(rows), -1)
    for index, layer in reversed(list(enumerate(critic.trunk))):
        if isinstance(layer, nn.ReLU):
            output = activations[index + 1]
            gradient = torch.ops.aten.threshold_backward(gradient.to(output.dtype), output, 0)
        elif isinstance(layer, Conv | Dense):
            gradient = layer.compute_input_gradient(gradient)
        else:
            gradient = gradient.reshape(activations[index].shape)
    return gradient


def _supports_analytic_gradient(layer: nn.Module) -> bool:
    """Check the exact type, since a subclass may compute anything."""
    if type(layer) is Conv:
        return layer.stride == (1,) and layer.kernel_size[0] % 2 == 1
    return type(layer) in (Dense, nn.ReLU, nn.Flatten, nn.Unflatten)
