"""The kernels that ops run on."""

from .reference import *  # noqa: F403
