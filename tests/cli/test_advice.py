"""The library names its arguments, and the command line turns them into flags."""

import ast
import re

import pytest

from tests.support import ROOT, SAMPLE, cli

SAYING = """
from rxtrading import InputError

def query(ticks):
    raise InputError({!r})
"""


def messages_of(path):
    """The text in a module, but for its docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = (node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    return [node.value for node in texts if isinstance(node.value, str)]


def test_no_message_of_the_library_names_a_flag():
    package = ROOT / "rxtrading"
    named = [
        (str(path.relative_to(package)), text)
        for path in set(package.rglob("*.py")) - set(package.glob("cli/**/*.py"))
        for text in messages_of(path)
        if re.search(r"(?:^|[\s(])--(?:[a-z][a-z-]*(?![\w:-])|$)", text)
    ]
    assert named == []


def said(message, tmp_path):
    (tmp_path / "mine.py").write_text(SAYING.format(message))
    return cli("run", SAMPLE, "--query", tmp_path / "mine.py:query").stderr


@pytest.mark.parametrize(
    ("argument", "flag"),
    [
        ("give merge=True.", "give --merge."),
        ("adjusted=True or adjusted=False", "--adjusted or --no-adjusted"),
        ("say adjusted=", "say --adjusted or --no-adjusted"),
        ('(see label="end")', "(see --label end)"),
        ("the bar's width=, or its timezone='Asia/Tokyo'", "--bar-width, or its --timezone Asia/"),
        ("price_column='Last price'", "--price-column 'Last price'"),
        ("columns=['time', 'price', '', 'volume']", "--columns time,price,,volume"),
        ("kind='ticks'", "--read-as ticks"),
    ],
)
def test_an_argument_is_named_by_its_flag(argument, flag, tmp_path):
    assert flag in said(argument, tmp_path)


@pytest.mark.parametrize(
    "message",
    [
        "the cell 'a merge=True b' is no number",
        'the column "it\'s timezone= here" is unused',
        "cannot read label=end/part-0.parquet",
        "it has read_ticks(merge=True, timezone='UTC')",
        "no flag stands for max_lag=",
        "your own bars need watermark=",
    ],
)
def test_users_text_and_what_the_call_has_no_flag_for_stay_as_they_are(message, tmp_path):
    assert message in said(message, tmp_path)
