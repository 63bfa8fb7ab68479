"""Short requests in 77 and 150 classes: by their words, and with a vector for each."""

import warnings
from collections import defaultdict
from itertools import product

import numpy as np
import pyarrow as pa
from embeddings import embedded
from measure import DATA, report, scores, split, timed
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import deciban

FEW, DRAWS = 10, 3


def few_of_each(table, seed, count=FEW):
    """A seeded draw of rows from every class."""
    table = table.take(np.random.default_rng(seed).permutation(len(table)))
    ranks = table.select(["label"]).to_pandas().groupby("label").cumcount()
    return table.filter(pa.array(ranks < count))


def ours(train, test):
    seconds, model = timed(lambda: deciban.train(train, "label"))
    right, loss = scores(model.classes, model.predict_proba(test), test["label"].to_pylist())
    return right.mean(), loss.mean(), seconds


def peers(peer, train, test, column):
    known, new = (np.array(rows[column].to_pylist()) for rows in (train, test))
    seconds, _ = timed(lambda: peer.fit(known, train["label"].to_pylist()))
    return peer.score(new, test["label"].to_pylist()), seconds


def by_words():
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_pipeline(make_union(words, pieces), LinearSVC())


def sureness(train, test):
    """On few labels: the share of the answers of 0.95 or more that are right, for each draw."""
    for count, columns, seed in product((2, 5, FEW), (["text"], ["text", "vector"]), range(DRAWS)):
        model = deciban.train(few_of_each(train, seed, count).select([*columns, "label"]))
        shares = model.predict_proba(test)
        right, _ = scores(model.classes, shares, test["label"].to_pylist())
        yield (count, " and ".join(columns)), right[shares.max(1) >= 0.95].mean()


def intents():
    figures, sure = {}, defaultdict(list)
    for path in sorted((DATA / "intents").glob("*.parquet")):
        words, test_words = split(path)
        train, test = (
            rows.append_column("vector", embedded(rows["text"].to_pylist()))
            for rows in (words, test_words)
        )
        for case, share in sureness(train, test):
            sure[case].append(share)
        for name, known, new, peer, column in (
            ("words and vectors", train, test, LogisticRegression(C=20), "vector"),
            *(
                (
                    f"{FEW} rows a class",
                    few_of_each(train, seed),
                    test,
                    LogisticRegression(C=20),
                    "vector",
                )
                for seed in range(DRAWS)
            ),
            ("words alone", words, test_words, by_words(), "text"),
        ):
            both = *ours(known, new), *peers(peer, known, new, column)
            figures.setdefault(name, []).append(both)
            line = "  {:<10} {:<18} {:.4f}  log loss {:.4f}  {:.2f} s   peer {:.4f}  {:.2f} s"
            print(line.format(path.stem, name, *both), flush=True)
    for (name, rows), target in zip(figures.items(), (0.943, 0.88, 0.92), strict=True):
        accuracy, _, _, peer, _ = np.mean(rows, 0)
        report(f"mean accuracy, {name}", accuracy, at_least=target, detail=f"peer {peer:.4f}")
    for (count, columns), shares in sure.items():
        name = f"right at 0.95 or more, {count} a class, {columns}"
        report(name, np.mean(shares), at_least=0.93, detail=f"at worst {min(shares):.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", deciban.DecibanWarning)
    intents()
