"""Finding the pairs and triples of columns that say what the single columns miss."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from deciban.columns.features.kinds import Bins, Category, Cross, Number, OfColumn
from deciban.errors import DecibanError, listed, note
from deciban.families import registry
from deciban.families.base import Request
from deciban.families.leave_one_out import Float32s, HeldOutRows
from deciban.training.spec import TrainingSpec
from deciban.training.tuning import settings
from deciban.training.tuning.candidates import Candidate, candidate
from deciban.training.tuning.sample import Sample
from deciban.training.tuning.screening import PairScreen, coarse_axis


def search(
    spec: TrainingSpec,
    sample: Sample,
    sources: Sequence[OfColumn],
    held_out: HeldOutRows,
    residuals: Float32s,
    own_bins: Mapping[Number, Bins],
) -> Candidate | None:
    """Joint terms over some columns, strongest first, that agree with what a fit has missed."""
    most = min(settings.MOST_TRIED, settings.MOST_EVIDENCE // 2 // residuals.size)
    members = PairScreen(sample, sources, held_out, held_out.rows, own_bins).ranked(residuals.T)[
        :most
    ]
    if not members:
        return None
    family = registry.interactions(list(map(Cross, members)), held_out)
    family, terms = candidate(spec, family, sample.statistics(family), held_out)
    slopes, errors = np.array([_slope(term.evidence, residuals, held_out) for term in terms]).T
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


def named(
    spec: TrainingSpec,
    request: Request,
    sample: Sample,
    held_out: HeldOutRows,
    own_bins: Mapping[Number, Bins],
) -> Candidate | None:
    """The user's own joint terms, which take no test."""
    crosses = []
    for names in spec.pairs or ():
        sources = (
            Category(one) if request.columns[one].type == "category" else request.number(one)
            for one in names
        )
        axes = tuple(
            filter(None, (coarse_axis(sample, one, held_out, own_bins) for one in sources))
        )
        if len(axes) < len(names):
            note(f"There is no joint term of {listed(names)}: one of them has a single value.")
        elif math.prod(axis.size for axis in axes) * held_out.classes > settings.MOST_NAMED_COUNTS:
            raise DecibanError(
                f"A joint term of {listed(names)} would be too large. Use fewer bins."
            )
        else:
            crosses.append(Cross(axes))
    if not crosses:
        return None
    family = registry.interactions(crosses, held_out)
    return candidate(spec, family, sample.statistics(family), held_out)


def _slope(evidence: Float32s, residuals: Float32s, held_out: HeldOutRows) -> tuple[float, float]:
    """The score test: how fast the loss falls as a weight leaves 0, and the standard error."""
    slopes = np.einsum("ci,ci->i", evidence, residuals).astype(np.float64)
    if held_out.has_groups:
        slopes = np.add.reduceat(slopes, held_out.units[:-1])
    return float(-slopes.sum()), float(np.sqrt((slopes**2).sum() + 1e-30))
