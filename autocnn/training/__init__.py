"""The training loop, and what it needs: evaluation, files of weights, checkpoints and MPI."""

from .checkpoint import Checkpoint
from .evaluation import evaluate, predict
from .fit import fit
from .loop import Diverged, History
from .parallel import DataParallel
from .serialization import load, save
from .statistics import measure_statistics
from .tuning import fine_tune
