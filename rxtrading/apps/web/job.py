"""The description of a run, which the service hands to a worker."""

import re
from functools import partial
from typing import Any, NamedTuple

from rxtrading.core.advice import reworded

# The library's arguments whose form fields have other names.
_RENAMED = {"width": "bar_width", "kind": "read_as", "columns": "column"}


class Upload(NamedTuple):
    path: str
    name: str
    """The file's name as it was uploaded."""


class Job(NamedTuple):
    kind: str
    folder: str
    uploads: dict[str, list[Upload]]
    """The uploads of each form field."""
    options: dict[str, Any]

    def paths(self, field: str) -> list[str]:
        return [path for path, _ in self.uploads.get(field, ())]

    def path(self, field: str) -> str | None:
        return next(iter(self.paths(field)), None)

    def given(self, *names: str) -> dict[str, Any]:
        """Return those of the named options that the request has set."""
        return {name: self.options[name] for name in names if self.options.get(name) is not None}

    def columns(self, option: str = "column") -> dict[str, str]:
        pairs = (column.partition("=") for column in self.options.get(option, ()))
        return {field.strip().replace("-", "_"): name.strip() for field, _, name in pairs}

    def reworded(self, message: str) -> str:
        """Reword a message of the library with the uploads' own names and the form's fields."""
        if message.startswith(tuple(self.paths("renames"))):  # which has no fields of its own
            message = re.sub(r"[^:]*\b(encoding|sheet)=", " save it as CSV in UTF-8", message)
        prefix = "map_" if message.startswith(tuple(self.paths("map"))) else ""
        message = reworded(message, partial(self._field_for, prefix))
        for uploads in self.uploads.values():
            for path, name in uploads:
                message = message.replace(path, name)
        return message

    def _field_for(self, prefix: str, name: str, value: Any) -> str | None:
        """Spell an argument as a form field. The page finds it by the backticks around it."""
        if name.endswith("_column"):
            name, value = "column", {name.removesuffix("_column"): value}
        elif name not in self.options or isinstance(value, dict):
            name = _RENAMED.get(name, name)
        if (name := prefix + name) not in self.options:
            return None
        if isinstance(value, dict):
            pairs = (f"{_text(field, 'FIELD')}={_text(it, 'NAME')}" for field, it in value.items())
            return " and ".join(f"`{name}={pair}`" for pair in pairs)
        return f"`{name}={_text(value)}`"


def _text(value: Any, placeholder: str = "") -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return placeholder if value is ... else str(value or "")
