"""Finding the pairs and triples of columns that say what the single columns miss."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import Any

import numpy as np

from deciban import _core
from deciban.buffers import Floats, Integers
from deciban.families import cuts
from deciban.families.joint import (
    Axes,
    Axis,
    Joint,
    axis_evidence,
    joint_codes,
    joint_evidence,
    margin,
    padded_members,
)
from deciban.families.tallies import Tally
from deciban.tuning.held_out import HeldOut, Singles
from deciban.tuning.sample import Sample
from deciban.tuning.weights import Term, centred

Members = tuple[int, ...]

_STRENGTH = 3.0
_OVERLAP = 0.75
_PULL = 2.0
_LEAST_SCORE = {2: 2.6, 3: 3.2}  # Triples are picked from more candidates, so luck goes further.
_MOST_TERMS = 60
_MOST_AXES = 24
_MOST_BINS = 12
_MOST_KEYS = 48
_MOST_TRIPLES = 300
_MOST_COUNTS = 100_000  # Of one term: cells times classes.
_MOST_EVIDENCE = 20_000_000


def joint_terms(joint: Joint, tally: Tally, held: HeldOut) -> list[Term]:
    codes, strength = joint.coder.codes(held.rows), joint.strength
    shares = (held.sizes_left + 1e-3 * held.row_weight) / held.sizes_left.sum(0).clip(1e-30)

    def left(counts: Floats, own: Integers) -> Singles:
        padded = np.zeros((held.classes, counts[0].size + 1))  # The first cell is for code -1.
        padded[:, 1:] = counts.reshape(held.classes, -1)
        found = held.without_own(padded, own + np.int32(1))
        return np.maximum(found, 0, out=found)

    alone: dict[int, tuple[Singles, Any]] = {}
    found = []
    for members, counts in zip(joint.members, joint.by_term(tally), strict=True):
        for at, axis in enumerate(members):
            if axis not in alone:
                own = left(margin(counts, at), codes[axis])
                alone[axis] = axis_evidence(own, shares, strength), own.any(0)
        separate, is_known = alone[members[0]]
        for axis in members[1:]:
            separate, is_known = separate + alone[axis][0], is_known & alone[axis][1]
        cell = joint_codes([codes[axis] for axis in members], joint.coder.sizes[members])
        evidence = joint_evidence(
            left(counts, cell), separate, len(members), shares, strength, joint.overlap
        )
        if not is_known.all():
            evidence *= is_known
        found.append(Term(centred(evidence), _PULL, 0.0))
    return found


def search(
    sample: Sample, names: Sequence[str], held: HeldOut, residuals: Singles
) -> tuple[Joint, list[Term]]:
    """Joint terms over some columns, strongest first, that agree with what a fit has missed."""
    rows = held.sizes.sum() / held.row_weight
    bins = int(np.clip(round((rows / 2) ** (1 / 3)), 3, _MOST_BINS))
    axes = Axes(list(islice(filter(None, (_axis(sample, n, bins) for n in names)), _MOST_AXES)))
    most = min(_MOST_TERMS * 5 // 4, _MOST_EVIDENCE // residuals.size)
    members = _screened(axes, held, residuals)[:most] if len(axes.axes) > 1 else []
    strength = _STRENGTH * held.row_weight
    joint = Joint("joint", [], [], list(axes.axes), list(map(list, members)), strength, _OVERLAP)
    if not members:
        return joint, []
    terms = joint_terms(joint, sample.tally(joint), held)
    slopes, errors = np.array([_slope(term.evidence, residuals, held) for term in terms]).T
    scores, bars = slopes / errors, np.array([_LEAST_SCORE[len(own)] for own in members])
    best = [at for at in np.argsort(bars - scores, kind="stable") if scores[at] > bars[at]]
    best = best[:_MOST_TERMS]
    # The toll cancels a score at the bar, and less of one the further it stands above.
    found = [terms[at]._replace(toll=bars[at] ** 2 / scores[at] * errors[at]) for at in best]
    return replace(joint, members=[joint.members[at] for at in best]), found


def without_idle_terms(joint: Joint) -> list[Joint]:
    """Without the terms that got no weight, and the axes that only they used."""
    kept = [pair for pair in zip(joint.members, joint.weights, strict=True) if pair[1] > 0]
    used = sorted({axis for own, _ in kept for axis in own})
    axes = [joint.axes[axis] for axis in used]
    found = replace(
        joint,
        columns=[axis["column"] for axis in axes],
        weights=[weight for _, weight in kept],
        axes=axes,
        members=[[used.index(axis) for axis in own] for own, _ in kept],
    )
    return [found] if kept else []


def _axis(sample: Sample, name: str, bins: int) -> Axis | None:
    """A column on coarse cells, unless it has only one."""
    if sample.plan.columns[name].type == "category":
        codes, keys = sample.rows.category(name)
        commonest = np.argsort(-np.bincount(codes, minlength=len(keys)), kind="stable")
        own = sorted({keys[at] for at in commonest[:_MOST_KEYS]})
        return {"column": name, "keys": own} if len(own) > 1 else None
    values, weights, _ = column = sample.sorted_values(name, as_in_data=False)
    edges = cuts.quantile_cuts(values, weights, bins)
    varies = edges or 0 < len(values) < sample.size
    return {"column": name, "edges": edges, "whole": column.is_whole} if varies else None


def _screened(axes: Axes, held: HeldOut, residuals: Singles) -> list[Members]:
    """Pairs and triples, by how far the residuals of different rows agree within a cell."""
    codes, every = _core.Matrix(axes.codes(held.rows)), range(len(axes.sizes))
    padded = np.zeros((held.rows.size, held.classes // 4 * 4 + 4), np.float32)
    padded[:, : held.classes], padded[:, -1] = residuals.T, (residuals**2).sum(0)
    damping = _STRENGTH * float(padded[:, -1].mean()) + 1e-30

    def agreement(members: list[Members]) -> dict[Members, float]:
        table = padded_members(members)
        found: dict[Members, float] = {}
        counts = np.append(axes.sizes, 1)[table].prod(1) * held.classes
        fits = np.flatnonzero(counts <= _MOST_COUNTS)
        # A few terms at a time, so that their sums stay in the cache.
        for part in np.array_split(fits, counts[fits].sum() // _MOST_COUNTS + 1):
            out = np.zeros((2, len(part)))
            _core.agreement_in_cells(codes, axes.sizes, table[part], padded, damping, out)
            scores = (out[0] / np.sqrt(out[1] + 1e-30)).tolist()
            found |= {members[at]: score for at, score in zip(part.tolist(), scores, strict=True)}
        return found

    pairs, triples = agreement(list(combinations(every, 2))), set(combinations(every, 3))
    if len(triples) > _MOST_TRIPLES:
        best = sorted(pairs, key=pairs.__getitem__, reverse=True)[: _MOST_TRIPLES // len(every)]
        triples &= {tuple(sorted((*pair, axis))) for pair in best for axis in every}
    found = pairs | {
        triple: score
        for triple, score in agreement(sorted(triples)).items()
        if score > max(pairs.get(pair, 0) for pair in combinations(triple, 2))
    }
    return sorted((own for own in found if found[own] > 1), key=found.__getitem__, reverse=True)


def _slope(evidence: Singles, residuals: Singles, held: HeldOut) -> tuple[float, float]:
    """The score test: how fast the loss falls as a weight leaves 0, and the standard error."""
    slopes = np.einsum("ci,ci->i", evidence, residuals).astype(np.float64)
    if len(held.units) <= len(slopes):
        slopes = np.add.reduceat(slopes, held.units[:-1])
    return float(-slopes.sum()), float(np.sqrt((slopes**2).sum() + 1e-30))
