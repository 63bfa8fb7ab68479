"""Seeded rows whose true rates are known, in which each column has a noisy copy."""

import numpy as np
import pyarrow as pa
from scipy.special import expit

NOISE = 0.4


def numbers(rows, seed=0, pairs=1):
    random = np.random.default_rng(seed)
    exact = random.normal(size=(pairs, rows))
    noisy = exact + NOISE * random.normal(size=exact.shape)
    table = {f"exact{at}": column for at, column in enumerate(exact)}
    table |= {f"noisy{at}": column for at, column in enumerate(noisy)}
    return pa.table(table | {"y": random.random(rows) < expit(3 * exact.sum(0) / pairs**0.5 - 1)})


def three_copies(rows, seed=0):
    """With one more copy, which is closer than the noisy one."""
    table, noise = numbers(rows, seed), np.random.default_rng(seed + 50).normal(size=rows)
    return table.add_column(1, "close0", pa.array(table["exact0"].to_numpy() + 0.15 * noise))


def true_rates(noisy):
    """Given only the noisy copy of a single pair, by integrating over the exact one."""
    steps, weights = np.polynomial.hermite_e.hermegauss(40)
    exact = (noisy[:, None] + steps * NOISE * np.hypot(1, NOISE)) / (1 + NOISE**2)
    return expit(3 * exact - 1) @ weights / weights.sum()


def categories(rows, seed=0, values=6):
    """The class follows the city, whose region is right nine times in ten."""
    random = np.random.default_rng(seed)
    city = random.integers(values, size=rows)
    region = np.where(random.random(rows) < 0.9, city, random.integers(values, size=rows))
    y = random.random(rows) < np.where(city % 3, 0.1, 0.97)
    return pa.table({"city": [f"c{c}" for c in city], "region": [f"r{r}" for r in region], "y": y})


def mixed(rows, seed=0):
    """Both kinds, and three classes."""
    of_numbers, of_cities = numbers(rows, seed, pairs=2), categories(rows, seed + 100)
    y = of_numbers["y"].to_numpy().astype(int) + of_cities["y"].to_numpy()
    table = {name: part[name] for part in (of_numbers, of_cities) for name in part.column_names}
    return pa.table({name: cells for name, cells in table.items() if name != "y"} | {"y": y})


def emptied(table, names, share=1.0, seed=0):
    """With gaps in that share of the cells of some columns."""
    random = np.random.default_rng(seed)
    for name in names:
        cells = pa.array(
            table[name].to_pylist(), table[name].type, random.random(len(table)) < share
        )
        table = table.set_column(table.column_names.index(name), name, cells)
    return table
