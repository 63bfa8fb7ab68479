"""Notes, errors and JSON: the output that needs no Rich."""

import json
import math
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from deciban.errors import DecibanWarning, without_secrets
from deciban.inspection.figures import amount

# What a terminal obeys: control codes, line breaks, and the marks that turn text around.
_OBEYED = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(value: object) -> str:
    """A value as one line of text, with its control codes spelt out."""
    return _OBEYED.sub(lambda match: repr(match[0])[1:-1], str(value))


def tell(kind: str, message: object) -> None:
    """Write one line to standard error. Failing to is no reason to stop."""
    with suppress(OSError):
        print(f"{kind}: {safe(without_secrets(str(message)))}", file=sys.stderr, flush=True)


@contextmanager
def printing_notes() -> Iterator[None]:
    """Print each distinct DecibanWarning once, as a note."""
    told: set[str] = set()
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, DecibanWarning):
            usual(message, category, *place, **more)
        elif str(message) not in told:
            told.add(str(message))
            tell("Note", message)

    with warnings.catch_warnings(action="always", category=DecibanWarning):
        warnings.showwarning = show
        yield


def print_json(data: Any) -> None:
    lines = json.dumps(_finite(data), ensure_ascii=False, indent=2, allow_nan=False).split("\n")
    text = "".join(_OBEYED.sub(lambda c: f"\\u{ord(c[0]):04x}", line) + "\n" for line in lines)
    sys.stdout.buffer.write(text.encode())


def _finite(data: Any) -> Any:
    """JSON has neither NaN nor infinity. The largest number keeps the sign, as null would not."""
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_finite, data))
    if isinstance(data, float) and not math.isfinite(data):
        return None if math.isnan(data) else math.copysign(sys.float_info.max, data)
    return data


def counted(count: float, noun: str) -> str:
    """As in "1 row" and "2 classes"."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{amount(count)} {noun}{ending}"
