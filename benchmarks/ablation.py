"""What each mechanism of tuning earns: the change in mean log loss when it alone is switched off.

`python benchmarks/ablation.py NAME...` runs only some.
"""

import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from measure import DATA, scores, split

import deciban

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from mechanisms import FOR_TABLES, FOR_TEXT, switched_off

FEW_ROWS, FEW_TEXTS, DRAWS = 40, 20, 3


def few(train, test, rows):
    draws = (np.random.default_rng(seed).permutation(len(train))[:rows] for seed in range(DRAWS))
    # Only the classes that the few rows have can be predicted.
    parts = [train.take(draw) for draw in draws]
    return [
        (one, test.filter(np.isin(test[-1].to_pylist(), one[-1].to_pylist()))[:2000])
        for one in parts
    ]


def shuffled(table):
    labels = table[-1].take(np.random.default_rng(0).permutation(len(table)))
    return table.set_column(table.num_columns - 1, table.schema[-1], labels)


@cache
def suites(text):
    """By name, a list of data sets. Each is a list of training and test rows."""
    if text:
        corpora = [split(path) for path in sorted((DATA / "text").glob("*.parquet"))]
        return {
            "text": [[one] for one in corpora],
            "few texts": [few(*one, FEW_TEXTS) for one in corpora],
        }
    classic = []
    for path in sorted((DATA / "tables" / "folds").glob("*.txt")):
        table, folds = deciban.read(DATA / "tables" / f"{path.stem}.arff"), np.loadtxt(path, int)
        classic.append([(table.filter(folds != k), table.filter(folds == k)) for k in range(5)])
    return {
        "classic": classic,
        "large": [[split(path)] for path in sorted((DATA / "large").glob("*.parquet"))],
        "few rows": [few(*folds[0], FEW_ROWS) for folds in classic],
        "noise": [[tuple(map(shuffled, folds[0]))] for folds in classic],
        "doubled": [
            [(pa.concat_tables([few(*folds[0], 1000)[0][0]] * 2), few(*folds[0], 1000)[0][1])]
            for folds in classic
        ],
    }


def loss(parts):
    losses = []
    for train, test in parts:
        model = deciban.train(train, families={train.column_names[-1]: "categorical"})
        losses += list(scores(model.classes, model.predict_proba(test), test[-1].to_pylist())[1])
    return np.mean(losses)


def losses(text):
    return {name: np.array(list(map(loss, sets))) for name, sets in suites(text).items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", deciban.DecibanWarning)
    for is_text, mechanisms in enumerate((FOR_TABLES, FOR_TEXT)):
        if names := [name for name in mechanisms if name in (sys.argv[1:] or mechanisms)]:
            usual = losses(is_text)
            print(
                f"{'with everything':<28}",
                *(f"{k} {v.mean():.4f}" for k, v in usual.items()),
                sep="  ",
            )
        for name in names:
            with switched_off(name):
                changes = {suite: own - usual[suite] for suite, own in losses(is_text).items()}
            shown = (
                f"{suite} {own.mean():+.4f} ±{own.std() / len(own) ** 0.5:.4f}"
                for suite, own in changes.items()
            )
            print(f"{name:<28}", *shown, sep="  ", flush=True)
