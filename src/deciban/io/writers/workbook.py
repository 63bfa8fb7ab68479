"""Excel workbooks. Text is stored as text, so no cell is ever a formula."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow as pa
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from deciban.arrow import decoded, is_date
from deciban.errors import DecibanError, quoted
from deciban.io.writers.cells import as_text, plain_values

# What Excel can hold.
ROWS = 1_048_576
COLUMNS = 16_384
CELL_CHARACTERS = 32_767
_EXACT_INTEGERS = 10**15
_FIRST_DAY = datetime(1900, 3, 1)  # Before it, Excel's calendar is a day out.


class _Exact(float):
    """XlsxWriter formats numbers to 16 digits, one fewer than a float may need."""

    def __format__(self, spec: str) -> str:
        return repr(self).upper()


def _values(array: pa.Array) -> list[Any]:
    array = decoded(array)
    values = plain_values(array)
    if pa.types.is_decimal(array.type):
        return [float(text) if text and len(text) <= 16 else text for text in values]
    # A sheet has no time zones, so moments that carry one stay ISO text.
    if not is_date(array.type) or getattr(array.type, "tz", None):
        return values
    kind = date if pa.types.is_date(array.type) else datetime
    first = _FIRST_DAY.date().isoformat()
    return [
        kind.fromisoformat(text) if text and text >= first and text[4] == "-" else text
        for text in values
    ]


class _Sheet:
    def __init__(self, book: Any, place: str) -> None:
        self.cells, self._place, self._row = book.add_worksheet(), place, 0
        self._date_styles = {
            date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }

    def add(self, batch: pa.RecordBatch) -> None:
        names = batch.schema.names
        if len(names) > COLUMNS:
            raise self._too_much(f"a sheet holds {COLUMNS:,} columns, not {len(names):,}")
        if self._row == 0:
            self.cells.freeze_panes(1, 0)
            for column, name in enumerate(names):
                width = 19 if is_date(batch.schema.field(column).type) else 12
                self.cells.set_column(column, column, min(40, max(width, len(name) + 2)))
            self._add_row(names, names)
        if self._row + batch.num_rows > ROWS:
            raise self._too_much(f"a sheet holds {ROWS - 1:,} rows, and there are more")
        for values in zip(*map(_values, batch.columns), strict=True):
            self._add_row(values, names)

    def _add_row(self, values: Sequence[Any], names: Sequence[str]) -> None:
        for column, value in enumerate(values):
            if isinstance(value, bool):
                self.cells.write_boolean(self._row, column, value)
            elif isinstance(value, float):
                self.cells.write_number(self._row, column, _Exact(value))
            elif isinstance(value, int) and abs(value) < _EXACT_INTEGERS:
                self.cells.write_number(self._row, column, value)
            elif isinstance(value, date):
                self.cells.write_datetime(self._row, column, value, self._date_styles[type(value)])
            elif text := as_text(value):
                self._add_text(column, text, names[column])
        self._row += 1

    def _add_text(self, column: int, text: str, name: str) -> None:
        if len(text.encode("utf-16-le")) > 2 * CELL_CHARACTERS:
            where = f"row {self._row:,}" if self._row else "the name"
            raise self._too_much(
                f"a cell holds {CELL_CHARACTERS:,} characters, "
                f"and {where} of column {quoted(name)} has more"
            )
        if text.startswith("<r>"):
            # XlsxWriter would take this for its own markup, and copy it into the file unescaped.
            self.cells.write_rich_string(self._row, column, text[0], text[1], text[2:])
        else:
            self.cells.write_string(self._row, column, text)

    def _too_much(self, reason: str) -> DecibanError:
        return DecibanError(f"Cannot write {self._place}: {reason}. Write .csv or .parquet.")


def write(batches: Iterable[pa.RecordBatch], file: IO[bytes], place: str) -> None:
    with TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        book = xlsxwriter.Workbook(file, options)
        sheet = _Sheet(book, place)
        with sheet.cells.row_data_fh:  # Closing the book closes it too, but only after packing.
            for batch in batches:
                sheet.add(batch)
            try:
                book.close()
            except FileCreateError as error:
                raise error.args[0] from None
