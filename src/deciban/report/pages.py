"""The report, which has no script and nothing to fetch, the views for notebooks, and a form.

A `result` is an evaluation as a dict.
"""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

from markupsafe import Markup

from deciban.columns.cells.values import spelling
from deciban.inspection.summary import Summary
from deciban.predict.decisions import positive_of
from deciban.report.evidence import evidence_view
from deciban.report.metrics import confusion_view, headline
from deciban.report.templating import render

_FORM_COLOURS = 100
_FIRST_COLOURS = "#1f63b5", "#c8551b", "#0a7d5a", "#9440a8", "#9a7b00", "#d6338a", "#0b7f96"


class Colours:
    """One colour for each class, the same all over a page.

    Of two classes, the positive one is orange and the other blue. Evidence speaks for it.
    """

    def __init__(self, classes: Sequence[Any], positive: Any = None) -> None:
        self.sides: tuple[Any, Any] | None = None
        if len(classes) == 2:
            at = classes.index(positive) if positive in classes else 1
            self.sides, classes = (classes[at], classes[1 - at]), [classes[1 - at], classes[at]]
        self._places = {label: at for at, label in enumerate(classes)}

    def __call__(self, label: Any) -> str:
        at = self._places.setdefault(label, len(self._places))
        if at < len(_FIRST_COLOURS):
            return _FIRST_COLOURS[at]
        # Steps of the golden angle keep any few hues apart.
        return f"hsl({at * 137.508 % 360:.0f} 55% {26 + at % 3 * 7}%)"


def report_html(result: Mapping[str, Any], summary: Summary, **parts: Any) -> str:
    colour = Colours(summary.classes, result["positive"])
    return render("report.html", **_of_result(result), **_of_model(summary, colour), **parts)


def model_html(summary: Summary) -> str:
    classes, positive = summary.classes, None
    if len(classes) == 2:
        positive = classes[positive_of(list(map(spelling, classes)), summary.class_counts)]
    return render("model.html", **_of_model(summary, Colours(classes, positive)))


def evaluation_html(result: Mapping[str, Any]) -> str:
    colour = Colours(result["classes"], result["positive"])
    return render("evaluation.html", **_of_result(result), colour=colour)


def _of_result(result: Mapping[str, Any]) -> dict[str, Any]:
    return {"result": result, "confusion": confusion_view(result), "headline": headline(result)}


def _of_model(summary: Summary, colour: Colours) -> dict[str, Any]:
    return {"summary": summary, "colour": colour, "evidence": evidence_view(summary, colour.sides)}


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
