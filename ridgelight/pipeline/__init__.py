"""Processing stages from a scan to an ROI."""
