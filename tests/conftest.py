import csv
import importlib.util
import shutil
import uuid

import pytest

from rxtrading.operators.bars import open_bars
from tests.services import Broker
from tests.support import cli, need, real_data, us_trades

HEAVY = {"spark", "kafka", "browser", "slow"}
MARKS = {"broker": "kafka", "with_spark": "spark", "browser": "browser"}  # by fixture
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture, mark in MARKS.items():
            if fixture in getattr(item, "fixturenames", ()):
                item.add_marker(mark)
        if HEAVY.isdisjoint(mark.name for mark in item.iter_markers()):
            item.add_marker("quick")


@pytest.fixture(scope="session", autouse=True)
def short_lived_java():
    """These JVMs end before their optimising compiler has paid for itself."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1", prepend=" ")
        yield


@pytest.fixture(scope="session", autouse=True)
def compiled_bars():
    """Or which tests run the kernel in Python would depend on their order."""
    open_bars.rows_left_for_python = -1


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    need(shutil.which("java") and shutil.which("mvn"), "Java and Maven")
    with Broker(tmp_path_factory.mktemp("broker")) as started:
        yield started


@pytest.fixture(scope="session")
def with_spark():
    need(shutil.which("java") and importlib.util.find_spec("pyspark"), "Java and the spark extra")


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
def expected_signals():
    with real_data("us-trades", "expected-signals.csv").open() as file:
        return list(csv.DictReader(file))
