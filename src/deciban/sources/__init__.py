"""Files and frames as Arrow batches. Nothing here knows of models.

Names load on first use, so that `deciban.sources.mail.message` can be imported without Arrow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deciban.sources.base import Source as Source
    from deciban.sources.dispatch import as_source as as_source
    from deciban.sources.dispatch import labelled as labelled
    from deciban.sources.dispatch import opened_for as opened_for
    from deciban.sources.dispatch import read as read
    from deciban.sources.dispatch import scan as scan
    from deciban.sources.dispatch import with_label as with_label
    from deciban.sources.schema.conversion import conformed as conformed
    from deciban.sources.spool import replayable as replayable

_HOMES = {
    "Source": "base",
    "as_source": "dispatch",
    "conformed": "schema.conversion",
    "labelled": "dispatch",
    "opened_for": "dispatch",
    "read": "dispatch",
    "replayable": "spool",
    "scan": "dispatch",
    "with_label": "dispatch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]
