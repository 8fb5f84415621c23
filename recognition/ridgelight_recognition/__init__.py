"""From a surface to a region of interest, a template and a decision."""
