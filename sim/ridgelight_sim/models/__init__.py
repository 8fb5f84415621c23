"""Procedural models of hands and ears."""
