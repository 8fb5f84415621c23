"""Thresholds and the decision policy."""
