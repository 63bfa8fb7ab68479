"""Concatenated sources as one, and a source with constant columns added."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from deciban import arrow, buffers
from deciban.cells import numbers
from deciban.cells.arrays import distinct
from deciban.errors import DecibanError, listed, note, quoted
from deciban.sources.base import Kind, Source
from deciban.sources.files.streams import NoRowsError
from deciban.sources.memory.frames import widened
from deciban.sources.schema import conversion
from deciban.sources.schema.alignment import aligned, common_field

Reader = Callable[[], Iterator[pa.RecordBatch]]


class WithConstants(Source):
    """A source with further columns of one value each: a label, or the keys of a partition."""

    def __init__(self, source: Source, constants: Mapping[str, pa.Array], place: str) -> None:
        self._source, self._constants, self._place = source, constants, place
        self.once, self.costly = source.once, source.costly
        if (schema := source.schema) is not None:
            self.schema = pa.schema([*schema, *((n, one.type) for n, one in constants.items())])

    def retain(self) -> None:
        self._source.retain()
        self.once = self._source.once

    def names(self) -> list[str]:
        source_names = self._source.names()
        if taken := [name for name in source_names if name in self._constants]:
            raise DecibanError(f"{self._place} already has a column {quoted(taken[0])}. Rename it.")
        return [*source_names, *self._constants]

    def batches(self, kinds: Mapping[str, Kind] | None = None) -> Iterator[pa.RecordBatch]:
        self.names()
        for batch in self._source.batches(kinds):
            self.fraction_read = self._source.fraction_read
            zeros = buffers.from_numpy(np.zeros(batch.num_rows, np.int32))
            for name, value in self._constants.items():
                batch = batch.append_column(name, value.take(zeros))
            yield conversion.conform(batch, kinds)


def _key(name: str) -> str:
    return name.strip().casefold()


class _Part:
    """One of several sources, and what the whole calls each of its columns."""

    def __init__(self, place: str, source: Source, spellings: dict[str, str]) -> None:
        self.place, self.source = place, source
        source_names = source.names()
        loose = len(set(map(_key, source_names))) == len(source_names)
        self.renames = {n: spellings.setdefault(_key(n), n) if loose else n for n in source_names}

    def renamed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return arrow.renamed(batch, self.renames)

    def own_kinds(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        return {
            source_name: kinds[name] for source_name, name in self.renames.items() if name in kinds
        }

    def batches(self, kinds: Mapping[str, Kind]) -> Iterator[pa.RecordBatch]:
        return map(self.renamed, self.source.batches(self.own_kinds(kinds)))

    def fitted(self, kinds: Mapping[str, Kind], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        return (aligned(batch, schema, self.place) for batch in self.batches(kinds))


class Concatenated(Source):
    """The rows of one source after another's, with columns matched by name."""

    def __init__(self, sources: Sequence[tuple[str, Source]]) -> None:
        self._sources = sources
        self.costly = all(source.costly for _, source in sources)
        for _, source in sources:
            source.retain()  # Each is looked at before it is read.

    @cached_property
    def _parts(self) -> list[_Part]:
        parts, spellings, empty = [], dict[str, str](), []
        for place, source in self._sources:
            try:
                parts.append(_Part(place, source, spellings))
            except NoRowsError:
                empty.append(place)
        if not parts:
            raise NoRowsError(f"There are no rows in {listed(empty)}.")
        if empty:
            note(f"There are no rows in {listed(empty)}.")
        _compare(parts)
        return parts

    def names(self) -> list[str]:
        names = dict.fromkeys(name for part in self._parts for name in part.renames.values())
        # The last column is the default target, so it stays last.
        for last in list(self._parts[0].renames.values())[-1:]:
            names[last] = names.pop(last)
        return conversion.checked_names(list(names), "The set of files")

    def _schema(self, kinds: Mapping[str, Kind]) -> pa.Schema:
        """Stored types are widened to fit all. A guess is made where a column first has values."""
        by_name: dict[str, list[pa.Field]] = {name: [] for name in self.names()}
        blank: dict[str, pa.Field] = {}
        for part in self._parts:
            if (schema := part.source.schema) is not None:
                for field in conversion.conform(
                    part.renamed(arrow.empty_batch(schema)), kinds
                ).schema:
                    by_name.setdefault(field.name, []).append(field)
        for part in self._parts:
            wanted = {name for name in part.renames.values() if not by_name[name]}
            with suppress(NoRowsError):
                for batch in part.batches({**_kinds_of(by_name), **kinds}) if wanted else ():
                    for field, array in zip(batch.schema, batch.columns, strict=True):
                        blank.setdefault(field.name, field)
                        if field.name in wanted and _tells_type(array, field.name in kinds):
                            by_name[field.name].append(widened(field, kinds.get(field.name)))
                            wanted.remove(field.name)
                    if not wanted:
                        break
        return pa.schema(
            common_field(fields or [blank.get(name, pa.field(name, pa.large_string()))])
            for name, fields in by_name.items()
        )

    def shares(self, kinds: Mapping[str, Kind]) -> list[tuple[str, Reader]]:
        """Each source's place, and a call that reads its rows as `batches` does, in any process."""
        schema = self._schema(kinds)
        settled = {**_kinds_of({field.name: [field] for field in schema}), **kinds}
        return [(part.place, partial(part.fitted, settled, schema)) for part in self._parts]

    def batches(self, kinds: Mapping[str, Kind] | None = None) -> Iterator[pa.RecordBatch]:
        for number, (_, read) in enumerate(self.shares(kinds or {})):
            source = self._parts[number].source
            for batch in read():
                self.fraction_read = (number + (source.fraction_read or 0)) / len(self._parts)
                yield batch


def _tells_type(array: pa.Array, named: bool) -> bool:
    if pa.types.is_null(array.type):
        return False
    if named or not arrow.is_string(array.type):
        return True
    return not all(map(numbers.is_missing, distinct(array)[1]))


def _kinds_of(by_name: Mapping[str, Sequence[pa.Field]]) -> dict[str, Kind]:
    types = {name: fields[0].type for name, fields in by_name.items() if fields}
    return {
        name: "number" if arrow.is_number(kind) else "date" if arrow.is_date(kind) else "raw"
        for name, kind in types.items()
    }


def _compare(parts: Sequence[_Part]) -> None:
    """Refuse files that share no column, and point out the first that differs in some."""
    first, told = set(parts[0].renames.values()), False
    for part in parts[1:]:
        renamed = set(part.renames.values())
        labels = isinstance(part.source, WithConstants) and renamed != first
        if not (renamed & first) - ({"label"} if labels else set()):
            raise DecibanError(
                f"{part.place} and {parts[0].place} have no column in common: "
                f"one has {listed(sorted(renamed), 4)}, the other {listed(sorted(first), 4)}."
            )
        if renamed != first and not told:
            told = True
            note(
                f"Only one of {parts[0].place} and {part.place} has "
                f"{listed(sorted(renamed ^ first))}. "
                "A column's cells are missing where a file lacks it."
            )
