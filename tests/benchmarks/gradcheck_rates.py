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
from tests.checking.in_pytorch import TORCH  # noqa: E402


def torch_passes(function, inputs, careful):
    """With its defaults or, `careful`, as its manual advises: in float64, and with the random draws seeded."""

    def seeded(*args):
        torch.default_generator.manual_seed(0)
        np.random.seed(0)
        return function(*args)

    tensors = [x.detach().double().requires_grad_() if careful else x for x in inputs]
    try:
        return torch.autograd.gradcheck(seeded if careful else function, tensors)
    except RuntimeError as error:
        if not isinstance(error, GradcheckError) and "invalid gradient" not in str(error):
            raise
        return False


def faults(batch):
    print(f"{len(batch)} faults, {sum(fault.kind == 'unknown' for fault in batch)} of them of no listed kind")
    for title, library in ("in NumPy", planted.OURS), ("as PyTorch Functions", TORCH):
        counts = Counter()
        for fault in batch:
            caught, pinned, cause, _ = planted.outcome(fault, library)
            counts.update({"caught": caught, "pinned": pinned, cause: caught})
        print(f"  autocnn, {title}: caught {counts['caught']}, on the right op {counts['pinned']};", end=" ")
        print(f"cause right {counts['right']}, unknown {counts['unknown']}, wrong {counts['wrong']}")
    print(f"  PyTorch: caught {sum(not torch_passes(*planted.bury(fault, TORCH), careful=True) for fault in batch)}")


def false_alarms(count):
    checkers = "autocnn, in NumPy", "autocnn, in PyTorch", "PyTorch, defaults", "PyTorch, careful"
    alarms, seconds = {name: Counter() for name in checkers}, Counter()
    for seed in range(count):
        for name in alarms:
            (_, data, _, _), function, inputs = correct.case(seed, planted.OURS if "NumPy" in name else TORCH)
            start = time.process_time()
            if name.startswith("autocnn"):
                passed = ac.gradcheck(function, inputs, raise_exception=False).ok
            else:
                passed = torch_passes(function, inputs, careful=name.endswith("careful"))
            alarms[name][data] += not passed
            seconds[name] += time.process_time() - start
    print(f"false alarms in {count} correct cases")
    for name, counts in alarms.items():
        print(f"  {name}: {counts.total()} {dict(counts)}, {seconds[name]:.0f} s of CPU")
    runs = [make(np.random.default_rng(seed)) for make in tricky.CORRECT.values() for seed in range(10)]
    wolves = sum(not ac.gradcheck(*run, raise_exception=False) for run in runs)
    print(f"false alarms in {len(tricky.CORRECT)} tricky cases at 10 seeds, autocnn alone: {wolves}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="torch")
    torch.set_num_threads(1)
    faults(planted.FAULTS + held_out.FAULTS)
    false_alarms(int(sys.argv[1]) if len(sys.argv) > 1 else 1020)
