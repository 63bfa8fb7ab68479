import csv
import gzip
import io
import json
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deciban.errors import DecibanError
from deciban.io.writers import check_output, write_batches

ENDINGS = ["csv", "tsv", "jsonl", "parquet", "xlsx", "csv.gz", "TSV.GZ", "jsonl.gz"]
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\rx", "  =1", "＝1", "-1\n=2", "-A1"]
HARMLESS = ["-1", "+1", "-0.5", "-1,5", "-1e-3", "-5%", "+", "-", "a=b", "é", " a", "'x"]
STRINGS = {
    "string": pa.array,
    "large": lambda cells: pa.array(cells, pa.large_string()),
    "view": lambda cells: pa.array(cells, pa.string_view()),
    "dictionary": lambda cells: pa.array(cells).dictionary_encode(),
    "views in a dictionary": lambda cells: pa.DictionaryArray.from_arrays(
        pa.array(range(len(cells)), pa.uint32()), pa.array(cells, pa.string_view())
    ),
    "slice": lambda cells: pa.array(["=before", *cells])[1:],
}


def rows_in(path):
    """The header and the rows, by readers other than ours."""
    name = path.name.lower()
    if name.endswith(".xlsx"):
        cells = list(openpyxl.load_workbook(path).active.iter_rows())
        assert not any(cell.data_type == "f" for row in cells for cell in row)
        return [[cell.value for cell in row] for row in cells]
    if name.endswith(".parquet"):
        table = pq.read_table(path)
        return [table.column_names, *(list(row.values()) for row in table.to_pylist())]
    text = (gzip.decompress if name.endswith(".gz") else bytes)(path.read_bytes()).decode()
    if ".jsonl" in name:
        rows = [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]
        return [list(rows[0]), *(list(row.values()) for row in rows)]
    return list(csv.reader(io.StringIO(text, ""), delimiter="\t" if ".tsv" in name else ","))


@pytest.fixture
def written(tmp_path):
    def write(columns, ending, **options):
        write_batches([pa.record_batch(columns)], tmp_path / f"out.{ending}", **options)
        return rows_in(tmp_path / f"out.{ending}")

    return write


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("kind", STRINGS)
def test_text_and_floats_come_back_exactly(tmp_path, kind, ending):
    words = ["plain", "-1", "a,b", 'say "hi"', "two\nlines", "a\tb", "日本", " x ", "<r>&</r>"]
    numbers = [0.1 + 0.2, 5e-324, 1.0, 1e300, *np.random.default_rng(0).random(5)]
    batch = pa.record_batch({"a, b": STRINGS[kind](words), "p": numbers})
    write_batches([batch[:2], batch[:0], batch[2:]], tmp_path / f"out.{ending}")
    header, *rows = rows_in(tmp_path / f"out.{ending}")
    assert header == ["a, b", "p"]
    assert [(word, float(p)) for word, p in rows] == list(zip(words, numbers, strict=True))


def test_standard_output_gets_untouched_csv(capsysbinary):
    write_batches([pa.record_batch({"=a": ["=1", None], "p": [0.25, 1e-20]})], None)
    assert capsysbinary.readouterr().out == b"=a,p\n=1,0.25\n,1e-20\n"


@pytest.mark.parametrize("ending", ["csv", "tsv", "csv.gz"])
@pytest.mark.parametrize("kind", STRINGS)
def test_formulas_stay_text(written, kind, ending):
    columns = {"=name": STRINGS[kind](FORMULAS + HARMLESS), "-1": [-2.5] * 22}
    guarded = ["'=name", *("'" + text for text in FORMULAS), *HARMLESS]
    assert [row[0] for row in written(columns, ending)] == guarded
    assert {row[1] for row in written(columns, ending)} == {"-1", "-2.5"}
    assert [row[0] for row in written(columns, ending, raw=True)] == ["=name", *FORMULAS, *HARMLESS]


@pytest.mark.parametrize("raw", [False, True])
def test_a_workbook_holds_formulas_as_text(written, raw):
    cells = ["=1+1", "{=A1}", "-1", "http://example.org", "<r><t>x</t></r>"]
    assert written({"=a": cells}, "xlsx", raw=raw) == [[text] for text in ["=a", *cells]]


