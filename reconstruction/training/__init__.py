"""Training of the normal network: ``python -m training``. Requires PyTorch."""
