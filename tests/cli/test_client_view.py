"""What `challenger` says of its own speed."""

import re

from rxtrading import synthetic_market
from rxtrading.challenger import LocalService
from tests.support import cli


def test_it_ends_with_its_own_figures_and_says_that_they_are_not_the_score():
    with LocalService(synthetic_market(5000), token="t") as service:
        done = cli("challenger", "--address", service.address, "--token", "t")
    *_, figures, caveat = done.stderr.splitlines()
    found = re.fullmatch(r"client's own view: \S+ events/s, latency p50 (\S+) p90 .* ms", figures)
    assert float(found[1]) > 0
    assert caveat.startswith("The service's score differs")
