"""Forks, threads, other CPUs, and the cache of compiled kernels."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.kernels.cpu.routines.vectors import LANES

ROOT = Path(__file__).parents[2]
X86_CPUS = {8: ("haswell", "+avx,+avx2,+fma,+sse4.2"), 4: ("nehalem", "+sse4.2")}  # by their lanes
RELU = "import autocnn as ac; print(ac.relu(ac.ones(100_000)).numpy().sum())"


def python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, env=os.environ | environment, timeout=900
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def network():
    return nn.Sequential(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(32 * 7 * 7, 10))


def train(model, steps=30, wrap=lambda step: step):
    rng, optimizer = np.random.default_rng(0), optim.SGD(model.parameters(), 0.01)

    @wrap
    def step(x, labels):
        optimizer.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()

    for _ in range(steps):
        step(rng.standard_normal((32, 1, 16, 16), np.float32), rng.integers(0, 10, 32))
    return b"".join(p.numpy().tobytes() for p in model.parameters())


@pytest.mark.posix
def test_a_forked_child_trains_to_the_same_bits():
    python(
        """
        import copy, multiprocessing
        from tests.kernels.test_processes import ac, network, train

        ac.set_num_threads(2)
        model = network()
        expected = train(copy.deepcopy(model))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(train, [model, model], 1) == [expected, expected]
        assert train(model) == expected
        """
    )


@pytest.mark.parametrize("wrap", [lambda step: step, ac.compile], ids=["define-by-run", "compiled"])
def test_python_threads_get_the_same_bits_as_alone(wrap):
    ac.set_num_threads(2)
    models = [network() for _ in range(3)]
    alone = [train(deepcopy(model), wrap=wrap) for model in models]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda model: train(model, wrap=wrap), models)) == alone


def test_kernels_compile_once_and_say_so(tmp_path):
    first, second = (python(RELU, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert "compiling kernels" in first.stderr
    assert (first.stdout, second.stdout, second.stderr) == ("100000.0\n", "100000.0\n", "")
    for path in tmp_path.rglob("*.o"):
        path.write_bytes(path.read_bytes()[:-100])
    assert python(RELU, NUMBA_CACHE_DIR=str(tmp_path)).stdout == first.stdout


def test_nowhere_to_write(tmp_path):
    blocked = tmp_path / "file"  # no folder can be made under it, even by root
    blocked.touch()
    assert python(RELU, HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR="").stdout == "100000.0\n"


def test_float64_and_small_arrays_never_load_the_compiler():
    python(
        """
        import sys
        import autocnn as ac

        for dtype, side in (ac.float64, 40), (ac.float32, 6):
            layers = ac.nn.Conv2d(1, 2, 3), ac.nn.ReLU(), ac.nn.MaxPool2d(2), ac.nn.BatchNorm2d(2)
            model = ac.nn.Sequential(*layers).to(dtype)
            model(ac.randn(2, 1, side, side)).sum().backward()
            ac.optim.Adam(model.parameters()).step()
        assert not {"numba", "matplotlib", "PIL", "graphviz"} & set(sys.modules)
        """
    )


def test_the_pool_of_memory_stays_bounded_as_shapes_change():
    python(
        """
        import autocnn as ac
        from autocnn.kernels.cpu import memory

        for size in range(100_000, 1_000_000, 20_000):
            ac.relu(ac.relu(ac.ones(size)))
        assert sum(size * len(blocks) for size, blocks in memory._blocks.items()) < 5 * 4_000_000
        """
    )


@pytest.mark.parametrize("lanes", [lanes for lanes in X86_CPUS if lanes < LANES])
def test_the_kernels_pass_with_narrower_vectors(lanes):
    cpu, features = X86_CPUS[lanes]
    python(
        f"""
        import sys, pytest
        from autocnn.kernels.cpu.routines.vectors import LANES

        assert LANES == {lanes}
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "tests/kernels", "--ignore", {__file__!r}]))
        """,
        NUMBA_CPU_NAME=cpu,
        NUMBA_CPU_FEATURES=features,
    )
