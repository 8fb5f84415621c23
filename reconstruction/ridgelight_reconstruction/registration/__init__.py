"""Registration of the frames of a scan."""
