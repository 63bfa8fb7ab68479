"""Dialects, headers and the rows that are not data."""

import csv
import gzip
import io
import random
import subprocess
import sys

import pytest
from shared_data import shared
from table_files import columns_of, read_with_notes, written

from deciban.errors import DecibanError
from deciban.io.dispatch import scan
from deciban.io.memory.frames import replayable
from deciban.io.source import IGNORE_CASE, RAW, UNTYPED

HEADER = "town,age,fee,paid\n"
BODY = "Oslo,30,1.5,no\nRiga,41,2.25,yes\nOslo,52,3,no\nRiga,63,4.5,yes\n"
CLEAN = HEADER + BODY
TABLE = {
    "town": ["Oslo", "Riga", "Oslo", "Riga"],
    "age": [30, 41, 52, 63],
    "fee": [1.5, 2.25, 3, 4.5],
    "paid": ["no", "yes", "no", "yes"],
}
UNREMARKABLE = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("yes\n", "yes\n\n"),
    "line of spaces": CLEAN.replace("no\n", "no\n    \n"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces after commas": CLEAN.replace(",", ",  "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("yes", '"yes"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "spaces in the header": HEADER.replace(",", " ,") + BODY,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas in the rows": HEADER + BODY.replace("\n", ",\n"),
    "trailing commas in some rows": CLEAN.replace("yes\n", "yes,,\n"),
    "trailing comma in the header": HEADER.replace("\n", ",\n") + BODY,
    "empty first column": "".join(f",{line}\n" for line in CLEAN.split()),
    "bare commas below": CLEAN + ",,,\n,,,\n",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}
NOTED = {
    "title": ("Members\n\n" + CLEAN, "'Members' above"),
    "padded title": ("Members,,,\n,,,\n" + CLEAN, "'Members' above"),
    "comments above": ("# a, b, c, d, e, f\n# g\n" + CLEAN, "'# g' above"),
    "details": ("Exported:,2024-01-31\nBy:,me\n\n" + CLEAN, "'Exported:', 'By:' above"),
    "group names": ("Who,,Money,\n" + CLEAN, "'Who' above"),
    "units": (HEADER + ",years,EUR,\n" + BODY, "line 2, which seems to hold units"),
    "totals": (CLEAN + "Total,186,11.25,\n", "line 6, 'Total 186 11.25', which seems to hold"),
    "totals without a name": (CLEAN + ",186,11.25,\n", "totals"),
    "totals and a source": (CLEAN + "Sum:,,11.25,\n\nSource: our books\n", "footnote"),
    "a comment between rows": (CLEAN.replace("3,no\n", "3,no\n# checked\n"), "comments"),
    "bare commas between rows": (CLEAN.replace("3,no\n", "3,no\n,,,\n"), "every cell is empty"),
    "two files joined": (CLEAN.replace("3,no\n", "3,no\n\ufeff" + HEADER), "repeat the header"),
    "markdown fence": (f"```csv\n{CLEAN}```\n", "above the table"),
}


@pytest.mark.parametrize("name", UNREMARKABLE)
def test_ways_of_saving_give_the_same_table(read, name):
    assert read(UNREMARKABLE[name]) == TABLE
    assert not read.notes


@pytest.mark.parametrize("name", NOTED)
def test_rows_that_are_not_data_are_left_out_with_a_note(read, name):
    content, note = NOTED[name]
    assert read(content) == TABLE
    assert note in read.notes


