"""The model file, which docs/model-file.md describes."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from deciban.columns.rows import OneRow
from deciban.columns.words import TOKENISER_VERSION
from deciban.errors import DecibanError, quoted
from deciban.families.base import Array
from deciban.families.tallies import Part
from deciban.model.checking import check_part, check_plan, fits, require
from deciban.model.counts import Counts, Piece
from deciban.model.plan import Plan
from deciban.model.scoring import Scorer

FORMAT_VERSION = 1

_NARROW = (np.uint8, np.uint16, np.uint32, np.float32)


def to_bytes(counts: Counts) -> bytes:
    piece, plan = counts.piece(), counts.plan.to_json()
    arrays = {"sizes": _narrowest(piece.sizes)}
    for at, part in enumerate(piece.parts):
        arrays |= {f"{at}.{name}": _packed(name, value) for name, value in part.items()}
    model = json.dumps(
        {
            "tokeniser": TOKENISER_VERSION,
            "plan": plan,
            "keys": piece.keys,
            "names": piece.names,
            "rows": piece.rows,
            "unlabelled": piece.unlabelled,
        },
        separators=(",", ":"),
        allow_nan=False,
    )
    # One entry, since safetensors writes several in any order.
    entry = f"{FORMAT_VERSION} {_checksum(model, arrays)} {model}"
    return safetensors.numpy.save(arrays, {"deciban": entry})


def from_bytes(content: bytes, place: str) -> Counts:
    try:
        arrays = safetensors.numpy.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        version, checksum, model = header["__metadata__"]["deciban"].split(" ", 2)
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, AttributeError):
        raise DecibanError(
            f"{place} is not a deciban model, or it is cut short. Train again or restore a copy."
        ) from None
    _require_version("file format", version, FORMAT_VERSION, place)
    damaged = DecibanError(f"{place} is damaged. Train again or restore a copy.")
    if checksum != _checksum(model, arrays):
        raise damaged
    try:
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            return _counts(json.loads(model), arrays, place)
    except DecibanError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged from error


def _require_version(what: str, found: object, known: int, place: str) -> None:
    if str(found) != str(known):
        raise DecibanError(
            f"{place} has {what} version {quoted(found)}, but this deciban reads version {known}. "
            "Upgrade deciban."
        )


def _counts(saved: Mapping[str, Any], arrays: dict[str, Array], place: str) -> Counts:
    _require_version("tokeniser", saved["tokeniser"], TOKENISER_VERSION, place)
    plan, sizes = Plan.from_json(saved["plan"]), arrays.pop("sizes").astype(np.float64)
    check_plan(plan)
    parts: list[Part] = [{} for _ in plan.terms]
    for key, array in arrays.items():
        at, name = key.split(".")
        parts[int(at)][name] = _unpacked(name, array, len(sizes))
    keys, names = saved["keys"], saved["names"]
    require(fits([keys, names], list[list[str]]) and len(keys) == len(names), "classes")
    require(sizes.shape == (len(set(keys)),) and sizes.min() > 0 and sizes.sum() < np.inf, "sizes")
    for terms, part in zip(plan.terms, parts, strict=True):
        check_part(part, terms, len(keys))
    spellings = {column.name: column.spellings for column in plan.folding}
    totals = int(saved["rows"]), int(saved["unlabelled"])
    piece = Piece(keys, names, sizes, *totals, parts, spellings, {})
    counts = Counts.of(plan, [piece])
    Scorer(counts).probabilities(OneRow(plan.readable, {}, 1))  # Do the parts fit together?
    return counts


def _packed(name: str, value: Any) -> Array:
    if name == "words":
        return np.frombuffer(value, np.uint8)
    return _narrowest(np.diff(value) if name == "cuts" else value)


def _unpacked(name: str, array: Array, classes: int) -> Any:
    if name == "words":
        return array.tobytes()
    if name == "cuts":
        return np.concatenate([[0], array.cumsum(dtype=np.int64)])
    if name == "classes":
        if array.max(initial=0) >= classes or array.dtype.kind != "u":
            raise ValueError("a count has no class")
        return array.astype(np.int32)
    if array.size and not (np.isfinite(array).all() and (name == "mean" or array.min() >= 0)):
        raise ValueError("a count is not a count")
    return array.astype(np.float64)


def _narrowest(array: Array) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in _NARROW:
            if ((narrow := array.astype(dtype, order="C")) == array).all():
                return narrow
    return np.ascontiguousarray(array)


def _checksum(model: str, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(model.encode(errors="replace"))
    for name, array in sorted(arrays.items()):
        digest.update(f"\n{name} {array.dtype.name} {list(array.shape)}\n".encode(errors="replace"))
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
