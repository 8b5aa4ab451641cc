"""`ac.compile`: the step's Python runs on every call, and only its arithmetic is replayed.

Each op is matched against earlier calls (paths.py) and waits (backlog.py). When values are needed, the waiting ops
are simplified (rewrite.py) and run as one program (replay.py). Start reading in follower.py.
"""

from .compiled import compile

__all__ = ["compile"]
