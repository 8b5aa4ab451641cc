"""Tools that check gradients, and say where and why one is wrong."""

from .anomaly import AnomalyError, detect_anomaly
from .check import gradcheck
from .plot import plot_step_sizes, step_size_errors
from .report import Checked, Failure, GradcheckError, Report

__all__ = [
    "AnomalyError", "Checked", "Failure", "GradcheckError", "Report", "detect_anomaly", "gradcheck",
    "plot_step_sizes", "step_size_errors",
]  # fmt: skip
