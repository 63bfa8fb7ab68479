"""The planning pass that `min_count` and `max_vocabulary` ask for."""

from collections.abc import Sequence
from dataclasses import replace

from deciban.engines.base import Engine
from deciban.families.options import Text
from deciban.families.registry import AnyTerms
from deciban.families.tallies import WordTally
from deciban.families.text import TextView
from deciban.model.counts import Counting
from deciban.model.drafting import Draft
from deciban.model.options import limits_words
from deciban.model.reading import Reading
from deciban.model.textbook import text_options


def with_limited_vocabulary(
    engine: Engine, draft: Draft, terms: Sequence[AnyTerms]
) -> list[AnyTerms]:
    found = list(terms)
    views = {
        at: view
        for at, view in enumerate(terms)
        if isinstance(view, TextView) and limits_words(draft.families.get(view.columns[0]))
    }
    if views:
        plan = replace(draft.plan, terms=list(views.values()))
        counts = engine.run(Counting(Reading(plan, engine.names(), counting=True)))
        for (at, view), tally in zip(views.items(), counts.tallies, strict=True):
            assert isinstance(tally, WordTally)
            found[at] = replace(view, vocabulary=_kept(tally, text_options(draft, view.columns[0])))
    return found


def _kept(tally: WordTally, text: Text) -> list[str]:
    words, pairs = tally.contents()
    counted = zip((-pairs.totals()).tolist(), words, strict=True)
    ranked = sorted(one for one in counted if -one[0] >= (text.min_count or 0))
    return sorted(word for _, word in ranked[: text.max_vocabulary])
