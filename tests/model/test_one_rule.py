"""The same rows, of every type of column, score alike however they arrive."""

import csv
import datetime as dt
import json
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from starlette.testclient import TestClient

import deciban
from deciban.serving import app

FAMILIES = {"moment": "categorical", "grade": "categorical", "flag_number": "gaussian"}
FAMILIES |= {"note": "bernoulli"}


def made_up(seed, count):
    random = np.random.default_rng(seed)
    start = dt.datetime(2024, 3, 29, tzinfo=ZoneInfo("Europe/Oslo"))

    def row(y):
        def pick(*values):
            return values[(y + random.binomial(2, 0.3)) % len(values)]

        cells = {
            "amount": round(random.normal(1000 * y, 900), 3),
            "count": int(random.poisson(2 + y)),
            "colour": pick("red", "NA", "grün, hell", "", "?"),
            "version": pick("1.1", "1.10", "2.0", "beta"),
            "grade": pick(1.0, 2.5, 3.0),
            "flag": pick(True, False),
            "flag_number": pick(True, False),
            "day": dt.date(2024, 1, 1) + dt.timedelta(int(random.integers(30) + 9 * y)),
            "at": start + dt.timedelta(minutes=int(random.integers(5000) + 900 * y)),
            "moment": start + dt.timedelta(pick(0, 2, 4)),
            "clock": dt.time(int(random.integers(12) + 5 * y), int(random.integers(60))),
            "text": " ".join(pick("good", "bad", "so", "odd") + pick("", "ly") for _ in range(6)),
            "note": pick("two\nlines", 'a "word"', "", "?"),
            "tags": [pick("New York", "a", "B-2") for _ in range(random.integers(3))],
            "vector": random.normal(y, 1, 3).round(4).tolist(),
        }
        return {name: None if random.random() < 0.15 else cell for name, cell in cells.items()}

    labels = random.integers(2, size=count).tolist()
    return [row(y) for y in labels], ["ab"[y] for y in labels]


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_rows_score_alike_however_they_arrive(seed, plain, tmp_path):
    rows, labels = made_up(seed, 300)
    table = pa.Table.from_pylist(rows).append_column("y", [labels])
    model = deciban.train(table, plain=plain, families=FAMILIES)
    rows, _ = made_up(seed + 100, 40)
    table = pa.Table.from_pylist(rows)
    wanted = model.predict_proba(table)
    assert np.ptp(wanted[:, 0]) > 0.5
    frame = table.to_pandas()
    pq.write_table(table, tmp_path / "t.parquet")
    listed = {name: [row[name] for row in rows] for name in ("tags", "vector")}
    frame.assign(**listed).to_csv(tmp_path / "t.csv", index=False)
    sent = json.loads(json.dumps(rows, default=lambda cell: cell.isoformat()))
    (tmp_path / "t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in sent))
    (tmp_path / "t.json").write_text(json.dumps(sent, indent=2))
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        strings = list(csv.DictReader(file))
    sources = {path.name: path for path in tmp_path.iterdir()}
    sources |= {"pandas": frame, "Polars": pl.from_arrow(table), "dicts": rows, "strings": strings}
    for name, source in sources.items():
        assert model.predict_proba(source) == pytest.approx(wanted, abs=1e-9), name
    for name, each in {
        "dicts": rows,
        "strings": strings,
        "pandas": frame.to_dict("records"),
    }.items():
        alone = np.array([list(model.predict_one(row).values()) for row in each])
        assert alone == pytest.approx(wanted, abs=1e-9), name
    with TestClient(app(model), base_url="http://localhost") as client:
        answers = client.post("/predict", json=sent).json()
    served = np.array([list(one["probabilities"].values()) for one in answers])
    assert served == pytest.approx(wanted, abs=1e-9)


def test_a_frame_and_its_export_train_the_same_model(tmp_path):
    frame = pd.DataFrame({"x": ["u", "", "?", "v", ""], "y": ["a", "a", "b", "b", "?"]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in (frame, tmp_path / "t.csv"):
        shares = deciban.train(source, plain=True).predict_proba(frame)[:, 0]
        assert shares == pytest.approx([2 / 3, 0.5, 0.5, 1 / 3, 0.5])


def test_a_number_for_a_date_is_refused_or_taken_alike():
    days = [dt.date(2024, month, 1) for month in range(1, 9)]
    model = deciban.train({"day": days, "y": list("aaaabbbb")}, plain=True)
    for score in (model.predict_one, lambda row: model.predict_proba([row] * 2)):
        with pytest.raises(deciban.DecibanError, match="20240705"):
            score({"day": 20240705})
    wanted = model.predict_one({"day": "2024-07-05"})["a"]
    assert model.predict_one({"day": 1720137600})["a"] == wanted
    assert model.predict_proba({"day": [1720137600]})[0, 0] == wanted
