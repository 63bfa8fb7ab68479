"""The confusion matrix and the classes, laid out for a page of bounded size."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_MOST_IN_MATRIX = 100
_MOST_IN_TABLE = 1000
_CONFUSIONS = 10
_NAMED_CELLS = 1500  # The fullest cells of a large matrix have a tooltip.


def confusion_view(result: Mapping[str, Any]) -> dict[str, Any]:
    """Where there are too many classes to show, the largest are."""
    matrix, sizes = np.array(result["confusion"], float), np.array(result["class_counts"], float)
    largest = np.argsort(-sizes, kind="stable")
    shown = np.sort(largest[:_MOST_IN_MATRIX])
    cells = matrix[np.ix_(shown, shown)]
    np.fill_diagonal(matrix, 0)
    true, predicted = matrix.nonzero()
    commonest = np.argsort(-matrix[true, predicted], kind="stable")[:_CONFUSIONS]
    return {
        "labels": [result["classes"][at] for at in shown],
        "cells": cells.tolist(),
        # The root keeps a few stray rows visible.
        "shades": np.sqrt(cells / sizes[shown, None].clip(1e-300)).round(2).tolist(),
        "unnamed": np.sort(cells, None)[-_NAMED_CELLS] if cells.size > _NAMED_CELLS else 0,
        "commonest": [
            (result["classes"][row], result["classes"][column], matrix[row, column])
            for row, column in zip(true[commonest], predicted[commonest], strict=True)
        ],
        "listed": np.sort(largest[:_MOST_IN_TABLE]).tolist(),
    }
