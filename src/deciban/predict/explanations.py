"""The long table of `Model.explain`."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.columns.rows import Rows
from deciban.errors import DecibanError
from deciban.predict.entries import entries
from deciban.predict.gathering import Gathering
from deciban.program.program import Program
from deciban.units import DECISIVE


def explanation(
    program: Program,
    rows: Rows,
    top: int | None,
    wanted: Collection[Any] | None,
    gathering: Gathering | None,
) -> pa.Table:
    if (classes := None if wanted is None else list(map(program.classes.number, wanted))) == []:
        raise DecibanError("classes must name at least one class.")
    said, width = entries(program, rows), len(program.log_prior if classes is None else classes)
    said = gathering.of(said, rows) if gathering else said
    if classes is not None:
        said = said._replace(decibans=said.decibans.take(classes, 1))
    if top is not None:
        finite = np.minimum(np.maximum(said.decibans, -DECISIVE), DECISIVE).T.copy()
        strength = abs(np.maximum.reduce(finite) - (np.minimum.reduce(finite) if width > 1 else 0))
        strength[said.term == 0] = np.inf
        said = said.take(said.ranked(strength, top + 1)[0])
    numbers, labels = said.labels()
    values: dict[str, int] = {}
    codes = np.array([values.setdefault(label.value, len(values)) for label in labels], np.int32)
    of_class = np.array([classes or range(width)], np.int32).repeat(len(numbers), 0).ravel()
    columns = [
        buffers.from_numpy((said.row + rows.first).repeat(width)),
        buffers.from_codes(said.terms.name_codes[said.term].repeat(width), said.terms.names),
        buffers.from_codes(codes[numbers].repeat(width), buffers.from_strings([*values])),
        buffers.from_codes(of_class, program.classes.array)
        if isinstance(program.classes.labels[0], str)
        else program.classes.array.take(buffers.from_numpy(of_class)),
        buffers.from_numpy(said.decibans.ravel()),
    ]
    return pa.Table.from_arrays(columns, schema=_schema(columns[3].type))


@cache
def _schema(labels: pa.DataType) -> pa.Schema:
    text = buffers.TEXT_CODES
    return pa.schema(
        {"row": pa.int64(), "term": text, "value": text, "class": labels, "decibans": pa.float64()}
    )
