"""What a model was trained on: the summary of `train`, and the top of `show`."""

import os

from deciban.cli.messages import counted
from deciban.cli.printing import LISTED, Screen, Table, chance
from deciban.cli.process import telling_of_save
from deciban.errors import shortened
from deciban.inspection import summary
from deciban.inspection.figures import amount
from deciban.inspection.summary import Outline, grouped
from deciban.io.files.destination import is_standard_output
from deciban.model.model import Model, counts_of

_CLASSES_IN_A_TABLE = 12
_COLUMNS_IN_A_TABLE = 30


def save_and_summarise(model: Model, path: str | os.PathLike[str]) -> None:
    is_piped = is_standard_output(path)
    model.save(path)
    if not is_piped:
        with telling_of_save(str(path)):
            screen = Screen()
            print_outline(screen, summary.outline(counts_of(model)))
            screen.line()
            screen.say(f"Saved to {path}")


def print_outline(screen: Screen, outline: Outline) -> None:
    kind, skipped = "Plain" if outline.plain else "Tuned", outline.unlabelled
    screen.say(
        f"{kind} model with target {shortened(outline.target)}: "
        f"{counted(len(outline.classes), 'class')}, {counted(outline.rows, 'row')}"
        + (f", {counted(skipped, 'row')} without a label skipped" if skipped else ""),
        "bold",
    )
    screen.line()
    _print_classes(screen, outline)
    screen.line()
    _print_columns(screen, outline)


def _print_classes(screen: Screen, outline: Outline) -> None:
    classes = list(zip(outline.classes, outline.class_counts, outline.prior, strict=True))
    if len(classes) <= _CLASSES_IN_A_TABLE:
        rows = [(shortened(label), amount(count), chance(prior)) for label, count, prior in classes]
        screen.table(Table("<>>", ("class", "rows", "prior"), rows))
    else:
        classes.sort(key=lambda each: -each[1])
        named = [f"{shortened(label)} ({amount(count)})" for label, count, _ in classes]
        screen.table(Table("<", ("classes (rows)",), [(_first(named),)]))


def _print_columns(screen: Screen, outline: Outline) -> None:
    rows = []
    for column in outline.columns:
        remarks = filter(None, (column.family or "no term of its own", column.note))
        rows.append((shortened(column.name), column.type, "; ".join(remarks)))
    rows += [(shortened(name), "", f"left out: {why}") for name, why in outline.left_out.items()]
    if len(rows) > _COLUMNS_IN_A_TABLE:
        groups = grouped(rows, lambda row: row[1:])
        rows = [(_first([row[0] for row in alike]), *alike[0][1:]) for alike in groups]
    screen.table(Table("<|<", ("column", "type", "family"), rows))


def _first(names: list[str]) -> str:
    more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    return ", ".join(names[:LISTED]) + more
