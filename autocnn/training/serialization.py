"""Weights and other state as safetensors files, which hold numbers and text and can never run code."""

import json
import os
import secrets
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..autograd import Tensor, wrap
from ..autograd.tensor import check_device
from ..data.errors import PathLike
from ..kernels.types import Array

FORMAT_VERSION = 1
VERSION_KEY, STRUCTURE_KEY = "autocnn_format_version", "autocnn_structure"
PARTIAL = ".partial"  # the ending of a file that is still being written


def save(state: Any, path: PathLike) -> None:
    """Write a model's state dict, or any nesting of dicts, lists and tuples of tensors, numbers and text.

    A flat dict of tensors is stored under its own keys, so PyTorch reads it. The file is replaced whole or not at all.
    """
    arrays: dict[str, Array] = {}
    structure = _flatten(state, "", arrays)
    metadata = {VERSION_KEY: str(FORMAT_VERSION)}
    if not (isinstance(state, Mapping) and list(state) == list(arrays)):
        metadata[STRUCTURE_KEY] = json.dumps(structure)
    write_whole(path, safetensors.numpy.save(arrays, metadata))


def load(path: PathLike, map_location: Any = None, *, weights_only: bool = True) -> Any:
    """Read what `save` wrote, or any safetensors file as a dict of Tensors. bfloat16 becomes float32.

    The other arguments are PyTorch's. No file can hold code, so `weights_only` changes nothing.
    """
    check_device(map_location)
    path = Path(path).expanduser()
    with open(path, "rb") as file:
        start = file.read(9)
    if start.startswith((b"PK\3\4", b"\x80")) and not start.endswith(b"{"):
        raise ValueError(
            f"{path}: this is a pickle or a zip, as torch.save writes, and reading it could run code; "
            "convert it in PyTorch with safetensors.torch.save_file(model.state_dict(), path)"
        )
    try:
        with safetensors.safe_open(path, "numpy") as opened:
            metadata, names = opened.metadata() or {}, opened.keys()
            check_version(metadata.get(VERSION_KEY, FORMAT_VERSION), path)
            narrow = {name for name in names if opened.get_slice(name).get_dtype() == "BF16"}
            arrays = {name: opened.get_tensor(name) for name in names if name not in narrow}
        for name, entry in safetensors.deserialize(path.read_bytes()) if narrow else ():
            if name in narrow:  # NumPy has no such type, but it is the upper half of a float32
                bits = np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16
                arrays[name] = bits.view(np.float32).reshape(entry["shape"])
        if STRUCTURE_KEY not in metadata:
            return {name: wrap(arrays[name]) for name in names}
        return _rebuild(json.loads(metadata[STRUCTURE_KEY]), arrays)
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path}: damaged, or not a safetensors file that NumPy can hold ({error})") from None


def check_version(version: Any, path: PathLike) -> None:
    if str(version) != str(FORMAT_VERSION):
        raise ValueError(
            f"{path}: format version {version} is newer than this autocnn reads ({FORMAT_VERSION}); upgrade autocnn"
        )


def write_whole(path: PathLike, content: bytes) -> None:
    """Write beside `path` and then rename, so that a crash or a full disk leaves the old file as it was."""
    target = Path(path).expanduser().resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}{PARTIAL}")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device; give the name of a file")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                shutil.copymode(target, partial)  # a private file stays private
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if partial.exists():
            partial.unlink()


def locked(lock: Path, guarded: Path) -> AbstractContextManager[Any]:
    """Hold the file `lock` for a `with` block, or refuse because another process is writing to what it guards."""
    from filelock import FileLock, Timeout

    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(lock, timeout=0).acquire()
    except Timeout:
        raise ValueError(f"{guarded}: another training is writing here; give each one a place of its own") from None


def _flatten(value: Any, key: str, arrays: dict[str, Array]) -> Any:
    """`value` as JSON. Each array goes into `arrays` under its path, and leaves that name in its place."""
    if isinstance(value, Tensor | np.ndarray):
        array = value._read() if isinstance(value, Tensor) else value
        if array.dtype.kind not in "biuf":
            raise TypeError(f"cannot save {key!r}: it holds {array.dtype}, not real numbers")
        while key in arrays or key == "__metadata__":
            key += "'"
        arrays[key] = np.asarray(array, order="C")  # safetensors takes the bytes as they lie in memory
        return {"tensor" if isinstance(value, Tensor) else "array": key}
    prefix = key and f"{key}/"
    if isinstance(value, Mapping):
        return {"dict": [[_flatten(k, key, arrays), _flatten(v, f"{prefix}{k}", arrays)] for k, v in value.items()]}
    if isinstance(value, list | tuple):
        items = [_flatten(item, f"{prefix}{n}", arrays) for n, item in enumerate(value)]
        return {"list" if isinstance(value, list) else "tuple": items}
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, int | float | str | None):
        mend = ""
        if hasattr(value, "state_dict"):
            name = "optimizer" if hasattr(value, "param_groups") else "model" if callable(value) else "scheduler"
            mend = (
                f", since a file never holds code. Write ac.save({name}.state_dict(), path). To read it, "
                f"make the {name} again and call {name}.load_state_dict(ac.load(path))"
            )
        elif hasattr(value, "numpy"):  # one of PyTorch's tensors
            mend = "; give its .numpy()"
        raise TypeError(f"cannot save a {type(value).__name__}{key and f' at {key!r}'}{mend}")
    return value


def _rebuild(node: Any, arrays: dict[str, Array]) -> Any:
    if not isinstance(node, dict):
        return node
    kind, content = next(iter(node.items()))
    if kind in ("tensor", "array"):
        return wrap(arrays[content]) if kind == "tensor" else arrays[content]
    if kind == "dict":
        return {_rebuild(key, arrays): _rebuild(value, arrays) for key, value in content}
    return {"list": list, "tuple": tuple}[kind](_rebuild(item, arrays) for item in content)
