"""Binary searches in ONNX, which turn numbers and numbered texts into codes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deciban.columns.features.axes import Bins, Category
from deciban.export.graph import Tensor

NO_CODE = -(2.0**26)  # Any cell with it is below 0.


class Search(NamedTuple):
    """Among the edges of one column. Its result is added to some outputs, times their factors."""

    column: int
    edges: Sequence[float]
    results: Sequence[float]
    of_gap: float
    factors: Mapping[int, float]


def searched(numbers: Tensor, searches: Sequence[Search], starts: Sequence[float]) -> Tensor:
    """Rows × outputs. The one standard operator for a binary search is that of trees."""
    # A constant is a tree too, since ONNX Runtime drops base values in double precision.
    searches = [*searches, Search(0, [], [1.0], 1.0, dict(enumerate(starts)))]
    nodes = [(at, *node) for at, search in enumerate(searches) for node in _tree(search)]
    trees, ids, modes, columns, thresholds, yes, no, _ = map(list, zip(*nodes, strict=True))
    leaves = (
        (tree, node, output, result * factor)
        for tree, node, mode, *_, result in nodes
        if mode == "LEAF"
        for output, factor in searches[tree].factors.items()
    )
    owners, places, outputs, weights = map(list, zip(*leaves, strict=True))
    return numbers.op(
        "TreeEnsembleRegressor",
        n_targets=len(starts),
        nodes_treeids=trees,
        nodes_nodeids=ids,
        nodes_modes=modes,
        nodes_featureids=columns,
        nodes_values_as_tensor=numbers.graph.tensor(np.array(thresholds, np.float64)),
        nodes_truenodeids=yes,
        nodes_falsenodeids=no,
        target_treeids=owners,
        target_nodeids=places,
        target_ids=outputs,
        target_weights_as_tensor=numbers.graph.tensor(np.array(weights, np.float64)),
    )


def _tree(search: Search) -> list[list[Any]]:
    """Each node's number, mode, column, threshold, two branches and result."""
    column, edges, results, of_gap, _ = search
    # Only NaN fails the first test.
    nodes: list[list[Any]] = [
        [0, "BRANCH_LEQ", column, math.inf, 2, 1, None],
        [1, "LEAF", 0, 0.0, 0, 0, of_gap],
    ]

    def grown(low: int, high: int) -> int:
        nodes.append(node := [at := len(nodes), "LEAF", 0, 0.0, 0, 0, results[low]])
        if (middle := (low + high) // 2) > low:
            branches = grown(low, middle), grown(middle, high)
            node[1:6] = "BRANCH_LEQ", column, edges[middle - 1], *branches
        return at

    grown(0, len(results))
    return nodes


def of_bins(axis: Bins) -> tuple[list[float], list[float]]:
    """The edges to search among, and the codes around them."""
    edges, codes = list(axis.edges), list(map(float, range(axis.size - 1)))
    if span := axis.number.span:
        below = math.nextafter(span[0], -math.inf)
        edges = [below, *(min(max(edge, below), span[1]) for edge in edges), span[1]]
        codes = [NO_CODE, *codes, NO_CODE]
    return edges, codes


def of_keys(
    axis: Category, spelt: Mapping[str, str], ids: Mapping[str, int]
) -> tuple[list[float], list[float]]:
    """The same for a category, among the numbers that all columns' texts share."""
    places = {key: float(at) for at, key in enumerate(axis.keys or ())}
    codes = {ids[text]: places[key] for text, key in spelt.items() if key in places}
    firsts = sorted({*codes, *(at + 1 for at in codes)})
    return [at - 0.5 for at in firsts], [NO_CODE, *(codes.get(at, NO_CODE) for at in firsts)]
