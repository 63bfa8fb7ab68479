"""Replacing a file all at once, so that a crash or a full disk leaves the old one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deciban.errors import DecibanError

open_drafts: set[Path] = set()
"""For a process that must end without unwinding to remove."""


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to; it takes the place of `path` if the block ends well."""
    if Path(path).exists() and not Path(path).is_file() and not Path(path).is_dir():
        yield Path(path)  # A device or a pipe must be written to, never replaced.
        return
    final = Path(path).resolve()
    draft = final.with_name(f".{final.name[:100]}.{secrets.token_hex(4)}.tmp")
    open_drafts.add(draft)
    try:
        draft.touch(exist_ok=False)
        if final.is_file():
            shutil.copymode(final, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DecibanError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()
        open_drafts.discard(draft)


@contextmanager
def locked(path: str | os.PathLike[str], mode: int = 0o644) -> Iterator[None]:
    """Keep others who would read and then replace this file waiting."""
    from filelock import FileLock

    final = Path(path).resolve()
    lock = FileLock(final.with_name(f".{final.name}.lock"), mode=mode)
    try:
        lock.acquire()
    except OSError as error:
        raise DecibanError(f"Cannot lock {path}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
