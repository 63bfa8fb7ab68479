"""A model as plain data."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from deciban.columns.features.calendar import CalendarPart
from deciban.families.descriptions import View, shown_values
from deciban.families.information import entropy_of
from deciban.model.counts import Counts
from deciban.model.prior import log_prior
from deciban.units import DECIBANS


def summary(counts: Counts, whole: bool = False) -> dict[str, Any]:
    plan, labels = counts.plan, dict(zip(counts.places, counts.classes.labels, strict=True))
    row_weight = counts.sizes.sum() / max(counts.rows, 1)
    view = View(plan.columns, labels, row_weight, None if whole else shown_values(len(labels)))
    terms = [
        term
        for family, statistics in zip(plan.families, counts.statistics, strict=True)
        for term in family.describe(statistics, counts.sizes, view)
    ]
    terms = _with_corrections(terms)
    _saturate_texts(terms, entropy_of(counts.sizes))
    terms.sort(key=lambda term: -term["evidence"])
    return outline(counts) | {"terms": terms, "importances": _importances(terms, plan.columns)}


def _importances(terms: list[dict[str, Any]], columns: Iterable[str]) -> dict[str, float]:
    """Each column's own evidence, and its share of the terms that join it with others."""
    totals = dict.fromkeys(columns, 0.0)
    for term in terms:
        for name, share in zip(term["columns"], term.get("shares", [1.0]), strict=True):
            totals[name] += float(term["evidence"] * share)
    return dict(sorted(totals.items(), key=lambda entry: -entry[1]))


def _with_corrections(terms: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A column's correction goes into the table of its own term, so that one table says it all."""
    tables: dict[str, dict[str, Any]] = {}
    kept = []
    for term in terms:
        is_alone = len(term["columns"]) == 1 and "table" in term
        base = tables.setdefault(term["term"], term) if is_alone else term
        if not term.pop("corrects", False) or base is term:
            kept.append(term)
            continue
        for row, change in zip(base["table"], _changes(base, term), strict=False):
            row["correction"] = change
            row["decibans"] = np.add(row["decibans"], change).tolist()
        base["evidence"] += term["evidence"]
        base["corrected"] = True
    return kept


def _changes(base: dict[str, Any], correction: dict[str, Any]) -> list[list[float]]:
    """For each row of the base's table. A bin gets the mean of the finer ones that it meets."""
    rows = correction["table"]
    if "edges" not in base:
        by_value = {row["value"]: row["decibans"] for row in rows}
        return [by_value.get(row["value"], [0.0] * len(row["decibans"])) for row in base["table"]]
    decibans = np.array([row["decibans"] for row in rows])
    weights, edges = np.array([row["rows"] + 1e-9 for row in rows]), np.array(correction["edges"])
    firsts = [0, *edges.searchsorted(base["edges"], "right")]
    lasts = [*edges.searchsorted(base["edges"]), len(edges)]
    runs = [slice(first, last + 1) for first, last in zip(firsts, lasts, strict=True)]
    return [np.average(decibans[run], 0, weights[run]).tolist() for run in [*runs, slice(-1, None)]]


def _saturate_texts(terms: list[dict[str, Any]], entropy: float) -> None:
    """Tokens and views repeat each other: together they tell no more than the classes' entropy."""
    views: dict[str, list[dict[str, Any]]] = {}
    for term in terms:
        if "view" in term:
            views.setdefault(term["term"], []).append(term)
    for of_view in views.values():
        total = sum(term["evidence"] for term in of_view)
        share = -math.expm1(-total / entropy) * entropy / total if total and entropy else 0.0
        for term in of_view:
            term["evidence"] *= share


def outline(counts: Counts) -> dict[str, Any]:
    """All but the terms, which take longer."""
    plan = counts.plan
    columns: dict[str, dict[str, Any]] = {
        name: {"name": name, "type": column.type, "family": None, "note": None}
        for name, column in plan.columns.items()
    }
    for family, statistics in zip(plan.families, counts.statistics, strict=True):
        remarks = family.outline(statistics, plan.plain)
        for name in family.columns:
            columns[name]["family"] = columns[name]["family"] or remarks.family
            columns[name]["note"] = remarks.notes.get(name, columns[name]["note"])
    for family in plan.families:
        if (rises := family.settings.rises) in counts.places:
            note = f"monotone: more never speaks against {counts.names[counts.places[rises]]}"
            columns[family.columns[0]]["note"] = note
    parts = defaultdict(list)
    for source in dict.fromkeys(source for feature in plan.features for source in feature.sources):
        if isinstance(source, CalendarPart):
            parts[source.column].append(source.part)
    for name, shown_parts in parts.items():
        is_time = plan.time is not None and plan.time.name == name
        columns[name]["note"] = ("the time: only its " if is_time else "also its ") + ", ".join(
            shown_parts
        )
    return {
        "plain": plan.plain,
        "target": plan.target.name,
        "rows": counts.rows,
        "unlabelled": counts.unlabelled,
        "classes": list(counts.classes.labels),
        "class_counts": counts.sizes.tolist(),
        "prior": np.exp(log_prior(plan.prior, counts.classes, counts.sizes)).tolist(),
        "offsets": [plan.offsets.get(key, 0.0) * DECIBANS for key in counts.places],
        "columns": list(columns.values()),
        "left_out": dict(plan.left_out),
        "warnings": plan.warnings + plan.spelling_warnings,
    }
