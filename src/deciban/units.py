"""Evidence is worked out in natural logarithms, and shown in decibans."""

import math

import numpy as np

from deciban.buffers import Array

DECIBANS = 10 / math.log(10)
"""Decibans in one natural unit."""

DECISIVE = 1e300
"""Stands for infinite evidence. Sums of anything larger overflow."""


def in_decibans(evidence: Array, axis: int) -> Array:
    """Evidence in decibans, centred over the classes that it does not rule out."""
    if np.maximum.reduce(abs(evidence), None, initial=0) < DECISIVE:
        mean = np.add.reduce(evidence, axis, keepdims=True) / evidence.shape[axis]
        return (evidence - mean) * DECIBANS
    possible = abs(evidence) < DECISIVE
    total = np.where(possible, evidence, 0).sum(axis, keepdims=True)
    with np.errstate(over="ignore"):
        return (evidence - total / possible.sum(axis, keepdims=True).clip(1)) * DECIBANS
