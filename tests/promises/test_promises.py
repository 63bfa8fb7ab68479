"""What earlier releases promised. Add to these files; never change what they already hold."""

import json
from pathlib import Path

import pytest
from promises import surface

import deciban

HERE = Path(__file__).parent


def test_public_names_signatures_and_flags():
    assert sorted(surface.lines()) == sorted((HERE / "surface.txt").read_text().splitlines())


@pytest.mark.parametrize("path", sorted(HERE.glob("models/*.model")), ids=lambda path: path.stem)
def test_saved_models_open_whole(path, tmp_path):
    expected, model = json.loads(path.with_suffix(".json").read_text()), deciban.load(path)
    assert model.classes == expected["classes"]
    assert model.summary()["rows"] == expected["counted"]
    assert len(model.summary()["terms"]) == expected["terms"]
    model.learn(expected["labelled"])
    model.forget(expected["labelled"])
    model.save(tmp_path / "again.model")
    for opened in (deciban.load(path), deciban.load(tmp_path / "again.model")):
        for row, shares in zip(expected["rows"], expected["probabilities"], strict=True):
            assert list(opened.predict_one(row).values()) == pytest.approx(shares, abs=1e-9)


def test_there_are_files_of_every_kind():
    assert {path.stem for path in HERE.glob("models/*.model")} >= {
        "1-plain",
        "1-tuned",
        "1-text",
        "1-mail",
    }
