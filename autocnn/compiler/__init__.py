"""`ac.compile`: record a step's ops (recorder.py), simplify them (rewrite.py) and replay them (replay.py)."""

from .compiled import compile
from .graph import CompileError
