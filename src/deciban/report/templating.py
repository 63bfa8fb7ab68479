"""HTML from templates, in which whatever came from a user stays text."""

import math
import re
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from deciban.errors import shortened
from deciban.inspection.figures import amount, moment

# Control codes, lone surrogates, and the marks that would turn the text after them around.
_HIDDEN = re.compile("[\0-\b\v\f\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNDEFINED = "–"

_amount = partial(amount, digits=3)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("deciban.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.filters |= {
        shown.__name__: shown for shown in (label, percent, figure, signed, points, times)
    }
    environment.filters |= {"amount": _amount, "time": moment}
    environment.globals |= {"zip": zip}
    return environment


def _visible(value: Any) -> Any:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return _HIDDEN.sub(lambda match: match[0].encode("unicode_escape").decode(), value)


def label(value: Any, characters: int = 80) -> str:
    return shortened(value, characters)


def percent(share: float | None) -> str:
    """Rounding never makes a share look like none or all."""
    if share is None:
        return _UNDEFINED
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def figure(value: float | None) -> str:
    return _UNDEFINED if value is None else f"{value:.3f}"


def signed(decibans: float) -> str:
    if math.isnan(decibans):
        return _UNDEFINED
    size = abs(decibans)
    text = "∞" if math.isinf(size) else f"{size:.1f}" if size < 100 else _amount(size)
    return text if text == "0.0" else ("+" if decibans > 0 else "−") + text


def times(reasons: Iterable[tuple[str, float]], sign: int) -> list[tuple[str, float]]:
    return [(phrase, decibans * sign) for phrase, decibans in reasons]


def points(line: Iterable[tuple[float, float]], width: int, height: int) -> str:
    """A line in the unit square, as the points of an SVG polyline."""
    return " ".join(f"{x * width:.1f},{(1 - y) * height:.1f}" for x, y in line)
