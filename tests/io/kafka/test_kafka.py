"""Kafka as a source and a sink, on the broker that examples/kafka_broker.py starts."""

import csv
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import reactivex
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic, OffsetSpec
from reactivex import operators

from rxtrading import (
    Health,
    ParameterError,
    RxTradingError,
    ServiceError,
    Signal,
    StateError,
    Tick,
    bars,
    checkpoint,
    monitor,
    read_kafka,
    to_frame,
    write_kafka,
)
from rxtrading.core.state.plain import from_plain
from rxtrading.core.streams.feed import Feed
from rxtrading.core.streams.scope import Scope
from tests.services import Broker, by_symbol, free_port, run_examples_of, wait_until
from tests.support import RXTRADING, SAMPLE, cli, collect, environment

pytestmark = pytest.mark.kafka

OPEN = 1_381_138_200 * 10**9  # 2013-10-07T09:30:00


def messages(*prices):
    return [json.dumps({"symbol": "IBM", "time": OPEN, "price": price}) for price in prices]


def prices(broker, topic, *steps, **options):
    ticks = read_kafka(broker.address, topic, until_end=True, **options).pipe(*steps)
    return [tick.price for tick in collect(ticks)]


def test_ticks_come_back_as_they_were_sent_keyed_by_symbol(broker, topic):
    ticks = [Tick(f'S"{n % 7}\né', OPEN + n, 0.1 * (n + 1), float(n)) for n in range(300)]
    assert collect(reactivex.from_iterable(ticks).pipe(write_kafka(broker.address, topic))) == ticks

    sent = broker.messages(topic)
    assert all(m.key().decode() == json.loads(m.value())["symbol"] for m in sent)
    assert len({m.partition() for m in sent}) > 1
    read = collect(read_kafka(broker.address, topic, until_end=True))
    assert sorted(read, key=lambda t: t.symbol) == sorted(ticks, key=lambda t: t.symbol)


def test_a_result_has_a_key_that_only_its_repeat_shares(broker, topic):
    first = [Signal("IBM", OPEN, "buy")]
    later = [Signal("IBM", OPEN + n * 10**9, "sell") for n in (0, 2, 1, 2)]
    with Feed(write_kafka(broker.address, topic)) as feed:
        feed.push(first)
        saved = json.loads(json.dumps(feed.save()))
        assert len(broker.messages(topic)) == 1  # saving waits for delivery
        feed.push(later)
    with Feed(write_kafka(broker.address, topic), saved) as feed:
        feed.push(later)

    sent = broker.messages(topic)
    keys = [m.key().decode().removeprefix("IBM/2013-10-07T09:30:") for m in sent]
    assert keys == ["00.000/0", *["00.000/1", "02.000/0", "02.000/1", "02.000/2"] * 2]
    assert sent[0].value() == (
        b'{"symbol": "IBM", "time": "2013-10-07T09:30:00.000+00:00", "side": "buy"}'
    )


@pytest.mark.parametrize(
    ("time", "timezone", "written"),
    [
        ("2013-10-07T09:30:00", None, "2013-10-07T09:30:00"),
        ("2013-10-07T09:30:00", "Asia/Tokyo", "2013-10-07T09:30:00+09:00"),
        (OPEN, None, "2013-10-07T09:30:00+00:00"),
    ],
)
def test_times_leave_as_they_came_and_a_missing_volume_as_null(
    broker, topic, time, timezone, written
):
    broker.send(topic, [json.dumps({"symbol": "IBM", "time": time, "price": 1})], partition=0)
    ticks = read_kafka(broker.address, topic, until_end=True, timezone=timezone)
    frame = to_frame(ticks.pipe(write_kafka(broker.address, f"{topic}-out")))
    (sent,) = (json.loads(message.value()) for message in broker.messages(f"{topic}-out"))
    assert sent["time"].replace(".000", "") == written
    assert frame.time[0].isoformat() == written.removesuffix("+00:00")
    assert sent["volume"] is None


