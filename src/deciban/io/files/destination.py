"""Where a result may be written."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from deciban.errors import DecibanError


def check_destination(path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work, a path that cannot be written or that would replace an input."""
    if path == "-":
        raise DecibanError("Cannot write to '-'. Name a file.")
    try:
        obstacle = _obstacle(Path(path), map(Path, inputs))
    except OSError as error:
        obstacle = error.strerror
    if obstacle:
        raise DecibanError(f"Cannot write {path}: {obstacle}.")


def _obstacle(file: Path, inputs: Iterable[Path]) -> str | None:
    if file.is_dir():
        return "it is a folder. Name a file"
    if not file.parent.is_dir():
        return f"there is no folder {file.parent}"
    if file.exists() and not file.is_file():  # A device or a pipe.
        return None
    if not os.access(file.resolve().parent, os.W_OK):
        return "its folder is not writable"
    if file.is_file() and any(other.is_file() and file.samefile(other) for other in inputs):
        return "it is also an input. Name another file"
    if is_standard_output(file) and file.stat().st_size:
        return "that would replace what standard output holds"
    return None


def is_standard_output(path: str | os.PathLike[str]) -> bool:
    try:
        return os.path.samestat(Path(path).stat(), os.fstat(sys.stdout.fileno()))
    except (OSError, ValueError, AttributeError):  # A program may have closed or replaced it.
        return False
