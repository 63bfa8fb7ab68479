"""A message's score, and how SpamAssassin's clients are told of it."""

import math
from typing import NamedTuple

import deciban
from deciban.columns.features.tokens import text_features
from deciban.columns.rows import OneRow
from deciban.io.mail.verdict import with_headers
from deciban.model.counts import Counts
from deciban.predict.answers import Answers
from deciban.units import DECIBANS

SPAM = "spam"

_HIGHEST = 999.9
_MOST_STARS = 50
_WORDS_A_SIDE = 8
_WORD_CHARACTERS = 60


class Score(NamedTuple):
    decibans: float
    """For spam against all other classes, to one decimal, as the clients will compare it."""
    threshold: float
    is_unsure: bool = False
    words: tuple[tuple[str, float], ...] = ()

    @property
    def is_spam(self) -> bool:
        return not self.is_unsure and self.decibans >= self.threshold

    @property
    def symbol(self) -> str:
        return (
            "DECIBAN_UNSURE"
            if self.is_unsure
            else "DECIBAN_SPAM"
            if self.is_spam
            else "DECIBAN_HAM"
        )

    def report(self) -> str:
        if self.is_unsure:
            return "deciban is unsure: it has not been taught both spam and good mail.\n"
        verdict = "spam" if self.is_spam else "not spam"
        lines = [
            f"deciban: {verdict}, at {self.decibans:.1f} decibans ({self.threshold:.1f} required)."
        ]
        lines += [f"{decibans:+6.1f} {_as_text(word)}" for word, decibans in self.words]
        return "\n".join(lines) + "\n"

    def marked(self, raw: bytes) -> bytes:
        numbers = f"score={self.decibans:.1f} required={self.threshold:.1f}"
        headers = [
            f"X-Spam-Checker-Version: deciban {deciban.__version__}",
            *["X-Spam-Flag: YES"] * self.is_spam,
            f"X-Spam-Level: {'*' * min(int(self.decibans), _MOST_STARS)}",
            f"X-Spam-Score: {self.decibans:.1f}",
            f"X-Spam-Status: {'Yes' if self.is_spam else 'No'}, {numbers} tests={self.symbol}",
        ]
        return with_headers(raw, headers, "x-spam-[!-9;-~]*|x-deciban")


def tokenised(counts: Counts, cells: dict[str, str]) -> OneRow:
    """With its tokens, which take most of the time and need no counts."""
    row = counts.readers.read(cells)
    for feature in text_features(counts.plan.features):
        feature.read(row)
    return row


def score(answers: Answers, threshold: float, *, with_words: bool) -> Score:
    classes = answers.program.classes
    names = [name.casefold() for name in classes.names]
    if classes.is_undecided or SPAM not in names:
        return Score(0.0, threshold, is_unsure=True)
    spam, logs = names.index(SPAM), answers.log_probabilities.tolist()[0]
    ours, logs[spam] = logs[spam], -math.inf
    rival = logs.index(best := max(logs))
    odds = (ours - best - math.log(sum(math.exp(log - best) for log in logs))) * DECIBANS
    words = [
        (label.phrase, sign * decibans)
        for sign, favoured, other in ((1, spam, rival), (-1, rival, spam))
        if with_words
        for _, label, decibans in answers.reasons_between(favoured, other, _WORDS_A_SIDE)
    ]
    words.sort(key=lambda word: -word[1])
    return Score(
        round(max(min(odds, _HIGHEST), -_HIGHEST), 1) + 0.0, threshold, False, tuple(words)
    )


def _as_text(word: str) -> str:
    """Mail servers put the report into a header."""
    return "".join(c if c.isprintable() else " " for c in word[:_WORD_CHARACTERS]).replace(
        "=?", "= ?"
    )
