"""Reading a pattern file from disk."""

from rxtrading.core.errors import InputError
from rxtrading.patterns.file import MAX_FILE_CHARACTERS


def read_pattern_text(path: str) -> str:
    """Return the file's text, or just enough of it for `pattern_query` to refuse as too long."""
    try:
        with open(path, encoding="utf-8") as file:
            return file.read(MAX_FILE_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as a TOML file must be") from None
