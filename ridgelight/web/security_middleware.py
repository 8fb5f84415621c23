"""Security headers, and rejection of cross-origin requests."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # A browser cache must not retain the name or images of a deleted person.
    "Cache-Control": "no-store",
}


class SecurityHeadersMiddleware:
    """Adds the security headers to every response, and answers cross-origin requests with 403."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one ASGI connection."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and _is_cross_origin(scope):
            app = JSONResponse({"detail": "cross-origin requests are forbidden"}, 403)
        await app(scope, receive, send_with_headers)


def _is_cross_origin(scope: Scope) -> bool:
    """Exempt top-level navigation, because the pages themselves contain no data."""
    headers = Headers(scope=scope)
    server_origin = f"{scope['scheme']}://{headers.get('host')}"
    if headers.get("origin", server_origin) != server_origin:
        return True
    is_navigation = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_navigation
