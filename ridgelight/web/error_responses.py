"""Conversion of exceptions to JSON responses whose ``detail`` is one line."""

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from ridgelight.gallery.errors import CredentialConflictError
from ridgelight.live.controller import TransactionInProgressError
from ridgelight_core.errors import DeviceError, Retake, RidgelightError
from ridgelight_core.limits import SizeLimitError

_MAX_DETAIL_LENGTH = 1000


async def handle_ridgelight_error(request: Request, error: RidgelightError) -> JSONResponse:
    """Respond with the HTTP status of the type of `error`."""
    match error:
        case Retake():
            return _create_response(422, error.advice, gate=error.gate)
        case DeviceError():
            status_code = 503
        case SizeLimitError():
            status_code = 413
        case TransactionInProgressError() | CredentialConflictError():
            status_code = 409
        case _:
            status_code = 400
    return _create_response(status_code, str(error))


async def handle_validation_error(request: Request, error: RequestValidationError) -> JSONResponse:
    """Respond with the first validation error, without echoing the request's values."""
    first_error = error.errors()[0]
    detail = f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
    is_malformed = first_error["loc"] == ("body",) and first_error["type"] != "value_error"
    if is_malformed or first_error["type"] == "json_invalid":
        detail = "the body must be a JSON object, sent with 'Content-Type: application/json'"
    return _create_response(422, detail)


def _create_response(status_code: int, detail: str, **fields: str) -> JSONResponse:
    # The detail may quote a file name or key from the request, with any characters and length.
    escaped_detail = "".join(
        character if character.isprintable() else ascii(character)[1:-1]
        for character in detail[:_MAX_DETAIL_LENGTH]
    )
    return JSONResponse({"detail": escaped_detail, **fields}, status_code)
