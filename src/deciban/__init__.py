"""Naive Bayes for tables, text and mail: fast, calibrated and exactly explained."""

from importlib import import_module
from typing import Any

import lazy_loader

# The names in __init__.pyi load on first use, so that a command pays only for what it runs.
_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in ("dask", "naive_bayes", "serving", "spark"):  # Some need extras: not in __all__.
        return import_module(f"deciban.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("deciban")
    return _public(name)
