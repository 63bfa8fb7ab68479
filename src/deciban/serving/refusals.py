"""Why a request gets no answer."""

from collections.abc import Mapping

import msgspec
from starlette.responses import Response


class Refusal(Exception):
    def __init__(
        self, status: int, message: object, headers: Mapping[str, str] | None = None
    ) -> None:
        self.status, self.message, self.headers = status, str(message), headers

    def response(self) -> Response:
        content = msgspec.json.encode({"error": self.message.encode(errors="replace").decode()})
        return Response(content, self.status, self.headers, "application/json")


def too_large(what: str, limit: int, remedy: str = "Send it in parts.") -> Refusal:
    return Refusal(413, f"The request has more {what} than the limit of {limit:,}. {remedy}")
