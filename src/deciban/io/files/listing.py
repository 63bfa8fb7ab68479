"""The files that a path, a glob or a folder stands for."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from deciban.errors import DecibanError, quoted
from deciban.io.files.options import FORMATS
from deciban.io.files.streams import suffix_of
from deciban.stores import AnyPath, StorePath, located
from deciban.urls import DatabaseUrl, Url, parsed

MODEL_SUFFIX = ".model"
HIDDEN = re.compile(r"(?s)\..*|_SUCCESS|_temporary|__MACOSX|Thumbs\.db|desktop\.ini|~\$.*")
_TRASHED = re.compile(r":2,[A-Z]*T")
_EXTENSIONS = {name: name for name in (*FORMATS, "zip") if name != "document"}
_EXTENSIONS |= {"tab": "tsv", "pq": "parquet", "xlsm": "xlsx", "ndjson": "jsonl", "json": "jsonl"}
_EXTENSIONS |= {"mbx": "mbox", "emlx": "eml", "svm": "libsvm", "svmlight": "libsvm"}


def extension(path: str) -> str | None:
    return _EXTENSIONS.get(suffix_of(path)[1:])


def holds_model(file: AnyPath) -> bool:
    """A model file starts with the length of its header, which is JSON."""
    try:
        with file.open("rb") as stream:
            return stream.read(9)[6:] == b"\0\0{"
    except OSError:
        return False


def _is_named_model(path: AnyPath) -> bool:
    return path.name.endswith(MODEL_SUFFIX) and path.is_file() and holds_model(path)


def _is_passed_over(entry: AnyPath) -> bool:
    return bool(HIDDEN.fullmatch(entry.name)) or _is_named_model(entry)


def matches(pattern: str) -> list[str]:
    """The path itself if it exists, and otherwise what it matches as a glob."""
    if isinstance(pattern := parsed(pattern), DatabaseUrl):
        return [pattern]
    every: Sequence[str] = ()
    if isinstance(stored := located(pattern), StorePath):
        if stored.exists():
            return [stored]
        every = stored.matches()
    else:
        with suppress(OSError, ValueError):
            if pattern == "-" or (pattern and Path(pattern).exists()):
                return [pattern]
            every = glob.glob(os.path.expanduser(pattern), recursive=True)  # noqa: PTH111, PTH207
    if "**" in pattern:  # It matches a folder and what is in it, which would be read twice.
        found = set(map(Path, every))
        every = [path for path in every if found.isdisjoint(Path(path).parents)]
    if matched_paths := sorted(path for path in every if not _is_named_model(located(path))):
        return matched_paths
    raise DecibanError(f"There is no file or folder {quoted(pattern, 200)}.")


def is_folder(path: str) -> bool:
    return path != "-" and not isinstance(path, DatabaseUrl) and located(path).is_dir()


def is_pipe(path: str) -> bool:
    """Of what `matches` gave."""
    is_lasting = isinstance(path, Url) or Path(path).is_file() or Path(path).is_dir()
    return path == "-" or not is_lasting


def is_maildir(folder: AnyPath) -> bool:
    return (folder / "cur").is_dir() and (folder / "new").is_dir()


def entries_of(folder: AnyPath) -> list[AnyPath]:
    try:
        entries: list[Any] = [entry for entry in folder.iterdir() if not _is_passed_over(entry)]
        return sorted(entries)
    except OSError as error:
        raise DecibanError(f"Cannot read {folder}: {error.strerror}.") from error


def files_under(folder: AnyPath, above: frozenset[AnyPath] = frozenset()) -> list[str]:
    if (real := folder.resolve()) in above:  # A link back up would never end.
        return []
    if is_maildir(folder):
        # Messages move from new to cur at any time, so in this order none is missed.
        names = [*entries_of(folder / "new"), *entries_of(folder / "cur")]
        latest = {entry.name.partition(":")[0]: entry for entry in names}.values()
        kept = (entry for entry in latest if not (_TRASHED.search(entry.name) or entry.is_dir()))
        return sorted(map(str, kept))
    files = []
    for entry in entries_of(folder):
        if entry.is_dir():
            files += files_under(entry, above | {real})
        elif entry.is_file():
            files.append(str(entry))
    return files
