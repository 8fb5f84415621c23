"""The route for a Prometheus server."""

from fastapi import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from ridgelight.web.authorization import create_router
from ridgelight.web.dependencies import ContextDependency

router = create_router("operator", "monitor", tags=["Station"])


@router.get(
    "/metrics",
    operation_id="metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)
async def get_metrics(context: ContextDependency) -> Response:
    """Return the station's metrics in the Prometheus text format."""
    return Response(generate_latest(context.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
