"""Every function of `F` on PyTorch's own operator samples: float64 values and gradients.

    pip install expecttest
    python tests/benchmarks/opinfo.py [NAME ...]

A sample is right, refused (autocnn raises) or wrong. The aim is none wrong, and at most 3% refused.
"""

import sys
import warnings
from collections import Counter

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import autocnn as ac
import autocnn.nn.functional as F

ELSEWHERE = "softmax", "log_softmax", "sigmoid", "tanh"  # PyTorch files these outside nn.functional.


def run(library, function, sample):
    """The outputs and, for a fixed dy, the gradient of each input that wants one. Then the inputs, which may change."""

    def copied(x):
        if isinstance(x, torch.dtype):
            return getattr(library, str(x).removeprefix("torch."))
        if not isinstance(x, torch.Tensor):
            return x
        return library.tensor(x.detach().numpy().copy()).requires_grad_(x.requires_grad)

    args, kwargs = tree_map(copied, ((sample.input, *sample.args), sample.kwargs))
    inputs = [x for x in tree_leaves((args, kwargs)) if isinstance(x, library.Tensor)]
    result = function(*args, **kwargs)
    outputs = list(result) if isinstance(result, tuple) else [result]
    if outputs[0].requires_grad:
        dy = np.asarray(np.random.default_rng(0).standard_normal(tuple(outputs[0].shape)))
        outputs[0].backward(library.tensor(dy))
    grads = [library.zeros_like(x) if x.grad is None else x.grad for x in inputs if x.requires_grad]
    return [t.detach().numpy() for t in outputs + grads + inputs]


def is_random(name, sample):
    return "dropout" in name or sample.kwargs.get("dropout_p")


def verdict(name, sample):
    try:
        expected = run(torch, getattr(torch.nn.functional, name), sample)
    except (RuntimeError, TypeError, ValueError):
        return "not run by PyTorch", ""
    try:
        found = run(ac, getattr(F, name), sample)
    except Exception as error:
        return "refused", f"{type(error).__name__}: {error}"
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
            return "wrong", f"array {number} is {ours.dtype} {ours.shape}, not {theirs.dtype} {theirs.shape}"
        if not is_random(name, sample) and not np.allclose(ours, theirs, 1e-6, 1e-8, equal_nan=True):
            return "wrong", f"array {number} is off by {abs(ours - theirs).max():.1e}"
    return "right", ""


def main(chosen):
    counts, covered = Counter(), set()
    for op in op_db:
        name = op.name.removeprefix("nn.functional.")
        if name not in chosen or (name == op.name and name not in ELSEWHERE):
            continue
        covered.add(name)
        torch.manual_seed(0)
        dtype = torch.float64 if op.supports_dtype(torch.float64, "cpu") else torch.int64
        for sample in op.sample_inputs("cpu", dtype, requires_grad=dtype.is_floating_point and op.supports_autograd):
            outcome, reason = verdict(name, sample)
            counts[outcome] += 1
            if reason:
                print(f"{outcome}: {name}: {reason}; {sample.summary()}")
    total = counts.total() - counts["not run by PyTorch"]
    print(f"{len(covered)} functions, {total} samples: {dict(counts)}; {counts['refused'] / total:.2%} refused")
    print("PyTorch has no samples for:", *sorted(set(chosen) - covered))
    return counts["wrong"] > 0 or counts["refused"] > 0.03 * total


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(main(sys.argv[1:] or F.__all__))
