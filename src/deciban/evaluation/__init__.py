"""Metrics, cross-validation and the report."""

from deciban.evaluation.evaluating import evaluate
from deciban.evaluation.results import Evaluation

__all__ = ["Evaluation", "evaluate"]
