"""Synthetic inputs, and ways to time a call or a process."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np

from eigentrim.arrays import unit

BLOCK = 10_000


def synthetic_blocks(count, dim, seed=0):
    """Unit vectors with a power-law spectrum around a shared offset, in shuffled coordinates."""
    rng = np.random.default_rng(seed)
    spread = np.random.default_rng(dim).permutation(np.arange(10, dim + 10) ** -0.8).astype("f4")
    for at in range(0, count, BLOCK):
        yield unit((rng.standard_normal((min(BLOCK, count - at), dim), np.float32) + 0.5) * spread)


def synthetic(count, dim, seed=0):
    out = np.empty((count, dim), np.float32)
    for at, block in enumerate(synthetic_blocks(count, dim, seed)):
        out[at * BLOCK : (at + 1) * BLOCK] = block
    return out


def synthetic_file(path, count, dim):
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, dim)}
        np.lib.format.write_array_header_1_0(file, header)
        for block in synthetic_blocks(count, dim):
            block.tofile(file)
    return path


def timed(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def fastest(*calls, rounds=3):
    """Each call's best time. They take turns, so that a noisy moment hits them alike."""
    return np.min([[timed(call) for call in calls] for _ in range(rounds)], axis=0).tolist()


class Usage(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


# A child's peak starts at its parent's size, so a small process stands in between.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3);"
    "u = resource.getrusage(resource.RUSAGE_CHILDREN); print(u.ru_utime + u.ru_stime, u.ru_maxrss)"
)


def process(*words):
    started = time.perf_counter()
    command = [sys.executable, "-S", "-c", _MEASURE, sys.executable, *map(str, words)]
    cpu, peak = subprocess.check_output(command, env=os.environ).split()
    return Usage(time.perf_counter() - started, float(cpu), int(peak) / 1024)


def cli(*words):
    return process("-m", "eigentrim", *words)


def row(work, size, ours, peer, theirs, unit="s"):
    """Times are turned into a speed ratio, so more than 1 is in our favour."""
    return {
        "work": work,
        "size": size,
        "ours": f"{ours:.3g} {unit}",
        "peer": peer,
        "theirs": f"{theirs:.3g} {unit}",
        "ratio": theirs / ours,
    }
