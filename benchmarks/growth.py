"""What ten times the size costs, along each axis and for each command, under a cap on memory.

python benchmarks/growth.py [WORD...] runs the lines whose names hold all the words.
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import COMMAND, process, report

CAP = 4 << 30
MOST = 12


def table(path, rows=20_000, numbers=3, words=3, classes=3, values=5):
    random = np.random.default_rng(0)
    y = random.permutation(rows) % classes
    cells = {f"n{at}": random.normal(y % 3 * 0.3).round(2) for at in range(numbers)}
    for at in range(words):
        codes = np.where(random.random(rows) < 0.2, y, random.permutation(rows)) % values
        cells[f"c{at}"] = np.char.add("v", codes.astype(str))
    pq.write_table(pa.table(cells | {"y": np.char.add("k", y.astype(str))}), path)


def texts(path, rows, length, vocabulary):
    random = np.random.default_rng(0)
    y, words = np.arange(rows) % 3, np.char.add("w", np.arange(vocabulary + 3).astype(str))
    drawn = random.integers(vocabulary // 3, size=(rows, length)) * 3
    drawn += np.where(
        random.random(drawn.shape) < 0.2, y[:, None], random.integers(3, size=drawn.shape)
    )
    pq.write_table(pa.table({"text": list(map(" ".join, words[drawn].tolist())), "y": y}), path)


def vectors(path, length):
    y = np.arange(1000) % 3
    cells = np.random.default_rng(0).normal(y[:, None] * 0.05, size=(len(y), length))
    pq.write_table(pa.table({"vector": list(cells), "y": y}), path)


def sparse(path, columns):
    random = np.random.default_rng(0)
    lines = [f"@attribute w{at} numeric" for at in range(columns)] + ["@attribute y {a,b}", "@data"]
    for row in range(2000):
        cells = (
            f"{at} {random.integers(1, 4)}" for at in np.sort(random.choice(columns, 50, False))
        )
        lines.append(f"{{{','.join(cells)},{columns} {'ab'[row % 2]}}}")
    path.write_text("\n".join(lines), encoding="utf-8")


# The smaller size, and what writes the data.
AXES = {
    "rows": (100_000, lambda path, n: table(path, rows=n)),
    "columns": (2000, lambda path, n: table(path, rows=200, numbers=n // 2, words=n // 2)),
    "sparse columns": (5000, sparse),
    "classes": (500, lambda path, n: table(path, numbers=1, words=1, classes=n)),
    "many classes": (2000, lambda path, n: table(path, 40_000, 1, 1, classes=n)),
    "categories": (5000, lambda path, n: table(path, 100_000, 1, 1, classes=200, values=n)),
    "vocabulary": (50_000, lambda path, n: texts(path, 20_000, 50, n)),
    "document length": (1000, lambda path, n: texts(path, 300, n, 20_000)),
    "vector length": (400, vectors),
}


def commands(axis, data, flags):
    model, out = data.with_suffix(".model"), data.with_name("out")
    yield "train", ["train", data, "-o", model, *flags]
    yield "predict", ["predict", model, data, "--top", 1]
    yield "explain", ["explain", model, data, "--row", 1]
    yield "show", ["show", model]
    if axis != "many classes":  # `evaluate` takes at most 5,000.
        yield "evaluate", ["evaluate", data, "--split", 0.3, "--report", f"{out}.html", *flags]
    yield "drift", ["drift", model, data]
    if axis not in ("vocabulary", "document length"):  # Text is not exported.
        yield "export", ["export", model, "-o", f"{out}.onnx"]


def costs(axis, size, kind, wanted, folder):
    data = folder / ("data.arff" if axis == "sparse columns" else "data.parquet")
    AXES[axis][1](data, size)
    for name, arguments in commands(axis, data, ["--plain"] * (kind == "plain")):
        if name == "train" or is_wanted(f"{axis}, {kind}: {name}", wanted):
            yield name, process([COMMAND, *arguments])


def is_wanted(title, wanted):
    return all(word in title for word in wanted)


def main(wanted, folder):
    for axis, (size, _) in AXES.items():
        for kind in ("plain", "tuned"):
            names = [name for name, _ in commands(axis, folder, [])]
            if not any(is_wanted(f"{axis}, {kind}: {name}", wanted) for name in names):
                continue
            small = dict(costs(axis, size, kind, wanted, folder))
            for name, (seconds, megabytes) in costs(axis, 10 * size, kind, wanted, folder):
                before, held = small[name]
                detail = f"{before:.1f} to {seconds:.1f} s, {held:.0f} to {megabytes:.0f} MB"
                detail += f", {seconds.on_one_thread:.0%} on one thread"
                growth = max(seconds / before, megabytes / held)
                report(f"{axis}, {kind}: {name}", growth, at_most=MOST, unit="×", detail=detail)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:], Path(scratch))
