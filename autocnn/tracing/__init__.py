"""The one form in which tools hold a computation (trace.py), and the observer that writes it down (recorder.py)."""

from .recorder import Call, Recorder
from .source import user_line
from .trace import Instruction, Trace

__all__ = ["Call", "Instruction", "Recorder", "Trace", "user_line"]
