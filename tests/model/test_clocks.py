"""A named zone converts, otherwise the written clock counts, and a zoneless time is local."""

import csv
import datetime as dt
import json
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from starlette.testclient import TestClient

import deciban
from deciban import DecibanError
from deciban.columns.cells import clocks
from deciban.model.formats import migrations
from deciban.serving import app

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")

NEW_YORK, TOKYO = ZoneInfo("America/New_York"), ZoneInfo("Asia/Tokyo")
EVENING = dt.datetime(2024, 7, 3, 18)


def evenings(zone, rows=6000):
    """Late at 18:00 on the local clock, all through a year."""
    moments = pd.date_range("2024-01-01", periods=rows, freq="87min", tz=zone)
    return pd.DataFrame({"at": moments, "late": moments.hour == 18})


@cache
def model_in(zone, plain=False):
    return deciban.train(evenings(zone), plain=plain)


def as_offset(moment):
    return dt.datetime.fromisoformat(moment.isoformat())


def ways_in(moment, folder):
    """One moment, and a neighbour from elsewhere where the way allows one."""
    text, other = moment.isoformat(), dt.datetime(2024, 1, 5, 3, tzinfo=ZoneInfo("Asia/Kolkata"))
    table, elsewhere = pa.table({"at": [moment]}), pa.table({"at": [other]})
    (folder / "short.csv").write_text(f"at\n{text}\n{other.isoformat()}\n")
    for name, form in (("long", text), ("packed", moment.strftime("%Y-%m-%d %H:%M:%S%z"))):
        (folder / f"{name}.csv").write_text("at\n" + f"{form}\n" * 5100 + '""\n')
    (folder / "t.jsonl").write_text(json.dumps({"at": text}))
    pattern = "yyyy-MM-dd'T'HH:mm:ss" + "XXX" * bool(moment.tzinfo)
    (folder / "t.arff").write_text(f'@relation r\n@attribute at date "{pattern}"\n@data\n{text}\n')
    pq.write_table(table, folder / "t.parquet")
    pq.write_table(elsewhere, folder / "u.parquet")
    ways = {path.name: path for path in folder.iterdir() if path.stem != "u"}
    return ways | {
        "two files": [folder / "t.parquet", folder / "u.parquet"],
        "read": deciban.read(folder / "short.csv"),
        "pandas": table.to_pandas(),
        "objects": pd.DataFrame({"at": pd.Series([moment, other], dtype=object)}),
        "objects, second": pd.DataFrame({"at": pd.Series([other, moment], dtype=object)})[::-1],
        "strings": pd.DataFrame({"at": [text] * 5100}),
        "dicts": [{"at": moment}, {"at": other}, {"at": EVENING}],
        "tables": [table, elsewhere],
        "stream": iter([table, elsewhere]),
        **({"Polars": pl.from_arrow(table)} if moment.tzinfo in (None, TOKYO, NEW_YORK) else {}),
    }


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("zone", "moment"),
    [
        (None, EVENING.replace(tzinfo=TOKYO)),
        (None, as_offset(EVENING.replace(tzinfo=NEW_YORK))),
        ("-05:00", as_offset(EVENING.replace(tzinfo=NEW_YORK))),
        ("Asia/Tokyo", EVENING),
        ("Asia/Tokyo", EVENING.replace(tzinfo=TOKYO).astimezone(NEW_YORK)),
        ("America/New_York", EVENING.replace(tzinfo=NEW_YORK).astimezone(dt.UTC)),
        ("UTC", EVENING.replace(tzinfo=dt.UTC).astimezone(TOKYO)),
    ],
)
def test_every_way_in_reads_the_same_clock(zone, moment, plain, tmp_path):
    model = model_in(zone, plain)
    wanted = model_in(zone, plain).predict_one({"at": EVENING})[True]
    assert plain or wanted > 0.99
    for name, source in ways_in(moment, tmp_path).items():
        assert model.predict_proba(source)[0, 1] == pytest.approx(wanted, abs=1e-13), name
    for cell in (moment, moment.isoformat(), pd.Timestamp(moment)):
        assert model.predict_one({"at": cell})[True] == pytest.approx(wanted, abs=1e-13)
        reason = model.explain({"at": cell}, top=1)["value"][-1].as_py()
        assert reason == ("2024-07-03 18:00:00" if plain else "18")
    with TestClient(app(model), base_url="http://localhost") as client:
        (served,) = client.post("/predict", json=[{"at": moment.isoformat()}]).json()
    assert [*served["probabilities"].values()][1] == pytest.approx(wanted, abs=1e-13)


