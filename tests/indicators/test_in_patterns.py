"""Each built-in indicator works in a pattern file, on the command line and on the rule page."""

import io

import httpx
import pandas as pd
import pytest

from rxtrading.patterns.file import MAX_ENTRIES
from tests.apps.web.service import running
from tests.indicators.samples import BUILT_IN, OF_TWO_SERIES
from tests.support import SAMPLE, cli

INPUTS = {"mavp": ":periods=ht_dcperiod"} | dict.fromkeys(OF_TWO_SERIES, ":high=close,low=volume")
SPECS = [(name, name + INPUTS.get(name, "")) for name in BUILT_IN]
BATCHES = [SPECS[first : first + MAX_ENTRIES] for first in range(0, len(SPECS), MAX_ENTRIES)]


def matching_every_bar(specs):
    lines = [f'x_{name} = "{spec}"' for name, spec in specs]
    return "\n".join(["[indicators]", *lines, "[[step]]", 'when = "close > 0"'])


def assert_as_in_run(text, specs):
    flags = [f"--indicator=x_{name}={spec}" for name, spec in specs]
    expected = pd.read_csv(io.StringIO(cli("run", SAMPLE, "--emit", "bars", *flags).stdout))
    actual = pd.read_csv(io.StringIO(text)).filter(regex="^x_")
    assert len(actual) > 500
    pd.testing.assert_frame_equal(actual, expected.filter(regex="^x_"), check_exact=True)


@pytest.mark.parametrize(
    "specs", [SPECS[::20], *(pytest.param(each, marks=pytest.mark.slow) for each in BATCHES)]
)
def test_a_pattern_file_gives_the_values_that_run_gives(specs, tmp_path):
    (tmp_path / "all.toml").write_text(matching_every_bar(specs))
    done = cli("pattern", tmp_path / "all.toml", SAMPLE)
    assert done.returncode == 0, done.stderr
    assert_as_in_run(done.stdout, specs)


@pytest.mark.slow
def test_the_rule_page_gives_the_values_that_run_gives(tmp_path):
    with running(tmp_path) as service:
        for specs in BATCHES:
            answer = httpx.post(
                f"{service.url}/api/pattern",
                files={"file": ("ticks.csv", SAMPLE.read_bytes())},
                data={"pattern": matching_every_bar(specs), "format": "csv"},
                timeout=120,
                trust_env=False,
            )
            assert answer.status_code == 200, answer.text
            assert_as_in_run(answer.text, specs)
