"""Columns that a source has only once they are named: headers of mail, or an unclear header."""

from collections.abc import Iterable
from contextlib import suppress

from deciban.errors import DecibanError
from deciban.io.source import Source
from deciban.names import matched


class UnclearError(DecibanError):
    """A file can be read in two ways, which the names that options give may still settle."""


def with_named(source: Source, names: Iterable[object]) -> Source:
    """The source itself, unless it lacks some of the columns that options name."""
    named = {str(name): None for name in names if name is not None and "*" not in str(name)}
    if not (named and source.reopen):
        return source
    with suppress(UnclearError):
        if len(matched(named, source.names())) == len(named):
            return source
    return source.reopen(named=tuple(named))
