"""Finding columns by name."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

from deciban.errors import unknown


def folded(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def matched(wanted: Collection[str], names: Collection[str]) -> dict[str, str]:
    """Each wanted name's match, ignoring case and outer spaces unless two would collide."""
    exact = set(names)
    found = {name: name for name in wanted if name in exact}
    if len(found) < len(wanted):
        spare = {name: folded(name) for name in names if name not in found}
        lacking = {name: folded(name) for name in wanted if name not in found}
        clashes = Counter(spare.values()) | Counter(lacking.values())
        by_key = {key: name for name, key in spare.items() if clashes[key] == 1}
        found |= {name: by_key[key] for name, key in lacking.items() if key in by_key}
    return found


def named(wanted: object, names: Collection[str]) -> str:
    """The column that a user means."""
    return every_named([wanted], names)[0]


def every_named(wanted: str | Iterable[object], names: Collection[str]) -> list[str]:
    asked = [wanted] if isinstance(wanted, str) else [str(name) for name in wanted]
    found = matched(asked, names)
    for name in asked:
        if name not in found:
            raise unknown("column", name, names)
    return [found[name] for name in asked]
