"""torchvision's model files, unedited, on autocnn and on PyTorch: do they give the same float64 gradients?

    pip install --no-deps torchvision
    python tests/benchmarks/architectures.py [NAME ... | all]

Other benchmarks call `build(name, library)` and `example(name, ...)`. The files are read from the installed package,
whose C extension is never imported. Only the JIT, FX, telemetry and downloads are made inert.
"""

import builtins
import importlib
import importlib.util
import sys
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import numpy as np

REQUIRED = [
    "resnet18",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "efficientnet_b0",
    "densenet121",
    "convnext_tiny",
    "r3d_18",
]
# The file of each network, the sides of a small input, and any options.
NETWORKS = {
    "resnet18": ("resnet", (64, 64), {}),
    "mobilenet_v2": ("mobilenetv2", (64, 64), {}),
    "mobilenet_v3_small": ("mobilenetv3", (64, 64), {}),
    "efficientnet_b0": ("efficientnet", (64, 64), {}),
    "densenet121": ("densenet", (64, 64), {}),
    "convnext_tiny": ("convnext", (32, 32), {}),
    "r3d_18": ("video.resnet", (4, 32, 32), {}),
    "alexnet": ("alexnet", (64, 64), {}),
    "vgg11_bn": ("vgg", (32, 32), {}),
    "squeezenet1_1": ("squeezenet", (64, 64), {}),
    "resnext50_32x4d": ("resnet", (64, 64), {}),
    "shufflenet_v2_x0_5": ("shufflenetv2", (64, 64), {}),
    "mnasnet0_5": ("mnasnet", (64, 64), {}),
    "regnet_y_400mf": ("regnet", (64, 64), {}),
    "efficientnet_v2_s": ("efficientnet", (64, 64), {}),
    "googlenet": ("googlenet", (64, 64), {"init_weights": True}),
    "inception_v3": ("inception", (107, 107), {"init_weights": True, "aux_logits": False}),
    "vit_b_32": ("vision_transformer", (64, 64), {"image_size": 64}),
    "swin_t": ("swin_transformer", (64, 64), {}),
    "swin_v2_t": ("swin_transformer", (64, 64), {}),
    "maxvit_t": ("maxvit", (224, 224), {}),
    "r2plus1d_18": ("video.resnet", (4, 32, 32), {}),
    "mc3_18": ("video.resnet", (4, 32, 32), {}),
    "swin3d_t": ("video.swin_transformer", (4, 32, 32), {}),
    "lraspp_mobilenet_v3_large": ("segmentation.lraspp", (64, 64), {"weights_backbone": None}),
    "deeplabv3_mobilenet_v3_large": ("segmentation.deeplabv3", (64, 64), {"weights_backbone": None}),
    "fcn_resnet50": ("segmentation.fcn", (32, 32), {"weights_backbone": None}),
}
INERT = {
    "jit": SimpleNamespace(
        unused=lambda f: f, _overload_method=lambda f: f, is_scripting=lambda: False, is_tracing=lambda: False
    ),
    "fx": SimpleNamespace(wrap=lambda f: f),
    "_C": SimpleNamespace(_log_api_usage_once=lambda name: None),
}
UNUSED = "transforms", "transforms._presets", "_internally_replaced_utils"  # preprocessing and downloads


class Redirected:
    """Imports torchvision's files as the package `vision_on_LIBRARY`, with `library` wherever they say `torch`."""

    def __init__(self, library):
        self.library, self.package = library, f"vision_on_{library.__name__}"
        found = importlib.util.find_spec("torchvision") or sys.exit("first: pip install --no-deps torchvision")
        self.root = Path(found.origin).parent
        self.torch = ModuleType("torch")
        vars(self.torch).update(INERT, __getattr__=lambda name: getattr(library, name))
        sys.meta_path.insert(0, self)

    def find_spec(self, name, path=None, target=None):
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] == self.package else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        inner = module.__name__.partition(".")[2]
        file = self.root / f"{inner.replace('.', '/')}.py"
        if inner in UNUSED:
            module.__getattr__ = lambda name: MagicMock(name=name)
        elif inner == "ops":  # Its own __init__.py would import the C extension.
            for part in "misc", "stochastic_depth":
                found = vars(importlib.import_module(f"{module.__name__}.{part}"))
                vars(module).update({name: value for name, value in found.items() if isinstance(value, type)})
        elif inner and not file.with_suffix("").is_dir():
            module.__package__ = module.__name__.rpartition(".")[0]
            module.__spec__.submodule_search_locations = None
            module.__builtins__ = vars(builtins) | {"__import__": self.redirect}
            exec(SourceFileLoader(module.__name__, str(file)).source_to_code(file.read_bytes(), file), vars(module))

    def redirect(self, name, globals=None, locals=None, fromlist=(), level=0):
        top, dot, rest = name.partition(".")
        if level or top not in ("torch", "torchvision"):
            return __import__(name, globals, locals, fromlist, level)
        if top == "torchvision":
            return __import__(self.package + dot + rest, fromlist=fromlist)
        if rest and rest not in INERT:
            module = importlib.import_module(f"{self.library.__name__}.{rest}")
        return module if rest and fromlist else self.torch


@cache
def _package(library):
    return Redirected(library).package


def build(name, library, **options):
    """One of torchvision's networks, on `library`: autocnn or torch."""
    file, _, usual = NETWORKS[name]
    return getattr(importlib.import_module(f"{_package(library)}.models.{file}"), name)(**usual | options)


def example(name, batch=2, sides=None, dtype=np.float32):
    return np.random.default_rng(0).standard_normal((batch, 3, *(sides or NETWORKS[name][1]))).astype(dtype)


def gradients(model, library, x):
    """The output, gradients and buffers after one pass in training mode, without the random layers."""
    for module in model.modules():
        if type(module).__name__ in ("Dropout", "StochasticDepth"):
            module.eval()
    output = model(library.tensor(x))
    outputs = list(output.values()) if isinstance(output, dict) else output if isinstance(output, tuple) else [output]
    sum((y * library.tensor(np.random.default_rng(1).standard_normal(y.shape))).mean() for y in outputs).backward()
    found = {"output": outputs[0], **{name: p.grad for name, p in model.named_parameters()}}
    return {name: t.detach().numpy() for name, t in (found | dict(model.named_buffers())).items()}


def compare(name):
    """The largest difference in any array, as a share of the largest entry of that array (or of 1e-3)."""
    import torch

    import autocnn as ac

    torch.manual_seed(0)
    theirs, ours = (build(name, library, num_classes=10).double() for library in (torch, ac))
    with torch.no_grad():
        for parameter in theirs.parameters():  # Weights that start at 0 or 1 would hide mistakes.
            parameter += 0.02 * torch.randn_like(parameter)
    ours.load_state_dict(theirs.state_dict())
    x = example(name, dtype=np.float64)
    expected, found = gradients(theirs, torch, x), gradients(ours, ac, x)
    assert list(found) == list(expected)
    return max(abs(found[key] - array).max() / max(abs(array).max(), 1e-3) for key, array in expected.items())


if __name__ == "__main__":
    names = list(NETWORKS) if sys.argv[1:] == ["all"] else sys.argv[1:] or REQUIRED
    failures = 0
    for name in names:
        try:
            difference = compare(name)
            verdict = f"{difference:.1e}"
        except Exception as error:
            difference, verdict = np.inf, f"{type(error).__name__}: {error}"
        failures += not difference <= 1e-7
        print(f"| {name} | {verdict} |", flush=True)
    sys.exit(failures)
