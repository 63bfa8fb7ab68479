"""Load mutated model files: `python fuzz/model_file.py SECONDS [FIRST_SEED]`.

A file whose bytes were changed must be refused, or give what the original gives. One whose
contents were changed and signed again must be refused, or work. Anything else ends the run with
the seed. After a crash, the input is in the file that the first line of output names.
"""

import copy
import hashlib
import json
import random
import sys
import tempfile
import time
import warnings
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy

import deciban

VALUES = [
    *(None, True, False, 0, 1, -1, 2, 7, 2**31, 10**12, 10**400, 0.5, -0.5, 1e-320, 1e308),
    *(float("nan"), float("inf"), "", "a", "\0", "\ud800", "size", "text", "number", "joint"),
    *("bernoulli", "gaussian", "tokens", "integer", [], [[]], [0], [2, 1], ["a"], {}, {"a": 1}),
]


@cache
def table() -> pa.Table:
    rng = np.random.default_rng(0)
    label, left = rng.integers(3, size=300), rng.integers(2, size=300)
    words = rng.integers(8, size=(300, 4)) + label[:, None]
    return pa.table(
        {
            "size": rng.normal(label),
            "depth": rng.exponential(1 + label),
            "left": left.astype(str),
            "right": (left ^ (label == 1)).astype(str),
            "birds": rng.poisson(1 + label),
            "bees": rng.poisson(3 - label),
            "text": [" ".join(f"w{word}" for word in own) for own in words],
            "label": np.array(["a", "b", "c"])[label],
        }
    )


@cache
def samples() -> list[tuple[bytes, pa.Table, Any]]:
    """Model files with every family among them, some labelled rows, and their probabilities."""
    text = deciban.Text(family="bernoulli", stem="english", stop_words=["w1"], min_count=2)
    every: list[dict[str, Any]] = [
        {},
        {"plain": True, "families": {"b*": "multinomial", "depth": "binned"}, "alpha": 0},
        {"plain": True, "families": {"b*": "poisson", "text": text}, "prior": {"a": 0.5}},
    ]
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for options in every:
            model, path = deciban.train(table(), **options), Path(folder) / "model"
            model.save(path)
            found.append((path.read_bytes(), table()[:12], model.predict_proba(table()[:12])))
    stored = ["1-families-plain", "1-dates", "1-stems", "1-hashed-tuned", "2-dates", "2-time"]
    for name in [*stored, "2-corrections", "2-slopes", "2-vectors", "2-covariances"]:
        path = Path(__file__).parents[1] / "tests" / "promises" / "models" / f"{name}.model"
        rows = pa.Table.from_pylist(json.loads(path.with_suffix(".json").read_text())["labelled"])
        found.append((path.read_bytes(), rows, deciban.load(path).predict_proba(rows)))
    return found


def opened(content: bytes) -> tuple[Any, dict[str, Any], int]:
    """A file's records, arrays and format."""
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    version, _, text = header["__metadata__"]["deciban"].split(" ", 2)
    arrays = dict(sorted(safetensors.numpy.load(content).items()))
    return json.loads(text or arrays.pop("model").tobytes()), arrays, int(version)


def signed(model: Any, arrays: dict[str, Any], version: int) -> bytes:
    text = json.dumps(model)
    if version > 1:
        text, arrays = "", arrays | {"model": np.frombuffer(text.encode(), np.uint8)}
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"\n{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.tobytes())
    return safetensors.numpy.save(arrays, {"deciban": f"{version} {digest.hexdigest()} {text}"})


def with_other_bytes(content: bytes, rng: random.Random) -> bytes:
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        start = rng.randrange(rng.choice([16, len(content), len(content)]))
        removed, added = rng.choice([(1, 1), (1, 1), (8, 8), (1, 0), (0, 1), (len(data), 0)])
        data[start : start + removed] = rng.randbytes(added)
    return bytes(data)


def slots(node: Any) -> list[tuple[Any, Any]]:
    """The containers and keys of some JSON; of a long list, only the ends."""
    keys: list[Any] = list(node) if isinstance(node, dict) else []
    if isinstance(node, list) and node:
        keys = list(range(len(node))) if len(node) < 8 else [0, len(node) - 1]
    return [slot for key in keys for slot in [(node, key), *slots(node[key])]]


def other_array(array: Any, rng: random.Random) -> Any:
    kind = rng.choice(["u1", "u4", "u8", "i8", "f2", "f8", "?", array.dtype, array.dtype])
    with np.errstate(all="ignore"):
        cells = array.astype(kind)
        if cells.size and rng.random() < 0.6:
            value = rng.choice([0, 1, 2, 58, 255, -1, 2.0**62, 1e-320, 1e308, np.nan])
            cells.flat[rng.randrange(cells.size)] = np.array(value).astype(kind)
            return cells
    others = [cells[:-1], cells[:1], cells[..., :1], cells[::-1], cells.T, cells[None], cells[:0]]
    return np.ascontiguousarray(rng.choice([*others, cells.ravel(), np.zeros_like(cells)]))


def with_other_contents(content: bytes, rng: random.Random) -> bytes:
    model, arrays, version = opened(content)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        node, key = rng.choice(slots(model))
        name, choice = rng.choice(list(arrays)), rng.random()
        if choice < 0.45:
            node[key] = copy.deepcopy(rng.choice(VALUES))
        elif choice < 0.55:
            source, place = rng.choice(slots(model))
            node[key] = copy.deepcopy(source[place])
        elif choice < 0.65:
            del node[key]
        elif choice < 0.7 and isinstance(node, list):
            node.append(copy.deepcopy(node[key]))
        elif choice < 0.75:
            arrays[rng.choice([*arrays, "0.other", "-1.cells", "9.cells"])] = arrays.pop(name)
        else:
            arrays[name] = other_array(arrays[name], rng)
    return signed(model, arrays, version)


def use(model: deciban.Model, rows: pa.Table, path: Path) -> None:
    assert np.allclose(model.predict_proba(rows).sum(1), 1)
    model.predict_batches(rows, reasons=2).read_all()
    for row in rows.to_pylist():
        model.predict_one(row)
    model.summary()
    model.drift(rows)
    model.learn(rows)
    model.forget(rows)
    model.save(path)


def attempt(seed: int, path: Path) -> str:
    rng = random.Random(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        (content, rows, probabilities), is_signed = rng.choice(samples()), rng.random() < 0.8
        path.write_bytes((with_other_contents if is_signed else with_other_bytes)(content, rng))
        try:
            model = deciban.load(path)
            if is_signed:
                use(model, rows, path.with_suffix(".saved"))
            else:
                assert (model.predict_proba(rows) == probabilities).all()
        except deciban.DecibanError:
            return "refused"
        except Exception as error:
            error.add_note(f"Seed {seed}")
            raise
    return "read"


def main(seconds: float, seed: int) -> None:
    outcomes: Counter[str] = Counter()
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input.model"
        print(f"Writing each input to {path}", flush=True)
        while time.monotonic() < deadline:
            outcomes[attempt(seed + outcomes.total(), path)] += 1
    print(f"{outcomes['read']:,} read, {outcomes['refused']:,} refused, no failure")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
