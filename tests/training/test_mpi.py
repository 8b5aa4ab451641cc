import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import autocnn as ac

pytest.importorskip("mpi4py")
pytest.importorskip("threadpoolctl")
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
pytestmark = pytest.mark.skipif(MPIEXEC is None, reason="needs mpiexec, which PyPI's mpich brings")

FAILING = """
import os
from autocnn import nn

class Net(nn.Module):
    calls = 0

    def __init__(self):
        self.layer = nn.Linear(64, 10).double()

    def forward(self, x):
        self.calls += 1
        if self.calls == 8 and os.environ.get("PMI_SIZE") == "2" and os.environ["PMI_RANK"] == "1":
            raise RuntimeError("out of luck")
        return self.layer(x.flatten(1))
"""
TRAIN = ["-m", "autocnn", "train", "--model", "net.py:Net", "--epochs", "2", "--batch-size", "300", "--json"]


def launch(ranks, *words, folder=None):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, *words]
    environment = os.environ | {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}  # other tests may be using the cores
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_match_one_process(ranks):
    job = launch(ranks, Path(__file__).with_name("ranks.py"))
    assert job.returncode == 0, job.stderr
    result = json.loads(job.stdout)
    assert result["errors"] == pytest.approx(dict.fromkeys(result["errors"], 0), abs=1e-9)
    assert result["spreads"] == {"fit": 0, "by hand": 0}
    assert result["distinct masks"] == [2 * ranks] * 2
    assert result["running mean"] == pytest.approx(13)
    assert sum(result["threads"]) <= max(ranks, os.cpu_count())


def test_a_failed_rank_ends_the_job_and_any_number_resume(tmp_path):
    (tmp_path / "net.py").write_text(FAILING)
    failed = launch(2, *TRAIN, "--distributed", "--out", "run", "--checkpoint-seconds", "0", folder=tmp_path)
    assert failed.returncode == 2 and "rank 1: net.py, line 14: RuntimeError: out of luck" in failed.stderr
    assert ac.load(tmp_path / "run/checkpoint.safetensors")["position"]["epoch"] == 1
    resumed = launch(3, *TRAIN, "--distributed", "--out", "run", "--resume", folder=tmp_path)
    assert json.loads(resumed.stdout)["epochs"] == 2 and resumed.stderr.count("epoch ") == 1
    assert launch(1, *TRAIN, "--out", "alone", folder=tmp_path).returncode == 0
    ours, alone = (ac.load(tmp_path / name / "model.safetensors")["layer.weight"].numpy() for name in ("run", "alone"))
    np.testing.assert_allclose(ours, alone, atol=1e-9)


def test_an_error_in_a_script_ends_the_job():
    script = (
        "import autocnn as ac; parallel = ac.DataParallel(ac.nn.Linear(1, 2)); "
        "parallel.backward([[1.0]] * 4, [0, 0, 0, 7])"
    )
    job = launch(2, "-c", script)
    assert job.returncode == 1 and "rank 1 of 2 failed" in job.stderr and "label 7" in job.stderr


def test_ranks_without_the_flag_write_nothing(tmp_path):
    job = launch(2, "-m", "autocnn", "train", "--out", "run", folder=tmp_path)
    assert job.returncode == 2 and "add --distributed" in job.stderr and not os.listdir(tmp_path)


ON_ONE_RANK = """
{first}
import os, sys
import autocnn as ac

if os.environ["PMI_RANK"] == "1":
    {failure}
ac.DataParallel(ac.nn.Linear(1, 2))
"""


def test_an_error_before_mpi_starts_ends_the_job(tmp_path):
    job = launch(2, "-c", ON_ONE_RANK.format(first="", failure="ac.data.load('gone')"), folder=tmp_path)
    assert job.returncode and "rank 1 of 2 failed" in job.stderr and "gone: no such file" in job.stderr


def test_an_exit_on_one_rank_ends_a_job_that_mpi4py_runs():
    script = ON_ONE_RANK.format(first="from mpi4py import MPI", failure="sys.exit(3)")
    assert launch(2, "-m", "mpi4py", "-c", script).returncode
