"""An evaluation as tables."""

import heapq

from rich.text import Text

from deciban.cli.messages import amount, counted
from deciban.cli.printing import LISTED, Cell, Screen, Table
from deciban.errors import shortened
from deciban.evaluation.results import Evaluation

_MOST_IN_A_MATRIX = 40
_MISTAKES = 15


def print_evaluation(screen: Screen, result: Evaluation) -> None:
    how = {
        "folds": f"in {result.folds} folds",
        "time": f"in {result.folds} later periods",
        "test": "of the test data",
        "model": "by the saved model",
    }[result.method]
    skipped = f", {counted(result.unlabelled, 'row')} without a label skipped"
    screen.say(
        f"Target {shortened(result.target)}: scored {counted(result.rows, 'row')} {how}"
        + skipped * bool(result.unlabelled),
        "bold",
    )
    screen.line()
    _print_headline(screen, result)
    screen.line()
    if result.periods:
        _print_periods(screen, result)
        screen.line()
    _print_classes(screen, result)
    _print_confusion(screen, result)
    if result.thresholds:
        screen.heading(
            "Thresholds", f"naming {shortened(result.positive)} from this probability up"
        )
        keys = "recall", "false_positive_rate", "precision"
        rows = [
            [f"{row['threshold']:g}", *(_figure(row[key]) for key in keys)]
            for row in result.thresholds
        ]
        header = "threshold", "recall", "false-positive rate", "precision"
        screen.table(Table(">>>>", header, rows))


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _time(time: str | float) -> str:
    return time if isinstance(time, str) else f"{time:.12g}"


def _print_headline(screen: Screen, result: Evaluation) -> None:
    whose = "mean of the classes" if result.positive is None else f"of {shortened(result.positive)}"
    rows = [
        ("accuracy", _figure(result.accuracy), _figure(result.majority_accuracy)),
        ("log loss", _figure(result.log_loss), _figure(result.majority_log_loss)),
        (f"ROC AUC, {whose}", _figure(result.roc_auc), ""),
        (f"average precision, {whose}", _figure(result.average_precision), ""),
    ]
    screen.table(Table("<>>", ("", "model", "majority baseline"), rows))


def _print_periods(screen: Screen, result: Evaluation) -> None:
    keys = "accuracy", "log_loss", "majority_log_loss", "roc_auc"
    rows = [
        [
            _time(one["start"]),
            amount(one["rows"]),
            *(_figure(one[key]) for key in keys),
        ]
        for one in result.periods[:LISTED]
    ]
    header = "from", "rows", "accuracy", "log loss", "majority's", "ROC AUC"
    screen.table(Table("<>>>>>", header, rows))
    screen.more(len(result.periods) - len(rows), "periods; --json gives all")


def _print_classes(screen: Screen, result: Evaluation) -> None:
    largest = heapq.nlargest(LISTED, range(len(result.classes)), result.class_counts.__getitem__)
    rows = [
        (
            shortened(result.classes[at]),
            amount(result.class_counts[at]),
            _figure(result.precision[at]),
            _figure(result.recall[at]),
        )
        for at in sorted(largest)
    ]
    screen.table(Table("<>>>", ("class", "rows", "precision", "recall"), rows))
    screen.more(len(result.classes) - len(rows), "smaller classes; --json gives all")


def _print_confusion(screen: Screen, result: Evaluation) -> None:
    """The matrix if it fits, with the classes numbered if need be; else its largest mistakes."""
    names = [shortened(label, 30) for label in result.classes]
    if len(names) <= _MOST_IN_A_MATRIX:
        cells: list[list[Cell]] = [
            [
                Text(amount(count), "bold" if at == true else "" if count else "dim")
                for at, count in enumerate(row)
            ]
            for true, row in enumerate(result.confusion)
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
        for true, row in enumerate(result.confusion)
        for predicted, count in enumerate(row)
        if count and predicted != true
    )
    if worst := heapq.nlargest(_MISTAKES, mistakes, lambda mistake: mistake[0]):
        screen.heading("Commonest confusions", "--json and --report have the whole matrix")
        rows = [[names[true], names[predicted], amount(count)] for count, true, predicted in worst]
        screen.table(Table("<<>", ("true", "predicted", "rows"), rows))
