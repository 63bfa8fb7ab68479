"""A message's headers and parts, however broken it is."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from fast_mail_parser import ParseError, PyLazyMimePart, parse_email, parse_email_tree

from deciban import limits
from deciban.errors import DecibanError

if TYPE_CHECKING:
    from email.message import Message

Headers = dict[str, list[str]]

_HEADER_BLOCK = re.compile(rb"(?:[!-9;-~]+[ \t]*:.*\n?(?:[ \t].*\n?)*+)*+")
_CONTENT_TYPE = re.compile(rb"content-type\s*+:\s*+([^;\n]{0,40})")
_MAY_ENCLOSE_MAIL = re.compile(rb"message/|digest|=\?")
_PART_HEADER_CHARACTERS = 2000  # Python takes quadratic time over a header's parameters.
_CHARSET = re.compile(r"charset\s*=\s*[\"']?([\w.:-]{1,40})", re.ASCII | re.IGNORECASE)
# Mail programs name a charset and write its larger successor.
_WRITTEN_AS = {
    "big5": "cp950",
    "euc_kr": "cp949",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "iso8859-1": "cp1252",
    "shift_jis": "cp932",
}
# ASCII is what senders name when they do not know. The others are Python's own, not charsets.
_UNINFORMATIVE = {"ascii", "idna", "punycode", "raw-unicode-escape", "unicode-escape"}


class Part(NamedTuple):
    kind: str  # Such as "text/html".
    filename: str
    text: str | None  # None for a part that is not for reading, such as a picture.


class _BrokenError(Exception):
    """The fast parser would lose some of this message's text."""


def decode(data: bytes, charset: str | None) -> str:
    """Bytes in the charset that a sender named; failing that, UTF-8 or else Windows-1252."""
    with suppress(LookupError, ValueError):
        label = (charset or "ascii").lower().removeprefix("x-").removesuffix("-i")
        name = codecs.lookup(label.replace("windows-", "cp")).name
        if name not in _UNINFORMATIVE:
            text = data.decode(_WRITTEN_AS.get(name, name), "replace")
            # UTF-7 can spell half a surrogate pair, which is not text.
            return text.encode(errors="replace").decode() if name == "utf-7" else text
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _is_text(kind: str) -> bool:
    return kind.startswith(("text/plain", "text/html", "text/enriched")) or "/" not in kind


def _suits_fast_parser(raw: bytes) -> bool:
    """Whether a message is surely shallow and has few parts and encoded words.

    The fast parser overflows its stack on deep nesting, copies each enclosed message, and takes
    quadratic time over encoded words.
    """
    kinds = _CONTENT_TYPE.findall(raw.lower())
    if len(kinds) > limits.MIME_DEPTH or _MAY_ENCLOSE_MAIL.search(b" ".join(kinds)):
        return False
    return len(raw) < limits.MIME_PARTS or raw.count(b"\n--") + raw.count(b"=?") < limits.MIME_PARTS


def _fast_parts(node: PyLazyMimePart, is_ascii: bool) -> Iterator[Part]:
    if children := node.children:
        for child in children:
            yield from _fast_parts(child, is_ascii)
    elif node.content_type.startswith("multipart/"):
        raise _BrokenError  # Its boundary never comes.
    elif not _is_text(node.content_type):
        yield Part(node.content_type, node.filename, None)
    else:
        headers = {name.lower(): values[0] for name, values in node.headers.items()}
        if not is_ascii and "quoted" in headers.get("content-transfer-encoding", "").lower():
            raise _BrokenError  # Bytes that should have been quoted would be dropped.
        charset = _CHARSET.search(headers.get("content-type", ""))
        text = decode(node.content or b"", charset[1] if charset else None)
        yield Part(node.content_type, node.filename, text)


def _lenient_parts(raw: bytes) -> list[Part]:
    from email import message, message_from_bytes

    numbers = count(1)

    class Node(message.Message):
        """A part that checks the limits while the message is still being parsed."""

        depth = 0

        def attach(self, payload: Any) -> None:
            payload.depth = self.depth + 1
            if payload.depth > limits.MIME_DEPTH:
                raise _over("levels of nested parts", limits.MIME_DEPTH)
            if next(numbers) > limits.MIME_PARTS:
                raise _over("parts", limits.MIME_PARTS)
            super().attach(payload)

        def set_raw(self, name: str, value: str) -> None:
            super().set_raw(name, value[:_PART_HEADER_CHARACTERS])

    nodes = message_from_bytes(raw, Node).walk()
    return [_lenient_part(node) for node in nodes if not node.is_multipart()]


def _over(what: str, limit: int) -> DecibanError:
    return DecibanError(f"The message has more {what} than the limit of {limit:,}.")


def _lenient_part(node: "Message") -> Part:
    kind, filename = node.get_content_type(), ""
    with suppress(ValueError, TypeError):
        filename = decoded_words(node.get_filename(""))
    if not _is_text(kind) and not kind.startswith("multipart/"):
        return Part(kind, filename, None)
    content = node.get_payload(decode=True)
    charset = _CHARSET.search(str(node.get("content-type", "")))
    text = decode(content if isinstance(content, bytes) else b"", charset[1] if charset else None)
    return Part(kind, filename, text)


def decoded_words(value: str) -> str:
    """A header's value with any encoded words spelled out, even those in unknown charsets."""
    if "=?" not in value:
        return value
    from email.errors import HeaderParseError
    from email.header import decode_header

    def spelled(word: re.Match[str]) -> str:
        with suppress(HeaderParseError):
            data, charset = decode_header(word[0])[0]
            return data if isinstance(data, str) else decode(data, charset)
        return word[0]

    return re.sub(r"=\?[\w*.:-]+\?[bq]\?[ ->@-~]*\?=", spelled, value, flags=re.A | re.I)


def _head(raw: bytes) -> bytes:
    """The well-formed headers that a message starts with."""
    block = _HEADER_BLOCK.match(raw, 0, limits.HEADER_BYTES + 1000)
    if block and block.end() > limits.HEADER_BYTES:
        raise _over("bytes of headers", limits.HEADER_BYTES)
    return block[0] if block else b""


def parse(raw: bytes) -> tuple[Headers, list[Part]]:
    """The decoded headers, and the parts that hold content, in order."""
    if len(raw) > limits.HEADER_BYTES:
        _head(raw)
    if _suits_fast_parser(raw):
        with suppress(ParseError, _BrokenError):
            root = parse_email_tree(raw, mode="lazy")
            return root.headers, list(_fast_parts(root, raw.isascii()))
    # The standard library takes four times as long, but makes something of any bytes.
    head, headers = _head(raw), {}
    with suppress(ParseError):
        headers = parse_email(head, mode="metadata").headers
    try:
        return headers, _lenient_parts(raw)
    except DecibanError:
        raise
    except (ValueError, TypeError):  # Parameters so garbled that the parts cannot be found.
        return headers, [Part("text/plain", "", decode(raw[len(head) :], None))]
