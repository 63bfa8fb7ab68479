from pathlib import Path

import pyarrow as pa
import pytest
from made_up import orders, with_column
from pyarrow.csv import write_csv

import deciban


@pytest.fixture(autouse=True)
def files(folder, cli):
    write_csv(orders().drop_columns("weather"), "past.csv")
    write_csv(new := orders(2000, 1, range(120, 150)).drop_columns("weather"), "new.csv")
    write_csv(with_column(new, "size", pa.nulls(2000)), "broken.csv")
    write_csv(new.drop_columns("shop"), "narrow.csv")
    cli("train past.csv --time placed -o late.model")


def test_time_gives_the_model_of_the_library_and_reasons_name_the_hour(cli):
    expected = deciban.train("past.csv", time="placed").predict_proba("new.csv")
    assert deciban.load("late.model").predict_proba("new.csv") == pytest.approx(expected)
    assert "placed: hour = 18" in cli("predict late.model new.csv --reasons 1").out
    assert "placed: hour" in cli("show late.model").out


@pytest.mark.parametrize("line", ["train past.csv -o other.model", "evaluate past.csv --folds 2"])
def test_a_raw_date_is_told_of(cli, line):
    assert cli(line).err.count("--time") == 1


def test_evaluate_lists_the_periods(cli):
    line = "evaluate past.csv --time placed --folds 3"
    periods, shown = cli(f"{line} --json").json()["periods"], cli(f"{line} --report r.html").out
    assert len(periods) == 3
    for period in periods:
        assert period["start"] in shown and period["start"] in Path("r.html").read_text(
            encoding="utf-8"
        )


def test_drift_lists_the_worst_first_and_exits_1(cli):
    assert cli("drift late.model new.csv").lines[0] == "None of 3 columns drifted."
    lines = cli("drift late.model broken.csv", status=1).lines
    first = next(line for line in lines if line.startswith(("size", "shop", "placed")))
    assert first.startswith("size") and "100.0%" in first and first.endswith("drifted")
    columns = cli(
        "drift late.model - --json", stdin=Path("broken.csv").read_bytes(), status=1
    ).json()
    assert columns == deciban.load("late.model").drift("broken.csv").to_pylist()


@pytest.mark.parametrize("terminal", [False, True])
def test_predict_tells_of_a_broken_feed(cli, terminal):
    assert (
        "'size' is missing in 100%" in cli("predict late.model broken.csv", terminal=terminal).err
    )


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.jsonl"])
@pytest.mark.parametrize(("data", "column"), [("broken.csv", "'size'"), ("narrow.csv", "'shop'")])
def test_strict_writes_no_file_and_keeps_an_old_one(cli, refused, folder, data, column, output):
    before = set(folder.iterdir())
    assert column in refused(f"predict late.model {data} --strict -o {output}")
    assert set(folder.iterdir()) == before
    cli(f"predict late.model new.csv --strict -o {output}")
    written = Path(output).read_bytes()
    refused(f"predict late.model {data} --strict -o {output}")
    assert Path(output).read_bytes() == written
