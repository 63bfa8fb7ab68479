"""A message's headers and parts, from the standard library's parser.

It makes something of any bytes. The compiled parser that was measured beside it is five times as
fast, but fails on one real message in a hundred, or loses part of its text.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.feedparser import BytesFeedParser
from email.header import decode_header
from email.message import Message
from itertools import chain, count
from typing import Any, NamedTuple

import webencodings

from deciban import limits
from deciban.errors import DecibanError

Headers = dict[str, list[str]]

_HEADER_BLOCK = re.compile(rb"(?:[!-9;-~]+[ \t]*:.*\n?(?:[ \t].*\n?)*+)*+")
_SPACE_BEFORE_COLON = re.compile(rb"(?m)^([!-9;-~]+)[ \t]+:")
_UPSETS_PARSER = re.compile(rb"[ \t]:|\r")
_NO_HEADER = re.compile(rb"(?m)^(?![!-9;-~]+:|[ \t]|\Z)")
_PARAMETER_CHARACTERS = 2000  # The parser takes quadratic time over a header's parameters.
_COMMENT = re.compile(r"\([^()]*\)")
_FOLD = re.compile(r"\n[ \t]*")
_WORD = r"=\?[\w*.:-]+\?[bq]\?[ ->@-~]*\?="
_ENCODED_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD}){{0,100}}", re.ASCII | re.IGNORECASE)
_CHARSET = r"""charset\s*=\s*["']?([\w.:-]{1,40})"""
_IN_HEADER = re.compile(_CHARSET, re.ASCII | re.IGNORECASE)
_IN_META = re.compile(rb"<meta\s[^<>]*?" + _CHARSET.encode(), re.IGNORECASE)
_META_BYTES = 4096
_FED_BYTES = 1 << 16  # The parser keeps what it is fed at four bytes a character.
_LABELS = {"cp932": "shift_jis", "cp949": "euc-kr"}  # Usual in mail, though not on the web.


class Part(NamedTuple):
    kind: str  # Such as "text/html".
    filename: str
    text: str | None  # None for a part that is not for reading, such as a picture.


def parse(raw: bytes) -> tuple[Headers, list[Part]]:
    """The decoded headers, and the parts that hold content, in order. Lines end in a line feed."""
    block = _HEADER_BLOCK.match(raw, 0, limits.HEADER_BYTES + 1000)
    if (end := block.end() if block else 0) > limits.HEADER_BYTES:
        raise _over("bytes of headers", limits.HEADER_BYTES)
    # The parser would take all after a malformed line for the body. Mail servers do not.
    end = max(end, raw.find(b"\n\n", end - 1, limits.HEADER_BYTES) + 1) if end else 0
    if end and (end > block.end() or _UPSETS_PARSER.search(raw, 0, end)):  # type: ignore[union-attr]
        head = _SPACE_BEFORE_COLON.sub(rb"\1:", raw[:end].replace(b"\r", b" "))
        raw = _NO_HEADER.sub(b"Malformed: ", head) + raw[end:]
    numbers = count()
    parser = BytesFeedParser(lambda **how: _Node(next(numbers), **how))
    for at in range(0, len(raw), _FED_BYTES):
        parser.feed(raw[at : at + _FED_BYTES])
    root = parser.close()
    return root.decoded_headers(), list(root.parts())


class _Node(Message):
    """A part that checks the limits while the message is still being parsed."""

    def __init__(self, number: int, **how: Any) -> None:
        super().__init__(**how)
        if number > limits.MIME_PARTS + 1:  # The parser makes one to try, and one for the root.
            raise _over("parts", limits.MIME_PARTS)
        self._depth, self._fields = 0, list[tuple[str, str]]()

    def attach(self, payload: Any) -> None:
        payload._depth = self._depth + 1
        if payload._depth > limits.MIME_DEPTH:
            raise _over("levels of nested parts", limits.MIME_DEPTH)
        super().attach(payload)

    def set_raw(self, name: str, value: str) -> None:
        """The parser searches its headers again and again, so it gets only those that it needs."""
        self._fields.append((name, value))
        if (key := name.lower()) == "content-transfer-encoding":
            super().set_raw(name, _COMMENT.sub("", value[:_PARAMETER_CHARACTERS]).strip(' \t\n;"'))
        elif key in ("content-type", "content-disposition"):
            super().set_raw(name, _unescaped(value[:_PARAMETER_CHARACTERS]))

    def get_boundary(self, failobj: Any = None) -> Any:
        with suppress(ValueError, TypeError):  # Garbled parameters.
            return super().get_boundary(failobj)
        return failobj

    def decoded_headers(self) -> Headers:
        headers: Headers = {}
        for name, value in self._fields:
            value = _unescaped(_FOLD.sub(" ", value) if "\n" in value else value)
            headers.setdefault(name, []).append(_decoded_words(value) if "=?" in value else value)
        return headers

    def parts(self) -> Iterator[Part]:
        kind, children = self.get_content_type(), self._payload  # type: ignore[attr-defined]
        for child in children if self.is_multipart() else ():
            if kind.startswith("message/"):  # A reader is shown these above an attached message.
                inner = child.decoded_headers().items()
                shown = [values for name, values in inner if name.lower() in ("from", "subject")]
                yield Part("text/plain", "", "\n".join(chain.from_iterable(shown)))
            yield from child.parts()
        if not self.is_multipart():
            yield Part(kind, self._filename(), self._text(kind))

    def _filename(self) -> str:
        if any("name" in value.lower() for _, value in self.raw_items()):
            with suppress(ValueError, TypeError):
                return _decoded_words(self.get_filename("").encode(errors="replace").decode())
        return ""

    def _text(self, kind: str) -> str | None:
        # A multipart without children is one whose boundary never came.
        if not kind.startswith(("text/plain", "text/html", "text/enriched", "multipart/")):
            return None
        content: Any = self.get_payload(decode=True) or b""
        label = named[1] if (named := _IN_HEADER.search(self.get("content-type", ""))) else None
        if not label and kind == "text/html" and (meta := _IN_META.search(content, 0, _META_BYTES)):
            label = meta[1].decode()
        return _decode(content, label)


def _decode(data: bytes, label: str | None) -> str:
    """As a browser reads that charset. An unknown one is UTF-8."""
    encoding = webencodings.lookup(_LABELS.get((label or "").lower(), label or ""))
    if encoding is None or encoding.name == "replacement":  # That would hide every word.
        encoding = webencodings.UTF8
    text: str = webencodings.decode(data, encoding, "replace")[0]
    return text


def _unescaped(value: str) -> str:
    """The parser leaves the bytes that are not ASCII as surrogates."""
    if value.isascii():
        return value
    return value.encode(errors="surrogateescape").decode(errors="replace")


def _decoded_words(value: str) -> str:
    def spelled(run: re.Match[str]) -> str:
        with suppress(HeaderParseError):
            words = decode_header(run[0])
            return "".join(
                _decode(data, label and label.partition("*")[0]) for data, label in words
            )
        return run[0]

    return _ENCODED_WORDS.sub(spelled, value)


def _over(what: str, limit: int) -> DecibanError:
    return DecibanError(f"The message has more {what} than the limit of {limit:,}.")
