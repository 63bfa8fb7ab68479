"""The output of `predict` on a terminal."""

from typing import Any

import pyarrow as pa
from rich.text import Text

from deciban.cli.messages import safe
from deciban.cli.printing import LISTED, Cell, Screen, Table, chance, short, signed
from deciban.outputs.cells import as_text, plain_values


def print_predictions(batches: pa.RecordBatchReader) -> None:
    names: list[str] = batches.schema.names
    rows: list[dict[str, Any]] = []
    for batch in batches:
        columns = map(plain_values, batch.slice(0, LISTED + 1).columns)
        rows += [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        if len(rows) > LISTED:
            break
    kept, own = names[: names.index("prediction")], names[names.index("prediction") :]
    chances = [name for name in own if name.startswith(("p_", "probability_"))]
    ranks = [name.removeprefix("reason_") for name in own if name.startswith("reason_")]
    shown = kept + [name for name in own if not name.startswith(("reason_", "decibans_"))]

    def cell(name: str, value: Any) -> Cell:
        if name in chances:
            return chance(value)
        if name == "prediction":
            return Text("unsure", "italic") if value is None else Text(safe(short(value)), "bold")
        return short(as_text(value) or "")

    def reasons(row: dict[str, Any]) -> list[Cell]:
        said = [(row[f"decibans_{rank}"], row[f"reason_{rank}"]) for rank in ranks]
        lines = [f"{signed(decibans)} {safe(short(why))}" for decibans, why in said if why]
        return [Text("\n".join(lines))] if ranks else []

    header = ["row", *shown] + ["reasons (decibans)"] * bool(ranks)
    layout = ">" + "".join(">" if name in chances else "<" for name in shown) + "<" * bool(ranks)
    cells = [
        [str(number), *(cell(name, row[name]) for name in shown), *reasons(row)]
        for number, row in enumerate(rows[:LISTED], 1)
    ]
    screen, table = Screen(), Table(layout, list(map(short, header)), cells)
    if screen.fits(table):
        screen.table(table)
    else:
        for line in cells:
            screen.heading(f"row {line[0]}")
            screen.table(Table("<<", (), list(zip(table.header, line, strict=True))[1:]))
    if len(rows) > LISTED:
        screen.say(f"These are the first {LISTED} rows. For all, add -o FILE or a pipe.", "dim")
