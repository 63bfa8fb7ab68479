"""An evaluation as tables."""

import heapq

from rich.text import Text

from deciban.cli.messages import amount, counted
from deciban.cli.printing import LISTED, Cell, Screen, Table
from deciban.errors import shortened
from deciban.evaluation.results import Evaluation

_MOST_IN_A_MATRIX = 40
_MISTAKES = 15


def print_evaluation(screen: Screen, found: Evaluation) -> None:
    how = {
        "folds": f"in {found.folds} folds",
        "test": "of the test data",
        "model": "by the saved model",
    }[found.method]
    skipped = f", {counted(found.unlabelled, 'row')} without a label skipped"
    screen.say(
        f"Target {shortened(found.target)}: scored {counted(found.rows, 'row')} {how}"
        + skipped * bool(found.unlabelled),
        "bold",
    )
    screen.line()
    _print_headline(screen, found)
    screen.line()
    _print_classes(screen, found)
    _print_confusion(screen, found)
    if found.thresholds:
        screen.heading("Thresholds", f"naming {shortened(found.positive)} from this probability up")
        keys = "recall", "false_positive_rate", "precision"
        rows = [
            [f"{row['threshold']:g}", *(_figure(row[key]) for key in keys)]
            for row in found.thresholds
        ]
        header = "threshold", "recall", "false-positive rate", "precision"
        screen.table(Table(">>>>", header, rows))


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _print_headline(screen: Screen, found: Evaluation) -> None:
    whose = "mean of the classes" if found.positive is None else f"of {shortened(found.positive)}"
    rows = [
        ("accuracy", _figure(found.accuracy), _figure(found.majority_accuracy)),
        ("log loss", _figure(found.log_loss), _figure(found.majority_log_loss)),
        (f"ROC AUC, {whose}", _figure(found.roc_auc), ""),
        (f"average precision, {whose}", _figure(found.average_precision), ""),
    ]
    screen.table(Table("<>>", ("", "model", "majority baseline"), rows))


def _print_classes(screen: Screen, found: Evaluation) -> None:
    largest = heapq.nlargest(LISTED, range(len(found.classes)), found.class_counts.__getitem__)
    rows = [
        (
            shortened(found.classes[at]),
            amount(found.class_counts[at]),
            _figure(found.precision[at]),
            _figure(found.recall[at]),
        )
        for at in sorted(largest)
    ]
    screen.table(Table("<>>>", ("class", "rows", "precision", "recall"), rows))
    screen.more(len(found.classes) - len(rows), "smaller classes; --json gives all")


def _print_confusion(screen: Screen, found: Evaluation) -> None:
    """The matrix if it fits, with the classes numbered if need be; else its largest mistakes."""
    names = [shortened(label, 30) for label in found.classes]
    if len(names) <= _MOST_IN_A_MATRIX:
        cells: list[list[Cell]] = [
            [
                Text(amount(count), "bold" if at == true else "" if count else "dim")
                for at, count in enumerate(row)
            ]
            for true, row in enumerate(found.confusion)
        ]
        numbers = [str(at) for at in range(1, len(names) + 1)]
        numbered = [f"{at} {name}" for at, name in zip(numbers, names, strict=True)]
        for across, down in ((names, names), (numbers, numbered)):
            rows = [[name, *row] for name, row in zip(down, cells, strict=True)]
            if screen.fits(matrix := Table("|" + ">" * len(names), ["", *across], rows)):
                screen.heading("Confusion", "true class down, predicted across")
                screen.table(matrix)
                return
    mistakes = (
        (count, true, predicted)
        for true, row in enumerate(found.confusion)
        for predicted, count in enumerate(row)
        if count and predicted != true
    )
    if worst := heapq.nlargest(_MISTAKES, mistakes, lambda mistake: mistake[0]):
        screen.heading("Commonest confusions", "--json and --report have the whole matrix")
        rows = [[names[true], names[predicted], amount(count)] for count, true, predicted in worst]
        screen.table(Table("<<>", ("true", "predicted", "rows"), rows))
