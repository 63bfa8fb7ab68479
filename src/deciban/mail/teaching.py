"""Teaching a filter the messages at some paths."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from deciban.errors import DecibanError, listed, note
from deciban.io import paths
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import Input
from deciban.io.mail import stores
from deciban.io.mail.identity import Identity
from deciban.io.mail.parsing import parsed
from deciban.workspace.store import ExampleStore, Outcome, Row
from deciban.workspace.upkeep import keep_up

_AT_ONCE = 200  # Messages in a transaction, for which a server's TELL waits.
_MAIL_FORMATS = "mbox", "eml"


def teach(
    folder: str | os.PathLike[str], lessons: Sequence[tuple[str | None, str]], format: str | None
) -> tuple[Counter[Outcome], dict[str, int]]:
    """Each lesson is a label, or None to forget, and a path. Gives what came of the messages, and
    the sizes of the classes."""
    if format not in (None, *_MAIL_FORMATS):
        raise DecibanError("A filter reads mail, so --format is mbox or eml.")
    files = [(label, _mail_files(path, format)) for label, path in lessons]
    outcomes, labels, torn = Counter[Outcome](), defaultdict[bytes, list[Any]](list), 0
    with ExampleStore(folder, create=not lessons or any(label for label, _ in lessons)) as store:
        # The last word on a message holds. Heard first, it spares a nightly run any moving back.
        for label, of_path in reversed(files):
            rows = _rows(of_path, is_named=format is not None, with_deleted=label is None)
            while some := [(Identity.of(row), row) for row in islice(rows, _AT_ONCE)]:
                agreed = [one for one in some if _label_in_run(labels, one[0], label) == label]
                outcomes.update(store.teach(agreed, label))
                torn += len(some) - len(agreed)
        if torn:
            note(f"Messages that were given under two labels have the later one: {torn:,}.")
        keep_up(store, checks=not lessons)
        return outcomes, store.sizes()


def _label_in_run(
    heard: dict[bytes, list[tuple[bytes, str | None]]], identity: Identity, label: str | None
) -> str | None:
    """The label that this run first heard for the message."""
    alike = heard[identity.digest]
    if not any(identity.agrees(marks) for marks, _ in alike):
        alike.append((identity.marks, label))
    return next(first for marks, first in alike if identity.agrees(marks))


def _mail_files(path: str, format: str | None) -> list[tuple[Input, str]]:
    options = FileOptions(format=format)
    files = [one for match in paths.matches(path) for one in paths.mail_files(match, options)]
    others = [
        file.name for file, kind in files if kind not in _MAIL_FORMATS and not _is_blank(file)
    ]
    mail = [one for one in files if one[1] in _MAIL_FORMATS]
    if others and not mail:
        raise DecibanError(
            f"{listed(others, 3)} does not look like mail. If it is, add --format eml."
        )
    if others:
        note(f"Left out what does not look like mail: {listed(others, 3)}.")
    return mail


def _is_blank(file: Input) -> bool:
    with file.binary() as stream:
        return not stream.read(1 << 16).strip()


def _messages(files: Sequence[tuple[Input, str]], **how: bool) -> Iterator[stores.Placed]:
    for file, format in files:
        try:
            yield from stores.messages(file, format, **how)
        except DecibanError as error:
            if len(files) == 1 or format == "mbox":
                raise
            note(f"Skipped a message. {error}")


def _rows(files: Sequence[tuple[Input, str]], **how: bool) -> Iterator[Row]:
    """One message past the limits must not stop every night's run."""
    count, refusal = 0, None
    for _, row in parsed(_messages(files, **how)):
        if refusal:
            note(f"Skipped {refusal}")
        count, refusal = count + 1, row if isinstance(row, DecibanError) else None
        if not isinstance(row, DecibanError):
            yield row
    if refusal and count == 1:
        raise refusal
    if refusal:
        note(f"Skipped {refusal}")