@pytest.mark.parametrize("way", ["csv", "jsonl", "xlsx", "strings", "objects", "frame"])
def test_summer_time_in_training(way, tmp_path):
    frame, path = evenings("America/New_York"), tmp_path / f"t.{way}"
    spelt = frame.assign(at=[moment.isoformat() for moment in frame["at"]])
    if way == "csv":
        frame.to_csv(path, index=False)
    elif way == "jsonl":
        spelt.to_json(path, orient="records", lines=True)
    elif way == "xlsx":
        pl.from_pandas(spelt).write_excel(path)
    objects = {"at": list(map(as_offset, frame["at"])), "late": frame["late"]}
    source = {"strings": spelt, "objects": objects, "frame": frame}.get(way, path)
    model = deciban.train(source, time="at")
    for cell in ("2025-07-03T18:00:00-04:00", "2025-01-03T18:00:00-05:00", "2025-07-03 18:00"):
        assert model.predict_one({"at": cell})[True] > 0.99
    assert model.predict_one({"at": "2025-07-03T17:00:00-04:00"})[True] < 0.01


def test_periods_and_unix_times_are_on_the_columns_clock():
    periods = deciban.evaluate(evenings("Asia/Tokyo", 600), time="at", folds=2).periods
    assert periods[-1]["end"] == "2024-02-06 04:33:00"
    unix = int(EVENING.replace(tzinfo=TOKYO).timestamp())
    assert model_in("Asia/Tokyo").predict_one({"at": unix})[True] > 0.99
    assert model_in("Asia/Tokyo").predict_proba({"at": [unix]})[0, 1] > 0.99


@pytest.mark.parametrize("zone", [None, TOKYO])
def test_moments_as_categories(zone):
    moments = [dt.datetime(2024, 7, 3, hour, tzinfo=zone) for hour in (0, 9, 18)]
    rows = {"at": moments * 5, "y": list("abc") * 5}
    model = deciban.train(rows, plain=True, families={"at": "categorical"})
    cells = [
        EVENING,
        "2024-07-03 18:00",
        "2024-07-03T18:00:00+09:00",
        EVENING.replace(tzinfo=TOKYO),
    ]
    cells += ["2024-07-03T09:00:00Z"] if zone else []
    assert model.predict({"at": cells}).tolist() == ["c"] * len(cells)
    assert [model.predict([{"at": cell}])[0] for cell in cells] == ["c"] * len(cells)


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "-03:30"])
def test_offsets_agree_with_pythons(zone):
    seconds = np.append(np.arange(1709e6, 1732e6, 1800), [-2e9, 2e11]).astype(np.int64)
    rules, start = clocks.time_zone(zone), dt.datetime(1970, 1, 1)
    clock = [start + dt.timedelta(seconds=int(each)) for each in seconds]
    zoned = [each.replace(tzinfo=dt.UTC).astimezone(rules) for each in clock]
    assert list(clocks.offsets(zone, seconds)) == [x.utcoffset().total_seconds() for x in zoned]
    local = [each.replace(tzinfo=rules).utcoffset().total_seconds() for each in clock]
    assert list(clocks.offsets(zone, seconds, are_local=True)) == local


def test_a_stored_offset_shifts_only_the_raw_date():
    features = [
        {"type": "calendar", "column": "at", "part": "hour", "zone": "-05:00"},
        {"type": "number", "column": "at"},
    ]
    terms = [{"family": "kernel", "features": features}]
    plan = {"columns": [{"name": "at", "type": "date"}], "terms": terms}
    migrations.from_format_2(plan | {"target": {"name": "y", "type": "category"}}, [], {})
    assert [feature.get("zone") for feature in features] == [None, "-05:00"]


MONTHS = pd.period_range("2021-01", periods=40, freq="M")


