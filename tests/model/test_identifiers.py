"""Columns that only name their rows are left out, and columns of many useful values are not."""

import csv
import uuid

import numpy as np
import pytest

import deciban

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")

FIRST = ["Anna", "Bo", "Carl", "Dina", "Eva", "Finn", "Åse"]


def letters(row):
    return "".join(chr(97 + int(digit)) for digit in f"{row * 7919:06}")


KINDS = {
    "e-mail": lambda row: f"{letters(row)}@example.org",
    "named e-mail": lambda row: f"{FIRST[row % 7]} Berg <{letters(row)}@example.org>",
    "uuid": lambda row: str(uuid.UUID(int=row * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)),
    "phone": lambda row: f"+47 912 {row // 1000:02} {row % 1000:03}",
    "french phone": lambda row: f"06 12 {row // 10_000:02} {row // 100 % 100:02} {row % 100:02}",
    "american phone": lambda row: f"(415) 5{row // 10_000:02}-{row % 10_000:04}",
    "card": lambda row: f"4111 1111 {row // 10_000:04} {row % 10_000:04}",
    "iban": lambda row: f"GB29 NWBK 6016 13{row // 10_000:02} {row % 10_000:04} 19",
    "name": lambda row: f"{FIRST[row % 7]} B{letters(row)}",
    "listed name": lambda row: f"B{letters(row)}, Dr. {FIRST[row % 7]}",
    "chinese name": lambda row: (
        "王李张刘陈"[row % 5] + chr(0x4E00 + row // 200) + chr(0x5E00 + row % 200)
    ),
}


def table(cells):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=len(cells))
    return {"who": cells, "size": labels + random.normal(size=len(cells)), "y": labels.tolist()}


def left_out(data, **options):
    return list(deciban.train(data, "y", **{"plain": True} | options).summary()["left_out"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("rows", "placeholders", "twice"),
    [(20, 0, 0), (20, 0.4, 0), (20, 0, 2), (99, 0, 0), (600, 0.02, 0), (600, 0.4, 15)],
)
def test_people_are_left_out(kind, rows, placeholders, twice):
    cells = [KINDS[kind](row) for row in range(rows)]
    cells[:twice] = cells[rows - twice :]
    cells[twice : twice + int(placeholders * rows)] = ["none"] * int(placeholders * rows)
    assert left_out(table(cells)) == ["who"]


@pytest.mark.parametrize("kind", ["e-mail", "phone", "name"])
@pytest.mark.parametrize("rows", [50_000, 120_000])
def test_also_from_a_long_table_that_starts_with_its_placeholders(kind, rows):
    cells = ["none" if row < 0.4 * rows else KINDS[kind](row) for row in range(rows)]
    cells[-30_000:-29_900] = cells[-30_100:-30_000]
    assert left_out(table(cells)) == ["who"]


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(("rows", "placeholders"), [(99, 0), (600, 12)])
def test_no_address_is_in_the_model_or_its_exports(tmp_path, plain, rows, placeholders):
    data = table(["none"] * placeholders + list(map(KINDS["e-mail"], range(placeholders, rows))))
    with (tmp_path / "people.csv").open("w", newline="") as file:
        csv.writer(file).writerows([data, *zip(*data.values(), strict=True)])
    model = deciban.train(tmp_path / "people.csv", plain=plain)
    model.save(tmp_path / "m.model")
    model.export(tmp_path / "m.sql")
    model.export(tmp_path / "m.csv")
    assert not any(b"example.org" in path.read_bytes() for path in tmp_path.glob("m.*"))


@pytest.mark.parametrize(("first", "gone"), [(4_155_550_000, ["who"]), (1_700_000_000, [])])
def test_long_numbers_are_phone_numbers_unless_they_may_be_times(first, gone):
    assert left_out(table([first + row * 37 % 101 for row in range(30)])) == gone


def test_shorter_phone_numbers_go_by_their_column_name():
    data = table([91_550_000 + row * 37 % 101 for row in range(30)])
    assert left_out(data) == []
    assert left_out({"mobile": data.pop("who")} | data) == ["mobile"]


def test_a_named_family_keeps_them():
    assert (
        left_out(table(list(map(KINDS["name"], range(99)))), families={"who": "multinomial"}) == []
    )


@pytest.mark.parametrize(
    "cells",
    [
        list("abcdefghi"),
        [f"city{int(rank)}" for rank in np.random.default_rng(0).zipf(1.3, 600)],
        [f"user{row % 300}" for row in range(600)],
        ["ok"] * 500 + [f"error{row}" for row in range(100)],
        [f"my {letters(row)} broke" for row in range(600)],
    ],
    ids=["tiny", "long tail", "all twice", "mostly one value", "short texts"],
)
def test_sound_columns_stay(cells):
    assert left_out(table(cells)) == []


def test_names_whose_words_tell_the_class_stay():
    data = table([""] * 100)
    things = ["Hammer", "Saw", "Drill"], ["Shirt", "Sock", "Hat"]
    data["who"] = [f"B{letters(row)} {things[y][row % 3]}" for row, y in enumerate(data["y"])]
    assert left_out(data) == []


@pytest.mark.parametrize("kind", ["e-mail", "phone", "uuid", "name"])
@pytest.mark.parametrize(("people", "none", "twice"), [(180, 420, 0), (450, 0, 150)])
def test_however_many_are_placeholders_or_occur_twice(kind, people, none, twice):
    cells = list(map(KINDS[kind], range(people)))
    assert left_out(table(cells + cells[:twice] + ["none"] * none)) == ["who"]


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"chinese name"}))
@pytest.mark.parametrize(("rows", "none"), [(99, 0), (600, 12)])
def test_whatever_the_column_is_called(kind, rows, none):
    data = table(["none"] * none + list(map(KINDS[kind], range(none, rows))))
    assert left_out({"c": data.pop("who")} | data) == ["c"]


