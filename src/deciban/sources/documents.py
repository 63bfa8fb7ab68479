"""Documents and mail as rows: a line each, a file each or a message each."""

import codecs
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from deciban import buffers, limits
from deciban.errors import DecibanError, listed, note
from deciban.sources.base import BATCH_ROWS, CONTENT, Kind
from deciban.sources.files.blocks import BLOCK_BYTES, blocks
from deciban.sources.files.options import FileOptions
from deciban.sources.files.streams import (
    Input,
    NoRowsError,
    Stream,
    decode,
    not_text,
    read_all,
)
from deciban.sources.mail import mbox
from deciban.sources.memory.frames import Typed

Row = tuple[str, ...]


def _schema(**contents: bytes) -> pa.Schema:
    return pa.schema(
        pa.field(name, pa.large_string(), metadata={CONTENT: content})
        for name, content in contents.items()
    )


_TEXT = _schema(text=b"text")
_MAIL = _schema(subject=b"text", headers=b"headers", body=b"text")


def _groups(rows: Iterable[Row]) -> Iterator[list[Row]]:
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += sum(map(len, row))
        if size >= BLOCK_BYTES or len(group) == BATCH_ROWS:
            yield group
            group, size = [], 0
    if group:
        yield group


class _Documents(Typed):
    """Rows of text, in batches of a few megabytes."""

    @abstractmethod
    def _columns(self) -> Iterable[Iterable[Sequence[str]]]:
        """The columns of each batch."""

    @abstractmethod
    def _progress(self) -> float | None: ...

    def stored(self, kinds: Mapping[str, Kind]) -> Iterable[pa.RecordBatch]:
        for columns in self._columns():
            arrays = [buffers.from_strings(cells) for cells in columns]
            yield pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def batches(self, kinds: Mapping[str, Kind] | None = None) -> Iterator[pa.RecordBatch]:
        for batch in super().batches(kinds):
            self.fraction_read = self._progress()
            yield batch


class _OneFile(_Documents):
    def __init__(self, file: Input, options: FileOptions) -> None:
        self._file, self._options, self.place, self.once = file, options, file.name, file.once

    def retain(self) -> None:
        self._file.retain()
        self.once = False

    def _progress(self) -> float | None:
        return self._file.fraction_read()


def _start(stream: Stream, name: str, what: str) -> bytes:
    """The first bytes after any blank lines."""
    while chunk := stream.read(1 << 16):
        if start := chunk.removeprefix(codecs.BOM_UTF8).lstrip():
            return start
    raise NoRowsError(f"There are no {what} in {name}.")


def text_of(data: bytes | memoryview, name: str, line: int) -> str:
    text = decode(data, name, line)
    if "\0" in text:  # UTF-16 and many binary files pass for UTF-8 otherwise.
        raise not_text(name)
    return text.replace("\r\n", "\n") if "\r" in text else text


class Lines(_OneFile):
    """A text file with a document on each line that is not blank."""

    schema = _TEXT

    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        with file.text(options.encoding) as stream:
            lines = _start(stream, file.name, "documents").split(b"\n")[:-1]
        tabs = {line.count(b"\t") for line in lines if line.strip()}
        if len(lines) > 1 and len(tabs) == 1 and tabs != {0} and not options.format:
            note(f"{file.name}: each line is read as a document. For a table, try --delimiter tab.")

    def _columns(self) -> Iterable[Iterable[Sequence[str]]]:
        above = (self._options.skip_rows or 0) + bool(self._options.header)
        with self._file.text(self._options.encoding, last=True) as stream:
            for block in blocks(stream, self.place):
                lines = text_of(block.data, self.place, block.line).split("\n")
                yield [list(filter(None, map(str.strip, lines[max(0, above + 1 - block.line) :])))]


def _document(file: Input, encoding: str | None) -> Row:
    with file.text(encoding) as stream:
        data = read_all(stream, file.name, "the document", limits.ROW_BYTES)
    return (text_of(data, file.name, 1).strip(),)


def _mail_row(raw: bytes, place: str) -> Row:
    from deciban.sources.mail.message import message_row

    try:
        row = message_row(raw)
    except DecibanError as error:
        raise DecibanError(f"{place}: {error}") from None
    return row["subject"], row["headers"], row["body"]


def _check_mail(start: bytes, name: str) -> None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"\xd0\xcf\x11\xe0")):
        raise DecibanError(
            f"{name} is UTF-16 or an Outlook file, not mail as it was sent. "
            "Export it from the mail program as .eml or mbox."
        )


def _mbox_rows(file: Input) -> Iterator[Row]:
    with file.binary(last=True) as stream:
        _check_mail(stream.peek(4), file.name)
        for number, raw in enumerate(mbox.messages(stream, file.name), 1):
            yield _mail_row(raw, f"{file.name}, message {number:,}")


def _message_rows(file: Input) -> Iterator[Row]:
    raw = file.whole(limits.MESSAGE_BYTES, "the message", last=True)
    _check_mail(raw, file.name)
    if raw.strip():
        yield _mail_row(raw, file.name)


class Mbox(_OneFile):
    """The messages of an mbox."""

    schema, costly = _MAIL, True
    _rows = staticmethod(_mbox_rows)

    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        with file.binary() as stream:
            _start(stream, file.name, "messages")

    def _columns(self) -> Iterable[Iterable[Sequence[str]]]:
        return (zip(*group, strict=True) for group in _groups(self._rows(self._file)))


class Message(Mbox):
    """One message."""

    _rows = staticmethod(_message_rows)


class Messages(_Documents):
    """Messages in memory, as bytes or `email` objects."""

    schema, costly = _MAIL, True

    def __init__(self, messages: Sequence[object]) -> None:
        self._messages = messages

    def _progress(self) -> float | None:
        return None

    def _columns(self) -> Iterable[Iterable[Sequence[str]]]:
        from deciban.sources.mail.message import as_bytes

        rows = (
            _mail_row(as_bytes(one), f"Message {at:,}") for at, one in enumerate(self._messages, 1)
        )
        return (zip(*group, strict=True) for group in _groups(rows))


class Files(_Documents):
    """Files, each with its format, as a document each, or as mail where most of them are."""

    def __init__(self, files: Sequence[tuple[str, str]], options: FileOptions) -> None:
        self._files, self._options, self._done = files, options, 0
        mail = [path for path, format in files if format in ("eml", "mbox")]
        others = [path for path, format in files if format not in ("eml", "mbox")]
        self.schema, self.costly = _MAIL if len(mail) >= len(others) else _TEXT, True
        if mail and others:
            few, kind = (others, "mail") if self.schema is _MAIL else (mail, "plain text")
            note(f"Read {listed(few, 3)} as {kind}, like most files there. --format settles it.")

    def _progress(self) -> float | None:
        return self._done / len(self._files)

    def _rows(self) -> Iterator[Row]:
        for self._done, (path, format) in enumerate(self._files, 1):  # noqa: B020
            if self.schema == _TEXT:
                yield _document(Input(path), self._options.encoding)
            else:
                yield from (_mbox_rows if format == "mbox" else _message_rows)(Input(path))

    def _columns(self) -> Iterable[Iterable[Sequence[str]]]:
        return (zip(*group, strict=True) for group in _groups(self._rows()))
