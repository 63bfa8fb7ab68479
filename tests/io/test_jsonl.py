from datetime import datetime

import pytest

from deciban.errors import DecibanError


@pytest.fixture
def jsonl(read):
    return lambda content, **options: read(content, "table.jsonl", **options)


def test_types(jsonl):
    content = (
        '{"n": 1, "ok": true, "day": "2024-01-31", "tags": ["a"], "at": {"town": "Oslo"}}\n\n'
        '{"ok": null, "n": 2, "tags": [], "zip": "01", "mix": [1, "é"]}'
    )
    assert jsonl(content) == {
        "n": [1, 2],
        "ok": [True, None],
        "day": [datetime(2024, 1, 31), None],
        "tags": [["a"], []],
        "at.town": ["Oslo", None],
        "zip": [None, "01"],
        "mix": [None, '[1, "é"]'],
    }


def test_numbers_in_quotes_are_numbers_unless_asked_for_raw(jsonl):
    content = '{"n": "1.5"}\n{"n": 2}\n{"n": "n/a"}\n'
    assert jsonl(content) == {"n": [1.5, 2, None]}
    assert jsonl(content, kinds={"n": "raw"}) == {"n": ["1.5", "2", "n/a"]}


def test_a_key_and_a_fraction_many_blocks_down(jsonl, small_blocks):
    found = jsonl('{"n": 1, "m": null}\n' * 3000 + '{"n": 2.5, "m": 3, "late": "x"}\n')
    blank = [None] * 3000
    assert found == {"n": [1] * 3000 + [2.5], "m": [*blank, 3], "late": [*blank, "x"]}


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ('{"n": "lots"}', "line 3,001, column 'n': 'lots' is not a number"),
        ('{"n": 1', "line 3,001 is not a row of JSON Lines"),
        ('[{"n": 1}]', "holds an array"),
        ("7", "not an object"),
        ("null", "not an object"),
        ('{"n": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda text: text[:12],
)
def test_refusals(jsonl, small_blocks, last, message):
    with pytest.raises(DecibanError, match=message):
        jsonl('{"n": 1}\n' * 3000 + last)


def test_limit_on_keys(jsonl, monkeypatch):
    monkeypatch.setattr("deciban.limits.COLUMNS", 500)
    with pytest.raises(DecibanError, match="more columns than the limit of 500"):
        jsonl("".join(f'{{"key {n}": 1}}\n' for n in range(600)))
