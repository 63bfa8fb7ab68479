"""Finding columns by name."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import Any, TypeVar

from deciban import limits
from deciban.errors import unknown

_Value = TypeVar("_Value")


def folded(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def matched(wanted: Collection[str], names: Collection[str]) -> dict[str, str]:
    """Each wanted name's match, ignoring case and outer spaces unless two would collide."""
    exact = set(names)
    places = {name: name for name in wanted if name in exact}
    if len(places) < len(wanted):
        spare = {name: folded(name) for name in names if name not in places}
        lacking = {name: folded(name) for name in wanted if name not in places}
        clashes = Counter(spare.values()) | Counter(lacking.values())
        by_key = {key: name for name, key in spare.items() if clashes[key] == 1}
        places |= {name: by_key[key] for name, key in lacking.items() if key in by_key}
    return places


def named(wanted: object, names: Collection[str]) -> str:
    """The column that a user means."""
    return every_named([wanted], names)[0]


def every_named(wanted: str | Iterable[object], names: Collection[str]) -> list[str]:
    asked = [wanted] if isinstance(wanted, str) else [str(name) for name in wanted]
    places = matched(asked, names)
    for name in asked:
        if name not in places:
            raise unknown("column", name, names)
    return [places[name] for name in asked]


def outer_names(name: str) -> Iterator[str]:
    """Those of the dicts that it may lie in: "a" and "a.b" for "a.b.c"."""
    return accumulate(name.split(".", limits.REQUEST_NESTING)[:-1], "{}.{}".format)


def _like(glob: str, names: Collection[str], reserved: Collection[str]) -> list[str]:
    return [name for name in names if name not in reserved and fnmatchcase(folded(name), glob)]


def by_column(
    given: Mapping[Any, _Value], names: Collection[str], reserved: Collection[str]
) -> dict[str, _Value]:
    """Spread values over columns. A name beats a glob, and no glob matches a reserved column.

    The key of inner dicts stands for their columns.
    """
    exact = matched([str(key) for key in given], names)
    spread: dict[str, _Value] = {}
    for key, value in given.items():
        if str(key) not in exact:
            hits = _like(folded(key), names, reserved) or _like(f"{folded(key)}.*", names, reserved)
            if not hits:
                raise unknown("column", key, names)
            spread |= dict.fromkeys(hits, value)
    return spread | {exact[str(key)]: value for key, value in given.items() if str(key) in exact}
