"""The tuned default on 22 classic tables and on 2 million rows, beside gradient boosting."""

import csv
import warnings

import adult
import numpy as np
from measure import DATA, best_time, report, report_speed, scores, summed, timed
from sklearn.ensemble import HistGradientBoostingClassifier

import deciban

TABLES = DATA / "tables"


def boosting_input(frame):
    """Categories as such, without the columns that it refuses: identifiers and empty ones."""
    features = frame.iloc[:, :-1].dropna(axis=1, how="all")
    words = list(features.select_dtypes(exclude="number"))
    features = features.astype(dict.fromkeys(words, "category"))
    return features.drop(columns=[n for n in words if features[n].nunique() > 255]), frame.iloc[
        :, -1
    ].astype(str)


def boosting(features, labels):
    # Its early stopping holds out a stratified part, which needs two rows of every class.
    stopping = "auto" if labels.value_counts().min() > 1 else False
    return HistGradientBoostingClassifier(l2_regularization=1, early_stopping=stopping).fit(
        features, labels
    )


def cross_validated(table, folds):
    """Accuracy, log loss, the prior's log loss, and the seconds of training."""
    found, seconds = [], []
    for fold in np.unique(folds):
        train, test = table.filter(folds != fold), table.filter(folds == fold)
        took, model = timed(lambda train=train: deciban.train(train))
        labels, prior = test.column(-1).to_pylist(), [model.summary()["prior"]] * len(test)
        right, losses = scores(model.classes, model.predict_proba(test), labels)
        found.append([right, losses, scores(model.classes, np.array(prior), labels)[1]])
        seconds.append(took)
    return *np.concatenate(found, axis=1).mean(1), summed(seconds)


def classic_tables():
    with (TABLES / "baselines.csv").open() as stream:
        weka = {
            r["dataset"]: float(r["accuracy"])
            for r in csv.DictReader(stream)
            if r["model"] == "weka_nb_D"
        }
    deciban.train(TABLES / "iris.arff")  # Imports are not training, for us or for the peer.
    results = []
    for path in sorted((TABLES / "folds").glob("*.txt")):
        table, folds = deciban.read(TABLES / f"{path.stem}.arff"), np.loadtxt(path, int)
        accuracy, loss, _, seconds = cross_validated(table, folds)
        inputs = [boosting_input(table.filter(folds != k).to_pandas()) for k in np.unique(folds)]
        peer = sum(timed(lambda own=own: boosting(*own))[0] for own in inputs)
        labels = table.column(-1).take(np.random.default_rng(0).permutation(len(table)))
        shuffled = table.set_column(table.num_columns - 1, table.schema[-1], labels)
        _, noise, prior, _ = cross_validated(shuffled, folds)
        results.append((accuracy, loss, weka[path.stem] - accuracy, noise / prior, seconds, peer))
        times = f"{seconds:.2f} s against {peer:.2f} s"
        print(f"  {path.stem:<12} accuracy {accuracy:.4f}  log loss {loss:.4f}  {times}")
    accuracy, loss, behind, noise, _, peer = np.array(results).T
    report(f"mean accuracy, {len(results)} sets", accuracy.mean(), at_least=0.92)
    report("mean log loss", loss.mean(), at_most=0.235)
    report("most points under Weka NaiveBayes -D on one set", 100 * behind.max(), at_most=2)
    report("shuffled labels: log loss over the prior's", noise.mean(), at_most=1.02)
    report_speed(
        "training time summed over the sets", summed([own[4] for own in results]), peer.sum(), 5
    )


def two_million_rows():
    frame = adult.table(2_000_000).to_pandas()
    features, labels = boosting_input(frame)
    peer_fit, peer = timed(lambda: boosting(features, labels))
    peer_score, _ = timed(lambda: peer.predict_proba(features))
    same = features.assign(label=labels.astype("category"))
    model = deciban.train(same)
    report_speed("train on 2 million rows", best_time(lambda: deciban.train(same)), peer_fit, 10)
    report_speed(
        "predict_proba on them", best_time(lambda: model.predict_proba(same)), peer_score, 20
    )
    some = same.iloc[:100_000]
    seconds, entries = best_time(lambda: model.explain(some)), len(model.explain(some)) / 2
    report("explain 100,000 rows, per row and term", seconds / entries * 1e6, at_most=1, unit=" µs")


if __name__ == "__main__":
    warnings.simplefilter("ignore", deciban.DecibanWarning)
    classic_tables()
    two_million_rows()
