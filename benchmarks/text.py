"""Accuracy on seven corpora, and speed on 20 Newsgroups beside CountVectorizer + MultinomialNB."""

import csv
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measure import COMMAND, DATA, best_time, process, report, report_speed, scores
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import deciban


def corpus(name):
    table = pq.read_table(DATA / "text" / f"{name}.parquet")
    parts = (table.filter(pc.equal(table["split"], split)) for split in ("train", "test"))
    return [part.select(["text", "label"]).combine_chunks() for part in parts]


def accuracy():
    best, results = {}, []
    with (DATA / "text" / "baselines.csv").open() as stream:
        for row in csv.DictReader(stream):
            best[row["dataset"]] = max(best.get(row["dataset"], 0), float(row["accuracy"]))
    for name, peer in best.items():
        train, test = corpus(name)
        model = deciban.train(train)
        right, losses = scores(model.classes, model.predict_proba(test), test["label"].to_pylist())
        report(f"  {name}", right.mean(), at_least=peer, detail=f"log loss {losses.mean():.3f}")
        results.append((right.mean(), losses.mean()))
    report(f"mean accuracy, {len(best)} corpora", np.mean(results, 0)[0], at_least=0.86)
    report("mean log loss", np.mean(results, 0)[1], at_most=0.42)


def speed(folder):
    train, test = corpus("20newsgroups")
    texts, labels, fresh = (c.to_pylist() for c in (train["text"], train["label"], test["text"]))
    peer = make_pipeline(CountVectorizer(), MultinomialNB())
    peer_fit = best_time(lambda: peer.fit(texts, labels))
    peer_score = best_time(lambda: peer.predict_proba(fresh))
    model = deciban.train(train, plain=True)
    fit = best_time(lambda: deciban.train(train, plain=True), 9)
    report_speed("plain train", fit, peer_fit, 30, is_plain=True)
    score = best_time(lambda: model.predict_proba(test), 9)
    report_speed("plain predict_proba", score, peer_score, 30, is_plain=True)
    report_speed("tuned train", best_time(lambda: deciban.train(train)), peer_fit, 3)
    pq.write_table(train, folder / "train.parquet")
    _, memory = process([COMMAND, "train", folder / "train.parquet", "-o", folder / "model"])
    report("  its peak memory, whole process", memory, at_most=600, unit=" MB")
    report("  its model file", (folder / "model").stat().st_size / 1e6, at_most=40, unit=" MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore", deciban.DecibanWarning)
    accuracy()
    with tempfile.TemporaryDirectory() as scratch:
        speed(Path(scratch))
