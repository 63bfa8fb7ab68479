"""The `adult` table, repeated to any number of rows."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
from measure import DATA

import deciban

ARFF = DATA / "tables" / "adult.arff"


def table(rows):
    """With plain string columns."""
    once = deciban.read(ARFF)
    columns = [c.cast(pa.string()) if pa.types.is_dictionary(c.type) else c for c in once.columns]
    return pa.table(columns, once.column_names).take(np.arange(rows) % len(once)).combine_chunks()


def write_csv(path, rows):
    part = table(min(rows, 2_000_000))
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    with pyarrow.csv.CSVWriter(path, part.schema, write_options=options) as writer:
        for _ in range(rows // len(part)):
            writer.write(part)


def write_arff(path, rows):
    header, data = re.split(r"(?im)^@data\s*\n", ARFF.read_text())
    lines = [line + "\n" for line in data.splitlines() if line.strip()]
    path.write_text(f"{header}@data\n" + "".join((lines * (rows // len(lines) + 1))[:rows]))
