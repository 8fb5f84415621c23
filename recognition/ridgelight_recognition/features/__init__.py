"""Feature extraction from ROIs."""
