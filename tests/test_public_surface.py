"""Every public name and flag is in the docs, and to import the package costs little."""

import argparse
import importlib
import re
import subprocess
import sys
import typing

import pytest

from rxtrading.cli.main import COMMANDS
from rxtrading.io.market.formats.fields import FIELDS
from tests.support import ROOT, environment

MODULES = ["rxtrading", "rxtrading.indicators", "rxtrading.patterns", "rxtrading.challenger"]


def public_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield module.__name__, name, getattr(module, name)


def flags_of(command):
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"rxtrading.cli.commands.{command}").configure(parser)
    return sorted(flag for action in parser._actions for flag in action.option_strings)


def test_every_public_name_is_in_the_reference_and_has_a_docstring():
    reference = (ROOT / "docs/reference.md").read_text()
    built_ins = (ROOT / "docs/catalog.md").read_text()
    for module, name, value in public_names():
        pages = reference + built_ins * (module == "rxtrading.indicators")
        assert re.search(rf"`{name}[`(]", pages), name
        assert value.__doc__ or typing.get_origin(value), name  # a type alias can have none


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_in_the_docs(command):
    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    options = docs.partition("Each keyword is a flag too")[2].partition("\n## ")[0]
    keywords = [*re.findall(r"`(\w+)`", options), *(f"{field}_column" for field in FIELDS)]
    flags = set(flags_of(command)) - {f"--{keyword.replace('_', '-')}" for keyword in keywords}
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", docs)] == []


def test_importing_and_asking_for_help_load_nothing_heavy():
    script = """
import contextlib, sys
from rxtrading.cli.main import COMMANDS, main
for command in COMMANDS:
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(sys.stderr):
        main([command, "--help"])
print(*sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment(), capture_output=True, text=True
    )
    loaded = set(done.stdout.split())
    assert "rxtrading.cli.commands.web" in loaded, done.stderr
    assert not loaded & {"numba", "grpc", "pandas", "pyspark", "fastapi", "matplotlib"}
