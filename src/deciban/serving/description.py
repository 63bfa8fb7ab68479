"""What a client needs to know of a model."""

from typing import Any

from deciban.columns.cells.values import MISSING
from deciban.inspection.summary import summary
from deciban.model.counts import Counts
from deciban.predict.decisions import positive_of
from deciban.serving.bodies import kinds_for


def description(counts: Counts) -> dict[str, Any]:
    plan, classes, told = counts.plan, counts.classes, summary(counts)
    columns: dict[str, dict[str, Any]] = {
        name: {"name": name, "type": column.type}
        | ({"length": column.length} if column.length else {})
        for name, column in plan.columns.items()
    }
    for term in told["terms"]:
        column = plan.columns[term["columns"][0]]
        if column.type == "category" and len(term["columns"]) == 1 and "table" in term:
            values = (
                row["value"] for row in term["table"] if row["value"] != column.shown(MISSING)
            )
            columns[column.name].setdefault("values", list(values))
    is_binary = len(classes.labels) == 2
    return {
        "target": plan.target.name,
        "classes": classes.labels,
        "positive": classes.labels[positive_of(classes.spellings, counts.sizes)]
        if is_binary
        else None,
        "rows": counts.rows,
        "plain": plan.plain,
        "columns": list(columns.values()),
        "content_types": kinds_for(plan),
    }
