"""Small files for the tests of the readers."""

import warnings

import pyarrow as pa

from deciban.io.dispatch import scan
from deciban.io.source import Kind, absence


def written(folder, content, name="table.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def columns_of(source, kinds=None):
    kinds = kinds and {name: Kind(kind) for name, kind in kinds.items()}
    columns = pa.Table.from_batches(list(source.batches(kinds))).to_pydict()
    return {name: cells for name, cells in columns.items() if not name.startswith(absence(""))}


def read_with_notes(path, kinds=None, **options):
    """A file's columns as lists, and the notes on it as one string."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = columns_of(scan(path, **options), kinds)
    return found, "\n".join(str(each.message) for each in caught)
