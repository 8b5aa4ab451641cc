"""What autocnn learns from the system: cores, quotas, caches and launchers."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from autocnn import system
from autocnn.kernels import threads

V1 = "sys/fs/cgroup/cpu,cpuacct"


@pytest.fixture
def linux(tmp_path, monkeypatch):
    """A Linux host with 64 cores, and a function that writes its files."""
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(system, "_ROOT", tmp_path)
    monkeypatch.setattr(system, "cores", lambda: set(range(64)))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n", "ascii")

    return write


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"sys/fs/cgroup/cpu.max": "200000 100000"}, 2),
        ("0::/", {"sys/fs/cgroup/cpu.max": "150000 100000"}, 2),
        ("0::/", {"sys/fs/cgroup/cpu.max": "10000 100000"}, 1),
        ("0::/", {"sys/fs/cgroup/cpu.max": "max 100000"}, 64),
        ("0::/", {"sys/fs/cgroup/cpu.max": "9900000 100000"}, 64),
        ("0::/a/b", {"sys/fs/cgroup/a/cpu.max": "300000 100000", "sys/fs/cgroup/a/b/cpu.max": "max 100000"}, 3),
        ("0::/a/b", {"sys/fs/cgroup/a/cpu.max": "800000 100000", "sys/fs/cgroup/a/b/cpu.max": "250000 50000"}, 5),
        # Docker with version 1 names the group as the host does, but mounts it at the top.
        ("4:cpu,cpuacct:/docker/1f", {f"{V1}/cpu.cfs_quota_us": "400000", f"{V1}/cpu.cfs_period_us": "100000"}, 4),
        ("5:cpuset:/\n4:cpu,cpuacct:/", {f"{V1}/cpu.cfs_quota_us": "-1", f"{V1}/cpu.cfs_period_us": "100000"}, 64),
        ("0::/", {}, 64),
    ],
)
def test_the_default_thread_count_keeps_to_the_quota(linux, groups, files, expected):
    linux({"proc/self/cgroup": groups} | files)
    assert threads._default() == expected


@pytest.mark.parametrize(
    ("asked", "expected"), [("3", 3), (" 4,2", 4), ("1000", 64), ("", 64), ("0", 64), ("-2", 64), ("many", 64)]
)
def test_the_default_thread_count_keeps_to_omp_num_threads(linux, monkeypatch, asked, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert threads._default() == expected


def test_a_new_process_reads_omp_num_threads():
    command = [sys.executable, "-c", "import autocnn; print(autocnn.get_num_threads())"]
    assert int(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})) == 1


def test_a_mac_uses_its_fast_cores_and_their_share_of_the_cache(monkeypatch):
    m1 = {"hw.perflevel0.logicalcpu": 4, "hw.perflevel0.l2cachesize": 12 << 20, "hw.perflevel0.cpusperl2": 4}
    intel = {"hw.l2cachesize": 256 << 10}
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(system, "cores", lambda: set(range(8)))
    for settings, expected in (m1, (4, 3 << 20)), (intel, (8, 256 << 10)), ({}, (8, None)):
        monkeypatch.setattr(system, "_apple_setting", lambda name, known=settings: known.get(name, 0))
        assert (system.usable_cores(), system.second_level_cache()) == expected


def test_the_cache_size_on_linux(linux):
    assert system.second_level_cache() is None
    linux({"sys/devices/system/cpu/cpu0/cache/index2/size": "1280K"})
    assert system.second_level_cache() == 1280 * 1024


def test_this_machines_own_figures_are_plausible():
    assert 1 <= system.usable_cores() <= os.cpu_count()
    size = system.second_level_cache()
    assert size is None or 64 << 10 <= size <= 64 << 20


@pytest.mark.parametrize("has_pread", [True, False])
def test_threads_read_one_file_at_their_own_offsets(tmp_path, monkeypatch, has_pread):
    if not has_pread:
        monkeypatch.delattr(os, "pread", raising=False)
    content = bytes(range(251)) * 400
    (tmp_path / "file").write_bytes(content)
    offsets = [n * 7919 % len(content) for n in range(500)] + [len(content) - 3]
    with open(tmp_path / "file", "rb") as file, ThreadPoolExecutor(4) as pool:
        pieces = list(pool.map(lambda offset: system.read_at(file, 10, offset), offsets))
    assert pieces == [content[offset : offset + 10] for offset in offsets]
