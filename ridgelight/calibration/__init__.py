"""Calibration workflows: board export, guided capture, fitting from images, and the report."""
