"""Layers over sequences shaped [batch, length, channels].

With channels last, CPU and GPU convolution kernels run without reordering their input, and
flattening a sequence is free.
"""

from torch import Tensor, channels_last, nn
from torch.nn import functional as F


def _to_image(sequence: Tensor) -> Tensor:
    return sequence.unsqueeze(1).permute(0, 3, 1, 2)


def _to_sequence(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


def _to_kernel(weight: Tensor) -> Tensor:
    return weight.unsqueeze(2).contiguous(memory_format=channels_last)


class Conv(nn.Conv1d):
    """A convolution that divides the length by `stride`, rounding up."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2)

    def forward(self, sequence: Tensor) -> Tensor:
        geometry = (1, self.stride[0]), (0, self.kernel_size[0] // 2)
        return _to_sequence(
            F.conv2d(_to_image(sequence), _to_kernel(self.weight), self.bias, *geometry)
        )

    def compute_input_gradient(self, gradient: Tensor) -> Tensor:
        """Return the gradient at the input, given that at the output, for a stride of 1."""
        padding = (0, self.kernel_size[0] // 2)
        return _to_sequence(
            F.conv_transpose2d(_to_image(gradient), _to_kernel(self.weight), padding=padding)
        )


class Deconv(nn.ConvTranspose1d):
    """A transposed convolution that multiplies the length by `stride`."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            kernel_size // 2,
            output_padding=stride - 1,
        )

    def forward(self, sequence: Tensor, output_size: list[int] | None = None) -> Tensor:
        geometry = (1, self.stride[0]), (0, self.kernel_size[0] // 2), (0, self.stride[0] - 1)
        return _to_sequence(
            F.conv_transpose2d(_to_image(sequence), _to_kernel(self.weight), self.bias, *geometry)
        )


class Dense(nn.Linear):
    def compute_input_gradient(self, gradient: Tensor) -> Tensor:
        """Return the gradient at this layer's input, given that at its output."""
        return gradient @ self.weight


class MaxPool(nn.Module):
    """Halves the length, rounding up."""

    def forward(self, sequence: Tensor) -> Tensor:
        return _to_sequence(F.max_pool2d(_to_image(sequence), (1, 2), ceil_mode=True))


def create_channel_axis(width: int) -> nn.Module:
    """Return a layer that reshapes [batch, width] to a sequence of one channel."""
    return nn.Unflatten(1, (width, 1))


def interleave_relu(*layers: nn.Module) -> list[nn.Module]:
    return [module for layer in layers for module in (layer, nn.ReLU())]


def init_kaiming(layers: nn.Sequential) -> None:
    """Apply He initialisation to all but the last layer. Torch's default shrinks activations."""
    *hidden_layers, _ = (layer for layer in layers if isinstance(layer, Conv | Deconv | Dense))
    for layer in hidden_layers:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
