"""What a client needs to know of a model."""

from typing import Any

from deciban.columns.cells.values import MISSING
from deciban.columns.features.axes import Category
from deciban.families.descriptions import TableTerm
from deciban.inspection.summary import summary
from deciban.model.counts import Counts
from deciban.predict.decisions import positive_of
from deciban.serving.bodies import kinds_for


def description(counts: Counts) -> dict[str, Any]:
    plan, classes = counts.plan, counts.classes
    columns: dict[str, dict[str, Any]] = {
        name: {"name": name, "type": column.type}
        | ({"length": column.length} if column.length else {})
        for name, column in plan.columns.items()
    }
    for term in summary(counts).terms:
        match term:
            case TableTerm(feature=Category(column=name)):
                gap = plan.columns[name].shown(MISSING)
                values = [value for value in term.table.value if value != gap]
                columns[name].setdefault("values", values)
    is_binary = len(classes.labels) == 2
    positive = classes.labels[positive_of(classes.spellings, counts.sizes)] if is_binary else None
    return {
        "target": plan.target.name,
        "classes": classes.labels,
        "positive": positive,
        "rows": counts.rows,
        "plain": plan.plain,
        "columns": list(columns.values()),
        "content_types": kinds_for(plan),
    }
