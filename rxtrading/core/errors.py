"""The errors that a user can cause, and the checks of arguments that raise them.

A message says what was wrong, where, and what to do.
"""

import difflib
import importlib
import sys
from collections.abc import Collection
from numbers import Integral, Real
from types import ModuleType

_LARGEST = sys.float_info.max

# The extras of setup.cfg. A message lists their packages, since pip cannot find rxtrading by name.
EXTRAS = {
    "calendars": ["exchange_calendars>=4.5"],
    "chart": ["matplotlib>=3.9", "plotly>=6.0", "jinja2>=3.1"],
    "excel": ["openpyxl>=3.1"],
    "kafka": ["confluent-kafka>=2.6"],
    "metrics": ["prometheus-client>=0.20"],
    "spark": ["pyspark>=4.3,<4.4", "pandas>=2.2"],
    "web": ["fastapi>=0.115", "psutil>=5.9", "python-multipart>=0.0.18", "uvicorn>=0.30"],
}


class RxTradingError(Exception):
    """The base of every error that rxtrading raises on purpose."""


class ParameterError(RxTradingError, ValueError):
    """A wrong argument, refused when the pipeline is built."""


class InputError(RxTradingError):
    """Input that cannot be read, or is past a limit."""


class OutputError(RxTradingError):
    """Output that cannot be written."""


class ServiceError(RxTradingError):
    """A service or broker that cannot be reached, refuses us, or misbehaves."""


class StateError(RxTradingError):
    """State that cannot be saved, or saved state that does not fit this pipeline or input."""


class StepError(RxTradingError):
    """A user's step raised. The message has the symbol and time; `__cause__` is the original."""


def check_count(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> int:
    """Return `value` as an int, or raise an error that names it and its range."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        count = int(value)
        if count >= minimum and (maximum is None or count <= maximum):
            return count
    allowed = f"of at least {minimum:,}" if maximum is None else f"from {minimum:,} to {maximum:,}"
    raise ParameterError(f"{name} must be a whole number {allowed}, not {value!r}")


def check_number(
    name: str, value: float, least: float = -_LARGEST, most: float = _LARGEST
) -> float:
    """Return `value` as a finite float, or raise an error that names it and its range."""
    given: object = value
    if isinstance(given, Real) and not isinstance(given, bool) and least <= value <= most:
        return float(value)
    allowed = f" of at least {least:g}" if least > -_LARGEST else ""
    if most < _LARGEST:
        allowed = f" from {least:g} to {most:g}"
    raise ParameterError(f"{name} must be a finite number{allowed}, not {value!r}")


def check_positive(name: str, value: float) -> float:
    """Return `value` as a finite float above zero, or raise an error that names the parameter."""
    given: object = value
    if isinstance(given, Real) and not isinstance(given, bool) and 0 < value <= _LARGEST:
        return float(value)
    raise ParameterError(f"{name} must be a finite number above zero, not {value!r}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a `value` that is none of the `choices`."""
    if not isinstance(value, str) or value not in choices:
        *others, last = map(repr, choices)
        raise ParameterError(f"{name} must be {', '.join(others)} or {last}, not {value!r:.60}")


def unknown(what: str, name: str, known: Collection[str]) -> ParameterError:
    """Return the error for a misspelt name, which suggests the closest one that is known."""
    close = difflib.get_close_matches(str(name)[:100], known, n=1)
    guess = f"did you mean {close[0]}? Choose" if close else "choose"
    return ParameterError(
        f"there is no {what} {str(name)[:100]!r}: {guess} from {', '.join(known)}"
    )


def require_extra(module: str, extra: str | None = None) -> ModuleType:
    """Import an optional dependency, or say how to install it: as our `extra`, or by itself."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if extra is None:
            raise RxTradingError(f"this needs {module}: run pip install {module}") from error
        packages = " ".join(f'"{package}"' for package in EXTRAS[extra])
        raise RxTradingError(
            f"this needs the {extra} extra ({error.name} is not installed): "
            f'run pip install {packages}, or in a checkout pip install ".[{extra}]"'
        ) from error
