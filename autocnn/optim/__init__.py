"""Optimisers, which turn gradients into new parameter values."""

from ..nn import absent
from . import lr_scheduler
from .adam import Adam, AdamW
from .adaptive import Adadelta, Adagrad, RMSprop
from .descent import SGD, BatchGD, MiniBatchGD
from .full_batch import LBFGS, ConjugateGradient
from .muon import Muon, MuonAdam
from .optimizer import Optimizer

__getattr__ = absent.explain_absence(globals())
