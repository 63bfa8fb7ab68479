"""Documents and mail as rows: a line each, a file each or a message each."""

import codecs
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from deciban import buffers, limits
from deciban.errors import DecibanError, listed, note
from deciban.io.files.blocks import BLOCK_BYTES, blocks
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import Input, NoRowsError, Stream, decode, not_text, read_all
from deciban.io.mail import stores
from deciban.io.memory.frames import Typed
from deciban.io.source import BATCH_ROWS, CONTENT, FILE, UNTYPED, WHOLE_FILES, Kind

Row = tuple[str, ...]

_STRAY_NULS = 0.02
_LABEL = re.compile(r"(?<!\S)__label__([^\s,]*),?")


def _schema(**contents: bytes) -> pa.Schema:
    return pa.schema(
        pa.field(name, pa.large_string(), metadata={CONTENT: content})
        for name, content in contents.items()
    )


_TEXT = _schema(text=b"text")
_FILE = pa.schema([_TEXT.field(0).with_metadata({CONTENT: b"text", WHOLE_FILES: b"1"})])
MAIL = _schema(subject=b"text", headers=b"headers", body=b"text")


def _grouped(rows: Iterable[Row]) -> Iterator[Iterable[Sequence[str]]]:
    """The columns of each batch, from rows whose last cell is their place."""
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += sum(map(len, row[:-1]))
        if size >= BLOCK_BYTES or len(group) == BATCH_ROWS:
            yield zip(*group, strict=True)
            group, size = [], 0
    if group:
        yield zip(*group, strict=True)


class _Documents(Typed):
    """Rows of text, in batches of a few megabytes."""

    @abstractmethod
    def _columns(self) -> Iterable[Iterable[Sequence[str]]]:
        """The columns of each batch. Any beyond those of the schema are dropped."""

    @abstractmethod
    def _progress(self) -> float | None: ...

    def stored(self, kinds: Mapping[str, Kind]) -> Iterable[pa.RecordBatch]:
        for columns in self._columns():
            arrays = [buffers.from_strings(cells) for cells in islice(columns, len(self.schema))]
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


def text_of(data: bytes | memoryview, name: str, line: int, encoding: str | None = None) -> str:
    text = decode(data, name, line)
    if "\0" in text:
        # UTF-16 and many binary files would pass for UTF-8, but they have more than a stray one.
        inner = text.rstrip("\0 \r\n")
        if not encoding and inner.count("\0") > max(len(inner) * _STRAY_NULS, 1):
            raise not_text(name)
        text = text.replace("\0", " ")
    return text.replace("\r\n", "\n") if "\r" in text else text


class Lines(_OneFile):
    """A text file with a document a line. A blank one is a row only where it needs an answer."""

    schema = _TEXT

    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        with file.text(options.encoding) as stream:
            self._sample = _start(stream, file.name, "documents")
        lines = self._sample.split(b"\n")[:-1]
        tabs = {line.count(b"\t") for line in lines if line.strip()}
        if (
            len(lines) > 1
            and len(tabs) == 1
            and tabs != {0}
            and not options.format
            and self.schema is _TEXT
        ):
            note(f"{file.name}: each line is read as a document. For a table, try --delimiter tab.")

    def advice(self) -> str:
        from deciban.io.csv.dialects import delimiter_advice

        advice = delimiter_advice(self._sample[: self._sample.rfind(b"\n") + 1], None)
        return f"Each line of {self.place} was read as a document. {advice}".strip()

    def _columns(self) -> Iterable[Iterable[Sequence[Any]]]:
        options = self._options
        above = (options.skip_rows or 0) + bool(options.header)
        with self._file.text(options.encoding, last=True) as stream:
            for block in blocks(stream, self.place):
                lines = text_of(block.data, self.place, block.line, options.encoding).split("\n")
                texts = map(str.strip, lines[max(0, above + 1 - block.line) : -1])
                yield [list(texts if options.keeps_empty_rows else filter(None, texts))]


