"""A model's summary as small plots, one for each column."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deciban.buffers import Floats
from deciban.units import DECIBANS

Term = Mapping[str, Any]

_COLUMNS = 200
_JOINT_TERMS = 6
_RANKED = 20
_BARS = 12
_LINES = 7
_POINTS = 100
_WORDS = 8
_LISTS_OF_WORDS = 1000  # Over all columns.
_REACH = 40.0
"""In decibans. Plots stop here, or one narrow bell curve would flatten everything else."""


def evidence_view(summary: Mapping[str, Any], sides: tuple[Any, Any] | None) -> dict[str, Any]:
    """The plots, strongest first. Of two classes, they speak for the first of `sides`."""
    classes, terms = summary["classes"], _one_per_text(summary["terms"])
    favoured = classes.index(sides[0]) if sides else None
    importances = summary["importances"]
    speaking = [term for term in terms if term["evidence"] > 0 and len(classes) > 1]
    single = [term for term in speaking if len(term["columns"]) == 1]
    single.sort(key=lambda term: -importances[term["columns"][0]])
    joint = [term for term in speaking if len(term["columns"]) > 1]
    listed = max(_LISTS_OF_WORDS // max(sum("words" in term for term in single), 1), 2)

    def plot(term: Term) -> dict[str, Any]:
        if "words" in term:
            drawn = _words(term, summary, listed)
        elif "correlations" in term:
            drawn = {"kind": "correlations", "pairs": term["correlations"][:_WORDS]}
        elif "length" in term:
            drawn = {"kind": "vector", "length": term["length"]}
        else:
            drawn = _values(term, summary, favoured)
        return (
            {name: term[name] for name in ("term", "family", "weight", "evidence")}
            | drawn
            | {"monotone": term.get("monotone")}
        )

    heard = {name for term in speaking for name in term["columns"]}
    return {
        "plots": list(map(plot, single[:_COLUMNS])),
        "omitted": len(single[_COLUMNS:]),
        "joint": list(map(plot, joint[:_JOINT_TERMS])),
        "joint_count": len(joint),
        "silent": [column["name"] for column in summary["columns"] if column["name"] not in heard],
        "sides": sides,
        "ranking": [entry for entry in importances.items() if entry[1] >= 5e-4][:_RANKED],
    }


def _one_per_text(terms: Sequence[Term]) -> list[Term]:
    """The views of a text become one term, which shows the whole words. So do the terms of a
    vector, or of numbers that share a covariance."""
    texts: dict[str, list[Term]] = {}
    for term in terms:
        if "words" in term:
            texts.setdefault(term["term"], []).append(term)
    joined = [
        {
            **min(views, key=lambda view: view["word_ngrams"] != 1),
            "family": ", ".join(dict.fromkeys(v["view"] for v in views if v["weight"])),
            "weight": None,
            "evidence": sum(view["evidence"] for view in views),
        }
        for views in texts.values()
    ]
    wholes: dict[str, Term] = {}
    for term in terms:
        if "correlations" in term or "length" in term:
            evidence = term["evidence"] + wholes.get(term["term"], {}).get("evidence", 0)
            wholes[term["term"]] = {
                **term,
                "family": "multivariate",
                "weight": None,
                "evidence": evidence,
            }
    others = [term for term in terms if not term.keys() & {"words", "correlations", "length"}]
    return sorted([*joined, *wholes.values(), *others], key=lambda term: -term["evidence"])


def _words(term: Term, summary: Mapping[str, Any], listed: int) -> dict[str, Any]:
    largest = np.sort(np.argsort(np.negative(summary["class_counts"]), kind="stable")[:listed])
    lists = [
        (summary["classes"][at], [w for w in term["words"][at] if w["decibans"] > 0][:_WORDS])
        for at in largest
    ]
    return {"kind": "words", "lists": lists}


def _values(term: Term, summary: Mapping[str, Any], favoured: int | None) -> dict[str, Any]:
    rows, classes = term.get("table", term.get("curve")), summary["classes"]
    sizes = np.array(summary["class_counts"])
    values = [row["value"] for row in rows]
    table = _against_the_rest(np.array([row["decibans"] for row in rows]), sizes)
    is_ordered = "edges" in term or "curve" in term
    length = len(term["edges"]) + 1 if "edges" in term else len(rows)
    if not is_ordered or length <= 4:
        seen = np.array([_rows(row) for row in rows])
        shown = _telling(seen, table.max(1) if favoured is None else table[:, favoured])
        bars = _bars(rows, table, shown, classes, favoured)
        if not is_ordered and "monotone" not in term:
            bars.sort(key=lambda bar: -bar[1])
        more = max(term.get("values", 0), np.count_nonzero(seen)) - len(bars)
        return {"kind": "bars", "bars": bars, "more": more if len(bars) == _BARS else 0}
    steps = np.linspace(0, length - 1, min(length, _POINTS)).round().astype(np.int64)
    curves = table[steps].clip(-_REACH, _REACH)
    # The classes that the column most speaks for, allowing for their size.
    drawn = np.sort(np.argsort(-curves.max(0) * np.sqrt(sizes), kind="stable")[:_LINES]).tolist()
    drawn = drawn if favoured is None else [favoured]
    reach = max(float(np.ceil(abs(curves[:, drawn]).max())), 1.0)
    across = steps / (length - 1)
    return {
        "kind": "lines",
        "reach": reach,
        "ticks": [values[0], values[length // 2], values[length - 1]],
        "lines": [
            (classes[at], list(zip(across, (curves[:, at] / reach + 1) / 2, strict=True)))
            for at in drawn
        ],
        "bars": _bars(rows, table, range(length, len(rows)), classes, favoured),
    }


def _rows(row: Term) -> float:
    return sum(row["counts"]) if "counts" in row else row.get("rows", math.nan)


def _telling(rows: Floats, decibans: Floats) -> list[int]:
    """The values at either end, however rare, and the commonest; in their own order."""
    seen = np.flatnonzero(rows != 0)
    orders = [seen[np.argsort(key[seen], kind="stable")] for key in (-decibans, decibans, -rows)]
    return sorted(list(dict.fromkeys(np.stack(orders, 1).ravel().tolist()))[:_BARS])


def _bars(
    rows: Sequence[Term],
    table: Floats,
    shown: Sequence[int],
    classes: list[Any],
    favoured: int | None,
) -> list[tuple[str, float, Any, float]]:
    """Each value's evidence for the favoured class, or else for the one that it helps most."""
    helped = table.argmax(1)
    return [
        (rows[at]["value"], float(table[at].max()), classes[helped[at]], _rows(rows[at]))
        if favoured is None
        else (rows[at]["value"], float(table[at, favoured]), None, _rows(rows[at]))
        for at in shown
    ]


def _against_the_rest(decibans: Floats, sizes: Floats) -> Floats:
    """For values × classes: how far each value moves each class's odds."""
    joint = decibans / DECIBANS + np.log(sizes)
    nothing = np.full((len(joint), 1), -np.inf)
    with np.errstate(invalid="ignore", divide="ignore"):
        before = np.logaddexp.accumulate(np.hstack([nothing, joint[:, :-1]]), 1)
        after = np.logaddexp.accumulate(np.hstack([nothing, joint[:, :0:-1]]), 1)[:, ::-1]
        moved = joint - np.logaddexp(before, after) - np.log(sizes / (sizes.sum() - sizes))
    return np.where(np.isnan(moved), 0, moved * DECIBANS)
