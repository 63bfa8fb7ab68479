"""Telling each note once, though every pass over the rows repeats it."""

import warnings

from deciban.errors import DecibanWarning, note


class HeldNotes:
    """Holds warnings back until its block ends."""

    def __enter__(self) -> "HeldNotes":
        self._catching = warnings.catch_warnings(
            record=True, action="always", category=DecibanWarning
        )
        self._caught = self._catching.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._catching.__exit__(None, None, None)
        for message in self.messages:
            note(message)
        for other in self._caught:
            if other.category is not DecibanWarning:
                warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)

    @property
    def messages(self) -> list[str]:
        messages = (str(one.message) for one in self._caught if one.category is DecibanWarning)
        return list(dict.fromkeys(messages))
