"""A quick look at every pair and many triples of columns, for those worth a closer one."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations, islice

import numpy as np

from deciban import _core
from deciban.columns.features import cuts
from deciban.columns.features.grid import Grid, grid_kernel
from deciban.columns.features.kinds import Axis, Bins, Category, Number, OfColumn
from deciban.columns.rows import Rows
from deciban.families.leave_one_out import Float32s, HeldOutRows
from deciban.threads import in_order
from deciban.training.tuning import settings
from deciban.training.tuning.dates import names_a_date
from deciban.training.tuning.sample import Sample

Members = tuple[int, ...]


def axis_of(sample: Sample, source: OfColumn, bins: int, most_keys: int) -> Axis | None:
    """A column on some cells, unless it has only one."""
    if not isinstance(source, Number):
        codes, keys = sample.rows.category(source.column)
        commonest = np.argsort(-np.bincount(codes, minlength=len(keys)), kind="stable")
        kept = sorted({keys[at] for at in commonest[:most_keys]})
        return Category(source.column, tuple(kept)) if len(kept) > 1 else None
    seen = sample.sorted_values(source, as_in_data=False)
    edges = cuts.quantile_cuts(seen.values, seen.weights, bins)
    has_cells = edges or 0 < len(seen.values) < sample.size
    return Bins(source, tuple(edges), seen.is_whole) if has_cells else None


def coarse_axis(
    sample: Sample, source: OfColumn, held_out: HeldOutRows, own_bins: Mapping[Number, Bins]
) -> Axis | None:
    """On cells that have rows enough to count in, or else on the user's own."""
    if isinstance(source, Number) and source in own_bins:
        return own_bins[source]
    bins = int(np.clip(round((held_out.independent_rows / 2) ** (1 / 3)), *settings.AXIS_BINS))
    return axis_of(sample, source, bins, settings.MOST_KEYS)


class PairScreen:
    """The first of some columns on coarse cells, for some rows."""

    def __init__(
        self,
        sample: Sample,
        sources: Sequence[OfColumn],
        held_out: HeldOutRows,
        rows: Rows,
        own_bins: Mapping[Number, Bins],
    ) -> None:
        axes = (coarse_axis(sample, source, held_out, own_bins) for source in sources)
        self.axes = list(islice(filter(None, axes), settings.MOST_AXES))
        self._held = held_out
        if len(self.axes) > 1:
            grid = Grid(self.axes)
            self._codes = _core.Matrix(grid.codes(grid.cells(rows)).T)

    def ranked(self, residuals: Float32s) -> list[tuple[Axis, ...]]:
        """Pairs and triples, by how far the residuals (rows × scores) agree within their cells."""
        every, (rows, free) = range(len(self.axes)), residuals.shape
        padded = np.zeros((rows, free // 4 * 4 + 4), np.float32)
        padded[:, :free], padded[:, -1] = residuals, np.einsum("ic,ic->i", residuals, residuals)
        pairs = self._agreement(list(combinations(every, 2)), padded)
        triples = set(combinations(every, 3))
        if len(triples) > settings.MOST_TRIPLES:
            best = sorted(pairs, key=pairs.__getitem__, reverse=True)
            best = best[: settings.MOST_TRIPLES // len(every)]
            triples &= {tuple(sorted((*pair, axis))) for pair in best for axis in every}
        scores = pairs | {
            triple: score
            for triple, score in self._agreement(sorted(triples), padded).items()
            if score > max(pairs.get(pair, 0) for pair in combinations(triple, 2))
        }
        best = sorted(scores, key=scores.__getitem__, reverse=True)[: 2 * settings.MOST_TRIED]
        joined = (tuple(self.axes[at] for at in members) for members in best)
        return [axes for axes in joined if not names_a_date(axes)]

    def _agreement(self, members: list[Members], residuals: Float32s) -> dict[Members, float]:
        sizes, held_out = [axis.size for axis in self.axes], self._held
        damping = held_out.tuning.joint_strength * float(residuals[:, -1].mean()) + 1e-30
        counts = (
            np.array([math.prod(sizes[at] for at in one) for one in members]) * held_out.classes
        )
        if not len(fits := np.flatnonzero(counts <= settings.MOST_JOINT_COUNTS)):
            return {}

        def scored(part: list[int]) -> dict[Members, float]:
            some, out = [members[at] for at in part], np.zeros((2, len(part)))
            grid_kernel(sizes, some).agreement(self._codes, residuals, damping, out)
            return dict(zip(some, (out[0] / np.sqrt(out[1] + 1e-30)).tolist(), strict=True))

        # A few terms at a time, so that their sums stay in the cache.
        threads = settings.threads_for(residuals.size // 4)
        parts = np.array_split(
            fits, counts[fits].sum() // settings.MOST_JOINT_COUNTS + min(threads, 2)
        )
        results = in_order(scored, [part.tolist() for part in parts], threads)
        return {one: score for scores in results for one, score in scores.items()}