@pytest.mark.parametrize(
    "content",
    [
        "text,stars\nfine,4\ngood,5\ntotal rubbish,1\n",
        "grade,age,fee\ngood,1,2\npoor,3,4\naverage,5,7\n",
        "plan,age,fee,paid\nTotal,1,2,no\nbasic,3,4,yes\nTotal,5,7,\n",
        "town,age,paid\nOslo,1,no\nRiga,2,no\nBern,,\n",
        "town,age,paid\nOslo,1,no\nRiga,2,no\n?,?,?\n",
        "age,fee\nNA,NA\n1,2\n3,4\n",
        "subject,age,paid\nHi,,\nSo,,\nRe: lunch,,\n",
    ],
)
def test_rows_that_only_resemble_those_are_kept(read, content):
    assert {len(cells) for cells in read(content).values()} == {3}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        (HEADER, "a header but no rows"),
        (CLEAN + "Oslo,1\nRiga,1,2,no\n", "line 6 has 2 cells, but the table has 4"),
        (CLEAN + "Osl", "line 6 has 1 cell"),
        (CLEAN + "Oslo,1,2,5,no\n", "line 6 has 5 cells.*Quote"),
        ("a,b,c\nr1,1,2,x\nr1,3,4,y\n", "line 2 has 4 cells"),
        (CLEAN + '"Oslo,1,2,no\nRiga,1,2,no\n', "line 6: a quote opens a cell"),
        (CLEAN + '"Oslo,1,2,no\n"Riga",1,2,no\n', "line 6: a quote opens a cell"),
        (CLEAN + "Os\rlo,1,2,no\n", "line 6: a carriage return"),
        ("Who,Years,Money,Done\n" + CLEAN, "both look like headers.*--skip-rows 1"),
        ("Members\n" + BODY, "too short for a header.*--skip-rows"),
        ("Bern,7,8,maybe\n" + BODY * 2, "--header or --no-header"),
        ("0,1\n1,1\n0,0\n", "--header or --no-header"),
        (CLEAN.replace("Riga", "Rīga").encode("cp1257"), "line 3 is not UTF-8.*--encoding"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "Cannot read"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(DecibanError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("Who,Years,Money,Done\n" + CLEAN, {"skip_rows": 1}),
        (CLEAN.replace(",", "   "), {"delimiter": "space"}),
        (CLEAN.replace(",", ":"), {"delimiter": ":"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace(",", "\t"), {"name": "table.txt", "format": "tsv"}),
    ],
)
def test_options_settle_it(read, content, options):
    assert read(content, **options) == TABLE


@pytest.mark.parametrize(
    "options", [{"delimiter": "ab"}, {"decimal": ";"}, {"encoding": "rot13"}, {"format": "csvv"}]
)
def test_bad_options_are_refused(read, options):
    with pytest.raises(DecibanError, match=next(iter(options))):
        read(CLEAN, **options)


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        (BODY, ["column_1", "column_2", "column_3", "column_4"], 4),
        ("1.5,7\n2.5,8\n", ["column_1", "column_2"], 2),
        ("x,s,e\nx,y,p\nb,s,e\n", ["column_1", "column_2", "column_3"], 3),
        ("0,1,2,3\n.5,.1,.2,.7\n", ["0", "1", "2", "3"], 1),
        ("id,2023,2024\n1,5,6\n", ["id", "2023", "2024"], 1),
        ("text,spam\nsee you at noon,ham\nwin a prize now,spam\n", ["text", "spam"], 2),
        (",label\n0,a\n1,b\n", ["column_1", "label"], 2),
        ("#,label\n0,a\n1,b\n", ["#", "label"], 2),
        ('text\n"well, then"\nfine; go\n', ["text"], 2),
        ("name, first;age\nDoe, J;3\nRoe, K;4\n", ["name, first", "age"], 2),
        ("a\tb\nsay, 'x', now\t1\nor, 'y', then\t2\n", ["a", "b"], 2),
    ],
)
def test_headers(read, content, names, rows):
    found = read(content)
    assert (list(found), len(found[names[0]])) == (names, rows)
    assert ("looks like data" in read.notes) == (names[-1].startswith("column_"))


def test_header_option_overrules_the_guess(read):
    assert read("a,b\nc,d\n", header=False) == {"column_1": ["a", "c"], "column_2": ["b", "d"]}
    assert read("5,9\n1,2\n", header=True) == {"5": [1], "9": [2]}


