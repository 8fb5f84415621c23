"""File formats for frames, lights, normal maps and meshes."""
