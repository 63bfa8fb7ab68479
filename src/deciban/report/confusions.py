"""The confusion matrix and the classes, laid out for a page of bounded size."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_MOST_IN_MATRIX = 100
_MOST_IN_TABLE = 1000
_CONFUSIONS = 10
_NAMED_CELLS = 1500  # The fullest cells of a large matrix have a tooltip.


def largest_classes(sizes: Sequence[float], most: int) -> list[int]:
    """Their places, in the classes' own order."""
    return sorted(np.argsort(np.negative(sizes), kind="stable")[:most].tolist())


def commonest_confusions(
    confusion: Sequence[Sequence[float]], classes: Sequence[Any], most: int
) -> list[tuple[Any, Any, float]]:
    """The true class, the predicted one, and their rows."""
    np.fill_diagonal(matrix := np.array(confusion, float), 0)
    cells = np.argwhere(matrix)[np.argsort(-matrix[matrix != 0], kind="stable")[:most]]
    return [(classes[true], classes[said], matrix[true, said]) for true, said in cells]


def confusion_view(result: Mapping[str, Any]) -> dict[str, Any]:
    """Where there are too many classes to show, the largest are."""
    confusion, sizes = result["confusion"], result["class_counts"]
    shown = largest_classes(sizes, _MOST_IN_MATRIX)
    cells = np.array([confusion[at] for at in shown], float)[:, shown]
    return {
        "labels": [result["classes"][at] for at in shown],
        "cells": cells.tolist(),
        # The root keeps a few stray rows visible.
        "shades": np.sqrt(cells / np.array(sizes)[shown, None].clip(1e-300)).round(2).tolist(),
        "unnamed": np.sort(cells, None)[-_NAMED_CELLS] if cells.size > _NAMED_CELLS else 0,
        "commonest": commonest_confusions(confusion, result["classes"], _CONFUSIONS),
        "listed": largest_classes(sizes, _MOST_IN_TABLE),
    }
