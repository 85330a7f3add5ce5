"""Start one Apache Kafka broker on loopback, to try things on. Needs Java 17 and Maven.

The first start fetches Kafka with Maven into your cache folder. Ctrl-C stops the broker.
"""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KAFKA = "org.apache.kafka:kafka_2.13:4.4.0"
LOGGING = "org.slf4j:slf4j-api:2.0.17", "org.slf4j:slf4j-simple:2.0.17"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rxtrading"
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)
POM = (
    "<project><modelVersion>4.0.0</modelVersion><groupId>rxtrading</groupId>"
    "<artifactId>jars</artifactId><version>0</version><dependencies>{}</dependencies></project>"
)


def fetch(*artifacts: str) -> Path:
    """A folder with these artifacts and all they need. It gets its name once it is complete."""
    jars = CACHE / "-".join(artifacts[0].split(":")[1:])
    if not jars.is_dir():
        print(f"fetching {artifacts[0]} into {jars}", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            listed = "".join(DEPENDENCY.format(*artifact.split(":")) for artifact in artifacts)
            Path(folder, "pom.xml").write_text(POM.format(listed))
            maven = [shutil.which("mvn") or "mvn", "-B", "-q", COPY_JARS, "-DoutputDirectory=jars"]
            if subprocess.run(maven, cwd=folder, stdout=sys.stderr).returncode:
                sys.exit(f"Maven could not fetch {artifacts[0]}")
            if not jars.is_dir():
                Path(folder, "jars").rename(jars)
    return jars


def settings(port: int, data: Path, partitions: int) -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        controller = f"127.0.0.1:{probe.getsockname()[1]}"
    return [
        "process.roles=broker,controller",
        "node.id=1",
        f"listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.listener.names=CONTROLLER",
        f"controller.quorum.voters=1@{controller}",
        f"log.dirs={(data / 'log').as_posix()}",
        f"num.partitions={partitions}",
        "offsets.topic.replication.factor=1",
        "offsets.topic.num.partitions=1",
        "transaction.state.log.replication.factor=1",
        "transaction.state.log.min.isr=1",
        "transaction.state.log.num.partitions=1",
        "log.cleaner.dedupe.buffer.size=8000000",
    ]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def serve(port: int, data: Path, lines: list[str]) -> int:
    java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-cp", str(fetch(KAFKA, *LOGGING) / "*")]
    java.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=error")
    data.mkdir(parents=True, exist_ok=True)
    properties = data / "server.properties"
    properties.write_text("\n".join(lines))
    if not (data / "log" / "meta.properties").exists():
        new_cluster = ["format", "--cluster-id", "rxtrading-local-broker", "-c", str(properties)]
        subprocess.run(
            [*java, "kafka.tools.StorageTool", *new_cluster], stdout=subprocess.DEVNULL, check=True
        )
    with subprocess.Popen([*java, "kafka.Kafka", str(properties)]) as broker:
        for stop in signal.SIGINT, signal.SIGTERM:
            signal.signal(stop, lambda *_: broker.terminate())
        while broker.poll() is None and not is_listening(port):
            time.sleep(0.2)
        if broker.poll() is None:
            print(f"Kafka is listening on 127.0.0.1:{port}", flush=True)
    return broker.returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092, help="default: 9092")
    parser.add_argument("--partitions", type=int, default=4, help="of a new topic; default: 4")
    parser.add_argument("--data", type=Path, help="keep the topics in this folder after the end")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of the broker"
    )
    args = parser.parse_args()
    if not (shutil.which("java") and shutil.which("mvn")):
        sys.exit("this needs java (17 or later) and mvn on the PATH")
    if is_listening(args.port):
        sys.exit(f"port {args.port} is in use: choose another with --port")
    with tempfile.TemporaryDirectory(prefix="kafka-") as scratch:
        data = (args.data or Path(scratch)).resolve()
        status = serve(args.port, data, settings(args.port, data, args.partitions) + args.set)
    sys.exit(0 if status in (128 + signal.SIGINT, 128 + signal.SIGTERM) else status)


if __name__ == "__main__":
    main()
