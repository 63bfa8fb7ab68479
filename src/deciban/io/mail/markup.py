"""HTML reduced to its text and links."""

import re

from selectolax.lexbor import LexborHTMLParser

from deciban import limits
from deciban.errors import DecibanError

# Only these part words: "V<b>ia</b>gra" is one word to its reader.
_BLOCK = re.compile(
    r"<(?=/?(?:t[dhr]|b(?:r|ody|lockquote|utton)|p(?:re)?|d(?:iv|[dlt])|h(?:[1-6r]|eader)|li|[ou]l"
    r"|table|title|center|option|caption|section|article|aside|address|nav|footer|form)[\s/>])",
    re.ASCII | re.IGNORECASE,
)
_START_TAG = re.compile(r"<(?!(?:script|style)[\s/>])[a-z][^\s/<>]*", re.ASCII | re.IGNORECASE)
_NAME, _VALUE = r"[^\s/>][^\s/>=]*+", r"""(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?+"""
_TAG = re.compile(rf"<(?=/?[a-zA-Z])((?:[\s/]*+{_NAME}{_VALUE})*+)", re.ASCII)
_NAMED = re.compile(f"({_NAME}){_VALUE}", re.ASCII)


def text_and_links(html: str) -> str:
    """The words of a page, then the addresses of its links and images, a line each."""
    if html.count("<") > limits.HTML_TAGS:
        raise DecibanError(
            f"The message has more HTML tags than the limit of {limits.HTML_TAGS:,}."
        )
    if len(html) > 10 * limits.HTML_NAMES and _names(html) > limits.HTML_NAMES:
        raise DecibanError(
            f"The message's HTML has more different names than the limit of {limits.HTML_NAMES:,}."
        )
    # HTML's rules for mending nested tags take quadratic time. Nesting says nothing here, so
    # every element becomes one that cannot have children.
    page = LexborHTMLParser(_START_TAG.sub("<wbr", _BLOCK.sub("\n<", html)))
    page.strip_tags(["script", "style"])
    tags = (node.attributes for node in page.css("[href], [src]"))
    links = (tag.get("href") or tag.get("src") or "" for tag in tags)
    # Inline data is a picture's bytes, not an address.
    addresses = (link for link in links if link and link[:5].lower() != "data:")
    return "\n".join([" ".join((page.text() or "").split()), *addresses])


def _names(html: str) -> int:
    """How many names tags and attributes have. The parser takes time by the square of it."""
    return len({name for tag in set(_TAG.findall(html)) for name in _NAMED.findall(tag)})
