"""Finding and running the examples in the docstrings of the public names."""

import doctest
import inspect
import shutil
from importlib import import_module
from pathlib import Path

import deciban

DAY = {"outlook": "sunny", "temperature": "cool", "humidity": "high", "wind": "strong"}


def public(module):
    """Each public name of a module, and each public member that its classes define here."""
    for name in import_module(module).__all__:
        yield name, (value := getattr(import_module(module), name))
        for key, member in inspect.getmembers(value) if inspect.isclass(value) else ():
            home = getattr(getattr(member, "fget", member), "__module__", None) or ""
            is_inner = value is deciban.Source and key != "names"
            if home.startswith("deciban") and not key.startswith("_") and not is_inner:
                yield f"{name}.{key}", member


def run_example(value, folder, monkeypatch, **names):
    """Examples may use `model`, the plain play-tennis model, and `day`, a row for it."""
    shutil.copytree(Path(__file__).parents[1] / "examples", folder / "examples")
    monkeypatch.chdir(folder)
    names |= {
        "deciban": deciban,
        "model": deciban.train("examples/play-tennis.csv", plain=True),
        "day": DAY,
    }
    names |= {name: getattr(deciban.naive_bayes, name) for name in deciban.naive_bayes.__all__}
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(value), names, str(value), None, 0)
    failed, tried = doctest.DocTestRunner().run(test)
    assert tried and not failed
