"""Enrollment, verification and identification against a gallery."""