def test_a_topic_with_no_zone_is_refused_under_an_exchanges_hours(broker, topic):
    def day(**options):
        ticks = read_kafka(broker.address, topic, until_end=True, **options)
        return collect(ticks.pipe(bars("1d", hours="XNYS")))

    broker.send(topic, [json.dumps({"symbol": "IBM", "time": "2013-10-07T09:30", "price": 1})])
    with pytest.raises(RxTradingError, match="timezone="):
        day()
    assert [bar.start for bar in day(timezone="America/New_York")] == [OPEN + 4 * 3600 * 10**9]


def test_malformed_messages_are_counted_and_the_first_few_named(broker, topic, caplog):
    broker.send(topic, [*messages(1), *["\x1b[31m{"] * 8, None, *messages(2)], partition=2)
    health = Health()
    assert prices(broker, topic, monitor(health)) == [1, 2]
    assert health.drops == {"malformed": 9}
    assert f"topic {topic}, partition 2, offset 1:" in caplog.messages[0]
    assert len(caplog.messages) == 5


def test_a_resumed_reader_gives_only_what_is_new(broker, topic, tmp_path):
    broker.send(topic, messages(1, 2), partition=0)
    assert prices(broker, topic, checkpoint(tmp_path), from_end=True) == []
    broker.send(topic, messages(3), partition=0)
    broker.send(topic, messages(4), partition=1)
    assert sorted(prices(broker, topic, checkpoint(tmp_path), from_end=True)) == [3, 4]
    assert prices(broker, topic, checkpoint(tmp_path)) == []


def test_a_reader_that_starts_at_the_end_and_fails_at_once_skips_nothing(broker, topic, tmp_path):
    def send_then_fail():
        broker.send(topic, messages(2), partition=0)
        raise ZeroDivisionError

    broker.send(topic, messages(1), partition=0)
    with Scope().subscribing() as scope, pytest.raises(ZeroDivisionError):
        scope.between_batches.append(send_then_fail)
        collect(read_kafka(broker.address, topic, from_end=True).pipe(checkpoint(tmp_path)))
    scope.close()
    assert prices(broker, topic, checkpoint(tmp_path), from_end=True) == [2]


def test_processes_can_share_a_topic_by_partition(broker, topic):
    for partition in range(3):
        broker.send(topic, messages(partition + 10), partition=partition)
    assert sorted(prices(broker, topic, partitions=[0, 2, 3])) == [10, 12]
    with pytest.raises(ServiceError, match="has no partition 9"):
        prices(broker, topic, partitions=[9])


def test_a_live_reader_takes_on_a_partition_that_is_added(broker, topic):
    def add_partition(tick):
        if tick.price == 1:
            broker.admin().create_partitions([NewPartitions(topic, 5)])[topic].result()
            wait_until(lambda: 4 in broker.admin().list_topics(topic, 60).topics[topic].partitions)
            broker.send(topic, messages(2), partition=4)

    broker.send(topic, messages(1), partition=0)
    live = read_kafka(broker.address, topic).pipe(operators.do_action(add_partition))
    assert [tick.price for tick in collect(live.pipe(operators.take(2)))] == [1, 2]


def test_an_aborted_transaction_is_skipped_and_does_not_hide_the_end(broker, topic):
    broker.send_in_transactions(topic, (messages(1), True), (messages(2), False))
    assert prices(broker, topic) == [1]


@pytest.mark.parametrize("last_is_committed", [True, False])
def test_a_checkpoint_outlives_the_markers_of_transactions(
    broker, topic, tmp_path, last_is_committed
):
    broker.send_in_transactions(topic, (messages(1), True), (messages(2), last_is_committed))
    assert prices(broker, topic, checkpoint(tmp_path)) == [1, 2][: 1 + last_is_committed]
    (removal,) = broker.admin().delete_records([TopicPartition(topic, 0, 4)]).values()
    removal.result()
    broker.send(topic, messages(3), partition=0)
    assert prices(broker, topic, checkpoint(tmp_path)) == [3]


