"""What the search for counted joint terms earns with a time, with groups and on few rows.

Each line has the log loss with it, without it, and without it but with corrections from 30 rows on.
"""

import warnings
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pyarrow as pa
from ablation import few, suites, switched_off
from measure import DATA, scores, split

import deciban
from deciban.training.tuning import settings


def losses(train, test, **options):
    model = deciban.train(train, families={train.column_names[-1]: "categorical"}, **options)
    return scores(model.classes, model.predict_proba(test), test[-1].to_pylist())[1]


def three_ways(parts, **options):
    """Each test row's loss."""
    early = mock.patch.multiple(settings, MOST_JOINT_TERMS=0, FEWEST_CORRECTED=30)
    every = []
    for way in (nullcontext(), switched_off("joint terms"), early):
        with way:
            every.append(np.concatenate([losses(*part, **options) for part in parts]))
    return np.array(every)


def show(name, data_sets):
    means = np.mean([rows.mean(1) for rows in data_sets], 0)
    print(f"{name:<28}", *(f"{mean:.4f}" for mean in means), flush=True)


def with_time():
    tables = []
    for path in sorted((DATA / "large" / "by-time").glob("*.parquet")):
        train, test = split(path)
        tables.append(rows := three_ways([(train, test)], time="time"))
        days = np.unique(test["time"].to_numpy().astype("datetime64[D]"), return_inverse=True)[1]
        rises = rows[1] - rows[0]
        error = np.linalg.norm(np.bincount(days, rises - rises.mean())) / len(rises)
        show(f"{path.stem} (±{error:.4f})", [rows])
    show("with time", tables)


def in_groups(train, test):
    groups = np.random.default_rng(0).permutation(len(train)) // 5
    return train.add_column(0, "made-up group", pa.array(groups)), test


def xor(seed):
    random, tables = np.random.default_rng(seed), []
    for rows in (100, 2000):
        bits = (random.normal(size=(6, rows)) > 0).astype(int)
        labels = random.random(rows) < 1 / (1 + np.exp(3 - 6 * (bits[0] ^ bits[1])))
        columns = {f"x{at}": cells.astype(str) for at, cells in enumerate(bits)}
        tables.append(pa.table(columns | {"y": labels}))
    return tables


if __name__ == "__main__":
    warnings.simplefilter("ignore", deciban.DecibanWarning)
    with_time()
    classic = suites(False)["classic"]
    show("100 rows", [three_ways(few(*folds[0], 100)) for folds in classic])
    grouped = ([in_groups(*fold) for fold in folds[:2]] for folds in classic)
    show("groups of five", [three_ways(parts, group="made-up group") for parts in grouped])
    show("XOR on 100 rows", [three_ways([xor(seed) for seed in range(5)])])
