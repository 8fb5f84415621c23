"""Photometric stereo: normals and albedo from frames."""
