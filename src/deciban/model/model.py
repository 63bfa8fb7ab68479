"""The model that users hold."""

import os
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from deciban import sources
from deciban.atomic import locked, replacing
from deciban.buffers import Floats
from deciban.columns.rows import OneRow
from deciban.engines.local import Local
from deciban.errors import DecibanError, checked_whole, quoted
from deciban.model import explaining, file, learning
from deciban.model.counts import Counting, Counts, Piece, count_rows
from deciban.model.decisions import Confidence, Costs, Decider, class_number
from deciban.model.learning import Learned
from deciban.model.names import every_named
from deciban.model.options import Prior
from deciban.model.predictions import Predictions, label_array
from deciban.model.reading import Reading
from deciban.model.scoring import Scorer, stacked
from deciban.model.summary import summary

_REMEMBERED_LAYOUTS = 64
_MOST_REASONS = 1000


class Model:
    """A Naive Bayes model. Get one from `deciban.train`, `load` or `merge`.

    A `source` is a path, a glob or a list of paths; a pandas, Polars or Arrow table; a dict of
    columns; a list of row dicts; or an iterator of tables. Any number of threads may use a model,
    also while one of them changes it: each call sees it as it was when the call began.
    """

    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._lock = threading.Lock()
        self._readers: weakref.WeakSet[Scorer] = weakref.WeakSet()
        self._layouts: dict[tuple[Any, ...], Reading] = {}
        self._scored: tuple[OneRow, Floats] | None = None  # A row is often learned next.

    @property
    def classes(self) -> list[Any]:
        """The classes that have rows, sorted, in the target's own type."""
        with self._lock:
            return list(self._counts.classes)

    def predict(
        self,
        source: Any,
        *,
        prior: Prior | None = None,
        costs: Costs | None = None,
        min_confidence: Confidence | None = None,
        threads: int | None = None,
    ) -> NDArray[Any]:
        """Each row's label.

        Args:
            prior: "empirical", "laplace", "uniform" or {class: probability}, for the model's own.
            costs: `costs[true][predicted]`; the class of least expected cost is chosen.
            min_confidence: A probability, or one for each class, under which the label is None.
        """
        scorer = self._scorer(prior)
        decider, classes = Decider(scorer.counts, costs, min_confidence), scorer.counts.classes
        chosen = scorer.over(
            *scorer.open(source), lambda rows: decider.decide(scorer.probabilities(rows)), threads
        )
        if min_confidence is None and not isinstance(classes[0], str):
            return np.array(classes).take(stacked(chosen))
        return np.array([*classes, None], object).take(stacked(chosen))

    def predict_proba(
        self, source: Any, *, prior: Prior | None = None, threads: int | None = None
    ) -> Floats:
        """Probabilities, as rows × classes."""
        return self._probabilities(source, prior, threads, logarithms=False)

    def predict_log_proba(
        self, source: Any, *, prior: Prior | None = None, threads: int | None = None
    ) -> Floats:
        """Natural logarithms of the probabilities, as rows × classes."""
        return self._probabilities(source, prior, threads, logarithms=True)

    def predict_one(
        self, row: Mapping[str, Any], *, prior: Prior | None = None
    ) -> dict[Any, float]:
        """{class: probability} for one row, given as {column: value}."""
        if not isinstance(row, Mapping):
            raise DecibanError(f"predict_one needs a dict of column: value, not {quoted(row)}.")
        rows = self._one_row(row, counting=False)
        with self._lock:
            probabilities = Scorer(self._counts, prior).probabilities(rows)
            self._scored = (rows, probabilities) if prior is None else None
            return dict(zip(self._counts.classes, probabilities[0].tolist(), strict=True))

    def predict_batches(
        self,
        source: Any,
        *,
        keep: Collection[str] = (),
        top: int | None = None,
        reasons: int = 0,
        positive: Any = None,
        prior: Prior | None = None,
        costs: Costs | None = None,
        min_confidence: Confidence | None = None,
        threads: int | None = None,
    ) -> pa.RecordBatchReader:
        """A stream of the kept columns, `prediction`, `given`, and `p_<class>` for each class.

        Args:
            keep: Columns of the source to pass on.
            top: Give only this many classes, as `class_1`, `probability_1` and so on.
            reasons: Add this many reasons, as `reason_1`, `decibans_1` and so on.
            positive: The class that the reasons speak for, in place of the predicted one.
        """
        scorer = self._scorer(prior)
        reading, batches = scorer.open(source)
        predictions = Predictions(
            scorer,
            Decider(scorer.counts, costs, min_confidence),
            list(dict.fromkeys(every_named(keep, reading.kinds))),
            None if top is None else checked_whole("top", top, 1),
            checked_whole("reasons", reasons, 0, _MOST_REASONS),
            None if positive is None else class_number(scorer.counts, positive),
        )
        per_class = explaining.entries_per_row(scorer) if reasons else 1
        found = scorer.over(reading, batches, predictions.batch, threads, per_class)
        first = next(found)
        return pa.RecordBatchReader.from_batches(first.schema, chain([first], found))

    def explain(
        self,
        source: Any,
        *,
        top: int | None = None,
        classes: Collection[Any] | None = None,
        prior: Prior | None = None,
        threads: int | None = None,
    ) -> pa.Table:
        """The evidence behind each row, as a table of row, term, value, class and decibans.

        Rows count from 0, and each starts with the term "prior". For any two classes, a row's
        differences add up to 10·log10 of the ratio of their probabilities.

        Args:
            top: Keep only the prior and this many of each row's terms, strongest first.
            classes: Keep only these classes.
        """
        scorer = self._scorer(prior)
        counts, most = scorer.counts, None if top is None else checked_whole("top", top, 1)
        wanted = [classes] if isinstance(classes, str | int | float) else classes
        numbers = [
            class_number(counts, label) for label in (counts.classes if wanted is None else wanted)
        ]
        if not numbers:
            raise DecibanError("classes must name at least one class.")
        labels = label_array(counts.classes)
        found = scorer.over(
            *scorer.open([source] if _is_one_row(source) else source),
            lambda rows: explaining.explanation(scorer, rows, most, numbers, labels),
            threads,
            explaining.entries_per_row(scorer),
        )
        return pa.Table.from_batches(list(found)).unify_dictionaries()

    def summary(self) -> dict[str, Any]:
        """The classes, the columns and every term's table, as lists and dicts."""
        scorer = self._scorer()
        return summary(scorer.counts)

    def learn(self, source: Any, *, threads: int | None = None) -> Learned:
        """Count more rows, all or none, and tell how the model scored them beforehand."""
        if (row := _only_row(source)) is not None:
            rows = self._one_row(row, counting=True)
            with self._lock:
                counts, scored = self._counts, self._scored
                if scored is None or not rows.resume(scored[0], counts.plan.columns):
                    scored = rows, Scorer(counts).probabilities(rows)
                piece = count_rows(counts.plan, rows)
                report = learning.learned(counts, piece, *learning.marks(counts, rows, scored[1]))
        else:
            scorer, source = self._scorer(), sources.as_source(source)
            reading = self._counting(source.names())
            chunks = reading.chunks(source.batches(reading.kinds), len(scorer.start))
            piece, report = learning.count_and_mark(scorer, chunks, threads)
            del scorer  # Else the change would be made to a copy.
        self._change(Counts.add, piece)
        return report

    def forget(self, source: Any, *, threads: int | None = None) -> None:
        """Take back rows that were learned, all or none."""
        if (row := _only_row(source)) is not None:
            piece = count_rows(self._counts.plan, self._one_row(row, counting=True))
        else:
            engine = Local(sources.as_source(source), threads)
            piece = engine.run(Counting(self._counting(engine.names()))).piece()
        self._change(Counts.remove, piece)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model. Whatever happens, `path` holds the old file or the whole new one."""
        content = self._bytes()
        with replacing(path) as draft:
            draft.write_bytes(content)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self._bytes(), "The pickled model")

    def __repr__(self) -> str:
        counts = self._counts
        return (
            f"<deciban.Model: {'plain' if counts.plan.plain else 'tuned'}, "
            f"target {quoted(counts.plan.target.name)}, {len(counts.names):,} classes, "
            f"{len(counts.plan.columns):,} columns, {counts.rows:,} rows>"
        )

    def _repr_html_(self) -> str:
        from deciban.evaluation.notebook import model_html

        return model_html(self.summary())

    def _scorer(self, prior: Prior | None = None) -> Scorer:
        """For as long as the scorer lives, its counts stay as they are."""
        with self._lock:
            scorer = Scorer(self._counts, prior)
            self._readers.add(scorer)
            return scorer

    def _change(self, change: Callable[[Counts, Piece], None], piece: Piece) -> None:
        with self._lock:
            if self._readers:
                self._counts, self._readers = self._counts.copy(), weakref.WeakSet()
            classes, self._scored = len(self._counts.names), None
            change(self._counts, piece)
            if change is Counts.remove or len(self._counts.names) != classes:
                self._counts.tidy()

    def _probabilities(
        self, source: Any, prior: Prior | None, threads: int | None, *, logarithms: bool
    ) -> Floats:
        scorer = self._scorer(prior)
        found = scorer.over(
            *scorer.open(source),
            lambda rows: scorer.probabilities(rows, logarithms=logarithms),
            threads,
        )
        return stacked(found)

    def _counting(self, names: Collection[str]) -> Reading:
        reading = Reading(self._counts.plan, names, counting=True)
        reading.note_absent()
        return reading

    def _one_row(self, row: Mapping[Any, Any], *, counting: bool) -> OneRow:
        if (reading := self._layouts.get(layout := (counting, *row))) is None:
            if not all(isinstance(name, str) for name in row):
                return self._one_row({str(name): row[name] for name in row}, counting=counting)
            if len(self._layouts) >= _REMEMBERED_LAYOUTS:
                self._layouts = {}
            reading = self._layouts[layout] = Reading(self._counts.plan, row, counting=counting)
        reading.note_absent()
        return reading.one_row(row)

    def _bytes(self) -> bytes:
        scorer = self._scorer()
        return file.to_bytes(scorer.counts)


def _is_one_row(source: Any) -> bool:
    """Whether this is a dict of values, not of columns."""
    return isinstance(source, dict) and any(
        isinstance(value, str) or (not hasattr(value, "__iter__") and not hasattr(value, "__len__"))
        for value in source.values()
    )


def _only_row(source: Any) -> Mapping[str, Any] | None:
    row = source[0] if isinstance(source, list) and len(source) == 1 else source
    return row if _is_one_row(row) else None


def _from_bytes(content: bytes, place: str) -> Model:
    return Model(file.from_bytes(content, place))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file. A damaged or foreign one is refused."""
    try:
        with Path(path).open("rb") as stream:
            start = stream.read(9)
            content = start + stream.read() if start.endswith(b"{") else start
    except OSError as error:
        raise DecibanError(f"Cannot read the model {path}: {error.strerror}.") from error
    return _from_bytes(content, os.fspath(path))


def as_model(model: Model | str | os.PathLike[str]) -> Model:
    return model if isinstance(model, Model) else load(model)


# These two are functions, since a method without an underscore would be promised to users.
def counts_of(model: Model) -> Counts:
    """The model's own counts, which `learn` and `forget` may change in place."""
    return model._counts


def scorer_of(model: Model, prior: Prior | None = None) -> Scorer:
    """The model as it is now, for as long as the scorer lives."""
    return model._scorer(prior)


@contextmanager
def updating(path: str | os.PathLike[str]) -> Iterator[Model]:
    """Lock a model file, load it, and save it if the block ends without an error."""
    if not Path(path).is_file():
        raise DecibanError(f"There is no model file {quoted(path, 200)}.")
    with locked(path):
        model = load(path)
        yield model
        model.save(path)
