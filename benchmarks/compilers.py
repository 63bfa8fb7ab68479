"""The estimators' main lines, built by Clang beside GCC.

python benchmarks/compilers.py [GCC_FOLDER CLANG_FOLDER] takes builds that exist already.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import report

ROUNDS = 3


def timings():
    import estimators

    import deciban.naive_bayes

    large = [line for line in estimators.TABLE if line[2] > 100]
    dense = [(name, estimators.counts, 20_000, 2000, 20) for name in estimators.BAGS[:2]]
    for name, make, rows, columns, classes, *_ in [*large, *dense]:
        X, y = estimators.problem(make, rows, columns, classes)
        model = getattr(deciban.naive_bayes, name)()
        title = f"{name[:-2]} {make.__name__}"
        yield f"{title}: fit", estimators.seconds(lambda X=X, y=y, m=model: m.fit(X, y))
        yield f"{title}: proba", estimators.seconds(lambda X=X, m=model: m.predict_proba(X))


def built(compiler, folder):
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
    subprocess.run(
        [*install, Path(__file__).parents[1]], env=os.environ | {"CXX": compiler}, check=True
    )
    return folder


def compare(folders):
    runs = {folder: [] for folder in folders}
    for _ in range(ROUNDS):
        for folder, times in runs.items():
            environment = os.environ | {"PYTHONPATH": str(folder)}
            times.append(
                json.loads(
                    subprocess.check_output([sys.executable, __file__, "--time"], env=environment)
                )
            )
    gcc, clang = (
        {name: min(run[name] for run in times) for name in times[0]} for times in runs.values()
    )
    for name in gcc:
        detail = f"{clang[name] * 1e3:.3g} ms against {gcc[name] * 1e3:.3g} ms"
        report(f"  {name}", clang[name] / gcc[name], at_most=1.25, unit="×", detail=detail)
    ratio = np.exp(np.mean([np.log(clang[name] / gcc[name]) for name in gcc]))
    report("Clang's time over GCC's, geometric mean", ratio, at_most=1.25, unit="×")


if __name__ == "__main__":
    if sys.argv[1:] == ["--time"]:
        print(json.dumps(dict(timings())))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(
                sys.argv[1:] or [built(name, f"{scratch}/{name}") for name in ("g++", "clang++")]
            )
