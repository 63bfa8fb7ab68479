"""Terms as the user or the textbook names them, before any tuning."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deciban.buffers import Floats, Integers
from deciban.columns.column import TEXT_TYPES
from deciban.columns.words import normal_form
from deciban.families import cuts, options
from deciban.families.bag import Bag
from deciban.families.binned import Binned
from deciban.families.categorical import Categorical
from deciban.families.gaussian import Gaussian
from deciban.families.likelihoods import LIKELIHOODS
from deciban.families.poisson import Poisson
from deciban.families.registry import AnyTerms
from deciban.families.text import TextView
from deciban.model.drafting import Draft

KERNEL_BINS = 64
_PLAIN_KERNEL_WIDTH = 2.0


class Sorted(NamedTuple):
    """A sample's finite values of one column, ascending, with their weights and classes."""

    values: Floats
    weights: Floats
    labels: Integers

    @property
    def is_whole(self) -> bool:
        return bool((self.values == np.floor(self.values)).all())


def numbers_by_family(draft: Draft, otherwise: str | None) -> dict[str, list[str]]:
    """The numeric columns of each family. `otherwise` is for those that the user did not name."""
    found: dict[str, list[str]] = {}
    for name in draft.named("number", "date"):
        if (family := draft.families.get(name, otherwise)) is not None:
            found.setdefault(family if isinstance(family, str) else "binned", []).append(name)
    return dict(sorted(found.items()))


def plain_terms(draft: Draft, sorted_values: Callable[[str], Sorted]) -> list[AnyTerms]:
    """One term a column, with weight 1 unless the user or the file gives another."""
    found: list[AnyTerms] = [categorical(draft)] if draft.named("category") else []
    for family, names in numbers_by_family(draft, "gaussian").items():
        if family in ("binned", "kernel"):
            found.append(binned(draft, family, names, sorted_values))
        else:
            found.append(parametric(draft, family, names))
    for name in draft.named(*TEXT_TYPES):
        found += text_views(draft, name)
    return found


def _alpha(draft: Draft) -> float:
    return 1.0 if draft.options.alpha is None else draft.options.alpha


def _weights(draft: Draft, names: Sequence[str]) -> list[float]:
    return [draft.weights.get(name, 1.0) for name in names]


def _smoothing(draft: Draft, names: Sequence[str]) -> tuple[float | None, list[float], float, bool]:
    if draft.options.plain:
        return _alpha(draft), [], 0.0, False
    return draft.options.alpha, [1.0] * len(names), 0.0, True


def categorical(draft: Draft) -> Categorical:
    names = draft.named("category")
    declared = [draft.declared[name] for name in names]
    return Categorical(
        "categorical", names, _weights(draft, names), *_smoothing(draft, names), declared
    )


def parametric(draft: Draft, family: str, names: list[str]) -> AnyTerms:
    if family == "gaussian":
        return Gaussian(family, names, _weights(draft, names))
    return (Poisson if family == "poisson" else Bag)(
        family, names, _weights(draft, names), _alpha(draft)
    )


def binned(
    draft: Draft, family: str, names: list[str], sorted_values: Callable[[str], Sorted]
) -> Binned:
    edges, ranges, whole = [], [], []
    for name in names:
        values, weights, labels = column = sorted_values(name)
        how = draft.families.get(name)
        how = how if isinstance(how, options.Binned) else options.Binned()
        if family == "kernel":
            edges.append(cuts.quantile_cuts(values, weights, KERNEL_BINS, tails=True))
        elif how.method == "mdl":
            edges.append(cuts.mdl_cuts(values, weights, labels))
        elif how.method == "quantile":
            edges.append(cuts.quantile_cuts(values, weights, how.bins))
        else:
            edges.append(cuts.width_cuts(values, how.bins))
        ranges.append([float(values[0]), float(values[-1])] if len(values) else [])
        whole.append(column.is_whole)
    widths = [_PLAIN_KERNEL_WIDTH if family == "kernel" else 0.0] * len(names)
    smoothing = _smoothing(draft, names)
    return Binned(family, names, _weights(draft, names), *smoothing, edges, widths, ranges, whole)


def text_options(draft: Draft, name: str) -> options.Text:
    family = draft.families.get(name)
    if isinstance(family, options.Text):
        return family
    return options.Text(family=family if family in LIKELIHOODS else None)  # type: ignore[arg-type]


def text_views(draft: Draft, name: str, text: options.Text | None = None) -> list[TextView]:
    """A view for each length of word n-grams, and one for character n-grams."""
    text = text or text_options(draft, name)
    likelihood, is_tokens = text.family or "multinomial", draft.plan.columns[name].type == "tokens"
    words = TextView(
        "text",
        [name],
        _weights(draft, [name]),
        likelihoods=[likelihood],
        alphas=[_alpha(draft)],
        words=1,
        characters=[],
        presence=bool(text.presence) or likelihood == "bernoulli",
        damping=0.0,
        stop_words=sorted({word if is_tokens else normal_form(word) for word in text.stop_words}),
        stem=text.stem,
    )
    longest = 1 if text.word_ngrams is None else text.word_ngrams
    views = [replace(words, words=length) for length in range(1, longest + 1)]
    if text.character_ngrams:
        views.append(replace(words, words=0, characters=list(map(int, text.character_ngrams))))
    return views
