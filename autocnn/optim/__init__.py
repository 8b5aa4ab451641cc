"""Optimisers, which turn gradients into new parameter values."""

from . import lr_scheduler
from .adam import Adam, AdamW
from .descent import SGD, BatchGD, MiniBatchGD
from .full_batch import LBFGS, ConjugateGradient
from .optimizer import Optimizer
