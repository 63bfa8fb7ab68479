"""One table saved in many ways, through training and scoring."""

import csv
from functools import cache

import pytest
from numpy.testing import assert_allclose
from shared_data import shared, shared_names

import deciban

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")

# expected.tsv allows a message for more files than these, but the others are read.
REFUSED = {
    "dirty-cell.csv": "line 2, column 'income': 'about 1492.03' is not a number",
    "header-only.csv": "a header but no rows",
    "empty-file.csv": "is empty",
}


def everyday(name):
    return shared(f"everyday/{name}")


def expectation(name):
    with everyday("expected.tsv").open(encoding="utf-8") as file:
        rows = {row["file"]: row["expected"] for row in csv.DictReader(file, delimiter="\t")}
    return rows.get(name, "same as clean.csv")


@cache
def trained_on(path, plain):
    return deciban.train(path, "churn", plain=plain)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("name", shared_names("everyday/*.csv"))
def test_training_and_scoring_give_the_expected_result(name, plain):
    path, expected = everyday(name), expectation(name)
    reference = everyday("clean.csv" if "clean.csv" in expected else "empty-cell.csv")
    model = trained_on(reference, plain)
    if name in REFUSED:
        assert "a message that names the cause" in expected
        with pytest.raises(deciban.DecibanError, match=REFUSED[name]):
            trained_on(path, plain)
        with pytest.raises(deciban.DecibanError, match=REFUSED[name]):
            model.predict_proba(path)
        return
    wanted = model.predict_proba(reference)
    assert_allclose(model.predict_proba(path), wanted, atol=1e-12)
    trained = trained_on(path, plain)
    assert_allclose(trained.predict_proba(reference), wanted, atol=1e-9 if plain else 1e-4)


def test_an_empty_cell_is_missing():
    expected = deciban.read(everyday("clean.csv")).to_pydict()
    expected["income"][0] = None
    assert deciban.read(everyday("empty-cell.csv")).to_pydict() == expected
