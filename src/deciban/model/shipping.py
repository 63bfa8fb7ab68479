"""Sending a model to a cluster's workers, to score with."""

import pickle
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from deciban.engines.partitions import TASK_THREADS
from deciban.model.model import Model


def shipped_model(model: Model, options: Mapping[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """A model as it is now, whatever it learns before a lazy frame is computed."""
    return pickle.dumps(model), {**options, "threads": options.get("threads") or TASK_THREADS}


@lru_cache(maxsize=1)
def arrived_model(shipped: bytes) -> Model:
    """A worker unpacks a model once, not once a partition."""
    model: Model = pickle.loads(shipped)
    return model
