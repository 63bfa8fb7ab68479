"""Held-out evidence against the slow way: count the other rows, and score."""

from dataclasses import replace

import numpy as np
import pytest

from deciban.columns.features.axes import Bins, Category, Cross
from deciban.columns.features.kinds import Number
from deciban.engines.base import Local
from deciban.families import registry
from deciban.families.statistics import Labels
from deciban.io.dispatch import as_source
from deciban.training.options import Options
from deciban.training.roles import resolve
from deciban.training.tuning import settings, weights
from deciban.training.tuning.duplicates import DistinctRows
from deciban.training.tuning.held_out import hold_out
from deciban.training.tuning.sample import draw
from deciban.training.tuning.weights import candidate

ROWS = 400


def prepared(group):
    random = np.random.default_rng(0)
    y = random.choice(3, ROWS, p=[0.6, 0.3, 0.1])
    table = {
        "who": random.integers(60, size=ROWS),
        "w": random.choice([1.0, 2.0, 0.5], ROWS),
        "x": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(y)),
        "kind": [f"k{k}" for k in random.binomial(5, 0.2 + 0.2 * y)],
        "text": [" ".join(f"w{k}" for k in random.integers(20 * c, 300, 8)) for c in y],
        "y": y,
    }
    engine = Local(as_source(table))
    options = Options(row_weight="w", group=group, ignore=[] if group else ["who"])
    plan, request = resolve(engine, options)
    sample = draw(engine, plan, 0)
    request = replace(request, sample=lambda: sample, tuning=settings.FAMILIES)
    distinct = DistinctRows(plan, sample.rows, sample.labels, sample.keys)
    return request, hold_out(
        request, sample, None if group else distinct, sample.labels.sizes(), False
    )


def family_of(name, request, held_out):
    if name == "joint":
        axes = Bins(Number("x"), (0.0, 1.0)), Category("kind", tuple(f"k{k}" for k in range(6)))
        return registry.interactions([Cross(axes)], held_out)
    column = {"categorical": "kind", "text": "text"}.get(name, "x")
    return registry.FAMILIES[name].plan(name, [column], request)[0]


# Tuning keeps the kernel's spread, the vocabulary's size and the smoothing's shares as they were.
@pytest.mark.parametrize("group", [None, "who"])
@pytest.mark.parametrize(
    ("family", "tolerance"),
    [("gaussian", 1e-4), ("joint", 0.01), ("categorical", 0.1), ("kernel", 0.1), ("text", 0.1)],
)
def test_evidence_is_that_of_a_model_without_the_unit(family, tolerance, group):
    request, held_out = prepared(group)
    family = family_of(family, request, held_out)
    family, terms = candidate(request, family, request.sample().statistics(family), held_out)
    family = family.weighted([1 / len(terms)] * len(terms))
    quick = np.mean([term.evidence for term in terms], 0)
    for unit in range(12):
        inside = held_out.unit_of_row == unit
        labels = Labels(held_out.labels, held_out.removed * ~inside, held_out.classes)
        statistics, scores = family.statistics(), np.zeros((ROWS, held_out.classes))
        statistics.grow(held_out.classes)
        statistics.add(family.count(held_out.rows, labels))
        family.compile(statistics, labels.sizes()).add(held_out.rows, scores)
        slow = scores[inside] - scores[inside].mean(1, keepdims=True)
        assert pytest.approx(slow, abs=tolerance) == quick[:, inside].T


def test_fitted_weights_find_the_scale_of_the_evidence():
    _, held_out = prepared(None)
    truth = np.eye(3)[held_out.labels].T
    noise = np.random.default_rng(1).normal(size=truth.shape)
    # With a signal of 1 and noise of 1, the log likelihood ratio is the signal itself.
    terms = [weights.Term((4 * (truth + noise)).astype(np.float32), Number("x"), 0.0, 0.0)]
    assert weights.fit(terms, held_out).weights[0] == pytest.approx(0.25, abs=0.08)
