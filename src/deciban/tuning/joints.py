"""Finding the pairs and triples of columns that say what the single columns miss."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from deciban import _core
from deciban.buffers import Floats, Integers
from deciban.families import cells, cuts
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
from deciban.tuning.knobs import K
from deciban.tuning.sample import Sample
from deciban.tuning.weights import Fit, Term, centred

_MOST_KEYS = 48
_MOST_TRIPLES = 300
_MOST_COUNTS = 100_000  # Of one term: cells times classes.
_MOST_EVIDENCE = 30_000_000


def _axis(sample: Sample, name: str, bins: int) -> Axis | None:
    """A column on coarse cells, unless it has only one."""
    if sample.plan.columns[name].type == "category":
        codes, keys = sample.rows.category(name)
        commonest = np.argsort(-np.bincount(codes, minlength=len(keys)), kind="stable")
        own = sorted({keys[at] for at in commonest[:_MOST_KEYS]})
        return {"column": name, "keys": own} if len(own) > 1 else None
    values, weights, _ = sample.sorted_values(name, as_in_data=False)
    edges = cuts.quantile_cuts(values, weights, bins)
    is_whole = bool((values == np.floor(values)).all())
    varies = edges or 0 < len(values) < sample.size
    return {"column": name, "edges": edges, "whole": is_whole} if varies else None


def joint_terms(joint: Joint, tally: Tally, held: HeldOut) -> list[Term]:
    codes, shares = joint.coder.codes(held.rows), held.shares[:, None].astype(np.float32)
    shares = (held.sizes_left + 1e-3 * held.row_weight) / held.sizes_left.sum(0).clip(1e-30)

    def left(counts: Floats, own: Integers) -> Singles:
        padded = np.zeros((held.classes, counts[0].size + 1))
        padded[:, 1:] = counts.reshape(held.classes, -1)
        return held.without_own(padded, own + np.int32(1)).clip(0)

    alone: dict[int, tuple[Singles, Singles]] = {}
    found = []
    for members, counts in zip(joint.members, joint.by_term(tally), strict=True):
        for at, axis in enumerate(members):
            if axis not in alone:
                own = left(margin(counts, at), codes[axis])
                alone[axis] = axis_evidence(own, shares, joint.strength), own.any(0)
        separate, is_known = alone[members[0]]
        for axis in members[1:]:
            separate, is_known = separate + alone[axis][0], is_known & alone[axis][1]
        together = left(
            counts, joint_codes([codes[a] for a in members], joint.coder.sizes[members])
        )
        evidence = joint_evidence(
            together, separate, len(members), shares, joint.strength, joint.overlap
        )
        evidence *= is_known
        found.append(Term(centred(evidence), K.joint_pull, 0.0))
    return found


class Search:
    """Candidates among some columns, strongest first, are screened and then tested."""

    def __init__(self, sample: Sample, names: Sequence[str], held: HeldOut) -> None:
        rows = held.sizes.sum() / held.row_weight
        bins = int(np.clip(round((rows / K.axis_rows) ** K.axis_power), 3, K.most_bins))
        axes = (_axis(sample, name, bins) for name in names[: 2 * K.axes])
        self._axes = Axes([axis for axis in axes if axis is not None][: K.axes])
        self._sample, self._held = sample, held
        self._codes = _core.Matrix(self._axes.codes(held.rows))
        self._tried: set[tuple[int, ...]] = set()
        self.joint = Joint(
            "joint",
            [],
            [],
            list(self._axes.axes),
            [],
            K.joint_strength * held.row_weight,
            K.overlap,
        )

    def more(self, fitted: Fit, most: int) -> list[Term]:
        """Up to `most` new terms that agree with what a fit has missed. They join `joint`."""
        most = min(most, _MOST_EVIDENCE // fitted.residuals.size // 3)
        members = self._screened(fitted.residuals)[: most * K.screened // K.joints]
        if not members:
            return []
        trial = replace(self.joint, members=[list(own) for own in members])
        tally = trial.tally()
        tally.grow(self._held.classes)
        tally.add(trial.count(self._sample.rows, self._sample.labels))
        terms = joint_terms(trial, tally, self._held)
        scores = np.array([self._score(term.evidence, fitted.residuals) for term in terms])
        best = [at for at in np.argsort(-scores, kind="stable")[:most] if scores[at] > K.z]
        self._tried.update(members[at] for at in best)
        self.joint = replace(trial, members=self.joint.members + [trial.members[at] for at in best])
        return [terms[at] for at in best]

    def _screened(self, residuals: Singles) -> list[tuple[int, ...]]:
        """Pairs and triples, by how far the residuals of different rows agree within a cell."""
        padded = np.zeros((residuals.shape[1], len(residuals) // 4 * 4 + 4), np.float32)
        padded[:, : len(residuals)], padded[:, -1] = residuals.T, (residuals**2).sum(0)
        axes = range(len(self._axes.sizes))
        pairs = self._agreement(list(combinations(axes, 2)), padded)
        triples = list(combinations(axes, 3)) if K.triples else []
        if len(triples) > _MOST_TRIPLES:
            best = sorted(pairs, key=pairs.__getitem__, reverse=True)[: _MOST_TRIPLES // len(axes)]
            triples = sorted(
                {tuple(sorted((*pair, a))) for pair in best for a in axes if a not in pair}
            )
        found = pairs | {
            triple: agreement
            for triple, agreement in self._agreement(triples, padded).items()
            if agreement > max(pairs.get(pair, 0) for pair in combinations(triple, 2))
        }
        ranked = sorted(found, key=found.__getitem__, reverse=True)
        return [own for own in ranked if found[own] > 0 and own not in self._tried]

    def _agreement(
        self, members: list[tuple[int, ...]], residuals: Singles
    ) -> dict[tuple[int, ...], float]:
        table = padded_members(members)
        counts = np.append(self._axes.sizes, 1)[table].prod(1) * self._held.classes
        fits, found = np.flatnonzero(counts <= _MOST_COUNTS), {}
        # A few terms at a time, so that their sums stay in the cache.
        for part in np.array_split(fits, counts[fits].sum() // _MOST_COUNTS + 1):
            out = np.zeros((2, len(part)))
            damping = K.damp * float(residuals[:, -1].mean()) * K.joint_strength + 1e-30
            _core.agreement_in_cells(
                self._codes, self._axes.sizes, table[part], residuals, damping, out
            )
            scores = out[0] / np.sqrt(out[1] + 1e-30)
            found |= dict(zip((members[at] for at in part), scores.tolist(), strict=True))
        return found

    def _score(self, evidence: Singles, residuals: Singles) -> float:
        """The score test: how many standard errors the loss falls as a weight leaves 0."""
        slopes = np.einsum("ci,ci->i", evidence, residuals)
        by_unit = (
            np.add.reduceat(slopes, self._held.units[:-1])
            if len(self._held.units) <= len(slopes)
            else slopes
        )
        return float(-by_unit.sum() / np.sqrt((by_unit**2).sum() + 1e-30))


def weighted_joint(joint: Joint, weights: Sequence[float]) -> list[Joint]:
    """Without the terms that got no weight, and the axes that only they used."""
    kept = [(own, weight) for own, weight in zip(joint.members, weights, strict=True) if weight > 0]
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
