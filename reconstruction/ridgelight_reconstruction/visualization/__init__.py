"""Images of surfaces."""
