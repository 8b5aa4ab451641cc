"""Kill a training with SIGKILL at 20 random moments, resume it each time, and compare it with one left alone.

    python tests/benchmarks/kills.py [SEED]

Every fourth kill falls in the start-up; the others follow a checkpoint, often while the next is being written.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import autocnn as ac

TRAIN = [sys.executable, "-m", "autocnn", "train", "--size", "24", "--epochs", "30", "--shift", "2", "--quiet"]
KILLS = 20


def position(checkpoint):
    at = ac.load(checkpoint)["position"] if checkpoint.exists() else {"epoch": 0, "step": 0}
    return at["epoch"], at["step"]


with tempfile.TemporaryDirectory() as folder:
    alone, run, chance = Path(folder, "alone"), Path(folder, "run"), random.Random(sys.argv[1:2] and sys.argv[1] or 0)
    began = time.monotonic()
    subprocess.run([*TRAIN, "--out", alone], check=True)
    seconds = time.monotonic() - began
    resume, checkpoint = [*TRAIN, "--out", run, "--resume", "--checkpoint-seconds", "0"], run / "checkpoint.safetensors"
    for kill in range(KILLS):
        before = position(checkpoint)
        with subprocess.Popen(resume) as process:
            while kill % 4 and position(checkpoint) == before and process.poll() is None:
                time.sleep(0.01)
            time.sleep(chance.uniform(0, min(seconds, 4) / 40 if kill % 4 else 0.8))
            process.kill()
        if process.returncode != -9:
            sys.exit(f"the run ended by itself, with status {process.returncode}, before kill {kill + 1}")
        writing = ", during a write" * any(run.glob(".*.partial"))
        print("kill {}: the checkpoint is at epoch {}, step {}{}".format(kill + 1, *position(checkpoint), writing))
    subprocess.run(resume, check=True)
    same = (alone / "model.safetensors").read_bytes() == (run / "model.safetensors").read_bytes()
    print("the weights are the same, bit for bit" if same else "THE WEIGHTS DIFFER")
    sys.exit(not same)
