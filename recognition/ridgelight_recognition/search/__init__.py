"""Candidate search (1:N)."""
