"""A fitted estimator goes through MLflow's default format, skops, which runs no stored code."""

import pytest
from made_up import mixed_table

import deciban
from deciban.naive_bayes import NaiveBayes

FRAME = mixed_table(400).drop_columns("tags").to_pandas()
X, Y = FRAME.drop(columns="tree"), FRAME.tree


@pytest.mark.parametrize(
    ("options", "trusted"),
    [
        ({}, []),
        ({"families": {"size": deciban.Binned(edges=[0, 1])}}, ["deciban.families.options.Binned"]),
    ],
)
def test_it_is_saved_and_loaded(options, trusted, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    flavour = pytest.importorskip("mlflow.sklearn")
    estimator, trusted = (
        NaiveBayes(**options).fit(X, Y),
        ["deciban.naive_bayes.mixed.NaiveBayes", *trusted],
    )
    flavour.save_model(estimator, "stored", skops_trusted_types=trusted, pip_requirements=[])
    assert (tmp_path / "stored" / "model.skops").exists()
    loaded = flavour.load_model("stored")
    assert (loaded.predict_proba(X) == estimator.predict_proba(X)).all()
    assert loaded.predict(X).tolist() == estimator.predict(X).tolist()
    assert loaded.get_params() == estimator.get_params()
    assert loaded.partial_fit(X, Y).model_.summary()["rows"] == 800
