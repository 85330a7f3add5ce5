"""`serve`, `challenger` and `demo`, each in a process of its own."""

import csv
import io
import re
import signal
from contextlib import contextmanager
from datetime import datetime

import pandas as pd
import pytest

from rxtrading import synthetic_market
from rxtrading.challenger import LocalService
from tests.support import (
    SAMPLE,
    cli,
    doc_blocks,
    environment,
    real_data,
    started,
    us_trades,
)

pytestmark = pytest.mark.slow


@contextmanager
def serving(*args):
    with started("serve", "--port", "0", *args) as service:
        said = service.stderr.readline()
        if not said.startswith("listening on 127.0.0.1:"):
            service.kill()  # or its output never ends
            pytest.fail(said + service.stderr.read())
        yield service, ["challenger", "--address", said.split()[-1], "--timeout", "60s"]


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def signals(text):
    return [(row["symbol"], datetime.fromisoformat(row["time"]), row["side"]) for row in rows(text)]


def assert_fails(done, status, cause):
    assert done.returncode == status
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_the_real_trades_give_the_expected_signals_and_emas_over_the_wire():
    with serving(*us_trades()) as (_, challenger):
        call = [*challenger, "--token", "any", "--type", "evaluation"]
        found, emas = cli(*call), cli(*call, "--emit", "emas", "--prefetch")
    expected = real_data("us-trades", "expected-signals.csv").read_text()
    assert signals(found.stdout) == signals(expected)
    assert "2,793,812 events, 2,716 bars, 16 signals, 280 batches" in found.stderr
    final = rows(real_data("us-trades", "expected-emas.csv").read_text())
    final = {row["symbol"]: row for row in final}
    # Only the symbols that the last batch subscribes to are answered with their final EMAs.
    last_batch = [row for row in rows(emas.stdout) if row["time"] == "2013-10-11T19:59:56.827"]
    assert len(last_batch) > 1
    for row in last_batch:
        for name in ("ema_38", "ema_100"):
            assert float(row[name]) == pytest.approx(float(final[row["symbol"]][name]), rel=1e-7)

    trades = pd.concat(pd.read_csv(day, parse_dates=["time"]) for day in us_trades())
    latest = {row["symbol"]: row for row in rows(emas.stdout)}
    for symbol in final:
        so_far = trades[(trades.symbol == symbol) & (trades.time <= latest[symbol]["time"])]
        closes = so_far.groupby(so_far.time.dt.floor("5min")).price.last().iloc[:-1]
        for length in (38, 100):
            ema = pd.Series([0.0, *closes]).ewm(span=length, adjust=False).mean().iloc[-1]
            assert float(latest[symbol][f"ema_{length}"]) == pytest.approx(ema, rel=1e-7)


def test_the_literal_and_fused_clients_both_pass_the_check_and_a_signal_stops_the_service():
    query = ["--fast", "3", "--slow", "8", "--window", "1h", "--timezone", "Asia/Kolkata"]
    with serving(SAMPLE, "--check", "--token", "secret", *query) as (service, challenger):
        assert_fails(cli(*challenger, "--token", "guess"), 1, "the token is not valid")
        fused = cli(*challenger, *query, env=environment(RXTRADING_TOKEN="secret"))
        literal = cli(*challenger, *query, "--token", "secret", "--literal", "--name", "=slow")
        scores = rows("".join(service.stdout.readline() for _ in range(5)))
        service.send_signal(signal.SIGTERM)
        assert service.wait(60) == 128 + signal.SIGTERM
    assert fused.stdout == literal.stdout
    assert {row["side"] for row in rows(fused.stdout)} == {"buy", "sell"}
    assert [(row["name"], row["query"], row["missing"], row["wrong"]) for row in scores] == [
        (name, query, "0", "0") for name in ("rxtrading", "'=slow") for query in ("Q1", "Q2")
    ]


def test_wrong_results_fail_a_checking_service():
    with serving(SAMPLE, "--check", "--once") as (service, challenger):
        assert cli(*challenger, "--token", "any", "--fast", "5").returncode == 0
        assert service.wait(120) == 1
        assert "the check failed" in service.stderr.read()


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["challenger", "--token", "t"], 2, "--address"),
        (["challenger", "--address", "127.0.0.1:1"], 2, "RXTRADING_TOKEN"),
        (["serve", "absent.csv", "--port", "0"], 1, "absent.csv"),
        (["serve", SAMPLE, "--events", "5"], 2, "synthetic market"),
        (["serve", "-"], 2, "only once"),
        (["serve", "--batch-size", "0"], 2, "batch_size"),
        (["demo", "--speed", "0"], 2, "speed"),
    ],
)
def test_a_mistake_gets_one_message(args, status, cause, monkeypatch):
    monkeypatch.delenv("RXTRADING_TOKEN", raising=False)
    assert_fails(cli(*args), status, cause)


def test_in_a_pipe_the_demo_writes_real_signals_and_the_score():
    done = cli("demo")
    sides = [row["side"] for row in rows(done.stdout)]
    assert done.returncode == 0
    assert sides.count("sell") > 100
    assert "\x1b" not in done.stdout + done.stderr
    assert len(re.findall(r"Q[12]: 600 batches, .* p90 [\d.]+ ms", done.stderr)) == 2


def test_the_manuals_service_and_client_meet():
    serve, challenger, _ = (b.code for b in doc_blocks("docs/challenger.md") if b.tested_in)
    with serving(*serve.replace("--port 5023", "").split()[2:]) as (service, call):
        done = cli(*challenger.replace("127.0.0.1:5023", call[2]).split()[1:])
        assert service.wait(300) == done.returncode == 0
        assert [row["wrong"] for row in rows(service.stdout.read())] == ["0", "0"]


def test_it_ends_with_its_own_figures_and_says_that_they_are_not_the_score():
    with LocalService(synthetic_market(5000), token="t") as service:
        done = cli("challenger", "--address", service.address, "--token", "t")
    *_, figures, caveat = done.stderr.splitlines()
    found = re.fullmatch(r"client's own view: \S+ events/s, latency p50 (\S+) p90 .* ms", figures)
    assert float(found[1]) > 0
    assert caveat.startswith("The service's score differs")
