import csv
import gc
import importlib.util
import shutil
import uuid
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from rxtrading.engine import tiering
from tests.services import Broker
from tests.support import ROOT, cli, need, real_data, us_trades

HEAVY = {"spark", "kafka", "browser", "libreoffice", "slow"}
MARKS = {"broker": "kafka", "with_spark": "spark", "browser": "browser"}  # by fixture
SERVICES = ("spark", "broker")  # fixtures that are slow to start, and serve several files
BROWSERS = ("chromium", "chromium-browser", "google-chrome")

# A dependency that is too old fails on the code that a test reaches, whatever the test's values.
# So the oldest versions get a sample of each quick test's cases, and all tests of the edge to RxPY.
CASES_PER_OLDEST = 10
EDGE_TO_RXPY = ROOT / "tests" / "core" / "streams"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector off the tests and their imports, which live until the end.

    Otherwise each full collection takes almost half a second.
    """
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    cases_seen = Counter()
    for item in items:
        fixtures = getattr(item, "fixturenames", ())
        for fixture, mark in MARKS.items():
            if fixture in fixtures:
                item.add_marker(mark)
        if HEAVY.isdisjoint(mark.name for mark in item.iter_markers()):
            item.add_marker("quick")
            function = item.nodeid.partition("[")[0]
            if cases_seen[function] % CASES_PER_OLDEST == 0:
                item.add_marker("oldest")
            cases_seen[function] += 1
        if item.path.is_relative_to(EDGE_TO_RXPY):
            item.add_marker("oldest")
        # With `--dist loadgroup`, one worker runs a whole group and starts its fixtures once.
        group = next((name for name in SERVICES if name in fixtures), item.path.stem)
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def no_earlier_runs():
    """Or the time of earlier tests would count towards compiling this one's indicators."""
    tiering._record_of.cache_clear()


@pytest.fixture(scope="session", autouse=True)
def short_lived_java():
    """Make Java start quickly, since these JVMs end before it has warmed up."""
    options = [
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:-BytecodeVerificationRemote",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", " ".join(options), prepend=" ")
        yield


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    need(shutil.which("java") and shutil.which("mvn"), "Java and Maven")
    with Broker(tmp_path_factory.mktemp("broker")) as started:
        yield started


@pytest.fixture(scope="session")
def with_spark(tmp_path_factory):
    """Give Spark a home without `pyspark.zip`, which each Python worker would compile afresh.

    The workers then import the installed pyspark, whose bytecode is cached.
    """
    pyspark = importlib.util.find_spec("pyspark")
    need(shutil.which("java") and pyspark, "Java and the spark extra")
    home = tmp_path_factory.mktemp("spark-home")
    for name in "bin", "jars":
        (home / name).symlink_to(Path(pyspark.origin).with_name(name))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(home))
        yield


@pytest.fixture(scope="module")  # Playwright's event loop must not outlast the tests that use it
def browser():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    need(path, "Chromium or Chrome on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def topic():
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def us_topic(broker):
    """A topic of four partitions that holds the five real days."""
    done = cli("publish", *us_trades(), "--kafka", broker.address, "--to-topic", "us-trades")
    assert "2,793,812 events" in done.stderr
    return "us-trades"


@pytest.fixture(scope="session")
def thinned_trades(tmp_path_factory):
    """The five real days, with each symbol's first and last trade of every minute.

    They give the same closes and signals as all the trades, at the same times.
    """
    folder = tmp_path_factory.mktemp("thinned")
    for path in us_trades():
        day = pd.read_csv(path, dtype=str)
        minutes = day.groupby([day.symbol, day.time.str[:16]])
        kept = minutes.head(1).index.union(minutes.tail(1).index)
        day.loc[kept].to_csv(folder / f"{path.name.partition('.')[0]}.csv", index=False)
    return sorted(folder.iterdir())


@pytest.fixture(scope="session")
def expected_signals():
    with real_data("us-trades", "expected-signals.csv").open() as file:
        return list(csv.DictReader(file))
