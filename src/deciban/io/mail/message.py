"""A message as one row. `deciban filter` starts here, so nothing heavy is imported."""

import re
from functools import lru_cache
from typing import Any

from deciban import limits
from deciban.errors import DecibanError
from deciban.io.mail import mime

# A model that learnt from an earlier filter's verdict would only repeat it, or a forgery of it.
_VERDICT = (
    r"x-.*(?:spam|junk|phish|bogosity|mailscanner|virus).*|.*spamdiagnostic.*|spam-.*"
    r"|x-(?:deciban|amavis|crm114|barracuda|bayes|bmf|canit|dcc|hammie|pyzor|razor|pmx|sa-exim"
    r"|scanned-by|text-classification|ms-exchange-organization-(?:scl|pcl|bcl)|ui-filterresults"
    r"|ui-out-filterresults|microsoft-.*-delivery|mimecast|proofpoint)(?:-.*)?"
)
# What a mail program adds when it stores a message gives away the folder, and so the label.
_STORAGE = (
    r"status|lines|content-length|x-(?:status|keywords|label|uid|uidl|imap|imapbase|folder"
    r"|gmail-labels|gm-thrid|account-key|mozilla-.*|evolution(?:-.*)?)"
)
_EVIDENCE = re.compile(rf"(?!(?:{_VERDICT}|{_STORAGE})$)[!-9;-~]{{1,200}}")
_SUBJECT_TAG = re.compile(r"^(?:(?:\*{2,} ?spam ?\*{2,}|\[spam\]|\{spam\??\}) *)+", re.IGNORECASE)
# A byte-order mark, an mbox's "From " line, and indented lines that continue no header.
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:\n*+>?From (?![ \t]*:).*\n)*+(?:[ \t].*\n)*+")
_QUOTED_FROM = re.compile(rb"\n>+From ")


def _as_sent(raw: bytes) -> bytes:
    """The same bytes however the message was stored."""
    if b"\r" in raw:
        raw = raw.replace(b"\r\n" if b"\n" in raw else b"\r", b"\n")
    preamble = _PREAMBLE.match(raw)
    # Kinds of mbox disagree on how many ">" they put before "From ", so none is kept.
    return _QUOTED_FROM.sub(b"\nFrom ", raw[preamble.end() if preamble else 0 :]).rstrip() + b"\n"


@lru_cache(maxsize=1024)
def _line_start(spelling: str) -> str | None:
    """What goes before the values of a header, or None if it is not evidence."""
    name = spelling.rstrip().lower()
    return f"{name}: " if _EVIDENCE.fullmatch(name) else None


def _text(part: mime.Part) -> str:
    text = part.text or ""
    if part.kind.startswith("text/html"):
        from deciban.io.mail.markup import text_and_links

        text = text_and_links(text)
    return (text.replace("\r\n", "\n") if "\r" in text else text).strip()


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise DecibanError(f"{what} is larger than the limit of {limit >> 20:,} MiB.")


def as_bytes(message: Any) -> bytes:
    """Of bytes or an `email` object."""
    if isinstance(message, bytes | bytearray):
        return bytes(message)
    try:
        return message.as_bytes()
    except UnicodeEncodeError:  # It was parsed from text.
        return message.as_string().encode(errors="replace")


def message_row(raw: bytes) -> dict[str, str]:
    """The subject, the other headers as lines of "name: value", and the text of every part.

    Each attachment adds a line "attachment: type filename" to the headers.
    """
    _check_size("The message", len(raw), limits.MESSAGE_BYTES)
    headers, parts = mime.parse(_as_sent(raw))
    subjects, lines = [], []
    for spelling, values in headers.items():
        start = _line_start(spelling)
        if start == "subject: ":
            subjects += values
        elif start:
            for value in values:
                # An encoded word can hold a line break, which would start a header of its own.
                lines.append(start + value.replace("\n", " "))
    for part in parts:
        if part.filename or part.text is None:
            lines.append(" ".join(f"attachment: {part.kind} {part.filename}".split()))
    row = {
        "subject": _SUBJECT_TAG.sub("", " ".join(" ".join(subjects).split())),
        "headers": "\n".join(lines),
        "body": "\n".join(filter(None, map(_text, parts))),
    }
    for name, text in row.items():
        if len(text) > limits.ROW_BYTES // 4:
            _check_size(f"The text of the message's {name}", len(text.encode()), limits.ROW_BYTES)
    return row