@pytest.mark.parametrize(
    "spell",
    [
        *(lambda m, form=form: m.strftime(form) for form in ("%m.%Y", "%Y-%m", "%b %Y", "%YM%m")),
        lambda month: f"{month.month}/{month.year}",
        lambda month: f"{month.month}.{month.year}",
        lambda month: month,
    ],
)
@pytest.mark.parametrize("way", ["csv", "frame", "pandas from csv", "parquet", "dicts"])
def test_months_are_in_order_of_time(spell, way, tmp_path):
    cells = list(map(spell, MONTHS)) * 6
    frame = pd.DataFrame(
        {"month": cells, "x": np.arange(240) % 7, "new": list(MONTHS.year > 2022) * 6}
    )
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    source = {
        "csv": path,
        "frame": frame,
        "pandas from csv": pd.read_csv(path),
        "parquet": tmp_path / "t.parquet",
        "dicts": frame.to_dict("records"),
    }[way]
    periods = deciban.evaluate(source, time="month", folds=3, plain=True).periods
    assert [period["start"] for period in periods] == ["2021-11-01", "2022-09-01", "2023-07-01"]
    model = deciban.train(source, plain=True)
    later = spell(pd.Period("2024-06"))
    assert model.predict_one({"month": later, "x": 1})[True] > 0.99
    assert model.predict_proba([{"month": later, "x": 1}] * 2)[0, 1] > 0.99


@pytest.mark.parametrize("frequency", ["M", "Q", "Q-MAR", "Y", "D", "W", "W-WED", "h", "min"])
def test_periods_in_arrow_are_spelt_as_in_pandas(frequency, tmp_path):
    cells = pd.period_range("1969-11-03", periods=9, freq=frequency)
    pd.DataFrame({"x": cells}).to_parquet(tmp_path / "t.parquet")
    assert deciban.read(tmp_path / "t.parquet")["x"].to_pylist() == list(map(str, cells))


def cells_read(folder, cells, **options):
    with (folder / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["x", "y"], *([cell, "a"] for cell in cells)])
    return deciban.read(folder / "t.csv", header=True, **options)["x"].to_pylist()


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["2024Q2", "2023-Q4", "Q1 2022"], ["2024-04-01", "2023-10-01", "2022-01-01"]),
        (["2024-W05", "2024-01-08/2024-01-14"], ["2024-01-29", "2024-01-08"]),
        (["2024年3月", "September 2023"], ["2024-03-01", "2023-09-01"]),
        (["1/31/55", "2/1/24"], ["1955-01-31", "2024-02-01"]),
        (["31/01/24", "15/02/24"], ["2024-01-31", "2024-02-15"]),
        (["15-01-99", "16-01-24"], ["1999-01-15", "2024-01-16"]),
    ],
)
def test_periods_and_short_years(cells, days, tmp_path):
    assert cells_read(tmp_path, cells) == list(map(dt.datetime.fromisoformat, days))


def test_a_stray_does_not_make_months_numbers(tmp_path):
    with pytest.raises(DecibanError, match=r"'13\.2024' is not a date"):
        cells_read(tmp_path, ["11.2023", "12.2023", "01.2024", "13.2024"])


def test_a_pattern_has_the_same_century(tmp_path):
    assert cells_read(tmp_path, ["55-01-15"], date_format="%y-%m-%d") == [dt.datetime(1955, 1, 15)]


@pytest.mark.parametrize(
    "cells", [["10.2024", "3.1416"], ["1.2015", "1.1987"], ["2011-12", "2012-13"], ["2010.05"]]
)
def test_what_only_looks_like_a_month(cells, tmp_path):
    assert [str(cell) for cell in cells_read(tmp_path, cells)] == cells


@pytest.mark.parametrize("mark", "-/.")
def test_a_short_year_that_may_come_first_is_asked_about(mark, tmp_path):
    cells = [mark.join(["24", "01", str(day)]) for day in (15, 16, 17)]
    with pytest.raises(DecibanError, match=f"--date-format %y{mark}%m{mark}%d"):
        cells_read(tmp_path, cells)
    assert cells_read(tmp_path, cells, date_format=f"%y{mark}%m{mark}%d")[0].year == 2024
    with pytest.raises(DecibanError, match="year first or last"):
        deciban.train({"x": cells, "y": list("aba")})


@pytest.mark.parametrize("cell", ["24-01-15", "24/01/15"])
def test_nor_is_it_guessed_at_scoring(cell):
    with pytest.raises(DecibanError, match=cell):
        model_in(None).predict_one({"at": cell})
    with pytest.raises(DecibanError, match=cell):
        model_in(None).predict([{"at": cell}] * 2)
