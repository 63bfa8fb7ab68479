"""What an evaluation found."""

from dataclasses import dataclass, field
from typing import Any, Literal

Method = Literal["folds", "time", "split", "test", "model"]


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation:
    """How well a model scored some labelled rows. Get one from `deciban.evaluate`.

    Every figure but `rows` and `unlabelled` counts a row by its weight. Lists follow the order of
    `classes`. A figure that the rows leave undefined is None.

    >>> deciban.evaluate("examples/play-tennis.csv", model=model).confusion
    [[4, 1], [0, 9]]
    """

    target: str
    method: Method
    """What was scored: held-out "folds", later periods of "time", the held-out part of a "split",
    a "test" source, or the source by a saved "model"."""
    folds: int | None
    rows: int
    """The rows scored: those with a label and a weight above 0."""
    unlabelled: int
    accuracy: float
    majority_accuracy: float
    """The accuracy of always naming the commonest class of these rows."""
    log_loss: float
    """In natural logarithms, with probabilities clipped at 1e-15."""
    majority_log_loss: float
    """The log loss of always answering with the classes' shares of these rows."""
    roc_auc: float | None
    """Of `positive`; beyond two classes, the mean of each class against the rest."""
    average_precision: float | None
    """Of `positive`; beyond two classes, the mean of each class against the rest."""
    classes: list[Any]
    """Those of the model and of the rows, sorted, in the target's own type."""
    class_counts: list[float]
    precision: list[float | None]
    recall: list[float | None]
    confusion: list[list[float]]
    """`confusion[true][predicted]`. Whole numbers, unless weights make fractions."""
    positive: Any
    """Of two classes, the one that is sought; otherwise None."""
    thresholds: list[dict[str, float | None]]
    """For two classes: the `recall`, `false_positive_rate`, `precision`, share `flagged` and, with
    costs, mean `cost` of naming `positive` wherever its probability is at least `threshold`."""
    warnings: list[str]
    periods: list[dict[str, Any]] = field(default_factory=list)
    """With a time: each scored period's `start`, `end` and `rows`, and its headline figures."""
    f1: list[float | None] = field(default_factory=list)
    kappa: float | None = None
    """Cohen's."""
    intervals: dict[str, list[float] | None] = field(default_factory=dict)
    """The 95% interval, as [low, high], of `accuracy`, `log_loss` and `roc_auc`."""
    intervals_by: str = "row"
    """What those take as independent: each "row", "group", "period", "day" or "time"."""
    cost: float | None = None
    """With costs: the mean cost of a row, when each gets the class of least expected cost."""
    majority_cost: float | None = None
    """That of the best answer that is the same for every row."""
    best_threshold: float | None = None
    """With costs, for two classes: the threshold that would have cost least on these rows."""

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes by name, as `deciban evaluate --json` prints them.

        >>> deciban.evaluate("examples/play-tennis.csv", model=model).to_dict()["rows"]
        14
        """
        return dict(vars(self))

    def __repr__(self) -> str:
        return (
            f"<deciban.Evaluation: {self.rows:,} rows, accuracy {self.accuracy:.4f} "
            f"(majority {self.majority_accuracy:.4f}), log loss {self.log_loss:.4f}>"
        )

    def _repr_html_(self) -> str:
        from deciban.report.pages import evaluation_html

        return evaluation_html(self.to_dict())
