"""From what is typed after a flag to what the library takes."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from typing import Any, TypeVar

from deciban.errors import DecibanError, quoted, unknown
from deciban.families import registry
from deciban.families.options import FamilyOption
from deciban.model.model import Model, counts_of
from deciban.model.prior import Prior

_Value = TypeVar("_Value")

_NUMBER = r" *[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? *"
_AMOUNT = re.compile(rf"(.+?)=({_NUMBER})(?:,|\Z)", re.DOTALL)
_FAMILY = re.compile(r"(.+?)=(\w+)(?::(.*))?", re.DOTALL)
_LENGTHS = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


def _malformed(flag: str, form: str, text: str) -> DecibanError:
    return DecibanError(f"{flag} takes {form}, not {quoted(text)}.")


def halves(
    text: str, flag: str, form: str, fits: Callable[[str, str], bool], mark: str = "="
) -> tuple[str, str]:
    """Split at the first mark where both sides fit, since a label such as "<=50K" holds one."""
    splits = [(text[:at], text[at + 1 :]) for at in range(1, len(text)) if text[at] == mark]
    if not splits:
        raise _malformed(flag, form, text)
    return next((pair for pair in splits if fits(*pair)), splits[0])


def once_each(named: Iterable[tuple[str, _Value]], flag: str) -> dict[str, _Value]:
    by_name: dict[str, _Value] = {}
    for name, value in named:
        if by_name.setdefault(name, value) != value:
            raise DecibanError(f"{flag} gives {quoted(name)} two values. Keep one.")
    return by_name


def columns(text: str) -> list[str]:
    """Names with commas between. As in CSV, one that holds a comma stands in double quotes."""
    return next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])


def amounts(texts: Sequence[str] | None, flag: str, form: str) -> dict[str, float]:
    """NAME=NUMBER, from repeated flags or with commas between."""
    for text in texts or ():
        if not text or _AMOUNT.sub("", text):
            raise _malformed(flag, form, text)
    pairs = (pair for text in texts or () for pair in _AMOUNT.findall(text))
    return once_each(((name, float(number)) for name, number in pairs), flag)


def prior(texts: Sequence[str] | None) -> Prior | None:
    if not texts:
        return None
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    return amounts(texts, "--prior", "one name, or CLASS=PROBABILITY for each class")


def costs(texts: Sequence[str] | None, model: Model | None) -> dict[str, dict[str, float]] | None:
    form, costs = "TRUE:PREDICTED=COST", dict[str, dict[str, float]]()
    counts = model and counts_of(model)

    def are_classes(*labels: str) -> bool:
        return not counts or all(counts.plan.target.key(label) in counts.places for label in labels)

    for mistake, cost in amounts(texts, "--cost", form).items():
        true, predicted = halves(mistake, "--cost", form, are_classes, ":")
        costs.setdefault(true, {})[predicted] = cost
    return costs or None


def confidence(texts: Sequence[str] | None, model: Model) -> dict[Any, float] | None:
    """A bare probability holds for the classes that have none of their own."""
    if not texts:
        return None
    bare = [text for text in texts if re.fullmatch(_NUMBER, text)]
    named = [text for text in texts if text not in bare]
    once_each((("every class", float(text)) for text in bare), "--min-confidence")
    usual = dict.fromkeys(model.classes, float(bare[-1])) if bare else {}
    return usual | amounts(named, "--min-confidence", "a probability, or CLASS=PROBABILITY")


def family(text: str) -> tuple[str, FamilyOption]:
    """COLUMN=FAMILY, or COLUMN=FAMILY:OPTION=VALUE,... with the options of `Binned` or `Text`."""
    if (match := _FAMILY.fullmatch(text)) is None:
        raise _malformed("--family", "COLUMN=FAMILY or COLUMN=FAMILY:OPTION=VALUE,...", text)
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
            raise _malformed(key, "true or false", text)
        return truth
    if key == "character_ngrams":
        if lengths := _LENGTHS.fullmatch(text):
            return int(lengths[1]), int(lengths[2] or lengths[1])
        if truth is not False:
            raise _malformed(key, "lengths such as 2-4, or false", text)
        return False
    if key == "edges":
        return text.split(",")
    if key == "stop_words":
        return _stop_words(text)
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else text


def _stop_words(path: str) -> list[str]:
    from deciban.sources import read

    lines: list[str] = read(path, format="txt").column(0).to_pylist()
    return [word for line in lines for word in line.split()]


def at_least(flag: str, number: int | None, least: int) -> None:
    if number is not None and number < least:
        raise _malformed(flag, f"a whole number of at least {least}", str(number))
