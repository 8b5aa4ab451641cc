"""Real networks beside PyTorch in the faster of its layouts: a training step, or inference beside ONNX Runtime.

    pip install --no-deps torchvision
    python tests/benchmarks/networks.py [NAME ...] [--rounds 3] [--bfloat16 | --inference | --cold]

A step is SGD with momentum. Inference is compiled, and meets OpenVINO too if that is installed. `--cold` gives the
wait for the first step with an empty kernel cache, and each library's peak memory.
"""

import argparse
import importlib.util
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import architectures
import numpy as np
from harness import Contestant, best, compare, header, ms, row

PICTURES = [name for name in architectures.REQUIRED if name != "r3d_18"]
SHAPES = dict.fromkeys(PICTURES, (16, 3, 96, 96))
SHAPES |= {"r3d_18": (4, 3, 8, 48, 48), "dcgan": (64, 3, 32, 32), "unet": (8, 3, 64, 64), "m5": (32, 1, 8000)}


def dcgan(lib):
    """The discriminator."""
    nn, layers = lib.nn, [lib.nn.Conv2d(3, 32, 4, 2, 1), lib.nn.LeakyReLU(0.2, inplace=True)]
    for maps in 32, 64:
        layers += (
            nn.Conv2d(maps, 2 * maps, 4, 2, 1, bias=False),
            nn.BatchNorm2d(2 * maps),
            nn.LeakyReLU(0.2, inplace=True),
        )
    return nn.Sequential(*layers, nn.Conv2d(128, 1, 4), nn.Flatten())


def unet(lib):
    nn = lib.nn

    def block(inputs, outputs):
        convolutions = (nn.Conv2d(maps, outputs, 3, padding=1, bias=False) for maps in (inputs, outputs))
        return nn.Sequential(
            *(x for conv in convolutions for x in (conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)))
        )

    class Level(nn.Module):
        def __init__(self, inputs, maps, depth):
            super().__init__()
            self.down, self.up = block(inputs, maps), block(2 * maps, maps)
            inner = Level(maps, 2 * maps, depth - 1) if depth > 1 else block(maps, 2 * maps)
            self.inner = nn.Sequential(nn.MaxPool2d(2), inner, nn.ConvTranspose2d(2 * maps, maps, 2, 2))

        def forward(self, x):
            x = self.down(x)
            return self.up(lib.cat([x, self.inner(x)], 1))

    return nn.Sequential(Level(3, 32, 3), nn.Conv2d(32, 10, 1))


def m5(lib):
    """A 1-D network for raw sound."""
    nn, layers = lib.nn, []
    for inputs, outputs, size, stride in (1, 32, 80, 16), (32, 32, 3, 1), (32, 64, 3, 1), (64, 64, 3, 1):
        layers += (
            nn.Conv1d(inputs, outputs, size, stride),
            nn.BatchNorm1d(outputs),
            nn.ReLU(inplace=True),
            nn.MaxPool1d(4),
        )
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 10))


def network(name, lib):
    own = {"dcgan": dcgan, "unet": unet, "m5": m5}
    return own[name](lib) if name in own else architectures.build(name, lib, num_classes=10)


def training_step(name, library):
    """`library` is a name with options, such as "torch last" or "autocnn compile"."""
    lib, rng, shape = importlib.import_module(library.split()[0]), np.random.default_rng(0), SHAPES[name]
    net, x = network(name, lib), lib.tensor(rng.standard_normal(shape, np.float32))
    labels = lib.tensor(rng.integers(0, 10, (shape[0], *shape[2:]) if name == "unet" else shape[0]))
    criterion = lib.nn.functional.cross_entropy
    if name == "dcgan":
        criterion, labels = lib.nn.functional.binary_cross_entropy_with_logits, (labels[:, None] > 4).float()
    if "last" in library and len(shape) > 3:
        layout = lib.channels_last if len(shape) == 4 else lib.channels_last_3d
        net, x = net.to(memory_format=layout), x.contiguous(memory_format=layout)
    optimizer = lib.optim.SGD(net.parameters(), lr=1e-3, momentum=0.9)
    forward = lib.autocast("cpu", lib.bfloat16)(net) if "bfloat16" in library else net

    def step(x, labels):
        optimizer.zero_grad()
        loss = criterion(forward(x).float() if "bfloat16" in library else forward(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    step = lib.compile(step) if "compile" in library else step
    return lambda: step(x, labels).item()


def inference(case, library):
    import autocnn as ac

    name, batch = case
    net, x = network(name, ac).eval(), architectures.example(name, batch, (224, 224))
    if library == "autocnn":
        predict = ac.compile(ac.no_grad(net))
        return lambda: predict(x).numpy()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        ac.export_onnx(net, x, path)
        if library == "openvino":
            sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports its use over the network
            import openvino

            model = openvino.Core().read_model(path)
            model.reshape(x.shape)
            options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": ac.get_num_threads()}
            request = openvino.Core().compile_model(model, "CPU", options).create_infer_request()
            return lambda: request.infer([x], share_inputs=True)
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = ac.get_num_threads()
        session = onnxruntime.InferenceSession(path, options)
    return lambda: session.run(None, {session.get_inputs()[0].name: x})


def summarise(label, ratios):
    print(f"\n{label}: geometric mean {geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")


def compare_training(names, rounds, bfloat16):
    peers = ["torch", "torch last"]
    peers = [f"{peer} bfloat16" for peer in peers] if bfloat16 else peers
    header("Network", "PyTorch, ms", "Define-by-run", "Compiled")
    ratios = []
    for name, found in compare(training_step, names, ["autocnn", "autocnn compile", *peers], rounds):
        ratios.append([best(found, "torch") / found[library] for library in ("autocnn", "autocnn compile")])
        row(name, ms(best(found, "torch")), *(f"{ratio:.2f}x" for ratio in ratios[-1]))
    for label, column in zip(("Define-by-run", "Compiled"), zip(*ratios)):
        summarise(label, column)


def compare_inference(names, rounds):
    peers = [peer for peer in ("onnxruntime", "openvino") if importlib.util.find_spec(peer)]
    header("Network", "Batch", *(f"{library}, ms" for library in ["autocnn", *peers]), "Speed")
    cases, ratios = [(name, batch) for name in names if name in PICTURES for batch in (1, 16)], []
    for case, found in compare(inference, cases, ["autocnn", *peers], rounds):
        ratios.append(best(found, *peers) / found["autocnn"])
        row(*case, *map(ms, found.values()), f"{ratios[-1]:.2f}x")
    summarise("Inference", ratios)


def first_step(name, library):
    start, step = time.perf_counter(), training_step(name, library)
    step()
    Path(os.environ["NUMBA_CACHE_DIR"], f"{library}.txt").write_text(f"{time.perf_counter() - start:.1f}")
    return step


def compare_cold(names):
    libraries = "autocnn", "autocnn compile", "torch"
    header("Network", "First step, s", *(f"{library}, MiB" for library in libraries))
    for name in names:
        with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
            peaks = []
            for library in libraries:
                contestant = Contestant(first_step, library, tuned=False)
                contestant.ask("make", name)
                peaks.append(f"{contestant.ask('memory'):.0f}")
                contestant.close()
            row(name, Path(os.environ["NUMBA_CACHE_DIR"], "autocnn.txt").read_text(), *peaks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(SHAPES))
    parser.add_argument("--rounds", type=int, default=3)
    for flag in "--bfloat16", "--inference", "--cold":
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    if args.inference:
        compare_inference(args.names, args.rounds)
    elif args.cold:
        compare_cold(args.names)
    else:
        compare_training(args.names, args.rounds, args.bfloat16)
