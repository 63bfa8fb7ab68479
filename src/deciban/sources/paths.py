"""What a path holds, and so which reader it needs."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path

import pyarrow as pa

from deciban.errors import DecibanError, listed, note, quoted
from deciban.sources.base import Source
from deciban.sources.concat import Concatenated, WithConstants
from deciban.sources.files.options import FileOptions
from deciban.sources.files.streams import Input, NoRowsError
from deciban.sources.memory import objects

Named = tuple[str, Source]

_TABLES = {
    "csv": "csv.reader.Delimited",
    "tsv": "csv.reader.Delimited",
    "arff": "arff.reader.Arff",
    "jsonl": "jsonl.JsonLines",
    "parquet": "parquet.Parquet",
    "xlsx": "workbook.Workbook",
}
_READERS = _TABLES | {
    "txt": "documents.Lines",
    "mbox": "documents.Mbox",
    "eml": "documents.Message",
}
_EXTENSIONS = {name: name for name in _READERS} | {"tab": "tsv", "pq": "parquet", "xlsm": "xlsx"}
_EXTENSIONS |= {"ndjson": "jsonl", "json": "jsonl", "mbx": "mbox", "emlx": "eml"}
_SIGNS = {
    "parquet": rb"PAR1",
    "xlsx": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "mbox": rb"From [^\n]*\n>?[!-9;-~]+:",
    "arff": rb"(?i)(?:\s|%[^\n]*+)*+@(?:relation|attribute)\s",
    "jsonl": rb'\s*\{\s*"',
}
_HEADER = rb"[!-9;-~]+:[^\n]*+(?:\n[ \t][^\n]*+)*+\n"
_MAIL = rb"(?i)(?:" + _HEADER + rb")*?(?:from|to|subject|received|message-id|return-path):"
_TRASHED = re.compile(r":2,[A-Z]*T")
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def matches(pattern: str) -> list[str]:
    """The path itself if it exists, and otherwise what it matches as a glob."""
    try:
        if pattern == "-" or (pattern and Path(pattern).exists()):
            return [pattern]
        expanded = os.path.expanduser(pattern)  # noqa: PTH111
        if matched_paths := sorted(glob.glob(expanded, recursive=True)):  # noqa: PTH207
            return matched_paths
    except (OSError, ValueError):
        pass
    raise DecibanError(f"There is no file or folder {quoted(pattern, 200)}.")


def _extension(path: str) -> str | None:
    return _EXTENSIONS.get(Path(path.lower().removesuffix(".gz")).suffix[1:])


def format_of(file: Input, options: FileOptions, otherwise: str) -> str:
    """By the option, the extension or else the first bytes."""
    named = options.format or _extension(file.path)
    if not options.format and named in ("txt", None) and options.delimiter:
        return "csv"
    if named:
        return named
    with file.binary() as stream:
        return format_shown_by(stream.read(1 << 16)) or otherwise


def format_shown_by(start: bytes) -> str | None:
    start = start.removeprefix(b"\xef\xbb\xbf")
    start = start if b"\n" in start else start.replace(b"\r", b"\n")
    for name, sign in _SIGNS.items():
        if re.match(sign, start):
            return name
    is_mail = re.match(_MAIL, start) and re.match(_HEADER + rb"(?:\r?\n|\S+:)", start)
    return "eml" if is_mail else None


class _Empty(Source):
    """Stands for an empty file, until it is clear whether it is the only one."""

    def __init__(self, error: NoRowsError) -> None:
        self._error = error

    def names(self) -> list[str]:
        raise self._error

    def batches(self, kinds: object = None) -> Iterator[pa.RecordBatch]:
        raise self._error


def _file(path: str, options: FileOptions, otherwise: str = "csv") -> Named:
    file = Input(path)
    module, reader = _READERS[format_of(file, options, otherwise)].rsplit(".", 1)
    try:
        return file.name, getattr(import_module(f"deciban.sources.{module}"), reader)(file, options)
    except NoRowsError as error:
        return file.name, _Empty(error)


def _is_hidden(name: str) -> bool:
    return (
        name.startswith(".")
        or name in ("_SUCCESS", "_temporary", "__MACOSX", "Thumbs.db")
        or name.endswith("_metadata")
    )


def _is_maildir(folder: Path) -> bool:
    return (folder / "cur").is_dir() and (folder / "new").is_dir()


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(entry for entry in folder.iterdir() if not _is_hidden(entry.name))
    except OSError as error:
        raise DecibanError(f"Cannot read {folder}: {error.strerror}.") from error


def _files_under(folder: Path, above: frozenset[Path] = frozenset()) -> list[str]:
    if (real := folder.resolve()) in above:  # A link back up would never end.
        return []
    if _is_maildir(folder):
        # Messages move from new to cur at any time, so in this order none is missed.
        names = [*_entries(folder / "new"), *_entries(folder / "cur")]
        latest = {entry.name.partition(":")[0]: entry for entry in names}.values()
        return sorted(str(one) for one in latest if not (_TRASHED.search(one.name) or one.is_dir()))
    files = []
    for entry in _entries(folder):
        if entry.is_dir():
            files += _files_under(entry, above | {real})
        elif entry.is_file():
            files.append(str(entry))
    return files


def _are_tables(files: Sequence[str], options: FileOptions) -> bool:
    return bool(files) and all((options.format or _extension(file)) in _TABLES for file in files)


def _partitioned(files: Sequence[str], root: str, options: FileOptions) -> list[Named]:
    """Tables under folders named key=value, which become columns."""
    from urllib.parse import unquote

    keys = [
        {
            unquote(key): None if value == _NO_KEY else unquote(value)
            for key, sign, value in (part.partition("=") for part in folders)
            if sign
        }
        for folders in (Path(file).relative_to(root).parent.parts for file in files)
    ]
    columns = {}
    for name in objects.names_in(keys, root):
        values = [row.get(name) for row in keys]
        whole = all(v is None or re.fullmatch(r"0|-?[1-9][0-9]{0,17}", v) for v in values)
        columns[name] = (
            objects.from_list(v and int(v) for v in values) if whole else objects.strings(values)
        )
    sources = []
    for number, (place, source) in enumerate(_file(file, options) for file in files):
        if columns and not isinstance(source, _Empty):
            source_names = set(source.names())
            constants = {
                n: one[number : number + 1] for n, one in columns.items() if n not in source_names
            }
            source = WithConstants(source, constants, place)
        sources.append((place, source))
    return sources


def _folder(path: str, options: FileOptions) -> list[Named]:
    """The tables under a folder, or else its files as a document each."""
    files = _files_under(Path(path))
    if not files:
        return [(path, _Empty(NoRowsError(f"There are no files in {path}.")))]
    if _are_tables(files, options):
        return _partitioned(files, path, options)
    from deciban.sources.documents import Files

    return [(path, Files(_with_formats(files, options), options))]


def _with_formats(files: Sequence[str], options: FileOptions) -> list[tuple[str, str]]:
    is_maildir = cache(_is_maildir)
    return [
        (file, "eml")
        if Path(file).parent.name in ("cur", "new") and is_maildir(Path(file).parents[1])
        else (file, format_of(Input(file), options, "txt"))
        for file in files
    ]


def mail_files(path: str, options: FileOptions) -> list[tuple[Input, str]]:
    """The files at a path or under it, each with its format, where only mail is expected."""
    if path == "-" or not Path(path).is_dir():
        return [(file := Input(path), format_of(file, options, "txt"))]
    return [(Input(file), kind) for file, kind in _with_formats(_files_under(Path(path)), options)]


def _class_folders(path: str, options: FileOptions) -> list[Path]:
    """The folders that stand for classes, if `path` is laid out so."""
    if _is_maildir(Path(path)):
        return []
    folders = [entry for entry in _entries(Path(path)) if entry.is_dir()]
    if any("=" in folder.name for folder in folders):
        return []
    return [] if _are_tables(_files_under(Path(path)), options) else folders


def tables(paths: Sequence[str], options: FileOptions) -> list[Named]:
    """The sources behind some paths."""
    sources = []
    for path in paths:
        if path == "-" or not Path(path).is_dir():
            sources.append(_file(path, options))
        elif folders := _class_folders(path, options):
            if loose := [entry.name for entry in _entries(Path(path)) if not entry.is_dir()]:
                note(f"{path}: left out {listed(loose)}, as only folders stand for classes.")
            for folder in folders:
                sources += of_class([str(folder)], objects.strings([folder.name]), options)
        else:
            sources += _folder(path, options)
    return sources


def of_class(paths: Sequence[str], label: pa.Array, options: FileOptions) -> list[Named]:
    """The sources behind some paths, with one label on every row."""
    sources = []
    for path in paths:
        is_folder = path != "-" and Path(path).is_dir()
        sources += _folder(path, options) if is_folder else [_file(path, options, "txt")]
    return [(place, WithConstants(source, {"label": label}, place)) for place, source in sources]


def joined(sources: Sequence[Named]) -> Source:
    return sources[0][1] if len(sources) == 1 else Concatenated(sources)
