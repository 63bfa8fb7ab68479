"""Every row's held-out answer, gathered fold by fold and written in the order of the source."""

import os
from collections.abc import Collection, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa

from deciban.buffers import Floats, Integers
from deciban.io.source import Source
from deciban.io.writers import write_batches
from deciban.model.labels import read_labels
from deciban.model.row_reader import RowReader
from deciban.names import every_named
from deciban.predict.decisions import Costs, Decider
from deciban.predict.predictor import Predictor
from deciban.predict.views import prediction_batch, probability_columns


class PredictionFile:
    """They wait in a file, by the number of their row. A row of zeros has no answer."""

    def __init__(
        self, file: IO[bytes], source: Source, path: str | os.PathLike[str], keep: Collection[str]
    ) -> None:
        self._file, self._path, self._keep = file, path, keep
        every_named(keep, source.names())  # A slip is better told before the work.

    def add(self, numbers: Integers, probabilities: Floats) -> None:
        if len(numbers):
            first = int(numbers.min())
            window = self._read(first, int(numbers.max()) + 1 - first, probabilities.shape[1])
            window[numbers - first] = probabilities
            self._file.seek(first * window[0].nbytes)
            self._file.write(window.data)

    def write(
        self, whole: Predictor, source: Source, reader: RowReader, costs: Costs | None
    ) -> None:
        """`whole` answers for the rows that have no label or no weight, which no model counted."""
        known, classes = whole.counts.classes, len(whole.counts.names)
        decider = Decider.of(known, costs)
        reader.keep(self._keep)

        def batches() -> Iterator[pa.RecordBatch]:
            for chunk in reader.chunks(source.batches(reader.kinds), classes):
                probabilities = self._read(chunk.first, chunk.size, classes)
                if (is_uncounted := read_labels(reader.plan, chunk).labels.weights == 0).any():
                    probabilities[is_uncounted] = whole.answer(chunk).probabilities[is_uncounted]
                has_answer = probabilities.sum(1) > 0
                decisions = np.where(has_answer, decider.decide(probabilities), -1)
                columns = probability_columns(known, probabilities, has_answer)
                yield prediction_batch(chunk, known, decisions, columns)

        write_batches(batches(), self._path)

    def _read(self, first: int, rows: int, classes: int) -> Floats:
        window: Any = np.zeros((rows, classes))
        self._file.seek(first * classes * window.itemsize)
        self._file.readinto(window.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        return window
