"""With a few rows a class, a model is no surer than it is right."""

import numpy as np
import pandas as pd
import pytest
from shared_data import shared

import deciban


def sureness(model, rows, labels):
    """How far the top probability exceeds the accuracy, and which answers of 0.95 are right."""
    shares = model.predict_proba(rows)
    is_right = np.array(model.classes)[shares.argmax(1)] == labels
    return shares.max(1).mean() - is_right.mean(), is_right[shares.max(1) >= 0.95]


@pytest.mark.parametrize("each", [2, 5, 10])
def test_vectors_whose_raw_evidence_runs_to_hundreds_of_nats(each):
    """As an embedding's does, whose many numbers vary in only a few ways."""
    random, y = np.random.default_rng(0), np.arange(4000) % 40
    hidden = random.normal(size=(40, 12))[y] + 0.7 * random.normal(size=(4000, 12))
    x = hidden @ random.normal(size=(12, 300)) + random.normal(size=(4000, 300))
    model = deciban.train({"v": x[: 40 * each], "y": y[: 40 * each]})
    excess, of_the_sure = sureness(model, {"v": x[400:]}, y[400:])
    assert excess < 0.06 and of_the_sure.mean() >= 0.93


@pytest.mark.parametrize("each", [2, 5, 10])
@pytest.mark.parametrize("name", ["banking77", "clinc150"])
def test_real_requests(name, each):
    table = pd.read_parquet(shared(f"intents/{name}.parquet"))
    past, new = (table[table["split"] == part][["text", "label"]] for part in ("train", "test"))
    model = deciban.train(past.groupby("label").sample(each, random_state=0), "label")
    excess, of_the_sure = sureness(model, new, new["label"].to_numpy())
    assert excess < 0.06 and of_the_sure.mean() >= 0.93
