"""A model remembers how its training files were written, and every row gets its answer."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deciban
from deciban import DecibanError, DecibanWarning


def saved(name, text):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.out)))


def shares(result, name):
    return [float(row[f"p_{name}"]) for row in rows_of(result)]


@pytest.fixture
def amounts(cli):
    lines = [f"{n}.{n}00,50;big\n{n},{n}0;small\n" for n in range(5, 10)]
    cli("train --plain -o m", saved("amounts.csv", "amount;y\n" + "".join(lines)))
    return deciban.load("m")


def test_the_decimal_mark_is_remembered(cli, amounts):
    wanted = amounts.predict_one({"amount": 7500})["big"]
    assert wanted > 0.99 > amounts.predict_one({"amount": 7.5})["big"]
    assert shares(cli("predict m", saved("new.tsv", "id\tamount\n1\t7.500\n")), "big") == [wanted]
    assert shares(cli("predict m --set amount=7.500"), "big") == [wanted]
    assert shares(cli("predict m", stdin=b'{"amount": "7.500"}\n'), "big") == [wanted]
    assert amounts.predict_one({"amount": "7.500"})["big"] == wanted
    assert amounts.predict_proba({"amount": ["7.500"]})[0, 0] == wanted


@pytest.mark.parametrize("how", ["--set amount=7.500", "other.csv"])
def test_an_option_wins_over_the_models_mark(cli, amounts, how):
    saved("other.csv", "amount,fee\n7.500,a\n7.5,b\n")
    wanted = amounts.predict_one({"amount": 7.5})["big"]
    assert shares(cli(f"predict m --decimal . {how}"), "big")[0] == wanted


def test_a_file_may_have_another_mark_where_that_changes_no_reading(cli, amounts):
    result = cli("predict m", saved("other.csv", "amount,fee\n7500.5,a\n7.5,b\n"))
    assert shares(result, "big") == amounts.predict_proba({"amount": [7500.5, 7.5]})[:, 0].tolist()


def test_a_number_beside_strings_is_not_read_by_their_mark(amounts):
    cells = [7.125, "7.125"]
    wanted = amounts.predict_proba({"amount": [7.125, 7125]})
    assert (amounts.predict_proba({"amount": cells}) == wanted).all()
    lines = "".join(json.dumps({"amount": cell}) + "\n" for cell in cells)
    assert (amounts.predict_proba(saved("mixed.jsonl", lines)) == wanted).all()


@pytest.mark.parametrize(
    ("pattern", "flags"), [("%d/%m/%Y", ""), ("%m/%d/%Y", ""), ("%y%m%d", "--date-format %y%m%d")]
)
def test_the_order_of_dates_is_remembered(cli, pattern, flags):
    days = pd.date_range("2024-01-01", "2024-12-31", freq="5D")
    lines = [f"{day:{pattern}},{'late' if day.month > 6 else 'early'}\n" for day in days]
    cli(f"train --plain -o m {flags}", saved("days.csv", "day,y\n" + "".join(lines)))
    model, typed = deciban.load("m"), f"{pd.Timestamp('2024-02-11'):{pattern}}"
    wanted = model.predict_one({"day": "2024-02-11"})["late"]
    assert model.predict_one({"day": typed})["late"] == wanted < 0.1
    assert shares(cli("predict m", saved("new.csv", f"day\n{typed}\n")), "late") == [wanted]


@pytest.mark.parametrize("cells", [("1", "9"), ("low", "high")])
@pytest.mark.parametrize("count", [1, 40])
def test_a_file_without_a_header_is_lined_up(cli, refused, cells, count):
    rows = [("ab"[n % 2], cells[n % 2], cells[1 - n % 2]) for n in range(40)]
    lines = [",".join(row) + "\n" for row in rows]
    cli("train --plain --no-header -t column_1 -o m", saved("all.csv", "".join(lines)))
    for start in (0, 2):
        result = cli("predict m", saved("new.csv", "".join(line[start:] for line in lines[:count])))
        assert [row["prediction"] for row in rows_of(result)] == [row[0] for row in rows[:count]]
    assert rows_of(cli("predict m", saved("new.csv", f"b,{cells[1]},\n")))[0]["prediction"] == "b"
    assert "training had 3" in refused("predict m", saved("new.csv", "1,2,3,4,5\n"))


def test_a_header_that_training_lacked_is_refused_with_advice_that_works(cli, refused):
    cli("train --plain -t column_1 -o m", saved("all.csv", "a,1,9\nb,9,1\na,2,8\nb,8,2\n"))
    assert "--skip-rows 1 --no-header" in refused("predict m", saved("new.csv", "x,z\n9,1\n"))
    assert rows_of(cli("predict m new.csv --skip-rows 1 --no-header"))[0]["prediction"] == "b"


def test_a_file_that_lacks_the_header_of_training_is_taken_in_its_order(cli):
    result = cli("predict tennis.model --no-header", saved("new.csv", "sunny,cool,high,strong\n"))
    assert shares(result, "no") == pytest.approx([0.7201], abs=1e-4) and "order" in result.err


@pytest.mark.parametrize("name", ["one.txt", "51060"])
def test_a_file_stays_a_document(cli, name):
    cli("train news --plain -o m")
    text, before = "The team won, at last.\n\nWhat a final!\n", deciban.load("m").summary()["rows"]
    wanted = deciban.load("m").predict_one({"text": text})["sport"]
    assert shares(cli("predict m", saved(name, text)), "sport") == [wanted]
    assert shares(cli("predict m", stdin=text.encode()), "sport") == [wanted]
    assert len(deciban.load("m").predict(name)) == 1
    assert len(rows_of(cli(f"predict m {name} --format txt"))) == 3
    cli(f"learn m --class sport={name}")
    assert deciban.load("m").summary()["rows"] == before + 1


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
def test_declared_gaps_are_remembered(cli, name):
    table = pd.DataFrame({"n": [1, 2, -999, 8, 9], "c": list("uuxxv"), "y": list("aaabb")})
    table.to_csv("t.csv", index=False), table.to_parquet("t.parquet")
    table.to_json("t.jsonl", orient="records", lines=True)
    cli(f"train {name} --plain --missing -999 --missing x -o m")
    clean = deciban.train(table.replace({-999: np.nan, "x": None}), plain=True)
    model, wanted = deciban.load("m"), clean.predict_proba(table.replace({-999: None, "x": None}))
    assert model.predict_proba(name) == pytest.approx(wanted)
    assert model.predict_proba(table.astype({"n": float})) == pytest.approx(wanted)
    for gap in (-999, -999.0, "-999", "-999.0"):
        assert model.predict_one({"n": gap, "c": "x"})["a"] == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("new.txt", "good\n\nbad\n"),
        ("new.csv", "review\ngood\n\nbad\n"),
        ("new.csv", 'review\r\ngood\r\n""\r\nbad\r\n'),
        ("new.csv", "id,review\n1,good\n,\n3,bad\n,\n"),
    ],
)
def test_an_empty_row_gets_its_answer(cli, name, text):
    table = {"review": ["good", "bad"], "y": ["a", "b"]}
    deciban.train(table, plain=True, families={"review": "multinomial"}).save("m")
    assert shares(cli("predict m", saved(name, text)), "a") == pytest.approx([2 / 3, 0.5, 1 / 3])
    assert len(deciban.load("m").predict(deciban.scan(name))) == 3
    assert (
        shares(cli("predict m", saved("new.csv", 'review\n""\ngood\n""\n')), "a")[::2] == [0.5] * 2
    )


@pytest.mark.parametrize("files", ["new.csv", "new.csv new.csv", "new.jsonl"])
def test_kept_cells_are_as_they_were_written(cli, files):
    cli("train --plain -o m", saved("t.csv", "n,c,d,y\n1,u,2024-01-01,a\n2,v,2024-02-01,b\n"))
    rows = [("1.50", "?", "31 Jan 2024", "007"), ("?", "U ", "n/a", "?")]
    saved("new.csv", "n,c,d,id\n" + "".join(",".join(row) + "\n" for row in rows))
    names = ["n", "c", "d", "id"]
    saved(
        "new.jsonl", "".join(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows)
    )
    result = cli(f"predict m {files} --keep n --keep c --keep d --keep id")
    assert [tuple(row.values())[:4] for row in rows_of(result)] == rows * len(files.split())
    assert shares(result, "a") == shares(cli(f"predict m {files}"), "a")


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 1, 0], [1, 2, 0]])
@pytest.mark.parametrize("first", [1, 2, 3])
def test_versions_stay_apart(order, first):
    values = np.array(["1.1", "1.10", "1.2"])[order].tolist()
    parts = [
        saved(f"{at}.csv", "x,y\n" + "".join(f"{value},{value}\n" for value in part))
        for at, part in enumerate((values[:first], values[first:]))
    ]
    families = dict.fromkeys("xy", "categorical")
    model = deciban.train(deciban.scan(parts[0], header=True), plain=True, families=families)
    if first < 3:
        model.learn(parts[1])
    assert model.classes == sorted(values)
    assert model.predict({"x": values}).tolist() == values


def test_a_float_matches_the_one_way_in_which_training_wrote_it():
    table = {"x": ["0.10", "0.5"], "y": ["a", "b"]}
    model = deciban.train(table, plain=True)
    assert model.predict_one({"x": 0.1}) == model.predict_one({"x": "0.10"}) != {"a": 0.5, "b": 0.5}


def test_one_padded_number_does_not_make_codes(cli):
    cells = ["07", *map(str, range(10, 100))] + ["15"] * 3000
    result = cli("train --plain -o m", saved("t.csv", "x,y\n" + "".join(f"{c},a\n" for c in cells)))
    assert deciban.read("t.csv")["x"][0].as_py() == 7 and "'07'" in result.err


@pytest.mark.parametrize("how", ["file", "pipe", "frame"])
def test_a_column_that_starts_late_is_judged_by_its_own_values(cli, how):
    texts = [""] * 140_000 + [f"a long remark with the number {n}" for n in range(50)]
    table = pd.DataFrame({"remark": texts, "n": 1, "y": "a"})
    table.to_csv("t.csv", index=False)
    if how == "pipe":
        cli("train - --plain -o m", stdin=Path("t.csv").read_bytes())
    else:
        deciban.train("t.csv" if how == "file" else table, plain=True).save("m")
    summary = deciban.load("m").summary()
    assert (summary["columns"][0]["family"], summary["rows"]) == ("multinomial", len(texts))


@pytest.mark.parametrize("wrap", [dict, pd.DataFrame, lambda table: iter([table])])
def test_a_word_among_numbered_labels_is_a_class(wrap):
    table = {"x": list("uvw"), "y": [1, 2, "none"]}
    assert deciban.train(wrap(table), plain=True).classes == ["1", "2", "none"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["spam", "ham"], "Spam"),
        ([1, 2], "01"),
    ],
)
def test_an_old_class_in_a_new_spelling_is_refused(old, new):
    model = deciban.train({"x": ["u", "v"], "y": old}, plain=True)
    for rows in ({"x": "u", "y": new}, {"x": ["u"] * 2, "y": [new] * 2}):
        with pytest.raises(DecibanError, match="looks like the model's class"):
            model.learn(rows)
    assert model.summary()["rows"] == 2


def test_learning_without_the_weights_gets_a_note():
    model = deciban.train(
        {"x": ["u", "v"], "w": [2, 3], "y": ["a", "b"]}, row_weight="w", plain=True
    )
    for rows in ({"x": "u", "y": "a"}, {"x": ["u"] * 2, "y": ["a"] * 2}):
        with pytest.warns(DecibanWarning, match="lacks the weights, 'w'"):
            model.learn(rows)


def test_an_evaluation_that_can_say_nothing(cli, refused):
    one = saved("one.csv", "x,site\n" + "1,oslo\n2,oslo\n" * 10)
    assert "The target 'site' has only one class" in cli(f"evaluate {one} --plain").err
    other = saved("other.csv", "outlook,play\nsunny,2\nrain,3\n")
    for how in (f"{other} --model tennis.model", f"play-tennis.csv --plain --test {other}"):
        assert "No row has a class that the model knows" in refused(f"evaluate {how}")


@pytest.mark.parametrize("header", ["x,y\n", ""])
def test_lines_above_only_one_file_cost_the_other_no_row(cli, header):
    body = header + "1,a\n2,a\n8,b\n9,b\n"
    saved("train.csv", body), saved("test.csv", "exported today\n" + body)
    wanted = cli("evaluate train.csv --test train.csv --plain --json").json()
    result = cli("evaluate train.csv --test test.csv --skip-rows 1 --plain --json").json()
    assert (result["rows"], result["log_loss"]) == (4, wanted["log_loss"])
    assert deciban.read(["train.csv", "test.csv"], skip_rows=1).num_rows == 8


@pytest.mark.parametrize(
    ("name", "mark", "flags"),
    [
        ("t.csv", " ", ""),
        ("t.csv", ":", ""),
        ("t.txt", ",", ""),
        ("t.txt", "\t", ""),
        ("t.csv", ";", "--delimiter ,"),
    ],
)
def test_the_delimiter_that_a_refusal_names_works(cli, refused, name, mark, flags):
    saved(name, Path("play-tennis.csv").read_text(encoding="utf-8").replace(",", mark))
    for line in (
        f"train {name} --plain -o m",
        f"train {name} -t play -o m",
        f"predict tennis.model {name}",
    ):
        advice = refused(f"{line} {flags}").rpartition("--delimiter ")[2]
        cli(line, "--delimiter", advice.removesuffix(".").strip("'"))


def test_the_other_advice_of_refusals_works(cli, refused):
    saved("t.csv", "x,y\n" + "".join(f"{n / 2},a\n" for n in range(30)) + "unknown,b\n")
    assert "--missing 'unknown'" in refused("train t.csv --plain -o m")
    cli("train t.csv --plain -o m --missing unknown")
    saved("t.csv", 'x,y\n"5 inch,a\n"big" one,b\n')
    assert "--quote none" in refused("train t.csv --plain -o m")
    cli("train t.csv --plain -o m --quote none")
    cli("train tickets.csv --plain -o m")
    assert "--format txt" in refused("predict m", stdin=b"hello there\nmy bill is wrong\n")
    assert (
        len(rows_of(cli("predict m --format txt", stdin=b"hello there\nmy bill is wrong\n"))) == 2
    )
    saved("t.csv", "v1,v2,,\nham,hello there,,\nspam,win,a,prize\n" + "ham,good day,,\n" * 9)
    assert "'column_4', is taken for the target" in refused("train t.csv --plain -o m")
    cli("train t.csv --plain -o m -t v1")


def old_model(name, saved_again):
    model = deciban.load(Path(__file__).parents[1] / f"promises/models/{name}.model")
    if saved_again:
        model.save("again.model")
    return deciban.load("again.model") if saved_again else model


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_of_format_1_reads_files_as_it_did(saved_again):
    model = old_model("1-plain", saved_again)
    name = model.summary()["columns"][0]["name"]
    kept = model.predict_batches(saved("t.csv", f"{name},id\n,'a b'\n"), keep=["id"]).read_all()
    assert kept["id"].to_pylist() == ["'a b'"]


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize(
    ("pattern", "text", "year"), [("yy", "68", 2068), ("yy", "69", 1969), ("HH", "10", 1900)]
)
def test_a_model_of_format_1_reads_years_as_it_did(saved_again, pattern, text, year):
    model = old_model("1-plain", saved_again)
    name = model.summary()["columns"][0]["name"]
    rows = f"@attribute {name} string\n@attribute day date {pattern}\n@data\n?,{text}\n"
    kept = model.predict_batches(saved("t.arff", rows), keep=["day"]).read_all()
    assert kept["day"][0].as_py().year == year


@pytest.mark.parametrize("name", ["new.tsv", "new"])
def test_commas_in_bare_texts_mean_nothing(cli, name):
    saved("t.tsv", "pos\twhat a great film this was\nneg\tan awful, boring waste of time\n" * 9)
    cli("train t.tsv -t column_1 --no-header --plain -o m")
    rows = rows_of(cli("predict m", saved(name, "great, film\nboring, awful\n")))
    assert [(row["prediction"], row.get("given")) for row in rows] == [("pos", None), ("neg", None)]


def test_a_column_that_the_model_does_not_read_shows_the_mark_too(cli, refused, amounts):
    assert "--decimal" in refused("predict m", saved("new.csv", "amount,fee\n7.125,0.5\n"))
    deciban.train({"amount": [7, 8, 7000, 8000], "y": list("aabb")}, plain=True).save("whole")
    result = cli("predict whole", saved("new.tsv", "amount\tfee\n7.125\t0,5\n"))
    assert rows_of(result)[0]["prediction"] == "b"


def test_dates_with_points_or_as_numbers(cli):
    saved("t.csv", "day,y\n" + "01/27/2024,jan\n01/20/2024,jan\n06/27/2024,jun\n06/20/2024,jun\n")
    cli("train t.csv --plain -o m")
    for how in ("--set day=06.01.2024", saved("new.csv", "day\n06.01.2024\n")):
        assert rows_of(cli(f"predict m {how}"))[0]["prediction"] == "jan"
    saved("t.csv", "day,y\n20240127,jan\n20240120,jan\n20240627,jun\n20240620,jun\n")
    model = deciban.train(deciban.scan("t.csv", date_format="%Y%m%d"), plain=True)
    assert model.predict(pd.read_csv("t.csv")).tolist() == ["jan", "jan", "jun", "jun"]
    assert model.predict_one({"day": 20240605})["jun"] > 0.99


def test_a_merged_model_has_the_gaps_of_both():
    saved("t.csv", "n,y\n1,a\n2,a\n8,b\n9,b\n")
    models = [
        deciban.train(deciban.scan("t.csv", missing=marks), plain=True) for marks in ((), "-9")
    ]
    assert deciban.merge(models).predict_one({"n": -9})["a"] == 0.5
