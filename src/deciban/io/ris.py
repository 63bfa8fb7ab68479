"""References in RIS, a row each. rispy parses them; from there on they are JSON Lines."""

import re
from typing import Any

import rispy  # type: ignore[import-untyped, unused-ignore]

from deciban.errors import DecibanError
from deciban.io import json_layouts
from deciban.io.files.streams import NoRowsError
from deciban.io.jsonl import JsonLines

_LABEL = "included"
_TAG = re.compile(r"(?m)^\ufeff?([A-Z][A-Z0-9])[ \xa0]{1,2}[-\u2013](?:[ \xa0]|(?=\r?$))")
_BOUND = re.compile(r"(?m)^(TY|ER)  -")
_YEAR = re.compile(r"(?<!\d)\d{4}(?!\d)")
_DECISION = re.compile(r"ASReview_(relevant|irrelevant|not_seen)\b")
_SYNONYMS = {  # Programs choose different tags for these. The first that a record has counts.
    "type": ("TY",),
    "title": ("TI", "T1"),
    "abstract": ("AB", "N2"),
    "authors": ("AU", "A1"),
    "journal": ("T2", "JF", "JO", "JA", "J2"),
    "year": ("PY", "Y1", "DA"),
}
_NAMES = rispy.TAG_KEY_MAPPING
_LISTS = {"authors", *(_NAMES[tag] for tag in ("A2", "A3", "A4", "KW", "UR"))}
_LOCATORS = ("AN", "CN", "DO", "EP", "ID", "IS", "L1", "L2", "L4", "SP", "UR", "VL", "Y2")


class References(JsonLines):
    def _as_lines(self) -> bytes:
        self._unit, text = "record", _TAG.sub(r"\1  - ", self._all_text("a RIS file"))
        start = _first_record(text, self.file.name)
        tags = {tag: tag for tag in _TAG.findall(text)} | {"UK": "UK"}
        lines = filter(str.strip, text[start:].split("\n"))
        parser = rispy.RisParser(mapping=tags, list_tags=[tag for tag in tags if tag != "TY"])
        rows = list(map(_row, parser.parse_lines(lines)))
        self._types = {name: "raw" for row in rows for name in row if name != "year"}
        self._roles = {_NAMES[tag]: "aside" for tag in _LOCATORS}
        self.target = _LABEL if _LABEL in self._types else None
        return json_layouts.as_lines(rows)


def _first_record(text: str, name: str) -> int:
    """Where it starts. rispy would drop a record that has no end, or join it to the next."""
    bounds = list(_BOUND.finditer(text))
    if not text.strip():
        raise NoRowsError(f"{name} is empty.")
    if not bounds:
        raise DecibanError(f"{name} is not RIS, in which each record starts with 'TY  - '.")
    for start, end in zip(bounds[::2], [*bounds[1::2], None], strict=False):
        if start[1] != "TY" or end is None or end[1] != "ER":
            line = text.count("\n", 0, start.start()) + 1
            lacking = "first line, 'TY  - '" if start[1] != "TY" else "last line, 'ER  - '"
            raise DecibanError(f"{name}, line {line:,}: the record lacks its {lacking}. Add it.")
    return bounds[0].start()


def _row(record: dict[str, Any]) -> dict[str, Any]:
    tagged = {tag: [*filter(None, lines)] for tag, lines in record.items() if tag != "TY"}
    tagged["TY"] = [record["TY"]]
    # ASReview keeps its labels among the notes, where they must not be evidence.
    decisions = [match[1] for note in tagged.get("N1", ()) if (match := _DECISION.search(note))]
    tagged["N1"] = [note for note in tagged.get("N1", ()) if "ASReview_" not in note]
    tagged["KW"] = [word.strip() for line in tagged.get("KW", ()) for word in line.split(";")]
    fields: dict[str, list[str]] = {}
    for name, tags in _SYNONYMS.items():
        fields[name] = next(filter(None, [tagged.pop(tag, None) for tag in tags]), [])
    fields |= {_NAMES.get(tag, tag): [*filter(None, lines)] for tag, lines in tagged.items()}
    row: dict[str, Any] = {
        name: lines if name in _LISTS else " ".join(lines)
        for name, lines in fields.items()
        if lines
    }
    if year := _YEAR.search(row.pop("year", "")):
        row["year"] = int(year[0])
    if decisions:
        row[_LABEL] = {"relevant": 1, "irrelevant": 0}.get(decisions[-1])
    return row
