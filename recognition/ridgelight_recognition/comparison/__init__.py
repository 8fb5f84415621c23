"""Comparators: template extraction and comparison scores."""
