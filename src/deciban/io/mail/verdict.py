"""The headers that `filter` and `spamd` add to a message."""

import re
from binascii import b2a_base64
from collections.abc import Sequence

# What must stay first: a byte-order mark, an mbox's "From " line, and indented lines, which
# would otherwise continue our header.
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From (?![ \t]*:).*\n)?(?:[ \t].*\n)*+")
_LABEL_CHARACTERS = 100  # Keeps the header within the 998 bytes that a line of mail may have.
_WORD_CHARACTERS = 11  # Of up to four bytes each: an encoded word may hold 45.


def _spelled(label: str) -> str:
    """A label on one line of ASCII, such that no rule can take it for another verdict."""
    text = "".join(c if c.isprintable() else " " for c in label[:_LABEL_CHARACTERS])
    if text.isascii() and ";" not in text and "=?" not in text and text.lower() != "unsure":
        return text
    words = (text[at : at + _WORD_CHARACTERS] for at in range(0, len(text), _WORD_CHARACTERS))
    return "".join(f"=?utf-8?b?{b2a_base64(w.encode(), newline=False).decode()}?= " for w in words)


def with_verdict(raw: bytes, label: str | None, probability: float) -> bytes:
    """The message with a first header such as `X-Deciban: spam; probability=0.998700`."""
    verdict = "unsure" if label is None else _spelled(label)
    return with_headers(raw, [f"X-Deciban: {verdict}; probability={probability:.6f}"], "x-deciban")


def with_headers(raw: bytes, headers: Sequence[str], forged: str) -> bytes:
    """Its own headers whose names match `forged` are dropped, and every other byte stays."""
    preamble = _PREAMBLE.match(raw)
    start = preamble.end() if preamble else 0
    before, message = raw[:start], raw[start:]
    newline = b"\r\n" if re.match(rb"[^\n]*\r\n", message if b"\n" in message else raw) else b"\n"
    # In mail with bare line feeds, delivery agents take a line of one CR for a header.
    blank = re.search(rb"(?m)^\r?\n" if newline == b"\r\n" else rb"(?m)^\n", message)
    end = blank.start() if blank else len(message)
    kept = re.sub(rb"(?im)^(?:%s)[ \t]*:.*(?:\n[ \t].*)*+\n?" % forged.encode(), b"", message[:end])
    added = (header.encode() + newline for header in headers)
    return b"".join((before, *added, kept, message[end:]))
