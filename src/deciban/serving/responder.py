"""One model's answers to requests, as plain data."""

from collections.abc import Callable, Collection
from typing import Any

from deciban import limits
from deciban.errors import DecibanError, RowError, listed
from deciban.model.model import Model, counts_of, predictor_of
from deciban.predict.answers import Answers
from deciban.predict.contrast import contrast
from deciban.predict.predictor import Predictor
from deciban.predict.views import as_dict
from deciban.program.program import Classes
from deciban.serving import bodies, query
from deciban.serving.description import description
from deciban.serving.refusals import Refusal, too_large
from deciban.units import DECISIVE

_REMEMBERED_QUERIES = 64
_REPORTED_COLUMNS = 100


class Responder:
    """It only reads the model, and follows what others teach it."""

    def __init__(self, model: Model, usual: query.Texts) -> None:
        self.model, self._usual = model, usual
        self._options: dict[tuple[bytes, Collection[str]], tuple[Classes, dict[str, Any]]] = {}
        self._described: tuple[object, dict[str, Any]] | None = None
        self._predictor(b"", query.OF_PREDICT)

    def predict(self, content: Any, query_string: bytes) -> Any:
        """`content` is from `bodies.decoded`."""
        predictor = self._predictor(query_string, query.OF_PREDICT)
        if type(content) is not list:
            return _answered(predictor, content, 0, as_dict)
        width = min(predictor.options.top or limits.CLASSES, len(predictor.counts.names))
        if len(content) * (width + predictor.options.reasons) > limits.ANSWER_VALUES:
            remedy = "Send fewer rows, or set top or fewer reasons."
            raise too_large("values to answer with", limits.ANSWER_VALUES, remedy)
        return [_answered(predictor, item, at, as_dict) for at, item in enumerate(content)]

    def explain(self, content: Any, query_string: bytes) -> dict[str, Any]:
        return _answered(self._predictor(query_string, query.OF_EXPLAIN), content, 0, _explanation)

    def description(self) -> dict[str, Any]:
        predictor = predictor_of(self.model)
        if self._described is None or self._described[0] is not predictor.counts.compiler:
            self._described = predictor.counts.compiler, description(predictor.counts)
        return self._described[1]

    def _predictor(self, query_string: bytes, known: Collection[str]) -> Predictor:
        classes, key = counts_of(self.model).classes, (query_string, known)
        try:
            read_for, options = self._options.get(key, (None, {}))
            if read_for is not classes:
                if len(self._options) >= _REMEMBERED_QUERIES:
                    self._options = {}
                options = query.options(classes, query_string, known, self._usual)
                self._options[key] = classes, options
            return predictor_of(self.model, **options)
        except DecibanError as error:
            raise Refusal(400, str(error).removeprefix("--")) from None


def _explanation(answers: Answers) -> dict[str, Any]:
    explained = contrast(answers).to_dict()
    for part in (explained, *explained["reasons"]):  # JSON has no infinity.
        for key in part.keys() & {"decibans", "prior", "rest"}:
            part[key] = max(min(part[key], DECISIVE), -DECISIVE)
    return explained


def _answered(
    predictor: Predictor, item: Any, number: int, view: Callable[[Answers], dict[str, Any]]
) -> dict[str, Any]:
    row = bodies.row_of(item, number)
    try:
        reader = predictor.counts.readers.of(row)
        if reader.unknown and predictor.options.strict:
            raise DecibanError(f"The model has no column {listed(reader.unknown)}.")
        answer = view(predictor.answer(reader.one_row(row)))
    except DecibanError as error:
        raise Refusal(422, RowError.of(error, number)) from None
    if reader.unknown:
        answer["unknown_columns"] = reader.unknown[:_REPORTED_COLUMNS]
    return answer
