"""What a text's sparse counts tell, for `Model.summary` and `Model.drift`."""

from itertools import pairwise
from typing import Any

import numpy as np

from deciban import _core
from deciban.buffers import Floats, run_of_each
from deciban.columns.cells.words import packed, unpacked
from deciban.csr import Csr
from deciban.families.baselines import Profile, Profiler
from deciban.families.descriptions import TellingWord
from deciban.families.statistics import Part, WordCounts
from deciban.program.token_sum import TokenSum
from deciban.units import DECIBANS

SHOWN_WORDS = 20
_COMMONEST = 1000  # The most tokens whose shares drift follows one by one.
_COMMON = 20  # Times the lower quartile of the counts, about that of a token seen once.


def information(counts: Csr, tokens: Floats, weight: float, row_weight: float) -> float:
    """What a token tells of the class, in decibans.

    As counted, every rare token would seem to tell all, so each is judged without one occurrence.
    In a few rows hardly any token recurs, and a share of the counted figure has to serve.
    """
    total = max(tokens.sum(), 1e-300)
    everywhere, shares = counts.totals()[run_of_each(counts.indptr)], tokens[counts.indices] / total

    def gain(left_out: Any, strength: float) -> float:
        ratios = ((counts.data - left_out) / shares + strength) / (everywhere - left_out + strength)
        return float((counts.data * np.log(ratios)).sum() / total * DECIBANS)

    held_out = max(
        gain(counts.data.clip(max=row_weight), strength * row_weight) for strength in (2.0, 32.0)
    )
    return max(held_out, gain(0.0, 0.0) / (1 + weight / row_weight), 0.0)


def telling_words(words: bytes, counts: Csr, tokens: Floats) -> list[list[TellingWord]]:
    """Per class, the words that most set it apart."""
    token_of, class_tokens = run_of_each(counts.indptr), tokens[counts.indices]
    everywhere, total = counts.totals()[token_of], max(tokens.sum(), 1e-300)
    elsewhere = (everywhere - counts.data + 0.5) / (total - class_tokens + 1)
    decibans = np.log((counts.data + 0.5) / (class_tokens + 1) / elsewhere) * DECIBANS
    merit = decibans * np.sqrt(counts.data)  # Neither the rarest words nor the commonest.
    order = np.lexsort((-merit, counts.indices))
    ends = np.flatnonzero(np.frombuffer(b"\0" + words, np.uint8) == 0)
    firsts = counts.indices[order].searchsorted(np.arange(len(tokens) + 1))

    def telling(pair: int) -> TellingWord:
        word = words[ends[token_of[pair]] : ends[token_of[pair] + 1] - 1].decode(errors="replace")
        return TellingWord(
            word=word, count=float(counts.data[pair]), decibans=float(decibans[pair])
        )

    return [list(map(telling, order[first:end][:SHOWN_WORDS])) for first, end in pairwise(firsts)]


def profiler(block: TokenSum, statistics: WordCounts, rows: float) -> Profiler:
    """`block` has all the tokens. Every text is taken to be of the mean length."""
    words, counts = statistics.contents()
    totals = counts.totals()
    bar = _COMMON * float(np.quantile(totals, 0.25)) if len(totals) else 0.0
    ranked = np.argsort(-totals, kind="stable")[: max(np.count_nonzero(totals >= bar), SHOWN_WORDS)]
    common, numbers = packed(np.array(unpacked(words), object)[ranked]), np.arange(len(ranked) + 1)
    slots = _core.TokenCounts()
    slots.add(common, numbers, numbers[:-1].astype(np.int32), np.ones(len(ranked)))
    evidence = block.of_each(common, len(ranked))
    evidence *= (1 + totals.sum() / rows) ** -block.damping

    def profiles(part: Part) -> list[Profile]:
        places, totals = Csr(*slots.gather(part["words"])), part["counts"].totals()
        by_token = np.bincount(places.indices, totals[places.is_known()], len(ranked))
        followed = by_token[:_COMMONEST]
        rest = max(totals.sum() - followed.sum(), 0)
        return [Profile((by_token[:, None] * evidence).sum(0), np.append(followed, rest))]

    return profiles
