"""ResNet-18 inference on 224x224 pictures, beside PyTorch.

    python tests/benchmarks/resnet18.py [--rounds 3] [--seconds 2] [--threads N]

Every variant runs in a process of its own, in alternation, on the pretrained weights. A figure is the median time
of a call, in the best round. PyTorch gets glibc's malloc thresholds raised, as suits it; autocnn gets the defaults.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

BATCHES = (1, 16)
VARIANTS = ("autocnn", "autocnn compiled", "torch", "torch channels_last", "torch frozen")
MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}


def ours(variant, path, x, threads):
    import autocnn as ac

    ac.set_num_threads(threads)
    ac.set_grad_enabled(False)
    model, x = ac.models.resnet18().eval(), ac.tensor(x)
    model.load_state_dict(ac.load(path))
    model = ac.compile(model) if "compiled" in variant else model
    return lambda: model(x)


def theirs(variant, path, x, threads):
    import torch
    from safetensors.torch import load_file

    sys.path.insert(0, str(Path(__file__).parents[2]))
    from tests.export.torch_resnet import TorchResNet18

    torch.set_num_threads(threads)
    model, x = TorchResNet18().eval().requires_grad_(False), torch.tensor(x)
    model.load_state_dict(load_file(path))
    if "channels_last" in variant:
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    if "frozen" in variant:  # batch norm folded into the convolutions, whose weights are packed for oneDNN
        model = torch.jit.optimize_for_inference(torch.jit.trace(model, x))
    return torch.inference_mode()(lambda: model(x))


def measure(args):
    results = []
    for batch in BATCHES:
        x = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
        call = (theirs if "torch" in args.variant else ours)(args.variant, args.weights, x, args.threads)
        for _ in range(4):
            logits = call().numpy()
        times = []
        while len(times) < 3 or sum(times) < args.seconds:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        results.append({"ms": 1000 * statistics.median(times), "logits": logits.tolist()})
    print(json.dumps(results))


def compare(args):
    from huggingface_hub import hf_hub_download

    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    options = ["--weights", weights, "--seconds", str(args.seconds), "--threads", str(args.threads)]
    rounds = {variant: [] for variant in VARIANTS}
    for _ in range(args.rounds):
        for variant in VARIANTS:
            command = [sys.executable, "-W", "ignore", __file__, "--variant", variant, *options]
            environment = os.environ | (MALLOC if "torch" in variant else {})
            rounds[variant].append(json.loads(subprocess.check_output(command, env=environment)))
    for place, batch in enumerate(BATCHES):
        best = {variant: min(results[place]["ms"] for results in rounds[variant]) for variant in VARIANTS}
        peer = min(ms for variant, ms in best.items() if "torch" in variant)
        logits = {variant: np.array(rounds[variant][0][place]["logits"]) for variant in VARIANTS}
        print(f"batch {batch}, {args.threads} threads")
        for variant, ms in best.items():
            error = np.abs(logits[variant] - logits["torch"]).max() / np.abs(logits["torch"]).max()
            print(f"  {variant:20} {ms:8.1f} ms  {peer / ms:5.2f}x PyTorch's best speed  logits differ by {error:.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--variant", choices=VARIANTS, help=argparse.SUPPRESS)
    parser.add_argument("--weights", help=argparse.SUPPRESS)
    args = parser.parse_args()
    (measure if args.variant else compare)(args)
