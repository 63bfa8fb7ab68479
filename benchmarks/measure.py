"""What every benchmark shares: the public data, timing, and a line per target."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

DATA = Path(os.environ.get("DECIBAN_DATA", Path(__file__).parents[2] / "shared" / "data"))
COMMAND = str(Path(sys.executable).with_name("deciban"))

# A child's peak memory starts at its parent's, so a small process in between starts it.
_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def split(path):
    """A table's training and test rows, with the label last."""
    table = pq.read_table(path)
    parts = (table.filter(pc.equal(table["split"], name)) for name in ("train", "test"))
    names = [name for name in table.column_names if name not in ("label", "split")]
    return [part.select([*names, "label"]).combine_chunks() for part in parts]


def timed(work):
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_time(work, repeats=3):
    """The least seconds over some calls."""
    return min(timed(work)[0] for _ in range(repeats))


def process(arguments, repeats=1, stdin=b""):
    """The least seconds, and the peak megabytes, of a whole process."""
    command, found = [sys.executable, "-c", _WATCH, *map(str, arguments)], []
    for _ in range(repeats):
        done = subprocess.run(command, input=stdin, capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode())
        found.append([float(number) for number in done.stdout.split()])
    return min(seconds for seconds, _ in found), max(megabytes for _, megabytes in found)


def report(name, value, *, at_least=None, at_most=None, unit="", detail=""):
    """Print a figure beside its target, if it has one."""
    target = verdict = ""
    if at_least is not None or at_most is not None:
        met = value >= at_least if at_most is None else value <= at_most
        target = f"≥ {at_least:g}{unit}" if at_most is None else f"≤ {at_most:g}{unit}"
        verdict = "met" if met else "MISSED"
    print(f"{name:<58} {value:>9.4g}{unit:<3} {target:<11} {verdict:<7}{detail}", flush=True)


def report_speed(name, ours, peer, at_least):
    """Print how many times faster than the peer we are, given both times in seconds."""
    detail = f"{ours:.3g} s against {peer:.3g} s"
    report(name, peer / ours, at_least=at_least, unit="×", detail=detail)


def report_start_up(name, arguments, stdin=b""):
    """Print a command's time as a multiple of importing NumPy and PyArrow."""
    ours, _ = process([COMMAND, *arguments], 15, stdin)
    bare, _ = process([sys.executable, "-c", "import numpy, pyarrow"], 15)
    detail = f"{ours:.3f} s against {bare:.3f} s"
    report(f"{name}, in bare imports", ours / bare, at_most=3, unit="×", detail=detail)


def scores(classes, probabilities, labels):
    """Per row, whether the likeliest class is right, and the log loss, clipped at 1e-15."""
    places = {label: at for at, label in enumerate(classes)}
    true = np.array([places.get(label, -1) for label in labels])
    shares = np.where(true < 0, 0, probabilities[np.arange(len(true)), true])
    return probabilities.argmax(1) == true, -np.log(shares.clip(1e-15))
