"""Telling whether two messages are one."""

import hashlib
import re
from collections.abc import Mapping
from typing import NamedTuple

from deciban.io.mail.message import Reread

# Delivery adds these where they are missing, and leaves them alone where they are not.
_MARKS = [re.compile(rf"(?m)^{name}: (.*)") for name in ("message-id", "date", "from")]
_MARK_BYTES = 8
_NO_MARK = bytes(_MARK_BYTES)
_ATTACHMENT = re.compile(r"(?m)^attachment: .*")


class Identity(NamedTuple):
    """What stays of a message whatever delivery adds. Its own words decide, not its Message-ID."""

    digest: bytes
    marks: bytes
    former: "Identity | None" = None
    """That which earlier releases gave it, if they read it otherwise."""

    @classmethod
    def of(cls, row: Mapping[str, str]) -> "Identity":
        parts = row["subject"], row["body"], *_ATTACHMENT.findall(row["headers"])
        values = (mark.search(row["headers"]) for mark in _MARKS)
        marks = (_digest(value[1])[:_MARK_BYTES] if value else _NO_MARK for value in values)
        former = cls.of(row.former()) if isinstance(row, Reread) else None
        return cls(_digest("\0".join(parts)), b"".join(marks), former)

    def agrees(self, marks: bytes) -> bool:
        places = (slice(at, at + _MARK_BYTES) for at in range(0, len(marks), _MARK_BYTES))
        pairs = ((marks[at], self.marks[at]) for at in places)
        return all(theirs == ours or _NO_MARK in (theirs, ours) for theirs, ours in pairs)


def _digest(text: str) -> bytes:
    """Folding and line ends change on the way, so spaces are left out."""
    return hashlib.sha256(text.encode().translate(None, b" \t\r\n")).digest()[:20]
