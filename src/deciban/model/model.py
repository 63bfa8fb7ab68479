"""The model that users hold. Stored pickles name this module."""

import os
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from deciban import interrupts
from deciban.atomic import locked, replacing
from deciban.buffers import Array, Floats
from deciban.columns.rows import OneRow
from deciban.engines.local import Local
from deciban.errors import DecibanError, checked_whole, quoted
from deciban.inspection.summary import summary
from deciban.io.dispatch import opened_for, with_label
from deciban.io.source import Source, advising, is_message
from deciban.model import learning
from deciban.model.counts import Counting, Counts, PartialCounts, count_rows
from deciban.model.formats import container
from deciban.model.labels import refuse_twins
from deciban.model.learning import Learned
from deciban.model.prior import Prior
from deciban.model.row_reader import RowReader
from deciban.names import matched
from deciban.predict.decisions import Confidence, Costs, Decider
from deciban.predict.explanations import explanation
from deciban.predict.gathering import Gather, Gathering
from deciban.predict.predictions import Predictions
from deciban.predict.predictor import Predictor
from deciban.threads import thread_count, using_threads

if TYPE_CHECKING:
    from email.message import Message

_NESTED = {list, tuple, set, dict}
_REMEMBERED_LAYOUTS = 64


class Model:
    """A Naive Bayes model. Get one from `deciban.train`, `load` or `merge`.

    Any number of threads may use a model, also while one of them changes it: each call sees it as
    it was when the call began.

    >>> model = deciban.train("examples/play-tennis.csv", plain=True)
    """

    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._lock = threading.Lock()
        self._readers: weakref.WeakSet[Predictor] = weakref.WeakSet()
        self._layouts: list[dict[tuple[Any, ...], RowReader]] = [{}, {}]  # To score, and to count.
        self._scored: tuple[OneRow, Floats] | None = None  # A row is often learned next.

    @property
    def classes(self) -> list[Any]:
        """The classes that have rows, sorted, in the target's own type.

        >>> model.classes
        ['no', 'yes']
        """
        with self._lock:
            return list(self._counts.classes.labels)

    def predict(
        self,
        source: Any,
        *,
        prior: Prior | None = None,
        costs: Costs | None = None,
        min_confidence: Confidence | None = None,
        strict: bool = False,
        threads: int | None = None,
    ) -> Array:
        """Choose each row's class.

        Args:
            source: A path, a glob or a list of paths; a pandas, Polars or Arrow table; a dict of
                columns; a list of row dicts; an iterator of tables; a `Source`; or mail, as bytes
                or `email` objects, alone or in a list.
            prior: "empirical", "laplace", "uniform" or {class: probability}, for the model's own.
            costs: `costs[true][predicted]`; the class of least expected cost is chosen.
            min_confidence: A probability, or one for each class, under which the label is None.
            strict: Raise an error, in place of a warning, where a column is absent or looks broken:
                far more often missing or unseen than in training, or in other units.
            threads: One a core by default.

        Returns:
            An array with a label for each row.

        >>> model.predict([day]).tolist()
        ['no']
        """
        predictor = self._predictor(prior, strict)
        decider, labels = (
            Decider(predictor.classes, costs, min_confidence),
            predictor.classes.labels,
        )
        chosen = predictor.stacked(
            source, lambda rows: decider.decide(predictor.probabilities(rows)), threads
        )
        if min_confidence is None and not isinstance(labels[0], str):
            return np.array(labels).take(chosen)
        return np.array([*labels, None], object).take(chosen)

    def predict_proba(
        self,
        source: Any,
        *,
        prior: Prior | None = None,
        strict: bool = False,
        threads: int | None = None,
    ) -> Floats:
        """Give each row's probabilities.

        Args:
            source, prior, strict, threads: As for `predict`.

        Returns:
            Rows × classes, in the order of `classes`.

        >>> model.predict_proba([day]).round(2)
        array([[0.72, 0.28]])
        """
        predictor = self._predictor(prior, strict)
        return predictor.stacked(source, predictor.probabilities, threads)

    def predict_log_proba(
        self,
        source: Any,
        *,
        prior: Prior | None = None,
        strict: bool = False,
        threads: int | None = None,
    ) -> Floats:
        """Give the natural logarithms of each row's probabilities.

        Args:
            source, prior, strict, threads: As for `predict`.

        Returns:
            Rows × classes, in the order of `classes`.

        >>> model.predict_log_proba([day]).round(2)
        array([[-0.33, -1.27]])
        """
        predictor = self._predictor(prior, strict)
        return predictor.stacked(source, lambda rows: predictor.probabilities(rows, True), threads)

    def predict_one(
        self, row: "Mapping[str, Any] | bytes | Message", *, prior: Prior | None = None
    ) -> dict[Any, float]:
        """Give one row's probabilities, in microseconds.

        Args:
            row: {column: value}, or a mail message as bytes or an `email` object.
            prior: As for `predict`.

        Returns:
            {class: probability}.

        >>> round(model.predict_one(day)["no"], 4)
        0.7201
        """
        rows = self._one_row(row, False)
        with self._lock:
            if prior is not None:
                program = Predictor(self._counts, prior).program(rows)
            else:
                program = (compiler := self._counts.compiler).whole or compiler.program(rows)
            probabilities = program.probabilities(rows)
            self._scored = (rows, probabilities) if prior is None else None
        return dict(zip(program.classes.labels, probabilities.tolist()[0]))  # noqa: B905

    def predict_batches(
        self,
        source: Any,
        *,
        keep: Collection[str] = (),
        top: int | None = None,
        reasons: int = 0,
        positive: Any = None,
        by_column: bool = False,
        gather: Gather | None = None,
        prior: Prior | None = None,
        costs: Costs | None = None,
        min_confidence: Confidence | None = None,
        strict: bool = False,
        threads: int | None = None,
    ) -> pa.RecordBatchReader:
        """Score any number of rows in bounded memory.

        Args:
            keep: Columns of the source to pass on. For documents and mail, also "file".
            top: Give only this many classes, as `class_1`, `probability_1` and so on.
            reasons: Add this many reasons, as `reason_1`, `decibans_1` and so on.
            positive: The class that the reasons speak for, in place of the predicted one.
            by_column, gather: As for `explain`.
            source, prior, costs, min_confidence, strict, threads: As for `predict`.

        Returns:
            A stream of the kept columns, `prediction`, `given`, and `p_<class>` for each class.

        >>> model.predict_batches([day], reasons=1).read_all()["reason_1"].to_pylist()
        ['outlook = sunny']
        """
        with using_threads(threads):
            predictor = self._predictor(prior, strict)
            predictions = Predictions.asked(
                predictor.classes,
                predictor.counts.plan.columns,
                top=top,
                reasons=reasons,
                positive=positive,
                by_column=by_column,
                gather=gather,
                costs=costs,
                min_confidence=min_confidence,
            )
            reader, batches = predictor.open(source, keep)
            predictions = predictions.keeping(keep, reader.kinds)
            scored = predictor.over(
                reader,
                batches,
                lambda chunk: predictions.batch(predictor.program(chunk), chunk, chunk.batch),
                predictor.entries_per_row if reasons else 1,
            )
            first, context = next(scored), copy_context()

        def stream(batch: pa.RecordBatch | None) -> Iterator[pa.RecordBatch]:
            while batch is not None:
                yield batch
                batch = context.run(next, scored, None)  # It still uses the threads asked for.

        return pa.RecordBatchReader.from_batches(first.schema, stream(first))

    def explain(
        self,
        source: Any,
        *,
        top: int | None = None,
        classes: Collection[Any] | None = None,
        by_column: bool = False,
        gather: Gather | None = None,
        prior: Prior | None = None,
        strict: bool = False,
        threads: int | None = None,
    ) -> pa.Table:
        """Give the evidence behind each row.

        Args:
            top: Keep only the prior and this many of each row's terms, strongest first.
            classes: Keep only these classes.
            by_column: Share each joint term out equally among its columns.
            gather: {name: columns or globs}, to add those up as one term. It implies `by_column`.
            source, prior, strict, threads: As for `predict`. A single row may be a dict.

        Returns:
            A table of row, term, value, class and decibans. Rows count from 0, and each starts
            with the term "prior". For any two classes, a row's differences add up to 10·log10 of
            the ratio of their probabilities.

        >>> model.explain(day, top=1, classes=["no"])["value"].to_pylist()
        ['', 'sunny']
        """
        most = None if top is None else checked_whole("top", top, 1)
        wanted = [classes] if isinstance(classes, str | int | float) else classes
        gathering = Gathering.asked(self._counts.plan.columns, by_column, gather)
        if (row := _only_row(source)) and not _NESTED.isdisjoint(map(type, row.values())):
            source = [row]
        elif row:
            if strict:
                RowReader(self._counts.plan, list(map(str, row)), counting=False).note_absent(
                    strict
                )
            rows = self._one_row(row, False)
            with self._lock:
                rows.columns = self._counts.plan.readable  # With the spellings of these counts.
                maker = self._counts.compiler if prior is None else Predictor(self._counts, prior)
                return explanation(maker.program(rows), rows, most, wanted, gathering)
        with using_threads(threads):
            predictor = self._predictor(prior, strict)
            tables = predictor.over(
                *predictor.open(source),
                lambda chunk: explanation(predictor.program(chunk), chunk, most, wanted, gathering),
                predictor.entries_per_row,
            )
            return pa.concat_tables(list(tables)).unify_dictionaries()

    def drift(self, source: Any, *, threads: int | None = None) -> pa.Table:
        """Compare new rows, which need no labels, with those that the model has counted.

        Args:
            source, threads: As for `predict`.

        Returns:
            A table with a row for each column, the worst first: its `psi` (population stability
            index), the shares `missing` and `unseen`, the shift of its mean evidence in
            `decibans`, and whether it has `drifted` by more than chance explains.

        >>> model.drift("examples/play-tennis.csv")["drifted"].to_pylist()
        [False, False, False, False]
        """
        from deciban.inspection.drift import drift

        with using_threads(threads):
            predictor, source = self._predictor(), self._opened(source)
            reader = RowReader(predictor.counts.plan, source.names(), counting=False, weighted=True)
            reader.note_absent()
            return drift(predictor.counts, reader.chunks(source.batches(reader.kinds)))

    def summary(self, *, whole: bool = False) -> dict[str, Any]:
        """Tell what the model has learned.

        Args:
            whole: Give every value and cell of each table, and not at most 100.

        Returns:
            The classes, the columns, their importances and the terms' tables, as lists and dicts.

        >>> model.summary()["terms"][0]["term"]
        'outlook'
        """
        predictor = self._predictor()
        return summary(predictor.counts, whole).to_dict()

    def learn(self, source: Any, *, label: Any = None, threads: int | None = None) -> Learned:
        """Count more labelled rows, all or none. They may bring new values and new classes.

        Args:
            source, threads: As for `predict`. A single row may be a dict.
            label: The class of every row, where the source holds none, as with a mail message.

        Returns:
            How the model scored the rows beforehand.

        >>> model.learn(day | {"play": "no"}).accuracy
        1.0
        """
        source = source if label is None else self._labelled(source, label)
        if (row := _only_row(source)) is not None:
            rows = self._one_row(row, True)
            with self._lock:
                partial, report = learning.count_and_mark_row(self._counts, rows, self._scored)
        else:
            partial, report = self._counted(source, threads)
        if report.new_classes:
            refuse_twins(self._counts.names, report.new_classes)
        self._change(Counts.add, partial, threads)
        return report

    def forget(self, source: Any, *, label: Any = None, threads: int | None = None) -> None:
        """Take back rows that were learned, all or none.

        Args:
            source, label, threads: As for `learn`.

        >>> model.forget({"outlook": "sunny", "temperature": "hot", "humidity": "high",
        ...               "wind": "weak", "play": "no"})
        >>> model.summary()["rows"]
        13
        """
        source = source if label is None else self._labelled(source, label)
        if (row := _only_row(source)) is not None:
            partial = count_rows(self._counts.plan, self._one_row(row, True))
        else:
            with using_threads(threads):
                source = self._opened(source)
                partial = Local(source).run(Counting(self._counting(source))).partial()
        self._change(Counts.remove, partial, threads)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, for `deciban.load`.

        Args:
            path: Whatever happens, it holds the old file or the whole new one. Whoever is
                updating it finishes first.

        >>> model.save("tennis.model")
        """
        content = self._bytes()
        with locked(path) as file, replacing(file) as draft:
            draft.write_bytes(content)

    def to_sql(
        self,
        table: str | Sequence[str],
        *,
        dialect: str = "duckdb",
        keep: Collection[str] = (),
        decibans: bool = False,
        prior: Prior | None = None,
    ) -> str:
        """Write the model as one SELECT. It needs the extra `export`.

        Args:
            table: The name of the table to score, such as "sales.orders", or a list of its parts.
            dialect: "duckdb", "postgres", "sqlite", "spark", or another of SQLGlot's.
            keep: Columns of the table to pass on.
            decibans: Add each term's evidence, as `<term>: <class>`.
            prior: As for `predict`.

        Returns:
            A query for the kept columns, `prediction`, and `p_<class>` for each class.

        >>> import sqlite3
        >>> database = sqlite3.connect(":memory:")
        >>> _ = database.execute("CREATE TABLE days (outlook, temperature, humidity, wind)")
        >>> _ = database.execute("INSERT INTO days VALUES (?, ?, ?, ?)", [*day.values()])
        >>> database.execute(model.to_sql("days", dialect="sqlite")).fetchone()[0]
        'no'
        """
        from deciban.export.files import sql

        return sql(self._predictor(prior), table, dialect, keep, decibans)

    def export(
        self, path: str | os.PathLike[str], *, prior: Prior | None = None, **options: Any
    ) -> None:
        """Write the model as SQL, as ONNX or as a scorecard.

        Args:
            path: It ends in .sql, .onnx or .csv.
            prior: As for `predict`.
            options: For SQL, those of `to_sql`. The table is "data" by default.

        >>> model.export("tennis.onnx")
        """
        from deciban.export.files import export

        export(self._predictor(prior), path, options)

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
        from deciban.report.pages import model_html

        return model_html(summary(self._predictor().counts))

    def _predictor(self, prior: Prior | None = None, strict: bool = False) -> Predictor:
        """For as long as the scorer lives, its counts stay as they are."""
        with self._lock:
            predictor = Predictor(self._counts, prior, strict)
            self._readers.add(predictor)
            return predictor

    def _change(
        self,
        change: Callable[[Counts, PartialCounts], None],
        partial: PartialCounts,
        threads: int | None,
    ) -> None:
        self._require_decided()

        def apply() -> None:
            if self._readers:
                self._counts, self._readers = self._counts.copy(), weakref.WeakSet()
            classes, self._scored = len(self._counts.names), None
            change(self._counts, partial)
            if change is Counts.remove or len(self._counts.names) != classes:
                self._counts.tidy()

        with self._lock:
            if partial.rows <= 1:
                return interrupts.finish_here(apply)
            with using_threads(threads):
                return (interrupts.finish if thread_count() > 1 else interrupts.finish_here)(apply)

    def _counted(self, source: Any, threads: int | None) -> tuple[PartialCounts, Learned]:
        with using_threads(threads):
            predictor, source = self._predictor(), self._opened(source)
            reader = self._counting(source)
            chunks = reader.chunks(source.batches(reader.kinds), len(predictor.classes.names))
            return learning.count_and_mark(predictor.counts, chunks)

    def _opened(self, source: Any) -> Source:
        return opened_for(self._counts.expected(), source)

    def _counting(self, source: Source) -> RowReader:
        with advising(source):
            reader = RowReader(self._counts.plan, source.names(), counting=True)
        reader.note_absent()
        return reader

    def _labelled(self, source: Any, label: Any) -> Any:
        name = self._counts.plan.target.name
        if (row := _only_row(source)) is not None and not matched([name], list(map(str, row))):
            return {**row, name: label}
        rows = self._opened(source if row is None else [row])
        if matched([name], rows.names()):
            raise DecibanError(f"The rows have labels in column {quoted(name)}; leave out label.")
        return with_label(rows, name, label)

    def _one_row(self, row: Any, counting: bool) -> OneRow:
        if type(row) is not dict and not isinstance(row, Mapping):
            if (message := _only_row(row) if is_message(row) else None) is None:
                raise DecibanError(f"predict_one needs a dict of column: value, not {quoted(row)}.")
            row = message
        if (reader := self._layouts[counting].get(layout := tuple(row))) is None:
            if not all(isinstance(name, str) for name in row):
                return self._one_row({str(name): row[name] for name in row}, counting)
            if len(self._layouts[counting]) >= _REMEMBERED_LAYOUTS:
                self._layouts[counting] = {}
            reader = RowReader(self._counts.plan, row, counting=counting)
            self._layouts[counting][layout] = reader
        if reader.absent or reader.lacks_weights:
            reader.note_absent()
        return reader.one_row(row)

    def _require_decided(self) -> None:
        if self._counts.is_undecided:
            raise DecibanError(self._counts.plan.warnings[0])

    def _bytes(self) -> bytes:
        self._require_decided()
        predictor = self._predictor()
        return container.to_bytes(predictor.counts)


def _only_row(source: Any) -> Mapping[str, Any] | None:
    """A dict of values, not of columns, or a message, whether alone or in a list."""
    row = source[0] if isinstance(source, list) and len(source) == 1 else source
    if type(row) is not dict and is_message(row):
        from deciban.io.mail.message import as_bytes, message_row

        return message_row(as_bytes(row))
    for value in row.values() if isinstance(row, dict) else ():
        if isinstance(value, str) or not (hasattr(value, "__iter__") or hasattr(value, "__len__")):
            return row
    return None


def _from_bytes(content: bytes, place: str) -> Model:
    return Model(container.from_bytes(content, place))


# These are functions, since a method without an underscore would be promised to users.
def counts_of(model: Model) -> Counts:
    """The model's own counts, which `learn` and `forget` may change in place."""
    return model._counts


def predictor_of(model: Model, prior: Prior | None = None) -> Predictor:
    """The model as it is now, for as long as the scorer lives."""
    return model._predictor(prior)


def learn_named_classes(model: Model, source: Any, threads: int | None) -> None:
    """As `learn`, for a caller who has named the classes, which may then look alike."""
    model._change(Counts.add, model._counted(source, threads)[0], threads)
