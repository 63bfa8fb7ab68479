"""Where a command may write."""

import os
from collections.abc import Sequence
from pathlib import Path

from deciban.errors import DecibanError, quoted


def check_destination(path: str, inputs: Sequence[str]) -> None:
    """Refuse, before any work, a path that cannot be written or that would replace an input."""
    file = Path(path)
    if path == "-" or file.is_dir():
        raise DecibanError(f"Cannot write to {quoted(path, 200)}. Name a file.")
    if not file.parent.is_dir():
        raise DecibanError(f"Cannot write {path}: there is no folder {file.parent}.")
    is_device = file.exists() and not file.is_file()
    if not is_device and not os.access(file.resolve().parent, os.W_OK):
        raise DecibanError(f"Cannot write {path}: its folder is not writable.")
    if file.is_file() and any(Path(each).is_file() and file.samefile(each) for each in inputs):
        raise DecibanError(f"Cannot write {path}: it is also an input. Name another file.")
