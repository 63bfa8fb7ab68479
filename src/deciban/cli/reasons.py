"""One row's explanation for people: bars, coloured words and worked steps."""

import math
from collections.abc import Sequence
from typing import Any

from rich.text import Text

from deciban.cli.messages import counted, safe
from deciban.cli.printing import AGAINST, FOR, Screen, Table, bars, chance, signed
from deciban.errors import shortened
from deciban.inspection.steps import Steps, from_logarithm
from deciban.predict.contrast import Contrast
from deciban.predict.highlights import highlighted_texts

_SHORT_BAR, _LONG_BAR = 21, 31
_NAMED_CLASSES = 3
_LONGEST_TEXT = 2000
_FAINT, _STRONG = 0.1, 0.5  # As shares of the row's strongest word.


def print_reasons(screen: Screen, contrast: Contrast, top: int) -> None:
    answers, classes = contrast.answers, contrast.answers.program.classes.labels
    named = dict.fromkeys([*contrast.ranking[:_NAMED_CLASSES], contrast.favoured])
    chances = ", ".join(
        f"{shortened(classes[c])} {chance(answers.probabilities[0, c])}" for c in named
    )
    predicted = "unsure" if answers.decision < 0 else shortened(classes[contrast.ranking[0]])
    screen.say(f"Prediction: {predicted}", "bold")
    screen.say(f"Probabilities: {chances}")
    if contrast.rival is None:
        screen.say("The model knows only this class.")
        return
    favoured, rival = (
        shortened(classes[contrast.favoured], 30),
        shortened(classes[contrast.rival], 30),
    )
    lines = [("prior", contrast.prior)]
    telling = [reason for reason in contrast.reasons if reason.decibans or not reason.is_word]
    lines += [(shortened(reason.label.phrase, 100), reason.decibans) for reason in telling[:top]]
    if rest := telling[top:]:
        lines.append((counted(len(rest), "weaker reason"), sum(each.decibans for each in rest)))
    room = screen.width - max(len(name) for name, _ in lines) - len("  decibans  ")
    width = min(max(room, _SHORT_BAR), _LONG_BAR)
    drawn = bars((decibans for _, decibans in lines), width, least=1)
    rows: list[list[Any]] = [
        [name, signed(decibans), bar] for (name, decibans), bar in zip(lines, drawn, strict=True)
    ]
    rows.append(
        [Text("total", "bold"), Text(signed(contrast.total), "bold"), _odds(contrast.total)]
    )
    side = drawn[0].plain.index("│")
    axis = f"{shortened(rival, side - 1).rjust(side - 1)} │ {shortened(favoured, side - 1)}"
    screen.heading(f"For {favoured} against {rival}")
    screen.table(Table("<>|", ("reason", "decibans", axis), rows))


def _odds(decibans: float) -> str:
    if math.isinf(decibans):
        return ""
    odds = from_logarithm(abs(decibans) / 10 * math.log(10), 3)
    return f"odds of {odds} to 1" if decibans >= 0 else f"odds of 1 to {odds}"


def print_texts(screen: Screen, contrast: Contrast) -> None:
    """Each text of the row, with its words in the colour of the class that they speak for."""
    if contrast.rival is None:
        return
    classes = contrast.answers.program.classes.labels
    texts = highlighted_texts(contrast.answers, contrast.reasons, ("text",))
    strongest = max((abs(r.decibans) for r in contrast.reasons if r.is_word), default=0.0)
    for name, stretches in texts.items():
        title = Text(safe(shortened(name)), "bold")
        if screen.color_system:
            for c, style in ((contrast.favoured, FOR), (contrast.rival, f"{AGAINST} underline")):
                title.append("  ").append(f"for {safe(shortened(classes[c]))}", f"not bold {style}")
        screen.line()
        screen.say(title)
        screen.say(_coloured(stretches, min(strongest, 10.0)))


def _coloured(stretches: Sequence[tuple[str, float]], strongest: float) -> Text:
    text = Text()
    for stretch, decibans in stretches:
        style = FOR if decibans > 0 else f"{AGAINST} underline"
        style += " bold" * (abs(decibans) >= _STRONG * strongest)
        lines = stretch[:_LONGEST_TEXT].replace("\r\n", "\n").replace("\t", " ").split("\n")
        text.append(
            "\n".join(map(safe, lines)), style if abs(decibans) > _FAINT * strongest else ""
        )
        if len(text) >= _LONGEST_TEXT:
            return text.append(" …")
    return text


def print_steps(screen: Screen, steps: Steps, classes: Sequence[Any]) -> None:
    for c in steps.shown:
        rows: list[list[Any]] = [
            [
                shortened(factor.label.phrase),
                factor.formula(c),
                from_logarithm(factor.logarithms[c]),
            ]
            for factor in steps.factors
        ]
        rows.append([Text("product", "bold"), "", Text(from_logarithm(steps.products[c]), "bold")])
        screen.heading(f"Steps for {shortened(classes[c])}")
        screen.table(Table("<<>", (), rows))
    screen.line()
    if not math.isfinite(steps.total):
        screen.say("Without smoothing, these products have no sum to divide by; try --alpha 1.")
        return
    parts = [from_logarithm(steps.products[c]) for c in steps.shown]
    if hidden := len(classes) - len(parts):
        parts.append(f"those of {counted(hidden, 'other class')}")
    total = from_logarithm(steps.total)
    screen.say(f"Sum of the products: {' + '.join(parts)} = {total}")
    for c, part in zip(steps.shown, parts, strict=False):
        share = chance(math.exp(steps.products[c] - steps.total))
        screen.say(f"P({shortened(classes[c])}) = {part} / {total} = {share}")
