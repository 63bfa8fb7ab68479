"""Feed the tokeniser mutated text: `python fuzz/tokeniser.py SECONDS [FIRST_SEED]`.

Its words, their places and their n-grams must equal those of the slow version here, also where
the bytes are not UTF-8. A difference ends the run with the seed and the input.
"""

import bisect
import random
import re
import sys
import time
import unicodedata
from pathlib import Path

import numpy as np

from deciban import _core
from deciban.columns.cells.words import Documents, tokenise, unpacked

SAMPLES = [
    "It's 50% OFF, don’t wait!!! Only $9.99 (or €9) at Ｌｉｓｂｏｎ's ﬁnest café, STRASSE Straße",
    "Привет, МИР! Ёлка и е\u0308лка; ΟΔΟΣ οδος İstanbul soft\xadware \u200fשָׁלוֹם हिन्दी 한국어 영화",
    "今天天气很好。私はｶﾞｸｾｲです、コーヒーが好き ภาษาไทยง่ายนิดเดียว abc漢字def あ",
    "ok👍🏽👍 👨\u200d👩\u200d👧 ❤\ufe0f 🇵🇹🇧🇷🇫 1\ufe0f\u20e3 ™ ½ m² 'quoted' rock'n'roll",
    "From: Ann <ann@example.org>\nX-Mailer: Post 2.0\n folded line\nSubject: Olá 你好\n:\nno name",
]
PIECES = [
    *(bytes([byte]) for byte in b" \n\0:'aZ9!\x80\xc3\xe2\xf0\xff"),
    *(text.encode() for text in "\u0301\u200d\u200b\ufe0f’é漢あก🇵👩\U0010ffff"),
    *(b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"),  # Overlong, a surrogate, out of range.
]
LONGEST_WORD = 96

# A letter for each kind of character: space, letter, mark, symbol, unspaced, ideograph, flag and
# apostrophe. The joiner is "j". Words are then patterns over those letters.
_TABLE = (Path(__file__).parents[1] / "cpp" / "kernels" / "character_kinds.inc").read_text()
_RANGES = [int(entry) for entry in re.findall(r"(\d+),", _TABLE)]
_WORD = re.compile(r"l(?:[lmj]|a(?=l))*|(?:ff?|s)(?:js|[mj])*|(?P<unspaced>(?:[ui][mj]*)+)")
_HIDDEN = dict.fromkeys(
    [
        0xAD,
        0x200C,
        0x200E,
        0x200F,
        0xFEFF,
        *range(0x202A, 0x202F),
        *range(0x2060, 0x206A),
        *range(0xFE00, 0xFE10),
    ]
)


def kind_of(character: str) -> str:
    entry = _RANGES[bisect.bisect(_RANGES, 8 * ord(character) + 7) - 1]
    return "j" if character == "\u200d" else " lmsuifa"[entry % 8]


def places(text: str) -> list[tuple[int, int]]:
    """Each word's first and end character."""
    kinds, found = "".join(map(kind_of, text)), []
    for word in _WORD.finditer(kinds):
        if not word["unspaced"]:
            found.append(word.span())
            continue
        signs = [one.span() for one in re.compile("[ui][mj]*").finditer(kinds, *word.span())]
        for at, (first, end) in enumerate(signs):
            found += [(signs[at - 1][0], end)] if at else []
            found += [(first, end)] if kinds[first] == "i" or len(signs) == 1 else []
    return found


def folded(word: str) -> str:
    word = word.encode()[:LONGEST_WORD].decode(errors="ignore")
    word = word.translate(_HIDDEN | {0x2019: "'", 0x2BC: "'"})
    word = unicodedata.normalize("NFKC", word).casefold().replace("i\u0307", "i")
    return unicodedata.normalize("NFKC", word)


def slow_words(data: bytes, tagged: bool = False) -> list[str]:
    text, found = data.decode(errors="surrogateescape"), []
    for line in text.split("\n"):
        name = re.match(rf"[!-9;-~]{{0,{LONGEST_WORD - 1}}}:", line) if tagged else None
        tag, rest = (name[0].lower(), line[name.end() :]) if name else ("", line)
        found += [tag + folded(rest[first:end]) for first, end in places(rest)]
    return found


def as_lists(documents: Documents) -> list[list[str]]:
    words = unpacked(documents.words)
    assert len(set(words)) == len(words)
    return [[words[i] for i in ids] for ids in np.split(documents.ids, documents.starts[1:-1])]


def mutated(rng: random.Random) -> bytes:
    data = bytearray(rng.choice(SAMPLES).encode())
    for _ in range(rng.choice([0, 1, 2, 4, 12])):
        start, other = rng.randint(0, len(data)), rng.choice(SAMPLES).encode()
        spliced = other[rng.randrange(len(other)) :][: rng.randrange(30)]
        anything = chr(rng.randrange(0x20000)).encode(errors="surrogatepass")
        new = rng.choice([b"", rng.randbytes(1), rng.choice(PIECES), anything, spliced])
        removed = rng.choice([0, 0, 0, 1, 3, 10, len(data)])
        data[start : start + removed] = new * rng.choice([1, 1, 1, 2, 17, 100])
    return bytes(data)


def compare(texts: list[bytes], tagged: bool) -> int:
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64).view(np.uint8)
    strings = _core.Strings(len(texts), offsets, 8, [np.frombuffer(b"".join(texts), "u1")], None)
    documents, spans = tokenise(strings, tagged=tagged, spans=True)
    wanted = [slow_words(text, tagged) for text in texts]
    assert as_lists(documents) == wanted
    assert [as_lists(tokenise(text, tagged)[0])[0] for text in texts] == wanted
    assert as_lists(documents.once_each()) == [list(dict.fromkeys(own)) for own in wanted]
    pairs = [[" ".join(own[at : at + 2]) for at in range(len(own) - 1)] for own in wanted]
    assert as_lists(documents.word_grams(2)) == pairs
    grams = [
        [
            f" {word} "[at : at + n]
            for word in own
            for n in (2, 3)
            for at in range(len(word) + 3 - n)
        ]
        for own in wanted
    ]
    assert as_lists(documents.character_grams(2, 3)) == grams
    owned = [(text, word) for text, own in zip(texts, wanted, strict=True) for word in own]
    for (text, word), (first, end) in zip(owned, spans.reshape(-1, 2), strict=True):
        assert word.endswith(folded(text[first:end].decode()))
    return len(owned)


def attempt(seed: int) -> int:
    """How many words the input had."""
    rng = random.Random(seed)
    texts, tagged = [mutated(rng) for _ in range(rng.randint(1, 3))], rng.random() < 0.3
    try:
        return compare(texts, tagged)
    except Exception as error:
        error.add_note(f"Seed {seed}, tagged={tagged}: {texts!r}")
        raise


def main(seconds: float, seed: int) -> None:
    inputs, words, deadline = 0, 0, time.monotonic() + seconds
    while time.monotonic() < deadline:
        inputs, words = inputs + 1, words + attempt(seed + inputs)
    print(f"{inputs:,} inputs, {words:,} words, no failure")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
