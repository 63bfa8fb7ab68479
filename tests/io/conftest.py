import pytest
from table_files import read_with_notes, written


@pytest.fixture
def read(tmp_path):
    """Reads text as a file. The notes of the latest call are in `read.notes`."""

    def run(content, name="table.csv", kinds=None, **options):
        found, run.notes = read_with_notes(written(tmp_path, content, name), kinds, **options)
        return found

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few thousand rows span many blocks, as millions would."""
    monkeypatch.setattr("deciban.io.files.blocks.BLOCK_BYTES", 8192)
    monkeypatch.setattr("deciban.io.files.blocks._BYTES_PER_COLUMN", 1)
