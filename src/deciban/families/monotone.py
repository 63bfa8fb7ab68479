"""Evidence that never falls along a column's order."""

import numpy as np

from deciban.buffers import Array, Floats

_SUREST = 30.0  # Nats. Without smoothing, evidence can be infinite.


def rising(evidence: Array, counts: Floats, sizes: Floats, favoured: int) -> Floats:
    """The nearest evidence, classes × ordered cells, that favours one class ever more.

    Against each other class, it is the isotonic regression of the favoured one's share.
    """
    result = np.zeros(evidence.shape)
    for other in set(range(len(sizes))) - {favoured}:
        prior = np.log(sizes[favoured]) - np.log(sizes[other])
        with np.errstate(invalid="ignore"):
            apart = np.nan_to_num(evidence[favoured] - evidence[other]).clip(-_SUREST, _SUREST)
        odds = np.exp((apart + prior).clip(-300, 300))
        rows = (counts[favoured] + counts[other]) / sizes.sum() + 1e-12
        pooled = _pooled(rows * (odds / (1 + odds)), rows / (1 + odds))
        result[other] = prior - np.maximum.accumulate(np.log(pooled))  # Rounding may not undo it.
    return result


def _pooled(ours: Floats, theirs: Floats) -> Floats:
    """Each cell's odds, once neighbours whose odds fall are pooled.

    SciPy has this too, but would double the time that `predict` takes to start.
    """
    runs: list[tuple[float, float, int]] = []
    for run in zip(ours.tolist(), theirs.tolist(), [1] * len(ours), strict=True):
        while runs and runs[-1][0] / runs[-1][1] > run[0] / run[1]:
            last = runs.pop()
            run = run[0] + last[0], run[1] + last[1], run[2] + last[2]
        runs.append(run)
    return np.repeat([run[0] / run[1] for run in runs], [run[2] for run in runs])
