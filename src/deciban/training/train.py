"""Training: plan, count, weigh."""

import os
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from deciban.columns.column import NUMBER_TYPES, RICH_TYPES
from deciban.engines.base import Engine
from deciban.engines.dispatch import engine_for
from deciban.errors import DecibanError, listed, note, quoted
from deciban.families.options import FamilyOption
from deciban.io.dispatch import opened_for
from deciban.io.source import Source
from deciban.model.counts import Counting, Counts
from deciban.model.files import as_model
from deciban.model.model import Model, counts_of
from deciban.model.plan import Plan
from deciban.model.prior import Prior, check_prior, stored_prior
from deciban.model.row_reader import RowReader
from deciban.names import folded, matched, named
from deciban.threads import using_threads
from deciban.training.constraints import check_monotone
from deciban.training.options import Options, Pairs
from deciban.training.spec import TrainingSpec, specify
from deciban.training.terms import planned, request_for

if TYPE_CHECKING:
    from deciban.training.tuning.sample import Sample


def train(
    source: Any,
    target: str | None = None,
    *,
    families: Mapping[str, FamilyOption] | None = None,
    ignore: Collection[str] = (),
    row_weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    monotone: Mapping[str, Any] | None = None,
    plain: bool = False,
    alpha: float | None = None,
    prior: Prior = "empirical",
    pairs: Pairs = True,
    column_weights: Mapping[str, float] | None = None,
    like: Model | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Model:
    """Train a model. What is named here is kept as given, and the rest is tuned.

    Args:
        source: A path, a glob or a list of paths; a pandas, Polars or Arrow table; a dict of
            columns; a list of row dicts; an iterator of tables; a Dask or Spark data frame.
        target: The column of labels; the last one by default.
        families: {column or glob: family}, where a family is a name, a `Binned` or a `Text`.
        ignore: Columns or globs to leave out.
        row_weight: The column of row weights.
        group: A column whose rows are left out together in tuning. It is not evidence.
        time: The column of dates or numbers that says when each row happened, for a model that is
            to predict later rows. Tuning keeps only what holds from one period to another, and
            only the column's calendar parts can be evidence.
        monotone: {column or glob: class}, of two classes. A larger number, a later date or a higher
            ordered category then never lowers that class's probability.
        plain: Give the textbook model, with no tuning.
        alpha: The pseudo-count; 1 in a plain model.
        prior: "empirical", "laplace", "uniform" or {class: probability}.
        pairs: Whether terms may join columns; or a list of the only pairs and triples to join.
        column_weights: {column or glob: weight}, for weights that are not to be tuned.
        like: A model whose plan and weights are reused, so that the two can be merged.
        seed: Picks the sample for tuning. The same seed gives the same model.
        threads: One a core by default. The number never changes the model.

    Returns:
        The model. Any guess or doubt is also told as a `DecibanWarning`.

    >>> deciban.train("examples/play-tennis.csv", "play", plain=True)
    <deciban.Model: plain, target 'play', 2 classes, 4 columns, 14 rows>
    """
    options = Options(
        target,
        families or {},
        () if ignore is None else ignore,
        row_weight,
        group,
        plain,
        alpha,
        prior,
        pairs,
        column_weights or {},
        seed,
        time,
        {} if monotone is None else monotone,
    )
    with using_threads(threads):
        if like is not None and isinstance(source, Source | str | os.PathLike):
            source = opened_for(counts_of(as_model(like)).expected(), source)
        engine = engine_for(source, threads)
        if like is not None:
            counts = counted(engine, borrowed_plan(like, options, engine.names()))
        else:
            with engine.replayable() if options.needs_planning else nullcontext(engine) as engine:
                counts = trained_counts(engine, specify(engine, options))
    check_prior(prior, counts.classes)
    counts.adopt(replace(counts.plan, spelling_warnings=notes_on_counts(counts)))
    for warning in counts.plan.warnings + counts.plan.spelling_warnings:
        note(warning)
    return Model(counts)


def trained_counts(engine: Engine, spec: TrainingSpec) -> Counts:
    if spec.options.plain:
        return counted(engine, plain_plan(engine, spec))
    from deciban.training.tuning.procedure import tuned_counts

    return tuned_counts(engine, spec)


def plain_plan(engine: Engine, spec: TrainingSpec) -> Plan:
    """Reads no rows, unless the user asks for bins or for a limited vocabulary."""

    @cache
    def sample() -> "Sample":
        from deciban.training.tuning.sampling import draw

        return draw(engine, spec)

    if spec.monotone:
        check_monotone(spec.monotone, sample().keys, spec.plan)
    request = request_for(engine, spec, sample)
    kinds = (("category",), NUMBER_TYPES, RICH_TYPES)
    return replace(
        spec.plan, families=[family for types in kinds for family in planned(spec, request, *types)]
    )


def borrowed_plan(like: Model, options: Options, names: Collection[str]) -> Plan:
    """Another model's plan, for the options that do not change it."""
    plan = counts_of(as_model(like)).plan
    clashing = [
        name for name in ("families", "column_weights", "monotone") if getattr(options, name)
    ]
    clashing += ["pairs"] * (not isinstance(options.pairs, bool))
    clashing += ["alpha"] * (options.alpha is not None) + ["plain"] * (options.plain > plan.plain)
    clashing += ["ignore"] * bool(matched(plan.columns, options.ignored(names, ())))
    if options.row_weight is not None:
        taken = plan.readable.keys() - {plan.row_weight}
        plan = replace(plan, row_weight=named(options.row_weight, names))
        clashing += ["row_weight"] * bool(matched(taken, [str(plan.row_weight)]))
    if options.target is not None and folded(options.target) != folded(plan.target.name):
        clashing.append("target")
    if options.time is not None and not (
        plan.time and folded(options.time) == folded(plan.time.name)
    ):
        clashing.append("time")
    if clashing:
        raise DecibanError(f"With like, the other model settles {listed(clashing)}; leave it out.")
    if not options.pairs and any(feature.columns[1:] for feature in plan.features):
        note("With like, the other model's joint terms are kept, though pairs is False.")
    if options.prior != "empirical":
        plan = replace(plan, prior=stored_prior(options.prior, plan.target))
    return replace(plan, warnings=[], spelling_warnings=[])


def counted(engine: Engine, plan: Plan) -> Counts:
    reader = RowReader(plan, engine.names(), counting=True)
    reader.note_absent()
    return engine.run(Counting(reader)).tidy()


def notes_on_counts(counts: Counts) -> list[str]:
    both = zip(counts.plan.families, counts.statistics, strict=True) if counts.plan.plain else ()
    remarks = [family.outline(statistics, plain=True) for family, statistics in both]
    doubts = [remark.warning for remark in remarks if remark.warning]
    if any(counts.places.keys() >= twins for twins in ({"true", "1"}, {"false", "0"})):
        doubts.append(f"Of the labels {listed(counts.names)}, some may mean the same.")
    return doubts + [
        f"In column {quoted(name)}, spellings that differ only in case or outer spaces, such as "
        f"{quoted(one)} and {quoted(other)}, are one value. --keep-case keeps them apart."
        for name, (one, other) in counts.variants.items()
    ]
