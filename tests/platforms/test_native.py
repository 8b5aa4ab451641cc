"""Native code loads wherever it can, and leaves the work to the reference kernels wherever it cannot."""

import os
import subprocess
import sys
import textwrap
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np
import pytest

FALLBACK = "autocnn: using the slower reference kernels, because "
TRAIN = """
import numpy as np
import autocnn as ac
from autocnn import nn

ac.manual_seed(0)
model = nn.Sequential(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(32 * 7 * 7, 10))
optimizer, rng = ac.optim.SGD(model.parameters(), 0.01), np.random.default_rng(0)

def step(x, labels):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(x), labels)
    loss.backward()
    optimizer.step()
    return loss

for function in [step] * 2 + [ac.compile(step)] * 4:
    print(function(rng.standard_normal((32, 1, 16, 16), np.float32), rng.integers(0, 10, 32)).item())
"""


def python(*pieces, **environment):
    command = [sys.executable, "-c", "\n".join(map(textwrap.dedent, pieces))]
    environment = os.environ | {"AUTOCNN_NO_FALLBACK": ""} | environment
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], env=environment)


def losses(process):
    assert process.returncode == 0, process.stderr
    return np.array(process.stdout.split(), float)


@pytest.fixture(scope="module")
def tuned_losses():
    return losses(python(TRAIN, AUTOCNN_NO_FALLBACK="1"))


ROUTINES = "from autocnn.kernels.cpu.routines import driver, jit, proof\n"
NO_EXECUTABLE_MEMORY = """
from llvmlite import binding
def refuse():
    raise OSError("cannot allocate executable memory")
binding.check_jit_execution = refuse
"""
WRONG_CODE = """
import ctypes
from autocnn.kernels.cpu.routines import proof
does_nothing = ctypes.CFUNCTYPE(None)(lambda: None)
proof.probe = lambda: ctypes.cast(does_nothing, ctypes.c_void_p).value
"""
LATER_ROUTINES_FAIL = """
from autocnn.kernels import native
from autocnn.kernels.cpu.routines import jit
assert native.obstacle() is None
working, calls = jit._object_code, []
def every_other(make, variant):
    calls.append(make)
    return working(make, variant) if len(calls) % 2 else jit._compile(lambda count: "not a number")
jit._object_code = every_other
"""
OBSTACLES = {
    "NUMBA_DISABLE_JIT is set": ("", {"NUMBA_DISABLE_JIT": "1"}),
    "NUMBA_OPT is 0": ("", {"NUMBA_OPT": "0"}),
    "numba": ("import sys; sys.modules['numba'] = None", {}),
    "llvmlite": ("import sys; sys.modules['llvmlite'] = None", {}),
    "cannot allocate executable memory": (NO_EXECUTABLE_MEMORY, {}),
    "unknown memory layout": (ROUTINES + "driver.TUPLE_ITEMS += 1", {}),
    "gave wrong numbers": (WRONG_CODE, {}),
    "did not compile": (LATER_ROUTINES_FAIL, {}),
}


@pytest.mark.parametrize("reason", OBSTACLES)
def test_the_reference_kernels_take_over_and_one_line_says_why(tuned_losses, reason):
    setup, environment = OBSTACLES[reason]
    process = python(setup, TRAIN, **environment)
    np.testing.assert_allclose(losses(process), tuned_losses, rtol=1e-4)
    (line,) = [line for line in process.stderr.splitlines() if "compiling kernels" not in line]
    assert line.startswith(FALLBACK) and reason in line


def test_a_crash_inside_llvm_takes_only_a_child_process(tuned_losses, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os\nfrom llvmlite import binding\nbinding.ExecutionEngine.finalize_object = lambda _: os._exit(134)",
        "ascii",
    )
    process = python(TRAIN, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path))
    np.testing.assert_allclose(losses(process), tuned_losses, rtol=1e-4)
    assert process.stderr == f"{FALLBACK}a trial of the compiled code crashed, with exit status 134\n"


