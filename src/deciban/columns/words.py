"""From text to tokens: words, their normal forms, and n-grams of them."""

import re
import threading
import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from deciban import _core
from deciban.buffers import Integers
from deciban.errors import unknown

TOKENISER_VERSION = 1

# Soft hyphens, direction marks, joiners within words and variation selectors do not show.
_INVISIBLE = re.compile("[\xad\u200c\u200e\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_REMEMBERED_STEMS = 500_000
_stemmers = threading.local()  # A Snowball stemmer must stay on one thread.


def packed(words: Iterable[str]) -> bytes:
    """Words as the kernels take them: UTF-8, each ended by NUL."""
    return "\0".join([*words, ""]).encode(errors="replace")


def unpacked(words: bytes) -> list[str]:
    """The inverse of `packed`."""
    return words.decode(errors="replace").split("\0")[:-1]


def spread_runs(starts: Integers, picked: Integers) -> tuple[Integers, Integers]:
    """Lay the picked runs end to end: their new starts, and where each item comes from."""
    firsts = starts[picked]
    sizes = starts[1:][picked] - firsts
    ends = np.zeros(len(picked) + 1, np.int64)
    np.cumsum(sizes, out=ends[1:])
    return ends, np.repeat(firsts - ends[:-1], sizes) + np.arange(ends[-1])


def run_of_each(starts: Integers) -> Integers:
    """For every item, the number of its run."""
    return np.repeat(np.arange(len(starts) - 1), starts[1:] - starts[:-1])


class Documents(NamedTuple):
    """Document i holds the words numbered `ids[starts[i]:starts[i + 1]]`, in order."""

    words: bytes
    starts: Integers
    ids: Integers

    @property
    def distinct(self) -> int:
        return self.words.count(0)

    def keep(self, wanted: np.typing.NDArray[np.bool_]) -> "Documents":
        """Only the words for which `wanted` is true."""
        kept = wanted[self.ids]
        before = np.concatenate([[0], np.cumsum(kept)])
        return Documents(self.words, before[self.starts], self.ids[kept])

    def respelled(self, words: bytes) -> "Documents":
        """With a new spelling for each word; those now spelt alike become one."""
        codes, distinct = _core.distinct_words(words)
        return Documents(distinct, self.starts, codes[self.ids])

    def once_each(self) -> "Documents":
        return Documents(self.words, *_core.once_each(self.starts, self.ids, self.distinct))

    def word_grams(self, length: int) -> "Documents":
        return self if length == 1 else Documents(*_core.word_grams(*self, length))

    def character_grams(self, shortest: int, longest: int) -> tuple["Documents", Integers]:
        """The grams of every word, and where among them those of each word start."""
        grams, starts, ids = _core.character_grams(self.words, shortest, longest)
        ends, origins = spread_runs(starts, self.ids)
        return Documents(grams, ends[self.starts], ids[origins]), ends


def normal_form(text: str) -> str:
    """Text in Unicode's NFKC form, case-folded, without the characters that do not show."""
    visible = _INVISIBLE.sub("", text).replace("’", "'").replace("ʼ", "'")
    folded = unicodedata.normalize("NFKC", visible).casefold()
    return unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))


def tokenise(
    strings: _core.Strings, *, tagged: bool = False, spans: bool = False
) -> tuple[Documents, Integers]:
    """Split texts into words. With `spans`, also give each one's first and end byte."""
    plain, other, starts, ids, positions = _core.tokenise(strings, tagged, spans)
    documents = Documents(plain + other, starts, ids)
    if other and (normal := normal_form(other.decode(errors="replace")).encode()) != other:
        documents = documents.respelled(plain + normal)
    return documents, positions


def stemmer(language: str) -> Callable[[list[str]], list[str]]:
    """A function from words to their Snowball stems."""
    if not hasattr(_stemmers, language):
        import Stemmer

        if language not in Stemmer.algorithms():
            raise unknown("stemmer for", language, Stemmer.algorithms())
        setattr(_stemmers, language, Stemmer.Stemmer(language, _REMEMBERED_STEMS).stemWords)
    stem: Callable[[list[str]], list[str]] = getattr(_stemmers, language)
    return stem


def refined(documents: Documents, stop_words: Collection[str], stem: str | None) -> Documents:
    """Documents without their stop words, and stemmed."""
    if stop_words:
        stop = set(stop_words)
        documents = documents.keep(
            np.array([w not in stop for w in unpacked(documents.words)], bool)
        )
    if stem:
        documents = documents.respelled(packed(stemmer(stem)(unpacked(documents.words))))
    return documents
