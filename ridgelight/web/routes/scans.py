"""Routes for the scan viewer: recent scans and renderings of their surfaces."""

import math
from datetime import datetime
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from fastapi import HTTPException, Query, Response
from numpy.typing import NDArray

from ridgelight.gallery.repository import Gallery
from ridgelight.live.controller import LiveController
from ridgelight.live.models import ApiModel
from ridgelight.live.scan_history import ScanHistoryEntry
from ridgelight.web.authorization import create_router
from ridgelight.web.dependencies import ControllerDependency
from ridgelight_core.errors import InputError
from ridgelight_core.image_io import encode_image
from ridgelight_recognition.comparison.agreement_map import agreement_picture
from ridgelight_recognition.decision.result import Outcome
from ridgelight_recognition.roi import Roi
from ridgelight_reconstruction.surface import Surface
from ridgelight_reconstruction.visualization.rendering import (
    render_depth_image,
    render_normal_image,
    render_shaded_image,
)

router = create_router("operator", tags=["Scans"])

ImageSubject = Literal["hand", "region", "enrolled"]
RenderMode = Literal["relit", "normals", "depth"]

_PNG_ROUTE_OPTIONS: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"image/png": {}}}},
}


class ScanSummary(ApiModel):
    """The decision on one recent scan."""

    id: str
    time: datetime
    live: bool
    """False for an upload."""
    decision: Outcome
    identity: str | None
    person: str | None
    nearest: str | None
    """Name of the person with the nearest enrolled sample. Only `identity` is a match."""
    score: float | None
    """Distance to the nearest enrolled sample: smaller is more similar."""
    threshold: float | None
    reason: str
    gate: str | None
    subjects: list[ImageSubject]
    """The available images. `enrolled` is the nearest enrolled sample."""
    corners: list[tuple[float, float]] | None
    """Corners of the ROI, as fractions of the width and height of the `hand` image."""


@router.get("/scans", operation_id="list_scans")
def list_scans(controller: ControllerDependency) -> list[ScanSummary]:
    """Return the last 20 scans of the last 15 minutes, newest first. Any deletion clears them."""
    controller.purge_deleted_people()
    entries, gallery = controller.scan_history.list_entries(), controller.station.gallery
    return [summarize_scan(entry, gallery) for entry in entries]


@router.get("/scans/{scan}/agreement.png", operation_id="agreement", **_PNG_ROUTE_OPTIONS)
def render_agreement_map(scan: str, controller: ControllerDependency) -> Response:
    """Render the local agreement between the ROI and the nearest enrolled sample."""
    entry = _get_entry(controller, scan)
    probe = _get_roi(controller, entry, "region")
    reference = _get_roi(controller, entry, "enrolled")
    return _create_png_response(agreement_picture(probe, reference))


@router.get("/scans/{scan}/{subject}/{view}.png", operation_id="picture", **_PNG_ROUTE_OPTIONS)
def render_scan_image(
    scan: str,
    subject: ImageSubject,
    view: RenderMode,
    controller: ControllerDependency,
    azimuth: Annotated[float, Query(ge=0, le=360, description="Degrees from the right.")] = 135,
    elevation: Annotated[float, Query(ge=0, le=90, description="Degrees; 90 is frontal.")] = 35,
) -> Response:
    """Render the whole hand, its ROI or the nearest enrolled sample."""
    entry = _get_entry(controller, scan)
    mask: NDArray[np.bool_] | None
    if subject == "hand" and entry.overview:
        normals, depth, mask = _resample_overview(entry.overview)
    else:
        roi = _get_roi(controller, entry, subject)
        normals, depth, mask = roi.normals, roi.depth, roi.valid
    if view == "normals":
        return _create_png_response(render_normal_image(normals, mask))
    if view == "depth":
        return _create_png_response(render_depth_image(depth, mask))
    azimuth_rad, elevation_rad = math.radians(azimuth), math.radians(elevation)
    light_direction = (
        math.cos(azimuth_rad) * math.cos(elevation_rad),
        math.sin(azimuth_rad) * math.cos(elevation_rad),
        math.sin(elevation_rad),
    )
    return _create_png_response(render_shaded_image(normals, light=light_direction, mask=mask))


def summarize_scan(entry: ScanHistoryEntry, gallery: Gallery) -> ScanSummary:
    """Describe `entry`, with the current names in `gallery`."""
    decision, sample_id, corners = entry.decision, entry.decision.sample, None
    source_by_subject: dict[ImageSubject, object] = {
        "hand": entry.overview,
        "region": entry.roi,
        "enrolled": sample_id,
    }
    if entry.overview and entry.roi_corners is not None:
        top, left, height, width, _ = entry.overview.window
        corners = ((np.asarray(entry.roi_corners) + 0.5 - (left, top)) / (width, height)).tolist()
    return ScanSummary(
        id=entry.id,
        time=entry.time,
        live=entry.is_live,
        decision=decision.decision,
        identity=gallery.get_person_name(entry.person_id) if entry.person_id else None,
        person=entry.person_id,
        nearest=None if sample_id is None else gallery.find_sample_owner_name(sample_id),
        score=decision.score,
        threshold=decision.threshold,
        reason=decision.reason,
        gate=decision.gate,
        subjects=[subject for subject, source in source_by_subject.items() if source is not None],
        corners=corners,
    )


def _get_entry(controller: LiveController, scan_id: str) -> ScanHistoryEntry:
    controller.purge_deleted_people()
    for entry in controller.scan_history.list_entries():
        if entry.id == scan_id:
            return entry
    raise HTTPException(404, "unknown or expired scan ID")


def _get_roi(controller: LiveController, entry: ScanHistoryEntry, subject: ImageSubject) -> Roi:
    if subject == "region" and entry.roi:
        return entry.roi
    if subject == "enrolled" and entry.decision.sample is not None:
        try:
            return controller.station.gallery.load_roi(entry.decision.sample)
        except InputError as error:
            raise HTTPException(404, str(error)) from None
    raise HTTPException(404, f"the scan has no image for subject {subject!r}")


def _resample_overview(
    surface: Surface,
    *,
    size_px: int = 480,
    outline_sigma_px: float = 0.9,
    outline_level: float = 0.45,
    min_weight: float = 0.01,
) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_]]:
    """Return normals, depth and an anti-aliased mask, resized by normalized convolution."""
    scale = size_px / max(surface.mask.shape)

    def resize_image(image: NDArray[Any]) -> NDArray[Any]:
        return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)

    validity = surface.mask.astype(np.float32)
    weight = np.maximum(resize_image(validity), 1e-6)
    normals = resize_image(surface.normals * validity[..., None]) / weight[..., None]
    smooth_validity = resize_image(cv2.GaussianBlur(validity, (0, 0), outline_sigma_px))
    mask = (smooth_validity > outline_level) & (weight > min_weight)
    return normals, resize_image(surface.depth * validity) / weight, mask


def _create_png_response(image: NDArray[Any]) -> Response:
    return Response(encode_image(image), media_type="image/png")
