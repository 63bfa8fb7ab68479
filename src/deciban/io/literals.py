"""Numbers that were read from JSON, on their way back into JSON just as they were written."""

import re

import pyarrow as pa

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")


class _Literal(pa.ExtensionType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(pa.large_string(), "deciban.literal")

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, *_: object) -> "_Literal":
        return cls()


_LITERAL = _Literal()


def literals(texts: pa.Array) -> pa.Array:
    return pa.ExtensionArray.from_storage(_LITERAL, texts)


def are_literals(array: pa.Array) -> bool:
    return isinstance(array.type, _Literal)


def is_json_number(text: str | None) -> bool:
    """Cells of other files may have joined the literals."""
    return bool(text and _NUMBER.fullmatch(text))
