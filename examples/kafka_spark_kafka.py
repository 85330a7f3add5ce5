"""Ticks from Kafka, the breakout query on Spark, and its signals back to Kafka.

    python examples/kafka_broker.py &
    rxtrading publish examples/data/ticks.csv --kafka 127.0.0.1:9092 --to-topic ticks
    python examples/kafka_spark_kafka.py --until-end

Needs the spark extra, Java, and Maven, which fetches Spark's Kafka connector.
"""

import argparse
import os
import sys
import tempfile

import pyspark
from kafka_broker import fetch
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from rxtrading import Health, breakouts, on_spark

CONNECTOR = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}"
TICK = "symbol string, time string, price double, volume double"
SIGNAL = "symbol string, time string, side string"


def start(spark, args, checkpoint, health):
    messages = (
        spark.readStream.format("kafka")
        .option("kafka.bootstrap.servers", args.kafka)
        .option("kafka.isolation.level", "read_committed")  # or aborted transactions count
        .option("subscribe", args.from_topic)
        .option("startingOffsets", "earliest")
        .option("maxOffsetsPerTrigger", 2_000_000)
        .load()
    )
    tick = sql.from_json(sql.col("value").cast("string"), TICK)
    ticks = messages.select("offset", tick.alias("tick")).select("offset", "tick.*")

    # A symbol's ticks are all in one partition, so their offsets are their order of arrival.
    signals = on_spark(ticks, breakouts(), SIGNAL, order="offset", health=health)

    writer = (
        signals.select(
            # The key is as write_kafka's, which has no offset.
            sql.concat_ws("/", "symbol", sql.replace("time", sql.lit("+00:00")), sql.lit(0)).alias(
                "key"
            ),
            sql.to_json(sql.struct("*")).alias("value"),
            sql.lit(0).alias("partition"),  # signals are few, and one partition keeps their order
        )
        .writeStream.format("kafka")
        .option("kafka.bootstrap.servers", args.kafka)
        .option("topic", args.to_topic)
        .option("checkpointLocation", checkpoint)
    )
    return (writer.trigger(availableNow=True) if args.until_end else writer).start()


def local_session(master):
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    # With spark-submit, `--packages` and the connector's name take the place of these jars.
    jars = fetch(CONNECTOR)
    needed = [*jars.glob("*kafka*.jar"), *jars.glob("commons-pool2-*.jar")]
    settings = {
        "spark.jars": ",".join(jar.as_uri() for jar in needed),
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kafka", default="127.0.0.1:9092", metavar="HOST:PORT")
    parser.add_argument("--from-topic", default="ticks")
    parser.add_argument("--to-topic", default="signals")
    parser.add_argument("--spark", default="local[2]", metavar="MASTER")
    parser.add_argument("--checkpoint", metavar="DIR", help="save progress there, and resume")
    parser.add_argument("--until-end", action="store_true", help="stop at the topic's present end")
    args = parser.parse_args()

    health = Health()
    with tempfile.TemporaryDirectory() as scratch, local_session(args.spark) as spark:
        start(spark, args, args.checkpoint or scratch, health).awaitTermination()
    print(f"{health.counts['events']:,} ticks, {health.counts['signals']:,} signals")
    print(f"dropped: {health.describe_drops() or 'nothing'}")


if __name__ == "__main__":
    main()
