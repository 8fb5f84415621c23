"""The thresholds that were fitted to a gallery, as encrypted rows."""

from sqlalchemy import delete, insert, select

from ridgelight.gallery import audit_log, schema
from ridgelight.gallery.errors import (
    GalleryCorruptError,
)
from ridgelight.gallery.repository import Gallery


def load_thresholds(gallery: Gallery, trait: str, score_name: str) -> bytes | None:
    """Return the serialized thresholds fitted for `trait` and `score_name`, if any."""
    matcher = f"{trait} {score_name}"
    query = select(schema.thresholds.c.content).filter_by(matcher=matcher)
    with gallery.begin_read() as (connection, key, _, _):
        ciphertext = connection.scalar(query)
    try:
        return None if ciphertext is None else key.decrypt(ciphertext, matcher)
    except GalleryCorruptError:
        raise GalleryCorruptError(
            f"gallery is corrupt: authentication failed for the {trait} thresholds",
            hint="fit or reset the thresholds",
        ) from None


def save_thresholds(
    gallery: Gallery, trait: str, score_name: str, method: str, content: bytes | None
) -> None:
    """Replace the thresholds of `trait` and `score_name`; None removes them."""
    matcher = f"{trait} {score_name}"
    with gallery.begin_change() as (connection, key, _, _):
        connection.execute(delete(schema.thresholds).filter_by(matcher=matcher))
        if content is not None:
            values = {"matcher": matcher, "content": key.encrypt(content, matcher)}
            connection.execute(insert(schema.thresholds), values)
        detail = {"trait": trait, "method": method, "fitted": content is not None}
        audit_log.insert_event(connection, "thresholds", None, detail)
