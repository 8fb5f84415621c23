"""Errors, array types, size limits, file I/O, threading and progress reporting."""
