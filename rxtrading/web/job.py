"""What the service hands to a worker."""

from typing import Any, NamedTuple


class Upload(NamedTuple):
    path: str
    name: str
    """What the user knows it by."""


class Job(NamedTuple):
    kind: str
    folder: str
    uploads: dict[str, list[Upload]]
    """By form field."""
    options: dict[str, Any]

    def paths(self, field: str) -> list[str]:
        return [path for path, _ in self.uploads.get(field, ())]

    def path(self, field: str) -> str | None:
        return next(iter(self.paths(field)), None)

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these options that the request has."""
        return {name: self.options[name] for name in names if self.options.get(name) is not None}

    def columns(self, option: str = "column") -> dict[str, str]:
        pairs = (column.partition("=") for column in self.options.get(option, ()))
        return {field.strip().replace("-", "_"): name.strip() for field, _, name in pairs}

    def for_the_user(self, message: str) -> str:
        for uploads in self.uploads.values():
            for path, name in uploads:
                message = message.replace(path, name)
        return message
