"""The words with which R and databases write a gap, where a file proves that they are no values."""

import re
from collections.abc import Sequence

import numpy as np

from deciban.io.csv.row import Row, is_word
from deciban.io.files.blocks import Dialect, quoting
from deciban.io.files.options import FileOptions

ESCAPED = "\\N"  # That of MySQL, PostgreSQL and Hive, which is no one's value.
_WORDS = ("NA", "NULL", "null", "NaN", "nan")
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_QUOTED_AS_BY_R = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'  # With a backslash before an inner quote.
_SAMPLE_BYTES = 1 << 13


def shown_by(
    sample: bytes, lines_above: int, dialect: Dialect, options: FileOptions
) -> tuple[str, ...]:
    """Those that are gaps where they stand bare, since the first rows have all words in quotes.

    `lines_above` is how many lines of the sample come before the rows.
    """
    if dialect.quote != '"' or b'"' not in sample:
        return ()
    *above, rows = sample.split(b"\n", max(lines_above, 0))
    mark = dialect.delimiter.encode()
    rows = rows[: rows.find(b"\n", _SAMPLE_BYTES) + 1 or None]
    quoted = _quoted(quoting(memoryview(rows), dialect, len(rows), True)[1])
    lines = re.sub(quoted, b"", rows).partition(b'"')[0].split(b"\n")
    cells = {cell.strip() for line in lines if line[:1] != b"#" for cell in line.split(mark)}
    bare = (cell.decode(errors="replace") for cell in cells)
    if any(is_word(text) and re.match(r"(?i)(?!true$|false$)[^\W\d]", text) for text in bare):
        return ()

    def has_needless_quotes(text: bytes) -> bool:
        inner = (cell[1:-1] for cell in re.findall(quoted, text))
        return any(re.fullmatch(rb'[^"\r\n,;\t|]+', cell) for cell in inner)

    if has_needless_quotes(rows):
        return _WORDS
    # A short file may have only its header to show. What the model knows as a value then stays one.
    columns = options.expected.columns.values() if options.expected else ()
    known = {word for one in columns for word in _WORDS if word in one.spellings.values()}
    is_shown = any(map(has_needless_quotes, above[-1:]))
    return tuple(word for word in _WORDS if is_shown and word not in known)


def _quoted(dialect: Dialect) -> bytes:
    return _QUOTED_AS_BY_R if dialect.escape == "\\" else _QUOTED


def has_bare(text: memoryview, words: Sequence[str], dialect: Dialect) -> bool:
    """Whether one of them may start a cell."""
    data, starts = b"\n" + text, ("\n", dialect.delimiter, " " * dialect.spaced or "\n")
    return any(f"{start}{word}".encode() in data for word in words for start in set(starts))


def has_quoted(text: memoryview, words: Sequence[str]) -> bool:
    """Whether one of them may stand in quotes. A regular expression would take longer."""
    if not words:
        return False
    data = np.frombuffer(text, np.uint8)
    starts = np.flatnonzero((data[:-3] == ord('"')) & (data[1:-2] | 32 == ord("n")))
    following = data[starts + 2].astype(np.int32) << 8 | data[starts + 3]
    return bool(
        np.isin(following, [int.from_bytes(f'{word}"'.encode()[1:3]) for word in words]).any()
    )


def may_have_escaped(text: memoryview) -> bool:
    return ord("\\") in np.frombuffer(text, np.uint8)


def escaped(text: bytes, words: Sequence[str], dialect: Dialect) -> bytes:
    """With `ESCAPED` for each of the words that is a cell of its own, outside quotes."""
    inner = rb"[^\r\n%b]" % re.escape(dialect.delimiter.encode())
    spaces = b" *" * dialect.spaced
    bare = rb"(?<!%b)%b(%b)(?!%b)" % (inner, spaces, "|".join(words).encode(), inner)
    return re.sub(
        _quoted(dialect) + b"|" + bare, lambda m: ESCAPED.encode() if m[1] else m[0], text
    )


def emptied(row: Row) -> Row:
    return Row(row.line, ["" if cell == ESCAPED else cell for cell in row.cells])
