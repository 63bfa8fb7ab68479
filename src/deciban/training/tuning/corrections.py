"""The last step of tuning: score the whole sample without its own counts, and correct that."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from deciban.buffers import Floats
from deciban.columns.features.kinds import OfColumn
from deciban.families import registry
from deciban.families.base import AnyFamily, by_folds
from deciban.families.leave_one_out import Float32s, HeldOutRows, bounded
from deciban.model.counts import Counts
from deciban.threads import in_order
from deciban.training.spec import TrainingSpec
from deciban.training.tuning import settings
from deciban.training.tuning.dates import leaning_corrections
from deciban.training.tuning.sample import Sample
from deciban.training.tuning.slopes import correct_by_slopes, open_to_slopes
from deciban.training.tuning.tables import correct


def add_corrections(
    spec: TrainingSpec,
    counts: Counts,
    sample: Sample,
    sources: Sequence[OfColumn],
    hold_out: Callable[..., HeldOutRows],
) -> None:
    free = [
        feature
        for feature in counts.plan.features
        if spec.leaves_form_open(feature.columns[0]) and spec.options.alpha is None
    ]
    wide = open_to_slopes(free, sample.rows, len(sample.keys))
    if not (sources or wide):
        return
    counted, bound = counts.plan.families, {one.column for one in sources} & spec.monotone.keys()
    scores = _held_out_scores(
        _leaving_room(counted, bound), counts, sample, held_out := hold_out(whole=True)
    )
    families = [
        one for some in wide for one in correct_by_slopes(some, held_out, scores, sample.keys)
    ]
    warnings = counts.plan.warnings
    if terms := correct(spec, sample, sources, held_out, scores) if sources else []:
        families.append(registry.corrections(terms, sample.keys))
        gains = [(term.feature, term.gain) for term in terms]
        warnings = [*dict.fromkeys(warnings + leaning_corrections(gains, scores, held_out))]
    counted = _leaving_room(
        counted, bound & {name for one in terms for name in one.feature.columns}
    )
    counts.statistics += [family.statistics() for family in families]
    counts.adopt(replace(counts.plan, families=counted + families, warnings=warnings))


def _leaving_room(families: list[AnyFamily], columns: Collection[str]) -> list[AnyFamily]:
    """A monotone column's tables can only add to its effect, never take from it where it is weak.

    So its own term leaves them part of that effect to put where it belongs.
    """
    return [
        family.weighted([family.weights[0] * settings.MONOTONE_SHARE])
        if family.settings.rises is not None and family.columns[0] in columns
        else family
        for family in families
    ]


def _held_out_scores(
    families: list[AnyFamily], counts: Counts, sample: Sample, held_out: HeldOutRows
) -> Floats:
    """Rows × classes, from the counts without each row's fold."""
    held_out = replace(held_out, tuning=held_out.tuning._replace(folds=settings.SCORING_FOLDS))

    def evidence(at: int) -> Float32s:
        family = families[at]
        statistics = counts.statistics[at] if sample.units is None else sample.statistics(family)
        return bounded(by_folds([family], statistics, held_out)[0].T.copy())

    speaking = [at for at, family in enumerate(families) if any(family.weights)]
    offsets = np.array([counts.plan.offsets[key] for key in sample.keys])
    scores = np.tile(held_out.log_prior + offsets, (held_out.rows.size, 1))
    for of_family in in_order(evidence, speaking, settings.threads_for(scores.size)):
        scores += of_family.T
    return scores
