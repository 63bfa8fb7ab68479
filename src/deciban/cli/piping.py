"""`predict` on a pipe of lines, each of which is answered as it comes."""

import sys
from collections.abc import Collection, Iterator
from typing import cast

import numpy as np
import pyarrow as pa

from deciban.buffers import Floats
from deciban.errors import DecibanError, RowError, note
from deciban.io import pipe as live
from deciban.io.files.blocks import LineBlock
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import NoRowsError, Stream, packer_of
from deciban.io.formats import AS_ONE_DOCUMENT, as_documents, format_shown_by
from deciban.model.input_checks import FEWEST_ROWS
from deciban.model.row_reader import Chunk, RowReader
from deciban.predict.predictions import Predictions
from deciban.predict.predictor import Predictor
from deciban.threads import in_order


def live_reader(start: bytes, options: FileOptions) -> live.TextLines | live.JsonLines | None:
    """The reader for a pipe that starts so, if it holds a row a line."""
    kind, column = options.format, options.expected and options.expected.document_column
    if packer_of(start) or (b"\r" in start[:-1] and b"\n" not in start) or not start:
        return None
    if kind is None and options.encoding is None and not options.delimiter:
        kind = format_shown_by(start, options)
    if kind == "document" and not options.format:
        note(AS_ONE_DOCUMENT)  # A writer may be waiting for an answer to its first line.
    if kind == "txt" and column:
        if not options.format:
            note(as_documents(live.NAME))
        return live.TextLines(column, options)
    return (
        live.JsonLines()
        if kind == "jsonl" and not start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
        else None
    )


class Pipe:
    def __init__(
        self,
        predictor: Predictor,
        predictions: Predictions,
        keep: Collection[str],
        reader: live.TextLines | live.JsonLines,
        options: FileOptions,
    ) -> None:
        self._predictor, self._predictions, self._keep = predictor, predictions, keep
        self._reader, self._options = reader, options
        self._reading: RowReader | None = None
        self._names: list[str] = []
        self._rows, self._observed = 0, np.zeros(1)

    def answers(self, start: bytes) -> Iterator[pa.RecordBatch]:
        """All have the columns of the first. The lines before a faulty one are still answered."""
        for block in live.blocks(start, cast(Stream, sys.stdin.buffer), self._options):
            for batch in self._answered(block):
                self._names = self._names or batch.schema.names
                yield batch.select(self._names)
        if self._reading is None:
            raise NoRowsError(f"{live.NAME} has no rows.")
        watch, absent = self._predictor.counts.watch, self._reading.absent
        self._reading.note_absent()
        if self._rows >= FEWEST_ROWS and (
            told := watch.complaint(self._observed, self._rows, absent)
        ):
            note(told)

    def _answered(self, block: LineBlock) -> Iterator[pa.RecordBatch]:
        try:
            answers = (
                None
                if (batch := self._reader.batch(block)) is None
                else self._scored(batch, block.line)
            )
        except DecibanError as error:
            if block.lines == 1 and isinstance(error, RowError):
                raise RowError.at(block.line - 1, error.fault, f"{live.NAME}, line") from None
            if block.lines == 1:
                raise
            answers = None
        if answers is not None:
            yield from answers
        for half in live.halves(block) if answers is None else ():
            yield from self._answered(half)

    def _scored(self, batch: pa.RecordBatch, line: int) -> list[pa.RecordBatch]:
        if not batch.num_rows:
            return []
        predictor, reading = self._predictor, self._reading
        if reading is None or [*reading.kinds] != batch.schema.names:
            reading = RowReader(predictor.counts.plan, batch.schema.names, counting=False)
        predictions = self._predictions.keeping(reading.keep(self._keep), reading.kinds)

        def work(chunk: Chunk) -> tuple[pa.RecordBatch, Floats]:
            answers = predictions.batch(predictor.program(chunk), chunk, chunk.batch)
            return answers, predictor.counts.watch.observe(chunk, np.ones(chunk.size))

        width = len(predictor.classes.names) * (
            predictor.entries_per_row if predictions.reasons else 1
        )
        rows = live.conformed(batch, reading.kinds, self._options, line)
        answers, observed = zip(*in_order(work, reading.chunks([rows], width)), strict=True)
        self._reader.accept(batch)
        self._reading, self._rows = reading, self._rows + batch.num_rows
        self._observed = sum(observed, self._observed)
        return list(answers)
