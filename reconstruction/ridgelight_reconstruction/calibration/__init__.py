"""Camera and light calibration from images of a ChArUco board or a mirror sphere, without I/O."""
