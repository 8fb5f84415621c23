"""Routes that identify, verify and enroll uploaded scans. The door and the kiosk never see them."""

from collections.abc import AsyncIterator, Sequence
from typing import Annotated

from fastapi import Depends, File, Form, UploadFile

from ridgelight.live.controller import LiveController
from ridgelight.live.models import ApiModel
from ridgelight.settings import Settings
from ridgelight.web.authorization import create_router
from ridgelight.web.dependencies import ContextDependency, ControllerDependency
from ridgelight.web.routes.enrollment import resolve_enrollment_target
from ridgelight.web.routes.scans import ScanSummary, summarize_scan
from ridgelight.web.upload_extraction import MAX_UPLOAD_BYTES, Upload, load_uploads
from ridgelight_acquisition.scan import Scan
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import FingerName, TraitName

MAX_FILE_COUNT = 10

router = create_router(
    "operator", prefix="/uploads", tags=["Uploads"], max_body_size=MAX_UPLOAD_BYTES
)

_FILE_DESCRIPTION = "A .zip of one session or image directory, or a .npy, .dat or .mat ROI."
SourceFile = Annotated[UploadFile, File(description=_FILE_DESCRIPTION)]


class EnrollmentResult(ApiModel, title="Enrolment", from_attributes=True):
    """The result of enrolling uploaded samples."""

    name: str
    person: str
    trait: str
    added: int
    """Number of new samples. A sample that was already enrolled is not counted."""
    samples: int
    """The person's total number of samples of `trait`."""


async def _get_settings_under_lock(
    context: ContextDependency,
    trait: Annotated[TraitName | None, Form()] = None,
    finger: Annotated[FingerName | None, Form()] = None,
    pixel_mm: Annotated[float | None, Form(gt=0, lt=100)] = None,
) -> AsyncIterator[Settings]:
    """Yield the station's settings with the form's overrides, while holding the upload lock."""
    fields = {"trait": trait, "finger": finger, "pixel_mm": pixel_mm}
    overrides = {name: value for name, value in fields.items() if value is not None}
    settings = Settings.parse(context.controller.station.settings.model_dump() | overrides, "form")
    async with context.upload_lock:
        yield settings


UploadSettings = Annotated[Settings, Depends(_get_settings_under_lock, scope="function")]


@router.post("/identify", operation_id="identify")
def identify_upload(
    file: SourceFile, controller: ControllerDependency, settings: UploadSettings
) -> ScanSummary:
    """Search the gallery for the uploaded sample (1:N)."""
    return _make_decision(controller, file, None, settings)


@router.post("/verify", operation_id="verify")
def verify_upload(
    name: Annotated[str, Form()],
    file: SourceFile,
    controller: ControllerDependency,
    settings: UploadSettings,
) -> ScanSummary:
    """Compare the uploaded sample with the person called `name` (1:1)."""
    return _make_decision(controller, file, name, settings)


@router.post("/enroll", operation_id="enroll", status_code=201)
def enroll_uploads(
    name: Annotated[str, Form()],
    file: Annotated[
        list[UploadFile], File(description=_FILE_DESCRIPTION, max_length=MAX_FILE_COUNT)
    ],
    controller: ControllerDependency,
    settings: UploadSettings,
    add: Annotated[bool, Form(description="Add to the existing person called `name`.")] = False,
) -> EnrollmentResult:
    """Enroll every `file` as a sample of one hand or finger, or on any error none."""
    station = controller.station
    # The target is bound first, so that a concurrent rename cannot redirect the samples.
    target = resolve_enrollment_target(station, name, add=add)
    samples = [station.process_sample(source, settings) for source in _load_files(file, settings)]
    [enrollment] = station.commit_enrollment(target, [samples], settings=[settings])
    return EnrollmentResult.model_validate(enrollment)


def _load_files(files: Sequence[UploadFile], settings: Settings) -> list[Scan | Roi]:
    return load_uploads([Upload(file.filename or "upload", file.file) for file in files], settings)


def _make_decision(
    controller: LiveController, file: UploadFile, claimed_name: str | None, settings: Settings
) -> ScanSummary:
    [source] = _load_files([file], settings)
    revision = controller.purge_deleted_people()
    attempt = controller.station.make_attempt(source, claimed_name, settings=settings, live=False)
    entry = controller.scan_history.add_attempt(attempt, revision, is_live=False)
    return summarize_scan(entry, controller.station.gallery)
