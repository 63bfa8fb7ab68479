"""Naive Bayes for tables, text and mail: fast, calibrated and exactly explained."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deciban.errors import DecibanError, DecibanWarning

if TYPE_CHECKING:
    from deciban.evaluation.procedure import evaluate
    from deciban.evaluation.results import Evaluation
    from deciban.families.options import Binned, Text
    from deciban.io.dispatch import labelled, read, scan
    from deciban.io.source import Source
    from deciban.model.files import load, updating
    from deciban.model.learning import Learned
    from deciban.model.merging import merge
    from deciban.model.model import Model
    from deciban.training.train import train

__all__ = [
    "Binned",
    "DecibanError",
    "DecibanWarning",
    "Evaluation",
    "Learned",
    "Model",
    "Source",
    "Text",
    "evaluate",
    "labelled",
    "load",
    "merge",
    "read",
    "scan",
    "train",
    "updating",
]

# Names load on first use, so that a command pays only for what it runs.
_HOMES = {
    "evaluation.procedure": ("evaluate",),
    "evaluation.results": ("Evaluation",),
    "model.learning": ("Learned",),
    "io.source": ("Source",),
    "families.options": ("Binned", "Text"),
    "model.merging": ("merge",),
    "model.files": ("load", "updating"),
    "model.model": ("Model",),
    "io.dispatch": ("labelled", "read", "scan"),
    "training.train": ("train",),
}


def __getattr__(name: str) -> Any:
    if name in ("dask", "naive_bayes", "serving", "spark"):
        return import_module(f"deciban.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("deciban")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"deciban.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'deciban' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
