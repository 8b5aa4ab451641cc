"""Open MPI and Slurm name a process's rank in other variables than MPICH, which test_mpi.py uses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

pytest.importorskip("mpi4py")
pytest.importorskip("threadpoolctl")
INFO = shutil.which("ompi_info")
needs_open_mpi = pytest.mark.skipif(INFO is None, reason="needs Open MPI")

ON_ONE_RANK = """
{first}
import os
import autocnn as ac

if os.environ["OMPI_COMM_WORLD_RANK"] == "1":
    ac.data.load("gone")
ac.DataParallel(ac.nn.Linear(1, 2))
"""


def launch(script, folder):
    prefix = Path(INFO).parents[1]
    launcher = shutil.which("mpiexec.openmpi", path=prefix / "bin") or prefix / "bin/mpiexec"  # Debian renames it
    library = next(prefix.glob("lib/libmpi.so.40"), "libmpi.so.40")  # or mpi4py would load the MPICH beside it
    command = [launcher, "--allow-run-as-root", "--oversubscribe", "-n", "2", sys.executable, "-c", script]
    environment = os.environ | {"MPI4PY_LIBMPI": str(library), "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader"}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=PIPE, stderr=PIPE, text=True) as job:
        try:
            printed, errors = job.communicate(timeout=120)
        finally:
            job.terminate()  # the launcher then ends its ranks, which killing it would not
    return job.returncode, printed, errors


@needs_open_mpi
@pytest.mark.parametrize("first", ["", "from mpi4py import MPI"], ids=["before MPI starts", "after"])
def test_an_error_on_one_rank_before_fit_ends_the_job(tmp_path, first):
    status, _, errors = launch(ON_ONE_RANK.format(first=first), tmp_path)
    assert status and "rank 1 of 2 failed" in errors and "gone: no such file" in errors


@needs_open_mpi
def test_ranks_add_up_their_gradients(tmp_path):
    script = """
import autocnn as ac

model = ac.nn.Linear(1, 1)
parallel = ac.DataParallel(model, lambda output, target: output.sum())
parallel.backward([[1.0], [2.0], [3.0], [4.0]], [0, 0, 0, 0])
if parallel.rank == 1:
    print(model.weight.grad.item())
"""
    assert launch(script, tmp_path)[:2] == (0, "10.0\n")


def test_an_early_error_under_slurm_names_its_rank():
    environment = os.environ | {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3"}
    task = subprocess.run([sys.executable, "-c", "import autocnn; 1 / 0"], env=environment, capture_output=True)
    assert task.returncode and b"rank 3 of 4 failed" in task.stderr
