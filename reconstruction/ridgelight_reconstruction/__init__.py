"""From frames to normals, albedo and depth; calibration; import and export."""
