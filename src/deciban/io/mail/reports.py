"""Telling SpamAssassin's report on a message from a sender's imitation of it.

Only the original inside such a wrapper is evidence, so an imitation would hide its own text.
"""

import re
from collections.abc import Collection, Iterable, Mapping

_BY_SMTP = re.compile(r"(?is)from\s+(\S+)(.*?)\sby\s.*\swith\s+(?:\w*SMTP|HTTP)")
_ADDRESS = re.compile(r"(?i)[\[(](?:IPv6:)?(?:::ffff:)?([0-9a-f]*[.:][0-9a-f.:]+)[\])]")
_LOCAL = re.compile(r"(?i)(?:127|10|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.|::1$|f[cd]\w\w:")
_OF_A_REPORT = re.compile(
    r"(?i:spam|vir[ue]s|original|administrat|\d\.\d+ \w+, [^\d\n]{0,20}\d)"
    r"|(?m:^ *-?\d+(?:\.\d+)? +[A-Z][A-Z\d_]{2,}\b)"
)
_PARAGRAPH = re.compile(r"\n *\n(?=\S)")  # An indented one goes on from the last.
_PREVIEW = re.compile(r"(?s)[^:\n]{1,40}:(.*)")
_LINK = re.compile(r"(?i)(?:https?://|www\.)[\w-]+(?:\.[\w-]+)*")
_WORD = re.compile(r"\w+")
_LONGEST_REPORT = 20_000
_STRAY_WORDS = 6  # A preview is cut anywhere, and is made by another parser.
_TAG_WORDS = 4  # As in "*** SPAM (7.5) ***", before the subject.


def came_from_outside(received: Iterable[str]) -> bool:
    """The receiving server writes one of these above all that a sender wrote."""
    for hop in filter(None, (_BY_SMTP.match(value[:1000]) for value in received)):
        addresses = _ADDRESS.findall(f"{hop[1]} {hop[2]}")
        if not (all(map(_LOCAL.match, addresses)) if addresses else hop[1] == "localhost"):
            return True
    return False


def only_reports(subject: str, report: str, original: Mapping[str, str]) -> bool:
    """Whether each paragraph speaks of the filter's findings, or quotes the original."""
    if len(report) > _LONGEST_REPORT or not _OF_A_REPORT.search(report):
        return False
    if len(_strays(subject, set(_WORD.findall(original["subject"])))) > _TAG_WORDS:
        return False
    text = f"{original['subject']}\n{original['body'][: 5 * _LONGEST_REPORT]}"
    words = set(_WORD.findall(text))
    for paragraph in filter(None, map(str.strip, _PARAGRAPH.split(report))):
        if _OF_A_REPORT.search(paragraph):
            continue
        if not (preview := _PREVIEW.match(paragraph)):
            return False
        most = _STRAY_WORDS + len(_WORD.findall(preview[1])) // 4
        has_other_link = any(link not in text for link in _LINK.findall(preview[1]))
        if has_other_link or len(_strays(preview[1], words)) > most:
            return False
    return True


def _strays(text: str, words: Collection[str]) -> list[str]:
    return [word for word in _WORD.findall(text) if word not in words]
