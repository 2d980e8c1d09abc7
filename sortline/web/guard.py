"""What every request must pass before it is looked at."""

import base64
import re
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sortline.web.access import Secret
from sortline.web.replies import RefusalError
from sortline.web.site import Site

MAX_BODY_BYTES = 16_384
MAX_HEAD_BYTES = 16_384
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_POLICY = b"default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-cache"),
]


class Guard:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app, self._site = app, site
        self._password = Secret(site.password) if site.password else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        app, headers = self._app, Headers(scope=scope)
        try:
            _check_size(scope, headers)
            self._check_host(headers.get("host", "").lower())
            if scope["method"] not in ("GET", "HEAD"):
                _check_origin(headers)
            self._check_password(headers.get("authorization", ""), (scope["client"] or [""])[0])
        except RefusalError as refusal:
            app = refusal.response
        await app(scope, receive, send_with_headers)

    def _check_host(self, host: str) -> None:
        """Another site can point its own name at this computer, but cannot pose as an address."""
        name = (found[1] or found[2]) if (found := _HOST.fullmatch(host)) else ""
        try:
            known = ip_address(name).is_loopback or not self._site.loopback
        except ValueError:
            known = name in ("localhost", *self._site.names)
        if not known:
            raise RefusalError(403, "the station is not known by this name; add it to names under [dashboard]")

    def _check_password(self, authorization: str, client: str) -> None:
        if not self._password:
            return
        try:
            guess = base64.b64decode(authorization.partition(" ")[2]).partition(b":")[2]
        except ValueError:
            guess = b""
        if not (guess and self._password.matches(guess, client)):
            challenge = {"WWW-Authenticate": 'Basic realm="sortline", charset="UTF-8"'}
            raise RefusalError(401, "give the dashboard's password, with any user name", challenge)


def _check_size(scope: Scope, headers: Headers) -> None:
    head = [scope["path"], scope["query_string"], *(text for pair in headers.raw for text in pair)]
    if sum(map(len, head)) > MAX_HEAD_BYTES:
        raise RefusalError(431, f"a request's address and headers may have {MAX_HEAD_BYTES} bytes")
    if "transfer-encoding" in headers:
        raise RefusalError(411, "a request must state its length", {"Connection": "close"})
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise RefusalError(413, f"a request may have {MAX_BODY_BYTES} bytes", {"Connection": "close"})


def _check_origin(headers: Headers) -> None:
    """A program sends no Origin. A form on another page cannot send JSON, even from a browser that hides it."""
    own = [f"{scheme}://{headers['host']}" for scheme in ("http", "https")]
    if headers.get("origin", own[0]) not in own or headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise RefusalError(403, "only the dashboard's own page may change anything")
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise RefusalError(415, "send JSON, as application/json")
