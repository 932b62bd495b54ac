"""Select the PyTorch device."""

import torch

from traitmap.errors import InputError


def select_device(name: str | None) -> torch.device:
    """Return the device `name`. None selects a CUDA GPU if there is one, and else the CPU."""
    default = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        probe = torch.zeros(1, device=name or default)
        probe.cpu()  # Fails on a device that holds no data, such as meta.
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"PyTorch cannot use the device {name!r} here. Try cpu.") from error
    return probe.device