def test_offsets_that_retention_has_removed_are_an_error(broker, topic, tmp_path):
    broker.send(topic, messages(1), partition=0)
    prices(broker, topic, checkpoint(tmp_path))
    broker.send(topic, messages(2, 3, 4), partition=0)
    (removal,) = broker.admin().delete_records([TopicPartition(topic, 0, 3)]).values()
    removal.result()
    with pytest.raises(StateError, match=r"offset 1 is gone from partition 0 .* Retention"):
        prices(broker, topic, checkpoint(tmp_path))
    assert prices(broker, topic) == [4]


def test_retention_that_overtakes_a_slow_reader_is_an_error(broker, topic):
    def remove_nearly_all(tick):
        if tick.price == 1:
            (removal,) = broker.admin().delete_records([TopicPartition(topic, 0, 59_999)]).values()
            removal.result()

    broker.send(topic, messages(*range(1, 60_001)), partition=0)
    small = {"queued.max.messages.kbytes": 1, "fetch.message.max.bytes": 1000}
    with pytest.raises(StateError, match=r"is gone from partition 0 .* while it was being read"):
        prices(broker, topic, operators.do_action(remove_nearly_all), settings=small)


def test_offsets_of_an_earlier_topic_of_the_same_name_are_an_error(broker, topic, tmp_path):
    broker.send(topic, messages(1), partition=0)
    prices(broker, topic, checkpoint(tmp_path))
    broker.delete(topic)
    broker.send(topic, messages(2, 3), partition=0)
    with pytest.raises(StateError, match="made anew"):
        prices(broker, topic, checkpoint(tmp_path))


@pytest.mark.parametrize("count", [2, 5, 10])
def test_a_topic_that_is_made_again_in_mid_run_is_an_error(broker, topic, count):
    def make_again(tick):
        seen.append(tick.price)
        if tick.price == 5:
            broker.delete(topic)
            broker.send(topic, messages(*range(101, 101 + count)), partition=0)

    seen = []
    broker.send(topic, messages(1, 2, 3, 4, 5), partition=0)
    with pytest.raises(StateError, match="deleted and made anew"):
        read_kafka(broker.address, topic, timeout="20s").subscribe(make_again)
    assert seen == [1, 2, 3, 4, 5]


def test_a_partition_with_no_leader_is_an_error_while_others_are_busy(
    broker, topic, tmp_path, caplog
):
    def keep_busy(tick):
        if tick.price == 2:
            second.stop()
        broker.send(topic, messages(1), partition=0)

    with Broker(tmp_path, joins=broker) as second:
        one_on_each = NewTopic(topic, 2, replica_assignment=[[1], [2]])
        broker.admin().create_topics([one_on_each])[topic].result()
        broker.send(topic, messages(2), partition=1)
        reason = f"for 3 s, cannot reach a leader for partition 1 of the Kafka topic {topic}"
        with pytest.raises(ServiceError, match=reason):
            read_kafka(broker.address, topic, timeout="3s").subscribe(keep_busy)
        assert "waiting up to 3 s for a leader for partition 1" in caplog.text
        with pytest.raises(ServiceError, match=reason):  # and at the start
            prices(broker, topic, timeout="3s")
        assert set(prices(broker, topic, partitions=[0], timeout="20s")) == {1}
    broker.delete(topic)


