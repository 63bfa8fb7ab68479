"""Public data sets that are not part of the project. Tests that need one skip without it."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("DECIBAN_DATA", Path(__file__).parents[2] / "shared" / "data"))


def shared(relative):
    path = ROOT / relative
    if not path.exists():
        pytest.skip(f"needs {relative} from the public data; set DECIBAN_DATA to its folder")
    return path


def shared_names(pattern):
    """Names to parametrize over; without the data, one name that makes `shared` skip."""
    return sorted(path.name for path in ROOT.glob(pattern)) or ["absent"]
