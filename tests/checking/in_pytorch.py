"""The NumPy ops of the other files as PyTorch Functions, for `planted.bury` and `correct.case`."""

import numpy as np
import torch

from .planted import Library


def torch_op(forward, backward, name="Own", cache=False):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            arrays = [t.detach().numpy().copy() for t in inputs]
            out, *ctx.kept = forward(*arrays) if cache else (forward(*arrays), *arrays)
            return torch.tensor(np.array(out), dtype=inputs[0].dtype)

        @staticmethod
        def backward(ctx, g):
            grads = backward(g.numpy().copy(), *ctx.kept)
            return tuple(torch.tensor(np.array(dx)) for dx in (grads if isinstance(grads, tuple) else (grads,)))

    Function.__name__ = name
    return Function.apply


TORCH = Library(torch.nn.functional, torch_op, lambda x: torch.tensor(x, requires_grad=True))
