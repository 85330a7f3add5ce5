"""The names, keywords and flags that a release's user docs show are still there.

Each line of `documented.txt` is a name with its keywords, or a command with its flags.
"""

import inspect
import pkgutil

from tests.released import FOLDER
from tests.test_public_surface import flags_of

LINES = [line.split() for line in (FOLDER / "daeaf1d/documented.txt").read_text().splitlines()]


def test_every_documented_name_takes_its_documented_keywords():
    refused = []
    for name, *keywords in (line for line in LINES if line[0] != "rxtrading"):
        value = pkgutil.resolve_name(name)
        if keywords:
            try:
                inspect.signature(value).bind_partial(**dict.fromkeys(keywords))
            except TypeError as error:
                refused.append(f"{name}: {error}")
    assert refused == []


def test_every_documented_command_takes_its_documented_flags():
    commands = {line[1]: set(line[2:]) for line in LINES if line[0] == "rxtrading"}
    missing = {command: flags - set(flags_of(command)) for command, flags in commands.items()}
    assert missing == {command: set() for command in commands}
