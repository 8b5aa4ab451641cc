"""Optimisers, which turn gradients into new parameter values."""

from . import absent, lr_scheduler
from .adam import Adam, AdamW
from .adaptive import Adadelta, Adagrad, RMSprop
from .descent import SGD, BatchGD, MiniBatchGD
from .full_batch import LBFGS, ConjugateGradient
from .muon import Muon
from .optimizer import Optimizer


def __getattr__(name: str) -> None:
    raise absent.missing(__name__, name, absent.OPTIMIZERS)
