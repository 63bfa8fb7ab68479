"""Whether case means something in a typed column, as in AA, Aa and aa, or is only sloppy."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deciban.arrow import is_list
from deciban.buffers import Array, Integers
from deciban.columns.cells import arrays
from deciban.columns.cells.values import MISSING
from deciban.columns.column import Column
from deciban.training.preview import Preview

_ODDS = 30  # For keeping spellings apart, beside the number of chances that there were.
_ODDS_IF_DECISIVE = 3.5  # Where the column as it is spelt gives every row's class.
_LONGEST_SYMBOL = 2
_TRUTHS = {"y", "n", "no", "t", "f", "ok"}
_BINS = 4
_MOST_VALUES = 100


class _Spellings(NamedTuple):
    codes: Integers
    """Of each row's spelling, and -1 for a gap."""
    groups: dict[str, dict[str, int]]
    """For each key that has several spellings, their codes."""


def with_cases(
    target: Column, columns: Mapping[str, Column], previews: Mapping[str, Preview]
) -> tuple[Column, dict[str, Column]]:
    """The same columns, which keep the case of the values whose spellings the data tells apart."""
    if labels := _spellings(target, previews[target.name]):
        target = replace(target, cased=_of_labels(labels, [*columns.values()], previews))
    changed = {}
    for name, column in columns.items():
        if values := _spellings(column, previews[name]):
            classes = _codes(target, previews[target.name])
            # A column that begins after the head is judged by rows whose labels are not at hand.
            if len(classes) == len(values.codes):
                changed[name] = replace(column, cased=_of_values(values, classes))
    return target, {**columns, **changed}


def _spellings(column: Column, preview: Preview) -> _Spellings | None:
    """None if no two of its values differ in case alone."""
    if not column.ignore_case:
        return None
    codes, cells = arrays.distinct(preview.first(len(preview.cells)))
    texts = [str(cell).strip() for cell in cells]
    if len(set(map(str.casefold, texts))) == len(set(texts)):
        return None
    numbers: dict[str, int] = {}
    groups = defaultdict[str, dict[str, int]](dict)
    renumbered = [-1] * (len(cells) + 1)
    for at, text in enumerate(map(column.trimmed, texts)):
        if (key := column.key(text)) != MISSING:
            renumbered[at] = groups[key][text] = numbers.setdefault(text, len(numbers))
    several = {
        key: group
        for key, group in groups.items()
        if len(group) > 1 and key not in ("true", "false") and key == min(group).casefold()
    }
    return _Spellings(np.array(renumbered)[codes], several) if several else None


def _codes(column: Column, preview: Preview) -> Integers:
    """Each row's category or quartile, and -1 where it has none."""
    cells = preview.first(len(preview.cells))
    if column.type == "number" and preview.is_numeric:
        numbers = arrays.numbers(cells).astype(np.float64)
        known = np.sort(numbers[np.isfinite(numbers)])
        edges = known[len(known) * np.arange(1, _BINS) // _BINS] if len(known) else known
        places = edges.searchsorted(numbers) + edges.searchsorted(numbers, "right")
        return np.where(np.isfinite(numbers), places, -1)
    codes, values = arrays.distinct(cells)
    keys = {MISSING: -1}
    return np.array([*(keys.setdefault(column.key(x), len(keys)) for x in values), -1])[codes]


def _of_values(values: _Spellings, classes: Integers) -> tuple[str, ...]:
    odds = _ODDS_IF_DECISIVE if _decides(values.codes, classes) else _ODDS * len(values.groups)
    return tuple(sorted(_told_apart(values, classes, odds)))


def _of_labels(
    labels: _Spellings, columns: Sequence[Column], previews: Mapping[str, Preview]
) -> tuple[str, ...]:
    """Two typists may write Spam and spam on rows that differ, so only symbols can be apart."""
    if any(map(_is_word, labels.groups.values())):
        return ()
    telling = [
        column
        for column in columns
        if column.type in ("category", "number", "text")
        and not is_list(previews[column.name].kind)
        and len(previews[column.name].cells) == len(labels.codes)
    ]
    apart: set[str] = set()
    for column in telling:
        codes = _codes(column, previews[column.name])
        is_decisive = len(telling) == 1 and _decides(codes, labels.codes)
        odds = _ODDS_IF_DECISIVE if is_decisive else _ODDS * len(telling) * len(labels.groups)
        if codes.max() < _MOST_VALUES:
            apart.update(_told_apart(labels, codes, odds))
    return tuple(sorted(labels.groups)) if apart else ()


def _decides(codes: Integers, outcomes: Integers) -> bool:
    """Whether each code has only one outcome."""
    known = (codes >= 0) & (outcomes >= 0)
    codes, outcomes, some = codes[known], outcomes[known], np.zeros(codes.max() + 2, int)
    some[codes] = outcomes
    return bool((some[codes] == outcomes).all())


def _is_word(spellings: Mapping[str, int]) -> bool:
    """Whether they are the usual ways to type one word."""
    word = min(spellings).lower()
    is_usual = spellings.keys() <= {word, word.upper(), word.title(), word.capitalize()}
    return is_usual and (len(word) > _LONGEST_SYMBOL or word in _TRUTHS)


def _told_apart(spellings: _Spellings, outcomes: Integers, odds: float) -> Iterator[str]:
    """The keys whose outcomes are so much likelier if each spelling has shares of its own."""
    order = np.flatnonzero(outcomes >= 0)
    order = order[spellings.codes[order].argsort(kind="stable")]
    ordered = spellings.codes[order]
    for key, group in spellings.groups.items():
        spans = (ordered.searchsorted([code, code + 1]) for code in group.values())
        parts = [outcomes[order[first:end]] for first, end in spans]
        if len(seen := np.unique(np.concatenate(parts))) > 1:
            table = np.array(
                [np.bincount(seen.searchsorted(x), minlength=len(seen)) for x in parts]
            )
            if sum(map(_log_chance, table)) - _log_chance(table.sum(0)) > math.log(odds):
                yield key


def _log_chance(counts: Array) -> float:
    """Of outcomes with these counts, under Jeffreys' prior for their shares."""
    half = len(counts) / 2
    each = sum(math.lgamma(count + 0.5) - math.lgamma(0.5) for count in counts.tolist())
    return float(each + math.lgamma(half) - math.lgamma(counts.sum() + half))
