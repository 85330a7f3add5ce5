"""What is promised for good. A name, parameter or flag may be added here, and never taken away.

`python -m tests.test_public_surface` adds what is new to the listing. A line that has grown is
added beside its earlier form.
"""

import argparse
import dataclasses
import importlib
import inspect
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from rxtrading.cli.main import COMMANDS
from rxtrading.core.columns import Columns
from rxtrading.io.market.fields import FIELDS
from tests.support import ROOT, environment

MODULES = ["rxtrading", "rxtrading.indicators", "rxtrading.patterns", "rxtrading.challenger"]
CONSTRUCTED = ["GicsMap", "LocalService", "Row"]  # by users, and not from a list of fields
LISTING = Path(__file__).with_name("public_surface.txt")


def public_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield module.__name__, name, getattr(module, name)


def parameters_of(function):
    signature = inspect.signature(function)
    bare = [part.replace(annotation=part.empty) for part in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def flags_of(command):
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"rxtrading.cli.commands.{command}").configure(parser)
    return sorted(flag for action in parser._actions for flag in action.option_strings)


def members_of(cls):
    """The methods and properties of ours that a class offers. Those of `Columns` are private."""
    for base in cls.__mro__:
        if base.__module__.startswith("rxtrading") and base is not Columns:
            for name, member in vars(base).items():
                if name.startswith("_"):
                    continue
                if isinstance(member, property):
                    yield name
                elif inspect.isfunction(member) or isinstance(member, classmethod):
                    yield name + re.sub(r"\(self(, )?", "(", parameters_of(getattr(cls, name)))


def fields_of(value):
    if dataclasses.is_dataclass(value):
        return tuple(field.name for field in dataclasses.fields(value))
    return getattr(value, "_fields", "")


def surface():
    for module, name, value in public_names():
        if inspect.isfunction(value) or name in CONSTRUCTED:
            yield f"{module}.{name}{parameters_of(value)}"
        else:
            yield f"{module}.{name}{fields_of(value)}"
        if inspect.isclass(value) and (module, name) != ("rxtrading", "Indicator"):
            yield from (f"{module}.{name}.{member}" for member in members_of(value))
    for command in COMMANDS:
        yield " ".join(["rxtrading", command, *flags_of(command)])


def name_in(line):
    return " ".join(line.split()[:2]) if line.startswith("rxtrading ") else line.partition("(")[0]


def keeps(promise, present):
    """Whether every call that the line `promise` allowed means the same under `present`."""
    if promise.startswith("rxtrading "):
        return set(promise.split()) <= set(present.split())
    if promise.startswith("rxtrading.Health('"):  # no tuple, so it may gain fields
        return present.startswith(promise[:-1])
    if promise == present or "(" not in promise or "('" in promise or "(" not in present:
        return promise == present
    then, now = (
        inspect.signature(eval(f"lambda {line.partition('(')[2][:-1]}: 0")).parameters
        for line in (promise, present)
    )
    by_place = [name for name, each in then.items() if each.kind < each.KEYWORD_ONLY]
    added = [each for name, each in now.items() if name not in then]
    return (
        list(now)[: len(by_place)] == by_place
        and all(now.get(name) == each for name, each in then.items())
        and all(each.default is not each.empty or "VAR" in each.kind.name for each in added)
    )


@pytest.mark.parametrize(
    ("present", "kept"),
    [
        ("f(a, b=1, c=2, *, d=3, e=4)", True),
        ("f(a, c=2, b=1, *, d=3)", False),
        ("f(a, b=2, *, d=3)", False),
        ("f(a, *, b=1, d=3)", False),
        ("f(a, b=1, *, d=3, e)", False),
        ("f(a, b=1)", False),
    ],
)
def test_a_promise_is_kept_only_by_optional_additions(present, kept):
    assert keeps("f(a, b=1, *, d=3)", present) == kept


def test_every_promise_is_kept():
    present = {name_in(line): line for line in surface()}
    promises = LISTING.read_text().splitlines()
    assert [line for line in promises if not keeps(line, present.get(name_in(line), ""))] == []


def test_nothing_is_public_by_accident():
    assert set(surface()) - set(LISTING.read_text().splitlines()) == set()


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


if __name__ == "__main__":
    lines = dict.fromkeys([*LISTING.read_text().splitlines(), *surface()])
    LISTING.write_text("".join(f"{line}\n" for line in lines))
