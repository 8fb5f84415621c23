"""ROI placement and rectification."""
