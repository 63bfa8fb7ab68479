"""Keeping other sites' pages away from a server that has no token."""

import ipaddress
from collections.abc import Collection
from functools import lru_cache

from starlette.types import ASGIApp, Receive, Scope, Send

from deciban.errors import quoted
from deciban.serving.refusals import Refusal


class SameOrigin:
    """No CORS header lets a page read an answer. But a site can point its own name at this machine,
    and is then the same origin to the browser. So only addresses and known names are answered.
    """

    def __init__(self, inner: ASGIApp, host: str, names: Collection[str]) -> None:
        self._inner, self._allowed = inner, {name.lower() for name in names}
        self._names = {"localhost", host.lower(), *self._allowed}
        self._refusal = lru_cache(64)(self._judged)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        refusal = self._refusal(headers.get(b"host", b"localhost"), headers.get(b"origin"))
        await (refusal.response() if refusal else self._inner)(scope, receive, send)

    def _judged(self, host: bytes, origin: bytes | None) -> Refusal | None:
        if (name := _name(host)) not in self._names and "*" not in self._names:
            try:
                ipaddress.ip_address(name)
            except ValueError:
                remedy = "Give it a token, or start it with --allow-host and that name."
                return Refusal(
                    403, f"The server does not answer to the name {quoted(name)}. {remedy}"
                )
        home = host if origin is None else origin.partition(b"://")[2]
        # A proxy may change the host, but the page then has one of the allowed names.
        if home != host and _name(home) not in self._allowed:
            return Refusal(403, "The server does not answer the pages of another origin.")
        return None


def _name(host: bytes) -> str:
    text = host.decode("latin-1").lower()
    return text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]
