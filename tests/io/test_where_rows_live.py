"""Partitions by themselves, packed files, and the streams of other libraries."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from databases import customers
from pyarrow import csv

import deciban

EXAMPLES = Path(__file__).parents[2] / "examples"
ROWS = customers().select(["spend", "member", "leaves"])


@pytest.mark.parametrize("write", [pq.write_table, csv.write_csv])
@pytest.mark.parametrize("months", [("11", "12"), ("09", "12"), ("2024-11-01", "2024-12-01")])
def test_a_partition_has_the_keys_of_its_path(tmp_path, monkeypatch, write, months):
    ending = "parquet" if write is pq.write_table else "csv"
    root = tmp_path / "spend=3" / "run=7" / "parts"
    for month, step in zip(months, (5, 1), strict=True):
        for label, rows in (("no", ROWS[:300:step]), ("yes", ROWS[300:])):
            (folder := root / f"month={month}" / f"leaves={label}").mkdir(parents=True)
            write(rows.drop_columns("leaves"), folder / f"part-0.{ending}")
    model, late = deciban.train(root, plain=True), folder.parent
    rows = deciban.read(root)[-600:]
    assert rows.column_names == ["spend", "member", "month", "leaves"]
    monkeypatch.chdir(folder)
    for path, count in {
        late: 600,
        f"{late}/*/*": 600,
        folder: 300,
        f"part-0.{ending}": 300,
    }.items():
        assert np.array_equal(model.predict_proba(path), model.predict_proba(rows[-count:]))
        by_path, by_rows = (deciban.train(root, plain=True) for _ in range(2))
        by_path.learn(path)
        by_rows.learn(rows[-count:])
        assert by_path.classes == ["no", "yes"]
        assert np.allclose(by_path.predict_proba(root), by_rows.predict_proba(root))


def test_a_key_in_the_path_is_a_column_once_it_is_named(tmp_path):
    pq.write_to_dataset(ROWS, tmp_path / "run=7", ["leaves"])
    files = f"{tmp_path}/*/*/*.parquet"
    assert deciban.scan(files).names() == ["spend", "member"]
    model = deciban.train(tmp_path / "run=7", plain=True)
    assert set(next(iter(model.predict_batches(files, keep=["run"])))["run"].to_pylist()) == {7}


def as_dovecot(content):
    pieces = (content[at : at + 100] for at in range(0, len(content), 100))
    blocks = (pa.compress(piece, "lz4_raw", asbytes=True) for piece in pieces)
    header = b"Dovecot-LZ4\x0d\x2a\x9b\xc5" + (1 << 16).to_bytes(4)
    return header + b"".join(len(block).to_bytes(4) + block for block in blocks)


def in_two_frames(content):
    halves = content[:50], content[50:]
    skipped = b"\x50\x2a\x4d\x18\x04\0\0\0abcd"
    return skipped + b"".join(pa.compress(half, "zstd", asbytes=True) for half in halves)


PACKERS = {
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zstd": in_two_frames,
    "lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
    "LZ4": as_dovecot,
}


@pytest.mark.parametrize("ending", PACKERS)
def test_zstd_and_lz4_are_unpacked(tmp_path, ending):
    pq.write_table(ROWS, tmp_path / "rows.parquet")
    for file in (EXAMPLES / "tickets.csv", EXAMPLES / "mail/ham.mbox", tmp_path / "rows.parquet"):
        content = PACKERS[ending](file.read_bytes())
        (packed := tmp_path / f"{file.name}.{ending}").write_bytes(content)
        assert deciban.read(packed) == deciban.read(file)
        packed.write_bytes(content[:-20])
        with pytest.raises(deciban.DecibanError, match="Cannot read"):
            deciban.read(packed)
    for folder in ("cur", "new"):
        (tmp_path / "Maildir" / folder).mkdir(parents=True)
    message = Path(shutil.copy(EXAMPLES / "mail/new.eml", tmp_path / "Maildir/cur/1.host"))
    unpacked = deciban.read(tmp_path / "Maildir")
    message.write_bytes(PACKERS[ending](message.read_bytes()))
    assert deciban.read(tmp_path / "Maildir") == unpacked


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("kind", ["LazyFrame", "relation", "reader"])
def test_streams_of_other_libraries(kind, plain):
    def stream():
        if kind == "LazyFrame":
            return pytest.importorskip("polars").from_arrow(ROWS).lazy()
        return (
            pytest.importorskip("duckdb").from_arrow(ROWS)
            if kind == "relation"
            else ROWS.to_reader()
        )

    expected = deciban.train(ROWS, plain=plain).predict_proba(ROWS)
    model = deciban.train(rows := stream(), plain=plain)
    assert np.array_equal(model.predict_proba(stream() if kind == "reader" else rows), expected)
