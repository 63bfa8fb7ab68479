"""SpamAssassin's network protocol, version 1.5."""

import asyncio
import re
import zlib
from typing import NamedTuple

from deciban import limits
from deciban.io.mail.message import message_row
from deciban.mail.live_filter import LiveFilter
from deciban.mail.scores import SPAM

# The statuses of sysexits.h.
DATA_ERROR, SOFTWARE, TRY_AGAIN, PROTOCOL, FORBIDDEN, TIMEOUT = 65, 70, 75, 76, 77, 79

_FIRST_LINE = re.compile(rb"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})\s*")
_WITH_MESSAGE = {"CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL"}
_END_OF_HEADERS = re.compile(rb"\r\n\r\n|\n\n")  # Where spamc cuts, to put the body back.
_OK = b"SPAMD/1.1 0 EX_OK\r\n"
_READ = 1 << 18


class SpamdError(Exception):
    """A client then passes the message on as it was, or tries again."""

    def __init__(self, status: int, reason: object) -> None:
        text = str(reason).encode("ascii", "replace").decode()
        self.reply = f"SPAMD/1.5 {status} {' '.join(text.split())[:500]}\r\n".encode()


class SpamdRequest(NamedTuple):
    verb: str
    version: tuple[int, int]
    headers: dict[str, str]
    body: bytes


async def received(reader: asyncio.StreamReader) -> SpamdRequest | None:
    """None where the client has nothing to ask."""
    async with asyncio.timeout(limits.SPAMD_IDLE_SECONDS) as patience:
        if not (line := await _line(reader)):
            return None
        if not (first := _FIRST_LINE.fullmatch(line)):
            raise SpamdError(PROTOCOL, "Bad first line")
        verb, version = first[1].decode(), (int(first[2]), int(first[3]))
        if verb not in (*_WITH_MESSAGE, "PING", "SKIP"):
            raise SpamdError(PROTOCOL, "Unknown command")
        headers, size = {}, len(line)
        # Before 1.5, no empty line followed these.
        has_headers = verb in _WITH_MESSAGE or (verb == "PING" and version >= (1, 5))
        while has_headers and (line := await _line(reader)).strip():
            name, colon, value = line.decode("latin-1").lower().partition(":")
            if not colon or (size := size + len(line)) > limits.REQUEST_HEAD_BYTES:
                raise SpamdError(PROTOCOL, "Bad header line, or too many")
            headers[name.strip()] = value.strip()
        if verb not in _WITH_MESSAGE:
            return None if verb == "SKIP" else SpamdRequest(verb, version, headers, b"")
        return SpamdRequest(
            verb, version, headers, await _body(reader, headers.get("content-length"), patience)
        )


async def _line(reader: asyncio.StreamReader) -> bytes:
    try:
        return await reader.readline()
    except ValueError:
        raise SpamdError(PROTOCOL, "Too long a line") from None


async def _body(
    reader: asyncio.StreamReader, length: str | None, patience: asyncio.Timeout
) -> bytes:
    """Without a length, it ends where the client stops sending."""
    if length is not None and not re.fullmatch("[0-9]{1,18}", length):
        raise SpamdError(PROTOCOL, "Bad Content-length")
    if (
        left := limits.SPAMD_BYTES + 1 if length is None else int(length)
    ) > limits.SPAMD_BYTES and length:
        raise _too_large()
    parts, clock = [], asyncio.get_running_loop().time
    latest = clock() + limits.SPAMD_SECONDS
    while left and (part := await reader.read(min(left, _READ))):
        parts.append(part)
        if left := left - len(part):
            patience.reschedule(min(clock() + limits.SPAMD_IDLE_SECONDS, latest))
    if length is None and not left:
        raise _too_large()
    if length is not None and left:
        raise SpamdError(PROTOCOL, "The message is shorter than its Content-length")
    return b"".join(parts)


def reply(request: SpamdRequest, live: LiveFilter, threshold: float, *, allows_tell: bool) -> bytes:
    if request.verb == "PING":
        return b"SPAMD/1.5 0 PONG\r\n"
    if request.verb == "TELL" and not allows_tell:
        raise SpamdError(FORBIDDEN, "TELL needs a server that was started with --allow-tell")
    raw = _unpacked(request)
    if request.verb == "TELL":
        return _OK + _told(request.headers, raw, live) + b"\r\n"
    score = live.score(message_row(raw), with_words=request.verb.startswith("REPORT"))
    verdict = f"Spam: {score.is_spam} ; {score.decibans:.1f} / {threshold:.1f}\r\n\r\n".encode()
    match request.verb:
        case "CHECK":
            return _OK + verdict
        case "SYMBOLS":
            body = score.symbol.encode() + b"\r\n" * (request.version < (1, 3))
        case "PROCESS":
            body = score.marked(raw)
        case "HEADERS":
            body = score.marked(raw[: end.end()] if (end := _END_OF_HEADERS.search(raw)) else raw)
        case verb:
            body = score.report().encode() if verb == "REPORT" or score.is_spam else b""
    # Exim asks for a report in version 1.2, and cannot read one that has a length.
    has_length = request.version >= (1, 3) or request.verb in ("PROCESS", "HEADERS")
    return b"".join((_OK, b"Content-length: %d\r\n" % len(body) * has_length, verdict, body))


def _told(headers: dict[str, str], raw: bytes, live: LiveFilter) -> bytes:
    """There is no remote database, so nothing is done for one."""
    sets, removes = (
        "local" in re.findall("[a-z]+", headers.get(name, "")) for name in ("set", "remove")
    )
    if (sets and removes) or not headers.keys() & {"set", "remove"}:
        raise SpamdError(PROTOCOL, "TELL needs either Set or Remove")
    if sets and headers.get("message-class") not in ("ham", SPAM):
        raise SpamdError(PROTOCOL, "Message-class must be ham or spam")
    if not raw.strip():
        raise SpamdError(DATA_ERROR, "The message is empty")
    if not (sets or removes):
        return b""
    outcome = live.tell(message_row(raw), headers["message-class"] if sets else None)
    return (
        b""
        if outcome in ("known", "unknown")
        else b"DidSet: local\r\n"
        if sets
        else b"DidRemove: local\r\n"
    )


def _unpacked(request: SpamdRequest) -> bytes:
    if (method := request.headers.get("compress")) is None:
        return request.body
    if method != "zlib":
        raise SpamdError(PROTOCOL, "Compress must be zlib")
    try:
        raw = (unpacker := zlib.decompressobj()).decompress(request.body, limits.SPAMD_BYTES + 1)
    except zlib.error:
        raise SpamdError(DATA_ERROR, "The message is not in zlib's format") from None
    if len(raw) > limits.SPAMD_BYTES:
        raise _too_large()
    if not unpacker.eof or unpacker.unused_data:
        raise SpamdError(DATA_ERROR, "The packed message is cut short or runs on")
    return raw


def _too_large() -> SpamdError:
    return SpamdError(
        DATA_ERROR, f"The message is larger than the limit of {limits.SPAMD_BYTES >> 20} MiB"
    )
