"""A real Kafka broker and a real Spark cluster on loopback, for the tests and the benchmark."""

import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from functools import partial

from rxtrading.spark.session import start_session
from tests import support
from tests.support import ROOT, doc_blocks
from tests.test_docs import assert_shown, run

CLUSTER = "local-cluster[2,1,1500]"  # two executor processes of one core each

PASSWORD = "only=for-tests"

wait_until = partial(support.wait_until, seconds=300, pause=0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def self_signed(folder):
    """The files of a new certificate for 127.0.0.1, and of its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    command = [*request.split(), *names, "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class Broker:
    """examples/kafka_broker.py, which can be stopped and started again on the same data.

    Beside `address` it listens on `tls_address`, for clients that show `certificate`, and on
    `sasl_address`, for those that log in over TLS.
    """

    def __init__(self, folder, joins=None):
        self._folder, self._port = folder, free_port()
        self.address = f"127.0.0.1:{self._port}"
        if joins:
            self._settings = {
                "process.roles": "broker",
                "node.id": 2,
                "listeners": f"PLAINTEXT://{self.address}",
                "controller.quorum.voters": joins._settings["controller.quorum.voters"],
            }
        else:
            self._settings = self._first_of_its_cluster()

    def _first_of_its_cluster(self):
        self.tls_address, self.sasl_address, controller = (
            f"127.0.0.1:{free_port()}" for _ in range(3)
        )
        self.certificate, self.key = self_signed(self._folder)
        store = self._folder / "store.pem"
        store.write_text(self.key.read_text() + self.certificate.read_text())
        login = "org.apache.kafka.common.security.{}LoginModule required{};".format
        listeners = {
            "PLAINTEXT": self.address,
            "SSL": self.tls_address,
            "SASL_SSL": self.sasl_address,
            "CONTROLLER": controller,
        }
        return {
            "listeners": ",".join(f"{name}://{address}" for name, address in listeners.items()),
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"
            ),
            "controller.quorum.voters": f"1@{controller}",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": store,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login(
                "plain.Plain", f' user_ticks="{PASSWORD}"'
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login("scram.Scram", ""),
        }

    def start(self):
        script = ROOT / "examples" / "kafka_broker.py"
        command = [sys.executable, script, "--port", str(self._port), "--data", self._folder]
        command += [f"--set={name}={value}" for name, value in self._settings.items()]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.address in self._process.stdout.readline(), "the broker did not start"
        wait_until(self._serves)
        return self

    def _serves(self):
        """It listens a while before its cluster counts on it."""
        port_of_each = (
            each.port for each in self.admin().list_topics(timeout=120).brokers.values()
        )
        return self._port in port_of_each

    def stop(self, *_):
        self._process.terminate()
        self._process.communicate(timeout=120)

    __enter__, __exit__ = start, stop

    def send(self, topic, values, **place):
        from confluent_kafka import Producer

        producer = Producer({"bootstrap.servers": self.address, "enable.idempotence": True})
        for value in values:
            producer.produce(topic, value, **place)
        assert producer.flush(120) == 0

    def send_in_transactions(self, topic, *transactions):
        """Each is its messages, and whether it is committed."""
        from confluent_kafka import Producer

        producer = Producer({"bootstrap.servers": self.address, "transactional.id": topic})
        producer.init_transactions(120)
        producer.list_topics(topic, 120)  # which creates it
        end = wait_until(lambda: self._end_of(topic))[0]
        for values, committed in transactions:
            producer.begin_transaction()
            for value in values:
                producer.produce(topic, value, partition=0)
            producer.flush()
            (producer.commit_transaction if committed else producer.abort_transaction)(120)
        # The markers are written a moment later.
        end += sum(len(values) + 1 for values, _ in transactions)
        wait_until(lambda: self._end_of(topic) == [end])

    def _end_of(self, topic):
        """Of partition 0, in a list that is empty until the partition is served."""
        from confluent_kafka import TopicPartition
        from confluent_kafka.admin import OffsetSpec

        place = TopicPartition(topic, 0)
        (asked,) = self.admin().list_offsets({place: OffsetSpec.latest()}).values()
        return [] if asked.exception() else [asked.result().offset]

    def delete(self, topic):
        self.admin().delete_topics([topic])[topic].result()
        wait_until(lambda: topic not in self.admin().list_topics(timeout=60).topics)

    def messages(self, topic):
        """All that a topic holds, read with the plain client."""
        from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

        settings = {"group.id": "test", "enable.partition.eof": True, "enable.auto.commit": False}
        with closing(Consumer({"bootstrap.servers": self.address, **settings})) as consumer:
            unread = set(consumer.list_topics(topic, 120).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
            found = []
            while unread:
                message = consumer.poll(120)
                if message.error():
                    unread.discard(message.partition())
                else:
                    found.append(message)
        return found

    def admin(self):
        from confluent_kafka.admin import AdminClient

        self._admin = AdminClient({"bootstrap.servers": self.address})  # must outlive its futures
        return self._admin


@contextmanager
def spark_session(master):
    """A session as `run --spark` starts it. Its Java process ends with it."""
    from pyspark import SparkContext

    session = start_session(master)
    session.conf.set("spark.sql.session.timeZone", "UTC")
    gateway = SparkContext._gateway
    try:
        yield session
    finally:
        session.stop()
        gateway.shutdown()
        gateway.proc.communicate(timeout=120)  # it exits when its input is closed
        SparkContext._gateway = SparkContext._jvm = None


def run_examples_of(page, folder, broker):
    """Run the page's blocks that tests/test_docs.py leaves to us, and check what they print."""
    blocks = doc_blocks(page)
    (folder / "examples").symlink_to(ROOT / "examples")
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        if block.tested_in and "kafka_broker.py" not in block.code:  # `broker` is that script
            code = block.code.replace("127.0.0.1:9092", broker.address)
            runner = ["bash", "-e"] if block.language == "sh" else [sys.executable]
            done = run([*runner, "-c", code], folder)
            if following and following.language == "text":
                assert_shown(following.code, done.stdout + done.stderr)


def by_symbol(rows):
    """Partitions keep no order among themselves, so compare each symbol's rows in their order."""
    return sorted(rows, key=lambda row: row["symbol"])
