"""The tutorial's indicators are right, and the reference table is that of the built-ins."""

import pytest

from rxtrading import indicators
from rxtrading.indicators.catalog import GROUPS, entries
from tests.indicators.samples import (
    BUILT_IN,
    SYMBOLS,
    assert_agree,
    make,
    real_bars,
    scaled,
    table,
    talib_table,
    wandering_bars,
)
from tests.support import ROOT, doc_blocks

PAGE = ROOT / "docs/catalog.md"
MARK = "<!-- Made from the catalog by: python -m tests.indicators.test_indicator_pages -->\n"


@pytest.mark.parametrize("source", ["synthetic", "real"])
@pytest.mark.parametrize(
    ("name", "in_talib"), [("money_flow", "cmf"), ("mcginley", "mcgd"), ("heikin_ashi", "ha")]
)
def test_a_tutorial_indicator_takes_five_lines_at_most_and_agrees_with_talib(
    name, in_talib, source
):
    (code,) = (
        block.code for block in doc_blocks("docs/tutorial.md") if f"def {name}" in block.code
    )
    assert len(list(filter(None, code.splitlines()))) <= 5
    imported = {*dir(indicators)} - {*BUILT_IN} | {"sma"}
    namespace = {each: getattr(indicators, each) for each in imported}
    exec(code, namespace)
    for symbol in SYMBOLS:
        bars = real_bars(symbol, "5min") if source == "real" else wandering_bars(200, symbol)
        assert_agree(table(namespace[name](), bars), talib_table(in_talib, bars))


def reference_tables():
    """What follows the mark in the page. `python -m` with this module's name writes it there."""
    bars, lines, listed = scaled(wandering_bars(110), 1 / 128), [], entries()
    for group in GROUPS:
        lines += ["", f"### {group.capitalize()}", ""]
        lines += [
            "| Indicator | What it is | Inputs | Outputs | Warm-up |",
            "|---|---|---|---|---|",
        ]
        for entry in (each for each in listed if each.group == group):
            parameters = entry.parameters.replace(" ", ", ").replace("=mean", '="mean"')
            names = [each.replace(" ", ", ") for each in (entry.inputs, entry.outputs)]
            warm_up = make(entry.name).over(bars).count(None)
            cells = [f"`{entry.name}({parameters})`", entry.description, *names, str(warm_up)]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, ""])


def test_the_reference_tables_have_each_built_in_as_it_is():
    assert PAGE.read_text().partition(MARK)[2] == reference_tables()


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + reference_tables())
