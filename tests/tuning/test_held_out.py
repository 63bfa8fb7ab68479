"""Held-out evidence against the slow way: count the other rows, and score."""

from dataclasses import replace

import numpy as np
import pytest

from deciban import sources
from deciban.engines.local import Local
from deciban.families.base import Labels
from deciban.families.gaussian import Gaussian
from deciban.families.joint import Joint
from deciban.model import textbook
from deciban.model.drafting import draft
from deciban.model.options import Options
from deciban.tuning import texts, weights
from deciban.tuning.copies import Twins
from deciban.tuning.held_out import hold_out
from deciban.tuning.sampling import draw
from deciban.tuning.weighing import weighable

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
    engine = Local(sources.as_source(table), 1)
    drafted = draft(engine, Options(row_weight="w", group=group, ignore=[] if group else ["who"]))
    sample = draw(engine, drafted)
    twins = Twins(sample)
    return (
        drafted,
        sample,
        hold_out(sample, twins, twins.in_sample, sample.sizes, sample.class_rows),
    )


def terms_of(family, drafted, sample):
    if family == "categorical":
        return textbook.categorical(drafted)
    if family == "kernel":
        return textbook.binned(drafted, "kernel", ["x"], sample.sorted_values)
    if family == "gaussian":
        return Gaussian("gaussian", ["x"], [1.0])
    if family == "text":
        return texts.views(drafted, sample, "text")[0]
    axes = [
        {"column": "x", "edges": [0.0, 1.0], "whole": False},
        {"column": "kind", "keys": [f"k{k}" for k in range(6)]},
    ]
    return Joint("joint", ["x", "kind"], [1.0], axes, [[0, 1]], 3.0, 0.75)


# Tuning keeps the kernel's spread, the vocabulary's size and the smoothing's shares as they were.
@pytest.mark.parametrize("group", [None, "who"])
@pytest.mark.parametrize(
    ("family", "tolerance"),
    [("gaussian", 1e-4), ("joint", 0.01), ("categorical", 0.1), ("kernel", 0.1), ("text", 0.1)],
)
def test_evidence_is_that_of_a_model_without_the_unit(family, tolerance, group):
    drafted, sample, held = prepared(group)
    terms = terms_of(family, drafted, sample)
    terms, found = weighable(drafted, terms, sample.tally(terms), held)
    terms = replace(terms, weights=[1 / len(found)] * len(found))
    quick = np.mean([term.evidence for term in found], 0)
    for unit in range(12):
        inside = held.unit_of_row == unit
        labels = Labels(held.labels, held.own * ~inside, held.classes)
        tally, scores = terms.tally(), np.zeros((ROWS, held.classes))
        tally.grow(held.classes)
        tally.add(terms.count(held.rows, labels))
        terms.score(terms.prepare(tally, np.bincount(*labels)), held.rows, scores)
        slow = scores[inside] - scores[inside].mean(1, keepdims=True)
        assert pytest.approx(slow, abs=tolerance) == quick[:, inside].T


def test_fitted_weights_find_the_scale_of_the_evidence():
    _, _, held = prepared(None)
    truth = np.eye(3)[held.labels].T
    noise = np.random.default_rng(1).normal(size=truth.shape)
    # With a signal of 1 and noise of 1, the log likelihood ratio is the signal itself.
    terms = [weights.Term((4 * (truth + noise)).astype(np.float32), 0.0, 0.0)]
    assert weights.fit(terms, held).weights[0] == pytest.approx(0.25, abs=0.08)