def test_a_cell_with_a_semicolon_is_quoted(tmp_path):
    write_batches([pa.record_batch({"a": ["x;=1"], "b": [1]})], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8") == 'a,b\n"x;=1",1\n'


MOMENT = datetime(2024, 2, 29, 1, 2, 3)
ISO = "2024-02-29T01:02:03"


@pytest.mark.parametrize(
    ("value", "kind", "in_csv", "in_json", "in_sheet"),
    [
        (True, None, "true", True, True),
        (-7, None, "-7", -7, -7),
        (2**62 + 1, None, str(2**62 + 1), 2**62 + 1, str(2**62 + 1)),
        (float("nan"), None, "nan", None, None),
        (float("-inf"), None, "-inf", "-inf", "-inf"),
        (Decimal("-1.50"), None, "-1.50", "-1.50", -1.5),
        (MOMENT, pa.timestamp("s"), "2024-02-29 01:02:03", ISO, MOMENT),
        (MOMENT, pa.timestamp("ns"), "2024-02-29 01:02:03.000000000", ISO, MOMENT),
        (
            MOMENT.replace(tzinfo=UTC),
            pa.timestamp("s", "UTC"),
            ISO + "+00:00" if sys.platform == "win32" else "2024-02-29 01:02:03Z",
            ISO + "+00:00",
            ISO + "+00:00",
        ),
        (date(2024, 2, 29), None, "2024-02-29", "2024-02-29", datetime(2024, 2, 29)),
        (date(1850, 1, 2), None, "1850-01-02", "1850-01-02", "1850-01-02"),
        (["=a", "é"], None, '["=a","é"]', ["=a", "é"], '["=a","é"]'),
        ({"x": [1.5]}, None, '{"x":[1.5]}', {"x": [1.5]}, '{"x":[1.5]}'),
        (b"\xff\0", None, "ff00", "ff00", "ff00"),
        (None, None, "", None, None),
    ],
)
def test_other_types(written, value, kind, in_csv, in_json, in_sheet):
    columns = {"x": pa.array([value, None], kind), "row": [1, 2]}
    assert written(columns, "csv")[1:] == [[in_csv, "1"], ["", "2"]]
    assert written(columns, "jsonl")[1:] == [[in_json, 1], [None, 2]]
    assert written(columns, "xlsx")[1:] == [[in_sheet, 1], [None, 2]]


def test_an_empty_cell_in_a_lone_column_is_still_a_row(written):
    assert written({"a": ["x", None, ""]}, "csv") == [["a"], ["x"], [""], [""]]


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_no_rows_give_a_header(tmp_path, ending):
    schema = pa.schema({"a": pa.dictionary(pa.int32(), pa.string()), "b": pa.float64()})
    write_batches(pa.RecordBatchReader.from_batches(schema, []), tmp_path / f"out.{ending}")
    assert rows_in(tmp_path / f"out.{ending}") == [["a", "b"]]


def test_a_large_batch_is_written_in_pieces_and_in_order(tmp_path):
    batch = pa.record_batch({"a": np.arange(300_000), "b": np.zeros(300_000)})
    write_batches([batch], tmp_path / "o.parquet")
    assert pq.ParquetFile(tmp_path / "o.parquet").num_row_groups > 1
    write_batches([batch], tmp_path / "o.csv")
    assert (tmp_path / "o.csv").read_text("utf-8") == "a,b\n" + "".join(
        f"{n},0\n" for n in range(300_000)
    )


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_error_leaves_the_old_file(tmp_path, ending):
    batch, path = pa.record_batch({"a": [1]}), tmp_path / f"out.{ending}"

    def failing():
        yield batch
        raise DecibanError("Row 2 is bad.")

    path.write_bytes(b"old")
    with pytest.raises(DecibanError, match="Row 2"):
        write_batches(pa.RecordBatchReader.from_batches(batch.schema, failing()), path)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_what_a_sheet_cannot_hold_is_refused(written, tmp_path, monkeypatch):
    with pytest.raises(DecibanError, match="32,767 characters, and row 2 of column 'a'"):
        written({"a": ["x", "😀" * 16_384]}, "xlsx")
    with pytest.raises(DecibanError, match="16,384 columns"):
        written(dict.fromkeys(map(str, range(16_385)), pa.array([1])), "xlsx")
    monkeypatch.setattr("deciban.io.writers._SHEET_ROWS", 4)
    with pytest.raises(DecibanError, match=r"holds 3 rows.*\.parquet"):
        written({"a": [1, 2, 3, 4]}, "xlsx")
    assert not list(tmp_path.iterdir())
    assert written({"a": ["x" * 32_767] * 3}, "xlsx")[1:] == [["x" * 32_767]] * 3


def test_json_refuses_two_columns_of_one_name(tmp_path):
    with pytest.raises(DecibanError, match="2 columns named 'a'"):
        write_batches([pa.record_batch([[1], [2]], ["a", "a"])], tmp_path / "out.jsonl")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out.xls", "End it in"),
        ("out", "End it in"),
        ("out.xlsx.gz", "End it in"),
        ("absent/out.csv", "no folder"),
        ("folder.csv", "is a folder"),
    ],
)
def test_a_bad_path_is_refused_beforehand(tmp_path, name, message):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(DecibanError, match=message):
        check_output(tmp_path / name)


def test_no_format_loads_pandas(tmp_path):
    code = """
import sys, numpy as np, pyarrow as pa
from deciban import buffers
from deciban.io.writers import write_batches
numbers = buffers.from_numpy(np.arange(2))
labels = pa.DictionaryArray.from_arrays(numbers, buffers.from_strings(["=a", "b"]))
batch = pa.RecordBatch.from_arrays([labels, numbers.view(pa.timestamp("ns"))], ["a", "b"])
write_batches([batch], None)
assert "pyarrow.compute" not in sys.modules
for ending in "csv", "jsonl", "parquet", "xlsx":
    write_batches([batch], "out." + ending)
    assert "pandas" not in sys.modules, ending
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr
