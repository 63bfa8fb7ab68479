"""The figures at the top of a page, with those that matter most first."""

from collections.abc import Mapping
from typing import Any

_IMBALANCED = 0.4
"""Where a class has under this much of an equal share, a model that never names it looks good."""


def headline(result: Mapping[str, Any]) -> dict[str, Any]:
    """`figures` has each one's key, title, whether it is a share, and the majority baseline's."""
    sizes = [size for size in result["class_counts"] if size]
    is_imbalanced = (
        min(sizes) < _IMBALANCED * sum(sizes) / len(sizes) and max(sizes) > sum(sizes) / 2
    )
    ranks = result["roc_auc"] is not None
    figures = {
        "accuracy": ("Accuracy", True, result["majority_accuracy"]),
        "log_loss": ("Log loss", False, result["majority_log_loss"]),
        "roc_auc": ("ROC AUC", False, 0.5 if ranks else None),
        "average_precision": ("Average precision", False, _chance(result) if ranks else None),
        "kappa": ("Kappa", False, 0.0),
    }
    keys = list(figures)
    if is_imbalanced:
        keys = ["average_precision", "roc_auc", "log_loss", "kappa", "accuracy"]
    if result["cost"] is not None:
        keys, figures["cost"] = ["cost", *keys], ("Mean cost", False, result["majority_cost"])
    return {
        "figures": [(key, *figures[key]) for key in keys],
        "is_imbalanced": is_imbalanced,
        "chance": figures["average_precision"][2],
    }


def _chance(result: Mapping[str, Any]) -> float:
    """The average precision of guessing: the positive class's share, or the mean share."""
    sizes: list[float] = result["class_counts"]
    if result["positive"] is None:
        return 1 / sum(size > 0 for size in sizes)
    return sizes[result["classes"].index(result["positive"])] / sum(sizes)
