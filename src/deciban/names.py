"""Finding columns by name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeVar

from deciban import limits
from deciban.errors import unknown

_Value = TypeVar("_Value")
_Spelling = Callable[[object], str]

_IN_BRACKETS = re.compile(r"\((\w[\w ]*)\)")
_BETWEEN_DIGITS = re.compile(r"(?<=\d)[\s_.-](?=\d)")
# Not at either end, where _id, A- and R's C.. are other names than id, A and C.
_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[.-](?=\d)|(?<=[^\s_.-])(?:[\s_]|[.-](?!\d))++(?=.)", re.S)
_STARTS_AS_IN_R = re.compile(r"[^\W\d_]|\.(?!\d)")
_NOT_IN_R = re.compile(r"[^\w.]")


def folded(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def loose(name: object) -> str:
    """Without what stands between its words, but for signs and what keeps two numbers apart."""
    words = _IN_BRACKETS.sub(r" \1 ", folded(name)).strip()
    return _BETWEEN_WORDS.sub("", _BETWEEN_DIGITS.sub("\0", words))


def _as_in_r(name: object) -> str:
    """What `make.names` makes of it, where that is more than other signs between its words."""
    text = folded(name)
    made = ("" if _STARTS_AS_IN_R.match(text) else "x") + _NOT_IN_R.sub(".", text)
    return text if made == text or loose(made) == loose(text) else made


# How a wanted name and a given one are spelt for comparing, from the strictest way to the loosest.
_WAYS: list[tuple[_Spelling, _Spelling]] = [
    (folded, folded),
    (_as_in_r, folded),
    (folded, _as_in_r),
    (loose, loose),
]


def _by_spelling(names: Iterable[str], spell: _Spelling) -> dict[str, str]:
    """The names that no other shares a spelling with."""
    spelt = {name: spell(name) for name in names}
    times = Counter(spelt.values())
    return {key: name for name, key in spelt.items() if times[key] == 1}


def matched(wanted: Collection[str], names: Collection[str]) -> dict[str, str]:
    """Each wanted name's match, however it is spelt, unless two would collide."""
    exact = set(names)
    places = {name: name for name in wanted if name in exact}
    for spell_wanted, spell_given in _WAYS:
        if len(places) in (len(wanted), len(exact)):
            break
        # Beyond case, a name that has its match still shows that such spellings differ here.
        taken = places if spell_wanted is spell_given is folded else {}
        lacking = _by_spelling((name for name in wanted if name not in taken), spell_wanted)
        given = _by_spelling((name for name in exact if name not in taken), spell_given)
        used = set(places.values())
        for key in (key for key in lacking if key in given and given[key] not in used):
            places.setdefault(lacking[key], given[key])
    return places


class Respelling(dict[str, str]):
    """Gives each of a model's columns one name in all rows: that of the first row that has it."""

    def __init__(self, columns: Collection[str]) -> None:
        self._columns = columns
        self._firsts: dict[str, str] = {}

    @cached_property
    def _ways(self) -> list[tuple[dict[str, str], _Spelling]]:
        return [(_by_spelling(self._columns, wanted), given) for wanted, given in _WAYS]

    def __missing__(self, key: str) -> str:
        owners = (known.get(spell(key)) for known, spell in self._ways)
        owner = key if key in self._columns else next(filter(None, owners), None)
        name = key if owner is None else self._firsts.setdefault(owner, key)
        if len(self) < limits.COLUMNS:
            self[key] = name
        return name

    def applied(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        respelt = dict(zip(map(self.__getitem__, row), row.values(), strict=True))
        return respelt if len(respelt) == len(row) else row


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
    """The columns that a glob stands for, or else the fields of the dicts that it does."""
    names = [name for name in names if name not in reserved]
    for spell, end in ((folded, ""), (folded, ".*"), (loose, "")):
        if hits := [name for name in names if fnmatchcase(spell(name), spell(glob) + end)]:
            return hits
    return []


def by_column(
    given: Mapping[Any, _Value], names: Collection[str], reserved: Collection[str]
) -> dict[str, _Value]:
    """Spread values over columns. A name beats a glob, and no glob matches a reserved column.

    The key of inner dicts stands for their columns.
    """
    exact = matched([str(key) for key in given], names)
    # In R's spelling, the glob x* would be the name "x.".
    exact = {key: name for key, name in exact.items() if "*" not in key or "*" in name}
    spread: dict[str, _Value] = {}
    for key, value in given.items():
        if str(key) not in exact:
            if not (hits := _like(str(key), names, reserved)):
                raise unknown("column", key, names)
            spread |= dict.fromkeys(hits, value)
    return spread | {exact[str(key)]: value for key, value in given.items() if str(key) in exact}
