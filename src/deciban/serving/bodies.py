"""From a request's body to rows of cells, or to the reason why it gets no answer."""

import codecs
import re
from collections.abc import Mapping
from typing import Any

import msgspec
import webencodings
from starlette.responses import Response
from starlette.types import Receive

from deciban import limits
from deciban.errors import DecibanError, listed, quoted
from deciban.io.memory.objects import flattened
from deciban.model.plan import Plan

JSON, TEXT, MAIL = "application/json", "text/plain", "message/rfc822"

_AS_CURL_SENDS_IT = "application/x-www-form-urlencoded"  # With -d, whatever the data is.
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_NESTED = {dict, list}


class Refusal(DecibanError):
    """Why a request gets no answer."""

    def __init__(self, status: int, reason: object, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status, self.headers = status, headers

    def response(self) -> Response:
        content = msgspec.json.encode({"error": str(self).encode(errors="replace").decode()})
        return Response(content, self.status, self.headers, "application/json")


def too_large(what: str, limit: int, remedy: str = "Send it in parts.") -> Refusal:
    return Refusal(413, f"The request has more {what} than the limit of {limit:,}. {remedy}")


async def received(headers: Mapping[bytes, bytes], receive: Receive) -> bytes:
    length = headers.get(b"content-length")
    if length and length.isdigit() and (len(length) > 18 or int(length) > limits.REQUEST_BYTES):
        raise too_large("bytes", limits.REQUEST_BYTES)
    parts, size = [], 0
    while (message := await receive())["type"] == "http.request":
        parts.append(part := message.get("body", b""))
        if (size := size + len(part)) > limits.REQUEST_BYTES:
            raise too_large("bytes", limits.REQUEST_BYTES)
        if not message.get("more_body"):
            if not size and b"upgrade" in headers:  # Some servers drop the body of such a request.
                raise Refusal(400, "No body came. Send HTTP/1.1, with no Upgrade header.")
            return b"".join(parts)
    raise Refusal(400, "The request broke off.")


def kinds_for(plan: Plan) -> list[str]:
    """The content types that a model can read."""
    reads_mail = plan.reads_mail or not plan.columns.keys().isdisjoint(("subject", "body"))
    return [JSON, *[TEXT] * (len(plan.document_columns) == 1), *[MAIL] * reads_mail]


def decoded(body: bytes, content_type: str, plan: Plan) -> Any:
    """A row, or a list of rows that `row_of` has yet to decode."""
    if content_type != JSON:
        kind = content_type.partition(";")[0].strip().lower()
        if kind not in ("", JSON, _AS_CURL_SENDS_IT) and not kind.endswith("+json"):
            if kind not in (kinds := kinds_for(plan)):
                raise Refusal(415, f"This model takes {listed(kinds)}, not {quoted(kind)}.")
            return _message(body, plan) if kind == MAIL else _document(body, content_type, plan)
    body = body.removeprefix(codecs.BOM_UTF8).lstrip()
    if not body.startswith(b"["):
        return _json(msgspec.json.decode, body)
    # Row by row, so that no one call keeps the other requests waiting.
    if len(rows := _json(_ITEMS.decode, body)) > limits.REQUEST_ROWS:
        raise too_large("rows", limits.REQUEST_ROWS)
    return rows


def row_of(item: Any, number: int) -> Mapping[str, Any]:
    row = _json(msgspec.json.decode, item) if type(item) is msgspec.Raw else item
    if type(row) is not dict:
        raise Refusal(422, f'Row {number + 1:,} is not an object, such as {{"age": 31}}.')
    if not _NESTED.isdisjoint(map(type, row.values())):
        _check_nesting(row)
        row = flattened(row)
    if len(row) > limits.COLUMNS:
        raise too_large("columns", limits.COLUMNS, "Send only those of the model.")
    return row


def _check_nesting(row: dict[str, Any]) -> None:
    level: list[Any] = [row]
    for _ in range(limits.REQUEST_NESTING):
        inner = (part.values() if type(part) is dict else part for part in level)
        if not (level := [cell for cells in inner for cell in cells if type(cell) in _NESTED]):
            return
    raise _too_deep()


def _too_deep() -> Refusal:
    return Refusal(400, f"The JSON is nested past the limit of {limits.REQUEST_NESTING} levels.")


def _json(decode: Any, content: Any) -> Any:
    try:
        return decode(content)
    except RecursionError:
        raise _too_deep() from None
    except (msgspec.DecodeError, UnicodeError) as error:
        remedy = "Send an object, or an array of them."
        raise Refusal(400, f"The body is not JSON in UTF-8: {error}. {remedy}") from None


def _document(body: bytes, content_type: str, plan: Plan) -> dict[str, str]:
    charset = named[1] if (named := _CHARSET.search(content_type)) else "utf-8"
    if (encoding := webencodings.lookup(charset)) is None:
        raise Refusal(415, f"There is no charset {quoted(charset)}. Send UTF-8.")
    try:
        return {plan.document_columns[0]: webencodings.decode(body, encoding, "strict")[0]}
    except UnicodeError:
        remedy = "Name its charset in Content-Type."
        raise Refusal(400, f"The text is not {charset}. {remedy}") from None


def _message(body: bytes, plan: Plan) -> dict[str, str]:
    from deciban.io.mail.message import message_row

    try:
        return message_row(body, plan.conventions.headers)
    except DecibanError as error:
        raise Refusal(413, error) from None
