"""The compiling of LLVM text to machine code, and the cache of that code on disk."""

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from rxtrading.core.system.atomic import write_atomically
from rxtrading.core.system.forks import hold_across_forks
from rxtrading.core.system.ownership import is_private, warn_of_shared_cache

Kernel = Callable[[Any], int]

_MOST_FILES = 4000
_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)

_loaded: dict[str, Kernel] = {}
_lock = hold_across_forks(threading.RLock())


@lru_cache(maxsize=256)
def name_of(text: str) -> str:
    return f"loop_{hashlib.sha256(text.encode()).hexdigest()[:32]}"


def cached(text: str) -> Kernel | None:
    """Return the loop if it is already loaded or on disk, or else `None`."""
    name = name_of(text)
    with _lock:
        if name not in _loaded:
            with suppress(OSError, RuntimeError):  # the latter if there is no home folder
                if is_private(_folder(), [name]):
                    saved = (_folder() / name).read_bytes()
                    if saved[:32] == _checksum(name, saved[32:]):
                        _load(name, saved[32:])
        return _loaded.get(name)


def is_started() -> bool:
    return bool(_llvm.cache_info().currsize)


def lane_count() -> int:
    """Return how many floats this processor's vectors hold, or 1 if too few to gain."""
    features = _processor()[1].split(",")
    return 8 if "+avx512dq" in features else 4 if "+avx2" in features else 1


def compiled(text: str) -> Kernel:
    """Return the loop, and compile it first unless it is in the cache."""
    name = name_of(text)
    cached(text)
    with _lock:
        if name not in _loaded:
            code = _compile(text.replace("@LOOP", f"@{name}"))
            _load(name, code)
            with suppress(OSError, RuntimeError):
                _save(name, code)
        return _loaded[name]


def _folder() -> Path:
    given = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(given or Path.home() / ".cache") / "rxtrading"


def _checksum(name: str, code: bytes) -> bytes:
    """Return a checksum that holds only for undamaged code, made for this processor and LLVM."""
    llvm = _llvm()
    made_for = (name, llvm.llvm_version_info, llvm.get_process_triple(), *_processor())
    return hashlib.sha256(repr(made_for).encode() + code).digest()


def _save(name: str, code: bytes) -> None:
    folder = _folder()
    for each in (folder.parent, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not is_private(folder):
        return warn_of_shared_cache(folder)
    if len(names := os.listdir(folder)) >= _MOST_FILES:
        files = [folder / each for each in names if each.startswith("loop_")]
        for file in sorted(files, key=os.path.getmtime)[: _MOST_FILES // 2]:
            file.unlink()
    write_atomically(folder / name, _checksum(name, code) + code)
    (folder / name).chmod(0o600)


@cache
def _llvm() -> Any:
    from llvmlite import binding

    if binding.llvm_version_info < (20,):
        binding.initialize()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@cache
def _processor() -> tuple[str, str]:
    llvm = _llvm()
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list the features on every system
        return llvm.get_host_cpu_name(), ""


def _new_target() -> Any:
    target = _llvm().Target.from_triple(_llvm().get_process_triple())
    reloc = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(*_processor(), opt=2, reloc=reloc, jit=True)


_target = cache(_new_target)


@cache
def _engine() -> Any:
    return _llvm().create_mcjit_compiler(_llvm().parse_assembly(""), _new_target())


def _compile(text: str) -> bytes:
    llvm, target = _llvm(), _target()
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(target.target_data)
        module.verify()
        if hasattr(llvm, "PassManagerBuilder"):
            builder, passes = llvm.PassManagerBuilder(), llvm.ModulePassManager()
            builder.opt_level, builder.disable_unroll_loops = 2, True
            builder.populate(passes)
            passes.run(module)
        else:
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            options.loop_unrolling = options.loop_vectorization = False
            options.slp_vectorization = options.loop_interleaving = False
            builder = llvm.create_pass_builder(target, options)
            builder.getModulePassManager().run(module, builder)
        return bytes(target.emit_object(module))


def _load(name: str, code: bytes) -> None:
    engine = _engine()
    engine.add_object_file(_llvm().ObjectFileRef.from_data(code))
    engine.finalize_object()
    _loaded[name] = _CALL(engine.get_function_address(name))
