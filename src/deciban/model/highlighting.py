"""Where in a text its evidence lies."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from deciban.columns.rows import one_string
from deciban.columns.words import refined, tokenise, unpacked
from deciban.families.text import TextView
from deciban.model.plan import Plan

_DECISIVE = 1e300  # Stands for infinity, which cannot be added to its opposite.


def highlighted(
    plan: Plan, column: str, text: str, evidence: Mapping[str, float]
) -> list[tuple[str, float]]:
    """A text cut into stretches that join up to it again, each with its decibans.

    `evidence` is by word, as `Model.explain` names them. A word's occurrences share its evidence.
    Where words overlap, as in scripts without spaces, a stretch has the sum of theirs.
    """
    view = next(t for t in plan.terms if isinstance(t, TextView) and t.columns == [column])
    tagged = plan.columns[column].type == "headers"
    found, positions = tokenise(one_string(text), tagged=tagged, spans=True)
    stop = set(view.stop_words)
    counted = np.array([word not in stop for word in unpacked(found.words)], bool)
    spans = positions.reshape(-1, 2)[counted[found.ids]]
    words = refined(found, view.stop_words, view.stem)
    totals = np.array([evidence.get(word, 0.0) for word in unpacked(words.words)])
    shares = totals.clip(-_DECISIVE, _DECISIVE)[words.ids] / np.bincount(words.ids)[words.ids]

    data = text.encode(errors="replace")
    spans, shares = spans[shares != 0], shares[shares != 0]
    cuts = np.union1d(spans, [0, len(data)])
    amounts = np.zeros(len(cuts) - 1)
    for (first, end), share in zip(cuts.searchsorted(spans).tolist(), shares, strict=True):
        amounts[first:end] += share
    return [
        (data[first:end].decode(), amount)
        for (first, end), amount in zip(pairwise(cuts.tolist()), amounts.tolist(), strict=True)
    ]
