"""Seeded rows with a column for every family, and the comparison of two models."""

import numpy as np
import pandas as pd
import pyarrow as pa

CLASSES = np.array(["ash", "elm", "oak"])


def mixed_table(rows, seed=0):
    """Numbers, categories, counts, text and tokens with missing cells; a weight; the label."""
    random = np.random.default_rng(seed)
    label = random.choice(3, rows, p=[0.5, 0.3, 0.2])

    def with_gaps(cells):
        return pa.array(cells, mask=random.random(rows) < 0.08)

    def words(prefix):
        lengths = random.integers(3, 12, rows)
        numbers = random.zipf(1.4, lengths.sum()) % 150 + label.repeat(lengths) // 2
        parts = np.split(numbers, lengths.cumsum()[:-1])
        return [[f"{prefix}{number}" for number in own] for own in parts]

    # Only together do "left" and "right" tell the class.
    left = random.integers(0, 2, rows)
    right = left ^ (label == 1) ^ (random.random(rows) < 0.15)
    return pa.table(
        {
            "size": with_gaps(random.normal(label, 1 + label / 2)),
            "year": with_gaps(2000 + random.integers(0, 20, rows) + 2 * label),
            "soil": with_gaps(np.array(list("pqrstu"))[random.integers(0, 4, rows) + label]),
            "wet": with_gaps(random.random(rows) < 0.3 + 0.2 * label),
            "left": np.array(["no", "yes"])[left],
            "right": np.array(["no", "yes"])[right],
            "birds": with_gaps(random.poisson(1 + label)),
            "bees": with_gaps(random.poisson(2 - label / 2)),
            "text": with_gaps([" ".join(own) for own in words("w")]),
            "tags": with_gaps(words("T")),
            "weight": random.choice([0, 0.1, 0.7, 1, 2.5], rows),
            "tree": CLASSES[label],
        }
    )


def assert_same_model(model, other, rows):
    """The same classes and counts of rows, and log probabilities to 1e-9."""
    assert model.classes == other.classes
    ours, theirs = model.summary(), other.summary()
    for key in ("rows", "unlabelled", "columns", "left_out"):
        assert ours[key] == theirs[key]
    np.testing.assert_allclose(ours["class_counts"], theirs["class_counts"], rtol=1e-9)
    found, wanted = model.predict_log_proba(rows), other.predict_log_proba(rows)
    np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)


def log_loss(model, rows):
    true = [model.classes.index(label) for label in rows["tree"].to_pylist()]
    return -model.predict_log_proba(rows)[np.arange(len(true)), true].mean()


def orders(rows=6000, seed=0, days=range(120), zone=None):
    """Late by `size` and in the evening. Each day also has a luck of its own, as weather does."""
    random = np.random.default_rng(seed)
    day, hour, size = random.choice(days, rows), random.integers(24, size=rows), random.random(rows)
    luck, pressure = np.random.default_rng(99).normal(size=(2, 1000))[:, day]
    log_odds = 3 * size - 2 + 2 * (hour == 18) + 1.5 * luck
    placed = np.datetime64("2024-01-01", "s") + day * 86_400 + hour * 3600
    if zone:
        placed = pd.Series(placed).dt.tz_localize(zone, False, "shift_forward")
    return pa.table(
        {
            "placed": placed,
            "size": size,
            "weather": [f"{value:.2f} bar" for value in pressure],
            "shop": random.choice(list("abcdefgh"), rows),
            "late": random.random(rows) < 1 / (1 + np.exp(-log_odds)),
        }
    )


def with_column(table, name, cells):
    return table.set_column(table.column_names.index(name), name, pa.array(cells))


def embedded(rows, length=12, seed=0):
    """Vectors that float32 holds exactly, and their three classes."""
    random, fixed, y = np.random.default_rng(seed), np.random.default_rng(9), np.arange(rows) % 3
    x = fixed.normal(size=(3, length))[y] + random.normal(size=(rows, length))
    return (x + 2 * random.normal(size=(rows, 1))).astype(np.float32).astype(float), y
