"""The ASGI application: API routes, pages and middleware."""

import mimetypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.staticfiles import StaticFiles

from ridgelight import __version__
from ridgelight.web.dependencies import AppContext
from ridgelight.web.error_responses import handle_ridgelight_error, handle_validation_error
from ridgelight.web.routes import (
    claims,
    decisions,
    enrollment,
    health,
    history,
    metadata,
    metrics,
    people,
    person_data,
    scans,
    status,
    uploads,
)
from ridgelight.web.security_middleware import SecurityHeadersMiddleware
from ridgelight_core.errors import RidgelightError

MAX_BODY_BYTES = 16 * 2**10
_STATIC_DIRECTORY = Path(__file__).with_name("static")
# The Windows registry can override these, and browsers reject a script of another type.
_MEDIA_TYPE_BY_SUFFIX = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_SCHEMA_REFERENCE_PREFIX = "#/components/schemas/"

# The pages contain no data, so they require no token.
_page_router = APIRouter(include_in_schema=False)


@_page_router.get("/")
async def _get_console_page() -> FileResponse:
    return FileResponse(_STATIC_DIRECTORY / "console.html")


@_page_router.get("/kiosk")
async def _get_kiosk_page() -> FileResponse:
    return FileResponse(_STATIC_DIRECTORY / "kiosk.html")


class StationApp(FastAPI):
    """The web application of one station.

    Parameters
    ----------
    context : AppContext
        State that the routes share.
    allowed_hosts : sequence of str
        Valid values of the Host header.
    extra_routers : sequence of APIRouter
        Further routes below ``/api``.
    """

    def __init__(
        self,
        context: AppContext,
        allowed_hosts: Sequence[str],
        extra_routers: Sequence[APIRouter] = (),
    ) -> None:
        super().__init__(
            title="Ridgelight station",
            version=__version__,
            # FastAPI's documentation pages load remote scripts, and its schema route has no token.
            openapi_url=None,
            max_body_size=MAX_BODY_BYTES,
            exception_handlers={
                RidgelightError: handle_ridgelight_error,
                RequestValidationError: handle_validation_error,
            },
        )
        self.context = context
        api_routers = (
            metadata.router,
            health.router,
            status.router,
            decisions.router,
            claims.router,
            metrics.router,
            health.details_router,
            people.router,
            person_data.router,
            enrollment.router,
            history.router,
            scans.router,
            uploads.router,
            *extra_routers,
        )
        for router in api_routers:
            self.include_router(router, prefix="/api")
        self.include_router(_page_router)
        for suffix, media_type in _MEDIA_TYPE_BY_SUFFIX.items():
            mimetypes.add_type(media_type, suffix)
        self.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
        self.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts, www_redirect=False)
        self.add_middleware(SecurityHeadersMiddleware)

    def openapi(self) -> dict[str, Any]:
        """Return the OpenAPI document, with each schema named by its title.

        Pydantic uses the class name, which would make Python names part of the published API.
        """
        document = super().openapi()
        schemas = document["components"]["schemas"]
        title_by_name = {name: schema["title"] for name, schema in schemas.items()}
        titled_schemas = {title_by_name[name]: schema for name, schema in schemas.items()}
        components = document["components"] | {"schemas": titled_schemas}
        return _rename_references(document | {"components": components}, title_by_name)


def _rename_references(node: Any, title_by_name: dict[str, str]) -> Any:
    match node:
        case list():
            return [_rename_references(item, title_by_name) for item in node]
        case dict():
            return {key: _rename_references(value, title_by_name) for key, value in node.items()}
        case str() if node.startswith(_SCHEMA_REFERENCE_PREFIX):
            name = node.removeprefix(_SCHEMA_REFERENCE_PREFIX)
            return _SCHEMA_REFERENCE_PREFIX + title_by_name[name]
    return node
