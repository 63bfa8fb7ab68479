"""How a model and an evaluation look in a notebook."""

from collections.abc import Mapping
from typing import Any

from deciban.evaluation.confusions import confusion_view
from deciban.evaluation.evidence import evidence_view
from deciban.evaluation.pages import render
from deciban.evaluation.results import Evaluation


def model_html(summary: Mapping[str, Any]) -> str:
    return render("model.html", summary=summary, evidence=evidence_view(summary))


def evaluation_html(result: Evaluation) -> str:
    return render("evaluation.html", result=result, confusion=confusion_view(result))
