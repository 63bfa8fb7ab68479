"""Which paths are databases. Telling loads no driver."""

import os
import re
import stat
import sys
import threading
from pathlib import Path

from deciban.io.files.streams import suffix_of
from deciban.urls import DatabaseUrl, Url, parsed

_SIGNS = {"sqlite": rb"SQLite format 3\0", "duckdb": rb"(?s).{8}DUCK.{4}\0{4}"}
_ENDINGS = dict.fromkeys((".sqlite", ".sqlite3", ".db"), "sqlite")
_ENDINGS |= dict.fromkeys((".duckdb", ".ddb"), "duckdb")
_HEADER_BYTES = 20
_MOST_KEPT = 32

_kept_open: dict[tuple[int, int], int] = {}
"""Closing a file drops all of this process's locks on it, and the caller may have a connection."""
_keeping = threading.Lock()


def engine_of(path: str | os.PathLike[str]) -> str | None:
    """By its URL or its first bytes: "postgres", "sqlite" or "duckdb"."""
    if isinstance(path := parsed(path), Url) or path == "-":
        return "postgres" if isinstance(path, DatabaseUrl) else None
    return engine_shown_by(header_of(path))


def engine_shown_by(start: bytes) -> str | None:
    return next((name for name, sign in _SIGNS.items() if re.match(sign, start)), None)


def engine_named_by(path: str) -> str | None:
    return _ENDINGS.get(suffix_of(path))


def header_of(path: str) -> bytes:
    """Nothing, unless it is a file that can be read."""
    try:
        if not stat.S_ISREG((status := Path(path).stat()).st_mode):
            return b""
        if sys.platform == "win32":
            with Path(path).open("rb") as file:
                return file.read(_HEADER_BYTES)
        with _keeping:
            for age, (key, kept) in enumerate(reversed([*_kept_open.items()])):
                if age >= _MOST_KEPT or not os.fstat(kept).st_nlink:
                    os.close(_kept_open.pop(key))
            if (key := (status.st_dev, status.st_ino)) not in _kept_open:
                _kept_open[key] = os.open(path, os.O_RDONLY)
            if not engine_shown_by(header := os.pread(_kept_open[key], _HEADER_BYTES, 0)):
                os.close(_kept_open.pop(key))
            return header
    except (OSError, ValueError):  # Its reader will say why.
        return b""
