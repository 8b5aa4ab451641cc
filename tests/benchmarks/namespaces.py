"""Two ranks in separate network namespaces train over TCP. One is killed; the job must end and then resume exactly.

    python tests/benchmarks/namespaces.py

It needs Linux, `unshare`, `nsenter`, `ip` and MPICH. The namespaces have no names and reach only each other, so they
vanish with this script and the machine's own network is untouched.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import autocnn as ac

HERE, THERE = "192.0.2.1", "192.0.2.2"  # reserved for documentation


def shell(*words):
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def bytes_received():
    line = next(line for line in Path("/proc/net/dev").read_text().splitlines() if "link0:" in line)
    return int(line.split(":")[1].split()[0])


def rank_in(namespace, launcher):
    """The process id of the rank that `launcher` started in this network namespace."""
    family = [launcher]
    for pid in family:
        family += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return [pid for pid in family if os.readlink(f"/proc/{pid}/ns/net") == namespace][-1]


def check(folder, holder):
    enter = ["nsenter", "--target", holder, "--net", "--uts"]
    shell("ip", "link", "add", "link0", "type", "veth", "peer", "name", "link0", "netns", holder)
    for prefix, address in ([], HERE), (enter, THERE):
        shell(*prefix, "ip", "address", "add", f"{address}/24", "dev", "link0")
        shell(*prefix, "sh", "-c", "ip link set link0 up && ip link set lo up")
        shell(*prefix, sys.executable, "-c", f"import socket; socket.sethostname({address!r})")
    while not all("state UP" in shell(*prefix, "ip", "link", "show", "link0") for prefix in ([], enter)):
        time.sleep(0.1)
    remote = folder / "remote"  # what rsh would be: it takes a host and a command
    remote.write_text(f'#!/bin/sh\nshift\nexec {" ".join(map(str, enter))} sh -c "$*"\n')
    remote.chmod(0o755)
    launch = ["mpiexec", "-launcher", "rsh", "-launcher-exec", remote, "-hosts", f"{HERE},{THERE}", "-iface", "link0"]
    launch += ["-genv", "MPIR_CVAR_CH4_NETMOD", "ofi", "-genv", "FI_PROVIDER", "tcp", "-genv", "FI_TCP_IFACE", "link0"]
    train = [*launch, "-n", "2", sys.executable, "-m", "autocnn", "train", "--distributed", "--threads", "1", "--out"]

    print(shell(*train, folder / "alone", "--quiet").splitlines()[0])
    size = (folder / "alone/model.safetensors").stat().st_size
    print(f"{bytes_received() / 1e6:.1f} MB came over the link, for a model of {size / 1e6:.2f} MB")
    assert bytes_received() > 100 * size

    with subprocess.Popen([*train, folder / "run"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as job:
        assert any(line.startswith(b"epoch 5/") for line in job.stderr)
        before = ac.load(folder / "run/checkpoint.safetensors")["position"]["epoch"]
        os.kill(rank_in(os.readlink(f"/proc/{holder}/ns/net"), job.pid), signal.SIGKILL)
        began = time.monotonic()
        try:
            job.communicate(timeout=30)
        finally:
            job.terminate()
    after = ac.load(folder / "run/checkpoint.safetensors")["position"]["epoch"]
    print(f"the job ended {time.monotonic() - began:.2f} s after the kill, with a checkpoint of epoch {after}")
    assert job.returncode and after >= before

    shell(*train, folder / "run", "--resume", "--quiet")
    assert (folder / "run/model.safetensors").read_bytes() == (folder / "alone/model.safetensors").read_bytes()
    print("resumed, it gave the same weights, bit for bit")


if sys.argv[1:] != ["inside"]:
    os.execvp("unshare", ["unshare", "--map-root-user", "--net", "--uts", sys.executable, __file__, "inside"])
assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
with (
    tempfile.TemporaryDirectory() as scratch,
    # It holds the second namespace until its input closes.
    subprocess.Popen(["unshare", "--net", "--uts", "sh", "-c", "echo; cat"], stdin=-1, stdout=-1) as other,
):
    other.stdout.readline()
    check(Path(scratch), other.pid)
