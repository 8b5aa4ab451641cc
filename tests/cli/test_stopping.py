"""Real processes, stopped the hard way. tests/benchmarks/kills.py does the same twenty times."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

TRAIN = ["train", "--epochs", "6", "--batch-size", "4", "--size", "4", "--shift", "1", "--checkpoint-seconds", "0"]


def start(**options):
    command = [sys.executable, "-m", "autocnn", *TRAIN, "--out", "run", "--resume"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.posix
def test_kills_ctrl_c_and_a_full_disk_change_nothing(quick):
    import resource

    quick(*TRAIN, "--out", "alone")
    for number, delay, status in (signal.SIGKILL, 0.03, -9), (signal.SIGINT, 0, 130), (signal.SIGTERM, 0, 143):
        with start() as process:
            assert any(line.startswith("epoch") for line in process.stderr)
            time.sleep(delay)
            process.send_signal(number)
            said = process.stderr.read()
        assert process.returncode == status
        assert number == signal.SIGKILL or ("--resume" in said and "Traceback" not in said)

    before = Path("run/checkpoint.safetensors").read_bytes()
    limit = len(before) // 2
    with start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))) as process:
        assert "checkpoint.safetensors: File too large" in process.stderr.read()
    assert process.returncode == 2 and Path("run/checkpoint.safetensors").read_bytes() == before

    assert quick.json("evaluate", "run", "digits")["accuracy"] > 0.3 and "unfinished" in quick.err
    quick("train", "--out", "run", "--resume")
    assert Path("run/model.safetensors").read_bytes() == Path("alone/model.safetensors").read_bytes()
