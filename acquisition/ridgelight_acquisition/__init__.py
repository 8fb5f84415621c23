"""Rig descriptions, devices, the scan sequencer and recorded sessions."""
