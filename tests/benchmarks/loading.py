"""Time the data readers beside plain Pillow and NumPy, at two sizes, and measure memory while streaming.

Usage: python tests/benchmarks/loading.py [--count 60000] [--repeats 3]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from autocnn import data

PHOTO_SIDE = 128
STREAM = """
import sys, numpy as np
from autocnn import data
train = data.load(sys.argv[1]).train
for rows in np.array_split(np.random.default_rng(0).permutation(len(train)), len(train) // 32):
    train.batch(rows)
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""


def samples(count):
    """The digits, enlarged to 28x28 and repeated, which compress about as MNIST does."""
    x, y = data.load("digits", size=28).train.batch()
    rows = np.arange(count) % len(x)
    return np.rint(x[:, 0] * 255).astype(np.uint8)[rows], y[rows]


def write_pictures(folder, pictures, labels, suffix):
    for number, (picture, label) in enumerate(zip(pictures, labels)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        picture.save(folder / str(label) / f"{number}.{suffix}")
    return folder


def pillow_loop(folder, size=None):
    pictures = []
    for group in sorted(os.listdir(folder)):
        for name in sorted(os.listdir(os.path.join(folder, group))):
            with Image.open(os.path.join(folder, group, name)) as image:
                pictures.append(np.asarray(image.resize(size, Image.Resampling.BILINEAR) if size else image))
    return np.stack(pictures)


def compare(name, path, baseline, repeats):
    """Print the best wall and CPU times of both readers, run in alternation, and return our CPU time."""
    times = np.empty((repeats, 2, 2))
    for repeat in range(repeats):
        for which, read in enumerate([data.load, baseline]):
            start = time.perf_counter(), time.process_time()
            read(path)
            times[repeat, which] = time.perf_counter() - start[0], time.process_time() - start[1]
    (wall, cpu), (other_wall, other_cpu) = times.min(axis=0)
    print(
        f"{name:34} {wall:6.2f} s ({cpu:.2f} CPU) against {other_wall:6.2f} s ({other_cpu:.2f} CPU): "
        f"{other_wall / wall:.2f}x ({other_cpu / cpu:.2f}x CPU)",
        flush=True,
    )
    return cpu


def time_readers(folder, count, repeats):
    x, y = samples(count)
    pngs = write_pictures(folder / f"png{count}", map(Image.fromarray, x), y, "png")
    np.savez_compressed(folder / "set.npz", x=x, y=y)
    np.savetxt(folder / "set.csv", np.column_stack([y, x.reshape(count, -1)]), "%d", ",")
    return np.array(
        [
            compare(f"{count:,} PNGs, Pillow loop", pngs, pillow_loop, repeats),
            compare(
                f"{count:,} CSV rows, np.loadtxt",
                folder / "set.csv",
                lambda p: np.loadtxt(p, "u1", delimiter=","),
                repeats,
            ),
            compare(f"{count:,} in .npz, np.load", folder / "set.npz", lambda p: dict(np.load(p)), repeats),
        ]
    )


def time_photographs(folder, repeats):
    noise = np.random.default_rng(0).integers(0, 256, (150, 200, 3), dtype=np.uint8)
    photo = Image.fromarray(noise).resize((4000, 3000), Image.Resampling.BICUBIC)
    photos = write_pictures(folder / "photos", [photo] * 10, [0, 1] * 5, "jpg")
    compare("10 12-megapixel JPEGs, Pillow loop", photos, lambda path: pillow_loop(path, (128, 96)), repeats)


def measure_streaming(folder):
    original = folder / "original.png"
    Image.new("RGB", (PHOTO_SIDE, PHOTO_SIDE), "teal").save(original)
    for count in (2_000, 20_000):
        for number in range(count):
            group = folder / f"stream{count}" / str(number % 10)
            group.mkdir(parents=True, exist_ok=True)
            os.link(original, group / f"{number}.png")
        peak = int(subprocess.check_output([sys.executable, "-c", STREAM, folder / f"stream{count}"])) / 1024
        print(f"Load and one shuffled epoch over {count * 3 * PHOTO_SIDE**2 / 2**20:.0f} MiB: peak {peak:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=60_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        small, large = (
            time_readers(Path(name), n, arguments.repeats) for n in (arguments.count // 10, arguments.count)
        )
        print(
            "Ten times the data takes {:.1f}x (PNG), {:.1f}x (CSV), {:.1f}x (.npz) the CPU time".format(*large / small)
        )
        time_photographs(Path(name), arguments.repeats)
        if sys.platform == "linux":
            measure_streaming(Path(name))


if __name__ == "__main__":
    main()
