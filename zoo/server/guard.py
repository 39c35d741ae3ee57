"""Who may ask. Every request passes here first, and every error leaves through here."""

import hashlib
import hmac
import ipaddress
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from zoo.server.replies import Refused, refusal

KEY_VARIABLE = "ZOO_SERVE_KEY"
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = [
    (b"content-security-policy", CONTENT_SECURITY_POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class Guard:
    """ASGI middleware. `host` is the name that the server was told to listen on."""

    app: ASGIApp
    host: str
    key: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, started = Request(scope), False
        headers = [*HEADERS, (b"connection", b"close")] if _uses_httplib2(request) else HEADERS

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, message["headers"] = True, [*message["headers"], *headers]
            await send(message)

        try:
            self._admit(request)
            await self.app(scope, receive, send_with_headers)
        except Exception as error:
            # Nothing may reach uvicorn, which would log the exception's message.
            reply = refusal(error).reply(scope["path"])
            if not started:
                await reply(scope, receive, send_with_headers)

    def _admit(self, request: Request) -> None:
        host, path = request.headers.get("host", "").lower(), request.scope["path"]
        # A web page can point a name of its own at this machine (DNS rebinding), but it cannot know the key.
        if self.key is None and not self._is_local(host):
            raise Refused(
                f"Without a key, the Host header must be localhost or a loopback address. Set {KEY_VARIABLE} "
                "to serve under another name.",
                HTTPStatus.FORBIDDEN,
            )
        if request.headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise Refused(
                "Pages of other origins may not use this server. Call it from your own back end. "
                "A proxy must pass the Host header on unchanged.",
                HTTPStatus.FORBIDDEN,
            )
        is_open = path in ("/", "/health") or path.startswith("/page/")
        if self.key is not None and not is_open and not _has_key(request, self.key):
            raise Refused(
                "The key is missing or wrong. Send it in the header 'Authorization: Bearer KEY'.",
                HTTPStatus.UNAUTHORIZED,
                headers={"WWW-Authenticate": 'Bearer realm="zoo"'},
            )

    def _is_local(self, host: str) -> bool:
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in ("localhost", self.host.lower()) or ipaddress.ip_address(name).is_loopback
        return False


def _uses_httplib2(request: Request) -> bool:
    """Google's Python client fails with a broken pipe if it kept a connection that was since closed for being idle."""
    headers = request.headers
    return "httplib2" in headers.get("user-agent", "") or "gl-python" in headers.get("x-goog-api-client", "")


def _has_key(request: Request, key: str) -> bool:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    given = [
        token.strip() if scheme.lower() == "bearer" else "",
        request.headers.get("x-goog-api-key", ""),
        # Clients that paste a key into the address leave its plus signs unescaped, and those arrive as spaces.
        request.query_params.get("key", "").replace(" ", "+"),
    ]
    # Digests have one length, so the time taken does not tell the key's.
    expected = hashlib.sha256(key.encode()).digest()
    return any(hmac.compare_digest(hashlib.sha256(each.encode()).digest(), expected) for each in given)
