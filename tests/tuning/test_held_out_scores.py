"""The scores that tuning returns, against models that were trained without those rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import softmax

import deciban
from deciban.model.model import Model
from deciban.training.options import Options
from deciban.training.train import trained
from deciban.training.tuning import held_out as held_out_module
from deciban.training.tuning import settings

FITTED = ("correction", "word slopes", "vector slopes")


def table(rows, classes=3):
    """Every `x` is different, so it tells which row a held-out one is."""
    random = np.random.default_rng(0)
    y, z = random.integers(classes, size=rows), random.normal(size=rows)
    columns = {
        "who": random.integers(rows // 5, size=rows),
        "w": random.choice([1.0, 2.0], rows),
        "x": random.normal(y * np.sign(z) + y),
        "z": z,
        "kind": [f"k{k}" for k in random.binomial(2, 0.3 + 0.2 * y)],
        "text": [" ".join(f"w{k}" for k in random.integers(c, 9 + c, 6)) for c in y],
        "y": y * 5,  # 10 comes after 5 as a class, and before it as a key.
    }
    return pa.table(columns)


def without_corrections(counts):
    kept = [at for at, family in enumerate(counts.plan.families) if family.name not in FITTED]
    plan = replace(counts.plan, families=[counts.plan.families[at] for at in kept])
    return Model(counts.under(plan, [counts.statistics[at] for at in kept]))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (table(150), {"ignore": ["who", "w", "text"]}),
        (table(3000), {"ignore": ["who", "w", "text"]}),
        (table(600), {"ignore": ["who"], "row_weight": "w", "families": {"text": "text"}}),
        (table(600), {"ignore": ["w", "text"], "group": "who"}),
        (table(600), {"ignore": ["w", "text"], "time": "who"}),
        (pa.concat_tables([table(300)] * 2), {"ignore": ["who", "w", "text"]}),
    ],
    ids=["few rows", "corrected", "weights and text", "groups", "time", "copies"],
)
@pytest.mark.parametrize("most_rows", [settings.MOST_ROWS, 500], ids=["whole", "sampled"])
def test_they_are_those_of_the_counted_terms_without_the_fold(
    rows, options, most_rows, monkeypatch
):
    monkeypatch.setattr(settings, "MOST_ROWS", most_rows)
    counts, held_out = trained(rows, Options(**options))
    like, x = without_corrections(counts), held_out.rows.number("x")
    places = np.array([rows["x"].to_pylist().index(value) for value in x.tolist()])
    assert np.array(like.classes)[held_out.labels].tolist() == rows["y"].take(places).to_pylist()
    relative = rows["w"].to_numpy()[places] if "row_weight" in options else np.ones(len(x))
    assert held_out.weights / held_out.weights.sum() == pytest.approx(relative / relative.sum())

    counted = rows
    if options.keys() & {"group", "time"}:
        counted, who = rows.take(places), rows["who"].to_numpy()[places]
        assert len({*zip(who, held_out.units, held_out.folds, strict=True)}) == len({*who})
    shares = np.bincount(held_out.labels, held_out.weights) / held_out.weights.sum()
    prior = dict(zip(like.classes, shares, strict=True))
    for fold in range(5):
        inside = held_out.folds == fold
        others = counted.filter(~np.isin(counted["x"].to_numpy(), x[inside]))
        model = deciban.train(others, like=like, row_weight=options.get("row_weight"))
        slow = model.predict_proba(rows.take(places[inside]), prior=prior)
        assert softmax(held_out.scores[inside], 1) == pytest.approx(slow, abs=2e-3)


@pytest.mark.parametrize("rows", [2, 3, 10, 250])
@pytest.mark.parametrize("options", [{}, {"monotone": {"x": 1}}, {"ignore": ["x"]}])
def test_every_tuned_model_of_several_classes_has_them(rows, options):
    y = np.arange(rows) % 2
    source = {"x": np.sin(np.arange(rows)) + y, "text": [f"word w{c}" for c in y], "y": y}
    _, held_out = trained(source, Options(families={"text": "text"}, **options))
    assert held_out.scores.shape == (len(held_out.labels), 2) == (held_out.rows.size, 2)
    assert np.isfinite(held_out.scores).all()


def test_other_models_have_none():
    assert trained(table(50), Options(plain=True))[1] is None
    assert trained(table(50), Options(like=deciban.train(table(50))))[1] is None
    assert trained(table(50, classes=1), Options())[1] is None


@pytest.mark.parametrize(("rows", "by_training"), [(100, 0), (300, 1)])
def test_they_are_worked_out_once_and_only_if_needed(rows, by_training, monkeypatch):
    calls, score = [], held_out_module.scores_by_folds
    monkeypatch.setattr(
        held_out_module, "scores_by_folds", lambda *given: calls.append(1) or score(*given)
    )
    _, held_out = trained(table(rows), Options())
    assert len(calls) == by_training
    assert not held_out.scores.flags.writeable
    assert len(calls) == 1
