"""A plain model's arithmetic for one row, as a student would write it down."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deciban.buffers import Floats
from deciban.columns.rows import Rows
from deciban.columns.words import packed, unpacked
from deciban.families import binned, cells, describing
from deciban.families.bag import Bag
from deciban.families.categorical import Categorical, CategoryTally
from deciban.families.gaussian import Gaussian
from deciban.families.poisson import Poisson
from deciban.families.tallies import Tally, WordTally
from deciban.families.text import TextView
from deciban.model.explaining import phrase
from deciban.model.options import Prior
from deciban.model.scoring import Scorer

_LOG_RANGE = 700  # Past this, the number itself does not fit a float.


class Factor(NamedTuple):
    phrase: str
    formulas: list[str]
    """For the classes that are shown."""
    logarithms: Floats
    """For every class."""


@dataclass(frozen=True)
class Steps:
    """A class's probability is the product of its factors, over the sum of all classes' products.

    Products are kept as natural logarithms, since those of a long text underflow.
    """

    shown: list[int]
    factors: list[Factor]
    products: Floats
    total: float

    def to_dict(self, classes: Sequence[Any]) -> list[dict[str, Any]]:
        return [
            {
                "class": classes[c],
                "factors": [
                    {"reason": f.phrase, "formula": f.formulas[at], "log": float(f.logarithms[c])}
                    for f in self.factors
                ],
                "log_product": float(self.products[c]),
            }
            for at, c in enumerate(self.shown)
        ]


class _Step(NamedTuple):
    """A factor before its weight. `formula` takes a class's number."""

    column: str
    value: str
    formula: Callable[[int], str]
    logarithms: Floats

    def to_the(self, power: float) -> "_Step":
        if power == 1:
            return self
        return self._replace(
            formula=lambda c: f"({self.formula(c)})^{_number(power)}",
            logarithms=self.logarithms * power,
        )


def worked_steps(scorer: Scorer, row: Rows, prior: Prior | None, shown: list[int]) -> Steps:
    """`prior` is the one that the scorer was given. What gives no evidence has no factor."""
    counts, plan = scorer.counts, scorer.counts.plan
    found = []
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for terms, tally in zip(plan.terms, counts.tallies, strict=True):
            weights = dict(zip(terms.columns, terms.weights, strict=True))
            for step in _FAMILIES[type(terms)](terms, tally, counts.sizes, row):
                if weights[step.column]:
                    found.append(step.to_the(weights[step.column]))
        places = {name: at for at, name in enumerate(plan.columns)}
        found.sort(key=lambda step: places[step.column])
        formulas = [_prior(scorer, plan.prior if prior is None else prior, c) for c in shown]
        factors = [Factor("prior", formulas, scorer.log_prior)] + [
            Factor(phrase(scorer, s.column, s.value), list(map(s.formula, shown)), s.logarithms)
            for s in found
        ]
        products = np.sum([factor.logarithms for factor in factors], 0)
        return Steps(shown, factors, products, float(np.logaddexp.reduce(products)))


def fraction(count: float, total: float, alpha: float, values: float) -> str:
    """(count + α) / (total + α·values), with the numbers put in."""
    if alpha:
        return (
            f"({_number(count)} + {_number(alpha)})/({_number(total)} + {_number(alpha * values)})"
        )
    return f"{_number(count)}/{_number(total)}" if total else f"1/{_number(values)}"


def from_logarithm(logarithm: float, digits: int = 4) -> str:
    """The number with this natural logarithm, however small or large."""
    if not math.isfinite(logarithm):
        return "undefined" if math.isnan(logarithm) else "∞" if logarithm > 0 else "0"
    if abs(logarithm) < _LOG_RANGE:
        return f"{math.exp(logarithm):.{digits}g}"
    exponent, rest = divmod(logarithm / math.log(10), 1)
    return f"{10**rest:.{digits}g}e{exponent:+.15g}"


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"


def _prior(scorer: Scorer, prior: Prior, c: int) -> str:
    sizes = scorer.counts.sizes
    if prior == "uniform":
        return f"1/{len(sizes)}"
    if isinstance(prior, str):
        return fraction(sizes[c], sizes.sum(), float(prior == "laplace"), len(sizes))
    return "as given"


def _share(
    column: str, value: str, counts: Floats, totals: Floats, alpha: float, values: float
) -> _Step:
    return _Step(
        column,
        value,
        lambda c: fraction(counts[c], totals[c], alpha, values),
        cells.log_likelihood(counts, totals, alpha, values),
    )


def _categorical(
    terms: Categorical, tally: CategoryTally, sizes: Floats, row: Rows
) -> Iterator[_Step]:
    found = terms.find(row)
    pairs = tally.gather(packed(found.words))
    counts = pairs.dense(len(sizes))
    for at, name in enumerate(terms.columns):
        (code,), keys = row.category(name)
        cell = found.sizes[:at].sum() + code
        if code >= 0 and (counts[:, cell].any() or found.words[cell] in tally.declared):
            value, totals = row.columns[name].shown(keys[code]), tally.tables["present"][:, at]
            yield _share(name, value, counts[:, cell], totals, terms.alpha or 0, tally.values[at])


