"""How many fresh processes train while they hold 5 GB of arrays. The target is all of them.

python tests/benchmarks/large_process.py [PROCESSES]
"""

import subprocess
import sys

JOB = """
import numpy as np
import autocnn as ac

images = np.zeros((1_600_000, 1, 28, 28), np.float32)  # pages that are never touched cost no memory
ac.fit(ac.models.lenet5(), (images[:128], np.arange(128) % 10), epochs=1, progress=False)
"""
count = int(sys.argv[1]) if sys.argv[1:] else 32
trained = sum(subprocess.run([sys.executable, "-c", JOB]).returncode == 0 for _ in range(count))
print(f"{trained} of {count} processes trained")
sys.exit(trained < count)
