"""Files whose cells are strings until their columns' kinds are known.

A column holds numbers, dates or words, and its cells show how those are written.
"""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np
import pyarrow as pa

from deciban import arrow
from deciban.buffers import Array
from deciban.columns.cells import dates, numbers
from deciban.columns.cells.arrays import without_gaps
from deciban.columns.cells.values import USUAL_GAPS
from deciban.errors import DecibanError, quoted
from deciban.io import source
from deciban.io.csv.layout import Layout
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import FileSource, Input, NoRowsError
from deciban.io.schema import conversion
from deciban.io.source import ASIDE, HEADER, IGNORE_CASE, RAW, STYLE, UNTYPED, ZONE, Kind, Kinds
from deciban.threads import MOST_FILE_THREADS, in_order

_SAMPLE = 2000  # The most cells of a batch that Python looks at.
_FIRST_CELLS = 20
_EXACT_DIGITS = 15
_STRAY_SHARE = 0.1
_VALUES_PER_STRAY = 5
_CODE_SHARE = 0.02  # Fewer cells such as "07" are slips of typing.
_SHORTEST_CODE = 4
_TIME_SLOTS = 48  # So few times of day do as well as categories.
_NO_EVIDENCE = "the file says that it is no evidence"

Portion = TypeVar("Portion")
_Given = Mapping[str, Kind | None]  # What each column is asked to become, if anything.


@dataclass
class _Clues:
    """What the cells of a column have shown so far."""

    kind: str | None = None
    style: str | None = None  # The decimal mark, or the order of day and month.
    zone: str | None = None  # The offset from UTC of the first dates, if they have one.
    doubtful: bool = False  # Whether some cell reads differently in another style.
    remark: str | None = None  # What the user should hear of the column.

    def gather(self, array: pa.Array, date_format: str | None, usual: str | None) -> None:
        if self.kind is None:
            self._guess(array, date_format)
        if self.kind in ("number", "date") and self.style is None:
            if self.kind == "date" and dates.is_pattern(usual) and _fits_pattern(array, str(usual)):
                self.style = usual
            else:
                self._find_style(array)
            if self.kind == "date" and dates.MONTH_FIRST in (usual, self.style):
                first = conversion.cells_at(array, conversion.filled_rows(array)[:_FIRST_CELLS])
                if any(map(dates.has_points, first)):
                    self.style = "%m.%d.%Y" if self.style == dates.MONTH_FIRST else dates.DAY_FIRST

    def _guess(self, array: pa.Array, date_format: str | None) -> None:
        values, others = conversion.plain_numbers(array, ".")
        bare = ~np.isnan(values)
        if date_format and _fits_pattern(array, date_format):
            self.kind = "date"
        elif bare.any() and self._has_codes(array, bare):
            self.kind = "raw"
        elif bare.any() and not others:
            self.kind = "number"
        else:
            rows = conversion.filled_rows(array)
            cells = Counter(conversion.cells_at(array, _spread(rows)))
            if all(map(numbers.is_missing, cells)):  # The few that say more must not be missed.
                cells = Counter(conversion.cells_at(array, rows))
            self._weigh({text: n for text, n in cells.items() if not numbers.is_missing(text)})

    def _weigh(self, cells: dict[str, int]) -> None:
        """A few strays do not make numbers into words: they are refused when they are read."""
        if not cells:
            return
        total, remark = sum(cells.values()), self.remark
        has_times = len(cells) > _TIME_SLOTS and any(":" in text for text in cells)
        for kind, readings in [*conversion.READINGS.items(), *[("number", _is_time)] * has_times]:
            strays = [text for text in cells if not readings(text)]
            count = sum(cells[text] for text in strays)
            distinct = len(cells) - len(strays)
            varied = distinct >= _VALUES_PER_STRAY * len(strays)
            rare = count <= _STRAY_SHARE * total or (count == 1 and distinct > 1)
            if distinct and (rare or varied):
                self.kind, self.remark = kind, remark
                return
            if 2 * count <= total:
                self.remark = f"is read as words, because it has cells such as {quoted(strays[0])}"
        self.kind = "raw"

    def _find_style(self, array: pa.Array) -> None:
        if self.kind == "date" and not self.zone:
            first = conversion.cells_at(array, conversion.filled_rows(array)[:_FIRST_CELLS])
            self.zone = next(filter(None, map(dates.zone_of, first)), None)
        for text, by_style in conversion.telling_cells(array, self.kind or "number"):
            self.doubtful |= self.kind == "date" or len(set(by_style.values())) > 1
            if len(by_style) == 1:
                self.style = next(iter(by_style))
                if self.style == dates.DAY_FIRST and not re.search(r"\d{4}", text):
                    self.remark = (
                        f"has dates such as {quoted(text)}, which are read with the year "
                        "last. If it comes first, use --date-format"
                    )
                return

    def _has_codes(self, array: pa.Array, bare: Array) -> bool:
        """Whether its cells are digits that a number would not keep: "01", or too many of them."""
        offsets, data = arrow.string_parts(array)
        rows, lengths = np.flatnonzero(bare), np.diff(offsets)[bare]
        starts = offsets[rows]
        second = data[starts + (lengths > 1)]
        padded = (data[starts] == ord("0")) & (lengths > 1) & (second - ord("0") < 10)
        suspects = rows[padded | (lengths > _EXACT_DIGITS)]
        looked_at = conversion.cells_at(array, _spread(suspects))
        if not (codes := list(filter(str.isdigit, looked_at))):
            return False
        share = len(codes) / len(looked_at) * len(suspects) / len(rows)
        are_codes = share > _CODE_SHARE or _SHORTEST_CODE <= lengths.min() == lengths.max()
        code = quoted(codes[0])
        if not are_codes:
            self.remark = f"is read as numbers, {code} too. For codes, use --family"
        elif share <= _STRAY_SHARE:
            self.remark = f"is read as codes, because of {code}. For numbers, use --family"
        return bool(are_codes)


