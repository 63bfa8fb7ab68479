"""A row's score, taken apart."""

from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Array, Floats, Integers
from deciban.features.kinds import Feature, Label
from deciban.features.rows import Rows
from deciban.scoring.blocks import Contributions
from deciban.scoring.program import Program
from deciban.units import DECISIVE, in_decibans

PRIOR = "prior"
"""The name of term 0, which holds the log prior and the offset."""


class Reason(NamedTuple):
    feature: Feature | None
    """None for the prior."""
    term: str
    value: str
    phrase: str


class Entries(NamedTuple):
    """Entry i says that, in `row[i]`, term `term[i]` has `code[i]`. Rows are in order."""

    row: Integers
    term: Integers
    code: Integers
    decibans: Floats
    """Entries × classes, centred over the classes."""
    reason: Callable[[int, int], Reason]

    def take(self, picked: Integers) -> "Entries":
        row, term, code = self.row[picked], self.term[picked], self.code[picked]
        return Entries(row, term, code, self.decibans.take(picked, 0), self.reason)

    def ranked(self, strength: Array, count: int) -> tuple[Integers, Integers]:
        """Each row's strongest entries, in order, and their ranks from 0."""
        order = np.lexsort((-strength, self.row))
        ranks = np.arange(len(order)) - self.row.searchsorted(self.row)
        return order[is_kept := ranks < count], ranks[is_kept]

    def reasons(self) -> tuple[Integers, list[Reason]]:
        """Each entry's number among the reasons. Those of many entries are worded once each."""
        if len(self.term) < 50:
            pairs = zip(self.term.tolist(), self.code.tolist(), strict=True)
            return np.arange(len(self.term)), [self.reason(*pair) for pair in pairs]
        keys = buffers.from_numpy((self.term.astype(np.int64) << 32) + self.code + 1)
        encoded = keys.dictionary_encode()
        distinct = (divmod(key, 1 << 32) for key in buffers.values(encoded.dictionary).tolist())
        return buffers.values(encoded.indices), [self.reason(t, code - 1) for t, code in distinct]


def entries(program: Program, rows: Rows) -> Entries:
    """Every row's prior, then its evidence in the order of the columns, with joint terms last."""
    merged: dict[Hashable, Contributions] = {}
    for block in program.blocks if rows.size else ():
        for part in block.explain(rows):
            if part.shared in merged:
                part = part._replace(evidence=part.evidence + merged[part.shared].evidence)
            merged[part.shared or len(merged)] = part
    parts = list(merged.values())
    owners = [(part, term) for part in parts for term in range(len(part.features))]
    firsts = accumulate((len(part.features) for part in parts), initial=1)
    zeros = np.zeros(rows.size, np.int32)
    row = np.concatenate([np.arange(rows.size), *(part.row for part in parts)])
    term = np.concatenate(
        [zeros, *(p.term + first for p, first in zip(parts, firsts, strict=False))]
    )
    code = np.concatenate([zeros, *(part.code for part in parts)])
    priors = program.intercept[None].repeat(rows.size, 0)
    evidence = np.concatenate([priors, *(part.evidence for part in parts)])
    if not np.isfinite(evidence).all():
        _fall_back_on_prior(evidence, row, rows.size, program.log_prior)

    def reason(term: int, code: int) -> Reason:
        if not term:
            return Reason(None, PRIOR, *Label("", PRIOR))
        part, own = owners[term - 1]
        return Reason(part.features[own], part.features[own].name, *part.label(own, code))

    last = len(program.columns)
    of_column = dict(zip(program.columns, range(last), strict=True))
    columns = (feature.columns for part in parts for feature in part.features)
    places = np.array([-1, *(last if own[1:] else of_column[own[0]] for own in columns)])
    order = (row * (last + 2) + places[term]).argsort(kind="stable")
    return Entries(
        row[order], term[order], code[order], in_decibans(evidence.take(order, 0), 1), reason
    )


def _fall_back_on_prior(evidence: Floats, row: Integers, size: int, log_prior: Floats) -> None:
    """Where the evidence rules out every class, only the prior speaks."""
    ruled_out = np.zeros((size, len(log_prior)), bool)
    np.logical_or.at(ruled_out, row, ~np.isfinite(evidence))
    hopeless = np.asarray(ruled_out.all(1))
    evidence[hopeless[row]] = 0
    evidence[:size][hopeless] = log_prior


def explanation(
    program: Program, rows: Rows, top: int | None, classes: Sequence[int]
) -> pa.RecordBatch:
    """The long table of `Model.explain`."""
    said = entries(program, rows)
    said = said._replace(decibans=said.decibans.take(classes, 1))
    if top is not None:
        finite = np.minimum(np.maximum(said.decibans, -DECISIVE), DECISIVE)
        strength = finite.max(1) - finite.min(1) if len(classes) > 1 else abs(finite[:, 0])
        strength[said.term == 0] = np.inf
        said = said.take(said.ranked(strength, top + 1)[0])
    numbers, reasons = said.reasons()

    def coded(texts: list[str]) -> pa.Array:
        places: dict[str, int] = {}
        codes = np.array([places.setdefault(text, len(places)) for text in texts], np.int32)
        indices = buffers.from_numpy(codes[numbers].repeat(len(classes)))
        return pa.DictionaryArray.from_arrays(indices, buffers.from_strings([*places]), safe=False)

    of_class = buffers.from_numpy(np.array([classes], np.int32).repeat(len(numbers), 0).ravel())
    labels, is_text = program.classes.array, isinstance(program.classes.labels[0], str)
    columns = {
        "row": buffers.from_numpy((said.row + rows.first).repeat(len(classes))),
        "term": coded([reason.term for reason in reasons]),
        "value": coded([reason.value for reason in reasons]),
        "class": pa.DictionaryArray.from_arrays(of_class, labels, safe=False)
        if is_text
        else labels.take(of_class),
        "decibans": buffers.from_numpy(said.decibans.ravel()),
    }
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