@pytest.mark.parametrize("replicas", [[1], [2, 1]], ids=["a bystander", "the leader"])
def test_readers_outlive_one_broker_of_two(broker, topic, tmp_path, replicas):
    def read_two():
        live = read_kafka(broker.address, topic, timeout="20s")
        return collect(live.pipe(operators.do_action(seen.append), operators.take(2)))

    seen, count = [], 10  # each puts its questions to a broker picked at random
    with ThreadPoolExecutor(count) as pool:
        with Broker(tmp_path, joins=broker):
            placed = NewTopic(topic, 1, replica_assignment=[replicas])
            broker.admin().create_topics([placed])[topic].result()
            broker.send(topic, messages(1))
            readers = [pool.submit(read_two) for _ in range(count)]
            wait_until(lambda: len(seen) == count or any(each.done() for each in readers))
        broker.send(topic, messages(2))
    assert [[tick.price for tick in each.result()] for each in readers] == [[1, 2]] * count
    broker.delete(topic)


def test_a_reader_does_not_bring_a_deleted_topic_back(broker, topic):
    broker.send(topic, messages(1))
    with pytest.raises(ServiceError, match="Unknown topic"):
        read_kafka(broker.address, topic, timeout="3s").subscribe(lambda _: broker.delete(topic))
    assert topic not in broker.admin().list_topics(timeout=60).topics


@pytest.mark.parametrize("timeout", ["2h", "365d"])
def test_a_long_time_out_is_taken(broker, topic, timeout):
    options = ["--kafka", broker.address, "--kafka-timeout", timeout]
    assert cli("publish", SAMPLE, "--to-topic", topic, *options).returncode == 0
    assert "2,826 events" in cli("run", "--from-topic", topic, "--until-end", *options).stderr


def test_a_users_query_reads_a_topic_and_writes_one(broker, topic, tmp_path):
    (tmp_path / "mine.py").write_text("from rxtrading import rolling\nquery = rolling(2)")
    broker.send(topic, messages(1, 2, 6), partition=0)
    topics = ["--from-topic", topic, "--until-end", "--to-topic", f"{topic}-out"]
    cli("run", "--query", "mine.py:query", "--kafka", broker.address, *topics, cwd=tmp_path)
    sent = [json.loads(message.value()) for message in broker.messages(f"{topic}-out")]
    assert [row["average"] for row in sent] == [1, 1.5, 4]


def test_a_topic_that_does_not_exist_is_an_error(broker, topic):
    with pytest.raises(ServiceError, match=f"{topic} at {broker.address}.*Unknown topic"):
        prices(broker, topic, timeout="2s")


def test_a_message_that_the_broker_refuses_is_an_error(broker, topic, caplog):
    roomy = write_kafka(
        broker.address, topic, settings={"message.max.bytes": 9_000_000, "compression.type": "none"}
    )
    sent = reactivex.of({"symbol": "IBM", "note": "x" * 3_000_000}).pipe(roomy)
    with pytest.raises(ServiceError, match=r"cannot write.*too large"):
        collect(sent)
    collect(sent.pipe(operators.take(1)))  # which has completed by the time of the refusal
    assert "too large" in caplog.text


@pytest.mark.parametrize("call", [["run", "--from-topic"], ["publish", SAMPLE, "--to-topic"]])
def test_an_unreachable_broker_is_one_line_with_its_address(call):
    address = f"127.0.0.1:{free_port()}"
    done = cli(*call, "ticks", "--kafka", address, "--kafka-timeout", "1s")
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert address in line and "Connection refused" in line


def test_the_clients_own_settings_reach_it(broker, tmp_path):
    config = tmp_path / "client.properties"
    config.write_text("# this broker has no SASL\nsasl.username = me\nsasl.password = a=b\n")
    options = ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN"]
    done = cli(
        *("run", "--kafka", broker.address, "--from-topic", "ticks", "--kafka-timeout", "3s"),
        *("--kafka-config", config, *(f"--kafka-option={option}" for option in options)),
    )
    assert done.returncode == 1
    assert "SASL PLAIN mechanism handshake failed" in done.stderr


@pytest.mark.parametrize(
    "name", ["no.such.setting", "auto.offset.reset", "bootstrap.servers", "error_cb", "stats_cb"]
)
def test_a_wrong_setting_is_refused_by_its_name(name):
    with pytest.raises(ParameterError, match=name):
        collect(read_kafka(f"127.0.0.1:{free_port()}", "ticks", settings={name: "wrong"}))