def _binned(terms: binned.Binned, tally: Tally, sizes: Floats, row: Rows) -> Iterator[_Step]:
    tables = zip(terms.columns, terms.by_column(tally), terms.bins.codes(row)[:, 0], strict=True)
    for at, (name, counts, code) in enumerate(tables):
        if 0 <= code < (bins := counts.shape[1] - 1):
            value = describing.shown_bins(terms.edges[at], row.columns[name], terms.whole[at])[code]
            smooth = binned.smoothed(counts, binned.spread(counts.sum(0), terms.widths[at]))
            yield _share(
                name, value, smooth[:, code], counts[:, :-1].sum(1), terms.alpha or 0, bins
            )


def _numbers(columns: Sequence[str], row: Rows) -> Iterator[tuple[int, str, float, str]]:
    """The place, name, number and shown value of each column that has one."""
    for at, name in enumerate(columns):
        if math.isfinite(x := float(row.number(name)[0])):
            yield at, name, x, describing.shown_number(x, row.columns[name], 10)


def _gaussian(terms: Gaussian, tally: Tally, sizes: Floats, row: Rows) -> Iterator[_Step]:
    means, variances, varies = terms.normals(**tally.tables)

    def density(name: str, x: float, value: str, mean: Floats, deviation: Floats) -> _Step:
        return _Step(
            name,
            value,
            lambda c: f"normal({_number(x)}; mean {_number(mean[c])}, sd {_number(deviation[c])})",
            -0.5 * ((x - mean) / deviation) ** 2 - np.log(deviation * math.sqrt(2 * math.pi)),
        )

    for at, name, x, value in _numbers(terms.columns, row):
        if varies[at]:
            yield density(name, x, value, means[:, at], np.sqrt(variances[:, at]))


def _poisson(terms: Poisson, tally: Tally, sizes: Floats, row: Rows) -> Iterator[_Step]:
    rates = terms.rates(**tally.tables)

    def mass(name: str, x: float, value: str, rate: Floats) -> _Step:
        return _Step(
            name,
            value,
            lambda c: f"poisson({value}; rate {_number(rate[c])})",
            (x * np.log(rate) if x else 0) - rate - math.lgamma(min(x, 1e300) + 1),
        )

    for at, name, x, value in _numbers(terms.columns, row):
        yield mass(name, x, value, rates[:, at])


class _Tokens(NamedTuple):
    """A bag's likelihood. `totals` are each class's tokens or, for Bernoulli, its rows."""

    family: str
    totals: Floats
    alpha: float
    distinct: int

    def step(self, column: str, value: str, counts: Floats, times: float) -> _Step:
        totals, distinct = self.totals, self.distinct
        if self.family == "bernoulli":
            counts, times, distinct = counts if times else (totals - counts).clip(0), 1, 2
        elif self.family == "complement":
            counts, totals, times = counts.sum() - counts, totals.sum() - totals, -times
        step = _share(column, value, counts, totals, self.alpha, distinct)
        if not self.alpha:  # The model takes 0/0 for no evidence.
            step = step._replace(
                formula=lambda c: f"{_number(counts[c])}/{_number(totals[c])}",
                logarithms=np.where(totals > 0, step.logarithms, 0),
            )
        return step.to_the(times)


def _bag(terms: Bag, tally: Tally, sizes: Floats, row: Rows) -> Iterator[_Step]:
    present, sums = tally.tables["present"], tally.tables["sums"]
    is_bernoulli, tokens = terms.family == "bernoulli", sums.sum(1)
    for at, name, x, value in _numbers(terms.columns, row):
        if x or is_bernoulli:
            totals = present[:, at] if is_bernoulli else tokens
            bag = _Tokens(terms.family, totals, terms.alpha, len(terms.columns))
            yield bag.step(name, value, sums[:, at], x)


def _text(terms: TextView, tally: WordTally, sizes: Floats, row: Rows) -> Iterator[_Step]:
    (name,), (family,), (alpha,) = terms.columns, terms.likelihoods, terms.alphas
    totals = sizes if family == "bernoulli" else tally.tables["tokens"][:, 0]
    bag, tokens = _Tokens(family, totals, alpha, tally.distinct), terms.tokens(row)
    words, counts = unpacked(tokens.words), tally.gather(tokens.words).dense(len(sizes))
    known = Counter(at for at in tokens.ids.tolist() if counts[:, at].any())
    for at, times in known.items():
        yield bag.step(name, words[at], counts[:, at], times)
    if family == "bernoulli" and row.present(name)[0] and len(known) < tally.distinct:
        yield _absent_words(name, tally, sizes, alpha, {words[at] for at in known})


def _absent_words(
    name: str, tally: WordTally, sizes: Floats, alpha: float, present: set[str]
) -> _Step:
    """One factor for the whole rest of the vocabulary."""
    words, pairs = tally.contents()
    is_absent = np.array([word not in present for word in words]).repeat(np.diff(pairs.cuts))
    classes, absent = pairs.classes[is_absent], len(words) - len(present)
    lacking = (sizes[classes] - pairs.counts[is_absent]).clip(0)
    seen = cells.log_likelihood(lacking, sizes[classes], alpha, 2)
    never = absent - np.bincount(classes, minlength=len(sizes))
    unseen = never * cells.log_likelihood(sizes, sizes, alpha, 2)
    logarithms: Any = unseen + np.bincount(classes, seen, len(sizes))
    return _Step(
        name,
        "(absent words)",
        lambda c: f"product of 1 - p over {absent:,} tokens",
        logarithms,
    )


_FAMILIES: dict[type, Callable[[Any, Any, Floats, Rows], Iterator[_Step]]] = {
    Categorical: _categorical,
    binned.Binned: _binned,
    Gaussian: _gaussian,
    Poisson: _poisson,
    Bag: _bag,
    TextView: _text,
}
