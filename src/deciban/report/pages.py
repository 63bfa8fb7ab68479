"""The report, which has no script and nothing to fetch, and the views for notebooks.

A `result` is an evaluation as a dict, and a `summary` is that of a model.
"""

from collections.abc import Mapping
from typing import Any

from deciban.report.confusions import confusion_view
from deciban.report.evidence import evidence_view
from deciban.report.templating import render

Data = Mapping[str, Any]


def report_html(result: Data, summary: Data, **parts: Any) -> str:
    views = {
        "confusion": confusion_view(result),
        "evidence": evidence_view(summary, result["positive"]),
    }
    return render("report.html", result=result, summary=summary, **views, **parts)


def model_html(summary: Data) -> str:
    return render("model.html", summary=summary, evidence=evidence_view(summary))


def evaluation_html(result: Data) -> str:
    return render("evaluation.html", result=result, confusion=confusion_view(result))
