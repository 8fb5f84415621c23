"""Simulated subjects and data sets."""
