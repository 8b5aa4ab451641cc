"""Runs `autocnn train` in this process, and fails unless it reaches 98% on the tuned kernels and their workers.

With --mach-o, on Arm Linux, the kernels are compiled and loaded in Apple's object format and calling convention.
"""

import ctypes
import io
import json
import os
import platform
import sys
import tempfile
from contextlib import redirect_stdout
from types import SimpleNamespace

import autocnn as ac
from autocnn.cli import main
from autocnn.kernels import native

APPLE = "arm64-apple-darwin24.0.0"
MACH_O = bytes.fromhex("cffaedfe")


def use_apples_format():
    """Only jit.py sees another LLVM: Numba's own code has to stay in Linux's format."""
    from llvmlite import binding

    from autocnn.kernels.cpu.routines import jit

    def parse_assembly(text):
        module = binding.parse_assembly(text)
        module.triple = APPLE
        return module

    def from_data(code):
        assert code.startswith(MACH_O)
        return binding.ObjectFileRef.from_data(code)

    changes = {
        "get_process_triple": lambda: APPLE,
        "parse_assembly": parse_assembly,
        "ObjectFileRef": SimpleNamespace(from_data=from_data),
    }
    jit.binding = SimpleNamespace(**vars(binding) | changes)
    library = ctypes.CDLL("libm.so.6")
    for name in [
        "pow",
        "powf",
        "log",
        "logf",
        "exp",
        "expf",
        "bzero",
        "memset",
        "memcpy",
        "memmove",
    ]:  # Apple's names start with _
        binding.add_symbol(f"_{name}", ctypes.cast(library[name], ctypes.c_void_p).value)


def train():
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as printed:
        status = main(["train", "--json", "--quiet", "--out", os.path.join(folder, "run")])
    assert not status
    return json.loads(printed.getvalue())["test_accuracy"]


os.environ["AUTOCNN_NO_FALLBACK"] = "1"
if "--mach-o" in sys.argv:
    use_apples_format()
assert native.obstacle() is None
from autocnn.kernels.cpu import workers  # noqa: E402
from autocnn.kernels.cpu.routines import jit, vectors  # noqa: E402

ac.set_num_threads(2)
accuracy = train()
print(
    f"Python {platform.python_version()} for {jit.binding.get_process_triple()}, {vectors.REGISTERS} registers "
    f"of {vectors.LANES} lanes, {workers.running} threads: {accuracy:.2%}"
)
assert accuracy >= 0.98 and workers.running == 2