def _is_time(text: str) -> Any:
    return numbers.seconds(text) is not None


def _spread(rows: Array) -> Array:
    return rows[:: len(rows) // _SAMPLE + 1]


def _fits_pattern(array: pa.Array, pattern: str) -> bool:
    cells = set(conversion.cells_at(array, _spread(conversion.filled_rows(array))))
    fits = [dates.by_pattern(text, pattern) for text in cells if not numbers.is_missing(text)]
    return bool(fits) and fits.count(None) <= _STRAY_SHARE * len(fits)


class FileCells(NamedTuple):
    arrays: dict[str, pa.Array]
    place: Callable[[int], str]  # Where in the file a row stands.
    written: Mapping[str, pa.Array] = {}  # The kept columns that `arrays` has otherwise.
    absences: Mapping[str, pa.Array] = {}


class UntypedFile(FileSource, Generic[Portion]):
    """Looks at as much of the file as it takes to settle every column, then reads it all."""

    usual_decimal: numbers.Decimal = "point first"

    def __init__(self, file: Input, options: FileOptions, *, typed: bool = False) -> None:
        super().__init__(file, options)
        flags = [] if typed else [UNTYPED] if options.keep_case else [UNTYPED, IGNORE_CASE]
        self._metadata = dict.fromkeys(flags, "1")
        self._clues: dict[tuple[str, Kind | None], _Clues] = {}
        self._types: dict[str, str] = {}
        self._roles: dict[str, str] = {}
        self._witnesses: list[_Clues] = []

    def lay_out(self, layout: Layout) -> None:
        """Take on what the first rows of a table say of it."""
        self._layout, (_, types, roles) = layout, layout.declared
        self._metadata[HEADER] = "1" if layout.header else "0"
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
            marks_of_gaps = (*kind.gaps, *self.options.missing)
            settled[name] = kind._replace(style=styles[name], gaps=marks_of_gaps)
            aside = _NO_EVIDENCE if self._roles.get(name) == "aside" else None
            told = {ZONE: clues[name].zone, STYLE: styles[name], ASIDE: aside}
            if metadata := self._metadata | {key: text for key, text in told.items() if text}:
                marks[name] = metadata
        empty = True

        def work(portion: Portion) -> tuple[Portion, pa.RecordBatch]:
            return portion, self._batch(given, settled, marks, portion)

        for portion, batch in in_order(work, self.portions(last=True), MOST_FILE_THREADS):
            if batch.num_rows:
                self.fraction_read = self.fraction(portion)
                empty = False
                yield batch
        if empty:
            raise NoRowsError(f"{self.file.name} has no rows.")

    def _survey(self, given: _Given) -> dict[str, _Clues]:
        types = self._types | {name: kind.type for name, kind in given.items() if kind}
        unseen = (name for name, kind in given.items() if (name, kind) not in self._clues)
        new = {name: _Clues(types.get(name)) for name in unseen}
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
            is_in_doubt = any(clues.doubtful and not clues.style for clues in pending.values())
            if number == 0 and is_in_doubt:
                # The columns that a model does not read still show how the file is written.
                unread = (arrays[name] for name, kind in named.items() if kind.is_unread)
                self._witnesses = []
                for array in (each for each in unread if arrow.is_string(each.type)):
                    self._witnesses.append(witness := _Clues())
                    witness.gather(array, None, None)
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
        self, clues: Mapping[str, _Clues], given: _Given, or_usual: bool = True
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
                foreign = shared if is_other else None
                styles[name] = option or style or foreign or fallback or shared
        return styles

    def _batch(
        self, given: _Given, kinds: Kinds, marks: Mapping[str, object], portion: Portion
    ) -> pa.RecordBatch:
        cells, place, as_written, absences = self.cells(portion, kinds)
        to_keep = (name for name, kind in kinds.items() if kind.is_kept)
        kept = {source.written(name): as_written.get(name, cells[name]) for name in to_keep}
        usual_gaps = USUAL_GAPS if kept and UNTYPED in self._metadata else ()
        arrays = {}
        for name, array in cells.items():
            try:
                array = without_gaps(array, usual_gaps)
                arrays[name] = self._converted(array, kinds[name], given[name])
            except conversion.CellError as error:
                remedy = f"Mend or empty the cell, or use --missing {quoted(error.text.strip())}"
                if given[name] is None:
                    remedy += f" or --family {quoted(name + '=categorical', 80)}"
                raise DecibanError(place(error.row) + error.fault(name, remedy)) from None
        arrays |= kept | dict(absences)
        fields = [pa.field(name, arrays[name].type, metadata=marks.get(name)) for name in arrays]
        return pa.RecordBatch.from_arrays(list(arrays.values()), schema=pa.schema(fields))

    def _converted(self, array: pa.Array, kind: Kind, asked: Kind | None) -> pa.Array:
        """Every cell must fit the style of `kind`."""
        if kind.type == "raw" or not arrow.is_string(array.type):
            return conversion.as_kind(array, kind)
        array = without_gaps(array, kind.gaps)
        if kind.type == "date":
            values = conversion.to_dates(array, kind.style)
        else:
            decimal = cast(numbers.Decimal, kind.style or self.usual_decimal)
            values = without_gaps(conversion.to_numbers(array, decimal), kind.gaps)
        # Only an option may give a cell another value than the model's own style does.
        option = self.options.date_format if kind.type == "date" else self.options.decimal
        if asked and asked.style and not option:
            conversion.refuse_other_readings(array, asked, kind.style)
        return values
