"""Seeded models that between them have every kind of term, and awkward rows to score."""

from functools import cache

import numpy as np
import pyarrow as pa

import deciban

COUNTS = ["birds", "bees"]
RECIPES = {
    "plain": {"plain": True},
    "unsmoothed": {"plain": True, "alpha": 0, "families": {"size": "binned", "birds": "poisson"}},
    **{
        f"{name} {alpha}": {"plain": True, "alpha": alpha, "families": dict.fromkeys(COUNTS, name)}
        for name in ("multinomial", "bernoulli", "complement")
        for alpha in (0, 1)
    },
    "covariance": {
        "plain": True,
        "families": dict.fromkeys(["size", "twin", "bees"], "multivariate"),
    },
    "prior": {"plain": True, "prior": {"a": 0.9, "b": 0.1 - 1e-3}},
    "tuned": {},
    "corrected": {"ignore": ["waves", "when", "twin"]},
    "joint": {"pairs": [("soil", "size"), ("soil", "wet", "birds")]},
    "by time": {"time": "when"},
}


def rows(size, seed, zone="Europe/Oslo"):
    random = np.random.default_rng(seed)
    seconds = random.integers(1_500_000_000, 1_700_000_000, size)
    when = pa.array(seconds * 10**6, pa.timestamp("us", zone))
    clock = [
        (one.hour < 6) + (one.weekday() == 5) + (one.day < 9) + (one.month > 9)
        for one in when.to_pylist()
    ]
    label = np.where(random.random(size) < 0.8, np.minimum(clock, 2), random.integers(3, size=size))
    x, wet = random.normal(label / 2, 1 + label / 4).round(2), random.random(size) < 0.5

    def with_gaps(cells):
        return pa.array(cells, mask=random.random(size) < 0.06)

    return pa.table(
        {
            "size": with_gaps(x),
            "twin": with_gaps(x * (1 - label) + random.normal(0, 0.3, size)),
            "waves": with_gaps(random.integers(6, size=size) * 3 + label + random.random(size)),
            "soil": with_gaps(
                np.array(list("pqrstu"))[
                    (random.integers(2, size=size) + label + 3 * wet * (x > 0)) % 6
                ]
            ),
            "wet": with_gaps(wet),
            "birds": with_gaps(random.poisson(label * 1.0)),
            "bees": with_gaps(random.poisson(2 - label / 2)),
            "when": when,
            "y": np.array(list("abc"))[label],
        }
    )


@cache
def model(name):
    seed = list(RECIPES).index(name)
    return deciban.train(
        rows(8000 if name == "corrected" else 2500, seed, None if seed % 2 else "Europe/Oslo"),
        **RECIPES[name],
    )


@cache
def awkward(name):
    """Fresh rows, some of those of training, and then gaps, extremes and unseen values."""
    seed = list(RECIPES).index(name)
    zone = None if seed % 2 else "Europe/Oslo"
    table = pa.concat_tables([rows(150, 100, zone), rows(2500, seed, zone)[:150]]).drop_columns("y")
    usual, listed = table.to_pylist()[1], table.to_pylist()
    odd = [np.nan, np.inf, -np.inf, 1e200, -1e30, 1e-310, 0.0, -0.0]
    listed += [usual | {column: x} for column in ("size", "twin", "waves") for x in odd]
    listed += [usual | {"soil": text} for text in ("new", "P")] + [dict.fromkeys(usual)]
    listed += [usual | {"birds": 10**6, "bees": 0}, usual | {"birds": 0, "bees": 0}]
    # Around a change of the clocks, a leap day, before 1970, and far off.
    moments = [1616893199.5, 1616893200, 1582934400, 951782400, -1, -86_400 * 9000, 4e9]
    listed += [usual | {"when": int(moment * 10**6)} for moment in moments]
    return pa.Table.from_pylist(listed, table.schema)
