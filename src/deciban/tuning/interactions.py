"""Finding the pairs and triples of columns that say what the single columns miss."""

import math
from collections.abc import Sequence
from itertools import combinations, islice

import numpy as np

from deciban import _core
from deciban.families import registry
from deciban.families.leave_one_out import Float32s, HeldOut
from deciban.features import cuts
from deciban.features.grid import Grid, grid_kernel
from deciban.features.kinds import Axis, Bins, Category, Cross, Number, OfColumn
from deciban.planning.training_spec import TrainingSpec
from deciban.tuning import settings
from deciban.tuning.dates import names_a_date
from deciban.tuning.leave_one_out import Candidate, candidate
from deciban.tuning.sample import Sample

Members = tuple[int, ...]


def search(
    spec: TrainingSpec,
    sample: Sample,
    sources: Sequence[OfColumn],
    held: HeldOut,
    residuals: Float32s,
) -> Candidate | None:
    """Joint terms over some columns, strongest first, that agree with what a fit has missed."""
    rows = held.sizes.sum() / held.row_weight
    bins = int(np.clip(round((rows / 2) ** (1 / 3)), *settings.AXIS_BINS))
    axes = list(
        islice(
            filter(None, (_axis(sample, source, bins) for source in sources)), settings.MOST_AXES
        )
    )
    most = min(settings.MOST_TRIED, settings.MOST_EVIDENCE // 2 // residuals.size)
    members = _screened(Grid(axes), held, residuals) if len(axes) > 1 else []
    members = list(
        islice(
            (member for member in members if not names_a_date([axes[at] for at in member])), most
        )
    )
    if not members:
        return None
    family = registry.interactions(
        [Cross(tuple(axes[at] for at in member)) for member in members], held
    )
    family, terms = candidate(spec, family, sample.statistics(family), held)
    slopes, errors = np.array([_slope(term.evidence, residuals, held) for term in terms]).T
    scores, bars = (
        slopes / errors,
        np.array([settings.LEAST_SCORES[len(member)] for member in members]),
    )
    best = [at for at in np.argsort(bars - scores, kind="stable") if scores[at] > bars[at]]
    best = best[: settings.MOST_JOINT_TERMS]
    # The penalty cancels a score at the bar, and less of one the further it stands above.
    terms = [
        terms[at]._replace(l1=bars[at] ** 2 / scores[at] * errors[at] * settings.JOINT_L1)
        for at in best
    ]
    return Candidate(family.select(best), terms) if best else None


def _axis(sample: Sample, source: OfColumn, bins: int) -> Axis | None:
    """A column on coarse cells, unless it has only one."""
    if not isinstance(source, Number):
        codes, keys = sample.rows.category(source.column)
        commonest = np.argsort(-np.bincount(codes, minlength=len(keys)), kind="stable")
        kept = sorted({keys[at] for at in commonest[: settings.MOST_KEYS]})
        return Category(source.column, tuple(kept)) if len(kept) > 1 else None
    seen = sample.sorted_values(source, as_in_data=False)
    edges = cuts.quantile_cuts(seen.values, seen.weights, bins)
    return (
        Bins(source, tuple(edges), seen.is_whole)
        if edges or 0 < len(seen.values) < sample.size
        else None
    )


def _screened(axes: Grid, held: HeldOut, residuals: Float32s) -> list[Members]:
    """Pairs and triples, by how far the residuals of different rows agree within a cell."""
    codes, sizes = _core.Matrix(axes.codes(axes.cells(held.rows)).T), axes.sizes.tolist()
    padded = np.zeros((held.rows.size, held.classes // 4 * 4 + 4), np.float32)
    padded[:, : held.classes], padded[:, -1] = residuals.T, (residuals**2).sum(0)
    damping = held.tuning.joint_strength * float(padded[:, -1].mean()) + 1e-30

    def agreement(members: list[Members]) -> dict[Members, float]:
        scores: dict[Members, float] = {}
        counts = (
            np.array([math.prod(sizes[axis] for axis in member) for member in members])
            * held.classes
        )
        fits = np.flatnonzero(counts <= settings.MOST_JOINT_COUNTS)
        # A few terms at a time, so that their sums stay in the cache.
        for part in np.array_split(fits, counts[fits].sum() // settings.MOST_JOINT_COUNTS + 1):
            some, out = [members[at] for at in part.tolist()], np.zeros((2, len(part)))
            grid_kernel(sizes, some).agreement(codes, padded, damping, out)
            scores.update(zip(some, (out[0] / np.sqrt(out[1] + 1e-30)).tolist(), strict=True))
        return scores

    every = range(len(sizes))
    pairs, triples = agreement(list(combinations(every, 2))), set(combinations(every, 3))
    if len(triples) > settings.MOST_TRIPLES:
        best = sorted(pairs, key=pairs.__getitem__, reverse=True)[
            : settings.MOST_TRIPLES // len(every)
        ]
        triples &= {tuple(sorted((*pair, axis))) for pair in best for axis in every}
    scores = pairs | {
        triple: score
        for triple, score in agreement(sorted(triples)).items()
        if score > max(pairs.get(pair, 0) for pair in combinations(triple, 2))
    }
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _slope(evidence: Float32s, residuals: Float32s, held: HeldOut) -> tuple[float, float]:
    """The score test: how fast the loss falls as a weight leaves 0, and the standard error."""
    slopes = np.einsum("ci,ci->i", evidence, residuals).astype(np.float64)
    if len(held.units) <= len(slopes):
        slopes = np.add.reduceat(slopes, held.units[:-1])
    return float(-slopes.sum()), float(np.sqrt((slopes**2).sum() + 1e-30))
