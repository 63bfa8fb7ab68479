"""Files whose cells are strings until their columns' kinds are known."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar, cast

import pyarrow as pa

from deciban import arrow
from deciban.cells.numbers import Decimal
from deciban.errors import DecibanError, quoted
from deciban.sources.base import IGNORE_CASE, UNTYPED, ZONE, Kind
from deciban.sources.files.blocks import MOST_THREADS
from deciban.sources.files.options import FileOptions
from deciban.sources.files.streams import FileSource, Input, NoRowsError
from deciban.sources.schema import conversion
from deciban.sources.schema.infer_types import Clues
from deciban.threads import in_order

Portion = TypeVar("Portion")
Kinds = Mapping[str, Kind]


class Cells(NamedTuple):
    arrays: dict[str, pa.Array]
    place: Callable[[int], str]  # Where in the file a row stands.


class UntypedFile(FileSource, Generic[Portion]):
    """Looks at as much of the file as it takes to settle every column, then reads it all."""

    usual_decimal: Decimal = "point first"

    def __init__(self, file: Input, options: FileOptions, *, typed: bool = False) -> None:
        super().__init__(file, options)
        flags = [] if typed else [UNTYPED] if options.keep_case else [UNTYPED, IGNORE_CASE]
        self._metadata = dict.fromkeys(flags, b"1")
        self._clues: dict[tuple[str, Kind | None], Clues] = {}
        self._styles: dict[str, str | None] = {}

    @abstractmethod
    def portions(self, *, last: bool) -> Iterator[Portion]:
        """The file in parts that threads can work on. `last` is as for `Input.text`."""

    @abstractmethod
    def cells(self, portion: Portion, kinds: Kinds) -> Cells:
        """A portion's cells, for columns that are to become `kinds`, as far as that is known."""

    def fraction(self, portion: Portion) -> float | None:
        return self.file.fraction_read()

    def batches(self, kinds: Kinds | None = None) -> Iterator[pa.RecordBatch]:
        given = kinds or {}
        clues = self._survey(given)
        settled = {name: column_clues.kind or "raw" for name, column_clues in clues.items()}
        styles = {name: self._style(column_clues) for name, column_clues in clues.items()}
        marks = {
            name: self._metadata | ({ZONE: column_clues.zone.encode()} if column_clues.zone else {})
            for name, column_clues in clues.items()
        }
        empty = True

        def work(portion: Portion) -> tuple[Portion, pa.RecordBatch]:
            return portion, self._batch(given, settled, styles, marks, portion)

        for portion, batch in in_order(work, self.portions(last=True), MOST_THREADS):
            self.fraction_read = self.fraction(portion)
            if batch.num_rows:
                empty = False
                yield batch
        if empty:
            raise NoRowsError(f"{self.file.name} has no rows.")

    def _survey(self, given: Kinds) -> dict[str, Clues]:
        keys = [(name, given.get(name)) for name in self.names()]
        new = {key: Clues(key[1]) for key in keys if key not in self._clues}
        pending = {name: clues for (name, kind), clues in new.items() if kind != "raw"}
        known = self._clues | new
        for portion in self.portions(last=False) if pending else ():
            arrays = self.cells(portion, given).arrays
            for name, clues in pending.items():
                if arrow.is_string(arrays[name].type):
                    clues.gather(arrays[name], self.options.date_format)
                else:
                    clues.kind = clues.kind or "raw"
            self._styles = {kind: self._shared_style(kind, known) for kind in ("number", "date")}
            pending = {
                name: clues
                for name, clues in pending.items()
                if clues.kind is None or (clues.doubtful and not self._style(clues))
            }
            if not pending:
                break
        self._clues = known
        for (name, _), clues in new.items():
            if clues.remark and not (clues.kind == "date" and self.options.date_format):
                self.note(f"column {quoted(name)} {clues.remark}.")
        return {key[0]: known[key] for key in keys}

    def _option(self, kind: str | None) -> str | None:
        return self.options.decimal if kind == "number" else self.options.date_format

    def _shared_style(
        self, kind: str, known: Mapping[tuple[str, Kind | None], Clues]
    ) -> str | None:
        """The style for a column that shows none: the option's, or that of all the others."""
        shown = {clues.style for clues in known.values() if clues.kind == kind and clues.style}
        return self._option(kind) or (shown.pop() if len(shown) == 1 else None)

    def _style(self, clues: Clues) -> str | None:
        return self._option(clues.kind) or clues.style or self._styles.get(clues.kind or "")

    def _batch(
        self,
        given: Kinds,
        kinds: Kinds,
        styles: Mapping[str, str | None],
        marks: Mapping[str, dict[bytes, bytes]],
        portion: Portion,
    ) -> pa.RecordBatch:
        strings, place = self.cells(portion, kinds)
        arrays = []
        for name, array in strings.items():
            try:
                arrays.append(converted(array, kinds[name], styles[name], self.usual_decimal))
            except conversion.CellError as error:
                remedy = "Mend or empty the cell"
                if name not in given:
                    remedy += f", or use --family {quoted(name + '=categorical', 80)}"
                raise DecibanError(place(error.row) + error.fault(name, remedy)) from None
        fields = [
            pa.field(name, array.type, metadata=marks[name] or None)
            for name, array in zip(strings, arrays, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def converted(
    array: pa.Array, kind: Kind, style: str | None, usual: Decimal = "point first"
) -> pa.Array:
    if kind == "raw":
        return array
    if not arrow.is_string(array.type):
        return conversion.as_kind(array, kind)
    if kind == "date":
        return conversion.to_dates(array, style)
    return conversion.to_numbers(array, cast(Decimal, style or usual))
