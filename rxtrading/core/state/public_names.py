"""What is ours and what is public. Saved state may rest on public names, and on no others."""

import importlib
import sys

_PUBLIC_MODULES = (
    "rxtrading",
    "rxtrading.indicators",
    "rxtrading.patterns",
    "rxtrading.challenger",
)


def is_ours(definition: object) -> bool:
    """Return whether a class or function is defined in this package."""
    return is_our_module(getattr(definition, "__module__", None) or "")


def is_our_module(name: str) -> bool:
    return name.partition(".")[0] == "rxtrading"


def is_public(definition: object) -> bool:
    """Return whether a class or function of ours has a name that users import."""
    name = getattr(definition, "__qualname__", None)
    return any(name in getattr(sys.modules.get(each), "__all__", ()) for each in _PUBLIC_MODULES)


def load_public_classes() -> None:
    """Import the module of every public class. Most are otherwise imported when first used."""
    for module in map(importlib.import_module, _PUBLIC_MODULES):
        for name in module.__all__:
            if name[0].isupper():
                getattr(module, name)
