"""A model as plain data."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from deciban.families.descriptions import information
from deciban.features.calendar import CalendarPart
from deciban.model.counts import Counts
from deciban.model.prior import log_prior
from deciban.units import DECIBANS


def summary(counts: Counts) -> dict[str, Any]:
    plan = counts.plan
    terms = [
        term
        for family, statistics in zip(plan.families, counts.statistics, strict=True)
        for term in family.describe(statistics, counts.sizes, plan.columns)
    ]
    _saturate_texts(terms, information(np.diag(counts.sizes)))
    terms.sort(key=lambda term: -term["evidence"])
    return outline(counts) | {"terms": terms}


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
        for name, said in family.outline(statistics, plan.plain).items():
            columns[name] |= said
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