class FastText(Lines):
    """Lines in which words such as __label__soup give the class."""

    schema = _TEXT.append(pa.field("label", pa.large_string(), metadata={UNTYPED: b"1"}))

    def advice(self) -> str:
        return ""

    def _columns(self) -> Iterable[Iterable[Sequence[Any]]]:
        several = 0
        for (lines,) in super()._columns():
            parts = list(map(_LABEL.split, lines))
            several += sum(len(one) > 3 for one in parts)
            yield ["".join(one[::2]).strip() for one in parts], [[*one, None][1] for one in parts]
        if several:
            note(f"{self.place}: {several:,} lines have several labels. Each gets its first.")


class Document(_OneFile):
    """A text file that is one document."""

    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        self.schema = _with_places(_FILE, options)

    def _columns(self) -> Iterable[Iterable[Sequence[str]]]:
        return _grouped([_document(self._file, self._options.encoding)])


def _document(file: Input, encoding: str | None) -> Row:
    with file.text(encoding, last=True) as stream:
        data = read_all(stream, file.name, "the document", limits.ROW_BYTES)
    return text_of(data, file.name, 1, encoding).strip(), file.name


def _mail_rows(messages: Iterable[stores.Placed]) -> Iterator[Row]:
    """Each with its place as a last cell."""
    from deciban.io.mail.parsing import parsed

    for place, row in parsed(messages):
        if isinstance(row, DecibanError):
            raise row
        yield row["subject"], row["headers"], row["body"], place


def _with_places(schema: pa.Schema, options: FileOptions) -> pa.Schema:
    return schema.append(pa.field(FILE, pa.large_string())) if options.names_files else schema


class Mbox(_OneFile):
    """The messages of an mbox."""

    costly, _format = True, "mbox"

    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        self.schema = _with_places(MAIL, options)
        with file.binary() as stream:
            _start(stream, file.name, "messages")

    def _columns(self) -> Iterable[Iterable[Sequence[str]]]:
        is_named = bool(self._options.format)
        return _grouped(_mail_rows(stores.messages(self._file, self._format, is_named=is_named)))


class Message(Mbox):
    """One message."""

    _format = "eml"


class Messages(_Documents):
    """Messages in memory, as bytes or `email` objects."""

    schema, costly = MAIL, True

    def __init__(self, messages: Sequence[object]) -> None:
        self._messages = messages

    def _progress(self) -> float | None:
        return None

    def _columns(self) -> Iterable[Iterable[Sequence[str]]]:
        from deciban.io.mail.message import as_bytes

        placed = ((f"Message {at:,}", as_bytes(one)) for at, one in enumerate(self._messages, 1))
        return _grouped(_mail_rows(placed))


class Files(_Documents):
    """Files, each with its format, as a document each, or as mail where most of them are."""

    def __init__(self, files: Sequence[tuple[str, str]], options: FileOptions) -> None:
        self._files, self._options, self._done = files, options, 0
        mail = [path for path, format in files if format in ("eml", "mbox")]
        others = [path for path, format in files if format not in ("eml", "mbox")]
        self._is_mail, self.costly = len(mail) >= len(others), True
        self.schema = _with_places(MAIL if self._is_mail else _FILE, options)
        if mail and others:
            few, kind = (others, "mail") if self._is_mail else (mail, "plain text")
            note(f"Read {listed(few, 3)} as {kind}, like most files there. --format settles it.")

    def _progress(self) -> float | None:
        return self._done / len(self._files)

    def _inputs(self) -> Iterator[tuple[Input, str]]:
        for self._done, (path, format) in enumerate(self._files, 1):  # noqa: B020
            yield Input(path), format

    def _columns(self) -> Iterable[Iterable[Sequence[str]]]:
        if not self._is_mail:
            return _grouped(_document(file, self._options.encoding) for file, _ in self._inputs())
        stored = (stores.messages(*one, is_named=True) for one in self._inputs())
        return _grouped(_mail_rows(chain.from_iterable(stored)))