def test_a_plain_consumers_settings_are_taken_and_its_callbacks_hear_of_it_alone(broker, topic):
    def more_until_both_are_called(tick):
        if not (commits and clients):
            broker.send(topic, messages(2), partition=0)
        return not (commits and clients)

    commits, clients = [], set()
    settings = {
        "bootstrap.servers": broker.address,
        "group.id": topic,
        "group.protocol": "consumer",
        "auto.offset.reset": "earliest",
        "enable.partition.eof": False,
        "enable.auto.commit": True,
        "auto.commit.interval.ms": 50,
        "on_commit": lambda error, places: error or commits.extend(places),
        "statistics.interval.ms": 50,
        "stats_cb": lambda text: clients.add(json.loads(text)["type"]),
        "throttle_cb": print,
        "error_cb": print,
    }
    broker.send(topic, messages(1), partition=0)
    ticks = read_kafka(broker.address, topic, settings=settings)
    assert collect(ticks.pipe(operators.take_while(more_until_both_are_called)))[0].price == 1
    assert {place.topic for place in commits} == {topic}
    assert clients == {"consumer"}


def test_a_setting_that_would_skip_ticks_or_send_nothing_is_refused_with_what_to_do():
    with pytest.raises(ParameterError, match="use from_end"):
        read_kafka("127.0.0.1:1", "ticks", settings={"auto.offset.reset": "latest"})
    with pytest.raises(ParameterError, match=r"leave out transactional\.id"):
        write_kafka("127.0.0.1:1", "ticks", settings={"transactional.id": "mine"})


def test_a_reader_and_a_writer_can_share_their_settings(broker, topic):
    delivered = []
    settings = {
        "on_delivery": lambda _, message: delivered.append(json.loads(message.value())["price"]),
        "acks": "all",
        "linger.ms": 1,
        "on_commit": print,
        "group.id": topic,
        "isolation.level": "read_committed",
    }
    broker.send(topic, messages(1, 2), partition=0)
    sink = write_kafka(broker.address, f"{topic}-out", settings=settings)
    assert prices(broker, topic, sink, settings=settings) == delivered == [1, 2]


def test_a_users_delivery_callback_hears_of_each_message_and_hides_no_refusal(broker, topic):
    reports = []
    settings = {
        "on_delivery": lambda error, _: reports.append(error and error.name()),
        "message.max.bytes": 9_000_000,
        "compression.type": "none",
    }
    sink = write_kafka(broker.address, topic, settings=settings)
    collect(reactivex.of(Tick("IBM", OPEN, 1.0), Tick("IBM", OPEN, 2.0)).pipe(sink))
    with pytest.raises(ServiceError, match="too large"):
        collect(reactivex.of({"symbol": "IBM", "note": "x" * 3_000_000}).pipe(sink))
    assert reports == [None, None, "MSG_SIZE_TOO_LARGE"]


def test_a_users_error_callback_is_called_and_the_cause_still_shown():
    errors = []
    settings = {"error_cb": errors.append}
    with pytest.raises(ServiceError, match="Connection refused"):
        collect(read_kafka(f"127.0.0.1:{free_port()}", "ticks", settings=settings, timeout="1s"))
    assert any("Connection refused" in error.str() for error in errors)


