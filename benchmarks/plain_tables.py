"""Plain models on `adult` at 2 million rows, beside pandas with scikit-learn, and liac-arff."""

import sys
import tempfile
from pathlib import Path

import adult
import arff
import polars as pl
from glued import Glued
from measure import COMMAND, best_time, process, report, report_speed, report_start_up, timed

import deciban

ROWS = 2_000_000
TENNIS = Path(__file__).parents[1] / "examples" / "play-tennis.csv"


def frames():
    table = adult.table(ROWS)
    frame = table.to_pandas()
    peer_fit, peer = timed(lambda: Glued().fit(frame))
    peer_score, _ = timed(lambda: peer.predict_proba(frame))
    for name, data in (("pandas", frame), ("Polars", pl.from_arrow(table))):
        model = deciban.train(data, plain=True)
        fit = best_time(lambda data=data: deciban.train(data, plain=True))
        report_speed(f"train on a {name} frame", fit, peer_fit, 100, is_plain=True)
        score = best_time(lambda data=data, model=model: model.predict_proba(data))
        report_speed(f"predict_proba on a {name} frame", score, peer_score, 30, is_plain=True)


def files(folder):
    csv, path = folder / "adult.csv", folder / "adult.arff"
    adult.write_csv(csv, ROWS)
    peer_time, peer_memory = process([sys.executable, Path(__file__).with_name("glued.py"), csv])
    seconds, memory = process([COMMAND, "train", csv, "--plain", "-o", folder / "model"], 3)
    report_speed("deciban train on the CSV, whole process", seconds, peer_time, 10)
    detail = f"{memory:.0f} MB against {peer_memory:.0f} MB"
    report("  its share of the peer's memory", memory / peer_memory, at_most=0.25, detail=detail)
    adult.write_arff(path, ROWS)
    with path.open() as stream:
        peer_time = timed(lambda: arff.load(stream))[0]
    report_speed("reading the ARFF file", best_time(lambda: deciban.read(path)), peer_time, 10)


def start_up(folder):
    deciban.train(TENNIS, plain=True).save(folder / "tennis")
    report_start_up("deciban predict on 14 rows", ["predict", folder / "tennis", TENNIS])


if __name__ == "__main__":
    frames()
    with tempfile.TemporaryDirectory() as scratch:
        files(Path(scratch))
        start_up(Path(scratch))
