"""Spark, from raw text to a plain model on 20 Newsgroups, against MLlib in the same session."""

import os
import sys

from measure import DATA, report, report_speed, timed
from pyspark.ml import Pipeline
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.feature import CountVectorizer, RegexTokenizer, StringIndexer
from pyspark.sql import SparkSession

import deciban

CORES = 2
TURNS = 5


def local_session():
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.log.level": "ERROR",
    }
    return SparkSession.builder.master(f"local[{CORES}]").config(map=settings).getOrCreate()


def share_right(predicted, column):
    return predicted.where(f"prediction = {column}").count() / predicted.count()


def main():
    with local_session() as session:
        posts = session.read.parquet(str(DATA / "text" / "20newsgroups.parquet"))
        # MLlib needs numbered classes. Both get them, and cached rows, before the clock starts.
        posts = StringIndexer(inputCol="label", outputCol="group").fit(posts).transform(posts)
        posts = posts.select("text", "group").repartition(CORES).cache()
        rows = posts.count()
        pipeline = Pipeline(
            stages=[
                RegexTokenizer(inputCol="text", outputCol="words", pattern=r"\W+"),
                CountVectorizer(inputCol="words", outputCol="features"),
                NaiveBayes(labelCol="group"),
            ]
        )

        def ours():
            return deciban.train(posts, "group", plain=True)

        def mllib():
            return pipeline.fit(posts)

        # The first calls start Python workers and warm the JVM up.
        (our_first, model), (peer_first, peer) = timed(ours), timed(mllib)
        name = f"Spark, {rows:,} posts to a plain model, against MLlib"
        # By turns, so that both meet the same state of the machine.
        turns = [(timed(ours)[0], timed(mllib)[0]) for _ in range(TURNS)]
        # The work is in other processes, so this one's share on one thread says nothing.
        report_speed(name, *(float(min(own)) for own in zip(*turns, strict=True)), at_least=5)
        report_speed("  the session's first call", float(our_first), peer_first, at_least=None)
        report(
            "  accuracy on those posts",
            share_right(deciban.spark.predict(model, posts), "given"),
            detail=f"MLlib {share_right(peer.transform(posts), 'group'):.4f}",
        )


if __name__ == "__main__":
    main()
