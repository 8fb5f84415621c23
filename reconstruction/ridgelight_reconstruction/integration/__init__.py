"""Integration of normals to depth."""
