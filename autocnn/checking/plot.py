"""The error of finite differences against their step size."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .differences import TOLERANCE, length
from .preparing import prepared
from .tape import widened

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def step_size_errors(fn: Any, inputs: Any = ()) -> dict[str, Any]:
    """Steps, relative to the values, and how far "one-sided" and "central" differences lie from the gradient."""
    steps, rng = np.logspace(-13, -1, 25), np.random.default_rng(0)
    with prepared(fn, inputs) as whole:
        run = whole.run([widened(leaf._array) for leaf in whole.leaves], rng)
        if run.error:
            raise run.error
        rows, sizes = [], []
        for position in range(len(run.arrays)):
            slopes = whole.slopes(run, position)
            v = slopes.direction(rng)
            taken = [slopes.step(v, size) for size in steps]
            rows.append([(step.excess - step.bend.sum(), step.excess) for step in taken])
            sizes.append(taken[len(taken) // 2].typical)
        one_sided, central = np.sqrt(np.square(rows).sum(axis=0)).T / length(np.array(sizes))
    return {"step": steps, "one-sided": one_sided, "central": central}


def plot_step_sizes(fn: Any, inputs: Any = ()) -> "Figure":
    """Plot `step_size_errors`. A right gradient gives two V shapes, and a wrong one a flat floor."""
    from matplotlib.figure import Figure

    errors = step_size_errors(fn, inputs)
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for name, order, marker in ("one-sided", "h", "s"), ("central", "h²", "o"):
        shown = np.maximum(errors[name], 1e-17)  # a linear function may have no error at all
        axes.loglog(errors["step"], shown, marker=marker, markersize=4, label=f"{name}: truncation error O({order})")
    axes.set(xlabel="step h, relative to the values", ylabel="relative distance from the gradient")
    # A fixed span of decades, or a flat floor would be stretched until it looked like a curve.
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 1e-11), max(high, 10))
    floor = np.nanmin(errors["central"])
    if floor > TOLERANCE:
        axes.set_title(f"No step brings the error below {floor:.2g}")
    else:
        axes.set_title("Rounding spoils small steps, and curvature large ones")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure
