"""The words in which databases and people write false and true."""

from collections.abc import Iterable

PAIRS = ("false", "true"), ("0", "1"), ("no", "yes"), ("f", "t"), ("n", "y")
DIGITS = PAIRS[1]

_TRUTHS = {word: bool(at) for pair in PAIRS for at, word in enumerate(pair)}
_TRUTHS |= {"0.0": False, "1.0": True}
_LONGEST = 20


def truth(text: str) -> bool | None:
    return _TRUTHS.get(text.strip().lower()) if len(text) < _LONGEST else None


def pair_in(values: Iterable[str]) -> tuple[str, ...]:
    """False and true as some distinct values spell them, if those are nothing else."""
    spelt: dict[str, str] = {}
    for value in values:
        word = value.strip().lower().removesuffix(".0")
        if word not in _TRUTHS or spelt.setdefault(word, value) != value:
            return ()
    pairs = [pair for pair in PAIRS if spelt.keys() >= set(pair)]
    # Two databases may each have written their own, but f, n, t and y are letters.
    if not pairs or len(spelt) > 2 * len(pairs) or (pairs[1:] and max(map(len, spelt)) == 1):
        return ()
    return spelt[pairs[0][0]], spelt[pairs[0][1]]


def respelt(text: str, pair: tuple[str, ...]) -> str:
    """A truth in the words of a pair, and anything else as it is."""
    if not pair or (meant := truth(text)) is None:
        return text
    return pair[meant]