def by_class(name, cells):
    """Sorted by class, beside a column of noise."""
    noise = np.random.default_rng(0).normal(size=len(cells))
    return {name: cells, "noise": noise, "y": np.arange(len(cells)) * 2 // len(cells)}


@pytest.mark.parametrize("rows", [12, 60, 400])
@pytest.mark.parametrize("name", ["revenue", "account", "smartphone_price"])
def test_long_numbers_that_tell_the_class_stay(name, rows):
    assert left_out(by_class(name, 2_200_000_000 + np.arange(rows) ** 2 * 10_003)) == []


@pytest.mark.parametrize("name", ["phone_minutes", "headphones_sold", "credit_card", "mobile"])
def test_short_numbers_are_no_phone_numbers(name):
    cells = np.random.default_rng(0).choice(99_000, 400, replace=False) + 1000
    assert left_out(by_class(name, cells)) == []


def test_a_row_id_goes_though_the_rows_are_sorted_by_class():
    assert left_out(by_class("id", np.arange(400) * 7 + 5_000_000)) == ["id"]


def tokens(count, low, high):
    random = np.random.default_rng(0)
    drawn = (random.integers(low, high, count) + (high - low) * (row >= 200) for row in range(400))
    return [" ".join(map(str, numbers)) for numbers in drawn]


@pytest.mark.parametrize(
    "cells",
    [
        [f"{letters(row).title()} Wins Again" for row in range(24)],
        [f"هذا الفيلم كان {chr(0x630 + row % 10)}{chr(0x641 + row // 10)}" for row in range(60)],
        tokens(8, 1, 20),
        tokens(4, 100, 120),
        [*["web"] * 120, *(f"link{row}" for row in range(160)), *["shop"] * 120],
    ],
    ids=["title case", "no capitals", "short numbers", "like phone numbers", "two common values"],
)
def test_doubtful_texts_stay(cells):
    assert left_out(by_class("c", cells)) == []


def test_senders_who_write_often_stay():
    assert left_out(table([KINDS["e-mail"](row % 60) for row in range(600)])) == []
