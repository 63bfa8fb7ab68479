"""The report, which has no script and nothing to fetch, the views for notebooks, and a form.

A `result` is an evaluation as a dict, and a `summary` is that of a model.
"""

import base64
import hashlib
from collections.abc import Mapping
from importlib import resources
from typing import Any

from markupsafe import Markup

from deciban.columns.cells.values import spelling
from deciban.predict.decisions import positive_of
from deciban.report.colours import Colours
from deciban.report.confusions import confusion_view
from deciban.report.evidence import evidence_view
from deciban.report.headline import headline
from deciban.report.templating import render

Data = Mapping[str, Any]

_FORM_COLOURS = 100


def report_html(result: Data, summary: Data, **parts: Any) -> str:
    colour = Colours(summary["classes"], result["positive"])
    views = {"evidence": evidence_view(summary, colour.sides), "confusion": confusion_view(result)}
    return render(
        "report.html",
        result=result,
        summary=summary,
        colour=colour,
        headline=headline(result),
        **views,
        **parts,
    )


def model_html(summary: Data) -> str:
    classes, sizes = summary["classes"], summary["class_counts"]
    colour = Colours(
        classes,
        classes[positive_of(list(map(spelling, classes)), sizes)] if len(classes) == 2 else None,
    )
    return render(
        "model.html", summary=summary, colour=colour, evidence=evidence_view(summary, colour.sides)
    )


def evaluation_html(result: Data) -> str:
    colour = Colours(result["classes"], result["positive"])
    views = {"confusion": confusion_view(result), "headline": headline(result)}
    return render("evaluation.html", result=result, colour=colour, **views)


def form_html() -> tuple[str, str]:
    """The page for trying a served model, and its content security policy.

    It asks the server for the model, so it can be shown before the token is known.
    """
    script = (resources.files("deciban.report") / "templates" / "form.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'self'"
    )
    palette = list(map(Colours([]), range(_FORM_COLOURS)))
    return render("form.html", script=Markup(script), palette=palette), policy
