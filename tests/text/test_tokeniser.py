"""Words, against lists by hand and against the slow tokeniser in fuzz/."""

import runpy
import sys
import unicodedata
from pathlib import Path

import pyarrow as pa
import pytest

from deciban.columns.cells.arrays import strings
from deciban.columns.cells.words import tokenise

SLOW = runpy.run_path(str(Path(__file__).parents[2] / "fuzz" / "tokeniser.py"))


def words(*texts, tagged=False):
    return SLOW["as_lists"](tokenise(strings(pa.array(texts)), tagged=tagged)[0])


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Hello,  WORLD-wide_web 42.", "hello world wide web 42"),
        ("Win $5 or 10%?!", "win $ 5 or 10 % ? !"),
        ("don't DON’T 'quoted' dogs'", "don't don't quoted dogs"),
        ("Café cafe\u0301 Ｃａｆé", "café café café"),
        ("Straße STRASSE ΟΔΟΣ οδος İzmir ﬁn", "strasse strasse οδοσ οδοσ izmir fin"),
        ("soft\xadware \ufeffa\u200bb\xa0c\0d", "software a b c d"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("한국어 " + unicodedata.normalize("NFD", "한국어"), "한국어 한국어"),
        ("ok👍👍🏽 ❤\ufe0f❤", "ok 👍 👍🏽 ❤ ❤"),
        ("👨\u200d👩\u200d👧🇵🇹🇧🇷", "👨\u200d👩\u200d👧 🇵🇹 🇧🇷"),
        ("天气好。ok！", "天 天气 气 气好 好 ok !"),
        ("私はガス ｶﾞｽ", "私 私は はガ ガス ガス"),
        ("ไม่ดี", "ไม่ ม่ดี"),
        ("a" * 500, "a" * 96),
        ("", ""),
    ],
)
def test_words_by_hand(text, wanted):
    assert words(text) == [wanted.split()] == [SLOW["slow_words"](text.encode())]


def test_header_words_carry_their_headers_name():
    (found,) = words("From: Zoë <z@a.org>\nX-Mailer: Post\nno name", tagged=True)
    assert found == ["from:zoë", "from:z", "from:a", "from:org", "x-mailer:post", "no", "name"]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_every_layout_with_nulls_and_an_offset(kind):
    array = pa.array(["skipped", "a B", None, "", "longer than twelve bytes", None], kind)[1:]
    found = SLOW["as_lists"](tokenise(strings(array))[0])
    assert found == [["a", "b"], [], [], ["longer", "than", "twelve", "bytes"], []]


def test_the_table_of_kinds_agrees_with_pythons_unicode_data():
    allowed = {"L": "luia", "M": "m", "Z": " "}
    for character in map(chr, range(min(sys.maxunicode, 0x20000))):
        kinds = allowed.get(unicodedata.category(character)[0])
        if kinds and unicodedata.is_normalized("NFKC", character):
            assert SLOW["kind_of"](character) in kinds, hex(ord(character))


def test_composed_and_decomposed_text_give_the_same_words():
    every = filter(str.isalpha, map(chr, range(0x20000)))
    texts = [f"a{c}b {c}" for c in every if unicodedata.normalize("NFD", c) != c]
    assert words(*texts) == words(*(unicodedata.normalize("NFD", text) for text in texts))


def test_mutated_text_equals_the_slow_tokeniser():
    assert sum(SLOW["attempt"](seed) for seed in range(150)) > 3000
