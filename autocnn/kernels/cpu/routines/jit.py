"""From a Python loop to the address of its machine code, compiled by Numba once and then kept on disk.

Numba's own cache misses edits to helpers in other files, needs a writable folder and takes a third of a second
to start, so the object code is kept here instead, under a hash of all that it depends on.
"""

import ctypes
import gc
import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any, TypeAlias

import llvmlite
import numba
import numpy as np
import platformdirs
from llvmlite import binding, ir
from numba import types

from ... import native
from ..buffers import Unsupported
from . import vectors

# A routine's parameters are all 64-bit integers or pointers, so one calling sequence serves every routine. A float
# would travel in another register, and Apple's convention packs narrower values more tightly on the stack.
Floats: TypeAlias = Any
Ints: TypeAlias = Any
Bytes: TypeAlias = Any
_POINTERS = {"Floats": types.float32, "Ints": types.int64, "Bytes": types.uint8}
MOST_ARGUMENTS = 19
ENTRY = "routine"
_CODE_OPTIONS = "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK", "DEBUGINFO_DEFAULT"  # of numba.config
# 32-bit addresses are a few percent quicker. They reach only 2 GB, so a routine's code and constants must then be
# loaded into one block. The other systems get Numba's own settings, which are the best tried there.
_SHORT_ADDRESSES = binding.get_process_triple().startswith("x86_64") and "linux" in binding.get_process_triple()
binding.initialize_native_target()
binding.initialize_native_asmprinter()
binding.initialize_native_asmparser()


def routine(make: Callable[..., Any]) -> Callable[..., int]:
    """Decorate a function that returns a loop, specialised on its arguments. Calls then give the loop's address.

    The loop is a Python function, or an LLVM module with a function named ENTRY.
    A loop that does not compile raises Unsupported, which leaves its work to the reference kernels.
    """
    # Read now, while the files hold the code that was imported. An upgrade may replace them as a program runs.
    _digests(inspect.getfile(make))

    @cache
    def attempt(*variant: Any) -> int | Exception:
        try:
            return _load(_object_code(make, variant))
        except Exception as error:
            return error

    def address(*variant: Any) -> int:
        result = attempt(*variant)
        if isinstance(result, Exception):
            raise Unsupported(native.did_not_compile(make.__name__, result))
        return result

    return address


def _object_code(make: Callable[..., Any], variant: tuple[Any, ...]) -> bytes:
    path = cache_file(f"{make.__name__}.o", inspect.getfile(make), variant)
    code = read(path)
    if code is None:
        _announce()
        loop = make(*variant)
        code = _assemble(loop) if isinstance(loop, ir.Module) else _compile(loop)
        write(path, code)
        if not isinstance(loop, ir.Module):
            gc.collect()  # Numba leaves cycles that hold our callers' frames, and so keep their tensors alive
    return code


def cache_file(name: str, source: str, variant: tuple[Any, ...]) -> Path:
    """Where to keep what was made from this source file. Any other compiler, Python or CPU gets another path."""
    identity = repr((name, variant, _digests(source), _toolchain()))
    folder = Path(vectors.config.CACHE_DIR or platformdirs.user_cache_dir(), "autocnn", "kernels")
    return folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}-{name}"


@cache
def _toolchain() -> tuple[Any, ...]:
    python_abi = sys.implementation.cache_tag, EXTENSION_SUFFIXES[0]
    versions = numba.__version__, llvmlite.__version__, binding.llvm_version_info, np.__version__
    options = [getattr(vectors.config, name, None) for name in _CODE_OPTIONS]
    return python_abi, versions, options, binding.get_process_triple(), vectors.CPU, vectors.FEATURES


@cache
def _digests(source: str) -> list[bytes]:
    return [hashlib.sha256(Path(path).read_bytes()).digest() for path in (source, vectors.__file__, __file__)]


def read(path: Path) -> bytes | None:
    """What `write` kept, unless it is missing or damaged."""
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    return None


def write(path: Path, code: bytes) -> None:
    with suppress(OSError):  # with nowhere to write, each process compiles for itself
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(code).digest() + code)
        os.replace(file.name, path)


@cache
def _announce() -> None:
    print("autocnn: compiling kernels for this CPU; they are kept for later runs", file=sys.stderr, flush=True)


def _machine() -> Any:
    target = binding.Target.from_triple(binding.get_process_triple())
    if _SHORT_ADDRESSES:
        reloc, model = "pic", "small"
    else:
        reloc, model = "static" if target.name.startswith("x86") else "default", "jitdefault"
    return target.create_target_machine(vectors.CPU, vectors.FEATURES, opt=3, reloc=reloc, codemodel=model, jit=True)


def _compile(loop: Callable[..., Any]) -> bytes:
    names = [parameter.annotation for parameter in inspect.signature(loop).parameters.values()]
    if len(names) > MOST_ARGUMENTS:
        raise TypeError(f"{loop.__qualname__} has more than {MOST_ARGUMENTS} parameters")
    kinds = [types.CPointer(_POINTERS[name]) if name in _POINTERS else types.int64 for name in names]
    result = types.void if inspect.signature(loop).return_annotation == "None" else types.int64
    compiled = numba.cfunc(result(*kinds), error_model="numpy", _nrt=False)(loop)  # type: ignore[call-arg]
    module = binding.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = ENTRY
    for function in module.functions:
        if not function.is_declaration and function.name != ENTRY:
            function.linkage = "internal"
    machine, passes = _machine(), binding.create_new_module_pass_manager()
    passes.add_ipsccp_pass()  # finds that the loop never raises, so the wrapper's calls into Python can go
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    needed = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if needed:
        raise RuntimeError(f"{loop.__qualname__} calls {needed}, which a later process may lack")
    return _emit(module, machine)


def _assemble(source: ir.Module) -> bytes:
    machine = _machine()
    source.triple, source.data_layout = binding.get_process_triple(), str(machine.target_data)
    module, passes = binding.parse_assembly(str(source)), binding.create_new_module_pass_manager()
    passes.add_sroa_pass()  # turns variables into registers
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    return _emit(module, machine)


def _emit(module: Any, machine: Any) -> bytes:
    # The loader keeps libm's addresses in a writable page, but reserves one only for code that has a variable.
    module.link_in(binding.parse_assembly(f'target datalayout = "{module.data_layout}" @room = global i64 1'))
    return machine.emit_object(module)


def _load(code: bytes) -> int:
    in_one_block = _SHORT_ADDRESSES or None  # None lets llvmlite choose
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine(), use_lmm=in_one_block)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    keep_forever(engine)
    address = engine.get_function_address(ENTRY)
    if not address:
        raise RuntimeError("LLVM did not load the machine code")
    return address


def keep_forever(thing: object) -> None:
    """Worker threads may still be running while Python shuts down, so their code and data must outlive it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
