"""Where a command may write, and what it says once it has."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from deciban.cli.process import is_closed_pipe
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
    if file.is_file() and file.stat().st_size and is_standard_output(path):
        raise DecibanError(f"Cannot write {path}: that would replace what standard output holds.")


def is_standard_output(path: str | os.PathLike[str]) -> bool:
    try:
        return os.path.samestat(Path(path).stat(), os.fstat(sys.stdout.fileno()))
    except OSError:
        return False


@contextmanager
def telling_of_save(path: str) -> Iterator[None]:
    """If the block's output fails, say that the work is done. A second try would count twice."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if is_closed_pipe(error):
            raise
        raise DecibanError(
            f"{path} was saved, so do not repeat this. Only the output failed: {error.strerror}."
        ) from error
