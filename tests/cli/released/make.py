"""Makes the runs in this folder, and records their answers. Run it with the source of commit 7071a18 on PYTHONPATH."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).parent.resolve()
OWN = ["--model", "net.py:make"]
INTERRUPTED = [
    "train",
    "pictures",
    *OWN,
    "--epochs",
    "4",
    "--shift",
    "1",
    "--patience",
    "9",
    "--checkpoint-seconds",
    "0",
]
QUESTIONS = {
    "evaluate pictures": ["evaluate", "finished", "pictures"],
    "evaluate a table": ["evaluate", "finished", "padded.csv"],
    "predict": ["predict", "finished", "new", "unit.csv", "bytes.csv"],
    "predict when unfinished": ["predict", "interrupted", "new", *OWN],
}


def pixels(number):
    """A 4x4 picture, with a bright row that shows its class."""
    values = (np.arange(16).reshape(4, 4) * (2 * number + 7) + number * number) % 101
    values[number % 3] += 150
    return values.astype(np.uint8)


def write_data():
    """Into the current folder."""
    shutil.copy(HERE / "net.py", "net.py")
    for number in range(45):
        os.makedirs(f"pictures/{number % 3}", exist_ok=True)
        Image.fromarray(pixels(number)).save(f"pictures/{number % 3}/{number}.png")
    os.mkdir("new")
    for name, picture in {
        "plain.png": pixels(50),
        "sixteen.png": pixels(51).astype(np.uint16) * 200,
        "float.tiff": pixels(52) * np.float32(3),
        "white.png": np.dstack([np.full((4, 4), 255, np.uint8), pixels(53)]),
    }.items():
        Image.fromarray(picture).save(f"new/{name}")
    rows = np.array([pixels(number).ravel() for number in range(60, 66)])
    np.savetxt("bytes.csv", rows, "%d", ",")
    np.savetxt("unit.csv", rows / 255, "%.4f", ",")
    np.savetxt("padded.csv", np.column_stack([np.arange(6) % 3, rows]), "%03d", ",")


def ask(*words):
    return json.loads(subprocess.check_output([sys.executable, "-m", "autocnn", *words, "--json"]))


def train_until_epoch_two():
    from autocnn.cli import main
    from autocnn.training import Checkpoint

    write = Checkpoint.write

    def write_and_interrupt(checkpoint, state):
        write(checkpoint, state)
        if state["position"]["epoch"] == 2:
            signal.raise_signal(signal.SIGINT)

    Checkpoint.write = write_and_interrupt
    assert main([*INTERRUPTED, "--out", "interrupted"]) == 130


def main():
    write_data()
    ask("train", "pictures", "--model", "mlp", "--epochs", "3", "--optimizer", "sgd", "--out", "finished")
    ask(*INTERRUPTED, "--out", "alone")
    train_until_epoch_two()
    answers = {name: ask(*words) for name, words in QUESTIONS.items()}
    (HERE / "answers.json").write_text(json.dumps(answers, indent=1) + "\n", encoding="utf-8")
    shutil.copy("alone/model.safetensors", HERE / "left-alone.safetensors")
    for run in "finished", "interrupted":
        description = Path(run, "run.json")
        description.write_bytes(description.read_bytes().replace(os.fsencode(Path.cwd()) + b"/", b""))
        ignored = shutil.ignore_patterns(".*", "*.html", "*.png", "*.svg")
        shutil.copytree(run, HERE / run, ignore=ignored, dirs_exist_ok=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
