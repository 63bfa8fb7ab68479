"""An mbox cut into its messages."""

import codecs
import re
from collections.abc import Iterator

from deciban import limits
from deciban.errors import DecibanError
from deciban.io.files.streams import Stream

_CHUNK = 1 << 20
# Not every program quotes "From " in a body. So a line starts a message only if it goes on with
# a date, or with a sender and then a header.
_SEPARATOR = re.compile(
    rb"\nFrom (?:.{0,300}? [A-Z][a-z]{2} [A-Z][a-z]{2} +\d\d? \d\d?:\d\d"
    rb"|(?:[^\s@]{0,200}@.{0,300}|\S{0,200} ?\r?)\n[!-9;-~]{1,200}:)"
)
_LONGEST_SEPARATOR = 1000


def messages(stream: Stream, name: str) -> Iterator[bytes]:
    """Each message with its "From " line. Little more than one is in memory at a time."""
    pending = bytearray(stream.read(_CHUNK).removeprefix(codecs.BOM_UTF8).lstrip())
    if pending and not pending.startswith(b"From "):
        raise DecibanError(
            f"{name} is not an mbox, whose first line starts with 'From '. "
            "For a single message, try --format eml."
        )
    # Old Mac programs end lines with a carriage return alone.
    newline = b"\r" if b"\r" in pending[:-1] and b"\n" not in pending else b"\n"
    pending, searched, is_skipping = pending.replace(newline, b"\n"), 0, False
    while True:
        start = 0
        for end in [match.start() + 1 for match in _SEPARATOR.finditer(pending, searched)]:
            if not is_skipping:
                yield bytes(pending[start:end])
            start, is_skipping = end, False
        del pending[:start]
        if len(pending) > limits.MESSAGE_BYTES + _LONGEST_SEPARATOR:
            if not is_skipping:
                yield bytes(pending)  # Its start is enough for the parser to refuse it.
            del pending[:-_LONGEST_SEPARATOR]
            is_skipping = True
        searched = max(0, len(pending) - _LONGEST_SEPARATOR)
        if not (chunk := stream.read(_CHUNK)):
            break
        pending += chunk.replace(newline, b"\n")
    if pending and not is_skipping:
        yield bytes(pending)
