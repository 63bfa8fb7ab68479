"""What comes of flagging every row whose probability of the positive class reaches a threshold."""

import numpy as np

from deciban.buffers import Floats
from deciban.evaluation.ranking import Levels

THRESHOLDS = (0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)


def thresholds(
    levels: Levels, costs: Floats | None
) -> tuple[list[dict[str, float | None]], float | None]:
    """A table; and with `costs`, [is positive][is flagged], the threshold that costs least."""
    caught, alarms = (np.append(0, one.cumsum()) for one in (levels.positives, levels.negatives))
    total, best, paid = caught[-1] + alarms[-1], None, None
    if costs is not None:
        counts = np.array([[alarms[-1] - alarms, alarms], [caught[-1] - caught, caught]])
        paid = np.einsum("tp,tpk->k", costs, counts) / total
        # To flag nothing, it must pass the highest probability.
        best = float(np.append(np.nextafter(levels.scores[0], 2), levels.scores)[paid.argmin()])
    table = []
    for threshold in sorted({*THRESHOLDS, *([] if best is None else [best])}):
        at = np.count_nonzero(levels.scores >= threshold)
        row = {
            "threshold": threshold,
            "recall": ratio(caught[at], caught[-1]),
            "false_positive_rate": ratio(alarms[at], alarms[-1]),
            "precision": ratio(caught[at], caught[at] + alarms[at]),
            "flagged": ratio(caught[at] + alarms[at], total),
        }
        table.append(row if paid is None else row | {"cost": float(paid[at])})
    return table, best


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
