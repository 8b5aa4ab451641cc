"""Detection and false-alarm rates of autocnn's gradcheck and PyTorch's, on the same cases.

python tests/benchmarks/gradcheck_rates.py [CORRECT_CASES]
"""

import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from torch.autograd.gradcheck import GradcheckError

import autocnn as ac

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.checking import correct, held_out, planted, tricky  # noqa: E402


def torch_op(forward, backward, name=None, cache=False):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            arrays = [t.detach().numpy().copy() for t in inputs]
            out, *kept = forward(*arrays) if cache else (forward(*arrays), *arrays)
            ctx.kept = kept
            return torch.tensor(np.array(out), dtype=inputs[0].dtype)

        @staticmethod
        def backward(ctx, g):
            grads = backward(g.numpy().copy(), *ctx.kept)
            return tuple(torch.tensor(np.array(dx)) for dx in (grads if isinstance(grads, tuple) else (grads,)))

    return Function.apply


TORCH = planted.Library(torch.nn.functional, torch_op)


def torch_passes(function, inputs, careful):
    """With its defaults or, `careful`, as its manual advises: in float64, and with the random draws seeded."""

    def seeded(*args):
        torch.default_generator.manual_seed(0)
        np.random.seed(0)
        return function(*args)

    tensors = [torch.tensor(x.astype(float) if careful else x, requires_grad=True) for x in inputs]
    try:
        return torch.autograd.gradcheck(seeded if careful else function, tensors)
    except RuntimeError as error:
        if not isinstance(error, GradcheckError) and "invalid gradient" not in str(error):
            raise
        return False


def faults(title, batch):
    counts = Counter()
    for fault in batch:
        caught, pinned, cause, _ = planted.outcome(fault)
        counts.update({"caught": caught, "pinned": pinned, cause: 1})
        counts["torch"] += not torch_passes(*planted.bury(fault, TORCH), careful=True)
    unlisted = sum(fault.kind == "unknown" for fault in batch)
    print(f"{title}: {len(batch)} faults, {unlisted} of them of no listed kind")
    print(f"  autocnn: caught {counts['caught']}, on the right op {counts['pinned']};", end=" ")
    print(f"cause right {counts['right']}, unknown {counts['unknown']}, wrong {counts['wrong']}")
    print(f"  PyTorch: caught {counts['torch']}")


def false_alarms(count):
    alarms, seconds = {name: Counter() for name in ("autocnn", "PyTorch, defaults", "PyTorch, careful")}, Counter()
    for seed in range(count):
        (_, data, _, _), function, inputs = correct.case(seed)
        theirs = correct.case(seed, TORCH)[1]
        for name in alarms:
            start = time.process_time()
            if name == "autocnn":
                passed = ac.gradcheck(function, inputs, raise_exception=False).ok
            else:
                passed = torch_passes(theirs, inputs, careful=name.endswith("careful"))
            alarms[name][data] += not passed
            seconds[name] += time.process_time() - start
    print(f"false alarms in {count} correct cases ({'MNIST' if correct.MNIST.exists() else 'digits, without MNIST'})")
    for name, counts in alarms.items():
        print(f"  {name}: {counts.total()} {dict(counts)}, {seconds[name]:.0f} s of CPU")
    runs = [make(np.random.default_rng(seed)) for make in tricky.CORRECT.values() for seed in range(10)]
    wolves = sum(not ac.gradcheck(*run, raise_exception=False) for run in runs)
    print(f"false alarms in {len(tricky.CORRECT)} tricky cases at 10 seeds, autocnn alone: {wolves}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="torch")
    torch.set_num_threads(1)
    faults("first batch", planted.FAULTS)
    faults("second batch", held_out.FAULTS)
    false_alarms(int(sys.argv[1]) if len(sys.argv) > 1 else 1020)
