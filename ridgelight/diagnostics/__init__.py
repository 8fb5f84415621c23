"""Diagnosis of a rig: checks of its devices and test frames, each with a remedy."""
