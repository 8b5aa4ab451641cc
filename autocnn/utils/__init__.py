"""What PyTorch keeps under `torch.utils`."""

from . import checkpoint, data

__all__ = ["checkpoint", "data"]
