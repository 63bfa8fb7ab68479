"""What a term tells of the class of a row that was not counted, in decibans."""

import numpy as np

from deciban.buffers import Array, Floats, Integers
from deciban.units import DECIBANS

_STRENGTHS = 0.5, 2.0, 8.0, 32.0, 128.0


def information(joint: Floats) -> float:
    """The mutual information, in decibans, of a classes × values table of counts.

    It is that of the counted rows themselves, so a column of many values seems to tell much.
    """
    total = joint.sum()
    if not total > 0:
        return 0.0
    classes, values = joint.nonzero()
    shares = joint[classes, values] / total
    expected = np.log(joint.sum(1)[classes] / total) + np.log(joint.sum(0)[values] / total)
    return max(0.0, float((shares * (np.log(shares.clip(1e-300)) - expected)).sum()) * DECIBANS)


def held_out_information(counts: Floats, row_weight: float) -> float:
    """The same with each row left out of its cell, under the smoothing that suits it best."""
    rows = counts / row_weight
    if not (total := rows.sum()) > 0:
        return 0.0
    classes, values = rows.nonzero()
    cells, shares = rows[classes, values], rows.sum(1)[classes] / total
    ours, everyone = (cells - cells.clip(max=1)) / shares, rows.sum(0)[values] - cells.clip(max=1)
    gain = max((cells * np.log((ours + m) / (everyone + m))).sum() for m in _STRENGTHS)
    return _at_least_a_trace(float(gain / total * DECIBANS), information(counts), total)


def binned_information(counts: Floats, bins: int, evidence: Array, row_weight: float) -> float:
    """For ordered bins, and perhaps a gap after them. Neighbours may share what they know."""
    with np.errstate(invalid="ignore"):  # Bins whose evidence is tied are one.
        changes = np.diff(evidence[:, :bins] - evidence[:1, :bins]).any(0)
    firsts = np.append(0, np.flatnonzero(changes) + 1)
    return max(
        held_out_information(
            np.add.reduceat(counts, [*firsts[::step], *range(bins, counts.shape[1])], 1), row_weight
        )
        for step in (1, 4, 16)
    )


def less_luck(counted: float, parameters: float, rows: float) -> float:
    """From the figure for the counted rows: each parameter fits luck worth a nat (Akaike 1973)."""
    return _at_least_a_trace(counted - parameters / rows * DECIBANS, counted, rows)


def drawn_information(
    labels: Integers, parts: Floats, sizes: Floats, luck: Floats
) -> tuple[float, Floats]:
    """From the evidence, parts × rows × classes, for rows that the fitted densities would make.

    `luck` is each part's parameters a row. Gives the information, and each part's share of it.
    """
    shares, rows = sizes / sizes.sum(), np.arange(len(labels))
    scores = parts.sum(0)
    gain = (scores[rows, labels] - np.logaddexp.reduce(scores + np.log(shares), 1)).mean()
    margins = (parts[:, rows, labels] - np.einsum("pic,c->pi", parts, shares)).mean(1).clip(1e-300)
    earned = np.maximum(margins - luck, margins * 1e-3)
    return max(float(gain * earned.sum() / margins.sum()), 0) * DECIBANS, earned / earned.sum()


def _at_least_a_trace(held_out: float, counted: float, rows: float) -> float:
    """On a few rows nothing may be left, and a share of the counted figure has to rank them."""
    return float(max(held_out, counted / (1 + rows)))
