"""The answers that `predict` writes and `serve` sends."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Flags, Floats, Integers
from deciban.columns.column import Column
from deciban.columns.features.kinds import Feature, Label
from deciban.columns.rows import BatchRows, OneRow, Rows
from deciban.errors import DecibanError, checked_whole, quoted
from deciban.io.source import written
from deciban.names import every_named
from deciban.predict.decisions import Confidence, Costs, Decider
from deciban.predict.entries import FAINTEST, Entries, entries, strongest_of_one
from deciban.predict.gathering import Gather, Gathering
from deciban.program.program import Classes, Program
from deciban.units import DECISIVE

MOST_REASONS = 1000

_LEAST_MERIT = np.finfo(np.float64).min


def _picked(values: pa.Array, numbers: Integers) -> pa.Array:
    """Values by number, null for -1."""
    return values.take(buffers.from_numpy(numbers, numbers >= 0))


@dataclass(frozen=True)
class Predictions:
    decider: Decider
    keep: list[str]
    top: int | None
    reasons: int
    positive: int | None
    gathering: Gathering | None = None

    @classmethod
    def asked(
        cls,
        classes: Classes,
        columns: Mapping[str, Column],
        *,
        top: int | None = None,
        reasons: int = 0,
        positive: Any = None,
        by_column: bool = False,
        gather: Gather | None = None,
        costs: Costs | None = None,
        min_confidence: Confidence | None = None,
    ) -> "Predictions":
        """From the options of `Model.predict_batches`. It keeps no column."""
        if (by_column or gather) and not reasons:
            raise DecibanError("by_column and gather shape the reasons; ask for some reasons.")
        return cls(
            Decider(classes, costs, min_confidence),
            [],
            None if top is None else checked_whole("top", top, 1),
            checked_whole("reasons", reasons, 0, MOST_REASONS),
            None if positive is None else classes.number(positive),
            Gathering.asked(columns, by_column, gather),
        )

    def keeping(self, keep: Collection[str], names: Collection[str]) -> "Predictions":
        return replace(self, keep=list(dict.fromkeys(every_named(keep, names))))

    def batch(self, program: Program, rows: BatchRows, source: pa.RecordBatch) -> pa.RecordBatch:
        """`source` holds the same rows as they were given."""
        probabilities = program.probabilities(rows)
        merits = self._merits(program, rows, probabilities)
        chosen = self.decider.decide(probabilities)
        columns = self._answers(program.classes, probabilities, merits, chosen, rows, source)
        return _batch(
            columns + (self._reasons(program, rows, merits, chosen) if self.reasons else [])
        )

    def of(
        self, classes: Classes, probabilities: Floats, rows: BatchRows, source: pa.RecordBatch
    ) -> pa.RecordBatch:
        """From probabilities that are known already. A row of zeros gets empty cells."""
        has_answer = probabilities.sum(1) > 0
        chosen = np.where(has_answer, self.decider.decide(probabilities), -1)
        return _batch(
            self._answers(classes, probabilities, probabilities, chosen, rows, source, has_answer)
        )

    def answer(self, program: Program, row: OneRow) -> dict[str, Any]:
        """The same for one row, as plain data."""
        probabilities, classes = program.probabilities(row), program.classes
        shares, merits = probabilities.tolist()[0], self._merits(program, row, probabilities)
        chosen = self.decider.decide_one(shares)
        answer = {"prediction": None if chosen < 0 else classes.labels[chosen]}
        if self.top is None:
            answer["probabilities"] = dict(zip(classes.spellings, shares, strict=True))
        else:
            likeliest = _likeliest(merits, self.top)[0].tolist()
            answer["probabilities"] = {classes.spellings[at]: shares[at] for at in likeliest}
        if self.reasons:
            answer["reasons"] = [
                {"term": feature.name, "value": label.value, "decibans": min(decibans, DECISIVE)}
                for feature, label, decibans in self._reasons_of_one(program, row, merits, chosen)
            ]
        return answer

    def _reasons_of_one(
        self, program: Program, row: OneRow, merits: Floats, chosen: int
    ) -> Iterable[tuple[Feature, Label, float]]:
        if not self.gathering:
            others = merits.tolist()[0]
            favoured = chosen if self.positive is None else self.positive
            favoured = others.index(max(others)) if favoured < 0 else favoured
            others[favoured] = -np.inf
            rival = others.index(max(others))
            if (
                reasons := strongest_of_one(program, row, favoured, rival, self.reasons)
            ) is not None:
                return reasons
        said, support, _ = self._strongest(program, row, merits, np.array([chosen]))
        features = [cast(Feature, said.terms.features[term]) for term in said.term]
        return zip(
            features,
            map(said.label, said.term.tolist(), said.code.tolist()),
            support.tolist(),
            strict=True,
        )

    def _merits(self, program: Program, rows: Rows, probabilities: Floats) -> Floats:
        """Logarithms still rank the classes whose probabilities are rounded to 0."""
        ranked = min(max(self.top or 0, 2 * bool(self.reasons)), probabilities.shape[1])
        if ranked > 1 and not probabilities.all() and (probabilities > 0).sum(1).min() < ranked:
            return program.probabilities(rows, logarithms=True).clip(_LEAST_MERIT)
        return probabilities

    def _answers(
        self,
        classes: Classes,
        probabilities: Floats,
        merits: Floats,
        chosen: Integers,
        rows: BatchRows,
        source: pa.RecordBatch,
        has_answer: Flags | None = None,
    ) -> list[tuple[str, pa.Array]]:
        labels = classes.array
        columns = [(name, source.column(_as_written(name, source))) for name in self.keep]
        columns.append(("prediction", _picked(labels, chosen)))
        if classes.target.name in rows.cells:
            columns.append(("given", rows.cells[classes.target.name]))
        if self.top is None:
            for name, of_class in zip(classes.names, probabilities.T.copy(), strict=True):
                heading = f"p_{name}".encode(errors="replace").decode()
                columns.append((heading, buffers.from_numpy(of_class, has_answer)))
        else:
            for rank, of_class in enumerate(_likeliest(merits, self.top).T, 1):
                columns.append((f"class_{rank}", _picked(labels, of_class)))
                shares = probabilities[np.arange(rows.size), of_class]
                columns.append((f"probability_{rank}", buffers.from_numpy(shares)))
        return columns

    def _strongest(
        self, program: Program, rows: Rows, merits: Floats, chosen: Integers
    ) -> tuple[Entries, Floats, Integers]:
        """What speaks most for the chosen or the positive class, against its strongest rival.

        Gives the entries, their decibans and their ranks.
        """
        favoured = np.where(chosen < 0, merits.argmax(1), chosen)
        if self.positive is not None:
            favoured[:] = self.positive
        is_favoured = favoured[:, None] == np.arange(merits.shape[1])
        rival = np.where(is_favoured, -np.inf, merits).argmax(1)
        said = entries(program, rows)
        said = self.gathering.of(said, rows) if self.gathering else said
        at = np.arange(len(said.row))
        with np.errstate(invalid="ignore"):
            support = said.decibans[at, favoured[said.row]] - said.decibans[at, rival[said.row]]
        speaks = np.flatnonzero((support > FAINTEST) & (said.term > 0))
        said, support = said.take(speaks), support[speaks]
        picked, ranks = said.ranked(support, self.reasons)
        return said.take(picked), support[picked], ranks

    def _reasons(
        self, program: Program, rows: BatchRows, merits: Floats, chosen: Integers
    ) -> list[tuple[str, pa.Array]]:
        said, support, ranks = self._strongest(program, rows, merits, chosen)
        codes, worded = said.labels()
        phrases = buffers.from_strings([reason.phrase for reason in worded])
        numbers = np.full((self.reasons, rows.size), -1)
        decibans = np.zeros(numbers.shape)
        numbers[ranks, said.row] = codes
        decibans[ranks, said.row] = support
        columns = []
        for rank, (of_rank, amounts) in enumerate(zip(numbers, decibans, strict=True), 1):
            columns.append((f"reason_{rank}", _picked(phrases, of_rank)))
            columns.append((f"decibans_{rank}", buffers.from_numpy(amounts, of_rank >= 0)))
        return columns


def _as_written(name: str, source: pa.RecordBatch) -> str:
    return written(name) if source.schema.get_field_index(written(name)) >= 0 else name


def _batch(columns: list[tuple[str, pa.Array]]) -> pa.RecordBatch:
    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise DecibanError(f"Cannot keep {quoted(twice)}: the output has a column of that name.")
    return pa.RecordBatch.from_arrays([cells for _, cells in columns], names)


def _likeliest(merits: Floats, count: int) -> Integers:
    """Rows × `count` classes, best first, with ties in the classes' order."""
    if count > 16:
        return np.argsort(-merits, 1, kind="stable")[:, :count]
    left, best = merits.copy(), []
    for _ in range(min(count, left.shape[1])):
        best.append(left.argmax(1))
        left[np.arange(len(left)), best[-1]] = -np.inf
    return np.stack(best, 1)
