"""Files whose cells are strings until their columns' kinds are known."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar, cast

import pyarrow as pa

from deciban import arrow
from deciban.columns.cells.arrays import without_gaps
from deciban.columns.cells.numbers import Decimal
from deciban.columns.cells.values import USUAL_GAPS
from deciban.errors import DecibanError, quoted
from deciban.io.csv.layout import Layout
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import FileSource, Input, NoRowsError
from deciban.io.schema import conversion
from deciban.io.schema.infer_types import Clues
from deciban.io.source import (
    ASIDE,
    HEADER,
    IGNORE_CASE,
    RAW,
    STYLE,
    UNTYPED,
    ZONE,
    Kind,
    Kinds,
    written,
)
from deciban.threads import MOST_FILE_THREADS, in_order

Portion = TypeVar("Portion")


class FileCells(NamedTuple):
    arrays: dict[str, pa.Array]
    place: Callable[[int], str]  # Where in the file a row stands.
    written: Mapping[str, pa.Array] = {}  # The kept columns that `arrays` has otherwise.
    absences: Mapping[str, pa.Array] = {}


class UntypedFile(FileSource, Generic[Portion]):
    """Looks at as much of the file as it takes to settle every column, then reads it all."""

    usual_decimal: Decimal = "point first"

    def __init__(self, file: Input, options: FileOptions, *, typed: bool = False) -> None:
        super().__init__(file, options)
        flags = [] if typed else [UNTYPED] if options.keep_case else [UNTYPED, IGNORE_CASE]
        self._metadata = dict.fromkeys(flags, b"1")
        self._clues: dict[tuple[str, Kind | None], Clues] = {}
        self._types: dict[str, str] = {}
        self._roles: dict[str, str] = {}
        self._witnesses: list[Clues] = []

    def lay_out(self, layout: Layout) -> None:
        """Take on what the first rows of a table say of it."""
        self._layout, (_, types, roles) = layout, layout.declared
        self._metadata[HEADER] = b"1" if layout.header else b"0"
        self._types = {name: types[at] for name, at in layout.columns.items() if at in types}
        self._roles = {name: roles[at] for name, at in layout.columns.items() if at in roles}
        self.target = next((name for name, role in self._roles.items() if role == "target"), None)

    def names(self) -> list[str]:
        return list(self._layout.columns)

    @abstractmethod
    def portions(self, *, last: bool) -> Iterator[Portion]:
        """The file in parts that threads can work on. `last` is as for `Input.text`."""

    @abstractmethod
    def cells(self, portion: Portion, kinds: Kinds) -> FileCells:
        """A portion's cells, for columns that are to become `kinds`, as far as that is known.

        Where some column is kept, only the empty cells are null.
        """

    def fraction(self, portion: Portion) -> float | None:
        return self.file.fraction_read()

    def batches(self, kinds: Kinds | None = None) -> Iterator[pa.RecordBatch]:
        given = {name: (kinds or {}).get(name) for name in self.names()}
        clues = self._survey(given)
        styles, settled, marks = self._styles(clues, given), {}, {}
        for name, kind in given.items():
            kind = kind or RAW._replace(type=clues[name].kind or "raw")  # type: ignore[arg-type]
            settled[name] = kind._replace(
                style=styles[name], gaps=(*kind.gaps, *self.options.missing)
            )
            told = {ZONE: clues[name].zone, STYLE: styles[name]}
            told[ASIDE] = "the file says that it is no evidence" * (
                self._roles.get(name) == "aside"
            )
            marks[name] = self._metadata | {
                key: text.encode() for key, text in told.items() if text
            }
        empty = True

        def work(portion: Portion) -> tuple[Portion, pa.RecordBatch]:
            return portion, self._batch(given, settled, marks, portion)

        for portion, batch in in_order(work, self.portions(last=True), MOST_FILE_THREADS):
            self.fraction_read = self.fraction(portion)
            if batch.num_rows:
                empty = False
                yield batch
        if empty:
            raise NoRowsError(f"{self.file.name} has no rows.")

    def _survey(self, given: Mapping[str, Kind | None]) -> dict[str, Clues]:
        new = {
            name: Clues(kind.type if kind else self._types.get(name))
            for name, kind in given.items()
            if (name, kind) not in self._clues
        }
        every = {name: new.get(name) or self._clues[name, kind] for name, kind in given.items()}
        pending = {name: clues for name, clues in new.items() if clues.kind != "raw"}
        named = {name: kind._replace(is_kept=False) for name, kind in given.items() if kind}
        for number, portion in enumerate(self.portions(last=False) if pending else ()):
            if number == 1:
                self.retain()  # Planning, too, may have to look further than the first rows.
            arrays = self.cells(portion, named).arrays
            for name, clues in pending.items():
                kind = given[name] or RAW
                if arrow.is_string(arrays[name].type):
                    array = without_gaps(arrays[name], (*kind.gaps, *self.options.missing))
                    clues.gather(array, self.options.date_format, kind.style)
                else:
                    clues.kind = clues.kind or "raw"
            if number == 0 and any(
                clues.doubtful and not clues.style for clues in pending.values()
            ):
                self._witnesses = _witnesses(arrays, given)
            shown = self._styles(every, given, or_usual=False)
            pending = {
                name: clues
                for name, clues in pending.items()
                if clues.kind is None or (clues.doubtful and not shown[name])
            }
            if not pending:
                break
        for name, clues in new.items():
            self._clues[name, given[name]] = clues
            if clues.remark and not (clues.kind == "date" and self.options.date_format):
                self.note(f"column {quoted(name)} {clues.remark}.")
        return every

    def _styles(
        self, clues: Mapping[str, Clues], given: Mapping[str, Kind | None], or_usual: bool = True
    ) -> dict[str, str | None]:
        """The option's style goes first, then the column's own, then that of all the others.

        Where those are written as in training, the column's style in training goes before theirs.
        """
        usual = {name: kind and kind.style for name, kind in given.items()}
        styles: dict[str, str | None] = dict.fromkeys(clues)
        for kind, option in (("number", self.options.decimal), ("date", self.options.date_format)):
            shown = {name: column.style for name, column in clues.items() if column.kind == kind}
            unread = {column.style for column in self._witnesses if column.kind == kind}
            others = {style for style in (*shown.values(), *unread) if style}
            shared = next(iter(others)) if len(others) == 1 else None
            is_other = not any(style and style == usual[name] for name, style in shown.items())
            for name, style in shown.items():
                fallback = usual[name] if shared or or_usual else None
                if fallback == "." and not shared and self.usual_decimal == "either":
                    fallback = "point first"  # Between semicolons, 1,234 is hardly a thousand.
                styles[name] = (
                    option or style or (shared if is_other else None) or fallback or shared
                )
        return styles

    def _batch(
        self,
        given: Mapping[str, Kind | None],
        kinds: Kinds,
        marks: Mapping[str, dict[bytes, bytes]],
        portion: Portion,
    ) -> pa.RecordBatch:
        cells, place, as_written, absences = self.cells(portion, kinds)
        kept = {
            written(name): as_written.get(name, cells[name])
            for name, kind in kinds.items()
            if kind.is_kept
        }
        usual_gaps = USUAL_GAPS if kept and UNTYPED in self._metadata else ()
        arrays = []
        for name, array in cells.items():
            try:
                array = without_gaps(array, usual_gaps)
                arrays.append(converted(array, kinds[name], self.usual_decimal))
                self._keep_to_training(array, given[name], kinds[name])
            except conversion.CellError as error:
                remedy = f"Mend or empty the cell, or use --missing {quoted(error.text.strip())}"
                if given[name] is None:
                    remedy += f" or --family {quoted(name + '=categorical', 80)}"
                raise DecibanError(place(error.row) + error.fault(name, remedy)) from None
        kept |= absences
        arrays += kept.values()
        fields = [
            pa.field(name, array.type, metadata=marks.get(name) or None)
            for name, array in zip([*cells, *kept], arrays, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))

    def _keep_to_training(self, array: pa.Array, asked: Kind | None, settled: Kind) -> None:
        """Only an option may give a cell another value than the model's own style does."""
        option = self.options.date_format if settled.type == "date" else self.options.decimal
        if asked and asked.style and not option and arrow.is_string(array.type):
            array = without_gaps(array, settled.gaps)
            conversion.refuse_other_readings(array, asked, settled.style)


def _witnesses(arrays: Mapping[str, pa.Array], given: Mapping[str, Kind | None]) -> list[Clues]:
    """The columns that a model does not read still show how the file is written."""
    witnesses = []
    for name, kind in given.items():
        if kind and kind.is_unread and arrow.is_string(arrays[name].type):
            witnesses.append(clues := Clues())
            clues.gather(arrays[name], None, None)
    return witnesses


def converted(array: pa.Array, kind: Kind, usual: Decimal = "point first") -> pa.Array:
    """Every cell must fit the style of `kind`."""
    if kind.type == "raw" or not arrow.is_string(array.type):
        return conversion.as_kind(array, kind)
    array = without_gaps(array, kind.gaps)
    if kind.type == "date":
        return conversion.to_dates(array, kind.style)
    return without_gaps(conversion.to_numbers(array, cast(Decimal, kind.style or usual)), kind.gaps)
