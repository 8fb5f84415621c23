"""Builders of archives for upload tests."""

import io
import zipfile


def create_zip(content_by_name, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in content_by_name.items():
            # A fixed timestamp makes the bytes reproducible.
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return buffer.getvalue()


def read_files(directory):
    return {path.name: path.read_bytes() for path in sorted(directory.iterdir())}
