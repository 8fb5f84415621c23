"""Foreground segmentation."""