def test_stray_quotes_between_tabs_are_characters(read):
    texts = ["plain words in a row here", '"open and never closed', 'mid "dle', 'ends with"']
    found = read("label\ttext\n" + "".join(f"ham\t{text}\n" for text in texts))
    assert found["text"] == texts


def test_sms_collection():
    found, _ = read_with_notes(shared("text/SMSSpamCollection"))
    lines = shared("text/SMSSpamCollection").read_text("utf-8").strip("\n").split("\n")
    assert list(found) == ["column_1", "column_2"]
    assert ["\t".join(row) for row in zip(*found.values(), strict=True)] == lines
    assert len(lines) == 5574


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("seed", range(3))
def test_what_the_csv_module_writes_comes_back(read, small_blocks, delimiter, seed):
    rng = random.Random(seed)
    parts = ["a", "é", '"', ",", ";", "\t", "\n", "\r\n", " b", "'"]
    texts = ["x" + "".join(rng.choices(parts, k=rng.randrange(8))) for _ in range(3000)]
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([("n", "text"), *enumerate(texts)])
    assert read(out.getvalue()) == {"n": list(range(3000)), "text": texts}


def test_errors_far_down_give_the_line_in_the_file(read, small_blocks):
    content = "n,text\n" + '1,"two\nlines"\n\n' * 3000
    with pytest.raises(DecibanError, match="line 9,002, column 'n': 'x'"):
        read(content + "x,y\n1,z\n")
    with pytest.raises(DecibanError, match="line 9,002 has 3 cells"):
        read(content + "1,y,z\n")


def test_a_late_value_in_a_column_without_a_name_is_not_lost(read):
    assert read("a,b,\n" + "1,x,\n" * 400 + "2,y,late\n")["column_3"] == [None] * 400 + ["late"]


def test_batches_can_be_abandoned_and_asked_for_again(tmp_path, small_blocks):
    source = scan(written(tmp_path, HEADER + BODY * 2000))
    assert next(source.batches()).num_rows < 8000
    batches = list(source.batches({"age": RAW}))
    assert len({batch.schema for batch in batches}) == 1
    assert columns_of(source, {"age": "raw"})["age"] == ["30", "41", "52", "63"] * 2000
    assert source.fraction_read == 1


def test_fields_say_that_the_format_has_no_types(tmp_path):
    path = written(tmp_path, CLEAN)
    assert set(next(scan(path).batches()).schema[0].metadata) >= {UNTYPED, IGNORE_CASE}
    assert IGNORE_CASE not in next(scan(path, keep_case=True).batches()).schema[0].metadata


def test_standard_input_is_read_once_unless_retained(monkeypatch, small_blocks):
    def piped():
        data = gzip.compress((HEADER + BODY * 2000).encode())
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"))
        return scan("-")

    source = piped()
    assert source.once
    assert columns_of(source)["age"] == TABLE["age"] * 2000
    with pytest.raises(DecibanError, match="twice"):
        columns_of(source)
    with replayable(piped()) as source:
        assert columns_of(source)["age"] == columns_of(source)["age"] == TABLE["age"] * 2000


def test_limits(read, monkeypatch):
    monkeypatch.setattr("deciban.limits.COLUMNS", 3)
    with pytest.raises(DecibanError, match="more columns than the limit of 3"):
        read(CLEAN)
    monkeypatch.setattr("deciban.limits.ROW_BYTES", 1 << 20)
    for start in ("a,b\n", "a,b\n" + "1,x\n" * 50_000):
        with pytest.raises(DecibanError, match="limit of 1 MiB"):
            read(start + "1," + "x" * (2 << 20))


def test_reading_loads_no_pandas(tmp_path):
    paths = [
        written(tmp_path, CLEAN),
        written(tmp_path, '{"a": "2024-01-31", "b": ["x"]}', "t.jsonl"),
        written(tmp_path, "@attribute a {x}\n@data\nx", "t.arff"),
    ]
    code = "import sys, deciban as s; *map(s.read, sys.argv[1:]),; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, *paths], text=True).split()
    assert "pyarrow" in loaded
    assert "pandas" not in loaded
