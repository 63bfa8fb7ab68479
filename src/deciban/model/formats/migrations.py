"""From each older format's JSON to that of the next. The arrays are the same in all."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from deciban.buffers import Array
from deciban.columns.cells import clocks
from deciban.columns.cells.values import typed_spellings

Json = dict[str, Any]

_SPELLING_WARNING = "spellings that differ only in case or outer spaces"
"""Format 1 tells these warnings from the others by their text alone."""
_LENGTH_POWER = 0.75
_UNRECORDED = {"quote": '"', "century_start": 1969, "default_year": 1900}
"""How files were read before models kept their conventions."""
_NUMERIC_WORD = re.compile(rb"(?<![^\0])([0-9]+):(-?[0-9][^\0]*)")


def from_format_1(plan: Json) -> None:
    """There a term has `columns`, with what makes features of them among its settings."""
    plan["terms"] = list(map(_with_features, plan["terms"]))
    plan["spelling_warnings"] = [text for text in plan["warnings"] if _SPELLING_WARNING in text]
    plan["warnings"] = [text for text in plan["warnings"] if _SPELLING_WARNING not in text]


def _with_features(settings: Json) -> Json:
    family, columns, weights = map(settings.pop, ("family", "columns", "weights"))
    if settings.get("strengths") == [] and settings["alpha"] is not None:
        settings["strengths"] = [1.0] * len(columns)
    match family:
        case "categorical":
            features = [{"type": "category", "column": column} for column in columns]
        case "binned" | "kernel":
            features = list(map(_bins, columns, settings.pop("edges"), settings.pop("whole")))
            settings["ranges"] = [bounds or None for bounds in settings["ranges"]]
        case "text":
            view = {"type": "tokens", "length": settings.pop("words")}
            for name in ("characters", "presence", "stop_words", "stem", "vocabulary"):
                view[name] = settings.pop(name)
            features = [view | {"column": column} for column in columns]
            settings["length_power"] = _LENGTH_POWER if settings["usual_length"] else 0.0
        case "joint":
            axes = dict(enumerate(_axis(**axis) for axis in settings.pop("axes")))
            members = settings.pop("members")
            features = [{"type": "cross", "axes": [axes[at] for at in term]} for term in members]
        case _:
            features = [{"type": "number", "column": column} for column in columns]
    return {"family": family, "features": features, "weights": weights, "settings": settings}


def _axis(column: str, keys: Any = (), edges: Any = None, whole: bool = False) -> Json:
    if edges is None:
        return {"type": "category", "column": column, "keys": keys}
    return _bins(column, edges, whole)


def _bins(column: str, edges: Any, whole: bool) -> Json:
    number = {"type": "number", "column": column}
    return {"type": "bins", "number": number, "edges": edges, "whole": whole}


def from_format_2(plan: Json, classes: list[str], arrays: Mapping[str, Array]) -> None:
    """There a category was spelt as its type chose, and no number says whether it is a date."""
    plan["conventions"] = plan.get("conventions") or _UNRECORDED
    columns = {column["name"]: column for column in plan["columns"]}
    _add_spellings(plan["target"], classes)
    _add_zones(plan)
    for at, term in enumerate(plan["terms"]):
        if term["family"] == "categorical":
            keys: list[list[str]] = [[] for _ in term["features"]]
            for place, key in _NUMERIC_WORD.findall(arrays[f"{at}.words"].tobytes()):
                keys[int(place)].append(key.decode(errors="replace"))
            for feature, of_column in zip(term["features"], keys, strict=True):
                _add_spellings(columns[feature["column"]], of_column)


def _add_spellings(column: Json, keys: Iterable[str]) -> None:
    column["padded"] = typed_spellings(set(keys)) | column.get("padded", {})


def _within(features: Iterable[Json]) -> Iterator[Json]:
    """Some features, and those that they are made from."""
    for feature in features:
        yield feature
        inner = feature.get("number"), *feature.get("numbers", ()), *feature.get("axes", ())
        yield from _within(filter(None, inner))


def _add_zones(plan: Json) -> None:
    """There all dates were read in UTC, and only calendar parts knew their column's zone."""
    features = [each for term in plan["terms"] for each in _within(term["features"])]
    parts = (feature for feature in features if feature["type"] == "calendar")
    zones = {part["column"]: part.pop("zone", None) or clocks.NO_OFFSET for part in parts}
    for column in filter(None, (*plan["columns"], plan["target"], plan.get("time"))):
        if column["type"] == "date" or column.get("holds_moments"):
            column["zone"] = zones.get(column["name"], "UTC")
    dates = {column["name"] for column in plan["columns"] if column["type"] == "date"}
    for number in (feature for feature in features if feature["type"] == "number"):
        zone = zones.get(number["column"])
        number |= {
            "is_date": number["column"] in dates,
            "zone": None if clocks.is_utc(zone) else zone,
        }
