"""Recorded sessions and their retention."""
