"""Write character_kinds.inc, the tokeniser's table, from the Unicode data in `regex`.

The table is committed so that every build splits text alike. A change to it changes what saved
models mean, so it needs a new tokeniser version.
"""

import sys
import textwrap
import unicodedata
from pathlib import Path

import regex

SPACE, LETTER, MARK, SYMBOL, UNSPACED, IDEOGRAPH, FLAG, APOSTROPHE = range(8)
RULES = [
    (APOSTROPHE, regex.compile(r"['’ʼ]")),
    (SPACE, regex.compile(r"\u200b")),
    (FLAG, regex.compile(r"\p{Regional_Indicator}")),
    (MARK, regex.compile(r"[\p{M}\p{Cf}\p{Emoji_Modifier}]")),
    (IDEOGRAPH, regex.compile(r"\p{Ideographic}")),
    (UNSPACED, regex.compile(r"(?=\p{L})[\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Han}\p{lb=SA}]")),
    (LETTER, regex.compile(r"[\p{L}\p{N}]")),
    (SYMBOL, regex.compile(r"[!?%؟\p{Sc}\p{Extended_Pictographic}]")),
]


def kind_of(character):
    """A character goes by its compatibility form, so that both split a text alike."""
    if not regex.match(r"\p{Extended_Pictographic}", character):
        character = unicodedata.normalize("NFKC", character)[0]
    return next((kind for kind, pattern in RULES if pattern.match(character)), SPACE)


def main():
    kinds = [kind_of(chr(code)) for code in range(sys.maxunicode + 1)]
    firsts = [code for code, kind in enumerate(kinds) if code == 0 or kind != kinds[code - 1]]
    entries = textwrap.fill(" ".join(f"{8 * code + kinds[code]}," for code in firsts), 100)
    heading = f"// Written by character_kinds.py with regex {regex.__version__}."
    Path(__file__).with_suffix(".inc").write_text(f"{heading}\n{entries}\n")


if __name__ == "__main__":
    main()
