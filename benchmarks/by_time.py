"""Training on the past to predict the last quarter, beside LightGBM; row order; `drift`."""

import warnings

import boosting
import numpy as np
from measure import DATA, best_time, report, report_one_thread, scores, split

import deciban

DRIFT_ROWS = 2_000_000


def loss(classes, probabilities, test):
    return scores(classes, probabilities, test["label"].to_pylist())[1].mean()


def by_lightgbm(train, test):
    """With the hour and weekday in place of the time, and stopped early on the latest rows."""
    past = train.sort_by("time")
    known, new = boosting.frames(past, test, ("hour", "day_of_week"), raw=False)
    classes, peer = boosting.fitted(known, past["label"].to_numpy())
    return loss(classes, peer.predict_proba(new), test)


def future():
    figures = []
    for path in sorted((DATA / "large" / "by-time").glob("*.parquet")):
        train, test = split(path)
        models = (deciban.train(train, "label", time=time) for time in ("time", None))
        timed, untimed = (loss(one.classes, one.predict_proba(test), test) for one in models)
        foretold = deciban.evaluate(train, "label", time="time").log_loss
        figures.append((timed, untimed, peer := by_lightgbm(train, test), foretold))
        detail = f"LightGBM {peer:.4f}; without time {untimed:.4f}"
        report(f"{path.stem}, log loss", timed, detail=detail)
        report_foretold(path.stem, foretold, timed)
    timed, untimed, peer, foretold = np.mean(figures, 0)
    detail = f"LightGBM {peer:.4f}; without time {untimed:.4f}"
    report("mean log loss", timed, at_most=0.363, detail=detail)
    report_foretold("mean", foretold, timed)


def report_foretold(name, foretold, met):
    off, detail = 100 * abs(foretold / met - 1), f"{foretold:.4f} against {met:.4f}"
    report(f"{name}, evaluate is off by", off, at_most=15, unit="%", detail=detail)


def row_order():
    """How far shuffling moves probabilities: where the sample holds all rows, and where not."""
    for name in ("card_default", "flights"):
        train, test = split(DATA / "large" / f"{name}.parquet")
        shuffled = train.take(np.random.default_rng(0).permutation(len(train)))
        models = [deciban.train(rows, "label") for rows in (train, shuffled)]
        first, second = (model.predict_proba(test) for model in models)
        losses = " and ".join(
            f"{loss(models[0].classes, one, test):.4f}" for one in (first, second)
        )
        detail = f"at most {abs(first - second).max():.2g}; log loss {losses}"
        report(
            f"{name}, {len(train):,} rows shuffled, mean move",
            abs(first - second).mean(),
            detail=detail,
        )


def drift():
    for name, options in (
        ("by-time/flights_weather", {"time": "time"}),
        ("flights", {}),
        ("flights", {"plain": True}),
        ("bank", {}),
        ("bank", {"plain": True}),
    ):
        train, test = split(DATA / "large" / f"{name}.parquet")
        rows = test.drop_columns("label").take(np.arange(DRIFT_ROWS) % len(test))
        report_drift(name, deciban.train(train, "label", **options), rows, "plain" in options)


def report_drift(name, model, rows, plain):
    ours, usual = best_time(lambda: model.drift(rows)), best_time(lambda: model.predict_proba(rows))
    title = f"drift in predict_probas, {'plain' if plain else 'tuned'} {name}"
    report(title, ours / usual, at_most=2, unit="×", detail=f"{ours:.3g} s against {usual:.3g} s")
    report_one_thread(ours)


if __name__ == "__main__":
    warnings.simplefilter("ignore", deciban.DecibanWarning)
    future()
    row_order()
    drift()
