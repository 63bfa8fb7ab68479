"""What a user may say about a file, and what a model expects of one."""

import codecs
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from deciban.columns.cells.java_dates import EPOCH_YEAR
from deciban.errors import DecibanError, quoted, unknown
from deciban.io.source import Kind

TABLES = ("csv", "tsv", "arff", "jsonl", "parquet", "xlsx", "xls", "fasttext", "libsvm")
FORMATS = (*TABLES, "txt", "document", "mbox", "eml")
DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}


class Conventions(NamedTuple):
    """How a model's training files were laid out."""

    order: tuple[str, ...] = ()
    """All the columns of a table as people type it."""
    has_header: bool = True
    whole_files: bool = False
    """Whether each document was a file, and not a line."""
    quote: str | None = None
    """What encloses cells. None lets each file show it."""
    century_start: int | None = None
    """The earliest year that two digits stand for in ARFF dates. None is 80 years ago."""
    default_year: int = EPOCH_YEAR
    """That of ARFF dates which have none."""


class Expected(NamedTuple):
    """What a model looks for."""

    columns: Collection[str]
    target: str
    classes: Collection[str]
    """As the data spelt them."""
    document_column: str | None
    """Where a bare document belongs."""
    conventions: Conventions
    answers_every_row: bool


@dataclass
class FileOptions:
    """The options of `scan`, checked. None leaves the choice to the reader."""

    format: str | None = None
    delimiter: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    keep_case: bool = False
    quote: str | None = None
    escape: str | None = None
    missing: Sequence[str] = ()
    # The rest is not for users.
    names_files: bool = False
    expected: Expected | None = None
    skipping: Mapping[str, int | None] = field(default_factory=dict)
    """`skip_rows` for the files that it is not meant for."""

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise unknown("format", self.format, FORMATS)
        if self.delimiter is not None:
            mark = self.delimiter = DELIMITER_NAMES.get(self.delimiter, self.delimiter)
            if not _is_character(mark) or mark in ('"', self.quote, self.escape):
                raise DecibanError(f"--delimiter takes one character or 'tab', not {quoted(mark)}.")
        for flag, sign in (("--quote", self.quote), ("--escape", self.escape)):
            if sign not in (None, "", "none") and not _is_character(sign):
                raise DecibanError(f"{flag} takes one character or 'none', not {quoted(sign)}.")
        self.quote, self.escape = (
            "" if one == "none" else one for one in (self.quote, self.escape)
        )
        marks = self.missing if isinstance(self.missing, list | tuple | set) else [self.missing]
        self.missing = tuple(str(mark).strip() for mark in marks if mark is not None)
        if self.decimal not in (None, ".", ","):
            raise DecibanError(f"--decimal takes '.' or ',', not {quoted(self.decimal)}.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise DecibanError(f"--skip-rows takes a number of lines, not {self.skip_rows}.")
        if self.date_format is not None and "%" not in self.date_format:
            raise DecibanError(
                f"--date-format takes a pattern such as %d/%m/%Y, not {quoted(self.date_format)}."
            )
        if self.encoding is not None:
            self.encoding = _codec(self.encoding)

    def applied(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        """With the styles and gaps that the user named, for cells that are read one by one."""
        styles = {"number": self.decimal, "date": self.date_format}
        return {
            name: kind._replace(
                style=styles.get(kind.type) or kind.style, gaps=(*kind.gaps, *self.missing)
            )
            for name, kind in kinds.items()
        }

    @property
    def conventions(self) -> Conventions:
        return self.expected.conventions if self.expected else Conventions()

    @property
    def keeps_empty_rows(self) -> bool:
        return self.expected is not None and self.expected.answers_every_row


def _is_character(sign: object) -> bool:
    return isinstance(sign, str) and len(sign) == 1 and sign.isascii() and sign not in "\r\n\0"


def _codec(name: str) -> str | None:
    """The codec's own name, or None for UTF-8."""
    try:
        "a".encode(name)  # Unlike a look-up, this also refuses codecs that are not for text.
    except (LookupError, ValueError):
        raise unknown("encoding", name, ("utf-8", "utf-16", "cp1252", "latin-1")) from None
    canonical = codecs.lookup(name).name
    return None if canonical in ("utf-8", "utf-8-sig") else canonical
