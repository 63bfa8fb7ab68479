"""Documents and mail as rows: a line each, a file each or a message each."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import pyarrow as pa

from deciban import buffers, limits
from deciban.errors import DecibanError, listed, note
from deciban.io.files import streams
from deciban.io.files.blocks import BLOCK_BYTES, blocks, has_same_tabs
from deciban.io.files.listing import extension
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import FileSource, Input, NoRowsError, Stream
from deciban.io.mail import stores
from deciban.io.memory.frames import Typed
from deciban.io.source import BATCH_ROWS, CONTENT, FILE, UNTYPED, WHOLE_FILES, Kinds
from deciban.threads import grouped

_Cells = tuple[str, ...]
"""The cells of a document or a message, and last its place."""

_STRAY_NULS = 0.02
_LABEL = re.compile(r"(?<!\S)__label__([^\s,]*),?")

_field = partial(pa.field, type=pa.large_string())
_TEXT = pa.schema([_field("text", metadata={CONTENT: b"text"})])
_FILE = pa.schema([_field("text", metadata={CONTENT: b"text", WHOLE_FILES: b"1"})])
_MAIL_CONTENTS = {"subject": b"text", "headers": b"headers", "body": b"text"}
MAIL = pa.schema(_field(name, metadata={CONTENT: kind}) for name, kind in _MAIL_CONTENTS.items())


def _batch(columns: Iterable[Sequence[str | None]], schema: pa.Schema) -> pa.RecordBatch:
    """Any columns beyond those of the schema are dropped."""
    arrays = [buffers.from_strings(cells) for cells in islice(columns, len(schema))]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _batches(rows: Iterable[_Cells], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Of a few megabytes each."""
    groups = grouped(rows, lambda row: sum(map(len, row[:-1])), BATCH_ROWS, BLOCK_BYTES)
    return (_batch(zip(*group, strict=True), schema) for group in groups)


def _start(stream: Stream, name: str, what: str) -> bytes:
    """The first bytes after any blank lines."""
    while chunk := stream.read(1 << 16):
        if start := chunk.removeprefix(codecs.BOM_UTF8).lstrip():
            return start
    raise NoRowsError(f"There are no {what} in {name}.")


def text_of(data: bytes | memoryview, name: str, line: int, encoding: str | None = None) -> str:
    text = streams.decode(data, name, line)
    if "\0" in text:
        # UTF-16 and many binary files would pass for UTF-8, but they have more than a stray one.
        inner = text.rstrip("\0 \r\n")
        if not encoding and inner.count("\0") > max(len(inner) * _STRAY_NULS, 1):
            raise streams.not_text(name)
        text = text.replace("\0", " ")
    return text.replace("\r\n", "\n") if "\r" in text else text


class _OneFile(FileSource, Typed):
    def batches(self, kinds: Kinds | None = None) -> Iterator[pa.RecordBatch]:
        for batch in super().batches(kinds):
            self.fraction_read = self.file.fraction_read()
            yield batch


class Lines(_OneFile):
    """A text file with a document a line. A blank one is a row only where it needs an answer."""

    schema = _TEXT

    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        with file.text(options.encoding) as stream:
            self._sample = _start(stream, file.name, "documents")
        is_like_table = self._sample.count(b"\n") > 1 and has_same_tabs(self._sample)
        if is_like_table and not options.format and self.schema is _TEXT:
            self.note("each line is read as a document. For a table, try --delimiter tab.")

    def advice(self) -> str:
        from deciban.io.csv.reader import delimiter_advice

        advice = delimiter_advice(self._sample[: self._sample.rfind(b"\n") + 1], None)
        return f"Each line of {self.place} was read as a document. {advice}".strip()

    def stored(self, kinds: Kinds) -> Iterable[pa.RecordBatch]:
        return (_batch([lines], self.schema) for lines in self._lines())

    def _lines(self) -> Iterator[list[str]]:
        options = self.options
        above = (options.skip_rows or 0) + bool(options.header)
        with self.file.text(options.encoding, last=True) as stream:
            for block in blocks(stream, self.place):
                lines = text_of(block.data, self.place, block.line, options.encoding).split("\n")
                texts = map(str.strip, lines[max(0, above + 1 - block.line) : -1])
                yield list(texts if options.keeps_empty_rows else filter(None, texts))


