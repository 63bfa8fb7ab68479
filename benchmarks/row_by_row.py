"""`predict_one` and then `learn`, a row at a time, beside river."""

import warnings

import adult
import numpy as np
import pyarrow as pa
from measure import DATA, report, report_speed, timed
from river import compose, feature_extraction, naive_bayes, preprocessing
from text import corpus

import deciban

WARM, TIMED, ROUNDS = 1000, 1000, 5


def ours(model, rows):
    def loop():
        for row in rows:
            model.predict_one(row)
            model.learn([row])

    return timed(loop)[0] / len(rows)


def rivers(models, rows, target, features):
    """Each of river's models sees the first rows, and is timed on the others."""
    pairs = [(features({k: v for k, v in r.items() if k != target}), r[target]) for r in rows]
    for x, y in pairs[:WARM]:
        for model in models:
            model.learn_one(x, y)

    def loop():
        for x, y in pairs[WARM:]:
            for model in models:
                model.predict_proba_one(x)
                model.learn_one(x, y)

    return timed(loop)[0] / TIMED


def compare(name, table, models, features=dict):
    table = table.slice(0, WARM + TIMED)
    rows, target = table.to_pylist(), table.column_names[-1]
    # Each side's best round. They take turns, so that a busy machine slows both alike.
    rounds = [
        [
            rivers([model.clone() for model in models], rows, target, features),
            *(
                ours(deciban.train(table.slice(0, WARM), plain=plain), rows[WARM:])
                for plain in (True, False)
            ),
        ]
        for _ in range(ROUNDS)
    ]
    peer, plain, tuned = np.min(rounds, 0)
    report_speed(f"{name}, plain", plain, peer, 2)
    report_speed(f"{name}, tuned", tuned, peer, 0.5)


def tables():
    # River has no mixed model: numbers and categories take one each.
    numbers = compose.SelectType(float) | naive_bayes.GaussianNB()
    words = (
        compose.SelectType(str)
        | preprocessing.OneHotEncoder(drop_zeros=True)
        | naive_bayes.MultinomialNB()
    )
    compare("a mixed table (adult)", adult.table(WARM + TIMED), [numbers, words])
    for name in ("letter", "diabetes"):
        table = deciban.read(DATA / "tables" / f"{name}.arff")
        compare(
            f"a table of numbers ({name})",
            pa.concat_tables([table] * 3),
            [naive_bayes.GaussianNB()],
        )


def texts():
    for name in ("sms_spam", "20newsgroups"):
        peer = feature_extraction.BagOfWords() | naive_bayes.MultinomialNB()
        compare(f"text ({name})", corpus(name)[0], [peer], lambda row: row["text"])
    table = corpus("sms_spam")[0]
    first, rows = table.slice(0, WARM), table.slice(WARM, TIMED).to_pylist()
    words = deciban.train(first, plain=True).summary()["terms"][0]["values"]
    more = [{"text": f"word{k}", "label": rows[k % TIMED]["label"]} for k in range(99 * words)]
    seconds = []
    for extra in ([], more):
        models = [
            deciban.train(first.to_pylist() + extra, plain=True, families={"text": "text"})
            for _ in range(5)
        ]
        seconds.append(min(ours(model, rows) for model in models))
    report("time with 100 times the vocabulary", seconds[1] / seconds[0], at_most=1, unit="×")


if __name__ == "__main__":
    warnings.simplefilter("ignore", deciban.DecibanWarning)
    tables()
    texts()
