"""Parquet, and several files as one table."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_files import columns_of, read_with_notes, written

from deciban.errors import DecibanError
from deciban.io.dispatch import labelled, read, scan


def test_parquet_streams_in_bounded_batches(tmp_path):
    table = pa.table({"n": range(200_000)})
    pq.write_table(table, tmp_path / "t.parquet")
    assert max(batch.num_rows for batch in scan(tmp_path / "t.parquet").batches()) < 200_000
    assert read(tmp_path / "t.parquet").equals(table)


def test_cut_parquet_is_refused(tmp_path):
    pq.write_table(pa.table({"n": [1]}), path := tmp_path / "t.parquet")
    with pytest.raises(DecibanError, match="as Parquet"):
        read(written(tmp_path, path.read_bytes()[:-9], "cut.parquet"))


def test_partitioned_folder(tmp_path):
    table = {"n": [1, 2, 3], "year": [2023, 2024, 2024], "town": ["a/b", "Oslo", None]}
    pq.write_to_dataset(pa.table(table), tmp_path, partition_cols=["year", "town"])
    written(tmp_path, "", "_SUCCESS")
    assert read(tmp_path).sort_by("n").to_pydict() == table


def test_files_are_matched_by_column_name_across_formats(tmp_path):
    written(tmp_path, '{"n": 1, "y": "a"}', "1.jsonl")
    written(tmp_path, "Y;N\nb;2,5\n", "2.csv")
    written(tmp_path, "n,y\n", "3.csv")
    for path in (tmp_path, tmp_path / "*", sorted(tmp_path.iterdir())):
        found, notes = read_with_notes(path)
        assert found == {"n": [1, 2.5], "y": ["a", "b"]}
        assert "no rows in" in notes


def test_a_file_without_values_does_not_decide_a_columns_type(tmp_path):
    written(tmp_path, "n,y\nn/a,a\n", "1.csv")
    written(tmp_path, "n,y\n7,b\n", "2.csv")
    assert read(tmp_path)["n"].to_pylist() == [None, 7]


def test_stored_types_are_widened(tmp_path):
    pq.write_table(pa.table({"n": [1], "y": ["a"]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"n": [2.5], "z": [1]}), tmp_path / "2.parquet")
    found, notes = read_with_notes(tmp_path / "*.parquet")
    assert found == {"n": [1, 2.5], "z": [None, 1], "y": ["a", None]}
    assert "Only one of" in notes


def test_a_table_for_each_class(tmp_path):
    paths = {y: written(tmp_path, f"n,m\n{n},7\n", f"{y}.csv") for n, y in enumerate("ab")}
    assert columns_of(labelled(paths)) == {"n": [0, 1], "m": [7, 7], "label": ["a", "b"]}


@pytest.mark.parametrize("content", ["n,y\n1,a\n", '{"n": 1}', "@attribute n real\n@data\n1"])
def test_without_an_extension_the_content_gives_the_format(tmp_path, content):
    assert read(written(tmp_path, content, "data"))["n"].to_pylist() == [1]


def test_refusals(tmp_path):
    with pytest.raises(DecibanError, match="no file or folder"):
        scan(tmp_path / "absent.csv")
    with pytest.raises(DecibanError, match="no column in common"):
        read([written(tmp_path, "a,b\n1,2\n", "1.csv"), written(tmp_path, "c,d\n1,2\n", "2.csv")])
