"""Rows for the activations and other entrywise ops that have fused kernels."""

import numpy as np

from tests.ops.samples import maps, one, two
from tests.ops.table import Row


def wide(d):
    """Values on both sides of every bend."""
    return {"x": np.asarray(4 * d.array(*d.shape()))}


ROWS = [
    *(Row(f"F.{name}(x)", wide) for name in ["relu6", "hardswish", "silu", "mish", "gelu"]),
    Row("F.hardsigmoid(x)", wide, "F.relu6(x + 3) / 6"),  # PyTorch's own gradient is a float32 sixth
    Row("F.gelu(x, approximate='tanh')", wide, bad={"F.gelu(z(2), approximate='erf')": "tanh"}),
    Row("F.hardtanh(x, -0.5, 2)", wide, bad={"F.hardtanh(z(2), 1, 0)": "greater than"}),
    Row("F.elu(x, 0.7)", wide),
    Row("F.softplus(x, 2, 50)", wide, bad={"F.softplus(z(2), 0)": "beta"}),
    Row("F.leaky_relu(x, y)", two(), "T.where(x > 0, x, x * y)"),
    Row("x.roll((2, -5, 1), (1, 3, 1))", maps),
    Row("x.repeat_interleave(T.arange(x.shape[1]) % 3 + 1, 1)", maps, bad={"z(2).repeat_interleave(-1)": "-1 times"}),
    Row("T.erf(x)", one()),
    Row("T.expm1(x)", one()),
    Row("T.rsqrt(x)", one("positive")),
]
