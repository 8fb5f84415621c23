"""Role-based access to routes. A token is accepted in a header only, never in a cookie or URL."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response, Security
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from ridgelight.gallery.attribution import attribute_events_to
from ridgelight.gallery.client_tokens import Client, Role
from ridgelight.web.dependencies import get_context

_EVENT_STREAM = "text/event-stream"
_bearer_scheme = HTTPBearer(
    auto_error=False, description="The token of a role that the route lists."
)


def create_router(*allowed_roles: Role, **router_options: Any) -> APIRouter:
    """Return a router whose routes require a token of one of `allowed_roles`."""
    forbidden_detail = f"this route requires the {' or '.join(allowed_roles)} token"

    # A route class, not a dependency: FastAPI reads the body before it resolves dependencies.
    class AuthorizedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle_request = super().get_route_handler()

            async def authorize_request(request: Request) -> Response:
                request.state.client = client = await _authenticate_request(request)
                if client.role not in allowed_roles:
                    raise HTTPException(403, forbidden_detail)
                station_name = (await get_context(request)).controller.station_name
                with attribute_events_to(station_name, client.name):
                    response = await handle_request(request)
                if isinstance(response, StreamingResponse) and response.media_type == _EVENT_STREAM:
                    response.body_iterator = _stream_until_revoked(request, response.body_iterator)
                return response

            return authorize_request

    return APIRouter(
        route_class=AuthorizedRoute,
        dependencies=[Security(_bearer_scheme, scopes=list(allowed_roles))],
        responses={401: {"description": "No valid token"}, 403: {"description": forbidden_detail}},
        **router_options,
    )


def get_client(request: Request) -> Client:
    """Return the client that an authorized `request` was authenticated as."""
    return request.state.client


async def _stream_until_revoked[T](request: Request, chunks: AsyncIterable[T]) -> AsyncIterator[T]:
    async for chunk in chunks:
        try:
            await _authenticate_request(request)
        except HTTPException:
            return
        yield chunk


async def _authenticate_request(request: Request) -> Client:
    context, authorization = await get_context(request), await _bearer_scheme(request)
    return await context.authenticator.authenticate_token(
        authorization.credentials if authorization else None,
        request.client.host if request.client else "",
    )
