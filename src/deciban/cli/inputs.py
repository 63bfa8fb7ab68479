"""From paths and typed values to a source of rows."""

import glob
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa

from deciban import arrow, sources
from deciban.cli.flags import FileFlags
from deciban.errors import DecibanError, listed, note, quoted
from deciban.features.rows import OneRow
from deciban.model.model import Model, counts_of, scorer_of
from deciban.model.option_texts import halves
from deciban.names import matched, named
from deciban.sources.base import Kind, Source

# What the readers call the columns that a file does not name.
_LABEL, _DOCUMENT = "label", "text"


class _Renamed(Source):
    def __init__(self, source: Source, new_names: Mapping[str, str]) -> None:
        self._source, self._new_names, self.once = source, new_names, source.once
        self.files = source.files
        if reopen := source.with_files:
            self.with_files = lambda: _Renamed(reopen(), new_names)

    def retain(self) -> None:
        self._source.retain()
        self.once = self._source.once

    def names(self) -> list[str]:
        return [self._new_names.get(name, name) for name in self._source.names()]

    def batches(self, kinds: Mapping[str, Kind] | None = None) -> Iterator[pa.RecordBatch]:
        old_names = {new: old for old, new in self._new_names.items()}
        renamed = {old_names.get(name, name): kind for name, kind in (kinds or {}).items()}
        for batch in self._source.batches(renamed):
            self.fraction_read = self._source.fraction_read
            yield arrow.renamed(batch, self._new_names)


def class_paths(classes: Sequence[str] | None) -> list[tuple[str, str]]:
    def fits(label: str, path: str) -> bool:
        return path == "-" or bool(glob.glob(path)) or Path(path).exists()  # noqa: PTH207

    return [halves(text, "--class", "LABEL=PATH", fits) for text in classes or ()]


def labelled_rows(
    data: Sequence[str] | None,
    classes: Sequence[str] | None,
    files: FileFlags,
    target: str | None = None,
    model: Model | None = None,
) -> Source:
    """DATA, or else the paths of --class, whose labels take the target's name."""
    if bool(data) == bool(classes):
        raise DecibanError("Give the rows either as DATA or as --class LABEL=PATH for each class.")
    if data:
        return _for_model(sources.scan(data, **asdict(files)), model)
    paths: dict[str, list[str]] = {}
    for label, path in class_paths(classes):
        paths.setdefault(label, []).append(path)
    source = sources.labelled(paths, **asdict(files))
    target = target if model is None else counts_of(model).plan.target.name
    if target is not None and not matched([target], [_LABEL]):
        if matched([target], source.names()):
            raise DecibanError(
                f"The rows have labels in column {quoted(target)}; give them without --class."
            )
        source = _Renamed(source, {_LABEL: target})
    return _for_model(source, model)


def rows_to_score(
    model: Model,
    data: Sequence[str] | None,
    settings: Sequence[str] | None,
    texts: Sequence[str] | None,
    files: FileFlags,
) -> Source:
    """DATA, or the rows typed with --set and --text, or else standard input."""
    if settings or texts:
        if data:
            raise DecibanError("Give either DATA or a row typed with --set and --text, not both.")
        return _typed_rows(model, settings or (), texts or ())
    if not data and sys.stdin.isatty():
        raise DecibanError("Give the rows as DATA, with --set COLUMN=VALUE, or with --text TEXT.")
    return rows_in(model, data, files)


def rows_in(model: Model, data: Sequence[str] | None, files: FileFlags) -> Source:
    """DATA, or else standard input."""
    if not data and sys.stdin.isatty():
        raise DecibanError("Give the rows as DATA.")
    return _for_model(sources.scan(data or "-", **asdict(files)), model)


def _for_model(source: Source, model: Model | None) -> Source:
    """Documents from text files go to the model's one text column, whatever it is called."""
    if model is None:
        return source
    plan, names = counts_of(model).plan, source.names()
    wanted = plan.document_columns
    if len(wanted) != 1 or matched(plan.columns, names) or _DOCUMENT not in names:
        return source
    new_names = {_DOCUMENT: wanted[0]}
    if names == [_DOCUMENT, _LABEL]:  # A folder for each class.
        new_names[_LABEL] = plan.target.name
    return _Renamed(source, new_names)


def _typed_rows(model: Model, settings: Sequence[str], texts: Sequence[str]) -> Source:
    plan = counts_of(model).plan
    known = [*plan.columns, plan.target.name, *plan.left_out]
    row: dict[str, str | None] = {}
    for setting in settings:
        name, value = halves(
            setting, "--set", "COLUMN=VALUE", lambda name, _: bool(matched([name], known))
        )
        if (name := named(name, known)) in row:
            raise DecibanError(f"--set gives column {quoted(name)} twice.")
        row[name] = value or None
    _note_unseen(model, row)
    if not texts:
        return sources.as_source([row])
    wanted = [name for name in plan.document_columns if name not in row]
    if len(wanted) != 1:
        raise DecibanError(
            "--text needs a model with one text column to fill. "
            f"Use --set COLUMN=VALUE with {listed(wanted or plan.columns)}."
        )
    return sources.as_source([row | {wanted[0]: text} for text in texts])


def _note_unseen(model: Model, row: Mapping[str, str | None]) -> None:
    """A slip in a typed category would otherwise just give no evidence."""
    scorer = scorer_of(model)
    columns = scorer.counts.plan.columns
    if not (cells := {name: row[name] for name in row if name in columns}):
        return
    keys = {
        name: columns[name].key(cells[name]) for name in cells if columns[name].type == "category"
    }
    rows = OneRow(columns, cells, dict.fromkeys(columns) | keys)
    for feature, unseen in scorer.counts.watch.unseen(rows):
        if len(unseen) and row.get(name := feature.column) and name in keys:
            note(f"Training had no {quoted(row[name])} in {quoted(name)}; it gives no evidence.")
