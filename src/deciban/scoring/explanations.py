"""A row's score, taken apart."""

from collections.abc import Callable, Collection, Hashable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Array, Floats, Integers
from deciban.errors import DecibanError
from deciban.features.kinds import Label
from deciban.features.rows import Rows
from deciban.scoring.blocks import Contributions
from deciban.scoring.program import PRIOR, Program
from deciban.units import DECISIVE, in_decibans


class Entries(NamedTuple):
    """Entry i says that, in `row[i]`, `Program.terms[term[i]]` has `code[i]`. Rows are in order."""

    row: Integers
    term: Integers
    code: Integers
    decibans: Floats
    """Entries × classes, centred over the classes."""
    label: Callable[[int, int], Label]

    def take(self, picked: Integers) -> "Entries":
        row, term, code = self.row[picked], self.term[picked], self.code[picked]
        return Entries(row, term, code, self.decibans.take(picked, 0), self.label)

    def ranked(self, strength: Array, count: int) -> tuple[Integers, Integers]:
        """Each row's strongest entries, in order, and their ranks from 0."""
        order = np.lexsort((-strength, self.row))
        if len(order) and not self.row[-1]:
            return order[:count], np.arange(len(order))[:count]
        ranks = np.arange(len(order)) - self.row.searchsorted(self.row)
        return order[is_kept := ranks < count], ranks[is_kept]

    def labels(self) -> tuple[Integers, list[Label]]:
        """Each entry's number among the labels. Those of many entries are worded once each."""
        if len(self.term) < 50:
            pairs = zip(self.term.tolist(), self.code.tolist(), strict=True)
            return np.arange(len(self.term)), [self.label(*pair) for pair in pairs]
        keys = buffers.from_numpy((self.term.astype(np.int64) << 32) + self.code + 1)
        encoded = keys.dictionary_encode()
        distinct = (divmod(key, 1 << 32) for key in buffers.values(encoded.dictionary).tolist())
        return buffers.values(encoded.indices), [self.label(t, code - 1) for t, code in distinct]


def entries(program: Program, rows: Rows) -> Entries:
    """Every row's prior, then its evidence in the order of the columns, with joint terms last."""
    size, first = rows.size, 1
    merged: dict[Hashable, tuple[int, Contributions]] = {}
    for block in program.blocks if size else ():
        part = block.explain(rows)
        if part.shared in merged:
            merged[part.shared][1].evidence[:] += part.evidence
        else:
            merged[part.shared or first] = first, part
        first += len(block.features)
    zeros = np.zeros(size, np.int32)
    parts = [(np.arange(size), zeros, zeros, program.intercept.repeat(size, 0))]
    parts += [(one.row, one.term + first, one.code, one.evidence) for first, one in merged.values()]
    row, term, code, evidence = map(np.concatenate, zip(*parts, strict=True))
    if np.count_nonzero(np.isfinite(evidence)) < evidence.size:
        _fall_back_on_prior(evidence, row, size, program.log_prior)

    def label(term: int, code: int) -> Label:
        for first, part in reversed(merged.values()):
            if term >= first:
                return part.label(term - first, code)
        return Label("", PRIOR)

    places = program.terms.places[term]
    order = (places + row * (len(program.columns) + 2) if size > 1 else places).argsort(
        kind="stable"
    )
    if program.terms.leaders is not None:
        leader = program.terms.leaders[term]
        follows = leader != term  # These have one entry a row, in the order of the rows.
        np.add.at(evidence, term.searchsorted(leader[follows]) + row[follows], evidence[follows])
        order = order[~follows[order]]
    return Entries(
        row[order], term[order], code[order], in_decibans(evidence.take(order, 0), 1), label
    )


def _fall_back_on_prior(evidence: Floats, row: Integers, size: int, log_prior: Floats) -> None:
    """Where the evidence rules out every class, only the prior speaks."""
    ruled_out = np.zeros((size, len(log_prior)), bool)
    np.logical_or.at(ruled_out, row, ~np.isfinite(evidence))
    hopeless = np.asarray(ruled_out.all(1))
    evidence[hopeless[row]] = 0
    evidence[:size][hopeless] = log_prior


def explanation(
    program: Program, rows: Rows, top: int | None, wanted: Collection[Any] | None
) -> pa.Table:
    """The long table of `Model.explain`."""
    if (classes := None if wanted is None else list(map(program.classes.number, wanted))) == []:
        raise DecibanError("classes must name at least one class.")
    said, width = entries(program, rows), len(program.log_prior if classes is None else classes)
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
        buffers.from_codes(program.terms.name_codes[said.term].repeat(width), program.terms.names),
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
