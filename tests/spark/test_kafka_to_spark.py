"""examples/kafka_spark_kafka.py, and the other examples of the page on scaling."""

import json
import sys

import pandas as pd
import pytest

from tests.services import by_symbol, run_examples_of
from tests.support import ROOT, cli
from tests.test_docs import run

pytestmark = [pytest.mark.spark, pytest.mark.kafka, pytest.mark.usefixtures("with_spark")]


def test_the_example_sends_the_expected_signals_and_skips_an_aborted_transaction(
    broker, thinned_trades, topic, expected_signals, tmp_path
):
    ticks, count = f"{topic}-ticks", sum(len(pd.read_csv(path)) for path in thinned_trades)
    cli("publish", *thinned_trades, "--kafka", broker.address, "--to-topic", ticks)
    later = [json.dumps({"symbol": "X", "time": f"2013-10-12T10:{n}0", "price": 1}) for n in (1, 2)]
    broker.send_in_transactions(ticks, (later, False))
    command = [sys.executable, ROOT / "examples" / "kafka_spark_kafka.py", "--until-end"]
    topics = ["--kafka", broker.address, "--from-topic", ticks, "--to-topic", topic]
    assert f"{count:,} ticks, 16 signals" in run([*command, *topics], tmp_path).stdout

    sent = broker.messages(topic)
    signals = [json.loads(message.value()) for message in sent]
    assert by_symbol(signals) == by_symbol(expected_signals)
    assert [m.key().decode() for m in sent] == [f"{s['symbol']}/{s['time']}/0" for s in signals]


def test_the_examples_of_the_docs_run(broker, tmp_path):
    run_examples_of("docs/scaling.md", tmp_path, broker)