class FastText(Lines):
    """Lines in which words such as __label__soup give the class."""

    schema = _TEXT.append(_field("label", metadata={UNTYPED: b"1"}))

    def advice(self) -> str:
        return ""

    def stored(self, kinds: Kinds) -> Iterable[pa.RecordBatch]:
        several = 0
        for lines in self._lines():
            splits = list(map(_LABEL.split, lines))  # Text and labels in turn.
            several += sum(len(parts) > 3 for parts in splits)
            texts = ["".join(parts[::2]).strip() for parts in splits]
            yield _batch([texts, [[*parts, None][1] for parts in splits]], self.schema)
        if several:
            note(f"{self.place}: {several:,} lines have several labels. Each gets its first.")


class Document(_OneFile):
    """A text file that is one document."""

    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        self.schema = _with_places(_FILE, options)

    def stored(self, kinds: Kinds) -> Iterable[pa.RecordBatch]:
        return _batches([_document(self.file, self.options.encoding)], self.schema)


def _document(file: Input, encoding: str | None) -> _Cells:
    with file.text(encoding, last=True) as stream:
        data = streams.read_all(stream, file.name, "the document", limits.ROW_BYTES)
    return text_of(data, file.name, 1, encoding).strip(), file.name


def _mail_rows(messages: Iterable[stores.Placed]) -> Iterator[_Cells]:
    from deciban.io.mail.parsing import parsed

    for place, row in parsed(messages):
        if isinstance(row, DecibanError):
            raise row
        yield row["subject"], row["headers"], row["body"], place


def _with_places(schema: pa.Schema, options: FileOptions) -> pa.Schema:
    return schema.append(_field(FILE)) if options.names_files else schema


class Mbox(_OneFile):
    """The messages of an mbox."""

    costly, _format = True, "mbox"

    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        self.schema = _with_places(MAIL, options)
        with file.binary() as stream:
            _start(stream, file.name, "messages")

    def stored(self, kinds: Kinds) -> Iterable[pa.RecordBatch]:
        messages = stores.messages(self.file, self._format, is_named=bool(self.options.format))
        return _batches(_mail_rows(messages), self.schema)


class Message(Mbox):
    """One message."""

    _format = "eml"


class Messages(Typed):
    """Messages in memory, as bytes or `email` objects."""

    schema, costly = MAIL, True

    def __init__(self, messages: Sequence[object]) -> None:
        self._messages = messages

    def stored(self, kinds: Kinds) -> Iterable[pa.RecordBatch]:
        from deciban.io.mail.message import as_bytes

        numbered = enumerate(map(as_bytes, self._messages), 1)
        return _batches(_mail_rows((f"Message {at:,}", raw) for at, raw in numbered), MAIL)


class Files(Typed):
    """Files, each with its format, as a document each, or as mail where most of them are."""

    costly = True

    def __init__(self, files: Sequence[tuple[str, str]], options: FileOptions) -> None:
        self._files, self._encoding = files, options.encoding
        mail = [path for path, format in files if format in ("eml", "mbox")]
        others = [path for path, format in files if format not in ("eml", "mbox")]
        self._is_mail = len(mail) >= len(others)
        self.schema = _with_places(MAIL if self._is_mail else _FILE, options)
        if not self._is_mail and (boxes := [path for path in mail if extension(path) == "mbox"]):
            raise DecibanError(
                f"{listed(boxes, 3)} would be one document, like most files there. "
                "Move the mail to a folder of its own, or use --format document."
            )
        if mail and others:
            few, kind = (others, "mail") if self._is_mail else (mail, "plain text")
            note(f"Read {listed(few, 3)} as {kind}, like most files there. --format settles it.")

    def _inputs(self) -> Iterator[tuple[Input, str]]:
        for done, (path, format) in enumerate(self._files, 1):
            self.fraction_read = done / len(self._files)
            yield Input(path), format

    def stored(self, kinds: Kinds) -> Iterable[pa.RecordBatch]:
        if not self._is_mail:
            documents = (_document(file, self._encoding) for file, _ in self._inputs())
            return _batches(documents, self.schema)
        messages = (stores.messages(file, format, is_named=True) for file, format in self._inputs())
        return _batches(_mail_rows(chain.from_iterable(messages)), self.schema)