def test_a_cluster_with_no_controller_is_read_and_resumed(topic, tmp_path, caplog):
    cluster = Producer({"test.mock.num.brokers": 1})  # librdkafka's own mock, on loopback
    found = cluster.list_topics(topic, 60)
    assert found.controller_id not in found.brokers
    mock = SimpleNamespace(address=f"127.0.0.1:{found.brokers[1].port}")
    for price in 1, 2:
        cluster.produce(topic, *messages(price), partition=0)
        assert cluster.flush(60) == 0
        assert prices(mock, topic, checkpoint(tmp_path)) == [price]
    assert caplog.text.count("no controller within reach") == 2


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("--from-topic a", "--from-topic needs --kafka"),
        ("--kafka ADDRESS", "--kafka needs --from-topic or --to-topic"),
        ("--kafka ADDRESS --from-topic a --to-topic a", "must not be the topic"),
        ("--kafka ADDRESS --from-topic a ticks.csv", "not both"),
        ("--kafka ADDRESS --from-topic a/b", "a topic's name has"),
        ("--kafka ADDRESS --from-topic a --kafka-option secret", "expected NAME=VALUE"),
    ],
)
def test_a_wrong_call_is_refused_with_the_reason(call, reason):
    done = cli("run", *call.replace("ADDRESS", f"127.0.0.1:{free_port()}").split())
    assert done.returncode == 2
    assert reason in done.stderr


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    for make in read_kafka, write_kafka:
        with pytest.raises(RxTradingError, match=r'pip install "\.\[kafka\]"'):
            make("127.0.0.1:1", "ticks")


def test_the_examples_of_the_docs_run(broker, tmp_path):
    run_examples_of("docs/kafka.md", tmp_path, broker)


def saved_offsets(folder):
    file = folder / "checkpoint.jsonl"
    if not file.exists():
        return 0
    return sum(
        from_plain(json.loads(file.read_text().splitlines()[1])["state"])["offsets"].values()
    )


def test_signals_are_exact_after_a_killed_consumer_and_a_restarted_broker(
    broker, us_topic, topic, expected_signals, tmp_path
):
    output, folder = tmp_path / "signals.csv", tmp_path / "checkpoint"
    command = [
        *(*RXTRADING, "run", "--kafka", broker.address, "--kafka-timeout", "5min"),
        *("--from-topic", us_topic, "--until-end", "--to-topic", topic, "--output", output),
        *("--checkpoint", folder, "--checkpoint-every", "100ms", "--challenge"),
        "--kafka-option=queued.max.messages.kbytes=2000",  # so that it cannot fetch all at once
    ]
    with subprocess.Popen(command, env=environment()) as consumer:
        wait_until(lambda: saved_offsets(folder) > 300_000)
        consumer.kill()
    killed_at = saved_offsets(folder)

    with subprocess.Popen(command, env=environment()) as consumer:
        try:
            wait_until(lambda: saved_offsets(folder) > killed_at)
            consumer.send_signal(signal.SIGSTOP)  # or it could finish while the broker winds down
            broker.stop()
            consumer.send_signal(signal.SIGCONT)
            broker.start()
            assert saved_offsets(folder) < 2_793_812
            assert consumer.wait(600) == 0
        finally:
            consumer.kill()

    ends = [TopicPartition(us_topic, number) for number in range(4)]
    found = broker.admin().list_offsets(dict.fromkeys(ends, OffsetSpec.latest())).values()
    assert saved_offsets(folder) == sum(end.result().offset for end in found) >= 2_793_812
    with output.open() as rows:
        assert by_symbol(csv.DictReader(rows)) == by_symbol(expected_signals)
    first_of_each_key = {m.key(): json.loads(m.value()) for m in broker.messages(topic)}
    assert by_symbol(first_of_each_key.values()) == by_symbol(expected_signals)


def test_brokers_that_stay_away_are_an_error(broker, topic):
    broker.send(topic, messages(1))
    live = read_kafka(broker.address, topic, timeout="5s")
    with Feed(write_kafka(broker.address, topic, timeout="5s")) as writer:
        try:
            with pytest.raises(ServiceError, match=f"for 5 s, cannot reach.*{broker.address}"):
                live.subscribe(broker.stop)
            writer.push([Tick("IBM", OPEN, 2.0)])
            with pytest.raises(ServiceError, match=r"cannot write.*timed out"):
                writer.save()
        finally:
            broker.start()
