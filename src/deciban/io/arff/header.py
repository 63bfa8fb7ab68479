"""The header of an ARFF file."""

import json
import math
from collections import Counter
from typing import NamedTuple

import pyarrow as pa

from deciban import _core, limits
from deciban.columns.cells import dates
from deciban.errors import DecibanError, quoted
from deciban.io.files.streams import NoRowsError, Stream, decode, read_line
from deciban.io.schema.conversion import TIMESTAMP, check_width
from deciban.io.source import COLUMN_WEIGHT, DECLARED, STYLE

ISO_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
_OTHER_TOKENS = 7  # As in: @attribute name { } { 0.5 }
_NUMERIC = ("numeric", "real", "integer")
_TYPES = {
    "numeric": pa.float64(),
    "nominal": pa.dictionary(pa.int32(), pa.string()),
    "string": pa.large_string(),
    "date": TIMESTAMP,
}

Token = tuple[str, bool]  # The text, and whether it was quoted.
_OPEN, _CLOSE = ("{", False), ("}", False)


class Attribute(NamedTuple):
    name: str
    type: str  # numeric, nominal, string, date or relational
    values: tuple[str, ...] = ()
    pattern: str = ISO_PATTERN
    weight: float = 1.0

    def field(self) -> pa.Field:
        metadata = {}
        if self.type == "nominal":
            metadata[DECLARED] = json.dumps(self.values)
        if self.type == "date" and self.pattern != ISO_PATTERN and "%" not in self.pattern:
            metadata[STYLE] = self.pattern
        if self.weight != 1:
            metadata[COLUMN_WEIGHT] = repr(self.weight)
        return pa.field(self.name, _TYPES[self.type], metadata=metadata or None)


class _BadLineError(Exception):
    """What is wrong with a line of the header."""


def _weight(rest: list[Token]) -> float:
    if _OPEN not in rest:
        return 1.0
    try:
        (text, _), close = rest[rest.index(_OPEN) + 1 :]
        if close == _CLOSE and 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise _BadLineError("an attribute's weight must be a number of 0 or more, as in {0.5}")


def _nominal(name: str, rest: list[Token]) -> Attribute:
    end = [*rest, _CLOSE].index(_CLOSE)
    if end > limits.DECLARED_VALUES:
        most = limits.DECLARED_VALUES
        raise _BadLineError(f"{quoted(name)} has more values than the limit of {most:,}")
    if end == len(rest):
        raise _BadLineError(f"the values of {quoted(name)} must end with }} on the same line")
    values = tuple(text for text, _ in rest[:end])
    for value, count in Counter(values).items():
        if count > 1:
            raise _BadLineError(
                f"{quoted(name)} declares {quoted(value)} twice. "
                "Remove one, or put quotes around values that hold spaces"
            )
    return Attribute(name, "nominal", values, weight=_weight(rest[end + 1 :]))


def _attribute(tokens: list[Token]) -> Attribute:
    if len(tokens) < 2:
        raise _BadLineError("@attribute needs a name and a type")
    (name, _), kind, *rest = tokens
    if kind == _OPEN:
        return _nominal(name, rest)
    word = "numeric" if kind[0].lower().partition("[")[0] in _NUMERIC else kind[0].lower()
    if word not in (*_TYPES, "relational") or word == "nominal":
        raise _BadLineError(
            f"{quoted(kind[0])} is not a type. Use numeric, string, date or {{values}}, "
            "and put quotes around a name that holds spaces"
        )
    pattern = rest[0][0] if word == "date" and rest and rest[0] != _OPEN else ISO_PATTERN
    try:
        dates.java_grammar(pattern)
    except KeyError as letter:
        raise _BadLineError(f"the letter {letter} in a date pattern is not supported") from None
    return Attribute(name, word, pattern=pattern, weight=_weight(rest))


def _tokens(line: bytes, name: str, number: int) -> list[Token]:
    tokens = _core.arff_tokens(line, limits.DECLARED_VALUES + _OTHER_TOKENS)
    if tokens is None:
        raise _BadLineError("a quote is not closed")
    return [(decode(text, name, number), in_quotes) for text, in_quotes in tokens]


def read_header(stream: Stream, name: str) -> tuple[list[Attribute], int]:
    """The attributes, and the number of the line after @data, at which the stream is left."""
    attributes: list[Attribute] = []
    number = depth = 0  # The depth is that of relational attributes.
    while line := read_line(stream, name, number := number + 1):
        if line.lstrip()[:9].lower() == b"@relation":
            continue
        try:
            tokens = _tokens(line, name, number)
            keyword = tokens[0][0].lower() if tokens else None
            if keyword == "@attribute":
                attribute = _attribute(tokens[1:])
                attributes += [] if depth else [attribute]
                depth += attribute.type == "relational"
                check_width(len(attributes), name)
            elif keyword == "@end" and depth:
                depth -= 1
            elif keyword == "@data" and attributes and not depth and len(tokens) == 1:
                return attributes, number + 1
            elif keyword is not None:
                wanted = "@end" if depth else "@data on a line of its own"
                wanted = f"@attribute or {wanted}" if attributes else "@attribute"
                raise _BadLineError(f"expected {wanted}, but found {quoted(tokens[0][0])}")
        except _BadLineError as error:
            raise DecibanError(f"{name}, line {number:,}: {error}.") from None
    if number == 1:
        raise NoRowsError(f"{name} is empty.")
    raise DecibanError(f"{name} has no @data line. Is it a whole ARFF file?")
