"""What a user may say about a file."""

import codecs
from dataclasses import dataclass

from deciban.errors import DecibanError, quoted, unknown

FORMATS = ("csv", "tsv", "arff", "jsonl", "parquet", "xlsx", "txt", "mbox", "eml")
_DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}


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
    names_files: bool = False

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise unknown("format", self.format, FORMATS)
        if self.delimiter is not None:
            mark = self.delimiter = _DELIMITER_NAMES.get(self.delimiter, self.delimiter)
            if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
                raise DecibanError(f"--delimiter takes one character or 'tab', not {quoted(mark)}.")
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


def _codec(name: str) -> str | None:
    """The codec's own name, or None for UTF-8."""
    try:
        "a".encode(name)  # Unlike a look-up, this also refuses codecs that are not for text.
    except (LookupError, ValueError):
        raise unknown("encoding", name, ("utf-8", "utf-16", "cp1252", "latin-1")) from None
    canonical = codecs.lookup(name).name
    return None if canonical in ("utf-8", "utf-8-sig") else canonical
