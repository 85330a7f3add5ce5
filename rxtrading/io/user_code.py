"""Loading a user's `FILE.py:NAME` or `module:NAME`, with errors that name the line at fault."""

import importlib
import linecache
import os
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import reactivex

from rxtrading.core.errors import InputError, ParameterError, RxTradingError, StepError
from rxtrading.core.streams.scope import log

_MODULE = "__user__"  # not the file's name, which may be that of a module in use, such as signal


class UserCode(NamedTuple):
    """A value that was loaded from the user's code."""

    value: Any
    modules: list[ModuleType]
    """The named module, and those that it imports from beside it."""

    @property
    def files(self) -> list[str]:
        return [module.__file__ for module in self.modules if module.__file__]


@contextmanager
def user_code(spec: str, flag: str) -> Iterator[UserCode]:
    """Load what `spec` names. An error from the user's code within the block names its line.

    Args:
        flag: The option that gave `spec`, for messages.
    """
    where, _, name = spec.rpartition(":")
    is_file = where.endswith(".py")
    if not (name.isidentifier() and (is_file or all(map(str.isidentifier, where.split("."))))):
        raise ParameterError(f"{flag} must be FILE.py:NAME or module:NAME, not {spec!r}")
    path = Path(os.path.abspath(where))
    with ExitStack() as undo:
        # Last, so that no file of the user's can stand in for a library.
        sys.path.append(str(path.parent))
        undo.callback(sys.path.remove, str(path.parent))
        before = set(sys.modules)
        try:
            module = _run_file(path) if is_file else importlib.import_module(where)
        except Exception as error:
            raise _load_error(error, where) from error
        finally:
            loaded = [n for n in sys.modules.keys() - before if _is_beside(n, path.parent)]
            for each in loaded:
                undo.callback(sys.modules.pop, each, None)
        if not hasattr(module, name):
            others = ", ".join(_own_names(module)) or "nothing"
            raise ParameterError(f"{where} has no {name!r}: it defines {others:.200}")
        code = UserCode(getattr(module, name), [*{module, *(sys.modules[n] for n in loaded)}])
        try:
            with blaming(code.files):
                yield code
        except (RxTradingError, BrokenPipeError):
            raise
        except Exception as error:  # from a stock operator, such as `pluck` of a wrong name
            log.debug("%s", traceback.format_exc())
            raise StepError(
                f"{spec} failed: {type(error).__name__}: {error} (log_level='debug' shows more)"
            ) from error


@contextmanager
def blaming(files: Collection[str]) -> Iterator[None]:
    """Turn an error that came through one of `files` into one of ours that names the line."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        if not (frames := [frame for frame in _frames(error) if frame.filename in files]):
            raise
        raise _with_location(frames, error, StepError) from error


def _run_file(path: Path) -> ModuleType:
    source = path.read_bytes()
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = str(path)
    linecache.checkcache(str(path))
    # Not imported: cached bytecode misses an edit of the same length within one second.
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _is_beside(module: str, folder: Path) -> bool:
    package = module.partition(".")[0]
    file = Path(getattr(sys.modules[module], "__file__", None) or "")
    is_there = file == folder / f"{package}.py" or file.is_relative_to(folder / package)
    return module == _MODULE or (is_there and package != "rxtrading")


def _own_names(module: ModuleType) -> list[str]:
    import rxtrading.indicators

    ours = {*dir(rxtrading), *dir(rxtrading.indicators), *dir(reactivex)}
    return [
        name
        for name, value in vars(module).items()
        if not (name.startswith("_") or name in ours or isinstance(value, ModuleType))
    ]


def _load_error(error: Exception, where: str) -> RxTradingError:
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        place = traceback.FrameSummary(error.filename, error.lineno, "<module>")
        return _with_location([place], SyntaxError(error.msg), InputError)
    frames = _frames(error)
    if first := next((frame for frame in frames if frame.name == "<module>"), None):
        folder = os.path.dirname(first.filename)
        return _with_location(
            [f for f in frames if os.path.dirname(f.filename) == folder], error, InputError
        )
    cause = error.strerror if isinstance(error, OSError) else error
    return InputError(f"cannot load {where}: {cause}")


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the traceback, outermost first, with that of any cause which our error wraps."""
    frames = list(traceback.extract_tb(error.__traceback__))
    if isinstance(error, RxTradingError) and error.__cause__:
        frames += _frames(error.__cause__)
    return frames


def _with_location(
    frames: list[traceback.FrameSummary], error: Exception, kind: type[RxTradingError]
) -> RxTradingError:
    """Return `error` with the user's innermost line, and the lines that called it."""
    *callers, last = frames
    cause = str(error)
    if isinstance(error, RxTradingError):
        kind = type(error)
    else:
        cause = f"{type(error).__name__}: {cause}".removesuffix(": ")
    quoted = f", `{last.line:.120}`" if last.line else ""
    trail = "".join(f"; called from {_location(frame)}" for frame in callers[:-4:-1])
    return kind(f"{_location(last)}{quoted}: {cause}{trail}")


def _location(frame: traceback.FrameSummary) -> str:
    return f"{frame.filename.removeprefix(os.getcwd() + os.sep)}, line {frame.lineno}"
