"""A request's options, which are named and written as the flags of `predict` are."""

import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import parse_qsl

from deciban.errors import DecibanError, quoted, unknown
from deciban.predict import option_texts
from deciban.program.program import Classes

Texts = Mapping[str, list[str]]

OF_PREDICT = (
    "reasons",
    "positive",
    "by_column",
    "gather",
    "top",
    "prior",
    "cost",
    "min_confidence",
    "strict",
)
OF_EXPLAIN = "positive", "by_column", "gather", "top", "prior", "strict"

_TRUTHS = {"": True, "1": True, "true": True, "0": False, "false": False}


def options(classes: Classes, query: bytes, known: Collection[str], usual: Texts) -> dict[str, Any]:
    """As keywords for a predictor. `usual` holds for those that the query does not name."""
    given: dict[str, list[str]] = {}
    for name, text in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        if (name := name.replace("-", "_")) not in known:
            raise unknown("option", name, known)
        given.setdefault(name, []).append(text)
    return _keywords(classes, {**usual, **given}, "reasons" not in known)


def _keywords(classes: Classes, texts: Texts, explains: bool) -> dict[str, Any]:
    def only(name: str) -> Any:
        if len(given := texts.get(name, [])) > 1:
            raise DecibanError(f"{name} takes one value, and was given {len(given)}.")
        return given[0] if given else None

    def whole(name: str) -> Any:
        text = only(name)
        return int(text) if text and re.fullmatch("-?[0-9]{1,9}", text) else text

    def truth(name: str) -> bool:
        if (text := only(name)) is not None and text.lower() not in _TRUTHS:
            raise DecibanError(f"{name} takes true or false, not {quoted(text)}.")
        return text is not None and _TRUTHS[text.lower()]

    reasons = whole("reasons") if "reasons" in texts else None if explains else 0
    if "positive" in texts and reasons == 0:
        raise DecibanError("positive chooses the class that reasons speak for; add reasons=K.")
    return {
        "top": whole("top"),
        "reasons": reasons,
        "positive": only("positive"),
        "by_column": truth("by_column"),
        "gather": option_texts.gather(texts.get("gather")),
        "prior": option_texts.prior(texts.get("prior")),
        "costs": option_texts.costs(texts.get("cost"), classes),
        "min_confidence": option_texts.confidence(texts.get("min_confidence"), classes),
        "strict": truth("strict"),
    }
