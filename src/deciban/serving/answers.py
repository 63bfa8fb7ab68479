"""One model's answers to requests, as plain data."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from deciban import limits
from deciban.columns.rows import OneRow
from deciban.errors import DecibanError, RowError, listed, quoted
from deciban.model.model import Model, predictor_of
from deciban.model.plan import Plan
from deciban.model.row_reader import RowReader
from deciban.names import matched
from deciban.predict.contrast import contrast
from deciban.predict.predictions import Predictions
from deciban.predict.predictor import Predictor
from deciban.serving import bodies, query
from deciban.serving.description import description
from deciban.serving.refusals import Refusal, too_large
from deciban.units import DECISIVE

# Clients choose the keys of both caches, so their number and their size are bounded.
_REMEMBERED = 64
_REMEMBERED_CHARACTERS = 1 << 20
_REPORTED_COLUMNS = 100
_HOLDS_LISTS = "text", "tokens", "vector"
_NESTED = {dict, list}


class _Layout(NamedTuple):
    reader: RowReader
    unknown: list[str]
    """The names that the model never met. Its target, and what it left out, are no surprise."""


class Answerer:
    """It only reads the model, and follows what others teach it."""

    def __init__(self, model: Model, usual: query.Texts) -> None:
        self.model, self._usual = model, usual
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        self._options: dict[tuple[bytes, Collection[str]], query.Options] = {}
        self._labels: list[Any] = []
        self._described: tuple[object, dict[str, Any]] | None = None
        self._asked(b"", query.OF_PREDICT)

    def predict(self, content: Any, query_string: bytes) -> Any:
        """`content` is from `bodies.decoded`."""
        predictor, options = self._asked(query_string, query.OF_PREDICT)
        plan, predictions, strict = predictor.counts.plan, options.predictions, options.strict
        if type(content) is not list:
            cells = bodies.row_of(content, 0, plan.columns)
            return _answer(
                predictor, predictions, self._layout(plan, tuple(cells), strict), cells, 0
            )
        width = min(predictions.top or limits.CLASSES, len(predictor.classes.labels))
        if len(content) * (width + predictions.reasons) > limits.ANSWER_VALUES:
            remedy = "Send fewer rows, or set top or fewer reasons."
            raise too_large("values to answer with", limits.ANSWER_VALUES, remedy)
        if not (rows := [bodies.row_of(one, at, plan.columns) for at, one in enumerate(content)]):
            return []
        layout = self._layout(plan, tuple({name: None for row in rows for name in row}), strict)
        for names in dict.fromkeys(map(tuple, rows)) if strict else ():
            self._layout(plan, names, strict)
        # As in a list of dicts, a key that only other rows have is a gap.
        gaps = dict.fromkeys(layout.reader.places.values())
        return [
            _answer(predictor, predictions, layout, {**gaps, **row}, at)
            for at, row in enumerate(rows)
        ]

    def explain(self, content: Any, query_string: bytes) -> dict[str, Any]:
        predictor, options = self._asked(query_string, query.OF_EXPLAIN)
        plan, labels, asked = predictor.counts.plan, predictor.classes.labels, options.predictions
        cells = bodies.row_of(content, 0, plan.columns)
        layout = self._layout(plan, tuple(cells), options.strict)
        positive = None if asked.positive is None else labels[asked.positive]
        try:
            row = _read(layout.reader, cells, plan)
            said = contrast(predictor.program(row), row, positive, asked.gathering)
        except DecibanError as error:
            raise _bad_cell(error, 0) from None
        answer = said.to_dict(labels, asked.top)
        for part in (answer, *answer["reasons"]):  # JSON has no infinity.
            for key in part.keys() & {"decibans", "prior", "rest"}:
                part[key] = max(min(part[key], DECISIVE), -DECISIVE)
        return answer | ({"unknown_columns": layout.unknown} if layout.unknown else {})

    def description(self) -> dict[str, Any]:
        predictor = predictor_of(self.model)
        if self._described is None or self._described[0] is not predictor.counts.compiler:
            self._described = predictor.counts.compiler, description(predictor.counts)
        return self._described[1]

    def _asked(
        self, query_string: bytes, known: Collection[str]
    ) -> tuple[Predictor, query.Options]:
        predictor = predictor_of(self.model)
        if predictor.classes.labels is not self._labels or len(self._options) > _REMEMBERED:
            self._labels, self._options = predictor.classes.labels, {}
        if (options := self._options.get(key := (query_string, known))) is None:
            self._options[key] = options = query.options(
                self.model, query_string, known, self._usual
            )
        return predictor if options.prior is None else predictor_of(
            self.model, options.prior
        ), options

    def _layout(self, plan: Plan, names: tuple[str, ...], strict: bool) -> _Layout:
        try:
            if (layout := self._layouts.get(names)) is None:
                layout = _layout(plan, names)
                if len(self._layouts) >= _REMEMBERED:
                    self._layouts = {}
                if (
                    sum(map(len, names)) + 100 * (len(names) - len(plan.columns))
                    < _REMEMBERED_CHARACTERS
                ):
                    self._layouts[names] = layout
            if strict and layout.unknown:
                raise DecibanError(f"The model has no column {listed(layout.unknown)}.")
            if strict:
                layout.reader.note_absent(strict)
        except DecibanError as error:
            raise Refusal(422, error) from None
        return layout


def _layout(plan: Plan, names: tuple[str, ...]) -> _Layout:
    if len(names) > limits.COLUMNS:
        raise too_large("columns", limits.COLUMNS, "Send only those of the model.")
    roles = filter(None, (plan.group, plan.time.name if plan.time else None))
    known = set(matched({*plan.readable, *plan.left_out, *roles}, names).values())
    unknown = [name for name in names if name not in known][:_REPORTED_COLUMNS]
    return _Layout(RowReader(plan, names, counting=False), unknown)


def _answer(
    predictor: Predictor,
    predictions: Predictions,
    layout: _Layout,
    cells: Mapping[str, Any],
    number: int,
) -> dict[str, Any]:
    try:
        row = _read(layout.reader, cells, predictor.counts.plan)
        answer = predictions.answer(predictor.program(row), row)
    except DecibanError as error:
        raise _bad_cell(error, number) from None
    if layout.unknown and (unknown := [name for name in layout.unknown if name in cells]):
        answer["unknown_columns"] = unknown
    return answer


def _read(reader: RowReader, cells: Mapping[str, Any], plan: Plan) -> OneRow:
    if not _NESTED.isdisjoint(map(type, cells.values())):
        for name, place in reader.places.items():
            if name in plan.columns and type(cell := cells[place]) in _NESTED:
                is_flat = type(cell) is list and _NESTED.isdisjoint(map(type, cell))
                if not (is_flat and plan.columns[name].type in _HOLDS_LISTS):
                    fault = f"holds {quoted(cell)}, which is no {plan.columns[name].type}."
                    raise RowError.at(0, f" of column {quoted(name)} {fault}")
    row = reader.one_row(cells)
    row.columns = plan.readable  # With the spellings of the present counts.
    return row


def _bad_cell(error: DecibanError, number: int) -> Refusal:
    if isinstance(error, RowError):
        return Refusal(422, RowError.at(number, error.fault))
    return Refusal(422, f"Row {number + 1:,}: {error}")
