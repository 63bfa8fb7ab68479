import csv
import io
import json
from pathlib import Path

import pytest

import deciban

DAY = "--set outlook=sunny --set temperature=cool --set humidity=high --set wind=strong"


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.out)))


def test_pipe_gets_csv_at_full_precision(cli):
    rows = rows_of(cli("predict tennis.model play-tennis.csv --keep wind"))
    assert list(rows[0]) == ["wind", "prediction", "given", "p_no", "p_yes"]
    expected = deciban.load("tennis.model").predict_proba("play-tennis.csv")
    assert [float(row["p_no"]) for row in rows] == expected[:, 0].tolist()


def test_standard_input_is_the_default(cli, refused):
    piped = cli("predict tennis.model", stdin=Path("play-tennis.csv").read_bytes())
    assert piped.raw == cli("predict tennis.model play-tennis.csv").raw
    assert "--set" in refused("predict tennis.model", terminal=True)


def test_terminal_gets_a_table(cli):
    result = cli(f"predict tennis.model {DAY} --reasons 2", terminal=True)
    assert result.lines == [
        "row prediction p_no p_yes reasons (decibans)",
        "1 no 0.7201 0.2799 +3.0 outlook = sunny",
        "+2.9 humidity = high",
    ]


def test_terminal_says_what_it_leaves_out(cli):
    Path("d.csv").write_text(
        "x,y\n" + "".join(f"v{at % 9},c{at % 9}\n" for at in range(150)), encoding="utf-8"
    )
    cli("train d.csv --plain -o m")
    result = cli("predict m d.csv", terminal=True)
    assert result.lines[0] == "row prediction given likeliest"
    assert result.lines[-1].startswith("These are the first 100 rows")


def test_too_wide_a_table_is_turned_on_its_side(cli):
    keep = "--keep message --keep channel --keep plan --keep months"
    cli("train tickets.csv --plain -o m")
    result = cli(f"predict m new-tickets.csv {keep}", terminal=True)
    assert {"row 6", "message The refund has not reached my card", "months 15"} <= set(result.lines)


@pytest.mark.parametrize(
    ("flags", "label"),
    [
        ("", "no"),  # At 0.72.
        ("--prior no=0.1", "yes"),
        ("--cost yes:no=2.5", "no"),
        ("--cost yes:no=2.6", "yes"),
        ("--min-confidence 0.8", ""),
        ("--min-confidence yes=0.8", "no"),
        ("--min-confidence no=0.7 --min-confidence 0.8", "no"),
    ],
)
def test_decisions(cli, flags, label):
    assert rows_of(cli(f"predict tennis.model {DAY} {flags}"))[0]["prediction"] == label


def test_labels_may_hold_the_marks_that_split_flags(cli):
    deciban.train({"a=b": ["u", "v"], "y": ["<=5", "x:y"]}, plain=True).save("m")
    assert rows_of(cli("predict m --set a=b=u --prior <=5=0.5"))[0]["prediction"] == "<=5"
    assert rows_of(cli("predict m --set a=b=u --cost x:y:<=5=3"))[0]["prediction"] == "x:y"


def test_top_and_reasons_for_the_positive_class(cli):
    (row,) = rows_of(cli(f"predict tennis.model {DAY} --top 1 --reasons 1 --positive yes"))
    assert (row["class_1"], row["reason_1"]) == ("no", "temperature = cool")


def test_slip_in_a_typed_value_is_pointed_out(cli):
    assert "no 'suny' in 'outlook'" in cli("predict tennis.model --set outlook=suny").err
    assert "Training had no" not in cli("predict tennis.model --set Outlook=Sunny --set wind=").err


def test_typed_numbers_and_text_together(cli):
    cli("train tickets.csv --plain -o m")
    (row,) = rows_of(cli("predict m --set months=2.5 --text", "my card"))
    with pytest.warns(deciban.DecibanWarning):
        expected = deciban.load("m").predict_one({"months": 2.5, "message": "my card"})
    assert float(row["p_billing"]) == pytest.approx(expected["billing"])


def test_lines_of_a_text_file_fill_the_one_text_column(cli):
    cli("train tickets.csv --plain -o m")
    Path("new.txt").write_text("refund the invoice\nthe app crashes\n", encoding="utf-8")
    labels = [row["prediction"] for row in rows_of(cli("predict m new.txt"))]
    assert labels == ["billing", "technical"]


def test_formulas_stay_text_in_files_unless_raw(cli):
    Path("d.csv").write_text("wind,memo\nweak,=1+1\n", encoding="utf-8")
    line = "predict tennis.model d.csv --keep memo"
    cli(f"{line} -o safe.csv")
    cli(f"{line} -o raw.csv --raw")
    assert "\n'=1+1," in Path("safe.csv").read_text(encoding="utf-8")
    assert Path("raw.csv").read_bytes() == cli(line).raw


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing.model play-tennis.csv", "Cannot read the model"),
        ("tennis.model tickets.csv", "none of the model's columns"),
        ("tennis.model play-tennis.csv --set wind=weak", "not both"),
        ("tennis.model --set wnd=weak", "Did you mean 'wind'?"),
        ("tennis.model --set wind", "COLUMN=VALUE"),
        ("tennis.model --set wind=weak --set WIND=strong", "twice"),
        ("tennis.model --text hello", "one text column"),
        ("tennis.model play-tennis.csv --top 0", "at least 1"),
        ("tennis.model play-tennis.csv --positive yes", "--reasons"),
        ("tennis.model play-tennis.csv --cost yes=2", "TRUE:PREDICTED=COST"),
        ("tennis.model play-tennis.csv --cost yes:maybe=2", "no class 'maybe'"),
        ("tennis.model play-tennis.csv --min-confidence 90", "from 0 to 1"),
        ("tennis.model play-tennis.csv --min-confidence high", "a probability"),
        ("tennis.model play-tennis.csv -o play-tennis.csv", "also an input"),
        ("nothing.model play-tennis.csv -o out.doc", "which format"),
    ],
)
def test_refusal_leaves_the_old_output(refused, arguments, message):
    Path("out.csv").write_text("old", encoding="utf-8")
    assert message in refused(f"predict {arguments}" + " -o out.csv" * (" -o " not in arguments))
    assert Path("out.csv").read_text(encoding="utf-8") == "old"


def test_the_file_of_a_document_or_message_can_be_kept(cli, spam_model):
    said = cli("predict spam.model mail/new.eml mail/ham.mbox --keep file --json").out.splitlines()
    assert [json.loads(line)["file"] for line in said[:2]] == [
        "mail/new.eml",
        "mail/ham.mbox, message 1",
    ]
    model = deciban.train("news", plain=True)
    assert [column["name"] for column in model.summary()["columns"]] == ["text"]
    for row in model.predict_batches("news", keep=["file"]).read_all().to_pylist():
        assert Path(row["file"]).parent.name == row["given"]
