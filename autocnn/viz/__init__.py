"""See backpropagation: the graph, a step-through page, one gradient entry as its sum, and plots.

Nothing here changes a `.grad`, a running statistic or the random state.
"""

from .diagram import graph
from .explaining import Explanation, explain
from .grids import make_grid, save_image
from .history import plot_history
from .plots import plot_feature_maps, plot_gradient_flow, plot_kernels, plot_saliency, saliency
from .record import Step
from .tracing import Trace, trace

__all__ = [
    "Explanation", "Step", "Trace", "explain", "graph", "make_grid", "plot_feature_maps", "plot_gradient_flow",
    "plot_history", "plot_kernels", "plot_saliency", "saliency", "save_image", "trace",
]  # fmt: skip
