"""`predict` on a pipe that stays open."""

import csv
import json
import subprocess
import sys
import threading
from subprocess import PIPE

import numpy as np
import pytest
from made_up import mixed_table

import deciban


def started(line):
    command = [sys.executable, "-m", "deciban", "predict", *line.split()]
    return subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0)


def answer(process, line):
    process.stdin.write(line)
    (patience := threading.Timer(120, process.kill)).start()
    said = process.stdout.readline()
    patience.cancel()
    assert said
    return said


def piped(line, content, status=0):
    out, error = (process := started(line)).communicate(content)
    assert process.returncode == status, error
    return list(csv.DictReader(out.decode().splitlines())), error.decode()


def test_each_line_of_json_is_answered_before_the_next():
    model = deciban.load("tennis.model")
    with started("tennis.model - --json --keep id") as process:
        for row in ({"id": 1, "wind": "weak"}, {"id": "b", "wind": "weak", "Outlook": "sunny"}):
            said = json.loads(answer(process, json.dumps(row).encode() + b"\r\n"))
            assert (said["id"], said["p_no"]) == (row["id"], model.predict_one(row)["no"])
        process.stdin.close()
        assert process.wait() == 0 and b"lacks 'outlook', 'temperature'" in process.stderr.read()


@pytest.mark.parametrize("flags", ["", "--format txt", "--format txt --encoding cp1252"])
def test_each_line_of_text_is_answered_an_empty_one_too(flags):
    (model := deciban.train(deciban.read("news").to_pydict(), plain=True)).save("news.model")
    with started(f"news.model - --top 1 --json {flags}") as process:
        for text in ("The team won, at the café", "", "text"):
            said = json.loads(
                answer(process, f"{text}\n".encode("cp1252" if "cp" in flags else "utf-8"))
            )
            assert said["probability_1"] == pytest.approx(
                max(model.predict_one({"text": text}).values())
            )


def test_a_piped_table_of_texts_is_still_a_table():
    deciban.train("news", plain=True).save("news.model")
    rows, _ = piped("news.model --keep id", b'id,Text\n7,"two\nlines"\n')
    assert [row["id"] for row in rows] == ["7"]
    assert "none of the model's" in piped("news.model", b"review,stars\nfine,3\n", status=2)[1]
    with started("news.model") as process:
        process.stdin.write(b"id,")
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(2)
        assert process.communicate(b"text\n1,fine\n")[0].count(b"\n") == 2


def test_a_long_pipe_gives_what_its_file_does():
    (model := deciban.train(mixed_table(500))).save("mixed.model")
    lines = [json.dumps(row, default=str) for row in mixed_table(5000, 1).to_pylist()]
    content = "\ufeff" + "\n\n".join(lines)
    with open("rows.jsonl", "w", encoding="utf-8") as file:  # noqa: PTH123
        file.write(content)
    rows, _ = piped("mixed.model", content.encode())
    shares = [[float(row[f"p_{name}"]) for name in model.classes] for row in rows]
    np.testing.assert_allclose(shares, model.predict_proba("rows.jsonl"), atol=1e-12)


@pytest.mark.parametrize(
    "bad", [b'{"months": "many"}', b'{"months": ', b"{} {}", b'{"plan": "\xff"}']
)
def test_the_lines_before_a_faulty_one_are_answered(bad):
    deciban.train("tickets.csv", plain=True).save("tickets.model")
    good = b'{"months": 3}\n'
    rows, error = piped("tickets.model -", good * 700 + b"\n" + bad + b"\n" + good, status=2)
    assert len(rows) == 700 and "standard input, line 702" in error


def test_a_stated_decimal_mark_is_obeyed():
    (model := deciban.train("tickets.csv", plain=True)).save("tickets.model")
    rows, _ = piped("tickets.model - --decimal ,", b'{"months": "1,500"}')
    assert float(rows[0]["p_billing"]) == pytest.approx(
        model.predict_one({"months": 1.5})["billing"]
    )
