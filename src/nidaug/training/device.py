"""The device, the precision and the process settings."""

import ctypes
import logging
import platform
import re
from functools import cache

import torch

from nidaug.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def select_device(accelerator: str, job_index: int = 0) -> torch.device:
    """Return the device for `accelerator`. A sweep's jobs get the GPUs round-robin."""
    if accelerator != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", job_index % torch.cuda.device_count())
        if not (reason := _find_incompatibility(device)):
            return device
        if accelerator == "gpu":
            raise InputError(f"accelerator=gpu is set, but {reason}.")
        _log_once(f"Training on the CPU, since {reason}.")
    if accelerator == "gpu":
        raise InputError("accelerator=gpu is set, but torch finds no CUDA device.")
    return torch.device("cpu")


def _find_incompatibility(device: torch.device) -> str | None:
    """Return why this torch build has no kernels for `device`, or None if it has."""
    supported = [
        int(match[1])
        for name in torch.cuda.get_arch_list()
        if (match := re.match(r"(?:sm|compute)_(\d+)", name))
    ]
    major, minor = torch.cuda.get_device_capability(device) if supported else (0, 0)
    if supported and 10 * major + minor < min(supported):
        return (
            f"{device} has compute capability {major}.{minor}, and torch {torch.__version__} "
            f"requires {min(supported) / 10}"
        )
    return None


@cache
def _log_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def select_precision(precision: str, device: torch.device) -> str:
    """Resolve `auto` to bf16 only where it was measured to be faster, with equal results."""
    if precision != "auto":
        return precision
    has_bf16 = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bf16-mixed" if has_bf16 else "32-true"


def configure_process(device: torch.device) -> None:
    """Apply process-wide settings, which the command line may change and a library may not."""
    configure_allocator()
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32


def configure_allocator() -> None:
    """Make glibc reuse freed blocks. Otherwise every step maps and faults its tensors in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 128 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
