"""The breakout query from Kafka and on Spark, beside one process that reads the same ticks."""

import json
import os
import runpy
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq

from rxtrading import breakouts, on_spark, read_kafka, read_ticks, write_kafka
from rxtrading.core.streams.stream import bursts_of
from rxtrading.io.synthetic import SYMBOLS, synthetic_batches
from tests.benchmarks.harness import Result, interleaved
from tests.services import Broker, spark_session
from tests.support import ROOT, collect

TITLE = "Kafka and Spark"
EVENTS = 4_000_000
MICRO_BATCH = 2_000_000
TOPIC = "ticks"


def measure():
    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch)) as broker:
        folder = Path(scratch)
        files = write_files(folder / "ticks")

        def one_process():
            return sorted(collect(read_ticks(files).pipe(breakouts())))

        yield from from_kafka(broker, files, one_process)
        for executors in 1, 2:
            yield from on_executors(executors, broker, folder, one_process)


def write_files(folder):
    folder.mkdir()
    for number, batch in enumerate(synthetic_batches(EVENTS, batch_size=MICRO_BATCH // 2)):
        symbols = pa.array(batch.symbols.names).take(batch.codes)
        pq.write_table(pa.table({"symbol": symbols, **batch.arrays}), folder / f"{number}.parquet")
        os.utime(folder / f"{number}.parquet", (number, number))  # Spark takes the oldest first
    return sorted(folder.iterdir())


def from_kafka(broker, files, one_process):
    began = time.perf_counter()
    bursts_of(read_ticks(files).pipe(write_kafka(broker.address, TOPIC))).subscribe()
    publishing = time.perf_counter() - began

    def ours():
        return sorted(collect(read_kafka(broker.address, TOPIC, until_end=True).pipe(breakouts())))

    def bare_consumer():
        from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

        settings = {"group.id": "bare", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        with closing(Consumer({"bootstrap.servers": broker.address, **settings})) as consumer:
            partitions = consumer.list_topics(TOPIC).topics[TOPIC].partitions
            consumer.assign([TopicPartition(TOPIC, at, OFFSET_BEGINNING) for at in partitions])
            left = EVENTS
            while left:
                for message in consumer.consume(min(left, 20_000), 1):
                    left -= "price" in json.loads(message.value())

    seconds = interleaved(
        {"files": one_process, "kafka": ours, "bare": bare_consumer},
        runs=3,
        same=lambda first, other: other is None or first == other,  # the bare one has no query
    )
    yield Result(
        f"One process, from Parquet: {EVENTS:,} synthetic ticks of {SYMBOLS:,} symbols",
        f"{EVENTS / seconds['files']:,.0f} ticks a second",
    )
    yield Result("One process, from Kafka", rate(seconds["kafka"], seconds["files"]))
    yield Result(
        "The same, against a consumer that only calls `json.loads` on each message",
        f"{seconds['bare'] / seconds['kafka']:.1f}× as fast",
    )
    yield Result("`publish`, timed once", f"{EVENTS / publishing:,.0f} ticks a second")


def on_executors(count, broker, folder, one_process):
    from pyspark import __version__ as version
    from pyspark.sql import functions as sql

    fetch = runpy.run_path(ROOT / "examples" / "kafka_broker.py")["fetch"]
    jars = fetch(f"org.apache.spark:spark-sql-kafka-0-10_2.13:{version}")
    connector = ",".join(map(str, [*jars.glob("*kafka*.jar"), *jars.glob("commons-pool2-*.jar")]))

    def signals(ticks, order):
        name = f"signals_{uuid.uuid4().hex}"
        results = on_spark(ticks, breakouts(), "symbol string, time long, side string", order=order)
        writer = results.writeStream.format("memory").queryName(name).trigger(availableNow=True)
        writer.option("checkpointLocation", str(folder / name)).start().awaitTermination()
        return sorted(map(tuple, spark.table(name).collect()))

    def parquet():
        reader = spark.readStream.schema("symbol string, time long, price double, volume double")
        ticks = reader.option("maxFilesPerTrigger", 2).parquet(str(folder / "ticks"))
        places = ["file_name", "row_index"]
        return signals(ticks.select("*", *(f"_metadata.{name}" for name in places)), places)

    def kafka():
        options = {
            "kafka.bootstrap.servers": broker.address,
            "subscribe": TOPIC,
            "startingOffsets": "earliest",
            "maxOffsetsPerTrigger": MICRO_BATCH + 10,  # Spark rounds each partition's share down
        }
        fields = "symbol string, time string, price double, volume double"
        tick = sql.from_json(sql.col("value").cast("string"), fields).alias("tick")
        messages = spark.readStream.format("kafka").options(**options).load()
        return signals(messages.select("offset", tick).select("offset", "tick.*"), "offset")

    began = time.perf_counter()
    with (
        patch.dict(os.environ, PYSPARK_SUBMIT_ARGS=f"--jars '{connector}' pyspark-shell"),
        spark_session(f"local-cluster[{count},1,1500]") as spark,
    ):
        spark.range(1).collect()
        starting = time.perf_counter() - began
        seconds = interleaved({"files": one_process, "Parquet": parquet, "Kafka": kafka}, runs=3)
    executors = ["one executor", "two executors"][count - 1]
    for source in "Parquet", "Kafka":
        yield Result(
            f"Spark on {executors}, from {source}, {MICRO_BATCH:,} ticks to a micro-batch",
            rate(seconds[source], seconds["files"]),
        )
    yield Result(f"Starting Spark with {executors}, not counted above", f"{starting:.0f} s")


def rate(seconds, alone):
    ratio = f"{seconds / alone:.0f}× as long as one process from Parquet"
    return f"{EVENTS / seconds:,.0f} ticks a second; {ratio}"
