"""Landmark detection on hands and fingers."""
