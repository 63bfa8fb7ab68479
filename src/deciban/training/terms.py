"""Terms as the user or the textbook names them, before any tuning."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from deciban.columns.column import ColumnType
from deciban.engines.base import Engine
from deciban.families import registry
from deciban.families.base import AnyFamily, Request, SampleRows
from deciban.families.leave_one_out import Hyperparameters
from deciban.families.statistics import Statistics
from deciban.model.counts import Counting
from deciban.model.row_reader import RowReader
from deciban.training.spec import TrainingSpec


def request_for(
    engine: Engine,
    spec: TrainingSpec,
    sample: Callable[[], SampleRows],
    tuning: Hyperparameters | None = None,
) -> Request:
    def count(families: Sequence[AnyFamily]) -> list[Statistics]:
        plan = replace(spec.plan, families=list(families))
        return engine.run(Counting(RowReader(plan, engine.names(), counting=True))).statistics

    return Request(
        spec.plan.columns,
        spec.families,
        spec.weights,
        spec.declared,
        spec.monotone,
        spec.options.alpha,
        tuning,
        sample,
        count,
    )


def planned(spec: TrainingSpec, request: Request, *types: ColumnType) -> list[AnyFamily]:
    """The families for the columns of some types."""
    by_family = defaultdict(list)
    for name in spec.named(*types):
        column_type = spec.plan.columns[name].type
        is_textbook = spec.options.plain and name not in spec.monotone
        by_family[registry.serving(spec.families.get(name), column_type, is_textbook)].append(name)
    return [
        family
        for name, columns in sorted(by_family.items())
        for family in registry.FAMILIES[name].plan(name, columns, request)
    ]
