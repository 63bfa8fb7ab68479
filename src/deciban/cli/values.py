"""From what is typed after a flag to what the library takes."""

import re
from dataclasses import fields
from typing import Any

from deciban.errors import DecibanError, quoted, unknown
from deciban.families import registry
from deciban.families.options import FamilyOption
from deciban.predict.option_texts import halves, malformed

_FAMILY = re.compile(r"(.+?)=(\w+)(?::(.*))?", re.DOTALL)
_LENGTHS = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


def family(text: str) -> tuple[str, FamilyOption]:
    """COLUMN=FAMILY, or COLUMN=FAMILY:OPTION=VALUE,... with the options of `Binned` or `Text`."""
    if (match := _FAMILY.fullmatch(text)) is None:
        raise malformed("--family", "COLUMN=FAMILY or COLUMN=FAMILY:OPTION=VALUE,...", text)
    column, name, listed_options = match.groups()
    if name not in registry.nameable():
        raise unknown("family", name, registry.nameable())
    if not listed_options:
        return column, name
    kind, options = registry.option_maker(name)
    if kind is None:
        raise DecibanError(f"The family {quoted(name)} has no options.")
    known = [field.name for field in fields(kind)]
    for setting in re.split(r",(?=[^,]*=)", listed_options):
        key, value = halves(setting, f"After '{name}:', --family", "OPTION=VALUE", lambda *_: True)
        if (key := key.strip().replace("-", "_")) not in known:
            raise unknown(f"{name} option", key, known)
        options[key] = _family_option(key, value.strip())
    if "bins" in options and options.get("method", "mdl") == "mdl":
        raise DecibanError("With bins, give method=quantile or method=width; mdl finds its own.")
    return column, kind(**options)


def _family_option(key: str, text: str) -> Any:
    truth = _TRUTHS.get(text.lower())
    if key == "presence":
        if truth is None:
            raise malformed(key, "true or false", text)
        return truth
    if key == "character_ngrams":
        if lengths := _LENGTHS.fullmatch(text):
            return int(lengths[1]), int(lengths[2] or lengths[1])
        if truth is not False:
            raise malformed(key, "lengths such as 2-4, or false", text)
        return False
    if key == "edges":
        return text.split(",")
    if key == "stop_words":
        return _stop_words(text)
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else text


def _stop_words(path: str) -> list[str]:
    from deciban.io.dispatch import read

    lines: list[str] = read(path, format="txt").column(0).to_pylist()
    return [word for line in lines for word in line.split()]


def at_least(flag: str, number: int | None, least: int) -> None:
    if number is not None and number < least:
        raise malformed(flag, f"a whole number of at least {least}", str(number))
