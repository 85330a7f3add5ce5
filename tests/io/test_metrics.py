import re
import socket
import statistics
import subprocess
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rxtrading import Health, Tick, from_iterable, monitor, serve_metrics
from tests.services import free_port
from tests.support import RXTRADING, SAMPLE, assert_refused, cli, environment, wait_until

pytestmark = pytest.mark.slow


def scrape(url):
    with urlopen(url, timeout=30) as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def with_metrics(*args, **options):
    command = [*RXTRADING, "run", *args, "--metrics-port=0", "--log-level=info"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    process = subprocess.Popen(command, env=environment(), text=True, **pipes, **options)
    return process, re.search(r"http://127\.0\.0\.1:\d+/metrics", process.stderr.readline())[0]


def scrape_until(url, name):
    return wait_until(lambda: (figures := scrape(url)).get((name,)) and figures)


def test_a_running_command_serves_its_figures():
    process, url = with_metrics("-", stdin=subprocess.PIPE)
    with process:
        rows = [
            f"A,2024-01-02T09:{at}:00,{price}" for at, price in [(10, 1), (15, 1), (11, 1), (16, 0)]
        ]
        print("symbol,time,price", *rows, sep="\n", file=process.stdin, flush=True)
        figures = scrape_until(url, "rxtrading_events_total")
    assert figures.pop(("rxtrading_batch_latency_seconds", "0.9")) > 0
    assert figures.items() >= {
        (("rxtrading_events_total",), 4),
        (("rxtrading_bars_total",), 1),
        (("rxtrading_signals_total",), 0),
        (("rxtrading_drops_total", "late"), 1),
        (("rxtrading_drops_total", "bad price"), 1),
    }
    with pytest.raises(OSError, match="refused"):
        scrape(url)


def test_the_latency_is_a_summary_of_all_batches_and_not_only_the_latest():
    def ticks():
        for second in range(1500):
            yield Tick("A", 10**18 + second * 10**9, 1.0)
            seconds.append(health.latencies[-1])
        with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30) as reply:
            families.extend(text_string_to_metric_families(reply.read().decode()))

    port, health, seconds, families = free_port(), Health(), [], []
    from_iterable(ticks()).pipe(serve_metrics(port), monitor(health)).subscribe()
    (latency,) = (each for each in families if any("quantile" in s.labels for s in each.samples))
    assert (latency.name, latency.type) == ("rxtrading_batch_latency_seconds", "summary")
    values = {s.labels.get("quantile", s.name.split("_")[-1]): s.value for s in latency.samples}
    assert (values["count"], values["sum"]) == (1500, pytest.approx(sum(seconds)))
    assert values["0.5"] == pytest.approx(statistics.median(seconds[-1000:]))


def test_the_age_of_the_checkpoint_is_served(tmp_path):
    cli("run", SAMPLE, "--checkpoint", tmp_path)
    (tmp_path / "more.csv").write_text(SAMPLE.read_text().replace("2026-03", "2026-04"))
    process, url = with_metrics(
        SAMPLE, tmp_path / "more.csv", "--checkpoint", tmp_path, "--speed=1"
    )
    with process:
        try:
            figures = scrape_until(url, "rxtrading_checkpoint_age_seconds")
        finally:
            process.terminate()
    assert 0 < figures["rxtrading_checkpoint_age_seconds",] < 300


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = cli("run", SAMPLE, "--metrics-port", port)
    assert_refused(done, 1, f"cannot serve metrics on 127.0.0.1:{port}")


def test_a_host_that_cannot_be_a_name_is_refused():
    assert_refused(cli("run", SAMPLE, "--metrics-port=0", "--metrics-host="), 2, "host is empty")
    done = cli("run", SAMPLE, "--metrics-port=0", "--metrics-host=127..1")
    assert_refused(done, 1, "cannot serve metrics on 127..1:0")
