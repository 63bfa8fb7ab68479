"""Sending a model to a cluster's workers, to score with."""

import pickle
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from deciban.engines.partitions import TASK_THREADS


def shipped_model(model: object, options: Mapping[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """A model as it is now, whatever it learns before a lazy frame is computed."""
    return pickle.dumps(model), {**options, "threads": options.get("threads") or TASK_THREADS}


@lru_cache(maxsize=1)
def arrived_model(shipped: bytes) -> Any:
    """A worker unpacks a model once, not once a partition."""
    return pickle.loads(shipped)
