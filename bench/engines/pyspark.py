"""Spark in local mode, which needs Java 17. It listens on loopback only, and serves no web page."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from operator import add
from pathlib import Path

from pyspark.sql import SparkSession

from bench.trial import Answer, Candidates, Trial
from bench.works import words
from bench.works.sort import as_parquet, validated

CORES = os.cpu_count() or 1
LOOPBACK = "127.0.0.1"

Mapper = Callable[[str], Iterable[tuple[str, int]]]


def sort() -> Candidates:
    spark = _start()
    return {f"DataFrame, {n} partitions": partial(_sort, spark, n) for n in (CORES, 4 * CORES, 16 * CORES)}


def each_word() -> Candidates:
    return {f"RDD, {CORES} partitions": partial(_count, _start(), words.each_word)}


def counted_words() -> Candidates:
    return {f"RDD, {CORES} partitions": partial(_count, _start(), words.counted_words)}


def _start() -> SparkSession:
    os.environ.update(
        SPARK_LOCAL_IP=LOOPBACK, SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    settings = {
        "spark.master": f"local[{CORES}]",
        "spark.driver.bindAddress": LOOPBACK,
        "spark.driver.host": LOOPBACK,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.driver.memory": "6g",
        "spark.local.dir": str(Path.home()),
        "spark.sql.warehouse.dir": str(Path.home() / "spark"),
        "spark.shuffle.compress": "false",  # the records are random
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def _sort(spark: SparkSession, partitions: int, trial: Trial) -> Answer:
    spark.conf.set("spark.sql.shuffle.partitions", partitions)
    source, folder = as_parquet(trial), trial.scratch / "sorted"
    with trial.timed():
        writer = spark.read.parquet(source).sort("key").write.option("parquet.enable.dictionary", "false")
        writer.parquet(str(folder), compression="none")
    return validated(folder)


def _count(spark: SparkSession, mapper: Mapper, trial: Trial) -> Answer:
    """The function opens the files, so that the text need not pass through the JVM."""
    with trial.timed():
        paths = spark.sparkContext.parallelize(trial.files.paths(), CORES)
        return dict(paths.flatMap(lambda path: mapper(Path(path).read_text())).reduceByKey(add).collect())
