"""One colour for each class, the same all over a page."""

from collections.abc import Sequence
from typing import Any

_NAMED = "#1f63b5", "#c8551b", "#0a7d5a", "#9440a8", "#9a7b00", "#d6338a", "#0b7f96"


class Colours:
    """Of two classes, the positive one is orange and the other blue. Evidence speaks for it."""

    def __init__(self, classes: Sequence[Any], positive: Any = None) -> None:
        self.sides: tuple[Any, Any] | None = None
        if len(classes) == 2:
            at = classes.index(positive) if positive in classes else 1
            self.sides, classes = (classes[at], classes[1 - at]), [classes[1 - at], classes[at]]
        self._places = {label: at for at, label in enumerate(classes)}

    def __call__(self, label: Any) -> str:
        at = self._places.setdefault(label, len(self._places))
        if at < len(_NAMED):
            return _NAMED[at]
        # Steps of the golden angle keep any few hues apart.
        return f"hsl({at * 137.508 % 360:.0f} 55% {26 + at % 3 * 7}%)"
