"""Layers, losses and the modules that hold them."""

from . import functional, init, utils
from .containers import ModuleDict, ModuleList, ParameterList, Sequential
from .layers import Conv2d, ConvTranspose2d, Linear
from .losses import BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, L1Loss, MSELoss, NLLLoss, SumSquaredErrorLoss
from .module import Module, Parameter
from .normalisation import BatchNorm1d, BatchNorm2d
from .stateless import (
    AdaptiveAvgPool2d,
    AvgPool2d,
    CircularPad2d,
    ConstantPad2d,
    Dropout,
    Dropout2d,
    Flatten,
    Identity,
    LeakyReLU,
    LogSoftmax,
    MaxPool2d,
    MeanPool2d,
    ReflectionPad2d,
    ReLU,
    ReplicationPad2d,
    Sigmoid,
    Softmax,
    Tanh,
    ZeroPad2d,
)
from .summary import summary
from .textbook import MapCombination, ScaledTanh, Subsample
