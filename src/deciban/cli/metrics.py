"""An evaluation as tables."""

from rich.text import Text

from deciban.cli.messages import counted
from deciban.cli.printing import LISTED, Cell, Screen, Table
from deciban.errors import shortened
from deciban.evaluation.results import Evaluation
from deciban.inspection.figures import amount, moment
from deciban.report.metrics import commonest_confusions, largest_classes

_MOST_IN_A_MATRIX = 40
_MISTAKES = 15
_OF_A_THRESHOLD = {
    "flagged": "flagged",
    "recall": "recall",
    "false_positive_rate": "false-positive rate",
    "precision": "precision",
    "cost": "cost",
}


def print_evaluation(screen: Screen, result: Evaluation) -> None:
    how = {
        "folds": f"in {result.folds} folds",
        "time": f"in {result.folds} later periods",
        "split": "that were held out",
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
        keys = [key for key in _OF_A_THRESHOLD if key in result.thresholds[0]]
        rows = [
            [
                f"{row['threshold']:.3g}" + " (best)" * (row["threshold"] == result.best_threshold),
                *(_figure(row[key]) for key in keys),
            ]
            for row in result.thresholds
        ]
        header = ["threshold", *map(_OF_A_THRESHOLD.__getitem__, keys)]
        screen.table(Table("<" + ">" * len(keys), header, rows))


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _print_headline(screen: Screen, result: Evaluation) -> None:
    whose = "mean of the classes" if result.positive is None else f"of {shortened(result.positive)}"
    figures = [
        ("accuracy", "accuracy", result.majority_accuracy),
        ("log loss", "log_loss", result.majority_log_loss),
        (f"ROC AUC, {whose}", "roc_auc", None),
        (f"average precision, {whose}", "average_precision", None),
        ("kappa", "kappa", None),
        *[("mean cost", "cost", result.majority_cost)] * (result.cost is not None),
    ]
    rows = [
        (
            title,
            _figure(getattr(result, key)),
            "" if majority is None else _figure(majority),
            " to ".join(map(_figure, result.intervals.get(key) or ())),
        )
        for title, key, majority in figures
    ]
    header = "", "model", "majority baseline", f"95% interval, by {result.intervals_by}"
    screen.table(Table("<>>>", header, rows))


def _print_periods(screen: Screen, result: Evaluation) -> None:
    keys = "accuracy", "log_loss", "majority_log_loss", "roc_auc"
    rows = [
        [moment(period["start"]), amount(period["rows"]), *(_figure(period[key]) for key in keys)]
        for period in result.periods[:LISTED]
    ]
    header = "from", "rows", "accuracy", "log loss", "majority's", "ROC AUC"
    screen.table(Table("<>>>>>", header, rows))
    screen.more(len(result.periods) - len(rows), "periods; --json gives all")


def _print_classes(screen: Screen, result: Evaluation) -> None:
    scores = result.precision, result.recall, result.f1
    rows = [
        [shortened(result.classes[at]), amount(result.class_counts[at])]
        + [_figure(by_class[at]) for by_class in scores]
        for at in largest_classes(result.class_counts, LISTED)
    ]
    screen.table(Table("<>>>>", ("class", "rows", "precision", "recall", "F1"), rows))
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
    if worst := commonest_confusions(result.confusion, names, _MISTAKES):
        screen.heading("Commonest confusions", "--json and --report have the whole matrix")
        rows = [[true, predicted, amount(count)] for true, predicted, count in worst]
        screen.table(Table("<<>", ("true", "predicted", "rows"), rows))
