"""A row's score, taken apart."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Floats, Integers
from deciban.columns.column import TEXT_TYPES
from deciban.columns.rows import Rows
from deciban.families.base import Reasons, in_decibans
from deciban.families.text import TextView
from deciban.model.scoring import Scorer

PRIOR = "prior"
"""The name of term 0, which holds the log prior and the offset."""

_WORDS_PER_TEXT = 20


class Entries(NamedTuple):
    """Entry i says that, in `row[i]`, term `terms[term[i]]` has the value `values[value[i]]`."""

    terms: list[str]
    values: list[str]
    row: Integers
    term: Integers
    value: Integers
    decibans: Floats
    """Entries × classes, centred over the classes."""

    def take(self, picked: Integers) -> "Entries":
        row, term, value = self.row[picked], self.term[picked], self.value[picked]
        return Entries(self.terms, self.values, row, term, value, self.decibans.take(picked, 0))

    def ranked(self, strength: Floats, count: int) -> tuple[Integers, Integers]:
        """Each row's strongest entries, in order, and their ranks from 0."""
        order = np.lexsort((-strength, self.row))
        ranks = np.arange(len(order)) - self.row.searchsorted(self.row)
        return order[ranks < count], ranks[ranks < count]


def entries_per_row(scorer: Scorer) -> int:
    """A guess, for the size of chunks."""
    return 1 + sum(
        _WORDS_PER_TEXT if isinstance(terms, TextView) else len(terms.weights)
        for terms, _ in scorer.terms
    )


def entries(scorer: Scorer, rows: Rows) -> Entries:
    """Every row's prior and evidence, row after row."""
    classes, everyone = len(scorer.start), np.arange(rows.size)
    found = [
        Reasons(PRIOR, [""], np.zeros(rows.size, np.int32), np.tile(scorer.start, (rows.size, 1)))
    ]
    found += _reasons(scorer, rows) if rows.size else ()
    terms: dict[str, int] = {}
    values: dict[str, int] = {}
    row, term, value = [], [], []
    for reasons in found:
        places = np.array([values.setdefault(v, len(values)) for v in reasons.values], np.int32)
        row.append(everyone if reasons.rows is None else reasons.rows)
        term.append(np.full(len(row[-1]), terms.setdefault(reasons.term, len(terms)), np.int32))
        value.append(places[reasons.codes])
    evidence = np.concatenate([reasons.evidence[:, :classes] for reasons in found])
    row_of, term_of, value_of = (np.concatenate(parts) for parts in (row, term, value))
    whole = Entries(list(terms), list(values), row_of, term_of, value_of, evidence)
    if not np.isfinite(evidence).all():
        _fall_back_on_prior(whole, rows.size, scorer.log_prior)
    whole = whole.take(np.argsort(whole.row, kind="stable"))
    return whole._replace(decibans=in_decibans(whole.decibans, 1))


def _reasons(scorer: Scorer, rows: Rows) -> Iterator[Reasons]:
    """In the order of the columns. The views of one text add up, word by word."""
    found: dict[Hashable, Reasons] = {}
    for terms, prepared in scorer.terms:
        for reasons in terms.explain(prepared, rows):
            # Other terms stay apart even where, as with a column "a & b", they share a name.
            is_text = isinstance(terms, TextView)
            key = (reasons.term, reasons.rows is None) if is_text else len(found)
            if key in found:
                reasons = reasons._replace(evidence=reasons.evidence + found[key].evidence)
            found[key] = reasons
    places = {name: at for at, name in enumerate(scorer.counts.plan.columns)}
    yield from sorted(found.values(), key=lambda reasons: places.get(reasons.term, len(places)))


def _fall_back_on_prior(found: Entries, size: int, log_prior: Floats) -> None:
    """Where the evidence rules out every class, only the prior speaks."""
    ruled_out = np.zeros((size, len(log_prior)), bool)
    np.logical_or.at(ruled_out, found.row, ~np.isfinite(found.decibans))
    hopeless = np.asarray(ruled_out.all(1))
    found.decibans[hopeless[found.row]] = 0
    found.decibans[:size][hopeless] = log_prior


def explanation(
    scorer: Scorer, rows: Rows, top: int | None, classes: Sequence[int], labels: pa.Array
) -> pa.RecordBatch:
    """The long table of `Model.explain`."""
    found = entries(scorer, rows)
    found = found._replace(decibans=found.decibans[:, classes])
    if top is not None:
        finite = found.decibans.clip(-1e300, 1e300)
        strength = np.ptp(finite, axis=1) if len(classes) > 1 else abs(finite[:, 0])
        found = found.take(found.ranked(np.where(is_prior(found), np.inf, strength), top + 1)[0])

    def coded(codes: Integers, names: list[str]) -> pa.Array:
        indices = buffers.from_numpy(codes.repeat(len(classes)))
        return pa.DictionaryArray.from_arrays(indices, buffers.from_strings(names), safe=False)

    numbers = buffers.from_numpy(np.tile(np.array(classes, np.int32), len(found.row)))
    if labels.type == pa.large_string():
        named = pa.DictionaryArray.from_arrays(numbers, labels)
    else:
        named = labels.take(numbers)
    columns = {
        "row": buffers.from_numpy((found.row + rows.first).repeat(len(classes))),
        "term": coded(found.term, found.terms),
        "value": coded(found.value, found.values),
        "class": named,
        "decibans": buffers.from_numpy(found.decibans.ravel()),
    }
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def is_prior(found: Entries) -> buffers.Flags:
    """Each row's first entry. A column may be called "prior" too."""
    return np.diff(found.row, prepend=-1) > 0


def phrase(scorer: Scorer, term: str, value: str) -> str:
    """A reason in the user's own terms: "age 31 to 38", "city = Porto", "income missing"."""
    columns = scorer.counts.plan.columns
    names, values = [term], [value]
    if term not in columns:
        names, values = term.split(" & "), value.split(" & ")
    if len(names) != len(values) or not all(name in columns for name in names):
        return f"{term} = {value}" if value else term
    return " & ".join(
        name + _link(columns[name].type, own) + own for name, own in zip(names, values, strict=True)
    )


def _link(column_type: str, value: str) -> str:
    if column_type in TEXT_TYPES:
        return ": "
    is_range = column_type != "category" and (
        " to " in f" {value}" or value.startswith(("over", "any"))
    )
    return " " if is_range or value == "missing" else " = "