def test_the_command_trains_without_numba(tmp_path):
    words = ["train", "--epochs", "1", "--model", "mlp", "--quiet", "--out", str(tmp_path / "run")]
    process = python(f"import sys; sys.modules['numba'] = None; from autocnn.cli import main; sys.exit(main({words}))")
    assert process.returncode == 0 and process.stderr.count(FALLBACK) == 1, process.stderr


def test_a_fallback_can_be_made_an_error():
    process = python(TRAIN, NUMBA_DISABLE_JIT="1", AUTOCNN_NO_FALLBACK="1")
    assert process.returncode and "AUTOCNN_NO_FALLBACK is set, and NUMBA_DISABLE_JIT is set" in process.stderr


@pytest.mark.parametrize("field", ["TUPLE_ITEMS", "DATA", "RANK", "SHAPE", "STRIDES", "DTYPE"])
@pytest.mark.parametrize("shift", [-1, 1])
def test_the_proof_sees_any_field_that_has_moved(monkeypatch, field, shift):
    from autocnn.kernels.cpu.routines import driver, proof

    monkeypatch.setattr(driver, field, getattr(driver, field) + shift)
    with pytest.raises(RuntimeError, match="unknown memory layout"):
        proof.prove()


def test_pythons_and_compilers_that_share_a_cache_keep_their_own_code(monkeypatch):
    from autocnn.kernels.cpu.routines import jit

    changes = [
        (sys.implementation, "cache_tag", "cpython-399"),
        (jit, "EXTENSION_SUFFIXES", [f".free-threaded{EXTENSION_SUFFIXES[0]}"]),
        (jit.llvmlite, "__version__", "9"),
        (jit.numba, "__version__", "9"),
        (np, "__version__", "9"),
        (jit.vectors, "FEATURES", "+other"),
        (jit.vectors.config, "OPT", 1),
    ]
    monkeypatch.setattr(jit, "_toolchain", jit._toolchain.__wrapped__)
    paths = {jit.cache_file("run.o", __file__, ())}
    for change in changes:
        monkeypatch.setattr(*change)
        paths.add(jit.cache_file("run.o", __file__, ()))
    assert len(paths) == 1 + len(changes)


@pytest.mark.posix
def test_code_loads_between_gigabytes_of_arrays():
    """LLVM puts a routine's code and constants in whichever gaps are free, and 32 bits reach only 2 GB."""
    process = python(
        ROUTINES,
        """
        import ctypes, mmap

        load, loaded = jit._load, []
        jit._load = lambda code: loaded.append(code) or load(code)
        proof.probe()
        # Take the free addresses, but for single pages that are 3 GB apart. None of this uses memory.
        library, page, gap = ctypes.CDLL(None), mmap.PAGESIZE, 3 << 30
        library.mmap.restype = ctypes.c_void_p
        reserve = lambda size: library.mmap(None, ctypes.c_size_t(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0)
        start = reserve(50 * gap)
        for _ in range(20_000):
            reserve(page)
        for n in range(1, 50):
            library.munmap(ctypes.c_void_p(start + n * gap), ctypes.c_size_t(page))
        for _ in range(10):
            proof.probe = lambda address=load(loaded[0]): address
            proof._run_program()
        """,
    )
    assert process.returncode == 0, process.stderr


def test_generated_code_calls_the_c_library():
    program = "import autocnn as ac; print(ac.sin(ac.ones(1000)).numpy()[-1], (ac.ones(1000) * 7 % 4).numpy()[-1])"
    assert losses(python(program, AUTOCNN_NO_FALLBACK="1")) == pytest.approx([np.sin(1), 3])


def test_training_goes_on_when_no_thread_may_start(tuned_losses):
    setup = """
        import autocnn as ac
        from autocnn.kernels.cpu import workers

        ac.set_num_threads(4)
        workers._new_thread = lambda *_: -1
        """
    np.testing.assert_allclose(losses(python(setup, TRAIN, AUTOCNN_NO_FALLBACK="1")), tuned_losses, rtol=1e-4)
